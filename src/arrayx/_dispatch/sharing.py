"""Saved values in memory that another library can write to, which no write of ours would announce.

A small one is copied. A large one gets a fingerprint, and the backward pass raises if that has changed.
"""

from __future__ import annotations

import weakref
from functools import partial
from typing import TYPE_CHECKING

from arrayx._base.errors import error
from arrayx._dispatch.events import listeners
from arrayx._dispatch.levels import concrete, copy_of, detach, differentiably, trackers
from arrayx._dispatch.modes import apart_from_modes
from arrayx._ffi import active, extent, fingerprint, list_saved, set_hook

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._ffi import Saved

_MOST_COPIED = 1 << 20  # bytes
_LEAST_POOLED = 1 << 10

# A loop may save one constant in every step.
_copies: weakref.WeakValueDictionary[object, Array] = weakref.WeakValueDictionary()


def changed(x: Array) -> Exception:
    return error(
        RuntimeError,
        f"an array of shape {x.shape} that the backward pass needs was changed through another library's view of its "
        "memory; use a new buffer each time, or give the op asarray(buffer, copy=True)",
    )


def _fingerprint(x: Array, is_sampled: bool) -> int:
    if is_sampled:
        return fingerprint(x, True)
    low, high = extent(x)
    has_gaps = high - low > x.nbytes  # which may be in other use
    return fingerprint(apart_from_modes(copy_of, x) if has_gaps else x, False)


def _check(x: Array, is_sampled: bool, before: int) -> None:
    if _fingerprint(x, is_sampled) != before:
        raise changed(x)


def _copy(x: Array) -> Array:
    if x._tracker is not None or x.nbytes < _LEAST_POOLED or x.device._is_accelerator:
        return differentiably(copy_of, x)
    key = _fingerprint(x, False), x.shape, x._strides, x.dtype.name, x.device._number
    if (duplicate := _copies.get(key)) is None:
        duplicate = _copies[key] = copy_of(x)
    return duplicate


def watch(saved: Saved, is_sampled: bool) -> None:
    x = saved.value
    if x._is_hooked or not x.size or (active.modes and listeners.on_saving(saved)):
        return
    if x._tracker is not None and not all(tracker.level.alive for tracker in trackers(x)):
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


set_hook("watch", watch)
