"""One OpenCL device: its queue, its pool of buffers, and its programs."""

from __future__ import annotations

import ctypes
import gc
import threading
import warnings
from importlib.resources import files
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import pyopencl as cl
from pyopencl.tools import ImmediateAllocator, MemoryPool

from arrayx._accelerator.driver import Driver, GroupTooLarge, Tuning
from arrayx._accelerator.memory import Block
from arrayx._base.errors import error, shown

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx.devices import Device

_STAGED_BYTES = 1 << 20  # an upload up to this size does not wait for the queue
_SLACK_BYTES = 32 << 20
_EXHAUSTED = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
)


def _tuning(device: Any) -> Tuning:
    group = min(256, 1 << min(device.max_work_group_size, device.max_work_item_sizes[0]).bit_length() - 1)
    is_cpu = bool(device.type & cl.device_type.CPU)
    return Tuning(
        group=group,
        team=min(group, 8) if is_cpu else group,
        vector_bytes=4 * device.preferred_vector_width_float if is_cpu else 16,
        is_serial=is_cpu,
        units=device.max_compute_units,
        local_bytes=device.local_mem_size,
        argument_bytes=device.max_parameter_size,
    )


class OpenCLDriver(Driver):
    """All threads share one queue, which runs in order. So a buffer can go back to the pool while it is in use."""

    dialect = (files("arrayx._accelerator.opencl") / "dialect.h").read_text()

    def __init__(self, device: Device) -> None:
        native = device._found.native
        super().__init__(device, _tuning(native), _SLACK_BYTES)
        try:
            self._context = cl.Context([native])
            self._queue = cl.CommandQueue(self._context)
        except cl.Error as cause:
            raise self._failure(cause) from cause
        self._pool = MemoryPool(ImmediateAllocator(self._queue))
        self._shared = WeakValueDictionary[int, Block]()  # by handle, so that one buffer is always one block
        self._capacity, self._largest = native.global_mem_size, native.max_mem_alloc_size
        self._launching = threading.Lock()  # as a kernel holds its arguments
        is_exact = native.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        self._options = ["-w", *["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(is_exact)]

    def abandon(self) -> None:
        """Releasing the queue would wait for the driver's threads, which are not in this process."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        super().abandon()

    def _failure(self, cause: cl.Error) -> Exception:
        if cause.code in _EXHAUSTED:
            return error(MemoryError, f"'{self.device}' has run out of memory ({cause})")
        return error(RuntimeError, f"the OpenCL driver of '{self.device}' failed: {cause}")

    def memory_stats(self) -> dict[str, int]:
        live = self._pool.active_bytes
        return {
            "live_bytes": live,
            "peak_bytes": self.peak_bytes,
            "cached_bytes": self._pool.managed_bytes - live,
            "cache_limit_bytes": self._capacity // 4,
        }

    def empty_cache(self) -> None:
        self.forget_peak()
        self._pool.free_held()

    def allocate(self, nbytes: int) -> Any:
        """Some drivers promise more than they have, and fail later or never, so the limits are checked here."""
        pool = self._pool
        if nbytes > self._largest or pool.active_bytes + nbytes > self._capacity:
            gc.collect()  # cycles may hold arrays
            if nbytes > self._largest or pool.active_bytes + nbytes > self._capacity:
                largest = f", and allows at most {self._largest:,} in one array"
                raise self.shortage(nbytes, self._capacity, pool.active_bytes, largest)
        held = pool.managed_bytes
        if held - pool.active_bytes > self._capacity // 4 + nbytes or held + nbytes > self._capacity:
            pool.free_held()
        try:
            try:
                buffer = pool.allocate(nbytes)
            except cl.LogicError:  # the pool rounded it up beyond the largest size
                buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, nbytes)
        except cl.Error as cause:
            raise self._failure(cause) from cause
        live = pool.active_bytes
        if pool.managed_bytes > max(held, self.pool_limit(live)):  # only when the pool has grown
            pool.free_held()
        self.note_allocation(nbytes, live)
        return buffer

    def upload(self, buffer: Any, data: memoryview) -> None:
        try:
            if len(data) <= _STAGED_BYTES:
                staged = cl.Buffer(self._context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
                cl.enqueue_copy(self._queue, buffer, staged, byte_count=len(data))
            else:
                cl.enqueue_copy(self._queue, buffer, data, is_blocking=True)
        except cl.Error as cause:
            raise self._failure(cause) from cause

    def download(self, buffer: Any, offset: int, data: memoryview) -> None:
        try:
            cl.enqueue_copy(self._queue, data, buffer, src_offset=offset, is_blocking=True)
        except cl.Error as cause:
            raise self._failure(cause) from cause

    def build(self, source: str) -> Any:
        """pyopencl keeps the binary in the user's cache, unless the driver is known to do that itself."""
        try:
            # Some drivers write a log whatever the options, and it is nothing that a user can act on.
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                return cl.Program(self._context, source).build(self._options)
        except cl.Error as cause:
            raise self._failure(cause) from cause

    def entry_point(self, program: Any, name: str, group: int) -> Any:
        try:
            kernel = cl.Kernel(program, name)
            most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.device._found.native)
        except cl.Error as cause:
            raise self._failure(cause) from cause
        if most < group:
            raise GroupTooLarge(most)
        return kernel

    def launch(self, entry: Any, groups: int, group: int, buffers: Sequence[Any], words: bytes) -> None:
        try:
            with self._launching:
                for place, argument in enumerate([*buffers, words] if words else buffers):
                    entry.set_arg(place, argument)
                cl.enqueue_nd_range_kernel(self._queue, entry, (groups * group,), (group,))
            self._queue.flush()
        except cl.Error as cause:
            raise self._failure(cause) from cause

    def synchronize(self) -> None:
        try:
            self._queue.finish()
        except cl.Error as cause:
            raise self._failure(cause) from cause

    def lend(self, block: Block, offset: int, stream: object) -> tuple[int, int]:
        if stream is not None:
            raise error(ValueError, f"stream must be None on '{self.device}', not {shown(stream)}")
        self._shared[handle := int(block.buffer.int_ptr)] = block
        self.synchronize()
        return handle, offset

    def borrow(self, handle: int, low: int, high: int, keeper: object) -> tuple[Block, int]:
        if (block := self._shared.get(handle)) is None:
            buffer = cl.Buffer.from_int_ptr(handle)
            if buffer.context != self._context:
                raise error(BufferError, "the data is in another OpenCL context than arrayx's; copy it through the CPU")
            block = self._shared[handle] = Block(self, buffer.size)
            block.buffer, block.keeper = buffer, keeper
        if low < 0 or high > block.nbytes:
            raise error(BufferError, "the elements are not all within their buffer")
        return block, 0


open_driver = OpenCLDriver
