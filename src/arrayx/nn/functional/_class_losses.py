"""Losses over classes, which lie along axis 1 of the input, or along its only axis."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.casting import cast_as
from arrayx._dispatch.levels import is_differentiated
from arrayx._operands.conversion import is_array
from arrayx._standard.indexing import take_along_axis
from arrayx.nn.functional._embedding import require_classes
from arrayx.nn.functional._precision import widened
from arrayx.nn.functional._reduction import chosen, reduced
from arrayx.nn.functional._settings import fails, is_exactly, setting

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def _classes_last(x: Array, weight: Array | None = None) -> Array:
    if x.ndim == 0:
        raise error(ValueError, "expected shape (C,), (N, C) or (N, C, ...), not a 0-d array")
    x = x if x.ndim <= 2 else ops.permute_dims(x, (0, *range(2, x.ndim), 1))
    if weight is not None and weight.shape != x.shape[-1:]:
        raise error(ValueError, f"{x.shape[-1]} classes need a weight of shape {x.shape[-1:]}, not {weight.shape}")
    return x


def _indices(target: Array, scores: Array, input: Array) -> Array:
    if target.dtype.kind not in "iu":
        raise error(TypeError, f"class indices must be integers, not {target.dtype}; convert with astype()")
    if target.shape == scores.shape[:-1]:
        return target
    if scores.ndim == 1 and target.shape == (1,):
        return ops.reshape(target, ())
    raise error(
        ValueError, f"an input of shape {input.shape} needs indices of shape {scores.shape[:-1]}, not {target.shape}"
    )


def _weights_of(target: Array, is_counted: Array, weight: Array) -> Array:
    return ops.where(is_counted, ops.gather(weight, (ops.where(is_counted, target, 0),), 0), 0)


@cast_as("float32")
def nll_loss(
    input: Array,
    target: Array,
    weight: Array | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Array:
    """Return minus the log-probabilities in `input` of the classes in `target`, times the `weight` of each class.

    The mean divides by the total weight of the targets, of which those equal to `ignore_index` have none.
    """
    scores = _classes_last(input, weight)
    target = _indices(target, scores, input)
    weights = is_counted = ops.not_equal(target, ignore_index)
    require_classes(indices := ops.where(is_counted, target, 0), scores.shape[-1])
    picked = ops.squeeze(take_along_axis(scores, indices[..., None], axis=-1), -1)
    losses = ops.where(is_counted, -widened(picked), 0)
    if weight is not None:
        losses = losses * (weights := _weights_of(target, is_counted, weight))
    return reduced(losses, (input, target), chosen(size_average, reduce, reduction), weights)


@cast_as("float32")
def cross_entropy(
    input: Array,
    target: Array,
    weight: Array | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float | Array = 0.0,
) -> Array:
    """Return `nll_loss` of the `log_softmax` of logits. A floating `target` holds the probability of every class.

    `label_smoothing` is the part of each target that is spread evenly over all the classes.

    >>> arrayx.nn.functional.cross_entropy(arrayx.zeros((3, 2)), arrayx.asarray([0, 1, 1]))
    Array(0.69314718)
    """
    scores, reduction = _classes_last(widened(input), weight), chosen(size_average, reduce, reduction)
    smoothing = setting("label_smoothing", label_smoothing, scores)
    is_smoothed = not is_exactly(smoothing, 0)
    if is_smoothed and fails((smoothing >= 0) & (smoothing <= 1)):
        raise error(ValueError, f"label_smoothing must be from 0 to 1, not {label_smoothing}")
    if target.dtype.kind == "f" and target.shape == input.shape:
        if ignore_index >= 0:
            raise error(
                ValueError, f"ignore_index={ignore_index} needs class indices, and the target has probabilities"
            )
        shares = _classes_last(widened(target))
        if is_smoothed:
            shares = shares * (1 - smoothing) + smoothing / scores.shape[-1]
        terms = ops.softmax(scores, -1, True) * (shares if weight is None else shares * weight)
        return reduced(-ops.sum(terms, axis=-1), (input, target), reduction)
    target = _indices(target, scores, input)
    losses = ops.cross_entropy(scores, target, ignore_index)
    weights = is_counted = ops.not_equal(target, ignore_index)
    if weight is not None:
        losses = losses * (weights := _weights_of(target, is_counted, weight))
    if is_smoothed:
        logs = ops.softmax(scores, -1, True)
        spread = ops.mean(logs if weight is None else logs * weight, axis=-1)
        if is_array(smoothing) and not is_differentiated(smoothing):  # at 0, a logit of minus infinity does no harm
            spread = ops.where((smoothing == 0) & ops.isinf(spread), 0, spread)
        losses = losses * (1 - smoothing) - ops.where(is_counted, spread, 0) * smoothing
    return reduced(losses, (input, target), reduction, weights)
