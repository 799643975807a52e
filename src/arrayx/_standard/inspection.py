"""The inspection API."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._dtypes import ALL, HALVES, DType, get_default_dtype, int64, promote, supported_on
from arrayx._ffi import lib
from arrayx._standard.data_types import isdtype
from arrayx.backend import KINDS
from arrayx.devices import CPUS, Device, accelerators, as_device, get_default_device

if TYPE_CHECKING:
    from arrayx._base.typing import DeviceLike


class Info:
    """What arrayx supports."""

    def capabilities(self) -> dict[str, bool | int]:
        """Return the optional features of the standard that arrayx has."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": lib.AX_MAX_DIMS}

    def default_device(self) -> Device:
        """Return the device on which arrays are created when none is given."""
        return get_default_device()

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        """Return the default dtype of each kind."""
        real = supported_on(get_default_dtype(), as_device(device))
        return {"real floating": real, "complex floating": promote(real, 1j), "integral": int64, "indexing": int64}

    def devices(self) -> tuple[Device, ...]:
        """Return the devices that hold data, which leaves out `meta`."""
        return (*CPUS, *[device for kind in KINDS for device in accelerators(kind)[0]])

    def dtypes(
        self, *, device: DeviceLike | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """Return the standard's dtypes by name, or those of some kinds. float16 and bfloat16 are not among them."""
        place = as_device(device)
        standard = (dtype for dtype in ALL if dtype not in HALVES and supported_on(dtype, place) is dtype)
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}


def __array_namespace_info__() -> Info:
    """Return an object that tells the capabilities, devices and dtypes of arrayx."""
    return Info()
