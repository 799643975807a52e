"""Activations as modules."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx.nn import functional
from arrayx.nn._module import Module

if TYPE_CHECKING:
    from arrayx._array import Array


class ReLU(Module):
    """Computes `max(input, 0)`."""

    _shown = (("inplace", False),)

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Array) -> Array:
        return functional.relu(input, self.inplace)


class GELU(Module):
    """Computes `functional.gelu`."""

    _shown = ("approximate={approximate!r}",)

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Array) -> Array:
        return functional.gelu(input, self.approximate)
