"""Running a procedure in Python, an op at a time. This says what its statements mean."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import detach
from arrayx._dispatch.modes import as_call
from arrayx._dtypes import float64, int64
from arrayx._ffi import set_scalar
from arrayx._procedures.statements import EXACT, HIGHEST, LOWEST, Failed, Value, substituted
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Block, Procedure, Statement
    from arrayx.devices import Device


def _plain(arg: Any) -> Any:
    if type(arg) is tuple:
        return tuple(map(_plain, arg))
    return ops.item(arg) if hasattr(arg, "_strides") else arg


def _as_in_c(name: str, *numbers: float) -> float:
    """Where Python raises, the procedure has a check that any result but a finite one fails."""
    try:
        return float(getattr(math, name)(*numbers))
    except (ValueError, OverflowError):
        return math.nan


def viewed(x: Array, starts: Sequence[int], steps: Sequence[Sequence[int]], lengths: Sequence[int]) -> Array:
    """Return what a `view` statement gives, by way of view rows."""
    if 0 in lengths:
        return ops.empty(tuple(lengths), dtype=x.dtype, device=x.device)
    key, owners = list[Any](starts), list[int]()
    for axis, start in enumerate(starts):
        for own, step in [(own, row[axis]) for own, row in enumerate(steps) if row[axis]]:
            stop = start + step * lengths[own]
            key[axis], owners = slice(start, stop if stop >= 0 else None, step), [*owners, own]
    x = ops.subview(x, (*key, ...))
    while len(set(owners)) < len(owners):
        order = sorted(range(len(owners)), key=lambda axis: (owners.count(owners[axis]), owners[axis]))
        x, owners = ops.diagonal(ops.permute_dims(x, order)), [owners[axis] for axis in order[:-1]]
    x = ops.permute_dims(x, sorted(range(len(owners)), key=owners.__getitem__))
    x = ops.subview(x, (*[slice(None) if own in owners else None for own in range(len(steps))], ...))
    return set_scalar(x if x.shape == tuple(lengths) else ops.broadcast_to(x, tuple(lengths)), False)


def _placing(x: Array) -> tuple[Any, ...]:
    return x._storage, x._offset, x.dtype.name, x.shape, [n for n, k in zip(x._strides, x.shape, strict=True) if k > 1]


class Interpreter:
    """A number is a 0-d array that nothing writes to."""

    def __init__(self, device: Device) -> None:
        self.device, self.values = device, dict[Value, Any]()

    def held(self, x: Any, dtype: DType) -> Array:
        return x if hasattr(x, "_strides") else ops.full((), x, dtype=dtype, device=self.device)

    def _bind(self, values: Sequence[Value], given: Sequence[Any]) -> None:
        self.values.update({value: self.held(x, value.dtype) for value, x in zip(values, given, strict=True)})

    def block(self, block: Block, args: Sequence[Any]) -> list[Any]:
        self._bind(block.params, args)
        for statement in block.statements:
            self._bind(statement.results, self.statement(statement, substituted(statement.args, self.values)))
        return substituted(block.yields, self.values)  # type: ignore[no-any-return]

    def results(self, procedure: Procedure, operands: Sequence[Array]) -> tuple[Array, ...]:
        given = [ops.cast(x, x.dtype, row_major=True) if i in procedure.written else x for i, x in enumerate(operands)]
        pairs = zip(self.block(procedure.block, given), procedure.outputs, strict=True)
        made = [ops.cast(self.held(y, like.dtype), like.dtype, row_major=True) for y, like in pairs]
        return (*[given[place] for place in procedure.written], *made)

    def _row(self, statement: Statement, args: tuple[Any, ...]) -> Sequence[Any]:
        if statement.name == "detach":
            return [detach(args[0])]
        pairs = zip(ROWS[statement.name].params, args, strict=True)
        given = tuple([arg if param.role in ("array", "operand", "arrays") else _plain(arg) for param, arg in pairs])
        op, positional, keywords = as_call(statement.name, given)
        try:
            made = op(*positional, **keywords)
        except (IndexError, ValueError) as raised:
            raise Failed(str(raised), statement.origin) from None
        return made if type(made) is tuple else [made] * len(statement.results)

    def _loop(self, block: Block, args: tuple[Any, ...]) -> Sequence[Any]:
        carried = list(args[3:])
        for counter in range(*_plain(args[:3])):
            goes_on, *carried = self.block(block, [counter, *carried])
            if not goes_on:
                break
        return carried

    def statement(self, statement: Statement, args: tuple[Any, ...]) -> Sequence[Any]:
        kind, name = statement.kind, statement.name
        match kind:
            case "constant":
                return args
            case "row" | "write" | "alias":
                return self._row(statement, args)
            case "view":
                return [viewed(args[0], *_plain(args[1:]))]
            case "load":
                return [ops.cast(ops.subview(args[0], (*_plain(args[1]), ...)), args[0].dtype)]
            case "store":
                ops.assign(set_scalar(ops.subview(args[0], (*_plain(args[1]), ...)), False), args[2])
                return []
            case "length":
                return [args[0].shape[args[1]]]
            case "overlap":
                return [(args[0]._storage == args[1]._storage) + (_placing(args[0]) == _placing(args[1]))]
            case "math":
                return [self.held(_as_in_c(name, *_plain(args)), float64)]
            case "branch":
                return self.block(statement.blocks[not args[0]], ())
            case "loop":
                return self._loop(statement.blocks[0], args)
        if (found := _checked(kind, name, *_plain(args))) is None:
            raise Failed(name if kind == "check" else "has an integer out of range", statement.origin)
        return [self.held(number, int64) for number in found]


def _checked(kind: str, name: str, first: int, second: int = 0) -> list[int] | None:
    if kind == "check":
        return [] if first else None
    if kind == "index":
        return [first % second] if -second <= first < second else None
    try:
        result = EXACT[name](first, second)
    except (ArithmeticError, ValueError):
        return None
    return [result] if type(result) is int and LOWEST <= result <= HIGHEST else None


def interpret(procedure: Procedure, operands: Sequence[Array], device: Device) -> tuple[Array, ...]:
    return Interpreter(device).results(procedure, operands)
