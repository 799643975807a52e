"""From a procedure to its machine code, which is made once for each layout of its operands."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from arrayx._compiler.procedures.hoisting import hoisted
from arrayx._compiler.procedures.lowering.pipeline import lowered
from arrayx._compiler.procedures.optimising import optimised
from arrayx._compiler.procedures.routines import Code, code_for
from arrayx._compiler.procedures.sharing import with_shared_loops
from arrayx._procedures.pruning import pruned

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._compiler.machine.routines import Emitter
    from arrayx._procedures.statements import Procedure
    from arrayx.devices import Device

_built: WeakKeyDictionary[Procedure, dict[Any, Code]] = WeakKeyDictionary()


def _usual(lengths: Sequence[Any], strides: Sequence[int], itemsize: int) -> tuple[int, ...]:
    """A stride that is never taken becomes that of a row-major array."""
    usual, step = list[int](), itemsize
    for length, stride in zip(lengths[::-1], strides[::-1], strict=True):
        usual.append(step if length == 1 or 0 in lengths else stride)
        step *= max(length, 1)
    return tuple(usual[::-1])


def build(procedure: Procedure, strides: Sequence[Sequence[int]], emitter: Emitter, device: Device) -> Code:
    pairs = zip(procedure.block.params, strides, strict=True)
    layouts = tuple([_usual(x.shape or (), own, x.dtype.itemsize) for x, own in pairs])
    known = _built.setdefault(procedure, {})
    if (code := known.get(key := (layouts, emitter, device._number))) is None:
        prepared = with_shared_loops(optimised(lowered(hoisted(pruned(procedure)), layouts, device)))
        code = known[key] = code_for(prepared, layouts, emitter, device)
    return code
