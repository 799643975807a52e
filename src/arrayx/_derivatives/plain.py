"""The form of a procedure that both modes differentiate, which has fewer cases."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx._derivatives.composing import Composer, is_array, is_floating, repeats_elements
from arrayx._graph.hosts import Unrolled
from arrayx._observer.frames import users_line
from arrayx._procedures.aliasing import Aliasing
from arrayx._procedures.bounds import linear
from arrayx._procedures.statements import Block, Order, Procedure, Value, walk
from arrayx._recording.views import laid_out
from arrayx.backend import CORE

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._procedures.statements import Operand, Statement
    from arrayx.devices import Device

_ANY_LENGTH = 12


def _reshapes_in_place(x: Value, y: Value) -> bool:
    """Whether it can, if the array that it is a view of is row-major."""
    if x.source is None or x.source.kind != "view":
        return True
    base, _, steps, _ = x.source.args
    whole = [_ANY_LENGTH if n is None else n for n in base.shape]
    spans = [min([whole[axis] // abs(n) for axis, n in enumerate(step) if n], default=1) for step in steps]
    shape = [span if n is None else n for span, n in zip(spans, x.shape or (), strict=True)]
    strides = [sum(n * math.prod(whole[axis + 1 :]) for axis, n in enumerate(step)) for step in steps]
    form = laid_out(x.dtype, shape, [stride * x.dtype.itemsize for stride in strides])
    is_known = None not in (*(x.shape or ()), *(y.shape or ()))
    wanted: Any = y.shape if is_known else -1
    return not CORE.reshape(form, wanted, None)._is_root


class _Simplifier(Composer):
    def __init__(self, block: Block, device: Device) -> None:
        super().__init__([x.like() for x in block.params], device)
        self._aliasing = Aliasing(block)
        self._written = self._aliasing.written_in(block)
        reshapes = [each for each in walk(block) if each.kind == "alias" and each.name == "reshape"]
        self._reshaped = {root for each in reshapes for root in self._aliasing.roots(each.args[0])}

    def copy(self, statement: Statement) -> Sequence[Operand]:
        kind, name = statement.kind, statement.name
        if kind == "loop":
            return self._loop(statement)
        if kind == "branch":
            return self._branch(statement)
        if kind == "write" and name == "update" and is_floating(statement.args[0]) and not self.is_cut:
            self._update(*self.arguments(statement))
            return []
        if kind == "alias" and name not in ("detach", "bitcast") and is_array(x := self.copied(statement.args[0])):
            args = self.arguments(statement)
            if repeats_elements(x) or (name == "reshape" and not _reshapes_in_place(x, statement.results[0])):
                if self._aliasing.roots(statement.args[0]) & self._written:
                    raise Unrolled(
                        "is transformed, and writes to an array that it views by its layout",
                        statement.origin or users_line(),
                    )
                return self.add(kind, name, (self.copy_of(x), *args[1:]), [statement.results[0].like()])
        results = super().copy(statement)
        if kind == "row" and statement.operands and any(map(is_array, statement.operands)):
            return list(map(self.row_major, statement.results, results))
        return results

    def row_major(self, old: Value, x: Value) -> Value:
        source = x.source if type(x) is Value else None
        is_already = source is not None and source.name == "cast" and source.args[2]
        return self.copy_of(x) if old in self._reshaped and len(old.shape or ()) > 1 and not is_already else x

    def _update(self, x: Value, op: str, value: Operand) -> None:
        if op == "subtract" and is_floating(value):
            self.write("update", x, "add", self.apply("negative", value))
        elif op in ("add", "subtract"):
            self.write("update", x, op, value)
        else:
            self.write("assign", x, self.apply(op, x, value))

    def _branch(self, statement: Statement) -> Sequence[Operand]:
        results = super().copy(statement)
        if not results or type(results[0]) is not Value or (new := results[0].source) is None or new.kind != "branch":
            return results
        if new.results != results:  # the condition was certain, and this is the branch within an arm
            return results
        first, second = (block.yields for block in new.blocks)
        found = [x if x is y and type(x) is Value else own for own, x, y in zip(results, first, second, strict=True)]
        places = [i for i, own in enumerate(results) if found[i] is own]
        new.results = [results[i] for i in places]
        for block in new.blocks:
            block.yields = [block.yields[i] for i in places]
        return found

    def _loop(self, statement: Statement) -> Sequence[Operand]:
        args, old = self.arguments(statement), statement.blocks[0]
        (start, _, step), found = args[:3], list(args[3:])
        places = [i for i, x in enumerate(old.params[1:]) if x is not old.yields[i + 1]]
        counter, params = self.counter(*args[:3]), [old.params[i + 1].like() for i in places]
        with self.inside(Block([counter, *params])) as block:
            given = [self.number(x, like.dtype) for x, like in zip(found, statement.results, strict=True)]
            for i, param in zip(places, params, strict=True):
                given[i] = param
                if statement.name == Order.SERIAL and (stride := _stride(old.params[i + 1], old.yields[i + 1])):
                    given[i] = self.exact(
                        "add", found[i], self.exact("multiply", self.turn(counter, start, step), stride)
                    )
            goes_on, *yields = self.inline(old, [counter, *given])
            block.yields = [goes_on, *[yields[i] for i in places]]
        results = self.add(
            "loop", statement.name, (*args[:3], *[found[i] for i in places]), [x.like() for x in params], [block]
        )
        for i, y in zip(places, results, strict=True):
            found[i] = y
        return found


def _stride(param: Value, given: Operand) -> int:
    """Return what each turn adds to a carried integer, or 0 if that is not known."""
    terms = linear(given) if type(given) is Value and given.source and given.source.kind == "exact" else {}
    return terms[None] if terms.keys() == {param, None} and terms[param] == 1 else 0


def plain(procedure: Procedure, device: Device) -> Procedure:
    """Return one in which every update of floats adds, and nothing is carried or yielded that stays the same.

    An integer that goes up by a constant is computed from the counter, so that reverse mode need not keep it. An
    array that is reshaped is row-major, as its tangent, its cotangent and the members of its batch will be.
    """
    writer, params = _Simplifier(procedure.block, device), procedure.block.params
    pairs = enumerate(zip(params, writer.block.params, strict=True))
    given = [x if place in procedure.written else writer.row_major(old, x) for place, (old, x) in pairs]
    writer.block.yields = writer.inline(procedure.block, given)
    return Procedure(writer.block, procedure.written, procedure.outputs)
