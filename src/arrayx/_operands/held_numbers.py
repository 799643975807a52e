"""The counts and settings that an optimiser keeps in arrays, which a compiled step reads afresh in each call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._dispatch.events import listeners
from arrayx._ffi import active

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def number_in(x: Array) -> Any:
    """Return the only element of an array. A trace follows it only if the caller is observed."""
    number = listeners.on_number(x) if active.modes else None
    return x.item() if number is None else number


def is_traced(x: Array) -> bool:
    """Return whether ops on an array are being recorded for a program."""
    return bool(active.modes and listeners.on_is_traced(x))
