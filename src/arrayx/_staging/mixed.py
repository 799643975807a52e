"""A variable that holds one kind of number on some paths and another on others, as a sum that starts at 0 does.

It has a `flag`, which says that it is `lower`. Otherwise it is `main`, a later kind of Python's numbers, or a scalar of
a later dtype. Where that can hold the lower number, it does so while the flag is set, so most ops need only it.
"""

from __future__ import annotations

import operator
import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._array import Array
from arrayx._base.callers import is_ours
from arrayx._ffi import instance_over, set_scalar
from arrayx._procedures.statements import Block, Value
from arrayx._procedures.writer import Writer, dtype_of_row
from arrayx._recording.numbers import COMPARISONS, DTYPES, KINDS, ROWS_OF, Staged, binary_methods, kind_of
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Statement
    from arrayx._recording.stage import Stage


class Parts(NamedTuple):
    stage: Stage
    flag: Value
    lower: Any
    main: Any
    holds: bool  # `main` has the lower number, as an op would round it
    choose: Callable[..., Any]  # stages two functions as the arms of a branch on the flag
    ranks: tuple[int, int]  # of the two kinds


def parts_of(thing: object) -> Parts | None:
    return thing._parts if type(thing) is MixedNumber or type(thing) is MixedScalar else None


def _examples(thing: Any) -> list[Any]:
    """Return a Python number or a value for each kind of number that a thing may be."""
    if (parts := parts_of(thing)) is not None:
        return [*_examples(parts.lower), *_examples(parts.main)]
    return [kind(1) if (kind := kind_of(thing)) else Value(thing.dtype)]


def _dtype_of(thing: Any) -> Any:
    return DTYPES[kind] if (kind := kind_of(thing)) else getattr(thing, "dtype", None)


def _common(name: str, args: list[Any]) -> Any:
    """Return the dtype in which an elementwise row computes. Integers are compared exactly, whichever that is."""
    with suppress(TypeError, OverflowError):
        dtype = dtype_of_row(name, args)
        if name not in COMPARISONS.values():
            return dtype
        return int if all(_dtype_of(x).kind in "biu" for x in args) else dtype_of_row("multiply", args)
    return None


def _is_indifferent(name: str, args: list[Any], main: Value, lowers: list[Any]) -> bool:
    wanted = _common(name, args)
    return all(_common(name, [lower if x is main else x for x in args]) is wanted for lower in lowers)


def _require_main(parts: Parts, writer: Writer) -> None:
    parts.stage.doubted.add(parts.ranks)
    writer.check(writer.compute("logical_not", parts.flag), "has a variable that is another kind of number at first")


def _has_one_dtype(parts: Parts) -> bool:
    return all(_dtype_of(lower) is _dtype_of(parts.main) for lower in _examples(parts.lower))


def _show_dtype(parts: Parts) -> None:
    if not _has_one_dtype(parts):
        _require_main(parts, parts.stage.writer)


def _converts(parts: Parts, function: Callable[..., Any], other: Any) -> bool:
    """Whether an operator would make the lower number into `main` before anything else."""
    if not parts.holds or parts_of(other) is not None:
        return False
    if (kind := kind_of(parts.main)) is not None:
        return KINDS.index(kind_of(other) or complex) >= KINDS.index(kind)
    lowers, dtype = _examples(parts.lower), parts.main.dtype
    scalars = [x for x in lowers if type(x) is Value]
    keeps_number = kind_of(other) is not None or (function in COMPARISONS and _dtype_of(other) is not dtype)
    if keeps_number and len(scalars) < len(lowers):
        return False
    if not scalars:
        return True
    if kind_of(other) is None and not isinstance(other, Array):
        return False
    name, (example,) = (ROWS_OF | COMPARISONS)[function], _examples(other)
    return _is_indifferent(name, [main := Value(dtype), example], main, scalars)


def on_either(function: Callable[..., Any], *operands: Any) -> Any:
    """Call a function on numbers, once for each kind that they may be."""
    for place, x in enumerate(operands):
        if (parts := parts_of(x)) is not None:
            lower, main = ([*operands[:place], each, *operands[place + 1 :]] for each in (parts.lower, parts.main))
            is_operator = len(operands) == 2 and (function in ROWS_OF or function in COMPARISONS)
            if is_operator and _converts(parts, function, operands[1 - place]):
                return on_either(function, *main)
            return parts.choose(partial(on_either, function, *lower), partial(on_either, function, *main))
    return function(*operands)


def _methods() -> dict[str, Any]:
    def unary(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda self: on_either(function, self)

    methods = binary_methods(on_either)
    methods |= {f"__i{name[2:]}": methods[name] for name in [f"__{each.__name__.rstrip('_')}__" for each in ROWS_OF]}
    return methods | {f"__{f.__name__}__": unary(f) for f in (operator.neg, operator.pos, operator.invert, abs)}


class MixedNumber(Staged):
    __slots__ = ("_parts",)
    _parts: Parts
    locals().update(_methods())


class MixedScalar(Array):
    _parts: Parts
    locals().update(_methods())

    @property
    def dtype(self) -> DType:
        frame = sys._getframe(1)
        if not is_ours(frame) or frame.f_code.co_name.endswith("_like"):
            _show_dtype(self._parts)
        return self._parts.main.dtype  # type: ignore[no-any-return]


def mixed(parts: Parts, number: Value, is_exact: bool) -> Any:
    """`number` is that of `main`. With `is_exact` it has the lower number with no rounding."""
    thing: Any
    if kind_of(parts.main) is None:
        thing = set_scalar(instance_over(parts.main, MixedScalar), True)
        parts.stage.on_dtype[number] = partial(_show_dtype, parts)
    else:
        thing = MixedNumber(parts.stage.numbers, number, getattr(parts.main, "value", parts.main))
    thing._parts = parts
    looks = parts.stage.numbers.last_looks
    if (uses := next((look for look in looks if type(look) is _Uses), None)) is None:
        looks.append(uses := _Uses())
    uses.mixed[number] = parts, is_exact
    return thing


class _Uses:
    """Functions take such a variable for its `main`. Where that could show, the procedure checks that it is that."""

    def __init__(self) -> None:
        self.mixed: dict[Value, tuple[Parts, bool]] = {}

    def _is_alike(self, statement: Statement, number: Value) -> bool:
        (parts, is_exact), name = self.mixed[number], statement.name
        is_made_array = statement in parts.stage.first_stores
        if not parts.holds or (statement.kind != "row" and not is_made_array):
            return parts.holds
        if name == "cast":
            return is_exact
        if name == "stack" and any(x.dtype is number.dtype and x not in self.mixed for x in statement.operands):
            return is_exact
        if is_made_array or ROWS[name].formula is None:
            return _has_one_dtype(parts)
        return _is_indifferent(name, list(statement.args), number, _examples(parts.lower))

    def __call__(self, block: Block, unset: tuple[Any, ...] = ()) -> None:
        """`unset` are the conditions that do not hold in this block."""
        writer = Writer()
        for statement in block.statements:
            for place, inner in enumerate(statement.blocks):
                self(inner, unset + statement.args[:place])
            for number in () if statement.blocks else statement.operands:
                parts = self.mixed[number][0] if number in self.mixed else None
                if parts is not None and parts.flag not in unset and not self._is_alike(statement, number):
                    writer.origin = statement.origin
                    _require_main(parts, writer)
            writer.block.statements.append(statement)
        block.statements = writer.block.statements
