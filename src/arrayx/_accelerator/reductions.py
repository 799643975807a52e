"""The reductions. Each is one of the kernels' folds, between casts."""

from __future__ import annotations

import math
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._accelerator.checks import require_dtype
from arrayx._accelerator.driver import Kernel, packed
from arrayx._accelerator.generator import FOLDS
from arrayx._accelerator.maps import as_type, compute, copy_into
from arrayx._accelerator.memory import (
    CORE,
    USUAL_RANK,
    Shape,
    allocated,
    bounded,
    in_memory_order,
    merged,
    new_array,
    strides_over,
    walk,
)
from arrayx._accelerator.sketches import Plan, Sketch, are_interleaved, teams_for
from arrayx._accelerator.sources import kernel_from
from arrayx._accelerator.types import looped_as, number_words, widest
from arrayx._dtypes import CODES, as_dtype, float16, float32, int64, promote, real_of
from arrayx._dtypes import bool as bool_
from arrayx._operands.arguments import as_ints
from arrayx._operands.scaling import scaled, scaled_back
from arrayx._standard.indexing import take_along_axis

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx.devices import Device

_TRUTHS = {"all": "min", "any": "max", "count_nonzero": "sum"}
_FOLD_OF = {**{fold: fold for fold in FOLDS}, **_TRUTHS, "mean": "sum"}
_OF_NOTHING = {"prod": 1, "all": 1, "mean": math.nan}
NAMES = frozenset(_FOLD_OF)


def _tallied_as(name: str, terms: DType, result: DType, device: Device) -> DType:
    if name in ("sum", "count_nonzero") or (name == "mean" and terms.kind in "fc"):
        return looped_as(result) if result.kind in "fc" else int64
    return widest(result, device) if name in ("prod", "mean") else bool_ if name in _TRUTHS else looped_as(terms)


def _shrinking(name: str, terms: DType, tallied: DType, count: int) -> float:
    """Return a power of two by which to scale a second sum, for when that of a mean overflows, or 0 if it cannot."""
    is_wider = tallied.itemsize > looped_as(terms).itemsize or terms is float16
    return 0 if name != "mean" or terms.kind != "f" or is_wider else 2.0 ** -(count.bit_length() + 1)


def _count(sketch: Sketch) -> int:
    return math.prod(sketch.shape[axis] for axis in sketch.folded or ())


class _Tallies(NamedTuple):
    values: list[int]  # the fold, and then its place or the sum that is scaled by `shrinking`, if it has one
    shrinking: float
    numbers: bytes


def _tallied(sketch: Sketch, name: str, value: int, dtype: DType, device: Device) -> _Tallies:
    given = sketch.ops[value].dtype
    tallied = _tallied_as(name, given, dtype, device)
    terms = sketch.cast(sketch.cast(value, bool_) if name in _TRUTHS else value, tallied)
    total = sketch.add(_FOLD_OF[name], tallied, terms)
    if shrinking := _shrinking(name, given, tallied, _count(sketch)):
        spare = sketch.add("sum", tallied, sketch.apply("multiply", tallied, terms, sketch.number(tallied)))
        return _Tallies([total, spare], shrinking, number_words(shrinking, tallied))
    return _Tallies([total, sketch.add("place", int64, total)] if name.startswith("arg") else [total], 0, b"")


def add_reduction(sketch: Sketch, name: str, value: int, dtype: DType, device: Device) -> tuple[int, bytes]:
    """Add a reduction with a result of `dtype`. Returns its value, and the words of the numbers that it takes."""
    return _finished(sketch, name, _tallied(sketch, name, value, dtype, device), dtype)


def _finished(sketch: Sketch, name: str, tallies: _Tallies, dtype: DType) -> tuple[int, bytes]:
    values, shrinking, numbers = tallies
    result = values[-1]
    if name == "mean":
        tallied, count, means = sketch.ops[result].dtype, _count(sketch), []
        for total, divisor in zip(values, (count, count * shrinking), strict=False):
            numbers += number_words(divisor, tallied)
            means.append(result := sketch.apply("divide", tallied, total, sketch.number(tallied)))
        if shrinking:
            result = sketch.apply("where", tallied, sketch.apply("isfinite", tallied, means[0]), *means)
    return sketch.cast(result, dtype), numbers


def _store_mean(out: Array, totals: Sequence[Array], count: int, shrinking: float) -> None:
    if shrinking:
        compute(
            out, "where", totals[0].dtype, (ops.isfinite(totals[0]), totals[0] / count, totals[1] / (count * shrinking))
        )
    else:
        compute(out, "divide", totals[0].dtype, (totals[0], count))


class Reduction(NamedTuple):
    """A kernel that ends in a reduction. Long rows are reduced in parts, and the parts by another launch."""

    plan: Plan
    name: str
    length: int  # of the elements in a row
    parts: int
    partials: tuple[DType, ...]
    numbers: bytes
    shrinking: float

    def __call__(self, arrays: Sequence[Any], numbers: bytes, out: Array) -> None:
        if self.parts == 1:
            self.plan([*arrays, out], numbers + self.numbers)
            return
        partials = [new_array((*out.shape, self.parts), dtype, out.device) for dtype in self.partials]
        self.plan([*arrays, *partials], numbers + self.numbers)
        if self.name == "mean":
            _store_mean(out, [ops.sum(each, axis=-1) for each in partials], self.length, self.shrinking)
        elif self.name.startswith("arg"):
            winners = getattr(ops, self.name)(partials[0], axis=-1, keepdims=True)
            copy_into(out, take_along_axis(partials[1], winners)[..., 0])
        else:
            fold_into(out, _FOLD_OF[self.name], partials[0], (out.ndim,))


def _spread(sketch: Sketch, itemsize: int) -> Shape:
    """Return the strides, over a sketch's grid, of a row-major array with an item for each of its rows."""
    lengths = [1 if axis in (sketch.folded or ()) else n for axis, n in enumerate(sketch.shape)]
    return tuple([itemsize * math.prod(lengths[axis + 1 :]) * (n > 1) for axis, n in enumerate(lengths)])


def ending_in(driver: Driver, sketch: Sketch, name: str, value: int, dtype: DType) -> Reduction:
    """Finish a sketch with a reduction into a row-major array."""
    may_split = bool(sketch.strides) and not any(op.name in FOLDS for op in sketch.ops)
    count, tallies = _count(sketch), _tallied(sketch, name, value, dtype, driver.device)
    if (parts := sketch.parts(driver.tuning) if may_split else 1) == 1:
        total, numbers = _finished(sketch, name, tallies, dtype)
        sketch.store(total, dtype, _spread(sketch, dtype.itemsize))
        return Reduction(sketch.plan(driver), name, count, 1, (), numbers, tallies.shrinking)
    partials = tuple(sketch.ops[total].dtype for total in tallies.values)
    for total, each in zip(tallies.values, partials, strict=True):
        sketch.store(total, each, _spread(sketch, each.itemsize * parts))
    return Reduction(sketch.plan(driver, parts), name, count, parts, partials, tallies.numbers, tallies.shrinking)


@cache
def _general_kernel(driver: Driver, tuning: Tuning, dtype: DType) -> Kernel:
    templates = "teams.h walk.h any_fold.h"
    return kernel_from(driver, templates, dtypes=(dtype, bool_), is_cooperative=True, RANK=USUAL_RANK, OPERANDS=2)


def _general(driver: Driver, sketch: Sketch, name: str, terms: DType, dtype: DType) -> Callable[..., None] | None:
    shape, folded, tuning = sketch.shape, list(sketch.folded or ()), driver.tuning
    strides = [_spread(sketch, dtype.itemsize), sketch.strides[0]]
    kept = in_memory_order(strides[1], [axis for axis in range(len(shape)) if axis not in folded])
    folded = folded if name.startswith("arg") else in_memory_order(strides[1], folded)
    (row_rank, rows), (column_rank, columns) = walk(shape, strides, kept), walk(shape, strides, folded)
    if max(row_rank, column_rank) > USUAL_RANK:
        return None
    lines, count = (math.prod(shape[axis] for axis in axes) for axes in (kept, folded))
    steps = (merged(shape, strides[1:], axes)[1][0][-1] for axes in (kept, folded))
    teams = teams_for(tuning, lines, count, are_interleaved(*steps))
    tallied = int64 if name in _TRUTHS else widest(terms if name.startswith("arg") else dtype, driver.device)
    kernel, fold = _general_kernel(driver, tuning, tallied), FOLDS.index(_FOLD_OF[name])
    stored = tallied if name == "mean" else dtype
    head = [*teams, count, fold, name in _TRUTHS, CODES[stored.name], CODES[terms.name]]
    if name == "mean":
        rows = walk(shape, [_spread(sketch, stored.itemsize), strides[1]], kept)[1]
    words, shrinking = packed([*head, *rows, *columns]), _shrinking(name, terms, tallied, count)
    plain, shrunk = bytes(16), packed([1]) + number_words(shrinking or 0, tallied)[:8]

    def tally(x: Array, totals: Array, factor: bytes) -> Array:
        buffers = totals._block.buffer, x._block.buffer
        kernel(teams.items(tuning), buffers, words + packed((totals._offset, x._offset)) + factor)
        return totals

    def launch(arrays: Sequence[Array], numbers: bytes, out: Array) -> None:
        if name != "mean":
            tally(arrays[0], out, plain)
            return
        factors = (plain, shrunk) if shrinking else (plain,)
        totals = [tally(arrays[0], new_array(out.shape, stored, out.device), factor) for factor in factors]
        _store_mean(out, totals, count, shrinking)

    return launch


@lru_cache(4096)
def _launcher(
    driver: Driver, tuning: Tuning, name: str, dtypes: tuple[str, str], shape: Shape, strides: Shape, axes: Shape
) -> Callable[..., None]:
    (terms, dtype), sketch = map(as_dtype, dtypes), Sketch(shape, axes)
    value = sketch.read(terms, strides_over(shape, strides, len(shape)))
    is_small = math.prod(shape) < tuning.least_specialised
    return (is_small and _general(driver, sketch, name, terms, dtype)) or ending_in(
        driver, sketch, name, value, dtype
    ).__call__


def fold_into(out: Array, name: str, x: Array, axes: Shape) -> Array:
    """Store a reduction in a row-major array."""
    if not x.size:
        return copy_into(out, _OF_NOTHING.get(name, 0))
    driver = x._block.driver
    _launcher(driver, driver.tuning, name, (x.dtype.name, out.dtype.name), x.shape, x._strides, axes)((x,), b"", out)
    return out


def _axes(x: Array, axis: Any) -> Shape:
    return tuple(range(x.ndim) if axis is None else sorted(each % x.ndim for each in as_ints(axis)))


def terms_of(x: Array, dtype: DType) -> Array:
    """Return the terms of a sum or a product, which are cast first if its dtype cannot hold them."""
    return x if promote(x.dtype, dtype) is dtype else as_type(x, dtype)


def _reduce(name: str, x: Array, axis: Any, *options: Any) -> Array:
    plan = getattr(CORE, name)(x, axis, *options)
    is_asked = len(options) == 2 and options[0] is not None
    out, axes = allocated(require_dtype(plan) if is_asked else plan, x.device), _axes(x, axis)
    if name == "mean" and x.dtype.kind == "c":  # one part may overflow, and be summed again, without the other
        for part in CORE.real, CORE.imag:
            copy_into(part(out), _reduce(name, part(x), axis, *options))
        return out
    fold_into(out, name, terms_of(x, out.dtype) if is_asked else x, axes)
    return bounded(out, (0, math.prod(x.shape[i] for i in axes) - 1)) if name.startswith("arg") else out


def _parts(x: Array) -> list[Array]:
    """Return the real parts, and the imaginary ones if there are any, as floats of at least single precision."""
    parts = [CORE.real(x), CORE.imag(x)] if x.dtype.kind == "c" else [x]
    dtype = looped_as(real_of(x.dtype)) if x.dtype.kind in "fc" else widest(float32, x.device)
    return [as_type(part, dtype) for part in parts]


def _sum_of_squares(parts: list[Array], axes: Shape) -> Array:
    sums = [ops.sum(ops.square(part), axis=axes, keepdims=True) for part in parts]
    return sums[0] + sums[1] if sums[1:] else sums[0]


def _variance(root: bool, x: Array, axis: Any, correction: float, keepdims: bool) -> Array:
    out, axes = allocated(CORE.var(x, axis, correction, keepdims), x.device), _axes(x, axis)
    freedom = math.prod(x.shape[i] for i in axes) - float(correction)
    if not (x.size and freedom > 0):
        return copy_into(out, math.nan)
    values, factor, _ = scaled(x if x.dtype.kind == "c" else _parts(x)[0], axes, centred=True)
    # A second centring takes away the rounding of the mean.
    deviations = [part - ops.mean(part, axis=axes, keepdims=True) for part in _parts(values)]
    squares = _sum_of_squares([part - ops.mean(part, axis=axes, keepdims=True) for part in deviations], axes)
    return copy_into(out, scaled_back(ops.reshape(squares, out.shape) / freedom, factor, root))


def euclidean_norm(x: Array, axis: Any, keepdims: bool) -> Array:
    out, axes = allocated(CORE.euclidean_norm(x, axis, keepdims), x.device), _axes(x, axis)
    if not x.size:
        return copy_into(out, 0)
    parts = _parts(x)
    plain, power = _sum_of_squares(parts, axes), 2.0 ** (90 if parts[0].dtype is float32 else 600)
    one = ops.ones((), dtype=plain.dtype, device=x.device)
    scale = ops.where(plain < 1 / power, power, ops.where(plain == math.inf, 1 / power, one))
    return copy_into(
        out, ops.reshape(ops.sqrt(_sum_of_squares([part * scale for part in parts], axes)) / scale, out.shape)
    )


ROWS = {
    "var": partial(_variance, False),
    "std": partial(_variance, True),
    "euclidean_norm": euclidean_norm,
    **{name: partial(_reduce, name) for name in NAMES},
}
