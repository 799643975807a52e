"""Running a procedure, as an operation that goes down through the levels."""

from __future__ import annotations

from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._control.bodies import TRACKED
from arrayx._control.operations import Operation, chosen, split, spread
from arrayx._derivatives.activity import Activity, Shadowing, Variation
from arrayx._derivatives.batching import over_members
from arrayx._derivatives.constants import with_constant_zeros
from arrayx._derivatives.forward import with_tangents
from arrayx._derivatives.guards import guarded
from arrayx._derivatives.plain import plain
from arrayx._derivatives.reverse import Reversal
from arrayx._derivatives.stepping import Stepper
from arrayx._derivatives.tidying import tidied
from arrayx._dispatch.levels import is_differentiated
from arrayx._dispatch.modes import apart_from_modes
from arrayx._graph import control
from arrayx._graph.hosts import Unrolled
from arrayx._observer.frames import users_line
from arrayx._procedures.aliasing import Aliasing
from arrayx._procedures.statements import walk
from arrayx._procedures.writer import may_fail
from arrayx._rules.zeros import unused_for

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from arrayx._base.typing import Array
    from arrayx._control.operations import Arrays, Pullback
    from arrayx._procedures.statements import Procedure
    from arrayx._transforms.batch import Batch
    from arrayx._transforms.reverse import Reverse
    from arrayx.devices import Device


class Run(Operation):
    """Its operands are the procedure's parameters. Its results are the written ones, and then what it yields."""

    __name__ = "perform"
    skips_unused = True

    def __init__(self, procedure: Procedure, device: Device, is_derived: bool = False) -> None:
        self.procedure, self._device, self._is_derived = procedure, device, is_derived
        results = [*[procedure.block.params[place] for place in procedure.written], *procedure.outputs]
        self.forms = apart_from_modes(lambda: [ops.empty(y.shape or (), dtype=y.dtype, device="meta") for y in results])  # type: ignore[arg-type]
        self.devices, self.sources, self.summed = [device] * len(results), [], len(procedure.block.params)
        self.can_fail = any(map(may_fail, walk(procedure.block)))
        self._made: dict[tuple[Any, ...], Any] = {}

    def _once(self, make: Callable[..., Any], *args: Any) -> Any:
        if (key := (make.__name__, *args)) not in self._made:
            self._made[key] = apart_from_modes(make, *args)
        return self._made[key]

    @cached_property
    def _plain(self) -> Procedure:
        return plain(self.procedure, self._device)

    @cached_property
    def _performed(self) -> Procedure:
        return tidied(self.procedure, self._device) if self._is_derived else self.procedure

    def call(self, operands: tuple[Any, ...]) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return control.perform, (self._performed, tuple(operands))

    def _marks(self, marks: tuple[int, ...], is_batch: bool) -> Activity | Variation:
        block = self._plain.block
        return (
            Variation(block, marks, Aliasing(block).roots)
            if is_batch
            else Activity(block, marks, Shadowing(block).roots)
        )

    def flow(self, marks: Sequence[int], is_batch: bool) -> list[int]:
        found, block = self._once(self._marks, tuple(marks), is_batch), self._plain.block
        return [found(y) for y in (*[block.params[place] for place in self.procedure.written], *block.yields)]

    def _over_members(self, size: int, marks: tuple[int, ...], is_masked: bool) -> Run:
        return Run(over_members(self._plain, self._device, size, marks, is_masked), self._device, self._is_derived)

    def batched(self, level: Batch, operands: Arrays, marks: list[int]) -> Arrays:
        """A result that is the same for all members is that of one which runs."""
        varying, mask = self.flow(marks, True), level.mask
        if not level.size and not all(varying):
            raise Unrolled("is under a vmap with no members", users_line())
        stacked = tuple([int(mark or place in self.procedure.written) for place, mark in enumerate(marks)])
        given = [level.members_of(x) if now > was else x for x, was, now in zip(operands, marks, stacked, strict=True)]
        run = self._once(self._over_members, level.size, stacked, mask is not None)
        results = run(given if mask is None else [*given, mask])
        if all(varying):
            return results  # type: ignore[no-any-return]
        member = ops.zeros((), dtype="int64", device=self._device) if mask is None else ops.argmax(mask)
        return [y if mark else ops.gather(y, (member,), 0) for y, mark in zip(results, varying, strict=True)]

    def _differentiated(self, marks: tuple[int, ...], is_nested: bool, is_reverse: bool) -> Procedure:
        return self._plain if is_nested else with_constant_zeros(self._plain, self._device, marks, is_reverse)

    def _with_tangents(self, marks: tuple[int, ...], is_nested: bool) -> Run:
        procedure = self._differentiated(marks, is_nested, False)
        activity = Activity(procedure.block, marks, Shadowing(procedure.block).roots)
        return Run(with_tangents(procedure, self._device, activity, is_nested), self._device, True)

    def pushed(self, operands: Arrays, tangents: Sequence[Array | None]) -> tuple[Arrays, Arrays]:
        marks, written = tuple([TRACKED * (t is not None) for t in tangents]), len(self.procedure.written)
        tracked = map(self._once(self._marks, marks, False), self._plain.block.params)
        changes = [unused_for(x) if t is None else t for x, t in chosen(zip(operands, tangents, strict=True), tracked)]
        run = self._once(self._with_tangents, marks, any(map(is_differentiated, operands)))
        counts = written, len(run.procedure.written) - written, len(self.procedure.outputs)
        arrays, shadows, yields, changes = split(run([*operands, *changes]), *counts)
        return [*arrays, *yields], [*shadows, *changes]

    def _pullback(self, marks: tuple[int, ...], is_nested: bool) -> Pullback:
        device = self._device
        reversal = Reversal(self._differentiated(marks, is_nested, True), device, marks, is_nested)
        tracked = chosen(range(len(self.forms)), self.flow(marks, False))
        reversal.sweep(tuple(tracked))  # what cannot be differentiated is refused now, while Python can still run it

        @cache
        def backward(places: tuple[int, ...]) -> Run:
            return Run(apart_from_modes(reversal.backward, places), device, True)

        def pullback(operands: Arrays, cotangents: Arrays, sums: Mapping[int, Array]) -> Sequence[Array | None]:
            are_given = [g is not None for g in cotangents]
            run = backward(tuple(chosen(tracked, are_given)))
            given = [*operands, *chosen(cotangents, are_given)]
            try:
                return spread(run(given), marks)
            except Unrolled:
                return spread(Stepper(device).results(run.procedure, given), marks)

        return pullback

    def _guarded(self, marks: tuple[int, ...]) -> Run | None:
        procedure = guarded(self._plain, self._device, self._once(self._marks, marks, False))
        return None if procedure is None else Run(procedure, self._device, self._is_derived)

    def linearized(self, level: Reverse, operands: Arrays, marks: list[int]) -> tuple[Arrays, Arrays, Pullback]:
        pullback = self._once(self._pullback, tuple(marks), any(map(is_differentiated, operands)))
        return (self._once(self._guarded, tuple(marks)) or self)(operands), operands, pullback
