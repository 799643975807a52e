"""Loops on elements whose turns are independent, as statements on arrays.

Going back through such a loop, neighbouring turns add to the same cotangents, so they could not run side by side. Each
statement on arrays has a transpose that can. The procedure is one that has run, and so passes its checks.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._derivatives.composing import Composer
from arrayx._dtypes import int64
from arrayx._procedures.aliasing import Aliasing
from arrayx._procedures.bounds import combined, difference, interval, linear
from arrayx._procedures.statements import Procedure, Value, walk
from arrayx._procedures.writer import is_on_numbers

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._procedures.bounds import Linear
    from arrayx._procedures.statements import Block, Operand, Statement
    from arrayx.devices import Device

_FEWEST_TURNS, _MOST_PAIRS = 8, 2000


class _Body:
    """A loop's block. An integer that *moves* is a multiple of the counter, plus what is the same in every turn."""

    def __init__(self, block: Block) -> None:
        self.counter, self.accesses = block.params[0], list["Statement"]()
        self.moves: dict[Value, Linear] = {self.counter: {self.counter: 1}}
        self.varying = {self.counter}
        self.is_regular = all(map(self._takes, block.statements))

    def form(self, x: Operand) -> Linear:
        return self.moves[x] if x in self.moves else linear(x)

    def _takes(self, statement: Statement) -> bool:
        kind, args, operands = statement.kind, statement.args, statement.operands
        if kind in ("load", "store"):
            self.accesses.append(statement)
            if any(i in self.varying and i not in self.moves for i in args[1]):
                return False
            if not self.varying.isdisjoint(args[1]):
                self.varying.update(statement.results)
            return kind == "load" or any(self.counter in self.form(i) for i in args[1])
        if self.varying.isdisjoint(operands):
            return kind in ("check", "constant", "exact", "index", "length") or is_on_numbers(statement)
        self.varying.update(statement.results)
        if kind == "index" and args[0] in self.moves and interval(args[0])[0] >= 0:
            self.moves[statement.results[0]] = self.moves[args[0]]
        elif kind == "exact" and all(x in self.moves or x not in self.varying for x in operands):
            return self._moves(statement.results[0], statement.name, *args)
        else:
            return kind == "check" or is_on_numbers(statement)
        return True

    def _moves(self, y: Value, name: str, first: Operand, second: Operand) -> bool:
        if name in ("add", "subtract"):
            self.moves[y] = combined(self.form(first), self.form(second), 1 if name == "add" else -1)
        elif name == "multiply" and int in (type(first), type(second)):
            x, factor = (first, second) if type(second) is int else (second, first)
            self.moves[y] = combined({}, self.form(x), factor)
        return y in self.moves

    def never_meet(self, first: Statement, second: Statement) -> bool:
        """Whether two accesses to one array are to other elements in any two turns."""
        for i, j in zip(first.args[1], second.args[1], strict=True):
            own, other = self.form(i), self.form(j)
            if self.counter in own and own == other:
                return True
            if i not in self.varying and j not in self.varying and not difference(i, j)[0] <= 0 <= difference(i, j)[1]:
                return True
        return False


class _Widener(Composer):
    def __init__(self, block: Block, device: Device) -> None:
        super().__init__([x.like() for x in block.params], device)
        self._aliasing = Aliasing(block)
        self._carriers = {x: each for each in walk(block) if each.kind == "loop" for x in each.blocks[0].params[1:]}

    def _are_apart(self, x: Value, y: Value, assumed: frozenset[tuple[Value, Value]] = frozenset()) -> bool:
        """Arrays that a loop swaps are, if they were at first."""
        if (x, y) in assumed or not self._aliasing.may_share(x, y):
            return True
        if x is y or (loop := self._carriers.get(x)) is None or self._carriers.get(y) is not loop:
            return False
        (body,) = loop.blocks
        i, j = body.params.index(x), body.params.index(y)
        pairs = (loop.args[i + 2], loop.args[j + 2]), (body.yields[i], body.yields[j])
        return all(self._are_apart(*pair, assumed | {(x, y)}) for pair in pairs)

    def _is_independent(self, body: _Body) -> bool:
        stores = [each for each in body.accesses if each.kind == "store"]
        return 0 < len(stores) * len(body.accesses) <= _MOST_PAIRS and all(
            body.never_meet(store, other)
            if store.args[0] is other.args[0]
            else self._are_apart(store.args[0], other.args[0])
            for store in stores
            for other in body.accesses
        )

    def copy(self, statement: Statement) -> Sequence[Operand]:
        if statement.kind != "loop" or statement.results or statement.blocks[0].yields[0] is not True:
            return super().copy(statement)
        if not ((body := _Body(statement.blocks[0])).is_regular and self._is_independent(body)):
            return super().copy(statement)
        start, stop, step = self.copied(statement.args)
        if interval(turns := self.turns(start, stop, step))[1] < _FEWEST_TURNS:
            return super().copy(statement)
        return self.branch(self.compute("greater", turns, 0), [], lambda: self._widen(statement, body, turns), list)

    def _widen(self, loop: Statement, body: _Body, turns: Operand) -> list[Operand]:
        """A moving integer is copied as what it is in the first turn."""
        start, _, step = self.copied(loop.args)
        self.copies[body.counter], written = start, {each.args[0] for each in body.accesses if each.kind == "store"}

        def stride(x: Operand) -> int:
            return int(body.form(x).get(body.counter, 0) * step)

        def each_turn(x: Operand) -> Operand:
            if x not in body.moves:
                return self.typed(x)
            places = self.row("arange", (0, turns, 1, int64, self.device), int64, (turns,))
            return self.apply("add", self.apply("multiply", places, stride(x)), self.copied(x))

        for statement in loop.blocks[0].statements:
            self.origin, self.is_cut = statement.origin, statement.is_cut
            kind, name, args, (y, *_) = statement.kind, statement.name, statement.args, (*statement.results, None)
            if kind == "check":
                continue
            if kind == "store" or (kind == "load" and y in body.varying):
                view = self.view(self.copied(args[0]), self.copied(args[1]), [list(map(stride, args[1]))], [turns])
                if y is None:
                    self.write("assign", view, self.number(each_turn(args[2]), view.dtype))
                else:
                    self.copies[y] = self.copy_of(view) if args[0] in written else view
            elif y in body.moves or y not in body.varying:
                self.copies[y] = (
                    self.copied(args[0]) if kind == "index" and y in body.moves else super().copy(statement)[0]
                )
            elif name == "cast":
                self.copies[y] = self.copy_of(each_turn(args[0]), args[1])
            else:
                self.copies[y] = self.apply(name, *map(each_turn, args))
        self.is_cut = False
        return []


def widened(procedure: Procedure, device: Device) -> Procedure:
    writer = _Widener(procedure.block, device)
    writer.block.yields = writer.inline(procedure.block, writer.block.params)
    return Procedure(writer.block, procedure.written, procedure.outputs)
