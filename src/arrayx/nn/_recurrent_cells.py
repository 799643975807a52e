"""Single steps of the recurrent layers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx.nn import init
from arrayx.nn._module import Module, new_parameter
from arrayx.nn._recurrences import Recurrence, State, checked_state

if TYPE_CHECKING:
    from typing import ClassVar

    from arrayx._base.typing import Array, DeviceLike, DTypeLike
    from arrayx.nn._module import Shown
    from arrayx.nn._parameter import Parameter


class _Recurrent(Module):
    """What the cells and the layers share."""

    input_size: int
    hidden_size: int

    def reset_parameters(self) -> None:
        """Draw the parameters afresh, uniformly within one over the root of `hidden_size`."""
        bound = 1 / math.sqrt(self.hidden_size or math.inf)
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _check_input(self, input: Array, *ranks: int) -> None:
        if input.ndim not in ranks:
            raise error(ValueError, f"the input must have {' or '.join(map(str, ranks))} axes, not shape {input.shape}")
        if input.shape[-1] != self.input_size:
            raise error(RuntimeError, f"input_size is {self.input_size}, and the input has shape {input.shape}")


class RNNCellBase(_Recurrent):
    """The base of the cells. Each takes `(batch, input_size)` or `(input_size,)`. The state defaults to zeros."""

    _shown: ClassVar[Shown] = ("{input_size}, {hidden_size}", ("bias", True))

    bias_ih: Parameter | None
    bias_hh: Parameter | None

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        gates = num_chunks * hidden_size
        self.weight_ih = new_parameter((gates, input_size), device, dtype)
        self.weight_hh = new_parameter((gates, hidden_size), device, dtype)
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, new_parameter(gates, device, dtype) if bias else None)
        self.reset_parameters()

    def _step(self, mode: str, input: Array, hx: Any) -> State:
        self._check_input(input, 1, 2)
        is_batched = input.ndim == 2
        state = None
        if hx is not None:
            state = checked_state(hx, [(*input.shape[:-1], self.hidden_size)] * (1 + (mode == "LSTM")), ValueError)
            state = state if is_batched else tuple(part[None] for part in state)
        cell = Recurrence(mode, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        state = cell.step(cell.project(input if is_batched else input[None]), state)
        return state if is_batched else tuple(ops.squeeze(part, 0) for part in state)


class RNNCell(RNNCellBase):
    """One step of `RNN`: returns the next hidden state."""

    _shown = (*RNNCellBase._shown, ("nonlinearity", "tanh"))

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Array, hx: Array | None = None) -> Array:
        if self.nonlinearity not in ("tanh", "relu"):
            raise error(RuntimeError, f"nonlinearity must be 'tanh' or 'relu', not {shown(self.nonlinearity)}")
        return self._step(f"RNN_{self.nonlinearity.upper()}", input, hx)[0]


class LSTMCell(RNNCellBase):
    """One step of `LSTM`: returns the next `(hidden, cell)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Array, hx: tuple[Array, Array] | None = None) -> tuple[Array, Array]:
        hidden, cell = self._step("LSTM", input, hx)
        return hidden, cell


class GRUCell(RNNCellBase):
    """One step of `GRU`: returns the next hidden state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Array, hx: Array | None = None) -> Array:
        return self._step("GRU", input, hx)[0]
