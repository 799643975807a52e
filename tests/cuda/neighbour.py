"""Another library on the same GPU, with memory and a stream of its own. It knows only the driver and the protocols."""

import ctypes

import cffi
import numpy as np
import pytest
from cuda.bindings import driver as cu
from on_device import DEVICE

import arrayx as xp

IS_STAND_IN = xp.Device(DEVICE)._found.name == "Stand-in GPU"
on_the_stand_in = pytest.mark.skipif(not IS_STAND_IN, reason="needs the stand-in driver")
on_a_gpu = pytest.mark.skipif(IS_STAND_IN, reason="needs a GPU")

ffi = cffi.FFI()
ffi.cdef("""
typedef struct { uintptr_t data; int type, id, ndim; uint8_t code, bits; uint16_t lanes; int64_t *shape, *strides;
    uint64_t byte_offset; } tensor;
typedef struct managed { tensor t; void *context; void (*deleter)(struct managed *); } managed;
""")
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_NAME = b"dltensor"
_CONTEXT = cu.cuDevicePrimaryCtxRetain(xp.Device(DEVICE)._found.native[0])[1]
exported = {}  # what consumers have not yet let go, by the address of its record


def call(function, *args):
    cu.cuCtxPushCurrent(_CONTEXT)
    result, *rest = function(*args)
    cu.cuCtxPopCurrent()
    assert not result, result
    return rest[0] if rest else None


STREAM = call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING.value)


def order(first, then):
    call(cu.cuEventRecord, event := call(cu.cuEventCreate, 0), cu.CUstream(int(first)))
    call(cu.cuStreamWaitEvent, cu.CUstream(int(then)), event, 0)


def start_reading(address, count):
    """Return float64s that are filled once the neighbour's stream has run."""
    call(cu.cuMemcpyDtoHAsync, values := np.zeros(count), address, values.nbytes, STREAM)
    return values


def finish():
    call(cu.cuStreamSynchronize, STREAM)


def read(address, count):
    values = start_reading(address, count)
    finish()
    return values.tolist()


def tensor_in(capsule):
    return ffi.cast("managed *", _capsule_pointer(capsule, _NAME)).t


@ffi.callback("void(managed *)")
def _deleter(record):
    exported.pop(int(ffi.cast("uintptr_t", record)))[0].on_release()


class Memory:
    """Float64s whose upload is still queued on the neighbour's stream."""

    def __init__(self, values):
        self.values = np.array(values, float)
        self.address = int(call(cu.cuMemAlloc, self.values.nbytes))
        self.start_writing(self.values)

    def start_writing(self, values):
        self.values = values
        call(cu.cuMemcpyHtoDAsync, self.address, values, values.nbytes, STREAM)


class View:
    def __init__(self, memory, start=0, count=None, step=1, on_release=lambda: None):
        self.memory, self.start, self.step, self.on_release = memory, start, step, on_release
        self.count = len(memory.values) - start if count is None else count


class ByDLPack(View):
    """A producer from before DLPack 1.0, which puts its offset in the record."""

    def __dlpack_device__(self):
        return 2, xp.Device(DEVICE).index

    def __dlpack__(self, stream=None):
        order(STREAM, stream or 1)
        sizes = ffi.new("int64_t[]", [self.count, self.step])
        fields = self.memory.address, *self.__dlpack_device__(), 1, 2, 64, 1, sizes, sizes + 1, 8 * self.start
        record = ffi.new("managed *", (fields, ffi.NULL, _deleter))
        exported[address := int(ffi.cast("uintptr_t", record))] = self, record, sizes
        return _new_capsule(address, _NAME, None)


class ByInterface(View):
    changes = ()

    @property
    def __cuda_array_interface__(self):
        data, strides = (self.memory.address + 8 * self.start, False), (8 * self.step,) if self.step != 1 else None
        usual = {"version": 3, "shape": (self.count,), "typestr": "<f8", "data": data, "strides": strides}
        return usual | {"stream": int(STREAM)} | dict(self.changes)

    def __del__(self):
        self.on_release()
