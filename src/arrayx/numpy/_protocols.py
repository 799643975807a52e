"""NumPy's functions and ufuncs, called on arrayx arrays. Its operators come this way too.

One that `arrayx.numpy` has runs there, and keeps gradients. Any other is NumPy's own work on the exported arrays, as
are the calls that `_support` leaves.
"""

from __future__ import annotations

import sys
from functools import cache, reduce
from typing import TYPE_CHECKING, Any

from arrayx import numpy as namespace
from arrayx._array import Array
from arrayx._array.methods import UFUNC_ROWS
from arrayx._base.errors import error
from arrayx._base.foreign_callers import NUMPY_IN_PART, NUMPY_THROUGHOUT, are_shareable, is_within
from arrayx._base.loading import loaded
from arrayx._base.naming import SPELLINGS
from arrayx._dispatch.levels import protect_saved
from arrayx._operands.conversion import asarray, is_array, learn_numpy_scalars
from arrayx._operands.export import to_numpy
from arrayx.devices import common_device
from arrayx.numpy import _support

if TYPE_CHECKING:
    from collections.abc import Callable
    from inspect import Signature

_MODULES = ("numpy", "numpy.linalg", "numpy.fft", "numpy.lib.stride_tricks", "numpy.lib.scimath")
# Their results are text, files or NumPy's own dtypes.
_NUMPYS_OWN = frozenset(
    (*namespace._text.__all__, *namespace._storing.__all__, "can_cast", "common_type", "einsum_path", "min_scalar_type")
)
_COMPLEX_SPECIAL = ("erf", "erfc", "gamma", "psi", "ndtr", "log_ndtr", "xlogy")


def _arrays_in(value: Any) -> list[Array]:
    if isinstance(value, tuple | list | dict):
        return [x for item in (value.values() if isinstance(value, dict) else value) for x in _arrays_in(item)]
    return [value] if is_array(value) else []


def _outs(kwargs: dict[str, Any]) -> tuple[Any, ...]:
    return out if isinstance(out := kwargs.get("out"), tuple) else (out,)


def _exported(value: Any) -> Any:
    if isinstance(value, tuple | list) and _arrays_in(value):
        return (list if isinstance(value, list) else tuple)(map(_exported, value))
    return to_numpy(value, None, None) if is_array(value) else value  # a scalar too is shared, as it may be written


def _in_numpy(name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    arrays = _arrays_in([args, kwargs])
    common_device(arrays)
    if any(x._tracker is not None for x in arrays):
        raise error(
            BufferError,
            f"arrayx has no counterpart of NumPy's {name} with these arguments, "
            "and NumPy would lose the gradient; call detach() first",
        )
    for x in arrays:  # it may write to any of them
        protect_saved(x)
    exported = {key: _exported(value) for key, value in kwargs.items()}
    result = function(*_exported(args), **exported)
    outs = {id(theirs): ours for theirs, ours in zip(_outs(exported), _outs(kwargs), strict=True)}
    return tuple(outs.get(id(each), each) for each in result) if type(result) is tuple else outs.get(id(result), result)


def _with_our_dtype(options: dict[str, Any]) -> dict[str, Any]:
    return options if options.get("dtype") is None else options | {"dtype": _support.dtype_for(options["dtype"])}


def _scipys(ufunc: Any, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Another library's ufunc may have one of its names too. SciPy wraps its own, to serve the standard."""
    name = ufunc.__name__
    scipys: Any = getattr(sys.modules.get("scipy.special"), name, None)
    if id(getattr(scipys, "__wrapped__", scipys)) != id(ufunc) or name not in (special := loaded("special")).__all__:
        return None
    if not options.keys() <= {"out", "dtype"} or ufunc.nout > 1:
        return None
    if name not in _COMPLEX_SPECIAL and any(map(namespace.iscomplexobj, inputs)):
        return None
    return namespace.ufunc(name, getattr(special, name), ufunc.nin)


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    numpy, name, outs = sys.modules["numpy"], ufunc.__name__, options.get("out", ())
    others = [
        x for x in (*inputs, *outs) if hasattr(x, "__array_ufunc__") and not (is_array(x) or type(x) is numpy.ndarray)
    ]
    if not all(isinstance(x, numpy.ndarray) for x in others):
        return NotImplemented
    targets = inputs[:1] if method == "at" else [out for out in outs if out is not None]
    is_taken = (
        not others
        and all(map(is_array, targets))
        and not (is_within(NUMPY_THROUGHOUT) and all(are_shareable([x]) for x in _arrays_in(inputs)))
        and not options.keys() & {"signature", "axes", "keepdims" if method == "__call__" else ""}
    )
    if (
        is_taken
        and _support.holds_numbers(inputs)
        and all(_support.takes_argument(key, value, None) for key, value in options.items() if key != "out")
    ):
        is_numpys = getattr(numpy, name, None) is ufunc
        ours = (
            getattr(namespace, name, None)
            if is_numpys
            else _scipys(ufunc, inputs, options)
            if method == "__call__"
            else None
        )
        if ours is not None:
            learn_numpy_scalars()
            if is_numpys and ours in SPELLINGS and ours.signature is None:
                UFUNC_ROWS[ufunc] = SPELLINGS[ours][0]
            return getattr(ours, method)(*inputs, **_with_our_dtype(options))
    return _in_numpy(name, getattr(ufunc, method), inputs, options)


@cache
def _counterpart(function: Any) -> tuple[Callable[..., Any], Signature] | None:
    from inspect import signature  # slow to import

    if function.__module__ not in _MODULES or function.__name__ in _NUMPYS_OWN:
        return None
    space = reduce(getattr, function.__module__.replace("lib.scimath", "emath").split(".")[1:], namespace)
    return (ours := getattr(space, function.__name__), signature(ours)) if function.__name__ in space.__all__ else None


def _in_arrayx(function: Any, args: Any, kwargs: Any) -> Callable[[], Any] | None:
    """Return what makes a call of one of NumPy's functions in arrayx, or None if that is left to NumPy."""
    if (found := _counterpart(function)) is None:
        return None
    try:
        bound = found[1].bind(*args, **kwargs)
    except TypeError:  # an argument of another version of NumPy
        return None
    given, params = bound.arguments, found[1].parameters
    for name, value in list(given.items()):
        if value is sys.modules["numpy"]._NoValue:
            given[name] = params[name].default
            continue
        pairs = value.items() if params[name].kind is params[name].VAR_KEYWORD else [(name, value)]
        if not all(_support.takes_argument(key, each, params[name].default) for key, each in pairs):
            return None
    given.update(_with_our_dtype(given))
    is_taken = _support.takes_call(function.__name__, given)
    return (lambda: found[0](*bound.args, **bound.kwargs)) if is_taken else None


def call_function(function: Any, types: tuple[type, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    numpy = sys.modules["numpy"]
    if not all(issubclass(kind, Array | numpy.ndarray) for kind in types):
        return NotImplemented
    if function is numpy.result_type:
        return function(*[x.dtype.dtype if is_array(x) else x for x in args])
    if function is numpy.empty_like and isinstance(kwargs.get("dtype"), list):  # Dask then keeps the fields apart
        raise error(TypeError, "arrayx has no structured dtypes; use numpy.empty")
    is_plain = all(kind is numpy.ndarray or issubclass(kind, Array) for kind in types)
    is_taken = is_plain and not (is_within(NUMPY_IN_PART) and are_shareable(_arrays_in([args, kwargs])))
    call = _in_arrayx(function, args, kwargs) if is_taken else None
    if call is not None:
        return call()
    if _arrays_in([args, kwargs]):
        return _in_numpy(function.__name__, function, args, kwargs)
    # The array was `like=`, or is in a container that is not a list.
    if function.__module__ == "numpy" and hasattr(function, "_implementation"):
        return function._implementation(*args, **kwargs)
    return asarray(function(*args, **kwargs))
