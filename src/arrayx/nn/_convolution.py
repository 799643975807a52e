"""Convolutions and their transposes as modules."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, ClassVar

from arrayx._base.errors import error
from arrayx._operands.arguments import as_ints, require_choice
from arrayx.nn import functional, init
from arrayx.nn._module import Module, new_parameter
from arrayx.nn.functional._convolution import margins, transposed_size
from arrayx.nn.functional._geometry import Lengths, Shape, has_batch, per_axis, spans

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array, DeviceLike, DTypeLike
    from arrayx.nn._parameter import Parameter


class _Kernels(Module):
    """What a convolution and its transpose share."""

    _ndim: ClassVar[int]
    _function: ClassVar[Callable[..., Array]]
    transposed: ClassVar[bool]
    bias: Parameter | None
    padding: str | Shape
    output_padding: Shape
    padding_mode: str

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Lengths,
        stride: Lengths,
        dilation: Lengths,
        groups: int,
        bias: bool,
        device: DeviceLike | None,
        dtype: DTypeLike | None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise error(
                ValueError, f"groups must be a positive divisor of {in_channels} and {out_channels}, not {groups}"
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_axis("kernel_size", kernel_size, self._ndim, 1)
        self.stride = per_axis("stride", stride, self._ndim, 1)
        self.dilation = per_axis("dilation", dilation, self._ndim, 1)
        first, second = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        self.weight = new_parameter((first, second // groups, *self.kernel_size), device, dtype)
        self.register_parameter("bias", new_parameter(out_channels, device, dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters afresh, uniformly within one over the root of the size of `weight[0]`."""
        bound = 1 / math.sqrt(math.prod(self.weight.shape[1:]) or math.inf)
        for parameter in self.weight, self.bias:
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self._ndim, (1,) * self._ndim
        usual = {"kernel_size": None, "stride": None, "padding": zeros, "dilation": ones, "output_padding": zeros}
        usual_rest = {"groups": 1, "bias": True, "padding_mode": "zeros"}
        values = vars(self) | {"bias": self.bias is not None}
        named = [f"{name}={values[name]}" for name, value in (usual | usual_rest).items() if values[name] != value]
        return ", ".join([str(self.in_channels), str(self.out_channels), *named])


class _Conv(_Kernels):
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Lengths,
        stride: Lengths = 1,
        padding: str | Lengths = 0,
        dilation: Lengths = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        require_choice("padding_mode", padding_mode, ("zeros", "reflect", "replicate", "circular"))
        super().__init__(in_channels, out_channels, kernel_size, stride, dilation, groups, bias, device, dtype)
        self.padding = padding if isinstance(padding, str) else per_axis("padding", padding, self._ndim, 0)
        self.output_padding, self.padding_mode = (0,) * self._ndim, padding_mode
        self._widths()  # refuses a wrong name of a padding

    def _widths(self) -> list[int]:
        pairs = margins(self.padding, spans(self.kernel_size, self.dilation), self.stride, ValueError)
        return [width for pair in reversed(pairs) for width in pair]

    def _conv_forward(self, input: Array, weight: Array, bias: Array | None) -> Array:
        """Subclasses written for PyTorch call this, with a weight that they have changed."""
        padding = self.padding
        if self.padding_mode != "zeros":
            has_batch(input.shape, self._ndim)
            input, padding = functional.pad(input, self._widths(), self.padding_mode), "valid"
        return type(self)._function(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Array) -> Array:
        return self._conv_forward(input, self.weight, self.bias)


class Conv1d(_Conv):
    """Correlates `(N, C, L)` or `(C, L)` with learnt kernels. `padding` may be "same" or "valid"."""

    _ndim, _function = 1, functional.conv1d


class Conv2d(_Conv):
    """Correlates `(N, C, H, W)` or `(C, H, W)` with learnt kernels. `padding` may be "same" or "valid"."""

    _ndim, _function = 2, functional.conv2d


class Conv3d(_Conv):
    """Correlates `(N, C, D, H, W)` or `(C, D, H, W)` with learnt kernels. `padding` may be "same" or "valid"."""

    _ndim, _function = 3, functional.conv3d


class _ConvTranspose(_Kernels):
    transposed = True
    _uncalled_in_arrayx: ClassVar = {"_output_padding": "forward"}
    padding: Shape

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Lengths,
        stride: Lengths = 1,
        padding: Lengths = 0,
        output_padding: Lengths = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Lengths = 1,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        require_choice("padding_mode", padding_mode, ("zeros",))
        super().__init__(in_channels, out_channels, kernel_size, stride, dilation, groups, bias, device, dtype)
        self.padding, self.padding_mode = per_axis("padding", padding, self._ndim, 0), padding_mode
        self.output_padding = per_axis("output_padding", output_padding, self._ndim, 0)

    def _padding_to_reach(self, size: Shape, shape: Shape) -> Shape:
        ndim = self._ndim
        has_batch(shape, ndim)
        if len(size) not in (ndim, len(shape)):
            raise error(ValueError, f"output_size must have length {ndim} or {len(shape)}, not {size}")
        least = transposed_size(shape[-ndim:], self.kernel_size, self.stride, self.padding, self.dilation)
        extra = tuple(m - n for m, n in zip(size[-ndim:], least, strict=True))
        if not all(0 <= e < s for e, s in zip(extra, self.stride, strict=True)):
            most = tuple(n + s - 1 for n, s in zip(least, self.stride, strict=True))
            raise error(ValueError, f"output_size for shape {shape} must be from {least} to {most}, not {size}")
        return extra

    def forward(self, input: Array, output_size: Sequence[int] | None = None) -> Array:
        """`output_size` chooses among the sizes that the stride allows, in place of `output_padding`."""
        extra = (
            self.output_padding if output_size is None else self._padding_to_reach(as_ints(output_size), input.shape)
        )
        options = self.stride, self.padding, extra, self.groups, self.dilation
        return type(self)._function(input, self.weight, self.bias, *options)


class ConvTranspose1d(_ConvTranspose):
    """The transpose of a `Conv1d`, so that a stride enlarges `(N, C, L)` or `(C, L)`."""

    _ndim, _function = 1, functional.conv_transpose1d


class ConvTranspose2d(_ConvTranspose):
    """The transpose of a `Conv2d`, so that a stride enlarges `(N, C, H, W)` or `(C, H, W)`."""

    _ndim, _function = 2, functional.conv_transpose2d


class ConvTranspose3d(_ConvTranspose):
    """The transpose of a `Conv3d`, so that a stride enlarges `(N, C, D, H, W)` or `(C, D, H, W)`."""

    _ndim, _function = 3, functional.conv_transpose3d
