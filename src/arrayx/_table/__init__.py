"""The op table: the one source of the wrappers, the backend interface and the elementwise loops.

The build reads this package before the core exists, so it imports nothing else from arrayx.
"""

from . import chain, elementwise, layers, special, structural
from .rows import Row

ROWS: dict[str, Row] = {
    row.name: row for row in (*elementwise.ROWS, *chain.ROWS, *special.ROWS, *structural.ROWS, *layers.ROWS)
}

__all__ = ["ROWS", "Row"]
