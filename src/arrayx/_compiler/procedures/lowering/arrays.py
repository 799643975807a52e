"""The arrays of the procedure that is being lowered. Each is in memory, or is a formula that waits for its one use."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Any

from arrayx._compiler.procedures.lowering.groups import Groups
from arrayx._compiler.procedures.lowering.memory import Memory
from arrayx._compiler.procedures.lowering.nests import Sink, is_tiny, loop_order, run_sinks, strides_of
from arrayx._compiler.procedures.lowering.overlaps import apart_if, are_apart, are_in_step, can_fuse
from arrayx._compiler.procedures.lowering.terms import (
    Read,
    Term,
    arranged,
    can_fail,
    element,
    is_one,
    memory_of,
    reads_of,
    rebuilt,
    size_bounds,
    viewed,
    weight_of,
)
from arrayx._compiler.procedures.lowering.uses import whole_of
from arrayx._procedures.statements import Value

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._compiler.procedures.lowering.layouts import Layouts
    from arrayx._compiler.procedures.lowering.terms import Grid, Node
    from arrayx._compiler.procedures.lowering.uses import Uses
    from arrayx._procedures.statements import Operand
    from arrayx.devices import Device

_HEAVIEST = 120  # of a formula that waits


class Arrays(Memory):
    """Methods take values of the old procedure, and terms are made of the new one's."""

    def __init__(self, params: Sequence[Value], uses: Uses, layouts: Layouts, device: Device) -> None:
        super().__init__(params, uses.aliasing, layouts, device)
        self.uses, self.groups = uses, Groups(self)
        self.waiting: dict[Value, Term] = {}  # of the present block, whose use is still to come
        self.awaited: set[Value] = set()  # numbers that a waiting fold is to give
        self._terms: dict[Value, Term] = {}  # all that have no memory
        self._grids: dict[Value, Grid] = {}

    def grid_of(self, x: Any) -> Grid:
        if type(x) is not Value or x.shape is None:
            return ()
        if x.source is not None and x.source.kind == "view":
            return self.copied(x.source.args[3])  # type: ignore[no-any-return]
        return self._grids[x] if x in self._grids else self.lengths(self.copies[x])

    def is_in_memory(self, x: Value) -> bool:
        """Whether its elements are there already, and so no loop is to be shared."""
        return (whole := whole_of(x)) not in self._terms and not self.groups.is_to_write(self.copies[whole])

    def term_of(self, x: Any, *, is_repeated: bool = False) -> Term:
        """A formula that would be computed more than once is first put in memory."""
        if type(x) is not Value or x.shape is None:
            return Term(self.typed(x), ())
        if x.source is not None and x.source.kind == "view":
            base, starts, steps, lengths = x.source.args
            lengths = self.copied(lengths)
            is_repeated |= any(not any(row) and not is_one(n) for row, n in zip(steps, lengths, strict=True))
            if can_fail(self._terms.get(whole_of(x), Term(0, ())).node):  # where the view leaves out, too
                self.array_of(whole_of(x))
            return viewed(self, self.term_of(base, is_repeated=is_repeated), self.copied(starts), steps, lengths)
        if x in self._terms and not (is_repeated and weight_of(self._terms[x].node) > 1):
            return self._terms[x]
        return Term(memory_of(self, self.array_of(x)).node, self.grid_of(x))

    def spread(self, x: Any, grid: Grid) -> Node:
        """Return an operand's formula, broadcast."""
        own = self.grid_of(x)
        shift = len(own) - len(grid)
        axes = [None if i + shift < 0 or is_one(own[i + shift]) else i + shift for i in range(len(grid))]
        is_repeated = any(axis is None and not is_one(n) for axis, n in zip(axes, grid, strict=True))
        term = self.term_of(x, is_repeated=is_repeated)
        return arranged(self, term, axes if shift or is_repeated else range(len(grid)), grid).node

    def array_of(self, x: Value) -> Value:
        """Return memory with the layout that the array has eagerly. Its elements may wait in a group."""
        if x.source is not None and x.source.kind == "view":
            return self.view(self.array_of(x.source.args[0]), *self.copied(x.source.args[1:]))
        if x in self._terms:
            self.waiting.pop(x, None)
            term = self._terms.pop(x)
            self.bind(x, self.allocate(term.lengths, x.dtype, self.layouts[x].order))
            self.groups.add(term.lengths, Sink(term.node, memory_of(self, self.copies[x]).node))
        return self.copies[x]  # type: ignore[no-any-return]

    def _is_needless(self, x: Value, term: Term) -> bool:
        """Whether it is a copy whose uses can all read its source, as quickly."""
        source = self.uses.steady_source(x)
        if source is None or whole_of(source) in self._terms or type(term.node) is not Read:
            return False
        return 1 in strides_of(self, term.node, len(term.lengths))

    def define(self, x: Value, term: Term) -> None:
        if x.shape is None:
            self.groups.flush_for(None, reads_of(term.node))
            self.bind(x, element(self, term.node, ()))
            return
        self._terms[x], self._grids[x] = term, term.lengths
        if self._is_needless(x, term):
            return
        if not self.uses.can_wait(x) or weight_of(term.node) > _HEAVIEST:
            self.array_of(x)
        else:
            self.waiting[x] = term

    def settle(self, is_changed: Callable[[Read, Grid], bool]) -> None:
        """Compute the waiting formulas that read what is about to be written."""
        for x, term in list(self.waiting.items()):
            if any(is_changed(read, term.lengths) for read in reads_of(term.node)):
                self.array_of(x)

    def settle_for(self, target: Read, grid: Grid) -> None:
        self.settle(lambda read, own: not are_apart(self, target, grid, read, own))

    def _kept(self, term: Term, add: Callable[[Grid, Sink], object]) -> Read:
        """Return a formula's elements in a temporary."""
        order = loop_order(self, term.lengths, reads_of(term.node))
        kept: Read = memory_of(self, self.allocate(term.lengths, term.node.dtype, order)).node
        add(term.lengths, Sink(term.node, kept))
        return kept

    def copy_of(self, node: Node, grid: Grid) -> Node:
        """Return a formula's present elements. One read is copied only along the axes on which it moves."""
        axes = list(range(len(grid)))
        if type(node) is Read and node.is_regular and _is_sure_not_empty(grid):
            axes = [axis for axis in axes if any(index.steps[axis] for index in node.operands)]
        small = arranged(self, Term(node, grid), axes, [grid[axis] for axis in axes])
        kept = Term(self._kept(small, self.groups.add), small.lengths)
        return arranged(self, kept, [axes.index(i) if i in axes else None for i in range(len(grid))], grid).node

    def put(self, target: Read, node: Node, grid: Grid) -> None:
        """Write a formula's elements, with the result of computing them all first."""
        if type(node) is Read and are_in_step(target, node, is_same=True):
            return
        self.settle_for(target, grid)
        clashes = [read for read in reads_of(node) if not can_fuse(self, target, read, grid)]
        if clashes and all(_is_repeated(read, grid) for read in clashes) and _is_sure_not_empty(grid):
            node, clashes = rebuilt(node, {read: self.copy_of(read, grid) for read in clashes}.get), []
        is_safe: Operand = not clashes
        if clashes and not is_tiny(grid):
            tests = [apart_if(self, target, read, grid) for read in clashes]
            is_safe = reduce(lambda x, y: self.compute("logical_and", x, y), tests)
        if type(is_safe) is not Value:
            self.groups.add(grid, Sink(node if is_safe else self._kept(Term(node, grid), self.groups.add), target))
            return

        def run(grid: Grid, sink: Sink) -> list[Value]:
            return run_sinks(self, grid, [sink])

        self.groups.flush()
        self.branch(
            is_safe,
            (),
            lambda: run(grid, Sink(node, target)),
            lambda: run(grid, Sink(self._kept(Term(node, grid), run), target)),
        )


def _is_repeated(read: Read, grid: Grid) -> bool:
    moves = [read.is_regular and any(index.steps[axis] for index in read.operands) for axis in range(len(grid))]
    return read.is_regular and any(not each and not is_one(n) for each, n in zip(moves, grid, strict=True))


def _is_sure_not_empty(grid: Grid) -> bool:
    """An empty view may start anywhere, so no part of one can be read."""
    return size_bounds(grid)[0] > 0
