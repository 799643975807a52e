"""The exceptions of arrayx, with messages that name the function that the user called."""

import reprlib
import sys
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar, cast

from arrayx._base.callers import is_ours, walk_out
from arrayx._table import ROWS
from arrayx._table.codes import Error

_Function = TypeVar("_Function", bound=Callable[..., Any])


class AxisError(ValueError, IndexError):
    """An axis is out of range. Once NumPy is imported, this can be caught as NumPy's too."""

    __module__ = "arrayx"


class LinAlgError(ValueError):
    """A matrix does not suit a factorization. Once NumPy is imported, this can be caught as NumPy's too."""

    __module__ = "arrayx.linalg"


_CORE_KINDS = {
    Error.TYPE: TypeError,
    Error.VALUE: ValueError,
    Error.INDEX: IndexError,
    Error.AXIS: AxisError,
    Error.OVERFLOW: OverflowError,
    Error.ZERO_DIVISION: ZeroDivisionError,
    Error.MEMORY: MemoryError,
    Error.BUFFER: BufferError,
    Error.LINALG: LinAlgError,
    Error.IMPORT: ImportError,
    Error.RUNTIME: RuntimeError,
}
_NUMPY_HOMES: dict[type[Exception], str] = {AxisError: "numpy.exceptions", LinAlgError: "numpy.linalg"}
_NUMPY_CALLS = {"__array_function__": "function", "__array_ufunc__": "ufunc"}  # the argument that was called
_OPERATORS = {f"__{form}{row.operator}__": row.name for row in ROWS.values() if row.operator for form in ("", "r", "i")}


@cache
def _joined(ours: Any, numpys: Any) -> type[Exception]:
    def reduce(error: Exception) -> tuple[Any, ...]:
        return ours, error.args

    return type(ours.__name__, (ours, numpys), {"__module__": ours.__module__, "__reduce__": reduce})


def reporting_as(name: str) -> Callable[[_Function], _Function]:
    """Return a decorator for the function that a transform returns, so that its errors name the transform."""

    def rename(function: _Function) -> _Function:
        function.__code__ = function.__code__.replace(co_name=name)
        return function

    return rename


def _called_function() -> str | None:
    """Return the name of the outermost function in the unbroken run of arrayx frames that leads here.

    A constructor goes by its class, and so does a layer, of which the innermost says the most.
    """
    name = None
    for frame in filter(is_ours, walk_out(frame=sys._getframe(1))):
        name = frame.f_code.co_name
        is_layer = name == "forward" and frame.f_globals["__name__"].startswith("arrayx.nn.")
        if (is_layer or name == "__init__") and "self" in frame.f_locals:
            name = type(frame.f_locals["self"]).__name__
        elif name in _NUMPY_CALLS:
            name = getattr(frame.f_locals.get(_NUMPY_CALLS[name]), "__name__", name)
        if is_layer:
            break
    if name is None or name in ("<module>", "core_error"):
        return None
    return _OPERATORS.get(name, name)


def error(kind: type[Exception], message: str) -> Exception:
    """Return an exception to raise, with the called function's name before its message."""
    numpys = getattr(sys.modules.get(_NUMPY_HOMES.get(kind, "")), kind.__name__, None)
    name = _called_function()
    return (_joined(cast(Any, kind), numpys) if numpys else kind)(f"{name}: {message}" if name else message)


def core_error(kind: int, message: str) -> Exception:
    return error(_CORE_KINDS[kind], message)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known name nearest to a misspelt one, or "" if none is near."""
    from difflib import get_close_matches  # slow to import

    nearest = get_close_matches(name.lower(), list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def shown(value: object) -> str:
    """Return a short `repr` of an argument, which may be huge or endlessly nested."""
    limits = reprlib.Repr()
    limits.maxlevel, limits.maxstring, limits.maxother = 3, 60, 60
    return limits.repr(value)
