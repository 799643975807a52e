"""The view rows, as the starts, steps and lengths of a `view` statement."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._base.errors import error
from arrayx._operands.arguments import as_ints, resolve_axes
from arrayx._procedures.statements import Value
from arrayx._procedures.writer import known
from arrayx._recording.lengths import agreed, plain, sliced

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._procedures.statements import Operand
    from arrayx._procedures.writer import Writer

    Lengths = Sequence[Operand]


class Window(NamedTuple):
    starts: Sequence[Operand]
    steps: Sequence[tuple[int, ...]]
    lengths: tuple[Operand, ...]


def _unit(axis: int | None, ndim: int, step: int = 1) -> tuple[int, ...]:
    return tuple([step if each == axis else 0 for each in range(ndim)])


def arranged(lengths: Lengths, axes: Sequence[int | None]) -> Window:
    """Return some axes in a new order, with one of length 1 for each None."""
    steps = [_unit(axis, len(lengths)) for axis in axes]
    return Window([0] * len(lengths), steps, tuple([1 if axis is None else lengths[axis] for axis in axes]))


def index_within(writer: Writer, i: Operand, length: Operand) -> Operand:
    if type(i) is Value or type(length) is Value:
        return writer.index(i, length)
    if not -length <= i < length:
        raise error(IndexError, f"index {i} is out of bounds for an axis of length {length}")
    return i % length


def _subview(writer: Writer, lengths: Lengths, parts: tuple[Any, ...]) -> Window:
    ndim, skipped = len(lengths), sum(part is None or part is ... for part in parts)
    starts, steps, made = list[Any](), list[tuple[int, ...]](), list[Any]()
    if len(parts) - skipped > ndim or sum(part is ... for part in parts) > 1:
        raise error(IndexError, f"too many indices for an array of {ndim} dimensions")
    for part in parts if any(part is ... for part in parts) else (*parts, ...):
        axis = len(starts)
        if part is None:
            steps.append(_unit(None, ndim))
            made.append(1)
        elif part is ...:
            whole = range(axis, axis + ndim - len(parts) + skipped)
            starts += [0] * len(whole)
            steps += [_unit(each, ndim) for each in whole]
            made += [lengths[each] for each in whole]
        elif type(part) is slice:
            if (step := 1 if part.step is None else part.step) == 0:
                raise error(ValueError, "the step of a slice cannot be zero")
            start, count = sliced(writer, part.start, part.stop, step, lengths[axis])
            starts.append(start)
            steps.append(_unit(axis, ndim, 1 if type(count) is int and count < 2 else step))
            made.append(count)
        else:
            starts.append(index_within(writer, part, lengths[axis]))
    return Window(starts, steps, tuple(made))


def _permute_dims(writer: Writer, lengths: Lengths, axes: Any) -> Window:
    return arranged(lengths, resolve_axes(axes, len(lengths)))


def _matrix_transpose(writer: Writer, lengths: Lengths) -> Window:
    return arranged(lengths, [*range(len(lengths) - 2), len(lengths) - 1, len(lengths) - 2])


def _expand_dims(writer: Writer, lengths: Lengths, axis: Any) -> Window:
    ndim, old = len(lengths) + len(as_ints(axis)), iter(range(len(lengths)))
    new = resolve_axes(axis, ndim)
    return arranged(lengths, [None if each in new else next(old) for each in range(ndim)])


def _squeeze(writer: Writer, lengths: Lengths, axis: Any) -> Window:
    gone = [i for i, n in enumerate(known(lengths)) if n == 1] if axis is None else resolve_axes(axis, len(lengths))
    for i, n in enumerate(lengths):
        if i in gone and type(n) is int and n != 1:
            raise error(ValueError, f"cannot squeeze an axis of length {n}")
        if i in gone or axis is None:
            writer.check(writer.compute("equal" if i in gone else "not_equal", n, 1), "squeezes other axes")
    return arranged(lengths, [i for i in range(len(lengths)) if i not in gone])


def _flip(writer: Writer, lengths: Lengths, axis: Any) -> Window:
    axes = range(len(lengths)) if axis is None else resolve_axes(axis, len(lengths))
    return _subview(writer, lengths, tuple([slice(None, None, -1 if i in axes else 1) for i in range(len(lengths))]))


def _diagonal(writer: Writer, lengths: Lengths, offset: Operand) -> Window:
    starts, steps, _ = arranged(lengths, range(ndim := len(lengths)))
    corner = [plain(writer.compute("maximum", each, 0)) for each in (writer.exact("subtract", 0, offset), offset)]
    left = [writer.exact("subtract", n, start) for n, start in zip(lengths[-2:], corner, strict=True)]
    count = plain(writer.compute("maximum", writer.compute("minimum", *left), 0))
    return Window([*starts[:-2], *corner], [*steps[:-2], (*[0] * (ndim - 2), 1, 1)], (*lengths[:-2], count))


def _broadcast_to(writer: Writer, lengths: Lengths, shape: tuple[Operand, ...]) -> Window:
    lead, steps, made = len(shape) - len(lengths), list[tuple[int, ...]](), list[Any]()
    for axis, n in enumerate(shape, -lead):
        writer.check(writer.compute("greater_equal", n, 0), "has a negative length")
        is_repeated = axis < 0 or known(lengths)[axis] == 1
        if lead < 0 or (not is_repeated and writer.compute("equal", lengths[axis], n) is False):
            raise error(ValueError, "cannot broadcast to that shape")
        steps.append(_unit(None if is_repeated else axis, len(lengths)))
        made.append(n if is_repeated else agreed(writer, lengths[axis], n))
    return Window([0] * len(lengths), steps, tuple(made))


WINDOWS: dict[str, Callable[..., Window]] = {
    function.__name__[1:]: function
    for function in (
        _subview,
        _permute_dims,
        _matrix_transpose,
        _expand_dims,
        _squeeze,
        _flip,
        _diagonal,
        _broadcast_to,
    )
}


def _place_in(shape: Sequence[int], strides: Sequence[int], offset: int) -> list[int] | None:
    """Return the index of the element at an offset from the first."""
    index, offset = [0] * len(shape), offset - sum((n - 1) * s for n, s in zip(shape, strides, strict=True) if s < 0)
    for axis in sorted(range(len(shape)), key=lambda axis: -abs(strides[axis])):
        if shape[axis] > 1 and strides[axis]:
            at, offset = divmod(offset, abs(strides[axis]))
            if not 0 <= at < shape[axis]:
                return None
            index[axis] = at if strides[axis] > 0 else shape[axis] - 1 - at
    return None if offset else index


def located(
    whole: tuple[Sequence[int], Sequence[int]], shape: Sequence[int], strides: Sequence[int], offset: int
) -> Window | None:
    """Return the window that has a layout within an array of another shape and other strides, if there is one."""
    ndim = len(whole[0])
    if 0 in shape:
        return Window([0] * ndim, [_unit(None, ndim)] * len(shape), tuple(shape))
    places = [_place_in(*whole, offset + (stride if n > 1 else 0)) for n, stride in zip(shape, strides, strict=True)]
    if (starts := _place_in(*whole, offset)) is None or None in places:
        return None
    steps = [tuple([b - a for a, b in zip(starts, place or (), strict=True)]) for place in places]
    for axis, (start, length) in enumerate(zip(starts, whole[0], strict=True)):
        ends = [start + (n - 1) * step[axis] for n, step in zip(shape, steps, strict=True) if step[axis]]
        if len(ends) > 1 or not all(0 <= end < length for end in ends):
            return None
    return Window(starts, steps, tuple(shape))


def located_in_flat(
    size: int, shape: Sequence[int], strides: Sequence[int], offset: int
) -> tuple[tuple[int, ...], Window] | None:
    """Return a shape to give one axis, and the window of that which has a layout in elements."""
    moves = sorted((abs(stride) for n, stride in zip(shape, strides, strict=True) if n > 1 and stride), reverse=True)
    units = [size]
    for move in moves[:-1] if size else ():
        units.append(math.gcd(units[-1], move))
    inner = [*units[1:], 1]
    lengths = tuple([outer // unit for outer, unit in zip(units, inner, strict=True)])
    window = located((lengths, inner), shape, strides, offset)
    return None if window is None else (lengths, window)
