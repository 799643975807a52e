"""The turns of an innermost independent loop in the lanes of vectors. Those left over are for a scalar loop."""

from __future__ import annotations

import math
from enum import Enum
from functools import reduce
from typing import TYPE_CHECKING, Any

from arrayx._compiler.machine.builder import BYTES, I32, I64, SPREAD
from arrayx._compiler.machine.lanes import Lanes, either, limits_of, negation
from arrayx._compiler.procedures.emitting.conditions import negated
from arrayx._compiler.procedures.emitting.rows import Rows, plan_for
from arrayx._compiler.procedures.emitting.widening import Body, NoVectors
from arrayx._compiler.procedures.emitting.words import Sum, Whole
from arrayx._dtypes import bool as bool_
from arrayx._dtypes import int64, real_of, uint64
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import Value
from arrayx._procedures.writer import may_fail
from arrayx._table.machine import Code, When

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._compiler.machine.builder import Address, Held
    from arrayx._compiler.procedures.emitting.branches import Branches
    from arrayx._compiler.procedures.emitting.turns import Turns
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Operand, Statement

_FURTHEST = 1 << 22  # bytes between the lanes of one instruction


class Left(Enum):
    """Which turns a scalar loop must take."""

    ALL, SOME, NONE = range(3)


def _each_part(emit: Callable[[int], int], x: Held) -> Held:
    return tuple(map(emit, x)) if type(x) is tuple else emit(x)


def _identity(name: str, dtype: DType) -> Any:
    if name in ("multiply", "logical_and"):
        return 1
    if name in ("add", "logical_or"):
        return complex(-0.0, -0.0) if dtype.kind == "c" else -0.0
    return ((-math.inf, math.inf) if dtype.kind == "f" else limits_of(dtype))[name == "minimum"]


class _Vectors:
    def __init__(self, e: Branches, turns: Turns, body: Body) -> None:
        self._e, self._b, self._turns, self._body, survey = e, e.b, turns, body, body.survey
        self.lanes, self._mask = e.b.emitter.vector_bytes // body.widest, I64 if body.widest == 8 else I32
        self._slopes: dict[Value, Whole] = {turns.block.params[0]: turns.step}  # from one turn to the next
        self._splats: dict[Any, Held] = {}
        self._held: dict[Value, Held] = {}
        for statement in survey.affine:
            if statement.results and statement.results[0] in survey.moving:
                self._slopes[statement.results[0]] = self._slope_of(statement)
        self._strides = {each: self._stride_of(each) for each in body.statements if each.kind in ("load", "store")}
        self._rows = Rows(e.b, is_wide=True)
        loaded, stored = ({e.array(x.args[0]).memory for x in self._strides if x.kind == k} for k in ("load", "store"))
        is_apart = not loaded or (loaded.isdisjoint(stored) and None not in loaded | stored)
        self._may_repeat = is_apart and not body.folds  # turns, so that the last vector can overlap the one before

    def _slope_of(self, statement: Statement) -> Whole:
        x, y = (self._slopes.get(each, 0) if type(each) is Value else 0 for each in statement.args)
        if statement.name != "multiply":
            return x - y if statement.name == "subtract" else x + y
        is_first = statement.args[0] in self._slopes
        return self._e.w.product(x + y, self._e.whole(statement.args[is_first]))

    def _stride_of(self, statement: Statement) -> Whole:
        """Return the bytes between lanes that the affine indices account for."""
        e, (x, indices, *_) = self._e, statement.args
        if statement not in self._body.wide:
            return 0
        pairs = zip(indices, e.array(x).strides, strict=True)
        stride: Whole = sum([e.w.product(self._slopes.get(i, 0), each) for i, each in pairs])
        is_even = not isinstance(stride, Sum) and abs(stride) < _FURTHEST and not self._body.picks(indices)
        if statement.kind == "store" and not (is_even and stride):
            raise NoVectors
        if not is_even and (x.dtype.itemsize < 4 or self._mask != I64):
            raise NoVectors
        return stride

    def _set(self, lanes: int, copies: int = 1) -> None:
        self._b.set_lanes(lanes, copies, self._mask if lanes > 1 else I64)

    def _splat(self, x: Any, dtype: DType) -> Held:
        """Return a number in all lanes, for all copies."""
        b, before = self._b, (self._b.lanes, self._b.copies)
        self._set(1)
        x = self._e.numbers.as_lane(x, dtype)
        x = b.resized(x, I64, self._mask) if dtype.kind == "b" else x
        self._set(self.lanes)
        x = _each_part(lambda part: part if part in b.known else b.op(Code.SPLAT, b.kind_of(dtype), part), x)
        self._set(*before)
        return x

    def _steps(self, slope: Whole) -> int:
        """Return each lane's number times a slope."""
        b = self._b
        if not isinstance(slope, Sum) and abs(slope) < 2**48:
            return b.places(I64, slope)
        return Lanes(b, int64).multiply(b.places(I64, 1), self._splat(slope, int64))

    def _get(self, x: Operand, dtype: DType) -> Held:
        """Return lanes of a dtype."""
        if type(x) is not Value:
            return self._rows.number(x, dtype)
        if x not in self._held:
            self._held[x] = self._b.op(Code.ADD, I64, self._splat(self._e.held[x], int64), self._steps(self._slopes[x]))
        return self._rows.cast(self._held[x], x.dtype, dtype)

    def _fail_if(self, statement: Statement, mask: int) -> None:
        b, copies = self._b, self._b.copies
        self._set(self.lanes)
        if mask & SPREAD:
            mask = reduce(lambda x, y: either(b, x, y), range(mask - SPREAD, mask - SPREAD + copies))
        b.jump_if(b.any_lane(mask), When.UNEQUAL, b.word(0), self._e.failure(statement))
        self._set(self.lanes, copies)

    def _address(self, statement: Statement) -> Whole:
        """Return that of the first lane, without what is picked."""
        e, (x, indices, *_) = self._e, statement.args
        picks = self._body.picks(indices)
        return e.memory.address(e.array(x), [0 if i in picks else e.whole(i) for i in indices])

    def _at(self, statement: Statement) -> Address:
        return self._e.w.address(self._address(statement))._replace(stride=self._strides[statement])  # type: ignore[arg-type]

    def _load(self, statement: Statement) -> Held:
        e, b, (x, indices), stride = self._e, self._b, statement.args, self._strides[statement]
        picks, t = self._body.picks(indices), Lanes(b, int64)
        if not picks and not isinstance(stride, Sum) and abs(stride) < _FURTHEST:
            return b.load(x.dtype, self._at(statement))
        parts = [self._splats[statement]] if stride else []
        for i, each in zip(indices, e.array(x).strides, strict=True):
            if i in picks:
                parts.append(t.multiply(self._get(i, int64), self._splat(each, int64)))
        offsets, start = reduce(t.add, parts), self._address(statement)
        if x.dtype.kind != "c":
            return b.gather(x.dtype, e.w.register(start), offsets)
        part = real_of(x.dtype)
        return tuple([b.gather(part, e.w.register(start + k * part.itemsize), offsets) for k in range(2)])

    def _row(self, statement: Statement) -> Held:
        plan = self._body.plans[statement]
        xs = [self._get(plan.taken(x, each), each) for x, each in zip(statement.args, plan.dtypes, strict=False)]
        y = self._rows.apply(plan, xs, statement.results[0].dtype)
        if statement.kind == "exact" and may_fail(statement):
            t = Lanes(self._b, int64)
            other = t.on_bits(Code.XOR, xs[1], y if statement.name == "add" else xs[0])
            self._fail_if(statement, t.has_sign(t.on_bits(Code.AND, t.on_bits(Code.XOR, xs[0], y), other)))
        return y

    def _index(self, statement: Statement) -> Held:
        t, (i, length) = Lanes(self._b, int64), [self._get(x, int64) for x in statement.args]
        if interval(statement.args[0])[0] < 0:
            i = t.add(i, t.on_bits(Code.AND, t.has_sign(i), length))
        self._fail_if(statement, Lanes(self._b, uint64).test(">=", i, length))
        return i

    def _statement(self, statement: Statement) -> Sequence[Held]:
        args = statement.args
        if statement in self._body.plans:
            return [self._row(statement)]
        match statement.kind:
            case "load":
                return [self._load(statement)]
            case "store":
                self._b.store(args[0].dtype, self._at(statement), self._get(args[2], args[0].dtype))
                return []
            case "index":
                return [self._index(statement)]
            case "check":
                self._fail_if(statement, negation(self._b, self._get(args[0], bool_)))
                return []
            case "alias" if args[0].dtype.kind == "c" and statement.name != "detach":
                return [self._get(args[0], args[0].dtype)[statement.name == "imag"]]
        return [self._get(0 if statement.name == "imag" else args[0], statement.results[0].dtype)]

    def _write(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            if statement in self._body.wide:
                self._held.update(zip(statement.results, self._statement(statement), strict=True))
            elif statement.results and statement.results[0] in self._slopes:
                self._e.write(statement)

    def _combined(self, total: Value, x: Held, y: Held) -> Held:
        plan = plan_for(self._body.folds[total].name, (total, total), self._e.device)
        assert plan is not None
        xs = [self._rows.cast(each, total.dtype, plan.dtypes[-1]) for each in (x, y)]
        return self._rows.apply(plan, xs, total.dtype)

    def _new_totals(self) -> dict[Value, Held]:
        b, folds = self._b, self._body.folds.items()
        return {x: b.variable(x.dtype, b.number(x.dtype, _identity(y.name, x.dtype))) for x, y in folds}

    def _loop(self, totals: dict[Value, Held], burn: Callable[[int], None] | None) -> None:
        """It has a turn to come."""
        e, b, turns, width = self._e, self._b, self._turns, self._b.lanes * self._b.copies
        overlaps = self._may_repeat and b.copies == 1
        goes_on = turns.comes_before(turns.stop - (0 if overlaps else width - 1) * turns.step)
        latest = e.w.register(turns.last() - (width - 1) * turns.step) if overlaps else None
        for statement, stride in self._strides.items():
            if isinstance(stride, Sum) or abs(stride) >= _FURTHEST or (stride and self._body.picks(statement.args[1])):
                self._splats[statement] = self._steps(stride)
        with b.scope([turns.counter]):
            b.label(top := b.new_label())
            if latest is not None:
                b.compare(turns.counter, latest)
                b.select_word(When.LESS if turns.step > 0 else When.AT_LEAST, turns.counter, latest)
                b.reset_last(turns.counter)
            e.held[turns.block.params[0]], self._held = e.w.of(turns.counter), self._splats | totals
            self._write(self._body.statements)
            for x, total in totals.items():
                b.assign(x.dtype, total, self._held[self._body.folds[x].results[0]])
            if burn:
                burn(width)
            b.plus(turns.counter, width * turns.step, turns.counter)
            e.c.jump(goes_on, top)

    def _fold_copies(self, x: Value, total: Held, copies: int) -> Held:
        parts = [_each_part(lambda part, copy=copy: part - SPREAD + copy, total) for copy in range(copies)]  # type: ignore[misc]
        while len(parts) > 1:
            parts = [*parts[2:], self._combined(x, *parts[:2])]
        return parts[0]

    def _fold_lanes(self, x: Value, total: Held) -> Any:
        b, kind, lanes = self._b, self._b.kind_of(x.dtype), self.lanes
        while lanes := lanes // 2:
            other = _each_part(lambda part, n=lanes: b.op(Code.EXCHANGE, kind, part, number=n * BYTES[kind]), total)  # type: ignore[misc]
            total = self._combined(x, total, other)
        return total

    def _unless_there_are(self, count: int, label: int) -> None:
        e, turns = self._e, self._turns
        e.c.jump(e.c.test(turns.span(), When.BELOW, (count - 1) * abs(turns.step) + 1), label)

    def write(self, burn: Callable[[int], None] | None) -> bool:
        """Return whether turns may be left."""
        e, b, turns, body, lanes = self._e, self._b, self._turns, self._body, self.lanes
        has_calls = not all(plan.is_inline for plan in body.plans.values())
        copies = 4 if len(body.wide) <= 8 or has_calls else 2 if len(body.wide) <= 12 + 12 * bool(body.folds) else 1
        while turns.most is not None and copies > 1 and copies * lanes > turns.most:
            copies //= 2
        self._unless_there_are(lanes, done := b.new_label())
        with b.scope():
            e.write_all(body.uniform)
            self._splats = {x: self._splat(e.held[x], x.dtype) for x in body.needed if x not in body.changing}
            self._set(lanes)
            totals, folded, fewest = self._new_totals(), b.new_label(), 0 if self._may_repeat else lanes - 1
            if copies > 1:
                self._unless_there_are(lanes * copies, few := b.new_label())
                with b.scope():
                    self._set(lanes, copies)
                    self._loop(many := self._new_totals(), burn)
                    self._set(lanes)
                    for x, total in totals.items():
                        b.assign(x.dtype, total, self._fold_copies(x, many[x], copies))
                    e.c.jump(negated(turns.comes_before(turns.stop - fewest * turns.step)), folded)
                b.label(few)
            with b.scope():
                self._loop(totals, burn if copies == 1 else None)
            b.label(folded)
            self._finish({x: self._fold_lanes(x, total) for x, total in totals.items()})
        b.label(done)
        count = 0 if isinstance(turns.span(), Sum) else turns.most or 0
        return count < lanes or bool(count % lanes and not self._may_repeat)

    def _finish(self, totals: dict[Value, Held]) -> None:
        e, b, variables, after = self._e, self._b, self._turns.variables, []
        self._set(1)
        for x, before in zip(variables.values, variables.held(), strict=True):
            if x not in totals:
                after.append(before)
                continue
            total = b.resized(totals[x], self._mask, I64) if x.dtype.kind == "b" else totals[x]
            after.append(e.numbers.of_lane(self._combined(x, e.numbers.as_lane(before, x.dtype), total), x.dtype))
        variables.assign(after)


def write_vector_loops(e: Branches, body: Body, turns: Turns, burn: Callable[[int], None] | None) -> Left:
    """The affine statements are proved. `burn` counts turns towards a pause."""
    is_too_short = turns.most is not None and turns.most < e.b.emitter.vector_bytes // body.widest
    if is_too_short or turns.may_overflow or abs(turns.step) >= _FURTHEST:
        return Left.ALL
    try:
        vectors = _Vectors(e, turns, body)
    except NoVectors:
        return Left.ALL
    return Left.SOME if vectors.write(burn) else Left.NONE
