"""A loop without its branches, for vectors: each lane goes through all the arms, and chooses."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from arrayx._compiler.procedures.emitting.surveys import is_part_of_number, is_within
from arrayx._dtypes import bool as bool_
from arrayx._procedures.bounds import linear
from arrayx._procedures.statements import Block, Order, walk
from arrayx._procedures.writer import Copier, is_on_numbers, may_fail
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from arrayx._procedures.statements import Operand, Statement

_MOST_GUESSED = 32  # statements that run whether or not their arm would


class _Branching(Exception):
    """An arm has something that must not run unless it is taken."""


def _place(access: Statement) -> Any:
    return access.args[0], *[frozenset(linear(i).items()) for i in access.args[1]]


def _surely_touched(block: Block) -> set[Any]:
    places = {_place(each) for each in block.statements if each.kind in ("load", "store")}
    for each in block.statements:
        if each.kind == "branch":
            places |= _surely_touched(each.blocks[0]) & _surely_touched(each.blocks[1])
    return places


def _only_sums(block: Block, place: int, harmless: Collection[Statement]) -> bool:
    """Whether a carried integer only has terms added to it, in some turns or in all."""
    total = block.params[place]
    chain = {total}

    def follows(statements: Sequence[Statement]) -> bool:
        for each in statements:
            used = [x for x in each.operands if x in chain]
            if each.kind == "branch":
                if used or not all(follows(arm.statements) for arm in each.blocks):
                    return False
                for result, *yields in zip(each.results, *[arm.yields for arm in each.blocks], strict=True):
                    if chain.issuperset(yields):
                        chain.add(result)
                    elif not chain.isdisjoint(yields):
                        return False
            elif used:
                is_sum = each.name == "add" and len(used) == 1 and (each.kind == "row" or each in harmless)
                is_choice = each.name == "where" and used == list(each.args[1:])
                if not (is_sum or is_choice) or each.results[0].dtype is not total.dtype:
                    return False
                chain.add(each.results[0])
        return True

    if total.shape is not None or total.dtype.kind not in "iu" or not follows(block.statements):
        return False
    return [x in chain for x in block.yields] == [k == place for k in range(len(block.yields))]


class _Flattener(Copier):
    def __init__(self, block: Block, harmless: Collection[Statement]) -> None:
        super().__init__([block.params[0], *[x.like() for x in block.params[1:]]])
        self._touched, self._harmless = _surely_touched(block), harmless
        self._mask: Operand = True
        self._guesses = 0
        self._stored: dict[Any, tuple[Statement, Operand]] = {}  # the last store, if nothing has been touched since

    def _branch(self, branch: Statement) -> list[Operand]:
        condition, mask, yields = self.typed(branch.args[0]), self._mask, []
        for arm, holds in zip(branch.blocks, (condition, self.compute("logical_not", condition)), strict=True):
            self._mask = self.compute("logical_and", mask, holds)
            yields.append([self.number(y, x.dtype) for y, x in zip(self.inline(arm, ()), branch.results, strict=True)])
        self._mask = mask
        return [self.compute("where", self.number(condition, bool_), x, y) for x, y in zip(*yields, strict=True)]

    def _store(self, store: Statement) -> None:
        """Where its arm is not taken, it stores what is there. No other turn may write that, as this one touches it."""
        (x, indices, y), place = self.copied(store.args), _place(store)
        earlier, old = self._stored.get(place, (None, None))
        if self._mask is not True:
            if place not in self._touched:
                raise _Branching
            old = self.load(x, indices) if earlier is None else old
            y = self.compute("where", self.number(self._mask, bool_), self.number(y, x.dtype), old)
        if earlier is not None:
            self.block.statements.remove(earlier)
        self.store(x, indices, y := self.number(y, x.dtype))
        self._stored = {place: (self.block.statements[-1], y)}

    def _check_guess(self, statement: Statement) -> None:
        kind, self._guesses = statement.kind, self._guesses + 1
        if kind == "load":
            is_safe = _place(statement) in self._touched or is_within(statement)
        elif is_on_numbers(statement):
            formula = ROWS[statement.name].formula
            is_safe = not may_fail(statement) and not (formula and formula.vectorised)
        else:
            is_safe = (
                kind == "constant" or is_part_of_number(statement) or (kind == "exact" and not may_fail(statement))
            )
        if not is_safe or self._guesses > _MOST_GUESSED:
            raise _Branching

    def copy(self, statement: Statement) -> Sequence[Operand]:
        if statement.kind == "branch":
            return self._branch(statement)
        if statement.kind == "store":
            self._store(statement)
            return []
        if statement.kind == "check":
            is_skipped = self.compute("logical_not", self._mask)
            self.check(self.compute("logical_or", is_skipped, self.copied(statement.args[0])), statement.name)
            return []
        if statement in self._harmless:
            return [self.compute(statement.name, *self.typed(statement.args))]
        if self._mask is not True:
            self._check_guess(statement)
        if statement.kind == "load":
            self._stored = {}
        return super().copy(statement)


def flattened(loop: Statement, harmless: Collection[Statement]) -> Statement | None:
    """Return an independent loop with the same results and no branches, or None. This one always goes on.

    A serial loop has one if it stores nothing, and only sums integers.
    """
    (block,), sums = loop.blocks, set[int]()
    if loop.name == Order.SERIAL:
        sums = set(range(1, len(block.params)))
        if any(each.kind == "store" for each in walk(block)) or not all(_only_sums(block, k, harmless) for k in sums):
            return None
    if any(x.shape is not None for each in walk(block) if each.blocks for x in each.results):
        return None
    flat = _Flattener(block, harmless)
    params = flat.block.params
    try:
        yields = flat.inline(block, [flat.number(0, x.dtype) if k in sums else x for k, x in enumerate(params)])
    except _Branching:
        return None
    for k in sums:
        yields[k] = flat.compute("add", params[k], flat.number(yields[k], params[k].dtype))
    flat.block.yields = yields
    return replace(loop, name=Order.INDEPENDENT, blocks=(flat.block,))
