"""From a graph to something that runs it."""

from __future__ import annotations

import gc
from array import array
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from arrayx._base.loading import loaded
from arrayx._compiler.blocking import in_blocks
from arrayx._compiler.control_lowering import ControlLowering, Perform, checks_in, nodes_within
from arrayx._compiler.control_steps import fuse_within
from arrayx._compiler.finishing import finished
from arrayx._compiler.fusion import fuse
from arrayx._compiler.machine.assembly import cpu_assembler
from arrayx._compiler.machine.builder import current_emitter
from arrayx._compiler.pooling import pool_before_relu
from arrayx._compiler.slicing import push_slices
from arrayx._ffi import active
from arrayx._graph import nodes
from arrayx._graph.nodes import Node, evaluate, needed_for
from arrayx.devices import CPU, Device

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._base.typing import Array
    from arrayx._compiler.placement import Placement


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Keep modes from the ops that plan a program. Planning makes many small objects and no garbage, so the cycle
    collector pauses too, which would take much of the time."""
    was_enabled, modes = gc.isenabled(), active.modes
    try:
        gc.disable()
        active.modes = ()
        yield
    finally:
        active.modes = modes
        if was_enabled:
            gc.enable()


class Unreplayable(Exception):
    """The call must be made eagerly."""


def _placement_for(graph: Sequence[Node], inputs: Sequence[Node]) -> tuple[type[Placement], Device]:
    devices = {node.device for node in (*nodes_within(graph), *inputs) if node.device}
    if len(devices) > 1:  # unused inputs do not count
        devices = {each.device for node in nodes_within(graph) for each in (node, *node.operands) if each.device}
    if not any(device._is_accelerator for device in devices):
        return cpu_assembler(), CPU
    if len(devices) > 1:
        raise Unreplayable("computes on an accelerator and on another device")
    return loaded("launches").Launches, devices.pop()


def as_one_op(name: str, run: Callable[[tuple[Array, ...]], Any], arrays: tuple[Array, ...]) -> Any:
    """Give a program to the innermost mode."""

    def op(*given: Array) -> Any:
        return run(given)

    op.__name__, modes = name, active.modes
    try:
        active.modes = modes[:-1]
        return modes[-1].dispatch(op, arrays, {})
    finally:
        active.modes = modes


class Program:
    """Computes some nodes from the given ones, and then writes to those."""

    @_undisturbed()
    def __init__(
        self,
        name: str,
        graph: Sequence[Node],
        inputs: Sequence[Node],
        results: Sequence[Node],
        writes: Sequence[tuple[Node, Node]] = (),
        *,
        has_regions: bool = True,
        is_trial: bool = False,
    ) -> None:
        self.name, self._inputs, self._results, self._writes = name, inputs, results, writes
        self._reservations = reservations = [node for node in graph if node.op is nodes.reserve]
        wanted = [*results, *[source for _, source in writes], *checks_in(graph)]
        needed = needed_for(graph, wanted, [*inputs, *reservations])
        self._nodes = push_slices(pool_before_relu(needed, wanted[: len(results) + len(writes)]), wanted)
        place, device = _placement_for([*self._nodes, *wanted], inputs)
        blocked, outputs = in_blocks(self._nodes, wanted[: len(results) + len(writes)])
        if not device._is_accelerator:
            blocked, outputs = finished(blocked, outputs, [first for first, _ in writes])
        results, sources = outputs[: len(results)], outputs[len(results) :]
        writes = [(written, source) for (written, _), source in zip(writes, sources, strict=True)]
        lowering = ControlLowering(blocked, inputs, reservations, target := place.target_for(device))
        emitter = current_emitter() if has_regions and target.is_generated else None
        lowering.rearrange(outputs, emitter)
        self.groups = fuse(steps := lowering.finish(results, writes), target)
        fuse_within(steps, target)
        for step in steps:
            if type(step) is Perform:
                step.is_trial = is_trial
        constants = {value: x for value, x in lowering.constants.items() if value.uses or value.is_kept}
        self._constants = tuple(constants.values())
        placement = place([*lowering.inputs, *constants], self.groups)
        self._runner = placement.finish([lowering.refs[node].value for node in results])

    @cached_property
    def _without_regions(self) -> Program:
        """A routine gives up on errors and on rare values, before any input is written. The core's rows know better."""
        graph = [*self._reservations, *self._nodes]
        return Program(self.name, graph, self._inputs, self._results, self._writes, has_regions=False)

    def run(self, arrays: tuple[Array, ...], numbers: bytes = b"") -> Any:
        """Return the results, or the number of a guard that failed. Any active modes see this as one op."""
        if active.modes:
            return as_one_op(self.name, lambda given: self.run(given, numbers), arrays)
        results = self._runner(arrays + self._constants, numbers)
        return self._without_regions.run(arrays, numbers) if results is None else results

    def interpret(self, arrays: Sequence[Array]) -> list[Array]:
        """Run op by op, so that levels and modes can follow. The program must not write or draw."""
        return evaluate(self._nodes, dict(zip(self._inputs, arrays, strict=True)), self._results)


def run_part(graph: Sequence[Node], given: dict[Node, Any], wanted: Sequence[Node]) -> dict[Node, Any]:
    """Compute part of a running trace, if one program can. Assembling changes nodes, so it is given copies."""
    copies = {node: node for node in given}
    for node in graph:
        copies[node] = Node(node.op, nodes.with_values(node.args, copies), node.kwargs, node._form, node.device)
    draws, inputs = ([node for node in given if (node.op is nodes.reserve) is flag] for flag in (True, False))
    steps, results = [*draws, *[copies[node] for node in graph]], [copies[node] for node in wanted]
    try:
        program = Program("part of a trace", steps, inputs, results, is_trial=True)
    except Unreplayable:
        return {}
    numbers = array("Q", [word for node in draws for word in given[node]]).tobytes()
    try:
        values = program.run(tuple(given[node] for node in inputs), numbers)
    except ValueError:  # the ops will say why, which may be that a body needs another branch
        return {}
    return dict(zip(wanted, values, strict=True)) if type(values) is tuple else {}
