"""The elementwise rows, copies, and the writes that need no indices."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._accelerator import expressions, host
from arrayx._accelerator.checks import bounds_within, require_dtype
from arrayx._accelerator.maps import as_type, compute, copied, copy_into
from arrayx._accelerator.memory import CORE, allocated, bounded, known_bounds, may_overlap
from arrayx._base.errors import error
from arrayx._dtypes import float32, integer_range, uint64
from arrayx._ffi import extent, in_block, new_form
from arrayx._loops.rows import loop_for, result_of
from arrayx._operands.conversion import is_array

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array


def _exactly_compared(name: str, args: Sequence[Any]) -> Array:
    """Compare integers that no dtype holds together, through stand-ins that are ordered alike."""
    compare = getattr(ops, name)
    if not all(map(is_array, args)):
        return compare(*[ops.cast(x, float32) if is_array(x) else math.inf * (1 if x > 0 else -1) for x in args])  # type: ignore[no-any-return]
    signed = next(x for x in args if x.dtype.kind == "i")
    negative = compare(*[ops.zeros((), dtype=uint64, device=x.device) if x is signed else 1 for x in args])
    return ops.where(signed < 0, negative, compare(*[as_type(x, uint64) for x in args]))


def _store(out: Array, name: str, args: Sequence[Any]) -> Array:
    loop = loop_for(name, args, out.device)
    if loop is not None and expressions.has_kernel(loop.row, loop.common):
        return compute(out, loop.row, loop.common, args[: loop.inputs])
    if name == "pow":  # of integers
        if out.size and bounds_within(args[1], 0, 2**64)[0] < 0:
            fix = "convert the base to a floating dtype"
            raise error(ValueError, f"integers cannot be raised to negative integer powers; {fix}")
        return compute(out, name, CORE.pow(*args).dtype, args)
    is_comparison = result_of(name, float32).kind == "b"
    return copy_into(out, _exactly_compared(name, args) if is_comparison else host.run(name, tuple(args), out.device))


def elementwise(name: str, *args: Any) -> Array:
    plan = getattr(CORE, name)(*args)
    return _store(allocated(plan, plan.device), name, args)


def apart_from(target: Array, x: Any, in_step: bool = True) -> Any:
    """Return an operand that a kernel can read while it writes `target`, element for element if `in_step`."""
    return x if not is_array(x) or not may_overlap(x, target) or (in_step and _is_same(x, target)) else copied(x)


def _is_same(a: Array, b: Array) -> bool:
    return a.dtype is b.dtype and (a.shape, a._strides, extent(a)) == (b.shape, b._strides, extent(b))


def with_axes(value: Any, ndim: int) -> Any:
    """Drop the leading axes of length 1 that a value to be written may have."""
    return CORE.subview(value, (0,) * (value.ndim - ndim)) if is_array(value) and value.ndim > ndim else value


def assign(x: Array, value: Any) -> None:
    CORE.assign(x, value)
    if not (is_array(value) and _is_same(x, value)):
        copy_into(x, apart_from(x, with_axes(value, x.ndim)))


def update(x: Array, op: str, value: Any) -> None:
    CORE.update(x, op, value)
    _store(x, op, (x, apart_from(x, value)))


def masked_fill(x: Array, mask: Array, value: Any) -> None:
    CORE.masked_fill(x, mask, value)
    fill = apart_from(x, as_type(with_axes(value, x.ndim), x.dtype)) if is_array(value) else value
    compute(x, "where", x.dtype, (apart_from(x, mask), fill, x))


def _inheriting(out: Array, sources: Sequence[Array]) -> Array:
    """Give a copy the bounds of its sources."""
    known = [bounds for x in sources if (bounds := known_bounds(x))] if out.dtype.kind in "iu" else []
    if len(known) < len(sources):
        return out
    low, high, (least, most) = min(b[0] for b in known), max(b[1] for b in known), integer_range(out.dtype)
    return bounded(out, (low, high) if least <= low and high <= most else None)


def cast(x: Array, dtype: Any, row_major: bool) -> Array:
    plan = require_dtype(CORE.cast(x, dtype, row_major))
    return _inheriting(copy_into(allocated(plan, x.device), x), (x,))


def reshape(x: Array, shape: Any, copy: bool | None) -> Array:
    view = CORE.reshape(x, shape, copy)
    if not view._is_root:
        return view
    out = allocated(view, x.device)
    copy_into(CORE.reshape(out, x.shape, False), x)
    return _inheriting(out, (x,))


def imag(x: Array) -> Array:
    view = CORE.imag(x)
    if not view._is_root:
        return view
    zeros = copy_into(allocated(new_form(x.dtype, x.shape, view._strides), x.device), 0)
    return in_block(zeros._block, x.device, view, 0)


def bitcast(x: Array, dtype: Any) -> Array:
    view = CORE.bitcast(x, dtype)
    if not is_aligned(view, view._offset):
        raise error(ValueError, f"on '{x.device}' these bytes are not aligned for {view.dtype}; copy them first")
    return view


def is_aligned(form: Array, offset: int) -> bool:
    steps = [stride for stride, length in zip(form._strides, form.shape, strict=True) if length > 1]
    return not form.size or math.gcd(offset, *steps) % (form.dtype.itemsize >> (form.dtype.kind == "c")) == 0


def concat(arrays: tuple[Array, ...], axis: int | None) -> Array:
    out, start = allocated(CORE.concat(arrays, axis), arrays[0].device), 0
    for x in arrays:
        along = 0 if axis is None else range(out.ndim)[axis]
        length = x.size if axis is None else x.shape[along]
        part = CORE.subview(out, (*[slice(None)] * along, slice(start, start := start + length)))
        copy_into(CORE.reshape(part, x.shape, False), x)
    return _inheriting(out, arrays)


def stack(arrays: tuple[Array, ...], axis: int) -> Array:
    out = allocated(CORE.stack(arrays, axis), arrays[0].device)
    for i, x in enumerate(arrays):
        copy_into(CORE.subview(out, (*[slice(None)] * range(out.ndim)[axis], i)), x)
    return _inheriting(out, arrays)


ROWS = (assign, update, masked_fill, cast, reshape, imag, bitcast, concat, stack)
