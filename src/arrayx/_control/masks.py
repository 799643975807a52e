"""Running a body for some members of a batch. The others run it too, but change nothing and raise nothing."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakSet

from arrayx import ops
from arrayx._dispatch.levels import VIEWS, copy_of, differentiably, local, new_rank, trackers
from arrayx._dispatch.modes import Mode, as_call
from arrayx._ffi import active, base_of
from arrayx._operands.conversion import is_array
from arrayx._table import ROWS
from arrayx._transforms.sparing import spared

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from arrayx._base.typing import Array
    from arrayx._ffi import Base

_Result = TypeVar("_Result")


class Mask(Mode):
    """Keeps the writes of an eager body from the members that are masked. It is a mode, and a fence as well."""

    _only_observes = is_mask = True

    def __init__(self, mask: Array) -> None:
        self.rank, self._mask, self._outer = new_rank(), mask, local.state.fence
        self._levels = {tracker.level for tracker in trackers(mask) if tracker.level.batches}
        self._fresh: WeakSet[Base] = WeakSet()  # what the body has made, which the others have no use for

    def local(self, x: Array) -> Array:
        return x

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

    def _varies(self, x: Array) -> bool:
        return any(tracker.level in self._levels for tracker in trackers(x))

    def _masked(self, name: str, args: tuple[Any, ...]) -> Any:
        args = spared(name, args, self._mask, self._varies)
        op, positional, keywords = as_call(name, args)
        if not ROWS[name].targets:
            results = op(*positional, **keywords)
            for y in results if type(results) is tuple else (results,):
                if is_array(y) and y._is_root and name not in VIEWS and name != "bitcast":
                    self._fresh.add(base_of(y))
            return results
        targets = [x for x in args[: ROWS[name].targets] if is_array(x) and base_of(x) not in self._fresh]
        before = [differentiably(copy_of, x) for x in targets]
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
