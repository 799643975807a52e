"""Modules that change the resolution of images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from arrayx.nn import functional
from arrayx.nn._module import Module
from arrayx.nn.functional._interpolation import as_factors

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx.nn.functional._geometry import Lengths
    from arrayx.nn.functional._interpolation import Factors


class Upsample(Module):
    """Resizes `(N, C, ...)` to `size` or by `scale_factor`, as `functional.interpolate` does."""

    scale_factor: Factors | None

    def __init__(
        self,
        size: Lengths | None = None,
        scale_factor: Factors | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.scale_factor = as_factors(
            tuple(scale_factor) if isinstance(scale_factor, Sequence) else scale_factor or None
        )
        self.name, self.size, self.mode = type(self).__name__, size, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: Array) -> Array:
        return functional.interpolate(
            input, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )

    def extra_repr(self) -> str:
        name = "size" if self.scale_factor is None else "scale_factor"
        return f"{name}={getattr(self, name)!r}, mode={self.mode!r}"


class UpsamplingNearest2d(Upsample):
    """An `Upsample` that takes the nearest pixel."""

    def __init__(self, size: Lengths | None = None, scale_factor: Factors | None = None) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(Upsample):
    """A bilinear `Upsample` that aligns the corners."""

    def __init__(self, size: Lengths | None = None, scale_factor: Factors | None = None) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)


class PixelShuffle(Module):
    """Rearranges `(..., C * r * r, H, W)` as `(..., C, H * r, W * r)`, where `r` is the factor."""

    _shown = ("upscale_factor",)

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def forward(self, input: Array) -> Array:
        return functional.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Module):
    """Undoes a `PixelShuffle`."""

    _shown = ("downscale_factor",)

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def forward(self, input: Array) -> Array:
        return functional.pixel_unshuffle(input, self.downscale_factor)
