"""Iterating over elements and their indices."""

from __future__ import annotations

import itertools
import math
from functools import reduce
from typing import TYPE_CHECKING, Any, Self

from arrayx import ops
from arrayx._base.errors import error
from arrayx._operands import indexing
from arrayx._operands.arguments import (
    require_choice,
)
from arrayx._operands.conversion import (
    as_arrays,
    asarray,
)
from arrayx._standard.manipulation import broadcast_arrays
from arrayx.devices import META
from arrayx.numpy._arguments import flat, places
from arrayx.numpy._selection import put

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from arrayx._base.typing import Array

__all__ = ["broadcast", "flatiter", "ndenumerate", "ndindex", "nditer"]


def ndindex(*shape: Any) -> Iterator[tuple[int, ...]]:
    """Iterate over the indices of a shape, in row-major order."""
    return itertools.product(
        *map(range, ops.empty(shape[0] if len(shape) == 1 else shape, dtype=bool, device=META).shape)
    )


def ndenumerate(arr: Any) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Iterate over each index and its element."""
    x = asarray(arr)
    return ((index, x[index]) for index in ndindex(x.shape))


class flatiter:
    """An array's `flat`: an iterator over its elements in row-major order, which can be indexed and written through."""

    def __init__(self, base: Array) -> None:
        self.base, self.index = base, 0

    @property
    def coords(self) -> tuple[int, ...]:
        """The index of the next element."""
        return indexing.unravel(self.index, self.base.shape)

    def copy(self) -> Array:
        """Return the elements as a new vector."""
        return self.base.flatten()

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Array:
        if self.index >= self.base.size:
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def __getitem__(self, key: Any) -> Array:
        if type(key) is int:
            return self.base[indexing.unravel(key, self.base.shape)]
        return flat(self.base)[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is int:
            self.base[indexing.unravel(key, self.base.shape)] = value
        elif isinstance(key, slice):
            put(self.base, ops.arange(*key.indices(self.base.size), device=self.base.device), value)
        else:
            put(self.base, places(self.base.size, self.base)[key], value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return flat(self.base).__array__(dtype, copy)

    def __eq__(self, other: Any) -> Any:
        return self.copy() == (other.copy() if isinstance(other, flatiter) else other)

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)


class broadcast:
    """An iterator over the elements of arrays that are broadcast together, with their common shape."""

    def __init__(self, *arrays: Any) -> None:
        spread = broadcast_arrays(*arrays)
        self.iters, self.numiter, self.index = tuple(map(flatiter, spread)), len(spread), 0
        self.shape = spread[0].shape if spread else ()
        self.size, self.ndim, self.nd = math.prod(self.shape), len(self.shape), len(self.shape)

    def reset(self) -> None:
        """Start again."""
        self.index = 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[Array, ...]:
        if self.index >= self.size:
            raise StopIteration
        self.index += 1
        return tuple(each[self.index - 1] for each in self.iters)


class nditer:
    """An iterator over 0-d views of the elements of one array, or of several that are broadcast together.

    It keeps `multi_index` and `index`. Of the flags that change what it yields, such as `"external_loop"`, it has none.
    """

    def __init__(self, op: Any, flags: Sequence[str] | None = None, op_flags: Any = None, order: str = "K") -> None:
        if unknown := set(flags or ()) - {"multi_index", "c_index", "f_index", "refs_ok", "zerosize_ok"}:
            raise error(ValueError, f"the flags {sorted(unknown)} are not supported; use whole-array operations")
        require_choice("order", order, ("C", "F", "A", "K"))
        self.operands = as_arrays(*op) if isinstance(op, list | tuple) else (asarray(op),)
        self._spread = broadcast_arrays(*self.operands)
        self.shape, self.ndim, self.itersize = self._spread[0].shape, self._spread[0].ndim, self._spread[0].size
        self._is_by_columns = order == "F" or (order != "C" and all(x.flags.fnc for x in self.operands))
        self._counts_columns = "f_index" in (flags or ())
        self.reset()

    def reset(self) -> None:
        """Start again."""
        self.iterindex, self._is_started = 0, False

    @property
    def finished(self) -> bool:
        """Whether it is past the last element."""
        return self.iterindex >= self.itersize

    @property
    def multi_index(self) -> tuple[int, ...]:
        """The index of the current element."""
        step = -1 if self._is_by_columns else 1
        return indexing.unravel(self.iterindex, self.shape[::step])[::step]

    @property
    def index(self) -> int:
        """The flat position of the current element, by rows or with `"f_index"` by columns."""
        pairs = list(zip(self.multi_index, self.shape, strict=True))[:: -1 if self._counts_columns else 1]
        return reduce(lambda total, pair: total * pair[1] + pair[0], pairs, 0)

    @property
    def value(self) -> Any:
        """The view of the current element, or a tuple with one for each operand."""
        return self[0] if len(self._spread) == 1 else tuple(self[i] for i in range(len(self._spread)))

    def iternext(self) -> bool:
        """Go on to the next element, and return whether there is one."""
        self.iterindex += 1
        return not self.finished

    def close(self) -> None:
        """Do nothing, as writes reach the operands at once."""

    def __getitem__(self, operand: int) -> Array:
        return self._spread[operand][(*self.multi_index, ...)]

    def __setitem__(self, operand: int, value: Any) -> None:
        self[operand][...] = value

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        self.iterindex, self._is_started = self.iterindex + self._is_started, True
        if self.finished:
            raise StopIteration
        return self.value

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
