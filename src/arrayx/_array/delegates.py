"""The methods of NumPy's arrays that are functions of `arrayx.numpy`, which loads on their first use."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx._base.errors import error
from arrayx._base.loading import loaded
from arrayx._operands.arguments import (
    as_int,
)

if TYPE_CHECKING:
    from arrayx._base.typing import Array, DTypeLike


def _call(name: str, *args: Any, **kwargs: Any) -> Array:
    return getattr(loaded("numpy"), name)(*args, **kwargs)  # type: ignore[no-any-return]


class Delegates:
    __slots__ = ()

    def argpartition(self, kth: Any, axis: int | None = -1, kind: str = "introselect", order: Any = None) -> Array:
        """Return indices that put each rank in `kth` in its sorted place, with nothing larger before it."""
        return _call("argpartition", self, kth, axis, kind, order)

    def argsort(
        self, axis: int | None = -1, kind: str | None = None, order: Any = None, *, stable: bool | None = None
    ) -> Array:
        """Return the indices that sort along an axis."""
        return _call("argsort", self, axis, kind, order, stable=stable)

    def choose(self, *choices: Any, out: Any = None, mode: str = "raise") -> Array:
        """Return, for each element, that of the choice which it numbers."""
        return _call("choose", self, choices[0] if len(choices) == 1 else choices, out, mode)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **kwargs: Any) -> Array:
        """Return the elements limited to a range."""
        return _call("clip", self, min, max, out, **kwargs)

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> Array:
        """Return the positions along an axis, or of the flattened array, where a vector is true."""
        return _call("compress", condition, self, axis, out)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        """Return a read-only view of a diagonal, as the last axis."""
        return _call("diagonal", self, offset, axis1, axis2)

    def dot(self, b: Any, out: Any = None) -> Array:
        """Return the sum of products over the last axis, and the only or the second to last of `b`."""
        return _call("dot", self, b, out)

    def fill(self: Any, value: Any) -> None:
        """Write one number to every element."""
        if math.prod(_call("shape", value)) != 1:
            raise error(ValueError, "needs a single number; assign to x[...] to broadcast an array")
        self[...] = value

    @property
    def flat(self) -> Any:
        """An iterator over the elements in row-major order, which can be indexed and written through."""
        return _call("flatiter", self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[:] = value

    def nonzero(self) -> tuple[Array, ...]:
        """Return the indices of the nonzero elements, as one array for each axis."""
        return tuple(_call("nonzero", self))

    def partition(self: Any, kth: Any, axis: int = -1, kind: str = "introselect", order: Any = None) -> None:
        """Put each rank in `kth` in its sorted place, in place, with nothing larger before it."""
        self[...] = _call("partition", self, kth, as_int(axis), kind, order)

    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        """Write values, repeated as needed, at flat positions."""
        _call("put", self, indices, values, mode)

    def repeat(self, repeats: Any, axis: int | None = None) -> Array:
        """Return each element along an axis, or of the flattened array, repeated."""
        return _call("repeat", self, repeats, axis)

    def round(self, decimals: int = 0, out: Any = None) -> Array:
        """Return the elements rounded to some decimal places."""
        return _call("round", self, decimals, out)

    def searchsorted(self, v: Any, side: str = "left", sorter: Any = None) -> Array:
        """Return where each value would go in this ascending vector."""
        return _call("searchsorted", self, v, side, sorter)

    def sort(
        self: Any, axis: int = -1, kind: str | None = None, order: Any = None, *, stable: bool | None = None
    ) -> None:
        """Sort along an axis, in place."""
        self[...] = _call("sort", self, as_int(axis), kind, order, stable=stable)

    def swapaxes(self, axis1: int, axis2: int) -> Array:
        """Return a view with two axes exchanged."""
        return _call("swapaxes", self, axis1, axis2)

    def take(self, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> Array:
        """Return the elements at `indices` along an axis, or of the flattened array."""
        return _call("take", self, indices, axis, out, mode)

    def trace(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None, out: Any = None
    ) -> Array:
        """Return the sum along a diagonal."""
        return _call("trace", self, offset, axis1, axis2, dtype, out)
