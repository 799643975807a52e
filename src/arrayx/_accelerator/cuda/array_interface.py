"""Version 3 of `__cuda_array_interface__`, in both directions."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, cast

from arrayx import ops
from arrayx._accelerator.cuda import DLPACK_STREAM
from arrayx._accelerator.interchange import borrowed, place_of
from arrayx._base.errors import error
from arrayx._dtypes import ALL, bfloat16
from arrayx._ffi import new_form
from arrayx.backend import DRIVERS, driver_of
from arrayx.devices import META, Device

if TYPE_CHECKING:
    from arrayx._accelerator.cuda.driver import CudaDriver
    from arrayx._base.typing import Array

_NAMES = {each: f"{'|<'[each.itemsize > 1]}{each.kind}{each.itemsize}" for each in ALL if each is not bfloat16}
_DTYPES = {order + name[1:]: each for each, name in _NAMES.items() for order in "<=|" + ">" * (each.itemsize == 1)}


def described(x: Array) -> dict[str, Any]:
    address = place_of(x, None)[0]
    return {
        "version": 3,
        "shape": x.shape,
        "typestr": _NAMES[x.dtype],
        "strides": None if ops.is_contiguous(x) else x._strides,
        "data": (address if x.size else 0, x._read_only),
        "stream": DLPACK_STREAM,
    }


def _driver(device: Device) -> CudaDriver:
    return cast("CudaDriver", driver_of(device))


def _device(address: int) -> Device:
    """A device that is in use is asked, as opening one takes some of its memory."""
    asked = next((each.device for each in DRIVERS.values() if each.device.type == "cuda"), None) or Device("cuda")
    return Device(f"cuda:{(address and _driver(asked).device_at(address)) or 0}")


def device_of(obj: Any) -> Device:
    return _device(obj.__cuda_array_interface__["data"][0] or 0)


def imported(obj: Any) -> Array:
    """Return an array over an object's memory, which keeps the object alive."""
    given = obj.__cuda_array_interface__
    (address, is_read_only), stream = given["data"], given.get("stream")
    if given.get("mask") is not None:
        raise error(TypeError, f"this {type(obj).__name__} has a mask, which an array cannot keep")
    if given["typestr"] not in _DTYPES:
        raise error(TypeError, f"the type {given['typestr']!r} has no counterpart; convert the data first")
    if stream is not None and operator.index(stream) <= 0:
        raise error(ValueError, f"__cuda_array_interface__ does not allow the stream {stream}")
    form = ops.empty(tuple(given["shape"]), dtype=_DTYPES[given["typestr"]], device=META)
    if given.get("strides") is not None:
        form = new_form(form.dtype, form.shape, tuple(given["strides"]))
    x = borrowed(form, device := _device(address or 0), address or 0, 0, obj)
    if stream is not None:
        _driver(device).order(operator.index(stream), DLPACK_STREAM)
    return ops.broadcast_to(x, x.shape) if is_read_only else x
