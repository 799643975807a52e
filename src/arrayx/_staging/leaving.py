"""Making the variables that a staged statement leaves behind into things that Python can go on with."""

from __future__ import annotations

from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import holds_anywhere, is_batched, is_differentiated
from arrayx._dtypes import int64
from arrayx._ffi import set_scalar
from arrayx._operands.conversion import is_array
from arrayx._procedures.aliasing import Aliasing
from arrayx._procedures.statements import Value
from arrayx._recording.geometry import arranged
from arrayx._recording.numbers import Staged
from arrayx._recording.stand_ins import inverse
from arrayx._staging import observed
from arrayx._staging.forms import UNBOUND, Perhaps
from arrayx._staging.mixed import parts_of
from arrayx._transforms import trees

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._procedures.statements import Operand
    from arrayx._recording.stage import Stage

    Maker = Callable[[Sequence[Array]], Any]

_APART, _SAME = 0, 2  # what `overlap` gives


def _always(flag: Array) -> bool:
    """The trace holds for this outcome."""
    return not holds_anywhere(~flag)


class _Leaving:
    def __init__(self, stage: Stage) -> None:
        assert stage.parent is not None
        self._stage, self._host = stage, stage.parent
        self.values: list[Value] = []
        self._makers: dict[Any, Maker] = {}
        self._arrays: list[tuple[Value, Maker]] = []  # that are not one another
        self._tokens: list[tuple[Operand, Any]] = []  # each with its container
        self._aliasing: Aliasing | None = None

    def _result(self, value: Value) -> Callable[[Sequence[Array]], Array]:
        if value not in self.values:
            self.values.append(value)
        place = self.values.index(value)
        return lambda results: results[place]

    def maker(self, thing: Any) -> Maker:
        """Things that are one stay one."""
        if id(thing) not in self._makers:
            make, made = self._maker(thing), list[Any]()

            def once(results: Sequence[Array]) -> Any:
                made.extend(() if made else [make(results)])
                return made[0]

            self._makers[id(thing)] = once
            vars(once)["thing"] = thing  # so that no other takes its identity
        return self._makers[id(thing)]

    def _either(self, flag: Value, first: Any, second: Any) -> Maker:
        test, makers = self._result(flag), (self.maker(second), self.maker(first))
        return lambda results: makers[_always(test(results))](results)

    def _maker(self, thing: Any) -> Maker:
        if type(thing) is Perhaps:
            test, make = self._result(thing.flag), self.maker(thing.thing)
            return lambda results: make(results) if holds_anywhere(test(results)) else UNBOUND
        if (parts := parts_of(thing)) is not None:
            return self._either(parts.flag, parts.lower, parts.main)
        if isinstance(thing, Staged):
            if not self._host.has_late_numbers:
                raise self._stage.refuse("leaves a Python number that depends on values, within another loop's body")
            return partial(self._number, self._result(thing.number))
        if is_array(thing):
            return self._array(thing)
        children = None if self._stage.root.is_outside(thing) else trees.parts_of(thing)
        token = self._stage.containers.get(id(thing), (None, None))[1]
        if children is None or not (type(token) is Value or _has_values(thing)):
            return partial(_given, thing)
        makers = list(map(self.maker, children.values()))

        def container(results: Sequence[Array]) -> Any:
            made = [make(results) for make in makers]
            is_same = all(x is y for x, y in zip(made, children.values(), strict=True))
            return thing if is_same else trees.with_children(thing, made)

        return container if token is None else self._identified(thing, token, container)

    def _is_lasting(self, thing: Any, depth: int = 16) -> bool:
        """Whether it has nothing that belongs to the stage."""
        if isinstance(thing, Staged) or is_array(thing):
            return is_array(thing) and self._stage.is_foreign(thing)
        if type(self._stage.containers.get(id(thing), (None, None))[1]) is Value:
            return False
        children = trees.parts_of(thing) if depth else None
        return all(self._is_lasting(child, depth - 1) for child in (children or {}).values())

    def _hold_others(self, first: Any, second: Any) -> Operand:
        """Whether two things surely differ in some array, as the containers that one line makes in two turns do."""
        stage, compute = self._stage, self._stage.writer.compute
        if is_array(first) and is_array(second):
            x, y = stage.value_of(first), stage.value_of(second)
            return None not in (x.shape, y.shape) and compute("logical_not", self._overlaps(x, y, _SAME))
        pairs = zip(*[(trees.parts_of(each) or {}).values() for each in (first, second)], strict=False)
        joined = [pair for pair in pairs if pair[0] is not pair[1]]
        return reduce(partial(compute, "logical_or"), [self._hold_others(*pair) for pair in joined], False)

    def _identified(self, thing: Any, token: Operand, make: Maker) -> Maker:
        """A container from a join may be one that others hold. It is then that, or the procedure fails."""
        writer, tests = self._stage.writer, list[tuple[Any, Any]]()
        if type(token) is not Value and self._is_lasting(thing):
            return make
        for own, other in self._tokens:
            if Value in (type(token), type(own)) and (differ := writer.compute("not_equal", token, own)) is not True:
                differ = writer.compute("logical_or", differ, self._hold_others(thing, other))
                writer.check(differ, "leaves one container in two variables")
        self._tokens.append((token, thing))
        for old, own in self._stage.containers.values() if type(token) is Value else ():
            is_possible = type(own) is int and token.low <= own <= token.high and type(old) is type(thing)
            if is_possible and self._is_lasting(old):
                is_old = writer.compute("equal", token, own)
                tests.append((is_old is True or self._result(is_old), old))

        def identified(results: Sequence[Array]) -> Any:
            found = [old for test, old in tests if test is True or _always(test(results))]
            return found[0] if found else make(results)

        return identified

    def _number(self, result: Maker, results: Sequence[Array]) -> Any:
        """Python's number cannot hold a derivative or a batch."""
        x = set_scalar(result(results), True)
        return x if is_differentiated(x) or is_batched(x) else self._host.late_number(x)

    def _array(self, x: Array) -> Maker:
        stage = self._stage
        if stage.is_foreign(x):
            return partial(_given, x)
        if (outside := stage.outside_array(value := stage.value_of(x))) is not None:
            return partial(_given, outside)
        if value.shape is None:
            if not x._is_scalar:
                raise stage.refuse("leaves a variable that may be a scalar or a 0-d array")
            result = self._result(value)
            return lambda results: set_scalar(result(results), True)
        if None in value.shape:
            raise stage.refuse("leaves an array whose length depends on values")
        return self._reference(value, self._copy(value, stage.order_of(x), x._read_only))

    def _copy(self, x: Value, order: Sequence[int] | None, is_read_only: bool) -> Maker:
        """Results are row-major, so one with its axes in another order is yielded transposed."""
        writer = self._stage.writer
        result = self._result(x if order is None else writer.view(x, *arranged(writer.lengths(x), order)))

        def copy(results: Sequence[Array]) -> Array:
            y = set_scalar(result(results), False)
            y = y if order is None else ops.permute_dims(y, inverse(order))
            return ops.broadcast_to(y, y.shape) if is_read_only else y

        return copy

    def _overlaps(self, x: Value, y: Value, how: int) -> Operand:
        writer = self._stage.writer
        return writer.compute("equal", writer.add("overlap", "", (x, y), [Value(int64)])[0], how)

    def _as_item(self, x: Value, whole: Value, axis: int, handle: Array) -> tuple[Operand, Maker]:
        """Return whether `x` is an item along an axis of an array from outside, and what then takes that item."""
        writer, lengths = self._stage.writer, self._stage.writer.lengths(whole)
        _, steps, kept = arranged(lengths, [each for each in range(len(lengths)) if each != axis])

        def turn(i: Value, found: Value) -> list[Operand]:
            item = writer.view(whole, [i if each == axis else 0 for each in range(len(lengths))], steps, kept)
            return [writer.compute("where", self._overlaps(x, item, _SAME), i, found)]

        (found,) = writer.loop((0, lengths[axis], 1), [writer.number(-1, int64)], turn)
        place = partial(self._number, self._result(found))

        def take(results: Sequence[Array]) -> Any:
            observed.item(taken := list[Any](), handle, (*[slice(None)] * axis, place(results)))
            return taken[0]

        return writer.compute("greater_equal", found, 0), take

    def _reference(self, x: Value, own: Maker) -> Maker:
        """A result is a copy. So one that is another array, or an item of one, is that. Any other view fails."""
        writer = self._stage.writer
        aliasing = self._aliasing = self._aliasing or Aliasing(writer.block)
        outside = {y: self._stage.outside_array(y) for y in aliasing.roots(x) if y.source is None}
        earlier = [(y, make) for y, make in self._arrays if aliasing.may_share(x, y)]
        given: list[tuple[Value, Maker]] = [(y, partial(_given, z)) for y, z in outside.items() if z is not None]
        ways = [(self._overlaps(x, y, _SAME), make) for y, make in given + earlier]
        for y, handle in outside.items() if x.shape and self._host.has_late_numbers else ():
            shape = y.shape or ()
            axes = [axis for axis in range(len(shape)) if shape[:axis] + shape[axis + 1 :] == x.shape]
            ways += [self._as_item(x, y, axis, handle) for axis in axes if handle is not None]
        apart = [self._overlaps(x, y, _APART) for y in (*outside, *dict(earlier))]
        is_alone = reduce(partial(writer.compute, "logical_and"), apart, True)
        is_known = reduce(partial(writer.compute, "logical_or"), [test for test, _ in ways], is_alone)
        writer.check(is_known, "leaves a view of an array that other variables hold")
        tests = [(self._result(test), make) for test, make in ways]
        made: list[Any] = []

        def reference(results: Sequence[Array]) -> Any:
            if not made:
                make = next((make for test, make in tests if _always(test(results))), None)
                made.append((make or own)(results))
            return made[0]

        self._arrays.append((x, reference))
        return reference


def _given(thing: Any, results: Sequence[Array]) -> Any:
    return thing


def _has_values(thing: Any, depth: int = 16) -> bool:
    if is_array(thing) or isinstance(thing, Staged):
        return True
    children = trees.parts_of(thing) if depth else None
    return children is not None and any(_has_values(child, depth - 1) for child in children.values())


def leaving(stage: Stage, things: Sequence[Any]) -> tuple[list[Value], Callable[[Sequence[Array]], list[Any]]]:
    """Return what the procedure must yield, and the function that makes the things of its results."""
    own = _Leaving(stage)
    makers = list(map(own.maker, things))
    return own.values, lambda results: [make(results) for make in makers]
