"""Losses that compare each element of the input with one of the target."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.casting import cast_as
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import detach, holds_anywhere, is_differentiated
from arrayx._operands.arguments import require_choice
from arrayx._standard.manipulation import broadcast_shapes
from arrayx.nn.functional._precision import narrowed, widened
from arrayx.nn.functional._reduction import chosen, reduced
from arrayx.nn.functional._settings import fails, setting

if TYPE_CHECKING:
    from arrayx._base.typing import Array

# PyTorch's floors, which keep the binary cross-entropy and its gradient finite at probabilities of 0 and 1.
_LEAST_LOG, _LEAST_VARIANCE = -100.0, 1e-12


def _operands(input: Array, target: Array) -> tuple[Array, Array]:
    """A target of integers or booleans takes the input's dtype, where promotion would give float64."""
    x = widened(input)
    return x, widened(target) if target.dtype.kind in "fc" else ops.cast(target, x.dtype)


def _difference(input: Array, target: Array, weight: Array | None = None) -> Array:
    if weight is not None and weight.shape != input.shape:
        raise error(ValueError, f"weight must have the input's shape {input.shape}, not {weight.shape}")
    difference = ops.subtract(*_operands(input, target))
    if input.shape != target.shape:
        shapes = f"an input of shape {input.shape} and a target of shape {target.shape}"
        listeners.on_warning()
        warnings.warn(f"{shapes} are broadcast to {difference.shape}, which is seldom meant", stacklevel=3)
    return difference


def _weighted(losses: Array, weight: Array | None) -> Array:
    if weight is None:
        return losses
    if broadcast_shapes(losses.shape, weight.shape) != losses.shape:
        raise error(ValueError, f"a weight of shape {weight.shape} does not broadcast to shape {losses.shape}")
    return ops.multiply(*_operands(losses, weight))


@cast_as("float32")
def mse_loss(
    input: Array,
    target: Array,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Array | None = None,
) -> Array:
    """Return the squared error. With a `weight` for each element, the mean is a weighted one."""
    losses = _weighted(ops.square(_difference(input, target, weight)), weight)
    return reduced(losses, (input, target), chosen(size_average, reduce, reduction), weight)


@cast_as("float32")
def l1_loss(
    input: Array,
    target: Array,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Array | None = None,
) -> Array:
    """Return the absolute error. With a `weight` for each element, the mean is a weighted one."""
    losses = _weighted(ops.abs(_difference(input, target, weight)), weight)
    return reduced(losses, (input, target), chosen(size_average, reduce, reduction), weight)


def _huber(difference: Array, delta: float | Array) -> Array:
    slope = ops.clamp(difference, -delta, delta)
    return slope * (difference - 0.5 * slope)


@cast_as("float32")
def huber_loss(
    input: Array, target: Array, reduction: str = "mean", delta: float | Array = 1.0, weight: Array | None = None
) -> Array:
    """Return half the squared error up to an error of `delta`, and its tangent line beyond, times `weight`."""
    difference = _difference(input, target, weight)
    if fails((delta := setting("delta", delta, difference)) > 0):
        raise error(ValueError, f"delta must be positive, not {delta}")
    return reduced(_weighted(_huber(difference, delta), weight), (input, target), reduction)


@cast_as("float32")
def smooth_l1_loss(
    input: Array,
    target: Array,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float | Array = 1.0,
) -> Array:
    """Return `huber_loss` with a `delta` of `beta`, divided by `beta`. For 0 that is `l1_loss`."""
    difference = _difference(input, target)
    if fails((beta := setting("beta", beta, difference)) >= 0):
        raise error(ValueError, f"beta must not be negative, and is {beta}")
    if isinstance(beta, float):
        losses = ops.abs(difference) if beta == 0 else _huber(difference, beta) / beta
    else:  # with no division by 0, and the derivative from above there
        is_near = (size := ops.abs(difference)) < beta
        near = ops.square(ops.where(is_near, difference, 0)) / (2 * ops.where(is_near, beta, 1))
        losses = ops.where(is_near, near, size - beta / 2)
    return reduced(losses, (input, target), chosen(size_average, reduce, reduction))


def _alike(input: Array, target: Array) -> tuple[Array, Array]:
    if input.shape != target.shape:
        raise error(ValueError, f"the target must have the input's shape {input.shape}, not {target.shape}")
    return _operands(input, target)


@cast_as("float32")
def binary_cross_entropy(
    input: Array,
    target: Array,
    weight: Array | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Array:
    """Return `-target * log(input) - (1 - target) * log(1 - input)`, times `weight`. A log is at least -100."""
    x, t = _alike(input, target)
    fixed = detach(x)
    for name, values in (("input", fixed), ("target", detach(t))):
        if holds_anywhere(ops.clamp(values, 0, 1) != values):
            raise error(
                ValueError, f"the {name} must be from 0 to 1; for logits use binary_cross_entropy_with_logits()"
            )
    edge: Array | float = 0.0
    if is_differentiated(x) and holds_anywhere(is_edge := fixed * (1 - fixed) < _LEAST_VARIANCE):
        edge = ops.where(is_edge, (x - fixed) * (fixed - t) / _LEAST_VARIANCE, 0)  # zero, with the floored gradient
        x = ops.where(is_edge, fixed, x)
    losses = (t - 1) * ops.maximum(ops.log1p(-x), _LEAST_LOG) - t * ops.maximum(ops.log(x), _LEAST_LOG) + edge
    return reduced(_weighted(losses, weight), (input, target), chosen(size_average, reduce, reduction))


@cast_as("float32")
def binary_cross_entropy_with_logits(
    input: Array,
    target: Array,
    weight: Array | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Array | None = None,
) -> Array:
    """Return `binary_cross_entropy` of `sigmoid(input)`, accurately. `pos_weight` scales the term of positives."""
    x, t = _alike(input, target)
    losses = (1 - t) * ops.logaddexp(x, 0) + _weighted(t, pos_weight) * ops.logaddexp(-x, 0)
    return reduced(_weighted(losses, weight), (input, target), chosen(size_average, reduce, reduction))


@cast_as("float32")
def kl_div(
    input: Array,
    target: Array,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Array:
    """Return `target * (log(target) - input)`, for log-probabilities in `input`, and with `log_target` in both.

    The reduction "batchmean" divides the sum by the length of the first axis, and so gives the mean divergence.
    """
    reduction = chosen(size_average, reduce, reduction)
    require_choice("reduction", reduction, ("none", "batchmean", "mean", "sum"))
    x, t = _operands(input, target)
    losses = ops.exp(t) * (t - x) if log_target else ops.chain_multiply(t, ops.log(t)) - t * x
    if reduction == "batchmean":
        return narrowed(ops.sum(losses) / (x.shape[0] if x.ndim else 1), input, target)
    return reduced(losses, (input, target), reduction)
