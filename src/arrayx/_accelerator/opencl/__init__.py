"""OpenCL, through pyopencl. Looking for its devices loads the drivers, so that waits until one is asked for."""

from __future__ import annotations

import os
from typing import Any

from arrayx._base.environment import flag_from
from arrayx.backend import Found

TITLE, DLPACK_TYPE, DLPACK_STREAM, HAS_ADDRESSES = "OpenCL", 4, None, False

_NO_EXTRA = "OpenCL needs pyopencl: run `pip install 'arrayx[opencl]'`."
_NO_DRIVER = (
    "No OpenCL driver offers a device. Install that of your GPU's maker, or for a CPU, PoCL: "
    "`apt install pocl-opencl-icd` on Debian and Ubuntu."
)


def _is_usable(device: Any) -> bool:
    has_int64 = device.profile == "FULL_PROFILE" or "cles_khr_int64" in device.extensions
    return bool(device.available and device.compiler_available and device.endian_little and has_int64)


def find() -> tuple[list[Found], str]:
    """Return the devices, with GPUs first and CPUs last, and if there are none, what to do about that."""
    if not flag_from("ARRAYX_OPENCL"):
        return [], "ARRAYX_OPENCL=0 hides the OpenCL devices."
    wants_float64 = flag_from("ARRAYX_OPENCL_FLOAT64")
    try:
        import pyopencl as cl
    except ImportError as cause:
        return [], _NO_EXTRA if cause.name == "pyopencl" else f"pyopencl does not load ({cause}). {_NO_DRIVER}"

    def listed(ask: Any) -> list[Any]:
        try:
            return list(ask())
        except cl.Error:  # which is how a loader says that there are none
            return []

    devices = [device for platform in listed(cl.get_platforms) for device in listed(platform.get_devices)]
    devices.sort(key=lambda d: (not d.type & cl.device_type.GPU, bool(d.type & cl.device_type.CPU)))
    found = [
        Found(d, f"{d.name.strip()} ({d.platform.name})", wants_float64 and "cl_khr_fp64" in d.extensions, os.getpid())
        for d in filter(_is_usable, devices)
    ]
    return found, "" if found else _NO_DRIVER
