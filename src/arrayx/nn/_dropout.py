"""Dropout as modules."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx.nn import functional
from arrayx.nn._module import Module
from arrayx.nn.functional._dropout import require_probability

if TYPE_CHECKING:
    from arrayx._base.typing import Array


class _Dropout(Module):
    _shown = ("p", "inplace")

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        require_probability(p)
        self.p, self.inplace = p, inplace


class Dropout(_Dropout):
    """While training, zeroes each element with probability `p`, and divides the others by `1 - p`."""

    def forward(self, input: Array) -> Array:
        return functional.dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_Dropout):
    """While training, zeroes whole channels of `(N, C, L)` or `(C, L)`."""

    def forward(self, input: Array) -> Array:
        return functional.dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_Dropout):
    """While training, zeroes whole channels of `(N, C, H, W)`."""

    def forward(self, input: Array) -> Array:
        return functional.dropout2d(input, self.p, self.training, self.inplace)


class Dropout3d(_Dropout):
    """While training, zeroes whole channels of `(N, C, D, H, W)` or `(C, D, H, W)`."""

    def forward(self, input: Array) -> Array:
        return functional.dropout3d(input, self.p, self.training, self.inplace)
