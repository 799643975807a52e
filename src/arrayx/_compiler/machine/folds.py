"""Each fold of a loop nest, in terms of sums and extremes. As in the core, floats are added in double precision."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._dtypes import bool as bool_
from arrayx._dtypes import float32, float64, int32

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._compiler.machine.terms import Term, Terms
    from arrayx._dtypes import DType

    # Takes "sum", "max" or "min", and a function from an element and its place on the last axis to what is folded.
    Fold = Callable[[str, Callable[[Term, Term], Term]], Term]


def _mean(t: Terms, after: Terms, fold: Fold, source: DType, count: int) -> Term:
    """A sum of doubles can overflow where their mean does not, so a scaled one is kept beside it."""
    mean = after.row("divide", fold("sum", lambda x, _: t.cast(x, float64)), after.number(float64, count))
    if source is not float64:
        return mean
    scale = 0.5 ** count.bit_length()
    scaled = fold("sum", lambda x, _: t.row("multiply", x, t.number(float64, scale)))
    safe = after.row("divide", scaled, after.number(float64, count * scale))
    return after.row("where", after.row("isfinite", mean), mean, safe)


def _located(t: Terms, fold: Fold, name: str) -> Term:
    best = fold(name, lambda x, _: x)

    def found(x: Term, place: Term) -> Term:
        is_best = t.row("logical_or", t.row("equal", x, best), t.row("isnan", x))
        return t.row("where", is_best, place, t.number(int32, 2**31 - 1))

    return fold("min", found)


def folded(t: Terms, after: Terms, fold: Fold, name: str, source: DType, dtype: DType, count: int) -> Term:
    """Return the fold of so many elements of the dtype `source`. What `fold` gives is among the terms `after`."""
    if name == "mean":
        result = _mean(t, after, fold, source, count)
    elif name in ("argmax", "argmin"):
        result = _located(t, fold, name.removeprefix("arg"))
    elif name == "sum":
        wide = float64 if source is float32 else int32 if source is bool_ else dtype
        result = fold(name, lambda x, _: t.cast(x, wide))
    else:
        result = fold(name, lambda x, _: x)
    return after.cast(result, dtype)
