"""Random arrays: `arrayx.random`'s `Generator`, and NumPy's older functions. A seed does not give NumPy's numbers."""

from __future__ import annotations

import builtins
import os
import sys
from functools import wraps
from typing import TYPE_CHECKING, Any, Self

from arrayx import ops
from arrayx import random as _own
from arrayx._base.errors import error
from arrayx._base.sizes import with_examples
from arrayx._dtypes import (
    as_dtype,
    int64,
    uint64,
)
from arrayx._ffi import set_scalar
from arrayx._operands.arguments import (
    as_int,
    as_ints,
)
from arrayx._operands.conversion import (
    asarray,
    is_weak,
)
from arrayx.devices import as_device
from arrayx.numpy._arguments import is_sequence
from arrayx.random import Generator
from arrayx.random._basic import is_of_objects
from arrayx.random._draws import Draws

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._base.typing import Array, DTypeLike

__all__ = [
    "MT19937",
    "PCG64",
    "PCG64DXSM",
    "SFC64",
    "BitGenerator",
    "Generator",
    "Philox",
    "RandomState",
    "SeedSequence",
    "beta",
    "binomial",
    "bytes",
    "chisquare",
    "choice",
    "default_rng",
    "dirichlet",
    "exponential",
    "f",
    "gamma",
    "geometric",
    "get_state",
    "gumbel",
    "hypergeometric",
    "laplace",
    "logistic",
    "lognormal",
    "logseries",
    "multinomial",
    "multivariate_normal",
    "negative_binomial",
    "noncentral_chisquare",
    "noncentral_f",
    "normal",
    "pareto",
    "permutation",
    "poisson",
    "power",
    "rand",
    "randint",
    "randn",
    "random",
    "random_integers",
    "random_sample",
    "ranf",
    "rayleigh",
    "sample",
    "seed",
    "set_state",
    "shuffle",
    "standard_cauchy",
    "standard_exponential",
    "standard_gamma",
    "standard_normal",
    "standard_t",
    "triangular",
    "uniform",
    "vonmises",
    "wald",
    "weibull",
    "zipf",
]  # fmt: skip


class SeedSequence:
    """A seed from which others, independent of it and of each other, can be spawned."""

    def __init__(self, entropy: Any = None, *, spawn_key: Sequence[int] = ()) -> None:
        self.entropy = int.from_bytes(os.urandom(16)) if entropy is None else entropy
        self.spawn_key, self.n_children_spawned = tuple(spawn_key), 0

    def __iter__(self) -> Iterator[int]:
        return iter((*as_ints(self.entropy), *self.spawn_key, *[2**65 + len(self.spawn_key)] * bool(self.spawn_key)))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def spawn(self, n_children: int) -> list[Self]:
        """Return new seeds."""
        first, self.n_children_spawned = self.n_children_spawned, self.n_children_spawned + n_children
        return [type(self)(self.entropy, spawn_key=(*self.spawn_key, first + i)) for i in range(n_children)]

    def generate_state(self, n_words: int, dtype: DTypeLike = "uint32") -> Array:
        """Return words that depend on this seed alone."""
        return Generator(tuple(self)).integers(0, 256 ** as_dtype(dtype).itemsize, n_words, dtype)


class BitGenerator(SeedSequence):
    """A seed for a `Generator`. Under any of NumPy's names for it, the stream is Philox's."""

    def __init__(self, seed: Any = None, *, spawn_key: Sequence[int] = ()) -> None:
        super().__init__(seed, spawn_key=spawn_key)


MT19937 = PCG64 = PCG64DXSM = Philox = SFC64 = BitGenerator


def default_rng(seed: Any = None) -> Generator:
    """Return a generator for a seed, or with None, seeded by the operating system. A generator is returned as it is."""
    return _own.default_rng(seed._generator if isinstance(seed, RandomState) else seed)


def _single(draws: Array) -> Any:
    """One draw is a Python number, as in NumPy, unless that would lose a gradient or a batch."""
    return draws.item() if draws._is_scalar and draws._tracker is None else draws


def _passed_on(method: Callable[..., Array]) -> Any:
    @wraps(method)
    def draw(self: RandomState, *args: Any, **kwargs: Any) -> Any:
        return _single(method(self._generator, *args, **kwargs))

    draw.__qualname__, draw.__module__ = f"RandomState.{method.__name__}", __name__
    return draw


class RandomState:
    """NumPy's older generator, whose single draws are Python numbers. The module's functions are those of one."""

    def __init__(self, seed: Any = None) -> None:
        self._generator = Generator(seed)

    def __repr__(self) -> str:
        return "RandomState(Philox)"

    def seed(self, seed: Any = None) -> None:
        """Start again from a seed."""
        self._generator.set_state(Generator(seed).get_state())

    def get_state(self, legacy: bool = True) -> dict[str, Any]:
        """Return plain values from which `set_state` continues the stream."""
        return self._generator.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        """Continue from where `get_state` was called."""
        self._generator.set_state(state)

    def rand(self, *shape: int) -> Any:
        """Return floats that are uniform on `[0, 1)`, given the length of each axis."""
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        """Return standard normal floats, given the length of each axis."""
        return self.standard_normal(shape or None)

    def random(self, size: Any = None) -> Any:
        """Return floats that are uniform on `[0, 1)`."""
        one = self._generator._singles.next("uniform") if size is None else None
        return _single(self._generator.random(size)) if one is None else one

    def standard_normal(self, size: Any = None) -> Any:
        """Return normal floats with mean 0 and standard deviation 1."""
        one = self._generator._singles.next("normal") if size is None else None
        return _single(self._generator.standard_normal(size)) if one is None else one

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Return normal floats with mean `loc` and standard deviation `scale`."""
        one = self._generator._singles.normal(loc, scale) if size is None else None
        return _single(self._generator.normal(loc, scale, size)) if one is None else one

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: DTypeLike = int) -> Any:
        """Return integers that are uniform from `low` up to `high`, or with no `high`, from 0 up to `low`."""
        if size is None and dtype is int and (one := self._generator._singles.integer(low, high)) is not None:
            return one
        low, high = (0, low) if high is None else (low, high)
        low, high = (int(end) if isinstance(end, float) else end for end in (low, high))
        is_plain = type(with_examples(low)) is type(with_examples(high)) is int
        if size is not None and dtype is int and is_plain and -(2**31) <= low < high <= 2**31:
            bits = self._generator._uniform(as_ints(size), uint64, as_device(None))  # enough for so short a range
            return set_scalar(ops.bitcast(ops.scale_fraction(bits, 0, high - low), int64) + low, False)
        draws = self._generator.integers(low, high, size, dtype)
        return _single(draws) if dtype is int or dtype is bool else draws

    def random_integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        """Return integers that are uniform from `low` to `high`, or with no `high`, from 1 to `low`."""
        return self.randint(1, low + 1, size) if high is None else self.randint(low, high + 1, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """Return floats that are uniform between `low` and `high`, which may come in either order."""
        if size is None and (one := self._generator._singles.uniform(low, high)) is not None:
            return one
        ends = (
            sorted((low.real, high.real))
            if is_weak(low) and is_weak(high)
            else (ops.minimum(low, high), ops.maximum(low, high))
        )
        return _single(self._generator.uniform(ends[0], ends[1], size))

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        """Return gamma floats."""
        d = Draws(self._generator, size, None, None, shape=(shape, "at least 0"), scale=(scale, "at least 0"))
        return _single(d.result(d.gamma(d.given[0]) * d.given[1]))

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        """Return a sample of a vector, or of `arange(a)`, with probabilities `p` or uniformly."""
        if size is None and is_of_objects(a):
            return self._generator.choice(a, p=p)
        if not isinstance(a, int) and (a := asarray(a)).ndim > 1:
            raise error(ValueError, f"a must be an integer or a vector, not of shape {a.shape}")
        draws = self._generator.choice(a, size, replace, p)
        return _single(draws) if isinstance(a, int) else draws

    def bytes(self, length: int) -> builtins.bytes:
        """Return random bytes."""
        return self._generator.bytes(length)

    def shuffle(self, x: Any) -> None:
        """Shuffle an array along its first axis, or a list, in place."""
        self._generator.shuffle(x)

    beta = _passed_on(Generator.beta)
    binomial = _passed_on(Generator.binomial)
    chisquare = _passed_on(Generator.chisquare)
    dirichlet = _passed_on(Generator.dirichlet)
    exponential = _passed_on(Generator.exponential)
    f = _passed_on(Generator.f)
    geometric = _passed_on(Generator.geometric)
    gumbel = _passed_on(Generator.gumbel)
    hypergeometric = _passed_on(Generator.hypergeometric)
    laplace = _passed_on(Generator.laplace)
    logistic = _passed_on(Generator.logistic)
    lognormal = _passed_on(Generator.lognormal)
    logseries = _passed_on(Generator.logseries)
    multinomial = _passed_on(Generator.multinomial)
    multivariate_normal = _passed_on(Generator.multivariate_normal)
    negative_binomial = _passed_on(Generator.negative_binomial)
    noncentral_chisquare = _passed_on(Generator.noncentral_chisquare)
    noncentral_f = _passed_on(Generator.noncentral_f)
    pareto = _passed_on(Generator.pareto)
    permutation = _passed_on(Generator.permutation)
    poisson = _passed_on(Generator.poisson)
    power = _passed_on(Generator.power)
    rayleigh = _passed_on(Generator.rayleigh)
    standard_cauchy = _passed_on(Generator.standard_cauchy)
    standard_exponential = _passed_on(Generator.standard_exponential)
    standard_gamma = _passed_on(Generator.standard_gamma)
    standard_t = _passed_on(Generator.standard_t)
    triangular = _passed_on(Generator.triangular)
    vonmises = _passed_on(Generator.vonmises)
    wald = _passed_on(Generator.wald)
    weibull = _passed_on(Generator.weibull)
    zipf = _passed_on(Generator.zipf)
    random_sample = ranf = sample = random


_global = RandomState()
beta = _global.beta
binomial = _global.binomial
bytes = _global.bytes
chisquare = _global.chisquare
choice = _global.choice
dirichlet = _global.dirichlet
exponential = _global.exponential
f = _global.f
gamma = _global.gamma
geometric = _global.geometric
get_state = _global.get_state
gumbel = _global.gumbel
hypergeometric = _global.hypergeometric
laplace = _global.laplace
logistic = _global.logistic
lognormal = _global.lognormal
logseries = _global.logseries
multinomial = _global.multinomial
multivariate_normal = _global.multivariate_normal
negative_binomial = _global.negative_binomial
noncentral_chisquare = _global.noncentral_chisquare
noncentral_f = _global.noncentral_f
normal = _global.normal
pareto = _global.pareto
permutation = _global.permutation
poisson = _global.poisson
power = _global.power
rand = _global.rand
randint = _global.randint
randn = _global.randn
random = _global.random
random_integers = _global.random_integers
random_sample = _global.random_sample
ranf = _global.ranf
rayleigh = _global.rayleigh
sample = _global.sample
set_state = _global.set_state
shuffle = _global.shuffle
standard_cauchy = _global.standard_cauchy
standard_exponential = _global.standard_exponential
standard_gamma = _global.standard_gamma
standard_normal = _global.standard_normal
standard_t = _global.standard_t
triangular = _global.triangular
uniform = _global.uniform
vonmises = _global.vonmises
wald = _global.wald
weibull = _global.weibull
zipf = _global.zipf


def seed(seed: Any = None) -> None:
    """Start again from a seed. If NumPy is imported, so does its generator, from which SciPy and pandas draw."""
    _global.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(
            None
            if seed is None
            else [word % 2**32 for word in as_ints(seed)]
            if is_sequence(seed)
            else as_int(seed) % 2**32
        )
