"""What the tracer of a compiled call does for a training step: for `grad`, `backward` and an optimiser's counts.

An outside array's `grad` is state like any attribute, which is guarded where it is read and stored after the program.
A backward pass is traced like any other ops, as long as its whole graph was recorded within the call.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from arrayx._compiler.backward import records_behind
from arrayx._compiler.bodies import BodyTracer
from arrayx._compiler.counting import as_count
from arrayx._dispatch.stand_ins import class_attribute
from arrayx._dtypes import HALVES
from arrayx._graph.nodes import Node
from arrayx._observer.steps import called
from arrayx._observer.uses import CALLS
from arrayx._operands.conversion import is_array
from arrayx._table.codes import By, Check
from arrayx._transforms import tape
from arrayx._transforms.accumulation import unrounded_sum
from arrayx._transforms.escapes import has_current_conversions
from arrayx.backend import CORE
from arrayx.devices import CPU

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array
    from arrayx._compiler.tracked_inputs import TrackedInputs
    from arrayx._graph.buffers import Buffer
    from arrayx._observer.frames import Frames
    from arrayx._observer.state import State
    from arrayx._transforms.graph import Node as Record


def _has_ranks() -> bool:
    return tape.exchange_for is not None


def _is_bare(x: Array) -> bool:
    return x._is_root and getattr(x, "_frozen_hooks", None) is None


class TrainingTracer(BodyTracer):
    first_order: float
    frames: Frames
    inputs: dict[Buffer, int]
    moving: set[Node]
    state: State
    tracked: TrackedInputs
    _added_to: tuple[Array, ...] = ()  # the outside leaves whose earlier gradients a backward pass has added to

    # Gradients

    def _is_new_leaf(self, x: Array) -> bool:
        return (leaf := tape.leaf_of(x)) is not None and leaf.order < self.first_order and leaf.owner() is x

    def on_gradient(self, x: Array) -> None:
        guards = self.state.guards
        if guards.is_outside(x):
            held = self.state.field(x, "_grad", True)
            if is_array(held) and held.dtype in HALVES and (place := guards.place_of(held)) is not None:
                guards.take(guards.names[place], unrounded_sum(held), called(unrounded_sum, place))
        elif not self._is_new_leaf(x):
            super().on_gradient(x)

    def on_new_gradient(self, x: Array, gradient: Array | None) -> None:
        guards = self.state.guards
        if any(is_array(y) and y._is_scalar and guards.is_outside(y) for y in (x, gradient)) and gradient is not None:
            raise self.give_up("makes a scalar from outside into a gradient, or gives it one")
        if guards.is_outside(x):
            self.state.set_field(x, "_grad", gradient)
        else:
            self.on_gradient(x)

    def on_tracking(self, x: Array) -> None:
        """A step may freeze and thaw outside leaves that have no hooks, as that of a GAN does."""
        guards, leaf = self.state.guards, tape.leaf_of(x)
        if (place := guards.place_of(x)) is None or self.tracked.is_switched(x):
            return
        if leaf in self.tracked.leaves and leaf.owner() is x:
            self._reach(leaf, *self.tracked.leaves[leaf])
            is_plain = leaf.hooks is None
        else:
            is_plain = x._tracker is None and not x._is_scalar and guards.require(_is_bare, place)
        if is_plain:
            self.tracked.switch(x, place)
        else:
            super().on_tracking(x)

    def on_backward_from(self, root: Record) -> None:
        _, leaves = records_behind(self, [root])
        if not all(leaf in self.tracked.leaves for leaf in leaves):
            raise self.give_up("calls `backward` through a graph from outside")
        self.state.require_once(has_current_conversions, "the numbers that were taken from the tape")
        self.state.require_once(_has_ranks, "the number of ranks")
        if leaves and _has_ranks():
            raise self.give_up("communicates with other ranks, or may")
        for leaf in leaves:
            self._reach(leaf, *self.tracked.leaves[leaf])
        owners = [self.state.guards.values[self.tracked.leaves[leaf][1]] for leaf in leaves]
        if added_to := [
            x for x in owners if (id(x), class_attribute(type(x), "_grad")) not in self.state.journal.stores
        ]:
            if not self._added_to:
                tape.accumulation_lock().acquire()
            self._added_to += tuple(added_to)

    @property
    def accumulates(self) -> bool:
        """Whether the call leaves a sum of gradients, which other threads may be adding to as well."""
        return any(x._grad is not None for x in self._added_to if hasattr(x, "_grad"))

    def release_gradients(self) -> None:
        if self._added_to:
            self._added_to = ()
            tape.accumulation_lock().release()

    def _reach(self, leaf: Any, place: int, array_place: int) -> None:
        """Guard where an outside leaf's gradient goes, and the hooks on its way."""
        guards, name = self.state.guards, self.state.guards.names[array_place]
        if leaf.owner() is not guards.values[array_place]:
            self._hold_for_this_call_alone()
            raise self.give_up("calls `backward` through an alias of a leaf from outside")
        owner = guards.step(name, leaf.owner, (By.ATTRIBUTE, place, "owner"))
        guards.step(name, leaf.owner(), called(operator.call, owner), Check.ALIAS, array_place)
        guards.take(f"the hooks of {name}", leaf.hooks, (By.ATTRIBUTE, place, "hooks"))
        if leaf.hooks is not None:
            self.frames.uses.use((leaf.hooks,), CALLS)
            self.on_callback()

    def _hold_for_this_call_alone(self) -> None:
        raise NotImplementedError

    # Counts and settings

    def on_number(self, x: Array) -> float | None:
        """A number that comes from inputs by arithmetic on single elements is found before the program, and varies."""
        if x._tracker is not None or x.dtype.kind != "f" or not self._is_dynamic(x):
            return None
        node, buffer = self._as_nodes(x), self.place_of(x).buffer
        read: Callable[..., float]
        if node is buffer.first and buffer in self.inputs and x.device is CPU:
            read, places = CORE.item, [self.inputs[buffer]]
        elif (count := as_count(self, node)) is not None and count.places:
            read, places = count.number, count.places
        else:
            return None
        guards = self.state.guards
        number = read(*[guards.values[place] for place in places])
        place = guards.step(guards.names[places[0]], number, called(read, *places), Check.TYPE, float)
        return self.state.varying.follow(number, place)  # type: ignore[no-any-return]
