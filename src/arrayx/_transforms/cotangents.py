"""The sums of cotangents that wait at the nodes of a graph.

A sum is None, an array, or a `Mirror` that is added to in place, so that a slice or an element costs only its own size.
A node with several results has a list of sums. A sum for half precision is kept in float32, or it would stop growing
after a few hundred terms.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._dispatch.layouts import Frame, Layout, Mirror, covers, reselect, structure
from arrayx._dtypes import float32, int64
from arrayx._ffi import Handle
from arrayx._rules.linear import Scatter
from arrayx._rules.rule import Form, zeros_for
from arrayx._rules.zeros import marked_sum, unused_for

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx.devices import Device

_WORTH_A_BUFFER = 4096  # elements; a smaller sum is quicker to make anew


class Patch(NamedTuple):
    """The cotangent of a view, on its way to that of the root."""

    frame: Frame
    layout: Layout
    values: Array | Scatter


class Cell(NamedTuple):
    """The cotangent of one element."""

    key: Any
    value: Array


class Slot(NamedTuple):
    """The cotangent of one of a node's results."""

    place: int
    values: Array


class Detour(NamedTuple):
    """Cotangents that go past a node's parent, straight to earlier nodes."""

    parts: list[tuple[Any, Array]]


class _View(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    device: Device
    is_steep: bool


def as_array(total: Any) -> Any:
    return total.value if type(total) is Mirror else total


def narrowed(total: Any, node: Any) -> Any:
    """Return a node's whole sum in the node's dtype."""
    if type(total) is list:
        return [narrowed(part, form) for part, form in zip(total, node.forms, strict=True)]
    values = as_array(total)
    return total if values is None or values.dtype is node.dtype else ops.cast(values, node.dtype)


def as_buffer(total: Any, node: Any) -> Mirror:
    if type(total) is Mirror:
        return total.own()
    if total is None:
        form = Form(node.shape, float32, node.device) if node.dtype.itemsize == 2 else node
        return Mirror(unused_for(form) if node.is_steep else zeros_for(form), True)
    return Mirror(ops.cast(total, float32), True) if total.dtype.itemsize == 2 else Mirror(total, False).own()


def _add_overlapping(buffer: Mirror, frame: Frame, layout: Layout, values: Array) -> None:
    size = frame.size * (1 + (layout.part == "both"))
    positions = ops.strided(ops.arange(size, dtype=int64, device=values.device), *layout[:3])
    ops.accumulate(buffer.view(frame, Layout((size,), (1,), 0, layout.part)), (positions,), 0, values)


def _mark_as_used(buffer: Mirror, frame: Frame, layout: Layout, values: Array) -> None:
    """A complex zero has its mark in the real part, which must give way to a computed zero in the imaginary one."""
    used = ~ops.is_unused(values)
    if layout.part == "both":
        reached = Mirror(zeros_for(buffer.value), True)
        ops.assign(reached.view(frame, layout), used)
        used, layout = ops.imag(reached.value) != 0, frame.root
    real, imaginary = (buffer.view(frame, layout._replace(part=part)) for part in ("real", "imag"))
    ops.update(real, "add", ops.marked(zeros_for(real), ~used | (imaginary != 0)))


def _add_patch(total: Any, node: Any, frame: Frame, layout: Layout, values: Array | Scatter) -> Any:
    *_, repeated, is_injective = structure(layout.shape, layout.strides)
    moves_marks = layout.part in ("imag", "both") and node.is_steep
    if isinstance(values, Scatter):
        if is_injective and not moves_marks:
            buffer = as_buffer(total, node)
            ops.accumulate(buffer.view(frame, layout), *values)
            return buffer
        values = as_array(add(None, values, _View(layout.shape, values.values.dtype, node.device, node.is_steep)))
    assert not isinstance(values, Scatter)
    if repeated:
        values = marked_sum(values, repeated, True) if node.is_steep else ops.sum(values, axis=repeated, keepdims=True)
        layout = layout._replace(shape=values.shape)
        is_injective = structure(layout.shape, layout.strides).is_injective
    if type(total) is not Mirror and covers(layout, frame):
        return add(total, reselect(values, frame, layout, frame.root), node)
    buffer = as_buffer(total, node)
    if not is_injective:
        _add_overlapping(buffer, frame, layout, values)
    elif total is None:
        ops.assign(buffer.view(frame, layout), values)
    else:
        ops.update(buffer.view(frame, layout), "add", values)
    if moves_marks and is_injective:
        _mark_as_used(buffer, frame, layout, values)
    return buffer


def add(total: Any, part: Any, node: Any) -> Any:
    """Return a node's sum with one more part in it."""
    kind = type(part)
    if isinstance(part, Handle) or kind is Mirror:
        if total is None:
            return part
        if kind is Mirror:
            total, part = part, as_array(total)
        if type(total) is not Mirror:
            both = ops.add(ops.cast(total, float32) if total.dtype.itemsize == 2 else total, part)
            return Mirror(both, True) if both.size >= _WORTH_A_BUFFER and both._tracker is None else both
        ops.update(total.own().value, "add", part)
        return total
    if kind is Cell:
        buffer = as_buffer(total, node)
        ops.update(ops.subview(buffer.value, part.key), "add", part.value)
        return buffer
    if kind is Patch:
        return _add_patch(total, node, *part)
    if kind is Scatter:
        buffer = as_buffer(total, node)
        ops.accumulate(buffer.value, *part)
        return buffer
    sums = total or [None] * len(node.forms)
    sums[part.place] = add(sums[part.place], part.values, None)
    sums[part.place] = as_array(sums[part.place])
    return sums
