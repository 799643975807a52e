"""NVIDIA's mathematical libraries, each loaded when it is first needed. Their enumerations are passed as numbers."""

from __future__ import annotations

import warnings
from functools import cache
from typing import TYPE_CHECKING, Any

from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

from arrayx._base.errors import error

if TYPE_CHECKING:
    from arrayx._accelerator.cuda.driver import CudaDriver

# `cudaDataType`
DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "complex64": 4, "complex128": 5, "bfloat16": 14}
AS_IS, TRANSPOSED = 0, 1  # `cublasOperation_t`
MOST_INT = 2**31 - 1


class Unsupported(Exception):
    """A library is missing, or does not take a case. The work is then done without it."""


def _warn(name: str, cause: str) -> None:
    warnings.warn(
        f"{name} is installed but does not start, so its work is done more slowly: {cause}", RuntimeWarning, 2
    )


@cache
def opened(name: str, declarations: str) -> tuple[Any, Any] | None:
    import cffi  # whose parser is slow to import

    ffi = cffi.FFI()
    ffi.cdef(declarations)
    try:
        return ffi, ffi.dlopen(load_nvidia_dynamic_lib(name).abs_path)
    except DynamicLibNotFoundError:
        return None
    except (RuntimeError, OSError) as cause:
        _warn(name, str(cause))
        return None


class Library:
    """One of them, for one device. Its functions' names are given without the prefix.

    Device memory is declared as `uintptr_t`, and so are handles, so that both are plain numbers here.
    """

    def __init__(
        self, driver: CudaDriver, name: str, prefix: str, declarations: str, exhausted: int, unsupported: set[int]
    ) -> None:
        if (found := opened(name, declarations)) is None:
            raise Unsupported
        self.driver, (self.ffi, self._functions), self._prefix = driver, found, prefix
        self._exhausted, self._unsupported = exhausted, unsupported

    def call(self, name: str, *args: Any) -> None:
        with self.driver.context:
            status = getattr(self._functions, self._prefix + name)(*args)
        if status in self._unsupported:
            raise Unsupported(status)
        if status == self._exhausted:
            raise error(MemoryError, f"'{self.driver.device}' has run out of memory in {self._prefix}{name}")
        if status:
            self.driver.synchronize()  # which raises if an earlier kernel is at fault
            raise error(RuntimeError, f"{self._prefix}{name} failed on '{self.driver.device}' with status {status}")

    def handle(self, name: str) -> int:
        """Return what the library needs before all else."""
        try:
            return self.created(name)
        except Unsupported as refusal:
            _warn(self._prefix, f"{name} gives status {refusal}")
            raise

    def created(self, name: str, *args: Any, kind: str = "uintptr_t") -> int:
        self.driver.with_room(self.call, name, made := self.ffi.new(f"{kind} *"), *args)
        return int(made[0])
