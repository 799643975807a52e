"""Reading once what a loop reads in each turn and never changes, though it writes to other parts of that array.

Reverse mode then keeps one copy of a pivot row, and not one for each row below it. The procedure is one that has run.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._derivatives.composing import Composer, is_array, is_floating, repeats_elements
from arrayx._derivatives.counters import Counters
from arrayx._procedures.aliasing import Aliasing, targets_of
from arrayx._procedures.bounds import combined, has_turns, linear
from arrayx._procedures.statements import Block, Procedure, Statement, Value, values_in, walk
from arrayx._procedures.writer import is_on_numbers

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._procedures.bounds import Linear
    from arrayx._procedures.statements import Operand
    from arrayx.devices import Device

    _Box = tuple[Value, list[tuple[Linear, Linear]]]  # an array, and the lowest and highest index on each of its axes


def _box(access: Statement) -> _Box:
    """Return the elements of a view, a load or a store."""
    spans = [[linear(i), linear(i)] for i in access.args[1]]
    for steps, length in zip(*access.args[2:], strict=True) if access.kind == "view" else ():
        for span, step in zip(spans, steps, strict=True):
            span[step > 0] = combined(span[step > 0], combined(linear(length), {None: 1}, -1), step)
    return access.args[0], [(low, high) for low, high in spans]


def _misses(write: Statement, read: Statement, counters: Counters) -> bool:
    access = write if write.kind == "store" else write.args[0].source
    if len(targets_of(write)) > 1 or access is None or access.kind not in ("store", "view"):
        return False
    (x, written), (y, spans) = _box(access), _box(read)
    return x is y and any(
        counters.is_less(d, a) or counters.is_less(b, c) for (a, b), (c, d) in zip(written, spans, strict=True)
    )


class _Steadier(Composer):
    def __init__(self, block: Block, device: Device) -> None:
        super().__init__([x.like() for x in block.params], device)
        self._aliasing, self._counters = Aliasing(block), Counters(block)

    def _steady(self, loop: Statement) -> tuple[list[Statement], list[Statement]]:
        """Return the statements that are the same in all turns, and those of them that read an array which changes."""
        (body,) = loop.blocks
        writes, others = [each for each in walk(body) if targets_of(each)], set(values_in(body.yields))
        for each in walk(body):  # a copy can stand only for an operand whose elements are read
            others.update(values_in([inner.yields for inner in each.blocks]), targets_of(each))
            others.update(() if each.kind in ("row", "write", "length") else each.operands)
        varying, steady, reads = set(body.params), list[Statement](), list[Statement]()
        for each in body.statements if any(write.kind == "write" for write in writes) else ():
            is_steady = varying.isdisjoint(each.operands)
            if is_steady and each.kind in ("view", "load"):
                near = [w for w in writes if any(self._aliasing.may_share(x, each.args[0]) for x in targets_of(w))]
                (y,), is_apart = each.results, all(_misses(write, each, self._counters) for write in near)
                can_copy = y.shape is None or not (y in others or repeats_elements(y))
                reads += [each] * bool(near and is_apart and can_copy and is_floating(y) and not each.is_cut)
                is_steady = is_apart or each.kind == "view"
            else:
                is_steady &= each.kind in ("constant", "exact", "index", "length") or is_on_numbers(each)
            if is_steady:
                steady.append(each)
            else:
                varying.update(each.results)
        return steady, reads

    def copy(self, statement: Statement) -> Sequence[Operand]:
        if statement.kind != "loop" or any(map(is_array, statement.results)):
            return super().copy(statement)
        steady, reads = self._steady(statement)
        if not reads:
            return super().copy(statement)
        (old,), first = statement.blocks, self.copied(statement.args[3:])

        def run() -> Sequence[Operand]:
            self.inline(Block([], steady), ())
            for y in filter(is_array, [each.results[0] for each in reads]):
                self.copies[y] = self.copy_of(self.copies[y])
            body = Block(old.params, [each for each in old.statements if each not in steady], old.yields)
            return Composer.copy(self, Statement("loop", statement.name, statement.args, statement.results, (body,)))

        runs = has_turns(statement) or self.compute("greater", self.turns(*self.copied(statement.args[:3])), 0)
        return self.branch(runs, statement.results, run, lambda: first)


def with_steady_reads(procedure: Procedure, device: Device) -> Procedure:
    writer = _Steadier(procedure.block, device)
    writer.block.yields = writer.inline(procedure.block, writer.block.params)
    return Procedure(writer.block, procedure.written, procedure.outputs)
