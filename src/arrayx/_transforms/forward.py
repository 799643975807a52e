"""Forward mode: a level that carries a tangent beside each value."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._ffi import separate, set_tracker, wrap
from arrayx._layouts import Mirror
from arrayx._levels import copy_of, local
from arrayx._rules.rule import fit_tangent, zeros_for
from arrayx._transforms.anomaly import caller, check_finite
from arrayx._transforms.differentiating import Differentiating, ValueTracker, is_floating, run_spread

if TYPE_CHECKING:
    from arrayx._array import Array
    from arrayx._rules import Derivative


class ForwardTracker(ValueTracker):
    __slots__ = ("tangent",)

    def __init__(self, level: Forward, value: Array, tangent: Mirror) -> None:
        self.level, self.value, self.tangent = level, value, tangent
        self.frame = self.lifted_from = None


class Forward(Differentiating):
    def track(self, value: Array, tangent: Array) -> Array:
        """The tangent may be another array's too, so it is copied before a write."""
        return wrap(value, ForwardTracker(self, value, Mirror(tangent, False)))

    def tangent_of(self, x: Any) -> Array | None:
        return x._tracker.tangent.like(x) if self.owns(x) else None

    def differentiate(self, rule: Derivative, args: tuple[Any, ...]) -> Any:
        inner = self.unwrap(args)
        y = run_spread(rule.name, *inner)
        tangents = [self.tangent_of(x) if i in rule.needs or not rule.needs else None for i, x in enumerate(args)]
        if not is_floating(y) or all(t is None for t in tangents):
            return y
        changes = rule.forward(tangents, y, *inner)
        if local.state.anomaly:
            check_finite(changes, rule.name, caller())
        # A tangent that passes through unchanged must not see later writes to the one that it came from.
        changing = [t._base for t, x in zip(tangents, args, strict=True) if t is not None and x._tracker.tangent.owned]

        def tracked(value: Array, change: Array | None) -> Array:
            if not is_floating(value):
                return value
            if change is None:
                change = zeros_for(value)
            return self.track(
                value, fit_tangent(copy_of(change) if changing and change._base in changing else change, value)
            )

        return tuple(map(tracked, y, changes)) if type(y) is tuple else tracked(y, changes)

    def write(self, name: str, target: Array, where: tuple[Any, ...], value: Any) -> None:
        change = self.tangent_of(value)
        getattr(ops, name)(self.unwrap(target), *where, self.unwrap(value))
        if not self.owns(target):
            root = separate(target, True)
            tracker = ForwardTracker(self, root, Mirror(zeros_for(root), True))
            tracker.lifted_from = root
            set_tracker(target, tracker)
        getattr(ops, name)(target._tracker.tangent.own().like(target), *where, 0 if change is None else change)

    def call(self, function: Any, inputs: tuple[Array, ...]) -> list[Array]:
        tangents = [zeros_for(x) if (t := self.tangent_of(x)) is None else copy_of(t) for x in inputs]
        outputs, changes = (
            self.adopt(each, function) for each in function.jvp(self.protected_inputs(inputs), tangents)
        )
        if local.state.anomaly:
            check_finite(changes, function.name, caller())
        return [
            self.track(y, fit_tangent(t, y)) if is_floating(y) else y for y, t in zip(outputs, changes, strict=True)
        ]
