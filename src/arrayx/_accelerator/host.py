"""Copies between an accelerator and the host, and the rows that are computed there."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._accelerator.driver import spoil_recording
from arrayx._accelerator.maps import copy_into
from arrayx._accelerator.memory import CORE, allocated, bounded, has_layout
from arrayx._base.crossings import crossing, on_the_host
from arrayx._dtypes import require_supported, supported_on
from arrayx._ffi import empty_in_order, spanned_bytes
from arrayx._operands.conversion import is_array
from arrayx.devices import CPU, META

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx.devices import Device


def upload(x: Array, device: Device) -> Array:
    require_supported(x.dtype, device)
    spoil_recording()
    out = allocated(empty_in_order(x, META), device)
    if x.size:
        source = x if has_layout(x, out) else CORE.cast(x, x.dtype, False)
        with crossing("host to device", x.size * x.dtype.itemsize):
            out._block.driver.upload(out._block.buffer, spanned_bytes(source))
        if x.dtype.kind in "iu" and x.dtype.itemsize >= 4:  # they may well be indices
            bounded(out, (CORE.item(CORE.min(source, None, False)), CORE.item(CORE.max(source, None, False))))
    return out


def download(x: Array, device: Device) -> Array:
    out = empty_in_order(x, device)
    spoil_recording()
    if x.size:
        source = x if has_layout(x, out) else copy_into(allocated(out, x.device), x)
        with crossing("device to host", x.size * x.dtype.itemsize):
            source._block.driver.download(source._block.buffer, source._offset, spanned_bytes(out))
    return out


def transfer(x: Array, device: Device) -> Array:
    if device is META or not x.device._is_accelerator:
        return (
            CORE.transfer(x, device)
            if device is META
            else upload(CORE.transfer(x, CPU) if x.device is META else x, device)
        )
    if device is x.device:
        return copy_into(allocated(empty_in_order(x, META), device), x)
    return upload(download(x, CPU), device) if device._is_accelerator else download(x, device)


def item(x: Array) -> Any:
    return CORE.item(download(x, CPU) if x.size == 1 else x)


def run(name: str, args: tuple[Any, ...], device: Device, warns: bool = True) -> Any:
    """Return the result of a row that has no kernel, or whose values need the CPU's care."""

    def back(y: Array) -> Array:
        dtype = supported_on(y.dtype, device)
        return upload(y if dtype is y.dtype else CORE.cast(y, dtype, False), device)

    with on_the_host(name, device, warns):
        result = getattr(CORE, name)(*[download(arg, CPU) if is_array(arg) else arg for arg in args])
        return tuple(map(back, result)) if type(result) is tuple else back(result)


ROWS = (transfer, item)
