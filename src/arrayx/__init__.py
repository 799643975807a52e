"""The Python Array API standard on a small, fast C core.

>>> import arrayx as xp
>>> xp.sum(xp.arange(4.0) ** 2)
Array(14.)
"""

from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from arrayx import fft, linalg, ops
from arrayx._array import Array
from arrayx._array.printing import get_printoptions, set_printoptions
from arrayx._base import loading as _loading
from arrayx._base.crossings import HostFallbackWarning
from arrayx._base.errors import AxisError
from arrayx._base.naming import publish as _publish
from arrayx._base.ranges import prange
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
from arrayx._ffi import active as _active
from arrayx._integrations import dask as _dask  # noqa: F401
from arrayx._integrations import thread_limits as _thread_limits  # noqa: F401
from arrayx._numpy.arrangement import diag, frombuffer, logspace, split, swapaxes, transpose
from arrayx._numpy.closeness import allclose, isclose
from arrayx._numpy.einsum import einsum
from arrayx._numpy.padding import pad
from arrayx._numpy.quantiles import median, nanquantile, quantile
from arrayx._numpy.reductions import cumprod, cumsum, nanmax, nanmean, nanmin, nanstd, nansum, nanvar
from arrayx._numpy.scattering import bincount, put, put_along_axis, scatter, scatter_add, top_k
from arrayx._numpy.truths import all, any
from arrayx._numpy.windows import as_strided, narrow, unfold
from arrayx._operands import dispatcher as _dispatcher  # noqa: F401
from arrayx._operands.conversion import from_dlpack
from arrayx._runtime import (
    are_deterministic_algorithms_enabled,
    empty_cache,
    get_float32_matmul_precision,
    get_num_threads,
    memory_stats,
    set_cache_limit,
    set_float32_matmul_precision,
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
from arrayx.ops._exports import *  # noqa: F403
from arrayx.ops._exports import __all__ as _row_names

__version__ = "0.1.0"
__array_api_version__ = "2025.12"

newaxis = None

if TYPE_CHECKING:
    from arrayx import (  # noqa: F401  # noqa: F401
        amp,
        autograd,
        data,
        distributed,
        lib,
        modes,
        nn,
        numpy,
        onnx,
        optim,
        profiler,
        quantization,
        random,
        special,
        testing,
    )
    from arrayx._compiler.compiled import compile
    from arrayx._control.associative import associative_scan
    from arrayx._control.callbacks import pure_callback
    from arrayx._control.custom_vmap import custom_vmap
    from arrayx._control.functions import cond, fori_loop, scan, switch, while_loop
    from arrayx._files import load, save
    from arrayx._graph.graph import Graph, make_graph
    from arrayx._graph.nodes import Node
    from arrayx.amp import GradScaler, autocast
    from arrayx.numpy import gradient
else:

    def __getattr__(name: str) -> object:
        if name in _loading.MEMBERS and _active.modes:  # a trace that found the name missing must go on holding
            return getattr(_loading.loaded(name), name)
        if name in _loading.MEMBERS:
            globals()[name] = getattr(_loading.loaded(name), name)
            _publish(globals())
            return globals()[name]
        if name not in _loading.SUBPACKAGES:
            raise AttributeError(f"module 'arrayx' has no attribute {name!r}")
        return _loading.loaded(name)

    def __dir__() -> list[str]:
        """Two are left out until imported, as a tool that read every name would join the MPI job, or need an extra."""
        listed = {name for name in globals() if name.startswith("__") or name in ("distributed", "onnx")}
        return [*listed.union(__all__, set(_loading.SUBPACKAGES) - {"distributed", "onnx"})]


__all__ = [
    "Array",
    "AxisError",
    "DType",
    "Device",
    "GradScaler",
    "Graph",
    "HostFallbackWarning",
    "Node",
    "__array_api_version__",
    "__array_namespace_info__",
    "all",
    "allclose",
    "any",
    "are_deterministic_algorithms_enabled",
    "as_strided",
    "asarray",
    "associative_scan",
    "astype",
    "autocast",
    "autograd",
    "bfloat16",
    "bincount",
    "bool",
    "broadcast_arrays",
    "broadcast_shapes",
    "can_cast",
    "checkpoint",
    "clip",
    "compile",
    "complex64",
    "complex128",
    "cond",
    "cumprod",
    "cumsum",
    "custom_jvp",
    "custom_vjp",
    "custom_vmap",
    "default_device",
    "detect_anomaly",
    "device_available",
    "device_count",
    "diag",
    "diff",
    "e",
    "einsum",
    "empty_cache",
    "empty_like",
    "enable_grad",
    "fft",
    "finfo",
    "float16",
    "float32",
    "float64",
    "fori_loop",
    "from_dlpack",
    "frombuffer",
    "full",
    "full_like",
    "get_default_device",
    "get_default_dtype",
    "get_float32_matmul_precision",
    "get_num_threads",
    "get_printoptions",
    "grad",
    "gradient",
    "hessian",
    "hvp",
    "iinfo",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_grad_enabled",
    "isclose",
    "isdtype",
    "isin",
    "jacfwd",
    "jacrev",
    "jvp",
    "linalg",
    "linspace",
    "load",
    "logspace",
    "make_graph",
    "median",
    "memory_stats",
    "meshgrid",
    "moveaxis",
    "nan",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "narrow",
    "newaxis",
    "no_grad",
    "nonzero",
    "ones_like",
    "ops",
    "pad",
    "pi",
    "prange",
    "pure_callback",
    "put",
    "put_along_axis",
    "quantile",
    "register_pytree_node",
    "repeat",
    "result_type",
    "roll",
    "round",
    "save",
    "scan",
    "scatter",
    "scatter_add",
    "searchsorted",
    "set_cache_limit",
    "set_default_device",
    "set_default_dtype",
    "set_float32_matmul_precision",
    "set_grad_enabled",
    "set_num_threads",
    "set_printoptions",
    "split",
    "std",
    "swapaxes",
    "switch",
    "synchronize",
    "take",
    "take_along_axis",
    "tensordot",
    "tile",
    "top_k",
    "transpose",
    "tril",
    "triu",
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
    "vjp",
    "vmap",
    "while_loop",
    "zeros_like",
]
__all__ += _row_names
_publish(globals())
