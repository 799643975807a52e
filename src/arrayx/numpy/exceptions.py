"""The exceptions and warnings of `arrayx.numpy`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._base.errors import AxisError

if TYPE_CHECKING:
    pass

__all__ = ["AxisError", "ComplexWarning", "RankWarning"]


class ComplexWarning(RuntimeWarning):
    """A cast has dropped an imaginary part."""


class RankWarning(RuntimeWarning):
    """A fit is poorly conditioned."""
