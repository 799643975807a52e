"""Optimisers that divide by the size of past gradients, with no correction of bias."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arrayx import ops
from arrayx._dispatch.levels import detach
from arrayx._standard.creation import full_like
from arrayx.optim._elementwise import ElementwiseOptimizer, average_square, descent_gradient, move_towards, scalar
from arrayx.optim._precision import working_dtype
from arrayx.optim._settings import require

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx.optim._optimizer import Group, Parameters
    from arrayx.optim._states import State


class RMSprop(ElementwiseOptimizer):
    """Divide each gradient by a running root mean square, or if `centered` by a running standard deviation."""

    __module__ = "arrayx.optim"
    _numbers = ("lr", "momentum", "alpha", "eps", "weight_decay")
    _others = ("maximize", "centered")
    _squares = ("square_avg",)

    def __init__(
        self, params: Parameters, lr: float | Array = 1e-2, alpha: float = 0.99, eps: float = 1e-8,
        weight_decay: float = 0, momentum: float = 0, centered: bool = False, capturable: bool = False,
        foreach: bool | None = None, maximize: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        defaults = {
            "lr": lr, "momentum": momentum, "alpha": alpha, "eps": eps, "centered": centered,
            "weight_decay": weight_decay, "capturable": capturable, "foreach": foreach, "maximize": maximize,
            "differentiable": differentiable,
        }  # fmt: skip
        super().__init__(params, defaults)

    def _buffers(self, settings: Group) -> tuple[str, ...]:
        names = ("square_avg", "momentum_buffer") if settings["momentum"] > 0 else ("square_avg",)
        return (*names, "grad_avg") if settings["centered"] else names

    def _least_square(self, group: Group, state: State) -> Array | float:
        return (
            0.0 if state.get("grad_avg") is None else ops.square(state["grad_avg"]) * 2
        )  # so the variance is positive

    def _update(self, settings: Group, step: float, x: Array, grad: Array, /, *buffers: Array) -> None:
        grad, spread = descent_gradient(settings, x, grad), buffers[0]
        average_square(spread, grad, settings["alpha"])
        if settings["centered"]:
            mean = buffers[-1]
            move_towards(mean, grad, settings["alpha"])
            spread = spread - mean * mean
        direction = grad / (ops.sqrt(spread) + settings["eps"])
        if settings["momentum"] > 0:
            velocity = buffers[1]
            velocity *= settings["momentum"]
            velocity += direction
            direction = velocity
        x -= direction * settings["lr"]


class Adagrad(ElementwiseOptimizer):
    """Divide each gradient by the root of the sum of all squares so far."""

    __module__ = "arrayx.optim"
    _numbers = ("lr", "lr_decay", "eps", "weight_decay", "initial_accumulator_value")
    _squares = ("sum",)

    def __init__(
        self, params: Parameters, lr: float | Array = 1e-2, lr_decay: float = 0, weight_decay: float = 0,
        initial_accumulator_value: float = 0, eps: float = 1e-10, foreach: bool | None = None, *,
        maximize: bool = False, differentiable: bool = False, fused: bool | None = None,
    ) -> None:  # fmt: skip
        defaults = {
            "lr": lr, "lr_decay": lr_decay, "eps": eps, "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value, "foreach": foreach, "maximize": maximize,
            "differentiable": differentiable, "fused": fused,
        }  # fmt: skip
        super().__init__(params, defaults)
        for settings in map(self._settings, self.param_groups):
            for parameter in settings["params"]:
                self.state[parameter] = {"step": scalar(0), "sum": self._new_buffer(settings, detach(parameter))}

    def _buffers(self, settings: Group) -> tuple[str, ...]:
        return ("sum",)

    def _new_buffer(self, settings: Group, x: Array) -> Array:
        start = settings["initial_accumulator_value"]
        return full_like(x, complex(start, start) if x.dtype.kind == "c" else start, dtype=working_dtype(x))

    def _factors(self, settings: Group, step: float) -> Any:
        return settings["lr"] / (1 + (step - 1) * settings["lr_decay"])

    def _update(self, settings: Group, step_size: float, x: Array, grad: Array, /, *buffers: Array) -> None:
        grad, (total,) = descent_gradient(settings, x, grad), buffers
        total += grad * grad
        x -= grad / (ops.sqrt(total) + settings["eps"]) * step_size


class Adadelta(ElementwiseOptimizer):
    """Scale each gradient by the running root mean square of the updates, over that of the gradients."""

    __module__ = "arrayx.optim"
    _numbers = ("lr", "rho", "eps", "weight_decay")
    _squares = ("square_avg", "acc_delta")

    def __init__(
        self, params: Parameters, lr: float | Array = 1.0, rho: float = 0.9, eps: float = 1e-6,
        weight_decay: float = 0, foreach: bool | None = None, *, capturable: bool = False, maximize: bool = False,
        differentiable: bool = False,
    ) -> None:  # fmt: skip
        require(0 <= rho <= 1, "rho", rho, "in [0, 1]")
        defaults = {
            "lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay, "maximize": maximize,
            "capturable": capturable, "foreach": foreach, "differentiable": differentiable,
        }  # fmt: skip
        super().__init__(params, defaults)

    def _buffers(self, settings: Group) -> tuple[str, ...]:
        return "square_avg", "acc_delta"

    def _update(self, settings: Group, step: float, x: Array, grad: Array, /, *buffers: Array) -> None:
        grad, (squared_grads, squared_updates) = descent_gradient(settings, x, grad), buffers
        average_square(squared_grads, grad, settings["rho"])
        update = ops.sqrt(squared_updates + settings["eps"]) / ops.sqrt(squared_grads + settings["eps"]) * grad
        average_square(squared_updates, update, settings["rho"])
        x -= update * settings["lr"]
