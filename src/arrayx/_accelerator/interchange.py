"""DLPack on the device. There, a capsule's data is the handle of a buffer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx._accelerator.elementwise import is_aligned
from arrayx._accelerator.memory import Block, allocated
from arrayx._base.errors import error
from arrayx._dtypes import supported_on
from arrayx._ffi import from_capsule, in_block, span
from arrayx.backend import driver_of, kind_named

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx.devices import Device


def place_of(x: Array) -> tuple[int, int, int]:
    """Return the handle of an array's buffer and DLPack's device, once the buffer is ready for any queue."""
    block, driver = x._block, driver_of(x.device)
    handle, block.is_shared = driver.handle_of(block.buffer), True
    driver.shared[handle] = block
    driver.synchronize()
    return handle, kind_named(x.device.type).DLPACK_TYPE, x.device.index


def imported(capsule: Any, device: Device) -> tuple[Array, bool]:
    """Return an array over a capsule's buffer, and whether that is a copy. One buffer is always one block."""
    keeper, is_copy, handle, offset = from_capsule(capsule, device, kind_named(device.type).DLPACK_TYPE)
    driver = driver_of(device)
    if supported_on(keeper.dtype, device) is not keeper.dtype:
        raise error(BufferError, f"'{device}' has no {keeper.dtype}")
    if not keeper.size:
        return allocated(keeper, device), is_copy
    block = driver.shared.get(handle)
    if block is None:
        buffer, nbytes = driver.buffer_of(handle)
        block = driver.shared[handle] = Block(driver, nbytes)
        block.buffer, block.keeper, block.is_shared = buffer, keeper, True
    below, nbytes = span(keeper)
    if not (is_aligned(keeper, offset) and 0 <= offset - below <= block.nbytes - nbytes):
        raise error(BufferError, "the elements are not aligned, or not all within their buffer")
    return in_block(block, device, keeper, offset), is_copy
