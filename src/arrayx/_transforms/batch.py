"""`vmap`'s level. An array that it tracks has one member's shape, and stands for an inner array with a leading axis."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._errors import error
from arrayx._ffi import Handle, separate, set_scalar, set_tracker, wrap_batch
from arrayx._layouts import Frame, Layout, Mirror, frame_of
from arrayx._levels import (
    VIEWS,
    WRITES,
    Level,
    Tracker,
    detach,
    differentiably,
    is_differentiated,
    local,
    plan_row,
    reclaim,
)
from arrayx._rules.compositions import COMPOSITIONS, run_composed
from arrayx._table import ROWS
from arrayx._transforms.batch_rules import RULES, UNPLANNED, Lanes

if TYPE_CHECKING:
    from arrayx._array import Array
    from arrayx._typing import Changes, DTypeLike


class BatchTracker(Tracker):
    __slots__ = ("members",)

    def __init__(self, level: Batch, members: Mirror) -> None:
        self.level, self.members = level, members
        self.frame = self.lifted_from = None

    def inner(self, x: Array) -> Array:
        return self.members.like(x)


class _DetachedMembers(Mirror):
    """Another mirror's memory, wherever that moves to, as constants."""

    __slots__ = ("_source",)

    def __init__(self, source: Mirror) -> None:
        self._source, self.owned = source, False

    def view(self, frame: Frame, layout: Layout) -> Array:
        return detach(self._source.view(frame, layout))

    def like(self, x: Array) -> Array:
        return detach(self._source.like(x))

    def own(self) -> Mirror:
        self._source.own()
        return self

    def after_write(self) -> None:
        self._source.after_write()


class _ReinterpretedMembers(Mirror):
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

    def after_write(self) -> None:
        members = ops.bitcast(ops.cast(self.value, self.value.dtype, row_major=True), self._source.dtype)
        ops.assign(self._source, self._source._tracker.level.track(members, owned=False))


class Batch(Level):
    batches = True

    def __init__(self, size: int, draws_apart: bool) -> None:
        """The members of a Jacobian's batch share one run of the function, and so its random numbers."""
        super().__init__("vmap")
        self.size, self._draws_apart = size, draws_apart

    def _changes(self) -> Changes:
        state = local.state
        return (self, "alive", True, False), (
            state,
            "batches",
            state.batches + (self,) * self._draws_apart,
            state.batches,
        )

    def track(self, members: Array, *, owned: bool, plan: Array | None = None) -> Array:
        """Unless they are `owned`, the members are copied before a write.

        The layout is that of the `plan` for one member, since it decides whether a `reshape` writes through.
        """
        return wrap_batch(members, BatchTracker(self, Mirror(members, owned)), plan)

    def detach(self, x: Array) -> Array:
        detached = separate(x, False)
        set_tracker(detached, BatchTracker(self, _DetachedMembers(x._tracker.members)))
        return detached

    def members_of(self, x: Array) -> Array:
        """Return an array with a leading axis, whether or not it varies over the batch."""
        members: Array = self.unwrap(x) if self.owns(x) else ops.broadcast_to(x, (self.size, *x.shape))
        return members

    def _lanes(self, name: str, args: tuple[Any, ...]) -> list[Any]:
        def lanes(x: Any) -> Lanes:
            return Lanes(self.unwrap(x), self.owns(x), x.shape if isinstance(x, Handle) else (), self.size)

        return [
            tuple(map(lanes, arg))
            if param.role == "arrays"
            else lanes(arg)
            if param.role in ("array", "operand")
            else arg
            for param, arg in zip(ROWS[name].params, args, strict=True)
        ]

    def run(self, name: str, args: tuple[Any, ...]) -> Any:
        if not self.alive:
            return self.run_after_end(name, args)
        if name in VIEWS:
            return self.run_view(name, args)
        if name == "is_contiguous":
            return plan_row(name, args)
        if name == "bitcast":
            form, members = plan_row(name, args), _ReinterpretedMembers(*args)
            return set_scalar(wrap_batch(members.value, BatchTracker(self, members), form), args[0])
        if name in COMPOSITIONS:
            return run_composed(name, args)
        if name not in RULES:
            raise error(NotImplementedError, f"the op {name} has no batching rule")
        # The plan checks the arguments as the user gave them, so the rules need not; it also shapes their results.
        plan: Any = None if name in UNPLANNED else plan_row(name, args)
        if name in WRITES:
            return self._write(name, args)
        results = RULES[name](name, plan, *self._lanes(name, args))
        if type(results) is tuple:
            return tuple(self.track(y, owned=True, plan=form) for y, form in zip(results, plan, strict=True))
        if plan is not None and results.shape[1:] != plan.shape:
            results = ops.reshape(results, (self.size, *plan.shape))
        return self.track(results, owned=True, plan=plan)

    def _write(self, name: str, args: tuple[Any, ...]) -> None:
        target, tracker = args[0], None
        if self.owns(target):
            target._tracker.members.own()
        else:  # it is about to differ from member to member, which its own bytes cannot hold
            reclaim(name, target)
            root = separate(target, True)
            tracker = BatchTracker(self, Mirror(differentiably(self.members_of, root), False).own())
            tracker.frame, tracker.lifted_from = frame_of(root), root
            set_tracker(target := separate(target, False), tracker)
        # Finding a view may move the members of its root, which can be the target's. So the target is found last.
        _, *operands = self._lanes(name, (None, *args[1:]))
        RULES[name](name, None, Lanes(self.unwrap(target), True, target.shape, self.size), *operands)
        target._tracker.members.after_write()
        if tracker is not None:
            set_tracker(args[0], tracker)

    def call(self, function: Any, inputs: tuple[Array, ...]) -> list[Array]:
        batched = function.batched(Batch(self.size, self._draws_apart), [self.owns(x) for x in inputs])
        state = local.state
        running, state.batches = state.batches, tuple(level for level in state.batches if level.rank < self.rank)
        try:
            outputs = batched.apply(self.unwrap(inputs))
        finally:
            state.batches = running
        return [self.track(y, owned=False) for y in outputs]
