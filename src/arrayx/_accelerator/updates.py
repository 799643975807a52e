"""Runs a function that updates arrays element by element, such as an optimiser's rule, in one launch.

The function is given terms in place of its arrays. They list its arithmetic, and the list is the key of a kernel.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._accelerator.driver import current
from arrayx._accelerator.folds import Launch
from arrayx._accelerator.types import number_words
from arrayx._dtypes import as_dtype
from arrayx._ffi import active
from arrayx._loops.nest import Nest

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._accelerator.memory import Shape
    from arrayx._base.typing import Array

_Entry = tuple[Any, ...]  # a row and the places of its operands, with None for the next number


def _operator(name: str, is_in_place: bool = False) -> Callable[..., _Term]:
    def method(self: _Term, *others: Any) -> _Term:
        result = self.applied(name, (self, *others))
        if is_in_place:
            self.place = result.place
        return self if is_in_place else result

    return method


class _Term:
    """The first places are those of the arrays, and each entry of the list has the next."""

    __slots__ = ("entries", "numbers", "place")

    def __init__(self, entries: list[_Entry], numbers: list[float], place: int) -> None:
        self.entries, self.numbers, self.place = entries, numbers, place

    def applied(self, name: str, operands: Sequence[Any]) -> _Term:
        self.numbers += [x for x in operands if type(x) is not _Term]
        self.entries.append((name, *[x.place if type(x) is _Term else None for x in operands]))
        return _Term(self.entries, self.numbers, len(self.entries) - 1)

    __add__, __sub__, __mul__, __truediv__, __neg__ = map(
        _operator, ("add", "subtract", "multiply", "divide", "negative")
    )
    __iadd__, __isub__, __imul__ = (_operator(name, True) for name in ("add", "subtract", "multiply"))

    def __arrayx_dispatch__(self, op: Any, args: tuple[Any, ...], kwargs: Any) -> _Term | None:
        if op is not ops.update:
            return self.applied(op.__name__, args)
        self.place = self.applied(args[1], args[::2]).place
        return None


@lru_cache(4096)
def _launch(
    driver: Driver, tuning: Tuning, name: str, shape: Shape, strides: tuple[Shape, ...], ends: Shape, *entries: _Entry
) -> Launch:
    nest, dtype = Nest(shape), as_dtype(name)
    values = [nest.read(dtype, each) for each in strides]
    for row, *places in entries[len(strides) :]:
        values.append(nest.apply(row, dtype, *[nest.number(dtype) if at is None else values[at] for at in places]))
    for place, end in enumerate(ends):
        if end != place:
            nest.store(values[end], dtype, strides[place])
    return Launch(driver, nest)


def _are_plain(arrays: Sequence[Array]) -> bool:
    """Return whether they are alike, surely apart, and watched by nothing that would want to see each op."""
    first = arrays[0]
    return (
        not active.modes
        and all(x._tracker is None and not x._is_hooked and x.device is first.device for x in arrays)
        and all(x.dtype is first.dtype and x.shape == first.shape for x in arrays)
        and len({not x._block.address and x._block for x in arrays}) == len(arrays)  # any two with addresses may meet
        and first._block.driver.tuning.is_worth_a_kernel(first.size)
    )


def update_in_one_launch(update: Callable[..., None], arrays: Sequence[Array]) -> None:
    """The arrays are float32 or float64. `update` may use arithmetic on them and on numbers, and rows of one array."""
    if not _are_plain(arrays):
        update(*arrays)
        return
    entries, numbers, first = [("read",)] * len(arrays), list[float](), arrays[0]
    update(*(terms := [_Term(entries, numbers, place) for place in range(len(arrays))]))
    ends, driver = tuple([term.place for term in terms]), first._block.driver
    written = [x for place, x in enumerate(arrays) if ends[place] != place]
    for x in written:
        ops.assign(x, x)  # which launches nothing, but checks the write and protects what graphs have saved
    strides = tuple([x._strides for x in arrays])
    launch = _launch(driver, driver.tuning, first.dtype.name, first.shape, strides, ends, *entries)
    try:
        current.row = "an optimiser's step"
        launch([*arrays, *written], b"".join([number_words(x, first.dtype) for x in numbers]))
    finally:
        current.row = None
