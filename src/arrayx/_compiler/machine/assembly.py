"""A program whose kernels are machine code."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._compiler.machine.builder import current_emitter
from arrayx._compiler.machine.kernels import Kernel
from arrayx._compiler.nests import Fused
from arrayx._compiler.steps import Step, Value
from arrayx._compiler.tiles import assembly
from arrayx._dispatch.levels import plan_row
from arrayx._dtypes import float32, uint16
from arrayx._loops.rows import looped_as
from arrayx._table import PLAIN_FOLDS, ROWS
from arrayx._table.codes import Next
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.fusion import Group
    from arrayx._compiler.machine.routines import Routine
    from arrayx._compiler.placement import Runner
    from arrayx._loops.nest import Nest
    from arrayx._loops.target import Target
    from arrayx.devices import Device


def _number_in(value: Value) -> Any:
    """Return a number as its loop reads it."""
    assert value.number is not None
    x = ops.cast(ops.full((), value.number[0], dtype=value.number[1], device=value.device), value.form.dtype)
    return ops.item(ops.bitcast(x, uint16) if looped_as(x.dtype) is float32 and x.dtype is not float32 else x)


class MachineAssembler(assembly.Assembler):
    def __init__(self, *args: Any) -> None:
        self.routines: list[Routine] = []  # which must live as long as the words
        super().__init__(*args)

    @staticmethod
    def target_for(device: Device) -> Target:
        return assembly.TARGET._replace(is_generated=True)

    def finish(self, results: list[Value]) -> Runner:
        runner = super().finish(results)
        vars(runner)["routines"] = self.routines
        return runner

    def _kernel(self, nest: Nest, arrays: Sequence[tuple[int, int]], numbers: Sequence[complex]) -> Kernel:
        emitter = current_emitter()
        assert emitter is not None
        kernel = Kernel(emitter, nest, arrays, numbers)
        self.routines.append(kernel.routine)
        return kernel

    def _launch(self, kernel: Kernel, slots: Sequence[int]) -> None:
        words = kernel.words(slots)
        self.code += [Next.GENERATED, len(words), *words]

    def _fuse(self, group: Group, last: Step, donor: Value | None) -> None:
        fused = Fused(group)
        target = self._target_of(last, group) if last.view else 0
        self._flush()
        self._house(fused.stored, last, donor)
        arrays = fused.slots(target)
        kernel = self._kernel(fused.nest, arrays, list(map(_number_in, fused.numbers)))
        device = last.args[0].value.device
        outputs = [Value(ops.empty(kernel.partial_shape, dtype=p.dtype, device=META), device) for p in kernel.partials]
        for value in (outputs := outputs or last.results * (last.kind == "total")):
            self._allocate(value)
        self._launch(kernel, [*[slot for slot, _ in arrays], *[value.slot for value in outputs]])
        if kernel.partials:
            self._join_partials(kernel, outputs, last.results[0])

    def _join_partials(self, kernel: Kernel, partials: list[Value], result: Value) -> None:
        calls = list[tuple[str, Any, Value]]()
        for value, (fold, _) in zip(partials, kernel.partials, strict=True):
            row, form = PLAIN_FOLDS[fold], ops.reshape(value.form, (-1, *result.form.shape))
            view = value.whole._replace(shape=form.shape, strides=form._strides)
            options = 0, *[None] * (len(ROWS[row].params) - 3), False
            calls.append((row, (view, *options), Value(plan_row(row, (form, *options)), result.device)))
        totals = [total for _, _, total in calls]
        finish = kernel.finish([value.form.dtype for value in totals])
        for row, args, total in calls:
            self._call(row, args, [total if finish else result])
        if finish:
            self._allocate(result)
            slots = [value.slot for value in (*totals, result)]
            self._launch(self._kernel(finish[0], [(slot, 0) for slot in slots], finish[1]), slots)
        for value in partials + totals * bool(finish):
            self.code += [Next.FREE, value.slot]


def cpu_assembler() -> type[assembly.Assembler]:
    return assembly.Assembler if current_emitter() is None else MachineAssembler
