"""What is known of a procedure's integers: the interval of each, and each as a sum of multiples of others."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._procedures.statements import EXACT, Value

if TYPE_CHECKING:
    from arrayx._procedures.statements import Operand, Statement

Interval = tuple[int, int]
Linear = dict[Value | None, int]  # the factor of each value, none of which is zero. None stands for the number 1.

_ORDERS = {"less": (0, 1, 1), "less_equal": (0, 1, 0), "greater": (1, 0, 1), "greater_equal": (1, 0, 0)}


def interval(x: Operand) -> Interval:
    return (x.low, x.high) if type(x) is Value else (x, x)


def interval_of(name: str, first: Interval, second: Interval) -> Interval | None:
    """Return bounds on Python's result for two integers, if it cannot raise."""
    (a, b), (c, d) = first, second
    if name in ("minimum", "maximum"):
        extreme = min if name == "minimum" else max
        return extreme(a, c), extreme(b, d)
    if name == "bitwise_and" and max(a, c) >= 0:
        return 0, min(high for low, high in (first, second) if low >= 0)
    if name in ("bitwise_or", "bitwise_xor") and min(a, c) >= 0:
        return 0, 2 ** max(b, d).bit_length() - 1
    if name == "remainder":
        return (0, min(b, d - 1) if a >= 0 else d - 1) if c > 0 else (c + 1, 0) if d < 0 else None
    if name not in EXACT or (name == "floor_divide" and c <= 0 <= d):
        return None
    if (name.endswith("shift") and c < 0) or (name == "pow" and (a < 1 or c < 0)):
        return None
    corners = [EXACT[name](x, y) for x in first for y in second]
    return min(corners), max(corners)


def combined(first: Linear, second: Linear, factor: int) -> Linear:
    total = dict(first)
    for value, times in second.items():
        total[value] = total.get(value, 0) + factor * times
    return {value: times for value, times in total.items() if times}


def linear(x: Operand, depth: int = 12) -> Linear:
    if type(x) is not Value:
        return {None: x} if x else {}
    source = x.source
    if source is None or source.kind != "exact" or source.name not in ("add", "subtract", "multiply") or not depth:
        return {x: 1}
    first, second = source.args
    if source.name != "multiply":
        return combined(linear(first, depth - 1), linear(second, depth - 1), 1 if source.name == "add" else -1)
    if type(first) is Value and type(second) is Value:
        return {x: 1}
    value, factor = (first, second) if type(first) is Value else (second, first)
    return combined({}, linear(value, depth - 1), factor)


def bounds_of(form: Linear) -> Interval:
    low = high = 0
    for value, factor in form.items():
        ends = [factor * end for end in ((1, 1) if value is None else interval(value))]
        low, high = low + min(ends), high + max(ends)
    return low, high


def difference(x: Operand, y: Operand) -> Interval:
    """Return bounds on `x - y`."""
    low, high = bounds_of(combined(linear(x), linear(y), -1))
    (a, b), (c, d) = interval(x), interval(y)
    return max(low, a - d), min(high, b - c)


def compared(name: str, x: Operand, y: Operand) -> bool | None:
    """Return the result of a row on two integers, if it is a comparison whose result is certain."""
    if name in ("equal", "not_equal"):
        low, high = difference(x, y)
        return name == "equal" if low == high == 0 else None if low <= 0 <= high else name != "equal"
    if name not in _ORDERS:
        return None
    smaller, larger, gap = _ORDERS[name]
    low, high = difference((x, y)[larger], (x, y)[smaller])
    return True if low >= gap else False if high < gap else None


def has_turns(loop: Statement) -> bool:
    """Whether it is sure to take one."""
    start, stop, step = loop.args[:3]
    return difference(*((stop, start) if step > 0 else (start, stop)))[0] > 0


def settle(result: Value) -> None:
    """Narrow the interval of a loop's or a branch's result to those of what it may be."""
    source = result.source
    if source is None or not source.blocks or result.shape is not None or result.dtype.kind not in "biu":
        return
    place, block = source.results.index(result), source.blocks[0]
    if source.kind == "branch":
        given = [block.yields[place] for block in source.blocks]
    elif block.yields[place + 1] is block.params[place + 1]:
        given = [source.args[place + 3]]
    else:
        given = [block.yields[place + 1], *[source.args[place + 3]] * (not has_turns(source))]
        bounds = source.args[:3]
        if given == [block.params[0]] and block.yields[0] is True and Value not in map(type, bounds):
            given = [range(*bounds)[-1]]
    lows, highs = zip(*map(interval, given), strict=True)
    result.low, result.high = int(min(lows)), int(max(highs))
