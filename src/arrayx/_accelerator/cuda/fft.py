"""Fourier transforms by cuFFT, along the last axis of a dense array."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from arrayx._accelerator.cuda.libraries import DATA_TYPES, Library, Unsupported
from arrayx._accelerator.maps import compute, copy_into
from arrayx._accelerator.memory import CORE, allocated, new_array
from arrayx._dtypes import complex64, promote, real_of, uint8

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._accelerator.cuda.driver import CudaDriver
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType

ROWS = "fft_c2c", "fft_r2c", "fft_c2r"
DECLARATIONS = """
int cufftCreate(int *plan);
int cufftSetAutoAllocation(int plan, int is_automatic);
int cufftXtMakePlanMany(int plan, int rank, long long *n, long long *in_embedding, long long in_step,
    long long in_distance, int in_type, long long *out_embedding, long long out_step, long long out_distance,
    int out_type, long long count, size_t *workspace_size, int compute_type);
int cufftSetWorkArea(int plan, uintptr_t workspace);
int cufftXtExec(int plan, uintptr_t input, uintptr_t output, int sign);
int cufftDestroy(int plan);
"""
_MOST_PLANS = 256
_plans: dict[CudaDriver, dict[tuple[int, ...], tuple[int, int]]] = {}  # each with its workspace, the newest last


@cache
def _library(driver: CudaDriver) -> Library | None:
    try:  # SETUP_FAILED, INVALID_SIZE, NOT_IMPLEMENTED and NOT_SUPPORTED
        return Library(driver, "cufft", "cufft", DECLARATIONS, 2, {7, 8, 14, 16})
    except Unsupported:
        return None


def forget_plans(driver: CudaDriver, kept: int = 0) -> None:
    with driver.context.lock:
        plans = _plans.get(driver, {})
        if len(plans) > kept and (library := _library(driver)):
            driver.synchronize()
            for key in list(plans)[: len(plans) - kept]:
                library.call("Destroy", plans.pop(key)[0])


def _new_plan(library: Library, n: int, count: int, source: int, result: int, spectral: int) -> tuple[int, int]:
    ffi, plan = library.ffi, library.created("Create", kind="int")
    try:
        library.call("SetAutoAllocation", plan, 0)
        layouts = ffi.NULL, 1, 1, source, ffi.NULL, 1, 1, result  # with no embedding, both are dense
        library.call("XtMakePlanMany", plan, 1, [n], *layouts, count, size := ffi.new("size_t *"), spectral)
    except BaseException:
        library.call("Destroy", plan)
        raise
    return plan, size[0]


def _execute(library: Library, out: Array, x: Array, n: int, inverse: bool) -> None:
    driver, types = library.driver, (x.dtype, out.dtype, promote(x.dtype, out.dtype))
    key = n, out.size // out.shape[-1], *[DATA_TYPES[dtype.name] for dtype in types]
    with driver.context.lock:  # as a plan holds its workspace
        if len(plans := _plans.setdefault(driver, {})) > _MOST_PLANS:
            forget_plans(driver, _MOST_PLANS // 2)
        plan, size = plans[key] = plans.pop(key) if key in plans else driver.with_room(_new_plan, library, *key)
        workspace = new_array(size, uint8, out.device)

        def work(buffers: Sequence[int], words: bytes) -> None:
            library.call("SetWorkArea", plan, buffers[2])
            library.call("XtExec", plan, buffers[0] + x._offset, buffers[1], 1 if inverse else -1)
            driver.after_library()

        driver.start(work, [each._block.buffer for each in (x, out, workspace)], b"")


def _fitted(x: Array, length: int, dtype: DType, must_copy: bool) -> Array:
    """Return the lines cut or padded with zeros, and dense."""
    is_fit = x.shape[-1] == length and x.dtype is dtype and CORE.is_contiguous(x) and not x._offset % 16
    if is_fit and not must_copy:
        return x
    lines, kept = new_array((*x.shape[:-1], length), dtype, x.device), min(length, x.shape[-1])
    copy_into(lines[..., :kept], x[..., :kept])
    copy_into(lines[..., kept:], 0)
    return lines


def run(
    driver: CudaDriver, name: str, plan: Array, x: Array, n: int, axis: int, inverse: bool, scale: float
) -> Array | None:
    """A real transform has a fixed sign in cuFFT, so the other sign is had by conjugation."""
    if (library := _library(driver)) is None:
        return None
    out, axis, spectral = allocated(plan, x.device), axis % x.ndim, promote(plan.dtype, complex64)
    if not out.size:
        return out
    axes = (*range(axis), *range(axis + 1, x.ndim), axis)
    x, lines, to_real = CORE.permute_dims(x, axes), CORE.permute_dims(out, axes), name == "fft_c2r"
    x = _fitted(x, n // 2 + 1 if to_real else n, real_of(spectral) if name == "fft_r2c" else spectral, to_real)
    if to_real:  # cuFFT overwrites this input, and leaves the result undefined unless it is truly Hermitian
        copy_into(CORE.imag(x[..., :: n // 2 if n % 2 == 0 else n]), 0)
        x = x if inverse else compute(x, "conj", spectral, (x,))
    result = lines if CORE.is_contiguous(lines) else new_array(lines.shape, out.dtype, out.device)
    try:
        if n == 1:
            copy_into(result, CORE.real(x) if to_real else x)
        else:
            _execute(library, result, x, n, to_real or (inverse and name == "fft_c2c"))
    except Unsupported:
        return None
    if inverse and name == "fft_r2c":
        compute(result, "conj", spectral, (result,))
    if scale != 1:  # part by part, as a complex product would make an infinity NaN
        parts = CORE.bitcast(result, real_of(spectral))
        compute(parts, "multiply", parts.dtype, (parts, scale))
    if result is not lines:
        copy_into(lines, result)
    return out
