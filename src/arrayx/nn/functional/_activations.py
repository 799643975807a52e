"""Activations. At a kink the gradient is PyTorch's. With `inplace`, the input is written and returned."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.casting import cast_as
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import detach, is_differentiated
from arrayx._ffi import exchange
from arrayx._operands.arguments import along, require_choice, resolve_axis
from arrayx._operands.constant_settings import constant
from arrayx._transforms.tape import TAPE, leaf_of
from arrayx.nn.functional._precision import narrowed, widened
from arrayx.nn.functional._settings import fails, is_exactly, setting

if TYPE_CHECKING:
    from arrayx._base.typing import Array, DTypeLike

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _is_alone_on_the_tape(x: Array) -> bool:
    """Return whether `x` is a result that nothing but the tape's own inner array shares memory with."""
    is_alone = (
        x._is_root and x._sharers == 2 and not (x._is_foreign or x._read_only or (x._block and x._block.is_shared))
    )
    return is_alone and TAPE.owns(x) and leaf_of(x) is None


def written(input: Array, result: Array) -> Array:
    """Store the result of a function that was called with `inplace`."""
    if result.dtype.kind != input.dtype.kind:
        raise error(TypeError, f"inplace=True cannot store the {result.dtype} result in an array of {input.dtype}")
    is_alike = result.dtype is input.dtype and result._strides == input._strides
    if _is_alone_on_the_tape(input) and TAPE.owns(result) and result._is_root and is_alike:
        exchange(input, result)  # no one can tell it from a write, which would leave the tape holding two copies
    else:
        ops.assign(input, result)
    return input


def _finished(input: Array, result: Array, inplace: bool) -> Array:
    return written(input, result) if inplace else narrowed(result, input)


def _like(name: str, value: float | Array, x: Array) -> Array | float:
    """Return a setting that leaves the dtype of `x` as it is, even if that is an integer."""
    if x.dtype.kind not in "iu":
        return setting(name, value, x)
    return value if type(value) is int else int(constant(f"{name}, for an integer input,", value))


def relu(input: Array, inplace: bool = False) -> Array:
    """Return `max(input, 0)`."""
    result = ops.relu(input)
    return written(input, result) if inplace else result


def leaky_relu(input: Array, negative_slope: float | Array = 0.01, inplace: bool = False) -> Array:
    """Return `input` where it is positive, and `negative_slope * input` elsewhere."""
    x = widened(input)
    return _finished(input, ops.leaky_relu(x, setting("negative_slope", negative_slope, x)), inplace)


@cast_as("half")
def prelu(input: Array, weight: Array) -> Array:
    """Return `leaky_relu` with the slopes in `weight`: one, or one for each channel along axis 1."""
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.size not in (1, channels):
        raise error(ValueError, f"shape {input.shape} needs 1 or {channels} slopes, not shape {weight.shape}")
    return ops.leaky_relu(input, ops.reshape(weight, () if weight.size == 1 else (channels, *[1] * (input.ndim - 2))))


def threshold(input: Array, threshold: float | Array, value: float | Array, inplace: bool = False) -> Array:
    """Return `input` where it exceeds `threshold`, and `value` elsewhere."""
    is_low = input <= setting("threshold", threshold, input)
    return _finished(input, ops.where(is_low, _like("value", value, input), input), inplace)


def hardtanh(input: Array, min_val: float | Array = -1.0, max_val: float | Array = 1.0, inplace: bool = False) -> Array:
    """Return `input` clipped to a range. Unlike that of `clip`, its gradient is 0 at the ends."""
    x, low, high = detach(input), _like("min_val", min_val, input), _like("max_val", max_val, input)
    if fails(low <= high):
        raise error(ValueError, f"min_val must not exceed max_val, and they are {min_val} and {max_val}")
    result = ops.clamp(x, low, high)
    if is_differentiated(input):
        result = ops.where((x <= low) | (x >= high), result, input)
    return _finished(input, result, inplace)


def relu6(input: Array, inplace: bool = False) -> Array:
    """Return `input` clipped to the range from 0 to 6."""
    return hardtanh(input, 0.0, 6.0, inplace)


def hardsigmoid(input: Array, inplace: bool = False) -> Array:
    """Return `input / 6 + 1 / 2`, clipped to the range from 0 to 1."""
    return _finished(input, (hardtanh(widened(input), -3.0, 3.0) + 3) / 6, inplace)


def hardswish(input: Array, inplace: bool = False) -> Array:
    """Return `input * hardsigmoid(input)`."""
    x = widened(input)
    return _finished(input, x * hardsigmoid(x), inplace)


def _tail_of(x: Array, alpha: Array | float) -> Array:
    """Return `x`, with 0 in place of what could overflow into the derivative of `alpha`."""
    return x if type(alpha) is float else ops.where(x > 0, 0, x)


def elu(input: Array, alpha: float | Array = 1.0, inplace: bool = False) -> Array:
    """Return `input` where it is positive, and `alpha * expm1(input)` elsewhere."""
    x = widened(input)
    alpha = setting("alpha", alpha, x)
    tail = ops.expm1(_tail_of(x, alpha))
    return _finished(input, ops.where(x > 0, x, tail if is_exactly(alpha, 1) else tail * alpha), inplace)


def selu(input: Array, inplace: bool = False) -> Array:
    """Return `elu`, with the constants that keep a mean of 0 and a variance of 1."""
    return _finished(input, elu(widened(input), _SELU_ALPHA) * _SELU_SCALE, inplace)


def celu(input: Array, alpha: float | Array = 1.0, inplace: bool = False) -> Array:
    """Return `input` where it is positive, and `alpha * expm1(input / alpha)` elsewhere."""
    x = widened(input)
    if fails((alpha := setting("alpha", alpha, x)) != 0):
        raise error(ValueError, "alpha must not be 0; use relu()")
    return _finished(input, ops.where(x > 0, x, ops.expm1(_tail_of(x, alpha) / alpha) * alpha), inplace)


def gelu(input: Array, approximate: str = "none") -> Array:
    """Return `input` times the normal distribution function of it, or with "tanh" the usual approximation."""
    if approximate == "none":
        return ops.gelu(input)
    require_choice("approximate", approximate, ("none", "tanh"))
    return ops.gelu_tanh(input)


def silu(input: Array, inplace: bool = False) -> Array:
    """Return `input * sigmoid(input)`."""
    return written(input, ops.silu(input)) if inplace else ops.silu(input)


def mish(input: Array, inplace: bool = False) -> Array:
    """Return `input * tanh(softplus(input))`."""
    x = widened(input)
    return _finished(input, x * ops.tanh(ops.logaddexp(x, 0)), inplace)


def sigmoid(input: Array) -> Array:
    """Return `1 / (1 + exp(-input))`."""
    return ops.sigmoid(input)


def logsigmoid(input: Array) -> Array:
    """Return `log(sigmoid(input))`, without underflow."""
    return narrowed(-ops.logaddexp(-widened(input), 0), input)


def tanh(input: Array) -> Array:
    """Return the hyperbolic tangent."""
    return ops.tanh(input)


@cast_as("float32 on GPUs")
def softplus(input: Array, beta: float | Array = 1.0, threshold: float | Array = 20.0) -> Array:
    """Return `log(1 + exp(beta * input)) / beta`, or `input` itself where `beta * input` exceeds `threshold`."""
    x = widened(input)
    beta, threshold = setting("beta", beta, x), setting("threshold", threshold, x)
    scaled = x if is_exactly(beta, 1) else x * beta
    curve = ops.logaddexp(scaled, 0)
    return narrowed(ops.where(scaled > threshold, x, curve if is_exactly(beta, 1) else curve / beta), input)


def softsign(input: Array) -> Array:
    """Return `input / (1 + abs(input))`."""
    x = widened(input)
    return narrowed(x / (1 + ops.abs(x)), input)


def tanhshrink(input: Array) -> Array:
    """Return `input - tanh(input)`."""
    x = widened(input)
    return narrowed(x - ops.tanh(x), input)


def softshrink(input: Array, lambd: float | Array = 0.5) -> Array:
    """Return `input` moved towards 0 by `lambd`, and no further than 0."""
    x = widened(input)
    if fails((lambd := setting("lambd", lambd, x)) >= 0):
        raise error(ValueError, f"lambd must not be negative, and is {lambd}")
    return narrowed(x - ops.clamp(x, -lambd, lambd), input)


def hardshrink(input: Array, lambd: float | Array = 0.5) -> Array:
    """Return `input` where its magnitude exceeds `lambd`, and 0 elsewhere."""
    return ops.where(ops.abs(detach(input)) <= lambd, 0, input)


def glu(input: Array, dim: int = -1) -> Array:
    """Return `a * sigmoid(b)`, where `a` and `b` are the halves of `input` along `dim`."""
    if input.ndim == 0:
        raise error(RuntimeError, "a 0-d array has no axis to halve")
    x, axis = widened(input), resolve_axis(dim, input.ndim)
    half, odd = divmod(x.shape[axis], 2)
    if odd:
        raise error(ValueError, f"axis {dim} of shape {x.shape} must have an even length")
    return narrowed(along(x, axis, slice(half)) * ops.sigmoid(along(x, axis, slice(half, None))), input)


def _softmax(x: Array, dim: int | None, stacklevel: int, dtype: DTypeLike | None, log: bool) -> Array:
    if dim is None:
        dim = 0 if x.ndim in (0, 1, 3) else 1
        listeners.on_warning()
        warnings.warn(f"no dim was given, so axis {dim} is used; pass dim={dim}", stacklevel=stacklevel)
    if dtype is not None:
        x = x.astype(dtype, copy=False)
    return ops.softmax(x, dim, log) if x.ndim else ops.reshape(ops.softmax(ops.reshape(x, 1), dim, log), ())


def softmax(input: Array, dim: int | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None) -> Array:
    """Return `exp(input)`, scaled to sum to 1 along `dim`. The input is first cast to `dtype`, if that is given."""
    return _softmax(input, dim, _stacklevel, dtype, False)


def softmin(input: Array, dim: int | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None) -> Array:
    """Return `softmax(-input)`."""
    return _softmax(-input, dim, _stacklevel, dtype, False)


def log_softmax(input: Array, dim: int | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None) -> Array:
    """Return `log(softmax(input))`, without underflow."""
    return _softmax(input, dim, _stacklevel, dtype, True)
