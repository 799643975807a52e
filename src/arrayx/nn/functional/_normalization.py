"""Normalisation over a batch, over groups of channels, or over the last axes.

Parameters are often kept in float32 beside a half-precision input, and do not widen the result.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.casting import cast_as
from arrayx._dispatch.levels import detach, holds_anywhere, is_differentiated, trackers
from arrayx._dtypes import computed_as, float32
from arrayx._operands.arguments import as_int, as_ints
from arrayx._operands.constant_settings import require_constant, untracked
from arrayx._operands.conversion import adapt
from arrayx._operands.scaling import is_free_to_read
from arrayx._rules.compositions import run_composed
from arrayx._transforms.members import mark_as_state
from arrayx.nn.functional._precision import narrowed, widened
from arrayx.nn.functional._settings import fails, setting

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx.nn.functional._geometry import Lengths, Shape

_NAMES = ("weight", "bias", "running_mean", "running_var")
_FARTHEST_MEAN = 1024  # once scaled, for it to be folded into the bias


def _require_shapes(wanted: Shape, input: Array, *arrays: Array | None) -> None:
    for name, x in zip(_NAMES, arrays, strict=False):
        if x is not None and x.shape != wanted:
            raise error(
                RuntimeError, f"an input of shape {input.shape} needs a {name} of shape {wanted}, not {x.shape}"
            )


def _channels(input: Array, *vectors: Array | None) -> int:
    shape = input.shape
    if len(shape) < 2:
        raise error(RuntimeError, f"expected shape (N, C, ...), not {shape}")
    _require_shapes(shape[1:2], input, *vectors)
    return shape[1]


def _as_eps(eps: float | Array, x: Array) -> float | Array:
    """Return a float for a fused row, or an array for its composition, which differentiates and maps it."""
    return setting("eps", eps, ops.empty((), dtype=computed_as(x.dtype, x.device), device=x.device))


def _by_groups(
    x: Array, weight: Array | None, bias: Array | None, groups: int, eps: float | Array
) -> tuple[Array, ...]:
    gain, offset = 1 if weight is None else weight, 0 if bias is None else bias
    if type(eps) is float or isinstance(eps := _as_eps(eps, x), float):
        return ops.channel_norm(x, gain, offset, groups, eps)
    return tuple(run_composed("channel_norm", (x, gain, offset, groups, eps)))


def _by_given(
    input: Array, mean: Array | None, var: Array | None, weight: Array | None, bias: Array | None, eps: float | Array
) -> Array:
    if mean is None or var is None:
        raise error(RuntimeError, "running_mean and running_var are needed unless the input's statistics are used")
    var = widened(var)
    square = ops.add(var, setting("eps", eps, var))
    scale = ops.multiply_add(square, 0, ops.rsqrt(square))  # a variance that overflowed gives NaN, and not zeros
    scale = scale if weight is None else ops.multiply(scale, weight)
    offset, space, x = 0 if bias is None else bias, tuple(range(1, input.ndim - 1)), input

    def applied(x: Array, slope: Array, shift: Array) -> Array:
        if space:
            slope, shift = ops.expand_dims(slope, space), ops.expand_dims(shift, space)
        return ops.multiply_add(x, slope, shift)

    # A mean that is far from 0 is subtracted first, lest its product overflow or cancel. Halves keep that in range.
    is_far = ops.abs(ops.multiply(mean, scale)) > _FARTHEST_MEAN
    if not is_free_to_read(input) or holds_anywhere(is_far):
        share = 1 - ops.cast(is_far, scale.dtype) / 2
        x = applied(x, share, ops.where(is_far, mean * -share, -0.0))
        mean, scale = ops.where(is_far, 0, mean), scale / share
    return narrowed(applied(x, scale, ops.multiply_add(ops.negative(mean), scale, offset)), input)


def _destination(running: Array, statistic: Array) -> Array:
    """Return what to write to, so that a running statistic comes under no level that it was not under."""
    if running._read_only:
        raise error(ValueError, "the running statistics are updated in place, and these are read-only; pass copies")
    if statistic._tracker is not None and {t.level for t in trackers(statistic)} - {t.level for t in trackers(running)}:
        raise error(
            RuntimeError,
            "the members of a vmap() cannot update one set of running statistics; "
            "call eval(), set track_running_stats=False, or map over the statistics too",
        )
    if running._tracker is None:
        return running
    mark_as_state(running)
    return detach(running) if is_differentiated(running) else running


def _by_own(
    input: Array,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None,
    bias: Array | None,
    groups: int,
    momentum: float | Array,
    eps: float | Array,
) -> Array:
    """Normalise each channel, of the batch if `groups` is 0 and otherwise of each sample."""
    count = math.prod(input.shape[2:]) * (1 if groups else input.shape[0])
    if count == 1:
        raise error(
            ValueError, f"a variance needs more than 1 value per channel, and the input has shape {input.shape}"
        )
    if (running_mean is None) != (running_var is None):
        raise error(ValueError, "give both running_mean and running_var, or neither")
    if running_mean is None or running_var is None or not input.size:
        return narrowed(_by_groups(input, weight, bias, groups, eps)[0], input)
    require_constant("momentum", momentum)
    momentum = untracked(momentum)
    result, mean, var = _by_groups(widened(input), weight, bias, groups, eps)
    mean, var = detach(mean), detach(var)
    if groups:
        mean, var = ops.mean(mean, axis=0), ops.mean(var, axis=0)
    means, variances, kept = _destination(running_mean, mean), _destination(running_var, var), 1 - momentum
    mean = ops.multiply_add(means, kept, ops.multiply(mean, momentum))
    var = ops.multiply_add(variances, kept, ops.multiply(var, momentum * (count / (count - 1))))
    ops.assign(means, mean)
    ops.assign(variances, var)
    return narrowed(result, input)


def batch_norm(
    input: Array,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None = None,
    bias: Array | None = None,
    training: bool = False,
    momentum: float | Array = 0.1,
    eps: float | Array = 1e-5,
) -> Array:
    """Standardise each channel of `(N, C, ...)` by the running statistics, or if `training`, by those of the batch.

    Training moves the running statistics, in place, by `momentum` of the way to the mean and the unbiased variance.

    >>> mean, var = arrayx.zeros(1), arrayx.ones(1)
    >>> y = arrayx.nn.functional.batch_norm(arrayx.asarray([[1.0], [3.0]]), mean, var, training=True)
    >>> mean, var
    (Array([0.2]), Array([1.1]))
    """
    _channels(input, weight, bias, running_mean, running_var)
    eps = eps if type(eps) is float else _as_eps(eps, input)
    if fails(eps > 0 if training else eps >= 0):
        raise error(ValueError, f"eps must be positive, or outside training 0, not {eps}")
    if training:
        return _by_own(input, running_mean, running_var, weight, bias, 0, momentum, eps)
    return _by_given(input, running_mean, running_var, weight, bias, eps)


def instance_norm(
    input: Array,
    running_mean: Array | None = None,
    running_var: Array | None = None,
    weight: Array | None = None,
    bias: Array | None = None,
    use_input_stats: bool = True,
    momentum: float | Array = 0.1,
    eps: float | Array = 1e-5,
) -> Array:
    """Standardise each channel of each sample of `(N, C, ...)`. The running statistics are as in `batch_norm`."""
    channels = _channels(input, weight, bias, running_mean, running_var)
    if use_input_stats:
        return _by_own(input, running_mean, running_var, weight, bias, channels, momentum, eps)
    return _by_given(input, running_mean, running_var, weight, bias, eps)


@cast_as("float32 on GPUs")
def group_norm(
    input: Array, num_groups: int, weight: Array | None = None, bias: Array | None = None, eps: float | Array = 1e-5
) -> Array:
    """Standardise each of `num_groups` runs of channels, in each sample of `(N, C, ...)`."""
    channels = _channels(input, weight, bias)
    if as_int(num_groups) < 1 or channels % num_groups:
        raise error(RuntimeError, f"num_groups must be a positive divisor of the {channels} channels, not {num_groups}")
    if input.size == num_groups == channels:
        raise error(ValueError, f"a variance needs more than 1 value per group, and the input has shape {input.shape}")
    return narrowed(_by_groups(input, weight, bias, num_groups, eps)[0], input)


def _by_last_axes(
    input: Array, lengths: Lengths, weight: Array | None, bias: Array | None, eps: float | Array, centred: bool
) -> Array:
    shape, last = input.shape, lengths if type(lengths) is tuple else as_ints(lengths)
    if not last or shape[-len(last) :] != last:
        kind = ValueError if len(shape) < len(last) and not centred else RuntimeError
        raise error(kind, f"normalized_shape must be one or more of the last lengths of {shape}, not {last}")
    _require_shapes(last, input, weight, bias)
    if len(last) == 1:
        gain, offset = 1 if weight is None else weight, 0 if bias is None else bias
        if type(eps) is float or isinstance(eps := _as_eps(eps, input), float):
            return ops.layer_norm(input, gain, offset, eps, centred)
        result: Array = run_composed("layer_norm", (input, gain, offset, eps, centred))
        return result
    count = math.prod(last)
    weight, bias = (None if x is None else ops.reshape(x, count) for x in (weight, bias))
    rows = ops.reshape(input, (*shape[: -len(last)], count))
    return ops.reshape(_by_last_axes(rows, count, weight, bias, eps, centred), shape)


@cast_as("float32 on GPUs")
def layer_norm(
    input: Array,
    normalized_shape: Lengths,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float | Array = 1e-5,
) -> Array:
    """Standardise over the last axes, whose lengths are `normalized_shape`, then scale and shift each element."""
    return narrowed(_by_last_axes(input, normalized_shape, weight, bias, eps, True), input)


@cast_as("float32 on GPUs")
def rms_norm(
    input: Array, normalized_shape: Lengths, weight: Array | None = None, eps: float | Array | None = None
) -> Array:
    """Return `input / sqrt(mean(input**2) + eps) * weight`, with the mean over the last axes.

    `eps` defaults to the machine epsilon of the input, or of float32 for half precision.
    """
    if eps is None:
        eps = 2.0**-23 if computed_as(input.dtype, input.device) is float32 else 2.0**-52
    result = _by_last_axes(input, normalized_shape, weight, None, eps, False)
    return adapt(result, input.dtype, None, None) if input.dtype.kind == "f" else result
