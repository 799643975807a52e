"""One record for each op: how to draw its arguments, and what NumPy says of them."""

from . import elementwise, extras, images, inference, layers, linalg, numerics, special, structural
from .record import Call, Draw, Record, assert_matches, leaves, map_arrays

RECORDS = {
    record.name: record
    for module in (elementwise, structural, linalg, special, extras, numerics, layers, images, inference)
    for record in module.RECORDS
}

__all__ = ["RECORDS", "Call", "Draw", "Record", "assert_matches", "leaves", "map_arrays"]
