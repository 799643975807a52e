"""Runs a composition of elementwise rows and folds in one launch, or in a few.

Within `fusing`, such a row only leaves a node, and its result has no memory. At the end, or when anything else needs
that memory, the nodes whose arrays are still alive are computed, with the others held in registers.
"""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, WeakSet

from arrayx._accelerator.driver import current
from arrayx._accelerator.folds import Launch, fold_into
from arrayx._accelerator.maps import compute
from arrayx._accelerator.memory import Block, Shape, allocated
from arrayx._accelerator.schedules import parts_for
from arrayx._accelerator.types import number_words
from arrayx._dtypes import bool as bool_
from arrayx._ffi import in_block, new_form
from arrayx._loops.nest import Nest, strides_over
from arrayx._loops.rows import looped_as
from arrayx._operands.conversion import is_array

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from arrayx._accelerator.driver import Driver
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType

# One team takes a whole row. If the rows would be better cut into more parts than this, each fold gets its own launch.
_MOST_PARTS = 8


class _Node:
    """Its operands are nodes, arrays and numbers. A fold has `axes`, and its `common` is the dtype of its terms."""

    def __init__(self, out: Array, name: str, common: DType, operands: list[Any], axes: Shape | None) -> None:
        self.name, self.common, self.operands, self.axes = name, common, operands, axes
        self.form, self.offset, self.shape = new_form(out.dtype, out.shape, out._strides), out._offset, out.shape
        self.grid: Shape = out.shape if axes is None else operands[0].shape
        self.out: Array | None = None
        self.is_stored = False

    @property
    def sources(self) -> list[_Node]:
        return [x for x in self.operands if type(x) is _Node and not x.is_stored]

    def is_all_of(self, x: Array) -> bool:
        form = self.form
        return x.dtype is form.dtype and (x.shape, x._strides, x._offset) == (self.shape, form._strides, self.offset)


class _Kernel:
    """Computes some nodes over a grid, with those of their sources that `inlines` accepts. It reads the others."""

    def __init__(self, driver: Driver, grid: Shape, inlines: Callable[[_Node], bool]) -> None:
        self._driver, self._inlines, self._nest = driver, inlines, Nest(grid)
        self._arrays: list[Array] = []
        self._numbers, self._places = b"", dict[int, int]()

    def _over_grid(self, x: Array) -> Shape:
        return strides_over(x.shape, x._strides, len(self._nest.shape))

    def _operand(self, x: Any, common: DType) -> int:
        if type(x) is not _Node and not is_array(x):
            self._numbers += number_words(x, common)
            return self._nest.number(looped_as(common))
        if type(x) is _Node and not x.is_stored and self._inlines(x):
            return self._computed(x)
        if id(x) not in self._places:
            array: Any = _stored(self._driver, x) if type(x) is _Node else x
            self._arrays.append(array)
            self._places[id(x)] = self._nest.read(array.dtype, self._over_grid(array))
        return self._places[id(x)]

    def _computed(self, node: _Node) -> int:
        if id(node) not in self._places:
            nest, args = self._nest, [self._operand(x, node.common) for x in node.operands]
            if node.axes is not None:
                value = nest.add(node.name, node.form.dtype, nest.cast(args[0], node.common), axes=node.axes)
            else:
                value = args[0] if node.name == "cast" else nest.apply(node.name, node.common, *args)
            self._places[id(node)] = nest.cast(value, node.form.dtype)
        return self._places[id(node)]

    def store(self, nodes: Sequence[_Node], is_total: bool = False) -> None:
        values, outs = list(map(self._computed, nodes)), [_housed(self._driver, node) for node in nodes]
        for value, out in zip(values, () if is_total else outs, strict=False):
            self._nest.store(value, out.dtype, self._over_grid(out))
        arrays, totals = (self._arrays, outs) if is_total else ([*self._arrays, *outs], [])
        Launch(self._driver, self._nest)(arrays, self._numbers, *totals)
        for node in nodes:
            node.is_stored = True


def _housed(driver: Driver, node: _Node) -> Array:
    if node.out is None:
        node.out = allocated(node.form, driver.device)
    return node.out


def _stored(driver: Driver, node: _Node) -> Array:
    """Give a node a launch of its own, with the elementwise rows that lead to it and have its grid."""

    def inlines(source: _Node) -> bool:
        return source.axes is None and source.shape == node.grid

    if not node.is_stored and any(map(inlines, node.sources)):
        _Kernel(driver, node.grid, inlines).store([node], node.axes is not None)
    elif not node.is_stored:  # which needs no new program
        operands = [_stored(driver, x) if type(x) is _Node else x for x in node.operands]
        if node.axes is None:
            compute(_housed(driver, node), node.name, node.common, operands)
        else:
            fold_into(_housed(driver, node), node.name, operands[0], node.axes, node.common is not operands[0].dtype)
        node.is_stored = True
    return _housed(driver, node)


def _leading_to(goals: Sequence[_Node], stops: Callable[[_Node], bool] = lambda node: False) -> set[_Node]:
    found, unvisited = set(goals), list(goals)
    while unvisited:
        if not stops(node := unvisited.pop()):
            unvisited += (new := [source for source in node.sources if source not in found])
            found.update(new)
    return found


def _suits_teams(driver: Driver, fold: _Node) -> bool:
    (x,), nest = fold.operands, Nest(fold.grid)
    form = x.form if type(x) is _Node else x
    nest.add(
        "sum", form.dtype, nest.read(form.dtype, strides_over(x.shape, form._strides, len(x.shape))), axes=fold.axes
    )
    return len(fold.shape) == len(fold.grid) and parts_for(driver.tuning, nest) <= _MOST_PARTS


def _store_rows(driver: Driver, nodes: list[_Node], goals: list[_Node], first: _Node) -> None:
    """Launch one kernel for all the folds that are like the first, and all that needs no others."""
    grid, inner = first.grid, set[_Node]()
    for node in nodes:
        if node.axes is None:
            fits = len(node.shape) <= len(grid) and all(
                n in (1, m) for n, m in zip(node.shape[::-1], grid[::-1], strict=False)
            )
        else:
            fits = (node.grid, node.axes, node.shape) == (grid, first.axes, first.shape)
        if fits and inner.issuperset(node.sources):
            inner.add(node)
    if first not in inner:
        return
    wanted = {node for node in goals if node in inner and node.shape in (grid, first.shape)}

    def is_at_hand(node: _Node) -> bool:
        return node in wanted or (node in inner and node.shape == first.shape)

    wanted.update(list(filter(is_at_hand, _leading_to(goals, is_at_hand))))  # what later launches need of each row
    if first in _leading_to(list(wanted)):
        _Kernel(driver, grid, inner.__contains__).store([node for node in nodes if node in wanted])


class Fuser:
    def __init__(self, driver: Driver, targets: Sequence[Array]) -> None:
        self._driver, self._targets = driver, {x._block for x in targets}
        self.unwritten = WeakSet[Block]()  # new blocks, which have neither memory nor a node
        self._pending = WeakKeyDictionary[Block, _Node]()
        self._nodes: list[_Node] = []
        self._writes: list[_Node] = []

    def defers(self, out: Array, name: str, common: DType, operands: Sequence[Any], axes: Shape | None = None) -> bool:
        """Take on an elementwise row or a fold. If this cannot, all that came before has been launched."""
        block = out._block
        is_new = block in self.unwritten and out.size * out.dtype.itemsize == block.nbytes
        sources = [self._pending.get(x._block) if is_array(x) else None for x in operands]
        pairs = list(zip(sources, operands, strict=True))
        if not (is_new or block in self._targets) or any(node and not node.is_all_of(x) for node, x in pairs):
            self.flush()
            return False
        self._nodes.append(node := _Node(out, name, common, [source or x for source, x in pairs], axes))
        if is_new:
            self.unwritten.remove(block)
            self._pending[block] = node
        else:
            node.out = out
            self._writes.append(node)
        return True

    def defers_fold(self, out: Array, fold: str, x: Array, axes: Shape, of_truths: bool) -> bool:
        return self.defers(out, fold, bool_ if of_truths else x.dtype, (x,), axes)

    def before_use(self, block: Block) -> bool:
        """A block's memory is wanted. Return whether this has given it some."""
        self.unwritten.discard(block)
        if is_pending := block in self._pending:
            self.flush()
        return is_pending

    def flush(self) -> None:
        driver, nodes, writes = self._driver, self._nodes, self._writes
        for block, node in self._pending.items():
            node.out = in_block(block, driver.device, node.form, node.offset)
        self._pending.clear()
        self._nodes, self._writes, current.fuser = [], [], None
        try:
            goals = [node for node in nodes if node.out is not None]
            needed = _leading_to(goals)
            nodes = [node for node in nodes if node in needed]
            first = next((node for node in nodes if node.axes is not None), None)
            if first and _suits_teams(driver, first):
                _store_rows(driver, nodes, [node for node in goals if node not in writes], first)
            for node in goals:
                if node not in writes:
                    _stored(driver, node)
            if writes:
                _Kernel(driver, writes[0].shape, lambda node: node.axes is None).store(writes)
        finally:
            current.fuser = self


@contextmanager
def fusing(driver: Driver, targets: Sequence[Array] = ()) -> Iterator[None]:
    """The body may end by writing to `targets`, which have one shape, and overlap no other array that it reads."""
    if current.fuser:
        yield
        return
    current.fuser = fuser = Fuser(driver, targets)
    try:
        yield
        fuser.flush()
    finally:
        current.fuser = None
