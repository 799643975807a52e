"""Products and factorizations of matrices in registers. The latter take the steps of `native/kernels/bundle.inc`.

What is rare, such as a singular matrix or a determinant near the end of the range, is left to the core.
"""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import TYPE_CHECKING

from arrayx._compiler.machine.builder import Held
from arrayx._compiler.machine.elements import Elements, member
from arrayx._compiler.machine.lanes import Lanes, both, either, negation
from arrayx._dtypes import float64
from arrayx._table.machine import Code

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from arrayx._compiler.steps import Ref, Step
    from arrayx._dtypes import DType
    from arrayx._loops.nest import Shape

    Matrix = list[list[Held]]


def _as_matrices(ref: Ref, axis: int) -> Ref:
    """Give a vector an axis of length 1, as the first or the second."""
    if len(ref.shape) > 1:
        return ref
    return ref._replace(shape=(*ref.shape, 1) if axis else (1, *ref.shape), strides=ref.strides * 2)


def _matrices(e: Elements, dtype: DType, *refs: Ref) -> Iterator[tuple[Matrix, ...]]:
    """Yield the matrices at each place along the leading axes, which broadcast."""
    ndim, stacks = max(len(ref.shape) for ref in refs), []
    lead: Shape = tuple(map(max, zip(*[(1,) * (ndim - len(x.shape)) + x.shape[:-2] for x in refs], strict=True)))
    for ref in refs:
        xs, (m, n) = e.read_as(dtype, ref, (*lead, *ref.shape[-2:])), member(ref.shape[-2:], e.batch)
        rows = [xs[i : i + n] for i in range(0, len(xs), n)]
        stacks.append([rows[i : i + m] for i in range(0, len(rows), m)])
    return zip(*stacks, strict=True)


def product(e: Elements, step: Step) -> list[Held]:
    b, dtype, ys = e.b, step.results[0].whole.dtype, list[Held]()
    kind, zero = b.kind_of(dtype), b.number(dtype, 0)
    for left, right in _matrices(e, dtype, _as_matrices(step.args[0], 0), _as_matrices(step.args[1], 1)):
        for row in left:
            totals = [zero] * len(right[0])
            for x, line in zip(row, right, strict=True):
                pairs = zip(line, totals, strict=True)
                if dtype.kind == "f":
                    totals = [b.op(Code.MULTIPLY_ADD, kind, x, y, total) for y, total in pairs]
                else:
                    totals = [e.one("add", dtype, total, e.one("multiply", dtype, x, y)) for y, total in pairs]
            ys += totals
    return ys


def _less(t: Lanes, x: int, factor: int, y: int) -> int:
    return t.subtract(x, t.multiply(factor, y))


def _eliminate(t: Lanes, rows: Matrix) -> int:
    """Make the first columns triangular, in place, and return the sign of the exchanges."""
    b, sign = t.b, t.number(1)
    for k, row in enumerate(rows[:-1]):
        largest, wins = t.magnitude(row[k]), list[int]()
        for other in rows[k + 1 :]:
            size = t.magnitude(other[k])
            wins.append(either(b, t.test(">", size, largest), t.test("!=", size, size)))
            largest = t.choose(wins[-1], size, largest)
        is_settled = b.constant(b.mask, 0)
        for other, won in zip(rows[:k:-1], wins[::-1], strict=True):  # the last to win is the best
            is_best, is_settled = both(b, won, negation(b, is_settled)), either(b, won, is_settled)
            for j in range(k, len(row)):
                row[j], other[j] = t.choose(is_best, other[j], row[j]), t.choose(is_best, row[j], other[j])
        sign = t.choose(is_settled, t.negative(sign), sign)
        pivot = t.choose(t.test("==", largest, t.number(0)), t.number(1), row[k])
        for other in rows[k + 1 :]:
            factor = t.divide(other[k], pivot)
            other[k + 1 :] = [_less(t, x, factor, y) for x, y in zip(other[k + 1 :], row[k + 1 :], strict=True)]
    return sign


def _all_within(t: Lanes, xs: list[int], least: float) -> int:
    """Return whether all are finite, and larger than `least` in magnitude."""
    sizes = list(map(t.magnitude, xs))
    masks = [both(t.b, t.test(">", x, t.number(least)), t.test("<", x, t.number(math.inf))) for x in sizes]
    return reduce(partial(both, t.b), masks)


def _substituted(t: Lanes, a: Matrix, sides: Matrix, *, is_lower: bool = False, is_unit: bool = False) -> list[Held]:
    n = len(a)
    for k in range(n) if is_lower else reversed(range(n)):
        for i in range(k) if is_lower else range(k + 1, n):
            sides[k] = [_less(t, x, a[k][i], y) for x, y in zip(sides[k], sides[i], strict=True)]
        sides[k] = sides[k] if is_unit else [t.divide(x, a[k][k]) for x in sides[k]]
    return [x for row in sides for x in row]


def solved(e: Elements, step: Step) -> list[Held]:
    """Without right-hand sides, it inverts."""
    t, ys = Lanes(e.b, step.results[0].whole.dtype), list[Held]()
    for a, *given in _matrices(e, t.dtype, *[_as_matrices(ref, 1) for ref in step.args]):
        n = len(a)
        sides = given[0] if given else [[t.number(i == j) for j in range(n)] for i in range(n)]
        _eliminate(t, rows := [left + right for left, right in zip(a, sides, strict=True)])
        e.give_up_if(negation(e.b, _all_within(t, [rows[i][i] for i in range(n)], 0)))
        ys += _substituted(t, rows, [row[n:] for row in rows])
    return ys


def triangular(e: Elements, step: Step) -> list[Held]:
    (first, second, is_lower, is_unit), t, ys = step.args, Lanes(e.b, step.results[0].whole.dtype), list[Held]()
    for a, sides in _matrices(e, t.dtype, first, _as_matrices(second, 1)):
        if not is_unit:
            e.give_up_if(reduce(partial(either, e.b), [t.test("==", row[i], t.number(0)) for i, row in enumerate(a)]))
        ys += _substituted(t, a, sides, is_lower=is_lower, is_unit=is_unit)
    return ys


def _determinants(e: Elements, step: Step) -> list[int]:
    """They are in double precision."""
    b, t, wide, ys = e.b, Lanes(e.b, step.results[0].whole.dtype), Lanes(e.b, float64), list[int]()
    for (a,) in _matrices(e, t.dtype, step.args[0]):
        sign = _eliminate(t, a)
        y, *pivots = e.cast([sign, *[row[i] for i, row in enumerate(a)]], t.dtype, float64)
        products = [y := wide.multiply(y, pivot) for pivot in pivots]
        is_zero = reduce(partial(either, b), [wide.test("==", pivot, wide.number(0)) for pivot in pivots])
        is_sound = either(b, _all_within(wide, products, 2**-900), both(b, is_zero, _all_within(wide, pivots, -1)))
        e.give_up_if(negation(b, is_sound))
        ys.append(wide.choose(is_zero, wide.number(0), y))
    return ys


def determinant(e: Elements, step: Step) -> list[Held]:
    return e.cast(_determinants(e, step), float64, step.results[0].whole.dtype)


def sign_and_logarithm(e: Elements, step: Step) -> list[Held]:
    ys = _determinants(e, step)
    logarithms = e.each("log", [float64], [e.each("abs", [float64], [ys])])
    return e.cast(e.each("sign", [float64], [ys]) + logarithms, float64, step.results[0].whole.dtype)


def cholesky(e: Elements, step: Step) -> list[Held]:
    (ref, is_upper), t, ys = step.args, Lanes(e.b, step.results[0].whole.dtype), list[Held]()
    for (given,) in _matrices(e, t.dtype, ref):
        a = list(map(list, zip(*given, strict=True))) if is_upper else given
        for j, row in enumerate(a):
            rests = [reduce(lambda x, k: _less(t, x, other[k], row[k]), range(j), other[j]) for other in a[j:]]
            e.give_up_if(t.test("<=", rests[0], t.number(0)))
            root = t.add(e.one("sqrt", t.dtype, rests[0]), t.subtract(rests[0], rests[0]))  # NaN for infinity
            row[j:] = [root, *[t.number(0)] * (len(a) - j - 1)]
            for other, rest in zip(a[j + 1 :], rests[1:], strict=True):
                other[j] = t.divide(rest, root)
        ys += [x for row in (zip(*a, strict=True) if is_upper else a) for x in row]
    return ys


FACTORIZATIONS: dict[str, Callable[[Elements, Step], list[Held]]] = {
    "solve": solved,
    "inv": solved,
    "triangular_solve": triangular,
    "det": determinant,
    "slogdet": sign_and_logarithm,
    "cholesky": cholesky,
}
