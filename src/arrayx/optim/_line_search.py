"""A search for a step that meets the strong Wolfe conditions: algorithms 3.5 and 3.6 of Nocedal and Wright."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array

_DECREASE, _CURVATURE = 1e-4, 0.9
_SMALLEST_MOVE = 1e-9


class Point(NamedTuple):
    """The objective at a distance `t` along a line."""

    t: float
    loss: float
    slope: float
    grad: Array


def _cubic_minimum(a: Point, b: Point, least: float, most: float) -> float:
    """Return where the cubic that fits two points has its minimum, within bounds. Without one, return their middle."""
    a, b = (a, b) if a.t <= b.t else (b, a)
    try:
        bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t)
        root = math.sqrt(bend * bend - a.slope * b.slope)
        above, below = b.slope + root - bend, b.slope - a.slope + 2 * root
        t = b.t - (b.t - a.t) * (above / below if below else above * math.inf)  # a straight line leads to a bound
    except (ValueError, ZeroDivisionError):
        t = math.nan
    return (least + most) / 2 if math.isnan(t) else min(max(t, least), most)


def _by_loss(a: Point, b: Point) -> tuple[Point, Point]:
    return (b, a) if b.loss < a.loss else (a, b)


def strong_wolfe(probe: Callable[[float], Point], start: Point, t: float, reach: float, retries: int) -> Point:
    """Return the best point found by probing at `t`, and at most `retries` more times.

    `reach` is the most that an element moves for each unit of `t`. A loss that is NaN counts as too high.
    """

    def is_lower(point: Point) -> bool:
        return point.loss <= start.loss + _DECREASE * point.t * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    # Go further until a minimum lies between two points.
    near, far, tries = start, probe(t), 0
    while tries < retries and is_lower(far) and (tries < 2 or far.loss < near.loss):
        if is_flat(far):
            return far
        if far.slope >= 0:
            break
        near, far = far, probe(_cubic_minimum(near, far, far.t + (far.t - near.t) / 100, far.t * 10))
        tries += 1

    # Close in on it. A trial may fall in the outer tenths of the interval, but not twice running.
    best, other = _by_loss(near if tries < retries else start, far)
    was_near_end = False
    for _ in range(tries, retries):
        least, most = sorted((best.t, other.t))
        if (most - least) * reach < _SMALLEST_MOVE:
            break
        t, margin = _cubic_minimum(best, other, least, most), (most - least) / 10
        is_near_end = min(most - t, t - least) < margin
        if is_near_end and (was_near_end or t in (least, most)):
            t, is_near_end = min(max(t, least + margin), most - margin), False
        trial, was_near_end = probe(t), is_near_end
        if not is_lower(trial) or trial.loss >= best.loss:
            best, other = _by_loss(best, trial)
        elif is_flat(trial):
            return trial
        else:
            best, other = trial, best if trial.slope * (other.t - best.t) >= 0 else other
    return best
