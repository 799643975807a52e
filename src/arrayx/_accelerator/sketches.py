"""A computation over one grid, and its division into work for a device."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._accelerator import expressions
from arrayx._accelerator.driver import packed
from arrayx._accelerator.generator import FOLDS, Access, Op, Recipe, generate
from arrayx._accelerator.memory import Shape, in_memory_order, merged
from arrayx._accelerator.types import looped_as

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._dtypes import DType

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


class Sketch:
    """The values of a kernel, each known by its number. Its arrays and numbers come later, in the same order."""

    def __init__(self, shape: Shape, folded: Sequence[int] | None = None) -> None:
        """`folded` are the axes that its reductions run over."""
        self.shape, self.folded = shape, folded
        self.ops: list[Op] = []
        self.strides: list[Shape] = []
        self._itemsizes: list[int] = []
        self._numbers = 0

    def add(self, name: str, dtype: DType, *args: int) -> int:
        self.ops.append(Op(name, dtype, args))
        return len(self.ops) - 1

    def _array(self, dtype: DType, strides: Shape) -> int:
        self.strides.append(strides)
        self._itemsizes.append(dtype.itemsize)
        return len(self.strides) - 1

    def read(self, dtype: DType, strides: Shape) -> int:
        return self.add("read", dtype, self._array(dtype, strides))

    def store(self, value: int, dtype: DType, strides: Shape) -> None:
        self.add("store", dtype, self.cast(value, dtype), self._array(dtype, strides))

    def number(self, dtype: DType) -> int:
        self._numbers += 1
        return self.add("number", looped_as(dtype), self._numbers - 1)

    def cast(self, value: int, dtype: DType) -> int:
        return value if self.ops[value].dtype is dtype else self.add("cast", dtype, value)

    def apply(self, name: str, common: DType, *operands: int) -> int:
        """Add an elementwise row on operands that promote to `common`."""
        dtype = common if expressions.takes_bits(name, common) else looped_as(common)
        value = self.add(name, expressions.result_of(name, dtype), *[self.cast(each, dtype) for each in operands])
        return self.cast(value, expressions.result_of(name, common))

    def _lanes(self, tuning: Tuning, width: int) -> int:
        dtypes = [looped_as(op.dtype) for op in self.ops if op.name != "place"]
        is_scalar = any(dtype.kind == "c" for dtype in dtypes) or any(op.name.startswith("arg") for op in self.ops)
        lanes = 1 if is_scalar else min(16, tuning.vector_bytes // max(dtype.itemsize for dtype in dtypes))
        return lanes if 1 < lanes <= width and lanes == power_of_two(lanes) else 1

    def _grid(self, tuning: Tuning, parts: int = 1) -> _Grid:
        axes, folded = range(len(self.shape)), self.folded
        # Neighbours follow the array with the most elements, and of those the last, which a store is.
        leader = max(
            reversed(self.strides), key=lambda each: math.prod(n for n, s in zip(self.shape, each, strict=True) if s)
        )
        across = list(axes if folded is None else folded)
        if not any(op.name.startswith("arg") for op in self.ops):
            across = in_memory_order(leader, across)
        strides = [*self.strides, leader]
        rows, row_steps = merged(self.shape, strides, in_memory_order(leader, [i for i in axes if i not in across]))
        columns, column_steps = merged(self.shape, strides, across)
        is_interleaved = are_interleaved(row_steps.pop()[-1], column_steps.pop()[-1])
        width = columns[-1]
        lanes = 1 if is_interleaved else self._lanes(tuning, width)
        columns[-1] = -(-width // lanes)
        blocks = math.prod(columns)
        teams = teams_for(tuning, math.prod(rows), blocks, is_interleaved)._replace(parts=parts)
        geometry = [(columns, column_steps)] if folded is None else [(rows, row_steps), (columns, column_steps)]
        words = [word for lengths, steps in geometry for each in (lengths, *steps) for word in each]
        return _Grid(
            teams, lanes, blocks, [*teams, blocks, -(-blocks // parts), width, *words], len(rows), column_steps
        )

    def parts(self, tuning: Tuning) -> int:
        """Return into how many parts the rows are best cut, if their one reduction is all that follows."""
        teams, _, blocks, *_ = self._grid(tuning)
        share = blocks * teams.lines // (8 * tuning.units * tuning.team)  # which would keep every unit busy
        return -(-blocks // (min(_MOST_TURNS, max(_FEWEST_TURNS, share)) * teams.members))

    def plan(self, driver: Driver, parts: int = 1) -> Plan:
        grid = self._grid(driver.tuning, parts)
        accesses = tuple(map(_access, grid.column_steps, self._itemsizes))
        is_folding = any(op.name in FOLDS for op in self.ops)
        is_huge = max(grid.blocks, grid.teams.lines) >= 2**32
        ranks = grid.row_rank * is_folding, len(grid.column_steps[0])
        recipe = Recipe(tuple(self.ops), accesses, *ranks, grid.lanes, is_huge)
        kernel = _generated(driver, driver.tuning, recipe, len(grid.words) + len(self.strides) + 2 * self._numbers)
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
