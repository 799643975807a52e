"""The recurrent rows and their backward passes, as loops over the steps. See `compositions.py`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops

if TYPE_CHECKING:
    from arrayx._base.typing import Array

_Arrays = tuple["Array", ...]


def _parts(x: Array, count: int) -> list[Array]:
    width = x.shape[-1] // count
    return [x[..., i * width : (i + 1) * width] for i in range(count)]


def _over_time(steps: list[_Arrays], like: Array, *widths: int) -> _Arrays:
    """Stack each of the results of some steps. With no steps, their last axes are so many times that of `like`."""
    if steps:
        return tuple(map(ops.stack, zip(*steps, strict=True)))
    return tuple(ops.zeros((0, len(like), n * like.shape[1]), dtype=like.dtype, device=like.device) for n in widths)


def rnn(inputs: Array, hidden: Array, weight: Array, rectified: bool) -> Array:
    steps: list[_Arrays] = []
    for given in inputs:
        hidden = (ops.relu if rectified else ops.tanh)(given + hidden @ weight.mT)
        steps.append((hidden,))
    return _over_time(steps, hidden, 1)[0]


def rnn_backward(g: Array, states: Array, weight: Array, rectified: bool) -> _Arrays:
    to_hidden = ops.zeros(states.shape[1:], dtype=states.dtype, device=states.device)
    steps: list[_Arrays] = []
    for t in reversed(range(len(states))):
        total = to_hidden + g[t]
        change = ops.where_positive(total, states[t]) if rectified else total * (1 - ops.square(states[t]))
        to_hidden = change @ weight
        steps.append((change,))
    return *_over_time(steps[::-1], to_hidden, 1), to_hidden


def lstm(inputs: Array, hidden: Array, cell: Array, weight: Array) -> _Arrays:
    steps: list[_Arrays] = []
    for given in inputs:
        admit, keep, fresh, emit = _parts(given + hidden @ weight.mT, 4)
        admit, keep, fresh, emit = ops.sigmoid(admit), ops.sigmoid(keep), ops.tanh(fresh), ops.sigmoid(emit)
        cell = keep * cell + admit * fresh
        hidden = emit * ops.tanh(cell)
        steps.append((hidden, cell, ops.concat((admit, keep, fresh, emit), axis=1)))
    return _over_time(steps, hidden, 1, 1, 4)


def lstm_backward(
    g_hidden: Array, g_cells: Array, gates: Array, cells: Array, first: Array, weight: Array, g_gates: Any = None
) -> _Arrays:
    """Only a second derivative gives the gates a cotangent of their own."""
    to_hidden = to_cell = ops.zeros(first.shape, dtype=first.dtype, device=first.device)
    steps: list[_Arrays] = []
    for t in reversed(range(len(gates))):
        admit, keep, fresh, emit = _parts(gates[t], 4)
        squashed, to_hidden = ops.tanh(cells[t]), to_hidden + g_hidden[t]
        to_cell = to_cell + g_cells[t] + to_hidden * emit * (1 - squashed * squashed)
        old = cells[t - 1] if t else first
        change = ops.concat((to_cell * fresh, to_cell * old, to_cell * admit, to_hidden * squashed), axis=1)
        slopes = ops.concat((admit * (1 - admit), keep * (1 - keep), 1 - fresh * fresh, emit * (1 - emit)), axis=1)
        change = (change if g_gates is None else change + g_gates[t]) * slopes
        to_hidden, to_cell = change @ weight, to_cell * keep
        steps.append((change,))
    return *_over_time(steps[::-1], first, 4), to_hidden, to_cell


def gru(inputs: Array, hidden: Array, weight: Array, bias: Any) -> _Arrays:
    steps: list[_Arrays] = []
    for given in inputs:
        own, (reset, keep, recalled) = _parts(given, 3), _parts(hidden @ weight.mT + bias, 3)
        reset, keep = ops.sigmoid(own[0] + reset), ops.sigmoid(own[1] + keep)
        fresh = ops.tanh(own[2] + reset * recalled)
        hidden = fresh + keep * (hidden - fresh)
        steps.append((hidden, ops.concat((reset, keep, recalled, fresh), axis=1)))
    return _over_time(steps, hidden, 1, 4)


def gru_backward(g: Array, gates: Array, before: Array, weight: Array, g_gates: Any = None) -> _Arrays:
    """Only a second derivative gives the gates a cotangent of their own."""
    to_hidden = ops.zeros(before.shape[1:], dtype=before.dtype, device=before.device)
    steps: list[_Arrays] = []
    for t in reversed(range(len(gates))):
        reset, keep, recalled, fresh = _parts(gates[t], 4)
        own: Any = (0, 0, 0, 0) if g_gates is None else _parts(g_gates[t], 4)
        to_hidden = to_hidden + g[t]
        to_fresh = (to_hidden * (1 - keep) + own[3]) * (1 - fresh * fresh)
        to_reset = (to_fresh * recalled + own[0]) * (reset * (1 - reset))
        to_keep = (to_hidden * (before[t] - fresh) + own[1]) * (keep * (1 - keep))
        change = ops.concat((to_reset, to_keep, to_fresh * reset + own[2]), axis=1)
        to_hidden = to_hidden * keep + change @ weight
        steps.append((ops.concat((to_reset, to_keep, to_fresh), axis=1), change))
    to_inputs, changes = _over_time(steps[::-1], to_hidden, 3, 3)
    return to_inputs, to_hidden, changes
