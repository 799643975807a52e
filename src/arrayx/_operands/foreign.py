"""Other libraries' arrays whose memory is not all of their meaning. None of those libraries is imported here."""

from __future__ import annotations

import sys
from typing import Any

from arrayx._base.errors import error


def _is_instance(obj: object, module: str, name: str) -> bool:
    return isinstance(obj, getattr(sys.modules.get(module), name, ()))


def require_unmasked(obj: Any) -> None:
    """The memory under a mask holds fill values. A masked array with nothing masked is only its data.

    Our own `matrix` is refused here too.
    """
    if _is_instance(obj, "arrayx.numpy._matrix", "matrix"):
        raise error(TypeError, "the result for a matrix would be an array, whose * is elementwise; pass its A instead")
    if _is_instance(obj, "numpy.ma", "MaskedArray") and not obj.dtype.names and obj.mask.any():
        raise error(
            ValueError,
            "a masked array has masked elements, and arrayx arrays have no mask; "
            "fill them with its filled(nan), drop them with its compressed(), or keep that data in NumPy",
        )


def with_signs_applied(obj: Any) -> Any:
    """PyTorch negates and conjugates by setting a flag, which DLPack cannot carry. Such a tensor gives a copy."""
    if _is_instance(obj, "torch", "Tensor") and (obj.is_neg() or obj.is_conj()):
        return obj.resolve_conj().resolve_neg()
    return obj


def in_one_piece(obj: Any) -> Any:
    """In converting their chunks to NumPy, Dask drops masks, and Arrow the nulls of a dictionary."""
    if _is_instance(obj, "pyarrow", "ChunkedArray") and obj.null_count:
        return obj.combine_chunks()
    return obj.compute() if _is_instance(obj, "dask.array", "Array") else obj


def has_own_arithmetic(obj: Any) -> bool:
    """Return whether a subclass of NumPy's array answers ufuncs itself, as those with units do."""
    ndarray = sys.modules["numpy"].ndarray
    return isinstance(obj, ndarray) and type(obj).__array_ufunc__ is not ndarray.__array_ufunc__
