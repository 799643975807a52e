"""Arithmetic, counted from shapes alone. docs/profiling.md states the conventions."""

from __future__ import annotations

import math
import threading
from collections import Counter
from typing import TYPE_CHECKING, Any

from arrayx._dispatch.levels import VIEWS
from arrayx._dispatch.modes import Mode
from arrayx._operands.conversion import is_array
from arrayx._table import ROWS
from arrayx.profiler._reports import aligned, checked_limit
from arrayx.profiler._traffic import selected

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array

    _Formula = Callable[..., float]  # of the first result, and then the arguments


def _each(names: str, formula: _Formula) -> dict[str, _Formula]:
    return dict.fromkeys(names.split(), formula)


def _per_element(count: int, place: int = 0) -> _Formula:
    return lambda y, *args: count * args[place].size


def _per_matrix(formula: Callable[[int, int], float]) -> _Formula:
    """The formula takes the longer side, and the shorter."""
    return lambda y, x, *rest: math.prod(x.shape[:-2]) * formula(max(x.shape[-2:]), min(x.shape[-2:]))


def _lu(m: int, n: int) -> float:
    return m * n**2 - n**3 / 3


def _solve(y: Array, x1: Array, x2: Array) -> float:
    n = x1.shape[-1]
    return math.prod(x1.shape[:-2]) * _lu(n, n) + 2 * n * y.size


def _fourier(factor: float) -> _Formula:
    return lambda y, x, n, axis, *rest: factor * n * math.log2(max(n, 1)) * (y.size // max(y.shape[axis], 1))


def _products(images: Array, weight: Array) -> int:
    """Each element on the side of a convolution that has the weight's first axis meets one slice of the weight."""
    return 2 * images.size * math.prod(weight.shape[1:])


def _bias(y: Array, bias: Any) -> int:
    return y.size if is_array(bias) or bias else 0


def _attention(out: Array, query: Array, key: Array, by_query: int, by_value: int, softmax: int) -> int:
    scores = math.prod(out.shape[:-1]) * key.shape[-2]
    return scores * (2 * by_query * query.shape[-1] + 2 * by_value * out.shape[-1] + softmax)


def _recurrence(place: int, gating: int) -> _Formula:
    """The first argument has a row for each step and sample, which meets the weight at `place` once."""
    return lambda y, *args: math.prod(args[0].shape[:-1]) * (2 * args[place].size + gating * min(args[place].shape))


def _pool(pooled: Array, images: Array, window: Any) -> int:
    if window is None:
        return images.size
    return pooled.size * int(math.prod(window) if isinstance(window, tuple | list) else window)


# These do four times the work on complex numbers.
_MATRIX_FORMULAS: dict[str, _Formula] = {
    "matmul": lambda y, x1, x2: 2 * y.size * x1.shape[-1],
    "linear": lambda y, x, weight, bias: 2 * y.size * x.shape[-1] + _bias(y, bias),
    "cholesky": _per_matrix(lambda m, n: n**3 / 3),
    **_each("pivoted_lu det slogdet", _per_matrix(_lu)),
    "solve": _solve,
    "triangular_solve": lambda y, x1, *rest: x1.shape[-1] * y.size,
    "inv": _per_matrix(lambda m, n: 2 * n**3),
    "qr": _per_matrix(lambda m, n: 4 * _lu(m, n)),
    "svdvals": _per_matrix(lambda m, n: 4 * _lu(m, n)),
    "svd": _per_matrix(lambda m, n: 14 * m * n**2 + 8 * n**3),
    "eigvalsh": _per_matrix(lambda m, n: 4 * n**3 / 3),
    "eigh": _per_matrix(lambda m, n: 9 * n**3),
    "eigvals": _per_matrix(lambda m, n: 10 * n**3),
    "eig": _per_matrix(lambda m, n: 25 * n**3),
}

FORMULAS: dict[str, _Formula] = {
    **_each(" ".join(name for name, row in ROWS.items() if row.formula), lambda y, *args: y.size),
    **_each("multiply_add chain_multiply_scaled", lambda y, *args: 2 * y.size),
    **_each("update sum prod mean max min argmax argmin all any count_nonzero unpool", _per_element(1)),
    **_each("cumulative_sum cumulative_prod cumulative_max cumulative_min", _per_element(1)),
    "accumulate": lambda y, x, indices, axis, value: selected(x, indices, axis),
    "euclidean_norm": _per_element(2),
    **_each("var std", _per_element(4)),
    **_MATRIX_FORMULAS,
    "fft_c2c": _fourier(5),
    **_each("fft_r2c fft_c2r", _fourier(2.5)),
    "convolve": lambda y, x, weight, bias, *rest: _products(y, weight) + _bias(y, bias),
    "convolve_transposed": lambda y, x, weight, bias, *rest: _products(x, weight) + _bias(y, bias),
    "convolve_weights": lambda y, x, g, *rest: _products(g, y),
    **_each("max_pool sum_pool", lambda y, x, size, window, *rest: _pool(y, x, window)),
    "sum_unpool": lambda y, x, size, window, *rest: _pool(x, y, window),
    "attention": lambda y, query, key, *rest: _attention(y, query, key, 1, 1, 5),
    "attention_backward": lambda y, g, query, key, *rest: _attention(g, query, key, 3, 2, 10),
    **_each("softmax softmax_backward cross_entropy", _per_element(5)),
    "cross_entropy_backward": _per_element(5, 1),
    **_each("layer_norm channel_norm", _per_element(8)),
    **_each("layer_norm_backward channel_norm_backward", _per_element(16)),
    **_each("rnn rnn_backward", _recurrence(2, 2)),
    "lstm": _recurrence(3, 13),
    "lstm_backward": _recurrence(5, 13),
    "gru": _recurrence(2, 13),
    "gru_backward": _recurrence(3, 13),
    "adam_step": _per_element(14),
}

# These make, move, order or inspect elements.
FREE = {
    *VIEWS,
    *(name for name, row in ROWS.items() if row.kind != "deftensor"),
    *("bitcast", "cast", "transfer", "concat", "stack", "assign", "place", "masked_fill"),
    *("gather", "embedding", "compress", "coordinates", "repeat_indices"),
    *("sort", "argsort", "ranked", "bisect", "row_order"),
}


class count_flops(Mode):
    """A mode that counts arithmetic from shapes alone, so that it works on `meta` too. A multiply-add counts as 2.

    >>> x = arrayx.empty((1000, 1000), device="meta")
    >>> with arrayx.profiler.count_flops() as flops:
    ...     y = x @ x + 1
    >>> flops.ops, flops.total
    ({'matmul': 2000000000, 'add': 1000000}, 2001000000)
    """

    __module__ = "arrayx.profiler"
    _only_observes = True

    def __init__(self) -> None:
        self.ops: dict[str, int] = {}  # by name, for those that are not free
        self._adding = threading.Lock()

    @property
    def total(self) -> int:
        """The sum over all ops."""
        return sum(self.ops.values())

    def dispatch(self, op: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, result = op.__name__, op(*args, **kwargs)
        if name not in FREE:
            flops = FORMULAS[name](result[0] if type(result) is tuple else result, *args)
            is_complex = name in _MATRIX_FORMULAS and any(is_array(x) and x.dtype.kind == "c" for x in args)
            with self._adding:
                self.ops[name] = self.ops.get(name, 0) + round(flops * (4 if is_complex else 1))
        return result

    def table(self, limit: int | None = None) -> str:
        """Return the counts as text, from the largest, with at most `limit` ops."""
        counts = [*Counter(self.ops).most_common(checked_limit(limit)), ("total", self.total)]
        return aligned([("op", "flops"), *[(name, f"{flops:,}") for name, flops in counts]])

    def __str__(self) -> str:
        return self.table()
