"""The arguments that convolutions and pools share: one integer for each spatial axis, and an optional batch axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from arrayx._base.errors import error
from arrayx._operands.arguments import as_ints

_Plan = TypeVar("_Plan")

Lengths = int | Sequence[int]
Shape = tuple[int, ...]


def remembered(plan: Callable[..., _Plan]) -> Callable[..., _Plan]:
    """Cache a function that checks arguments and works out sizes, as a layer meets the same ones at every step."""
    cached = lru_cache(maxsize=512, typed=True)(plan)

    def recall(*args: Any) -> _Plan:
        try:
            return cached(*args)
        except TypeError:  # a list cannot be a key
            pass
        return plan(*args)

    return recall


def per_axis(name: str, given: Lengths, ndim: int, least: int) -> Shape:
    """Return an integer for each of `ndim` axes, from as many or from one."""
    values = as_ints(given)
    if len(values) not in (1, ndim):
        raise error(RuntimeError, f"{name} must be one integer, or one for each of {ndim} spatial axes, not {values}")
    if min(values) < least:
        raise error(RuntimeError, f"{name} must be at least {least}, not {given}")
    return values if len(values) == ndim else values * ndim


def has_batch(shape: Shape, ndim: int, kind: type[Exception] = RuntimeError) -> bool:
    """Return whether a shape is that of a batch of images with `ndim` spatial axes, and not of one image."""
    if len(shape) - ndim not in (1, 2):
        space = ("L", "H, W", "D, H, W")[ndim - 1]
        raise error(kind, f"expected shape (N, C, {space}) or (C, {space}), not {shape}")
    return len(shape) == ndim + 2


def require_elements(shape: Shape, axes: int) -> None:
    if 0 in shape[-axes:]:
        raise error(RuntimeError, f"the last {axes} of the input's axes must not be empty, and its shape is {shape}")


def spans(window: Shape, dilation: Shape) -> Shape:
    """Return how far a dilated window stretches along each axis."""
    return tuple(d * (k - 1) + 1 for k, d in zip(window, dilation, strict=True))


def require_fit(size: Shape, lengths: Shape, extent: Shape, padding: object) -> None:
    if min(size) < 1:
        raise error(RuntimeError, f"a window that spans {extent} does not fit in {lengths} with padding {padding}")
