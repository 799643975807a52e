"""The loop of a fixed length, and its rules."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._control.bodies import TRACKED, Body, row_major
from arrayx._control.closures import derive, item_of, slot_of
from arrayx._control.operations import (
    Joint,
    Operation,
    Sums,
    run_batched,
    run_pushed,
    split,
    spread,
)
from arrayx._control.residuals import needed_inputs, residuals_of
from arrayx._dispatch.modes import apart_from_modes
from arrayx._graph import control
from arrayx._graph.nodes import needed_for
from arrayx._rules.zeros import unused_for
from arrayx._standard.manipulation import moveaxis

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from arrayx._base.typing import Array
    from arrayx._control.closures import Flat
    from arrayx._control.operations import Arrays, Pullback
    from arrayx._transforms.batch import Batch
    from arrayx._transforms.reverse import Reverse

_MOST_CARRIES = 1 << 22  # bytes that the reverse pass of a checkpointed body stacks, before it goes in pieces


def settled(body: Body, count: int, marks: Sequence[int], is_batch: bool) -> tuple[list[int], list[int]]:
    """Return how a level tracks the inputs and the outputs of a body whose first so many outputs come back to it."""
    marks = list(marks)
    while True:
        found = body.flow(marks, is_batch)
        found[:count] = map(max, marks[:count], found[:count])
        if found[:count] == marks[:count]:
            return marks, found
        marks[:count] = found[:count]


class Scan(Operation):
    """Its operands are the carried arrays, the sliced ones, and the fixed ones."""

    __name__ = "scan"

    def __init__(self, body: Body, length: int, reverse: bool, carried: int, sliced: int) -> None:
        self._body, self._length, self._reverse, self._carried, self._sliced = body, length, reverse, carried, sliced
        self.forms = apart_from_modes(
            lambda: [row_major(y._form, *[length] * (place >= carried)) for place, y in enumerate(body.outputs)]
        )
        self.devices = [y.device for y in body.outputs if y.device]
        self.can_fail, self.sources, self.summed = body.can_fail, body.sources, carried + sliced

    def _split(self, items: Sequence[Any]) -> list[list[Any]]:
        return split(items, self._carried, self._sliced)

    def call(self, operands: tuple[Any, ...]) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return control.scan, (self._body.graph, self._length, self._reverse, *map(tuple, self._split(operands)))

    def flow(self, marks: Sequence[int], is_batch: bool) -> list[int]:
        return settled(self._body, self._carried, marks, is_batch)[1]

    def _again(self, function: Flat, length: int, carried: Arrays, sliced: Arrays, fixed: Arrays) -> Arrays:
        slots = [*map(slot_of, carried), *map(item_of, sliced), *[slot_of(x, is_carried=False) for x in fixed]]
        (body,), extras = derive([function], slots, self.sources, operands := [*carried, *sliced, *fixed])
        body.is_checkpointed = self._body.is_checkpointed
        return Scan(body, length, self._reverse, len(carried), len(sliced))([*operands, *extras])

    def batched(self, level: Batch, operands: Arrays, marks: list[int]) -> Arrays:
        given, (marks, wanted) = marks, settled(self._body, self._carried, marks, True)
        triples = zip(operands, given, marks, strict=True)
        carried, sliced, fixed = self._split([level.members_of(x) if m > g else x for x, g, m in triples])
        sliced = [moveaxis(x, 0, 1) if mark else x for x, mark in zip(sliced, self._split(marks)[1], strict=True)]

        def step(*arrays: Array) -> Arrays:
            return run_batched(self._body, level.size, level.mask, marks, wanted, arrays)

        results = self._again(step, self._length, carried, sliced, fixed)
        return [moveaxis(y, 0, 1) if wanted[i] and i >= self._carried else y for i, y in enumerate(results)]

    def pushed(self, operands: Arrays, tangents: Sequence[Array | None]) -> tuple[Arrays, Arrays]:
        marks, wanted = settled(self._body, self._carried, [TRACKED * (t is not None) for t in tangents], False)
        changes = [
            unused_for(x) if mark and t is None else t for x, t, mark in zip(operands, tangents, marks, strict=True)
        ]
        groups = [
            [*values, *[t for t in each if t is not None]]
            for values, each in zip(self._split(operands), self._split(changes), strict=True)
        ]
        count, carried = len(groups[0]), self._carried

        def step(*arrays: Array) -> Arrays:
            values, given = list["Array"](), list["Array"]()
            for group, own in zip(split(arrays, count, len(groups[1])), self._split(marks), strict=True):
                values += group[: len(own)]
                given += group[len(own) :]
            outputs, changes = run_pushed(self._body, wanted, values, spread(given, marks))
            return [*outputs[:carried], *changes[: count - carried], *outputs[carried:], *changes[count - carried :]]

        last, last_changes, stacks, stacked_changes = split(
            self._again(step, self._length, *groups), carried, count - carried, len(wanted) - carried
        )
        return [*last, *stacks], [*last_changes, *stacked_changes]

    def linearized(self, level: Reverse, operands: Arrays, marks: list[int]) -> tuple[Arrays, Arrays, Pullback]:
        given, (marks, wanted) = marks, settled(self._body, self._carried, marks, False)
        count, varying, results = self._carried, self._carried + self._sliced, len(wanted)
        joint = Joint(level, self._body, marks, wanted, varying, operands)
        whole, operands = joint.body, [*operands, *joint.extras]
        inputs = [node for node in whole.inputs if node not in joint.linear]
        counts = [sum(map(bool, each)) for each in self._split(marks)]
        to_carried, to_sliced, to_fixed = split(whole.outputs[results:], *counts[:2])
        from_carried, from_stacks, sums = split(
            joint.cotangents, counts[0], len(joint.cotangents) - counts[0] - counts[2]
        )
        outputs = [*to_carried, *to_fixed, *to_sliced]
        changing = [x for x, y in zip(inputs[:count], whole.outputs, strict=False) if x is not y]
        saved = (
            needed_inputs(whole, changing, outputs)
            if self._body.is_checkpointed
            else residuals_of(joint, changing, inputs[count:varying], outputs)
        )

        primal = [node for node in whole.nodes if node not in joint.linear]
        forward = Body(inputs, primal, [*whole.outputs[:results], *saved], whole.cuts)
        found = Scan(forward, self._length, self._reverse, count, self._sliced)(operands)

        graph = needed_for(whole.nodes, outputs, saved)
        used = {*outputs, *[x for node in graph for x in node.operands]}.difference(saved)
        items = [place for place in range(count, varying) if inputs[place] in used]
        fixed = [place for place, node in enumerate(inputs) if node in used and place not in items]
        sliced = [*from_stacks, *saved, *[inputs[place] for place in items]]
        back_inputs = [*from_carried, *sums, *sliced, *[inputs[place] for place in fixed]]
        back_body = Body(back_inputs, graph, outputs, whole.cuts, has_checks=False)
        backward = Scan(back_body, self._length, not self._reverse, counts[0] + counts[2], len(sliced))
        summed = Sums(operands, marks, varying)

        def pullback(residuals: Arrays, cotangents: Arrays, starts: Mapping[int, Array]) -> Sequence[Array | None]:
            parts = backward([*cotangents[: counts[0]], *summed.first(starts), *cotangents[counts[0] :], *residuals])
            first, totals, stacks = split(parts, counts[0], counts[2])
            each = spread([*first, *stacks, *summed.last(totals)], marks)
            return [g if mark else None for g, mark in zip(each, given, strict=True)]

        return found[:results], [*found[results:], *[operands[place] for place in (*items, *fixed)]], pullback

    def in_pieces(self, operands: Arrays) -> Arrays:
        """Return the results. A long loop over a checkpointed body runs as a loop of shorter ones, so that its reverse
        pass keeps only about twice the square root of the number of its carries."""
        carried, sliced, fixed = self._split(operands)
        length = math.isqrt(self._length)
        is_large = self._length * sum(x.nbytes for x in carried) > _MOST_CARRIES
        if not (self._body.is_checkpointed and is_large and length > 2):
            return self(operands)
        count, rest = divmod(self._length, length)
        main, others = slice(count * length), slice(count * length, None)
        if self._reverse:
            main, others = slice(rest, None), slice(rest)

        def piece(length: int) -> Scan:
            return Scan(self._body, length, self._reverse, self._carried, self._sliced)

        pieces = [ops.reshape(x[main], (count, length, *x.shape[1:])) for x in sliced]
        carried, stacks = split(
            self._again(lambda *arrays: piece(length)(arrays), count, carried, pieces, fixed), len(carried)
        )
        stacks = [ops.reshape(y, (count * length, *y.shape[2:])) for y in stacks]
        if rest:
            carried, more = split(piece(rest)([*carried, *[x[others] for x in sliced], *fixed]), len(carried))
            stacks = [ops.concat(pair[:: -1 if self._reverse else 1]) for pair in zip(stacks, more, strict=True)]
        return [*carried, *stacks]
