"""The operands of the members of a batch that a loop or a branch has masked.

Their values may be those that the branch guards against. They must not make a row fail, nor reach a derivative: their
cotangent is a marked zero, which elementwise rules heed, but which a product multiplies by their NaNs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import VIEWS, trackers
from arrayx._operands.conversion import is_array
from arrayx._rules import RULES
from arrayx._rules.compositions import COMPOSITIONS
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array

# The derivatives of these only move and add cotangents.
_MOVES = frozenset((*VIEWS, "cast", "transfer", "concat", "stack", "gather", "compress", "embedding", "sum", "mean"))
_SPREAD_NANS = frozenset(
    name
    for name, row in ROWS.items()
    if (name in RULES or name in COMPOSITIONS) and row.batching != "elementwise" and not row.targets
).difference(_MOVES)


def _harmless_indices(arg: Any, mask: Array, varies: Callable[[Any], bool]) -> Any:
    if type(arg) is tuple or type(arg) is list:
        return tuple([_harmless_indices(item, mask, varies) for item in arg])
    return ops.where(mask, arg, 0) if is_array(arg) and arg.dtype.kind in "iu" and varies(arg) else arg


def _regular(x: Array) -> Array:
    """Return a matrix of full rank that has no repeated eigenvalue."""
    distinct = ops.cast(ops.arange(1, x.shape[-1] + 1, device=x.device), x.dtype)
    return ops.eye(*x.shape[-2:], dtype=x.dtype, device=x.device) * distinct


def spared(name: str, args: tuple[Any, ...], mask: Array, varies: Callable[[Any], bool]) -> tuple[Any, ...]:
    """Return a row's arguments, with harmless values for the members that are masked."""
    row = ROWS[name]
    if row.fails_by == "indices":
        args = (args[0], _harmless_indices(args[1], mask, varies), *args[2:])
    if name not in _SPREAD_NANS and row.fails_by != "values":
        return args
    factorizes = row.fails_by == "values" or row.batching == "trailing_axes"
    return tuple(
        ops.where(mask, x, _regular(x) if factorizes and place == 0 and x.ndim > 1 else 1)
        if is_array(x) and x.dtype.kind in "fc" and varies(x)
        else x
        for place, x in enumerate(args)
    )


def spared_input(x: Array) -> Array:
    """Return an input of a function with custom rules, with harmless values for the members that are masked."""
    levels: list[Any] = [tracker.level for tracker in trackers(x) if tracker.level.batches]
    for level in levels:
        if level.mask is not None and x.dtype.kind in "fc":
            x = ops.where(level.track(level.mask, owned=False), x, 1)
    return x
