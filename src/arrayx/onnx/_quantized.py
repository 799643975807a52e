"""The operators on quantized integers. Their sums of products are exact."""

from __future__ import annotations

from typing import Any

from arrayx import numpy as np
from arrayx import ops
from arrayx._dtypes import float32, uint8
from arrayx._rules.inference import integer_product
from arrayx.nn.functional._precision import widened
from arrayx.onnx._images import convolve
from arrayx.onnx._operators import operator


def _spread(setting: Any, x: Any, axis: int, block_size: int = 0) -> Any:
    """Return a scale or a zero that is given for all, for each line or for each block, so that it broadcasts."""
    if setting is None or (setting.size == 1 and not block_size):
        return 0 if setting is None else setting.reshape(())
    if block_size:
        return np.take(setting, np.arange(x.shape[axis]) // block_size, axis)
    return setting.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def _saturated(x: Any, zero: Any, dtype: Any) -> Any:
    limits = np.iinfo(dtype)
    return ops.cast(np.clip(widened(np.round(x)) + zero, limits.min, limits.max), dtype)


@operator("QuantizeLinear")
def _quantize(
    x: Any, scale: Any, zero: Any = None, *, axis: int = 1, block_size: int = 0, output_dtype: Any = None,
    precision: Any = None, saturate: int = 1,
) -> Any:  # fmt: skip
    dtype = precision or scale.dtype
    ratios = np.asarray(x, dtype) / np.asarray(_spread(scale, x, axis, block_size), dtype)
    return _saturated(
        ratios, _spread(zero, x, axis, block_size), (output_dtype or uint8) if zero is None else zero.dtype
    )


@operator("DequantizeLinear")
def _dequantize(
    x: Any, scale: Any, zero: Any = None, *, axis: int = 1, block_size: int = 0, output_dtype: Any = None
) -> Any:
    centred = ops.cast(ops.cast(x, "int32") - _spread(zero, x, axis, block_size), float32)
    return np.asarray(centred * _spread(scale, x, axis, block_size), output_dtype or scale.dtype)


@operator("DynamicQuantizeLinear")
def _quantize_by_range(x: Any) -> tuple[Any, ...]:
    low, high = ops.minimum(ops.min(x), 0), ops.maximum(ops.max(x), 0)
    scale = ops.where(high == low, 1, (high - low) / 255)
    zero = _saturated(-low / scale, 0, uint8)
    return _saturated(x / scale, zero, uint8), scale, zero


def _of_rows(setting: Any, a: Any) -> Any:
    return setting if setting is not None and setting.ndim > 1 else _spread(setting, a, -2)


@operator("MatMulInteger")
def _integer_product(a: Any, b: Any, a_zero: Any = None, b_zero: Any = None) -> Any:
    if b.ndim == 2 and (a_zero is None or a_zero.size == 1) and (b_zero is None or b_zero.ndim < 2):
        zeros = (0 if each is None else each.reshape(()) if each.size == 1 else each for each in (a_zero, b_zero))
        return ops.integer_linear(a, b.T, *zeros)
    a, b = ops.cast(a, float32) - _of_rows(a_zero, a), ops.cast(b, float32) - (0 if b_zero is None else b_zero)
    return integer_product(a, b)


@operator("QLinearMatMul")
def _quantized_product(
    a: Any, a_scale: Any, a_zero: Any, b: Any, b_scale: Any, b_zero: Any, scale: Any, zero: Any
) -> Any:
    factor = np.asarray(_of_rows(a_scale, a), float32) * b_scale / scale.reshape(())
    return _saturated(ops.cast(_integer_product(a, b, a_zero, b_zero), float32) * factor, zero.reshape(()), zero.dtype)


@operator("ConvInteger")
def _integer_convolution(x: Any, weight: Any, x_zero: Any = None, weight_zero: Any = None, **geometry: Any) -> Any:
    centred = (
        ops.cast(x, "float64") - _spread(x_zero, x, 1),
        ops.cast(weight, "float64") - _spread(weight_zero, weight, 0),
    )
    return ops.cast(convolve(*centred, **geometry), "int32")


@operator("QLinearConv")
def _quantized_convolution(
    x: Any, x_scale: Any, x_zero: Any, weight: Any, weight_scale: Any, weight_zero: Any, scale: Any, zero: Any,
    bias: Any = None, **geometry: Any,
) -> Any:  # fmt: skip
    sums = _integer_convolution(x, weight, x_zero, weight_zero, **geometry)
    factor = x_scale.reshape(()) * _spread(weight_scale, sums, 1) / scale.reshape(())
    return _saturated(ops.cast(sums + _spread(bias, sums, 1), float32) * factor, zero.reshape(()), zero.dtype)
