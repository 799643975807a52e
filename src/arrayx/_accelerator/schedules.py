"""The division of a loop nest into work for a device."""

from __future__ import annotations

import math
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._accelerator.driver import Kernel, fitted, packed
from arrayx._accelerator.generator import ACROSS, Access, Recipe, generate
from arrayx._accelerator.memory import Shape, in_memory_order, merged
from arrayx._loops.rows import looped_as

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._loops.nest import Nest, Op

# The most blocks that a work item reduces in turn, which bounds the rounding error, and the fewest in a part.
_MOST_TURNS, _FEWEST_TURNS = 128, 8
_MOST_TURNED = 4  # arrays, each with a tile in local memory
_LEAST_SIDE = 16  # of a matrix that is worth tiles
_WARP = 32  # so many neighbours make full use of a read


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


class Teams(NamedTuple):
    """The struct of `kernels/teams.h`."""

    lines: int
    members: int
    is_interleaved: bool
    parts: int

    def items(self, tuning: Tuning) -> int:
        return -(-self.lines * self.members // tuning.team) * self.parts * tuning.team


def teams_for(tuning: Tuning, lines: int, blocks: int, is_interleaved: bool) -> Teams:
    """Return teams that take whole lines of so many blocks."""
    most = tuning.team // min(tuning.team, _WARP, power_of_two(lines)) if is_interleaved else tuning.team
    return Teams(lines, min(most, power_of_two(blocks)), is_interleaved, 1)


def are_interleaved(row_step: int, column_step: int) -> bool:
    return 0 < abs(row_step) < abs(column_step)


_generated = lru_cache(2048)(generate)


def _locates(nest: Nest) -> bool:
    return any(op.name in ("argmax", "argmin") for op in nest.ops)


def _accessed(nest: Nest) -> dict[int, Op]:
    return {op.args[-1]: op for op in nest.ops if op.name in ("read", "store")}


def _moving(nest: Nest) -> list[int]:
    """Return the itemsizes of the arrays that have more than one element for each result of a fold."""
    axes = _folded(nest) or range(len(nest.shape))
    return [op.dtype.itemsize for k, op in _accessed(nest).items() if any(nest.strides[k][axis] for axis in axes)]


def _turned(nest: Nest, lengths: list[int], steps: list[list[int]]) -> list[int]:
    """Return the arrays that are best read through tiles, and put their dense axis before the last."""
    sizes = {k: op.dtype.itemsize for k, op in _accessed(nest).items() if op.name == "read"}
    dense_axes = {k: steps[k].index(size) for k, size in sizes.items() if size in steps[k] and steps[k][-1] > size}
    axis = next((axis for axis in dense_axes.values() if lengths[axis] >= _LEAST_SIDE), None)
    if axis is None or lengths[-1] < _LEAST_SIDE:
        return []
    for each in (lengths, *steps):
        each.insert(len(each) - 2, each.pop(axis))
    return [k for k in dense_axes if dense_axes[k] == axis][:_MOST_TURNED]


def _lanes(tuning: Tuning, nest: Nest, width: int) -> int:
    dtypes = [looped_as(op.dtype) for op in nest.ops if op.name != "place"]
    widest = max(dtype.itemsize for dtype in dtypes)
    if tuning.is_serial:
        is_scalar = any(dtype.kind == "c" for dtype in dtypes) or _locates(nest)
        lanes = 1 if is_scalar else min(16, tuning.vector_bytes // widest)
    else:  # one load takes a block, unless that would need too many registers
        lanes = min(tuning.vector_bytes // max(_moving(nest), default=1), 4 * tuning.vector_bytes // widest)
    return lanes if 1 < lanes <= width and lanes == power_of_two(lanes) else 1


def _folded(nest: Nest) -> Shape | None:
    """Return the axes of its folds, of which a kernel can have one set."""
    found = {op.axes for op in nest.ops if op.axes is not None}
    assert len(found) <= 1
    return next(iter(found), None)


def _grid(tuning: Tuning, nest: Nest, parts: int = 1) -> _Grid:
    shape, axes, folded = nest.shape, range(len(nest.shape)), _folded(nest)
    # Neighbours follow the array with the most elements, and of those the last, which a store is.
    leader = max(reversed(nest.strides), key=lambda each: math.prod(n for n, s in zip(shape, each, strict=True) if s))
    across = list(axes if folded is None else folded)
    across = across if _locates(nest) else in_memory_order(leader, across)
    strides = [*nest.strides, leader]
    rows, row_steps = merged(shape, strides, in_memory_order(leader, [i for i in axes if i not in across]))
    columns, column_steps = merged(shape, strides, across)
    is_interleaved = are_interleaved(row_steps.pop()[-1], column_steps.pop()[-1])
    has_tiles = folded is None and not tuning.is_serial and tuning.team >= ACROSS
    turned, width = _turned(nest, columns, column_steps) if has_tiles else [], columns[-1]
    lanes = 1 if is_interleaved else _lanes(tuning, nest, width)
    columns[-1] = -(-width // lanes)
    blocks = math.prod(columns)
    teams = teams_for(tuning, math.prod(rows), blocks, is_interleaved)._replace(parts=parts)
    geometry = [(columns, column_steps)] if folded is None else [(rows, row_steps), (columns, column_steps)]
    words = [word for lengths, steps in geometry for each in (lengths, *steps) for word in each]
    items = blocks if folded is None else teams.items(tuning)
    if turned:
        down = -(-columns[-2] // (tuning.team // ACROSS))
        items = math.prod(columns[:-2]) * down * -(-columns[-1] // ACROSS) * tuning.team
    words = [*teams, blocks, -(-blocks // parts), width, *words]
    return _Grid(teams, lanes, blocks, items, words, row_steps if folded is not None else [], column_steps, turned)


def parts_for(tuning: Tuning, nest: Nest) -> int:
    """Return into how many parts the rows are best cut, if their one reduction is all that follows."""
    teams, _, blocks, *_ = _grid(tuning, nest)
    share = blocks * teams.lines // (8 * tuning.units * tuning.team)  # which would keep every unit busy
    return -(-blocks // (min(_MOST_TURNS, max(_FEWEST_TURNS, share)) * teams.members))


def _access(steps: list[int], itemsize: int) -> Access:
    return "dense" if steps[-1] == itemsize else "strided" if steps[-1] else "block" if any(steps) else "row"


class _Grid(NamedTuple):
    teams: Teams
    lanes: int
    blocks: int  # in a row
    items: int
    words: list[int]
    row_steps: list[list[int]]  # none without a fold
    column_steps: list[list[int]]
    turned: list[int]


def _pack_sizes(tuning: Tuning, nest: Nest, grid: _Grid) -> dict[int, int]:
    """Return the bytes in a block of each array whose blocks are all aligned if its first is."""
    sizes = {}
    for k, op in _accessed(nest).items() if not tuning.is_serial else ():
        (*outer, step), size = grid.column_steps[k], op.dtype.itemsize * grid.lanes
        is_even = math.gcd(*outer, *(grid.row_steps[k] if grid.row_steps else ())) % size == 0
        if step == op.dtype.itemsize and is_even and (grid.lanes > 1 or op.dtype.kind == "c"):
            sizes[k] = size
    return sizes


class Plan:
    """The launch of a nest whose folds are as `folds.py` leaves them. It has a kernel for each way of being aligned."""

    def __init__(self, driver: Driver, nest: Nest, parts: int = 1) -> None:
        self._driver, self._tuning, self._nest, self._parts = driver, driver.tuning, nest, parts
        self._grid = _grid(driver.tuning, nest, parts)
        self._pack_sizes = _pack_sizes(driver.tuning, nest, self._grid)
        self._kernels: dict[tuple[int, ...], tuple[Kernel, int, bytes]] = {}

    def _build(self, aligned: tuple[int, ...], tuning: Tuning) -> tuple[Kernel, int, bytes]:
        nest = self._nest
        grid = self._grid if tuning is self._tuning else _grid(tuning, nest, self._parts)
        accessed = _accessed(nest)
        accesses: list[Access] = [
            "packed" if k in aligned else "turned" if k in grid.turned else _access(steps, accessed[k].dtype.itemsize)
            for k, steps in enumerate(grid.column_steps)
        ]
        ranks = len(grid.row_steps[0]) if grid.row_steps else 0, len(grid.column_steps[0])
        is_huge, has_vectors = max(grid.blocks, grid.teams.lines) >= 2**31, tuning.is_serial and grid.lanes > 1
        recipe = Recipe(tuple(nest.ops), tuple(accesses), *ranks, grid.lanes, is_huge, has_vectors)
        kernel = _generated(self._driver, tuning, recipe, len(grid.words) + len(nest.strides) + 2 * nest.numbers)
        return kernel, grid.items, packed(grid.words)

    def __call__(self, arrays: Sequence[Any], numbers: bytes = b"") -> None:
        """Only the `_block` and the `_offset` of each array count."""
        offsets = [x._offset for x in arrays]
        aligned = tuple([k for k, size in self._pack_sizes.items() if not offsets[k] % size])
        if aligned not in self._kernels:
            self._kernels[aligned] = fitted(self._tuning, partial(self._build, aligned))
        kernel, items, words = self._kernels[aligned]
        kernel(items, [x._block.buffer for x in arrays], words + packed(offsets) + numbers)
