"""The hooks of a twin. One that makes an offer returns whether that was taken, and otherwise keeps its arguments."""

from __future__ import annotations

import ast
import sys
from types import CellType
from typing import TYPE_CHECKING, Any

from arrayx._base.reaching import original_of, running
from arrayx._dispatch.stand_ins import ABSENT
from arrayx._ffi import frame_function, frame_slots, set_frame_slot
from arrayx._observer.frames import is_outermost
from arrayx._rewriting.foresight import may_leave
from arrayx._staging.flows import Exit
from arrayx._staging.scopes import has_own, own_nodes

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    from arrayx._staging.flows import Outcome


class Variables:
    """Those of a twin's frame."""

    def __init__(self, frame: FrameType) -> None:
        code, self._frame = frame.f_code, frame
        self.function = original_of(frame_function(frame))
        self._names = list(dict.fromkeys((*code.co_varnames, *code.co_cellvars, *code.co_freevars)))
        self.values: dict[str, Any] = {}
        self.cells: dict[str, CellType] = {}
        for name, held in zip(self._names, frame_slots(frame, 0, len(self._names), ABSENT), strict=True):
            if type(held) is CellType and (name in code.co_cellvars or name in code.co_freevars):
                self.cells[name] = held
                try:
                    held = held.cell_contents
                except ValueError:
                    continue
            if held is not ABSENT:
                self.values[name] = held

    @property
    def are_outermost(self) -> bool:
        """Whether the frame is that of the traced function itself."""
        return is_outermost(self._frame)

    def assign(self, assigned: dict[str, Any]) -> None:
        for name, value in assigned.items():
            if name not in self.cells:
                set_frame_slot(self._frame, self._names.index(name), *[value] * (value is not ABSENT))
            elif value is ABSENT:
                del self.cells[name].cell_contents
            else:
                self.cells[name].cell_contents = value


class Site:
    """A loop, a branch or a conditional expression in a function's text."""

    def __init__(self, file: str, node: Any, outer: Site | None, rest: ast.expr | None, is_test: bool) -> None:
        """`outer` is the loop around it. `rest` is what is left of an expression once its hook has its arguments."""
        self.node, self.origin, self.outer, self.rest, self.is_test = node, (file, node.lineno), outer, rest, is_test
        self.may_continue = has_own(ast.Continue, [node])  # so it takes the rest of the turn, which may end in any way
        self.may_return = self.may_continue or any(type(each) is ast.Return for each in own_nodes([node]))
        self.may_leave = type(node) is ast.For and may_leave(node.body)

    def _ended(self, outcome: Outcome | None, *kept: Any) -> bool:
        call = running.call
        if outcome is None:
            call.kept += kept[::-1]
            return False
        call.exit = outcome.exit
        call.kept += [outcome.value] * (outcome.exit is Exit.RETURN)
        return True

    def enter(self) -> bool:
        """Offer a loop before any of it is evaluated."""
        outcome = running.call.loops.enter(self, sys._getframe(1))
        return outcome is not None and self._ended(outcome)

    def iterate(self, iterable: Any) -> bool:
        return self._ended(running.call.loops.iterate(self, sys._getframe(1), iterable), iterable)

    def turn(self, test: Any) -> bool:
        """Offer the rest of a `while`."""
        call = running.call
        if (outcome := call.loops.turn(self, sys._getframe(1), test)) is None:
            call.kept.append(test)
            return False
        call.staged = self
        return self._ended(outcome)

    def was_staged(self) -> bool:
        staged, running.call.staged = running.call.staged, None
        return staged is self

    def branch(self, test: Any) -> bool:
        policy = running.call.policy
        return self._ended(policy and policy.branch(self, sys._getframe(1), test), test)

    def gather(self) -> bool:
        policy = running.call.policy
        return self._ended(policy and policy.gather(self, sys._getframe(1)))

    def among(self, *operands: Any) -> bool:
        policy = running.call.policy
        return self._ended(policy and policy.among(self, sys._getframe(1), operands), *operands)

    def extreme(self, *call: Any) -> bool:
        policy = running.call.policy if call[0] is min or call[0] is max else None
        return self._ended(policy and policy.among(self, sys._getframe(1), call), *call)


def negate(test: Any) -> bool:
    policy = running.call.policy
    negated = policy and policy.negated(test)
    running.call.kept.append(test if negated is None else negated)
    return negated is not None


def assured(test: Any) -> Any:
    policy = running.call.policy
    return test if policy is None else policy.assured(test)


def take() -> Any:
    return running.call.kept.pop()


def callee(function: Any) -> Any:
    """While the call is traced, the observer finds the twins."""
    call = running.call
    return function if call is None or id(function) in call.plain or call.is_traced else call.twin_of(function)


def _leaves(way: Exit) -> Callable[[], bool]:
    return lambda: running.call.exit is way


LEAVES = {way: _leaves(way) for way in Exit}
