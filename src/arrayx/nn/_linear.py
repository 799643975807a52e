"""Fully connected layers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx.nn import init
from arrayx.nn._module import Module, new_parameter
from arrayx.nn.functional._linear import bilinear, linear

if TYPE_CHECKING:
    from arrayx._base.typing import Array, DeviceLike, DTypeLike
    from arrayx.nn._parameter import Parameter


class _Affine(Module):
    bias: Parameter | None

    def __init__(self, shape: tuple[int, ...], bias: bool, device: DeviceLike | None, dtype: DTypeLike | None) -> None:
        super().__init__()
        self.weight = new_parameter(shape, device, dtype)
        self.register_parameter("bias", new_parameter(shape[0], device, dtype) if bias else None)

    def reset_parameters(self) -> None:
        """Draw the parameters afresh, uniformly within one over the root of the number of input features."""
        bound = 1 / math.sqrt(self.weight.shape[1] or math.inf)
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)


class Linear(_Affine):
    """Computes `input @ weight.T + bias` on the last axis."""

    _shown = ("in_features", "out_features", "bias")

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__((out_features, in_features), bias, device, dtype)
        self.in_features, self.out_features = in_features, out_features
        self.reset_parameters()

    def forward(self, input: Array) -> Array:
        return linear(input, self.weight, self.bias)

    def _quantizable_weights(self) -> dict[str, bool]:
        return {"weight": False}


class Bilinear(_Affine):
    """Computes `input1 @ weight[k] @ input2 + bias[k]` for each output feature `k`."""

    _shown = ("in1_features", "in2_features", "out_features", "bias")

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__((out_features, in1_features, in2_features), bias, device, dtype)
        self.in1_features, self.in2_features, self.out_features = in1_features, in2_features, out_features
        self.reset_parameters()

    def forward(self, input1: Array, input2: Array) -> Array:
        return bilinear(input1, input2, self.weight, self.bias)
