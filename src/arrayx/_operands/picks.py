"""Picks: the copies that `x[i]` gives in place of a view, when `i` is a scalar that has no one value at hand.

That is so under `vmap`, in a trace and on an accelerator. A pick and its source are linked, so that a write to either
reaches the other.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import local
from arrayx._dispatch.modes import as_call
from arrayx._ffi import active, base_of, mark_picked, root_on, separate, set_hook
from arrayx._generated.primitives import Primitives
from arrayx._operands.conversion import is_array
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array


class _Link:
    """Only the pick's base record holds this, so it ends with the pick and its views."""

    def __init__(self, pick: Array, source: Array, indices: tuple[Array, ...], axis: int) -> None:
        self.source, self.axis = ops.subview(source, ...), axis
        self.modes, self._cutoff = active.modes, local.state.cutoff
        self.indices = tuple([ops.cast(index, index.dtype) for index in indices])  # which no later write can change
        self._base, self._memory = weakref.ref(base_of(pick)), separate(pick, True)

    def change(self, write: Callable[[Array], object], like: Array | None = None) -> None:
        """Call a function that writes to the whole pick, with the link put aside."""
        if active.modes != self.modes:
            listeners.on_outside_pick()
        base = self._base()
        whole = None if base is None else root_on(self._memory if like is None else like, base)
        if whole is not None and whole._origin is self:
            try:
                write(mark_picked(whole, None))
            finally:
                mark_picked(whole, self)

    def fetch(self, whole: Array) -> None:
        """One that was taken under `no_grad` stays a constant."""
        state = local.state
        cutoff, state.cutoff = state.cutoff, self._cutoff
        try:
            ops.assign(whole, ops.gather(self.source, self.indices, self.axis))
        finally:
            state.cutoff = cutoff

    def store(self, whole: Array) -> None:
        ops.place(self.source, self.indices, self.axis, whole)


def as_pick(copy: Array, source: Array, indices: tuple[Array, ...], axis: int) -> Array:
    """Link a copy to what `gather` made it from."""
    if not is_array(copy):  # a hook may answer with anything
        return copy
    link, links = _Link(copy, source, indices, axis), source._picks
    links.add(weakref.ref(link, links.discard))
    return mark_picked(copy, link)


class _Alias(NamedTuple):
    """The link of an array over a pick's memory that is not a view of it."""

    pick: Array


def over_pick(x: Array, alias: Array) -> Array:
    """Have writes to an alias of `x` go on to the source, if `x` is a pick."""
    return alias if x._origin is None else mark_picked(alias, x._origin if type(x._origin) is _Alias else _Alias(x))


class _PickWriter(Primitives):
    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        targets = list(filter(is_array, args[: ROWS[name].targets]))
        op, positional, keywords = as_call(name, args)
        if (pick := next((x for x in targets if x._origin is not None), None)) is not None:
            origin = pick._origin
            if type(origin) is _Alias:
                try:
                    mark_picked(pick, None)
                    op(*positional, **keywords)
                finally:
                    mark_picked(pick, origin)
                return origin.pick._origin.change(origin.pick._origin.store, origin.pick)

            def write(whole: Array) -> None:
                if not origin.source._read_only:  # else storing raises
                    op(*positional, **keywords)
                origin.store(whole)

            return origin.change(write, pick)
        references = next(x._picks for x in targets if x._picks)
        links = {each: link for each in list(references) if (link := each()) is not None}
        references.clear()
        try:
            op(*positional, **keywords)
        finally:
            references.update(links)
        for link in links.values():
            link.change(link.fetch)
        return None


set_hook("pick_writer", _PickWriter())
