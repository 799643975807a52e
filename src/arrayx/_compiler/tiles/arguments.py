"""Views, and the arguments of rows, as the words of `native/programs/words.h`."""

from __future__ import annotations

import math
import struct
from array import array
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._compiler.steps import Number, Ref
from arrayx._dtypes import CODES
from arrayx._table import ROWS
from arrayx._table.codes import Given
from arrayx.devices import META

if TYPE_CHECKING:
    from arrayx._table.rows import Param

ROW_PLACES = {name: place for place, name in enumerate(ROWS)}


def _bits(number: float) -> int:
    word: int = struct.unpack("q", struct.pack("d", number))[0]
    return word


def _saturated(number: int) -> int:
    return max(-(2**63), min(number, 2**63 - 1))


def _scalar(number: Any) -> list[int]:
    if not isinstance(number, int):
        return [2 + isinstance(number, complex), 0, 0, 0, _bits(number.real), _bits(number.imag)]
    real = float(number) if number.bit_length() < 1024 else math.inf if number > 0 else -math.inf
    is_huge = not -(2**63) <= number < 2**64
    return [not isinstance(number, bool), number < 0, is_huge, (number + 2**63) % 2**64 - 2**63, _bits(real), 0]


def view_words(ref: Ref, slot: int | None = None) -> list[int]:
    place = ref.value.slot if slot is None else slot
    return [
        place,
        ref.value.device._number,
        CODES[ref.dtype.name],
        ref.offset,
        len(ref.shape),
        *ref.shape,
        *ref.strides,
    ]


def argument_words(param: Param, arg: Any) -> list[int]:
    role, is_optional = param.role, param.default == "None" or param.role == "int | None"
    if arg is None:
        return [Given.NULL]
    if type(arg) is Ref:
        return [Given.ARRAY if role == "array" else Given.ARRAY_OPERAND, *view_words(arg)]
    if type(arg) is Number:
        return [Given.NUMBER, *arg]
    match role:
        case "arrays":
            return [Given.ARRAYS, len(arg), *[word for ref in arg for word in view_words(ref)]]
        case "operand" | "scalar":
            return [Given.SCALAR if role == "scalar" else Given.SCALAR_OPERAND, *_scalar(arg)]
        case "ints":
            items = arg if type(arg) is tuple else (arg,)
            return [Given.INTS, len(items), *map(_saturated, items)]
        case "bool":
            return [Given.FLAG if is_optional else Given.WORD, bool(arg)]
        case "dtype":
            return [Given.DTYPE, CODES[ops.empty((), dtype=arg, device=META).dtype.name]]
        case "float" | "device":
            return [Given.WORD, _bits(arg) if role == "float" else arg._number]
        case "str" | "op":
            text = array("q", arg.encode() + bytes(8 - len(arg.encode()) % 8))
            return [Given.WORDS, len(text), *text]
    return [Given.WORDS, 1, _saturated(arg)] if is_optional else [Given.WORD, _saturated(arg)]
