"""For each instruction of CPython 3.11 to 3.14, what the observer does before it runs. It doubts any other."""

from __future__ import annotations

import dis
import operator
import sys
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._base.bytecode import Instruction, instructions_in
from arrayx._base.identity_cache import cached_by_identity
from arrayx._observer.known import words

if TYPE_CHECKING:
    from collections.abc import Iterator

_MINOR = sys.version_info.minor
IS_SUPPORTED = sys.implementation.name == "cpython" and _MINOR <= 14

# These only move references about.
_MOVES = words(
    """BUILD_CONST_KEY_MAP BUILD_LIST BUILD_SLICE BUILD_STRING BUILD_TUPLE CHECK_EG_MATCH CHECK_EXC_MATCH CLEANUP_THROW
    COPY COPY_FREE_VARS DELETE_FAST END_FOR END_SEND JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT JUMP_FORWARD KW_NAMES
    LIST_APPEND LIST_TO_TUPLE LOAD_ASSERTION_ERROR LOAD_CLOSURE LOAD_COMMON_CONSTANT LOAD_CONST LOAD_FAST
    LOAD_FAST_AND_CLEAR LOAD_FAST_BORROW LOAD_FAST_BORROW_LOAD_FAST_BORROW LOAD_FAST_CHECK LOAD_FAST_LOAD_FAST
    LOAD_SMALL_INT MAKE_CELL MAKE_FUNCTION MATCH_MAPPING MATCH_SEQUENCE NOP NOT_TAKEN POP_EXCEPT POP_ITER
    POP_JUMP_BACKWARD_IF_NONE POP_JUMP_BACKWARD_IF_NOT_NONE POP_JUMP_FORWARD_IF_NONE POP_JUMP_FORWARD_IF_NOT_NONE
    POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE POP_TOP PUSH_EXC_INFO PUSH_NULL RAISE_VARARGS RERAISE RESUME RETURN_CONST
    RETURN_GENERATOR SEND SET_FUNCTION_ATTRIBUTE STORE_FAST STORE_FAST_LOAD_FAST STORE_FAST_STORE_FAST SWAP
    WITH_EXCEPT_START"""
)

# The method of `Handlers` for each of the others, and how many operands it takes from the stack.
_HANDLERS: dict[str, tuple[str, int]] = {
    name: (handler, count)
    for handler, count, names in (
        ("look", 1, "BEFORE_WITH DICT_MERGE DICT_UPDATE GET_ITER GET_LEN GET_YIELD_FROM_ITER LIST_EXTEND LOAD_SPECIAL"),
        ("look", 1, "UNPACK_EX UNPACK_SEQUENCE"),
        ("iterate", 1, "FOR_ITER"),
        ("use", 1, "SET_ADD SET_UPDATE"),
        ("use", 2, "MATCH_KEYS"),
        ("show", 1, "CONVERT_VALUE FORMAT_SIMPLE"),
        ("show", 2, "FORMAT_WITH_SPEC"),
        ("keys", 2, "MAP_ADD"),
        ("truth", 1, "JUMP_IF_FALSE_OR_POP JUMP_IF_TRUE_OR_POP POP_JUMP_BACKWARD_IF_FALSE POP_JUMP_BACKWARD_IF_TRUE"),
        ("truth", 1, "POP_JUMP_FORWARD_IF_FALSE POP_JUMP_FORWARD_IF_TRUE POP_JUMP_IF_FALSE POP_JUMP_IF_TRUE"),
        ("truth", 1, "TO_BOOL UNARY_NOT"),
        ("compare_identities", 2, "IS_OP"),
        ("contains", 2, "CONTAINS_OP"),
        ("get_item", 2, "BINARY_SUBSCR"),
        ("get_slice", 3, "BINARY_SLICE"),
        ("set_item", 3, "STORE_SUBSCR"),
        ("set_slice", 4, "STORE_SLICE"),
        ("delete_item", 2, "DELETE_SUBSCR"),
        ("match_class", 3, "MATCH_CLASS"),
        ("returns", 1, "RETURN_VALUE"),
        ("yields", 1, "YIELD_VALUE"),
        # The argument of these picks a name.
        ("imports", 2, "IMPORT_NAME"),
        ("get_global", 0, "LOAD_GLOBAL"),
        ("set_global", 1, "STORE_GLOBAL"),
        ("set_global", 0, "DELETE_GLOBAL"),
        ("get_name", 0, "LOAD_NAME"),
        ("set_name", 1, "STORE_NAME"),
        ("set_name", 0, "DELETE_NAME"),
        ("get_attribute", 1, "IMPORT_FROM LOAD_ATTR LOAD_METHOD"),
        ("get_inherited", 3, "LOAD_SUPER_ATTR"),
        ("set_attribute", 2, "STORE_ATTR"),
        ("set_attribute", 1, "DELETE_ATTR"),
        # And of these, a variable.
        ("get_cell", 0, "LOAD_DEREF"),
        ("set_cell", 1, "STORE_DEREF"),
        ("set_cell", 0, "DELETE_DEREF"),
    )
    for name in names.split()
}
_NAME_SHIFTS = {"LOAD_GLOBAL": 1, "LOAD_ATTR": int(_MINOR >= 12), "LOAD_SUPER_ATTR": 2}
_BINARY = (  # in the order of the instruction's argument, which goes on with those in place, and then a subscript
    *(operator.add, operator.and_, operator.floordiv, operator.lshift, operator.matmul, operator.mul, operator.mod),
    *(operator.or_, operator.pow, operator.rshift, operator.sub, operator.truediv, operator.xor),
)
_COMPARISONS = operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge
_UNARY = {"UNARY_NEGATIVE": operator.neg, "UNARY_POSITIVE": operator.pos, "UNARY_INVERT": operator.invert}
_INTRINSICS = {3: None, 5: ("unary", 1, operator.pos), 6: None}  # the others mend an exception, and make a tuple


class Action(NamedTuple):
    handler: str
    first: int  # the slot of its first operand
    operands: int
    detail: Any
    following: int  # the offset at which its result is on top of the stack
    result: int  # the slot of that
    is_dropped: bool  # nothing uses the result


CONTINUED = Action("", 0, 0, None, 0, 0, False)  # the CALL that ends what a PRECALL began


class Plan(NamedTuple):
    actions: dict[int, Action]
    floats: frozenset[int]  # the identities of its constants
    inner: frozenset[int]  # and of the code of the functions that it can make


def _handling(step: Instruction, code: CodeType, keywords: tuple[str, ...]) -> tuple[str, int, Any] | None:
    name, arg = step.name, step.arg
    if name in _HANDLERS:
        has_name = dis.opmap[name] in dis.hasname
        return *_HANDLERS[name], code.co_names[arg >> _NAME_SHIFTS.get(name, 0)] if has_name else arg
    if name in _UNARY:
        return "unary", 1, _UNARY[name]
    match name:
        case "BINARY_OP":
            is_in_place, which = divmod(arg, len(_BINARY))
            return ("get_item", 2, None) if is_in_place == 2 else ("binary", 2, (_BINARY[which], bool(is_in_place)))
        case "COMPARE_OP":
            return "binary", 2, (_COMPARISONS[arg >> {11: 0, 12: 4}.get(_MINOR, 5)], False)
        case "CALL" | "PRECALL":
            return "call", arg + 2, keywords
        case "CALL_KW":
            return "call", arg + 3, None
        case "CALL_FUNCTION_EX":
            return "call_spread", 4 if _MINOR >= 14 else 3 + (arg & 1), None
        case "CALL_INTRINSIC_1" if arg in _INTRINSICS:
            return _INTRINSICS[arg]
        case "BUILD_SET":
            return "use", arg, None
        case "BUILD_MAP":
            return "keys", 2 * arg, None
        case "FORMAT_VALUE":
            return "show", 2 if arg & 4 else 1, None
    return "doubt", 0, "defines a class" if name == "LOAD_BUILD_CLASS" else f"runs the instruction {name}"


def _constants(held: tuple[Any, ...] | frozenset[Any]) -> Iterator[Any]:
    for constant in held:
        yield from _constants(constant) if type(constant) in (tuple, frozenset) else (constant,)


@cached_by_identity
def plan_of(code: CodeType) -> Plan:
    steps, actions, keywords = instructions_in(code), {}, tuple[str, ...]()
    bottom = len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)
    for start, step in sorted(steps.items()):
        if step.name == "KW_NAMES":
            keywords = code.co_consts[step.arg]
        if step.name == "CALL" and _MINOR == 11:
            actions[start] = CONTINUED
            continue
        if step.name in _MOVES or (handling := _handling(step, code, keywords)) is None:
            continue
        handler, count, detail = handling
        following = steps[step.following].following if step.name == "PRECALL" else step.following
        after, keywords = steps.get(following, step), ()
        first, result = bottom + step.depth - count, bottom + after.depth - 1
        actions[start] = Action(handler, first, count, detail, following, result, after.name == "POP_TOP")
    constants = list(_constants(code.co_consts))
    floats, inner = (frozenset(id(each) for each in constants if type(each) is kind) for kind in (float, CodeType))
    return Plan(actions, floats, inner)
