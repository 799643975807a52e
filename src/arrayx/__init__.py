"""The Python Array API standard on a small, fast C core.

>>> import arrayx as xp
>>> xp.sum(xp.arange(4.0) ** 2)
Array(14.)
"""

from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from arrayx import autograd, fft, linalg, ops
from arrayx._array import Array
from arrayx._array.printing import get_printoptions, set_printoptions
from arrayx._base import loading as _loading
from arrayx._base.crossings import HostFallbackWarning
from arrayx._base.errors import AxisError
from arrayx._base.naming import publish as _publish
from arrayx._dispatch import temporaries as _temporaries  # noqa: F401 (these four set hooks)
from arrayx._dtypes import (
    DType,
    bfloat16,
    bool,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    get_default_dtype,
    int8,
    int16,
    int32,
    int64,
    set_default_dtype,
    uint8,
    uint16,
    uint32,
    uint64,
)
from arrayx._files import load, save
from arrayx._integrations import dask as _dask  # noqa: F401
from arrayx._integrations import thread_limits as _thread_limits  # noqa: F401
from arrayx._numpy.arrangement import diag, frombuffer, logspace, split, swapaxes, transpose
from arrayx._numpy.closeness import allclose, isclose
from arrayx._numpy.einsum import einsum
from arrayx._numpy.padding import pad
from arrayx._numpy.quantiles import median, nanquantile, quantile
from arrayx._numpy.reductions import cumprod, cumsum, nanmax, nanmean, nanmin, nanstd, nansum, nanvar
from arrayx._numpy.scattering import bincount, put, put_along_axis, scatter, scatter_add, top_k
from arrayx._numpy.windows import as_strided, narrow, unfold
from arrayx._operands import dispatcher as _dispatcher  # noqa: F401
from arrayx._operands.conversion import from_dlpack
from arrayx._runtime import (
    are_deterministic_algorithms_enabled,
    empty_cache,
    get_num_threads,
    memory_stats,
    set_cache_limit,
    set_num_threads,
    use_deterministic_algorithms,
)
from arrayx._standard.creation import (
    asarray,
    empty_like,
    full,
    full_like,
    linspace,
    meshgrid,
    ones_like,
    tril,
    triu,
    zeros_like,
)
from arrayx._standard.data_types import astype, can_cast, finfo, iinfo, isdtype, result_type
from arrayx._standard.elementwise import clip, round
from arrayx._standard.indexing import take, take_along_axis
from arrayx._standard.inspection import __array_namespace_info__
from arrayx._standard.linear_algebra import tensordot, vecdot
from arrayx._standard.manipulation import broadcast_arrays, broadcast_shapes, moveaxis, repeat, roll, tile, unstack
from arrayx._standard.searching import nonzero, searchsorted
from arrayx._standard.sets import isin, unique_all, unique_counts, unique_inverse, unique_values
from arrayx._standard.statistics import std, var
from arrayx._standard.utility import diff
from arrayx._transforms.anomaly import detect_anomaly
from arrayx._transforms.custom import custom_jvp, custom_vjp
from arrayx._transforms.gradients import grad, hvp, jvp, value_and_grad, vjp
from arrayx._transforms.replay import checkpoint
from arrayx._transforms.tape import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from arrayx._transforms.trees import register_pytree_node
from arrayx._transforms.vmap import hessian, jacfwd, jacrev, vmap
from arrayx.devices import (
    Device,
    default_device,
    device_available,
    device_count,
    get_default_device,
    set_default_device,
    synchronize,
)
from arrayx.ops import (
    abs,
    acos,
    acosh,
    add,
    all,
    any,
    arange,
    argmax,
    argmin,
    argsort,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    broadcast_to,
    cbrt,
    ceil,
    concat,
    conj,
    copysign,
    cos,
    cosh,
    count_nonzero,
    cumulative_max,
    cumulative_min,
    cumulative_prod,
    cumulative_sum,
    divide,
    empty,
    equal,
    exp,
    expand_dims,
    expm1,
    eye,
    flip,
    floor,
    floor_divide,
    fmod,
    greater,
    greater_equal,
    hypot,
    imag,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    matmul,
    matrix_transpose,
    max,
    maximum,
    mean,
    min,
    minimum,
    multiply,
    negative,
    nextafter,
    not_equal,
    ones,
    permute_dims,
    positive,
    pow,
    prod,
    real,
    reciprocal,
    remainder,
    reshape,
    rsqrt,
    sign,
    signbit,
    sin,
    sinh,
    sort,
    sqrt,
    square,
    squeeze,
    stack,
    subtract,
    sum,
    tan,
    tanh,
    trunc,
    trunc_divide,
    view_as_real,
    where,
    zeros,
)

__version__ = "0.1.0"
__array_api_version__ = "2025.12"

newaxis = None

# NumPy's spellings.
absolute = abs
arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
bitwise_not = bitwise_invert
conjugate = conj
invert = bitwise_invert
left_shift = bitwise_left_shift
mod = remainder
power = pow
right_shift = bitwise_right_shift
true_divide = divide

if TYPE_CHECKING:
    from arrayx import data, distributed, lib, modes, nn, optim, profiler, random, special, testing  # noqa: F401
    from arrayx._compiler.compiled import compile
    from arrayx._graph.graph import Graph, make_graph
    from arrayx._graph.nodes import Node
else:

    def __getattr__(name: str) -> object:
        if name in _loading.MEMBERS:
            return getattr(_loading.loaded(name), name)
        if name not in _loading.SUBPACKAGES:
            raise AttributeError(f"module 'arrayx' has no attribute {name!r}")
        return _loading.loaded(name)

    def __dir__() -> list[str]:
        """`distributed` is left out until it is imported, as a tool that read every name would join the MPI job."""
        listed = {name for name in globals() if name.startswith("__") or name == "distributed"}
        return [*listed.union(__all__, set(_loading.SUBPACKAGES) - {"distributed"})]


__all__ = [
    "Array",
    "AxisError",
    "DType",
    "Device",
    "Graph",
    "HostFallbackWarning",
    "Node",
    "__array_api_version__",
    "__array_namespace_info__",
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "all",
    "allclose",
    "any",
    "arange",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "are_deterministic_algorithms_enabled",
    "argmax",
    "argmin",
    "argsort",
    "as_strided",
    "asarray",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "autograd",
    "bfloat16",
    "bincount",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "bool",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "can_cast",
    "cbrt",
    "ceil",
    "checkpoint",
    "clip",
    "compile",
    "complex64",
    "complex128",
    "concat",
    "conj",
    "conjugate",
    "copysign",
    "cos",
    "cosh",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "cumulative_max",
    "cumulative_min",
    "cumulative_prod",
    "cumulative_sum",
    "custom_jvp",
    "custom_vjp",
    "default_device",
    "detect_anomaly",
    "device_available",
    "device_count",
    "diag",
    "diff",
    "divide",
    "e",
    "einsum",
    "empty",
    "empty_cache",
    "empty_like",
    "enable_grad",
    "equal",
    "exp",
    "expand_dims",
    "expm1",
    "eye",
    "fft",
    "finfo",
    "flip",
    "float16",
    "float32",
    "float64",
    "floor",
    "floor_divide",
    "fmod",
    "from_dlpack",
    "frombuffer",
    "full",
    "full_like",
    "get_default_device",
    "get_default_dtype",
    "get_num_threads",
    "get_printoptions",
    "grad",
    "greater",
    "greater_equal",
    "hessian",
    "hvp",
    "hypot",
    "iinfo",
    "imag",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "invert",
    "is_grad_enabled",
    "isclose",
    "isdtype",
    "isfinite",
    "isin",
    "isinf",
    "isnan",
    "jacfwd",
    "jacrev",
    "jvp",
    "left_shift",
    "less",
    "less_equal",
    "linalg",
    "linspace",
    "load",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logspace",
    "make_graph",
    "matmul",
    "matrix_transpose",
    "max",
    "maximum",
    "mean",
    "median",
    "memory_stats",
    "meshgrid",
    "min",
    "minimum",
    "mod",
    "moveaxis",
    "multiply",
    "nan",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "narrow",
    "negative",
    "newaxis",
    "nextafter",
    "no_grad",
    "nonzero",
    "not_equal",
    "ones",
    "ones_like",
    "ops",
    "pad",
    "permute_dims",
    "pi",
    "positive",
    "pow",
    "power",
    "prod",
    "put",
    "put_along_axis",
    "quantile",
    "real",
    "reciprocal",
    "register_pytree_node",
    "remainder",
    "repeat",
    "reshape",
    "result_type",
    "right_shift",
    "roll",
    "round",
    "rsqrt",
    "save",
    "scatter",
    "scatter_add",
    "searchsorted",
    "set_cache_limit",
    "set_default_device",
    "set_default_dtype",
    "set_grad_enabled",
    "set_num_threads",
    "set_printoptions",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sort",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "subtract",
    "sum",
    "swapaxes",
    "synchronize",
    "take",
    "take_along_axis",
    "tan",
    "tanh",
    "tensordot",
    "tile",
    "top_k",
    "transpose",
    "tril",
    "triu",
    "true_divide",
    "trunc",
    "trunc_divide",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unfold",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "unstack",
    "use_deterministic_algorithms",
    "value_and_grad",
    "var",
    "vecdot",
    "view_as_real",
    "vjp",
    "vmap",
    "where",
    "zeros",
    "zeros_like",
]
_publish(globals())
