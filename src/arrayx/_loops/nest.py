"""A nest of loops over one grid: its values, its accesses to memory, and its folds."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from arrayx._dtypes import as_dtype
from arrayx._dtypes import bool as bool_
from arrayx._loops.rows import looped_dtype, result_of

if TYPE_CHECKING:
    from arrayx._dtypes import DType

Shape = tuple[int, ...]
_ON_ARRAYS = "store", "gather"


def strides_over(shape: Shape, strides: Shape, ndim: int) -> Shape:
    """Return the strides of an array once it is broadcast to so many axes, or has lost leading ones of length 1."""
    own = [stride * (length != 1) for stride, length in zip(strides, shape, strict=True)]
    return tuple([0] * (ndim - len(own)) + own)[max(0, len(own) - ndim) :]


@cache
def _dtypes_of(name: str, common_name: str, count: int) -> tuple[tuple[DType, ...], DType, DType]:
    """Return those that a row's loop takes, the one that it gives, and that of the row's result."""
    dtype = looped_dtype(name, common := as_dtype(common_name))
    taken = tuple([bool_ if name == "where" and not k else dtype for k in range(count)])
    return taken, result_of(name, dtype), result_of(name, common)


class Op(NamedTuple):
    """One value. Its arguments are earlier values, each known by its place in the nest. Its name is one of:

    - "read" or "number", whose argument is instead the place of an array or of a number;
    - "store", of a value to the array at a place; "cast";
    - in machine code alone, "gather", from the array at a place and so many bytes on, or "join", which is the argument
      that the nest's `joins` give for the point;
    - an elementwise row, whose operands have one dtype, apart from the condition of `where`;
    - if it has `axes`, a fold over those, as `Reduction.fold` names it. A target may accumulate in a wider dtype.
    """

    name: str
    dtype: DType
    args: tuple[int, ...]
    axes: Shape | None = None

    @property
    def operands(self) -> tuple[int, ...]:
        return () if self.name in ("read", "number") else self.args[:1] if self.name in _ON_ARRAYS else self.args


class Nest:
    """The values at each point of a grid. A launch gives it its arrays and its numbers, in the order of their places.

    If the last op is a fold, that is its *total*, which a launch stores in a row-major array.
    """

    def __init__(self, shape: Shape, *, has_rows: bool = False, order: Shape = ()) -> None:
        self.shape = shape
        self.has_rows = has_rows  # whether it computes some values once for each line along the last axis
        self.order = order  # strides that say in which order its result is best visited
        self.ops: list[Op] = []
        self.strides: list[Shape] = []  # of each array, in bytes
        self.numbers = 0
        self.joins: dict[int, tuple[int, Shape]] = {}  # by the place of each, its axis and where its arguments start
        self._casts: dict[tuple[int, str], int] = {}

    @property
    def total(self) -> Op | None:
        return None if self.ops[-1].axes is None else self.ops[-1]

    def count(self, axes: Shape) -> int:
        return math.prod([self.shape[axis] for axis in axes])

    def steps_between_results(self, axes: Shape, itemsize: int) -> Shape:
        """Return the strides, over the grid, of a row-major array with an item for each result of a fold."""
        lengths = [1 if axis in axes else n for axis, n in enumerate(self.shape)]
        return tuple([itemsize * math.prod(lengths[axis + 1 :]) * (n > 1) for axis, n in enumerate(lengths)])

    def add(self, name: str, dtype: DType, *args: int, axes: Shape | None = None) -> int:
        self.ops.append(Op(name, dtype, args, axes))
        return len(self.ops) - 1

    def read(self, dtype: DType, strides: Shape) -> int:
        self.strides.append(strides)
        return self.add("read", dtype, len(self.strides) - 1)

    def store(self, value: int, dtype: DType, strides: Shape) -> None:
        self.strides.append(strides)
        self.add("store", dtype, self.cast(value, dtype), len(self.strides) - 1)

    def number(self, dtype: DType) -> int:
        self.numbers += 1
        return self.add("number", dtype, self.numbers - 1)

    def cast(self, value: int, dtype: DType) -> int:
        if self.ops[value].dtype is dtype:
            return value
        if (key := (value, dtype.name)) not in self._casts:
            self._casts[key] = self.add("cast", dtype, value)
        return self._casts[key]

    def apply(self, name: str, common: DType, *operands: int) -> int:
        """Add an elementwise row on operands that promote to `common`."""
        ops, args = self.ops, list(operands)
        taken, looped, result = _dtypes_of(name, common.name, len(args))
        for k, dtype in enumerate(taken):
            if ops[args[k]].dtype is not dtype:
                args[k] = self.cast(args[k], dtype)
        ops.append(Op(name, looped, tuple(args)))
        return len(ops) - 1 if looped is result else self.cast(len(ops) - 1, result)
