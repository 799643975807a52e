"""A device's primary context, which other libraries share, and what its errors mean."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING, Any

from cuda.bindings import driver as cu

from arrayx._base.errors import error

if TYPE_CHECKING:
    from collections import deque
    from collections.abc import Callable

    from arrayx.devices import Device

# All work goes to the legacy default stream, which takes turns with the default streams of other libraries.
LEGACY = cu.CUstream(cu.CU_STREAM_LEGACY)

# A kernel's faults, after which the context refuses every call.
_FAULTS = {
    f"CUDA_ERROR_{name}"
    for name in (
        *("ILLEGAL_ADDRESS", "MISALIGNED_ADDRESS", "INVALID_ADDRESS_SPACE", "ILLEGAL_INSTRUCTION", "INVALID_PC"),
        *("HARDWARE_STACK_ERROR", "ASSERT", "LAUNCH_FAILED", "LAUNCH_TIMEOUT", "ECC_UNCORRECTABLE"),
    )
}
_MOST_NAMED = 8


class _Target(threading.local):
    stream = LEGACY  # or that on which this thread captures a graph


target = _Target()


class Context:
    """It is current within `with`, and then the caller's own is again. Leaving it does not wait."""

    def __init__(self, device: Device, started: deque[str]) -> None:
        self.device, self._started, self._process = device, started, os.getpid()
        self._last, self._fault = list[str](), ""
        # Held during a capture, and during the calls that would spoil one by waiting for the whole device.
        self.lock = threading.RLock()
        self.litter: list[tuple[Callable[..., Any], Any]] = []  # what finalizers leave to be destroyed
        self.handle = self.checked(cu.cuDevicePrimaryCtxRetain(device._found.native[0]))

    def __enter__(self) -> None:
        self.checked(cu.cuCtxPushCurrent(self.handle))

    def __exit__(self, *raised: object) -> None:
        cu.cuCtxPopCurrent()

    def is_inherited(self) -> bool:
        """Return whether this is a forked child, which must not call the driver at all."""
        return os.getpid() != self._process

    def checked(self, returned: tuple[Any, ...]) -> Any:
        if returned[0]:
            raise self.failure(returned[0])
        return returned[-1]

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        with self:
            return self.checked(function(*args))

    def failure(self, result: Any) -> Exception:
        if result == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            return error(MemoryError, f"'{self.device}' has run out of memory")
        if result.name not in _FAULTS:
            return error(RuntimeError, f"the CUDA driver of '{self.device}' failed with {result.name}")
        self._fault = self._fault or (
            f"'{self.device}' had a fault, {result.name}, {self._suspects()}. This process can no longer use it"
        )
        return error(RuntimeError, self._fault)

    def _suspects(self) -> str:
        names = list(dict.fromkeys(self._started.copy()))
        if not names:
            return "in another library's work" + "".join(f", or in {name}" for name in self._last)
        if len(names) == 1:
            return f"in {names[0]}"
        listed = ", ".join(names[:_MOST_NAMED]) + ", ..." * (len(names) > _MOST_NAMED)
        return f"in one of the ops since the last wait ({listed}); with ARRAYX_CUDA_WAIT=1 the one at fault raises"

    def wait(self) -> None:
        """Wait for arrayx's own work."""
        self.call(cu.cuStreamSynchronize, LEGACY)
        self._last = list(self._started.copy())[-1:] or self._last
        self._started.clear()

    def wait_for_all(self) -> None:
        """Wait for other libraries' streams too."""
        with self.lock:
            self.wait()
            self.call(cu.cuCtxSynchronize)
            while self.litter:
                self.call(*self.litter.pop())
