"""Arrays made from a rule."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._accelerator.checks import require_dtype
from arrayx._accelerator.driver import Kernel, packed
from arrayx._accelerator.maps import copy_into
from arrayx._accelerator.memory import CORE, allocated, bounded, new_array
from arrayx._accelerator.sources import kernel_from
from arrayx._accelerator.types import widest
from arrayx._dtypes import CODES, float32, int64, uint64
from arrayx._ffi import in_block, new_form
from arrayx._operands.conversion import as_scalar

if TYPE_CHECKING:
    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._base.typing import Array
    from arrayx.devices import Device


@cache
def _kernel(driver: Driver, tuning: Tuning, name: str) -> Kernel:
    return kernel_from(driver, "integers.h", name)


def launch_on_integers(name: str, items: int, arrays: tuple[Array, ...], *words: int) -> Array:
    """Run a kernel of `integers.h`, and return its first array."""
    driver = arrays[0]._block.driver
    signed = [(int(word) + 2**63) % 2**64 - 2**63 for word in words]
    _kernel(driver, driver.tuning, name)(items, [x._block.buffer for x in arrays], packed(signed))
    return arrays[0]


def _new(name: str, *args: Any) -> Array:
    """Allocate the result of a row whose last arguments are its dtype and its device."""
    plan = getattr(CORE, name)(*args)
    return allocated(plan if args[-2] is None else require_dtype(plan), args[-1])


def _filled(out: Array, value: Any) -> Array:
    copy_into(out, value)
    return bounded(out, (int(value.real),) * 2) if out.dtype.kind in "iu" else out


def empty(*args: Any) -> Array:
    return _new("empty", *args)


def zeros(*args: Any) -> Array:
    return _filled(_new("zeros", *args), 0)


def ones(*args: Any) -> Array:
    return _filled(_new("ones", *args), 1)


def full(shape: Any, fill_value: Any, dtype: Any, device: Device) -> Array:
    return _filled(_new("full", shape, fill_value, dtype, device), as_scalar(fill_value))


def eye(n_rows: int, n_cols: int | None, k: int, dtype: Any, device: Device) -> Array:
    out = copy_into(_new("eye", n_rows, n_cols, k, dtype, device), 0)
    diagonal = CORE.diagonal(out, k)  # which is read-only
    copy_into(in_block(out._block, device, new_form(out.dtype, diagonal.shape, diagonal._strides), diagonal._offset), 1)
    return out


def _counting(size: int, first: int, step: int, device: Device, is_signed: bool = True) -> Array:
    return launch_on_integers(
        "count", size, (new_array(size, int64 if is_signed else uint64, device),), size, first, step
    )


def _positions(out: Array) -> Array:
    return ops.cast(_counting(out.size, 0, 1, out.device), widest(float32, out.device))


def arange(start: Any, stop: Any, step: Any, dtype: Any, device: Device) -> Array:
    out = _new("arange", start, stop, step, dtype, device)
    numbers: list[Any] = [0 if stop is None else as_scalar(start), as_scalar(step)]
    first, step = numbers
    if not out.size:
        return out
    low, high = sorted((first, first + (out.size - 1) * step))
    if not (isinstance(low + high, int) and low >= -(2**63) and high < 2 ** (63 + (low >= 0))):
        copy_into(out, _positions(out) * ((float(first) + float(step)) - float(first)) + float(first))  # as on the CPU
        copy_into(out[:1], first)
        return out
    if out.dtype.itemsize == 8 and out.dtype.kind in "iu":
        launch_on_integers("count", out.size, (out,), out.size, first, step)
    else:
        copy_into(out, _counting(out.size, first, step, device, high < 2**63))
    return bounded(out, (low, high)) if out.dtype.kind in "iu" else out


def _fill_between(out: Array, start: float, stop: float, endpoint: bool) -> None:
    """This has the CPU's formula, and its care for a span that overflows and a step that underflows."""
    positions = _positions(out)
    largest, tiniest = (3.4e38, 1.2e-38) if positions.dtype is float32 else (math.inf, 5e-324)
    intervals, factor = max(out.size - endpoint, 1), 2 if abs(stop - start) >= largest else 1
    span, is_whole = stop / factor - start / factor, out.dtype.kind in "iu"
    steps = positions / intervals * span if abs(span / intervals) < tiniest else positions * (span / intervals)
    values = (steps + start / factor) * factor
    copy_into(out, ops.floor(values) if is_whole else values)
    for part, value in [(out[:1], start)] + [(out[-1:], stop)] * (endpoint and out.size > 1):
        copy_into(part, math.floor(value) if is_whole and math.isfinite(value) else value)


def linspace(start: Any, stop: Any, num: int, endpoint: bool, dtype: Any, device: Device) -> Array:
    out = _new("linspace", start, stop, num, endpoint, dtype, device)
    first, last = complex(as_scalar(start)), complex(as_scalar(stop))
    _fill_between(CORE.real(out), first.real, last.real, bool(endpoint))
    if out.dtype.kind == "c":
        _fill_between(CORE.imag(out), first.imag, last.imag, bool(endpoint))
    return out


def philox(shape: Any, key: int, draw: int, dtype: Any, device: Device) -> Array:
    out = _new("philox", shape, key, draw, dtype, device)
    blocks = -(-out.size * out.dtype.itemsize // 16)
    return launch_on_integers("philox", blocks, (out,), out.size, CODES[out.dtype.name], key, draw)


def philox_position(key: int, draw: int, dtype: Any, device: Device) -> Array:
    out = _new("philox_position", key, draw, dtype, device)
    return launch_on_integers("philox_position", out.size, (out,), out.size, 0, key, draw)


def philox_at(positions: Array, shape: Any, dtype: Any) -> Array:
    out = allocated(require_dtype(CORE.philox_at(positions, shape, dtype)), positions.device)
    if not out.size:
        return out
    copy_into(dense := new_array(positions.shape, int64, positions.device), positions)
    part = out.size // (dense.size // 3)
    return launch_on_integers("philox_at", out.size, (out, dense), out.size, CODES[out.dtype.name], part)


ROWS = (empty, zeros, ones, full, eye, arange, linspace, philox, philox_position, philox_at)
