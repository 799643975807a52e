"""The lengths at which a function with dynamic axes is traced. A trace computes nothing, so some can be huge."""

from __future__ import annotations

import random
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterator

Lengths = tuple[int, ...]  # one for each name of an axis

ENOUGH = 12  # traces, for a formula that fits them all to be believed
_LONG = 211, 1023, 1024, 1025, 5003, 100_003
_LARGEST = 1 << 40  # the product of the lengths


def changing(example: Lengths, place: int, length: int) -> Lengths:
    """The others are not 0 or 1, at which functions often take shortcuts."""
    return tuple([length if i == place else max(n, 2) for i, n in enumerate(example)])


def rounds(example: Lengths) -> Iterator[list[Lengths]]:
    """The later ones are for a function that refuses most lengths, such as one that cuts patches.

    Consecutive lengths show how a quotient is rounded.
    """
    rng, places, most = random.Random(0), range(len(example)), int(_LARGEST ** (1 / len(example)))
    least = [max(n, 2) for n in example]

    def multiple(n: int, unit: int) -> int:
        unit = min(unit, n & -n)
        return unit * rng.randint(1 + (unit == 1), n // unit + 8)

    consecutive = [tuple(n + 1 + i + 11 * place for place, n in enumerate(least)) for i in range(8)]
    near = [tuple(rng.randint(n, 2 * n + 40) for n in least) for _ in range(8)]
    long = [changing(example, i, min(n, most)) for i in places for n in _LONG if n > example[i]]
    yield [tuple(least), *consecutive, *near, *long]
    yield [tuple(rng.randint(2 + n // 4, max(n, 20)) for n in least) for _ in range(2 * ENOUGH)]
    for unit in (8, 64):
        yield [tuple(multiple(n, unit) for n in least) for _ in range(2 * ENOUGH)]
    yield [tuple(n * rng.randint(2, 30) for n in least) for _ in range(2 * ENOUGH)]
    for i, n in enumerate(least):  # one may have a limit or a unit, and another none
        yield [changing(example, i, length) for length in (*range(2, 10), *[n * k for k in range(2, 8)])]


def shorter(length: int) -> list[int]:
    return sorted({n for n in (length - 1, length // 2, length // 4, *range(1, 10)) if 0 < n < length}, reverse=True)
