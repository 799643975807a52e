"""`vmap`'s level. An array that it tracks has one member's shape, and stands for an inner array with a leading axis."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.events import listeners
from arrayx._dispatch.layouts import Mirror, frame_of, locate
from arrayx._dispatch.levels import (
    VIEWS,
    WRITES,
    Level,
    Tracker,
    differentiably,
    is_differentiated,
    local,
    plan_row,
    reclaim,
    unmasked,
)
from arrayx._ffi import Base, Handle, active, base_of, root_on, separate, set_scalar, set_tracker, wrap_batch
from arrayx._rules.compositions import COMPOSITIONS, run_composed
from arrayx._table import ROWS
from arrayx._transforms.batch_rules import RULES, UNPLANNED, Lanes
from arrayx._transforms.members import Argument, Detached, LeftBehind, Reinterpreted
from arrayx._transforms.sparing import spared

if TYPE_CHECKING:
    from collections.abc import Iterator

    from arrayx._base.typing import Array, Changes


class BatchTracker(Tracker):
    __slots__ = ("members",)

    def __init__(self, level: Batch, members: Mirror) -> None:
        self.level, self.members = level, members
        self.frame = self.lifted_from = None

    def inner(self, x: Array) -> Array:
        if (fence := local.state.fence) is not None and self.level.rank < fence.rank:  # the members may move
            return fence.outside(self.inner, x)
        return self.members.like(x)


class Batch(Level):
    batches = True

    def __init__(self, size: int, draws_apart: bool) -> None:
        """The members of a Jacobian's batch share one run of the function, and so its random numbers."""
        super().__init__("vmap")
        self.size, self._draws_apart = size, draws_apart
        self.mask: Array | None = None  # within a loop or a branch that only some members run, which do
        self._aliases: WeakSet[Base] | None = None  # the records of unbatched arrays that share their memory

    def anew(self) -> Batch:
        """Return a level like this one, above all that are running."""
        return Batch(self.size, self._draws_apart)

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
        return wrap_batch(members, BatchTracker(self, Mirror(members, owned)), plan, None)

    def track_argument(self, members: Array) -> Array:
        return wrap_batch(members, BatchTracker(self, Argument(members)), None, None)

    def link(self, x: Array, alias: Array) -> None:
        """Note that two arrays share memory, in case a write gives one of them a batch."""
        if not self.owns(x):
            if self._aliases is None:
                self._aliases = WeakSet()
            self._aliases.update((base_of(x), base_of(alias)))

    def _aliases_of(self, target: Array) -> Iterator[Array]:
        """Yield the other roots over the memory of an unbatched array, as this level sees them."""
        seen = {target._base}
        for base in self._aliases or ():
            x = root_on(target, base)
            while x is not None and x._tracker is not None and x._tracker.level.rank >= self.rank:
                x = None if x._tracker.level.batches else x._tracker.inner(x)  # a batch has left this memory
            if x is not None and x._base not in seen:
                seen.add(x._base)
                yield x

    def detach(self, x: Array) -> Array:
        detached = separate(x, False)
        set_tracker(detached, BatchTracker(self, Detached(x._tracker.members)))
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
        if (fence := local.state.fence) is not None and self.rank < fence.rank:
            return fence.run(name, args)
        if name in VIEWS:
            return self.run_view(name, args)
        if name == "is_contiguous":
            return plan_row(name, args)
        if name == "bitcast":
            form, members = plan_row(name, args), Reinterpreted(*args)
            return set_scalar(wrap_batch(members.value, BatchTracker(self, members), form, args[0]), args[0])
        if name in COMPOSITIONS:
            return run_composed(name, args)
        if name not in RULES:
            raise error(NotImplementedError, f"the op {name} has no batching rule")
        if self.mask is not None:
            args = spared(name, args, self.track(self.mask, owned=False), self.owns)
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

    def _lifted(self, target: Array) -> list[tuple[Array, BatchTracker]]:
        """Return a tracker for an array that is about to differ from member to member, which its own bytes cannot
        hold, and then one for each of its aliases."""
        arrays = [target, *self._aliases_of(target)]
        roots = [separate(x, True) for x in arrays]
        frame = frame_of(roots[0])
        # Only one of them can bring its derivative along. The others see its members as constants.
        alike = [root for root in roots if root.dtype is frame.dtype and frame_of(root) == frame]
        keeper = next(filter(is_differentiated, alike), roots[0])
        members, lifted = Mirror(differentiably(self.members_of, keeper), False).own(), []
        for x, root in zip(arrays, roots, strict=True):
            can_follow = any(root is other for other in alike) and not is_differentiated(root)
            tracker = BatchTracker(
                self,
                members if root is keeper else Detached(members) if can_follow else LeftBehind(members.value, False),
            )
            tracker.lifted_from = root
            lifted.append((x, tracker))
        return lifted

    def _write(self, name: str, args: tuple[Any, ...]) -> None:
        target, lifted = args[0], []
        if active.modes:
            listeners.on_tracked_write(target)
        if not self.owns(target):
            reclaim(name, target)
            lifted = self._lifted(target)
            set_tracker(target := separate(target, False), lifted[0][1])
        members = target._tracker.members.own()
        if type(members) is Detached and any(isinstance(x, Handle) and x._tracker for x in args[1:]):
            members.settle(locate(target)[0])  # so that it stays tracked, if the write makes it so
        # Finding a view may move the members of its root, which can be the target's. So the target is found last.
        _, *operands = self._lanes(name, (None, *args[1:]))
        RULES[name](name, None, Lanes(self.unwrap(target), True, target.shape, self.size), *operands)
        members.after_write()
        for x, tracker in lifted:
            set_tracker(x, tracker)

    def call(self, function: Any, inputs: tuple[Array, ...]) -> list[Array]:
        batched = function.batched(self.anew(), [self.owns(x) for x in inputs])
        state = local.state
        running, state.batches = state.batches, tuple(level for level in state.batches if level.rank < self.rank)
        try:
            outputs = unmasked(batched.apply, self.unwrap(inputs if self.mask is None else (*inputs, self.mask)))
        finally:
            state.batches = running
        return [self.track(y, owned=False) for y in outputs]
