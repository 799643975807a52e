"""Running a procedure, as an operation that goes down through the levels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._control.bodies import TRACKED
from arrayx._control.operations import Operation
from arrayx._dispatch.modes import apart_from_modes
from arrayx._graph import control
from arrayx._graph.hosts import Unrolled
from arrayx._observer.frames import users_line
from arrayx._procedures.statements import walk
from arrayx._procedures.writer import may_fail

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array
    from arrayx._control.operations import Arrays, Pullback
    from arrayx._procedures.statements import Procedure
    from arrayx._transforms.batch import Batch
    from arrayx._transforms.reverse import Reverse
    from arrayx.devices import Device


class Run(Operation):
    """Its operands are the procedure's parameters. Its results are the written ones, and then what it yields."""

    __name__ = "perform"

    def __init__(self, procedure: Procedure, device: Device) -> None:
        self.procedure, self._device = procedure, device
        results = [*[procedure.block.params[place] for place in procedure.written], *procedure.outputs]
        self.forms = apart_from_modes(lambda: [ops.empty(y.shape or (), dtype=y.dtype, device="meta") for y in results])
        self.devices, self.sources, self.summed = [device] * len(results), [], len(procedure.block.params)
        self.can_fail = any(map(may_fail, walk(procedure.block)))

    def call(self, operands: tuple[Any, ...]) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return control.perform, (self.procedure, tuple(operands))

    def flow(self, marks: Sequence[int], is_batch: bool) -> list[int]:
        return [TRACKED * (any(marks) and (is_batch or y.dtype.kind in "fc")) for y in self.forms]

    def batched(self, level: Batch, operands: Arrays, marks: list[int]) -> Arrays:
        raise Unrolled("is under vmap", users_line())

    def pushed(self, operands: Arrays, tangents: Sequence[Array | None]) -> tuple[Arrays, Arrays]:
        raise Unrolled("is differentiated", users_line())

    def linearized(self, level: Reverse, operands: Arrays, marks: list[int]) -> tuple[Arrays, Arrays, Pullback]:
        raise Unrolled("is differentiated", users_line())
