"""The level that tracks the inputs of a body while it is recorded, to learn which nodes derivatives pass through."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import copy_of, local
from arrayx._ffi import Handle, separate, set_tracker, wrap
from arrayx._transforms.differentiating import Differentiating, ValueTracker, is_floating, run_spread

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._control.recorder import Recorder
    from arrayx._rules import Derivative


class _Tracker(ValueTracker):
    __slots__ = ()

    def __init__(self, level: Following, value: Array) -> None:
        self.level, self.value = level, value
        self.frame = self.lifted_from = None


class Following(Differentiating):
    transposes = True  # so fused rows stay whole

    def __init__(self, recorder: Recorder, call_within: Callable[..., Sequence[Array]]) -> None:
        """`call_within` records a function that has rules of its own."""
        super().__init__("a loop or a branch")
        self._recorder, self._call = recorder, call_within
        self._storages: set[int] = set()
        self.is_recording = self.is_running = False  # an op that derivatives pass through; any op

    def track(self, value: Array) -> Array:
        self._storages.add(value._storage)
        return wrap(value, _Tracker(self, value))

    def operand(self, arg: Any) -> Any:
        """Return the inner array, or for a detached one, a copy that no derivative passes through."""
        if not isinstance(arg, Handle):
            return tuple(map(self.operand, arg)) if type(arg) is tuple else arg
        if arg._tracker is not None:
            return arg._tracker.inner(arg) if arg._tracker.level is self else arg
        return copy_of(arg) if arg._storage in self._storages else arg  # type: ignore[arg-type]

    def recording(self, function: Callable[..., Any], *args: Any) -> Any:
        self.is_recording = True
        try:
            return function(*args)
        finally:
            self.is_recording = False

    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        if local.state.fence is not self._recorder:
            return super().run(name, args)
        was_on, was_running, self.is_running = self._recorder.root.suspend(), self.is_running, True
        try:
            if (localized := self._recorder.localized(args)) is not args:
                return self._recorder.run(name, localized)
            return super().run(name, args)
        finally:
            self.is_running = was_running
            if was_on:
                self._recorder.root.resume()

    def differentiate(self, rule: Derivative, args: tuple[Any, ...]) -> Any:
        y = self.recording(run_spread, rule.name, *map(self.operand, args))
        if type(y) is tuple:
            return tuple([self.track(item) if is_floating(item) else item for item in y])
        return self.track(y) if is_floating(y) else y

    def write(self, name: str, target: Array, where: tuple[Any, ...], value: Any) -> None:
        if not self.owns(target) and target._storage in self._storages:
            raise self._recorder.give_up("writes a tracked value through `detach`")
        self.recording(getattr(ops, name), self.unwrap(target), *where, self.operand(value))
        if not self.owns(target):
            self._storages.add(target._storage)
            set_tracker(target, _Tracker(self, separate(target, True)))

    def call(self, function: Any, inputs: tuple[Array, ...]) -> list[Array]:
        def again(arrays: Sequence[Array]) -> Sequence[Array]:
            return copy(function).apply(arrays)  # type: ignore[no-any-return]

        return list(self._call(function.primal, again, inputs, function.sources(), function.reads_marks))
