"""The values of one tile, as a graph in which equal ones are shared."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._compiler.machine.calls import Call, call_for_cast, call_for_row
from arrayx._compiler.machine.casts import can_cast
from arrayx._compiler.machine.rows import can_inline
from arrayx._compiler.steps import bits_of
from arrayx._dtypes import float32, float64, real_of
from arrayx._loops.rows import result_of

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.steps import bits_of
from arrayx._dtypes import DType

_VARIES = attrgetter("varies")
COMBINES = {"sum": "add", "max": "maximum", "min": "minimum"}


class Access(NamedTuple):
    """Memory, at so many bytes from one of the kernel's pointers, with its strides between rows and between columns."""

    pointer: Any
    offset: int
    row: int
    col: int


class Term:
    """A value for each element of a tile, or if it does not vary, for each row. Its `kind` is one of:

    - "number", which is its `detail`; "place", the number of the column;
    - "read" from an `Access`; "gather", which is further on by its argument; "store" of its argument to one;
    - "row" of that name; "cast"; "copy"; "part" of a complex number; "call" of one of the core's loops;
    - "fold" of each row by that name; "total", which folds the rows or the columns into an `Access`.
    """

    __slots__ = ("args", "buffer", "detail", "dtype", "is_source", "kind", "last", "time", "varies")

    def __init__(self, kind: str, dtype: DType, args: tuple[Term, ...], detail: Any, varies: bool) -> None:
        self.kind, self.dtype, self.args, self.detail, self.varies = kind, dtype, args, detail, varies
        # Whether it is fetched again in each pass that needs it.
        self.is_source = not args or (kind == "cast" and not args[0].args)
        self.time = self.last = -1  # the pass that computes it, and the last that reads it
        self.buffer: Any = None

    @property
    def cost(self) -> int:
        """Of one element, in bytes of memory traffic."""
        if self.kind == "call":
            return self.dtype.itemsize + int(self.detail.cost)
        is_slow = self.kind in ("read", "gather", "store") or self.detail in ("divide", "sqrt")
        return self.dtype.itemsize if is_slow else -(-self.dtype.itemsize // 4)


class Terms:
    def __init__(self) -> None:
        self.all: dict[Any, Term] = {}  # in an order in which they can be computed
        self.sinks: list[Term] = []
        self.last_sinks: list[Term] = []  # which may overwrite what the others read
        self._calls: dict[Any, Call] = {}

    def add(self, kind: str, dtype: DType, args: tuple[Term, ...], detail: Any, varies: bool) -> Term:
        if (term := self.all.get(key := (kind, dtype.name, args, detail, varies))) is None:
            term = self.all[key] = Term(kind, dtype, args, detail, varies)
        return term

    def number(self, dtype: DType, number: complex) -> Term:
        return self.add("number", dtype, (), (number, bits_of(number)), False)

    def read(self, dtype: DType, access: Access, offset: Term | None = None) -> Term:
        if offset is None:
            return self.add("read", dtype, (), access, bool(access.col))
        offset = self.add("copy", offset.dtype, (offset,), None, offset.varies) if offset.is_source else offset
        return self.add("gather", dtype, (offset,), access, bool(access.col) or offset.varies)

    def store(self, x: Term, access: Access, *, is_last: bool = False) -> None:
        (self.last_sinks if is_last else self.sinks).append(self.add("store", x.dtype, (x,), access, bool(access.col)))

    def _call(self, call: Call, dtype: DType, args: Sequence[Term]) -> Term:
        """A loop wants each operand dense in memory."""
        args = args[: call.inputs]
        varies = any(map(_VARIES, args))
        held = [self.add("copy", x.dtype, (x,), None, varies) if x.is_source or x.varies != varies else x for x in args]
        return self.add("call", dtype, tuple(held), call, varies)

    def cast(self, x: Term, dtype: DType) -> Term:
        if x.dtype is dtype:
            return x
        if can_cast(x.dtype, dtype):
            return self.add("cast", dtype, (x,), None, x.varies)
        return self._call(call_for_cast(x.dtype, dtype), dtype, [x])

    def row(self, name: str, *args: Term) -> Term:
        last = args[-1]
        dtype, number = last.dtype, last.detail[0] if last.kind == "number" else None
        if can_inline(name, dtype, number):
            if name == "remainder" and last.detail[0].bit_count() > 1:  # whose quotient is often wanted too
                return self.row("subtract", args[0], self.row("multiply", self.row("floor_divide", *args), last))
            return self.add("row", result_of(name, dtype), args, name, last.varies or any(map(_VARIES, args)))
        if name == "abs" and dtype.kind == "c":  # as the core does, without joining the parts first
            return self.row("hypot", *[self.add("part", real_of(dtype), args, i, last.varies) for i in (0, 1)])
        if (key := (name, *[x if x.kind == "number" else x.dtype.name for x in args])) not in self._calls:
            numbers = [x.detail[0] if x.kind == "number" else None for x in args]
            self._calls[key] = call_for_row(name, [x.dtype for x in args], numbers)
        return self._call(self._calls[key], result_of(name, dtype), args)

    def fold(self, name: str, x: Term) -> Term:
        """A sum can widen its terms as it adds them, and then they take half as many vectors."""
        inner = x.args[0] if name == "sum" and x.kind == "cast" and x.dtype is float64 else x
        return self.add("fold", x.dtype, (inner if inner.dtype is float32 else x,), name, False)

    def total(self, name: str, x: Term, access: Access) -> None:
        """Fold a tile into its partial results."""
        if not access.col:
            x = self.fold(name, x)
        if access.row:
            self.store(x, access)
        else:
            self.sinks.append(self.add("total", x.dtype, (x,), (name, access), bool(access.col)))
