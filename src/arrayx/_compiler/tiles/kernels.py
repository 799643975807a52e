"""A group of steps as the words of `native/programs/words.h`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from arrayx import ops
from arrayx._compiler.lowering import Ref, Step, Value
from arrayx._compiler.tiles.instructions import (
    CAST,
    EACH_COLUMN,
    EACH_ELEMENT,
    EACH_ROW,
    FOLD,
    LINK,
    LOAD,
    LOOP,
    OPCODE,
    OUT,
    SPREAD,
    STORE,
    TARGET,
    WHOLE_TILE,
    allocate_registers,
)
from arrayx._compiler.tiles.tiling import CACHE_LINE, Cut, Operand, Tiling
from arrayx._dtypes import ALL, CODES, DType, float32, float64
from arrayx.devices import META

if TYPE_CHECKING:
    from arrayx._compiler.fusion import Group

_FOLDS = {"sum": 0, "mean": 0, "count_nonzero": 0, "max": 2, "any": 2, "min": 3, "all": 3, "argmax": 4, "argmin": 5}
_SHORT_ROW, _PAGE = 48, 4096


def _register_bytes(needed: int) -> int:
    """A load waits for an earlier store a little behind it in another page, so large registers share their offset."""
    unit = _PAGE if needed > _PAGE // 2 else CACHE_LINE
    return -(-needed // unit) * unit


def _partial_dtype(step: Step) -> DType:
    return float64 if step.name in ("sum", "mean") else step.results[0].form.dtype


class Kernel:
    """The instructions for one group. If that ends in a total, they store `partials`, one from each tile."""

    def __init__(self, group: Group) -> None:
        self._group, self._operands, self._code = group, dict[Operand, int](), list[list[int]]()
        self._held: dict[tuple[object, str, int], int] = {}  # the register of each thing, by dtype and extent
        self._own: set[int] = set()
        self._registers, self._cost = 0, 0
        steps, last = group.steps[::-1], group.steps[0]
        self.stored = [
            value for step in steps for value in step.results if step.kind in ("map", "fold") and self._leaves(value)
        ]
        self._inside = {value for step in steps for value in step.results}
        self._places: dict[tuple[int, int], int] = {}  # of the operands, by the `id` of a step and a view
        refs = [(step, ref) for step in steps for ref in step.args if ref.value not in self._inside]
        refs += [(value.step, value.whole) for value in self.stored if value.step]
        for step, ref in [*refs, (last, last.view)] if last.view else refs:
            self._places[id(step), id(ref)] = self._operands.setdefault(self._operand(step, ref), len(self._operands))
        loops = {step.loop for step in steps if step.loop}
        sizes = [ALL[code].itemsize for loop in loops for code in loop.dtypes[: 1 + loop.inputs]]
        sizes += [ref.dtype.itemsize for _, ref in refs] + [value.whole.dtype.itemsize for value in self._inside]
        self._widest = max(4, *sizes)
        kept = [1 if is_folded else length for length, is_folded in zip(group.lengths, last.folded, strict=False)]
        apart = tuple([math.prod(kept[i + 1 :]) * (not is_folded) for i, is_folded in enumerate(last.folded)])
        self._tiling = Tiling(group, list(self._operands), apart if last.kind == "total" else None, self._widest)
        self.partials, self.divisor = None, 1
        if last.kind == "total" and last.name == "mean" and last.args[0].dtype is float64:
            terms = self._tiling.rows * (self._tiling.cols if last.folded[-1] else 1)
            self.divisor = 1 << terms.bit_length()  # of the partials: exact, and enough to keep each in range
        if last.kind == "total":
            shape = math.prod(axis[0] for axis in self._tiling.grid if not axis[-1]), last.results[0].form.size
            self.partials = Value(ops.empty(shape, dtype=_partial_dtype(last), device=META), last.results[0].device)
        for step in steps:
            self._emit(step)

    @property
    def cost(self) -> int:
        return math.prod(self._group.lengths) * self._cost

    def reads(self) -> set[Value]:
        return {ref.value for step in self._group.steps for ref in step.args if ref.value not in self._inside}

    def cut(self) -> Cut | None:
        tiling, group = self._tiling, self._group
        dimension = len(tiling.merged) - 1
        if not group.lengths or group.steps[0].by_row or (group.has_rows and not dimension):
            return None
        block = tiling.cols if not dimension else tiling.rows if dimension == tiling.row_dimension else 1
        return Cut(tiling.axes[0], dimension, tiling.merged[0][0] // group.lengths[tiling.axes[0]], block)

    def _leaves(self, value: Value) -> bool:
        return value.is_kept or any(user.group is not self._group for user, _ in value.uses)

    def _operand(self, step: Step, ref: Ref) -> Operand:
        if step.kind == "fold" and ref.value.step is step:
            return Operand(ref.value, 0, (*ref.steps_over(ref.shape), 0))
        return Operand(ref.value, ref.offset, ref.steps_over(step.domain) + (0,) * step.by_row)

    def _add(self, opcode: int, extent: int, dtype: DType, *inputs: int, detail: int = 0, held: int = 0) -> int:
        self._code.append([opcode, extent, CODES[dtype.name], self._registers, *(*inputs, -1, -1)[:3], detail, held])
        self._cost += dtype.itemsize * (extent == EACH_ELEMENT)
        self._registers += 1
        return self._registers - 1

    def _natural_extent(self, step: Step, ref: Ref) -> int:
        if ref.value in self._inside:
            maker = ref.value.step
            return EACH_ROW if maker and (maker.by_row or maker.kind == "fold") else EACH_ELEMENT
        place, tiling = 1 + self._places[id(step), id(ref)], self._tiling
        return EACH_ELEMENT if tiling.col[place] else EACH_ROW if tiling.row[place] and tiling.rows > 1 else WHOLE_TILE

    def _fetch(self, step: Step, ref: Ref, dtype: DType, extent: int) -> int:
        """Return a register that holds an argument."""
        is_inside = ref.value in self._inside
        thing = ref.value if is_inside else (self._places[id(step), id(ref)], ref.dtype.name)
        if (key := (thing, dtype.name, extent)) not in self._held:
            if is_inside and extent != self._natural_extent(step, ref):
                register = self._add(SPREAD, extent, dtype, self._fetch(step, ref, dtype, EACH_ROW))
            elif dtype is not ref.dtype:
                register = self._add(
                    CAST, extent, dtype, self._fetch(step, ref, ref.dtype, extent), detail=CODES[ref.dtype.name]
                )
            else:
                place = self._places[id(step), id(ref)]
                repeats = extent != WHOLE_TILE and not self._tiling.grid[self._tiling.row_dimension][1 + place]
                repeats &= not (self._tiling.grid[0][0] > 1 and self._tiling.col[1 + place])
                register = self._add(LOAD, extent, dtype, place, held=repeats)
                self._own |= {register} if repeats else set()
            self._held[key] = register
        return self._held[key]

    def _store(self, register: int, extent: int, dtype: DType, place: int) -> None:
        if self._code[-1][OUT] == register and self._code[-1][OPCODE] >= LOOP:
            self._code.insert(-1, [TARGET, extent, CODES[dtype.name], 0, place, -1, -1, 0, 0])
        self._code.append([STORE, extent, CODES[dtype.name], register, place, -1, -1, 0, 0])
        self._cost += dtype.itemsize * (extent == EACH_ELEMENT)

    def _loop(self, step: Step, extent: int) -> tuple[int, DType]:
        assert step.loop is not None
        loop, inputs, held = step.loop, [], 0
        is_link = loop.link >= 0 and extent == EACH_ELEMENT
        for k, ref in enumerate(step.args, 1):
            natural = self._natural_extent(step, ref)
            is_single = natural == WHOLE_TILE or (natural > extent and self._tiling.cols >= _SHORT_ROW)
            is_single = is_single and (is_link or (not held and k < 3 and loop.addresses[k] != 0))
            held |= is_single * (1 << k if is_link else k)
            inputs.append(self._fetch(step, ref, ALL[loop.dtypes[k]], natural if is_single else extent))
        self._cost += loop.cost * (extent == EACH_ELEMENT)
        opcode, detail = (LINK, loop.link) if is_link else (LOOP, loop.addresses[held])
        return self._add(opcode, extent, dtype := ALL[loop.dtypes[0]], *inputs, detail=detail, held=held), dtype

    def _copied(self, step: Step, dtype: DType, extent: int) -> int:
        """Return a register with the step's one argument. A chain spreads one number without reading memory."""
        (source,) = step.args
        if dtype in (float32, float64) and extent == EACH_ELEMENT and self._natural_extent(step, source) == WHOLE_TILE:
            return self._add(LINK, extent, dtype, self._fetch(step, source, dtype, WHOLE_TILE), held=1 << 1)
        return self._fetch(step, source, dtype, extent)

    def _emit(self, step: Step) -> None:
        extent, source = EACH_ROW if step.by_row else EACH_ELEMENT, step.args[0]
        if step.view is not None:
            register = self._copied(step, step.view.dtype, extent)
            self._store(register, extent, step.view.dtype, len(self._operands) + 1)
            return
        (value,) = step.results
        dtype = value.form.dtype
        if step.kind != "map":
            partial = WHOLE_TILE if step.folded[-1] else EACH_COLUMN
            extent, dtype = (EACH_ROW, dtype) if step.kind == "fold" else (partial, _partial_dtype(step))
            count = self._group.lengths[-1] if step.name == "mean" and step.kind == "fold" else 1
            count = self.divisor if step.kind == "total" else count
            lines = self._fetch(step, source, source.dtype, EACH_ELEMENT)
            register = self._add(FOLD, extent, dtype, lines, CODES[source.dtype.name], count, detail=_FOLDS[step.name])
            self._cost += 2 * source.dtype.itemsize
        elif step.loop is None:
            register = self._copied(step, dtype, extent)
        else:
            register, computed = self._loop(step, extent)
            register = (
                register if computed is dtype else self._add(CAST, extent, dtype, register, detail=CODES[computed.name])
            )
        self._held[value, dtype.name, extent] = register
        if step.kind == "total":
            self._store(register, extent, dtype, len(self._operands))
        elif (id(step), id(value.whole)) in self._places:
            self._store(register, extent, dtype, self._places[id(step), id(value.whole)])

    def words(self, target: int) -> list[int]:
        """`target` is the slot that the last step writes to, if it is a write."""
        tiling, last, registers = self._tiling, self._group.steps[0], allocate_registers(self._code, self._own)
        elements = tiling.rows * tiling.cols
        needed = max(elements * self._widest, 8 * tiling.cols * bool(tiling.col[-1]))
        words = [tiling.row[0], tiling.col[0], tiling.rows, tiling.cols, len(tiling.grid), tiling.row_dimension]
        words += [len(self._operands) + 2, len(self._code), registers]
        words += [_register_bytes(needed), elements * self._cost + 40 * len(self._code)]
        words += [axis[0] for axis in tiling.grid]
        for place, (value, offset, _) in enumerate(self._operands, 1):
            words += [value.slot, offset, tiling.row[place], tiling.col[place], *[axis[place] for axis in tiling.grid]]
        # Two more operands: the partial results, and the target, which may be a copy of what the same view reads.
        size, strides = _partial_dtype(last).itemsize if self.partials else 0, []
        between = size * last.results[0].form.size if size else 0
        for axis in tiling.grid:
            strides.append(axis[-1] * size or between)
            between *= 1 if axis[-1] else axis[0]
        words += [self.partials.slot if self.partials else 0, 0, 0, size, *strides]
        place = 1 + self._places[id(last), id(last.view)] if last.view else 0
        words += [target, last.view.offset if last.view else 0, tiling.row[place], tiling.col[place]]
        words += [axis[place] for axis in tiling.grid]
        return words + [word for instruction in self._code for word in instruction]
