"""Noticing that another library changed a large factor of a product.

A product reads its factor once, so hashing all of it twice would double the time. It is only sampled
(`_dispatch/sharing.py`), and the gradient is checked against the result, where that is much smaller than the factor.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import detach, holds_anywhere, run_row
from arrayx._dispatch.sharing import changed
from arrayx._dtypes import ALL
from arrayx._ffi import save
from arrayx._rules.rule import conj
from arrayx._standard.data_types import finfo
from arrayx._transforms.nodes import keep

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array

PRODUCTS = ("matmul", "linear")
_LEAST_INNER = 16
_ESTIMATED_FROM = 256  # rows
_BOUNDS = {dtype.name: 8 * finfo(dtype).eps for dtype in ALL if dtype.kind in "fc"}


def _estimated_norm(x: Array) -> Array:
    first = x[:_ESTIMATED_FROM] if x.ndim else x
    return ops.euclidean_norm(first) * math.sqrt(x.size / first.size)


def _inner(a: Array, b: Array) -> Array:
    if a.shape == b.shape and not any(a._strides):  # the cotangent of a sum
        return ops.multiply(conj(a[(0,) * a.ndim]), ops.sum(b))
    if a.size != b.size:
        return ops.sum(conj(a) * b)
    return ops.matmul(conj(a if a.ndim == 1 else ops.reshape(a, -1)), b if b.ndim == 1 else ops.reshape(b, -1))


def suits(args: Sequence[Any], y: Array) -> bool:
    return y._tracker is None and y.size > 0 and args[0].shape[-1] >= _LEAST_INNER


class ProductCheck:
    """Notices what a sample misses. If `y = x @ w`, and `x` is the same when the cotangent `g` of `y` gives `p` for
    `w`, then `<g, y>` equals `<p, w>`. Where it does not to within rounding, the product is computed again."""

    __slots__ = ("_bias", "_factor", "_name", "_place", "_result")

    def __init__(self, name: str, args: Sequence[Any], y: Array, place: int) -> None:
        """`w` is argument `place`."""
        self._name, self._place, self._result = name, place, save(y)
        self._factor, self._bias = save(args[place], True), keep(args[2:]) if len(args) > 2 else None

    def __call__(self, x: Array, g: Array, part: Array) -> None:
        y, w, bias = self._result.value, self._factor.value, self._bias.value if self._bias else ()
        if g._tracker is not None or part._tracker is not None:
            g, part = detach(g), detach(part)
        given, pulled, bound = _inner(g, y - bias[0] if bias else y), _inner(part, w), _BOUNDS[y.dtype.name]
        scale = ops.euclidean_norm(part) * ops.euclidean_norm(w)
        if given._tracker is None and abs(ops.item(given) - ops.item(pulled)) <= bound * ops.item(scale):
            return
        scale = scale + _estimated_norm(g) * _estimated_norm(y)
        if holds_anywhere(ops.abs(given - pulled) > bound * scale):
            x = detach(x)
            again = run_row(self._name, (x, w, *bias) if self._place else (w, x, *bias))
            if holds_anywhere(ops.abs(again - y) > 0):
                raise changed(x)
