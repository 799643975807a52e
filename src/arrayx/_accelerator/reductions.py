"""The rows that reduce, each as its folds and the rows around them."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._accelerator import expressions, host
from arrayx._accelerator.checks import require_dtype
from arrayx._accelerator.folds import fold_into
from arrayx._accelerator.maps import as_type, copy_into
from arrayx._accelerator.memory import CORE, Shape, allocated, bounded, new_array
from arrayx._accelerator.types import widest
from arrayx._dtypes import float32, promote, real_of
from arrayx._ffi import new_form
from arrayx._loops.rows import looped_as
from arrayx._operands.arguments import as_ints
from arrayx._operands.scaling import scaled, scaled_back
from arrayx._table import ROWS as TABLE

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx._table.rows import Reduction


def _axes(x: Array, axis: Any) -> Shape:
    return tuple(range(x.ndim) if axis is None else sorted(each % x.ndim for each in as_ints(axis)))


def terms_of(x: Array, dtype: DType) -> Array:
    """Return the terms of a sum or a product, which are cast first if its dtype cannot hold them."""
    return x if promote(x.dtype, dtype) is dtype else as_type(x, dtype)


def _through(rows: tuple[str, ...], x: Array, count: int) -> Array:
    for name in rows:
        x = getattr(ops, name)(x, *[count] * (len(TABLE[name].params) - 1))
    return x


def _folded_dtype(stated: Reduction, terms: DType) -> DType:
    one = new_form(terms, (1,), (0,))
    fold = getattr(ops, stated.fold)
    return (fold(one, one) if stated.fold == stated.combine else fold(one)).dtype  # type: ignore[no-any-return]


def _reduce(name: str, stated: Reduction, x: Array, axis: Any, *options: Any) -> Array:
    plan, axes = getattr(CORE, name)(x, axis, *options), _axes(x, axis)
    is_asked, count = len(options) == 2 and options[0] is not None, math.prod(x.shape[i] for i in axes)
    terms = _through(stated.terms, x, 0)
    if stated.after_fold:
        total = new_array(plan.shape, _folded_dtype(stated, terms.dtype), x.device)
    else:
        total = allocated(require_dtype(plan) if is_asked else plan, x.device)
    if stated.fold == stated.combine and not expressions.has_kernel(stated.combine, total.dtype):
        return host.run(name, (x, axis, *options), x.device)  # type: ignore[no-any-return]
    if not count:
        empty = complex(math.nan, math.nan) if total.dtype.kind == "c" else math.nan
        copy_into(total, empty if stated.fold == "mean" else stated.identity or 0)
    elif stated.fold == "mean" and terms.dtype.kind == "c":  # a part that overflows is summed again, without the other
        for part in CORE.real, CORE.imag:
            copy_into(
                part(total), fold_into(new_array(plan.shape, real_of(total.dtype), x.device), "mean", part(terms), axes)
            )
    else:
        fold_into(total, stated.fold, terms_of(terms, total.dtype) if is_asked else terms, axes, stated.of_truths)
    return bounded(total, (0, count - 1)) if stated.locates else _through(stated.after_fold, total, count)


def _parts(x: Array) -> list[Array]:
    """Return the real parts, and the imaginary ones if there are any, as floats of at least single precision."""
    parts = [CORE.real(x), CORE.imag(x)] if x.dtype.kind == "c" else [x]
    dtype = looped_as(real_of(x.dtype)) if x.dtype.kind in "fc" else widest(float32, x.device)
    return [as_type(part, dtype) for part in parts]


def _sum_of_squares(parts: list[Array], axes: Shape) -> Array:
    sums = [ops.sum(ops.square(part), axis=axes, keepdims=True) for part in parts]
    return sums[0] + sums[1] if sums[1:] else sums[0]


def _stored(out: Array, kept: Array) -> Array:
    """Store a result that has kept the reduced axes."""
    copy_into(CORE.reshape(out, kept.shape, False), kept)
    return out


def _variance(root: bool, x: Array, axis: Any, correction: float, keepdims: bool) -> Array:
    out, axes = allocated(CORE.var(x, axis, correction, keepdims), x.device), _axes(x, axis)
    freedom = math.prod(x.shape[i] for i in axes) - float(correction)
    if not (x.size and freedom > 0):
        return copy_into(out, math.nan)
    values, factor, _ = scaled(x if x.dtype.kind == "c" else _parts(x)[0], axes, centred=True)
    # A second centring takes away the rounding of the mean.
    deviations = [part - ops.mean(part, axis=axes, keepdims=True) for part in _parts(values)]
    squares = _sum_of_squares([part - ops.mean(part, axis=axes, keepdims=True) for part in deviations], axes)
    return _stored(out, scaled_back(squares / freedom, factor, root))


def euclidean_norm(x: Array, axis: Any, keepdims: bool) -> Array:
    out, axes = allocated(CORE.euclidean_norm(x, axis, keepdims), x.device), _axes(x, axis)
    if not x.size:
        return copy_into(out, 0)
    parts = _parts(x)
    plain, power = _sum_of_squares(parts, axes), 2.0 ** (90 if parts[0].dtype is float32 else 600)
    one = copy_into(new_array(plain.shape, plain.dtype, x.device), 1)
    scale = ops.where(plain < 1 / power, power, ops.where(plain == math.inf, 1 / power, one))
    return _stored(out, ops.sqrt(_sum_of_squares([part * scale for part in parts], axes)) / scale)


ROWS = {
    "var": partial(_variance, False),
    "std": partial(_variance, True),
    "euclidean_norm": euclidean_norm,
    **{name: partial(_reduce, name, row.reduction) for name, row in TABLE.items() if row.reduction},
}
