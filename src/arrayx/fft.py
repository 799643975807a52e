"""Discrete Fourier transforms of any length, in O(n log n).

`n` and `s` cut or zero-pad the input. `norm` says which direction is divided by the length: `"backward"`,
`"forward"`, or `"ortho"` for both by its square root.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import as_dtype, computed_as, float64, get_default_dtype, promote, supported_on
from arrayx._numpy.results import deliver
from arrayx._operands.arguments import as_int, as_ints, require_choice, resolve_axis
from arrayx._operands.conversion import asarray
from arrayx._standard.manipulation import roll
from arrayx.devices import as_device

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array, DeviceLike, DTypeLike

    _Row = Callable[[Array, int, int, bool, float], Array]

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]


def _transform(row: _Row, x: Array, n: int | None, axis: int, norm: str | None, *, inverse: bool) -> Array:
    require_choice("norm", norm, ("backward", "ortho", "forward", None))
    x = asarray(x)
    axis = resolve_axis(axis, x.ndim)
    length = as_int(n) if n is not None else 2 * (x.shape[axis] - 1) if row is ops.fft_c2r else x.shape[axis]
    if length < 1:
        raise error(ValueError, f"a transform needs at least 1 point, not {length}; the input has shape {x.shape}")
    scale = 1 / math.sqrt(length) if norm == "ortho" else 1 / length if inverse != (norm == "forward") else 1.0
    return row(x, length, axis, inverse, scale)


def _lengths_and_axes(x: Array, s: Sequence[int] | None, axes: Sequence[int] | None) -> list[tuple[int | None, int]]:
    lengths = None if s is None else as_ints(s)
    given = range(-(x.ndim if lengths is None else len(lengths)), 0) if axes is None else as_ints(axes)
    resolved = [resolve_axis(axis, x.ndim) for axis in given]
    if lengths is None:
        return [(None, axis) for axis in resolved]
    if len(lengths) != len(resolved):
        raise error(ValueError, f"s {lengths} and axes {tuple(given)} must have the same length")
    return [(x.shape[axis] if n == -1 else n, axis) for n, axis in zip(lengths, resolved, strict=True)]


def _complex_transforms(x: Array, steps: list[tuple[int | None, int]], norm: str, *, inverse: bool) -> Array:
    for n, axis in reversed(steps):
        x = _transform(ops.fft_c2c, x, n, axis, norm, inverse=inverse)
    return x


def _complex_fftn(x: Array, s: Sequence[int] | None, axes: Sequence[int] | None, norm: str, inverse: bool) -> Array:
    x = asarray(x)
    if steps := _lengths_and_axes(x, s, axes):
        return _complex_transforms(x, steps, norm, inverse=inverse)
    return ops.cast(x, promote(computed_as(x.dtype, x.device), 1j))


def _real_steps(x: Array, s: Sequence[int] | None, axes: Sequence[int] | None) -> list[tuple[int | None, int]]:
    if steps := _lengths_and_axes(x, s, axes):
        return steps
    raise error(ValueError, f"a real transform needs at least one axis; the input has shape {x.shape}")


def fft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """Return the transform along an axis."""
    return _transform(ops.fft_c2c, x, n, axis, norm, inverse=False)


def ifft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """Return the inverse of `fft`."""
    return _transform(ops.fft_c2c, x, n, axis, norm, inverse=True)


def rfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """Return the first `n // 2 + 1` terms of the transform of real data. The others are their conjugates."""
    return _transform(ops.fft_r2c, x, n, axis, norm, inverse=False)


def irfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """Return the `n` real points whose `rfft` is `x`. By default `n` is even."""
    return _transform(ops.fft_c2r, x, n, axis, norm, inverse=True)


def hfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """Return the real transform of `n` points with Hermitian symmetry, given the first `n // 2 + 1`."""
    return _transform(ops.fft_c2r, x, n, axis, norm, inverse=False)


def ihfft(x: Array, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """Return the inverse of `hfft`."""
    return _transform(ops.fft_r2c, x, n, axis, norm, inverse=True)


def fftn(
    x: Array, /, *, s: Sequence[int] | None = None, axes: Sequence[int] | None = None, norm: str = "backward"
) -> Array:
    """Return the transform along several axes, or along all."""
    return _complex_fftn(x, s, axes, norm, False)


def ifftn(
    x: Array, /, *, s: Sequence[int] | None = None, axes: Sequence[int] | None = None, norm: str = "backward"
) -> Array:
    """Return the inverse of `fftn`."""
    return _complex_fftn(x, s, axes, norm, True)


def rfftn(
    x: Array, /, *, s: Sequence[int] | None = None, axes: Sequence[int] | None = None, norm: str = "backward"
) -> Array:
    """Return `rfft` along the last of the axes, and then `fft` along the others."""
    x = asarray(x)
    *others, (n, axis) = _real_steps(x, s, axes)
    return _complex_transforms(rfft(x, n=n, axis=axis, norm=norm), others, norm, inverse=False)


def irfftn(
    x: Array, /, *, s: Sequence[int] | None = None, axes: Sequence[int] | None = None, norm: str = "backward"
) -> Array:
    """Return the inverse of `rfftn`."""
    x = asarray(x)
    *others, (n, axis) = _real_steps(x, s, axes)
    return irfft(_complex_transforms(x, others, norm, inverse=True), n=n, axis=axis, norm=norm)


def fft2(
    a: Array,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return `fftn` over the last two axes, with NumPy's arguments."""
    return deliver(fftn(a, s=s, axes=axes, norm="backward" if norm is None else norm), out)


def ifft2(
    a: Array,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return `ifftn` over the last two axes, with NumPy's arguments."""
    return deliver(ifftn(a, s=s, axes=axes, norm="backward" if norm is None else norm), out)


def rfft2(
    a: Array,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return `rfftn` over the last two axes, with NumPy's arguments."""
    return deliver(rfftn(a, s=s, axes=axes, norm="backward" if norm is None else norm), out)


def irfft2(
    a: Array,
    s: Sequence[int] | None = None,
    axes: Sequence[int] = (-2, -1),
    norm: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return `irfftn` over the last two axes, with NumPy's arguments."""
    return deliver(irfftn(a, s=s, axes=axes, norm="backward" if norm is None else norm), out)


def _frequencies(first: int, stop: int, n: int, d: float, dtype: DTypeLike | None, device: DeviceLike | None) -> Array:
    dtype = supported_on(get_default_dtype(), as_device(device)) if dtype is None else as_dtype(dtype)
    if dtype.kind != "f":
        raise error(ValueError, f"dtype must be real floating, not {dtype}")
    if n < 1:
        raise error(ValueError, f"n must be at least 1, not {n}")
    if d == 0:
        raise error(ZeroDivisionError, "the spacing d must not be zero")
    return asarray(
        ops.arange(first, stop, dtype=supported_on(float64, as_device(device)), device=device) * (1 / (n * d)),
        dtype=dtype,
    )


def fftfreq(n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """Return the frequency of each term of `fft`, for `n` samples that are `d` apart."""
    n = as_int(n)
    return ifftshift(_frequencies(-(n // 2), (n + 1) // 2, n, d, dtype, device))


def rfftfreq(n: int, /, *, d: float = 1.0, dtype: DTypeLike | None = None, device: DeviceLike | None = None) -> Array:
    """Return the frequency of each term of `rfft`, for `n` samples that are `d` apart."""
    n = as_int(n)
    return _frequencies(0, n // 2 + 1, n, d, dtype, device)


def _shift(x: Array, axes: int | Sequence[int] | None, direction: int) -> Array:
    x = asarray(x)
    chosen = range(x.ndim) if axes is None else [resolve_axis(axis, x.ndim) for axis in as_ints(axes)]
    return roll(x, [direction * (x.shape[axis] // 2) for axis in chosen], axis=chosen)


def fftshift(x: Array, /, *, axes: int | Sequence[int] | None = None) -> Array:
    """Return a copy with the zero frequency moved to the middle of the given axes, or of all."""
    return _shift(x, axes, 1)


def ifftshift(x: Array, /, *, axes: int | Sequence[int] | None = None) -> Array:
    """Return the inverse of `fftshift`."""
    return _shift(x, axes, -1)
