"""Pooling as modules."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from arrayx._operands.arguments import as_ints
from arrayx.nn import functional
from arrayx.nn._module import Module, Shown

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx.nn.functional._geometry import Lengths
    from arrayx.nn.functional._pooling import OutputSize


class _Pool(Module):
    _shown: ClassVar[Shown] = ("kernel_size", "stride", "padding")

    def __init__(self, kernel_size: Lengths, stride: Lengths | None, padding: Lengths, ceil_mode: bool) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode


class _MaxPool(_Pool):
    _shown = (*_Pool._shown, "dilation", "ceil_mode")

    def __init__(
        self,
        kernel_size: Lengths,
        stride: Lengths | None = None,
        padding: Lengths = 0,
        dilation: Lengths = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation, self.return_indices = dilation, return_indices

    def _options(self) -> tuple[Any, ...]:
        return self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode, self.return_indices


class MaxPool1d(_MaxPool):
    """Takes the maximum of each window of `(N, C, L)` or `(C, L)`."""

    def forward(self, input: Array) -> Any:
        return functional.max_pool1d(input, *self._options())


class MaxPool2d(_MaxPool):
    """Takes the maximum of each window of `(N, C, H, W)` or `(C, H, W)`."""

    def forward(self, input: Array) -> Any:
        return functional.max_pool2d(input, *self._options())


class MaxPool3d(_MaxPool):
    """Takes the maximum of each window of `(N, C, D, H, W)` or `(C, D, H, W)`."""

    def forward(self, input: Array) -> Any:
        return functional.max_pool3d(input, *self._options())


class AvgPool1d(_Pool):
    """Takes the mean of each window of `(N, C, L)` or `(C, L)`."""

    def __init__(
        self,
        kernel_size: Lengths,
        stride: Lengths | None = None,
        padding: Lengths = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(as_ints(kernel_size), None if stride is None else as_ints(stride), as_ints(padding), ceil_mode)
        self.count_include_pad = count_include_pad

    def forward(self, input: Array) -> Array:
        return functional.avg_pool1d(
            input, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad
        )


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Lengths,
        stride: Lengths | None = None,
        padding: Lengths = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def _options(self) -> tuple[Any, ...]:
        return (
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )


class AvgPool2d(_AvgPool):
    """Takes the mean of each window of `(N, C, H, W)` or `(C, H, W)`."""

    def forward(self, input: Array) -> Array:
        return functional.avg_pool2d(input, *self._options())


class AvgPool3d(_AvgPool):
    """Takes the mean of each window of `(N, C, D, H, W)` or `(C, D, H, W)`."""

    def forward(self, input: Array) -> Array:
        return functional.avg_pool3d(input, *self._options())


class _AdaptivePool(Module):
    _shown = ("output_size",)

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size


class _AdaptiveMaxPool(_AdaptivePool):
    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """A `MaxPool1d` whose windows are fitted to give `output_size`, in which None keeps a length."""

    def forward(self, input: Array) -> Any:
        return functional.adaptive_max_pool1d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """A `MaxPool2d` whose windows are fitted to give `output_size`, in which None keeps a length."""

    def forward(self, input: Array) -> Any:
        return functional.adaptive_max_pool2d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """A `MaxPool3d` whose windows are fitted to give `output_size`, in which None keeps a length."""

    def forward(self, input: Array) -> Any:
        return functional.adaptive_max_pool3d(input, self.output_size, self.return_indices)


class AdaptiveAvgPool1d(_AdaptivePool):
    """An `AvgPool1d` whose windows are fitted to give `output_size`, in which None keeps a length."""

    def forward(self, input: Array) -> Array:
        return functional.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """An `AvgPool2d` whose windows are fitted to give `output_size`, in which None keeps a length."""

    def forward(self, input: Array) -> Array:
        return functional.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(_AdaptivePool):
    """An `AvgPool3d` whose windows are fitted to give `output_size`, in which None keeps a length."""

    def forward(self, input: Array) -> Array:
        return functional.adaptive_avg_pool3d(input, self.output_size)
