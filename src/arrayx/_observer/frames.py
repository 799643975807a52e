"""The observer: it chooses the frames to follow, and shows each instruction's operands to its handler."""

from __future__ import annotations

import sys
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from arrayx._array import Array
from arrayx._base.callers import origin_of, package_of, walk_out
from arrayx._base.loading import loaded
from arrayx._base.reaching import original_of
from arrayx._dispatch.stand_ins import ABSENT, class_attribute, stand_ins_in_force
from arrayx._ffi import frame_function, frame_slots, set_frame_slot
from arrayx._observer import known
from arrayx._observer.events import Events, ignore
from arrayx._observer.handlers import Handlers
from arrayx._observer.instructions import CONTINUED, plan_of
from arrayx._observer.known import Doubt
from arrayx._observer.steps import called
from arrayx._observer.uses import PASSES, READS

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType

    from arrayx._base.callers import Origin
    from arrayx._observer.instructions import Action
    from arrayx._observer.state import State
    from arrayx._observer.varying import After


def _is_a_librarys(frame: FrameType) -> bool:
    return (package := package_of(frame)) == "arrayx" or package in sys.stdlib_module_names


def _is_loading(frame: FrameType) -> bool:
    return frame.f_code.co_name in ("<module>", loaded.__name__) and package_of(frame) == "arrayx"


def users_line(frame: FrameType | None = None) -> Origin:
    """Return the file and line of the innermost frame that is neither arrayx's nor the standard library's."""
    return origin_of(walk_out(_is_a_librarys, frame)[-1])


_HAS_VARARGS = 4


class _Frame:
    __slots__ = ("actions", "after", "awaited", "code", "is_direct", "origin")

    def __init__(self, code: CodeType, actions: dict[int, Action], origin: Origin | None) -> None:
        self.code, self.actions, self.is_direct = code, actions, False
        self.origin = origin  # for a library's code, the user's line that led to it
        self.after: After | None = None
        self.awaited: Any = None  # the action that `after` follows


def _handles_signal(frame: FrameType) -> bool:
    """Return whether it was given the frame that it interrupted, as its last argument."""
    code = frame.f_code
    given = frame_slots(frame, 0, code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & _HAS_VARARGS), None)
    if code.co_flags & _HAS_VARARGS and type(given[-1]) is tuple:
        given += given[-1]
    return any(arg is frame.f_back for arg in given if arg is not None)


def _parameter_names(function: Any) -> list[str]:
    """Return the names to give the arguments in messages."""
    is_bound = type(function) is not FunctionType
    if is_bound:
        function = function.__func__ if type(function) is MethodType else class_attribute(type(function), "forward")
    while type(function) is FunctionType and "__wrapped__" in vars(function):
        function = vars(function)["__wrapped__"]
    code = function.__code__ if type(function) is FunctionType else None
    return list(code.co_varnames[is_bound : code.co_argcount]) if code else []


class Frames(Handlers):
    def __init__(self, state: State, on_doubt: Callable[[str], None]) -> None:
        """`on_doubt` either raises, or closes `events`."""
        super().__init__(state)
        self._on_doubt, self.events = on_doubt, Events(self._start, self._step)
        self._frames: dict[int, _Frame] = {}
        self._waiting: dict[int, _Frame] = {}
        self._inner: set[int] = set()
        self._is_interrupted = False  # by the handler of a signal, which is no part of the function

    def run(self) -> Any:
        """Call the function."""
        function, args, kwargs = self.state.guards.values[:3]
        try:
            function, args, kwargs = self.state.read_arguments(_parameter_names(function))
            if (stand_ins := stand_ins_in_force()) is not None:
                self.state.guards.take("stand-ins", stand_ins, called(stand_ins_in_force))
                self.uses.use((stand_ins,), PASSES)
        except Exception as raised:
            self._doubt(raised)
        self.state.guards.origins.append((len(self.state.guards.values), users_line()))
        results: list[Any] = []
        self._inner.add(id(_enter.__code__))
        try:
            self.events.resume()
            _enter(results, function, tuple(args), kwargs)
        finally:
            self.events.close()
        return results.pop()

    def finish(self) -> None:
        """Settle the instructions that raised."""
        for record in self._waiting.values():
            if record.after is not None:
                record.after(ABSENT)

    def _doubt(self, raised: Exception) -> None:
        """No error of the observer's may reach the function."""
        self.calls.replacements = {}
        self._on_doubt(str(raised) if type(raised) is Doubt else f"does what the observer cannot follow ({raised!r})")

    def _record_of(self, frame: FrameType | None) -> _Frame | None:
        record = self._frames.get(id(frame))
        return record if frame is not None and record is not None and record.code is frame.f_code else None

    def enter(self, function: Any, code: CodeType) -> None:
        """Guard a function as it starts to run, and take some code for its own."""
        guards = self.state.guards
        if not (guards.is_outside(function) or id(function.__code__) in self._inner or self.calls.is_evaluating):
            guards.constant(function, function.__code__.co_qualname)
        if guards.is_outside(function):
            self.state.read_function(function)
        self._inner |= plan_of(function.__code__).inner
        self._inner.add(id(code))

    def _start(self, frame: FrameType) -> bool:
        code, module, guards = frame.f_code, frame.f_globals.get("__name__"), self.state.guards
        standing = known.standing_of(module, code.co_qualname)
        self._frames.pop(id(frame), None)
        if standing in (known.TRUSTED, known.PASSING, known.QUIET):
            ignore(code, *[frame.f_globals] * known.is_uniform(module))
            return False
        function, parent = original_of(frame_function(frame)), self._record_of(frame.f_back)
        own = getattr(function, "__code__", code)
        is_met = guards.is_outside(function) or id(own) in self._inner or self.calls.is_evaluating
        is_ours = standing != known.OBSERVED and not is_met and parent is None
        if self.calls.is_paused or self._is_interrupted or (is_ours and standing != known.REFUSED):
            return False
        if parent is None and any(map(_is_loading, walk_out(lambda each: self._record_of(each) is None, frame))):
            return False
        try:
            if standing == known.REFUSED:
                raise Doubt(f"calls arrayx's {code.co_qualname}")
            if _handles_signal(frame):
                self.calls.is_repeatable, self._is_interrupted = False, True
                return False
            plan = plan_of(code)
            if not is_met:
                guards.constant(function, code.co_qualname)
            if guards.is_outside(function):
                self.state.read_function(function)
            self._inner |= plan.inner
            self.state.varying.fix(plan.floats)
        except Exception as raised:
            self._doubt(raised)
            return False
        origin = ((parent and parent.origin) or users_line(frame)) if _is_a_librarys(frame) else None
        self._frames[id(frame)] = _Frame(code, plan.actions, origin)
        return True

    def _step(self, frame: FrameType, offset: int) -> None:
        record = self._frames.get(id(frame))
        if record is None or record.code is not frame.f_code:
            return
        calls, action = self.calls, record.actions.get(offset)
        self._is_interrupted = False
        if action is CONTINUED:
            return
        calls.is_paused = calls.is_direct = calls.is_evaluating = calls.is_converting = self.is_probing = False
        self.state.varying.symbols.truth = None
        try:
            if record.after is not None:
                self._complete(record, record.after, frame, offset)
            if action is not None:
                operands, guards = frame_slots(frame, action.first, action.operands, ABSENT), calls.guards
                count = len(guards.values)
                if (after := getattr(self, action.handler)(frame, action, *operands)) is not None:
                    record.after, record.awaited, self._waiting[id(record)] = after, action, record
                if calls.replacements:
                    self._replace(frame, action, operands)
                if len(guards.values) > count:
                    origin = record.origin or (record.code.co_filename, frame.f_lineno)
                    guards.origins.append((len(guards.values), origin))
            record.is_direct = calls.is_direct
        except Exception as raised:
            self._doubt(raised)

    def _complete(self, record: _Frame, after: After, frame: FrameType, offset: int) -> None:
        action, record.after = record.awaited, None
        del self._waiting[id(record)]
        result = frame_slots(frame, action.result, 1, ABSENT)[0] if offset == action.following else ABSENT
        if (replacement := after(result)) is not result:
            set_frame_slot(frame, action.result, replacement)

    def _replace(self, frame: FrameType, action: Action, operands: list[Any]) -> None:
        replacements, self.calls.replacements = self.calls.replacements, {}
        for place, operand in enumerate(operands, action.first):
            if id(operand) in replacements:
                set_frame_slot(frame, place, replacements[id(operand)])
            elif action.handler == "call_spread" and type(operand) is tuple:
                set_frame_slot(frame, place, tuple(replacements.get(id(arg), arg) for arg in operand))

    def yields(self, frame: FrameType, action: Action, item: Any) -> None:
        if (record := self._record_of(frame.f_back)) is None or not record.is_direct:
            self.uses.use((item,))

    def returns(self, frame: FrameType, action: Action, result: Any) -> None:
        """Unless the caller is observed and gets the result itself, code that is not observed may read it."""
        parent, name = frame.f_back, frame.f_code.co_name
        if type(result) is Array or result is None or parent is None:
            return
        if (record := self._record_of(parent)) is not None:
            if not record.is_direct:
                self.uses.use((result,))
            return
        standing = known.standing_of(parent.f_globals.get("__name__"), parent.f_code.co_qualname)
        is_conversion = name.startswith("__") and name != "__call__"
        self.uses.use((result,), PASSES if standing == known.PASSING and not is_conversion else READS)


def is_outermost(frame: FrameType) -> bool:
    return frame.f_back is not None and frame.f_back.f_code is _enter.__code__


def _enter(results: list[Any], function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """The first frame that is observed, so that the call of the function is seen as any other is."""
    results.append(function(*args, **kwargs))
