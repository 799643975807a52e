"""The norms."""

from __future__ import annotations

from typing import Any

from arrayx import numpy as np
from arrayx import ops
from arrayx.nn import functional as F
from arrayx.nn.functional._precision import widened
from arrayx.onnx._operators import define, operator
from arrayx.onnx._tensors import dtype_of

define(
    "InstanceNormalization", lambda x, scale, bias, *, epsilon=1e-5: F.group_norm(x, x.shape[1], scale, bias, epsilon)
)


@operator("BatchNormalization")
def _batch_norm(
    x: Any, scale: Any, bias: Any, mean: Any, variance: Any, *, epsilon: float = 1e-5, momentum: float = 0.9,
    training_mode: int = 0, spatial: int = 1,
) -> Any:  # fmt: skip
    if not spatial:
        raise ValueError("statistics for each element, as spatial=0 asks, are not supported")
    if not training_mode:
        return np.asarray(F.batch_norm(x, mean, variance, scale, bias, eps=epsilon), x.dtype)
    axes = (0, *range(2, x.ndim))
    pairs = (mean, ops.mean(x, axis=axes)), (variance, np.var(x, axes))
    running = [np.asarray(old * momentum + new * (1 - momentum), old.dtype) for old, new in pairs]
    return np.asarray(F.batch_norm(x, None, None, scale, bias, True, eps=epsilon), x.dtype), *running


@operator("LayerNormalization")
def _layer_norm(
    x: Any, scale: Any, bias: Any = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1, outputs: int
) -> Any:
    if all(each is None or each.shape == x.shape[axis:] for each in (scale, bias)):
        y = F.layer_norm(x, x.shape[axis:], scale, bias, epsilon)
    else:
        y = F.layer_norm(x, x.shape[axis:], eps=epsilon) * scale + (0 if bias is None else bias)
    if outputs == 1:
        return y
    wide, axes = np.asarray(x, dtype_of(stash_type)), tuple(range(axis % x.ndim, x.ndim))
    return y, ops.mean(wide, axis=axes, keepdims=True), ops.rsqrt(np.var(wide, axes, keepdims=True) + epsilon)


@operator("RMSNormalization")
def _rms_norm(x: Any, scale: Any, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Any:
    if (scale.shape, scale.dtype) == (x.shape[axis:], x.dtype):
        return F.rms_norm(x, scale.shape, scale, epsilon)
    return np.asarray(F.rms_norm(x, x.shape[axis:], None, epsilon), scale.dtype) * scale


@operator("GroupNormalization")
def _group_norm(
    x: Any, scale: Any, bias: Any, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1, opset: int
) -> Any:
    if opset < 21:  # which has one scale for each group
        scale, bias = (np.repeat(each, x.shape[1] // num_groups) for each in (scale, bias))
    return F.group_norm(x, num_groups, scale, bias, epsilon)


@operator("LRN")
def _response_norm(x: Any, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1) -> Any:
    wide = widened(x)
    squares = np.pad(wide * wide, [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    sums = sum(squares[:, start : start + x.shape[1]] for start in range(size))
    return np.asarray(wide / (sums * (alpha / size) + bias) ** beta, x.dtype)
