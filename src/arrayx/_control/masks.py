"""Running a body for some members of a batch. The others run it too, but change nothing and raise nothing."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakSet

from arrayx import ops
from arrayx._dispatch.levels import VIEWS, copy_of, differentiably, is_batched, local, new_rank, run_row
from arrayx._dispatch.modes import Mode, as_call
from arrayx._ffi import active, base_of
from arrayx._operands.conversion import is_array
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from arrayx._base.typing import Array
    from arrayx._ffi import Base

_Result = TypeVar("_Result")


def _harmless_indices(arg: Any, mask: Array) -> Any:
    if type(arg) is tuple or type(arg) is list:
        return tuple([_harmless_indices(item, mask) for item in arg])
    return ops.where(mask, arg, 0) if is_array(arg) and arg.dtype.kind in "iu" and is_batched(arg) else arg


def spared(name: str, args: tuple[Any, ...], mask: Array) -> tuple[Any, ...]:
    """Return a row's arguments, with values that cannot make it fail for the members that are masked."""
    if name not in ROWS or not ROWS[name].fails_by:
        return args
    x = args[0]
    if ROWS[name].fails_by == "indices":
        return (x, _harmless_indices(args[1], mask), *args[2:])
    if x.ndim < 2 or x.dtype.kind not in "fc" or not is_batched(x):
        return args
    distinct = ops.cast(ops.arange(1, x.shape[-1] + 1, device=x.device), x.dtype)
    return (ops.where(mask, x, ops.eye(*x.shape[-2:], dtype=x.dtype, device=x.device) * distinct), *args[1:])


class Mask(Mode):
    """Keeps the writes of an eager body from the members that are masked. It is a mode, and a fence as well."""

    _only_observes = True

    def __init__(self, mask: Array) -> None:
        self.rank, self._mask, self._outer = new_rank(), mask, local.state.fence
        self._fresh: WeakSet[Base] = WeakSet()  # what the body has made, which the others have no use for

    def local(self, x: Array) -> Array:
        return x

    def narrowed(self, condition: Array) -> Array:
        return ops.logical_and(condition, self._mask) if is_batched(condition) else condition

    def outside(self, function: Callable[..., _Result], *args: Any) -> _Result:
        state, modes = local.state, active.modes
        fence, state.fence = state.fence, self._outer
        try:
            active.modes = tuple([mode for mode in modes if mode is not self])
            return function(*args)
        finally:
            state.fence, active.modes = fence, modes

    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        return self.outside(self._masked, name, args)

    _run_row = run

    def _masked(self, name: str, args: tuple[Any, ...]) -> Any:
        args = spared(name, args, self._mask)
        if not ROWS[name].targets:
            results = run_row(name, args)
            for y in results if type(results) is tuple else (results,):
                if is_array(y) and y._is_root and name not in VIEWS and name != "bitcast":
                    self._fresh.add(base_of(y))
            return results
        targets = [x for x in args[: ROWS[name].targets] if is_array(x) and base_of(x) not in self._fresh]
        before = [differentiably(copy_of, x) for x in targets]
        op, positional, keywords = as_call(name, args)
        op(*positional, **keywords)
        for x, old in zip(targets, before, strict=True):
            ops.assign(x, ops.where(self._mask, x, old))
        return None


@contextmanager
def masking(mask: Array) -> Iterator[None]:
    """Run eagerly for the members whose 0-d `mask` is true."""
    state, levels, each = local.state, [], mask
    while (tracker := each._tracker) is not None:
        each = tracker.inner(each)
        if tracker.level.batches:
            levels.append((tracker.level, each, tracker.level.mask))
            each = ops.any(each)
    mode, outer = Mask(mask), state.fence
    try:
        state.fence = mode
        for level, members, _ in levels:
            level.mask = members
        with mode:
            yield
    finally:
        state.fence = outer
        for level, _, before in levels:
            level.mask = before
