"""Sparing a derivative's procedure some temporary arrays. A row whose result has one use needs no memory for it.

- An array is read in place of its copy, where nothing changes either while the copy is in use.
- An array that only scales another is computed again for each use.
- Whether a sum is unused matters only if it is zero. So its terms are computed again for that, and only then.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx._derivatives.composing import Composer, is_array, is_elementwise
from arrayx._derivatives.timeline import Timeline
from arrayx._dtypes import bool as bool_
from arrayx._procedures.aliasing import Aliasing, sources_of
from arrayx._procedures.statements import Procedure, Value, values_in

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._procedures.statements import Block, Operand, Statement
    from arrayx.devices import Device

_SCALINGS = ("negative", "multiply", "chain_mask")
_LONG, _DEEPEST = 32, 4  # the terms of a sum that is worth a branch, and the rows of a term that are written again


def _is_copy(statement: Statement) -> bool:
    x = statement.args[0] if statement.kind == "row" and statement.name == "cast" else None
    return is_array(x) and statement.args[0].dtype is statement.args[1] and not statement.is_cut


def _needless_copies(block: Block) -> set[Statement]:
    timeline, roots = Timeline(block), Aliasing(block).roots
    needed, last_reads = set["Value"](), dict["Value", int]()
    writes: dict[Value, list[int]] = {}
    for write, x in timeline.writes:
        for root in roots(x):
            writes.setdefault(root, []).append(timeline.order[write])
    needed.update(writes, *map(roots, filter(is_array, values_in(block.yields))))
    for statement in timeline.order:
        if statement.blocks or statement.kind in ("alias", "overlap"):
            passed = values_in([statement.args, *[inner.yields for inner in statement.blocks]])
            needed.update(*map(roots, filter(is_array, passed)))
        for root in [root for x in sources_of(statement) for root in roots(x)]:
            loops = timeline.loops[timeline.homes[statement]][len(timeline.loops[timeline.homes[root]]) :]
            last_reads[root] = max(last_reads.get(root, 0), timeline.ends[loops[0] if loops else statement])
    found = set["Statement"]()
    for copy in reversed(list(filter(_is_copy, timeline.order))):
        start, end = timeline.order[copy], last_reads.get(copy.results[0], 0)
        sources = roots(copy.args[0])
        if copy.results[0] not in needed and not any(start < n < end for x in sources for n in writes.get(x, ())):
            found.add(copy)
            last_reads.update({x: max(last_reads.get(x, 0), end) for x in sources})
    return found


def _operand_of(x: Operand, name: str) -> Operand:
    return x.source.args[0] if type(x) is Value and x.source is not None and x.source.name == name else None


class _Tidier(Composer):
    def __init__(self, block: Block, device: Device) -> None:
        super().__init__([x.like() for x in block.params], device)
        self._needless = _needless_copies(block)
        self._recent = set["Statement"]()  # elementwise ones of this block, since which nothing has been written

    def copy(self, statement: Statement) -> Sequence[Operand]:
        if statement in self._needless:
            return [self.copied(statement.args[0])]
        if statement.kind in ("row", "write"):
            for x in filter(self._only_scales, statement.operands):
                self.copies[x] = super().copy(x.source)[0]  # type: ignore[arg-type]
        if statement.blocks or statement.kind in ("store", "write"):
            self._recent = set()
        terms: Any = (
            _operand_of(_operand_of(statement.args[1], "all"), "is_unused") if statement.name == "marked" else None
        )
        if is_array(terms) and terms.source in self._recent and math.prod([n or _LONG for n in terms.shape]) >= _LONG:
            return [self._marked_if_zero(statement)]
        results = super().copy(statement)
        if statement.blocks:
            self._recent = set()
        elif is_elementwise(statement) and not statement.is_cut:
            self._recent.add(statement)
        return results

    def _only_scales(self, x: Value) -> bool:
        if x.shape is None or x.source not in self._recent or x.source.name not in _SCALINGS:
            return False
        arrays = list(filter(is_array, x.source.operands))
        return len(arrays) == 1 and arrays[0].source not in self._recent

    def _anew(self, x: Value, depth: int) -> None:
        if depth and x.shape is not None and x.source in self._recent:
            for each in x.source.operands:
                self._anew(each, depth - 1)
            self.copies[x] = super().copy(x.source)[0]

    def _marked_if_zero(self, marking: Statement) -> Operand:
        total, unused = self.copied(marking.args[0]), marking.args[1]

        def marked() -> list[Operand]:
            copies = dict(self.copies)
            self._anew(unused.source.args[0], _DEEPEST)
            found = self.apply("marked", total, Composer.copy(self, unused.source)[0])
            self.copies.update(copies)
            if not is_array(total):
                return [found]
            self.write("assign", total, found)
            return []

        if not is_array(total):
            return self.branch(self.compute("not_equal", total, 0), [total], lambda: [total], marked)[0]
        total = self.copy_of(total)
        self.branch(self.row("all", (total, None, False), bool_, None), [], list, marked)
        return total


def tidied(procedure: Procedure, device: Device) -> Procedure:
    writer = _Tidier(procedure.block, device)
    writer.block.yields = writer.inline(procedure.block, writer.block.params)
    return Procedure(writer.block, procedure.written, procedure.outputs)
