"""What the optimisers that update each element by itself have in common."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from arrayx import ops
from arrayx._array import Array
from arrayx._base.errors import error, shown
from arrayx._base.loading import loaded
from arrayx._dispatch.aliases import linked
from arrayx._dispatch.levels import copy_of, detach
from arrayx._dtypes import HALVES, float16, float32
from arrayx._operands.conversion import adapt
from arrayx._operands.held_numbers import is_traced, number_in
from arrayx._standard.creation import zeros_like
from arrayx._transforms.tape import enable_grad
from arrayx.optim._optimizer import Group, Optimizer, Parameters
from arrayx.optim._precision import MASTER, master_of, working_dtype
from arrayx.optim._settings import as_number, require
from arrayx.optim._states import State, imported

if TYPE_CHECKING:
    from collections.abc import Callable

_LARGEST_FLOAT16 = 65504.0


def scalar(value: float) -> Array:
    """Return a number in the form that PyTorch keeps it in a state. It is read at each step, so it is on the CPU."""
    return ops.full((), value, dtype=float32, device="cpu")


def move_towards(average: Array, value: Array, decay: float) -> None:
    average += (value - average) * (1 - decay)


def average_square(average: Array, value: Array, decay: float) -> None:
    average *= decay
    average += value * (1 - decay) * value


def descent_gradient(settings: Group, x: Array, grad: Array) -> Array:
    """Apply `maximize` and weight decay, which shrinks `x` if it is decoupled. The result may be `grad` itself."""
    if settings["maximize"]:
        grad = -grad
    if not (decay := settings["weight_decay"]):
        return grad
    if (shrink := settings.get("shrink")) is not None:
        x *= shrink
        return grad
    return ops.multiply(x, decay) + grad


class ElementwiseOptimizer(Optimizer):
    """A subclass names its buffers, and states its rule on real, untracked arrays of at least float32 and one axis."""

    _numbers: ClassVar[tuple[str, ...]]  # the settings that are numbers, other than `betas`
    _others: ClassVar[tuple[str, ...]] = ("maximize",)  # the other settings that a step reads
    _scalars: ClassVar[tuple[str, ...]] = ("step",)  # the entries of a state that are not buffers
    _squares: ClassVar[tuple[str, ...]] = ()  # the buffers that hold squares, for which float16 lacks the range
    _uncalled_in_arrayx: ClassVar = {"_init_group": "step"}

    def __init__(self, params: Parameters, defaults: Group) -> None:
        for name in self._numbers:
            require(name == "dampening" or as_number(name, defaults[name]) >= 0, name, defaults[name], "at least 0")
        if "betas" in defaults:
            betas = defaults["betas"] = tuple(defaults["betas"])
            is_valid = len(betas) == 2 and all(0 <= as_number("betas", beta) < 1 for beta in betas)
            require(is_valid, "betas", betas, "two numbers in [0, 1)")
        if defaults.get("fused") and defaults["foreach"]:
            raise error(RuntimeError, "fused and foreach exclude each other; neither is needed")
        super().__init__(params, defaults)

    def _buffers(self, settings: Group) -> tuple[str, ...]:
        """Return the entries of a state that are shaped like the parameter, in the order that `_update` takes them."""
        raise NotImplementedError

    def _update(self, settings: Group, progress: Any, x: Array, grad: Array, /, *buffers: Array) -> None:
        """Update `x` and the buffers in place. `progress` comes from `_advance`."""
        raise NotImplementedError

    def _is_one_op(self) -> bool:
        """Return whether an eager `_update` is a row of its own. Otherwise it is arithmetic, which a GPU fuses."""
        return False

    def _advance(self, settings: Group, state: State) -> Any:
        """Move the scalars of a state on by a step, and return what `_update` needs of them: the step's factors."""
        if not isinstance(count := state.get("step"), Array):
            count = state["step"] = scalar(0 if count is None else as_number("step", count))
        done = number_in(count)
        ops.update(count, "add", 1)
        if done != settings["done"]:  # the parameters of a group are mostly at one step
            settings["done"], settings["factors"] = done, self._factors(settings, done + 1)
        return settings["factors"]

    def _factors(self, settings: Group, step: float) -> Any:
        """Return what `_update` needs that depends on the step's number."""
        return step

    def _new_buffer(self, settings: Group, x: Array) -> Array:
        return zeros_like(x, dtype=working_dtype(x))

    def _least_square(self, group: Group, state: State) -> Array | float:
        """Return what the rest of a state implies of a mean square that has underflowed."""
        return 0.0

    def _conform(self, group: Group, state: State, parameter: Array) -> None:
        """Give the buffers the device and the working dtype of their parameter."""
        names = [name for name in self._possible_buffers() if state.get(name) is not None]
        damaged = [name for name in names if name in self._squares and state[name].dtype is float16]
        for name in names:
            state[name] = adapt(state[name], working_dtype(parameter), parameter.device, None)
        for name in damaged:  # a step would divide by 0 or by infinity
            squares = ops.minimum(state[name], _LARGEST_FLOAT16)
            is_lost = (squares == 0) | (squares == _LARGEST_FLOAT16)
            state[name] = ops.where(is_lost, ops.maximum(squares, self._least_square(group, state)), squares)

    def _possible_buffers(self) -> tuple[str, ...]:
        return self._buffers(dict.fromkeys(self.defaults, True))

    def _settings(self, group: Group) -> Group:
        """Return a group's settings for one step. They are read one at a time, so that any may vary in a trace."""
        settings: Group = {"params": group["params"], "done": None}
        for name in self._numbers:
            settings[name] = as_number(name, group[name])
        for name in self._others:
            settings[name] = group[name]
        if settings.get("decoupled_weight_decay") and settings["weight_decay"]:
            settings["shrink"] = 1 - settings["lr"] * settings["weight_decay"]
        if "betas" in settings:
            first, second = settings["betas"]
            settings["betas"] = as_number("betas", first), as_number("betas", second)
        return settings

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. A `closure` is called first, and its result is returned."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        states = self.state
        for settings in [self._settings(group) for group in self.param_groups]:
            names = self._buffers(settings)
            for parameter in settings["params"]:
                if (grad := parameter.grad) is not None:
                    state = states[parameter] if names or parameter.dtype in HALVES else {}
                    self._step_one(settings, names, state, parameter, grad)
        return loss

    def _step_one(self, settings: Group, names: tuple[str, ...], state: State, parameter: Array, grad: Array) -> None:
        progress, x, rounded = self._advance(settings, state), detach(parameter), None
        if grad._tracker is not None:
            x, grad = linked(parameter, x), detach(grad)
        if x.dtype in HALVES:
            rounded, x, grad = x, master_of(state, x), ops.cast(grad, float32)
        elif MASTER in state:
            del state[MASTER]
        arrays, dtype, device = [x, grad], x.dtype, x.device
        for name in names:
            if (buffer := state.get(name)) is None:
                buffer = state[name] = self._new_buffer(settings, x)
            elif buffer.dtype is not dtype or buffer.device is not device:  # the model has been converted
                self._conform(settings, state, x)
                buffer = state[name]
            arrays.append(buffer)
        if dtype.kind == "c":
            arrays = list(map(ops.view_as_real, arrays))
        elif not x.ndim:  # an augmented assignment may rebind a 0-d array
            arrays = list(map(ops.expand_dims, arrays))
        if device._is_accelerator and not (is_traced(x) or self._is_one_op()):
            loaded("accelerator").update_in_one_launch(partial(self._update, settings, progress), arrays)
        else:
            self._update(settings, progress, *arrays)
        if rounded is not None:
            ops.assign(rounded, x)

    def _check_group(self, group: Group) -> None:
        if group["differentiable"]:
            raise error(
                NotImplementedError,
                "a step cannot be differentiable, as it writes to leaves; write the update with arrayx.grad instead",
            )
        self._settings(group)

    def _loaded_group(self, group: Group) -> Group:
        if missing := [key for key in self.defaults if key in (*self._numbers, "betas") and key not in group]:
            raise error(ValueError, f"a saved group lacks {missing}; is it from {type(self).__name__}?")
        # States from earlier releases of PyTorch lack some of the flags.
        return super()._loaded_group(group | {key: value for key, value in self.defaults.items() if key not in group})

    def _loaded_state(self, parameter: Array, saved: State) -> State:
        needed = self._buffers(dict.fromkeys(self.defaults, False))  # whatever the settings
        if saved and (missing := [key for key in (*self._scalars, *needed) if saved.get(key) is None]):
            raise error(ValueError, f"a saved state lacks {missing}; is it from {type(self).__name__}?")
        saved = imported(saved)
        for name in (*self._possible_buffers(), MASTER):
            buffer = saved.get(name)
            if buffer is not None and not isinstance(buffer, Array):
                raise error(TypeError, f"the saved {name} must be an array, not {shown(type(buffer))}")
            if buffer is not None and (buffer.shape, buffer.dtype.kind) != (parameter.shape, parameter.dtype.kind):
                given, wanted = (f"{x.dtype} of shape {x.shape}" for x in (buffer, parameter))
                raise error(ValueError, f"a saved {name} is {given}, and its parameter is {wanted}")
        scalars = {name: scalar(as_number(name, saved[name])) for name in self._scalars if name in saved}
        squares = {name: saved[name] for name in self._squares if saved.get(name) is not None}
        narrow = {name: copy_of(detach(x)) for name, x in squares.items() if x.dtype is float16}  # for `_conform`
        return super()._loaded_state(parameter, saved) | scalars | narrow

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:
            for parameter in group["params"]:
                self._conform(group, self.state.get(parameter, {}), parameter)
