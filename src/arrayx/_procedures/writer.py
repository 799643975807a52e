"""Writing a procedure. What is certain is folded, and a pure statement on numbers is written once in its scope."""

from __future__ import annotations

from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from arrayx._dtypes import as_dtype, float64, int64
from arrayx._dtypes import bool as bool_
from arrayx._procedures.bounds import compared, difference, interval, interval_of
from arrayx._procedures.statements import (
    HIGHEST,
    LOWEST,
    Block,
    Order,
    Statement,
    Value,
    substituted,
    values_in,
)
from arrayx._table import ROWS
from arrayx.backend import BACKENDS
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._base.callers import Origin
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Lengths, Operand

_IDENTITIES = {"add": 0, "subtract": 0, "multiply": 1, "floor_divide": 1, "pow": 1}


@lru_cache(1024)
def _planned(name: str, *operands: Any) -> DType:
    """An operand is the name of a dtype, or a Python number beside its type."""
    meta = BACKENDS["meta"]
    forms = [meta.empty((), as_dtype(x), META) if type(x) is str else x[1] for x in operands]
    dtype: DType = getattr(meta, name)(*forms).dtype
    return dtype


def dtype_of_row(name: str, operands: Sequence[Operand]) -> DType:
    """Return that of an elementwise row's result."""
    forms: list[Any] = [x.dtype.name if type(x) is Value else (type(x), x) for x in operands]
    return _planned(name, *forms)


def _key(arg: Any) -> Any:
    if type(arg) is tuple:
        return tuple(map(_key, arg))
    return repr(arg) if isinstance(arg, int | float | complex) else arg


def _is_integer(x: Operand) -> bool:
    return x.dtype.kind in "iu" if type(x) is Value else type(x) is int


def _extreme_of(condition: Operand, x: Operand, y: Operand) -> str | None:
    """Return the row that makes the same choice between two integers, if there is one."""
    test = condition.source if type(condition) is Value else None
    if test is None or test.kind != "row" or not test.name.startswith(("less", "greater")):
        return None
    if type(x) is not Value or type(y) is not Value or x.dtype is not y.dtype or not _is_integer(x):
        return None
    is_larger = test.name.startswith("greater") == (test.args[0] is x)
    return ("maximum" if is_larger else "minimum") if test.args in ((x, y), (y, x)) else None


def _within(value: Value, bounds: tuple[int, int] | None) -> Operand:
    """Narrow a value to its true result's bounds, unless that may have wrapped."""
    if bounds is not None and value.low <= bounds[0] and bounds[1] <= value.high:
        value.low, value.high = bounds
    return value


class Writer:
    """A method that gives an int64 or a boolean may give a Python number, which `number` makes a value."""

    def __init__(self, params: Sequence[Value] = ()) -> None:
        self.block = Block(list(params))
        self.origin: Origin | None = None  # these two go into each new statement
        self.is_cut = False
        self._seen: dict[Any, Any] = {}

    def add(
        self, kind: str, name: str, args: Sequence[Any], results: Sequence[Value] = (), blocks: Sequence[Block] = ()
    ) -> list[Value]:
        """Write any statement as it is."""
        statement = Statement(kind, name, tuple(args), list(results), tuple(blocks), self.origin, self.is_cut)
        for value in results:
            value.source = statement
        self.block.statements.append(statement)
        return statement.results

    def _once(self, kind: str, name: str, args: tuple[Any, ...], dtype: DType, shape: Lengths | None = None) -> Value:
        key = kind, name, _key(args), dtype.name, self.is_cut and dtype.kind in "fc"
        if (value := self._seen.get(key)) is None:
            value = self._seen[key] = self.add(kind, name, args, [Value(dtype, shape)])[0]
        return value

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        """Write at the end of a block, whose statement is to come next in the present one. It may be entered again."""
        before = self.block, self._seen
        self.block, self._seen = block, dict(self._seen)
        try:
            yield block
        finally:
            self.block, self._seen = before

    # Numbers

    def number(self, x: Operand, dtype: DType) -> Value:
        """Return a value as it is, or a Python number as a value of this dtype, which must hold it."""
        if type(x) is Value:
            return x
        value = self._once("constant", "", (x,), dtype)
        return _within(value, (int(x), int(x))) if dtype.kind in "biu" else value

    def compute(self, name: str, *operands: Operand) -> Operand:
        """An elementwise row on numbers."""
        if (folded := self._folded(name, operands)) is not None:
            return folded
        if name == "where" and (extreme := _extreme_of(*operands)):
            return self.compute(extreme, *operands[1:])
        dtype = dtype_of_row(name, operands)
        value = self._once("row", name, operands, dtype)
        if name == "where" and all(map(_is_integer, operands[1:])):
            lows, highs = zip(*map(interval, operands[1:]), strict=True)
            return _within(value, (min(lows), max(highs)))
        if dtype.kind in "iu" and len(operands) == 2 and all(map(_is_integer, operands)):
            return _within(value, interval_of(name, *map(interval, operands)))
        return value

    def _folded(self, name: str, operands: Sequence[Operand]) -> Operand | None:
        """Results that are int64 or boolean, and so need no dtype."""
        first, last = operands[0], operands[-1]
        is_plain = [x.dtype in (int64, bool_) if type(x) is Value else type(x) in (int, bool) for x in operands]
        if len(operands) == 2 and _is_integer(first) and _is_integer(last):
            if name in ("minimum", "maximum") and all(is_plain):
                low, high = difference(first, last)
                return (first, last)[(low >= 0) == (name == "minimum")] if low >= 0 or high <= 0 else None
            return compared(name, first, last)
        if not all(is_plain):
            return None
        if name == "where" and type(first) is bool and _is_integer(operands[1]) == _is_integer(last):
            return operands[1] if first else last
        if any(map(_is_integer, operands)) or not any(type(x) is bool for x in operands):
            return None
        if name == "logical_not":
            return not first
        sure, other = (first, last) if type(first) is bool else (last, first)
        return (other if sure == (name == "logical_and") else sure) if name in ("logical_and", "logical_or") else None

    def cast(self, x: Operand, dtype: DType) -> Value:
        if type(x) is not Value or x.dtype is dtype:
            return self.number(x, dtype)
        value = self._once("row", "cast", (x, dtype, False), dtype)
        return _within(value, interval(x)) if x.dtype.kind in "biu" and dtype.kind in "iu" else value

    def exact(self, name: str, x: Operand, y: Operand) -> Operand:
        x, y = (each.low if type(each) is Value and each.low == each.high else each for each in (x, y))
        if type(y) is not Value and _IDENTITIES.get(name) == y:
            return x
        if type(x) is not Value and name in ("add", "multiply") and _IDENTITIES[name] == x:
            return y
        bounds = difference(x, y) if name == "subtract" else interval_of(name, interval(x), interval(y))
        if bounds is not None and LOWEST <= bounds[0] == bounds[1] <= HIGHEST:
            return bounds[0]
        value = self._once("exact", name, (x, y), int64)
        return value if bounds is None else _within(value, (max(bounds[0], LOWEST), min(bounds[1], HIGHEST)))

    def math(self, name: str, *operands: Operand) -> Value:
        return self._once("math", name, operands, float64)

    def check(self, condition: Operand, why: str) -> None:
        if condition is not True and (key := ("check", _key(condition))) not in self._seen:
            self._seen[key] = self.add("check", why, (condition,))

    def index(self, i: Operand, length: Operand) -> Operand:
        low, high = interval(i)
        if low >= 0 and difference(length, i)[0] > 0:
            return i
        if high < 0 and low + interval(length)[0] >= 0:
            return self.exact("add", i, length)
        shortest, longest = interval(length)
        longest = max(
            longest - 1, not shortest
        )  # were it surely 0, a load that needs this check would not depend on it
        return _within(self._once("index", "", (i, length), int64), (0, min(high, longest) if low >= 0 else longest))

    # Arrays

    def length(self, x: Value, axis: int) -> Operand:
        assert x.shape is not None
        if x.shape[axis] is not None:
            return x.shape[axis]
        if x.source is not None and x.source.kind == "view":
            return x.source.args[3][axis]
        if x.source is not None and x.source.kind == "row" and x.source.name in ("empty", "zeros", "ones", "full"):
            return x.source.args[0][axis]
        return _within(self._once("length", "", (x, axis), int64), (0, 2**48))

    def lengths(self, x: Value) -> tuple[Operand, ...]:
        return tuple([self.length(x, axis) for axis in range(len(x.shape or ()))])

    def new(self, name: str, lengths: Sequence[Operand], dtype: DType, device: Any) -> Value:
        """`empty`, `zeros` or `ones`."""
        return self.add("row", name, (tuple(lengths), dtype, device), [Value(dtype, known(lengths))])[0]

    def _through(self, x: Value, indices: Sequence[Operand]) -> tuple[Value, tuple[Operand, ...]]:
        """Return the same element's place in the array that a view is of."""
        if x.source is None or x.source.kind != "view" or x.source.is_cut:
            return x, tuple(indices)
        base, starts, steps, _ = x.source.args
        for i, row in zip(indices, steps, strict=True):
            starts = [self.exact("add", at, self.exact("multiply", i, n)) for at, n in zip(starts, row, strict=True)]
        return base, tuple(starts)

    def view(
        self, x: Value, starts: Sequence[Operand], steps: Sequence[Sequence[int]], lengths: Sequence[Operand]
    ) -> Value:
        """A view of a view becomes one of the first array."""
        base, starts = self._through(x, starts)
        if base is not x and x.source is not None:
            columns = list(zip(*x.source.args[2], strict=True)) or [()] * len(starts)
            steps = [[sum(a * b for a, b in zip(row, each, strict=True)) for each in columns] for row in steps]
        return self._once("view", "", (base, starts, tuple(map(tuple, steps)), tuple(lengths)), x.dtype, known(lengths))

    def load(self, x: Value, indices: Sequence[Operand]) -> Value:
        return self.add("load", "", self._through(x, indices), [Value(x.dtype)])[0]

    def store(self, x: Value, indices: Sequence[Operand], number: Operand) -> None:
        self.add("store", "", (*self._through(x, indices), number))

    # Control

    @staticmethod
    def counter(start: Operand, stop: Operand, step: int) -> Value:
        first, end = interval(start)[step < 0], interval(stop)[step > 0]
        turns = range(first, end, step if type(start) is not Value else 1 if step > 0 else -1)
        return _within(Value(int64), (min(first, turns[-1]), max(first, turns[-1])) if turns else None)  # type: ignore[no-any-return]

    def loop(
        self,
        bounds: tuple[Operand, Operand, int],
        carried: Sequence[Value],
        body: Callable[..., Sequence[Operand]],
        order: Order = Order.SERIAL,
    ) -> list[Value]:
        """A loop that always goes on. `body(counter, *carried)` returns the next carried values."""
        with self.inside(Block([self.counter(*bounds), *[x.like() for x in carried]])) as block:
            block.yields = [True, *body(*block.params)]
        return self.add("loop", order, (*bounds, *carried), [x.like() for x in carried], [block])

    def branch(
        self, condition: Operand, like: Sequence[Value], *arms: Callable[[], Sequence[Operand]]
    ) -> Sequence[Operand]:
        """Each of the two arms returns what is to be yielded."""
        if type(condition) is not Value:
            return [self.number(x, y.dtype) for x, y in zip(arms[not condition](), like, strict=True)]
        blocks = Block(), Block()
        for block, arm in zip(blocks, arms, strict=True):
            with self.inside(block):
                block.yields = list(arm())
        results = [x.like() for x in like]
        for value, *given in zip(results, blocks[0].yields, blocks[1].yields, strict=True):
            if value.shape is None and value.dtype.kind in "iu":
                lows, highs = zip(*map(interval, given), strict=True)
                _within(value, (min(lows), max(highs)))
        return self.add("branch", "", (condition,), results, blocks)


def known(lengths: Sequence[Operand]) -> Lengths:
    return tuple([None if type(length) is Value else length for length in lengths])


def is_on_numbers(statement: Statement) -> bool:
    """Whether it is an elementwise row or a cast, of numbers alone."""
    if statement.kind != "row" or not (statement.name == "cast" or ROWS[statement.name].formula):
        return False
    return all(x.shape is None for x in (*statement.operands, *statement.results))


def may_fail(statement: Statement) -> bool:
    """Whether the statement itself may, apart from its blocks."""
    if statement.kind == "exact":
        bounds = interval_of(statement.name, *map(interval, statement.args))
        return bounds is None or bounds[0] < LOWEST or bounds[1] > HIGHEST
    if statement.kind not in ("row", "write"):
        return statement.kind in ("check", "index")
    if statement.name == "pow":
        return statement.results[0].dtype.kind in "iu" and interval(statement.args[1])[0] < 0
    if statement.name == "update":
        x, name, value = statement.args
        return name == "pow" and x.dtype.kind in "iu" and interval(value)[0] < 0
    row, first = ROWS[statement.name], statement.args[0]
    if row.reduction and row.reduction.identity is None:
        return not all(first.shape or ())
    if row.kind == "defdevice" and row.params[0].name == "shape":
        return any(length.low < 0 for length in values_in(first))
    return bool(row.fails_by)


class Copier(Writer):
    """Writes the statements of another procedure again. A pass overrides `copy` for those that it changes."""

    def __init__(self, params: Sequence[Value] = ()) -> None:
        super().__init__(params)
        self.copies: dict[Value, Operand] = {}  # a value that is not a key stands for itself

    def copied(self, arg: Any) -> Any:
        return substituted(arg, self.copies)

    def inline(self, block: Block, args: Sequence[Operand]) -> list[Operand]:
        """Copy a block's statements into the present one, and return what it yields."""
        self.copies.update(zip(block.params, args, strict=True))
        before = self.origin, self.is_cut
        for statement in block.statements:
            self.origin, self.is_cut = statement.origin, statement.is_cut or before[1]
            self.copies.update(zip(statement.results, self.copy(statement), strict=True))
        self.origin, self.is_cut = before
        return self.copied(block.yields)  # type: ignore[no-any-return]

    def typed(self, arg: Any) -> Any:
        """Copy an argument in which a value must stay one, as its dtype counts."""
        if type(arg) is Value:
            return self.number(self.copied(arg), arg.dtype)
        return tuple(map(self.typed, arg)) if type(arg) is tuple else arg

    def arguments(self, statement: Statement) -> tuple[Any, ...]:
        """Return the copies of a statement's arguments."""
        if statement.kind not in ("row", "write", "alias") or statement.name == "detach":
            return self.copied(statement.args)  # type: ignore[no-any-return]
        pairs = zip(ROWS[statement.name].params, statement.args, strict=True)
        return tuple([(self.copied if param.role in ("int", "ints") else self.typed)(arg) for param, arg in pairs])

    def copy(self, statement: Statement) -> Sequence[Operand]:
        kind, name, args, results = statement.kind, statement.name, self.arguments(statement), statement.results
        if is_on_numbers(statement):
            return [self.cast(*args[:2]) if name == "cast" else self.compute(name, *args)]
        match kind:
            case "constant":
                return [self.number(args[0], results[0].dtype)]
            case "exact" | "math":
                return [getattr(self, kind)(name, *args)]
            case "index" | "length" | "view" | "load":
                return [getattr(self, kind)(*args)]
            case "store":
                self.store(*args)
                return []
            case "check":
                self.check(args[0], name)
                return []
            case "branch":
                first, second = statement.blocks
                return self.branch(args[0], results, lambda: self.inline(first, ()), lambda: self.inline(second, ()))
            case "loop":
                old = statement.blocks[0]
                with self.inside(Block([self.counter(*args[:3]), *[x.like() for x in old.params[1:]]])) as block:
                    block.yields = self.inline(old, block.params)
                return self.add(kind, name, args, [x.like() for x in results], [block])
        return self.add(kind, name, args, [x.like() for x in results])
