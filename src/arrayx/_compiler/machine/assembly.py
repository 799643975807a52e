"""A program whose kernels are machine code."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._compiler.machine.builder import current_emitter
from arrayx._compiler.machine.cells import Launch, Writes, without_joins
from arrayx._compiler.machine.kernels import Kernel
from arrayx._compiler.nests import Fused
from arrayx._compiler.steps import Step, Value, bits_of
from arrayx._compiler.tiles import assembly
from arrayx._dispatch.levels import plan_row
from arrayx._table import PLAIN_FOLDS, ROWS
from arrayx._table.codes import Next
from arrayx.devices import META

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.fusion import Group
    from arrayx._compiler.machine.routines import Routine
    from arrayx._compiler.placement import Runner
    from arrayx._loops.target import Target
    from arrayx.devices import Device


class MachineAssembler(assembly.Assembler):
    def __init__(self, *args: Any) -> None:
        self.routines: list[Routine] = []  # which must live as long as the words
        self._writes: Writes | None = None  # kernels that are not in the code yet, as more may join them
        self._kernels: dict[Any, Kernel] = {}
        self._emitter = current_emitter()
        super().__init__(*args)

    @staticmethod
    def target_for(device: Device) -> Target:
        return assembly.TARGET._replace(is_generated=True, most_steps=4096)

    def finish(self, results: list[Value]) -> Runner:
        runner = super().finish(results)
        vars(runner)["routines"] = self.routines
        return runner

    def _kernel(self, launch: Launch) -> Kernel:
        assert self._emitter is not None
        nest, firsts = launch.nest, dict[int, int]()
        arrays = tuple([(firsts.setdefault(slot, len(firsts)), offset) for slot, offset in launch.arrays])
        formula = tuple([(name, dtype.name, args, axes) for name, dtype, args, axes in nest.ops])
        key = formula, nest.shape, nest.order, nest.has_rows, tuple(nest.strides), arrays, *map(bits_of, launch.numbers)
        if (kernel := self._kernels.get(key)) is None:
            kernel = self._kernels[key] = Kernel(self._emitter, nest, arrays, launch.numbers)
            self.routines.append(kernel.routine)
        return kernel

    def _launch(self, launch: Launch, kernel: Kernel | None = None, totals: Sequence[Value] = ()) -> None:
        slots = [*[slot for slot, _ in launch.arrays], *[value.slot for value in totals]]
        words = (kernel or self._kernel(launch)).words(slots)
        self.code += [Next.GENERATED, len(words), *words]

    def _flush(self) -> None:
        writes, self._writes = self._writes, None
        for launch in writes.launches() if writes else ():
            self._launch(launch)
        super()._flush()

    def _fuse(self, group: Group, last: Step, donor: Value | None) -> None:
        fused = Fused(group)
        target = self._target_of(last, group) if last.view else 0
        if self._writes is None or self._writes.slot != target:
            self._flush()
        self._house(fused.stored, last, donor)
        launch = Launch(fused.nest, fused.slots(target), [value.uniform for value in fused.numbers])
        if last.kind == "total":
            self._total(launch, last.results[0])
            return
        view, most_ops = last.view or last.results[0].whole, group.target.most_steps
        if self._writes is None or not self._writes.take(launch, view, most_ops):
            self._flush()
            self._writes = Writes(target if last.view else view.value.slot, view.value.whole)
            if not self._writes.take(launch, view, most_ops):
                self._writes = None
                for each in without_joins(launch):
                    self._launch(each)

    def _total(self, launch: Launch, result: Value) -> None:
        """Partials are folded by the core, unless one tile gave them all, and then finished by another kernel."""
        kernel, device = self._kernel(launch), result.device
        tiles, shape = kernel.partial_shape[0], result.form.shape
        forms = [ops.empty((tiles, *shape), dtype=each.dtype, device=META) for each in kernel.partials]
        partials = totals = [Value(form, device) for form in forms]
        calls = [_folding(each.fold, value) for each, value in zip(kernel.partials, partials, strict=True) if tiles > 1]
        if calls:
            totals = [Value(plan_row(row, (args[0].value.form, *args[1:])), device) for row, args in calls]
        finish = kernel.finish([value.form.dtype for value in totals]) if totals else None
        outputs = partials if calls or finish else [result]
        for value in outputs:
            self._allocate(value)
        self._launch(launch, kernel, outputs)
        for (row, args), total in zip(calls, totals, strict=False):
            self._call(row, args, [total if finish else result])
        if finish:
            self._allocate(result)
            self._launch(Launch(finish[0], [(value.slot, 0) for value in (*totals, result)], finish[1]))
        for value in dict.fromkeys((*partials, *totals)):
            if value.slot >= 0:
                self._free(self._occupants.pop(value.slot))


def _folding(fold: str, partials: Value) -> tuple[str, tuple[Any, ...]]:
    """Return the row that folds the first axis, and its arguments."""
    row = PLAIN_FOLDS[fold]
    return row, (partials.whole, 0, *[None] * (len(ROWS[row].params) - 3), False)


def cpu_assembler() -> type[assembly.Assembler]:
    return assembly.Assembler if current_emitter() is None else MachineAssembler
