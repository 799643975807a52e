"""Bits, and integers as text."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import (
    uint8,
)
from arrayx._operands.arguments import (
    as_int,
    require_choice,
)
from arrayx._standard.manipulation import moveaxis
from arrayx.numpy._arguments import cast, on_axis

if TYPE_CHECKING:
    from arrayx._base.typing import Array

__all__ = ["base_repr", "binary_repr", "packbits", "unpackbits"]


def _with_length(x: Array, length: int) -> Array:
    if length <= x.shape[-1]:
        return x[..., :length]
    return ops.concat((x, ops.zeros((*x.shape[:-1], length - x.shape[-1]), dtype=x.dtype, device=x.device)), axis=-1)


def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> Array:
    """Return each eight truths along an axis, or of the flattened array, as one uint8."""
    require_choice("bitorder", bitorder, ("big", "little"))
    x, axis = on_axis(a, axis)
    if x.dtype.kind not in "biu":
        raise error(TypeError, f"needs integers or booleans, not {x.dtype}")
    truths = _with_length(moveaxis(x, axis, -1), -(-x.shape[axis] // 8) * 8)
    return moveaxis(ops.pack_bits(cast(truths, bool), bitorder == "big"), -1, axis)


def unpackbits(a: Any, /, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> Array:
    """Return each uint8 along an axis, or of the flattened array, as eight bits. `count` cuts or pads the result."""
    require_choice("bitorder", bitorder, ("big", "little"))
    x, axis = on_axis(a, axis)
    if x.dtype is not uint8:
        raise error(TypeError, f"needs uint8, not {x.dtype}")
    if count is not None and count < -8 * x.shape[axis]:
        raise error(ValueError, f"cannot drop {-count} of {8 * x.shape[axis]} bits")
    bits = ops.unpack_bits(moveaxis(x, axis, -1), bitorder == "big")
    return moveaxis(bits if count is None else _with_length(bits, count), -1, axis)


def binary_repr(num: int, width: int | None = None) -> str:
    """Return an integer's binary digits. With a `width`, a negative one is in two's complement."""
    number = as_int(num)
    if width is None:
        return f"{number:b}"
    if width < (needed := (~number).bit_length() + 1 if number < 0 else number.bit_length()):
        raise error(ValueError, f"{number} needs {needed} bits, and the width is {width}")
    return f"{number % 2**width:0{width}b}"


def base_repr(number: int, base: int = 2, padding: int = 0) -> str:
    """Return an integer's digits in a base from 2 to 36, after so many zeros."""
    if not 2 <= base <= 36:
        raise error(ValueError, f"the base must be from 2 to 36, not {base}")
    rest, digits = abs(int(number)), ""
    while rest:
        rest, digit = divmod(rest, base)
        digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[digit] + digits
    return "-" * (int(number) < 0) + ("0" * padding + digits or "0")
