"""Recurrent layers over whole sequences."""

from __future__ import annotations

import numbers
import warnings
from typing import TYPE_CHECKING, Any, ClassVar

from arrayx import ops
from arrayx._base.errors import error, shown
from arrayx._operands.arguments import as_int, require_choice
from arrayx.nn._module import new_parameter
from arrayx.nn._packing import reversal
from arrayx.nn._recurrences import GATES, Recurrence, State, checked_state
from arrayx.nn._recurrent_cells import _Recurrent
from arrayx.nn.functional._dropout import dropout as drop
from arrayx.nn.utils.rnn import PackedSequence

if TYPE_CHECKING:
    from collections.abc import Callable

    from arrayx._base.typing import Array, DeviceLike, DTypeLike


class RNNBase(_Recurrent):
    """The base of `RNN`, `LSTM` and `GRU`.

    The input is `(steps, batch, input_size)`, with `batch_first` `(batch, steps, input_size)`, one sequence of
    `(steps, input_size)`, or a `PackedSequence`. A state is `(num_layers * directions, batch, hidden_size)`, without
    `batch` for one sequence, and defaults to zeros. `dropout` acts between layers.
    """

    _shown = (
        "{input_size}, {hidden_size}", ("proj_size", 0), ("num_layers", 1), ("bias", True), ("batch_first", False),
        ("dropout", 0), ("bidirectional", False),
    )  # fmt: skip

    _uncalled_in_arrayx: ClassVar = {"permute_hidden": "forward"}

    mode: str
    num_layers: int
    bias: bool
    batch_first: bool
    dropout: float
    bidirectional: bool
    proj_size: int

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        require_choice("mode", mode, tuple(GATES))
        for name, size in ("input_size", input_size), ("hidden_size", hidden_size), ("num_layers", num_layers):
            if as_int(size) < 1:
                raise error(ValueError, f"{name} must be at least 1, not {size}")
        for name, flag in ("bias", bias), ("batch_first", batch_first):
            if not isinstance(flag, bool):
                raise error(TypeError, f"{name} must be True or False, not {shown(flag)}")
        if isinstance(dropout, bool) or not isinstance(dropout, numbers.Real) or not 0 <= float(dropout) <= 1:
            raise error(ValueError, f"dropout must be a probability from 0 to 1, not {shown(dropout)}")
        if proj_size and mode != "LSTM":
            raise error(ValueError, f"only an LSTM has a projection, so proj_size must be 0, not {proj_size}")
        if not 0 <= proj_size < hidden_size:
            raise error(ValueError, f"proj_size must be from 0 to hidden_size - 1 = {hidden_size - 1}, not {proj_size}")
        if dropout and num_layers == 1:
            warnings.warn(f"dropout={dropout} acts between layers, so it does nothing with num_layers=1", stacklevel=3)
        self.mode, self.input_size, self.hidden_size, self.num_layers = mode, input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout = bias, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        self._add_parameters(device, dtype)
        self.reset_parameters()

    def _add_parameters(self, device: DeviceLike | None, dtype: DTypeLike | None) -> None:
        gates, width = GATES[self.mode] * self.hidden_size, self.proj_size or self.hidden_size
        suffixes = ("", "_reverse") if self.bidirectional else ("",)
        self._roles: list[dict[str, str]] = []  # for each layer and direction, the name of each field of `Recurrence`
        for layer in range(self.num_layers):
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (gates, len(suffixes) * width if layer else self.input_size),
                "weight_hh": (gates, width),
            }
            if self.bias:
                shapes.update(bias_ih=(gates,), bias_hh=(gates,))
            if self.proj_size:
                shapes.update(weight_hr=(width, self.hidden_size))
            for suffix in suffixes:
                self._roles.append({role: f"{role}_l{layer}{suffix}" for role in shapes})
                for role, name in self._roles[-1].items():
                    self.register_parameter(name, new_parameter(shapes[role], device, dtype))

    @property
    def all_weights(self) -> list[list[Array]]:
        """The parameters, in a list for each layer and direction."""
        return [[getattr(self, name) for name in names.values()] for names in self._roles]

    def flatten_parameters(self) -> None:
        """Do nothing: the layer is as fast wherever its parameters lie."""

    def _initial(self, hx: Any, *batch: int) -> State | None:
        if hx is None:
            return None
        widths = (self.proj_size or self.hidden_size, self.hidden_size)[: 1 + (self.mode == "LSTM")]
        return checked_state(hx, [(len(self._roles), *batch, width) for width in widths])

    def _through_layers(
        self,
        x: Array,
        initial: State | None,
        run: Callable[..., tuple[Array, State]],
        reverse: Callable[[Array], Array],
    ) -> tuple[Array, State]:
        finals: list[State] = []

        def sweep(x: Array) -> Array:
            index = len(finals)
            cell = Recurrence(self.mode, **{role: getattr(self, name) for role, name in self._roles[index].items()})
            outputs, final = run(cell, cell.project(x), initial and tuple(part[index] for part in initial))
            finals.append(final)
            return outputs

        for layer in range(self.num_layers):
            if layer:
                x = drop(x, self.dropout, self.training)
            x = ops.concat((sweep(x), reverse(sweep(reverse(x)))), axis=-1) if self.bidirectional else sweep(x)
        return x, tuple(map(ops.stack, zip(*finals, strict=True)))

    def _on_array(self, input: Array, hx: Any) -> tuple[Array, State]:
        self._check_input(input, 2, 3)
        is_batched = input.ndim == 3
        x = input[:, None] if not is_batched else ops.permute_dims(input, (1, 0, 2)) if self.batch_first else input
        if not len(x):
            raise error(RuntimeError, f"a sequence needs at least one step, and the input has shape {input.shape}")
        initial = self._initial(hx, x.shape[1]) if is_batched else self._initial(hx)
        if initial and not is_batched:
            initial = tuple(part[:, None] for part in initial)
        x, final = self._through_layers(x, initial, Recurrence.run, lambda x: ops.flip(x, axis=0))
        if not is_batched:
            return x[:, 0], tuple(part[:, 0] for part in final)
        return ops.permute_dims(x, (1, 0, 2)) if self.batch_first else x, final

    def _on_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, State]:
        data, batch_sizes, order, inverse = input
        if data.ndim != 2 or len(data) != sum(sizes := batch_sizes.tolist()):
            raise error(RuntimeError, f"packed data must have one row for each step of a sequence, not {data.shape}")
        self._check_input(data, 2)
        initial = self._initial(hx, sizes[0])
        if initial and order is not None:
            initial = tuple(ops.gather(part, (order,), 1) for part in initial)
        backwards = (reversal(batch_sizes, data.device),) if self.bidirectional else ()
        data, final = self._through_layers(
            data,
            initial,
            lambda cell, x, state: cell.run_packed(x, state, sizes),
            lambda x: ops.gather(x, backwards, 0),
        )
        if inverse is not None:
            final = tuple(ops.gather(part, (inverse,), 1) for part in final)
        return PackedSequence(data, batch_sizes, order, inverse), final

    def forward(self, input: Array | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """Return the last layer's hidden state at each step, in the form of the input, and the final state."""
        output, final = self._on_packed(input, hx) if isinstance(input, PackedSequence) else self._on_array(input, hx)
        return output, final if self.mode == "LSTM" else final[0]


class RNN(RNNBase):
    """Layers of `hidden = f(x @ weight_ih.T + bias_ih + hidden @ weight_hh.T + bias_hh)`, where `f` is tanh or relu."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        proj_size: int = 0,
    ) -> None:
        require_choice("nonlinearity", nonlinearity, ("tanh", "relu"))
        options = num_layers, bias, batch_first, dropout, bidirectional, proj_size, device, dtype
        super().__init__(f"RNN_{nonlinearity.upper()}", input_size, hidden_size, *options)
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Layers of long short-term memory, whose state is `(hidden, cell)`. `proj_size` narrows the hidden state.

    >>> output, (hidden, cell) = arrayx.nn.LSTM(3, 8, num_layers=2)(arrayx.ones((5, 4, 3)))
    >>> output.shape, hidden.shape
    ((5, 4, 8), (2, 4, 8))
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional, proj_size, device, dtype
        super().__init__("LSTM", input_size, hidden_size, *options)


class GRU(RNNBase):
    """Layers of gated recurrent units. The reset gate scales the hidden state's product, with its bias."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        proj_size: int = 0,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional, proj_size, device, dtype
        super().__init__("GRU", input_size, hidden_size, *options)
