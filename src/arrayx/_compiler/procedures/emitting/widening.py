"""Which statements of an independent loop are computed in the lanes of vectors, if it can be."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._compiler.machine.builder import BYTES, KINDS
from arrayx._compiler.procedures.emitting.rows import Plan, plan_for
from arrayx._compiler.procedures.emitting.surveys import Survey, is_part_of_number, only_computes
from arrayx._loops.rows import looped_as
from arrayx._procedures.statements import FOLDS, Value, values_in
from arrayx._procedures.writer import is_on_numbers, may_fail

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.procedures.emitting.branches import Branches
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Block, Operand, Statement


class NoVectors(Exception):
    """The loop takes its turns one at a time."""


class Body:
    """Of a block with no branches. A `uniform` statement is the same in all turns, and a `wide` one has lanes."""

    def __init__(self, e: Branches, block: Block) -> None:
        self._e, self.survey = e, Survey(block)
        self.uniform: list[Statement] = []
        self.statements: list[Statement] = []  # those that are neither that nor steady
        self.changing, steady, is_checked = set(block.params), set(self.survey.steady), False
        for statement in [each for each in block.statements if each not in steady]:
            is_pure = only_computes(statement) or (statement.kind == "load" and not is_checked)
            if is_pure and self.changing.isdisjoint(statement.operands):
                self.uniform.append(statement)
            else:
                self.statements.append(statement)
                self.changing.update(statement.results)
                is_checked |= statement.kind == "check" and statement not in self.survey.proved
        pairs = zip(block.params[1:], block.yields[1:], strict=True)
        self.folds = {x: self._fold(x, y, block) for x, y in pairs if x is not y}
        self.needed = dict.fromkeys([fold.results[0] for fold in self.folds.values()])  # in lanes
        self.plans: dict[Statement, Plan] = {}
        self.wide: set[Statement] = set()
        self.widest = 4  # in bytes, of a lane
        for statement in reversed(self.statements):
            fails = may_fail(statement) and statement not in self.survey.proved
            is_wanted = any(x in self.needed and x not in self.survey.moving for x in statement.results)
            if fails or is_wanted or statement.kind == "store":
                self._widen(statement, fails=fails)
        if any(x in self.needed and x not in self.folds for x in block.params[1:]):
            raise NoVectors

    def _fold(self, total: Value, y: Operand, block: Block) -> Statement:
        row, dtype, uses = next((x for x in block.statements if y in x.results), None), total.dtype, self._e.uses
        if row is None or row.kind != "row" or row.name not in FOLDS or total not in row.operands:
            raise NoVectors
        is_ordered = row.name in ("minimum", "maximum")
        if looped_as(dtype) is not dtype or (dtype.kind == "c" and is_ordered) or uses[total] > 1 or uses[y] > 1:
            raise NoVectors
        return row

    def picks(self, indices: Sequence[Operand]) -> list[Value]:
        """Return those that differ between lanes, and not by equal steps."""
        return [i for i in values_in(indices) if i in self.changing and i not in self.survey.moving]

    def _meet(self, *dtypes: DType) -> None:
        self.widest = max([self.widest, *[BYTES[KINDS[dtype.name]] for dtype in dtypes]])

    def _widen(self, statement: Statement, *, fails: bool) -> None:
        kind, args, operands = statement.kind, statement.args, statement.operands
        if kind in ("load", "store"):
            operands = self.picks(args[1])
            if args[0] in self.changing or (operands and kind == "store"):
                raise NoVectors
            operands += values_in(args[2:])
            self._meet(args[0].dtype)
        elif kind == "exact" or (is_on_numbers(statement) and statement.name != "cast"):
            plan = plan_for(statement.name, args, self._e.device)
            if plan is None or (fails and statement.name not in ("add", "subtract")):
                raise NoVectors
            if not plan.is_inline and plan.common.kind in "iu":  # words do it sooner than a call
                raise NoVectors
            self.plans[statement] = plan
            self._meet(*plan.dtypes)
        elif not (kind in ("index", "check") or is_on_numbers(statement) or is_part_of_number(statement)):
            raise NoVectors
        self._meet(*[x.dtype for x in (*operands, *statement.results)])
        self.needed |= dict.fromkeys(operands)
        self.wide.add(statement)


def body_of(e: Branches, block: Block) -> Body | None:
    try:
        return Body(e, block)
    except NoVectors:
        return None
