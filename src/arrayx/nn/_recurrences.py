"""One direction of one recurrent layer, over time-major steps. A state is `(hidden,)`, or `(hidden, cell)`."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx import ops
from arrayx._base.errors import error
from arrayx._operands.conversion import is_array

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx._base.typing import Array

State = tuple["Array", ...]
GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


def checked_state(hx: Any, shapes: Sequence[tuple[int, ...]], bad_rank: type[Exception] = RuntimeError) -> State:
    """Return what a caller gave for `hx` as a state. `bad_rank` is raised for axes that no input could need."""
    parts = (hx,) if len(shapes) == 1 else hx
    if not (isinstance(parts, tuple | list) and len(parts) == len(shapes) and all(map(is_array, parts))):
        wanted = "one array" if len(shapes) == 1 else "a pair of arrays, (hidden, cell)"
        raise error(TypeError, f"hx must be {wanted}, and this {type(hx).__name__} is not")
    for name, part, shape in zip(("hidden", "cell"), parts, shapes, strict=False):
        if part.shape != shape:
            kind = RuntimeError if part.ndim in (1, 2) else bad_rank
            raise error(kind, f"for this input the {name} state must have shape {shape}, not {part.shape}")
    return tuple(parts)


class Recurrence(NamedTuple):
    mode: str
    weight_ih: Array
    weight_hh: Array
    bias_ih: Array | None = None
    bias_hh: Array | None = None
    weight_hr: Array | None = None

    def project(self, x: Array) -> Array:
        """Return the inputs' share of the gates, with each bias that no gate multiplies."""
        bias: Any = 0 if self.bias_ih is None else self.bias_ih
        if self.bias_hh is not None and self.mode != "GRU":
            bias = ops.add(bias, self.bias_hh)
        return ops.linear(x, self.weight_ih, bias)

    def _at_rest(self, projected: Array) -> State:
        gates, width = self.weight_hh.shape
        widths = (width, gates // 4) if self.mode == "LSTM" else (width,)
        return tuple(
            ops.zeros((projected.shape[-2], n), dtype=projected.dtype, device=projected.device) for n in widths
        )

    def run(self, projected: Array, state: State | None) -> tuple[Array, State]:
        """Return the hidden state after each step of `(steps, batch, gates)`, and the whole state after the last."""
        state = state or self._at_rest(projected)
        if self.weight_hr is not None:
            steps = []
            for given in projected:
                state = self.step(given, state)
                steps.append(state[0])
            return ops.stack(steps), state
        if self.mode == "LSTM":
            outputs, cells, _ = ops.lstm(projected, state[0], state[1], self.weight_hh)
            return outputs, (outputs[-1], cells[-1])
        if self.mode == "GRU":
            outputs, _ = ops.gru(projected, state[0], self.weight_hh, 0 if self.bias_hh is None else self.bias_hh)
        else:
            outputs = ops.rnn(projected, state[0], self.weight_hh, self.mode == "RNN_RELU")
        return outputs, (outputs[-1],)

    def step(self, projected: Array, state: State | None) -> State:
        """Return the state after one step, of `(batch, gates)`."""
        if self.weight_hr is None:
            return self.run(projected[None], state)[1]
        state = state or self._at_rest(projected)
        total = ops.add(projected, ops.linear(state[0], self.weight_hh, 0))
        n, gates = state[1].shape[1], ops.sigmoid(total)  # a quarter is wasted, which costs less than two more ops
        admitted = ops.multiply(gates[:, :n], ops.tanh(total[:, 2 * n : 3 * n]))
        cell = ops.multiply_add(gates[:, n : 2 * n], state[1], admitted)
        return ops.linear(ops.multiply(gates[:, 3 * n :], ops.tanh(cell)), self.weight_hr, 0), cell

    def run_packed(self, projected: Array, state: State | None, batch_sizes: list[int]) -> tuple[Array, State]:
        """Do as `run` on packed rows, one stretch of steps with the same batch size at a time."""
        pieces, start = [], 0
        stretches = [(batch, len(list(steps))) for batch, steps in itertools.groupby(batch_sizes)]
        ended: list[State] = []
        for (batch, steps), (going_on, _) in itertools.pairwise([*stretches, (0, 0)]):
            rows, start = projected[start : start + steps * batch], start + steps * batch
            outputs, state = self.run(ops.reshape(rows, (steps, batch, -1)), state)
            pieces.append(ops.reshape(outputs, (steps * batch, -1)))
            ended.append(tuple(part[going_on:] for part in state))
            state = tuple(part[:going_on] for part in state)
        return ops.concat(pieces), tuple(map(ops.concat, zip(*reversed(ended), strict=True)))
