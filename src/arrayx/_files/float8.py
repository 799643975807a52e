"""The 8-bit floats of published weights. Each is read as bfloat16, which holds all their values exactly."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from arrayx import ops
from arrayx._dtypes import bfloat16
from arrayx._operands.conversion import asarray
from arrayx.devices import CPU

if TYPE_CHECKING:
    from arrayx._base.typing import Array


class Float8(NamedTuple):
    name: str  # PyTorch's
    code: str  # that of safetensors
    fraction_bits: int
    bias: int
    nans: tuple[int, ...]
    infinities: tuple[int, ...] = ()

    @property
    def itemsize(self) -> int:
        return 1

    def value(self, bits: int) -> float:
        if bits in self.nans:
            return math.nan
        if not self.fraction_bits:  # a power of two, with no sign and no zero
            return 2.0 ** (bits - self.bias)
        exponent, fraction = divmod(bits & 0x7F, 1 << self.fraction_bits)
        size = math.ldexp(fraction / (1 << self.fraction_bits) + bool(exponent), max(exponent, 1) - self.bias)
        return (math.inf if bits in self.infinities else size) * (-1 if bits & 0x80 else 1)


KINDS = (
    Float8("float8_e4m3fn", "F8_E4M3", 3, 7, (0x7F, 0xFF)),
    Float8("float8_e5m2", "F8_E5M2", 2, 15, (0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF), (0x7C, 0xFC)),
    Float8("float8_e4m3fnuz", "F8_E4M3FNUZ", 3, 8, (0x80,)),
    Float8("float8_e5m2fnuz", "F8_E5M2FNUZ", 2, 16, (0x80,)),
    Float8("float8_e8m0fnu", "F8_E8M0", 0, 127, (0xFF,)),
)


@cache
def _values(kind: Float8) -> list[float]:
    return [kind.value(bits) for bits in range(256)]


def widened(bits: Array, kind: Float8) -> Array:
    return ops.gather(asarray(_values(kind), dtype=bfloat16, device=CPU), (bits,), 0)
