"""Numbers as text of one width, in the manner of NumPy."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from arrayx._dtypes import FLOAT_FORMATS, DType, real_of

Format = Callable[[Any], str]


def shortest(value: float, dtype: DType) -> float:
    """Return the decimal with the fewest digits that rounds to `value` in `dtype`."""
    bits, top_exponent = FLOAT_FORMATS[dtype]
    if bits == 53 or value == 0 or not math.isfinite(value):
        return value
    fraction, exponent = math.frexp(value)
    least_exponent = 2 - top_exponent
    reach = math.ldexp(0.5, max(exponent, least_exponent) - bits)
    # Below a power of two, the neighbour is half as far.
    inward_reach = reach / 2 if abs(fraction) == 0.5 and exponent > least_exponent else reach
    candidates = (float(f"{value:.{digits}e}") for digits in range(17))
    return next(near for near in candidates if -inward_reach < abs(near) - abs(value) < reach)


def _split(value: float, precision: int, style: str, sign: str) -> tuple[str, str, str]:
    """Return the digits before the point, as few after it as identify the value, and the exponent."""
    texts = (f"{value:{sign}#.{digits}{style}}" for digits in range(precision))
    text = next((text for text in texts if float(text) == value), f"{value:{sign}#.{precision}{style}}")
    number, _, exponent = text.partition("e")
    whole, _, fraction = number.partition(".")
    return whole, fraction.rstrip("0"), exponent


def _real_format(values: Sequence[float], dtype: DType, precision: int, suppress: bool, sign: str = "") -> Format:
    finite = {value: shortest(value, dtype) for value in values if math.isfinite(value)}
    sizes = [abs(value) for value in finite.values() if value] or [1.0]
    largest_positional = 10.0 ** min(8, int((FLOAT_FORMATS[dtype][0] - 1) * math.log10(2)))
    spread = not suppress and (min(sizes) < 1e-4 or max(sizes) / min(sizes) > 1e3)
    style = "e" if spread or max(sizes) >= largest_positional else "f"

    def parts(value: float) -> tuple[str, str, str]:
        return _split(math.copysign(finite[value], value), precision, style, sign)

    all_parts = [parts(value) for value in values if math.isfinite(value)] or [("", "", "")]
    left, right, powers = (max(map(len, column)) for column in zip(*all_parts, strict=True))
    after = 1 + right + (1 + powers if powers else 0)
    width = max([left + after, *(len(f"{value:{sign}}") for value in values if not math.isfinite(value))])

    def text(value: float) -> str:
        if not math.isfinite(value):
            return f"{value:{sign}}".rjust(width)
        whole, fraction, exponent = parts(value)
        tail = f"{fraction:0<{right}}e{int(exponent):+0{powers}}" if exponent else fraction.ljust(right)
        return f"{whole}.{tail}".rjust(width)

    return text


def common_format(values: Sequence[Any], dtype: DType, precision: int, suppress: bool) -> Format:
    """Return a function that writes any of `values` so that they line up."""
    if dtype.kind == "f":
        return _real_format(values, dtype, precision, suppress)
    if dtype.kind == "c":
        real = _real_format([value.real for value in values], real_of(dtype), precision, suppress)
        imag = _real_format([value.imag for value in values], real_of(dtype), precision, suppress, "+")

        def text(value: complex) -> str:
            padded = imag(value.imag)
            return real(value.real) + f"{padded.rstrip()}j".ljust(len(padded) + 1)

        return text
    width = len("False") if dtype.kind == "b" else max(len(str(value)) for value in values)
    return lambda value: str(value).rjust(width)
