"""Activations as modules."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from arrayx._base.errors import error
from arrayx.nn import functional
from arrayx.nn._module import Module, Shown, new_parameter
from arrayx.nn.init import constant_

if TYPE_CHECKING:
    from arrayx._base.typing import Array, DeviceLike, DTypeLike


class _InPlace(Module):
    _shown: ClassVar[Shown] = (("inplace", False),)

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace


class _AlongAxis(Module):
    _shown = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim


class ReLU(_InPlace):
    """Applies `functional.relu`."""

    def forward(self, input: Array) -> Array:
        return functional.relu(input, self.inplace)


class SELU(_InPlace):
    """Applies `functional.selu`."""

    def forward(self, input: Array) -> Array:
        return functional.selu(input, self.inplace)


class SiLU(_InPlace):
    """Applies `functional.silu`."""

    def forward(self, input: Array) -> Array:
        return functional.silu(input, self.inplace)


class Mish(_InPlace):
    """Applies `functional.mish`."""

    def forward(self, input: Array) -> Array:
        return functional.mish(input, self.inplace)


class Hardsigmoid(_InPlace):
    """Applies `functional.hardsigmoid`."""

    _shown = ()

    def forward(self, input: Array) -> Array:
        return functional.hardsigmoid(input, self.inplace)


class Hardswish(_InPlace):
    """Applies `functional.hardswish`."""

    _shown = ()

    def forward(self, input: Array) -> Array:
        return functional.hardswish(input, self.inplace)


class LeakyReLU(_InPlace):
    """Applies `functional.leaky_relu`."""

    _shown = ("negative_slope", ("inplace", False))

    def __init__(self, negative_slope: float | Array = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    def forward(self, input: Array) -> Array:
        return functional.leaky_relu(input, self.negative_slope, self.inplace)


class ELU(_InPlace):
    """Applies `functional.elu`."""

    _shown = ("alpha", ("inplace", False))

    def __init__(self, alpha: float | Array = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, input: Array) -> Array:
        return functional.elu(input, self.alpha, self.inplace)


class CELU(_InPlace):
    """Applies `functional.celu`."""

    _shown = ("alpha", ("inplace", False))

    def __init__(self, alpha: float | Array = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, input: Array) -> Array:
        return functional.celu(input, self.alpha, self.inplace)


class Threshold(_InPlace):
    """Applies `functional.threshold`."""

    _shown = ("threshold", "value", ("inplace", False))

    def __init__(self, threshold: float | Array, value: float | Array, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.threshold, self.value = threshold, value

    def forward(self, input: Array) -> Array:
        return functional.threshold(input, self.threshold, self.value, self.inplace)


class Hardtanh(_InPlace):
    """Applies `functional.hardtanh`. `min_value` and `max_value` are older names of the bounds."""

    _shown: ClassVar[Shown] = ("min_val", "max_val", ("inplace", False))

    def __init__(
        self,
        min_val: float | Array = -1.0,
        max_val: float | Array = 1.0,
        inplace: bool = False,
        min_value: float | None = None,
        max_value: float | None = None,
    ) -> None:
        super().__init__(inplace)
        self.min_val = min_val if min_value is None else min_value
        self.max_val = max_val if max_value is None else max_value
        if self.min_val >= self.max_val:
            raise error(
                AssertionError, f"min_val must be under max_val, and they are {self.min_val} and {self.max_val}"
            )

    def forward(self, input: Array) -> Array:
        return functional.hardtanh(input, self.min_val, self.max_val, self.inplace)


class ReLU6(Hardtanh):
    """Applies `functional.relu6`."""

    _shown = (("inplace", False),)

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(0.0, 6.0, inplace)


class PReLU(Module):
    """Applies `functional.prelu`, and learns its slopes."""

    _shown = ("num_parameters",)

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = new_parameter(num_parameters, device, dtype)
        self.reset_parameters()

    def forward(self, input: Array) -> Array:
        return functional.prelu(input, self.weight)

    def reset_parameters(self) -> None:
        """Set every slope to `init`."""
        constant_(self.weight, self.init)


class GELU(Module):
    """Applies `functional.gelu`."""

    _shown = ("approximate={approximate!r}",)

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Array) -> Array:
        return functional.gelu(input, self.approximate)


class Sigmoid(Module):
    """Applies `functional.sigmoid`."""

    def forward(self, input: Array) -> Array:
        return functional.sigmoid(input)


class LogSigmoid(Module):
    """Applies `functional.logsigmoid`."""

    def forward(self, input: Array) -> Array:
        return functional.logsigmoid(input)


class Tanh(Module):
    """Applies `functional.tanh`."""

    def forward(self, input: Array) -> Array:
        return functional.tanh(input)


class Softsign(Module):
    """Applies `functional.softsign`."""

    def forward(self, input: Array) -> Array:
        return functional.softsign(input)


class Tanhshrink(Module):
    """Applies `functional.tanhshrink`."""

    def forward(self, input: Array) -> Array:
        return functional.tanhshrink(input)


class Softplus(Module):
    """Applies `functional.softplus`."""

    _shown = ("beta", "threshold")

    def __init__(self, beta: float | Array = 1.0, threshold: float | Array = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Array) -> Array:
        return functional.softplus(input, self.beta, self.threshold)


class _Shrink(Module):
    _shown = ("{lambd}",)

    def __init__(self, lambd: float | Array = 0.5) -> None:
        super().__init__()
        self.lambd = lambd


class Softshrink(_Shrink):
    """Applies `functional.softshrink`."""

    def forward(self, input: Array) -> Array:
        return functional.softshrink(input, self.lambd)


class Hardshrink(_Shrink):
    """Applies `functional.hardshrink`."""

    def forward(self, input: Array) -> Array:
        return functional.hardshrink(input, self.lambd)


class GLU(Module):
    """Applies `functional.glu`."""

    _shown = ("dim",)

    def __init__(self, dim: int = -1) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Array) -> Array:
        return functional.glu(input, self.dim)


class Softmax(_AlongAxis):
    """Applies `functional.softmax`."""

    def forward(self, input: Array) -> Array:
        return functional.softmax(input, self.dim, _stacklevel=5)


class Softmin(_AlongAxis):
    """Applies `functional.softmin`."""

    def forward(self, input: Array) -> Array:
        return functional.softmin(input, self.dim, _stacklevel=5)


class LogSoftmax(_AlongAxis):
    """Applies `functional.log_softmax`."""

    def forward(self, input: Array) -> Array:
        return functional.log_softmax(input, self.dim, _stacklevel=5)
