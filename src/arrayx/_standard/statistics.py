"""The statistical functions that take `ddof` as a synonym of `correction`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._operands.conversion import as_scalar

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array


def lost_freedom(correction: float, ddof: float | None) -> float:
    if ddof is not None and correction:
        raise error(ValueError, "ddof and correction are synonyms; give only one")
    lost: Any = correction if ddof is None else ddof
    return float(lost if type(lost) is float else as_scalar(lost).real)


def var(
    x: Array,
    /,
    *,
    axis: int | Sequence[int] | None = None,
    correction: float = 0.0,
    keepdims: bool = False,
    ddof: float | None = None,
) -> Array:
    """Return the sum of squared deviations over the given axes, divided by `N - correction`."""
    return ops.var(x, axis=axis, correction=lost_freedom(correction, ddof), keepdims=keepdims)


def std(
    x: Array,
    /,
    *,
    axis: int | Sequence[int] | None = None,
    correction: float = 0.0,
    keepdims: bool = False,
    ddof: float | None = None,
) -> Array:
    """Return the square root of `var`, which may fit where `var` does not."""
    return ops.std(x, axis=axis, correction=lost_freedom(correction, ddof), keepdims=keepdims)
