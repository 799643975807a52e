"""An array that has no memory: a formula for its element at each point of a grid."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._dtypes import int64
from arrayx._procedures.bounds import interval
from arrayx._procedures.statements import Value

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._dtypes import DType
    from arrayx._procedures.statements import Operand
    from arrayx._procedures.writer import Writer

    Steps = Sequence[Sequence[int]]

Node = Any  # a `Place`, a `Read`, an `Apply`, or a number that is the same at all points
Grid = tuple["Operand", ...]  # the length of each axis


class Place(NamedTuple):
    """The int64 `start + point @ steps`."""

    start: Operand
    steps: tuple[int, ...]

    @property
    def dtype(self) -> DType:
        return int64


class Formula:
    """`weight` is about the statements that a point takes."""

    __slots__ = ("dtype", "may_fail", "operands", "reads", "weight")

    def __init__(self, operands: Sequence[Node], dtype: DType) -> None:
        self.operands, self.dtype = tuple(operands), dtype
        inner = dict.fromkeys([x for x in operands if isinstance(x, Formula)])
        self.reads: tuple[Read, ...] = tuple(dict.fromkeys([read for each in inner for read in each.reads]))
        self.weight: int = 1 + sum([each.weight for each in inner])
        self.may_fail: bool = any(each.may_fail for each in inner)


class Read(Formula):
    """An element of memory, whose indices are the operands. Where all are places, `base` is no view."""

    __slots__ = ("base", "is_regular")

    def __init__(self, base: Value, indices: Sequence[Node]) -> None:
        super().__init__(indices, base.dtype)
        self.base, self.is_regular = base, all(type(index) is Place for index in indices)
        self.reads = (*self.reads, self)


class Apply(Formula):
    """An elementwise row, a `cast`, an `index` statement, or a `switch(at, before, after)` of places at 0."""

    __slots__ = ("name",)

    def __init__(self, name: str, operands: Sequence[Node], dtype: DType) -> None:
        super().__init__(operands, dtype)
        self.name = name
        self.may_fail |= name == "index"


class Term(NamedTuple):
    node: Node
    lengths: Grid


def reads_of(node: Node) -> tuple[Read, ...]:
    return node.reads if isinstance(node, Formula) else ()


def weight_of(node: Node) -> int:
    return node.weight if isinstance(node, Formula) else 0


def can_fail(node: Node) -> bool:
    return isinstance(node, Formula) and node.may_fail


def is_switch(node: Node) -> bool:
    return type(node) is Apply and node.name == "switch"


def cast_to(node: Node, dtype: DType) -> Node:
    return node if node.dtype is dtype else Apply("cast", (node,), dtype)


def is_one(length: Operand) -> bool:
    return type(length) is not Value and length == 1


def size_bounds(lengths: Sequence[Operand]) -> tuple[int, int]:
    """Return the fewest points that a grid may have, and the most."""
    fewest = most = 1
    for low, high in map(interval, lengths):
        fewest, most = fewest * max(low, 0), most * max(high, 0)
    return fewest, most


def _follows_counters(x: Operand, depth: int = 8) -> bool:
    if type(x) is not Value or x.source is None:
        return bool(interval(x)[1] < 2**48)
    is_arithmetic = x.source.kind in ("exact", "index", "constant") or x.source.name in ("minimum", "maximum")
    return is_arithmetic and depth > 0 and all(_follows_counters(each, depth - 1) for each in x.source.operands)


def likely_size(lengths: Sequence[Operand]) -> int:
    """A length that follows counters covers its interval. One that data give, as in a sparse matrix, is short."""
    pairs = [(max(interval(n)[0], 0), interval(n)[1], _follows_counters(n)) for n in lengths]
    return math.prod([(low + high + 1) // 2 if is_even else max(low, min(high, 16)) for low, high, is_even in pairs])


def known_size(lengths: Sequence[Operand]) -> int | None:
    return None if any(type(length) is Value for length in lengths) else size_bounds(lengths)[0]


def broadcast_grid(grids: Sequence[Grid]) -> Grid:
    lengths: list[Operand] = [1] * max(map(len, grids))
    for grid in grids:
        for axis, length in enumerate(grid, len(lengths) - len(grid)):
            if is_one(lengths[axis]) or (type(length) is not Value and length != 1):
                lengths[axis] = length
    return tuple(lengths)


def along(axes: Sequence[int | None], rank: int) -> list[tuple[int, ...]]:
    """Return the steps of a view whose axes are these of an array's. None stands for one that stays in place."""
    return [tuple([int(axis == each) for each in range(rank)]) for axis in axes]


def memory_of(w: Writer, x: Value) -> Term:
    lengths = w.lengths(x)
    if x.source is not None and x.source.kind == "view":
        base, starts, steps, _ = x.source.args
    else:
        base, starts, steps = x, (0,) * len(lengths), along(range(len(lengths)), len(lengths))
    steps = [[0] * len(starts) if is_one(n) else row for row, n in zip(steps, lengths, strict=True)]
    return Term(Read(base, [Place(at, tuple([row[i] for row in steps])) for i, at in enumerate(starts)]), lengths)


def rebuilt(node: Node, change: Callable[[Node], Node | None]) -> Node:
    """Return a formula with others in place of those parts for which `change` gives one."""
    made: dict[Formula, Node] = {}

    def visit(part: Node) -> Node:
        if not isinstance(part, Formula):
            return change(part) or part if type(part) is Place else part
        if part not in made:
            made[part] = change(part)
        if made[part] is None:
            operands = [visit(each) for each in part.operands]
            made[part] = Read(part.base, operands) if type(part) is Read else Apply(part.name, operands, part.dtype)  # type: ignore[attr-defined]
        return made[part]

    return visit(node)


def position(w: Writer, place: Place, point: Sequence[Operand]) -> Operand:
    at = place.start
    for i, step in zip(point, place.steps, strict=True):
        if step == -1:
            at = w.exact("subtract", at, i)
        elif step:
            at = w.exact("add", w.exact("multiply", i, step), at)
    return at


def viewed(w: Writer, term: Term, starts: Sequence[Operand], steps: Steps, lengths: Sequence[Operand]) -> Term:
    """As the `view` statement, but that several axes may move along one."""
    rows = [None if is_one(length) else row for row, length in zip(steps, lengths, strict=True)]

    def moved(place: Node) -> Node | None:
        if type(place) is not Place:
            return None
        own = [sum([a * b for a, b in zip(row, place.steps, strict=True)]) if row else 0 for row in rows]
        return Place(position(w, place, starts), tuple(own))

    return Term(rebuilt(term.node, moved), tuple(lengths))


def arranged(w: Writer, term: Term, axes: Sequence[int | None], lengths: Sequence[Operand]) -> Term:
    """Return a term on a grid whose axes are these of its own. It is repeated along those that are None."""
    rank = len(term.lengths)
    if list(axes) == list(range(rank)):
        return Term(term.node, tuple(lengths))
    return viewed(w, term, (0,) * rank, along(axes, rank), lengths)


def element(w: Writer, node: Node, point: Sequence[Operand], made: dict[Formula, Value] | None = None) -> Operand:
    """Write the statements that compute one."""
    if not isinstance(node, Formula):
        return w.number(position(w, node, point), int64) if type(node) is Place else node
    made = {} if made is None else made
    if node not in made:
        if type(node) is Read:
            number = w.load(node.base, indices_of(w, node, point, made))
        elif is_switch(node):
            beyond, before, after = [position(w, place, point) for place in node.operands]
            number = w.compute("where", w.compute("less", beyond, 0), w.number(before, int64), after)
        else:
            assert type(node) is Apply
            operands = [element(w, each, point, made) for each in node.operands]
            if node.name == "cast":
                number = w.cast(operands[0], node.dtype)
            else:
                number = w.index(*operands) if node.name == "index" else w.compute(node.name, *operands)
        made[node] = w.number(number, node.dtype)
    return made[node]


def indices_of(
    w: Writer, read: Read, point: Sequence[Operand], made: dict[Formula, Value] | None = None
) -> list[Operand]:
    indices = [position(w, i, point) if type(i) is Place else element(w, i, point, made) for i in read.operands]
    return [i.low if type(i) is Value and i.source and i.source.kind == "constant" else i for i in indices]
