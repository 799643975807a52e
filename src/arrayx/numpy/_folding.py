"""Folds by any function of two operands: what the methods of a ufunc do."""

from __future__ import annotations

import itertools
import math
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import holds_anywhere
from arrayx._dtypes import (
    HALVES,
    int64,
    promote,
    supported_on,
)
from arrayx._ffi import lib, reads_directly, set_scalar, writes_directly
from arrayx._numpy import reductions
from arrayx._numpy.results import deliver
from arrayx._operands import indexing
from arrayx._operands.arguments import (
    resolve_axes,
)
from arrayx._operands.conversion import as_operand, is_array, is_weak
from arrayx._standard.manipulation import broadcast_arrays, moveaxis
from arrayx._table import ROWS
from arrayx.devices import META
from arrayx.numpy._arguments import cast, integers, operands, places, truths

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array, DTypeLike

_REDUCTIONS: dict[str, Callable[..., Array]] = {"add": reductions.sum, "multiply": reductions.prod}
_EXTREMES: dict[str, Callable[..., Array]] = {"maximum": reductions.max, "minimum": reductions.min}
_TRUTHS: dict[str, Callable[..., Array]] = {"logical_and": reductions.all, "logical_or": reductions.any}
_SCANS: dict[str, Callable[..., Array]] = {
    "add": ops.cumulative_sum,
    "multiply": ops.cumulative_prod,
    "maximum": ops.cumulative_max,
    "minimum": ops.cumulative_min,
    "logical_or": ops.cumulative_max,
    "logical_and": ops.cumulative_min,
}
_PIECE = 1 << 15
_COSTLY = ("hypot", "logaddexp")  # so they gain by steps that use vectors and threads
# Those whose operands may be taken in any order and grouping.
_REORDERABLE = frozenset(
    (
        *_SCANS,
        "fmax",
        "fmin",
        "logical_xor",
        "bitwise_and",
        "bitwise_or",
        "bitwise_xor",
        "gcd",
        "hypot",
        "logaddexp",
        "logaddexp2",
    )
)


class Folding(NamedTuple):
    name: str
    function: Callable[..., Array]
    identity: Any

    def _terms(self, x: Array, dtype: DTypeLike | None) -> Array:
        """Return `x` in the dtype of its fold."""
        if dtype is not None:
            return cast(x, dtype)
        none = ops.empty(0, dtype=x.dtype, device=META)
        made = (ops.sum(none) if self.name in _REDUCTIONS else self.function(none, none)).dtype
        if made.kind == "b" and x.dtype.kind != "b" and not self.name.startswith("logical_"):
            raise error(TypeError, f"{self.name} cannot fold {x.dtype}, as its result is bool")
        return cast(x, supported_on(made, x.device))

    def _is_direct(self, x: Array, *others: Any) -> bool:
        """Return whether the core can take one element after another, as no level or mode need see the steps."""
        row = self.function.__name__
        is_row = self.function is getattr(ops, row, None) and len(ROWS[row].params) == 2 and x.dtype not in HALVES
        is_plain = all(
            reads_directly(y, (...,) * bool(y.ndim)) and y.device is x.device for y in (x, *others) if is_array(y)
        )
        if not (is_row and is_plain and x.size) or (row == "pow" and x.dtype.kind != "f"):  # which may raise
            return False
        none = ops.empty(0, dtype=x.dtype, device=META)
        return self.function(none, none).dtype is x.dtype

    def _runs(self, lines: Array, starts: Array) -> Array:
        return lib.ax_fold_runs(lines, starts, self.function.__name__, self.name in _REORDERABLE)  # type: ignore[no-any-return]

    def _by_halves(self, x: Array) -> Array:
        odd = []
        while len(x) > 1:
            half = len(x) // 2
            odd += [x[-1]] * (len(x) % 2)
            x = self.function(x[:half], x[half : 2 * half])
        return reduce(self.function, odd, x[0])

    def reduce(
        self, x: Array, axis: Any, dtype: DTypeLike | None, out: Any, keepdims: bool, initial: Any, where: Any
    ) -> Array:
        if self.name in _REDUCTIONS:
            return _REDUCTIONS[self.name](x, axis, dtype, out, keepdims, initial, where)
        x = self._terms(x, dtype)
        if self.name in _EXTREMES:
            return _EXTREMES[self.name](x, axis, out, keepdims, initial, where)
        if self.name in _TRUTHS and initial is None and x.dtype.kind == "b":
            return _TRUTHS[self.name](x, axis, out, keepdims, where=where)
        axes = resolve_axes(range(x.ndim) if reductions.axes_of(x, axis) is None else axis, x.ndim)
        if len(axes) > 1 and self.name not in _REORDERABLE:
            raise error(ValueError, f"{self.name} is not reorderable, so it folds at most one axis")
        kept = [length for i, length in enumerate(x.shape) if i not in axes]
        shape = (math.prod(x.shape[i] for i in axes), *kept)
        mask = None if where is True else ops.broadcast_to(truths(where, x.device), x.shape)
        lines, mask = (y if y is None else ops.reshape(moveaxis(y, axes, range(len(axes))), shape) for y in (x, mask))
        assert lines is not None
        result = self._fold(lines, mask, self.identity if initial is None else initial)
        return deliver(ops.expand_dims(result, axes) if keepdims else result, out)

    def _fold(self, lines: Array, mask: Array | None, initial: Any) -> Array:
        """Fold the first axis."""
        if initial is None and (mask is not None or not len(lines)):
            raise error(ValueError, f"{self.name} has no identity, so it needs initial where nothing may be folded")
        start = (
            None
            if initial is None
            else ops.broadcast_to(cast(as_operand(initial, lines.device), lines.dtype), lines.shape[1:])
        )
        if start is not None and self.name == "logaddexp" and mask is None:
            return ops.logaddexp(start, ops.logsumexp(lines, axis=0))
        if self.name == "subtract" and mask is None and len(lines) and not self._is_direct(lines, start):
            first, rest = (lines[0], lines[1:]) if start is None else (start, lines)
            return first - ops.sum(rest, axis=0, dtype=lines.dtype)
        if self.name in _REORDERABLE and len(lines):
            if mask is not None:
                lines = ops.where(
                    mask,
                    lines,
                    cast(as_operand(initial if self.identity is None else self.identity, lines.device), lines.dtype),
                )
            is_direct = self.name not in _COSTLY and self._is_direct(lines)
            if is_direct and len(lines) > _PIECE:  # which the threads share
                lines = self._runs(lines, ops.arange(0, len(lines), _PIECE, device=lines.device))
            total = self._runs(lines, places(1, lines))[0] if is_direct else self._by_halves(lines)
            return set_scalar(total.copy() if start is None else self.function(start, total), True)
        if mask is None and self._is_direct(lines, start):
            return self._runs(lines if start is None else ops.concat((start[None], lines)), places(1, lines))[0]
        total = lines[0] if start is None else start
        for i in range(start is None, len(lines)):
            made = cast(self.function(total, lines[i]), lines.dtype)
            total = made if mask is None else ops.where(mask[i], made, total)
        return set_scalar(total.copy(), True)

    def _by_pairs(self, x: Array) -> Array:
        """Scan the folds of neighbours, and fill in the rest, which takes linear work in few steps."""
        out = x.copy()
        if len(x) > 1:
            out[1::2] = odd = self._by_pairs(self.function(x[:-1:2], x[1::2]))
            out[2::2] = self.function(odd[: (len(x) - 1) // 2], x[2::2])
        return out

    def accumulate(self, x: Array, axis: int, dtype: DTypeLike | None) -> Array:
        if not x.ndim:
            raise error(TypeError, "cannot accumulate on a scalar")
        x = self._terms(x, dtype)
        if self.name in _SCANS:
            return _SCANS[self.name](x, axis=axis, **({"dtype": x.dtype} if self.name in _REDUCTIONS else {}))
        lines = moveaxis(x, axis, 0)
        if self.name not in _COSTLY and self._is_direct(lines):
            out = lib.ax_scan_in_order(lines, self.function.__name__)
        elif self.name == "subtract":
            out = ops.cumulative_sum(ops.concat((lines[:1], -lines[1:])), axis=0, dtype=x.dtype)
        elif self.name in _REORDERABLE or not len(lines):
            out = self._by_pairs(lines)
        else:
            out = ops.stack(list(itertools.accumulate(lines, lambda a, b: cast(self.function(a, b), x.dtype))))
        return moveaxis(out, 0, axis)

    def reduceat(self, x: Array, indices: Any, axis: int, dtype: DTypeLike | None) -> Array:
        lines, starts = moveaxis(self._terms(x, dtype), axis, 0), integers(indices, x.device)
        if starts.ndim != 1 or holds_anywhere((starts < 0) | (starts >= len(lines))):
            raise error(IndexError, f"the indices must be a vector of places from 0 up to {len(lines)}")
        if starts.size and self._is_direct(lines, starts):
            return moveaxis(self._runs(lines, starts), 0, axis)
        stops = ops.concat((starts[1:], ops.full(min(starts.size, 1), len(lines), device=x.device)))
        counts = ops.maximum(stops - starts - 1, 0)
        runs = ops.repeat_indices(counts)
        shifts = starts + 1 - (ops.cumulative_sum(counts) - counts)
        out = lines[starts]
        self.at(out, runs, lines[places(runs.size, x) + shifts[runs]])
        return moveaxis(out, 0, axis)

    def at(self, a: Array, key: Any, b: Any) -> None:
        view, indices, axis = indexing.select(a, key)
        values = [] if b is None else operands(a, b)[1:]
        if not indices:
            ops.assign(view, cast(self.function(view, *values), a.dtype))
            return
        common = promote(a.dtype, values[0] if is_weak(values[0]) else values[0].dtype) if values else None
        if common and common.kind == a.dtype.kind and self.name == "add":
            ops.accumulate(view, indices, axis, values[0])
            return
        if common is a.dtype and self._is_direct(view, *indices, *values) and writes_directly(view, ..., 0):
            lib.ax_combine_at(view, tuple(indices), axis, values[0], self.function.__name__)
            return
        if common is a.dtype and common.kind in "fc" and self.name == "subtract":
            ops.accumulate(view, indices, axis, -values[0])
            return
        shape = ops.gather(view, indices, axis).shape  # which checks the indices
        spread = broadcast_arrays(*indices)
        lead, count, axes = spread[0].ndim, spread[0].size, range(axis, axis + len(indices))
        lines = moveaxis(view, axes, range(len(indices)))
        rows = [ops.reshape(cast(index, int64), -1) % max(n, 1) for index, n in zip(spread, lines.shape, strict=False)]
        if values:
            value = ops.broadcast_to(as_operand(b, a.device, promote(a.dtype, b) if is_weak(b) else None), shape)
            values = [
                ops.reshape(moveaxis(value, range(axis, axis + lead), range(lead)), (count, *lines.shape[len(rows) :]))
            ]
        if count:
            self._in_turns(lines, rows, values)

    def _in_turns(self, lines: Array, rows: list[Array], values: list[Array]) -> None:
        """Apply it to the elements that `rows` index. No turn names one twice."""
        numbers = reduce(lambda total, i: total * lines.shape[i] + rows[i], range(1, len(rows)), rows[0])
        if (size := math.prod(lines.shape[: len(rows)])) <= 8 * len(numbers):  # so counting beats sorting
            ops.accumulate(counts := ops.zeros(size, dtype=int64, device=lines.device), (numbers,), 0, 1)
            if not holds_anywhere(counts > 1):
                lines[tuple(rows)] = cast(self.function(lines[tuple(rows)], *values), lines.dtype)
                return
        order = ops.argsort(numbers)
        ordered, spots = numbers[order], places(len(order), lines)
        is_first = ops.concat((ops.ones(1, dtype=bool, device=lines.device), ordered[1:] != ordered[:-1]))
        ranks = spots - ops.cumulative_max(ops.where(is_first, spots, 0))
        values = [value[order] for value in values]
        while self.name in _REORDERABLE and values and holds_anywhere(ranks > 0):  # neighbours fold first
            is_kept = ranks % 2 == 0
            (seconds,) = ops.coordinates(~is_kept)
            values = [cast(values[0], promote(values[0].dtype, lines.dtype))]
            values[0][seconds - 1] = self.function(values[0][seconds - 1], values[0][seconds])
            order, ranks, values = order[is_kept], ranks[is_kept] // 2, [values[0][is_kept]]
        turns, sizes = ops.argsort(ranks), ops.zeros(int(ops.max(ranks)) + 1, dtype=int64, device=lines.device)
        ops.accumulate(sizes, (ranks,), 0, 1)
        for start, stop in itertools.pairwise([0, *ops.cumulative_sum(sizes).tolist()]):
            chosen = turns[start:stop]
            key = tuple(row[order[chosen]] for row in rows)
            lines[key] = cast(self.function(lines[key], *[value[chosen] for value in values]), lines.dtype)
