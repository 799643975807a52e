"""The bytes that an op must read and write, judged by its arguments and its result."""

from __future__ import annotations

import math
from typing import Any

from arrayx._dispatch.layouts import distinct_shape
from arrayx._dispatch.levels import VIEWS
from arrayx._operands.conversion import is_array
from arrayx._table import ROWS
from arrayx.profiler._counting import selected


def _size(value: Any) -> int:
    """An element that is broadcast counts once."""
    if type(value) is tuple:
        return sum(map(_size, value))
    return math.prod(distinct_shape(value)) * value.dtype.itemsize if is_array(value) else 0


def traffic(name: str, args: tuple[Any, ...], result: Any) -> tuple[int, int]:
    """Return the bytes read, and the bytes written."""
    is_copy = name == "reshape" and is_array(result) and result._is_root
    if (name in VIEWS and not is_copy) or name in ("empty", "bitcast", "is_contiguous"):
        return 0, 0
    if name in ("gather", "embedding"):
        return _size((args[1], result)), _size(result)
    if name in ("place", "accumulate"):
        written = selected(*args[:3]) * args[0].dtype.itemsize
        return _size(args[1:]) + written * (name == "accumulate"), written
    targets = ROWS[name].targets if name in ROWS else 0
    return _size(args[name in ("assign", "masked_fill") :]), _size(args[:targets] or result)
