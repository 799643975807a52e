"""Tells Dask about arrayx arrays. Its operations on them come through NumPy's protocols."""

from __future__ import annotations

import importlib
import math
import sys
from typing import Any

from arrayx._array import Array
from arrayx._dispatch.layouts import distinct_shape
from arrayx._integrations.dask_transit import register_transit
from arrayx._integrations.import_hooks import when_imported
from arrayx._operands.conversion import asarray
from arrayx._operands.export import bytes_of
from arrayx._runtime import memory_stats, set_cache_limit
from arrayx.devices import META

# A worker pauses at 80% of its memory limit, having begun to spill at 60%, and cannot spill the cache of freed blocks.
_CACHE_SHARE = 0.05


def _fit_cache_to_worker() -> None:
    """This has an effect only in a task, where a worker measures the result."""
    if (distributed := sys.modules.get("distributed")) is not None:
        try:
            limit = distributed.get_worker().memory_manager.memory_limit
        except ValueError:
            return
        if limit and limit * _CACHE_SHARE < memory_stats()["cache_limit_bytes"]:
            set_cache_limit(int(limit * _CACHE_SHARE))


def _sizeof(x: Array) -> int:
    """A view counts only its own elements, and a broadcast element once, as with NumPy."""
    _fit_cache_to_worker()
    elements = math.prod(distinct_shape(x))
    return sys.getsizeof(x) + (0 if x.device is META else elements * x.dtype.itemsize)


def _register_sizes(sizing: Any) -> None:
    def size_of_model(model: Any) -> int:
        return sys.getsizeof(model) + sum(map(_sizeof, (*model.parameters(), *model.buffers())))

    sizing.sizeof.register(Array, _sizeof)
    when_imported("arrayx.nn._module", lambda module: sizing.sizeof.register(module.Module, size_of_model))


def _register_tokens(tokenize: Any) -> None:
    from dask.hashing import hash_buffer_hex

    def token_of(x: Array) -> object:
        if x._tracker is not None:  # equal values may stand for different variables
            return tokenize.normalize_token(object())
        form = type(x).__module__, type(x).__qualname__, x.dtype.name, x.shape, str(x.device)
        return form if x.device is META else (*form, hash_buffer_hex(bytes_of(x)))

    tokenize.normalize_token.register(Array, token_of)


def _register_chunks(dask_array: Any) -> None:
    """The package's own names for these are stubs under query planning, so they come from their modules."""
    from dask.array.chunk_types import register_chunk_type

    register_chunk_type(Array)
    lookups, ndarray = importlib.import_module("dask.array.dispatch"), sys.modules["numpy"].ndarray
    lookups.percentile_lookup.register(Array, lookups.percentile_lookup.dispatch(ndarray))
    count = lookups.numel_lookup.dispatch(ndarray)  # which reads only the shape
    lookups.numel_lookup.register(Array, lambda x, **options: asarray(count(x, **options), device=x.device))


def _let_shards_be_measured(shuffling: Any) -> None:
    """Rechunking between workers takes a `memoryview` of each piece for its size, and an array is not a buffer.

    Dask has no public hook for this. Its private one, which readies dates for that call, is extended if it is there.
    """
    if (as_buffer := getattr(shuffling, "_handle_datetime", None)) is not None:
        shuffling._handle_datetime = lambda shard: bytes_of(shard) if isinstance(shard, Array) else as_buffer(shard)


when_imported("distributed.shuffle._core", _let_shards_be_measured)
when_imported("distributed.protocol.serialize", register_transit)
when_imported("dask.sizeof", _register_sizes)
when_imported("dask.tokenize", _register_tokens)
when_imported("dask.array", _register_chunks)
