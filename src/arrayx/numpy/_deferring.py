"""The functions that NumPy leaves to an argument's own method, as a pandas Series skips NaN in its `mean`."""

from __future__ import annotations

import sys
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

from arrayx._array import Array
from arrayx._base.errors import reporting_as
from arrayx._operands.conversion import is_numpy
from arrayx.numpy._matrix import matrix

if TYPE_CHECKING:
    from collections.abc import Callable

_Function = TypeVar("_Function", bound="Callable[..., Any]")


def is_of_another_library(x: object) -> bool:
    """Tables and sparse matrices are. An array that DLPack can share is taken as data."""
    kind = type(x)
    is_ranked = hasattr(kind, "__array_priority__") or getattr(kind, "__array_ufunc__", None) is not None
    return is_ranked and not hasattr(kind, "__dlpack__") and kind is not matrix and not is_numpy(x, "generic")


def deferring(function: _Function) -> _Function:
    name = function.__name__

    @wraps(function)
    def defer(*args: Any, **kwargs: Any) -> Any:
        if args and type(args[0]) is not Array and hasattr(args[0], name) and is_of_another_library(args[0]):
            return getattr(sys.modules["numpy"], name)(*args, **kwargs)
        return function(*args, **kwargs)

    defer.__module__ = "arrayx.numpy"
    return reporting_as(name)(defer)  # type: ignore[return-value]
