"""Branches. A small one computes both arms and chooses, and a flag that one gives to the next becomes a jump."""

from __future__ import annotations

from collections import Counter
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._compiler.machine.builder import FRAME
from arrayx._compiler.procedures.emitting.conditions import Condition, negated
from arrayx._compiler.procedures.emitting.counts import harmless_steps
from arrayx._compiler.procedures.emitting.integers import COMPARISONS
from arrayx._compiler.procedures.emitting.memory import Element
from arrayx._compiler.procedures.emitting.statements import Statements
from arrayx._compiler.procedures.emitting.surveys import is_within
from arrayx._compiler.procedures.emitting.variables import Variables
from arrayx._dtypes import bool as bool_
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import Value, values_in, walk
from arrayx._procedures.writer import is_on_numbers, may_fail

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._compiler.machine.routines import Emitter
    from arrayx._procedures.statements import Block, Operand, Statement
    from arrayx.devices import Device

    Then = Callable[[], None]  # writes what follows a block, and ends with a jump

_MOST_CHOSEN = 10  # statements and results
_LONGEST_CHAIN = 12  # of branches that decide the next, which are written by recursion
_CHEAP = {
    "add",
    "subtract",
    "multiply",
    "negative",
    "abs",
    "minimum",
    "maximum",
    "where",
    "cast",
    "square",
    *COMPARISONS,
}
_CHEAP |= {f"{sort}_{name}" for sort in ("bitwise", "logical") for name in ("and", "or", "xor", "not", "invert")}
_BY_NUMBER = "floor_divide", "remainder", "bitwise_left_shift", "bitwise_right_shift"


class Flagged(NamedTuple):
    """A boolean, and the truth that is asked about."""

    flag: Operand
    truth: bool

    def before(self, glue: Sequence[Statement]) -> Flagged:
        """Return the same of the value that these statements negate."""
        flag, truth = self
        for statement in reversed(glue):
            if statement.kind == "row" and statement.results[0] is flag:
                flag, truth = statement.args[0], not truth
        return Flagged(flag, truth)

    def within(self, branch: Statement, arm: Block) -> Flagged:
        if self.flag not in branch.results:
            return self
        return Flagged(arm.yields[branch.results.index(self.flag)], self.truth)

    @property
    def is_certain(self) -> bool:
        flag = self.flag
        return (
            flag.low == flag.high == self.truth
            if type(flag) is Value
            else flag is not None and bool(flag) is self.truth
        )


_NEVER = Flagged(None, True)


def _is_glue(statement: Statement) -> bool:
    if statement.kind == "constant":
        return True
    return statement.name == "logical_not" and is_on_numbers(statement) and statement.args[0].dtype is bool_


def _before_glue(statements: Sequence[Statement], end: int) -> int:
    """Return the place of the last statement before another that takes any instructions, or -1."""
    while end and _is_glue(statements[end - 1]):
        end -= 1
    return end - 1


def _is_bare(arm: Block) -> bool:
    return all(each.kind == "constant" for each in arm.statements)


def _is_cheap(statement: Statement) -> bool:
    """Whether it is also harmless where its arm would not have run."""
    if statement.kind in ("constant", "branch"):
        return all(x.shape is None for x in statement.results)
    if statement.kind != "exact" and not is_on_numbers(statement):
        return False
    values = *statement.operands, *statement.results
    if statement.name in _BY_NUMBER:
        last = statement.args[1]
        return type(last) is int and last > 0 and all(x.dtype.kind in "iu" for x in values)
    return statement.name in _CHEAP and not any(x.dtype.kind == "f" and x.dtype.itemsize == 2 for x in values)


class Branches(Statements):
    def __init__(self, emitter: Emitter, device: Device) -> None:
        super().__init__(emitter, device)
        self.uses = Counter[Value]()
        self._guesses_elements = False  # in an independent loop, where no load waits for a store's address
        self._deciders: dict[Statement, Sequence[Statement]] = {}  # the branch and the glue that a branch writes first

    def _study(self, block: Block) -> None:
        used, statements = values_in(block.yields), list(walk(block))
        self.harmless |= harmless_steps(statements)
        for statement in statements:
            used += values_in([statement.args, *[inner.yields for inner in statement.blocks]])
        self.uses.update(used)

    def _is_choice(self, branch: Statement) -> bool:
        work, has_effect = len(branch.results), bool(branch.results)
        inner: list[Statement] = []
        for each in chain(*map(walk, branch.blocks)):
            inner.append(each)
            work, has_effect = work + (each.kind != "constant"), has_effect or each.kind == "store"
            is_guess = self._guesses_elements and (each.kind == "store" or (each.kind == "load" and is_within(each)))
            if work > _MOST_CHOSEN or not (is_guess or _is_cheap(each)):
                return False
        # An index has its bounds only if no step towards it has overflowed.
        may_be_wrong = any(each.kind == "load" for each in inner) and any(map(may_fail, inner))
        return has_effect and _is_cheap(branch) and not may_be_wrong

    def _store(self, element: Element, x: Any) -> None:
        """In an arm that is not taken, it goes to the frame instead."""
        if self._assumed is True:
            super()._store(element, x)
            return
        nowhere = self.w.of(self.b.once("nowhere", lambda: self.b.plus(FRAME, self.b.local(16)), self.b.word(0)))
        self.memory.store(Element(self.c.choose(self._assumed, element.address, nowhere), element.dtype), x)

    def statement(self, statement: Statement) -> Sequence[Any]:
        if statement.kind != "branch":
            return super().statement(statement)
        self.checks += 1
        return self._choice(statement) if self._is_choice(statement) else self._branch(statement)

    def _threaded(self, statements: Sequence[Statement]) -> list[Statement]:
        """Return them without each branch that decides the next one."""
        kept: list[Statement] = []
        length = 0  # of the chain that ends with the last branch
        for statement in statements:
            if statement.kind == "branch":
                self._deciders.pop(statement, None)
                place = _before_glue(kept, len(kept))
                flag = Flagged(statement.args[0], True).before(kept[place + 1 :]).flag
                decides = place >= 0 and kept[place].kind == "branch" and flag in kept[place].results
                is_linked = decides and not self._is_choice(kept[place]) and not self._is_choice(statement)
                if length := (length + 1) % _LONGEST_CHAIN * is_linked:
                    self._deciders[statement], kept[place:] = kept[place:], []
            kept.append(statement)
        return kept

    def write_all(self, statements: Sequence[Statement]) -> None:
        for statement in self._threaded(statements):
            self.write(statement)

    def _choice(self, branch: Statement) -> list[Any]:
        condition, assumed, yields = self.converted(branch.args[0], bool_), self._assumed, []
        for arm, holds in zip(branch.blocks, (condition, negated(condition)), strict=True):
            self._assumed = self.c.joined(True, assumed, holds)
            for statement in arm.statements:
                self.write(statement)
            yields.append(self.get_each(arm.yields, branch.results))
        self._assumed = assumed
        return [self.numbers.choose(condition, x, y, z.dtype) for x, y, z in zip(*yields, branch.results, strict=True)]

    def _holds(self, asked: Flagged) -> Condition:
        condition: Condition = self.converted(asked.flag, bool_)
        return condition if asked.truth else negated(condition)

    def _jump(self, branch: Statement, truth: bool, label: int, *, is_usual: bool = False) -> None:
        """Jump if a branch's condition has this truth."""
        if branch not in self._deciders:
            self.c.jump(self._holds(Flagged(branch.args[0], truth)), label, is_usual=is_usual)
            return
        b, (first, *glue), onwards = self.b, self._deciders[branch], self.b.new_label()
        asked = Flagged(branch.args[0], truth).before(glue)
        is_needed = self.uses[asked.flag] > 1 or self.uses[branch.args[0]] > 1 or sum(x.kind == "row" for x in glue) > 1
        variables = Variables(self, [x for x in first.results if is_needed or x is not asked.flag])

        def then() -> None:
            variables.assign([self.held[x] for x in variables.values])
            self.c.jump(holds := self._holds(asked), label, is_usual=is_usual)
            if holds is not True:
                b.jump(onwards)

        bare = [arm for arm in first.blocks if _is_bare(arm) and len(set(interval(arm.yields[0]))) == 1]
        if bare and not variables.values:
            is_first = bare[0] is first.blocks[0]
            self._jump(first, is_first, label if asked.within(first, bare[0]).is_certain else onwards)
            self._keep_known(self._arm(first, first.blocks[is_first], then, _NEVER))
        else:
            self._arms(first, then, _NEVER)
        b.label(onwards)
        self.held[asked.flag] = False
        self.bind(variables.values, variables.held())
        self.write_all(glue)

    def _keep_known(self, *others: dict[Any, Any]) -> None:
        """Where ways meet, memory is known as far as it is on all."""
        known = self.memory.known
        self.memory.known = {at: x for at, x in known.items() if all(other.get(at) is x for other in others)}

    def _arm(self, branch: Statement, arm: Block, then: Then, leaving: Flagged) -> dict[Any, Any]:
        """Return what is known of memory at its end."""

        def bind_and_then() -> None:
            self.bind(branch.results, self.get_each(arm.yields, branch.results))
            then()

        before, self.memory.known = self.memory.known, dict(self.memory.known)
        with self.b.scope():
            if branch not in self._deciders:
                self.c.assume(self._holds(Flagged(branch.args[0], arm is branch.blocks[0])))
            self.write_and_then(arm.statements, bind_and_then, leaving.within(branch, arm))
        after, self.memory.known = self.memory.known, before
        return after

    def _arms(self, branch: Statement, then: Then, leaving: Flagged) -> None:
        """An arm that is certain to leave a loop is put out of the way."""
        leaves = [leaving.within(branch, arm).is_certain for arm in branch.blocks]
        first, other = leaves[1] and not leaves[0], self.b.new_label()
        self._jump(branch, first, other, is_usual=leaves[first])
        known = self._arm(branch, branch.blocks[first], then, leaving)
        self.b.label(other)
        self._keep_known(known, self._arm(branch, branch.blocks[not first], then, leaving))

    def write_and_then(self, statements: Sequence[Statement], then: Then, leaving: Flagged) -> None:
        """Write statements, and what follows them in each arm of a last branch. `leaving` says if that ends a loop."""
        statements = self._threaded(statements)
        place = _before_glue(statements, len(statements))
        last, glue = statements[place] if place >= 0 else None, statements[place + 1 :]
        leaving = leaving.before(glue)
        is_split = (
            last is not None and last.kind == "branch" and (leaving.flag in last.results or not self._is_choice(last))
        )
        for statement in statements[:place] if is_split else statements:
            self.write(statement)
        if last is None or not is_split:
            then()
            return

        def glue_and_then() -> None:
            self.write_all(glue)
            then()

        self.checks += 1
        self._arms(last, glue_and_then, leaving)

    def _is_decided_with(self, branch: Statement, values: Sequence[Value]) -> bool:
        """Whether any of them is set only when the branch's condition is written."""
        deciders = self._deciders.get(branch, ())
        return bool(deciders) and (
            any(x in each.results for each in deciders for x in values) or self._is_decided_with(deciders[0], values)
        )

    def _branch(self, branch: Statement) -> list[Any]:
        b, variables, end = self.b, Variables(self, branch.results), self.b.new_label()

        def then() -> None:
            variables.assign([self.held[x] for x in branch.results])
            b.jump(end)

        bare = [arm for arm in branch.blocks if _is_bare(arm)]
        if bare and not self._is_decided_with(branch, values_in(bare[0].yields)):
            is_first = bare[0] is branch.blocks[0]
            self.write_all(bare[0].statements)
            variables.assign(self.get_each(bare[0].yields, branch.results))
            self._jump(branch, is_first, end, is_usual=_only_checks(branch.blocks[is_first]))
            self._keep_known(self._arm(branch, branch.blocks[is_first], then, _NEVER))
        else:
            self._arms(branch, then, _NEVER)
        b.label(end)
        return variables.held()


def _only_checks(arm: Block) -> bool:
    """Such an arm finds out whether Python would raise."""
    return not arm.yields and all(each.kind in ("check", "row", "constant") for each in arm.statements)
