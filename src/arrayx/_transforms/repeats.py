"""Reverse mode through repeated eigenvalues and singular values.

The term that their rules leave out (see `_rules/spectra.py`) is the slope of the vectors' cotangents along a split of
the values. By symmetry, that is the gradient by the vectors of the values' cotangents, weighted by the split. So one
recorded pass and one pass back through it come before the real one.
"""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import copy_of, detach, differentiably, holds_anywhere, is_differentiated
from arrayx._rules.freedoms import unless_free
from arrayx._rules.spectra import (
    VALUES_ALONE,
    VALUES_AMONG,
    change,
    change_if_distinct,
    is_repeated,
    negligible,
    pairs_apart,
    split,
    turn,
    widths,
)
from arrayx._transforms.cotangents import as_array
from arrayx._transforms.graph import backpropagate, last_uses

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._transforms.graph import Node, Rewrap

    _Cotangents = Sequence[Array | None]  # of the results of a factorization
    _Seeds = Sequence[tuple[Node, Array]]
    Overrides = dict[Node, Callable[[Any, Rewrap], Sequence[Any]]]


class _Earlier:
    """The nodes from before some others, which no pass to those needs to visit."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._order = max(node.order for node in nodes)

    def __contains__(self, node: Any) -> bool:
        return bool(node.order > self._order)


def _size(node: Any, parts: _Cotangents) -> Any:
    """Return the norm of the cotangents of the vectors, for each matrix."""
    vectors = [part for i, part in enumerate(parts) if part is not None and i != VALUES_AMONG[node.name]]
    return sum(ops.euclidean_norm(detach(part), axis=(-2, -1), keepdims=True) for part in vectors)


def _touches_repeats(node: Any, parts: _Cotangents, values: Array) -> Any:
    """Return whether a vector of a repeated value is used, for each matrix."""
    repeated = ops.expand_dims(is_repeated(node.name, values), -2)
    touches: Any = False
    for i, part in enumerate(parts):
        if part is not None and i != VALUES_AMONG[node.name]:
            columns = (part.mT if i == 2 else part)[..., : values.shape[-1]]
            touches = touches | ops.any(repeated & ~ops.is_unused(columns), axis=(-2, -1), keepdims=True)
    return touches


def _without_slope(part: Array, sources: _Cotangents) -> Array:
    """Return a cotangent that holds at this point alone, so that its derivative by any of the `sources` is NaN."""
    for x in sources:
        if x is not None and is_differentiated(x):
            moved = ops.sum(ops.real(x - detach(x)), axis=tuple(range(part.ndim - 2, x.ndim)))
            steep = ops.sqrt(ops.expand_dims(moved, (-2, -1)))
            part = part + (steep - steep)
    return part


def _corrected(node: Any, seen: _Cotangents | None, slopes: _Cotangents | None, g: Any, rewrap: Rewrap) -> list[Array]:
    """Return a node's cotangent, given the `slopes` that were found for the cotangents `seen`. With slopes but nothing
    seen, they say only where the missing term may be."""
    (part,), (y, x, *_) = node.backward(g, rewrap), node.saved(rewrap)
    if isinstance(size := _size(node, g), int):
        return [part]
    values, fixed = y[VALUES_AMONG[node.name]], tuple(map(detach, y))
    tolerance = negligible(part.dtype) * size
    if slopes is not None:
        is_unsure = True
        if seen is not None:  # a hook may have changed them since
            changes = [None if a is None or b is None else a - b for a, b in zip(g, seen, strict=True)]
            is_unsure = _size(node, changes) > tolerance
        whole, pairs = part, None
        if node.name != "eig" and not any(p is not None and is_differentiated(p) for p in (values, *g)):
            pairs = pairs_apart(node.name, fixed, g, slopes)
            whole = node.transposed(lambda t: change(node.name, t, fixed, pairs), x, fixed, g)[0]
            whole = unless_free(node.name, whole, g, fixed, x)
        whole = whole + node.transposed(lambda t: turn(node.name, t, fixed, pairs), x, fixed, list(slopes))[0]
        whole = _without_slope(ops.where(is_unsure, math.nan, whole), [values, *g])
        part = ops.where(_touches_repeats(node, slopes, values), whole, part)
        tolerance = tolerance + 4 * ops.max(widths(values), axis=(-2, -1), keepdims=True) * _size(node, slopes)
    turning = node.transposed(
        lambda t: turn(node.name, t, fixed), x, fixed, [p if p is None else detach(p) for p in g]
    )[0]
    tells_apart = ops.euclidean_norm(turning, axis=(-2, -1), keepdims=True) > tolerance
    if holds_anywhere(tells_apart):
        part = ops.where(tells_apart, node.transposed(lambda t: change_if_distinct(node.name, t, y), x, y, g)[0], part)
    return [part]


class _Rehearsal:
    """Finds the cotangents of the factorizations, and their slopes along the split, on a level of its own."""

    def __init__(self, level: Any, spectral: Sequence[Any], corrections: Overrides) -> None:
        self._level, self._corrections, self._spectral = level, corrections, spectral
        self._found: dict[Any, Any] = {}

    def _note(self, node: Any, is_recorded: bool, g: Any, rewrap: Rewrap) -> Sequence[Any]:
        parts = g if type(g) is list else [as_array(g)]
        self._found[node] = [part if part is None else copy_of(part) for part in parts]
        inner = list(self._level.unwrap(tuple(parts)))
        backward = self._corrections.get(node, node.backward) if is_recorded else node.backward
        return backward(inner if type(g) is list else inner[0], None)

    def _pass(self, seeds: _Seeds, rewrap: Rewrap, is_part: bool) -> dict[Any, Any]:
        self._found = {}
        overrides: Overrides = {node: partial(self._note, node, rewrap is not None) for node in self._spectral}
        options: Any = {"ends": _Earlier(self._spectral), "overrides": overrides, "is_part": is_part}
        backpropagate(seeds, retain=True, has_view_hooks=False, runs_hooks=False, rewrap=rewrap, **options)
        return self._found

    def run(self, seeds: _Seeds, is_part: bool) -> tuple[dict[Any, Any], dict[Any, Any]]:
        level = self._level
        with level:
            seen = differentiably(self._pass, seeds, level.rewrap, is_part)
        to_values = [parts[VALUES_AMONG.get(node.name, 0)] for node, parts in seen.items()]
        directions = [(level.node_of(g), copy_of(split(level.unwrap(g)))) for g in to_values if level.owns(g)]
        return {node: level.unwrap(tuple(parts)) for node, parts in seen.items()}, self._pass(directions, None, True)


def corrections_for(seeds: _Seeds, new_level: Callable[[], Any], is_part: bool) -> Overrides:
    """Return the backward pass of each factorization with repeated values that the seeds reach."""
    nodes: set[Any] = {node for root, _ in seeds if root.is_steep for node in last_uses(root)}
    repeated = [node for node in nodes if node.has_repeats]
    if not repeated or any(node.parents is None for node in nodes):
        return {}
    corrections: Overrides = {node: partial(_corrected, node, None, None) for node in repeated}
    spectral = [node for node in nodes if hasattr(node, "rule") and node.name in (*VALUES_AMONG, *VALUES_ALONE)]
    places = {(node.parents[0], node.place) for node in nodes if hasattr(node, "place") and node.parents[0] in spectral}
    uses_values = any(node.name in VALUES_ALONE or (node, VALUES_AMONG[node.name]) in places for node in spectral)
    if not (uses_values and any(node in repeated and place != VALUES_AMONG[node.name] for node, place in places)):
        return corrections
    before: dict[Any, Any] = {}
    for _ in repeated:  # each round settles one more of those that lie behind one another
        seen, slopes = _Rehearsal(new_level(), spectral, corrections).run(seeds, is_part)
        corrections = {node: partial(_corrected, node, seen.get(node), slopes.get(node)) for node in repeated}
        if before and not any(_differ(seen[node], before[node]) for node in repeated if node in seen):
            break
        before = seen
    return corrections


def _differ(first: _Cotangents, second: _Cotangents) -> bool:
    return any(a is not None and b is not None and holds_anywhere(a != b) for a, b in zip(first, second, strict=True))
