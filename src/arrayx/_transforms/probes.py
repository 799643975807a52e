"""Forward mode through repeated eigenvalues and singular values.

From such a factorization on, an array has two more tangents, its probes: along the split of the values, and along the
turn of the vectors (see `_rules/spectra.py`). Each op adds its second derivative along the two to the real tangent.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._dispatch.levels import detach, is_differentiated
from arrayx._rules.rule import total
from arrayx._rules.spectra import VALUES_AMONG, negligible, split, turn

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array

    _Changes = Sequence[Array | None]
    # Gives the tangents of a function's results, from its arguments and their tangents.
    Push = Callable[[Callable[..., Sequence[Any]], Sequence[Any], _Changes], _Changes]


class Probed(NamedTuple):
    """For each result of an op: its two probes, and the term for its tangent."""

    splits: _Changes
    turns: _Changes
    terms: _Changes


def through(
    push: Push, function: Callable[..., Sequence[Any]], args: Sequence[Any], splits: _Changes, turns: _Changes
) -> Probed:
    """Pass the probes of some arguments through a function. The term holds at this point alone, so where that is
    differentiated again it is NaN."""
    terms = push(lambda *moved: push(function, moved, turns), args, splits)
    terms = [
        ops.where(ops.is_unused(t), t, t * math.nan) if t is not None and is_differentiated(t) else t for t in terms
    ]
    return Probed(push(function, args, splits), push(function, args, turns), terms)


def begun(name: str, y: Any, tangent: Array, given: Probed | None, is_split: Array | None) -> Probed:
    """Return the probes of a factorization with repeated values, after those `given` by its input's."""
    if name not in VALUES_AMONG:
        return Probed([split(y)], *(given[1:] if given else ([None], [None])))
    place = VALUES_AMONG[name]
    splits = [split(y[place]) if i == place else None for i in range(len(y))]
    terms: list[Array | None] = [None] * len(y)
    if is_split is not None:  # two splits cannot be told apart
        spoilt = ops.where(ops.all(ops.is_unused(is_split)), -0.0, ops.full((), math.nan, device=tangent.device))
        terms = [None if i == place else spoilt for i in range(len(y))]
    return Probed(splits, turn(name, tangent, y), terms)


def largest(x: Array) -> Array:
    return ops.max(ops.abs(detach(x))) if x.size else ops.zeros((), device=x.device)


def unless_turning(tangent: Array, y: Array, turning: Array, first: Array, most: Array) -> Array:
    """Return a tangent, with NaN where the result follows the turn, and so has an infinite slope.

    `first` and `most` are the sizes of the turn itself and of the largest probe along it, which bound the rounding.
    """
    first, most = first.to_device(y.device), most.to_device(y.device)
    noise = max(negligible(y.dtype), negligible(first.dtype)) * total(most, first * largest(y))  # type: ignore[operator]
    return ops.where(ops.abs(turning) > noise, math.nan, tangent)
