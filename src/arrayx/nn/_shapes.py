"""Layers that change a shape and no value."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._operands.arguments import as_ints, resolve_axis, with_length
from arrayx.nn import functional
from arrayx.nn._module import Module

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for the class of another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Array) -> Array:
        return input


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`, inclusive."""

    _shown = ("start_dim", "end_dim")

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Array) -> Array:
        shape = input.shape or (1,)
        start, stop = resolve_axis(self.start_dim, len(shape)), resolve_axis(self.end_dim, len(shape)) + 1
        if start >= stop:
            raise error(ValueError, f"start_dim {self.start_dim} is after end_dim {self.end_dim} in shape {shape}")
        return ops.reshape(input, (*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))


class Unflatten(Module):
    """Splits axis `dim` into the lengths in `unflattened_size`, of which one may be -1."""

    _shown = ("dim", "unflattened_size")

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        if not isinstance(unflattened_size, tuple | list) or not as_ints(unflattened_size):
            raise error(TypeError, f"unflattened_size must be a tuple of integers, not {shown(unflattened_size)}")
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Array) -> Array:
        axis = resolve_axis(self.dim, input.ndim)
        # The axis is split alone, since an empty batch would hide its length.
        lengths = ops.reshape(ops.empty(input.shape[axis], device="meta"), self.unflattened_size).shape
        return ops.reshape(input, with_length(input.shape, axis, *lengths))


class ZeroPad2d(Module):
    """Adds zeros around the last two axes: one width, or those of the left, right, top and bottom."""

    _shown = ("{padding}",)

    def __init__(self, padding: int | Sequence[int]) -> None:
        super().__init__()
        widths = as_ints(padding)
        self.padding, self.value = widths * 4 if len(widths) == 1 else widths, 0.0

    def forward(self, input: Array) -> Array:
        return functional.pad(input, self.padding, "constant", self.value)
