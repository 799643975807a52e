"""The branch, and its rules."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._control.bodies import TRACKED, Body, input_like, row_major
from arrayx._control.closures import derive, slot_of
from arrayx._control.operations import Joint, Operation, Sums, run_batched, run_pushed, split, spread
from arrayx._control.residuals import residuals_of
from arrayx._dispatch.modes import apart_from_modes
from arrayx._dtypes import int64
from arrayx._graph import control
from arrayx._graph.nodes import Node

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from arrayx._base.typing import Array
    from arrayx._control.closures import Flat
    from arrayx._control.operations import Arrays, Pullback
    from arrayx._transforms.batch import Batch
    from arrayx._transforms.reverse import Reverse


def selected(mask: Array, new: Array, old: Array) -> Array:
    """Choose for each member along the leading axis."""
    return new if new is old else ops.where(ops.reshape(mask, (-1, *[1] * (new.ndim - 1))), new, old)


def branched(
    index: Array, functions: Sequence[Flat], operands: Arrays, shared: Mapping[int, int], sources: list[Any]
) -> Arrays:
    """Return the results of one of some functions that a rule has made."""
    slots = [slot_of(x, is_carried=False) for x in operands]
    bodies, extras = derive(functions, slots, sources, operands)
    return Branch(bodies, shared, len(operands))(
        [index if index.dtype is int64 else ops.cast(index, int64), *operands, *extras]
    )


class Branch(Operation):
    """Its operands are the index, and the inputs of every body.

    `shared` has the outputs that are the same for all members of a batch, each with the input that it continues. Where
    members part, the bodies run in turn, and each takes those from the one before.
    """

    __name__ = "branch"

    def __init__(self, bodies: Sequence[Body], shared: Mapping[int, int], changing: int) -> None:
        """The first so many inputs may be returned, whole or after a write."""
        self._bodies, self._shared, self.summed = bodies, shared, 1 + changing
        self.forms = [apart_from_modes(row_major, y._form) for y in bodies[0].outputs]
        self.devices = [y.device for y in bodies[0].outputs if y.device]
        self.can_fail = any(body.can_fail for body in bodies)
        self.sources = [source for body in bodies for source in body.sources]

    def call(self, operands: tuple[Any, ...]) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return control.branch, (tuple([body.graph for body in self._bodies]), operands[0], operands[1:])

    def flow(self, marks: Sequence[int], is_batch: bool) -> list[int]:
        found = [max(each) for each in zip(*[body.flow(marks[1:], is_batch) for body in self._bodies], strict=True)]
        return [mark if place in self._shared or not marks[0] else TRACKED for place, mark in enumerate(found)]

    def batched(self, level: Batch, operands: Arrays, marks: list[int]) -> Arrays:
        (index, *operands), wanted = operands, self.flow(marks, True)
        if not marks[0]:

            def run(body: Body, *arrays: Array) -> Arrays:
                return run_batched(body, level.size, level.mask, marks[1:], wanted, arrays)

            return branched(index, [partial(run, body) for body in self._bodies], operands, self._shared, self.sources)

        def take(body: Body, mask: Array, *results: Array) -> Arrays:
            given = list(operands)
            for place, source in self._shared.items():
                given[source] = results[place]
            pairs = zip(run_batched(body, level.size, mask, marks[1:], wanted, given), results, strict=True)
            return [new if i in self._shared else selected(mask, new, old) for i, (new, old) in enumerate(pairs)]

        results: Arrays = [
            operands[self._shared[i]]
            if i in self._shared
            else ops.zeros((level.size, *form.shape), dtype=form.dtype, device=self.devices[i])
            for i, form in enumerate(self.forms)
        ]
        index, shared = ops.minimum(ops.maximum(index, 0), len(self._bodies) - 1), {i: i for i in self._shared}
        for place, body in enumerate(self._bodies):
            mask = index == place if level.mask is None else (index == place) & level.mask
            functions: list[Flat] = [lambda *results: results, partial(take, body, mask)]
            results = branched(ops.any(mask), functions, results, shared, self.sources)
        return results

    def pushed(self, operands: Arrays, tangents: Sequence[Array | None]) -> tuple[Arrays, Arrays]:
        marks = [TRACKED * (t is not None) for t in tangents]
        wanted = self.flow(marks, False)

        def run(body: Body, *arrays: Array) -> Arrays:
            values, given = split(arrays, len(marks) - 1)
            outputs, changes = run_pushed(body, wanted, values, spread(given, marks[1:]))
            return [*outputs, *changes]

        functions, given = [partial(run, body) for body in self._bodies], [t for t in tangents if t is not None]
        results = branched(operands[0], functions, [*operands[1:], *given], self._shared, self.sources)
        return results[: len(wanted)], results[len(wanted) :]

    def linearized(self, level: Reverse, operands: Arrays, marks: list[int]) -> tuple[Arrays, Arrays, Pullback]:
        """Each body also gives the residuals of all, with zeros for those of the others. Draws are among them."""
        wanted, count, summed = self.flow(marks, False), len(marks) - 1, Sums(operands, marks, self.summed)
        joints = [Joint(level, body, marks[1:], wanted, self.summed - 1, operands) for body in self._bodies]
        extras = [joint.body.inputs[count + len(joint.cotangents) :] for joint in joints]
        parts, saved, read = [joint.body.outputs[len(wanted) :] for joint in joints], [], set[int]()
        for joint, outputs in zip(joints, parts, strict=True):
            inputs = joint.body.inputs[:count]
            found = residuals_of(joint, inputs, [], outputs, keeps_draws=True)
            # A shared input is not the operand, if another body has run before.
            operand_places = {node: place for place, node in enumerate(inputs) if place not in self._shared.values()}
            saved.append([node for node in found if node not in operand_places])
            read.update(operand_places[node] for node in found if node in operand_places)
        places, forward, backward = sorted(read), [], []
        for own, joint in enumerate(joints):
            whole, blanks = joint.body, _own_or(saved, own, _blank)
            primal = [
                *[node for node in whole.nodes if node not in joint.linear],
                *[x for x in blanks if x not in saved[own]],
            ]
            others = _own_or(extras, own, input_like)
            forward.append(
                Body([*whole.inputs[:count], *others], primal, [*whole.outputs[: len(wanted)], *blanks], whole.cuts)
            )
            given = [
                *joint.cotangents,
                *[whole.inputs[place] for place in places],
                *_own_or(saved, own, input_like),
                *others,
            ]
            backward.append(Body(given, whole.nodes, parts[own], whole.cuts, has_checks=False))
        closed = [x for joint in joints for x in joint.extras]
        results, kept = split(Branch(forward, self._shared, self.summed - 1)([*operands, *closed]), len(wanted))
        back = Branch(backward, {}, len(joints[0].cotangents))

        def pullback(residuals: Arrays, cotangents: Arrays, starts: Mapping[int, Array]) -> Sequence[Array | None]:
            found = back([residuals[0], *cotangents, *summed.first(starts), *residuals[1:]])
            parts, totals = split(found, len(found) - len(summed))
            return spread([*parts, *summed.last(totals)], marks)

        return results, [operands[0], *[operands[1 + place] for place in places], *kept, *closed], pullback


def _own_or(groups: list[list[Node]], own: int, other: Callable[[Node], Node]) -> list[Node]:
    return [node if place == own else other(node) for place, group in enumerate(groups) for node in group]


def _blank(like: Node) -> Node:
    form = apart_from_modes(row_major, like._form)
    return Node(ops.zeros, (form.shape,), {"dtype": form.dtype, "device": like.device}, form, like.device)
