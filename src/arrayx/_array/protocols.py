"""NumPy's functions and ufuncs, called on arrayx arrays. Its operators come this way too.

One that arrayx has runs here, and keeps gradients. Any other is NumPy's own work on the exported arrays, as are
the calls that `support` lists.
"""

from __future__ import annotations

import sys
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dispatch.levels import protect_saved
from arrayx._dtypes import is_same_kind
from arrayx._numpy import counterparts, elementwise, reductions, support
from arrayx._numpy.results import deliver
from arrayx._operands.conversion import as_operand, asarray, is_array, is_numpy
from arrayx._operands.export import to_numpy
from arrayx.devices import common_device

if TYPE_CHECKING:
    from collections.abc import Callable
    from inspect import Signature

    from arrayx._base.typing import Array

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


def _public(name: str, *path: str) -> Any:
    space = sys.modules["arrayx"]
    for step in path:
        space = getattr(space, step)
    return getattr(space, name) if name in space.__all__ else None


def _ufunc_counterpart(ufunc: Any) -> Any:
    """Another library's ufunc may have one of these names too. SciPy wraps its own, to serve the standard."""
    name = ufunc.__name__
    if getattr(sys.modules["numpy"], name, None) is ufunc:
        return elementwise.UFUNCS.get(name) or _public(name)
    scipys = getattr(sys.modules.get("scipy.special"), name, None)
    return _public(name, "special") if getattr(scipys, "__wrapped__", scipys) is ufunc else None


def _called(function: Callable[..., Any], inputs: tuple[Any, ...], dtype: Any = None, out: Any = None) -> Any:
    if dtype is not None:
        device, dtype = common_device(_arrays_in(inputs)), support.dtype_for(dtype)
        inputs = tuple(asarray(as_operand(x, device, dtype), dtype=dtype) for x in inputs)
    result = function(*inputs)
    if out is None:
        return result
    if not is_same_kind(result.dtype.kind, out.dtype.kind):
        raise error(TypeError, f"the {result.dtype} result cannot be stored in an array of {out.dtype}")
    return deliver(ops.broadcast_to(result, out.shape), out)


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    name, outs, ndarray = ufunc.__name__, options.get("out", ()), sys.modules["numpy"].ndarray
    others = [x for x in (*inputs, *outs) if hasattr(x, "__array_ufunc__") and not (is_array(x) or type(x) is ndarray)]
    if not all(isinstance(x, ndarray) for x in others):
        return NotImplemented
    function = None if others else _ufunc_counterpart(ufunc)  # a subclass, such as a masked array, is NumPy's work
    if function is not None and len(outs) <= 1 and all(map(is_array, outs)):
        named = {**options, "out": outs[0]} if outs else options
        if method == "__call__" and support.takes_ufunc(ufunc, inputs, named):
            return _called(function, inputs, **named)
        if method == "reduce" and name in _REDUCERS:
            reducer = getattr(sys.modules["numpy"], _REDUCERS[name])
            named = {"axis": 0} | {key: value for key, value in named.items() if key != "dtype" or value is not None}
            if named.keys() <= _counterpart(reducer).numpys.parameters.keys() and (  # type: ignore[union-attr]
                call := _in_arrayx(reducer, inputs, named)
            ):
                return call()
    return _in_numpy(name, getattr(ufunc, method), inputs, options)


class _Counterpart(NamedTuple):
    name: str  # with its module within NumPy, as `support` knows it
    function: Callable[..., Any]
    ours: Signature
    numpys: Signature


@cache
def _counterpart(function: Any) -> _Counterpart | None:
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
        numpys = signature(function)
    except ValueError:  # older versions give their built-in functions no signature
        numpys = signature(lambda *args, **kwargs: None)
    return _Counterpart(".".join((*path, name)), ours, signature(ours), numpys)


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


def _in_arrayx(function: Any, args: Any, kwargs: Any) -> Callable[[], Any] | None:
    """Return what makes a call of one of NumPy's functions in arrayx, or None if that is not supported."""
    if (found := _counterpart(function)) is None:
        return None
    given, named = _translated(found.ours, found.numpys, args, kwargs)
    out = named.pop("out", None)
    try:
        bound = found.ours.bind(*given, **named)
    except TypeError:  # an argument that only NumPy's has
        return None
    if not support.takes_call(found.name, bound, out):
        return None
    if bound.arguments.get("dtype") is not None:
        bound.arguments["dtype"] = support.dtype_for(bound.arguments["dtype"])
    if "ord" in bound.arguments and is_numpy(bound.arguments["ord"], "generic"):
        bound.arguments["ord"] = bound.arguments["ord"].item()
    return lambda: deliver(found.function(*bound.args, **bound.kwargs), out)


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
    is_plain = all(kind is ndarray or issubclass(kind, own) for kind in types)
    call = _in_arrayx(function, args, kwargs) if is_plain else None
    return call() if call else _in_numpy(name, function, args, kwargs)
