"""The elements of arrays as row-major bytes, a piece at a time."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import is_batched
from arrayx._dtypes import DType, bfloat16, real_of, uint8
from arrayx._ffi import lib, to_buffer
from arrayx._files.float8 import Float8, widened
from arrayx._files.streams import PIECE, Reader, truncated
from arrayx._operands.conversion import adapt, asarray, is_array, is_numpy
from arrayx._operands.export import bytes_of
from arrayx.devices import CPU, META, Device

if TYPE_CHECKING:
    from arrayx._base.typing import Array


def _parts(x: Any, itemsize: int) -> Iterator[Any]:
    """Yield views of at most a piece each, which cover an array in row-major order."""
    shape, axis = x.shape, 0
    if math.prod(shape) * itemsize <= PIECE:
        yield from [x] * (0 not in shape)
        return
    while (row_bytes := math.prod(shape[axis + 1 :]) * itemsize) > PIECE:
        axis += 1
    rows = PIECE // row_bytes
    for outer in itertools.product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], rows):
            yield x[(*outer, slice(start, min(start + rows, shape[axis])), ...)]


def _raw(dense: Array) -> Array:
    return ops.bitcast(ops.reshape(dense, -1), uint8)


def _swap_bytes(dense: Array) -> None:
    numbers = ops.reshape(_raw(dense), (-1, real_of(dense.dtype).itemsize))
    ops.assign(numbers, ops.flip(numbers, axis=1))


class Elements(NamedTuple):
    """What is saved of an array."""

    source: Any  # an untracked array, or one of NumPy's that only a copy can import
    dtype: DType
    shape: tuple[int, ...]

    def pieces(self) -> Iterator[memoryview]:
        """Yield the little-endian bytes. Each piece is a copy, and so is the same for its checksum and its write."""
        for part in _parts(self.source, self.dtype.itemsize):
            dense = ops.cast(part if is_array(part) else asarray(part, device=CPU), self.dtype, row_major=True)
            if sys.byteorder != "little":
                _swap_bytes(dense)
            yield bytes_of(dense)


def is_any_array(value: object) -> bool:
    """Return whether `value` is an array of arrayx or of another library."""
    return is_array(value) or hasattr(type(value), "__array__") or hasattr(type(value), "__dlpack__")


def elements_of(value: Any, where: str) -> Elements:
    """Return the values of any library's array, or say why the one at `where` has none."""
    is_swapped = is_numpy(value, "ndarray") and value.ndim and not value.dtype.isnative
    try:
        x = value if is_array(value) else asarray(value[:0] if is_swapped else value, device=CPU)
    except TypeError as cause:
        dtype, reason = getattr(value, "dtype", None), str(cause).removeprefix("save: ")
        raise error(TypeError, f"{where} has the dtype {dtype}, and cannot be saved: {reason}") from None
    if is_batched(x):
        raise error(ValueError, f"under vmap {where} has values for each member; save the result of vmap instead")
    if x.device is META:
        raise error(ValueError, f"{where} is on 'meta', and so has no data to save")
    return Elements(value, x.dtype, value.shape) if is_swapped else Elements(x.detach(), x.dtype, x.shape)


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) > lib.AX_MAX_DIMS or max(shape, default=0) > sys.maxsize:
        raise ValueError(f"its header is corrupt: no array can have the shape {shape!r:.100}")


def _fill(dense: Array, reader: Reader, order: str) -> int:
    """Read the elements of an array on the host. Returns how many bytes there were."""
    raw, filled = _raw(dense), 0
    memory = to_buffer(raw)
    while filled < len(memory) and (data := reader.read(len(memory) - filled)):
        memory[filled : filled + len(data)] = data
        filled += len(data)
    if dense.dtype.kind == "b":  # a file can hold any byte, and the kernels expect 0 or 1
        ops.assign(raw, ops.not_equal(raw, 0))
    elif order != sys.byteorder:
        _swap_bytes(dense)
    return filled


def _reversed(x: Array) -> Array:
    return ops.permute_dims(x, tuple(reversed(range(x.ndim))))


def read_array(
    reader: Reader,
    element: DType | Float8,
    shape: tuple[int, ...],
    device: Device,
    *,
    order: str = "little",
    column_major: bool = False,
) -> Array:
    """Return a row-major array of the next elements, or if they are mapped and need no change, a view of them."""
    check_shape(shape)
    needed, what = math.prod(shape) * element.itemsize, f"{element.name} of shape {shape}"
    reader.require(needed, what)
    stored, dtype = (uint8, bfloat16) if isinstance(element, Float8) else (element, element)
    is_as_stored = device.type == "cpu" and stored is dtype
    if is_as_stored and needed and dtype.kind != "b" and order == sys.byteorder and (memory := reader.lend(needed)):
        x = ops.reshape(ops.bitcast(asarray(memory, device=device), dtype), shape[:: -1 if column_major else 1])
        return _reversed(x) if column_major else x
    try:
        x = ops.empty(shape, dtype=dtype, device=device)
    except MemoryError:
        reader.skip(needed, what)  # where the length is not known, the header may be at fault
        raise
    if device is META:
        reader.skip(needed, what)
        return x
    is_direct, found = is_as_stored and not column_major, 0
    for part in _parts(_reversed(x) if column_major else x, dtype.itemsize):
        dense = part if is_direct else ops.empty(part.shape, dtype=stored, device=CPU)
        found += (filled := _fill(dense, reader, order))
        if filled < dense.size * stored.itemsize:
            raise truncated(what, needed, found)
        if isinstance(element, Float8):
            dense = widened(dense, element)
        if device._is_accelerator and part is x:  # which needs no kernel
            return adapt(dense, None, device, None)
        if not is_direct:
            ops.assign(part, adapt(dense, None, device, None))
    return x
