"""Making the variables that a staged statement leaves behind into things that Python can go on with."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.levels import holds_anywhere, is_batched, is_differentiated
from arrayx._dtypes import int64
from arrayx._ffi import set_scalar
from arrayx._operands.conversion import is_array
from arrayx._procedures.aliasing import Aliasing
from arrayx._procedures.statements import Value
from arrayx._recording.numbers import Staged
from arrayx._staging.forms import UNBOUND, Perhaps
from arrayx._staging.mixed import parts_of
from arrayx._transforms import trees

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._recording.stage import Stage

    Maker = Callable[[Sequence[Array]], Any]


def _always(flag: Array) -> bool:
    """The trace holds for this outcome."""
    return not holds_anywhere(~flag)


class _Leaving:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._host = stage, stage.parent
        self.values: list[Value] = []
        self._makers: dict[Any, Maker] = {}
        self._arrays: list[tuple[Value, Maker]] = []  # that are not one another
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
        if children is None or not _has_values(thing):
            return partial(_given, thing)
        makers = list(map(self.maker, children.values()))

        def container(results: Sequence[Array]) -> Any:
            made = [make(results) for make in makers]
            is_same = all(x is y for x, y in zip(made, children.values(), strict=True))
            return thing if is_same else trees.with_children(thing, made)

        return container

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
        return self._reference(value)

    def _reference(self, x: Value) -> Maker:
        """A result is a copy. So one that may be another array is that, and one that shares its memory is a failure."""
        writer = self._stage.writer
        aliasing = self._aliasing = self._aliasing or Aliasing(writer.block)
        outside = [(y, self._stage.outside_array(y)) for y in aliasing.roots(x) if y.source is None]
        others = [(y, None if handle is None else partial(_given, handle)) for y, handle in outside]
        others += [(y, make) for y, make in self._arrays if aliasing.may_share(x, y)]
        tests, own = [], self._result(x)
        for y, make in others:
            (overlap,) = writer.add("overlap", "", (x, y), [Value(int64)])
            is_apart = writer.compute("equal", overlap, 0) if make is None else writer.compute("not_equal", overlap, 1)
            writer.check(is_apart, "leaves a view of an array that other variables hold")
            if make is not None:
                tests.append((self._result(writer.compute("equal", overlap, 2)), make))
        made: list[Any] = []

        def reference(results: Sequence[Array]) -> Any:
            if not made:
                make = next((make for test, make in tests if _always(test(results))), None)
                made.append(set_scalar(own(results), False) if make is None else make(results))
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
