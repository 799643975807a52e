"""RNN, GRU and LSTM. Their usual forms run as the rows that `nn`'s layers use, and the others a step at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import numpy as np
from arrayx import ops
from arrayx.nn import functional as F
from arrayx.onnx._indexing import reversed_within
from arrayx.onnx._operators import OPERATORS, chosen, operator

if TYPE_CHECKING:
    from collections.abc import Callable

_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_WITH_SETTINGS = {
    "LeakyRelu": ["alpha"],
    "ThresholdedRelu": ["alpha"],
    "Elu": ["alpha"],
    "HardSigmoid": ["alpha", "beta"],
}
_ACTIVATIONS = {name.lower(): name for name in ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus", *_WITH_SETTINGS)}


class _Pass(NamedTuple):
    """One direction. The inputs are already projected, with their own bias."""

    inputs: Any
    weight: Any
    bias: Any
    states: list[Any]
    activations: list[Callable[[Any], Any]]
    is_usual: bool
    direction: int

    def stepped(self, step: Callable[..., list[Any]]) -> list[Any]:
        turns = [self.states]
        for x in self.inputs:
            turns.append(step(x, *turns[-1]))
        return [ops.stack(each) for each in zip(*turns[1:], strict=True)]


def _activation(name: str, settings: dict[str, list[float]], clip: float | None) -> Callable[[Any], Any]:
    name = chosen("an activation", name.lower(), _ACTIVATIONS)
    options = {key: settings[key].pop(0) for key in _WITH_SETTINGS.get(name, ()) if settings[key]}
    return lambda x: OPERATORS[name].function(x if clip is None else np.clip(x, -clip, clip), **options)


def _recur(
    run: Callable[[_Pass], list[Any]], usual: list[str], x: Any, w: Any, r: Any, b: Any, lengths: Any,
    initial: list[Any], *, activation_alpha: Any = (), activation_beta: Any = (), activations: Any = None,
    clip: float | None = None, direction: str = "forward", hidden_size: int = 0, layout: int = 0,
) -> tuple[Any, ...]:  # fmt: skip
    """`run` gives each state at every step. Steps beyond a sequence's length are computed, and then left out."""
    if layout:
        x, *initial = (None if each is None else np.swapaxes(each, 0, 1) for each in (x, *initial))
    (steps, batch, _), gates, settings = x.shape, r.shape[1], {"alpha": [*activation_alpha], "beta": [*activation_beta]}
    ends = np.full(batch, steps) if lengths is None else np.asarray(lengths, "int64")
    sequences, lasts = [], []
    for i, is_backward in enumerate(chosen("direction", direction, _DIRECTIONS)):
        names = (activations or usual * 2)[i * len(usual) :][: len(usual)]
        biases = np.zeros(2 * gates, x.dtype) if b is None else b[i]
        inputs = F.linear(reversed_within(x, ends) if is_backward else x, w[i], biases[:gates])
        starts = [np.zeros((batch, r.shape[2]), x.dtype) if each is None else each[i] for each in initial]
        functions = [_activation(name, settings, clip) for name in names]
        states = run(_Pass(inputs, r[i], biases[gates:], starts, functions, names == usual and clip is None, i))
        lasts.append([ops.where(ends[:, None] > 0, each[ends - 1, np.arange(batch)], 0) for each in states])
        y = reversed_within(states[0], ends) if is_backward else states[0]
        sequences.append(y if lengths is None else ops.where((np.arange(steps)[:, None] < ends)[..., None], y, 0))
    y = ops.stack(sequences, axis=1)
    return y.transpose(2, 0, 1, 3) if layout else y, *[
        ops.stack(each, axis=layout) for each in zip(*lasts, strict=True)
    ]


def _reordered(x: Any, order: tuple[int, ...], axis: int) -> Any:
    """Put the gates in PyTorch's order."""
    gates = np.split(x, len(order), axis)
    return ops.concat([gates[place] for place in order], axis=axis)


@operator("RNN")
def _rnn(x: Any, w: Any, r: Any, b: Any = None, lengths: Any = None, hidden: Any = None, **options: Any) -> Any:
    def run(p: _Pass) -> list[Any]:
        if p.is_usual:
            return [ops.rnn(p.inputs + p.bias, p.states[0], p.weight, False)]
        return p.stepped(lambda x, h: [p.activations[0](x + F.linear(h, p.weight, p.bias))])

    return _recur(run, ["Tanh"], x, w, r, b, lengths, [hidden], **options)


@operator("GRU")
def _gru(
    x: Any, w: Any, r: Any, b: Any = None, lengths: Any = None, hidden: Any = None, *, linear_before_reset: int = 0,
    **options: Any,
) -> Any:  # fmt: skip
    def run(p: _Pass) -> list[Any]:
        def step(x: Any, h: Any) -> list[Any]:
            n = h.shape[1]
            update, reset = np.split(p.activations[0](x[:, :-n] + F.linear(h, p.weight[:-n], p.bias[:-n])), 2, 1)
            past = F.linear(h if linear_before_reset else reset * h, p.weight[-n:], p.bias[-n:])
            return [
                (1 - update) * p.activations[1](x[:, -n:] + (reset * past if linear_before_reset else past))
                + update * h
            ]

        if not (p.is_usual and linear_before_reset):
            return p.stepped(step)
        inputs, weight, bias = (_reordered(*each) for each in zip(p[:3], [(1, 0, 2)] * 3, (-1, 0, 0), strict=True))
        return [ops.gru(inputs, p.states[0], weight, bias)[0]]

    return _recur(run, ["Sigmoid", "Tanh"], x, w, r, b, lengths, [hidden], **options)


@operator("LSTM")
def _lstm(
    x: Any, w: Any, r: Any, b: Any = None, lengths: Any = None, hidden: Any = None, cell: Any = None,
    peeps: Any = None, *, input_forget: int = 0, **options: Any,
) -> Any:  # fmt: skip
    def run(p: _Pass) -> list[Any]:
        def step(x: Any, h: Any, c: Any) -> list[Any]:
            gate, squash, last = p.activations
            entry, exit, forget, new = np.split(x + F.linear(h, p.weight, p.bias), 4, 1)
            seen = (0, 0, 0) if peeps is None else np.split(peeps[p.direction], 3)
            entry = gate(entry + seen[0] * c)
            c = (1 - entry if input_forget else gate(forget + seen[2] * c)) * c + entry * squash(new)
            return [gate(exit + seen[1] * c) * last(c), c]

        if not p.is_usual or peeps is not None or input_forget:
            return p.stepped(step)
        inputs, weight = _reordered(p.inputs + p.bias, (0, 2, 3, 1), -1), _reordered(p.weight, (0, 2, 3, 1), 0)
        return list(ops.lstm(inputs, p.states[0], p.states[1], weight)[:2])

    return _recur(run, ["Sigmoid", "Tanh", "Tanh"], x, w, r, b, lengths, [hidden, cell], **options)
