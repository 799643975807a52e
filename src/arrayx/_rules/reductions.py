"""Rules of the reductions, scans and sorts that are not linear."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import holds_anywhere, is_differentiated
from arrayx._dtypes import computed_as, real_of
from arrayx._operands.arguments import with_length
from arrayx._operands.conversion import asarray
from arrayx._operands.scaling import is_free_to_read
from arrayx._rules.elementwise import SMOOTH, STEEP, curvature_at_kink
from arrayx._rules.linear import Scatter, reduced_axes, with_axes_kept
from arrayx._rules.partials import REDUCTION_PARTIALS
from arrayx._rules.rule import RESULT, Derivative, always, as_dtype_of, conj
from arrayx._rules.zeros import mark_of, marked_sum, zero_for
from arrayx._standard.indexing import indices_along_axis, take_along_axis
from arrayx._standard.manipulation import moveaxis

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array


def _weighted(
    name: str, weights: Callable[..., Array], needs: tuple[int, ...], has_kink: bool = False, is_steep: bool = False
) -> Derivative:
    """Return the rule of a reduction whose tangent is a weighted sum of its input's."""

    def forward(tangents: Sequence[Array], y: Array, x: Array, axis: Any, *options: Any) -> Array:
        terms = ops.chain_forward(tangents[0], weights(y, x, axis, *options))
        if has_kink and is_differentiated(x):
            terms = terms + curvature_at_kink(x, with_axes_kept(y, x, axis, options[-1]) == 0, tangents[0], True)
        return marked_sum(terms, axis, options[-1])

    def transpose(g: Array, wanted: Sequence[Any], y: Array, x: Array, axis: Any, *options: Any) -> tuple[Array]:
        g = with_axes_kept(g, x, axis, options[-1])
        part = (STEEP if is_steep else SMOOTH)[wanted[0].is_steep](g, conj(weights(y, x, axis, *options)))
        if has_kink and is_differentiated(x):
            part = part + curvature_at_kink(x, with_axes_kept(y, x, axis, options[-1]) == 0, g, False)
        return (part,)

    return Derivative(name, {0: needs}, forward, transpose, always if has_kink or is_steep else None)


def _stated(name: str, formula: Callable[..., Array], is_steep: bool) -> Derivative:
    """Return the rule of a reduction whose row has its partial derivative."""

    def weights(y: Array, x: Array, axis: Any, keepdims: bool) -> Array:
        dtype, count = computed_as(x.dtype), math.prod(x.shape[i] for i in reduced_axes(x, axis))
        y, total = with_axes_kept(y, x, axis, keepdims), partial(ops.sum, axis=axis, keepdims=True)
        slopes = formula(y if y.dtype.itemsize > 2 else ops.cast(y, dtype), as_dtype_of(x, dtype), count, total)
        return ops.broadcast_to(asarray(slopes, dtype=dtype, device=x.device), x.shape)

    return _weighted(name, weights, (RESULT, 1), is_steep=is_steep)


def _extreme(name: str) -> Derivative:
    """The elements that tie for an extreme share its derivative equally."""

    def ties(y: Array, x: Array, axis: Any, keepdims: bool) -> tuple[Array, Array]:
        chosen = (x == with_axes_kept(y, x, axis, keepdims)) | ops.isnan(x)
        return chosen, ops.cast(ops.count_nonzero(chosen, axis=axis, keepdims=True), computed_as(x.dtype))

    def forward(tangents: Sequence[Array], y: Array, x: Array, axis: Any, keepdims: bool) -> Array:
        chosen, count = ties(y, x, axis, keepdims)
        return marked_sum(ops.where(chosen, tangents[0], mark_of(x.dtype)) / count, axis, keepdims)

    def transpose(g: Array, wanted: Sequence[Any], y: Array, x: Array, axis: Any, keepdims: bool) -> tuple[Array]:
        chosen, count = ties(y, x, axis, keepdims)
        return (ops.where(chosen, with_axes_kept(g, x, axis, keepdims) / count, zero_for(wanted[0])),)

    return Derivative(name, {0: (RESULT, 1)}, forward, transpose)


def _deviations(y: Array, x: Array, axis: Any, correction: float, keepdims: bool) -> Array:
    freedom = math.prod(x.shape[i] for i in reduced_axes(x, axis)) - correction
    x = as_dtype_of(x, computed_as(x.dtype))
    slopes: Array = conj(x - ops.mean(x, axis=axis, keepdims=True)) * (2 / freedom if freedom > 0 else math.nan)
    return slopes


def _direction(y: Array, x: Array, axis: Any, keepdims: bool) -> Array:
    """A norm has the subgradient 0 at 0."""
    norm = with_axes_kept(y, x, axis, keepdims)
    if is_free_to_read(x) and not holds_anywhere(ops.isinf(norm)):
        return ops.divide(conj(x), ops.where(norm == 0, 1, norm))
    # Where the norm overflowed, it is that of `x` scaled down.
    x = as_dtype_of(x, computed_as(x.dtype))
    x = x * ops.where(ops.isinf(norm), ops.full((), 2.0**-40, dtype=real_of(x.dtype), device=x.device), 1)
    norm = ops.euclidean_norm(x, axis=axis, keepdims=True)
    return ops.divide(conj(x), ops.where(norm == 0, 1, norm))


def _products_before(x: Array) -> Array:
    return ops.cumulative_prod(x, axis=-1, include_initial=True)[..., :-1]


def _products_of_the_others(y: Any, x: Array, axis: Any, dtype: Any, keepdims: bool) -> Array:
    """Multiplies from both ends, with no division, so that zeros are exact at every order."""
    axes = reduced_axes(x, axis)
    last = range(-len(axes), 0)
    moved = moveaxis(as_dtype_of(x, computed_as(y.dtype)), axes, last)
    kept = moved.shape[: x.ndim - len(axes)]
    lines = ops.reshape(moved, (*kept, math.prod(moved.shape[len(kept) :])))
    others = _products_before(lines) * ops.flip(_products_before(ops.flip(lines, axis=-1)), axis=-1)
    return moveaxis(ops.reshape(others, moved.shape), last, axes)


def _recurrence(factors: Array, terms: Array) -> Array:
    """Solve `r[i] = factors[i] * r[i - 1] + terms[i]` along the last axis, by doubling the reach of each step."""
    reach = 1
    while reach < terms.shape[-1]:
        carried = ops.chain_multiply(factors[..., reach:], terms[..., :-reach])
        terms = ops.concat((terms[..., :reach], terms[..., reach:] + carried), axis=-1)
        products = ops.chain_multiply(factors[..., reach:], factors[..., :-reach])
        factors = ops.concat((factors[..., :reach], products), axis=-1)
        reach *= 2
    return terms


def _as_lines(x: Array, axis: int | None) -> Array:
    return moveaxis(x, axis or 0, -1) if x.ndim else ops.reshape(x, 1)


def _cumulative_prod_forward(
    tangents: Sequence[Array], y: Array, x: Array, axis: int | None, dtype: Any, initial: bool
) -> Array:
    factors = as_dtype_of(_as_lines(x, axis), computed_as(y.dtype))
    running = _recurrence(factors, ops.chain_forward(_as_lines(tangents[0], axis), _products_before(factors)))
    if initial:
        first = ops.zeros(with_length(running.shape, running.ndim - 1, 1), dtype=running.dtype, device=y.device)
        running = ops.concat((first, running), axis=-1)
    return moveaxis(running, -1, axis or 0)


def _cumulative_prod_transpose(
    g: Array, wanted: object, y: Any, x: Array, axis: int | None, dtype: Any, initial: bool
) -> tuple[Array]:
    factors = conj(as_dtype_of(_as_lines(x, axis), computed_as(y.dtype)))
    following = ops.concat((factors[..., 1:], factors[..., :1]), axis=-1)  # the last is never used
    later = _recurrence(ops.flip(following, axis=-1), ops.flip(_as_lines(g, axis)[..., int(bool(initial)) :], axis=-1))
    return (moveaxis(ops.chain_multiply(ops.flip(later, axis=-1), _products_before(factors)), -1, axis or 0),)


def _running_extreme(tangents: Sequence[Array], y: Array, x: Array, axis: int | None) -> Array:
    """Each result follows the latest element that set it."""
    lines = _as_lines(x, axis)
    is_record = (lines == _as_lines(y, axis)) | ops.isnan(lines)
    latest = ops.cumulative_max(ops.where(is_record, ops.arange(lines.shape[-1], device=x.device), 0), axis=-1)
    return moveaxis(take_along_axis(_as_lines(tangents[0], axis), latest), -1, axis or 0)


def _sort_forward(tangents: Sequence[Array], y: Array, x: Array, axis: int, descending: bool, stable: bool) -> Array:
    return take_along_axis(tangents[0], ops.argsort(x, axis=axis, descending=descending), axis=axis)


def _sort_transpose(
    g: Array, wanted: object, y: Any, x: Array, axis: int, descending: bool, stable: bool
) -> tuple[Array]:
    ranks = ops.argsort(ops.argsort(x, axis=axis, descending=descending), axis=axis)
    return (take_along_axis(g, ranks, axis=axis),)


def _ranked(tangents: Sequence[Array], y: Array, x: Array, ranks: Array) -> Array:
    return take_along_axis(tangents[0], take_along_axis(ops.argsort(x), ranks))


def _ranked_transpose(g: Array, wanted: object, y: Any, x: Array, ranks: Array) -> tuple[Scatter]:
    return (Scatter(tuple(indices_along_axis(x, take_along_axis(ops.argsort(x), ranks), -1)), 0, g),)


RULES = [
    *(_stated(name, *stated) for name, stated in REDUCTION_PARTIALS.items()),
    _extreme("max"),
    _extreme("min"),
    _weighted("var", _deviations, (1,)),
    _weighted("euclidean_norm", _direction, (RESULT, 1), has_kink=True),
    _weighted("prod", _products_of_the_others, (1,)),
    Derivative("cumulative_prod", {0: (1,)}, _cumulative_prod_forward, _cumulative_prod_transpose),
    *(Derivative(name, {0: (RESULT, 1)}, _running_extreme) for name in ("cumulative_max", "cumulative_min")),
    Derivative("sort", {0: (1,)}, _sort_forward, _sort_transpose),
    Derivative("ranked", {0: (1, 2)}, _ranked, _ranked_transpose),
]
