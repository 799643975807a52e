"""Eight truths to a byte, and back."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._accelerator.memory import CORE
from arrayx._dtypes import uint8

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def _places(like: Array, is_big: bool) -> Array:
    return ops.arange(*((7, -1, -1) if is_big else (8,)), dtype=uint8, device=like.device)


def pack_bits(x: Array, is_big: bool) -> Array:
    eights = ops.reshape(x, (*CORE.pack_bits(x, is_big).shape, 8))
    return ops.sum(eights << _places(x, is_big), axis=-1, dtype=uint8)


def unpack_bits(x: Array, is_big: bool) -> Array:
    shape = CORE.unpack_bits(x, is_big).shape
    return ops.reshape(x[..., None] >> _places(x, is_big) & 1, shape)


ROWS = (pack_bits, unpack_bits)
