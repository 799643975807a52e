"""The statements of a procedure.

A value is set once. It is a *number* of some dtype, or an *array*: a reference to memory, whose lengths, strides and
address may differ each time that its statement runs. Where a number is wanted, a Python number may stand. As the
operand of a row that has NumPy's weak promotion, and elsewhere it has the dtype that the place wants.

| Kind | `name` | `args` | `results` |
|---|---|---|---|
| `constant` | | A Python number | That number, in a dtype |
| `row` | A row that is no view and has no targets | The backend's, with values in them | New memory, or numbers |
| `write` | A row that has targets | The same | |
| `view` | | An array, `starts`, `steps`, `lengths` | `x[starts + j @ steps]` for each `j` below `lengths` |
| `alias` | `reshape`, `real`, `imag`, `view_as_real`, `bitcast`, `detach` | The backend's | A view, or a part |
| `load` | | An array, its indices | A number |
| `store` | | An array, its indices, a number of its dtype | |
| `length` | | An array, an axis | An int64 |
| `overlap` | | Two arrays | The int64 2 if they are the same view, 1 if others of one memory, and else 0 |
| `exact` | A key of `EXACT` | Two int64 | Python's result. It fails if that raises, or is no int64. |
| `math` | A function of `math`, as the C library has it | One or two float64 | A float64, which may be NaN |
| `index` | | An int64, a length | Python's index, from 0. It fails out of bounds. |
| `check` | Why it would fail | A boolean | |
| `branch` | | A boolean | What the first of its two blocks yields if that is true, and else the second |
| `loop` | An `Order` | `start`, `stop`, `step`, then the first carried values | The last carried values |

A row takes a number as it would a 0-d array. An elementwise row or a `cast` of numbers alone gives a number, as any row
may whose result has no axes. Only an axis that is known to have the length 1 is broadcast: the other lengths have been
checked to agree. `view`, `load` and `store` check nothing, and their indices are never negative, though a view with no
elements may start anywhere. Its `steps` are Python integers, a tuple for each of its own axes with one for each of the
array's. No two of its axes move along the same.

A loop counts as `range` does, by a Python integer that is not zero. Its block takes the counter and the carried values,
and yields whether to go on and the next carried values. A block sees all the values that are set before its statement.
Arrays are carried and yielded by reference.

When a statement fails, the whole procedure has done nothing, and Python runs the function itself to raise its error.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping

    from arrayx._base.callers import Origin
    from arrayx._dtypes import DType

LOWEST, HIGHEST = -(2**63), 2**63 - 1
EXACT: dict[str, Callable[[int, int], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "bitwise_left_shift": lambda x, count: x << min(count, 64),
    "bitwise_right_shift": operator.rshift,
    "pow": lambda x, power: x ** min(power, 64 + power % 2),
}

Lengths = tuple[int | None, ...]  # None for one that is known only when the statement runs
Operand = Any  # a value, or a Python number


class Order(StrEnum):
    """How the turns of a loop may run."""

    SERIAL = "serial"
    # In any order or at once. No turn touches memory that another writes, unless it made that itself. The loop always
    # goes on, and each carried value is a number that a row of `FOLDS` combines with a term, and nothing else reads.
    INDEPENDENT = "independent"
    PARALLEL = "parallel"  # the same, on the word of a user who wants the pool


FOLDS = frozenset(("add", "multiply", "maximum", "minimum", "logical_and", "logical_or"))


class Failed(ValueError):
    """A statement has failed."""

    def __init__(self, reason: str, origin: Origin | None) -> None:
        super().__init__(reason)
        self.reason, self.origin = reason, origin


class Value:
    """`shape` is None for a number. An integer or a boolean lies between `low` and `high`."""

    __slots__ = ("dtype", "high", "low", "shape", "source")

    def __init__(self, dtype: DType, shape: Lengths | None = None) -> None:
        self.dtype, self.shape = dtype, shape
        self.source: Statement | None = None  # None for the parameter of a block
        signed = dtype.kind == "i"
        self.low = -(256**dtype.itemsize // 2) * signed
        self.high = 1 if dtype.kind == "b" else self.low + 256**dtype.itemsize - 1

    def like(self) -> Value:
        return Value(self.dtype, self.shape)

    def __repr__(self) -> str:
        return self.dtype.name + ("" if self.shape is None else str(list(self.shape)).replace("None", "?"))


@dataclass(slots=True, eq=False)
class Block:
    params: list[Value] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    yields: list[Operand] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Statement:
    kind: str
    name: str
    args: tuple[Any, ...]
    results: list[Value]
    blocks: tuple[Block, ...] = ()
    origin: Origin | None = None  # the user's line
    is_cut: bool = False  # it ran under `no_grad`

    @property
    def operands(self) -> list[Value]:
        return values_in(self.args)


@dataclass(eq=False)
class Procedure:
    """A function of the block's parameters, whose arrays have known lengths and share no memory.

    It works on copies of those at the places in `written`. It gives those copies, and then copies of what the block
    yields, as row-major arrays whose lengths must be known. A number comes and goes as a 0-d array.
    """

    block: Block
    written: tuple[int, ...]
    outputs: list[Value]  # the dtype and the shape of each yield

    def __repr__(self) -> str:
        return f"<procedure of {len(list(walk(self.block)))} statements>"


def values_in(arg: Any) -> list[Value]:
    if type(arg) is Value:
        return [arg]
    return [value for item in arg for value in values_in(item)] if type(arg) in (tuple, list) else []


def substituted(arg: Any, values: Mapping[Value, Any]) -> Any:
    """Return an argument with others in place of those of its values that are keys."""
    if type(arg) is Value:
        return values.get(arg, arg)
    return type(arg)([substituted(item, values) for item in arg]) if type(arg) in (tuple, list) else arg


def walk(block: Block) -> Iterator[Statement]:
    """Yield each statement, before those within it."""
    for statement in block.statements:
        yield statement
        for inner in statement.blocks:
            yield from walk(inner)


def free_in(block: Block) -> list[Value]:
    """Return the values from outside that a block uses."""
    own, used = set(block.params), dict.fromkeys(values_in(block.yields))
    for statement in walk(block):
        own.update(statement.results, *[inner.params for inner in statement.blocks])
        used |= dict.fromkeys(values_in([statement.args, *[inner.yields for inner in statement.blocks]]))
    return [value for value in used if value not in own]
