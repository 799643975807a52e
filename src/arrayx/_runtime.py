"""The core's thread pool and block cache, and the settings for repeatable results and for precision."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from arrayx._base.environment import count_from, usable_cpus, usable_memory
from arrayx._base.errors import error
from arrayx._base.loading import loaded
from arrayx._ffi import lib
from arrayx._operands.arguments import as_int, require_choice
from arrayx.backend import DRIVERS, driver_of
from arrayx.devices import Device

if TYPE_CHECKING:
    from arrayx._base.typing import DeviceLike

_is_deterministic, _matmul_precision = False, "highest"


def set_num_threads(count: int, /) -> None:
    """Set how many threads a large op may use, counting the caller's own."""
    global _is_count_chosen
    count = as_int(count)
    if not 1 <= count <= lib.AX_MAX_THREADS:
        raise error(ValueError, f"the count must be from 1 to {lib.AX_MAX_THREADS}, not {count}")
    lib.ax_set_thread_count(count)
    _is_count_chosen = True


def lower_default_threads(count: int) -> None:
    if not _is_count_chosen:
        lib.ax_set_thread_count(min(count, get_num_threads()))


def get_num_threads() -> int:
    """Return how many threads a large op may use."""
    count: int = lib.ax_thread_count()
    return count


def use_deterministic_algorithms(mode: bool, /) -> None:
    """Ask that every op give the same bits in each run and for any thread count. It applies to all threads.

    Every op does so in either mode, on each device and with LAPACK's included, so this costs nothing.
    """
    global _is_deterministic
    if not isinstance(mode, bool):
        raise error(TypeError, f"mode must be True or False, not {type(mode).__name__}")
    _is_deterministic = mode


def are_deterministic_algorithms_enabled() -> bool:
    """Return the mode that `use_deterministic_algorithms` set, which is False at first."""
    return _is_deterministic


def set_float32_matmul_precision(precision: str, /) -> None:
    """Say how exact large float32 products on CUDA must be. It applies to all threads.

    "highest", the default, keeps every bit. "high" and "medium" let cuBLASLt round the factors to TF32, which has 11
    significant bits. Other devices always keep every bit.
    """
    global _matmul_precision
    require_choice("precision", precision, ("highest", "high", "medium"))
    is_changed, _matmul_precision = precision != _matmul_precision, precision
    if is_changed and DRIVERS:
        loaded("accelerator").forget_recordings()


def get_float32_matmul_precision() -> str:
    """Return what `set_float32_matmul_precision` set."""
    return _matmul_precision


def memory_stats(device: DeviceLike = "cpu", /) -> dict[str, int]:
    """Return the bytes of memory that arrayx holds on the host, or on an accelerator.

    `live_bytes` are in use and `peak_bytes` is their highest value so far. `cached_bytes` are freed blocks kept for
    reuse, within `cache_limit_bytes` and a bound that follows the recent peak. Memory imported from other libraries is
    not counted.
    """
    if Device(device)._is_accelerator:
        return driver_of(Device(device)).memory_stats()
    return {
        "live_bytes": lib.ax_memory_stat(lib.AX_LIVE_BYTES),
        "peak_bytes": lib.ax_memory_stat(lib.AX_PEAK_BYTES),
        "cached_bytes": lib.ax_memory_stat(lib.AX_CACHED_BYTES),
        "cache_limit_bytes": lib.ax_memory_stat(lib.AX_CACHE_LIMIT),
    }


def empty_cache() -> None:
    """Return the cached blocks and FFT plans to the operating system, and to each accelerator its own."""
    for driver in list(DRIVERS.values()):
        driver.empty_cache()
    lib.ax_empty_cache()


def set_cache_limit(nbytes: int, /) -> None:
    """Set how many bytes of freed blocks may be kept for reuse. 0 turns the cache off."""
    if as_int(nbytes) < 0:
        raise error(ValueError, f"the limit must not be negative, and is {nbytes}")
    lib.ax_set_cache_limit(nbytes)


def _openmp_threads() -> int:
    """Read OpenMP's list of counts by nesting level. It is not our setting, so a bad one is ignored."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() else 0


_given_count = count_from("ARRAYX_NUM_THREADS", lib.AX_MAX_THREADS) or _openmp_threads()
_is_count_chosen = bool(_given_count)
lib.ax_set_thread_count(_given_count or usable_cpus())
lib.ax_set_usable_memory(usable_memory())
