"""How each row runs on a whole batch at once. The batch is the leading axis of every batched value and result.

A rule gets the row's name, its result as planned for one member, and its arguments with each array as `Lanes`.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import run_row
from arrayx._dtypes import int64
from arrayx._operands.arguments import resolve_axes, resolve_axis, with_length
from arrayx._standard.indexing import take_along_axis
from arrayx._standard.manipulation import moveaxis
from arrayx._table import ROWS

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array


class Lanes(NamedTuple):
    """An operand: an inner array or a Python scalar."""

    value: Any
    is_batched: bool
    shape: tuple[int, ...]  # of one member
    size: int  # of the batch

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def all(self) -> Array:
        members: Array = self.value if self.is_batched else ops.broadcast_to(self.value, (self.size, *self.shape))
        return members

    def aligned(self, ndim: int) -> Any:
        """Return a value that broadcasts against a batch whose members have `ndim` axes."""
        if self.ndim > ndim:  # a written value may have extra axes of length 1
            return ops.squeeze(self.value, range(self.is_batched, self.is_batched + self.ndim - ndim))
        is_ready = not self.is_batched or self.ndim == ndim
        return self.value if is_ready else ops.expand_dims(self.value, range(1, 1 + ndim - self.ndim))

    def flat(self) -> Array:
        return ops.reshape(self.all(), (self.size, math.prod(self.shape)))


def _elementwise(name: str, plan: Array, *operands: Lanes) -> Any:
    return run_row(name, [x.aligned(plan.ndim) for x in operands])


def _trailing_axes(name: str, plan: Any, x: Lanes, *options: Any) -> Any:
    return run_row(name, (x.value, *options))


def _reduction(name: str, plan: Array, x: Lanes, axis: Any, *options: Any) -> Any:
    axes = range(x.ndim) if axis is None else resolve_axes(axis, x.ndim)
    return run_row(name, (x.value, [i + 1 for i in axes], *options))


def _along_an_axis(name: str, plan: Array, x: Lanes, axis: int | None, *options: Any) -> Any:
    if axis is None or x.ndim == 0:
        return run_row(name, (x.flat(), 1, *options))
    return run_row(name, (x.value, resolve_axis(axis, x.ndim) + 1, *options))


def _fourier(name: str, plan: Array, x: Lanes, n: int, axis: int, *options: Any) -> Any:
    return run_row(name, (x.value, n, resolve_axis(axis, x.ndim) + 1, *options))


def _join(name: str, plan: Array, arrays: tuple[Lanes, ...], axis: int | None) -> Any:
    if axis is None:
        return ops.concat([x.flat() for x in arrays], axis=1)
    return run_row(name, (tuple(x.all() for x in arrays), resolve_axis(axis, plan.ndim) + 1))


def _as_matrices(x: Lanes, new_axis: int) -> Lanes:
    if x.ndim != 1:
        return x
    return x._replace(
        value=ops.expand_dims(x.value, new_axis), shape=(1, *x.shape) if new_axis == -2 else (*x.shape, 1)
    )


def _matrices(name: str, plan: Array, x1: Lanes, x2: Lanes, *options: bool) -> Any:
    x1, x2 = _as_matrices(x1, -2), _as_matrices(x2, -1)
    if not x1.is_batched and x1.ndim == x2.ndim == 2 and (name != "matmul" or x2.shape[1] == 1):
        # The members become columns, so that the one matrix is factorized or read once.
        rows, cols = x2.shape
        result = run_row(name, (x1.value, ops.reshape(moveaxis(x2.value, 0, 1), (rows, x2.size * cols)), *options))
        return moveaxis(ops.reshape(result, (x1.shape[0], x2.size, cols)), 1, 0)
    ndim = max(x1.ndim, x2.ndim)
    return run_row(name, (x1.aligned(ndim), x2.aligned(ndim), *options))


def _indexing(x: Lanes, indices: tuple[Lanes, ...], axis: int) -> tuple[Array, tuple[Array, ...], int, int]:
    """Return what to index with, from which axis, and where the batch is among the axes of the selection."""
    axis = resolve_axis(axis, x.ndim)
    if not any(index.is_batched for index in indices):
        return x.value, tuple(index.value for index in indices), axis + 1, 0
    ndim = max(index.ndim for index in indices)
    aligned = tuple(index.aligned(ndim) for index in indices)
    if not x.is_batched:
        return x.value, aligned, axis, axis
    member = ops.reshape(ops.arange(x.size, dtype=int64, device=x.value.device), (x.size, *[1] * ndim))
    return moveaxis(x.value, 0, axis), (member, *aligned), axis, axis


def _gather(name: str, plan: Array, x: Lanes, indices: tuple[Lanes, ...], axis: int) -> Array:
    *how, batch_axis = _indexing(x, indices, axis)
    return moveaxis(run_row(name, how), batch_axis, 0)


def _scatter(name: str, plan: None, x: Lanes, indices: tuple[Lanes, ...], axis: int, value: Lanes) -> None:
    *how, batch_axis = _indexing(x, indices, axis)
    ndim = x.ndim - len(indices) + max(index.ndim for index in indices)
    written = value.aligned(ndim)
    if value.is_batched or value.ndim:
        written = ops.expand_dims(written, range(ndim + 1 - written.ndim))
        written = moveaxis(written, 0, batch_axis)
    getattr(ops, name)(*how, written)


def _write(name: str, plan: None, x: Lanes, *rest: Any) -> None:
    getattr(ops, name)(x.value, *[arg.aligned(x.ndim) if isinstance(arg, Lanes) else arg for arg in rest])


def _ranked(name: str, plan: Array, x: Lanes, ranks: Lanes) -> Array:
    return ops.ranked(x.all(), ranks.all())


def _precedes(a: Array, b: Array) -> Array:
    """Compare in the order of `sort`, with NaN last."""
    return (a < b) | (ops.isnan(b) & ~ops.isnan(a))


def _bisect(name: str, plan: Array, ordered: Lanes, values: Lanes, right: bool) -> Array:
    """With a vector for each member, all the binary searches take their steps together."""
    if not ordered.is_batched:
        return ops.bisect(ordered.value, values.value, right)
    keys, length = values.flat(), ordered.shape[0]
    found = ops.zeros(keys.shape, dtype=int64, device=keys.device)
    for bit in reversed(range(length.bit_length())):
        further = found + (1 << bit)
        last = take_along_axis(ordered.value, ops.minimum(further, length) - 1, axis=1)
        is_passed = ~_precedes(keys, last) if right else _precedes(last, keys)
        found = ops.where(is_passed & (further <= length), further, found)
    return found


def _folded(x: Lanes, axis: int) -> Array:
    """Return the members joined along an axis."""
    return ops.reshape(moveaxis(x.all(), 0, axis), with_length(x.shape, axis, x.size * x.shape[axis]))


def _unfolded(y: Array, plan: Array, size: int, axis: int) -> Array:
    return moveaxis(ops.reshape(y, (*plan.shape[:axis], size, *plan.shape[axis:])), axis, 0)


def _images(name: str, plan: Any, x: Lanes, *rest: Any) -> Any:
    results = run_row(name, [_folded(arg, 0) if isinstance(arg, Lanes) else arg for arg in (x, *rest)])
    if type(results) is tuple:
        return tuple(_unfolded(y, each, x.size, 0) for y, each in zip(results, plan, strict=True))
    return _unfolded(results, plan, x.size, 0)


def _convolution(name: str, plan: Array, x: Lanes, weight: Lanes, bias: Lanes, *options: Any) -> Array:
    """Members with weights of their own become groups."""
    if not (weight.is_batched or bias.is_batched):
        return _unfolded(run_row(name, (_folded(x, 0), weight.value, bias.value, *options)), plan, x.size, 0)
    if not x.size:
        return ops.zeros((0, *plan.shape), dtype=plan.dtype, device=x.value.device)
    offsets = _folded(bias, 0) if bias.ndim else bias.value
    joined = run_row(name, (_folded(x, 1), _folded(weight, 0), offsets, *options[:-1], options[-1] * x.size))
    return _unfolded(joined, plan, x.size, 1)


def _convolution_weights(name: str, plan: Array, x: Lanes, g: Lanes, *options: Any) -> Array:
    joined = run_row(name, (_folded(x, 1), _folded(g, 1), *options[:-1], max(options[-1] * x.size, 1)))
    return _unfolded(joined, plan, x.size, 0)


def _varying_shape(name: str, *_: Any) -> Any:
    raise error(
        ValueError,
        "under vmap the result's shape would depend on each member's values; keep the shape fixed, as where() does",
    )


def _compress(name: str, plan: None, x: Lanes, mask: Lanes) -> Array:
    if mask.is_batched:
        _varying_shape(name)
    places = ops.compress(ops.reshape(ops.arange(math.prod(x.shape), device=x.value.device), x.shape), mask.value)
    return ops.gather(x.flat(), (places,), 1)


def _item(name: str, *_: Any) -> Any:
    raise error(
        ValueError,
        "under vmap an array has a value for each member, and so no single Python value; branch with where()",
    )


# A row's `batching` is the name of its rule here, less the underscore.
RULES: dict[str, Callable[..., Any]] = {
    name: globals()[f"_{row.batching}"] for name, row in ROWS.items() if row.batching
}

# These cannot run on `meta`.
UNPLANNED = frozenset(("transfer", *[name for name, row in ROWS.items() if row.needs]))
