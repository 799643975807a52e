"""Copying a procedure, with loops in place of the statements on arrays that are better so."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._compiler.procedures.lowering import elementwise, indexing, products, reductions
from arrayx._compiler.procedures.lowering.arrays import Arrays
from arrayx._compiler.procedures.lowering.terms import Place, Read, size_bounds
from arrayx._compiler.procedures.lowering.uses import whole_of
from arrayx._loops.rows import looped_as
from arrayx._procedures.aliasing import targets_of
from arrayx._procedures.statements import Order, values_in
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._compiler.procedures.lowering.terms import Grid
    from arrayx._procedures.statements import Block, Operand, Statement, Value

    _Rule = Callable[[Arrays, Statement], bool]  # returns whether it has lowered the statement

_RULES: dict[str, _Rule] = {
    **dict.fromkeys(("zeros", "ones", "full"), elementwise.fill),
    **dict.fromkeys(("concat", "stack"), elementwise.join),
    **dict.fromkeys(("place", "accumulate"), indexing.scatter),
    **dict.fromkeys(
        ("sum", "prod", "mean", "max", "min", "all", "any", "count_nonzero", "argmax", "argmin"), reductions.reduction
    ),
    "cast": elementwise.cast,
    "arange": elementwise.arange,
    "eye": elementwise.eye,
    "assign": elementwise.assign,
    "update": elementwise.update,
    "masked_fill": elementwise.masked_fill,
    "gather": indexing.gather,
    **dict.fromkeys(("var", "std"), reductions.variance),
    "euclidean_norm": reductions.norm,
    "matmul": products.matmul,
}
_LIMITS: dict[_Rule, Callable[[Arrays, Statement], tuple[Grid, int] | None]] = {
    **dict.fromkeys((reductions.reduction, reductions.variance, reductions.norm), reductions.limit_of),
    products.matmul: products.limit_of,
}


class Lowering(Arrays):
    keeps_guesses = False  # whether rows whose layout is only guessed must be left to the core

    def inline(self, block: Block, args: Sequence[Operand]) -> list[Operand]:
        for param, x in zip(block.params, args, strict=True):
            self.bind(param, x)
        before, self.waiting = (self.origin, self.waiting), {}
        for statement in block.statements:
            self.origin = statement.origin
            self._lower(statement)
        self.groups.flush()
        self._give_memory(values_in(block.yields))
        self.origin, self.waiting = before
        return self.copied(block.yields)  # type: ignore[no-any-return]

    def _give_memory(self, values: Sequence[Value]) -> None:
        self.copies.update({x: self.array_of(x) for x in values if x.shape is not None})

    def _lower(self, statement: Statement) -> None:
        kind, operands = statement.kind, statement.operands
        if not self.awaited.isdisjoint(operands):
            self.groups.flush()
            self.awaited.clear()
        if kind == "view":
            return
        if kind == "length":
            self.bind(statement.results[0], self.grid_of(statement.args[0])[statement.args[1]])
            return
        arrays = [x for x in operands if x.shape is not None]
        for x in arrays:
            self.waiting.pop(whole_of(x), None)
        is_on_arrays = bool(arrays) or any(x.shape is not None for x in statement.results)
        if kind in ("row", "write") and is_on_arrays and self._is_inlined(statement):
            return
        self._give_memory(arrays)
        if kind == "alias" and statement.name == "detach":
            self.bind(statement.results[0], self.copied(statement.args[0]))
            return
        is_shared = self.is_shared
        if kind in ("load", "store"):
            self._before_element(statement)
        elif statement.blocks:
            self._before_blocks(statement)
            self.is_shared |= statement.name in (Order.PARALLEL, Order.INDEPENDENT)
        elif arrays and kind != "overlap":
            self._before_call(statement)
        for old, new in zip(statement.results, self.copy(statement), strict=True):
            self.bind(old, new)
        self.is_shared = is_shared

    def _is_inlined(self, statement: Statement) -> bool:
        rule = elementwise.row if ROWS[statement.name].formula else _RULES.get(statement.name)
        if rule is None or any(looped_as(x.dtype) is not x.dtype for x in (*statement.operands, *statement.results)):
            return False
        if self.keeps_guesses and not all(self.layouts[x].is_sure for x in statement.results if x.shape is not None):
            return False
        limit_of = _LIMITS.get(rule)
        if limit_of is None or (limit := limit_of(self, statement)) is None:
            return rule(self, statement)
        fewest, most = size_bounds(limit[0])
        if fewest > limit[1] or most <= limit[1] * (1 if fewest == most else 2):
            return fewest <= limit[1] and rule(self, statement)
        self._either(statement, rule, self.compute("less_equal", reductions.count_of(self, limit[0]), limit[1]))
        return True

    def _either(self, statement: Statement, rule: _Rule, is_small: Operand) -> None:
        """Choose between loops and a call of the core when the statement runs."""
        (result,) = statement.results

        def call() -> Sequence[Operand]:
            return self.copy(statement)

        def loops() -> Sequence[Operand]:
            if not rule(self, statement):
                return call()
            self._give_memory([result])
            self.groups.flush()
            return [self.copies[result]]

        self._give_memory(statement.operands)
        self.groups.flush()
        self.bind(result, self.branch(is_small, [result], loops, call)[0])

    def _before_element(self, statement: Statement) -> None:
        if self.waiting or self.groups.has_work:
            base, indices = self._through(*self.copied(statement.args[:2]))
            read = Read(base, [Place(i, ()) for i in indices])
            if statement.kind == "store":
                self.settle_for(read, ())
            self.groups.flush_for(read if statement.kind == "store" else None, (read,))

    def _before_call(self, statement: Statement) -> None:
        targets = [self.copies[x] for x in targets_of(statement)]
        self.settle(lambda read, _: any(self.may_share(read.base, x) for x in targets))
        if statement.kind != "alias" or not self._is_surely_a_view(statement):
            self.groups.flush()
        self.forget(lambda base: any(self.may_share(base, x) for x in targets))

    def _is_surely_a_view(self, statement: Statement) -> bool:
        if statement.name != "reshape":
            return True
        x = statement.args[0]
        return not statement.args[2] and all(map(self.layouts.is_row_major, [x, *self.aliasing.roots(x)]))

    def _before_blocks(self, statement: Statement) -> None:
        written = frozenset().union(*map(self.aliasing.written_in, statement.blocks))
        self.settle(lambda read, _: not written.isdisjoint(self.roots(read.base)))
        self.groups.flush()
        if statement.kind == "loop":
            self.forget(lambda base: not written.isdisjoint(self.roots(base)))
