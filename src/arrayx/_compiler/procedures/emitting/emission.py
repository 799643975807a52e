"""The routine for a procedure's block, with its loops."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx._compiler.machine.builder import KINDS, WORD
from arrayx._compiler.procedures.emitting.branches import Branches, Flagged
from arrayx._compiler.procedures.emitting.conditions import Flag, Test, negated, registers_in
from arrayx._compiler.procedures.emitting.flattening import flattened
from arrayx._compiler.procedures.emitting.statements import FIRST_FAILURE as FIRST_FAILURE
from arrayx._compiler.procedures.emitting.surveys import Survey, always_goes_on, only_computes
from arrayx._compiler.procedures.emitting.turns import Turns
from arrayx._compiler.procedures.emitting.variables import Move, Variables, move_at_once
from arrayx._compiler.procedures.emitting.vectors import Left, write_vector_loops
from arrayx._compiler.procedures.emitting.widening import Body, body_of
from arrayx._compiler.procedures.emitting.words import Sum, Whole
from arrayx._dtypes import bool as bool_
from arrayx._ffi import pause_address
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import HIGHEST, Order, walk
from arrayx._table.codes import Outcome
from arrayx._table.machine import Code, When

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.machine.routines import Emitter
    from arrayx._compiler.procedures.emitting.memory import Element
    from arrayx._procedures.statements import Block, Statement
    from arrayx.devices import Device

# In instructions. The fuel counts up to an overflow, which takes no comparison.
_BETWEEN_PAUSES, _SHORT_LOOP, _LONGEST_WITHOUT_PAUSE = 1 << 22, 1 << 16, 1 << 26
_FULL = HIGHEST - _BETWEEN_PAUSES


@dataclass(slots=True)
class _Turn:
    """The loads of a turn that might be left to the turn before: each with its register, and its place in `words`."""

    words: list[int]
    checks: int
    loads: list[tuple[Element, int, int]] = field(default_factory=list)
    stores: list[Element] = field(default_factory=list)


def _is_plain(statement: Statement) -> bool:
    return statement.kind in ("load", "store", "branch") or only_computes(statement)


class Emission(Branches):
    """A subclass writes the `other` statements."""

    def __init__(self, emitter: Emitter, device: Device) -> None:
        super().__init__(emitter, device)
        self._fuel = self.b.move_word(self.b.word(_FULL))
        self._turn: _Turn | None = None

    def run(self, block: Block, args: Sequence[Any]) -> list[Any]:
        """Write a block, and return what it yields. A Python number among that stays as it is."""
        self._study(block)
        self.bind(block.params, args)
        while True:
            count, self.memory.known = len(self.varying), {}
            with self.b.scope() as scope:
                self.write_all(block.statements)
                if len(self.varying) == count:
                    break
                scope.words.clear()
        return [self.held.get(x, x) for x in block.yields]

    def statement(self, statement: Statement) -> Sequence[Any]:
        if statement.kind != "loop":
            return super().statement(statement)
        start, stop, _, *firsts = statement.args
        return self.loop(statement, self.whole(start), self.whole(stop), self.get_each(firsts, statement.results))

    # Pauses

    def pause(self) -> int:
        """Return a word that is `Outcome.DONE` if the routine is to go on."""
        return self.b.call(pause_address())

    def _burn(self, amount: Whole) -> None:
        b = self.b
        b.word_op(Code.ADD, self._fuel, self.w.register(amount), extra=1)
        b.reset_last(self._fuel)
        with self.c.seldom(Test(When.OVERFLOWED)):
            b.jump_if(self.pause(), When.UNEQUAL, b.word(Outcome.DONE), self.exit(Outcome.INTERRUPTED))
            b.move_word(b.word(_FULL), self._fuel)

    # Elements that pass from turn to turn

    def _load(self, statement: Statement) -> Any:
        element, turn = self.element(*statement.args), self._turn
        is_new = element not in self.memory.known
        x = self.memory.load(element)
        is_certain = turn and turn.checks == self.checks and turn.words is self.b.words and is_new
        if turn and is_certain and element.dtype.kind in "iuf" and not any(map(element.may_overlap, turn.stores)):
            turn.loads.append((element, turn.words[-6], len(turn.words) - 7))
        return x

    def _store(self, element: Element, x: Any) -> None:
        if self._turn:
            self._turn.stores.append(element)
        super()._store(element, x)

    def _passed_on(self, turn: _Turn, turns: Turns) -> list[Move]:
        """Take out the loads of what the turn before has stored or left alone, and load before the first turn."""
        b, w, moves = self.b, self.w, list[Move]()
        for element, register, place in reversed(turn.loads):
            address, dtype = element.address, element.dtype
            moving = dict(w.split(address.terms)[1]) if isinstance(address, Sum) else {}
            factor = moving.pop(turns.counter, 0)
            later = element._replace(address=address + factor * turns.step)
            if moving or later not in self.memory.known or (factor and later not in turn.stores):
                continue
            first, kind = address + (turns.start - w.of(turns.counter)) * factor, WORD

            def load_first(first: Whole = first, dtype: Any = dtype, register: int = register) -> int:
                self.memory.read(first, dtype)
                b.reset_last(register)
                return b.word(0)

            b.before(b.loop_depth, load_first)
            del turn.words[place : place + 7]
            x = self.memory.known[later]
            moves.append((KINDS[dtype.name], register, x) if dtype.kind == "f" else (kind, register, w.register(x)))
        return moves

    # Loops

    def _end_turn(self, block: Block, variables: Variables, again: int, end: int, *, is_forward: bool) -> None:
        goes_on, moves = self.converted(block.yields[0], bool_), variables.moves(self._next(block))
        if {out for _, out, source in moves if out != source}.intersection(registers_in(goes_on)):
            goes_on = Flag(self.b.move_word(self.c.word(goes_on)))
        move_at_once(self.b, moves)
        self.c.jump(goes_on, again, is_usual=is_forward)
        if goes_on is not True:
            self.b.jump(end)

    def _next(self, block: Block) -> list[Any]:
        return self.get_each(block.yields[1:], block.params[1:])

    def _turns(self, turns: Turns, statements: Sequence[Statement], *, pauses: bool, passes_on: bool = False) -> int:
        """Write a loop that has a turn to come, and return the cost of one."""
        b, block, variables = self.b, turns.block, turns.variables
        outer, self.cost, self.memory.known = self.cost, 2, {}
        with b.scope(), b.scope([turns.counter, *variables.registers]):
            b.label(top := b.new_label())
            self.bind(block.params, [self.w.of(turns.counter), *variables.held()])
            if always_goes_on(block):
                self._turn = turn = _Turn(b.words, self.checks) if passes_on else None
                self.write_all(statements)
                self._turn = None
                move_at_once(b, variables.moves(self._next(block)) + (self._passed_on(turn, turns) if turn else []))
            else:
                again = b.new_label() if turns.is_counted else top
                end_turn = partial(self._end_turn, block, variables, again, turns.end, is_forward=turns.is_counted)
                self.write_and_then(statements, end_turn, Flagged(block.yields[0], False))
                if turns.is_counted:
                    b.label(again)
            if turns.is_counted or always_goes_on(block):
                turns.repeat(top)
            if pauses and (turns.most is None or turns.most * self.cost > _SHORT_LOOP):
                rest = b.words[7:]  # the cost is known only now, but a test at the start serves each way to there
                del b.words[7:]
                self._burn(min(self.cost, _BETWEEN_PAUSES))
                b.words += rest
                self.cost = 0
        cost, self.cost, self.memory.known = self.cost, outer, {}
        return cost

    def _prove(self, survey: Survey, turns: Turns, otherwise: int) -> None:
        """Run the affine statements for the first turn and the last. Jump away if an index is not as it stands."""
        last = max(place for place, each in enumerate(survey.affine) if each in survey.proved)
        for counter in (turns.start, turns.last()):
            self.held[turns.block.params[0]] = counter
            for statement in survey.affine[: last + 1]:
                if statement.kind != "index" or interval(statement.args[0])[0] >= 0:
                    self.write(statement)
                    continue
                i, length = map(self.whole, statement.args)
                self.held[statement.results[0]], is_within = i, self.c.test(i, When.BELOW, length)
                if not self.c.is_assumed(is_within):
                    self.c.jump(negated(is_within), otherwise)
                    self.c.assume(is_within)

    def _innermost(self, survey: Survey, body: Body | None, turns: Turns) -> None:
        b, block, self.memory.known = self.b, turns.block, {}
        self.write_all(survey.steady)
        steady, general = set(survey.steady), b.new_label()
        statements, cost = [each for each in block.statements if each not in steady], 2 * len(block.statements) + 2
        is_short = turns.most is not None and turns.most * cost <= _SHORT_LOOP
        pauses = not survey.is_streaming and (turns.most is None or turns.most * cost > _LONGEST_WITHOUT_PAUSE)
        with b.scope():
            if survey.proved:
                self._prove(survey, turns, general)
            if is_short:
                self.cost += (turns.most or 0) * cost
            elif not pauses:
                self._burn(turns.span() * (cost // abs(turns.step) + 1))
            self._proved = survey.proved
            burn = (lambda count: self._burn(count * cost)) if pauses else None
            left = write_vector_loops(self, body, turns, burn) if body else Left.ALL
            if left is Left.SOME:
                turns.leave_if_done()
            if left is not Left.NONE:
                self._turns(turns, statements, pauses=pauses and left is Left.ALL, passes_on=left is Left.ALL)
            self._proved = ()
        if survey.may_wrap:
            b.jump(turns.end)
            b.label(general)
            self._turns(turns, statements, pauses=True)

    def _for_vectors(self, loop: Statement, inner: Sequence[Statement]) -> tuple[Statement, Body | None]:
        """Return the loop, or one like it, with its body if that can be computed in lanes."""
        is_serial, flat = loop.name == Order.SERIAL, loop
        if (is_serial and loop.results) or (not is_serial and any(each.blocks for each in inner)):
            if (found := flattened(loop, self.harmless)) is None:
                return loop, None
            self._study((flat := found).blocks[0])
        body = None if flat.name == Order.SERIAL else body_of(self, flat.blocks[0])
        return flat if body else loop, body

    def loop(self, loop: Statement, start: Whole, stop: Whole, firsts: Sequence[Any]) -> list[Any]:
        """Write a loop with these bounds, which lie within its own, and first carried values. Return the last."""
        b, (block,), survey, body = self.b, loop.blocks, None, None
        inner = list(walk(block))
        if always_goes_on(block) and all(map(_is_plain, inner)):
            loop, body = self._for_vectors(loop, inner)
            (block,), survey = loop.blocks, body.survey if body else Survey(block)
        variables = Variables(self, block.params[1:])
        variables.assign(firsts)
        with b.scope():
            turns = Turns(self, loop, start, stop, variables)
            if survey:
                self._guesses_elements = loop.name != Order.SERIAL
                self._innermost(survey, body, turns)
                self._guesses_elements = False
            else:
                cost = self._turns(turns, block.statements, pauses=True)
                self.cost += cost * (turns.most or 0)
        b.label(turns.end)
        self.memory.known, self.checks = {}, self.checks + 1
        return variables.held()
