"""Takes the bodies of parallel loops out of a procedure, so that each can be a routine that the pool calls.

Such a loop becomes a `turns` statement. That takes the loop's `start` and `stop`, and the values that a chunk needs. It
gives the number of chunks and an array of their totals for each fold, which a plain loop then joins in order.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._dtypes import int64
from arrayx._procedures.bounds import difference, interval
from arrayx._procedures.statements import FOLDS, Block, Order, Statement, Value, free_in, substituted, walk
from arrayx._procedures.writer import Writer, is_on_numbers

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._procedures.statements import Operand

# Work is counted in statements on numbers.
_WORK_PER_CALL, _WORTH_THREADS = 10_000, 16_384
_IDENTITIES = {"add": -0.0, "multiply": 1}  # each of the other folds may start from its first value again


class Chunk(NamedTuple):
    """Its block takes the bounds of the counter and the statement's other arguments, and yields the totals."""

    block: Block
    step: int
    work: int  # of one turn, at most


def _turns(loop: Statement, end: int) -> int:
    start, stop, step = loop.args[:3]
    span = difference(*((stop, start) if step > 0 else (start, stop)))[end]
    return max(-(-span // abs(int(step))), 0)


def least_turns(loop: Statement) -> int:
    return _turns(loop, 0)


def most_turns(loop: Statement) -> int:
    return _turns(loop, 1)


def is_call(statement: Statement) -> bool:
    return statement.kind in ("row", "write") and statement.name != "empty" and not is_on_numbers(statement)


def most_work(block: Block, work_of_call: Callable[[Statement], int] = lambda _: _WORK_PER_CALL) -> int:
    work = 1
    for statement in block.statements:
        within = sum([most_work(inner, work_of_call) for inner in statement.blocks])
        within *= most_turns(statement) if statement.kind == "loop" else 1
        work += work_of_call(statement) if is_call(statement) else 1 + within
    return work


def is_worth_threads(loop: Statement) -> bool:
    """A chunk has no journal, so a loop that keeps elements stays on its thread."""
    turns = most_turns(loop) if loop.kind == "loop" and loop.name == Order.PARALLEL else 0
    is_long = turns > 1 and turns * most_work(loop.blocks[0]) >= _WORTH_THREADS
    return is_long and not any(each.kind == "keep" for each in walk(loop.blocks[0]))


def _fold_of(block: Block, carried: Value) -> str | None:
    """Return the row that combines a carried value with its terms, if it is always the same."""
    partials, names = {carried}, set[str]()

    def follow(block: Block) -> None:
        for statement in block.statements:
            if statement.kind == "loop":
                triples = zip(statement.args[3:], statement.blocks[0].params[1:], statement.results, strict=True)
                partials.update(x for first, *others in triples if first in partials for x in others)
            elif statement.kind != "branch" and not partials.isdisjoint(statement.operands):
                partials.update(statement.results)
                names.update({statement.name} - {"where"})
            for inner in statement.blocks:
                follow(inner)
                if statement.kind == "branch":
                    partials.update(y for x, y in zip(inner.yields, statement.results, strict=True) if x in partials)

    follow(block)
    return names.pop() if len(names) == 1 and names <= FOLDS else None


def _twin(x: Value) -> Value:
    twin = x.like()
    twin.low, twin.high = x.low, x.high
    return twin


def _cloned(statement: Statement, copies: dict[Value, Any]) -> Statement:
    """Copy it as it is, with all that is known of its values."""
    blocks = []
    for block in statement.blocks:
        copies.update({x: _twin(x) for x in block.params})
        statements = [_cloned(each, copies) for each in block.statements]
        blocks.append(Block(substituted(block.params, copies), statements, substituted(block.yields, copies)))
    results = list(map(_twin, statement.results))
    clone = replace(statement, args=substituted(statement.args, copies), results=results, blocks=tuple(blocks))
    for old, new in zip(statement.results, results, strict=True):
        copies[old], new.source = new, clone
    return clone


def _first_total(fold: str, first: Operand, total: Value) -> Operand:
    if fold not in _IDENTITIES:
        return first
    if total.dtype.kind == "c":
        return complex(_IDENTITIES[fold], -0.0 if fold == "add" else 0.0)
    return (
        _IDENTITIES[fold] if total.dtype.kind == "f" else (bool if total.dtype.kind == "b" else int)(_IDENTITIES[fold])
    )


def _chunk_of(loop: Statement, folds: list[str]) -> tuple[Chunk, list[Value]]:
    """Also return the values that it needs."""
    start, stop, step, *firsts = loop.args
    bounds = Value(int64), Value(int64)
    for bound in bounds:
        bound.low, bound.high = min(interval(start)[0], interval(stop)[0]), max(interval(start)[1], interval(stop)[1])
    totals = map(_first_total, folds, firsts, loop.results)
    inner = replace(loop, name=Order.INDEPENDENT, args=(*bounds, step, *totals))
    free = [x for x in free_in(Block([], [inner])) if x not in bounds]
    constants = [x.source for x in free if x.source is not None and x.source.kind == "constant"]
    given = [x for x in free if x.source not in constants]
    copies: dict[Value, Any] = {x: _twin(x) for x in given}
    statements = [_cloned(each, copies) for each in (*constants, inner)]
    block = Block([*bounds, *substituted(given, copies)], statements, list(statements[-1].results))
    return Chunk(block, step, most_work(loop.blocks[0])), given


def _joining(loop: Statement, folds: list[str], count: Value, totals: list[Value]) -> Statement:
    writer = Writer()
    with writer.inside(Block([writer.counter(0, count, 1), *[x.like() for x in loop.results]])) as block:
        counter, *carried = block.params
        terms = [writer.load(x, [counter]) for x in totals]
        block.yields = [True, *map(writer.compute, folds, carried, terms)]
    return replace(loop, name=Order.SERIAL, args=(0, count, 1, *loop.args[3:]), blocks=(block,))


def _in_chunks(loop: Statement, chunks: dict[Statement, Chunk]) -> list[Statement] | None:
    (body,) = loop.blocks
    folds = [fold for x in body.params[1:] if x.shape is None and (fold := _fold_of(body, x))]
    if len(folds) < len(loop.results):
        return None
    chunk, given = _chunk_of(loop, folds)
    count, totals = Value(int64), [Value(x.dtype, (None,)) for x in loop.results]
    count.low, count.high = 0, min(most_turns(loop), 2**31)
    statement = Statement("turns", "", (*loop.args[:2], *given), [count, *totals], (), loop.origin)
    chunks[statement] = chunk
    return [statement, _joining(loop, folds, count, totals)] if folds else [statement]


def outlined(block: Block, chunks: dict[Statement, Chunk]) -> Block:
    """A loop that is sure to be short stays, as do those within a chunk."""
    if not any(statement.name == Order.PARALLEL for statement in walk(block)):
        return block
    statements = []
    for statement in block.statements:
        if is_worth_threads(statement) and (made := _in_chunks(statement, chunks)):
            statements += made
            continue
        blocks = tuple([outlined(inner, chunks) for inner in statement.blocks])
        statements.append(statement if blocks == statement.blocks else replace(statement, blocks=blocks))
    return Block(block.params, statements, block.yields)
