"""`vmap` of a procedure: a loop over the members, each of which goes its own way."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._derivatives.composing import Composer
from arrayx._dtypes import bool as bool_
from arrayx._procedures.statements import Order, Procedure, Value

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._procedures.statements import Operand
    from arrayx.devices import Device


def over_members(procedure: Procedure, device: Device, size: int, marks: Sequence[int], is_masked: bool) -> Procedure:
    """Return one whose results have a leading axis, as do the parameters with marks, among them all the written ones.

    If it `is_masked`, a last parameter says which members run. The others write nothing, and yield zeros.
    """

    def stacked(x: Value) -> Value:
        return Value(x.dtype, (size, *(x.shape or ())))

    old = procedure.block
    params = [stacked(x) if mark else x.like() for x, mark in zip(old.params, marks, strict=True)]
    mask = Value(bool_, (size,))
    writer, outputs = Composer([*params, *[mask] * is_masked], device), list(map(stacked, procedure.outputs))
    stacks = [writer.new("zeros" if is_masked else "empty", y.shape or (), y.dtype, device) for y in outputs]

    def run(member: Value) -> list[Operand]:
        triples = zip(params, old.params, marks, strict=True)
        yields = writer.inline(old, [writer.item(x, member, like) if mark else x for x, like, mark in triples])
        for stack, like, y in zip(stacks, procedure.outputs, yields, strict=True):
            writer.set_item(stack, member, like, y)
        return []

    def turn(member: Value) -> Sequence[Operand]:
        return writer.branch(writer.load(mask, (member,)) if is_masked else True, [], lambda: run(member), list)

    writer.loop((0, size, 1), [], turn, Order.PARALLEL)
    writer.block.yields = list(stacks)
    return Procedure(writer.block, procedure.written, outputs)
