"""One CUDA device: its launches and copies, and the memory that it shares with other libraries."""

from __future__ import annotations

import itertools
import struct
import weakref
from array import array
from contextlib import suppress
from functools import cache
from importlib.resources import files
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

from cuda.bindings import driver as cu

from arrayx._accelerator.cuda import blas, fft, solver
from arrayx._accelerator.cuda.context import LEGACY, Context, target
from arrayx._accelerator.cuda.cubins import image_of
from arrayx._accelerator.cuda.graphs import Recorder
from arrayx._accelerator.cuda.pool import Pool
from arrayx._accelerator.driver import Driver, Tuning
from arrayx._accelerator.memory import Block
from arrayx._base.environment import flag_from
from arrayx._base.errors import error, shown

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._accelerator.driver import Step
    from arrayx._base.typing import Array
    from arrayx.devices import Device

_ARGUMENT_BYTES = 32764
_VECTOR_BYTES = 16
_STAGED_BYTES = 1 << 18  # an upload up to this size does not wait
_MOST_STAGED = 64
_UNORDERED = -1  # DLPack's stream for a consumer that orders its own work
_push, _pop, _launch = cu.cuCtxPushCurrent, cu.cuCtxPopCurrent, cu.cuLaunchKernel


class _Module:
    def __init__(self, context: Context, image: bytes) -> None:
        self.handle = context.call(cu.cuModuleLoadData, image)
        weakref.finalize(self, context.litter.append, (cu.cuModuleUnload, self.handle))


class _Entry(NamedTuple):
    function: Any
    module: _Module


def _new_arguments() -> tuple[array[int], int]:
    """Return room for a kernel's arguments, and the address of the launch's list of options, which begins it."""
    room = array("Q", bytes(48 + _ARGUMENT_BYTES + -_ARGUMENT_BYTES % 8))
    start = room.buffer_info()[0]
    room[:4] = array("Q", [cu.CU_LAUNCH_PARAM_BUFFER_POINTER, start + 48, cu.CU_LAUNCH_PARAM_BUFFER_SIZE, start + 40])
    return room, start


@cache
def _packer(buffers: int, nbytes: int) -> Callable[..., None]:
    return struct.Struct(f"Q{buffers}Q{nbytes}s").pack_into


class CudaDriver(Driver):
    """A buffer is its address."""

    dialect = (files("arrayx._accelerator.cuda") / "dialect.h").read_text()

    def __init__(self, device: Device) -> None:
        handle, self._capability = device._found.native
        attribute = cu.CUdevice_attribute
        units = cu.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle)[1]
        shared = cu.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, handle)[1]
        capacity = cu.cuDeviceTotalMem(handle)[1]
        super().__init__(device, Tuning(256, 256, _VECTOR_BYTES, False, units, shared, _ARGUMENT_BYTES), capacity // 16)
        self.context = Context(device, self.started)
        self.pool = Pool(self, self.context, capacity)
        vars(self)["allocate"] = self.pool.allocate  # which spares each op a frame
        self._recorder = Recorder(self.context, self.pool)
        self._event = self.context.call(cu.cuEventCreate, cu.CUevent_flags.CU_EVENT_DISABLE_TIMING.value)
        self._rooms = [_new_arguments()]  # that no launch is using
        self._staged, self._uploads = dict[int, bytes](), itertools.count()
        self._waits = flag_from("ARRAYX_CUDA_WAIT", default=False)

    def allocate(self, nbytes: int) -> int:
        return self.pool.allocate(nbytes)

    def memory_stats(self) -> dict[str, int]:
        live, cached = self.pool.usage()
        limit = min(self.pool_limit(live), self.pool.capacity) - live
        return {"live_bytes": live, "peak_bytes": self.peak_bytes, "cached_bytes": cached, "cache_limit_bytes": limit}

    def empty_cache(self) -> None:
        self.forget_peak()
        fft.forget_plans(self)
        self.pool.trim()

    def upload(self, buffer: int, data: memoryview) -> None:
        """The driver reads pinned memory only when the copy's turn comes, and any array may be in that."""
        if len(data) <= _STAGED_BYTES and len(self._staged) < _MOST_STAGED:
            self.context.call(cu.cuMemcpyHtoDAsync, int(buffer), staged := bytes(data), len(data), LEGACY)
            self._staged[next(self._uploads)] = staged
        else:
            self.context.call(cu.cuMemcpyHtoDAsync, int(buffer), data, len(data), LEGACY)
            self.synchronize()

    def download(self, buffer: int, offset: int, data: memoryview) -> None:
        self.context.call(cu.cuMemcpyDtoHAsync, data, buffer + offset, len(data), LEGACY)
        self.synchronize()

    def synchronize(self) -> None:
        earlier = list(self._staged)
        self.context.wait()
        for number in earlier:
            self._staged.pop(number, None)

    def with_room(self, make: Callable[..., Any], *args: Any) -> Any:
        """Call something that takes memory from the driver, and if that has none, again with the pool emptied."""
        with suppress(MemoryError):
            return make(*args)
        self.pool.make_room()
        return make(*args)

    def build(self, source: str) -> _Module:
        return self.with_room(_Module, self.context, image_of(source, self._capability))  # type: ignore[no-any-return]

    def entry_point(self, program: _Module, name: str, group: int) -> _Entry:
        """A kernel is built for its size of group, so it never has too many registers for that."""
        return _Entry(self.with_room(self.context.call, cu.cuModuleGetFunction, program.handle, name.encode()), program)

    def launch(self, entry: _Entry, groups: int, group: int, buffers: Sequence[int], words: bytes) -> None:
        try:
            held = self._rooms.pop()
        except IndexError:
            held = _new_arguments()
        _packer(len(buffers), len(words))(held[0], 40, 8 * len(buffers) + len(words), *buffers, words)
        try:
            _push(self.context.handle)
            (result,) = _launch(entry[0], groups, 1, 1, group, 1, 1, 0, target.stream, 0, held[1])
        finally:
            _pop()
        self._rooms.append(held)
        if result:
            raise self.context.failure(result)
        if self._waits:
            self.synchronize()

    def after_library(self) -> None:
        if self._waits:
            self.synchronize()

    def sequence(self, steps: Sequence[Step]) -> Callable[[Sequence[Any]], None]:
        return super().sequence(steps) if self._waits else self._recorder.sequence(steps)

    def multiply(self, out: Array, a: Array, b: Array) -> bool:
        return blas.multiply(self, out, a, b)

    def by_library(self, name: str, plan: Any, args: tuple[Any, ...]) -> Any:
        return fft.run(self, name, plan, *args) if name in fft.ROWS else solver.run(self, name, plan, args)

    def order(self, first: int, then: int) -> None:
        """Make one stream's later work wait for another's earlier work. Their numbers are DLPack's."""
        if first != then:
            with self.context.lock:
                self.context.call(cu.cuEventRecord, self._event, cu.CUstream(first))
                self.context.call(cu.cuStreamWaitEvent, cu.CUstream(then), self._event, 0)

    def lend(self, block: Block, offset: int, stream: object) -> tuple[int, int]:
        """The offset is added to the address, as some consumers ignore DLPack's own."""
        number = int(LEGACY) if stream is None else int(stream) if isinstance(stream, Integral) else 0
        if isinstance(stream, bool) or not (number == _UNORDERED or 0 < number < 1 << 64):
            allowed = "None or 1 for the legacy stream, 2 for the thread's own, -1 for none, or a handle"
            raise error(ValueError, f"stream must be {allowed}, not {shown(stream)}")
        if number != _UNORDERED:
            self.order(int(LEGACY), number)
        self.pool.note_lent(block.buffer)
        block.address = int(block.buffer)
        return block.address + offset, 0

    def device_at(self, address: int) -> int | None:
        """Return the ordinal of the device whose memory has an address. This needs no context."""
        attribute = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        result, ordinal = cu.cuPointerGetAttribute(attribute, address)
        return None if result else int(ordinal)

    def borrow(self, handle: int, low: int, high: int, keeper: object) -> tuple[Block, int]:
        if {self.device_at(handle + low), self.device_at(handle + high - 1)} != {self.device.index}:
            raise error(BufferError, f"the elements are not all in the memory of '{self.device}'")
        start = (handle + low) & -_VECTOR_BYTES  # as kernels take an offset's alignment for the address's
        block = Block(self, handle + high - start)
        block.buffer = block.address = start
        weakref.finalize(block, self._give_back, keeper).atexit = False
        return block, handle - start

    def _give_back(self, keeper: object) -> None:
        """Its owner may then reuse the memory on any stream, so our work on it must be over."""
        if not self.context.is_inherited():
            with suppress(RuntimeError):  # a fault, which the next call reports
                self.context.wait()


open_driver = CudaDriver
