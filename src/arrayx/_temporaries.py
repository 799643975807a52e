"""Where an operator's operands lie on the interpreter's stack, for `native/python/temporaries.c`.

A running frame does not record how deep its stack is, so that is worked out from the bytecode, once for each function.
"""

from __future__ import annotations

import dis
import weakref
from typing import TYPE_CHECKING, Any

from arrayx._ffi import set_hook

if TYPE_CHECKING:
    from types import CodeType

_OPERANDS = {"BINARY_OP": 2, "UNARY_NEGATIVE": 1, "UNARY_POSITIVE": 1, "UNARY_INVERT": 1}
_RETURNS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_GOTOS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")

# By the `id` of the code, whose hash is slow: the depth for each offset and number of operands, and a weak reference.
_known: dict[int, tuple[dict[tuple[int, int], int], object]] = {}


def depths_in(code: CodeType) -> dict[int, tuple[str, int]]:
    """Return the name of the instruction at each offset that can be reached, and the depth of the stack before it."""
    bytecode: Any = dis.Bytecode(code)
    instructions: list[dis.Instruction] = list(bytecode)
    places = {instruction.offset: place for place, instruction in enumerate(instructions)}
    # A handler finds the exception on the stack, and perhaps the place where that was raised.
    pending = [(0, 0), *[(places[each.target], each.depth + 1 + each.lasti) for each in bytecode.exception_entries]]
    found: dict[int, tuple[str, int]] = {}
    while pending:
        place, depth = pending.pop()
        step = instructions[place]
        if step.offset in found:
            continue
        found[step.offset] = step.opname, depth
        if step.opcode in dis.hasjrel:
            pending.append((places[step.argval], depth + dis.stack_effect(step.opcode, step.arg, jump=True)))
        if step.opname == "RETURN_GENERATOR":  # it is resumed with a value, which only some versions count
            pending.append((place + 1, depth + 1))
        elif step.opname not in _RETURNS and step.opname not in _GOTOS:
            pending.append((place + 1, depth + dis.stack_effect(step.opcode, step.arg, jump=False)))
    return found


def _stack_depth(code: CodeType, offset: int, operands: int) -> int:
    """Return the depth of the stack at an operator with so many operands, or 0 at any other instruction."""
    key = id(code)
    if key not in _known:
        depths = {(at, _OPERANDS[name]): depth for at, (name, depth) in depths_in(code).items() if name in _OPERANDS}
        forget = _known.pop
        _known[key] = depths, weakref.ref(code, lambda _: forget(key, None))
    return _known[key][0].get((offset, operands), 0)


set_hook("stack_depth", _stack_depth)
