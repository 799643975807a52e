"""A variable that holds one kind of number on some paths and another on others, as a sum that starts at 0 does.

It has a `flag`, which says that it is `lower`, one of Python's numbers. Otherwise it is `main`, a later kind of those or
a scalar. Where that can hold the lower number, it does so while the flag is set, so most ops need only it.
"""

from __future__ import annotations

import operator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._array import Array
from arrayx._ffi import instance_over, set_scalar
from arrayx._procedures.statements import Block, Value
from arrayx._procedures.writer import Writer, dtype_of_row
from arrayx._recording.numbers import COMPARISONS, DTYPES, KINDS, ROWS_OF, Staged, binary_methods, kind_of
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._procedures.statements import Statement
    from arrayx._recording.stage import Stage


class Parts(NamedTuple):
    stage: Stage
    flag: Value
    lower: Any
    main: Any
    holds: bool  # `main` has the lower number, as an op would round it
    choose: Callable[..., Any]  # stages two functions as the arms of a branch on the flag


def parts_of(thing: object) -> Parts | None:
    return thing._parts if type(thing) is MixedNumber or type(thing) is MixedScalar else None


def _converts(parts: Parts, function: Callable[..., Any], other: Any) -> bool:
    """Whether an operator would make the lower number into `main` before anything else."""
    if not parts.holds or parts_of(other) is not None:
        return False
    if (kind := kind_of(parts.main)) is not None:
        return KINDS.index(kind_of(other) or complex) >= KINDS.index(kind)
    if kind_of(other) is not None:
        return False
    return function not in COMPARISONS or getattr(other, "dtype", None) is parts.main.dtype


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


def mixed(parts: Parts, number: Value, is_exact: bool) -> Any:
    """`number` is that of `main`. With `is_exact` it has the lower number with no rounding."""
    thing: Any
    if kind_of(parts.main) is None:
        thing = set_scalar(instance_over(parts.main, MixedScalar), True)
    else:
        thing = MixedNumber(parts.stage.numbers, number, getattr(parts.main, "value", parts.main))
    thing._parts = parts
    looks = parts.stage.numbers.last_looks
    if (uses := next((look for look in looks if type(look) is _Uses), None)) is None:
        looks.append(uses := _Uses())
    uses.mixed[number] = parts, is_exact
    return thing


def _kinds(lower: Any) -> list[type]:
    parts = parts_of(lower)
    return [kind_of(lower) or complex] if parts is None else [*_kinds(parts.lower), *_kinds(parts.main)]


def _common(name: str, args: list[Any]) -> Any:
    with suppress(TypeError, OverflowError):
        dtype = dtype_of_row(name, args)
        return dtype_of_row("multiply", args) if name in COMPARISONS.values() else dtype
    return None


class _Uses:
    """Functions take such a variable for its `main`. Where that could show, the procedure checks that it is that."""

    def __init__(self) -> None:
        self.mixed: dict[Value, tuple[Parts, bool]] = {}

    def _is_alike(self, statement: Statement, number: Value) -> bool:
        (parts, is_exact), name = self.mixed[number], statement.name
        if not parts.holds or statement.kind != "row":
            return parts.holds
        if name == "cast":
            return is_exact
        if ROWS[name].formula is None:
            return all(DTYPES[kind] is number.dtype for kind in _kinds(parts.lower))
        wanted = _common(name, list(statement.args))
        others = [[kind(1) if x is number else x for x in statement.args] for kind in _kinds(parts.lower)]
        return all(_common(name, args) is wanted for args in others)

    def __call__(self, block: Block) -> None:
        writer = Writer()
        for statement in block.statements:
            for inner in statement.blocks:
                self(inner)
            for number in () if statement.blocks else statement.operands:
                if number in self.mixed and not self._is_alike(statement, number):
                    writer.origin, flag = statement.origin, self.mixed[number][0].flag
                    writer.check(writer.compute("logical_not", flag), "has a Python number where it had an element")
            writer.block.statements.append(statement)
        block.statements = writer.block.statements
