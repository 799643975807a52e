"""Noticing that another library changed a large factor of a product.

A product reads its factor once, so hashing all of it twice would double the time. It is only sampled (`_sharing.py`),
and the gradient is checked against the result, where that is much smaller than the factor.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._ffi import save
from arrayx._levels import concrete, detach, holds_anywhere, run_row
from arrayx._rules.rule import conj
from arrayx._sharing import changed
from arrayx._standard.data_types import finfo

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._array import Array
    from arrayx._ffi import Saved

PRODUCTS = ("matmul", "linear")
_LEAST_INNER = 16
_ESTIMATED_FROM = 256  # rows


def _estimated_norm(x: Array) -> Array:
    first = x[:_ESTIMATED_FROM] if x.ndim else x
    return ops.euclidean_norm(first) * math.sqrt(x.size / first.size)


def _inner(a: Array, b: Array) -> Array:
    return ops.real(ops.matmul(ops.reshape(conj(a), -1), ops.reshape(b, -1)))


class ProductCheck:
    """Notices what a sample misses. If `y = x @ w`, and `x` is the same when the cotangent `g` of `y` gives `p` for
    `w`, then `<g, y>` equals `<p, w>`. Where it does not to within rounding, the product is computed again."""

    __slots__ = ("_args", "_name", "_place", "_result")

    def __init__(self, name: str, args: Sequence[Any], y: Array, place: int, watched: Saved) -> None:
        self._name, self._place, self._result = name, place, save(concrete(y))
        self._args = [watched if i == 1 - place else save(x) if hasattr(x, "shape") else x for i, x in enumerate(args)]

    @staticmethod
    def suits(args: Sequence[Any], y: Array) -> bool:
        is_plain = all(getattr(x, "_tracker", None) is None for x in (*args, y))
        return is_plain and y.size > 0 and args[0].shape[-1] >= _LEAST_INNER

    def __call__(self, g: Array, parts: Sequence[Any]) -> None:
        args: list[Any] = [arg.value if hasattr(arg, "check") else arg for arg in self._args]
        y, w, g, part = self._result.value, args[self._place], detach(g), detach(parts[self._place])
        products = y - args[2] if self._name == "linear" else y
        pulled = ops.real(ops.sum(conj(part) * w))
        scale = _estimated_norm(g) * _estimated_norm(y) + ops.euclidean_norm(part) * ops.euclidean_norm(w)
        if holds_anywhere(ops.abs(_inner(g, products) - pulled) > 8 * finfo(y.dtype).eps * scale):
            again = run_row(self._name, args)
            if holds_anywhere(ops.abs(again - y) > 0):
                raise changed(args[1 - self._place])
