"""Arrays as MPI's buffers, and their reductions as its operations."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import detach, protect_saved
from arrayx._dispatch.subclasses import with_memory
from arrayx._dtypes import HALVES
from arrayx._operands.conversion import asarray, is_array
from arrayx._operands.export import bytes_of, on_host, require_untracked
from arrayx._transforms.tape import is_grad_enabled
from arrayx.devices import CPU, META
from arrayx.distributed._joining import WORLD

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType

_DATATYPES = {
    "bool": "C_BOOL",
    "float16": "UINT16_T",
    "bfloat16": "UINT16_T",
    "float32": "FLOAT",
    "float64": "DOUBLE",
    "complex64": "C_FLOAT_COMPLEX",
    "complex128": "C_DOUBLE_COMPLEX",
}
_ROWS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
_LOGICAL = {"sum": "LOR", "prod": "LAND", "max": "LOR", "min": "LAND"}


def constant(x: Any) -> Array:
    """Return an operand as a constant, unless that would lose a gradient."""
    if not is_array(x):
        raise error(TypeError, f"expected an arrayx array, not {type(x).__name__}; convert it with asarray()")
    if x.device is META:
        raise error(ValueError, "an array on 'meta' has no data to send")
    plain = x if is_grad_enabled() else detach(x)
    require_untracked(plain)
    return plain


def _is_shared(x: Array) -> bool:
    return not (x._is_wrapper or x.device._is_accelerator) and ops.is_contiguous(x)


def readable(x: Array) -> Array:
    """Return the values dense and on the host, which for most arrays is the array itself."""
    return x if _is_shared(x) else on_host(ops.cast(with_memory(x), x.dtype, row_major=True))


def require_writable(x: Array) -> Array:
    if x._read_only:
        raise error(ValueError, "the result goes into this array, which is read-only; copy it first")
    return x


def writable(x: Array, is_read: bool = True) -> Array:
    """Return where MPI may write for `x`. `store` then completes the write."""
    if not _is_shared(x):
        return readable(x) if is_read else ops.empty(x.shape, dtype=x.dtype, device=CPU)
    protect_saved(x)
    return x


def store(x: Array, written: Array) -> None:
    if written is not x:
        ops.assign(x, written.to_device(x.device))


def datatype(dtype: DType) -> Any:
    return getattr(WORLD.mpi, _DATATYPES.get(dtype.name, f"{dtype.name.upper()}_T"))


def message(dense: Array) -> tuple[memoryview, Any]:
    return bytes_of(dense), datatype(dense.dtype)


@cache
def operation(name: str, dtype: DType) -> Any:
    """MPI has no half precision, and its extremes may drop a NaN, so there the core reduces."""
    if dtype not in HALVES and not (dtype.kind == "f" and name in ("max", "min")):
        return getattr(WORLD.mpi, _LOGICAL[name] if dtype.kind == "b" else name.upper())

    def combine(given: Any, total: Any, _: Any) -> None:
        if len(total):
            x, y = (ops.bitcast(asarray(memoryview(each), device=CPU), dtype) for each in (given, total))
            ops.update(y, _ROWS[name], x)

    return WORLD.mpi.Op.Create(combine, commute=True)
