"""The objects and the code whose behaviour the observer knows. It doubts all others."""

from __future__ import annotations

import abc
import cmath
import collections
import contextvars
import enum
import functools
import itertools
import math
import operator
import re
import sys
import threading
import types
import typing
import weakref
from typing import TYPE_CHECKING, Any

from arrayx._base.identity_cache import cached_by_identity
from arrayx._dtypes import DType
from arrayx._ffi import Handle, Scope, instance_over, set_scalar
from arrayx.devices import Device

if TYPE_CHECKING:
    from collections.abc import Iterable


class Doubt(Exception):
    """Its text says what the function does that a trace cannot record."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def called_name(thing: Any) -> str:
    owner = getattr(thing, "__module__", None) or type(getattr(thing, "__self__", None)).__module__
    name = getattr(thing, "__qualname__", None) or f"{type(thing).__name__}()"
    return name if owner == "builtins" else f"{owner}.{name}"


# Objects

# Values that have no parts. `Guards` can compare the first kinds with no help.
SIMPLE = frozenset((type(None), bool, int, str, bytes, type(...), type(NotImplemented), DType, Device))
ATOMS = SIMPLE | {float, complex, range}

(
    VALUE,  # one that compares by its contents
    FIXED,  # it never changes, and counts by its identity
    INSTANCE,  # all its state is in attributes
    ARRAY,
    NDARRAY,
    FUNCTION,
    BOUND,  # a callable that holds another, and some of its arguments
    OPAQUE,
    TUPLE,
    LIST,  # or a deque
    DICT,
    SET,
) = range(12)
CONTAINERS = (TUPLE, LIST, DICT, SET)

LRU_CACHE = type(functools.cache(abs))
TUPLE_FIELD = type(collections.namedtuple("Pair", "first").first)  # type: ignore[attr-defined]
NATIVE_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)
NATIVE_CALLABLES = (types.BuiltinFunctionType, types.MethodWrapperType)
FIELDS = (types.MemberDescriptorType, types.GetSetDescriptorType)

_NATURES: dict[type, int] = {
    **dict.fromkeys((*ATOMS, slice, frozenset), VALUE),
    **dict.fromkeys((type, types.ModuleType, types.CodeType, types.GenericAlias, types.UnionType, re.Pattern), FIXED),
    **dict.fromkeys((property, classmethod, staticmethod, TUPLE_FIELD, *NATIVE_METHODS, *FIELDS), FIXED),
    **dict.fromkeys((LRU_CACHE, contextvars.ContextVar, operator.itemgetter, types.MappingProxyType), FIXED),
    **dict.fromkeys((object, types.SimpleNamespace, types.CellType, threading.local, Scope, weakref.ref), INSTANCE),
    **dict.fromkeys((types.MethodType, functools.partial, *NATIVE_CALLABLES), BOUND),
    **dict.fromkeys((dict, collections.OrderedDict, collections.defaultdict), DICT),
    **dict.fromkeys((list, collections.deque), LIST),
    Handle: ARRAY,
    types.FunctionType: FUNCTION,
    tuple: TUPLE,
    set: SET,
}
# What a dict's subclass may borrow from it, to give its items as attributes.
ITEMS_AS_ATTRIBUTES = {
    "__getattr__": (dict.__getitem__, dict.get),
    "__setattr__": (dict.__setitem__,),
    "__delattr__": (dict.__delitem__, dict.pop),
}
_IMMUTABLE, _HEAP = 1 << 8, 1 << 9  # in a class's flags


def is_immutable(kind: type) -> bool:
    return kind.__flags__ & (_IMMUTABLE | _HEAP) != _HEAP


@cached_by_identity
def is_native(kind: type) -> bool:
    """Return whether a class is written in C, or in what compiles to that."""
    return kind is not typing.Generic and (
        is_immutable(kind)
        or any(
            (type(member) in NATIVE_METHODS and member.__objclass__ is kind)
            or (type(member) is types.BuiltinFunctionType and member.__self__ is kind)
            for member in vars(kind).values()
        )
    )


def is_borrowed(name: str, member: Any) -> bool:
    """Return whether a special method of a class is native code that was written for something else."""
    kind = type(member)
    if kind in NATIVE_METHODS:
        return member.__name__ != name and member.__objclass__ not in ATOMS and name not in ("__str__", "__repr__")
    return name != "__new__" and (nature_of(kind) == BOUND or (nature_of(kind) == OPAQUE and callable(member)))


def native_base(kind: Any) -> Any:
    while not is_native(kind):
        kind = kind.__base__
    return kind


def _nature_in_numpy(kind: type) -> int:
    numpy = sys.modules["numpy"]
    if issubclass(kind, numpy.number | numpy.bool_ | numpy.dtype):
        return VALUE
    return NDARRAY if kind is numpy.ndarray else FIXED if kind in (numpy.ufunc, type(numpy.sum)) else OPAQUE


@cached_by_identity
def nature_of(kind: type) -> int:
    base = native_base(kind)
    if kind in ATOMS:
        return VALUE
    if issubclass(kind, enum.Enum | type) or kind is object:
        return FIXED
    if base.__module__.partition(".")[0] == "numpy":
        return _nature_in_numpy(kind)
    if base not in _NATURES:  # `sys.float_info` is such a tuple
        return FIXED if issubclass(base, tuple) or base.__module__ == "typing" else OPAQUE
    return FIXED if _NATURES[base] == VALUE and kind is not base else _NATURES[base]


def is_among(thing: object, others: Iterable[object]) -> bool:
    return any(thing is other for other in others)


def is_numeric(a: Any) -> bool:
    """Return whether arrayx imports an array or a scalar of NumPy's as it is."""
    return a.dtype.kind in "biufc" and a.dtype.char not in "gG"


# Python code

(
    OBSERVED,
    LIBRARY,  # observed, unless trusted code calls it for its own ends
    TRUSTED,  # it reads only what it is given, changes only that, and tells the tracer of all else
    PASSING,  # trusted, and it hands numbers on to the user's function, or else makes arrays of them
    QUIET,  # it only stores its arguments, or keeps a cache that changes none of its answers
    REFUSED,
) = range(6)

# The first prefix that fits a function's full name decides.
_STANDINGS = (
    (OBSERVED, "arrayx._dispatch.stand_ins._Overlaid. arrayx._observer.frames._enter arrayx._staging.observed."),
    (QUIET, "arrayx._staging. arrayx._rewriting."),
    (TRUSTED, "arrayx.nn.functional. arrayx.nn.init. arrayx.nn._parameter. arrayx._transforms.custom."),
    (PASSING, "arrayx.profiler.span arrayx.profiler._profile.span. arrayx.profiler._profile.count"),
    (OBSERVED, "arrayx.nn. arrayx.optim. arrayx.data. arrayx.onnx._model. arrayx.amp._scaler. arrayx.amp.GradScaler"),
    (REFUSED, "arrayx._runtime. arrayx._files. arrayx.distributed. arrayx.profiler. arrayx._graph.graph.make_graph"),
    (REFUSED, "arrayx.devices.set_ arrayx.devices.synchronize arrayx._dtypes.set_ arrayx._array.printing.set_"),
    (REFUSED, "arrayx._array.printing.get_ arrayx._transforms.anomaly.detect_anomaly"),
    (REFUSED, "arrayx.numpy._errstate._change_checks arrayx.numpy._text. arrayx.numpy._storing."),
    (REFUSED, "arrayx.numpy.random.SeedSequence.spawn arrayx.numpy._polynomials.poly1d.__setitem__"),
    (OBSERVED, "arrayx.numpy._iterators."),
    (PASSING, "arrayx._transforms. arrayx._control. arrayx._dispatch.stand_ins. arrayx._compiler.compiled."),
    (TRUSTED, "arrayx. numpy."),
    (LIBRARY, "typing.get_type_hints onnx. google.protobuf."),
    (QUIET, "abc. typing. typing_extensions. namedtuple_"),
    (QUIET, "collections.namedtuple.<locals>._replace _weakrefset.WeakSet.__init__.<locals>._remove"),
)
_PREFIXES = [(standing, tuple(prefixes.split())) for standing, prefixes in _STANDINGS]
_STARTS = [start for _, starts in _PREFIXES for start in starts]
_standings: dict[tuple[Any, str], int] = {}


def standing_of(module: Any, name: str) -> int:
    """Return how to treat the function or the class with this name."""
    if (found := _standings.get((module, name))) is None:
        whole = f"{module}.{name}"
        other = LIBRARY if whole.partition(".")[0] in sys.stdlib_module_names else OBSERVED
        found = _standings[module, name] = next((kind for kind, starts in _PREFIXES if whole.startswith(starts)), other)
    return found


def is_uniform(module: Any) -> bool:
    """Return whether all that a module of ours defines has one standing."""
    within = f"{module}."
    return within.startswith("arrayx.") and not any(start.startswith(within) and start != within for start in _STARTS)


def function_standing(function: Any) -> int:
    return standing_of(function.__globals__.get("__name__"), function.__code__.co_qualname)


def is_trusted(function: Any) -> bool:
    return type(function) is types.FunctionType and function_standing(function) in (TRUSTED, PASSING)


def is_observed(function: Any) -> bool:
    return type(function) is types.FunctionType and not is_trusted(function)


def is_our_own(function: Any) -> bool:
    """Return whether it is a function of arrayx's with no cells but that of `super`. Its parts never change."""
    is_plain = type(function) is types.FunctionType and function.__code__.co_freevars in ((), ("__class__",))
    return is_plain and is_our_scope(function.__globals__)


def is_our_scope(names: dict[str, Any]) -> bool:
    """Return whether these are the globals of a module of arrayx's, whose functions and imports are never rebound."""
    module = names.get("__name__")
    return type(module) is str and module.startswith("arrayx.") and vars(sys.modules.get(module, sys)) is names


def is_trusted_class(kind: type) -> bool:
    return standing_of(kind.__module__, kind.__qualname__) in (TRUSTED, PASSING)


# Functions that are not Python's


def _members(module: object, without: str = "") -> Iterable[Any]:
    return [f for name, f in vars(module).items() if name[0] != "_" and name not in without.split() and callable(f)]


_CHANGING = (
    "setitem delitem attrgetter methodcaller call iadd iand iconcat ifloordiv ilshift imatmul imod imul ior ipow "
    "irshift isub itruediv ixor"
)


def _identities(*callables: Any) -> frozenset[int]:
    return frozenset(map(id, callables))


# Those that read nothing in their arguments, or only the items and not the items' items.
BLIND = _identities(
    *(isinstance, issubclass, callable, super, object, slice, functools.partial, types.MethodType, sys.exception),
    *(property, classmethod, staticmethod, sys.exc_info, instance_over, set_scalar, abc.get_cache_token),
)
SHALLOW = _identities(
    *(enumerate, zip, reversed, list, tuple, next, collections.deque),
    *(itertools.chain, itertools.islice, itertools.pairwise, itertools.product, itertools.zip_longest),
)
# Those that a program can call again on other numbers.
ARITHMETIC = _identities(
    *(abs, bool, complex, divmod, float, int, max, min, pow, round, sum),
    *(*_members(math), *_members(cmath), *_members(operator, _CHANGING)),
)
# Those that take an array of one element for a number.
CONVERSIONS = _identities(float, int, round, *_members(math, "dist fsum prod sumprod"))
COPYING = dict, collections.OrderedDict, types.SimpleNamespace  # which are shallow for a dict
# Those that change nothing, and read only their arguments. The second kind may call them.
PURE = ARITHMETIC | _identities(
    *(all, any, ascii, bin, bytearray, bytes, chr, format, frozenset, hex, oct, ord, range, repr, set, slice, str),
    *COPYING,
    *(types.MappingProxyType, sys.intern, *_members(itertools)),
    *(filter, map, sorted, iter, functools.reduce, collections.defaultdict),
)
CALLING = _identities(
    *(filter, map, max, min, sorted, iter, functools.reduce, collections.defaultdict), *_members(itertools)
)

# More that are pure, from modules that need not be imported for this.
_PURE_NAMES = re.compile(
    r"zlib\.(crc32|adler32)|_struct\.(pack|unpack|calcsize)|_bisect\.bisect_.*|unicodedata\..*|_string\..*|_sre\..*"
    r"|_warnings\._(filters_mutated.*|acquire_lock|release_lock)"  # all that `catch_warnings` does beside its stores
)
# With a seed, these make a generator that is as repeatable as arithmetic.
_SEEDED = re.compile(r"numpy\.random\..*(default_rng|RandomState)|random\.Random")


def is_pure(function: object) -> bool:
    is_builtin = type(function) is types.BuiltinFunctionType
    return id(function) in PURE or (is_builtin and bool(_PURE_NAMES.fullmatch(called_name(function))))


def takes_seed(function: object) -> bool:
    is_named = issubclass(type(function), type) or nature_of(type(function)) in (BOUND, OPAQUE)
    return is_named and bool(_SEEDED.fullmatch(called_name(function)))


_NUMPY_MODULES = ("numpy", "numpy.linalg", "numpy.fft")
# What reads or changes a file, a setting or its arguments, or holds on to a Python function.
_NUMPY_EFFECTS = re.compile(
    r"load.*|save.*|genfromtxt|from(file|regex|pyfunc|buffer|_dlpack)|memmap|[gs]et(err.*|bufsize|_.*)|printoptions"
    r"|show_.*|info|test|nditer|nested_iters|vectorize|array(2string|_repr|_str)|ndarray|recarray|matrix"
)


def is_pure_in_numpy(function: Any) -> bool:
    """Return whether it is a function of NumPy's that at most writes to the arrays that it is given."""
    numpy = sys.modules.get("numpy")
    if numpy is not None and type(function) is numpy.ufunc:
        return not all("O" in signature for signature in function.types)
    if nature_of(type(function)) not in (FIXED, FUNCTION, BOUND):
        return False
    module, name = getattr(function, "__module__", None), getattr(function, "__name__", "")
    is_public = module in _NUMPY_MODULES and vars(sys.modules[module]).get(name) is function
    return is_public and not _NUMPY_EFFECTS.fullmatch(name)
