"""The quantized formats. A matrix is stored as a row of bytes for each of its rows, which is a series of blocks.

An element is `scale * (integer - zero) + minimum`. All but "int8" are GGUF's, byte for byte. The kernels of the CPU and
the compositions for other devices both follow this table.
"""

from typing import NamedTuple


class Bits(NamedTuple):
    """Some bits of each integer of a block. Each `run` bytes hold them for `run * 8 // width` elements: the lowest
    `width` bits for the first `run` of those, and so on."""

    at: int  # the first byte
    width: int
    run: int


class Format(NamedTuple):
    """Places are in bytes, from the start of a block. The scale and the minimum are float16."""

    elements: int  # in a block; 0 if that is the whole row, and its scale a float32 that follows it
    nbytes: int
    low: Bits  # these are signed if they are a whole byte
    high: Bits | None = None
    zero: int = 0
    scale: int = 0
    minimum: int | None = None
    # A block may have groups, each with a factor for the scale. That of 16 elements is an int8. Those of 32 are packed
    # in 6 bits each with the factors for the minimum, which is then subtracted.
    group: int = 0
    factors: int = 0


FORMATS = {
    "int8": Format(0, 4, Bits(0, 8, 32)),
    "q8_0": Format(32, 34, Bits(2, 8, 32)),
    "q4_0": Format(32, 18, Bits(2, 4, 16), zero=8),
    "q4_1": Format(32, 20, Bits(4, 4, 16), minimum=2),
    "q5_0": Format(32, 22, Bits(6, 4, 16), Bits(2, 1, 1), zero=16),
    "q5_1": Format(32, 24, Bits(8, 4, 16), Bits(4, 1, 1), minimum=2),
    "q4_k": Format(256, 144, Bits(16, 4, 32), minimum=2, group=32, factors=4),
    "q5_k": Format(256, 176, Bits(48, 4, 32), Bits(16, 1, 32), minimum=2, group=32, factors=4),
    "q6_k": Format(256, 210, Bits(0, 4, 64), Bits(128, 2, 32), zero=32, scale=208, group=16, factors=192),
}
