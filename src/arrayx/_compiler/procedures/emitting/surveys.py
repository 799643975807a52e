"""What an innermost loop need not do in each turn."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._dtypes import int64
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import HIGHEST, LOWEST, Value
from arrayx._procedures.writer import is_on_numbers, may_fail

if TYPE_CHECKING:
    from arrayx._procedures.statements import Block, Operand, Statement

_ORDERS = "less", "less_equal", "greater", "greater_equal"
_WITHOUT_MEMORY = "constant", "view", "length", "exact", "math", "index", "check"


def always_goes_on(block: Block) -> bool:
    flag = block.yields[0]
    return flag.low == 1 if type(flag) is Value else bool(flag)


def is_part_of_number(statement: Statement) -> bool:
    return (
        statement.kind == "alias"
        and statement.name in ("real", "imag", "detach")
        and statement.results[0].shape is None
    )


def only_computes(statement: Statement) -> bool:
    """Whether its results depend on its arguments alone."""
    return statement.kind in _WITHOUT_MEMORY or is_on_numbers(statement) or is_part_of_number(statement)


def is_within(load: Statement) -> bool:
    """Whether its element exists, whatever has been checked before."""
    pairs = zip(map(interval, load.args[1]), load.args[0].shape, strict=True)
    return all(length is not None and low >= 0 and high < length for (low, high), length in pairs)


class Survey:
    """Of a block that always goes on. The first and the last turn answer for all the others on its `affine` statements.

    Those are integers that move by equal steps, comparisons of them, and checks. An index counts as one, although it is
    only while it is not negative.
    """

    def __init__(self, block: Block) -> None:
        self.steady: list[Statement] = []  # the same in each turn
        self.affine: list[Statement] = []
        self.moving = {block.params[0]}  # the affine integers
        self._bounded: set[Value] = set()  # booleans that hold in all turns if they do at both ends
        self.changing = set(block.params)
        self.is_streaming = False  # whether it has no more turns than some array has elements
        for statement in block.statements:
            operands = [x for x in statement.operands if x in self.changing]
            if not operands and only_computes(statement):
                self.steady.append(statement)
                continue
            self.changing.update(statement.results)
            if operands and self._is_affine(statement, operands):
                self.affine.append(statement)
                (self.moving if statement.name not in (*_ORDERS, "logical_and") else self._bounded).update(
                    statement.results
                )
            elif statement.kind in ("load", "store"):
                self.is_streaming |= any(type(i) is Value and i in self.moving for i in statement.args[1])
        self.proved = {statement for statement in self.affine if may_fail(statement)}
        self.may_wrap = any(each.kind == "index" and interval(each.args[0])[0] < 0 for each in self.affine)

    def _is_steady(self, x: Operand) -> bool:
        return type(x) is not Value or x not in self.changing

    def _is_affine(self, statement: Statement, operands: list[Value]) -> bool:
        kind, name, args = statement.kind, statement.name, statement.args
        if kind == "check" or (kind == "row" and name == "logical_and"):
            return self._bounded.issuperset(operands)
        if not self.moving.issuperset(operands):
            return False
        if kind == "index":
            return self._is_steady(args[1])
        if kind == "row":
            if not all(x.dtype is int64 and x.shape is None if type(x) is Value else type(x) is int for x in args):
                return False
            if name in _ORDERS:
                return True
            if interval(statement.results[0]) == (LOWEST, HIGHEST):  # it may wrap
                return False
        is_linear = name in ("add", "subtract") or (name == "multiply" and any(map(self._is_steady, args)))
        return kind in ("row", "exact") and is_linear
