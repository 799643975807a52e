"""Schedulers that multiply the rates by a factor that depends on the epoch."""

from __future__ import annotations

from collections import Counter
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from arrayx._base.afresh import formula
from arrayx._base.errors import error, shown
from arrayx.optim._resuming import Basis
from arrayx.optim._scheduler import LRScheduler, Rates, for_each_group
from arrayx.optim._settings import require
from arrayx.optim._states import copied

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from arrayx.optim._optimizer import Optimizer


class _FactorScheduler(LRScheduler):
    """A step scales the current rates and not the initial ones, so that the effects of schedulers multiply."""

    _rate_basis = Basis.CURRENT_RATES

    def _factor(self, epoch: float) -> float:
        """Return the rate at an epoch over the initial rate."""
        raise NotImplementedError

    def _ratio(self, epoch: float) -> float:
        """Return the rate at an epoch over the one before."""
        raise NotImplementedError

    def get_lr(self) -> Rates:
        ratio = self._ratio(self.last_epoch)
        return [rate * ratio for rate in self._rates_of_groups()]

    def _get_closed_form_lr(self) -> Rates:
        factor = self._factor(self.last_epoch)
        return [rate * factor for rate in self.base_lrs]


@formula
def _at_multiples(epoch: float, step_size: int, gamma: float) -> float:
    return gamma if epoch and epoch % step_size == 0 else 1.0


class StepLR(_FactorScheduler):
    """Multiply the rates by `gamma` every `step_size` epochs."""

    __module__ = "arrayx.optim.lr_scheduler"

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        require(step_size > 0, "step_size", step_size, "positive")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: float) -> float:
        return self.gamma ** int(epoch // self.step_size)

    def _ratio(self, epoch: float) -> float:
        return _at_multiples(epoch, self.step_size, self.gamma)


@formula
def _at_milestones(epoch: float, milestones: list[tuple[int, int]], gamma: float) -> float:
    return gamma ** sum(count for milestone, count in milestones if milestone == int(epoch))


class MultiStepLR(_FactorScheduler):
    """Multiply the rates by `gamma` at each of the epochs in `milestones`."""

    __module__ = "arrayx.optim.lr_scheduler"

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        epochs = list(milestones)
        require(all(epoch % 1 == 0 for epoch in epochs), "milestones", epochs, "whole numbers")
        self.milestones, self.gamma = Counter(map(int, epochs)), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: float) -> float:
        return self.gamma ** sum(count for milestone, count in self.milestones.items() if milestone <= epoch)

    def _ratio(self, epoch: float) -> float:
        return _at_milestones(epoch, list(self.milestones.items()), self.gamma)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"milestones": dict(self.milestones)}

    def _adopt_state(self, state: dict[str, Any]) -> None:
        super()._adopt_state(state | {"milestones": Counter(state.get("milestones", self.milestones))})


class ExponentialLR(_FactorScheduler):
    """Multiply the rates by `gamma` every epoch."""

    __module__ = "arrayx.optim.lr_scheduler"

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: float) -> float:
        return float(self.gamma**epoch)

    def _ratio(self, epoch: float) -> float:
        return 1 if self._is_initial else self.gamma


def _linear_factor(epoch: float, start: float, end: float, total: int) -> float:
    done = epoch / total if epoch < total else 1
    return start * (1 - done) + end * done


@formula
def _linear_ratio(epoch: float, is_initial: bool, start: float, end: float, total: int) -> float:
    if epoch == 0:
        return _linear_factor(0, start, end, total)
    if is_initial or epoch > total:
        return 1.0
    return _linear_factor(epoch, start, end, total) / _linear_factor(epoch - 1, start, end, total)


class LinearLR(_FactorScheduler):
    """Scale the rates by a factor that goes linearly from `start_factor` to `end_factor` in `total_iters` epochs."""

    __module__ = "arrayx.optim.lr_scheduler"

    def __init__(
        self, optimizer: Optimizer, start_factor: float = 1 / 3, end_factor: float = 1.0, total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        require(0 < start_factor <= 1, "start_factor", start_factor, "in (0, 1]")
        require(0 <= end_factor <= 1, "end_factor", end_factor, "in [0, 1]")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: float) -> float:
        return _linear_factor(epoch, self.start_factor, self.end_factor, self.total_iters)

    def _ratio(self, epoch: float) -> float:
        return _linear_ratio(epoch, self._is_initial, self.start_factor, self.end_factor, self.total_iters)


@formula
def _constant_ratio(epoch: float, first: float, factor: float, total: int) -> float:
    return first if epoch == 0 else 1 / factor if epoch == total else 1.0


class ConstantLR(_FactorScheduler):
    """Scale the rates by `factor` for the first `total_iters` epochs."""

    __module__ = "arrayx.optim.lr_scheduler"

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        require(0 <= factor <= 1, "factor", factor, "in [0, 1]")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: float) -> float:
        return self.factor if epoch < self.total_iters else 1

    def _ratio(self, epoch: float) -> float:
        return _constant_ratio(epoch, self._factor(0), self.factor, self.total_iters)

    def get_lr(self) -> Rates:
        return super().get_lr() if self.factor else self._get_closed_form_lr()  # nothing undoes a factor of 0


@formula
def _polynomial_ratio(epoch: float, is_initial: bool, total: int, power: float) -> float:
    if is_initial or not 0 < epoch <= total:
        return 1.0
    left = total - epoch
    return float((left / (left + 1)) ** power)


class PolynomialLR(_FactorScheduler):
    """Scale the rates by `(1 - epoch / total_iters) ** power`, which reaches 0 and stays there."""

    __module__ = "arrayx.optim.lr_scheduler"

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        require(total_iters > 0, "total_iters", total_iters, "positive")
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: float) -> float:
        return float(max(1 - epoch / self.total_iters, 0) ** self.power)

    def _ratio(self, epoch: float) -> float:
        return _polynomial_ratio(epoch, self._is_initial, self.total_iters, self.power)


class _FunctionScheduler(LRScheduler):
    """Its state has no functions, but has the attributes of callable objects."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = for_each_group(optimizer, "lr_lambda", lr_lambda)
        if not all(map(callable, self.lr_lambdas)):
            raise error(TypeError, f"lr_lambda must be a function, or one for each group, not {shown(lr_lambda)}")
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: Rates) -> Rates:
        return [rate * function(self.last_epoch) for rate, function in zip(rates, self.lr_lambdas, strict=False)]

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        del state["lr_lambdas"]  # to put it last, as in PyTorch
        state["lr_lambdas"] = [
            None if isinstance(function, FunctionType | MethodType) else copied(getattr(function, "__dict__", None))
            for function in self.lr_lambdas
        ]
        return state

    def _adopt_state(self, state: dict[str, Any]) -> None:
        for function, attributes in zip(self.lr_lambdas, state.pop("lr_lambdas", ()), strict=False):
            if attributes:
                vars(function).update(attributes)
        super()._adopt_state(state)


class LambdaLR(_FunctionScheduler):
    """Set each rate to its initial value times `lr_lambda(epoch)`. That is one function, or one for each group."""

    __module__ = "arrayx.optim.lr_scheduler"
    _rate_basis = Basis.EPOCH

    def get_lr(self) -> Rates:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_FunctionScheduler):
    """Multiply each rate by `lr_lambda(epoch)` every epoch. That is one function, or one for each group."""

    __module__ = "arrayx.optim.lr_scheduler"
    _rate_basis = Basis.CURRENT_RATES

    def get_lr(self) -> Rates:
        return self._rates_of_groups() if self._is_initial else self._scaled(self._rates_of_groups())
