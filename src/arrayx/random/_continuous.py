"""The continuous distributions of one variable, beyond the basic ones."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._operands.arguments import (
    require_choice,
)
from arrayx._operands.conversion import is_array
from arrayx.random._basic import Basic, fill
from arrayx.random._draws import Draws
from arrayx.random._parameters import Size, refuse

if TYPE_CHECKING:
    from arrayx._base.typing import Array, DeviceLike, DTypeLike

_ANY, _POSITIVE, _NOT_NEGATIVE = "any", "positive", "at least 0"


def _noncentral(d: Draws, freedom: Any, shift: Any) -> Array:
    """A noncentral chi-square is a Poisson mixture of central ones, or a shifted square and a central one."""
    if not is_array(freedom) and freedom > 1:
        return 2 * d.gamma((freedom - 1) / 2) + ops.square(d.normal() + d.constant(shift) ** 0.5)
    return 2 * d.gamma(freedom / 2 + d.poisson(d.constant(shift) / 2))


class Continuous(Basic):
    def standard_exponential(
        self,
        size: Size = None,
        dtype: DTypeLike | None = None,
        method: str = "zig",
        out: Array | None = None,
        *,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return exponential floats with mean 1."""
        require_choice("method", method, ("zig", "inv"))
        return (
            self.exponential(1, size, dtype=dtype, device=device)
            if out is None
            else fill(out, self.standard_exponential, size, dtype)
        )

    def standard_gamma(
        self,
        shape: Any,
        size: Size = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        *,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return gamma floats of scale 1."""
        if out is not None:
            return fill(out, partial(self.standard_gamma, shape), size, dtype)
        d = Draws(self, size, dtype, device, shape=(shape, _NOT_NEGATIVE))
        return d.result(d.gamma(*d.given))

    def beta(
        self, a: Any, b: Any, size: Size = None, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
    ) -> Array:
        """Return beta floats."""
        d = Draws(self, size, dtype, device, a=(a, _POSITIVE), b=(b, _POSITIVE))
        return d.result(ops.expit(d.log_gamma(d.given[0]) - d.log_gamma(d.given[1])))

    def chisquare(
        self, df: Any, size: Size = None, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
    ) -> Array:
        """Return chi-square floats."""
        d = Draws(self, size, dtype, device, df=(df, _POSITIVE))
        return d.result(2 * d.gamma(d.given[0] / 2))

    def noncentral_chisquare(
        self, df: Any, nonc: Any, size: Size = None, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
    ) -> Array:
        """Return noncentral chi-square floats."""
        d = Draws(self, size, dtype, device, df=(df, _POSITIVE), nonc=(nonc, _NOT_NEGATIVE))
        return d.result(_noncentral(d, *d.given))

    def f(
        self,
        dfnum: Any,
        dfden: Any,
        size: Size = None,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return floats from Fisher's F distribution."""
        d = Draws(self, size, dtype, device, dfnum=(dfnum, _POSITIVE), dfden=(dfden, _POSITIVE))
        above, below = d.given
        return d.result(d.gamma(above / 2) / d.gamma(below / 2) * (below / above))

    def noncentral_f(
        self,
        dfnum: Any,
        dfden: Any,
        nonc: Any,
        size: Size = None,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return floats from the noncentral F distribution."""
        d = Draws(
            self, size, dtype, device, dfnum=(dfnum, _POSITIVE), dfden=(dfden, _POSITIVE), nonc=(nonc, _NOT_NEGATIVE)
        )
        above, below, shift = d.given
        return d.result(_noncentral(d, above, shift) / d.gamma(below / 2) * (below / above / 2))

    def standard_t(
        self, df: Any, size: Size = None, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
    ) -> Array:
        """Return floats from Student's t distribution."""
        d = Draws(self, size, dtype, device, df=(df, _POSITIVE))
        return d.result(d.normal() * ops.sqrt(d.given[0] / 2 / d.gamma(d.given[0] / 2)))

    def standard_cauchy(
        self, size: Size = None, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
    ) -> Array:
        """Return Cauchy floats of median 0 and scale 1."""
        d = Draws(self, size, dtype, device)
        return d.result(ops.tan(math.pi * (d.inner_uniform() - 0.5)))

    def gumbel(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Size = None,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return Gumbel floats, whose law is that of a maximum."""
        d = Draws(self, size, dtype, device, loc=(loc, _ANY), scale=(scale, _NOT_NEGATIVE))
        return d.result(d.given[0] - d.given[1] * ops.log(d.exponential()))

    def laplace(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Size = None,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return Laplace floats."""
        d = Draws(self, size, dtype, device, loc=(loc, _ANY), scale=(scale, _NOT_NEGATIVE))
        u = d.inner_uniform()
        return d.result(d.given[0] + d.given[1] * ops.copysign(ops.log(2 * ops.minimum(u, 1 - u)), u - 0.5))

    def logistic(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Size = None,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return logistic floats."""
        d = Draws(self, size, dtype, device, loc=(loc, _ANY), scale=(scale, _NOT_NEGATIVE))
        return d.result(d.given[0] + d.given[1] * ops.logit(d.inner_uniform()))

    def lognormal(
        self,
        mean: Any = 0.0,
        sigma: Any = 1.0,
        size: Size = None,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return floats whose logarithm is normal, with that mean and standard deviation."""
        d = Draws(self, size, dtype, device, mean=(mean, _ANY), sigma=(sigma, _NOT_NEGATIVE))
        return d.result(ops.exp(d.given[0] + d.given[1] * d.normal()))

    def pareto(
        self, a: Any, size: Size = None, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
    ) -> Array:
        """Return floats from the Pareto distribution of the second kind, which starts at 0."""
        d = Draws(self, size, dtype, device, a=(a, _POSITIVE))
        return d.result(ops.expm1(d.exponential() / d.given[0]))

    def power(
        self, a: Any, size: Size = None, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
    ) -> Array:
        """Return floats from 0 to 1 whose density is proportional to `x**(a - 1)`."""
        d = Draws(self, size, dtype, device, a=(a, _POSITIVE))
        return d.result(ops.exp(-d.exponential() / d.given[0]))

    def rayleigh(
        self, scale: Any = 1.0, size: Size = None, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
    ) -> Array:
        """Return Rayleigh floats."""
        d = Draws(self, size, dtype, device, scale=(scale, _NOT_NEGATIVE))
        return d.result(d.given[0] * ops.sqrt(2 * d.exponential()))

    def weibull(
        self, a: Any, size: Size = None, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
    ) -> Array:
        """Return Weibull floats of scale 1."""
        d = Draws(self, size, dtype, device, a=(a, _NOT_NEGATIVE))
        return d.result(ops.where((shape := d.array(d.given[0])) == 0, 0, ops.exp(ops.log(d.exponential()) / shape)))

    def triangular(
        self,
        left: Any,
        mode: Any,
        right: Any,
        size: Size = None,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return floats whose density is a triangle."""
        d = Draws(self, size, dtype, device, left=(left, _ANY), mode=(mode, _ANY), right=(right, _ANY))
        low, peak, high = d.given
        refuse((low > peak) | (peak > high) | (low == high), "mode must be from left to right, which must differ")
        u, span = d.uniform(), high - low
        is_rising = u * span < peak - low
        reach = ops.sqrt(ops.where(is_rising, u * (peak - low), (1 - u) * (high - peak)) * span)
        return d.result(ops.where(is_rising, low + reach, high - reach))

    def vonmises(
        self,
        mu: Any,
        kappa: Any,
        size: Size = None,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return von Mises angles, from -pi to pi."""
        d = Draws(self, size, dtype, device, mu=(mu, _ANY), kappa=(kappa, _NOT_NEGATIVE))
        angles = d.given[0] + ops.vonmises_variate(d.constant(d.given[1]), d.uniform())
        return d.result(angles - math.tau * ops.round(angles / math.tau))

    def wald(
        self,
        mean: Any,
        scale: Any,
        size: Size = None,
        *,
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return inverse Gaussian floats, by the method of Michael, Schucany and Haas (1976)."""
        d = Draws(self, size, dtype, device, mean=(mean, _POSITIVE), scale=(scale, _POSITIVE))
        centre, shape = map(d.constant, d.given)  # they move the choice of a root, which has no derivative
        w = ops.square(d.normal()) * (centre / shape / 2)
        ratio = 1 + w + ops.sqrt(w * (2 + w))
        return d.result(centre * ops.where(d.uniform() * (1 + ratio) <= ratio, 1 / ratio, ratio))
