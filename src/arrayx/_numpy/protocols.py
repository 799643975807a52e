"""NumPy's functions and ufuncs, called on arrayx arrays. Its operators come this way too.

One that arrayx has runs here, and keeps gradients. Any other is NumPy's own work on the exported arrays.
"""

from __future__ import annotations

import sys
from functools import cache
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._conversion import as_operand, asarray, is_array, is_numpy
from arrayx._dtypes import as_dtype
from arrayx._errors import error
from arrayx._levels import protect_saved
from arrayx._numpy import counterparts, elementwise, reductions
from arrayx._numpy.results import deliver
from arrayx._standard.data_types import result_type
from arrayx.devices import common_device

if TYPE_CHECKING:
    from collections.abc import Callable
    from inspect import Signature

    from arrayx._array import Array

_SPACES = {
    "numpy": (),
    "numpy.linalg": ("linalg",),
    "numpy.fft": ("fft",),
    "numpy.lib.stride_tricks": ("lib", "stride_tricks"),
}
_OTHER_NAMES = {"concatenate": "concat", "amax": "max", "amin": "min", "around": "round"}
_REDUCERS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "all",
    "logical_or": "any",
}

# arrayx has these names, but their results are not arrays or they belong to NumPy's own file formats.
_NUMPYS_OWN = ("can_cast", "result_type", "save", "load")


# What an arrayx function raises for an argument that only NumPy's takes.
_REFUSALS = (TypeError, ValueError, IndexError)


def _arrays_in(value: Any) -> list[Array]:
    if isinstance(value, tuple | list | dict):
        return [x for item in (value.values() if isinstance(value, dict) else value) for x in _arrays_in(item)]
    return [value] if is_array(value) else []


def _exported(value: Any) -> Any:
    if isinstance(value, tuple | list) and _arrays_in(value):
        return (list if isinstance(value, list) else tuple)(map(_exported, value))
    return value.__array__() if is_array(value) else value


def _can_export(arrays: list[Array]) -> bool:
    return len({x.device for x in arrays}) <= 1 and all(x._tracker is None and x.device.type == "cpu" for x in arrays)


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
    result = function(*_exported(args), **{key: _exported(value) for key, value in kwargs.items()})
    outs = _arrays_in(kwargs.get("out"))
    return outs[0] if len(outs) == 1 and not isinstance(result, tuple) else result


def _first_that_takes(ours: Callable[[], Any], name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    try:
        return ours()
    except _REFUSALS:
        if not _can_export(_arrays_in([args, kwargs])):
            raise
    return _in_numpy(name, function, args, kwargs)


def _public(name: str, *path: str) -> Any:
    space = sys.modules["arrayx"]
    for step in path:
        space = getattr(space, step)
    return getattr(space, name) if name in space.__all__ else None


def _in_dtype(function: Callable[..., Any], inputs: tuple[Any, ...], given: Any) -> Any:
    """A ufunc's `dtype` names its result. This serves where the operands have that dtype too."""
    dtype, device = as_dtype(given), common_device(_arrays_in(inputs))
    if dtype.kind != "b":
        result = function(*[as_operand(x, device).astype(dtype, casting="same_kind", copy=False) for x in inputs])
        if is_array(result) and result.dtype is dtype:
            return result
    raise error(TypeError, f"the result cannot be computed as {dtype}; convert it with astype()")


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    outs = options.get("out", ())
    for value in (*inputs, *outs):
        if (
            hasattr(value, "__array_ufunc__")
            and not is_array(value)
            and type(value) is not sys.modules["numpy"].ndarray
        ):
            if not is_numpy(value, "ndarray"):
                return NotImplemented
            return _in_numpy(ufunc.__name__, getattr(ufunc, method), inputs, options)  # a masked array, say
    name = ufunc.__name__
    is_numpys = getattr(sys.modules["numpy"], name, None) is ufunc
    is_scipys = not is_numpys and "scipy.special" in sys.modules
    ours_by_name = elementwise.UFUNCS.get(name) or _public(name)
    function: Any = ours_by_name if is_numpys else _public(name, "special") if is_scipys else None
    out = outs[0] if len(outs) == 1 and is_array(outs[0]) else None
    rest = {key: value for key, value in options.items() if key != "out"}

    def plain() -> Any:
        result = function(*inputs) if rest.get("dtype") is None else _in_dtype(function, inputs, rest["dtype"])
        if out is None:
            return result
        if result_type(result, out).kind != out.dtype.kind:
            raise error(TypeError, f"the {result.dtype} result cannot be stored in an array of {out.dtype}")
        return deliver(ops.broadcast_to(result, out.shape), out)

    def reduced() -> Any:
        return getattr(reductions, _REDUCERS[name])(
            inputs[0], out=out, **{"axis": 0, **{k: v for k, v in rest.items() if v is not None or k == "axis"}}
        )

    is_plain = method == "__call__" and rest.keys() <= {"dtype"}
    ours = plain if is_plain else reduced if method == "reduce" and name in _REDUCERS else None
    if function is None or ours is None or (outs and out is None):
        return _in_numpy(name, getattr(ufunc, method), inputs, options)
    return _first_that_takes(ours, name, getattr(ufunc, method), inputs, options)


@cache
def _counterpart(function: Any) -> tuple[Callable[..., Any], Signature, Signature] | None:
    from inspect import signature  # slow to import

    name, path = _OTHER_NAMES.get(function.__name__, function.__name__), _SPACES.get(function.__module__)
    if path is None or name in _NUMPYS_OWN:
        return None
    ours = {(): counterparts.FUNCTIONS, ("linalg",): counterparts.LINALG}.get(path, {}).get(name)
    if ours is None:
        if (ours := _public(name, *path)) is None:
            return None
        ours = ours if path else getattr(reductions, name, ours)
    try:
        return ours, signature(ours), signature(function)
    except ValueError:  # older versions give their built-in functions no signature
        return ours, signature(ours), signature(lambda *args, **kwargs: None)


def _translated(ours: Signature, numpys: Signature, args: Any, kwargs: Any) -> tuple[list[Any], dict[str, Any]]:
    """Match NumPy's arguments to ours: the leading ones by position, and the others by name."""
    leading = [
        p
        for p in ours.parameters.values()
        if p.kind is p.POSITIONAL_ONLY or (p.kind is p.POSITIONAL_OR_KEYWORD and p.default is p.empty)
    ]
    given: list[Any] = []
    named: dict[str, Any] = {}
    bound = numpys.bind(*args, **kwargs).arguments
    for place, (name, param) in enumerate(numpys.parameters.items()):
        # Where ours has no default, as for `linspace`'s count, NumPy's applies.
        value = bound.get(name, param.default)
        if name not in bound and (
            place >= len(leading) or value is param.empty or leading[place].default is not param.empty
        ):
            continue
        if param.kind is param.VAR_POSITIONAL:
            given += value
        elif param.kind is param.VAR_KEYWORD:
            named |= value
        elif place < len(leading):
            given.append(value)
        elif name in ours.parameters or (
            value is not param.default and not (isinstance(value, str | int) and value == param.default)
        ):
            named[name] = value
    return given, {name: value for name, value in named.items() if value is not sys.modules["numpy"]._NoValue}


def call_function(function: Any, types: tuple[type, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    numpy = sys.modules["numpy"]
    ndarray, own = numpy.ndarray, sys.modules["arrayx"].Array
    if not all(issubclass(kind, own | ndarray) for kind in types):
        return NotImplemented
    name = function.__name__
    if name in counterparts.DESCRIBING and function.__module__ == "numpy":
        return counterparts.DESCRIBING[name](*args, **kwargs)
    if function is numpy.result_type:
        return function(*[x.dtype.dtype if is_array(x) else x for x in args])
    if function is numpy.empty_like and isinstance(kwargs.get("dtype"), list):  # Dask then keeps the fields apart
        raise error(TypeError, "arrayx has no structured dtypes; use numpy.empty")
    if not _arrays_in([args, kwargs]):  # the array was `like=`, or is in a container that is not a list
        if function.__module__ == "numpy" and hasattr(function, "_implementation"):
            return function._implementation(*args, **kwargs)
        return asarray(function(*args, **kwargs))
    found = _counterpart(function)
    if found is None or not all(kind is ndarray or issubclass(kind, own) for kind in types):
        return _in_numpy(name, function, args, kwargs)

    def ours() -> Any:
        given, named = _translated(*found[1:], args, kwargs)
        out = None if "out" in found[1].parameters else named.pop("out", None)
        try:
            found[1].bind(*given, **named)
        except TypeError as mismatch:
            raise error(
                TypeError,
                f"arrayx's {name} does not take these arguments ({mismatch}); "
                "to use NumPy's, call detach() and to_device('cpu') first",
            ) from None
        return deliver(found[0](*given, **named), out)

    if name in ("put", "put_along_axis") and not is_array(args[0] if args else None):
        return _in_numpy(name, function, args, kwargs)
    return _first_that_takes(ours, name, function, args, kwargs)
