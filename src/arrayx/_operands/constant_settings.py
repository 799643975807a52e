"""Settings of layers and optimisers that are read as Python numbers, and so have no derivative."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._base.errors import error
from arrayx._dispatch.levels import detach, local, trackers
from arrayx._operands.conversion import is_array

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def require_constant(name: str, value: Any) -> None:
    """Refuse an array whose derivative is being computed."""
    if is_array(value) and any(not t.level.batches and t.level.rank >= local.state.cutoff for t in trackers(value)):
        raise error(TypeError, f"{name} cannot be differentiated; pass a number, or call detach() on it first")


def untracked(value: Array | float) -> Any:
    """Return a number as it is, and an array as a constant."""
    return detach(value) if is_array(value) else value


def constant(name: str, value: Any) -> float:
    """Return a number or a 0-d array as a float."""
    if type(value) is float:
        return value
    require_constant(name, value)
    return float(untracked(value))
