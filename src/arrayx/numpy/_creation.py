"""Making arrays."""

from __future__ import annotations

import itertools
import math
from numbers import Number
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._base.sizes import is_symbol, with_examples
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import (
    as_dtype,
    float64,
    int64,
    promote,
    supported_on,
)
from arrayx._numpy import arrangement
from arrayx._numpy.arrangement import diag, logspace, transpose
from arrayx._operands import conversion
from arrayx._operands.arguments import (
    as_int,
    as_ints,
    require_choice,
    with_length,
)
from arrayx._operands.conversion import (
    as_arrays,
    as_scalar,
    from_dlpack,
    is_array,
    is_numpy,
    is_weak,
)
from arrayx._operands.held_numbers import is_traced
from arrayx._standard import creation
from arrayx._standard.data_types import result_type
from arrayx._standard.manipulation import broadcast_arrays, moveaxis
from arrayx.numpy._arguments import at_least, cast, flat, inexact, is_byte_swapped, places, vector
from arrayx.numpy._matrix import matrix

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from arrayx._base.typing import Array, DeviceLike, DTypeLike

__all__ = [
    "arange",
    "array",
    "asanyarray",
    "asarray",
    "asarray_chkfinite",
    "ascontiguousarray",
    "asfortranarray",
    "asmatrix",
    "astype",
    "copy",
    "diag",
    "diagflat",
    "empty",
    "empty_like",
    "eye",
    "from_dlpack",
    "frombuffer",
    "fromiter",
    "full",
    "full_like",
    "geomspace",
    "identity",
    "linspace",
    "logspace",
    "matrix",
    "meshgrid",
    "ones",
    "ones_like",
    "require",
    "tri",
    "tril",
    "triu",
    "vander",
    "zeros",
    "zeros_like",
]  # fmt: skip


_AT_A_TIME = 4096  # Python objects


def _device(device: DeviceLike | None, like: Any) -> DeviceLike | None:
    if like is not None and not (is_array(like) or is_numpy(like, "ndarray")):
        raise error(TypeError, f"like must be an array, not {type(like).__name__}; call that library's own function")
    return like.device if device is None and is_array(like) else device


def _parsed(obj: Any, number: Callable[[Any], Any]) -> Any:
    if is_numpy(obj, "ndarray") and obj.dtype.kind in "SU":
        obj = obj.tolist()
    if isinstance(obj, list | tuple):
        return [_parsed(item, number) for item in obj]
    return number(obj) if isinstance(obj, str | bytes) else math.nan if obj is None and number is not int else obj


def _converted(obj: Any, dtype: DTypeLike | None, device: DeviceLike | None, copy: bool | None) -> Array:
    """With a dtype, NumPy also reads numbers from text, takes None for NaN, and drops imaginary parts."""
    try:
        return creation.asarray(obj, dtype=dtype, device=device, copy=copy)
    except TypeError:
        if isinstance(obj, matrix):
            return _converted(obj.A, dtype, device, copy)
        if dtype is None or (kind := as_dtype(dtype).kind) == "b":
            raise
        if is_array(obj) or is_numpy(obj, "complexfloating") or getattr(getattr(obj, "dtype", 0), "kind", "") == "c":
            return cast(creation.asarray(obj, device=device), dtype)
    return creation.asarray(_parsed(obj, {"f": float, "c": complex}.get(kind, int)), dtype=dtype, device=device)


def _in_order(x: Array, order: str | None, copy: bool | None) -> Array:
    require_choice("order", order, (None, "C", "F", "A", "K"))
    if order in ("C", "F") and not ops.is_contiguous(transpose(x) if order == "F" else x):
        if copy is False:
            raise error(ValueError, f"order={order!r} needs a copy, and copy=False forbids one; use copy=None")
        return x.copy(order)
    return x


def array(
    object: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int = 0,
    like: Any = None,
    device: DeviceLike | None = None,
) -> Array:
    """Return a new array with the given elements, and at least `ndmin` axes."""
    if subok and isinstance(object, matrix):
        return matrix(object, dtype, bool(copy))  # type: ignore[return-value]
    is_new = copy is True and type(object) in (list, tuple)
    x = _converted(object, dtype, device if like is None else _device(device, like), None if is_new else copy)
    if ndmax and x.ndim > ndmax:
        raise error(ValueError, f"the data has {x.ndim} dimensions, and ndmax is {ndmax}")
    return x if order == "K" and not ndmin else at_least(_in_order(x, order, copy), ndmin)


def asarray(
    a: Any,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
    like: Any = None,
) -> Array:
    """Return `a` as an array, which shares its memory where it can."""
    x = _converted(a, dtype, device if like is None else _device(device, like), copy)
    return x if order is None else _in_order(x, order, copy)


asanyarray = asarray


def asmatrix(data: Any, dtype: DTypeLike | None = None) -> matrix:
    """Return `data` as a `matrix`, which shares its memory where it can."""
    return matrix(data, dtype, copy=False)


def ascontiguousarray(a: Any, dtype: DTypeLike | None = None, *, like: Any = None) -> Array:
    """Return `a` as an array of at least one axis that is dense by rows."""
    return at_least(asarray(a, dtype, "C", like=like), 1)


def asfortranarray(a: Any, dtype: DTypeLike | None = None, *, like: Any = None) -> Array:
    """Return `a` as an array of at least one axis that is dense by columns."""
    return at_least(asarray(a, dtype, "F", like=like), 1)


def asarray_chkfinite(a: Any, dtype: DTypeLike | None = None, order: str | None = None) -> Array:
    """Like `asarray`, but an infinity or a NaN raises `ValueError`."""
    if holds_anywhere(~ops.isfinite(x := asarray(a, dtype, order))):
        raise error(ValueError, "array must not contain infs or NaNs")
    return x


def require(a: Any, dtype: DTypeLike | None = None, requirements: Any = None, *, like: Any = None) -> Array:
    """Return `a`, or a copy if it must be dense (`"C"`, `"F"`), writeable (`"W"`) or own its data (`"O"`)."""
    letters = {name[0].upper() if name.upper() != "CONTIGUOUS" else "C" for name in requirements or ()}
    if not letters <= set("CFAWOE") or letters >= {"C", "F"}:
        raise error(ValueError, f"cannot meet the requirements {shown(requirements)}")
    x = asarray(a, dtype, next(iter(letters & {"C", "F"}), None), like=like)
    return x.copy("A") if ("W" in letters and x._read_only) or ("O" in letters and not x.flags.owndata) else x


def copy(a: Any, order: str = "K", subok: bool = False) -> Array:
    """Return a copy."""
    return array(a, order=order)


def astype(x: Any, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike | None = None) -> Array:
    """Return a copy as `dtype`, or with `copy=False`, `x` itself if nothing would change."""
    converted = cast(given := conversion.asarray(x), dtype)
    return conversion.asarray(converted, device=device, copy=(copy and converted is given) or None)


def _laid_out(make: Callable[..., Array], shape: Any, dtype: Any, order: str | None, device: Any, like: Any) -> Array:
    if order == "C" and like is None:
        return make(shape, dtype=dtype, device=device)
    require_choice("order", order, (None, "C", "F"))
    if order == "F":
        return transpose(make(as_ints(shape)[::-1], dtype=dtype, device=_device(device, like)))
    return make(shape, dtype=dtype, device=_device(device, like))


def empty(
    shape: Any, dtype: DTypeLike | None = None, order: str = "C", *, device: DeviceLike | None = None, like: Any = None
) -> Array:
    """Return an array whose elements are not set."""
    return _laid_out(ops.empty, shape, dtype, order, device, like)


def zeros(
    shape: Any, dtype: DTypeLike | None = None, order: str = "C", *, device: DeviceLike | None = None, like: Any = None
) -> Array:
    """Return an array of zeros."""
    return _laid_out(ops.zeros, shape, dtype, order, device, like)


def ones(
    shape: Any, dtype: DTypeLike | None = None, order: str = "C", *, device: DeviceLike | None = None, like: Any = None
) -> Array:
    """Return an array of ones."""
    return _laid_out(ops.ones, shape, dtype, order, device, like)


def full(
    shape: Any,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike | None = None,
    like: Any = None,
) -> Array:
    """Return an array of `fill_value`, which is broadcast."""
    device = _device(device, like)
    if type(with_examples(fill_value)) in (bool, int) or (
        is_weak(fill_value)
        and (dtype is None or promote(as_dtype(dtype), with_examples(fill_value)) is as_dtype(dtype))
    ):
        return _in_order(ops.full(shape, fill_value, dtype=dtype, device=device), order, None)
    value = (
        cast(conversion.asarray(fill_value, device=device), dtype)
        if isinstance(fill_value, Number)
        else asarray(fill_value, dtype, device=device)
    )
    filled = empty(shape, value.dtype, order, device=value.device)
    ops.assign(filled, value)
    return filled


def _like(a: Any, dtype: DTypeLike | None, order: str | None, shape: Any, device: DeviceLike | None) -> dict[str, Any]:
    x = conversion.asarray(a)
    if order in ("A", "K", None):
        is_by_columns = x.ndim > 1 and shape is None and not ops.is_contiguous(x) and ops.is_contiguous(transpose(x))
        order = "F" if is_by_columns else "C"
    return {
        "shape": x.shape if shape is None else shape,
        "dtype": x.dtype if dtype is None else dtype,
        "order": order,
        "device": device or x.device,
    }


def empty_like(
    prototype: Any,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: DeviceLike | None = None,
) -> Array:
    """Return an array like another, whose elements are not set."""
    return empty(**_like(prototype, dtype, order, shape, device))


def zeros_like(
    a: Any,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: DeviceLike | None = None,
) -> Array:
    """Return zeros with the shape, dtype and device of `a`."""
    return zeros(**_like(a, dtype, order, shape, device))


def ones_like(
    a: Any,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: DeviceLike | None = None,
) -> Array:
    """Return ones with the shape, dtype and device of `a`."""
    return ones(**_like(a, dtype, order, shape, device))


def full_like(
    a: Any,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: DeviceLike | None = None,
) -> Array:
    """Return `fill_value` with the shape, dtype and device of `a`."""
    return full(fill_value=fill_value, **_like(a, dtype, order, shape, device))


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike | None = None,
    like: Any = None,
) -> Array:
    """Return a matrix with ones on the `k`th diagonal and zeros elsewhere."""
    return _in_order(ops.eye(N, M, k=k, dtype=dtype, device=_device(device, like)), order, None)


def identity(n: int, dtype: DTypeLike | None = None, *, like: Any = None) -> Array:
    """Return the identity matrix."""
    return eye(n, dtype=dtype, like=like)


def _as_bound(number: Any) -> Any:
    """An integer that a trace has yet to compute stays as it is."""
    if is_array(number) and not number.ndim and number.dtype.kind in "iu" and is_traced(number):
        return number
    return number if is_symbol(number) and isinstance(number, int) else as_scalar(number)


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
    like: Any = None,
) -> Array:
    """Return the values from `start` up to but excluding `stop`, `step` apart. One argument alone is `stop`."""
    if start is None and stop is None:
        raise error(TypeError, "needs a stop")
    given = (0, start) if stop is None else (0 if start is None else start, stop)
    first, end, gap = (_as_bound(each) for each in (*given, 1 if step is None else step))
    values = ops.arange(first, end, gap, dtype=dtype, device=_device(device, like))
    if values.dtype.kind not in "iu" or not (isinstance(first, float) or isinstance(gap, float)):
        return values
    whole = int(first.real)  # NumPy truncates the first two values, and goes on by their difference
    return cast(places(values.size, values) * (int((first + gap).real) - whole) + whole, dtype)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike | None = None,
) -> Any:
    """Return `num` evenly spaced values from `start` to `stop`, and with `retstep`, their spacing too."""
    first, last = (end if is_weak(end) else conversion.asarray(end, device=device) for end in (start, stop))
    values = creation.linspace(first, last, num, endpoint=endpoint, device=device)
    is_whole = dtype is not None and as_dtype(dtype).kind in "iu"
    result = cast(ops.floor(values) if is_whole else values, dtype)
    result = moveaxis(result, 0, axis) if axis else result
    if not retstep:
        return result
    span = conversion.asarray(last, dtype=values.dtype, device=values.device) - conversion.asarray(
        first, dtype=values.dtype, device=values.device
    )
    return result, span / (num - bool(endpoint)) if num > bool(endpoint) else math.nan


def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: DTypeLike | None = None, axis: int = 0
) -> Array:
    """Return `num` values from `start` to `stop`, each the same multiple of the last."""
    ends = [inexact(end) for end in as_arrays(start, stop)]
    wide = result_type(*ends) if dtype is None else promote(result_type(*ends), as_dtype(dtype))
    first, last = broadcast_arrays(*[cast(end, wide) for end in ends])
    if holds_anywhere((first == 0) | (last == 0)):
        raise error(ValueError, "a geometric sequence cannot include zero")
    direction = ops.sign(first)
    values = direction * 10.0 ** creation.linspace(
        ops.log10(first / direction), ops.log10(last / direction), num, endpoint=endpoint
    )
    values[:1] = first
    if num > 1 and endpoint:
        values[-1] = last
    return cast(moveaxis(values, 0, axis), dtype)


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    """Return one coordinate array for each vector. `sparse` ones are left to broadcast."""
    if not sparse:
        return creation.meshgrid(*xi, indexing=indexing)
    require_choice("indexing", indexing, ("xy", "ij"))
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    pairs = zip(as_arrays(*xi), axes, strict=True)
    return tuple(
        ops.reshape(x, with_length((1,) * len(xi), axis, x.size), copy=bool(copy) or None) for x, axis in pairs
    )


def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = None, *, like: Any = None) -> Array:
    """Return a matrix with ones on and below the `k`th diagonal, and zeros above."""
    one = ops.ones((), dtype=dtype, device=_device(None, like))
    return creation.tril(ops.broadcast_to(one, (N, N if M is None else M)), k=k)


def _as_matrices(m: Any) -> Array:
    x = conversion.asarray(m)
    return ops.broadcast_to(x, x.shape * 2) if x.ndim == 1 else x


def tril(m: Any, k: int = 0) -> Array:
    """Return a copy of each matrix with zeros above the `k`th diagonal. A vector stands for each row of a square."""
    return creation.tril(_as_matrices(m), k=k)


def triu(m: Any, k: int = 0) -> Array:
    """Return a copy of each matrix with zeros below the `k`th diagonal. A vector stands for each row of a square."""
    return creation.triu(_as_matrices(m), k=k)


def diagflat(v: Any, k: int = 0) -> Array:
    """Return a matrix with the flattened `v` on its `k`th diagonal."""
    return diag(flat(v), k)


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Array:
    """Return the first `N` powers of a vector as columns, from the highest unless `increasing`."""
    base = vector(x, "x")
    count = base.size if N is None else as_int(N)
    factors = ops.broadcast_to(
        cast(base, supported_on(promote(base.dtype, int64), base.device))[:, None], (base.size, count)
    )
    powers = ops.cumulative_prod(factors[:, 1:], axis=1, dtype=factors.dtype, include_initial=True)[:, :count]
    return powers if increasing else ops.flip(powers, axis=1)


def frombuffer(
    buffer: Any, dtype: DTypeLike | None = None, count: int = -1, offset: int = 0, *, like: Any = None
) -> Array:
    """Return a vector over a buffer's bytes, from `offset`: `count` elements, or all. Swapped bytes give a copy."""
    wanted = float64 if dtype is None else dtype
    is_swapped = is_byte_swapped(wanted)
    own = as_dtype(wanted[1:] if is_swapped and isinstance(wanted, str) else wanted)
    values = arrangement.frombuffer(buffer, own, count, offset, device=_device(None, like))
    return values.byteswap() if is_swapped else values


def fromiter(iter: Iterable[Any], dtype: DTypeLike, count: int = -1, *, like: Any = None) -> Array:
    """Return an iterable's first `count` items, or all. A dtype such as `dtype((int, 2))` makes each a row."""
    base, shape = getattr(dtype, "subdtype", None) or (dtype, ())
    items, parts = itertools.islice(iter, None if count < 0 else count), list["Array"]()
    while not parts or len(parts[-1]) == _AT_A_TIME:
        some = list(itertools.islice(items, _AT_A_TIME))
        parts.append(ops.reshape(array(some, base, like=like), (len(some), *shape)))
    if len(values := ops.concat(parts)) < count:
        raise error(ValueError, f"the iterator has {len(values)} items, and count is {count}")
    return values
