"""How SciPy's ufuncs take their arguments: their dtypes, `out`, and the complex input that only SciPy computes."""

from __future__ import annotations

import importlib
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.crossings import on_the_host
from arrayx._base.errors import error
from arrayx._dtypes import DType, as_dtype, complex128, float32, float64, supported_on
from arrayx._operands.conversion import as_operand, asarray, is_array, is_weak
from arrayx.devices import CPU, as_device, common_device

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array

    Operand = Array | complex


def as_operands(args: Sequence[Any]) -> list[Operand]:
    """Return arrays on one device, and Python numbers as they are unless there is nothing else."""
    device = common_device([arg for arg in args if is_array(arg)])
    if all(map(is_weak, args)):
        return [
            asarray(arg, dtype=supported_on(complex128 if isinstance(arg, complex) else float64, as_device(None)))
            for arg in args
        ]
    return [arg if is_weak(arg) else as_operand(arg, device) for arg in args]


# NumPy runs the first of a ufunc's loops that holds the arguments, and SciPy lists them in either order.


def double_first(operands: Sequence[Operand]) -> DType:
    """Return float32 only for float32 arrays. Even a Python number beside one gives float64."""
    return float32 if all(is_array(x) and x.dtype is float32 for x in operands) else float64


def single_first(operands: Sequence[Operand]) -> DType:
    """Return float32 wherever it holds every array, unless a Python number is of a wider kind than all of them."""
    dtypes = [x.dtype for x in operands if is_array(x)]
    if any(isinstance(x, float) for x in operands) and all(dtype.kind != "f" for dtype in dtypes):
        return float64
    if any(type(x) is int for x in operands) and all(dtype.kind == "b" for dtype in dtypes):
        return float64
    return float32 if all(dtype is float32 or dtype.itemsize <= 2 for dtype in dtypes) else float64


def _on_host(name: str, operands: Sequence[Operand]) -> Array:
    arrays = [x for x in operands if is_array(x)]
    if any(x._tracker is not None for x in arrays):
        raise error(TypeError, "SciPy computes complex input, so it cannot be differentiated or mapped; use real input")
    try:
        function = getattr(importlib.import_module("scipy.special"), name)
    except ImportError as missing:
        raise error(ImportError, "complex input needs SciPy; install it, or use real input") from missing
    numpy = importlib.import_module("numpy")
    device = arrays[0].device
    if device.type == "meta":  # SciPy still picks the dtype
        empty = function(*(numpy.empty(0, x.dtype.name) if is_array(x) else x for x in operands))
        return ops.zeros(numpy.broadcast_shapes(*(x.shape for x in arrays)), dtype=empty.dtype, device=device)
    with (
        numpy.errstate(all="ignore"),
        on_the_host(f"complex {name}", device) if device._is_accelerator else nullcontext(),
    ):
        result = function(*(numpy.asarray(x.to_device(CPU)) if is_array(x) else x for x in operands))
        return asarray(result, dtype=supported_on(as_dtype(result.dtype), device), device=device)


def _stored(result: Array, out: Array) -> Array:
    if not is_array(out):
        raise error(TypeError, f"out must be an arrayx array, not {type(out).__name__}")
    if out.dtype.kind not in ("c", result.dtype.kind):
        raise error(TypeError, f"the {result.dtype} result cannot be stored in an array of {out.dtype}")
    out[...] = result
    return out


def apply(
    function: Callable[..., Array],
    *args: Any,
    out: Array | None = None,
    dtype_for: Callable[[Sequence[Operand]], DType] = double_first,
    complex_name: str | None = None,
) -> Array:
    """Return a real function of arguments in SciPy's dtype. Complex ones go to SciPy's function `complex_name`."""
    operands = as_operands(args)
    if not any(x.dtype.kind == "c" if is_array(x) else isinstance(x, complex) for x in operands):
        dtype = supported_on(dtype_for(operands), next(x.device for x in operands if is_array(x)))
        result = function(*(asarray(x, dtype=dtype) if is_array(x) else x for x in operands))
    elif complex_name:
        result = _on_host(complex_name, operands)
    else:
        raise error(TypeError, "is not defined for complex input; take the real part first")
    return result if out is None else _stored(result, out)
