"""Matrix products by cuBLASLt. Its matrices lie by columns, so it is asked for the transpose of each product."""

from __future__ import annotations

import math
import weakref
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx._accelerator.cuda.context import target
from arrayx._accelerator.cuda.libraries import AS_IS, DATA_TYPES, MOST_INT, TRANSPOSED, Library, Unsupported
from arrayx._accelerator.driver import packed, spoil_recording
from arrayx._accelerator.maps import as_type, copied
from arrayx._accelerator.memory import CORE, merged, new_array
from arrayx._dtypes import as_dtype, float32, real_of, uint8
from arrayx._loops.rows import looped_as
from arrayx._runtime import get_float32_matmul_precision

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._accelerator.cuda.driver import CudaDriver
    from arrayx._accelerator.memory import Shape
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType

DECLARATIONS = """
typedef struct { uint64_t algo[8]; size_t workspace; int state; float waves; int reserved[4]; } choice;
int cublasLtCreate(uintptr_t *handle);
int cublasLtMatmulDescCreate(uintptr_t *product, int compute_type, int scale_type);
int cublasLtMatmulDescSetAttribute(uintptr_t product, int attribute, void *value, size_t size);
int cublasLtMatmulDescDestroy(uintptr_t product);
int cublasLtMatrixLayoutCreate(uintptr_t *layout, int type, uint64_t rows, uint64_t columns, int64_t pitch);
int cublasLtMatrixLayoutSetAttribute(uintptr_t layout, int attribute, void *value, size_t size);
int cublasLtMatrixLayoutDestroy(uintptr_t layout);
int cublasLtMatmulPreferenceCreate(uintptr_t *wishes);
int cublasLtMatmulPreferenceSetAttribute(uintptr_t wishes, int attribute, void *value, size_t size);
int cublasLtMatmulPreferenceDestroy(uintptr_t wishes);
int cublasLtMatmulAlgoGetHeuristic(uintptr_t handle, uintptr_t product, uintptr_t a, uintptr_t b, uintptr_t c,
    uintptr_t d, uintptr_t wishes, int room, choice *choices, int *count);
int cublasLtMatmul(uintptr_t handle, uintptr_t product, void *alpha, uintptr_t a, uintptr_t a_layout, uintptr_t b,
    uintptr_t b_layout, void *beta, uintptr_t c, uintptr_t c_layout, uintptr_t d, uintptr_t d_layout, void *algo,
    uintptr_t workspace, size_t workspace_size, uintptr_t stream);
"""
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_TF32 = 68, 70, 77
_TRANS_A, _TRANS_B = 3, 4
_BATCH_COUNT, _BATCH_STRIDE = 5, 6
_MOST_WORKSPACE, _REDUCTION_SCHEMES, _ALIGNMENT_A = 1, 3, 5
_IN_COMPUTE_TYPE = 2  # the only scheme that neither rounds partial sums to 16 bits nor adds in a varying order
_WORKSPACE_BYTES = 32 << 20
_KNOWN_ALIGNMENT = 16  # a recording holds for any addresses that agree this far


@cache
def _library(driver: CudaDriver) -> tuple[Library, int] | None:
    try:  # NOT_INITIALIZED, ARCH_MISMATCH and NOT_SUPPORTED
        library = Library(driver, "cublasLt", "cublasLt", DECLARATIONS, 3, {1, 8, 15})
        return library, library.handle("Create")
    except Unsupported:
        return None


class _Stack(NamedTuple):
    """Matrices as cuBLASLt sees them in memory. Steps are in elements."""

    operation: int
    rows: int
    columns: int
    pitch: int
    step: int
    offset: int  # in bytes


def _stack_of(x: Array) -> _Stack | None:
    """Describe the transposes of some matrices, if they are evenly spaced and each has dense rows or columns."""
    (*_, rows, columns), (*_, down, across), size = x.shape, x._strides, x.itemsize
    lengths, ((step, *_),) = merged(x.shape, [x._strides], range(x.ndim - 2))
    if len(lengths) > 1 or step < 0 or any(each % size for each in (step, down, across, x._offset)):
        return None
    for operation, inner, outer, near, far in (
        (AS_IS, columns, rows, across, down),
        (TRANSPOSED, rows, columns, down, across),
    ):
        pitch = far // size if outer > 1 else inner
        if (near == size or inner == 1) and inner <= pitch <= MOST_INT:
            return _Stack(operation, inner, outer, pitch, step // size, x._offset)
    return None


def _operand(x: Array, batch: Shape, dtype: DType, most: int) -> tuple[Array, _Stack]:
    x = as_type(x, dtype)
    if stack := _stack_of(spread := CORE.broadcast_to(x, (*batch, *x.shape[-2:]))):
        return x, stack
    is_one = math.prod(x.shape[:-2]) == 1
    if not is_one and spread.size > most:
        raise Unsupported
    x = copied(x if is_one else spread, dtype, True)
    return _operand(x, batch, dtype, most)


def _destroy(library: Library, made: list[tuple[str, int]]) -> None:
    while made and not library.driver.context.is_inherited():
        library.call(*made.pop())


class _Product:
    """`stacks` are the two factors and the result."""

    def __init__(self, library: Library, handle: int, dtype: DType, compute: int, count: int, *stacks: _Stack) -> None:
        self._library, self._handle = library, handle
        self._made, scale, ffi = list[tuple[str, int]](), looped_as(dtype), library.ffi
        weakref.finalize(self, _destroy, library, self._made).atexit = False
        self._one, self._zero = (ffi.new("float[]" if compute != _COMPUTE_64F else "double[]", [x, 0]) for x in (1, 0))
        operations = {_TRANS_A: ("int32_t", stacks[0].operation), _TRANS_B: ("int32_t", stacks[1].operation)}
        self._product = self._described("MatmulDesc", (compute, DATA_TYPES[scale.name]), operations)
        self._layouts = [
            self._described(
                "MatrixLayout",
                (DATA_TYPES[dtype.name], stack.rows, stack.columns, stack.pitch),
                {_BATCH_COUNT: ("int32_t", count), _BATCH_STRIDE: ("int64_t", stack.step)} if count > 1 else {},
            )
            for stack in stacks
        ]
        wishes = {_MOST_WORKSPACE: ("uint64_t", _WORKSPACE_BYTES), _REDUCTION_SCHEMES: ("uint32_t", _IN_COMPUTE_TYPE)}
        for place, stack in enumerate((*stacks, stacks[-1])):
            steps = stack.offset, stack.pitch * dtype.itemsize, stack.step * dtype.itemsize
            wishes[_ALIGNMENT_A + place] = "uint32_t", math.gcd(_KNOWN_ALIGNMENT, *steps)
        self.choice, found = ffi.new("choice *"), ffi.new("int *")
        described = self._product, *self._layouts, self._layouts[-1], self._described("MatmulPreference", (), wishes)
        library.call("MatmulAlgoGetHeuristic", handle, *described, 1, self.choice, found)
        if not found[0] or self.choice.state:
            raise Unsupported

    def _described(self, kind: str, args: tuple[int, ...], attributes: dict[int, tuple[str, int]]) -> int:
        library, ffi = self._library, self._library.ffi
        self._made.append((f"{kind}Destroy", made := library.created(f"{kind}Create", *args)))
        for attribute, (c_type, value) in attributes.items():
            library.call(f"{kind}SetAttribute", made, attribute, ffi.new(f"{c_type} *", value), ffi.sizeof(c_type))
        return made

    def __call__(self, buffers: Sequence[Any], words: bytes) -> None:
        """The buffers are those of the stacks, and of any workspace."""
        offsets, (a, b, c), choice = memoryview(words).cast("q"), self._layouts, self.choice
        factors = self._one, buffers[0] + offsets[0], a, buffers[1] + offsets[1], b
        result, workspace = (buffers[2] + offsets[2], c), (buffers[3] if choice.workspace else 0, choice.workspace)
        args = self._handle, self._product, *factors, self._zero, *result, *result, choice.algo, *workspace
        self._library.call("Matmul", *args, int(target.stream))
        self._library.driver.after_library()


@lru_cache(1024)
def _product(library: Library, handle: int, name: str, compute: int, count: int, *stacks: _Stack) -> _Product | None:
    try:
        return _Product(library, handle, as_dtype(name), compute, count, *stacks)
    except Unsupported:
        return None


def multiply(driver: CudaDriver, out: Array, a: Array, b: Array) -> bool:
    (*batch, m, n), dtype, count = out.shape, out.dtype, math.prod(out.shape[:-2])
    if max(count, m, n, a.shape[-1]) > MOST_INT or (found := _library(driver)) is None:
        return False
    is_single = real_of(looped_as(dtype)) is float32
    is_rounded = real_of(dtype) is float32 and get_float32_matmul_precision() != "highest"
    compute = _COMPUTE_TF32 if is_rounded else _COMPUTE_32F if is_single else _COMPUTE_64F
    try:
        most = out.size + a.size + b.size  # elements, to which a broadcast factor may grow
        (b, first), (a, second) = (_operand(x, tuple(batch), dtype, most) for x in (b, a))
        stacks = [first, second, _Stack(AS_IS, n, m, n, m * n, out._offset)]
        if not first.step and (second.operation, second.step) == (AS_IS, m * second.pitch) and count * m <= MOST_INT:
            stacks[1:], count = [stack._replace(columns=count * m) for stack in stacks[1:]], 1  # one tall product
        keys = [each._replace(step=each.step * (count > 1), offset=each.offset % _KNOWN_ALIGNMENT) for each in stacks]
        if (product := _product(*found, dtype.name, compute, count, *keys)) is None:
            return False
        arrays = [b, a, out, *[new_array(size, uint8, out.device) for size in [product.choice.workspace] if size]]
        driver.start(product, [x._block.buffer for x in arrays], packed(stack.offset for stack in stacks))
    except Unsupported:
        spoil_recording()
        return False
    return True
