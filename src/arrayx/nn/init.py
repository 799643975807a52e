"""Initial values for parameters. Each function fills its array without recording the write, and returns it.

`generator` is an `arrayx.random.Generator`; without one, the global generator draws. Nothing is drawn for `meta`.
An array among the other arguments counts as a constant, as under `no_grad`.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, TypeVar

from arrayx import linalg, ops, random
from arrayx._base.errors import error, shown
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import computed_as, float64, real_of, supported_on
from arrayx._operands.arguments import require_choice
from arrayx._operands.constant_settings import untracked
from arrayx._operands.conversion import is_array
from arrayx._standard.data_types import finfo
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx.random import Generator

__all__ = [
    "calculate_gain", "constant_", "dirac_", "eye_", "kaiming_normal_", "kaiming_uniform_", "normal_", "ones_",
    "orthogonal_", "sparse_", "trunc_normal_", "uniform_", "xavier_normal_", "xavier_uniform_", "zeros_",
]  # fmt: skip

_A = TypeVar("_A", bound="Array")

# In deviations: from this distance, and up to this width, an interval loses digits in the distribution function.
_FAR, _NARROW = 8.0, 0.01

_GAINS = {
    **dict.fromkeys(["linear", "sigmoid", *(f"conv{form}{n}d" for form in ("", "_transpose") for n in (1, 2, 3))], 1),
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor that keeps the variance through a nonlinearity. `param` is the slope of "leaky_relu"."""
    require_choice("nonlinearity", nonlinearity, (*_GAINS, "leaky_relu"))
    if nonlinearity in _GAINS:
        return _GAINS[nonlinearity]
    if isinstance(param, bool) or not isinstance(param, int | float | None):
        raise error(ValueError, f"the slope must be a number, not {shown(param)}")
    return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))


def _shape_of(tensor: Array, least: int = 0, most: float = math.inf) -> tuple[int, ...]:
    if not is_array(tensor):
        raise error(TypeError, f"expected an arrayx array to fill, not {type(tensor).__name__}")
    if not least <= tensor.ndim <= most:
        needed = least if least == most else f"at least {least}" if most == math.inf else f"{least} to {most}"
        raise error(ValueError, f"needs {needed} dimensions, not shape {tensor.shape}")
    return tensor.shape


def _draw(tensor: _A, generator: Generator | None, values: Callable[[Generator, dict[str, Any]], Array]) -> _A:
    """Fill with `values(generator, layout)`, where `layout` has the size, dtype and device to draw."""
    _shape_of(tensor)
    if not isinstance(generator, random.Generator | None):
        raise error(TypeError, f"generator must be an arrayx.random.Generator or None, not {type(generator).__name__}")
    if tensor.dtype.kind not in "fc":
        raise error(TypeError, f"only a floating array takes random values, not one of {tensor.dtype}")
    if tensor.device is not META and tensor.size:
        layout = {"size": tensor.shape, "dtype": real_of(computed_as(tensor.dtype)), "device": tensor.device}
        ops.assign(tensor.detach(), values(generator or random._global, layout))
    return tensor


def constant_(tensor: _A, val: float) -> _A:
    """Fill with one value."""
    _shape_of(tensor)
    tensor.detach()[...] = untracked(val)
    return tensor


def ones_(tensor: _A) -> _A:
    """Fill with ones."""
    return constant_(tensor, 1)


def zeros_(tensor: _A) -> _A:
    """Fill with zeros."""
    return constant_(tensor, 0)


def eye_(tensor: _A) -> _A:
    """Fill a matrix with the identity."""
    ops.assign(tensor.detach(), ops.eye(*_shape_of(tensor, 2, 2), dtype=tensor.dtype, device=tensor.device))
    return tensor


def dirac_(tensor: _A, groups: int = 1) -> _A:
    """Fill the weight of a convolution so that each group passes on as many of its channels as it can."""
    outputs, inputs, *window = _shape_of(tensor, 3, 5)
    if groups < 1 or outputs % groups:
        raise error(ValueError, f"{outputs} output channels do not divide into {groups} groups")
    if zeros_(tensor).size:
        identity = ops.eye(outputs // groups, inputs, dtype=tensor.dtype, device=tensor.device)
        tensor.detach()[(..., *(length // 2 for length in window))] = ops.concat([identity] * groups)
    return tensor


def uniform_(tensor: _A, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> _A:
    """Fill with values that are uniform from `a` to `b`. So are both parts of a complex value."""
    a, b = untracked(a), untracked(b)
    if not a <= b:
        raise error(ValueError, f"a must not exceed b, and they are {a} and {b}")

    def values(rng: Generator, layout: dict[str, Any]) -> Array:
        real = rng.uniform(a, b, **layout)
        return real + 1j * rng.uniform(a, b, **layout) if tensor.dtype.kind == "c" else real

    return _draw(tensor, generator, values)


def normal_(tensor: _A, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None) -> _A:
    """Fill with normal values."""
    mean, std = untracked(mean), untracked(std)
    if not std >= 0:
        raise error(ValueError, f"std must not be negative, and is {std}")

    def values(rng: Generator, layout: dict[str, Any]) -> Array:
        if tensor.dtype.kind != "c":
            return rng.normal(mean, std, **layout)
        return rng.normal(mean, std * 0.5**0.5, **layout) + 1j * rng.normal(0, std * 0.5**0.5, **layout)

    return _draw(tensor, generator, values)


def _by_inversion(uniform: Array, mean: float, std: float, a: float, b: float) -> Array:
    scale = -std if a > mean else std  # the distribution function is accurate in the lower tail, so mirror the upper
    low, high = sorted(math.erfc((mean - end) / scale / math.sqrt(2)) / 2 for end in (a, b))
    limits = finfo(uniform.dtype)
    return mean + scale * ops.ndtri(ops.clamp(low + (high - low) * uniform, limits.smallest_normal, 1 - limits.eps / 2))


def _by_rejection(uniform: Callable[[], Array], mean: float, std: float, near: float, far: float) -> Array:
    """At `d` deviations from the near end the density is `exp(-rate * d) * exp(-d**2 / 2)`. Draw from the first factor,
    and accept by the second, which is close to 1 in a far tail and in a narrow interval."""
    step = math.copysign(std, far - near)
    rate, width = (near - mean) / step, (far - near) / step

    def proposal() -> tuple[Array, Array]:
        if width <= _NARROW and not abs(rate) * width > 1e-16:
            values, depth = near + (far - near) * (u := uniform()), u * width
        else:
            depth = ops.log1p(uniform() * math.expm1(-rate * width)) / -rate
            values = near + depth * step
        return values, uniform() > ops.exp(depth * depth / -2)

    values, is_rejected = proposal()
    while holds_anywhere(is_rejected):
        fresh, is_rejected_again = proposal()
        values, is_rejected = ops.where(is_rejected, fresh, values), is_rejected & is_rejected_again
    return values


def _rounded_within(values: Array, dtype: DType, a: float, b: float) -> Array:
    """Round to the nearest value of a dtype that lies from `a` to `b`, if there is one."""
    rounded = ops.cast(values, dtype)
    if dtype is values.dtype:
        return rounded
    wide = ops.cast(rounded, values.dtype)
    if not holds_anywhere(is_outside := (wide < a) | (wide > b)):
        return rounded
    inner = ops.nextafter(rounded, ops.cast(ops.where(wide < a, math.inf, -math.inf), dtype))
    wide = ops.cast(inner, values.dtype)
    return ops.where(is_outside & (wide >= a) & (wide <= b) & ops.isfinite(rounded), inner, rounded)


def trunc_normal_(
    tensor: _A, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, generator: Generator | None = None
) -> _A:
    """Fill with normal values that lie between `a` and `b`. These bounds are not scaled by `std`."""
    mean, std, a, b = (float(untracked(x)) for x in (mean, std, a, b))
    if not (std > 0 and a <= b):
        raise error(ValueError, f"needs std > 0 and a <= b, not std={std}, a={a} and b={b}")

    def values(rng: Generator, layout: dict[str, Any]) -> Array:
        layout["dtype"] = supported_on(float64, tensor.device)
        if max(a - mean, mean - b) / std >= _FAR or (b - a) / std <= _NARROW:
            drawn = _by_rejection(lambda: rng.random(**layout), mean, std, *((b, a) if b < mean else (a, b)))
        else:
            drawn = _by_inversion(rng.random(**layout), mean, std, a, b)
        return _rounded_within(ops.clamp(drawn, a, b), real_of(tensor.dtype), a, b)

    return _draw(tensor, generator, values)


def _calculate_fan_in_and_fan_out(tensor: Array) -> tuple[int, int]:
    outputs, inputs, *window = _shape_of(tensor, 2)
    return inputs * math.prod(window), outputs * math.prod(window)


def _xavier_std(tensor: Array, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def xavier_uniform_(tensor: _A, gain: float = 1.0, generator: Generator | None = None) -> _A:
    """Fill with uniform values of variance `2 * gain**2 / (fan_in + fan_out)`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: _A, gain: float = 1.0, generator: Generator | None = None) -> _A:
    """Fill with normal values of variance `2 * gain**2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Array, slope: float, mode: str, nonlinearity: str) -> float:
    require_choice("mode", mode := str(mode).lower(), ("fan_in", "fan_out"))
    fan = _calculate_fan_in_and_fan_out(tensor)[mode == "fan_out"]
    return calculate_gain(nonlinearity, slope) / math.sqrt(max(fan, 1))


def kaiming_uniform_(
    tensor: _A, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", generator: Generator | None = None
) -> _A:
    """Fill with uniform values of variance `calculate_gain(nonlinearity, a)**2 / fan`."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: _A, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", generator: Generator | None = None
) -> _A:
    """Fill with normal values of variance `calculate_gain(nonlinearity, a)**2 / fan`."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: _A, gain: float = 1, generator: Generator | None = None) -> _A:
    """Fill with `gain` times a random matrix of orthonormal rows or columns. Axes after the first count as one."""
    rows, *rest = _shape_of(tensor, 2)
    columns = math.prod(rest)

    def values(rng: Generator, layout: dict[str, Any]) -> Array:
        layout["size"] = max(rows, columns), min(rows, columns)
        q, r = ops.qr(rng.standard_normal(**layout))
        signs = ops.copysign(1, linalg.diagonal(r))  # without these, some matrices would be likelier
        q = q * (untracked(gain) * signs)
        return ops.reshape(q.T if rows < columns else q, tensor.shape)

    return _draw(tensor, generator, values)


def sparse_(tensor: _A, sparsity: float, std: float = 0.01, generator: Generator | None = None) -> _A:
    """Fill a matrix with normal values, but for a fraction `sparsity` of each column, rounded up, which is zero."""
    zeros = math.ceil(untracked(sparsity) * _shape_of(tensor, 2, 2)[0])

    def values(rng: Generator, layout: dict[str, Any]) -> Array:
        return ops.where(ops.argsort(rng.random(**layout), axis=0) < zeros, 0, rng.normal(0, untracked(std), **layout))

    return _draw(tensor, generator, values)
