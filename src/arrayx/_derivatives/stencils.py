"""The transpose of a stencil, as another stencil.

Adding one cotangent to several shifted slices of a shadow takes a pass for each. With a border of unused elements
around that cotangent, one pass can read it at the opposite shifts instead.
"""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import TYPE_CHECKING, NamedTuple

from arrayx._derivatives.composing import is_array, unit_steps
from arrayx._procedures.bounds import difference
from arrayx._procedures.statements import Value
from arrayx._rules.zeros import mark_of

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._derivatives.composing import Composer, Extents
    from arrayx._procedures.statements import Operand

_SCALINGS = ("negative", "multiply", "chain_multiply", "chain_carry", "chain_mask", "chain_steep")
_FEWEST, _SMALLEST, _WIDEST = 3, 128, 1.5  # slices, their elements, and the size of their union over that of one


class Addition(NamedTuple):
    """Of a part to a view of a shadow."""

    part: Value
    starts: Extents
    steps: Sequence[Sequence[int]]
    lengths: Extents


def _scaled(part: Value) -> Value:
    """Return the array that it is a multiple of, by factors that leave an unused element so."""
    source = part.source
    if source is None or source.kind != "row" or source.name not in _SCALINGS or not is_array(x := source.args[0]):
        return part
    is_safe = not any(map(is_array, source.args[1:])) and (source.name != "multiply" or len(source.operands) == 1)
    return _scaled(x) if is_safe and x.dtype is part.dtype else part


def _axes(addition: Addition) -> list[int] | None:
    """Return the shadow's axis for each of those of a plain slice that is large enough."""
    units = list(map(tuple, unit_steps(range(len(addition.starts)), len(addition.starts))))
    if addition.part.shape != addition.lengths or math.prod(addition.lengths) < _SMALLEST:
        return None
    return (
        [units.index(tuple(step)) for step in addition.steps] if set(map(tuple, addition.steps)) <= set(units) else None
    )


def _shift(addition: Addition, first: Addition) -> list[int] | None:
    """Return how far one slice is from another on each of their axes, if they take multiples of one array."""
    if (axes := _axes(addition)) is None or axes != _axes(first) or _scaled(addition.part) is not _scaled(first.part):
        return None
    gaps = list(map(difference, addition.starts, first.starts))
    if any(low != high or (low and axis not in axes) for axis, (low, high) in enumerate(gaps)):
        return None
    return [gaps[axis][0] for axis in axes]


def _padded(writer: Composer, x: Value, lengths: Extents, margins: Sequence[int]) -> Value:
    outer = tuple([n + 2 * margin for n, margin in zip(lengths, margins, strict=True)])
    padded, ndim = writer.new("empty", outer, x.dtype, writer.device), len(outer)
    steps, mark = unit_steps(range(ndim), ndim), writer.number(mark_of(x.dtype), x.dtype)
    writer.write("assign", writer.view(padded, margins, steps, lengths), x)
    for axis, margin in enumerate(margins):
        for start in (0, margin + lengths[axis]) if margin else ():
            starts = [*margins[:axis], start, *[0] * (ndim - axis - 1)]
            writer.write(
                "assign", writer.view(padded, starts, steps, (*lengths[:axis], margin, *outer[axis + 1 :])), mark
            )
    return padded


def _add_at_once(writer: Composer, shadow: Value, shifts: Sequence[tuple[Addition, list[int]]]) -> bool:
    first, columns = shifts[0][0], list(zip(*[shift for _, shift in shifts], strict=True))
    margins, root = [max(each) - min(each) for each in columns], _scaled(first.part)
    union = [n + margin for n, margin in zip(first.lengths, margins, strict=True)]
    if not 1 < math.prod(union) / math.prod(first.lengths) <= _WIDEST:
        return False
    padded, steps = _padded(writer, root, first.lengths, margins), unit_steps(range(len(union)), len(union))

    def term(part: Value, shift: list[int]) -> Operand:
        if part is root or part.source is None:
            return writer.view(padded, [max(each) - n for each, n in zip(columns, shift, strict=True)], steps, union)
        return writer.apply(part.source.name, term(part.source.args[0], shift), *part.source.args[1:])

    starts = list(first.starts)
    for axis, each in zip(_axes(first) or (), columns, strict=True):
        starts[axis] = writer.exact("add", starts[axis], min(each))
    total = reduce(partial(writer.apply, "add"), [term(addition.part, shift) for addition, shift in shifts])
    writer.write("update", writer.view(shadow, starts, first.steps, union), "add", total)
    return True


def add_all(writer: Composer, shadow: Value, additions: Sequence[Addition]) -> None:
    while additions:
        first = additions[0]
        shifts = [(each, shift) for each in additions if (shift := _shift(each, first)) is not None]
        if len(shifts) >= _FEWEST and _add_at_once(writer, shadow, shifts):
            additions = [each for each in additions if _shift(each, first) is None]
        else:
            writer.write("update", writer.view(shadow, *first[1:]), "add", first.part)
            additions = additions[1:]
