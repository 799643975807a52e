"""The discrete distributions of one variable, and shuffles."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import (
    int64,
    uint64,
)
from arrayx._numpy.results import deliver
from arrayx._operands.arguments import (
    as_int,
    resolve_axis,
)
from arrayx._operands.conversion import (
    asarray,
    is_array,
    is_numpy,
)
from arrayx._operands.export import bytes_of
from arrayx._standard.indexing import take_along_axis
from arrayx.devices import CPU
from arrayx.random._basic import Basic
from arrayx.random._draws import Draws
from arrayx.random._parameters import Size, finished, refuse

if TYPE_CHECKING:
    from arrayx._base.typing import Array, DeviceLike

_COUNT = "a whole number from 0 to 2**53"


class Discrete(Basic):
    def binomial(self, n: Any, p: Any, size: Size = None, *, device: DeviceLike | None = None) -> Array:
        """Return the numbers of successes in `n` trials."""
        d = Draws.of_counts(self, size, device, n=(n, _COUNT), p=(p, "from 0 to 1"))
        return d.counts(ops.binomial_variate(d.given[0], d.given[1], d.uniform()))

    def negative_binomial(self, n: Any, p: Any, size: Size = None, *, device: DeviceLike | None = None) -> Array:
        """Return the numbers of failures before `n` successes."""
        d = Draws.of_counts(self, size, device, n=(n, "positive"), p=(p, "above 0 and at most 1"))
        count, chance = (d.array(each).detach() for each in d.given)
        refuse(~((1 - chance) / chance * (count + 10 * ops.sqrt(count)) < 9e18), "n is too large, or p too small")
        return d.counts(d.poisson(d.gamma(count) * ((1 - chance) / chance)))

    def poisson(self, lam: Any = 1.0, size: Size = None, *, device: DeviceLike | None = None) -> Array:
        """Return Poisson counts with mean `lam`."""
        d = Draws.of_counts(self, size, device, lam=(lam, "from 0 to 9e18"))
        return d.counts(d.poisson(*d.given))

    def geometric(self, p: Any, size: Size = None, *, device: DeviceLike | None = None) -> Array:
        """Return the numbers of trials up to the first success, which counts."""
        d = Draws.of_counts(self, size, device, p=(p, "above 0 and at most 1"))
        return d.counts(ops.floor(d.exponential() / -ops.log1p(-d.array(*d.given))) + 1)

    def logseries(self, p: Any, size: Size = None, *, device: DeviceLike | None = None) -> Array:
        """Return counts from the logarithmic series distribution, which is a mixture of geometric ones (Kemp, 1981)."""
        d = Draws.of_counts(self, size, device, p=(p, "at least 0 and below 1"))
        failure = -ops.expm1(d.inner_uniform() * ops.log1p(-d.array(*d.given)))
        return d.counts(ops.floor(d.exponential() / -ops.log(failure)) + 1)

    def zipf(self, a: Any, size: Size = None, *, device: DeviceLike | None = None) -> Array:
        """Return counts from 1 up whose probability is proportional to `k**-a`."""
        d = Draws.of_counts(self, size, device, a=(a, "above 1"))
        return d.counts(ops.zipf_variate(d.given[0], d.uniform()))

    def hypergeometric(
        self, ngood: Any, nbad: Any, nsample: Any, size: Size = None, *, device: DeviceLike | None = None
    ) -> Array:
        """Return the numbers of good items in a sample without replacement."""
        d = Draws.of_counts(self, size, device, ngood=(ngood, _COUNT), nbad=(nbad, _COUNT), nsample=(nsample, _COUNT))
        good, bad, count = d.given
        refuse((good >= 1e9) | (bad >= 1e9), "ngood and nbad must be below 10**9")
        refuse(count > good + bad, "nsample must be at most ngood + nbad")
        return finished(
            self._good_items(*[ops.cast(d.array(each), uint64) for each in d.given], shape=d.shape), int64, size
        )

    def _good_items(self, *counts: Array, shape: tuple[int, ...]) -> Array:
        good, bad, sample = counts
        return ops.hypergeometric_variate(good << 32 | bad, sample, self._uniform(shape, uint64, sample.device))

    def bytes(self, length: int) -> builtins.bytes:
        """Return random bytes."""
        refuse(as_int(length) < 0, "length must not be negative")
        return bytes(bytes_of(self._uniform((-(-length // 8),), uint64, CPU))[:length])

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Shuffle an array along an axis, or a list, in place."""
        if is_array(x) or is_numpy(x, "ndarray"):
            place = x.device if is_array(x) else "cpu"
            order = self.permutation(x.shape[axis := resolve_axis(axis, x.ndim)], device=place)
            x[...] = ops.gather(x, (order,), axis) if is_array(x) else x.take(order.to_numpy(), axis)
        elif axis:
            raise error(NotImplementedError, "only an array can be shuffled along another axis than the first")
        else:
            for i, item in enumerate([x[j] for j in self.permutation(len(x), device="cpu").tolist()]):
                x[i] = item

    def permuted(self, x: Any, *, axis: int | None = None, out: Array | None = None) -> Array:
        """Return a copy with each line along an axis shuffled by itself, or with all the elements shuffled."""
        given = asarray(x)
        lines = ops.reshape(given, -1) if axis is None else given
        order = ops.argsort(self._uniform(lines.shape, uint64, given.device), axis=axis or 0)
        return deliver(ops.reshape(take_along_axis(lines, order, axis=axis or 0), given.shape), out)
