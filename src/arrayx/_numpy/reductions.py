"""Reductions with NumPy's arguments. Those that the standard also names serve as methods of `Array`."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import as_dtype, computed_as, floating_or_default, promote, real_of
from arrayx._numpy.results import deliver
from arrayx._operands.conversion import as_operand, asarray, is_weak
from arrayx._operands.scaling import divided_sum, is_free_to_read, is_moderate, scaled, scaled_back
from arrayx._standard import statistics

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array, DTypeLike

    Axes = int | Sequence[int] | None
    DType = DTypeLike | None


def axes_of(x: Array, axis: Axes) -> Any:
    """NumPy reduces a 0-d array as a vector."""
    return None if type(axis) is int and not x.ndim and axis in (0, -1) else axis


def _mask(x: Array, where: Any, skip_nan: bool = False) -> Array | None:
    """Return which elements count, or None if all do."""
    if where is True and not skip_nan:
        return None
    given = None if where is True else as_operand(where, x.device, None if hasattr(where, "dtype") else as_dtype(bool))
    mask = None if given is None else ops.broadcast_to(given, x.shape)
    if mask is not None and mask.dtype.kind != "b":
        raise error(TypeError, f"where must be bool, not {mask.dtype}")
    if skip_nan and x.dtype.kind in "fc":
        return x == x if mask is None else mask & (x == x)
    return mask


def _filled(x: Array, mask: Array | None, value: Any) -> Array:
    return x if mask is None else ops.where(mask, x, value)


def _accumulated(
    name: str, x: Array, mask: Array | None, axis: Axes, dtype: DType, out: Any, keepdims: bool, initial: Any
) -> Array:
    if dtype is None and x.dtype.kind in "biu" and getattr(getattr(out, "dtype", None), "kind", "") in ("f", "c"):
        dtype = promote(x.dtype, as_dtype(out.dtype))  # in which NumPy computes
    terms = x if mask is None else ops.where(mask, x, name == "prod")
    result: Array = getattr(ops, name)(terms, axis=axis if x.ndim else axes_of(x, axis), dtype=dtype, keepdims=keepdims)
    if initial is None:
        return result
    return (ops.add if name == "sum" else ops.multiply)(result, asarray(initial, dtype=result.dtype, device=x.device))


def sum(
    a: Any,
    axis: Axes = None,
    dtype: DType = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """Return the sum over the given axes."""
    return deliver(_accumulated("sum", x := asarray(a), _mask(x, where), axis, dtype, out, keepdims, initial), out)


def nansum(
    a: Any,
    axis: Axes = None,
    dtype: DType = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """Return the sum over the given axes, with NaN as zero."""
    return deliver(
        _accumulated("sum", x := asarray(a), _mask(x, where, True), axis, dtype, out, keepdims, initial), out
    )


def prod(
    a: Any,
    axis: Axes = None,
    dtype: DType = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    """Return the product over the given axes."""
    return deliver(_accumulated("prod", x := asarray(a), _mask(x, where), axis, dtype, out, keepdims, initial), out)


def _count(mask: Array, like: Array, axis: Axes, keepdims: bool) -> Array:
    return ops.cast(ops.count_nonzero(mask, axis=axis, keepdims=keepdims), real_of(like.dtype))


def _mean(x: Array, mask: Array | None, axis: Axes, dtype: DType, keepdims: bool) -> Array:
    wide = (
        x if dtype is None and mask is None else asarray(x, dtype=computed_as(asarray(x, dtype=dtype).dtype, x.device))
    )
    if mask is None:
        result = ops.mean(wide, axis=axis, keepdims=keepdims)
    else:
        total = partial(ops.sum, axis=axis, keepdims=keepdims)
        result = divided_sum(total, _filled(wide, mask, 0), _count(mask, wide, axis, keepdims))
    return asarray(result, dtype=floating_or_default(x.dtype, x.device) if dtype is None else dtype)


def mean(
    a: Any, axis: Axes = None, dtype: DType = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Array:
    """Return the mean over the given axes."""
    return deliver(_mean(x := asarray(a), _mask(x, where), axis, dtype, keepdims), out)


def nanmean(
    a: Any, axis: Axes = None, dtype: DType = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Array:
    """Return the mean of the elements that are not NaN, or NaN where there are none."""
    return deliver(_mean(x := asarray(a), _mask(x, where, True), axis, dtype, keepdims), out)


def _masked_spread(x: Array, mask: Array, centre: Any, axis: Axes, lost: float, keepdims: bool, root: bool) -> Array:
    """Return the variance of the elements in `mask`, or its root. It is taken about `centre`, unless that is None."""
    freedom = _count(mask, x, axis, keepdims) - lost
    freedom = ops.where(freedom > 0, freedom, math.nan)

    def variance_of(values: Array, about: Any) -> Array:
        gaps = ops.where(mask, values - (_mean(values, mask, axis, None, True) if about is None else about), 0)
        return ops.sum(ops.real(gaps * ops.conj(gaps)), axis=axis, keepdims=keepdims) / freedom

    if is_free_to_read(x) or not x.size:
        variance = variance_of(x, centre)
        if not x.size or is_moderate(variance):
            return ops.sqrt(variance) if root else variance
    least: Any = 0
    if centre is not None:
        sizes = ops.abs(asarray(centre, device=x.device))
        least = ops.max(asarray(ops.where(mask, sizes, 0), dtype=real_of(x.dtype)), axis=axis, keepdims=True)
    values, factor, _ = scaled(x, axis, centred=centre is None, least=least, mask=mask)
    return scaled_back(variance_of(values, None if centre is None else centre * factor), factor, root)


def _spread(name: str, skip_nan: bool, root: bool, doc: str) -> Callable[..., Array]:
    def spread(
        a: Any,
        axis: Axes = None,
        dtype: DType = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: float | None = None,
    ) -> Array:
        x = asarray(a)
        lost = statistics.lost_freedom(correction or 0, ddof or None)
        if dtype is not None and as_dtype(dtype).kind in "biu":
            raise error(TypeError, f"dtype must be floating, not {as_dtype(dtype)}; convert the result")
        x = x if dtype is None or x.dtype.kind == "c" else asarray(x, dtype=dtype)
        wide, mask = asarray(x, dtype=computed_as(x.dtype, x.device)), _mask(x, where, skip_nan)
        if mask is None and mean is None:
            result = (ops.std if root else ops.var)(wide, axis=axis, correction=lost, keepdims=keepdims)
        else:
            mask = ops.broadcast_to(asarray(True, device=x.device), x.shape) if mask is None else mask
            centre = mean if mean is None or is_weak(mean) else as_operand(mean, x.device)
            result = _masked_spread(wide, mask, centre, axis, lost, keepdims, root)
        wanted = real_of(floating_or_default(x.dtype, x.device)) if dtype is None else dtype
        return deliver(asarray(result, dtype=wanted), out)

    spread.__code__ = spread.__code__.replace(co_name=name)
    spread.__name__ = spread.__qualname__ = name
    spread.__doc__ = doc
    return spread


var = _spread("var", False, False, "Return the variance over the given axes, with `N - ddof` as the divisor.")
std = _spread("std", False, True, "Return the standard deviation over the given axes, with `N - ddof` as the divisor.")
nanvar = _spread("nanvar", True, False, "Return the variance of the elements that are not NaN.")
nanstd = _spread("nanstd", True, True, "Return the standard deviation of the elements that are not NaN.")


def _extreme(name: str, a: Any, axis: Axes, keepdims: bool, initial: Any, where: Any, skip_nan: bool) -> Array:
    x = asarray(a)
    if where is not True and initial is None:
        raise error(ValueError, "where needs initial, for when no element is chosen")
    mask, reduce, axis = _mask(x, where, skip_nan), getattr(ops, name), axes_of(x, axis)
    if initial is None:
        result: Array = reduce(_filled(x, mask, math.inf if name == "min" else -math.inf), axis=axis, keepdims=keepdims)
        return _filled(result, None if mask is None else ops.any(mask, axis=axis, keepdims=keepdims), math.nan)
    start = asarray(initial, dtype=x.dtype, device=x.device)
    if x.size == 0:
        return ops.cast(ops.broadcast_to(start, ops.any(x, axis=axis, keepdims=keepdims).shape), x.dtype)
    result = reduce(_filled(x, mask, start), axis=axis, keepdims=keepdims)
    return (ops.minimum if name == "min" else ops.maximum)(result, start)


def max(
    a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Array:
    """Return the largest element over the given axes."""
    return deliver(_extreme("max", a, axis, keepdims, initial, where, False), out)


def min(
    a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Array:
    """Return the smallest element over the given axes."""
    return deliver(_extreme("min", a, axis, keepdims, initial, where, False), out)


def nanmax(
    a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Array:
    """Return the largest element that is not NaN, or NaN where there is none."""
    return deliver(_extreme("max", a, axis, keepdims, initial, where, True), out)


def nanmin(
    a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Array:
    """Return the smallest element that is not NaN, or NaN where there is none."""
    return deliver(_extreme("min", a, axis, keepdims, initial, where, True), out)


def all(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Array:
    """Return whether every element over the given axes is nonzero."""
    return deliver(
        ops.all(_filled(x := asarray(a), _mask(x, where), True), axis=axes_of(x, axis), keepdims=keepdims), out
    )


def any(a: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Array:
    """Return whether some element over the given axes is nonzero."""
    return deliver(
        ops.any(_filled(x := asarray(a), _mask(x, where), False), axis=axes_of(x, axis), keepdims=keepdims), out
    )


def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    """Return the index of the first largest element, along an axis or in the flattened array."""
    return deliver(ops.argmax(x := asarray(a), axis=axis if x.ndim else axes_of(x, axis), keepdims=keepdims), out)


def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    """Return the index of the first smallest element, along an axis or in the flattened array."""
    return deliver(ops.argmin(x := asarray(a), axis=axis if x.ndim else axes_of(x, axis), keepdims=keepdims), out)


def _lines(a: Any, axis: int | None) -> Array:
    x = asarray(a)
    return ops.reshape(x, -1) if axis is None or not x.ndim else x


def cumsum(a: Any, axis: int | None = None, dtype: DType = None, out: Any = None) -> Array:
    """Return the running sums along an axis, or of the flattened array."""
    return deliver(ops.cumulative_sum(_lines(a, axis), axis=axis, dtype=dtype), out)


def cumprod(a: Any, axis: int | None = None, dtype: DType = None, out: Any = None) -> Array:
    """Return the running products along an axis, or of the flattened array."""
    return deliver(ops.cumulative_prod(_lines(a, axis), axis=axis, dtype=dtype), out)
