"""A loop nest as the words of a fused kernel of `native/programs/words.h`."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._compiler.tiles.instructions import OPCODE, OUT, allocate_registers
from arrayx._compiler.tiles.tiling import CACHE_LINE, Cut, Tiling
from arrayx._dtypes import CODES, DType, as_dtype, float32, float64
from arrayx._ffi import new_form, plan_loop
from arrayx._table import ROWS
from arrayx._table.codes import Do, Extent, Fold

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._loops.nest import Nest, Op

_ELEMENT, _ROW, _TILE = Extent.EACH_ELEMENT, Extent.EACH_ROW, Extent.WHOLE_TILE
_SHORT_ROW, _PAGE = 48, 4096
_SOURCES = ("read", "number")


class _Routine(NamedTuple):
    """The core's loop for a row."""

    cost: int
    inputs: int
    link: int  # by which it can be part of a chain, or -1
    addresses: tuple[int, int, int]  # of the loop, and of those that take one element of the first or second input


@lru_cache(1024)
def routine_of(name: str, *operands: Any) -> _Routine:
    """An operand is a number, or else the name of a dtype and whether the elements differ."""
    forms = [new_form(as_dtype(x[0]), (1 + x[1],), (0,)) if type(x) is tuple else x for x in operands]
    planned = plan_loop(name, *forms)
    assert planned is not None
    routine = _Routine(*planned[1:])
    is_plain_factor = type(last := operands[-1]) in (int, float) and abs(last) >= 2**-14  # not zero in any precision
    return routine if routine.inputs < 3 or is_plain_factor else routine._replace(link=-1)


def _register_bytes(needed: int) -> int:
    """A load waits for an earlier store a little behind it in another page, so large registers share their offset."""
    unit = _PAGE if needed > _PAGE // 2 else CACHE_LINE
    return -(-needed // unit) * unit


def _is_by_loop(op: Op) -> bool:
    return op.axes is not None and ROWS[op.name].formula is not None


class Kernel:
    """The instructions for one nest. If that has a total, they store `partials`, one from each tile."""

    def __init__(self, nest: Nest, numbers: Sequence[complex]) -> None:
        self._nest, self._ops, self._code = nest, nest.ops, list[list[int]]()
        self._held: dict[tuple[int, int], int] = {}  # the register of each value, by extent
        self._own: set[int] = set()
        self._registers, self._cost = 0, 0
        self._routines = {
            place: self._routine_of(op, numbers)
            for place, op in enumerate(nest.ops)
            if op.axes is None and op.name not in (*_SOURCES, "cast", "store")
        }
        folds = [op for op in nest.ops if op.axes is not None]
        self._widest = max(4, 8 * any(map(_is_by_loop, folds)), *[op.dtype.itemsize for op in nest.ops])
        is_chain = not (nest.has_rows or folds) and all(routine.link >= 0 for routine in self._routines.values())
        self._tiling = tiling = Tiling(nest, self._widest, is_chain)
        self.partials: tuple[tuple[int, int], DType] | None = None  # their shape and their dtype
        self.divisor = 1  # of the partials of a mean: exact, and enough to keep each in range
        if (total := nest.total) and total.axes:
            if total.name == "mean" and total.dtype is float64:
                self.divisor = 1 << (tiling.rows * (1 if tiling.col[-1] else tiling.cols)).bit_length()
            is_wide = total.dtype is float32 and total.name not in ("max", "min")
            tiles = math.prod(axis[0] for axis in tiling.grid if not axis[-1])
            self.partials = (
                (tiles, math.prod(nest.shape) // nest.count(total.axes)),
                float64 if is_wide else total.dtype,
            )
        self._extents: list[int] = []  # over which each value varies
        self._is_loaded: list[bool] = []  # whether it comes from memory when it is needed, at any extent
        for place, op in enumerate(nest.ops):
            self._emit(place, op)

    @property
    def cost(self) -> int:
        return math.prod(self._nest.shape) * self._cost

    def cut(self) -> Cut | None:
        tiling, nest = self._tiling, self._nest
        dimension = len(tiling.merged) - 1
        if not nest.shape or (nest.has_rows and not (dimension and nest.strides[-1][-1])):
            return None
        block = tiling.cols if not dimension else tiling.rows if dimension == tiling.row_dimension else 1
        return Cut(tiling.axes[0], dimension, tiling.merged[0][0] // nest.shape[tiling.axes[0]], block)

    def _routine_of(self, op: Op, numbers: Sequence[complex]) -> _Routine:
        """The first operand, and the one after a condition, keep their dtypes even if they are numbers."""
        operands: list[Any] = []
        for k, arg in enumerate(op.args):
            given = self._ops[arg]
            if given.name == "number" and k > (op.name == "where"):
                operands.append(numbers[given.args[0]])
            else:
                source = self._ops[given.args[0]] if given.name == "cast" else given
                operands.append((given.dtype.name, source.name != "read" or any(self._nest.strides[source.args[0]])))
        return routine_of(op.name, *operands)

    def _add(self, opcode: int, extent: int, dtype: DType, *inputs: int, detail: int = 0, held: int = 0) -> int:
        self._code.append([opcode, extent, CODES[dtype.name], self._registers, *(*inputs, -1, -1)[:3], detail, held])
        self._cost += dtype.itemsize * (extent == _ELEMENT)
        self._registers += 1
        return self._registers - 1

    def _cast(self, register: int, extent: int, source: DType, dtype: DType) -> int:
        return register if source is dtype else self._add(Do.CAST, extent, dtype, register, detail=CODES[source.name])

    def _load(self, op: Op, extent: int) -> int:
        operand, grid = op.args[0] + len(self._nest.strides) * (op.name == "number"), self._tiling.grid
        repeats = extent != _TILE and not grid[self._tiling.row_dimension][1 + operand]
        repeats &= not (grid[0][0] > 1 and self._tiling.col[1 + operand])
        register = self._add(Do.LOAD, extent, op.dtype, operand, held=repeats)
        if repeats:
            self._own.add(register)
        return register

    def _fetch(self, value: int, extent: int) -> int:
        """Return a register that holds a value."""
        if (key := (value, extent)) not in self._held:
            op = self._ops[value]
            if not self._is_loaded[value]:
                self._held[key] = self._add(Do.SPREAD, extent, op.dtype, self._held[value, _ROW])
            elif op.name == "cast":
                (source,) = op.args
                self._held[key] = self._cast(self._fetch(source, extent), extent, self._ops[source].dtype, op.dtype)
            else:
                self._held[key] = self._load(op, extent)
        return self._held[key]

    def _store(self, register: int, extent: int, dtype: DType, operand: int) -> None:
        if self._code[-1][OUT] == register and self._code[-1][OPCODE] not in (Do.LOAD, Do.STORE):
            self._code.insert(-1, [Do.TARGET, extent, CODES[dtype.name], 0, operand, -1, -1, 0, 0])
        self._code.append([Do.STORE, extent, CODES[dtype.name], register, operand, -1, -1, 0, 0])
        self._cost += dtype.itemsize * (extent == _ELEMENT)

    def _loop(self, op: Op, routine: _Routine, extent: int) -> int:
        inputs, held = [], 0
        is_link = routine.link >= 0 and extent == _ELEMENT
        for k, arg in enumerate(op.args[: routine.inputs], 1):
            natural = self._extents[arg]
            is_single = natural == _TILE or (natural > extent and self._tiling.cols >= _SHORT_ROW)
            is_single = is_single and (is_link or (not held and k < 3 and routine.addresses[k] != 0))
            held |= is_single * (1 << k if is_link else k)
            inputs.append(self._fetch(arg, natural if is_single else extent))
        self._cost += routine.cost * (extent == _ELEMENT)
        opcode, detail = (Do.LINK, routine.link) if is_link else (Do.LOOP, routine.addresses[held])
        return self._add(opcode, extent, op.dtype, *inputs, detail=detail, held=held)

    def _fold(self, op: Op, extent: int, dtype: DType, divisor: int) -> int:
        lines, source = self._fetch(op.args[0], _ELEMENT), self._ops[op.args[0]].dtype
        self._cost += 2 * source.itemsize
        if not _is_by_loop(op):
            fold = Fold.SUM if op.name == "mean" else getattr(Fold, op.name.upper())
            return self._add(Do.FOLD, extent, dtype, lines, CODES[source.name], divisor, detail=fold)
        routine, wide = routine_of(op.name, *[(float64.name, True)] * 2), self._cast(lines, _ELEMENT, source, float64)
        self._cost += routine.cost
        total = self._add(
            Do.FOLD, extent, float64, wide, CODES[float64.name], routine.addresses[0], detail=Fold.BY_LOOP
        )
        return self._cast(total, extent, float64, dtype)

    def _emit(self, place: int, op: Op) -> None:
        nest, tiling = self._nest, self._tiling
        is_loaded = op.name in _SOURCES or (op.name == "cast" and self._ops[op.args[0]].name in _SOURCES)
        if op.name == "read":
            column = 1 + op.args[0]
            extent = _ELEMENT if tiling.col[column] else _ROW if tiling.row[column] and tiling.rows > 1 else _TILE
        elif is_loaded:
            extent = _TILE if op.name == "number" else self._extents[op.args[0]]
        elif op.axes is not None and self.partials and place == len(self._ops) - 1:
            extent, dtype = Extent.EACH_COLUMN if tiling.col[-1] else _TILE, self.partials[1]
            self._store(self._fold(op, extent, dtype, self.divisor), extent, dtype, len(nest.strides) + nest.numbers)
        elif op.axes is not None:
            extent = _ROW
            self._held[place, extent] = self._fold(op, extent, op.dtype, nest.shape[-1] if op.name == "mean" else 1)
        elif op.name == "store":
            value, operand = op.args
            extent = _ROW if nest.has_rows and not nest.strides[operand][-1] else _ELEMENT
            if op.dtype in (float32, float64) and extent == _ELEMENT and self._extents[value] == _TILE:
                register = self._add(Do.LINK, extent, op.dtype, self._fetch(value, _TILE), held=1 << 1)  # a fill
            else:
                register = self._fetch(value, extent)
            self._store(register, extent, op.dtype, operand)
        else:
            extent = _ROW if nest.has_rows and all(self._extents[arg] != _ELEMENT for arg in op.args) else _ELEMENT
            self._held[place, extent] = (
                self._cast(self._fetch(op.args[0], extent), extent, self._ops[op.args[0]].dtype, op.dtype)
                if op.name == "cast"
                else self._loop(op, self._routines[place], extent)
            )
        self._extents.append(extent)
        self._is_loaded.append(is_loaded)

    def words(self, operands: Sequence[tuple[int, int]]) -> list[int]:
        """The operands are a slot and an offset for each array, for each number, and for any partials."""
        tiling, registers = self._tiling, allocate_registers(self._code, self._own)
        elements = tiling.rows * tiling.cols
        needed = max(elements * self._widest, 8 * tiling.cols * bool(tiling.col[-1]))
        words = [tiling.row[0], tiling.col[0], tiling.rows, tiling.cols, len(tiling.grid), tiling.row_dimension]
        words += [len(operands), len(self._code), registers]
        words += [_register_bytes(needed), elements * self._cost + 40 * len(self._code)]
        words += [axis[0] for axis in tiling.grid]
        for column, operand in enumerate(operands[: len(tiling.col) - 2], 1):
            words += [*operand, tiling.row[column], tiling.col[column], *[axis[column] for axis in tiling.grid]]
        if self.partials:
            (_, results), dtype = self.partials
            words += [*operands[-1], 0, dtype.itemsize]
            between = dtype.itemsize * results
            for axis in tiling.grid:
                words.append(axis[-1] * dtype.itemsize or between)
                between *= 1 if axis[-1] else axis[0]
        return words + [word for instruction in self._code for word in instruction]
