"""Trading channels for resolution."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._operands.arguments import as_int

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx.nn.functional._geometry import Shape


def _image_shape(input: Array, factor: int) -> Shape:
    if input.ndim < 3 or as_int(factor) < 1:
        raise error(
            RuntimeError, f"expected shape (..., C, H, W) and a positive factor, not {input.shape} and {factor}"
        )
    return input.shape[-3:]


def _rearranged(input: Array, parts: Shape, order: Shape, joined: Shape) -> Array:
    """Split the last three axes into five, and copy those in another order."""
    batch = input.shape[:-3]
    moved = ops.permute_dims(ops.reshape(input, (*batch, *parts)), (*range(len(batch)), *(i - 5 for i in order)))
    return ops.reshape(moved, (*batch, *joined), copy=True)


def pixel_shuffle(input: Array, upscale_factor: int) -> Array:
    """Rearrange `(..., C * r * r, H, W)` as `(..., C, H * r, W * r)`, where `r` is the factor.

    >>> arrayx.nn.functional.pixel_shuffle(arrayx.arange(4).reshape(4, 1, 1), 2)
    Array([[[0, 1],
            [2, 3]]])
    """
    (channels, height, width), r = _image_shape(input, upscale_factor), upscale_factor
    kept, rest = divmod(channels, r * r)
    if rest:
        raise error(RuntimeError, f"a factor of {r} needs a multiple of {r * r} channels, not shape {input.shape}")
    return _rearranged(input, (kept, r, r, height, width), (0, 3, 1, 4, 2), (kept, height * r, width * r))


def pixel_unshuffle(input: Array, downscale_factor: int) -> Array:
    """Rearrange `(..., C, H * r, W * r)` as `(..., C * r * r, H, W)`, which undoes `pixel_shuffle`."""
    (channels, height, width), r = _image_shape(input, downscale_factor), downscale_factor
    if height % r or width % r:
        raise error(RuntimeError, f"the factor {r} must divide the height and the width of shape {input.shape}")
    rows, columns = height // r, width // r
    return _rearranged(input, (channels, rows, r, columns, r), (0, 2, 4, 1, 3), (channels * r * r, rows, columns))
