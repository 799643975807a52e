"""What the levels of forward and reverse mode share."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.events import listeners
from arrayx._dispatch.layouts import frame_of
from arrayx._dispatch.levels import VIEWS, WRITES, Level, Tracker, copy_of, local, plan_row, run_row
from arrayx._ffi import active, separate, view_within
from arrayx._rules import RULES, Derivative
from arrayx._rules.compositions import COMPOSITIONS, run_composed
from arrayx._rules.linear import JOINS
from arrayx._table import ROWS
from arrayx._table.rows import Rule

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array, Changes


class ValueTracker(Tracker):
    """Tracks arrays that share their bytes and their layout with the inner ones."""

    __slots__ = ("value",)
    value: Array  # the inner root

    def inner(self, x: Array) -> Array:
        return self.value if x._is_root else view_within(x, self.value)


def run_spread(name: str, *args: Any) -> Any:
    """Run a row whose list of arrays, if it is a join, is spread out."""
    return run_row(name, (args[:-1], args[-1]) if name in JOINS else args)


def is_floating(result: Any) -> bool:
    return type(result) is tuple or result.dtype.kind in "fc"


class Differentiating(Level):
    transposes: ClassVar[bool] = False  # so it can use the rule of a fused row

    refusal_to_convert: Exception | None = None  # the latest, from `escapes.py`

    def call_within(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call the user's function. C code that meets a refused conversion may raise a vaguer error in its place."""
        try:
            return function(*args)
        except (SystemError, ValueError, TypeError, AttributeError):  # lookups fail while the refusal is left pending
            if self.refusal_to_convert is None:
                raise
            raise self.refusal_to_convert  # noqa: B904
        finally:
            self.refusal_to_convert = None

    def _changes(self) -> Changes:
        state = local.state
        return (self, "alive", self.alive, False), (state, "innermost", self.rank, state.innermost)

    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        if not self.alive:
            return self.run_after_end(name, args)
        state = local.state
        if state.fence is not None and self.rank < state.fence.rank:
            return state.fence.run(name, args)
        if self.rank < state.cutoff:
            return self.run_untracked(name, args)
        rule = RULES.get(name)
        if name in COMPOSITIONS and (rule is None or not self.transposes):
            return run_composed(name, args)
        if rule is not None:
            return self.differentiate(rule, (*args[0], args[1]) if name in JOINS else args)
        if name in VIEWS:
            return self.run_view(name, args)
        if name in WRITES:
            return self._write(name, args)
        if ROWS[name].rule is not Rule.NONE:
            raise error(NotImplementedError, f"the op {name} has no derivative rule")
        return self.run_untracked(name, args)

    def run_untracked(self, name: str, args: tuple[Any, ...]) -> Any:
        inner = self.unwrap(args)
        if name in VIEWS:  # tracking the result later must not reach the inner array
            inner = (separate(inner[0], False), *inner[1:])
        return getattr(ops, name)(*inner) if name in WRITES else run_row(name, inner)

    def _write(self, name: str, args: tuple[Any, ...]) -> None:
        target = args[0]
        if name == "update":
            if not (active.modes and listeners.on_plan(name, self.unwrap(args))):
                plan_row(name, args)
            ops.assign(target, getattr(ops, args[1])(target, args[2]))
        elif target.dtype.kind not in "fc" or not (self.owns(target) or self.owns(args[-1])):
            self.run_untracked(name, args)
        else:
            if active.modes:
                listeners.on_tracked_write(target)
            if target._tracker is None or target._tracker.level is not self:
                frame_of(separate(target, True))  # fails now if the buffer cannot be tracked
            self.write(name, target, self.unwrap(args[1:-1]), args[-1])

    def adopt(self, results: Sequence[Array], function: Any) -> list[Array]:
        """Return copies of a custom function's results, as they may share memory with its inputs."""
        for result in results:
            if result._tracker is not None and result._tracker.level.rank >= self.rank:
                raise error(
                    TypeError,
                    f"{function.name} has a custom rule, but closes over a tracked array; pass that as an argument",
                )
        return [copy_of(result) for result in results]

    def protected_inputs(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Return the inner inputs of a custom function, read-only where this level would miss a write."""
        return tuple(ops.broadcast_to(self.unwrap(x), x.shape) if self.owns(x) else x for x in inputs)

    @abstractmethod
    def differentiate(self, rule: Derivative, args: tuple[Any, ...]) -> Any:
        """Run a row that has a rule, and return its result tracked."""

    @abstractmethod
    def write(self, name: str, target: Array, where: tuple[Any, ...], value: Any) -> None:
        """Run a write. The target's root is tracked afterwards, if it was not before."""
