"""Moving out of each loop what is the same in all its turns."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from arrayx._procedures.aliasing import Aliasing, sources_of
from arrayx._procedures.bounds import has_turns, interval
from arrayx._procedures.statements import Block, Value, values_in, walk
from arrayx._procedures.writer import Writer, is_on_numbers, may_fail

if TYPE_CHECKING:
    from arrayx._procedures.aliasing import Roots
    from arrayx._procedures.statements import Operand, Procedure, Statement


def _is_harmless(statement: Statement) -> bool:
    """Whether it may run where it otherwise would not."""
    is_cheap = statement.kind in ("constant", "exact", "length", "math", "view") or is_on_numbers(statement)
    return is_cheap and not may_fail(statement)


def _is_inside(i: Operand, length: int | None, reach: tuple[int, int] = (0, 0)) -> bool:
    low, high = interval(i)
    return length is not None and low + reach[0] >= 0 and high + reach[1] < length


def _is_whole(x: Value) -> bool:
    """Whether all its elements exist, whatever has been checked."""
    if x.source is None or x.source.kind not in ("view", "alias"):
        return True
    if x.source.kind == "alias":
        return _is_whole(base := x.source.args[0]) and None not in (base.shape or ())
    base, starts, steps, lengths = x.source.args
    spans = [[step * max(interval(n)[1] - 1, 0) for step in row] for row, n in zip(steps, lengths, strict=True)]
    reaches = [(sum(min(row[i], 0) for row in spans), sum(max(row[i], 0) for row in spans)) for i in range(len(starts))]
    return _is_whole(base) and all(map(_is_inside, starts, base.shape, reaches))


def _needs_no_check(statement: Statement) -> bool:
    """Whether it keeps to its arrays even if a length turns out not to be what the later statements take it for."""
    if statement.kind == "load":
        x, indices = statement.args
        return _is_whole(x) and all(map(_is_inside, indices, x.shape))
    if statement.kind == "alias":
        return None not in (statement.args[0].shape or ()) and _is_whole(statement.args[0])
    return all(_is_whole(x) and None not in (x.shape or ()) for x in sources_of(statement))


def _checks_a_length(statement: Statement, varying: set[Value]) -> bool:
    is_index = statement.kind == "index" and type(statement.args[1]) is Value
    return statement.kind == "check" or (is_index and statement.args[1] in varying)


class _Hoisting:
    def __init__(self, whole: Block) -> None:
        self._aliasing = aliasing = Aliasing(whole)
        blocks = [whole, *[block for statement in walk(whole) for block in statement.blocks]]
        yielded = [aliasing.roots(x) for block in blocks for x in values_in(block.yields) if x.shape is not None]
        self._apart = aliasing.written_in(whole).union(*yielded)  # memory that each turn must have for itself

    def block(self, block: Block) -> Block:
        statements = list["Statement"]()
        for each in block.statements:
            inner = replace(each, blocks=tuple(map(self.block, each.blocks))) if each.blocks else each
            statements += self._loop(inner) if each.kind == "loop" else [inner]
        return Block(block.params, statements, block.yields)

    def _can_move(self, statement: Statement, varying: set[Value], written: Roots) -> bool:
        if statement.blocks or statement.kind in ("store", "write") or not varying.isdisjoint(statement.operands):
            return False
        if any(not written.isdisjoint(self._aliasing.roots(x)) for x in sources_of(statement)):
            return False
        if statement.name == "reshape" and not written.isdisjoint(self._aliasing.roots(statement.args[0])):
            return False  # as it may copy
        return self._apart.isdisjoint(statement.results)

    def _loop(self, loop: Statement) -> list[Statement]:
        """Each statement of a body runs in its first turn, and it is no matter which fails first.

        But none may read memory ahead of a check that makes this safe.
        """
        (body,) = loop.blocks
        varying, written = set(body.params), self._aliasing.written_in(body)
        early: list[Statement] = []  # before the test for a first turn
        late: list[Statement] = []
        rest: list[Statement] = []
        after_test: set[Value] = set()
        is_checked = False
        for each in body.statements:
            if not self._can_move(each, varying, written) or (is_checked and not _needs_no_check(each)):
                is_checked |= _checks_a_length(each, varying)
                varying.update(each.results)
                rest.append(each)
            elif has_turns(loop) or (_is_harmless(each) and after_test.isdisjoint(each.operands)):
                early.append(each)
            else:
                after_test.update(each.results)
                late.append(each)
        loop = replace(loop, blocks=(Block(body.params, rest, body.yields),))
        if not late:
            return [*early, loop]
        writer, results = Writer(), [x.like() for x in loop.results]
        start, stop, step = loop.args[:3]
        if (test := writer.compute("less" if step > 0 else "greater", start, stop)) is False:
            return [*early, _without_body(loop)]
        arms = Block([], [*late, *_with_results(loop, results)], list(results)), Block([], [], list(loop.args[3:]))
        branch = replace(loop, kind="branch", name="", args=(test,), blocks=arms)
        return [*early, *writer.block.statements, branch]


def _without_body(loop: Statement) -> Statement:
    """It is known to take no turn."""
    params = loop.blocks[0].params
    return replace(loop, blocks=(Block(params, [], [True, *params[1:]]),))


def _with_results(loop: Statement, results: list[Value]) -> list[Statement]:
    writer = Writer()
    writer.origin, writer.is_cut = loop.origin, loop.is_cut
    writer.add(loop.kind, loop.name, loop.args, results, loop.blocks)
    return writer.block.statements


def hoisted(procedure: Procedure) -> Procedure:
    return replace(procedure, block=_Hoisting(procedure.block).block(procedure.block))
