"""Finding the innermost loops whose turns can run side by side with the very same results."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

from arrayx._dtypes import int64
from arrayx._procedures.aliasing import Aliasing
from arrayx._procedures.bounds import bounds_of, combined, interval, linear
from arrayx._procedures.statements import FOLDS, Block, Order, Value, values_in, walk
from arrayx._procedures.writer import Copier, is_on_numbers

if TYPE_CHECKING:
    from arrayx._procedures.bounds import Linear
    from arrayx._procedures.statements import Operand, Procedure, Statement

_PLAIN = frozenset(("branch", "check", "constant", "exact", "index", "load", "math", "store"))
_MOST_PAIRS, _MOST_TESTS = 400, 6


def _only_folds(body: Block) -> bool:
    """A sum of floats would be rounded in another order, and their extreme could be the other zero."""
    inner = [[each.args, *[block.yields for block in each.blocks]] for each in walk(body)]
    uses = Counter(values_in([inner, body.yields]))
    for param, last in zip(body.params[1:], body.yields[1:], strict=True):
        source = last.source if type(last) is Value else None
        if param.shape is not None or param.dtype.kind not in "biu" or source not in body.statements:
            return False
        if source.kind != "row" or source.name not in FOLDS or param not in source.operands:
            return False
        if uses[param] != 1 or uses[last] != 1:
            return False
    return True


def index_form(index: Operand) -> Linear:
    """An index that is never negative is itself, or else fails."""
    source = index.source if type(index) is Value else None
    is_itself = source is not None and source.kind == "index" and interval(source.args[0])[0] >= 0
    return linear(source.args[0] if source is not None and is_itself else index)


class _Turns:
    def __init__(self, loop: Statement) -> None:
        body = loop.blocks[0]
        self._counter, (start, stop, step) = body.params[0], loop.args[:3]
        self._ends = linear(start), combined(linear(stop), {None: 1}, -1 if step > 0 else 1)
        self._varying = {*body.params[1:], *[x for each in walk(body) for x in each.results]}

    def _never_meet(self, first: Linear, second: Linear) -> bool:
        """Whether two indices differ in any two turns."""
        counter, gap = self._counter, combined(first, second, -1)
        if not self._varying.isdisjoint([*first, *second]):
            return False
        if not gap:
            return counter in first
        if counter in first and counter in second:
            return False
        factor = gap.pop(counter, 0)
        lows, highs = zip(*[bounds_of(combined(gap, end, factor)) for end in self._ends], strict=True)
        return bool(min(lows) > 0 or max(highs) < 0)

    def are_apart(self, first: Statement, second: Statement) -> bool:
        """Both are loads or stores of one array."""
        return any(
            self._never_meet(index_form(i), index_form(j)) for i, j in zip(first.args[1], second.args[1], strict=True)
        )


def _conditions(loop: Statement, aliasing: Aliasing) -> list[tuple[Value, Value]] | None:
    """Return the pairs of arrays that must share no memory, or None if the turns may meet in any case."""
    (body,) = loop.blocks
    inner = list(walk(body))
    if loop.name != Order.SERIAL or body.yields[0] is not True or not _only_folds(body):
        return None
    if not all(
        (each.kind in _PLAIN or is_on_numbers(each)) and all(x.shape is None for x in each.results) for each in inner
    ):
        return None
    stores, touches = ([each for each in inner if each.kind in kinds] for kinds in (("store",), ("store", "load")))
    if len(stores) * len(touches) > _MOST_PAIRS:
        return None
    turns, pairs = _Turns(loop), dict[frozenset[Value], tuple[Value, Value]]()
    for store in stores:
        for other in touches:
            x, y = store.args[0], other.args[0]
            if x is y and not turns.are_apart(store, other):
                return None
            if x is not y and aliasing.may_share(x, y):
                pairs[frozenset((x, y))] = x, y
    return list(pairs.values()) if len(pairs) <= _MOST_TESTS else None


def _versions(loop: Statement, pairs: list[tuple[Value, Value]]) -> list[Statement]:
    """Arrays that swap their places in each turn of an outer loop may be one, for all that is known."""
    writer, is_apart = Copier(), True
    writer.origin = loop.origin
    for pair in pairs:
        (overlap,) = writer.add("overlap", "", pair, [Value(int64)])
        is_apart = writer.compute("logical_and", is_apart, writer.compute("equal", overlap, 0))
    arms = Block(), Block()
    for arm, order in zip(arms, (Order.INDEPENDENT, Order.SERIAL), strict=True):
        with writer.inside(arm):
            arm.yields = list(writer.copy(replace(loop, name=order)))
    return [*writer.block.statements, replace(loop, kind="branch", name="", args=(is_apart,), blocks=arms)]


def _marked(block: Block, aliasing: Aliasing) -> Block:
    statements = list["Statement"]()
    for each in block.statements:
        pairs = _conditions(each, aliasing) if each.kind == "loop" else None
        if pairs is not None:
            statements += _versions(each, pairs) if pairs else [replace(each, name=Order.INDEPENDENT)]
        else:
            blocks = tuple([_marked(inner, aliasing) for inner in each.blocks])
            statements.append(replace(each, blocks=blocks) if blocks else each)
    return Block(block.params, statements, block.yields)


def with_independent_loops(procedure: Procedure) -> Procedure:
    return replace(procedure, block=_marked(procedure.block, Aliasing(procedure.block)))
