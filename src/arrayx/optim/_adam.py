"""Adam and its relatives, which keep running moments of the gradient and correct their bias towards zero."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar

from arrayx import ops
from arrayx._base.afresh import formula
from arrayx._operands.held_numbers import is_traced, number_in
from arrayx.optim._elementwise import ElementwiseOptimizer, average_square, descent_gradient, move_towards, scalar
from arrayx.optim._settings import as_number

if TYPE_CHECKING:
    from arrayx._base.typing import Array
    from arrayx.optim._optimizer import Group, Parameters
    from arrayx.optim._states import State

    Betas = tuple[float | Array, float | Array]

_MOMENTS = ("exp_avg", "exp_avg_sq")


def _update_moments(settings: Group, x: Array, grad: Array, mean: Array, square: Array) -> Array:
    """Update the moments, and return the gradient that entered them."""
    grad = descent_gradient(settings, x, grad)
    move_towards(mean, grad, settings["betas"][0])
    average_square(square, grad, settings["betas"][1])
    return grad


def _step(settings: Group, factors: tuple[float, ...], x: Array, grad: Array, buffers: tuple[Array, ...]) -> None:
    """Update the moments, and subtract `step_size * mean / (sqrt(square) / root_correction + eps)` from `x`.

    A program fuses the steps of the row itself, with the same bits, and takes their numbers afresh in each call.
    """
    step_size, root_correction, correction, eps = factors
    mean, square, *peak = buffers
    if is_traced(x) or not correction:
        _update_moments(settings, x, grad, mean, square)
        if peak:
            ops.update(peak[0], "maximum", square)
        x -= mean * step_size / (ops.chain_multiply(ops.sqrt(buffers[-1]), correction) + eps)
        return
    shrink = settings.get("shrink")
    l2, shrink = (settings["weight_decay"], 1.0) if shrink is None else (0.0, shrink)
    beta1, beta2 = settings["betas"]
    ops.adam_step(
        x, mean, square, peak[0] if peak else 0, grad, beta1, beta2, step_size, root_correction, eps, l2, shrink,
        bool(settings["maximize"]),
    )  # fmt: skip


class _TwoMoments(ElementwiseOptimizer):
    _others: ClassVar[tuple[str, ...]] = ("betas", "maximize", "decoupled_weight_decay")
    _squares = ("exp_avg_sq", "max_exp_avg_sq")

    def _buffers(self, settings: Group) -> tuple[str, ...]:
        return _MOMENTS

    def _least_square(self, group: Group, state: State) -> Array:
        """Return the second moment of a steady gradient with this first moment."""
        step = max(ops.item(state["step"]), 1)
        first, second = (1 - as_number("betas", beta) ** step for beta in group["betas"])
        return ops.multiply(ops.square(state["exp_avg"]), second / first**2)


class Adam(_TwoMoments):
    """Step by the running mean of the gradient over its running root mean square, or with `amsgrad` over the largest.

    `weight_decay` joins the gradient, unless it is decoupled as in `AdamW`.
    """

    __module__ = "arrayx.optim"
    _numbers = ("lr", "eps", "weight_decay")
    _others = (*_TwoMoments._others, "amsgrad")

    def __init__(
        self, params: Parameters, lr: float | Array = 1e-3, betas: Betas = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, amsgrad: bool = False, *, foreach: bool | None = None, maximize: bool = False,
        capturable: bool = False, differentiable: bool = False, fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:  # fmt: skip
        defaults = {
            "lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "amsgrad": amsgrad,
            "maximize": maximize, "foreach": foreach, "capturable": capturable, "differentiable": differentiable,
            "fused": fused, "decoupled_weight_decay": decoupled_weight_decay,
        }  # fmt: skip
        super().__init__(params, defaults)

    def _buffers(self, settings: Group) -> tuple[str, ...]:
        return (*_MOMENTS, "max_exp_avg_sq") if settings["amsgrad"] else _MOMENTS

    def _factors(self, settings: Group, step: float) -> Any:
        beta1, beta2 = settings["betas"]
        root_correction = math.sqrt(1 - beta2**step)
        return settings["lr"] / (1 - beta1**step), root_correction, 1 / root_correction, settings["eps"]

    def _update(self, settings: Group, factors: tuple[float, ...], x: Array, grad: Array, /, *buffers: Array) -> None:
        _step(settings, factors, x, grad, buffers)

    def _is_one_op(self) -> bool:
        return True


class AdamW(Adam):
    """`Adam`, with a weight decay that multiplies the parameters by `1 - lr * weight_decay` and skips the moments."""

    __module__ = "arrayx.optim"

    def __init__(
        self, params: Parameters, lr: float | Array = 1e-3, betas: Betas = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 1e-2, amsgrad: bool = False, *, maximize: bool = False, foreach: bool | None = None,
        capturable: bool = False, differentiable: bool = False, fused: bool | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, foreach=foreach, maximize=maximize, capturable=capturable,
            differentiable=differentiable, fused=fused, decoupled_weight_decay=True,
        )  # fmt: skip

    def _loaded_group(self, group: Group) -> Group:
        return super()._loaded_group(group | {"decoupled_weight_decay": True})


class Adamax(ElementwiseOptimizer):
    """`Adam`, with a decaying maximum of the gradient's size in place of its root mean square."""

    __module__ = "arrayx.optim"
    _numbers = ("lr", "eps", "weight_decay")
    _others = ("betas", "maximize")

    def __init__(
        self, params: Parameters, lr: float | Array = 2e-3, betas: Betas = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, foreach: bool | None = None, *, maximize: bool = False, differentiable: bool = False,
        capturable: bool = False,
    ) -> None:  # fmt: skip
        defaults = {
            "lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "foreach": foreach,
            "maximize": maximize, "differentiable": differentiable, "capturable": capturable,
        }  # fmt: skip
        super().__init__(params, defaults)

    def _buffers(self, settings: Group) -> tuple[str, ...]:
        return "exp_avg", "exp_inf"

    def _factors(self, settings: Group, step: float) -> Any:
        return settings["lr"] / (1 - settings["betas"][0] ** step)

    def _update(self, settings: Group, step_size: float, x: Array, grad: Array, /, *buffers: Array) -> None:
        grad, (mean, peak), (beta1, beta2) = descent_gradient(settings, x, grad), buffers, settings["betas"]
        move_towards(mean, grad, beta1)
        peak *= beta2
        ops.update(peak, "maximum", ops.abs(grad) + settings["eps"])
        x -= mean / peak * step_size


class NAdam(_TwoMoments):
    """`Adam` with Nesterov's momentum, which rises from half of `betas[0]` at a pace set by `momentum_decay`."""

    __module__ = "arrayx.optim"
    _numbers = ("lr", "eps", "weight_decay", "momentum_decay")
    _scalars = ("step", "mu_product")

    def __init__(
        self, params: Parameters, lr: float | Array = 2e-3, betas: Betas = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, momentum_decay: float = 4e-3, decoupled_weight_decay: bool = False, *,
        foreach: bool | None = None, maximize: bool = False, capturable: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        defaults = {
            "lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "momentum_decay": momentum_decay,
            "decoupled_weight_decay": decoupled_weight_decay, "maximize": maximize, "foreach": foreach,
            "capturable": capturable, "differentiable": differentiable,
        }  # fmt: skip
        super().__init__(params, defaults)

    def _factors(self, settings: Group, step: float) -> Any:
        beta1, beta2 = settings["betas"]
        now, ahead = (beta1 * (1 - 0.96 ** (t * settings["momentum_decay"]) / 2) for t in (step, step + 1))
        return 1 - beta2**step, now, ahead

    def _advance(self, settings: Group, state: State) -> tuple[float, float, float]:
        """Return the second moment's correction, and the weights of the gradient and of its mean."""
        correction, now, ahead = super()._advance(settings, state)
        if "mu_product" not in state:
            state["mu_product"] = scalar(1)
        state["mu_product"] *= now
        product = number_in(state["mu_product"])
        return correction, (1 - now) / (1 - product), ahead / (1 - product * ahead)

    def _update(self, settings: Group, progress: tuple[float, ...], x: Array, grad: Array, /, *buffers: Array) -> None:
        (correction, of_grad, of_mean), (mean, square), lr = progress, buffers, settings["lr"]
        grad = _update_moments(settings, x, grad, mean, square)
        scale = ops.sqrt(square / correction) + settings["eps"]
        x -= (grad * (lr * of_grad) + mean * (lr * of_mean)) / scale


@formula
def _rectified(step: float, lr: float, beta1: float, beta2: float, eps: float) -> tuple[float, ...]:
    """Return the factors for `_step`. The early ones leave out the second moment."""
    step_size, correction = lr / (1 - beta1**step), 1 - beta2**step
    # The number of samples that the second moment is worth: in the end, and now.
    limit = 2 / (1 - beta2) - 1
    samples = limit - 2 * step * beta2**step / correction
    if not samples > 5:
        return step_size, math.inf, 0.0, 1.0
    trust = (samples - 4) * (samples - 2) * limit / ((limit - 4) * (limit - 2) * samples)
    return step_size * math.sqrt(trust * correction), 1.0, 1.0, eps


class RAdam(_TwoMoments):
    """`Adam` that needs no warm-up: it starts as plain momentum, and adapts as the second moment becomes reliable."""

    __module__ = "arrayx.optim"
    _numbers = ("lr", "eps", "weight_decay")

    def __init__(
        self, params: Parameters, lr: float | Array = 1e-3, betas: Betas = (0.9, 0.999), eps: float = 1e-8,
        weight_decay: float = 0, decoupled_weight_decay: bool = False, *, foreach: bool | None = None,
        maximize: bool = False, capturable: bool = False, differentiable: bool = False,
    ) -> None:  # fmt: skip
        defaults = {
            "lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "maximize": maximize,
            "foreach": foreach, "capturable": capturable, "decoupled_weight_decay": decoupled_weight_decay,
            "differentiable": differentiable,
        }  # fmt: skip
        super().__init__(params, defaults)

    def _factors(self, settings: Group, step: float) -> Any:
        return _rectified(step, settings["lr"], settings["betas"][0], settings["betas"][1], settings["eps"])

    def _update(self, settings: Group, factors: tuple[float, ...], x: Array, grad: Array, /, *buffers: Array) -> None:
        _step(settings, factors, x, grad, buffers)

    def _is_one_op(self) -> bool:
        return True
