"""Fourier transforms. A complex number is a last axis of two reals."""

from __future__ import annotations

from typing import Any

from arrayx import fft, ops
from arrayx import numpy as np
from arrayx._dtypes import float64, supported_on
from arrayx._numpy.windows import unfold
from arrayx.onnx._operators import number, operator


def _joined(x: Any) -> Any:
    """It is in double precision where there is that, as a term's error follows the size of the largest."""
    x = np.asarray(x, supported_on(float64, x.device))
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + x[..., 1] * 1j


def _parted(z: Any, dtype: Any) -> Any:
    return np.asarray(ops.view_as_real(z) if z.dtype.kind == "c" else z[..., None], dtype)


@operator("DFT", reads="length axis")
def _transform(x: Any, length: Any = None, axis: Any = None, *, inverse: int = 0, onesided: int = 0, opset: int) -> Any:
    axis = (1 if opset < 20 else -2) if axis is None else number(axis)
    function = (fft.irfft if inverse else fft.rfft) if onesided else fft.ifft if inverse else fft.fft
    return _parted(function(_joined(x), n=number(length), axis=axis % x.ndim), x.dtype)


@operator("STFT", reads="step length")
def _short_transforms(x: Any, step: Any, window: Any = None, length: Any = None, *, onesided: int = 1) -> Any:
    frames = unfold(_joined(x), 1, number(length) or (x.shape[1] if window is None else len(window)), number(step))
    return _parted((fft.rfft if onesided else fft.fft)(frames if window is None else frames * window), x.dtype)
