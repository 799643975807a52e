"""The distributions of several variables, which lie along a new last axis."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import (
    float64,
    floating_or_default,
    int64,
    supported_on,
    uint64,
)
from arrayx._operands.arguments import (
    as_int,
    as_ints,
    require_choice,
)
from arrayx._operands.conversion import (
    as_arrays,
    asarray,
    is_array,
)
from arrayx._standard.data_types import finfo
from arrayx.random._discrete import Discrete
from arrayx.random._draws import Draws
from arrayx.random._parameters import Size, arrange, refuse

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array, DeviceLike, DTypeLike


def _shared_out(total: Array, weights: Array, draw: Callable[[Array, Array, Array], Array]) -> Array:
    """Divide counts among the last axis of `weights`, by halves. `draw(left, right, count)` gives the left's share."""
    count = weights.shape[-1]
    padding = ops.zeros(
        (*weights.shape[:-1], (1 << (count - 1).bit_length()) - count), dtype=weights.dtype, device=weights.device
    )
    levels = [ops.concat((weights, padding), axis=-1)]
    while levels[-1].shape[-1] > 1:
        levels.append(levels[-1][..., ::2] + levels[-1][..., 1::2])
    shares = total[..., None]
    for level in levels[-2::-1]:
        left = draw(level[..., ::2], level[..., 1::2], shares)
        shares = ops.reshape(ops.stack((left, shares - left), axis=-1), (*total.shape, level.shape[-1]))
    return ops.cast(shares[..., :count], int64, row_major=True)


def _lengths(size: Size) -> tuple[int, ...]:
    return () if size is None else as_ints(size)


def _vectors(given: Any, name: str, device: DeviceLike | None, only_one: bool = True) -> Array:
    x = asarray(given, device=device)
    refuse(
        not x.ndim or not x.shape[-1] or (only_one and x.ndim > 1), f"{name} must be a vector, not of shape {x.shape}"
    )
    return x


class Multivariate(Discrete):
    def dirichlet(
        self, alpha: Any, size: Size = None, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None
    ) -> Array:
        """Return Dirichlet vectors, each of which sums to 1."""
        x = _vectors(alpha, "alpha", device)
        d = Draws(self, (*_lengths(size), len(x)), dtype, None, alpha=(x, "at least 0"))
        return d.result(ops.softmax(d.log_gamma(*d.given), -1, False))

    def multinomial(self, n: Any, pvals: Any, size: Size = None, *, device: DeviceLike | None = None) -> Array:
        """Return how often each outcome occurs in `n` trials. The last takes what probability the others leave."""
        given = _vectors(pvals, "pvals", n.device if device is None and is_array(n) else device, False).detach()
        shape = arrange((n, given[..., 0]), size, None)[1]
        d = Draws.of_counts(self, shape, given.device, n=(n, "a whole number from 0 to 2**53"))
        chances = ops.cast(given, supported_on(float64, given.device))
        refuse(~((chances >= 0) & (chances <= 1)), "pvals must be from 0 to 1")
        rest = 1 - ops.sum(chances[..., :-1], axis=-1)
        refuse(rest < -max(1e-12, 4 * finfo(floating_or_default(given.dtype)).eps), "sum(pvals[:-1]) must be at most 1")
        chances[..., -1] = ops.maximum(rest, 0)

        def draw(left: Array, right: Array, count: Array) -> Array:
            chance = ops.where(left > 0, left / (left + right), 0)
            return ops.binomial_variate(count, chance, self._uniform(count.shape, chances.dtype, count.device))

        return _shared_out(ops.broadcast_to(d.array(*d.given), shape), chances, draw)

    def multivariate_hypergeometric(
        self,
        colors: Any,
        nsample: int,
        size: Size = None,
        method: str = "marginals",
        *,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return how many items of each colour are in a sample without replacement."""
        require_choice("method", method, ("marginals", "count"))
        counts = _vectors(colors, "colors", device)
        refuse(counts.dtype.kind not in "iu" or counts < 0, "colors must be integers that are not negative")
        total = ops.sum(ops.minimum(counts := ops.cast(counts, uint64), 10**9))
        refuse(total >= 10**9, "the sum of colors must be below 10**9")
        refuse(as_int(nsample) < 0 or total < nsample, "nsample must be from 0 to the sum of colors")
        start = ops.full(_lengths(size), as_int(nsample), dtype=uint64, device=counts.device)
        return _shared_out(start, counts, lambda *each: self._good_items(*each, shape=each[2].shape))

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-08,
        *,
        method: str = "svd",
        dtype: DTypeLike | None = None,
        device: DeviceLike | None = None,
    ) -> Array:
        """Return normal vectors. Unless `method` is `"cholesky"`, the covariance may be singular."""
        require_choice("method", method, ("svd", "eigh", "cholesky"))
        require_choice("check_valid", check_valid, ("warn", "raise", "ignore"))
        centre, spread = (asarray(each, device=device) for each in as_arrays(mean, cov))
        count = len(_vectors(centre, "mean", None))
        refuse(spread.shape != (count, count), f"cov must have shape {(count, count)}, not {spread.shape}")
        d = Draws(self, (*_lengths(size), count), dtype, None, mean=(centre, "any"))
        spread = asarray(spread, dtype=supported_on(float64, spread.device))
        if method == "cholesky":
            factor = ops.cholesky(spread).mT
        else:  # the symmetric root, which does not depend on the signs of the eigenvectors
            values, vectors = ops.eigh(spread)
            factor = (vectors * ops.sqrt(ops.maximum(values, 0))) @ vectors.mT
            slack = tol * (1 + ops.max(ops.abs(values)))
            if check_valid != "ignore" and holds_anywhere(~(ops.abs(factor @ factor - spread) <= slack)):
                refuse(check_valid == "raise", "covariance is not symmetric positive-semidefinite")
                listeners.on_warning()
                warnings.warn("covariance is not symmetric positive-semidefinite", RuntimeWarning, stacklevel=2)
        z = d.normal()
        return d.result(d.given[0] + z @ asarray(factor, dtype=z.dtype))
