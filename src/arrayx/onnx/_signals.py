"""Fourier transforms. A complex number is a last axis of two reals."""

from __future__ import annotations

from typing import Any

from arrayx import fft, ops
from arrayx import numpy as np
from arrayx._dtypes import computed_as
from arrayx._numpy.windows import unfold
from arrayx.onnx._operators import number, operator


def _joined(x: Any) -> Any:
    x = np.asarray(x, computed_as(x.dtype))
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + x[..., 1] * 1j


def _parted(z: Any, dtype: Any) -> Any:
    return np.asarray(ops.view_as_real(z) if z.dtype.kind == "c" else z[..., None], dtype)


def _spectrum(x: Any, n: int | None = None, axis: int = -1) -> Any:
    """Half of a real signal's terms are the conjugates of the others."""
    if x.dtype.kind == "c":
        return fft.fft(x, n=n, axis=axis)
    half, n = fft.rfft(x, n=n, axis=axis), n or x.shape[axis]
    mirrored = half[(slice(None),) * (axis % x.ndim) + (slice((n - 1) // 2, 0, -1),)]
    return ops.concat((half, ops.conj(mirrored)), axis=axis)


@operator("DFT", reads="length axis")
def _transform(x: Any, length: Any = None, axis: Any = None, *, inverse: int = 0, onesided: int = 0, opset: int) -> Any:
    axis = (1 if opset < 20 else -2) if axis is None else number(axis)
    function: Any = (fft.irfft if inverse else fft.rfft) if onesided else fft.ifft if inverse else _spectrum
    return _parted(function(_joined(x), n=number(length), axis=axis % x.ndim), x.dtype)


@operator("STFT", reads="step length")
def _short_transforms(x: Any, step: Any, window: Any = None, length: Any = None, *, onesided: int = 1) -> Any:
    frames = unfold(_joined(x), 1, number(length) or (x.shape[1] if window is None else len(window)), number(step))
    return _parted((fft.rfft if onesided else _spectrum)(frames if window is None else frames * window), x.dtype)
