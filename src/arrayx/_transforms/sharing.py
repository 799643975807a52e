"""Saved values in memory that another library can write to, which no write of ours would announce.

A small one is copied. A large one gets a fingerprint, and the backward pass raises if that has changed.
"""

from __future__ import annotations

import math
import weakref
from functools import partial
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._errors import error
from arrayx._ffi import extent, fingerprint, list_saved, save, set_hook
from arrayx._levels import concrete, copy_of, detach, differentiably, holds_anywhere, run_row, trackers
from arrayx._modes import apart_from_modes, tell
from arrayx._rules.rule import conj
from arrayx._standard.data_types import finfo

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._array import Array
    from arrayx._ffi import Saved

_MOST_COPIED = 1 << 20  # bytes
_LEAST_POOLED = 1 << 10
# A product reads its operand once, so reading it all twice more would double the time. It takes a sample, and checks
# its gradient against its result, where those are this many times smaller than the operand.
PRODUCTS = ("matmul", "linear")
_LEAST_INNER = 16
_ESTIMATED_FROM = 256

# A loop may save one constant in every step.
_copies: weakref.WeakValueDictionary[object, Array] = weakref.WeakValueDictionary()


def _changed(x: Array) -> Exception:
    return error(
        RuntimeError,
        f"an array of shape {x.shape} that the backward pass needs was changed through another library's view of its "
        "memory; use a new buffer each time, or give the op asarray(buffer, copy=True)",
    )


def _fingerprint(x: Array, is_sampled: bool) -> int:
    low, high = extent(x)
    has_gaps = not is_sampled and high - low > x.nbytes  # which may be in other use
    return fingerprint(apart_from_modes(copy_of, x) if has_gaps else x, is_sampled)


def _check(x: Array, is_sampled: bool, before: int) -> None:
    if _fingerprint(x, is_sampled) != before:
        raise _changed(x)


def _copy(x: Array) -> Array:
    if x._tracker is not None or x.nbytes < _LEAST_POOLED:
        return differentiably(copy_of, x)
    key = _fingerprint(x, False), x.shape, x._strides, x.dtype.name, x.device._number
    if (duplicate := _copies.get(key)) is None:
        duplicate = _copies[key] = copy_of(x)
    return duplicate


def watch(saved: Saved, is_sampled: bool) -> None:
    x = saved.value
    if x._is_hooked or not x.size or tell("saving") or not all(tracker.level.alive for tracker in trackers(x)):
        return
    if x.nbytes <= _MOST_COPIED or x.device._is_accelerator:
        saved.value = apart_from_modes(_copy, x)
    else:
        values = detach(concrete(x))
        saved.check = partial(_check, values, is_sampled, _fingerprint(values, is_sampled))


def watch_saved(x: Array) -> None:
    """Watch what graphs have saved in the storage of `x`, which is about to be exported."""
    for saved in list_saved(x):
        if saved.check is None:
            watch(saved, False)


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
                raise _changed(args[1 - self._place])


set_hook("watch", watch)
