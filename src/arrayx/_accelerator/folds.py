"""The folds of a loop nest as the tallies that kernels keep, and totals that take two launches."""

from __future__ import annotations

import math
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._accelerator.driver import Kernel, current, packed
from arrayx._accelerator.maps import compute, copy_into
from arrayx._accelerator.memory import USUAL_RANK, Shape, in_memory_order, merged, new_array, walk
from arrayx._accelerator.schedules import Plan, are_interleaved, parts_for, teams_for
from arrayx._accelerator.sources import in_teams, kernel_from
from arrayx._accelerator.types import number_words, widest
from arrayx._dtypes import CODES, as_dtype, float16, int64
from arrayx._dtypes import bool as bool_
from arrayx._loops.nest import Nest, Op, strides_over
from arrayx._loops.rows import looped_as
from arrayx._standard.indexing import take_along_axis
from arrayx._table import ROWS
from arrayx._table.codes import Fold

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType
    from arrayx.devices import Device

_LOCATING = ("argmax", "argmin")


def _tallied_as(fold: str, terms: DType, result: DType, device: Device) -> DType:
    if fold == "sum" or (fold == "mean" and terms.kind in "fc"):
        return looped_as(result) if result.kind in "fc" else int64
    if ROWS[fold].formula:
        return widest(result, device) if result.kind in "fc" else result
    return widest(result, device) if fold in ("prod", "mean") else looped_as(terms)


def _shrinking(fold: str, terms: DType, tallied: DType, count: int) -> float:
    """Return a power of two by which to scale a second sum, for when that of a mean overflows, or 0 if it cannot."""
    is_wider = tallied.itemsize > looped_as(terms).itemsize or terms is float16
    return 0 if fold != "mean" or terms.kind != "f" or is_wider else 2.0 ** -(count.bit_length() + 1)


def _store_mean(out: Array, totals: Sequence[Array], count: int, shrinking: float) -> None:
    if shrinking:
        means = totals[0] / count, totals[1] / (count * shrinking)
        compute(out, "where", totals[0].dtype, (ops.isfinite(totals[0]), *means))
    else:
        compute(out, "divide", totals[0].dtype, (totals[0], count))


class _Tallies(NamedTuple):
    fold: str
    values: list[int]  # the fold, and then its place or the sum that is scaled by `shrinking`, if it has one
    length: int  # of the elements in a row
    shrinking: float


class Launch:
    """The kernel of any nest. It takes the nest's arrays, the words of its numbers, and the array for any total.

    The long rows of a total are reduced in parts, and the parts by another launch.
    """

    def __init__(self, driver: Driver, given: Nest) -> None:
        self._nest = nest = Nest(given.shape)
        nest.strides, nest.numbers = list(given.strides), given.numbers
        self._device, self._numbers, self._parts = driver.device, b"", 1
        total, places = given.total, list[int]()
        for op in given.ops[: -1 if total else None]:
            args = [*[places[i] for i in op.operands], *op.args[len(op.operands) :]]
            is_fold = op.axes is not None
            places.append(self._finished(self._tallied(op, args[0]), op.dtype) if is_fold else nest.add(*op[:2], *args))
        if total and total.axes is not None:
            may_split = bool(nest.strides) and all(op.axes is None for op in nest.ops)
            self._tallies = tallies = self._tallied(total, places[total.args[0]])
            self._parts = parts_for(driver.tuning, nest) if may_split else 1
            stored = tallies.values if self._parts > 1 else [self._finished(tallies, total.dtype)]
            self._partials = [nest.ops[value].dtype for value in stored]
            for value, dtype in zip(stored, self._partials, strict=True):
                nest.store(value, dtype, nest.steps_between_results(total.axes, dtype.itemsize * self._parts))
        self._plan = Plan(driver, nest, self._parts)

    def _number(self, number: float, dtype: DType) -> int:
        self._numbers += number_words(number, dtype)
        return self._nest.number(dtype)

    def _tallied(self, op: Op, value: int) -> _Tallies:
        nest, given = self._nest, self._nest.ops[value].dtype
        dtype, count = _tallied_as(op.name, given, op.dtype, self._device), nest.count(op.axes or ())
        terms = nest.cast(value, dtype)
        values = [nest.add("sum" if op.name == "mean" else op.name, dtype, terms, axes=op.axes)]
        if shrinking := _shrinking(op.name, given, dtype, count):
            shrunk = nest.apply("multiply", dtype, terms, self._number(shrinking, dtype))
            values.append(nest.add("sum", dtype, shrunk, axes=op.axes))
        elif op.name in _LOCATING:
            values.append(nest.add("place", int64, values[0]))
        return _Tallies(op.name, values, count, shrinking)

    def _finished(self, tallies: _Tallies, dtype: DType) -> int:
        nest, (fold, values, count, shrinking) = self._nest, tallies
        if fold == "mean":
            wide, pairs = nest.ops[values[0]].dtype, zip(values, (count, count * shrinking), strict=False)
            values = [nest.apply("divide", wide, total, self._number(divisor, wide)) for total, divisor in pairs]
            if shrinking:
                values = [nest.apply("where", wide, nest.apply("isfinite", wide, values[0]), *values)]
        return nest.cast(values[-1], dtype)

    def __call__(self, arrays: Sequence[Any], numbers: bytes, *outs: Array) -> None:
        if self._parts == 1:
            self._plan([*arrays, *outs], numbers + self._numbers)
            return
        (out,), (fold, _, count, shrinking) = outs, self._tallies
        partials = [new_array((*out.shape, self._parts), dtype, out.device) for dtype in self._partials]
        self._plan([*arrays, *partials], numbers + self._numbers)
        if fold == "mean":
            _store_mean(out, [ops.sum(each, axis=-1) for each in partials], count, shrinking)
        elif fold in _LOCATING:
            winners = getattr(ops, fold)(partials[0], axis=-1, keepdims=True)
            copy_into(out, take_along_axis(partials[1], winners)[..., 0])
        else:
            fold_into(out, fold, partials[0], (out.ndim,))


@cache
def _general_kernel(driver: Driver, tuning: Tuning, dtype: DType) -> Kernel:
    templates = "teams.h walk.h any_fold.h"
    return kernel_from(driver, templates, dtypes=(dtype, bool_), sizes=in_teams, RANK=USUAL_RANK, OPERANDS=2)


def _general(driver: Driver, nest: Nest, of_truths: bool) -> Callable[..., None] | None:
    """Return the launch of a program that serves many nests, each of one array and a fold that `order.h` has."""
    shape, tuning, terms, (name, dtype, _, axes) = nest.shape, driver.tuning, nest.ops[0].dtype, nest.ops[-1]
    assert axes is not None
    strides, folded = [nest.steps_between_results(axes, dtype.itemsize), nest.strides[0]], list(axes)
    kept = in_memory_order(strides[1], [axis for axis in range(len(shape)) if axis not in folded])
    folded = folded if name in _LOCATING else in_memory_order(strides[1], folded)
    (row_rank, rows), (column_rank, columns) = walk(shape, strides, kept), walk(shape, strides, folded)
    if max(row_rank, column_rank) > USUAL_RANK:
        return None
    lines, count = (math.prod(shape[axis] for axis in axes) for axes in (kept, folded))
    steps = (merged(shape, strides[1:], axes)[1][0][-1] for axes in (kept, folded))
    tallied = int64 if of_truths else widest(terms if name in _LOCATING else dtype, driver.device)
    kernel, fold = _general_kernel(driver, tuning, tallied), Fold.SUM if name == "mean" else getattr(Fold, name.upper())
    teams = teams_for(kernel.tuning, lines, count, are_interleaved(*steps))
    stored = tallied if name == "mean" else dtype
    head = [*teams, count, fold, of_truths, CODES[stored.name], CODES[terms.name]]
    if name == "mean":
        rows = walk(shape, [nest.steps_between_results(axes, stored.itemsize), strides[1]], kept)[1]
    words, shrinking = packed([*head, *rows, *columns]), _shrinking(name, terms, tallied, count)
    plain, shrunk = bytes(16), packed([1]) + number_words(shrinking or 0, tallied)[:8]

    def tally(x: Array, totals: Array, factor: bytes) -> Array:
        buffers = totals._block.buffer, x._block.buffer
        kernel(teams.items(kernel.tuning), buffers, words + packed((totals._offset, x._offset)) + factor)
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
    driver: Driver, tuning: Tuning, fold: str, of_truths: bool, dtypes: tuple[str, str], *geometry: Shape
) -> Callable[..., None]:
    (terms, dtype), (shape, strides, axes) = map(as_dtype, dtypes), geometry
    nest = Nest(shape)
    value = nest.read(terms, strides_over(shape, strides, len(shape)))
    nest.add(fold, dtype, nest.cast(value, bool_) if of_truths else value, axes=axes)
    is_general = math.prod(shape) < tuning.least_specialised and not ROWS[fold].formula
    return (is_general and _general(driver, nest, of_truths)) or Launch(driver, nest).__call__


def fold_into(out: Array, fold: str, x: Array, axes: Shape, of_truths: bool = False) -> Array:
    """Store a fold in a row-major array. Each of its results has some elements."""
    if out.size and not (current.fuser and current.fuser.defers_fold(out, fold, x, axes, of_truths)):
        driver, dtypes = x._block.driver, (x.dtype.name, out.dtype.name)
        _launcher(driver, driver.tuning, fold, of_truths, dtypes, x.shape, x._strides, axes)((x,), b"", out)
    return out
