"""Attention, whose scores stay in a group's registers and local memory."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING, Any

from arrayx._accelerator.driver import Kernel, packed
from arrayx._accelerator.maps import as_type
from arrayx._accelerator.memory import CORE, allocated, new_array, walk
from arrayx._accelerator.sources import kernel_from
from arrayx._accelerator.types import number_words
from arrayx._dtypes import CODES, supported_on
from arrayx._loops.nest import strides_over
from arrayx._loops.rows import looped_as
from arrayx._operands.conversion import is_array
from arrayx._rules.compositions import run_composed

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._accelerator.driver import Driver, Tuning
    from arrayx._base.typing import Array
    from arrayx._dtypes import DType

_FEWEST_QUERIES = 5  # fewer would leave a tile idle, and have no more scores than a few columns of the keys
_LOCAL_BYTES = 32 << 10  # that the kernels need
_MIXED = {"FORWARD": "value", "STATISTICS": "value", "TO_QUERY": "key", "TO_KEY": "query", "TO_VALUE": "change"}


def _tile(tuning: Tuning, dtype: DType) -> tuple[int, int]:
    """Return the SIDE and the EACH of `kernels/attention.h`."""
    return 1 << (tuning.team.bit_length() - 1) // 2, 16 // dtype.itemsize


@cache
def _kernel(driver: Driver, tuning: Tuning, dtype: DType, mode: str, columns: int, rank: int) -> Kernel:
    def sizes(tuning: Tuning) -> dict[str, int]:
        side, each = _tile(tuning, dtype)
        return {"GROUP": side * side, "SIDE": side, "EACH": each, "DEPTH": min(16, side * each)}

    macros: dict[str, Any] = {"MODE": mode, "MIXED": _MIXED[mode], "COLUMNS": columns, "RANK": rank, "OPERANDS": 6}
    return kernel_from(driver, "walk.h panels.h attention.h", dtypes=(dtype,), sizes=sizes, **macros)


def _has_kernel(query: Array, key: Array, value: Array) -> bool:
    """A CPU keeps the composition, whose products use its vectors."""
    tuning = query._block.driver.tuning
    is_suited = not tuning.is_serial and tuning.local_bytes >= _LOCAL_BYTES
    return is_suited and query.shape[-2] >= _FEWEST_QUERIES and bool(query.size and key.size and value.size)


def _launches(plans: Sequence[Array], modes: Sequence[str], *args: Any) -> list[Array]:
    """Return a result for each plan, by the last of the modes. The arguments are those of `attention_backward`."""
    g, query, key, value, mask, scale, causal = args
    device, driver = query.device, query._block.driver
    dtype = looped_as(supported_on(plans[0].dtype, device))
    operands = [as_type(x, dtype) for x in (query, key, value)]
    operands += [as_type(x, dtype) if is_array(x) else operands[0] for x in (g, mask)]
    heads, outs = math.prod(query.shape[:-2]), [allocated(plan, device) for plan in plans]
    statistics = new_array((heads, query.shape[-2], 3), dtype, device) if is_array(g) else outs[0]
    for mode, out in zip(modes, [outs[0]] * (len(modes) - len(outs)) + outs, strict=True):
        arrays = [*operands, out]
        strides = [strides_over(x.shape, x._strides, query.ndim) for x in arrays]
        rank, batch = walk(query.shape, strides, range(query.ndim - 2))
        shapes = [(1, 1, *x.shape) for x in arrays]
        matrices = [word for n, s in zip(shapes, strides, strict=True) for word in (n[-2], s[-2], n[-1], s[-1])]
        columns = 1 if mode == "STATISTICS" else 2 if out.shape[-1] <= 32 else 4 if out.shape[-1] <= 64 else 8
        kernel = _kernel(driver, driver.tuning, dtype, mode, columns, rank)
        side, each = _tile(kernel.tuning, dtype)
        parts = 1 if mode == "STATISTICS" else -(-out.shape[-1] // (side * columns))
        head = packed([bool(causal), is_array(mask), CODES[out.dtype.name]]) + number_words(float(scale), dtype)
        kernel(
            heads * -(-out.shape[-2] // (side * each)) * parts * kernel.group,
            [x._block.buffer for x in (*arrays, statistics)],
            head + packed([*matrices, *[x._offset for x in arrays], *batch]),
        )
    return outs


def attention(*args: Any) -> Any:
    plan = CORE.attention(*args)
    return (
        _launches((plan,), ("FORWARD",), None, *args)[0] if _has_kernel(*args[:3]) else run_composed("attention", args)
    )


def attention_backward(*args: Any) -> Any:
    plans = CORE.attention_backward(*args)
    if not _has_kernel(*args[1:4]):
        return run_composed("attention_backward", args)
    return tuple(_launches(plans, ("STATISTICS", "TO_QUERY", "TO_KEY", "TO_VALUE"), *args))


ROWS = (attention, attention_backward)
