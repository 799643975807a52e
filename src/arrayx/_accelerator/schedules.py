"""The division of a loop nest into work for a device."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._accelerator.driver import packed
from arrayx._accelerator.generator import Access, Recipe, generate
from arrayx._accelerator.memory import Shape, in_memory_order, merged
from arrayx._loops.rows import looped_as

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._loops.nest import Nest

# The most blocks that a work item reduces in turn, which bounds the rounding error, and the fewest in a part.
_MOST_TURNS, _FEWEST_TURNS = 128, 8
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


_generated = lru_cache(2048)(lambda driver, tuning, recipe, words: generate(driver, recipe, words))


def _locates(nest: Nest) -> bool:
    return any(op.name in ("argmax", "argmin") for op in nest.ops)


def _lanes(tuning: Tuning, nest: Nest, width: int) -> int:
    dtypes = [looped_as(op.dtype) for op in nest.ops if op.name != "place"]
    is_scalar = any(dtype.kind == "c" for dtype in dtypes) or _locates(nest)
    lanes = 1 if is_scalar else min(16, tuning.vector_bytes // max(dtype.itemsize for dtype in dtypes))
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
    width = columns[-1]
    lanes = 1 if is_interleaved else _lanes(tuning, nest, width)
    columns[-1] = -(-width // lanes)
    blocks = math.prod(columns)
    teams = teams_for(tuning, math.prod(rows), blocks, is_interleaved)._replace(parts=parts)
    geometry = [(columns, column_steps)] if folded is None else [(rows, row_steps), (columns, column_steps)]
    words = [word for lengths, steps in geometry for each in (lengths, *steps) for word in each]
    return _Grid(teams, lanes, blocks, [*teams, blocks, -(-blocks // parts), width, *words], len(rows), column_steps)


def parts_for(tuning: Tuning, nest: Nest) -> int:
    """Return into how many parts the rows are best cut, if their one reduction is all that follows."""
    teams, _, blocks, *_ = _grid(tuning, nest)
    share = blocks * teams.lines // (8 * tuning.units * tuning.team)  # which would keep every unit busy
    return -(-blocks // (min(_MOST_TURNS, max(_FEWEST_TURNS, share)) * teams.members))


def planned(driver: Driver, nest: Nest, parts: int = 1) -> Plan:
    """Return the kernel of a nest whose folds are as `reductions.py` leaves them."""
    grid, is_folding = _grid(driver.tuning, nest, parts), _folded(nest) is not None
    itemsizes = {op.args[-1]: op.dtype.itemsize for op in nest.ops if op.name in ("read", "store")}
    accesses = tuple([_access(steps, itemsizes[k]) for k, steps in enumerate(grid.column_steps)])
    is_huge = max(grid.blocks, grid.teams.lines) >= 2**32
    ranks = grid.row_rank * is_folding, len(grid.column_steps[0])
    recipe = Recipe(tuple(nest.ops), accesses, *ranks, grid.lanes, is_huge)
    kernel = _generated(driver, driver.tuning, recipe, len(grid.words) + len(nest.strides) + 2 * nest.numbers)
    return Plan(kernel, grid.teams.items(driver.tuning) if is_folding else grid.blocks, packed(grid.words))


def _access(steps: list[int], itemsize: int) -> Access:
    return "dense" if steps[-1] == itemsize else "strided" if steps[-1] else "block" if any(steps) else "row"


class _Grid(NamedTuple):
    teams: Teams
    lanes: int
    blocks: int  # in a row
    words: list[int]
    row_rank: int
    column_steps: list[list[int]]


class Plan(NamedTuple):
    """A kernel with all its arguments but the arrays and the numbers."""

    kernel: Any
    items: int
    words: bytes

    def __call__(self, arrays: Sequence[Any], numbers: bytes = b"") -> None:
        """Only the `_block` and the `_offset` of each array count."""
        offsets = packed([x._offset for x in arrays])
        self.kernel(self.items, [x._block.buffer for x in arrays], self.words + offsets + numbers)
