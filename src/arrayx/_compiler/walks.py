"""Backward passes that levels must follow, as in `hessian`, `jacrev` and `create_graph`.

How the cotangents will be tracked is not known while the call is traced. So such a pass is a compiled function of its
own, of the saved values and the cotangents, which walks a copy of the call's graph.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._compiler.compiled import _Compiled
from arrayx._compiler.unfolding import Cut
from arrayx._dispatch.layouts import can_be_root
from arrayx._dispatch.levels import copy_of, differentiably
from arrayx._transforms.graph import Leaf, backpropagate
from arrayx._transforms.tape import TAPE

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array
    from arrayx._compiler.backward import Backward
    from arrayx._graph.tracing import NeedsValue
    from arrayx._transforms.graph import Node as Record


class _Walker:
    def __init__(self, source: Backward) -> None:
        self._source = source

    def __call__(
        self, saved: list[Array], seeds: list[Array | None], parents: list[Any], *shapes: int
    ) -> list[Array | None]:
        """For a pass that the tape records, `parents` are arrays that have their nodes. Otherwise they are whether
        each is steep. `shapes` are the call's `numbers`."""
        source = self._source.with_numbers(shapes)
        is_recorded, ends = not any(type(parent) is bool for parent in parents), list["Record"]()
        for form, parent in zip(source.template.ends, parents, strict=True):
            ends.append(end := Cut(form, (TAPE.node_of(parent),)) if is_recorded else Leaf(form))
            end.is_steep |= parent is True
        pairs = [pair for pair in zip(source.unfolded(ends, saved), seeds, strict=True) if pair[1] is not None]
        rewrap = TAPE.rewrap if is_recorded else None
        found = backpropagate(pairs, retain=True, has_view_hooks=False, rewrap=rewrap, ends=set(ends), is_part=True)  # type: ignore[arg-type]
        return [found.get(end) for end in ends]


def _anchor(parent: Record) -> Array:
    """Return an array for a node. Its values are never read."""
    return TAPE.track(ops.empty(parent.shape, dtype=parent.dtype, device=parent.device), Cut(parent, (parent,)))


def _as_input(x: Array | None) -> Array | None:
    return x if x is None or x._tracker is None or can_be_root(x) else differentiably(copy_of, x)


class Walk(_Compiled):
    def __init__(self, name: str, source: Backward) -> None:
        super().__init__(_Walker(source), False)
        self._name = name

    def _fall_back(self, need: NeedsValue, kind: object = None) -> None:
        """The pass then goes one op at a time, which is nothing that the user could change."""

    def parts(
        self,
        saved: Sequence[Array],
        seeds: Sequence[Array | None],
        parents: Sequence[Any],
        is_recorded: bool,
        *numbers: int,
    ) -> list[Array | None]:
        given = [_anchor(parent) if is_recorded else parent.is_steep for parent in parents]
        return self(list(map(_as_input, saved)), list(map(_as_input, seeds)), given, *numbers)  # type: ignore[no-any-return]
