"""The reverse sweep of a procedure, as if all of its values were still there. `recovery.py` plans how they are.

The sweep uses the procedure's own numbers, and has two more kinds of statement, which name one of the procedure's:

| Kind | `args` | Meaning |
|---|---|---|
| `recall` | An array, a statement | Its result holds what the array did when the statement ran. |
| `undo` | A write | Memory goes back to what it was before that. |

Its loops and branches have no bounds or conditions yet.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from arrayx._derivatives.activity import writes_in
from arrayx._derivatives.composing import (
    is_array,
    is_dot,
    is_elementwise,
    reduced_axes,
    repeats_elements,
    sum_dtype,
    unit_steps,
)
from arrayx._derivatives.cotangents import Cotangents
from arrayx._derivatives.kinks import with_its_size
from arrayx._derivatives.rules import cotangents_of, refusal, taken_by
from arrayx._derivatives.timeline import is_reference, is_severed
from arrayx._dtypes import float32, float64, int64
from arrayx._procedures.aliasing import targets_of
from arrayx._procedures.statements import Block, Order, Statement, Value, free_in

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._derivatives.activity import Tracking
    from arrayx._derivatives.references import Separated
    from arrayx._procedures.statements import Operand
    from arrayx.devices import Device


_MODERATE = {float32: 2.0**32, float64: 2.0**256}


class Sweep(NamedTuple):
    block: Block  # from the cotangents of some results to those of some parameters
    mirrors: dict[Statement, Statement]  # the loop or the branch that each of its own goes back through


class _Reverser(Cotangents):
    def __init__(self, separated: Separated, tracking: Tracking, device: Device) -> None:
        super().__init__(separated, tracking, device)
        self.mirrors: dict[Statement, Statement] = {}

    def follow(self, block: Block) -> None:
        for statement in reversed(block.statements):
            self.origin = statement.origin
            if is_reference(statement):
                self.pass_to_memory(statement.results[0])
            elif statement.blocks:
                self._control(statement)
            elif targets_of(statement):
                self._write(statement)
            elif not is_severed(statement):
                given = [self.take(y) for y in statement.results]
                if any(given) and any(map(self.marks, statement.operands)):
                    self._pull(statement, given)
        self.flush()

    def _recalled(self, x: Value, statement: Statement) -> Value:
        if x.shape is None:
            return x
        (y,) = self.add("recall", "", (x, statement), [x.like()])
        self.extents[y] = self.lengths(x)
        return y

    def _places(self, statement: Statement, arg: object) -> object:
        if type(arg) is tuple:
            return tuple([self._places(statement, item) for item in arg])
        return self._recalled(arg, statement) if type(arg) is Value else arg

    # Rows

    def _pull(self, statement: Statement, given: list[Value | None]) -> None:
        kind, name, x, g = statement.kind, statement.name, statement.args[0], given[0]
        whole = with_its_size(statement, self.marks, self.timeline) if self.is_nested else statement
        if g is None or len(given) > 1 or whole is not statement:
            self._by_rule(whole, statement, given)
        elif kind == "load":
            self.add_to_element(x, statement.args[1], g)
        elif kind == "alias":
            wide = self.converted(g, x.dtype)
            self.send(x, self.apply("multiply", wide, 1j) if name == "imag" else wide)
        elif name == "sum":
            self.send(x, self._with_axes_kept(g, statement))
        elif name == "gather" and not repeats_elements(x):
            values = self.converted(g, sum_dtype(x))
            self.write("accumulate", self.shadow_for_adding(x), *self._places(statement, statement.args[1:]), values)  # type: ignore[misc]
        elif name == "std" and not self.is_nested and x.dtype in _MODERATE and statement.results[0].shape is None:
            self._deviation(statement, g)
        elif is_dot(statement):
            terms = replace(statement, name="multiply", results=[Value(statement.results[0].dtype, x.shape)])
            self.extents[terms.results[0]] = self.lengths(x)
            self._elementwise(terms, statement, g)
        elif kind == "math" or (is_elementwise(statement) and not self._has_broadcast_divisor(statement)):
            self._elementwise(statement, statement, g)
        else:
            self._by_rule(statement, statement, given)

    def _deviation(self, statement: Statement, g: Value) -> None:
        """Eagerly, `std` scales only an operand that is out of range. Its rule, which sees no values, always would."""
        (x, *others), (y,), marks = statement.operands, statement.results, list(map(self.marks, statement.operands))
        operands, root, limit = (
            [self._recalled(x, statement), *others],
            self._recalled(y, statement),
            _MODERATE[x.dtype],
        )
        g = self.as_kind_of(self.converted(g, y.dtype), y, ())

        def part(row: Statement, result: Value, change: Value) -> list[Operand]:
            found = cotangents_of(self, row, [*operands, result], marks, [change], False)[0]
            return [self.copy_of(self.expanded(found, self.lengths(x)))]

        def of_variance() -> list[Operand]:
            change = self.compute("chain_carry", g, self.compute("divide", 0.5, root))
            return part(replace(statement, name="var"), self.compute("square", root), change)

        is_moderate = self.compute("equal", self.compute("clamp", root, 1 / limit, limit), root)
        (found,) = self.branch(is_moderate, [x], of_variance, lambda: part(statement, root, g))
        self.extents[found] = self.lengths(x)
        self.send(x, found)

    def _has_broadcast_divisor(self, statement: Statement) -> bool:
        """That has a rule of its own."""
        divisor, shape = statement.args[-1], statement.results[0].shape
        return statement.name == "divide" and bool(self.marks(divisor)) and divisor.shape != shape

    def _with_axes_kept(self, g: Value, reduction: Statement) -> Value:
        if not g.shape or reduction.args[-1]:
            return g
        reduced, ndim = reduced_axes(reduction), len(reduction.args[0].shape)
        kept = [axis for axis in range(ndim) if axis not in reduced][-len(g.shape) :]
        axes = [kept.index(axis) if axis in kept else None for axis in range(ndim)]
        lengths = [1 if axis is None else self.length(g, axis) for axis in axes]
        return self.view(g, [0] * len(kept), unit_steps(axes, len(kept)), lengths)

    def _elementwise(self, row: Statement, statement: Statement, g: Value) -> None:
        (y,), marks = row.results, list(map(self.marks, row.operands))
        values = [self._recalled(x, statement) for x in (*row.operands, y)]
        parts = cotangents_of(self, row, values, marks, [self.converted(g, y.dtype)], True)
        for x, part in zip(row.operands, parts, strict=True):
            if part is not None:
                self.send(x, self.fitted(part, self.shape_of(y), x))

    def _by_rule(self, row: Statement, statement: Statement, given: list[Value | None]) -> None:
        pairs = zip(given, row.results, strict=True)
        whole = [g and self.as_kind_of(self.converted(g, y.dtype), y, self.shape_of(y)) for g, y in pairs]
        values = [self._recalled(x, statement) for x in (*row.operands, *row.results)]
        parts = cotangents_of(self, row, values, list(map(self.marks, row.operands)), whole, False)
        for x, part in zip(row.operands, parts, strict=True):
            if part is not None:
                self.send(x, part)

    # Writes

    def _write(self, statement: Statement) -> None:
        self.flush()
        self.add("undo", "", (statement,))
        x, name, value = statement.args[0], statement.name, statement.args[-1]
        if statement.is_cut or not any(map(self.is_followed, targets_of(statement))):
            return
        if len(targets_of(statement)) > 1:
            raise refusal(statement)
        if statement.kind == "store":
            self._store(statement)
        elif name in ("assign", "update"):
            if self.marks(value):
                part = self.fitted(shadow := self.shadow(x), self.lengths(x), value)
                self.send(value, self.copy_of(part) if part is shadow else part)
            if name == "assign":
                self.clear(x, None)
        else:
            args = self.shadow(x), *self._places(statement, statement.args[1:-1]), self.zero(x)  # type: ignore[misc]
            taken = taken_by(self, replace(statement, args=args))
            if self.marks(value):
                self.send(value, self.fitted(taken, self.shape_of(taken), value))

    def _store(self, statement: Statement) -> None:
        x, indices, value = statement.args
        g = self.load(self.shadow(x), indices)
        if (total := self._added_in_place(statement)) is None:
            self.send(value, g)
            self.clear(x, indices)
        elif self.marks(term := total.args[1]):
            marks = [0, self.marks(term)]
            g = self.converted(g, value.dtype)
            self.send(term, cotangents_of(self, total, [*total.args, value], marks, [g], True)[1])

    def _added_in_place(self, store: Statement) -> Statement | None:
        """Return the sum of `x[i] += term`, which leaves the element's cotangent as it is."""
        total = store.args[2].source if type(store.args[2]) is Value else None
        if total is None or total.kind != "row" or total.name not in ("add", "subtract") or total.is_cut:
            return None
        load = total.args[0].source if type(total.args[0]) is Value else None
        if load is None or load.kind != "load" or load.is_cut or load.args != store.args[:2]:
            return None
        if self.timeline.homes[load] is not self.timeline.homes[store] or type(total.args[1]) is not Value:
            return None
        between = self.timeline.written_between(self.timeline.order[load], self.timeline.order[store])
        return None if any(self.roots(x) & self.roots(store.args[0]) for x in between) else total

    # Control

    def _control(self, statement: Statement) -> None:
        self.flush()
        free = list(dict.fromkeys([x for block in statement.blocks for x in free_in(block)]))
        if not (writes_in(statement) or any(map(self.is_followed, (*free, *statement.results)))):
            return
        for x in filter(self.marks, filter(is_array, free)):  # a select needs the shadows of all that it may be
            self.prepare(x)
        numbers = [x for x in free if x.shape is None and self.is_followed(x)]
        (self._loop if statement.kind == "loop" else self._branch)(statement, numbers)

    def _loop(self, statement: Statement, numbers: list[Value]) -> None:
        old = statement.blocks[0]
        places = [i for i, x in enumerate(old.params[1:]) if self.is_followed(x)]
        first = [self.whole(x) for x in (*[statement.results[i] for i in places], *numbers)]
        params = [
            Value(g.dtype, x.shape)
            for g, x in zip(first, [*[old.params[i + 1] for i in places], *numbers], strict=True)
        ]
        with self.inside(Block([Value(int64), *params])) as block, self.within(old):
            for i, g in zip(places, params, strict=False):
                self.send(old.yields[i + 1], g)
            self.follow(old)
            block.yields = [True, *[self.whole(old.params[i + 1]) for i in places]]
            for x, total in zip(numbers, params[len(places) :], strict=True):
                block.yields.append(total if (part := self.take(x)) is None else self.compute("add", total, part))
        results = self.add("loop", Order.SERIAL, (0, 0, 1, *first), [x.like() for x in params], [block])
        self.mirrors[self.block.statements[-1]] = statement
        for x, g in zip([*[statement.args[i + 3] for i in places], *numbers], results, strict=True):
            self.send(x, g)

    def _branch(self, statement: Statement, numbers: list[Value]) -> None:
        given, blocks = list(map(self.take, statement.results)), (Block(), Block())
        for old, block in zip(statement.blocks, blocks, strict=True):
            with self.inside(block), self.within(old):
                for y, part in zip(old.yields, given, strict=True):
                    if part is not None:
                        self.send(y, part)
                self.follow(old)
                block.yields = list(map(self.whole, numbers))
        results = self.add("branch", "", (True,), [Value(sum_dtype(x)) for x in numbers], blocks)
        self.mirrors[self.block.statements[-1]] = statement
        for x, g in zip(numbers, results, strict=True):
            self.send(x, g)


def reversed_sweep(
    separated: Separated,
    tracking: Tracking,
    device: Device,
    ends: Sequence[tuple[Operand, Value]],
    wanted: Sequence[Value],
    is_nested: bool,
) -> Sweep:
    """`ends` are some results, each with the parameter for its cotangent. The sweep yields those of `wanted`."""
    writer, block = _Reverser(separated, tracking, device), separated.procedure.block
    writer.block.params, writer.is_nested = [g for _, g in ends], is_nested
    with writer.within(block):
        for y, g in ends:
            writer.send(y, g)
        writer.follow(block)
        writer.block.yields = [writer.converted(writer.whole(x), x.dtype) for x in wanted]
    return Sweep(writer.block, writer.mirrors)
