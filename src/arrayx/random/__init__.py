"""Random arrays, with the arguments of NumPy's `Generator` and also `dtype=` and `device=`.

The functions of this module use a global generator. The stream is counter-based (Philox), so a seed gives the same
numbers for any thread count and on any device. They are not NumPy's numbers for that seed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx.random._continuous import Continuous
from arrayx.random._multivariate import Multivariate

if TYPE_CHECKING:
    from collections.abc import Sequence

__all__ = [
    "Generator", "choice", "default_rng", "exponential", "gamma", "get_state", "integers", "normal", "permutation",
    "random", "seed", "set_state", "spawn", "standard_normal", "uniform",
]  # fmt: skip


class Generator(Continuous, Multivariate):
    """A seeded source of random arrays. Without a `size`, a result has the shape of its parameters.

    >>> rng = arrayx.random.default_rng(0)
    >>> rng.normal(10, 0.1, size=(2, 3)).shape
    (2, 3)
    """

    state = property(Continuous.get_state, Continuous.set_state, doc="What `get_state` gives and `set_state` takes.")

    @property
    def bit_generator(self) -> Any:
        """The generator itself, for programs that save its `state` by this name."""
        return self


def default_rng(seed: int | Sequence[int] | Generator | None = None) -> Generator:
    """Return a generator for a seed, or with None, seeded by the operating system. A generator is returned as it is."""
    return seed if isinstance(seed, Generator) else Generator(seed)


_global = Generator()


def seed(seed: int | Sequence[int] | None = None) -> None:
    """Restart the global generator, so that it gives what `default_rng(seed)` would."""
    _global.set_state(Generator(seed).get_state())


get_state, set_state, spawn = _global.get_state, _global.set_state, _global.spawn
random, uniform, integers = _global.random, _global.uniform, _global.integers
normal, standard_normal, exponential, gamma = (
    _global.normal,
    _global.standard_normal,
    _global.exponential,
    _global.gamma,
)
permutation, choice = _global.permutation, _global.choice
