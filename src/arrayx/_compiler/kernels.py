"""A group of steps as the words of `native/programs/kernel.c`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from arrayx._compiler.lowering import Ref, Shape, Step, Value
from arrayx._dtypes import ALL, DType, float64

if TYPE_CHECKING:
    from arrayx._compiler.fusion import Group

EACH_ELEMENT, EACH_ROW, WHOLE_TILE = range(3)
LOAD, TARGET, STORE, LOOP, CAST, SPREAD, FOLD = range(7)
_OPCODE, _EXTENT, _DTYPE, _OUT, _A, _B, _C, _DETAIL, _HELD = range(9)
CODES = {dtype: code for code, dtype in enumerate(ALL)}
_FOLDS = {"sum": 0, "mean": 0, "count_nonzero": 0, "max": 2, "any": 2, "min": 3, "all": 3}

_TILE_BYTES, _MOST_ROWS, _SHORT_ROW, _SMALL_TILE, _CACHE_LINE = 4096, 1024, 48, 256, 64


class Operand(NamedTuple):
    value: Value
    offset: int
    steps: Shape  # along each of the group's axes


class Tiling:
    """The group's axes, merged where every operand allows it, and cut into tiles of the last one and one other."""

    def __init__(self, group: Group, operands: list[Operand], partial: Shape | None, widest: int) -> None:
        """`partial` are the steps between the results of a total, which no tile may span."""
        columns = [operand.steps for operand in operands] + [partial or (0,) * len(group.lengths)]
        axes = [(length, *steps) for length, *steps in zip(group.lengths, *columns, strict=True)]
        if not (group.has_rows or any(columns[-1])):
            order = group.order
            axes = [axes[i] for i in sorted(range(len(axes)), key=lambda i: -(order[i] or math.inf))]
        merged: list[tuple[int, ...]] = []
        for place, axis in enumerate(axes):
            is_apart = not merged or (group.has_rows and place == len(axes) - 1)
            if not is_apart and all(
                outer == inner * axis[0] for outer, inner in zip(merged[-1][1:], axis[1:], strict=True)
            ):
                merged[-1] = (merged[-1][0] * axis[0], *axis[1:])
            else:
                merged.append(axis)
        unit = (1, *[0] * len(columns))
        *outer, self.col = merged or [unit]
        room, free = _TILE_BYTES // widest, [axis for axis in outer if not axis[-1]]
        across = [
            axis
            for axis in free
            if any(0 < abs(s) <= widest and abs(c) >= _CACHE_LINE for s, c in zip(axis[1:], self.col[1:], strict=True))
        ]
        self.row = (across or free or [unit])[-1]
        if self.row[0] * self.col[0] < _SMALL_TILE:
            self.row = max([self.row, *free], key=lambda axis: axis[0])
        least_rows = min(self.row[0], _CACHE_LINE // 2) if across else 1
        room *= 2 if across else 1
        self.cols = self.col[0] if group.has_rows else min(self.col[0], room // least_rows)
        self.rows = max(1, min(self.row[0], room // self.cols, _MOST_ROWS))
        # From the innermost outwards: each is a count, and the stride of each operand.
        self.grid = [_blocked(self.col, self.cols)]
        self.grid += [_blocked(axis, self.rows) if axis is self.row else axis for axis in reversed(outer)]
        self.row_dimension = 1 + next((i for i, axis in enumerate(reversed(outer)) if axis is self.row), len(outer))
        self.grid += [unit] * (self.row is unit)


def _blocked(axis: tuple[int, ...], block: int) -> tuple[int, ...]:
    return -(-axis[0] // block), *[step * block for step in axis[1:]]


def partial_dtype(step: Step) -> DType:
    return float64 if step.name in ("sum", "mean") else step.results[0].form.dtype


class Kernel:
    """The instructions for one group. If it ends in a total, `tiles` partial results are stored for each result."""

    def __init__(self, group: Group, partials: Value | None = None) -> None:
        self._group, self._operands, self._code = group, dict[Operand, int](), list[list[int]]()
        self._held: dict[tuple[object, DType, int], int] = {}  # the register of each thing, by dtype and extent
        self._own: set[int] = set()
        self._registers, self._cost, self._partials = 0, 0, partials
        steps, last = group.steps[::-1], group.steps[0]
        self.stored = [
            value for step in steps for value in step.results if step.kind in ("map", "fold") and self._leaves(value)
        ]
        refs = [(step, ref) for step in steps for ref in step.args if not self._is_inside(ref.value)]
        refs += [(value.step, value.whole) for value in self.stored if value.step] + (
            [(last, last.view)] if last.view else []
        )
        for step, ref in refs:
            self._operands.setdefault(self._operand(step, ref), len(self._operands))
        dtypes = [ref.dtype for step in steps for ref in step.args] + [
            v.form.dtype for step in steps for v in step.results
        ]
        dtypes += [ALL[code] for step in steps if step.loop for code in step.loop.dtypes[: 1 + step.loop.inputs]]
        self._widest = max(4, *[dtype.itemsize for dtype in dtypes])
        kept = [math.prod(group.lengths[i + 1 : last.kept]) for i in range(last.kept)]
        apart = (*kept, *[0] * (len(group.lengths) - last.kept)) if partials else None
        self._tiling = Tiling(group, list(self._operands), apart, self._widest)
        self.tiles = math.prod(axis[0] for axis in self._tiling.grid if not axis[-1])
        for step in steps:
            self._emit(step)

    def _is_inside(self, value: Value) -> bool:
        return value.step is not None and value.step.group is self._group

    def _leaves(self, value: Value) -> bool:
        return value.is_kept or any(user.group is not self._group for user, _ in value.uses)

    def _operand(self, step: Step, ref: Ref) -> Operand:
        if step.kind == "fold" and ref.value.step is step:
            return Operand(ref.value, 0, (*ref.steps_over(ref.shape), 0))
        return Operand(ref.value, ref.offset, ref.steps_over(step.domain) + (0,) * step.by_row)

    def _add(self, opcode: int, extent: int, dtype: DType, *inputs: int, detail: int = 0, held: int = 0) -> int:
        self._code.append([opcode, extent, CODES[dtype], self._registers, *(*inputs, -1, -1)[:3], detail, held])
        self._cost += dtype.itemsize * (extent == EACH_ELEMENT)
        self._registers += 1
        return self._registers - 1

    def _natural_extent(self, step: Step, ref: Ref) -> int:
        if self._is_inside(ref.value):
            maker = ref.value.step
            return EACH_ROW if maker and (maker.by_row or maker.kind == "fold") else EACH_ELEMENT
        place, tiling = 1 + self._operands[self._operand(step, ref)], self._tiling
        return EACH_ELEMENT if tiling.col[place] else EACH_ROW if tiling.row[place] and tiling.rows > 1 else WHOLE_TILE

    def _fetch(self, step: Step, ref: Ref, dtype: DType, extent: int) -> int:
        """Return a register that holds an argument."""
        is_inside = self._is_inside(ref.value)
        thing = ref.value if is_inside else (self._operand(step, ref), ref.dtype)
        if (thing, dtype, extent) not in self._held:
            if is_inside and extent != self._natural_extent(step, ref):
                register = self._add(SPREAD, extent, dtype, self._fetch(step, ref, dtype, EACH_ROW))
            elif dtype is not ref.dtype:
                register = self._add(
                    CAST, extent, dtype, self._fetch(step, ref, ref.dtype, extent), detail=CODES[ref.dtype]
                )
            else:
                place = self._operands[self._operand(step, ref)]
                repeats = extent != WHOLE_TILE and not self._tiling.grid[self._tiling.row_dimension][1 + place]
                repeats &= not (self._tiling.grid[0][0] > 1 and self._tiling.col[1 + place])
                register = self._add(LOAD, extent, dtype, place, held=repeats)
                self._own |= {register} if repeats else set()
            self._held[thing, dtype, extent] = register
        return self._held[thing, dtype, extent]

    def _store(self, register: int, extent: int, dtype: DType, place: int) -> None:
        latest, how = self._code[-1], [extent, CODES[dtype], register, place, -1, -1, 0, 0]
        if latest[_OUT] == register and latest[_OPCODE] >= LOOP:
            self._code.insert(-1, [TARGET, *how])
        self._code.append([STORE, *how])
        self._cost += dtype.itemsize * (extent == EACH_ELEMENT)

    def _loop(self, step: Step, extent: int) -> tuple[int, DType]:
        assert step.loop is not None
        loop, inputs, held = step.loop, [], 0
        for k, ref in enumerate(step.args, 1):
            natural = self._natural_extent(step, ref)
            is_worth_it = natural == WHOLE_TILE or (natural > extent and self._tiling.cols >= _SHORT_ROW)
            held = held or (k if k < 3 and loop.addresses[k] and is_worth_it else 0)
            inputs.append(self._fetch(step, ref, ALL[loop.dtypes[k]], natural if held == k else extent))
        self._cost += loop.cost * (extent == EACH_ELEMENT)
        dtype = ALL[loop.dtypes[0]]
        return self._add(LOOP, extent, dtype, *inputs, detail=loop.addresses[held], held=held), dtype

    def _emit(self, step: Step) -> None:
        extent, source = EACH_ROW if step.by_row else EACH_ELEMENT, step.args[0]
        if step.view is not None:
            register = self._fetch(step, source, step.view.dtype, extent)
            self._store(register, extent, step.view.dtype, len(self._operands) + 1)
            return
        (value,) = step.results
        dtype = value.form.dtype
        if step.kind != "map":
            extent, dtype = (EACH_ROW, dtype) if step.kind == "fold" else (WHOLE_TILE, partial_dtype(step))
            count = self._group.lengths[-1] if step.name == "mean" and step.kind == "fold" else 1
            lines = self._fetch(step, source, source.dtype, EACH_ELEMENT)
            register = self._add(FOLD, extent, dtype, lines, CODES[source.dtype], count, detail=_FOLDS[step.name])
            self._cost += 2 * source.dtype.itemsize
        elif step.loop is None:
            register = self._fetch(step, source, dtype, extent)
        else:
            register, computed = self._loop(step, extent)
            register = (
                register if computed is dtype else self._add(CAST, extent, dtype, register, detail=CODES[computed])
            )
        self._held[value, dtype, extent] = register
        if step.kind == "total":
            self._store(register, extent, dtype, len(self._operands))
        elif self._leaves(value):
            self._store(register, extent, dtype, self._operands[self._operand(step, value.whole)])

    def _allocate_registers(self) -> int:
        """Renumber the registers, so that one is used again after its last read. Returns how many there are."""
        inputs = {LOAD: (), TARGET: (), STORE: (_OUT,), LOOP: (_A, _B, _C), CAST: (_A,), SPREAD: (_A,), FOLD: (_A,)}
        last_reads = {words[i]: at for at, words in enumerate(self._code) for i in inputs[words[_OPCODE]]}
        places: dict[int, int] = {-1: -1}
        free: list[int] = []
        count = 0
        for at, words in enumerate(self._code):
            if words[_OUT] not in places:
                is_new = words[_OUT] in self._own or not free
                places[words[_OUT]], count = count if is_new else free.pop(), count + is_new
            read = {words[i] for i in inputs[words[_OPCODE]]}
            free += [places[each] for each in read if each >= 0 and last_reads[each] == at and each not in self._own]
            for i in {_OUT, *inputs[words[_OPCODE]]}:
                words[i] = places[words[i]]
        return count

    def words(self, target: int) -> list[int]:
        """`target` is the slot that the last step writes to, if it is a write."""
        tiling, last, registers = self._tiling, self._group.steps[0], self._allocate_registers()
        elements = tiling.rows * tiling.cols
        words = [tiling.row[0], tiling.col[0], tiling.rows, tiling.cols, len(tiling.grid), tiling.row_dimension, 0]
        words += [len(self._operands) + 2, len(self._code), registers]
        words += [(elements * self._widest + 63) // 64 * 64 + _CACHE_LINE, elements * self._cost + 40 * len(self._code)]
        words += [axis[0] for axis in tiling.grid]
        for place, (value, offset, _) in enumerate(self._operands, 1):
            words += [value.slot, offset, tiling.row[place], tiling.col[place], *[axis[place] for axis in tiling.grid]]
        # Two more operands: the partial results, and the target, which may be a copy of what the same view reads.
        size, strides = partial_dtype(last).itemsize if self._partials else 0, []
        between = size * math.prod(self._group.lengths[: last.kept])
        for axis in tiling.grid:
            strides.append(axis[-1] * size or between)
            between *= 1 if axis[-1] else axis[0]
        words += [self._partials.slot if self._partials else 0, 0, 0, 0, *strides]
        place = 1 + self._operands[self._operand(last, last.view)] if last.view else 0
        words += [target, last.view.offset if last.view else 0, tiling.row[place], tiling.col[place]]
        words += [axis[place] for axis in tiling.grid]
        return words + [word for instruction in self._code for word in instruction]
