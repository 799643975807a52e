"""The handlers that `instructions.py` names. Each is given the frame, the action and the operands on the stack."""

from __future__ import annotations

from types import BuiltinFunctionType, GeneratorType, ModuleType
from typing import TYPE_CHECKING, Any

from arrayx._array import Array
from arrayx._base.reaching import reached
from arrayx._dispatch.stand_ins import ABSENT
from arrayx._ffi import frame_slots, set_frame_slot
from arrayx._observer import known
from arrayx._observer.calls import Calls
from arrayx._observer.known import Doubt
from arrayx._observer.uses import SHOWS

if TYPE_CHECKING:
    from types import FrameType

    from arrayx._observer.instructions import Action
    from arrayx._observer.state import State
    from arrayx._observer.varying import After

_OPERANDS = frozenset((Array, int, float))


class Handlers:
    def __init__(self, state: State) -> None:
        self.state, self.calls = state, Calls(state)
        self.uses = self.calls.uses
        self.is_probing = False  # the running instruction asks whether an array has a truth, and not what that is

    def doubt(self, frame: FrameType, action: Action) -> None:
        raise Doubt(action.detail)

    def look(self, frame: FrameType, action: Action, thing: Any) -> None:
        self.uses.look(thing)
        self.calls.is_direct = type(thing) is GeneratorType

    def iterate(self, frame: FrameType, action: Action, iterator: Any) -> None:
        self.state.require_transparent(iterator)
        self.calls.is_direct = type(iterator) is GeneratorType

    def use(self, frame: FrameType, action: Action, *things: Any) -> None:
        self.uses.use(things)

    def show(self, frame: FrameType, action: Action, *things: Any) -> None:
        self.uses.use(things, SHOWS)

    def compare_identities(self, frame: FrameType, action: Action, left: Any, right: Any) -> None:
        if type(left) is type(right):
            self.calls.compare_identities(left, right)

    def keys(self, frame: FrameType, action: Action, *pairs: Any) -> None:
        self.uses.use(pairs[::2])

    def truth(self, frame: FrameType, action: Action, thing: Any) -> None:
        if type(thing) is not bool and thing is not None:
            self.calls.truth(thing)

    def contains(self, frame: FrameType, action: Action, key: Any, container: Any) -> None:
        self.calls.contains(container, key)

    def unary(self, frame: FrameType, action: Action, operand: Any) -> After | None:
        return self.calls.unary(action.detail, operand)

    def binary(self, frame: FrameType, action: Action, left: Any, right: Any) -> After | None:
        if type(left) in _OPERANDS and type(right) in _OPERANDS and not self.state.varying.places:
            return None
        return self.calls.binary(action.detail[0], left, right, action.detail[1])

    def get_item(self, frame: FrameType, action: Action, container: Any, key: Any) -> After | None:
        return self.calls.get_item(container, key)

    def get_slice(self, frame: FrameType, action: Action, container: Any, *ends: Any) -> After | None:
        return self.calls.get_item(container, slice(*ends))

    def set_item(self, frame: FrameType, action: Action, value: Any, container: Any, key: Any) -> After | None:
        return self.calls.set_item(container, key, value)

    def set_slice(self, frame: FrameType, action: Action, value: Any, container: Any, *ends: Any) -> After | None:
        return self.calls.set_item(container, slice(*ends), value)

    def delete_item(self, frame: FrameType, action: Action, container: Any, key: Any) -> After | None:
        return self.calls.set_item(container, key, ABSENT)

    def get_global(self, frame: FrameType, action: Action) -> After | None:
        state = self.state
        if known.is_our_scope(frame.f_globals):
            found = frame.f_globals.get(action.detail, frame.f_builtins.get(action.detail))
            if known.is_our_own(found) or type(found) in (type, ModuleType, BuiltinFunctionType):
                state.guards.add_stranger(found)
                return None
        if (found := state.item(frame.f_globals, action.detail)) is ABSENT:
            state.guards.constant(frame.f_builtins, "__dict__")
            found = state.item(frame.f_builtins, action.detail)
        return state.varying.in_place_of_original(found)

    def set_global(self, frame: FrameType, action: Action, value: Any = ABSENT) -> None:
        self.calls.put(frame.f_globals, action.detail, value)

    def get_name(self, frame: FrameType, action: Action) -> After | None:
        if (found := self.state.item(frame.f_locals, action.detail)) is ABSENT:
            return self.get_global(frame, action)
        return self.state.varying.in_place_of_original(found)

    def set_name(self, frame: FrameType, action: Action, value: Any = ABSENT) -> None:
        self.calls.put(frame.f_locals, action.detail, value)

    def get_cell(self, frame: FrameType, action: Action) -> After | None:
        (cell,) = frame_slots(frame, action.detail, 1, ABSENT)
        if not self.state.guards.is_outside(cell):
            return None
        return self.state.varying.in_place_of_original(self.state.field(cell, "cell_contents", True))

    def set_cell(self, frame: FrameType, action: Action, value: Any = ABSENT) -> None:
        self.state.set_field(frame_slots(frame, action.detail, 1, ABSENT)[0], "cell_contents", value)

    def get_attribute(self, frame: FrameType, action: Action, thing: Any) -> After | None:
        after = self.calls.get_attribute(thing, action.detail)
        return self._returning(after) if issubclass(type(thing), Array) else after

    def get_inherited(self, frame: FrameType, action: Action, maker: Any, kind: type, thing: Any) -> After | None:
        if maker is not super:
            raise Doubt("has its own `super`")
        return self.calls.get_attribute(super(kind, thing), action.detail)

    def set_attribute(self, frame: FrameType, action: Action, *operands: Any) -> None:
        self.calls.set_attribute(operands[-1], action.detail, operands[0] if len(operands) == 2 else ABSENT)

    def match_class(self, frame: FrameType, action: Action, thing: Any, kind: type, names: tuple[str, ...]) -> None:
        positional = self.state.inherited(kind, "__match_args__") if action.detail else ()
        for name in (*names, *(positional[: action.detail] if type(positional) is tuple else ())):
            self.state.varying.pin(self.state.attribute(thing, name))

    def imports(self, frame: FrameType, action: Action, level: int, names: Any) -> None:
        self.calls.import_module("." * level + action.detail, frame.f_globals.get("__package__"))

    def call(self, frame: FrameType, action: Action, *operands: Any) -> After | None:
        """One of the first two operands may be missing."""
        callee, *args = [operand for operand in operands if operand is not ABSENT]
        names = args.pop() if action.detail is None else action.detail
        count = len(args) - len(names)
        self.is_probing = callee is bool and action.is_dropped
        after = self.calls.call(callee, args[:count], dict(zip(names, args[count:], strict=True)))
        self._reach(frame, action.first + (operands[0] is ABSENT), callee)
        return self._returning(after)

    def _reach(self, frame: FrameType, slot: int, callee: Any) -> None:
        """Put its twin in place of a function that is about to be observed."""
        if self.calls.is_direct and not self.calls.is_paused and (twin := reached(callee)) is not callee:
            set_frame_slot(frame, slot, twin)

    def _returning(self, after: After | None) -> After | None:
        """Trusted code may answer with symbols."""
        varying = self.state.varying
        if not varying.symbols.values:
            return after
        return varying.without_symbols if after is None else lambda result: varying.without_symbols(after(result))

    def call_spread(self, frame: FrameType, action: Action, *operands: Any) -> After | None:
        callee, args, *rest = [operand for operand in operands if operand is not ABSENT]
        kwargs = rest[0] if rest else {}
        self.uses.look(args)
        self.uses.look(kwargs)
        if type(args) in (tuple, list) and type(kwargs) is dict:
            after = self.calls.call(callee, list(args), kwargs, type(args) is tuple and not kwargs)
            self._reach(frame, action.first + (operands[0] is ABSENT), callee)
            return self._returning(after)
        self.calls.call_on_unknown(callee, [args, kwargs])
        return None
