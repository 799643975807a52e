"""When the statements of a procedure run, and in which blocks its values are set."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._procedures.aliasing import targets_of
from arrayx._procedures.statements import free_in

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._procedures.aliasing import Roots
    from arrayx._procedures.statements import Block, Statement, Value

SELECT = "select"  # the name of a branch that only chooses among references; see `references.py`


def is_select(statement: Statement) -> bool:
    return statement.kind == "branch" and statement.name == SELECT


def is_reference(statement: Statement | None) -> bool:
    """Whether its result is another way to memory that was there before."""
    if statement is None or not (statement.kind in ("view", "alias") or is_select(statement)):
        return False
    return statement.results[0].shape is not None


def is_severed(statement: Statement | None) -> bool:
    """Whether no derivative passes through it. A view of that kind has derivatives of its own, as it has eagerly."""
    if statement is None or statement.blocks:
        return False
    return statement.is_cut or (statement.kind == "alias" and statement.name in ("detach", "bitcast"))


def roots_of(x: Value, ends: Callable[[Statement], bool] | None = None) -> Roots:
    """Return the memory that an array may be in, once `references.py` has made that plain."""
    if x.source is None or not is_reference(x.source) or (ends is not None and ends(x.source)):
        return frozenset((x,))
    return frozenset().union(*[roots_of(each, ends) for each in inputs_of(x.source) if each.shape is not None])


def shadow_roots_of(x: Value) -> Roots:
    return roots_of(x, is_severed)


def inputs_of(statement: Statement) -> list[Value]:
    """Return the values from before a statement that it uses, in its blocks too."""
    return list(dict.fromkeys([*statement.operands, *[x for block in statement.blocks for x in free_in(block)]]))


def base_of(x: Value) -> Value:
    while x.source is not None and x.source.kind in ("view", "alias"):
        x = x.source.args[0]
    return x


class Timeline:
    """Statements are numbered as they are written, each before those within it."""

    def __init__(self, top: Block) -> None:
        self.top = top
        self.order: dict[Statement, int] = {}
        self.ends: dict[Statement | Block, int] = {}  # the first number after it
        self.homes: dict[Statement | Value, Block] = {}
        self.owners: dict[Block, Statement] = {}
        self.loops: dict[Block, tuple[Statement, ...]] = {}  # those around it or of it, from the outermost
        self.writes: list[tuple[Statement, Value]] = []  # each with a target
        self._follow(top, ())

    def _follow(self, block: Block, loops: tuple[Statement, ...]) -> None:
        self.loops[block] = loops
        self.homes.update(dict.fromkeys(block.params, block))
        for statement in block.statements:
            self.order[statement] = len(self.order)
            self.homes.update(dict.fromkeys((statement, *statement.results), block))
            self.writes += [(statement, x) for x in targets_of(statement)]
            for inner in statement.blocks:
                self.owners[inner] = statement
                self._follow(inner, (*loops, statement) if statement.kind == "loop" else loops)
            self.ends[statement] = len(self.order)
        self.ends[block] = len(self.order)

    def is_within(self, x: Value, statement: Statement) -> bool:
        """Whether a value is set in one of the statement's blocks."""
        owner = self.owners.get(self.homes[x])
        return owner is not None and self.order[statement] <= self.order[owner] < self.ends[statement]

    def time(self, statement: Statement, root: Value) -> int:
        """Return when a statement runs, in the life of an array. The statements of one loop are at one time."""
        loops = self.loops[self.homes[statement]][len(self.loops[self.homes[root]]) :]
        return self.order[loops[0] if loops else statement]

    def written_between(self, start: int, end: int) -> list[Value]:
        return [x for write, x in self.writes if start < self.order[write] < end]
