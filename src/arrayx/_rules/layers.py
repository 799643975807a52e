"""Rules of the layers. A fused row states at most its transpose, and leaves forward mode to its composition."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dtypes import computed_as
from arrayx._rules import compositions, recurrences
from arrayx._rules.linear import Scatter, as_rows, linear_rule, product_for
from arrayx._rules.rule import RESULT, Derivative, Form, as_dtype_of, conj, form_of, total, zeros_for
from arrayx._rules.zeros import marked_sum
from arrayx._standard.indexing import take_along_axis

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from arrayx._base.typing import Array

    _Parts = Sequence[Array | None]


def _fused(name: str, needs: dict[int, tuple[int, ...]], transpose: Callable[..., Sequence[Any]]) -> Derivative:
    return Derivative(name, needs, lambda *_: NotImplemented, transpose)


def _linear(
    g: Array, wanted: Sequence[Any], y: Form, x: Array, weight: Array, bias: Any, is_rooted: bool = False
) -> _Parts:
    rows = g if g.ndim == 2 else as_rows(g)
    to_x = product_for(wanted, 0, rows, conj(weight), 0, is_rooted) if wanted[0] else None
    return (
        to_x if to_x is None or g.ndim == 2 else ops.reshape(to_x, x.shape),
        product_for(wanted, 1, rows.mT, conj(x if g.ndim == 2 else as_rows(x)), 0, is_rooted) if wanted[1] else None,
        (marked_sum(rows, 0, False) if wanted[2].is_steep else ops.sum(rows, axis=0)) if wanted[2] else None,
    )


def _quantized_linear(
    g: Array, wanted: Sequence[Any], y: Form, x: Form, weight: Array, bias: Any, format: str
) -> _Parts:
    """The rounding of an input counts as no change."""
    values = ops.dequantize(weight, format) if wanted[0] else weight
    return _linear(g, (wanted[0], None, wanted[2]), y, x, values, bias)  # type: ignore[arg-type]


def _correlate(g: Array, wanted: Sequence[object], y: Form, x: Array, weights: Array) -> _Parts:
    to_x = None
    if wanted[0]:
        margin = zeros_for(Form((weights.shape[0] - 1,), g.dtype, g.device))
        to_x = ops.correlate(ops.concat((margin, g, margin)), conj(ops.flip(weights)))
    return to_x, ops.correlate(conj(x), g) if wanted[1] else None


def _channel_norm(
    g: _Parts, wanted: object, y: None, x: Array, weight: Any, bias: Any, groups: int, eps: float
) -> _Parts:
    to_x, *rest = (None,) if g[0] is None else ops.channel_norm_backward(g[0], x, weight, groups, eps)
    shape, axes = compositions.grouping(x.shape, groups)
    count = max(math.prod(shape[i] for i in axes), 1)
    for power, change in enumerate(g[1:]):  # of the mean, and of the variance
        if change is not None:
            grouped = ops.reshape(as_dtype_of(x, change.dtype), shape)
            slope = 2 * (grouped - ops.mean(grouped, axis=axes, keepdims=True)) if power else 1
            spread = ops.broadcast_to(change[..., None, None] * slope / count, shape)
            to_x = total(to_x, ops.reshape(spread, x.shape))
    return to_x, *rest


def _attention(
    g: Array, wanted: Sequence[object], y: Form, query: Array, key: Array, value: Array, *options: Any
) -> _Parts:
    parts = ops.attention_backward(g, query, key, value, *options)
    if not wanted[3]:
        return parts
    dtype = computed_as(g.dtype)
    g, query, key, value, mask = (as_dtype_of(x, dtype) for x in (g, query, key, value, options[0]))
    weights = compositions.attention_weights(query, key, mask, *options[1:])
    return *parts, compositions.score_cotangents(g, weights, value)


def _zeros_unless(g: Array | None, like: Array) -> Array:
    return zeros_for(form_of(like)) if g is None else g


def _states_before(first: Array, states: Array) -> Array:
    return ops.concat((first[None], states[:-1])) if states.shape[0] else states


def _rnn(
    g: Array, wanted: Sequence[object], y: Array, inputs: Form, hidden: Array, weight: Array, rectified: bool
) -> _Parts:
    parts = ops.rnn_backward(g, y, weight, rectified)
    return *parts, as_rows(parts[0]).mT @ as_rows(_states_before(hidden, y)) if wanted[2] else None


def _lstm(
    g: _Parts, wanted: Sequence[object], y: Any, inputs: Form, hidden: Array, cell: Array, weight: Array
) -> _Parts:
    states, cells, gates = y
    args = _zeros_unless(g[0], states), _zeros_unless(g[1], cells), gates, cells, cell, weight
    parts = ops.lstm_backward(*args) if g[2] is None else recurrences.lstm_backward(*args, g[2])
    return *parts, as_rows(parts[0]).mT @ as_rows(_states_before(hidden, states)) if wanted[3] else None


def _gru(g: _Parts, wanted: Sequence[object], y: Any, inputs: Form, hidden: Array, weight: Array, bias: Any) -> _Parts:
    states, gates = y
    before = _states_before(hidden, states)
    args = _zeros_unless(g[0], states), gates, before, weight
    to_inputs, to_hidden, changes = ops.gru_backward(*args) if g[1] is None else recurrences.gru_backward(*args, g[1])
    return to_inputs, to_hidden, *_linear(changes, (None, *wanted[2:]), form_of(changes), before, weight, bias)[1:]


def _over_space(bias: Array | None, y: Array) -> Array | None:
    return None if bias is None else ops.reshape(bias, (len(bias), *[1] * (y.ndim - 2)))


def _convolution(name: str, other: str) -> Derivative:
    """Return the rule of `convolve` or of its transpose, given the other's name."""

    def forward(tangents: _Parts, y: Array, x: Array, weight: Array, bias: Any, *options: Any) -> Array | None:
        row, (t_x, t_weight, t_bias) = getattr(ops, name), tangents[:3]
        return total(
            None if t_x is None else row(t_x, weight, 0, *options),
            None if t_weight is None else row(x, t_weight, 0, *options),
            _over_space(t_bias, y),
        )

    def transpose(g: Array, wanted: Sequence[object], y: Form, x: Array, weight: Array, *options: Any) -> _Parts:
        windows = options[2:]
        wide, narrow = (x, g) if name == "convolve" else (g, x)
        return (
            getattr(ops, other)(g, weight, 0, x.shape[2:], *windows) if wanted[0] else None,
            ops.convolve_weights(wide, narrow, weight.shape[2:], *windows) if wanted[1] else None,
            ops.sum(g, axis=(0, *range(2, g.ndim))) if wanted[2] else None,
        )

    return Derivative(name, {0: (2,), 1: (1,), 2: ()}, forward, transpose)


def _weights_forward(tangents: _Parts, y: Array, x: Array, g: Array, *options: Any) -> Array | None:
    t_x, t_g = tangents[:2]
    return total(
        None if t_x is None else ops.convolve_weights(t_x, g, *options),
        None if t_g is None else ops.convolve_weights(x, t_g, *options),
    )


def _weights_transpose(weight: Array, wanted: Sequence[object], y: Form, x: Array, g: Array, *options: Any) -> _Parts:
    return (
        ops.convolve_transposed(g, weight, 0, x.shape[2:], *options[1:]) if wanted[0] else None,
        ops.convolve(x, weight, 0, g.shape[2:], *options[1:]) if wanted[1] else None,
    )


def _at_places(images: Array, places: Array) -> Array:
    def flat(x: Array) -> Array:
        return ops.reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))

    return ops.reshape(take_along_axis(flat(images), flat(places)), places.shape)


RULES = [
    _fused("correlate", {0: (2,), 1: (1,)}, _correlate),
    _fused("linear", {0: (2,), 1: (1,), 2: ()}, _linear),
    _fused("quantized_linear", {0: (2,), 2: ()}, _quantized_linear),
    _fused("embedding", {0: (2,)}, lambda g, wanted, y, weight, indices: (Scatter((indices,), 0, g),)),
    _fused("softmax", {0: (RESULT,)}, lambda g, wanted, y, x, *options: (ops.softmax_backward(g, y, *options),)),
    _fused("cross_entropy", {0: (1, 2)}, lambda g, wanted, y, *args: (ops.cross_entropy_backward(g, *args),)),
    _fused(
        "layer_norm",
        dict.fromkeys(range(3), (1, 2)),
        lambda g, wanted, y, x, weight, bias, *options: ops.layer_norm_backward(g, x, weight, *options),
    ),
    _fused("channel_norm", dict.fromkeys(range(3), (1, 2)), _channel_norm),
    _fused("attention", dict.fromkeys(range(4), (1, 2, 3, 4)), _attention),
    _fused("rnn", dict.fromkeys(range(3), (RESULT, 2, 3)), _rnn),
    _fused("lstm", dict.fromkeys(range(4), (RESULT, 2, 3, 4)), _lstm),
    _fused("gru", dict.fromkeys(range(4), (RESULT, 2, 3)), _gru),
    _convolution("convolve", "convolve_transposed"),
    _convolution("convolve_transposed", "convolve"),
    Derivative("convolve_weights", {0: (2,), 1: (1,)}, _weights_forward, _weights_transpose),
    Derivative(
        "max_pool",
        {0: (RESULT,)},
        lambda tangents, y, *_: (_at_places(tangents[0], y[1]), None),
        lambda g, wanted, y, x, *_: (ops.unpool(g[0], y[1], x.shape[2:]),),
    ),
    linear_rule("unpool", lambda g, x, places, size: _at_places(g, places), needs=(2,)),
    linear_rule("sum_pool", lambda g, x, size, *windows: ops.sum_unpool(g, x.shape[2:], *windows)),
    linear_rule("sum_unpool", lambda g, x, size, *windows: ops.sum_pool(g, x.shape[2:], *windows)),
]
