"""What each fused row is in terms of other rows. Forward mode, `vmap` and higher derivatives run these.

The arguments are checked already, and the arrays that hold values have the dtype that the row computes in.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import detach, holds_anywhere, plan_row
from arrayx._dtypes import computed_as, int64, supported_on
from arrayx._operands.conversion import is_array
from arrayx._operands.scaling import is_free_to_read, is_moderate, scaled, scaled_back
from arrayx._rules import inference, recurrences
from arrayx._rules.rule import as_dtype_of, fit_cotangent
from arrayx._standard.indexing import take_along_axis
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array

_Arrays = tuple["Array", ...]
_POSITIONS = ("indices", "targets")


def _refusing_negatives(indices: Array, count: int) -> Array:
    """Move negative indices out of the range in which `gather` counts them from the end."""
    indices = as_dtype_of(indices, int64)
    return ops.where(indices < 0, indices - count, indices)


def _softmax(x: Array, axis: int, log: bool) -> Array:
    shifted = x - ops.max(detach(x), axis=axis, keepdims=True) if x.size else x
    terms = ops.exp(shifted)
    total = ops.sum(terms, axis=axis, keepdims=True)
    return shifted - ops.log(total) if log else terms / total


def _softmax_backward(g: Array, y: Array, axis: int, log: bool) -> Array:
    if log:
        return g - ops.chain_multiply(ops.exp(y), ops.sum(g, axis=axis, keepdims=True))
    return ops.chain_multiply(y, g - ops.sum(ops.chain_multiply(g, y), axis=axis, keepdims=True))


def _classes(x: Array, targets: Array, ignored: int) -> tuple[Array, Array]:
    """Return whether each target counts, and its class, with a last axis of length 1."""
    targets = ops.expand_dims(as_dtype_of(targets, int64), -1)
    counts = targets != ignored
    return counts, _refusing_negatives(ops.where(counts, targets, 0), x.shape[-1])


def _cross_entropy(x: Array, targets: Array, ignored: int) -> Array:
    counts, classes = _classes(x, targets, ignored)
    return ops.where(counts, -take_along_axis(ops.softmax(x, -1, True), classes), 0)[..., 0]


def _cross_entropy_backward(g: Array, x: Array, targets: Array, ignored: int) -> Array:
    counts, classes = _classes(x, targets, ignored)
    every = ops.arange(x.shape[-1], device=x.device)
    excess = ops.softmax(x, -1, False) - (every == ops.gather(every, (classes,), 0))
    return ops.where(counts, ops.chain_multiply(excess, g[..., None]), 0)


def _std(x: Array, axis: Any, correction: float, keepdims: bool) -> Array:
    if is_free_to_read(x) or not x.size:
        variance = ops.var(x, axis=axis, correction=correction, keepdims=keepdims)
        if not x.size or is_moderate(variance):
            return ops.sqrt(variance)
    values, factor, _ = scaled(x, axis, centred=True)
    return scaled_back(ops.var(values, axis=axis, correction=correction, keepdims=keepdims), factor, root=True)


def _moments(x: Array, axes: tuple[int, ...], centred: bool) -> tuple[Any, Array, Array]:
    mean = ops.mean(x, axis=axes, keepdims=True) if centred else 0
    deviations = x - mean
    return mean, deviations, ops.mean(ops.square(deviations), axis=axes, keepdims=True)


def _standardised(x: Array, axes: tuple[int, ...], eps: Any, centred: bool) -> tuple[Array, Array, Any, Array]:
    """Also return the factor by which it was scaled, the mean and the variance. `eps` may be an array."""
    if is_free_to_read(x) or not x.size:
        mean, deviations, variance = _moments(x, axes, centred)
        square = variance + eps
        # The rounding of the mean must be small beside the divisor.
        if not x.size or (is_moderate(square) and not holds_anywhere(mean * mean > square * 2.0**24)):
            scale = ops.rsqrt(square)
            return deviations * scale, scale, mean, variance
    least = abs(detach(eps) if is_array(eps) else eps) ** 0.5
    values, factor, shift = scaled(x, axes, centred=centred, least=least, is_minimal=False)
    mean, deviations, variance = _moments(values, axes, centred)
    scale = ops.rsqrt(variance + eps * factor * factor)
    return deviations * scale, scale * factor, mean / factor + shift, variance / factor / factor


def _norm_backward(
    g: Array, x: Array, weight: Any, shape: tuple[int, ...], axes: tuple[int, ...], eps: float, centred: bool
) -> _Arrays:
    """`shape` is the weight's."""
    unit, scale, *_ = _standardised(x, axes, eps, centred)
    change = g * weight
    level = ops.mean(change, axis=axes, keepdims=True) if centred else 0
    times = ops.chain_multiply
    to_x = times(change - level - times(unit, ops.mean(times(change, unit), axis=axes, keepdims=True)), scale)
    return to_x, fit_cotangent(times(g, unit), shape, g.dtype), fit_cotangent(g, shape, g.dtype)


def grouping(shape: tuple[int, ...], groups: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the shape `(batch, groups, channels, positions)` for `channel_norm`, and the axes of its statistics."""
    split = (groups, shape[1] // groups) if groups else (shape[1], 1)
    return (shape[0], *split, math.prod(shape[2:])), (2, 3) if groups else (0, 2, 3)


def _by_channel(vector: Any, shape: tuple[int, ...]) -> Any:
    return ops.reshape(vector, (*shape[1:3], 1)) if is_array(vector) else vector


def _channel_norm(x: Array, weight: Any, bias: Any, groups: int, eps: float) -> _Arrays:
    shape, axes = grouping(x.shape, groups)
    unit, _, mean, variance = _standardised(ops.reshape(x, shape), axes, eps, True)
    return unit * _by_channel(weight, shape) + _by_channel(bias, shape), mean, variance


def _channel_norm_backward(g: Array, x: Array, weight: Any, groups: int, eps: float) -> _Arrays:
    shape, axes = grouping(x.shape, groups)
    g, x = ops.reshape(g, shape), ops.reshape(x, shape)
    return _norm_backward(g, x, _by_channel(weight, shape), (*shape[1:3], 1), axes, eps, True)


def attention_weights(query: Array, key: Array, mask: Any, scale: float, causal: bool) -> Array:
    """Return the softmax of the scores, with zeros for a query that sees no key."""
    scores = (query * scale) @ key.mT
    if is_array(mask):
        scores = scores + mask
    if causal:
        rows, cols = (ops.arange(length, device=query.device) for length in scores.shape[-2:])
        scores = ops.where(cols <= rows[:, None], scores, -math.inf)
    if not (is_array(mask) and scores.size):
        return ops.softmax(scores, -1, False)
    is_blind = ops.max(detach(scores), axis=-1, keepdims=True) == -math.inf
    return ops.where(is_blind, 0, ops.softmax(ops.where(is_blind, 0, scores), -1, False))


def score_cotangents(g: Array, weights: Array, value: Array) -> Array:
    return ops.softmax_backward(g @ value.mT, weights, -1, False)


def _attention_backward(
    g: Array, query: Array, key: Array, value: Array, mask: Any, scale: float, causal: bool
) -> _Arrays:
    weights = attention_weights(query, key, mask, scale, causal)
    scores = score_cotangents(g, weights, value) * scale
    return scores @ key, scores.mT @ query, weights.mT @ g


def _adam_step(param: Array, exp_avg: Array, exp_avg_sq: Array, peak: Any, grad: Array, *options: Any) -> _Arrays:
    beta1, beta2, step_size, root_correction, eps, l2, shrink, maximize = options
    g = (-grad if maximize else grad) + ops.chain_multiply(param, l2)
    first, second = exp_avg + (1 - beta1) * (g - exp_avg), beta2 * exp_avg_sq + (1 - beta2) * g * g
    peak = ops.maximum(peak, second) if is_array(peak) else second
    return param * shrink - step_size * first / (ops.sqrt(peak) / root_correction + eps), first, second, peak


def _interpolate(x: Array, knots: Array, values: Array) -> Array:
    if len(knots) == 1:
        return ops.broadcast_to(values[0], x.shape)
    last = ops.bisect(detach(knots), detach(x), True) - 1
    ends = [(first := ops.clamp(last, 0, len(knots) - 2),), (first + 1,)]
    start, stop, low, high = (ops.gather(each, end, 0) for each in (knots, values) for end in ends)
    slope = (high - low) / (stop - start)
    y = slope * (x - start) + low
    y = ops.where(ops.isnan(y), slope * (x - stop) + high, y)  # from the other side of an infinite end
    y = ops.where((ops.isnan(y) & ((low == high) | (x == start))) | (last < 0), low, y)
    return ops.where(ops.isnan(x), x, ops.where(last > first, high, y))


def _correlate(x: Array, weights: Array) -> Array:
    return ops.strided(x, (x.shape[0] - weights.shape[0] + 1, weights.shape[0]), (1, 1), 0) @ weights


COMPOSITIONS: dict[str, Callable[..., Any]] = {
    "std": _std,
    "linear": lambda x, weight, bias: x @ weight.mT + bias,
    "embedding": lambda weight, indices: ops.gather(weight, (_refusing_negatives(indices, len(weight)),), 0),
    "softmax": _softmax,
    "softmax_backward": _softmax_backward,
    "cross_entropy": _cross_entropy,
    "cross_entropy_backward": _cross_entropy_backward,
    "layer_norm": lambda x, weight, bias, *options: _standardised(x, (-1,), *options)[0] * weight + bias,
    "layer_norm_backward": lambda g, x, weight, *options: _norm_backward(g, x, weight, x.shape[-1:], (-1,), *options),
    "channel_norm": _channel_norm,
    "channel_norm_backward": _channel_norm_backward,
    "attention": lambda query, key, value, *options: attention_weights(query, key, *options) @ value,
    "attention_backward": _attention_backward,
    "rnn": recurrences.rnn,
    "rnn_backward": recurrences.rnn_backward,
    "lstm": recurrences.lstm,
    "lstm_backward": recurrences.lstm_backward,
    "gru": recurrences.gru,
    "gru_backward": recurrences.gru_backward,
    "adam_step": _adam_step,
    "partition": lambda x, first, last: take_along_axis(x, ops.argpartition(detach(x), first, last)),
    "conjugate_dot": lambda x1, x2: ops.conj(x1) @ x2,
    "interpolate": _interpolate,
    "correlate": _correlate,
    **inference.COMPOSITIONS,
}


def run_composed(name: str, args: tuple[Any, ...]) -> Any:
    """Run a fused row as its composition. That of a write returns the new values of its targets.

    Unlike the row, this takes a 0-d array as `eps`, and so differentiates it.
    """
    row = ROWS[name]
    names = [param.name for param in row.params]
    plan = plan_row(name, [0.0 if key == "eps" else arg for key, arg in zip(names, args, strict=True)])
    plans = args[: row.targets] or (plan if type(plan) is tuple else (plan,))
    device = next(arg.device for arg in args if is_array(arg))
    dtype = supported_on(computed_as(plans[0].dtype), device)
    dtype = plans[0].dtype if name in ("correlate", "partition") and plans[0].dtype.kind in "biu" else dtype
    dtype = args[0].dtype if name == "std" and args[0].dtype.kind == "c" else dtype  # its result is real
    as_given = ("weight",) if "format" in names and args[names.index("format")] else _POSITIONS
    results = COMPOSITIONS[name](
        *[
            as_dtype_of(arg, dtype) if is_array(arg) and key not in as_given else arg
            for key, arg in zip(names, args, strict=True)
        ]
    )
    pairs = list(zip(results if type(results) is tuple else (results,), plans, strict=True))
    if row.targets:
        for values, target in pairs:
            if is_array(target):
                ops.assign(target, values)
        return None
    fitted = tuple(_fitted(y, form, args) for y, form in pairs)
    return fitted if type(plan) is tuple else fitted[0]


def _fitted(y: Array, plan: Array, args: tuple[Any, ...]) -> Array:
    """Give a result its planned shape and dtype, in memory that is not an argument's."""
    is_shared = any(is_array(arg) and arg._base is y._base for arg in args)
    dtype = supported_on(plan.dtype, y.device)
    y = ops.cast(y, dtype) if is_shared or y.dtype is not dtype else y
    return y if y.shape == plan.shape else ops.reshape(y, plan.shape)
