"""Where an operator's operands lie on the interpreter's stack, for `native/python/temporaries.c`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._base.bytecode import instructions_in
from arrayx._base.identity_cache import cached_by_identity
from arrayx._ffi import set_hook

if TYPE_CHECKING:
    from types import CodeType

_OPERANDS = {"BINARY_OP": 2, "UNARY_NEGATIVE": 1, "UNARY_POSITIVE": 1, "UNARY_INVERT": 1}


@cached_by_identity
def _depths(code: CodeType) -> dict[tuple[int, int], int]:
    return {(i.offset, _OPERANDS[i.name]): i.depth for i in instructions_in(code).values() if i.name in _OPERANDS}


def _stack_depth(code: CodeType, offset: int, operands: int) -> int:
    """Return the depth of the stack at an operator with so many operands, or 0 at any other instruction."""
    return _depths(code).get((offset, operands), 0)


set_hook("stack_depth", _stack_depth)
