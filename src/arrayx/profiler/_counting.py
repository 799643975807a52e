"""The terms in which the op table states each row's arithmetic. docs/profiling.md has the conventions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx._operands.conversion import is_array

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array


def by_kind(*operands: Any) -> int:
    """Products do four times the work on complex numbers."""
    return 4 if any(is_array(x) and x.dtype.kind == "c" for x in operands) else 1


def finishing(out: Array, finish: str) -> int:
    return out.size * len(finish.split())


def per_matrix(x: Array, formula: Callable[[int, int], float]) -> float:
    """The formula takes the longer side, and the shorter."""
    return math.prod(x.shape[:-2]) * formula(max(x.shape[-2:]), min(x.shape[-2:]))


def lu(m: int, n: int) -> float:
    return m * n**2 - n**3 / 3


def passes(out: Array, n: int, axis: int) -> float:
    return n * math.log2(max(n, 1)) * (out.size // max(out.shape[axis], 1))


def selected(x: Any, indices: tuple[Any, ...], axis: int) -> int:
    """Return how many elements the indices of `gather`, `place` or `accumulate` select."""
    ndim, axis = max((index.ndim for index in indices), default=0), axis % max(x.ndim, 1)
    axes = zip(*[(1,) * (ndim - index.ndim) + index.shape for index in indices], strict=True)
    count: int = math.prod(min(lengths) and max(lengths) for lengths in axes)
    return count * int(math.prod(x.shape[:axis] + x.shape[axis + len(indices) :]))


def convolving(images: Array, weight: Array) -> int:
    """Each element on the side of a convolution that has the weight's first axis meets one slice of the weight."""
    return 2 * images.size * math.prod(weight.shape[1:])


def added(out: Array, bias: Any) -> int:
    return out.size if is_array(bias) or bias else 0


def attending(out: Array, query: Array, key: Array, by_query: int, by_value: int, softmax: int) -> int:
    scores = math.prod(out.shape[:-1]) * key.shape[-2]
    return scores * (2 * by_query * query.shape[-1] + 2 * by_value * out.shape[-1] + softmax)


def recurring(rows: Array, weight: Array, gating: int) -> int:
    """There is a row for each step and sample, which meets the weight once."""
    return math.prod(rows.shape[:-1]) * (2 * weight.size + gating * min(weight.shape))


def pooling(pooled: Array, images: Array, window: Any) -> int:
    if window is None:
        return images.size
    return pooled.size * int(math.prod(window) if isinstance(window, tuple | list) else window)
