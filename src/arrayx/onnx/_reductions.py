"""The operators that fold, scan or order along axes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import linalg, ops, special
from arrayx import numpy as np
from arrayx._numpy.scattering import top_k
from arrayx.nn import functional as F
from arrayx.nn.functional._precision import widened
from arrayx.onnx._operators import define, number, operator

if TYPE_CHECKING:
    from collections.abc import Callable


def _bound(x: Any, is_highest: bool) -> Any:
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).max if is_highest else np.iinfo(x.dtype).min
    return is_highest if x.dtype.kind == "b" else math.inf if is_highest else -math.inf


_FOLDS: dict[str, Callable[..., Any]] = {
    "Sum": ops.sum,
    "Prod": ops.prod,
    "Mean": ops.mean,
    "Max": lambda x, **axes: ops.max(x, **axes) if x.size else np.max(x, initial=_bound(x, False), **axes),
    "Min": lambda x, **axes: ops.min(x, **axes) if x.size else np.min(x, initial=_bound(x, True), **axes),
    "L1": lambda x, **axes: ops.sum(ops.abs(x), **axes),
    "L2": linalg.vector_norm,
    "SumSquare": lambda x, **axes: ops.sum(x * x, **axes),
    "LogSum": lambda x, **axes: ops.log(ops.sum(x, **axes)),
    "LogSumExp": special.logsumexp,
}


def _define_fold(name: str, fold: Callable[..., Any]) -> None:
    @operator(f"Reduce{name}", reads="axes")
    def reduce(x: Any, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
        axes = [axes] if type(axes) is int else axes
        axis = tuple(axes) if axes else () if noop_with_empty_axes else None
        return np.asarray(fold(x, axis=axis, keepdims=bool(keepdims)), x.dtype)


def _define_place(name: str, find: Callable[..., Any]) -> None:
    @operator(name)
    def place(x: Any, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        found = find(ops.flip(x, axis=axis) if select_last_index else x, axis=axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - found if select_last_index else found


def _define_scan(name: str, scan: Callable[..., Any]) -> None:
    @operator(name, reads="axis")
    def scanned(x: Any, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Any:
        lines = np.moveaxis(x, number(axis), 0)[:: -1 if reverse else 1]
        y = scan(lines, axis=0, dtype=x.dtype, include_initial=bool(exclusive))[: len(lines)]
        return np.moveaxis(y[:: -1 if reverse else 1], 0, number(axis))


def _define_normaliser(name: str, function: Callable[..., Any]) -> None:
    @operator(name)
    def normalised(x: Any, *, axis: int | None = None, opset: int) -> Any:
        """Before opset 13, all the axes from that one on count as one."""
        if opset >= 13:
            return function(x, -1 if axis is None else axis)
        axis = 1 if axis is None else axis
        return ops.reshape(function(ops.reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:]))), -1), x.shape)


def _log_softmax(x: Any, axis: int) -> Any:
    """The logarithm of a probability near 1 keeps its digits."""
    if not x.size:
        return x
    shifted = widened(x) - ops.max(x, axis=axis, keepdims=True).detach()
    return np.asarray(shifted - special.logsumexp(shifted, axis=axis, keepdims=True), x.dtype)


def _hardmax(x: Any, axis: int) -> Any:
    places = np.expand_dims(np.arange(x.shape[axis]), tuple(range(1, x.ndim - axis % x.ndim)))
    return ops.cast(places == ops.argmax(x, axis=axis, keepdims=True), x.dtype)


for _name, _fold in _FOLDS.items():
    _define_fold(_name, _fold)
_define_place("ArgMax", ops.argmax)
_define_place("ArgMin", ops.argmin)
_define_scan("CumSum", ops.cumulative_sum)
_define_scan("CumProd", ops.cumulative_prod)
_define_normaliser("Softmax", F.softmax)
_define_normaliser("LogSoftmax", _log_softmax)
_define_normaliser("Hardmax", _hardmax)

define("GlobalAveragePool", lambda x: ops.mean(x, axis=tuple(range(2, x.ndim)), keepdims=True))
define("GlobalMaxPool", lambda x: ops.max(x, axis=tuple(range(2, x.ndim)), keepdims=True))
define("GlobalLpPool", lambda x, *, p=2: linalg.vector_norm(x, axis=tuple(range(2, x.ndim)), keepdims=True, ord=p))


@operator("LpNormalization")
def _normalise(x: Any, *, axis: int = -1, p: int = 2) -> Any:
    norms = linalg.vector_norm(x, axis=axis, keepdims=True, ord=p)
    return x / ops.where(norms == 0, 1, norms)


@operator("TopK", reads="k")
def _top(x: Any, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Any, ...]:
    return tuple(top_k(x, number(k), axis=axis, mode="largest" if largest else "smallest"))


@operator("Unique")
def _unique(x: Any, *, axis: int | None = None, sorted: int = 1) -> tuple[Any, ...]:
    values, firsts, inverse, counts = np.unique(x, True, True, True, axis)
    if sorted:
        return values, firsts, np.ravel(inverse), counts
    order = ops.argsort(firsts)
    return np.take(values, order, axis or 0), firsts[order], ops.argsort(order)[np.ravel(inverse)], counts[order]
