"""The instructions of a code object. A running frame does not record how deep its stack is, so that is worked out."""

from __future__ import annotations

import dis
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from types import CodeType

_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_GOTOS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
_JUMPS = frozenset(dis.hasjrel) - {dis.opmap["END_ASYNC_FOR"]}  # whose target only informs a debugger
_CACHE = dis.opmap["CACHE"]


class Instruction(NamedTuple):
    name: str
    arg: int
    offset: int  # after any `EXTENDED_ARG`
    following: int  # where the next one starts
    depth: int  # of the stack before it


def _decoded(raw: bytes, offset: int) -> tuple[int, int, int, int]:
    """`dis` would take ten times as long."""
    arg = 0
    while raw[offset] == dis.EXTENDED_ARG:
        arg, offset = (arg | raw[offset + 1]) << 8, offset + 2
    following = offset + 2
    while following < len(raw) and raw[following] == _CACHE:
        following += 2
    return raw[offset], arg | raw[offset + 1], offset, following


def instructions_in(code: CodeType) -> dict[int, Instruction]:
    """Return those that can be reached, by where they start."""
    raw, found, pending = code.co_code, dict[int, Instruction](), [(0, 0)]
    if code.co_exceptiontable:  # a handler finds the exception on the stack, and perhaps where that was raised
        bytecode: Any = dis.Bytecode(code)
        pending += [(each.target, each.depth + 1 + each.lasti) for each in bytecode.exception_entries]
    while pending:
        start, depth = pending.pop()
        if start in found:
            continue
        opcode, arg, offset, following = _decoded(raw, start)
        name, given = dis.opname[opcode], arg if opcode >= dis.HAVE_ARGUMENT else None
        found[start] = Instruction(name, arg, offset, following, depth)
        if opcode in _JUMPS:
            target = following + (-2 if "BACKWARD" in name else 2) * arg
            pending.append((target, depth + dis.stack_effect(opcode, given, jump=True)))
        if name == "RETURN_GENERATOR":  # it is resumed with a value, which only some versions count
            pending.append((following, depth + 1))
        elif name not in _ENDS and name not in _GOTOS:
            pending.append((following, depth + dis.stack_effect(opcode, given, jump=False)))
    return found
