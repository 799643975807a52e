"""Loops on elements whose turns are independent, as statements on arrays.

Going back through such a loop, neighbouring turns add to the same cotangents, so they could not run side by side. Each
statement on arrays has a transpose that can. The procedure is one that has run, and so passes its checks.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx._derivatives.composing import Composer, unit_steps
from arrayx._derivatives.counters import Counters
from arrayx._dtypes import int64
from arrayx._procedures.aliasing import Aliasing
from arrayx._procedures.bounds import combined, interval, linear
from arrayx._procedures.statements import Procedure, Value, values_in, walk
from arrayx._procedures.writer import is_on_numbers, may_fail

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._procedures.bounds import Linear
    from arrayx._procedures.statements import Block, Operand, Statement
    from arrayx.devices import Device

_FEWEST_TURNS, _MOST_PAIRS = 8, 2000
_LARGEST_NEST = (
    1 << 18
)  # turns. Beyond that, the arrays of a whole nest would not stay in the cache as those of a row do.


def _is_plain_loop(statement: Statement) -> bool:
    return statement.kind == "loop" and not statement.results and statement.blocks[0].yields[0] is True


def _nest(loop: Statement) -> list[Statement]:
    """Return it and the loops that each end the one before, if they are a box of known size. Or else only it."""
    loops = [loop]
    while (statements := loops[-1].blocks[0].statements) and _is_plain_loop(statements[-1]):
        loops.append(statements[-1])
    if values_in([each.args for each in loops]):
        return [loop]
    counts = [len(range(*each.args)) for each in loops]
    return loops if min(counts) and counts[-1] >= _FEWEST_TURNS and math.prod(counts) <= _LARGEST_NEST else [loop]


class _Body:
    """A nest's statements. An integer that *moves* is a multiple of one counter, plus what is the same in all turns."""

    def __init__(self, loops: Sequence[Statement]) -> None:
        self.statements = [each for loop in loops for each in loop.blocks[0].statements if each not in loops]
        self.counters, self.accesses = [loop.blocks[0].params[0] for loop in loops], list["Statement"]()
        self.moves: dict[Value, Linear] = {counter: {counter: 1} for counter in self.counters}
        self.varying = set(self.counters)
        self.is_regular = all(map(self._takes, self.statements))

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
            return kind == "load" or all(any(counter in self.form(i) for i in args[1]) for counter in self.counters)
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
        return y in self.moves and sum(counter in self.moves[y] for counter in self.counters) < 2

    def needs_a_turn(self, statement: Statement) -> bool:
        """Whether a widened statement could go wrong if the loop takes none."""
        if statement.kind == "load" and statement.results[0] not in self.varying:
            x, indices = statement.args
            is_whole = x.source is None or x.source.kind == "row"
            bounds = zip(map(interval, indices), x.shape, strict=True)
            return not (is_whole and all(low >= 0 and high < (n or 0) for (low, high), n in bounds))
        is_dropped = statement.kind == "check" or (statement.kind == "index" and statement.results[0] in self.moves)
        return not is_dropped and (may_fail(statement) or (statement.kind, statement.name) == ("exact", "multiply"))

    def never_meet(self, first: Statement, second: Statement, known: Counters) -> bool:
        """Whether two accesses to one array are to other elements in any two turns."""
        free = set(self.counters)  # those that may differ between two turns at one element
        for own, other in zip(map(self.form, first.args[1]), map(self.form, second.args[1]), strict=True):
            if own == other:
                free.difference_update(own)
            elif not any(counter in own and counter in other for counter in self.counters) and (
                known.is_less(own, other) or known.is_less(other, own)
            ):
                return True
        return not free


class _Widener(Composer):
    def __init__(self, block: Block, device: Device) -> None:
        super().__init__([x.like() for x in block.params], device)
        self._aliasing, self._counters = Aliasing(block), Counters(block)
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
            body.never_meet(store, other, self._counters)
            if store.args[0] is other.args[0]
            else self._are_apart(store.args[0], other.args[0])
            for store in stores
            for other in body.accesses
        )

    def copy(self, statement: Statement) -> Sequence[Operand]:
        if not _is_plain_loop(statement):
            return super().copy(statement)
        if not ((body := _Body(loops := _nest(statement))).is_regular and self._is_independent(body)):
            return super().copy(statement)
        bounds = [self.copied(loop.args) for loop in loops]
        grid = [self.turns(*each) for each in bounds]
        if interval(grid[-1])[1] < _FEWEST_TURNS:
            return super().copy(statement)
        runs = not any(map(body.needs_a_turn, body.statements)) or self.compute("greater", grid[0], 0)
        return self.branch(runs, [], lambda: self._widen(body, bounds, grid), list)

    def _widen(self, body: _Body, bounds: Sequence[Sequence[Operand]], grid: Sequence[Operand]) -> list[Operand]:
        """A moving integer is copied as what it is in the first turn."""
        self.copies.update(zip(body.counters, [start for start, _, _ in bounds], strict=True))
        written = {each.args[0] for each in body.accesses if each.kind == "store"}

        def strides(x: Operand) -> list[int]:
            return [body.form(x).get(counter, 0) * each[2] for counter, each in zip(body.counters, bounds, strict=True)]

        def each_turn(x: Operand) -> Operand:
            if x not in body.moves:
                return self.typed(x)
            own = strides(x)
            axis = own.index(max(own, key=abs))
            places = self.row("arange", (0, grid[axis], 1, int64, self.device), int64, (grid[axis],))
            if after := len(grid) - axis - 1:
                places = self.view(places, [0], unit_steps([0, *[None] * after], 1), [grid[axis], *[1] * after])
            return self.apply("add", self.apply("multiply", places, own[axis]), self.copied(x))

        for statement in body.statements:
            self.origin, self.is_cut = statement.origin, statement.is_cut
            kind, name, args, (y, *_) = statement.kind, statement.name, statement.args, (*statement.results, None)
            if kind == "check":
                continue
            if kind == "store" or (kind == "load" and y in body.varying):
                steps = list(zip(*map(strides, args[1]), strict=True))
                lengths = [n if any(step) or len(grid) == 1 else 1 for n, step in zip(grid, steps, strict=True)]
                view = self.view(self.copied(args[0]), self.copied(args[1]), steps, lengths)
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
