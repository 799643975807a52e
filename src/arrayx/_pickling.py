"""The pickle format of arrays.

Saved pickles name a `restore_*` function of this module, so each stays here, with its arguments, in every release.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import DType, as_dtype, real_of, uint8
from arrayx._ffi import to_buffer
from arrayx._operands.conversion import asarray
from arrayx._operands.export import on_host, require_untracked
from arrayx._transforms.tape import leaf_of
from arrayx.devices import META, Device

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def _little_endian(raw: Array, dtype: DType) -> Array:
    """Convert bytes between this machine's order and the stored one."""
    if sys.byteorder == "little":
        return raw
    return ops.reshape(ops.flip(ops.reshape(raw, (-1, real_of(dtype).itemsize)), axis=1), -1, copy=True)


def reduce(x: Array, protocol: int) -> tuple[Any, ...]:
    from pickle import PickleBuffer  # already imported by whoever asks

    if leaf_of(x) is not None:
        return restore_leaf_v1, (x.detach(),)
    require_untracked(x)
    if protocol >= 5 and x.ndim > 1 and not (x._read_only or x._is_wrapper or ops.is_contiguous(x)):
        order = sorted(range(x.ndim), key=lambda axis: -x._strides[axis])
        if ops.is_contiguous(dense := ops.permute_dims(x, order)):
            return restore_permuted_v1, (dense, tuple(map(order.index, range(x.ndim))))
    data: Any = None
    if x.device is not META:
        dense = x if ops.is_contiguous(x) and not x._read_only else ops.cast(x, x.dtype, row_major=True)
        raw = _little_endian(ops.bitcast(ops.reshape(on_host(dense), -1), uint8), x.dtype)
        data = PickleBuffer(to_buffer(raw)) if protocol >= 5 else to_buffer(raw).tobytes()
    return restore_v1, (data, x.dtype.name, x.shape, str(x.device))


def restore_v1(data: Any, dtype: str, shape: tuple[int, ...], device: str) -> Array:
    """Rebuild an array from its row-major, little-endian bytes, or from None on `meta`. Writable bytes are shared."""
    plan = ops.empty(shape, dtype=dtype, device=META)
    if Device(device) is META:
        return plan
    view = memoryview(data)
    if view.nbytes != plan.size * plan.dtype.itemsize:
        raise error(ValueError, f"the pickle is damaged: {view.nbytes} bytes do not make {dtype} of shape {shape}")
    if not view.nbytes:
        return ops.empty(shape, dtype=dtype, device=device)
    if Device(device)._is_accelerator:
        return ops.transfer(restore_v1(data, dtype, shape, "cpu"), device)
    raw = asarray(view.cast("B"), device=device, copy=view.readonly or None)
    return ops.reshape(ops.bitcast(_little_endian(raw, as_dtype(dtype)), dtype), shape)


def restore_permuted_v1(dense: Array, axes: tuple[int, ...]) -> Array:
    """Rebuild an array whose axes lie in memory in another order, so that it too is handed over without a copy."""
    return ops.permute_dims(dense, axes)


def restore_leaf_v1(x: Array) -> Array:
    """Rebuild a leaf of the tape. Its `grad` is not saved."""
    return x.requires_grad_()
