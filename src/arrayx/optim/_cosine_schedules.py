"""Schedulers that follow halves of a cosine."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from arrayx._base.afresh import formula
from arrayx._base.errors import error
from arrayx._operands.constant_settings import require_constant
from arrayx.optim._resuming import Basis
from arrayx.optim._scheduler import LRScheduler, Rates, for_each_group, keep_loaded_settings
from arrayx.optim._settings import require, require_choice, require_count

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx.optim._optimizer import Group, Optimizer


def _height(done: float) -> float:
    """Fall from 1 to 0 as `done` goes from 0 to 1."""
    return (1 + math.cos(math.pi * done)) / 2


@formula
def _annealed(rate: Any, base: Any, least: float, before: float, now: float) -> Any:
    """Move a rate from one height to the next."""
    return least + (rate - least) * (now / before) if before else rate + (base - least) * now


class CosineAnnealingLR(LRScheduler):
    """Lower the rates to `eta_min` along half a cosine, in `T_max` epochs. After that they rise again."""

    __module__ = "arrayx.optim.lr_scheduler"
    _rate_basis = Basis.CURRENT_RATES

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        require(T_max > 0, "T_max", T_max, "positive")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        if self._is_initial:
            return self._rates_of_groups()
        before, now = (_height(epoch / self.T_max) for epoch in (self.last_epoch - 1, self.last_epoch))
        rates = self._rates_of_groups()
        bases = self.base_lrs + [self.eta_min] * (len(rates) - len(self.base_lrs))  # for groups that were added later
        return [_annealed(rate, base, self.eta_min, before, now) for rate, base in zip(rates, bases, strict=False)]

    def _get_closed_form_lr(self) -> Rates:
        return [self.eta_min + (base - self.eta_min) * _height(self.last_epoch / self.T_max) for base in self.base_lrs]


@formula
def _within_period(position: float, period: int, growth: int) -> tuple[float, int]:
    while position >= period and growth > 1:
        position, period = position - period, period * growth
    return position % period, period


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lower the rates to `eta_min` along half a cosine, and restart. The periods are `T_0 * T_mult**n` epochs."""

    __module__ = "arrayx.optim.lr_scheduler"
    _rate_basis = Basis.EPOCH
    _counts = (*LRScheduler._counts, "T_cur", "T_i")

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_0 = self.T_i = require_count("T_0", T_0)
        self.T_mult = require_count("T_mult", T_mult)
        require(hasattr(eta_min, "__float__"), "eta_min", eta_min, "a number")
        self.eta_min = eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        return [self.eta_min + (base - self.eta_min) * _height(self.T_cur / self.T_i) for base in self.base_lrs]

    def _forget_epochs(self) -> None:
        self.last_epoch, self.T_cur, self.T_i = 0, 0, self.T_0

    def step(self, epoch: float | None = None) -> None:
        """Set the rates of the next epoch, or of `epoch`, which may be fractional."""
        if epoch is None and self.last_epoch < 0:
            epoch = 0
        if epoch is None:
            position, period = self.T_cur + 1, self.T_i
        else:
            require(0 <= epoch < math.inf, "epoch", epoch, "finite and at least 0")
            position, period = epoch, self.T_0
        self.T_cur, self.T_i = _within_period(position, period, self.T_mult)
        self._go_to(None if epoch is None else math.floor(epoch))


def _phases(total_steps: int, pct_start: float, three_phase: bool) -> list[dict[str, Any]]:
    """Return the last step of each phase, and the keys of a group between whose values it goes."""
    start, peak = ("initial_lr", "max_momentum"), ("max_lr", "base_momentum")
    rise = pct_start * total_steps - 1
    corners = [(0, *start), (rise, *peak), (2 * rise, *start), (total_steps - 1, "min_lr", "max_momentum")]
    if not three_phase:
        del corners[2]
    return [
        {"end_step": b[0], "start_lr": a[1], "end_lr": b[1], "start_momentum": a[2], "end_momentum": b[2]}
        for a, b in pairwise(corners)
    ]


@formula
def _along_phases(step: float, phases: list[tuple[float, Any, Any]], is_cosine: bool) -> Any:
    """Return a setting at a step. Each phase has its last step, and the values between which it goes."""
    index = next((i for i, phase in enumerate(phases) if step <= phase[0]), len(phases) - 1)
    (last, start, end), first = phases[index], phases[index - 1][0] if index else 0
    done = (step - first) / (last - first) if last - first else 1
    return end + (start - end) * (_height(done) if is_cosine else 1.0 - done)


class OneCycleLR(LRScheduler):
    """Raise the rates from `max_lr / div_factor` to `max_lr`, then lower them to the start over `final_div_factor`.

    Step it after each batch, `total_steps` or `epochs * steps_per_epoch` times, of which the rise takes the fraction
    `pct_start`. The momentum, or `betas[0]`, moves the opposite way. With `three_phase`, the rates first return to
    their start as fast as they rose.
    """

    __module__ = "arrayx.optim.lr_scheduler"
    _rate_basis = Basis.EPOCH
    _uncalled_in_arrayx = dict.fromkeys(("_anneal_func", "_annealing_cos", "_annealing_linear"), "get_lr")

    def __init__(
        self, optimizer: Optimizer, max_lr: float | Sequence[float], total_steps: int | None = None,
        epochs: int | None = None, steps_per_epoch: int | None = None, pct_start: float = 0.3,
        anneal_strategy: str = "cos", cycle_momentum: bool = True, base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95, div_factor: float = 25.0, final_div_factor: float = 1e4,
        three_phase: bool = False, last_epoch: int = -1,
    ) -> None:  # fmt: skip
        peaks = for_each_group(optimizer, "max_lr", max_lr)
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise error(ValueError, "give total_steps, or both epochs and steps_per_epoch")
            total_steps = require_count("epochs", epochs) * require_count("steps_per_epoch", steps_per_epoch)
        for name, x in {"pct_start": pct_start, "div_factor": div_factor, "final_div_factor": final_div_factor}.items():
            require_constant(name, x)
        require(0 <= pct_start <= 1, "pct_start", pct_start, "in [0, 1]")
        require_choice("anneal_strategy", anneal_strategy, "cos", "linear")
        self.total_steps = require_count("total_steps", total_steps)
        self._schedule_phases = _phases(self.total_steps, pct_start, three_phase)
        self._anneal_func_type, self.cycle_momentum = anneal_strategy, cycle_momentum
        extremes = [
            {"initial_lr": peak / div_factor, "max_lr": peak, "min_lr": peak / div_factor / final_div_factor}
            for peak in peaks
        ]
        if cycle_momentum:
            self.use_beta1 = "betas" in optimizer.defaults
            if not self.use_beta1 and "momentum" not in optimizer.defaults:
                raise error(ValueError, f"{type(optimizer).__name__} has no momentum; pass cycle_momentum=False")
            for name, value in (("max_momentum", max_momentum), ("base_momentum", base_momentum)):
                for settings, momentum in zip(extremes, for_each_group(optimizer, name, value), strict=True):
                    settings[name] = momentum
        if last_epoch == -1:
            keep_loaded_settings(optimizer)
            for group, settings in zip(optimizer.param_groups, extremes, strict=True):
                group.update(settings)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        step, phases = self.last_epoch, self._schedule_phases
        if step > self.total_steps:
            raise error(ValueError, f"step {step} is past the end of a cycle of {self.total_steps}; raise total_steps")

        def current(group: Group, setting: str) -> Any:
            ends = [(p["end_step"], group[p[f"start_{setting}"]], group[p[f"end_{setting}"]]) for p in phases]
            return _along_phases(step, ends, self._anneal_func_type == "cos")

        groups = self.optimizer.param_groups
        rates = [current(group, "lr") for group in groups]
        for group in groups if self.cycle_momentum else ():
            if self.use_beta1:
                group["betas"] = (current(group, "momentum"), *group["betas"][1:])
            else:
                group["momentum"] = current(group, "momentum")
        return rates
