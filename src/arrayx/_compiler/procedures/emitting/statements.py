"""The statements that have no blocks, and the ways out of a routine."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx._compiler.procedures.emitting.conditions import Condition, Conditions, Test, negated
from arrayx._compiler.procedures.emitting.integers import COMPARISONS
from arrayx._compiler.procedures.emitting.memory import Element, Memory, Strided
from arrayx._compiler.procedures.emitting.numbers import Numbers, bounds_as
from arrayx._compiler.procedures.emitting.rows import plan_for
from arrayx._compiler.procedures.emitting.scopes import ScopedBuilder
from arrayx._compiler.procedures.emitting.surveys import is_part_of_number
from arrayx._compiler.procedures.emitting.words import Sum, Whole, Words, wrapped
from arrayx._dtypes import bool as bool_
from arrayx._dtypes import float64, int64
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import HIGHEST, LOWEST, Value
from arrayx._procedures.writer import is_on_numbers, may_fail
from arrayx._table.codes import Outcome
from arrayx._table.machine import When

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence
    from contextlib import AbstractContextManager

    from arrayx._compiler.machine.routines import Emitter, Routine
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Operand, Statement
    from arrayx.devices import Device

FIRST_FAILURE = Outcome.INTERRUPTED + 1


def is_integral(x: Operand) -> bool:
    return x.dtype.kind in "biu" if type(x) is Value else isinstance(x, int)


class Statements:
    """`held` has a `Strided` for each array, and for each number what `numbers.py` says."""

    def __init__(self, emitter: Emitter, device: Device) -> None:
        self.b = b = ScopedBuilder(emitter)
        self.w = w = Words(b)
        self.c = c = Conditions(b, w)
        self.numbers, self.memory, self.device = Numbers(b, w, c), Memory(b, w, c), device
        self.held: dict[Value, Any] = {}
        self.failures: list[Statement] = []
        self.varying: set[tuple[Value, int]] = set()  # see `Variables`
        self.cost = 0  # in instructions, of what has been written since the present turn began
        self.checks = 0  # how many have been written
        self._failures: dict[Statement, int] = {}
        self._exits: dict[int, int] = {}
        self.harmless: set[Statement] = set()  # exact statements that do not fail, whatever their bounds say
        self._proved: Collection[Statement] = ()  # which do not fail, and whose indices are not negative
        self._assumed: Condition = True  # the statements of the moment run in any case, but count only if this holds

    # Values

    def get(self, x: Operand, dtype: DType) -> Any:
        """Return what is held of a value, or a Python number in a dtype."""
        return self.held[x] if type(x) is Value else self.numbers.constant(x, dtype)

    def get_each(self, xs: Sequence[Operand], like: Sequence[Value]) -> list[Any]:
        return [self.get(x, value.dtype) for x, value in zip(xs, like, strict=True)]

    def converted(self, x: Operand, dtype: DType) -> Any:
        if type(x) is not Value:
            return self.numbers.constant(x, dtype)
        return self.held[x] if x.dtype is dtype else self.numbers.cast(self.held[x], x.dtype, dtype, (x.low, x.high))

    def whole(self, x: Operand) -> Whole:
        return self.converted(x, int64)  # type: ignore[no-any-return]

    def array(self, x: Value) -> Strided:
        return self.held[x]  # type: ignore[no-any-return]

    def bind(self, values: Sequence[Value], xs: Sequence[Any]) -> None:
        self.held.update(zip(values, xs, strict=True))

    def element(self, x: Value, indices: Sequence[Operand]) -> Element:
        array = self.held[x]
        return Element(self.memory.address(array, [self.whole(i) for i in indices]), x.dtype, array.memory)

    def load(self, dtype: DType, address: Whole) -> Any:
        return self.memory.read(address, dtype)

    def store(self, dtype: DType, address: Whole, x: Any) -> None:
        self.memory.store(Element(address, dtype), x)
        self.memory.known = {}

    # Ways out

    def exit(self, code: int) -> int:
        """Return the label at which the routine returns a code."""
        if code not in self._exits:
            self._exits[code] = self.b.new_label()
        return self._exits[code]

    def failure(self, statement: Statement) -> int:
        if statement not in self._failures:
            self._failures[statement] = self.exit(FIRST_FAILURE + len(self.failures))
            self.failures.append(statement)
        return self._failures[statement]

    def fail_if(self, statement: Statement, condition: Condition) -> None:
        if self.c.is_assumed(negated(condition)):
            return
        self.checks += 1
        if self._assumed is not True:
            with self.c.seldom(condition):
                self.c.jump(self._assumed, self.failure(statement))
            return
        self.c.jump(condition, self.failure(statement))
        self.c.assume(negated(condition))

    def unless(self, x: Whole, when: int, y: Whole, label: int) -> None:
        self.checks += 1
        self.c.jump(self.c.test(x, when ^ 1, y), label)

    def seldom(self, x: Whole, when: int, y: Whole) -> AbstractContextManager[None]:
        return self.c.seldom(self.c.test(x, when, y))

    def finish(self, name: str) -> Routine:
        """The routine returns an `Outcome`, or `FIRST_FAILURE` plus the place of a statement in `failures`."""
        b = self.b
        b.leave(b.word(Outcome.DONE))
        for code, label in self._exits.items():
            b.label(label)
            b.leave(b.word(code))
        return b.finish(name)

    # Statements

    def other(self, statement: Statement) -> Sequence[Any]:
        """Write a statement on whole arrays, and return its results. It may be asked for more than once."""
        raise NotImplementedError(f"{statement.kind} {statement.name}")

    def _index(self, statement: Statement) -> Whole:
        b, w, c, (i, length) = self.b, self.w, self.c, map(self.whole, statement.args)
        if statement in self._proved:
            return i
        if not isinstance(i, Sum) and i < 0:
            self.fail_if(statement, c.test(length + i, When.LESS, 0))
            return length + i
        is_within = c.test(i, When.BELOW, length)
        if interval(statement.args[0])[0] >= 0 or c.is_assumed(is_within) or c.is_assumed(c.test(i, When.AT_LEAST, 0)):
            self.fail_if(statement, not c.is_assumed(c.test(i, When.LESS, length)) and negated(is_within))
            return i
        if (key := ("index", i, length)) not in b.seen:
            index, limit = b.move_word(w.register(i)), w.register(length)
            with c.seldom(Test(When.NOT_BELOW, index, limit)):
                b.move_word(w.register(w.of(index) + length), index)
                self.unless(w.of(index), When.BELOW, w.of(limit), self.failure(statement))
            b.remember(key, w.of(index))
        return b.seen[key]  # type: ignore[no-any-return]

    def _exact(self, statement: Statement) -> Whole:
        bounds = [interval(x) for x in statement.args]
        if any(low < LOWEST or high > HIGHEST for low, high in bounds):
            self.fail_if(statement, True)
            return 0
        is_safe = statement in self._proved or statement in self.harmless or not may_fail(statement)
        fail = None if is_safe else partial(self.fail_if, statement)
        x, y = map(self.whole, statement.args)
        return self.numbers.integers.exact(statement.name, x, y, bounds, fail)

    def _row(self, statement: Statement) -> Any:
        name, args, dtype, numbers = statement.name, statement.args, statement.results[0].dtype, self.numbers
        if name == "cast":
            return self.converted(args[0], dtype)
        if name in COMPARISONS and all(map(is_integral, args)):
            xs = [self.whole(x) if type(x) is Value else wrapped(x) for x in args]
            return numbers.integers.compared(name, xs, [interval(x) for x in args])
        if name == "pow" and dtype.kind in "iu":
            x, power = (self.converted(each, dtype) for each in args)
            bounds = [bounds_as(each, dtype) for each in args]
            self.fail_if(statement, bounds[1][0] < 0 and self.c.test(power, When.LESS, 0))
            return numbers.integers.row(name, dtype, (x, power), bounds)
        if (plan := plan_for(name, args, self.device)) is None:  # a Python integer that the dtype does not hold
            self.fail_if(statement, True)
            return numbers.constant(0, dtype)
        xs = [self.converted(plan.taken(x, each), each) for x, each in zip(args, plan.dtypes, strict=False)]
        return numbers.row(plan, xs, args, dtype)

    def _load(self, statement: Statement) -> Any:
        return self.memory.load(self.element(*statement.args))

    def _store(self, element: Element, x: Any) -> None:
        self.memory.store(element, x)

    def statement(self, statement: Statement) -> Sequence[Any]:
        """Write one, and return its results."""
        args = statement.args
        match statement.kind:
            case "row" if is_on_numbers(statement):
                return [self._row(statement)]
            case "load":
                return [self._load(statement)]
            case "store":
                self._store(self.element(args[0], args[1]), self.converted(args[2], args[0].dtype))
                return []
            case "exact":
                return [self._exact(statement)]
            case "index":
                return [self._index(statement)]
            case "constant":
                return [self.numbers.constant(args[0], statement.results[0].dtype)]
            case "check":
                self.fail_if(statement, statement not in self._proved and negated(self.converted(args[0], bool_)))
                return []
            case "math":
                return [self.numbers.math(statement.name, [self.converted(x, float64) for x in args])]
            case "length":
                return [self.array(args[0]).lengths[args[1]]]
            case "view":
                starts, lengths = ([self.whole(x) for x in xs] for xs in (args[1], args[3]))
                return [self.memory.view(self.array(args[0]), starts, args[2], lengths)]
            case "alias" if is_part_of_number(statement):
                x = self.held[args[0]]
                if args[0].dtype.kind == "c" and statement.name != "detach":
                    return [x[statement.name == "imag"]]
                return [self.numbers.constant(0, args[0].dtype) if statement.name == "imag" else x]
        results = self.other(statement)
        self.memory.known, self.checks = {}, self.checks + 1
        return results

    def write(self, statement: Statement) -> None:
        self.cost += 2
        self.bind(statement.results, self.statement(statement))
