"""The inspection API."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._dtypes import ALL, HALVES, DType, get_default_dtype, int64, promote
from arrayx._ffi import lib
from arrayx._standard.data_types import isdtype
from arrayx.devices import STORING, Device, as_device, get_default_device

if TYPE_CHECKING:
    from arrayx._typing import DeviceLike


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
        as_device(device)
        real = get_default_dtype()
        return {"real floating": real, "complex floating": promote(real, 1j), "integral": int64, "indexing": int64}

    def devices(self) -> tuple[Device, ...]:
        """Return the devices that hold data, which leaves out `meta`."""
        return STORING

    def dtypes(
        self, *, device: DeviceLike | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """Return the standard's dtypes by name, or those of some kinds. float16 and bfloat16 are not among them."""
        as_device(device)
        return {dtype.name: dtype for dtype in ALL if dtype not in HALVES and (kind is None or isdtype(dtype, kind))}


def __array_namespace_info__() -> Info:
    """Return an object that tells the capabilities, devices and dtypes of arrayx."""
    return Info()
