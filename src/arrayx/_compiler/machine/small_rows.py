"""Elementwise rows, reductions, joins and random draws on arrays in registers."""

from __future__ import annotations

import math
from functools import lru_cache, partial, reduce
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from arrayx._compiler.machine.builder import I64, Held
from arrayx._compiler.machine.elements import Elements, member, offsets
from arrayx._compiler.machine.lanes import Lanes, both, either, negation
from arrayx._dtypes import bool as bool_
from arrayx._dtypes import complex128, float32, float64, int32, int64, uint32, uint64
from arrayx._table import ROWS
from arrayx._table.machine import Code
from arrayx._table.rows import TUNED_FOLDS

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._compiler.steps import Ref, Step
    from arrayx._dtypes import DType
    from arrayx._loops.nest import Shape

_COMBINES = {fold: row for row, fold in TUNED_FOLDS.items()}
RUNNING = {f"cumulative_{fold}": row for fold, row in _COMBINES.items()}
_MULTIPLIERS, _KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)


def row_major(shape: Shape) -> Shape:
    """Return the strides in elements."""
    return tuple([math.prod(shape[i + 1 :]) for i in range(len(shape))])


@lru_cache(256)
def _lines(shape: Shape, axes: Shape) -> list[Shape]:
    """Return the places of the elements that each result folds."""
    kept, along = (tuple([n if (i in axes) is side else 1 for i, n in enumerate(shape)]) for side in (False, True))
    steps = offsets(along, strides := row_major(shape))
    return [tuple([start + step for step in steps]) for start in offsets(kept, strides)]


def operands_of(step: Step) -> Sequence[Ref]:
    """Return the views that a step reads whole."""
    return step.row_args[0] if step.name == "concat" else step.refs()[step.name == "gather" :]


def mapped(e: Elements, step: Step) -> list[Held]:
    if step.name == "concat":
        return joined(e, step)
    dtype, loop = step.results[0].whole.dtype, step.loop
    if loop is None:
        return e.read_as(dtype, step.args[0], step.domain)
    dtypes = [bool_ if loop.row == "where" and not k else loop.common for k in range(len(step.args))]
    columns = [e.read_as(each, ref, step.domain) for each, ref in zip(dtypes, step.args, strict=True)]
    return e.each(loop.row, dtypes, columns, [ref.value.number and ref.value.number[0] for ref in step.args])


def _widest(dtype: DType) -> DType:
    return float64 if dtype.kind == "f" else complex128 if dtype.kind == "c" else dtype


def _sum(e: Elements, dtype: DType, xs: Sequence[Held]) -> Held:
    """Many terms are added in halves, so that the additions need not wait for one another."""
    if len(xs) < 8:
        return reduce(partial(e.one, "add", dtype), xs)
    return e.one("add", dtype, _sum(e, dtype, xs[: len(xs) // 2]), _sum(e, dtype, xs[len(xs) // 2 :]))


def _mean(e: Elements, xs: Sequence[int], may_overflow: bool) -> int:
    def scaled() -> int:
        return t.divide(_sum(e, float64, [t.multiply(x, t.number(2**-64)) for x in xs]), t.number(len(xs) * 2**-64))

    t = Lanes(e.b, float64)
    mean = t.divide(t.add(_sum(e, float64, xs), t.number(0)), t.number(len(xs)))
    return e.seldom(negation(e.b, e.one("isfinite", float64, mean)), float64, scaled, mean) if may_overflow else mean


def _norm(e: Elements, xs: Sequence[int], may_overflow: bool) -> int:
    """As `ax_euclidean_norm`, which sums the squares again after scaling if they leave the range."""

    def scaled() -> int:
        scale = t.choose(is_tiny, t.number(2.0**600), t.number(2.0**-600))
        squares = [e.one("square", float64, t.multiply(x, scale)) for x in xs]
        return t.divide(e.one("sqrt", float64, _sum(e, float64, squares)), scale)

    t = Lanes(e.b, float64)
    total = _sum(e, float64, [t.multiply(x, x) for x in xs])
    norm: int = e.one("sqrt", float64, total)
    if not may_overflow:
        return norm
    is_tiny = t.test("<", total, t.number(2**-900))
    return e.seldom(either(e.b, is_tiny, t.test("==", total, t.number(math.inf))), float64, scaled, norm)


def _place_of(e: Elements, relation: str, dtype: DType, xs: Sequence[int]) -> int:
    """Return the place of the first extreme or NaN."""
    b, best, place = e.b, xs[0], e.b.number(int64, 0)
    for i, x in enumerate(xs[1:], 1):
        wins = e.one(relation, dtype, x, best)
        if dtype.kind == "f":
            wins = both(b, either(b, wins, e.one("isnan", dtype, x)), negation(b, e.one("isnan", dtype, best)))
        best, place = e.one("where", dtype, wins, x, best), e.one("where", int64, wins, b.number(int64, i), place)
    return place  # type: ignore[no-any-return]


def _folded(e: Elements, fold: str, lines: list[list[Held]], source: DType, dtype: DType) -> list[Held]:
    """Like the core, this works on floats in double precision, and never gives a sum of -0."""
    if fold in ("argmax", "argmin"):
        return [_place_of(e, "greater" if fold == "argmax" else "less", source, xs) for xs in lines]
    wide = dtype if fold in ("max", "min") else _widest(dtype)
    lines = [e.cast(xs, source, wide) for xs in lines]
    if fold in ("mean", "euclidean_norm"):
        totals = [(_mean if fold == "mean" else _norm)(e, xs, source is float64) for xs in lines]
    elif fold == "sum":
        totals = [_sum(e, wide, xs) for xs in lines]
        totals = [e.one("add", wide, x, e.b.number(wide, 0)) for x in totals] if wide.kind in "fc" else totals
    elif fold in _COMBINES:
        totals = [reduce(partial(e.one, _COMBINES[fold], wide), xs) for xs in lines]
    else:
        while half := len(lines[0]) // 2:
            halves = [[x for xs in lines for x in xs[start : start + half]] for start in (0, half)]
            joined = e.each(fold, [wide, wide], halves)
            lines = [joined[i * half : (i + 1) * half] + xs[2 * half :] for i, xs in enumerate(lines)]
        totals = [xs[0] for xs in lines]
    return e.cast(totals, wide, dtype)


def _reduced(e: Elements, step: Step, fold: str, xs: list[Held], source: DType, shape: Shape, axes: Shape) -> Any:
    lines = [[xs[i] for i in line] for line in _lines(member(shape, e.batch), axes)]
    return _folded(e, fold, lines, source, step.results[0].whole.dtype)


def fused_fold(e: Elements, step: Step) -> Any:
    (x,), long = step.args, [i for i, n in enumerate(step.domain) if n != 1]
    axes = tuple([long[i] for i in step.axes])
    return _reduced(e, step, step.fold, e.read(x, step.domain), x.dtype, step.domain, axes)


def can_reduce(step: Step) -> bool:
    """Return whether the call of a reduction is a fold alone."""
    stated, source, dtype = ROWS[step.name].reduction, step.args[0].dtype, step.results[0].whole.dtype
    if stated is None or stated.fold == "mean":
        return dtype.kind == "f" and source.kind != "c" and (stated is None or not (stated.terms or stated.after_fold))
    is_plain = not (stated.terms or stated.after_fold) and (stated.fold in _COMBINES or stated.locates)
    return is_plain and (source.kind != "c" or stated.of_truths or stated.fold in ("sum", "prod"))


def reduction(e: Elements, step: Step) -> Any:
    (x, axis, *_), stated, ndim = step.args, ROWS[step.name].reduction, len(step.args[0].shape)
    axes = tuple([i % ndim for i in (range(ndim) if axis is None else axis if type(axis) is tuple else [axis])])
    source = x.dtype if stated is None or stated.locates else bool_ if stated.of_truths else step.results[0].whole.dtype
    return _reduced(e, step, stated.fold if stated else step.name, e.read_as(source, x), source, x.shape, axes)


def running(e: Elements, step: Step) -> list[Held]:
    (x, axis, *rest), whole, row = step.args, step.results[0].whole, RUNNING[step.name]
    wide, shape, axes = _widest(whole.dtype), member(whole.shape, e.batch), ((axis or 0) % len(whole.shape),)
    xs, ys = e.cast(e.read_as(whole.dtype, x), whole.dtype, wide), [None] * math.prod(shape)
    initial = [e.b.number(wide, row == "multiply")] if rest and rest[-1] else []
    for given, made in zip(_lines(member(x.shape, e.batch), axes), _lines(shape, axes), strict=True):
        totals = accumulate([xs[i] for i in given], partial(e.one, row, wide))
        for place, total in zip(made, [*initial, *totals], strict=True):
            ys[place] = total
    return e.cast(ys, wide, whole.dtype)


def joined(e: Elements, step: Step) -> list[Held]:
    (refs, axis), whole = step.row_args, step.results[0].whole
    parts = [e.read_as(whole.dtype, ref) for ref in refs]
    count = 1 if axis is None else math.prod(member(whole.shape, e.batch)[:axis])
    return [x for i in range(count) for xs in parts for x in xs[i * len(xs) // count : (i + 1) * len(xs) // count]]


def reshaped(e: Elements, step: Step) -> list[Held]:
    return e.read(step.args[0])


def empty(e: Elements, step: Step) -> list[Held]:
    whole = step.results[0].whole
    return [e.b.number(whole.dtype, 0)] * math.prod(member(whole.shape, e.batch))


def _philox(t: Lanes, key: int, draw: int, block: int) -> list[int]:
    """As `native/kernels/philox.c`: each word is the low half of a lane, whose high half does not count."""

    def upper(x: int) -> int:
        return t.shift(Code.SHIFT_RIGHT, x, 32)

    def mixed(product: int, word: int, key: int) -> int:
        return t.on_bits(Code.XOR, upper(product), t.on_bits(Code.XOR, word, key))

    words, keys = [block, upper(block), draw, upper(draw)], [key, upper(key)]
    for turn in range(10):
        keys = [t.add(each, t.number(step)) for each, step in zip(keys, _KEY_STEPS, strict=True)] if turn else keys
        low, high = (t.b.op(Code.MULTIPLY_HALVES, I64, words[2 * i], t.number(_MULTIPLIERS[i])) for i in (0, 1))
        words = [mixed(high, words[1], keys[0]), high, mixed(low, words[3], keys[1]), low]
    return [t.on_bits(Code.AND, word, t.number(2**32 - 1)) for word in words]


def drawn(e: Elements, step: Step) -> list[Held]:
    """A member's elements follow those of the members before it, and so may begin within a block."""
    positions, dtype, t, ys = step.args[0], step.results[0].whole.dtype, Lanes(e.b, uint64), list[int]()
    words, per_block = e.read(positions), 16 // dtype.itemsize
    count = math.prod(member(step.results[0].whole.shape, e.batch)) * 3 // len(words)
    skips = range(0, per_block, math.gcd(count, per_block))
    for key, draw, number in zip(words[::3], words[1::3], words[2::3], strict=True):
        first, xs = t.multiply(number, t.number(count)), list[int]()
        block, skipped = t.floor_divide(first, t.number(per_block)), t.remainder(first, t.number(per_block))
        for i in range(-(-(count + skips[-1]) // per_block)):
            xs += _philox(t, key, draw, t.add(block, t.number(i)) if i else block)
        if per_block == 2:
            xs = [t.add(low, t.shift(Code.SHIFT_LEFT, high, 32)) for low, high in zip(xs[::2], xs[1::2], strict=True)]
        chosen = xs[:count]
        for skip in skips[1:]:
            mask = t.test("==", skipped, t.number(skip))
            chosen = [t.choose(mask, x, y) for x, y in zip(xs[skip:], chosen, strict=False)]
        ys += chosen
    if dtype is uint32 or dtype is uint64:
        return e.cast(ys, uint64, dtype)
    bits, whole = (24, int32) if dtype is float32 else (53, uint64)
    ys = e.cast([t.shift(Code.SHIFT_RIGHT, y, 8 * dtype.itemsize - bits) for y in ys], uint64, whole)
    return [e.one("multiply", dtype, y, e.b.number(dtype, 2.0**-bits)) for y in e.cast(ys, whole, dtype)]


CALLS: dict[str, Callable[[Elements, Step], list[Held]]] = {
    **{name: reduction for name, row in ROWS.items() if row.reduction},
    **dict.fromkeys(RUNNING, running),
    "euclidean_norm": reduction,
    "concat": joined,
    "stack": joined,
    "reshape": reshaped,
    "empty": empty,
    "philox_at": drawn,
}
