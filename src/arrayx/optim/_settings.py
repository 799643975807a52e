"""Checks of the settings of optimisers and schedulers."""

from __future__ import annotations

from typing import Any

from arrayx._array import Array
from arrayx._base.errors import error, shown
from arrayx._operands.constant_settings import require_constant
from arrayx._operands.held_numbers import number_in


def as_number(name: str, value: Any) -> float:
    """Return a setting, which may be an array of one element, as a float."""
    if type(value) is float:
        return value
    if type(value) is int:
        return float(value)
    require_constant(name, value)
    return value_of(name, value)


def value_of(name: str, value: Any) -> float:
    """Return a number or an array of one element as a float, even if it is tracked, as a loss is."""
    if isinstance(value, Array):
        if value.size != 1:
            raise error(ValueError, f"{name} must be a number or an array of one element, not of shape {value.shape}")
        value = number_in(value)
    if type(value) is not float and not hasattr(value, "__float__"):
        raise error(TypeError, f"{name} must be a real number, not {shown(value)}")
    return float(value)


def require(holds: object, name: str, value: Any, wanted: str) -> None:
    if not holds:
        raise error(ValueError, f"{name} must be {wanted}, not {shown(value)}")


def require_choice(name: str, value: Any, *choices: str | None) -> None:
    require(value in choices, name, value, " or ".join(map(repr, choices)))


def require_count(name: str, value: Any) -> int:
    require(hasattr(value, "__index__") and value > 0, name, value, "a positive integer")
    return int(value)
