"""Calls that all ranks make together."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal

from arrayx import ops
from arrayx._base.errors import error
from arrayx._dtypes import float16, float32
from arrayx._operands.arguments import as_int, require_choice
from arrayx._operands.export import bytes_of
from arrayx.devices import CPU
from arrayx.distributed._joining import WORLD
from arrayx.distributed._messages import (
    constant,
    datatype,
    message,
    operation,
    readable,
    require_writable,
    store,
    writable,
)

if TYPE_CHECKING:
    from arrayx._base.typing import Array

Reduction = Literal["sum", "mean", "prod", "max", "min"]


def get_rank() -> int:
    """Return this process's number, from 0. A process that a rank starts has that rank's."""
    return WORLD.rank


def get_world_size() -> int:
    """Return the number of ranks, which is 1 without `mpiexec`."""
    return WORLD.size


def barrier() -> None:
    """Wait until every rank has called this."""
    with WORLD.calling("barrier"):
        WORLD.agree("calls barrier")


def _reduced_by(op: str, x: Array) -> str:
    require_choice("op", op, ("sum", "mean", "prod", "max", "min"))
    if x.dtype.kind not in {"mean": "fc", "max": "biuf", "min": "biuf"}.get(op, "biufc"):
        raise error(TypeError, f"{op!r} is not defined for {x.dtype}; convert with astype()")
    return "sum" if op == "mean" else op


def all_reduce(x: Array, /, op: Reduction = "sum") -> Array:
    """Overwrite `x` on every rank with its elementwise reduction over the ranks, in its own dtype. Returns `x`."""
    target = require_writable(constant(x))
    name = _reduced_by(op, target)
    if op == "mean" and x.dtype is float16:  # whose sum may overflow
        ops.assign(target, all_reduce(ops.cast(target, float32), op))
    elif WORLD.size > 1:
        with WORLD.calling("all_reduce", x.nbytes):
            data = message(dense := writable(target))
            WORLD.agree(f"calls all_reduce with {op!r} on {x.dtype} of shape {x.shape}")
            WORLD.wait([WORLD.calls.Iallreduce(WORLD.mpi.IN_PLACE, data, operation(name, x.dtype))])
            if op == "mean":
                ops.update(dense, "divide", WORLD.size)  # in place for a scalar too
            store(target, dense)
    return x


def broadcast(x: Array, /, src: int = 0) -> Array:
    """Overwrite `x` on every other rank with its values on rank `src`. Returns `x`."""
    target, src = constant(x), as_int(src)
    if not 0 <= src < WORLD.size:
        raise error(ValueError, f"src must be a rank from 0 to {WORLD.size - 1}, not {src}")
    if WORLD.size > 1:
        with WORLD.calling("broadcast", x.nbytes):
            is_source = WORLD.rank == src
            data = message(dense := readable(target) if is_source else writable(require_writable(target), False))
            WORLD.agree(f"calls broadcast from rank {src} on {x.dtype} of shape {x.shape}")
            WORLD.wait([WORLD.calls.Ibcast(data, src)])
            if not is_source:
                store(target, dense)
    return x


def all_gather(x: Array, /) -> Array:
    """Return every rank's `x`, joined in order along the first axis, whose length may differ between ranks.

    A 0-d array counts as having length 1. To stack arrays, pass `x[None]`.
    """
    with WORLD.calling("all_gather", constant(x).nbytes):
        own, row = readable(constant(x)), x.shape[1:]
        if WORLD.size == 1:
            return ops.reshape(own, x.shape or (1,), copy=True).to_device(x.device)
        data = message(own)
        lengths = WORLD.agree(f"calls all_gather on {x.dtype} with rows of shape {row}", len(x) if x.ndim else 1)
        joined = ops.empty((sum(lengths), *row), dtype=x.dtype, device=own.device)
        counts = [length * math.prod(row) for length in lengths]
        WORLD.wait([WORLD.calls.Iallgatherv(data, (bytes_of(joined), counts, datatype(x.dtype)))])
        return joined.to_device(x.device)


def reduce_scatter(x: Array, /, op: Reduction = "sum") -> Array:
    """Reduce `x` over the ranks, and return this rank's part of the result's first axis.

    If the ranks do not divide its length, the earlier ones get one row more. `all_gather` joins the parts again.
    """
    name = _reduced_by(op, given := constant(x))
    if x.ndim == 0:
        raise error(ValueError, "a 0-d array has no axis to scatter; use all_reduce")
    if op == "mean" and x.dtype is float16:
        return ops.cast(reduce_scatter(ops.cast(given, float32), op), float16)
    if WORLD.size == 1:
        return ops.cast(given, x.dtype, row_major=True)
    with WORLD.calling("reduce_scatter", x.nbytes):
        data, (least, rest) = message(readable(given)), divmod(len(x), WORLD.size)
        lengths = [least + (rank < rest) for rank in range(WORLD.size)]
        place = CPU if x.device._is_accelerator else x.device
        part = ops.empty((lengths[WORLD.rank], *x.shape[1:]), dtype=x.dtype, device=place)
        WORLD.agree(f"calls reduce_scatter with {op!r} on {x.dtype} of shape {x.shape}")
        counts = [length * math.prod(x.shape[1:]) for length in lengths]
        WORLD.wait([WORLD.calls.Ireduce_scatter(data, message(part), counts, operation(name, x.dtype))])
        if op == "mean":
            part /= WORLD.size
        return part.to_device(x.device)
