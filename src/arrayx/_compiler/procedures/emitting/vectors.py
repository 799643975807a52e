"""The turns of an innermost independent loop in the lanes of vectors. Those left over are for a scalar loop."""

from __future__ import annotations

import math
from functools import reduce
from typing import TYPE_CHECKING, Any

from arrayx._compiler.machine.builder import BYTES, I32, I64, KINDS, SPREAD
from arrayx._compiler.machine.lanes import Lanes, both, either, limits_of, negation
from arrayx._compiler.procedures.emitting.conditions import negated
from arrayx._compiler.procedures.emitting.rows import Plan, Rows, plan_for
from arrayx._compiler.procedures.emitting.statements import is_part_of_number
from arrayx._compiler.procedures.emitting.surveys import only_computes
from arrayx._compiler.procedures.emitting.words import Sum, Whole
from arrayx._dtypes import bool as bool_
from arrayx._dtypes import int64, real_of, uint64
from arrayx._loops.rows import looped_as
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import FOLDS, Value, values_in
from arrayx._procedures.writer import is_on_numbers, may_fail
from arrayx._table.machine import Code, When

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._compiler.machine.builder import Address, Held
    from arrayx._compiler.procedures.emitting.branches import Branches
    from arrayx._compiler.procedures.emitting.surveys import Survey
    from arrayx._compiler.procedures.emitting.turns import Turns
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Operand, Statement

_FURTHEST = 1 << 22  # bytes between the lanes of one instruction


class _Scalar(Exception):
    """The loop has no vector form."""


def _each_part(emit: Callable[[int], int], x: Held) -> Held:
    return tuple(map(emit, x)) if type(x) is tuple else emit(x)


def _identity(name: str, dtype: DType) -> Any:
    if name in ("multiply", "logical_and"):
        return 1
    if name in ("add", "logical_or"):
        return complex(-0.0, -0.0) if dtype.kind == "c" else -0.0
    return ((-math.inf, math.inf) if dtype.kind == "f" else limits_of(dtype))[name == "minimum"]


class _Body:
    """Sorts the statements. A `uniform` one is the same in all turns, and a `wide` one is computed in lanes."""

    def __init__(self, e: Branches, survey: Survey, turns: Turns, statements: Sequence[Statement]) -> None:
        self._e, self._survey, block = e, survey, turns.block
        self.uniform: list[Statement] = []
        self.changing, is_checked = set(block.params), False
        for statement in statements:
            is_pure = statement.kind == "load" or only_computes(statement) or is_part_of_number(statement)
            if (
                is_pure
                and self.changing.isdisjoint(statement.operands)
                and not (is_checked and statement.kind == "load")
            ):
                self.uniform.append(statement)
            else:
                self.changing.update(statement.results)
                is_checked |= statement.kind == "check" and statement not in survey.proved
        self.folds = {x: y for x, y in zip(block.params[1:], block.yields[1:], strict=True) if x is not y}
        self.plans: dict[Statement, Plan] = {}
        self.needed = dict.fromkeys(values_in(list(self.folds.values())))  # in lanes
        self.widest, self.work, self.has_calls = 4, 0, False
        self.wide: set[Statement] = set()
        for x, y in self.folds.items():
            self._check_fold(x, y)
        uniform = set(self.uniform)
        self.statements = [each for each in statements if each not in uniform]
        self._select(self.statements, is_certain=True)
        if any(x in self.needed and x not in self.folds for x in block.params[1:]):
            raise _Scalar
        self._meet(*[x.dtype for x in self.needed if x in self.changing])

    def _check_fold(self, total: Value, y: Operand) -> None:
        row, dtype = y.source if type(y) is Value else None, total.dtype
        if row is None or row.kind != "row" or row.name not in FOLDS or total not in row.operands:
            raise _Scalar
        is_ordered = row.name in ("minimum", "maximum")
        if total.shape is not None or looped_as(dtype) is not dtype or (dtype.kind == "c" and is_ordered):
            raise _Scalar
        if self._e.uses[total] > 1 or self._e.uses[y] > 1:
            raise _Scalar

    def _meet(self, *dtypes: DType) -> None:
        self.widest = max([self.widest, *[BYTES[KINDS[dtype.name]] for dtype in dtypes]])

    def _select(self, statements: Sequence[Statement], *, is_certain: bool) -> None:
        for statement in reversed(statements):
            kind, fails = statement.kind, may_fail(statement) and statement not in self._survey.proved
            if not is_certain and (fails or kind in ("load", "store")):
                raise _Scalar
            is_wanted = any(x in self.needed and x not in self._survey.moving for x in statement.results)
            if fails or is_wanted or kind in ("store", "branch"):
                self.wide.add(statement)
                self.work += 1
                self._take(statement, fails)

    def _take(self, statement: Statement, fails: bool) -> None:
        kind, args, operands = statement.kind, statement.args, statement.operands
        if kind in ("load", "store"):
            operands = [i for i in values_in(args[1]) if i in self.changing and i not in self._survey.moving]
            if args[0] in self.changing or (operands and kind == "store"):
                raise _Scalar
            operands += values_in(args[2:])
            self._meet(args[0].dtype)
        elif kind == "branch":
            for arm in statement.blocks:
                self.changing.update(*[each.results for each in arm.statements])
                self.needed |= dict.fromkeys(values_in(arm.yields))
                self._select(arm.statements, is_certain=False)
        elif kind == "exact" or (is_on_numbers(statement) and statement.name != "cast"):
            plan = plan_for(statement.name, args, self._e.device)
            if plan is None or (fails and statement.name not in ("add", "subtract")):
                raise _Scalar
            if not plan.is_inline and plan.common.kind in "iu":  # words do it sooner than a call
                raise _Scalar
            self.plans[statement], self.has_calls = plan, self.has_calls or not plan.is_inline
            self._meet(*plan.dtypes)
        elif not (kind in ("index", "check", "constant") or is_on_numbers(statement) or is_part_of_number(statement)):
            raise _Scalar
        if any(x.shape is not None for x in (*operands, *statement.results)):
            raise _Scalar
        self._meet(*[x.dtype for x in (*operands, *statement.results)])
        self.needed |= dict.fromkeys(operands)


class _Vectors:
    def __init__(self, e: Branches, survey: Survey, turns: Turns, body: _Body) -> None:
        self._e, self._b, self._survey, self._turns, self._body = e, e.b, survey, turns, body
        self.lanes, self._mask = e.b.emitter.vector_bytes // body.widest, I64 if body.widest == 8 else I32
        self._slopes: dict[Value, Whole] = {turns.block.params[0]: turns.step}  # from one turn to the next
        self._splats: dict[Any, Held] = {}
        self._held: dict[Value, Held] = {}
        for statement in survey.affine:
            if statement.results and statement.results[0] in survey.moving:
                self._slopes[statement.results[0]] = self._slope_of(statement)
        self._strides = {each: self._stride_of(each) for each in body.statements if each.kind in ("load", "store")}
        self._rows = Rows(e.b, is_wide=True)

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
        is_even = not isinstance(stride, Sum) and abs(stride) < _FURTHEST and not self._picks(indices)
        if statement.kind == "store" and not (is_even and stride):
            raise _Scalar
        if not is_even and (x.dtype.itemsize < 4 or self._mask != I64):
            raise _Scalar
        return stride

    def _picks(self, indices: Sequence[Operand]) -> list[Value]:
        return [i for i in values_in(tuple(indices)) if i in self._body.changing and i not in self._slopes]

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
        picks = self._picks(indices)
        return e.memory.address(e.array(x), [0 if i in picks else e.whole(i) for i in indices])

    def _at(self, statement: Statement) -> Address:
        return self._e.w.address(self._address(statement))._replace(stride=self._strides[statement])  # type: ignore[arg-type]

    def _load(self, statement: Statement) -> Held:
        e, b, (x, indices), stride = self._e, self._b, statement.args, self._strides[statement]
        picks, t = self._picks(indices), Lanes(b, int64)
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
        plan, xs = self._body.plans[statement], []
        for x, dtype in zip(statement.args, plan.dtypes, strict=False):
            is_rounded = type(x) is not Value and dtype is not bool_
            xs.append(
                self._rows.cast(self._get(x, plan.common), plan.common, dtype) if is_rounded else self._get(x, dtype)
            )
        y = self._rows.apply(plan, xs, statement.results[0].dtype)
        if statement.kind == "exact" and may_fail(statement):
            t = Lanes(self._b, int64)
            other = t.on_bits(Code.XOR, xs[1], y if statement.name == "add" else xs[0])
            self._fail_if(statement, t.has_sign(t.on_bits(Code.AND, t.on_bits(Code.XOR, xs[0], y), other)))
        return y

    def _index(self, statement: Statement) -> int:
        t, (i, length) = Lanes(self._b, int64), [self._get(x, int64) for x in statement.args]
        if interval(statement.args[0])[0] < 0:
            i = t.add(i, t.on_bits(Code.AND, t.has_sign(i), length))
        self._fail_if(statement, Lanes(self._b, uint64).test(">=", i, length))
        return i

    def _branch(self, branch: Statement) -> list[Held]:
        b, mask, results = self._b, self._get(branch.args[0], bool_), []
        for arm in branch.blocks:
            self._write(arm.statements)
        for result, *yields in zip(branch.results, *[arm.yields for arm in branch.blocks], strict=True):
            x, y = (self._get(each, result.dtype) for each in yields)
            if result.dtype.kind == "b":
                results.append(either(b, both(b, mask, x), both(b, negation(b, mask), y)))
            else:
                t = Lanes(b, result.dtype)
                results.append(
                    (t.choose(mask, x[0], y[0]), t.choose(mask, x[1], y[1]))
                    if type(x) is tuple
                    else t.choose(mask, x, y)
                )
        return results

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
            case "branch":
                return self._branch(statement)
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
        plan = plan_for(self._body.folds[total].source.name, (total, total), self._e.device)
        assert plan is not None
        xs = [self._rows.cast(each, total.dtype, plan.dtypes[-1]) for each in (x, y)]
        return self._rows.apply(plan, xs, total.dtype)

    def _new_totals(self) -> dict[Value, Held]:
        b, folds = self._b, self._body.folds.items()
        return {x: b.variable(x.dtype, b.number(x.dtype, _identity(y.source.name, x.dtype))) for x, y in folds}

    def _loop(self, totals: dict[Value, Held], burn: Callable[[int], None] | None) -> None:
        """It has a turn to come."""
        e, b, turns, width = self._e, self._b, self._turns, self._b.lanes * self._b.copies
        goes_on = turns.comes_before(turns.stop - (width - 1) * turns.step)
        for statement, stride in self._strides.items():
            if isinstance(stride, Sum) or abs(stride) >= _FURTHEST or (stride and self._picks(statement.args[1])):
                self._splats[statement] = self._steps(stride)
        with b.scope([turns.counter]):
            b.label(top := b.new_label())
            e.held[turns.block.params[0]], self._held = e.w.of(turns.counter), self._splats | totals
            self._write(self._body.statements)
            for x, total in totals.items():
                b.assign(x.dtype, total, self._held[self._body.folds[x]])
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

    def write(self, burn: Callable[[int], None] | None) -> None:
        e, b, turns, body, lanes = self._e, self._b, self._turns, self._body, self.lanes
        copies = 4 if body.work <= 8 or body.has_calls else 2 if body.work <= 24 else 1
        while turns.most is not None and copies > 1 and copies * lanes > turns.most:
            copies //= 2
        self._unless_there_are(lanes, done := b.new_label())
        with b.scope():
            e.write_all(body.uniform)
            self._splats = {x: self._splat(e.held[x], x.dtype) for x in body.needed if x not in body.changing}
            self._set(lanes)
            totals, folded = self._new_totals(), b.new_label()
            if copies > 1:
                self._unless_there_are(lanes * copies, few := b.new_label())
                with b.scope():
                    self._set(lanes, copies)
                    self._loop(many := self._new_totals(), burn)
                    self._set(lanes)
                    for x, total in totals.items():
                        b.assign(x.dtype, total, self._fold_copies(x, many[x], copies))
                    e.c.jump(negated(turns.comes_before(turns.stop - (lanes - 1) * turns.step)), folded)
                b.label(few)
            with b.scope():
                self._loop(totals, burn if copies == 1 else None)
            b.label(folded)
            self._finish({x: self._fold_lanes(x, total) for x, total in totals.items()})
        b.label(done)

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


def write_vector_loops(
    e: Branches, survey: Survey, turns: Turns, statements: Sequence[Statement], burn: Callable[[int], None] | None
) -> bool:
    """Return whether it has. The survey's affine statements are proved. `burn` counts turns towards a pause."""
    if turns.may_overflow or abs(turns.step) >= _FURTHEST:
        return False
    try:
        body = _Body(e, survey, turns, statements)
        if turns.most is not None and turns.most < e.b.emitter.vector_bytes // body.widest:
            return False
        vectors = _Vectors(e, survey, turns, body)
    except _Scalar:
        return False
    vectors.write(burn)
    e.memory.known = {}
    return True
