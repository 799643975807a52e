"""Where the members of a batched array are kept, when that memory also belongs to another array."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.aliases import linked
from arrayx._dispatch.layouts import Frame, Layout, Mirror, select
from arrayx._dispatch.levels import concrete, detach, differentiably, is_differentiated

if TYPE_CHECKING:
    from arrayx._base.typing import Array, DTypeLike


class Argument(Mirror):
    """The members that the caller gave. A write goes to a copy of them, which is handed back only if they are state."""

    __slots__ = ("given", "is_state")

    def __init__(self, members: Array) -> None:
        super().__init__(members, False)
        self.given, self.is_state = members, False

    def hand_back(self) -> None:
        if self.is_state and self.owned and not concrete(self.given)._read_only:
            if concrete(self.value).ndim > concrete(self.given).ndim:
                raise error(RuntimeError, "the members of a vmap() cannot update one buffer; map it in each vmap()")
            ops.assign(detach(self.given), detach(self.value))


class Detached(Mirror):
    """Another mirror's memory, wherever that moves to, as constants.

    Once it has settled it is an array of its own over that memory, which a write can make tracked.
    """

    __slots__ = ("_is_settled", "source")

    def __init__(self, source: Mirror) -> None:
        super().__init__(source.value, False)
        self.source, self._is_settled = source, False

    def view(self, frame: Frame, layout: Layout) -> Array:
        return select(self._flat, layout) if self._is_settled else detach(self.source.view(frame, layout))

    def like(self, x: Array) -> Array:
        return super().like(x) if self._is_settled else detach(self.source.like(x))

    def own(self) -> Mirror:
        self.source.own()
        return self

    def settle(self, frame: Frame) -> Array:
        if not self._is_settled:
            flat = self.source.settle(frame)
            self._flat = linked(flat, detach(flat))
            self.value, self._is_settled = differentiably(select, self._flat, frame.root), True
        return self._flat

    def after_write(self) -> None:
        self.source.after_write()


class Reinterpreted(Mirror):
    """The bytes of a batched array as another dtype. Its members may move, and need not lie as one member does, so they
    are read again for each use, and written back."""

    __slots__ = ("_dtype", "_source")

    def __init__(self, source: Array, dtype: DTypeLike) -> None:
        self._source, self._dtype = source, dtype
        self._read()

    def _read(self) -> None:
        members = self._source._tracker.inner(self._source)
        Mirror.__init__(self, ops.bitcast(ops.cast(members, members.dtype, row_major=True), self._dtype), False)

    def view(self, frame: Frame, layout: Layout) -> Array:
        self._read()
        return super().view(frame, layout)

    def like(self, x: Array) -> Array:
        if x._is_root:
            self._read()
        return super().like(x)

    def own(self) -> Mirror:
        if is_differentiated(self._source):
            raise error(
                ValueError,
                "under vmap, a write through a view as another dtype would lose a gradient; copy the view first",
            )
        return self

    def settle(self, frame: Frame) -> Array:
        raise error(ValueError, "under vmap, a view as another dtype cannot be written through detach(); copy it first")

    def after_write(self) -> None:
        members = ops.bitcast(ops.cast(self.value, self.value.dtype, row_major=True), self._source.dtype)
        ops.assign(self._source, self._source._tracker.level.track(members, owned=False))


class LeftBehind(Mirror):
    """Stands for an alias that could not move with an array that was given a batch."""

    __slots__ = ()

    def like(self, x: Array) -> Array:
        return self.own().value

    def own(self) -> Mirror:
        raise error(
            ValueError,
            "under vmap, this array missed a write that was made through view() as another dtype, or through a "
            "detach() that is differentiated too; take the view or the detach() after the write, or copy it",
        )


def mark_as_state(x: Array) -> None:
    """Have the writes to an array reach the caller of each `vmap` that it is an argument of."""
    while (tracker := x._tracker) is not None and not tracker.level.batches:
        x = tracker.inner(x)
    members = tracker and tracker.members
    while type(members) is Detached:
        members = members.source
    if type(members) is Argument:
        members.is_state = True
        mark_as_state(members.given)
