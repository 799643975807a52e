"""Single draws, made many at a time. Each is a function of its draw's number alone, so the stream stays the same."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import local
from arrayx._dtypes import float64, get_default_dtype
from arrayx._ffi import active, lib
from arrayx.devices import CPU, as_device
from arrayx.random._stream import signed

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array
    from arrayx.random._stream import Stream

_AHEAD = 256
_REALS = (float, int)


def polar(uniform: Array) -> tuple[Array, Array]:
    """Return the radii and angles of Box and Muller's method, from two rows of uniform floats."""
    return ops.sqrt(-2 * ops.log(1 - uniform[0])), (2 * math.pi) * uniform[1]


def _uniform(words: Array) -> Array:
    return ops.cast(words >> 11, float64) * 2.0**-53


def _normal(words: Array) -> Array:
    radius, angle = polar(_uniform(words))
    return radius * ops.cos(angle)


_KINDS: dict[str, Callable[[Array], list[Any]]] = {
    "uniform": lambda words: _uniform(words[0]).tolist(),
    "normal": lambda words: _normal(words).tolist(),
    "exponential": lambda words: (-ops.log1p(-_uniform(words[0]))).tolist(),
    "fraction": lambda words: [high << 64 | low for high, low in zip(*words.tolist(), strict=True)],  # of 2**128
}


class Singles:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._made: dict[str, tuple[int, int, list[Any]]] = {}  # a key, the first draw's number, and the values

    def next(self, kind: str) -> Any:
        """Return a Python number; or None, and draw nothing, unless the result would be a plain float64 on the CPU."""
        if active.modes or local.state.batches or as_device(None) is not CPU or get_default_dtype() is not float64:
            return None
        number, key = self._stream.reserve(), self._stream.key
        made = self._made.get(kind)
        if made is None or made[0] != key or not 0 <= number - made[1] < len(made[2]):
            count = min(2 * len(made[2]), _AHEAD) if made else 8
            made = self._made[kind] = key, number, _KINDS[kind](lib.ax_philox_heads(signed(key), signed(number), count))
        return made[2][number - made[1]]

    # These also give None for parameters that are not Python numbers in their range.

    def uniform(self, low: Any, high: Any) -> Any:
        if type(low) in _REALS and type(high) in _REALS and 0 <= (span := float(high) - float(low)) < math.inf:
            return None if (u := self.next("uniform")) is None else low + (part := u * (span / 2)) + part
        return None

    def normal(self, loc: Any, scale: Any) -> Any:
        is_plain = type(loc) in _REALS and type(scale) in _REALS and scale >= 0
        return loc + scale * z if is_plain and (z := self.next("normal")) is not None else None

    def exponential(self, scale: Any) -> Any:
        is_plain = type(scale) in _REALS and scale >= 0
        return scale * e if is_plain and (e := self.next("exponential")) is not None else None

    def integer(self, low: Any, high: Any) -> Any:
        low, high = (0, low) if high is None else (low, high)
        is_plain = type(low) is type(high) is int and -(2**63) <= low < high <= 2**63
        return low + (f * (high - low) >> 128) if is_plain and (f := self.next("fraction")) is not None else None
