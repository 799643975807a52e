"""Rules of the linear and bilinear rows: the forward rule is the op itself, so each states only its transpose."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._dispatch.levels import run_row
from arrayx._dtypes import float32
from arrayx._operands.arguments import along, resolve_axes, resolve_axis, with_length
from arrayx._rules.rule import RESULT, Derivative, Form, adjoint, as_dtype_of, conj, total, zeros_for
from arrayx._rules.zeros import marked_product, marked_sum, stopped_by_zeros, unused_for
from arrayx._standard.creation import tril, triu

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array

# These take their arrays spread out, as `(*arrays, axis)`.
JOINS = ("concat", "stack")


class Scatter(NamedTuple):
    """A cotangent that is zero but for some elements. The engine adds these in place."""

    indices: tuple[Array, ...]
    axis: int
    values: Array


def linear_rule(name: str, transpose: Callable[..., Any], needs: tuple[int, ...] = ()) -> Derivative:
    """Return the rule of a row that is linear in its first argument."""
    return Derivative(
        name,
        {0: needs},
        lambda tangents, y, x, *rest: run_row(name, (tangents[0], *rest)),
        lambda g, wanted, y, *args: (transpose(g, *args),),
    )


def reduced_axes(x: Form | Array, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else resolve_axes(axis, x.ndim)


def with_axes_kept(y: Array, x: Form | Array, axis: Any, keepdims: bool) -> Array:
    """Return a reduction's result so that it broadcasts against the input."""
    return y if keepdims or axis is None else ops.expand_dims(y, reduced_axes(x, axis))


def _sum(g: Array, x: Form, axis: Any, dtype: Any, keepdims: bool) -> Array:
    return ops.broadcast_to(with_axes_kept(g, x, axis, keepdims), x.shape)


def _mean(g: Array, x: Form, axis: Any, keepdims: bool) -> Array:
    count = math.prod(x.shape[i] for i in reduced_axes(x, axis))
    share = as_dtype_of(g, float32) if g.dtype.itemsize == 2 else g  # which could not hold `1 / count`
    return _sum(as_dtype_of(share * (1 / max(count, 1)), g.dtype), x, axis, None, keepdims)


def _sum_forward(tangents: Sequence[Array], y: Array, x: Array, axis: Any, dtype: Any, keepdims: bool) -> Array:
    return marked_sum(tangents[0], axis, keepdims, dtype)


def _mean_forward(tangents: Sequence[Array], y: Array, x: Array, axis: Any, keepdims: bool) -> Array:
    unused = ops.all(ops.is_unused(tangents[0]), axis=axis, keepdims=keepdims)
    return ops.marked(ops.mean(tangents[0], axis=axis, keepdims=keepdims), unused)


def _cumulative_sum(g: Array, x: Form, axis: int | None, dtype: Any, include_initial: bool) -> Array:
    axis = resolve_axis(axis or 0, g.ndim)
    terms = along(g, axis, slice(1, None)) if include_initial else g
    return ops.flip(ops.cumulative_sum(ops.flip(terms, axis=axis), axis=axis), axis=axis)


def _compress(g: Array, x: Form, mask: Array) -> Array | Scatter:
    return Scatter(tuple(ops.coordinates(mask)), 0, g) if mask.ndim else marked_sum(g, None, False)


def _with_length(x: Array, axis: int, length: int) -> Array:
    """Undo the cutting or padding of a transform's input."""
    axis = resolve_axis(axis, x.ndim)
    if length <= x.shape[axis]:
        return along(x, axis, slice(length))
    padding = zeros_for(Form(with_length(x.shape, axis, length - x.shape[axis]), x.dtype, x.device))
    return ops.concat((x, padding), axis=axis)


def _from_complex_points(g: Array, x: Form, n: int, axis: int, inverse: bool, scale: float) -> Array:
    return _with_length(ops.fft_c2c(g, n, axis, not inverse, scale), axis, x.shape[axis])


def _from_real_points(g: Array, x: Form, n: int, axis: int, inverse: bool, scale: float) -> Array:
    """Each term but the first and the middle one also stands for its mirror image."""
    terms = ops.fft_r2c(g, n, axis, not inverse, scale)
    ops.update(along(terms, resolve_axis(axis, g.ndim), slice(1, (n + 1) // 2)), "multiply", 2)
    return _with_length(terms, axis, x.shape[axis])


def _join_tangents(name: str) -> Callable[..., Array]:
    def forward(tangents: Sequence[Array | None], y: Array, *args: Any) -> Array:
        parts = tuple(
            unused_for(Form(x.shape, y.dtype, x.device)) if t is None else t
            for t, x in zip(tangents[:-1], args[:-1], strict=True)
        )
        joined: Array = run_row(name, (parts, args[-1]))
        return joined

    return forward


def _split(g: Array, wanted: Sequence[object], y: Form, *args: Any) -> list[Array | None]:
    *forms, axis = args
    parts, start = [], 0
    for want, x in zip(wanted, forms, strict=False):
        stop = start + (math.prod(x.shape) if axis is None else x.shape[axis])
        parts.append(
            ops.reshape(along(g, resolve_axis(axis or 0, g.ndim), slice(start, stop)), x.shape) if want else None
        )
        start = stop
    return parts


def _unstack(g: Array, wanted: Sequence[object], y: Form, *args: Any) -> list[Array | None]:
    axis = resolve_axis(args[-1], g.ndim)
    return [along(g, axis, i) if want else None for i, want in enumerate(wanted)]


def _matmul_forward(tangents: Sequence[Array | None], y: Array, x1: Array, x2: Array) -> Array | None:
    t1, t2 = tangents
    return total(
        None if t1 is None else marked_product(t1, x2, 0, True),
        None if t2 is None else marked_product(x1, t2, 1, True),
    )


def product_for(
    wanted: Sequence[Any], place: int, left: Array, right: Array, changing: int, is_rooted: bool = False
) -> Array:
    """Return the cotangent of one of two factors, which is a product whose operand `changing` is a cotangent.

    If a root was taken of the result, that cotangent may be infinite.
    """
    if is_rooted:
        left, right = stopped_by_zeros(left, right, changing)
    return marked_product(left, right, changing, wanted[1 - place] is None) if wanted[place].is_steep else left @ right


def as_rows(x: Array) -> Array:
    return ops.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def _matmul_transpose(
    g: Array, wanted: Sequence[object], y: Form, x1: Array, x2: Array, is_rooted: bool = False
) -> list[Array | None]:
    if x2.ndim == 1:
        g = ops.expand_dims(g, -1)
    if x1.ndim == 1:
        g = ops.expand_dims(g, -2)
    first = second = None
    if wanted[0]:
        first = product_for(wanted, 0, g, ops.expand_dims(conj(x2), 0) if x2.ndim == 1 else adjoint(x2), 0, is_rooted)
    if wanted[1]:
        left = ops.expand_dims(x1, 0) if x1.ndim == 1 else x1
        # One matrix that met a whole batch takes one tall product, and no sum over the batch.
        left, g = (as_rows(left), as_rows(g)) if x2.ndim <= 2 else (left, g)
        second = product_for(wanted, 1, adjoint(left), g, 1, is_rooted)
        if x2.ndim == 1:
            second = ops.squeeze(second, -1)
    return [first, second]


def _solver(name: str) -> Derivative:
    """`triangular_solve` has the options `lower` and `unit`, and `solve` has none."""

    def part_read(a: Array, *options: bool) -> Array:
        if not options:
            return a
        lower, unit = map(bool, options)
        return tril(a, k=-unit) if lower else triu(a, k=unit)

    def forward(tangents: Sequence[Array | None], y: Array, a: Array, b: Array, *options: bool) -> Array:
        # Vectors become columns, as only a one-dimensional right-hand side would count as one.
        ta, tb = tangents[:2]
        columns = (lambda x: ops.expand_dims(x, -1)) if b.ndim == 1 else (lambda x: x)
        change = total(
            None if ta is None else -(part_read(ta, *options) @ columns(y)), None if tb is None else columns(tb)
        )
        return ops.reshape(run_row(name, (a, change, *options)), y.shape)

    def transpose(
        g: Array, wanted: Sequence[object], y: Array, a: Array, b: Form, *options: bool
    ) -> list[Array | None]:
        is_vector, mirrored = b.ndim == 1, (not options[0], options[1]) if options else ()
        gb = getattr(ops, name)(adjoint(a), ops.expand_dims(g, -1) if is_vector else g, *mirrored)
        ga = part_read(-gb @ adjoint(ops.expand_dims(y, -1) if is_vector else y), *options) if wanted[0] else None
        return [ga, ops.squeeze(gb, -1) if is_vector else gb]

    return Derivative(name, {0: (RESULT, 1), 1: (1,)}, forward, transpose)


RULES = [
    Derivative("cast", {0: ()}, lambda tangents, *_: tangents[0], lambda g, *_: (g,)),
    linear_rule("transfer", lambda g, x, device: ops.transfer(g, x.device)),
    linear_rule("gather", lambda g, x, indices, axis: Scatter(indices, axis, g), needs=(2,)),
    linear_rule("compress", _compress, needs=(2,)),
    linear_rule("sum", _sum)._replace(forward=_sum_forward),
    linear_rule("mean", _mean)._replace(forward=_mean_forward),
    linear_rule("cumulative_sum", _cumulative_sum),
    linear_rule("fft_c2c", _from_complex_points),
    linear_rule("fft_r2c", _from_complex_points),
    linear_rule("fft_c2r", _from_real_points),
    Derivative("concat", {}, _join_tangents("concat"), _split),
    Derivative("stack", {}, _join_tangents("stack"), _unstack),
    Derivative("matmul", {0: (2,), 1: (1,)}, _matmul_forward, _matmul_transpose),
    _solver("solve"),
    _solver("triangular_solve"),
]
