"""Finding the op that first makes a NaN."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.callers import is_ours, origin_of, quoted, walk_out
from arrayx._dispatch.levels import VIEWS
from arrayx._dispatch.modes import Mode
from arrayx._operands.conversion import is_array
from arrayx._table import ROWS
from arrayx._transforms.graph import backpropagate
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

# These only move values, or leave them unset.
_BLAMELESS = VIEWS | {"empty", "bitcast", "assign", "place", "masked_fill"}
_BY_ELEMENT = {name for name, row in ROWS.items() if row.formula} | {"update", "adam_step"}


def _nans(values: Iterable[Any]) -> list[Any]:
    """Return a mask for each floating array that has a NaN, and True for each number that is one."""
    found: list[Any] = []
    for value in values:
        if type(value) is tuple:
            found += _nans(value)
        elif isinstance(value, float | complex):
            found += [True] * (value != value)
        elif is_array(value) and value.dtype.kind in "fc" and value.device is not META:
            mask = ops.isnan(value)
            found += [mask] * bool(ops.any(mask))
    return found


def _place() -> str:
    """Describe the innermost line outside arrayx that is not in a mode or a hook, which only pass ops on."""
    frames = walk_out(lambda frame: is_ours(frame) or frame.f_code.co_name in ("dispatch", "__arrayx_dispatch__"))
    is_backward = any(frame.f_code is backpropagate.__code__ for frame in frames)
    return "in the backward pass that starts " * is_backward + quoted(origin_of(frames[-1]))


class stop_at_nan(Mode):
    """A mode that raises `FloatingPointError` at the first op that makes a NaN, naming it and the line that called it.

    An op that only passes a NaN on is not blamed. Elementwise ops are judged element by element, and others as a whole.
    """

    __module__ = "arrayx.modes"
    _only_observes = True

    def dispatch(self, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = op.__name__
        if name in _BLAMELESS:
            return op(*args, **kwargs)
        targets = args[: ROWS[name].targets]
        before = _nans(targets)
        result = op(*args, **kwargs)
        if made := _nans(targets or (result,)):
            given = _nans((*args[len(targets) :], *kwargs.values()))
            if given and name not in _BY_ELEMENT:
                return result
            for mask in before + given:
                made = [ops.logical_and(new, ops.logical_not(mask) if is_array(mask) else False) for new in made]
            if any(map(ops.any, made)):
                called = f"{args[1]} in place" if name == "update" else name
                raise FloatingPointError(f"{called} made a NaN, {_place()}")
        return result
