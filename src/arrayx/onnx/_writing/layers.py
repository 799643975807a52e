"""The rows of dense, normalising and recurrent layers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._control.functions import scan
from arrayx._dtypes import int64
from arrayx._loops.rows import looped_as
from arrayx._operands.conversion import is_array
from arrayx._rules import recurrences
from arrayx._rules.compositions import grouping
from arrayx._standard.data_types import result_type
from arrayx.onnx._writing.builder import Builder, Value
from arrayx.onnx._writing.translating import FORMULAS, WRITERS, formula, writer

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array


@writer("linear")
def _linear(b: Builder, y: Array, x: Value, weight: Value, bias: Any) -> Value | None:
    if y.dtype.kind != "f" or not all(x.shape):
        return None
    dtype = looped_as(y.dtype)
    rows = x if x.ndim == 2 else b.reshape(x, [-1, x.shape[-1]])
    product = b.op("Gemm", b.cast(rows, dtype), b.cast(weight, dtype), *[b.cast(bias, dtype)] * (bias != 0), transB=1)
    return product if x.ndim == 2 else b.reshape(product, y.shape)


@writer("layer_norm")
def _layer_norm(b: Builder, y: Array, x: Value, weight: Any, bias: Any, eps: float, centred: bool) -> Value | None:
    if not centred or y.dtype.itemsize == 8:  # the operator takes its statistics in float32
        return None
    vectors = [b.cast(each, y.dtype) for each in (weight, bias)]
    vectors = [
        v if v is given else b.op("Expand", v, x.shape[-1:]) for v, given in zip(vectors, (weight, bias), strict=True)
    ]
    return b.op("LayerNormalization", b.cast(x, y.dtype), *vectors, epsilon=float(eps))


def _widened(x: Any) -> Any:
    return ops.cast(x, looped_as(x.dtype)) if is_array(x) else x


def _standardised(x: Array, axes: tuple[int, ...], eps: float, centred: bool) -> tuple[Array, Any, Array]:
    mean = ops.mean(x, axis=axes, keepdims=True) if centred else 0
    variance = ops.mean(ops.square(x - mean), axis=axes, keepdims=True)
    return (x - mean) / ops.sqrt(variance + eps), mean, variance


@formula("layer_norm")
def _plain_norm(x: Array, weight: Any, bias: Any, eps: float, centred: bool) -> Array:
    return _standardised(_widened(x), (-1,), eps, centred)[0] * weight + bias  # type: ignore[no-any-return]


@formula("channel_norm")
def _channel_norm(x: Array, weight: Any, bias: Any, groups: int, eps: float) -> tuple[Array, ...]:
    shape, axes = grouping(x.shape, groups)
    unit, *statistics = _standardised(ops.reshape(_widened(x), shape), axes, eps, True)
    weight, bias = (ops.reshape(each, (*shape[1:3], 1)) if is_array(each) else each for each in (weight, bias))
    kept = shape[:2] if groups else shape[1:2]
    return ops.reshape(unit * weight + bias, x.shape), *[ops.reshape(each, kept) for each in statistics]


def _stepwise(cell: Callable[..., Any], states: int) -> Callable[..., Any]:
    """Run a recurrent row's composition for one step in each turn of a loop."""

    def run(*args: Any) -> Any:
        def step(state: tuple[Array, ...], given: Array) -> Any:
            stacks = cell(given[None], *state, *rest[states:])
            results = tuple(y[0] for y in stacks) if type(stacks) is tuple else stacks[0]
            carried = results[:states] if type(results) is tuple else (results,)
            return carried, results

        dtype = looped_as(result_type(*filter(is_array, args)))
        inputs, *rest = (ops.cast(x, dtype) if is_array(x) else x for x in args)
        return scan(step, tuple(rest[:states]), inputs)[1]

    return run


WRITERS.update(
    embedding=lambda b, y, weight, indices: b.op("Gather", weight, b.cast(indices, int64)),
    softmax=lambda b, y, x, axis, log: b.op("LogSoftmax" if log else "Softmax", b.cast(x, y.dtype), axis=axis),
)
FORMULAS.update(
    rnn=_stepwise(recurrences.rnn, 1), lstm=_stepwise(recurrences.lstm, 2), gru=_stepwise(recurrences.gru, 1)
)
