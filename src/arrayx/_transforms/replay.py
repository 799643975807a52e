"""Checkpoints: the ops of a region are logged and their results dropped, to be computed again on the way back.

The log holds rows and not the user's function, so closures, side effects and random numbers need no care. A value from
outside the region, or one that has been written to, is saved as usual.
"""

from __future__ import annotations

from functools import partial, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar

from arrayx._base.reaching import reached
from arrayx._dispatch.levels import Level, differentiably, local, new_rank
from arrayx._dispatch.modes import within
from arrayx._ffi import active
from arrayx._transforms.arguments import require_callable

if TYPE_CHECKING:
    from collections.abc import Callable

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Constant(NamedTuple):
    value: Any


class Step(NamedTuple):
    function: Callable[..., Any]
    args: list[Any]  # each the number of an earlier step, or something with a `value`


class Log(list[Step]):
    """The steps of one level, within an outermost checkpoint."""

    def __init__(self) -> None:
        self.token = object()  # identifies it without keeping it alive


class Region:
    """One checkpoint's part of a log."""

    __slots__ = ("_cache", "_parent", "_start", "_wanted", "log")

    def __init__(self, parent: Region | None) -> None:
        self.log: Log = Log() if parent is None else parent.log
        self._parent, self._start = parent, len(self.log)
        self._wanted: set[int] = set()
        self._cache: dict[int, Any] = {}  # in the order of the steps

    def add(self, function: Callable[..., Any], args: list[Any]) -> int:
        for arg in args:
            if type(arg) is int and arg < self._start:
                self.want(arg)
        if modes := [mode for mode in active.modes if not mode._only_observes]:
            function = partial(within, modes, function)
        self.log.append(Step(function, args))
        return len(self.log) - 1

    def want(self, step: int) -> None:
        if self._parent is not None and step < self._start:
            self._parent.want(step)
        else:
            self._wanted.add(step)

    def fetch(self, step: int, position: int) -> Any:
        """Return a step's result for the backward pass, which has come down to the step at `position`."""
        if self._parent is not None and step < self._start:
            return self._parent.fetch(step, position)
        while self._cache and next(reversed(self._cache)) > position:
            self._cache.popitem()
        if step not in self._cache:
            self._cache = differentiably(self._replay, position)
        return self._cache[step]

    def _replay(self, position: int) -> dict[int, Any]:
        wanted = {step for step in self._wanted if step <= position}
        last_use: dict[int, int] = {}
        for step in range(max(wanted), self._start - 1, -1):
            if step in wanted or step in last_use:
                for arg in self.log[step].args:
                    if type(arg) is int and arg >= self._start:
                        last_use.setdefault(arg, step)
        values: dict[int, Any] = {}
        for step in sorted(wanted | last_use.keys()):
            function, args = self.log[step]
            values[step] = function(
                *[
                    a.value if type(a) is not int else values[a] if a in values else self.fetch(a, position)
                    for a in args
                ]
            )
            for arg in args:
                if type(arg) is int and last_use.get(arg) == step and arg not in wanted:
                    values.pop(arg, None)
        return values


class Replayed:
    """Takes the place of a saved value."""

    __slots__ = ("_position", "_region", "_step")

    def __init__(self, region: Region, step: int, position: int) -> None:
        self._region, self._step, self._position = region, step, position
        region.want(step)

    @property
    def value(self) -> Any:
        return self._region.fetch(self._step, self._position)


class _Checkpoint:
    def __init__(self, outer: _Checkpoint | None) -> None:
        self._outer, self._rank = outer, new_rank()
        self._regions: dict[Level, Region] = {}

    def region_for(self, level: Level) -> Region | None:
        """A transform that starts inside the checkpoint also ends there, and saves its values as usual."""
        if level.rank < self._rank and level not in self._regions:
            self._regions[level] = Region(self._outer.region_for(level) if self._outer else None)
        return self._regions.get(level)


def checkpoint(fun: Callable[_P, _R], *, static_argnums: int | tuple[int, ...] = ()) -> Callable[_P, _R]:
    """Return `fun` in a form that keeps no intermediate values for the backward pass, which computes them again.

    This trades a second forward pass for memory. Apply it to each block of a long computation. Every argument
    keeps its concrete value, so `static_argnums`, which JAX needs for that, changes nothing.
    """
    require_callable(fun)

    @wraps(fun)
    def checkpointed(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        state = local.state
        outer = state.checkpoint
        state.checkpoint = _Checkpoint(outer)
        try:
            return reached(fun)(*args, **kwargs)
        finally:
            state.checkpoint = outer

    return checkpointed


def is_checkpoint(fun: object) -> bool:
    return getattr(fun, "__code__", None) is checkpoint(abs).__code__
