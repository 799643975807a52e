"""How samplers and loaders draw from the user's generator.

Each takes one seed when a pass begins. So neither prefetching nor other draws during the pass change what it yields,
or where it leaves that generator.
"""

from __future__ import annotations

from arrayx import random
from arrayx._base.errors import error
from arrayx.devices import CPU
from arrayx.random import Generator


def checked_generator(generator: object) -> Generator | None:
    if generator is None or isinstance(generator, Generator):
        return generator
    kind = f"{type(generator).__module__}.{type(generator).__name__}"
    raise error(TypeError, f"generator must be None or come from arrayx.random.default_rng(seed), not {kind}")


def draw_seed(generator: Generator | None) -> int:
    """Return a seed that stays within int64 when a worker's id is added."""
    return int((checked_generator(generator) or random).integers(2**62, device=CPU))


def branch(generator: Generator | None) -> Generator:
    """Return the generator for one pass."""
    return Generator(draw_seed(generator))


def shuffled(count: int, generator: Generator) -> list[int]:
    order: list[int] = generator.permutation(count, device=CPU).tolist()
    return order
