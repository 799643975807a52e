"""Sparing a derivative's procedure some temporary arrays. A row whose result has one use needs no memory for it.

- An array is read in place of its copy, where nothing changes either while the copy is in use.
- An array that only scales another is computed again for each use.
- The rows of the chain rule differ from plain products only in their zeros, and where those are NaN. So a sum is first
  taken of plain products. Only if that is zero or NaN are its terms computed again, and searched for marks.
- A negation moves into the smaller factor of the product that follows.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._derivatives.composing import Composer, is_array, is_elementwise, is_floating
from arrayx._derivatives.timeline import Timeline
from arrayx._dtypes import bool as bool_
from arrayx._procedures.aliasing import Aliasing, sources_of
from arrayx._procedures.statements import Procedure, Value, values_in

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._procedures.statements import Block, Operand, Statement
    from arrayx.devices import Device

_SCALINGS = ("negative", "multiply", "chain_mask")
_PRODUCTS = ("chain_multiply", "chain_carry", "chain_mask", "chain_steep", "chain_forward")
_DEEPEST = 4  # the rows of a term that are written again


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
        if statement.name in ("chain_multiply", "chain_carry") and (product := self._without_negation(statement)):
            self._recent.add(statement)
            return [product]
        if statement.kind in ("row", "write"):
            for x in filter(self._only_scales, statement.operands):
                self.copies[x] = super().copy(x.source)[0]  # type: ignore[arg-type]
        if statement.blocks or statement.kind in ("store", "write"):
            self._recent = set()
        terms: Any = (
            _operand_of(_operand_of(statement.args[1], "all"), "is_unused") if statement.name == "marked" else None
        )
        if is_array(terms) and terms.source in self._recent and _operand_of(statement.args[0], "sum") is terms:
            return [self._marked_sum(statement, terms)]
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

    def _without_negation(self, product: Statement) -> Value | None:
        change, factor = product.args
        if _operand_of(change, "chain_mask") is None or change.source.args[1] != -1 or product.is_cut:
            return None
        if (
            change.source not in self._recent
            or not is_floating(factor)
            or change.source.args[0].dtype is not change.dtype
        ):
            return None
        return self.apply(product.name, self.typed(change.source.args[0]), self.apply("negative", self.typed(factor)))  # type: ignore[no-any-return]

    def _anew(self, x: Operand, depth: int, is_plain: bool) -> Operand:
        """Compute an array again. If it `is_plain`, the products that it ends in are ordinary ones."""
        if not (depth and is_array(x) and x.source in self._recent):
            return self.typed(x)
        name, (first, *others) = x.source.name, x.source.args
        if name == "cast":
            return self.typed(x)
        is_product = is_plain and name in _PRODUCTS and x.dtype.kind == "f"
        args = self._anew(first, depth - 1, is_product), *[self._anew(each, depth - 1, False) for each in others]
        return self.apply("multiply" if is_product else name, *args)

    def _marked_sum(self, marking: Statement, terms: Value) -> Operand:
        def reduced(y: Value, x: Value) -> Value:
            assert y.source is not None
            return self.add("row", y.source.name, (x, *y.source.args[1:]), [y.like()])[0]

        def marked() -> list[Operand]:
            exact = reduced(marking.args[0], self._anew(terms, _DEEPEST, False))
            unused = reduced(marking.args[1], self.apply("is_unused", self._anew(terms, _DEEPEST, False)))
            found = self.apply("marked", exact, unused)
            if not is_array(total):
                return [found]
            self.write("assign", total, found)
            return []

        total = reduced(marking.args[0], self._anew(terms, _DEEPEST, True))
        is_usual = self.apply("greater", self.apply("abs", total), 0)
        if not is_array(total):
            return self.branch(is_usual, [total], lambda: [total], marked)[0]
        self.branch(self.row("all", (is_usual, None, False), bool_, None), [], list, marked)
        return total


def tidied(procedure: Procedure, device: Device) -> Procedure:
    writer = _Tidier(procedure.block, device)
    writer.block.yields = writer.inline(procedure.block, writer.block.params)
    return Procedure(writer.block, procedure.written, procedure.outputs)
