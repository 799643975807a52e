"""Stochastic gradient descent."""

from __future__ import annotations

from typing import TYPE_CHECKING

from arrayx._base.errors import error
from arrayx.optim._elementwise import ElementwiseOptimizer, descent_gradient

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx.optim._optimizer import Group, Parameters
    from arrayx.optim._states import State


class SGD(ElementwiseOptimizer):
    """Gradient descent, with optional momentum. The momentum sums gradients, so a new `lr` applies to all of it.

    >>> w = arrayx.asarray([1.0, 2.0]).requires_grad_()
    >>> optimizer = arrayx.optim.SGD([w], lr=0.25)
    >>> (w * w).sum().backward()
    >>> optimizer.step()
    >>> optimizer.zero_grad()
    >>> w.tolist()
    [0.5, 1.0]
    """

    __module__ = "arrayx.optim"
    _numbers = ("lr", "momentum", "dampening", "weight_decay")
    _others = ("maximize", "nesterov")
    _scalars = ()

    def __init__(
        self, params: Parameters, lr: float | Array = 1e-3, momentum: float = 0, dampening: float = 0,
        weight_decay: float | Array = 0, nesterov: bool = False, *, maximize: bool = False,
        foreach: bool | None = None, differentiable: bool = False, fused: bool | None = None,
    ) -> None:  # fmt: skip
        if nesterov and (momentum <= 0 or dampening != 0):
            raise error(ValueError, f"nesterov needs momentum above 0 and dampening 0, not {momentum} and {dampening}")
        defaults = {
            "lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay, "nesterov": nesterov,
            "maximize": maximize, "foreach": foreach, "differentiable": differentiable, "fused": fused,
        }  # fmt: skip
        super().__init__(params, defaults)

    def _buffers(self, settings: Group) -> tuple[str, ...]:
        return ("momentum_buffer",) if settings["momentum"] else ()

    def _advance(self, settings: Group, state: State) -> float:
        """Return the share of this gradient that joins the momentum. The first is not dampened."""
        return 1.0 if state.get("momentum_buffer") is None else 1 - settings["dampening"]

    def _update(self, settings: Group, share: float, x: Array, grad: Array, /, *buffers: Array) -> None:
        direction = descent_gradient(settings, x, grad)
        if buffers:
            (velocity,) = buffers
            velocity *= settings["momentum"]
            velocity += direction if share == 1 else direction * share
            direction = velocity * settings["momentum"] + direction if settings["nesterov"] else velocity
        x -= direction * settings["lr"]
