"""CUDA, through NVIDIA's cuda-bindings and NVRTC. Looking for its devices starts the driver, so that waits until one is
asked for."""

from __future__ import annotations

import os
from typing import Any

from arrayx._base.environment import flag_from
from arrayx.backend import Found

TITLE, DLPACK_TYPE, DLPACK_STREAM, HAS_ADDRESSES = "CUDA", 2, 1, True

_OLDEST_CUDA = 13
_INSTALL = "run `pip install 'arrayx[cuda]'`."
_NO_DRIVER = "CUDA needs NVIDIA's driver, and its libcuda.so.1 does not load. In a container, pass `--gpus all`."


class _Missing(Exception):
    """Says what is."""


def _answer(returned: tuple[Any, ...]) -> Any:
    if returned[0]:
        raise _Missing(f"NVIDIA's driver fails with {returned[0].name}.")
    return returned[-1]


def _start(cu: Any) -> None:
    try:
        (result,) = cu.cuInit(0)
    except (RuntimeError, OSError):
        raise _Missing(_NO_DRIVER) from None
    if result == cu.CUresult.CUDA_ERROR_NO_DEVICE:
        hiding = os.environ.get("CUDA_VISIBLE_DEVICES")
        raise _Missing(
            f"NVIDIA's driver finds no GPU{'' if hiding is None else f' with CUDA_VISIBLE_DEVICES={hiding!r}'}."
        )
    if result == cu.CUresult.CUDA_ERROR_NOT_INITIALIZED:
        raise _Missing("CUDA cannot start after a fork from a process that has used it; start processes with 'spawn'.")
    if result == cu.CUresult.CUDA_ERROR_STUB_LIBRARY:
        raise _Missing(_NO_DRIVER)
    _answer((result,))


def _oldest_target(cu: Any, nvrtc: Any) -> int:
    """Return the lowest compute capability for which NVRTC builds, if the driver can load what it builds."""
    try:
        _, needed, _ = nvrtc.nvrtcVersion()
    except (RuntimeError, OSError):
        raise _Missing(f"CUDA needs NVRTC, which does not load: {_INSTALL}") from None
    if needed < _OLDEST_CUDA:
        raise _Missing(f"CUDA needs NVRTC {_OLDEST_CUDA} or later, and this is {needed}: {_INSTALL}")
    if (version := _answer(cu.cuDriverGetVersion())) // 1000 < needed:
        has = f"{version // 1000}.{version % 1000 // 10}"
        raise _Missing(
            f"NVIDIA's driver is for CUDA {has}, and the installed NVRTC needs {needed}.0; update the driver."
        )
    return int(min(_answer(nvrtc.nvrtcGetSupportedArchs())))


def _found(cu: Any, ordinal: int) -> Found:
    """Its native part is the driver's handle and the compute capability."""
    handle, attribute = _answer(cu.cuDeviceGet(ordinal)), cu.CUdevice_attribute
    major = _answer(cu.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle))
    minor = _answer(cu.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle))
    name = _answer(cu.cuDeviceGetName(256, handle)).partition(b"\0")[0].decode(errors="replace")
    return Found((handle, 10 * major + minor), name, True, os.getpid())


def find() -> tuple[list[Found], str]:
    """Return the devices in the driver's order, which other libraries share, and if there are none, the reason."""
    if not flag_from("ARRAYX_CUDA"):
        return [], "ARRAYX_CUDA=0 hides the CUDA devices."
    try:
        from cuda.bindings import driver as cu
        from cuda.bindings import nvrtc
    except ImportError:
        return [], f"CUDA needs cuda-bindings: {_INSTALL}"
    try:
        _start(cu)
        oldest = _oldest_target(cu, nvrtc)
        found = [_found(cu, ordinal) for ordinal in range(_answer(cu.cuDeviceGetCount()))]
    except _Missing as reason:
        return [], str(reason)
    if all(each.native[1] < oldest for each in found):
        return [], f"NVIDIA's driver finds no GPU of compute capability {oldest / 10} or later, which NVRTC needs."
    return found, ""
