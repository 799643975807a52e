"""Finding how a number follows from the lengths of arrays, given both in several traces.

A formula is a number, a `Length`, or a tuple of an operator and formulas. It is evaluated in int64, or under "Real" in
float64.
"""

from __future__ import annotations

import itertools
import math
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

Series = tuple[Any, ...]  # a number's value in each trace
_MOST_MULTIPLIED = 12  # of the latest lengths


class Length(NamedTuple):
    value: str
    axis: int


def _terms(lengths: Mapping[Series, Length]) -> Iterator[tuple[Series, Any]]:
    latest = list(lengths.items())[::-1]
    yield from latest
    for count in (2, 3, 4):
        for factors in itertools.combinations_with_replacement(latest[:_MOST_MULTIPLIED], count):
            series, names = zip(*factors, strict=True)
            yield tuple(map(math.prod, zip(*series, strict=True))), ("Mul", *names)
        for (xs, x), (ys, y) in itertools.combinations(latest, 2) if count == 2 else ():
            for name, combine in (("Add", int.__add__), ("Sub", int.__sub__), ("Min", min), ("Max", max)):
                yield tuple(map(combine, xs, ys)), (name, x, y)


def _affine(term: Any, scale: int, shift: int) -> Any:
    term = term if scale == 1 else ("Mul", term, scale)
    return ("Add", term, shift) if shift else term


def _ends(xs: Series, ys: Series) -> tuple[Any, Any]:
    """Return how far each rises between the ends of `xs`."""
    (x0, y0), (x1, y1) = min(zip(xs, ys, strict=True)), max(zip(xs, ys, strict=True))
    return x1 - x0, y1 - y0


def _linear(xs: Series, term: Any, ys: Series) -> Any:
    run, rise = _ends(xs, ys)
    scale = rise // run
    return (
        _affine(term, scale, shifts.pop())
        if len(shifts := {y - scale * x for x, y in zip(xs, ys, strict=True)}) == 1
        else None
    )


def _quotient(xs: Series, term: Any, ys: Series) -> Any:
    """Try `(a * x + b) // c`, times a factor. Of several `b` that fit, take one that rounds down or up."""
    factor = math.gcd(*ys)
    ys = tuple(y // factor for y in ys)
    run, rise = _ends(xs, ys)
    for slope in dict.fromkeys(Fraction(rise, run).limit_denominator(most) for most in (4, 16, 128, 1024)):
        a, c = slope.as_integer_ratio()
        gaps = [c * y - a * x for x, y in zip(xs, ys, strict=True)]
        shifts = range(max(gaps), min(gaps) + c)
        usual = [shift for shift in shifts if len(shifts) == 1 or shift % c in (0, c - 1)]
        if a and len(usual) == 1:
            top = _affine(term, a, usual[0])
            return _affine(("Div", ("Sub", top, ("Mod", top, c)), c), factor, 0)
    return None


def _rest(xs: Series, term: Any, ys: Series) -> Any:
    """Try `x % c` and `-x % c`, plus a number."""
    for sign, shift in itertools.product((1, -1), (0, 1, min(ys))):
        c = math.gcd(*[sign * x - y + shift for x, y in zip(xs, ys, strict=True)])
        if 0 <= min(ys) - shift <= max(ys) - shift < c:
            return _affine(("Mod", _affine(term, sign, 0), c), 1, shift)
    return None


def _proportional(xs: Series, ys: Series, tolerance: float) -> float | None:
    ratios = [y / x for x, y in zip(xs, ys, strict=True)]
    return ratios[0] if all(math.isclose(ratio, ratios[0], rel_tol=tolerance) for ratio in ratios) else None


def _real(ys: Series, lengths: Mapping[Series, Length], tolerance: float) -> Any:
    shifted = [
        (tuple(x + shift for x in xs), ("Real", _affine(term, 1, shift)))
        for xs, term in _terms(lengths)
        for shift in (0, -1, 1)
        if min(xs) + shift > 0
    ]
    for (xs, term), power in itertools.product(shifted, (1.0, -1.0, 0.5, -0.5)):
        if (scale := _proportional(tuple(x**power for x in xs), ys, tolerance)) is not None:
            return "Mul", ("Pow", term, power), scale
    for (xs, top), (zs, bottom) in itertools.permutations(shifted[: 3 * len(lengths)], 2):
        if (scale := _proportional(tuple(x / z for x, z in zip(xs, zs, strict=True)), ys, tolerance)) is not None:
            return "Mul", ("Div", top, bottom), scale
    return None


def fitted(ys: Series, lengths: Mapping[Series, Length], tolerance: float) -> Any:
    """Return the simplest formula that gives a number in every trace, or None."""
    if ys in lengths:
        return lengths[ys]
    if not all(map(math.isfinite, ys)):
        return None
    if all(y == int(y) for y in ys):
        for family, (xs, term) in itertools.product((_linear, _quotient, _rest), _terms(lengths)):
            if len(set(xs)) > 2 and (found := family(xs, term, tuple(map(int, ys)))) is not None:
                return found
        return None
    return _real(ys, lengths, tolerance)
