"""The scheduler that watches a metric."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar

from arrayx._base.errors import error
from arrayx.optim._scheduler import LRScheduler, for_each_group
from arrayx.optim._settings import as_number, require, require_choice, value_of

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx.optim._optimizer import Optimizer


class ReduceLROnPlateau(LRScheduler):
    """Multiply the rates by `factor` once a metric has failed to improve for more than `patience` epochs.

    To improve is to beat the best by `threshold`: a fraction of it, or with `threshold_mode="abs"` an amount. The
    `cooldown` epochs after a reduction do not count. A rate stays at `min_lr` or above, and changes only by over `eps`.
    """

    __module__ = "arrayx.optim.lr_scheduler"
    _uncalled_in_arrayx: ClassVar = {"_reduce_lr": "step"}

    def __init__(
        self, optimizer: Optimizer, mode: str = "min", factor: float = 0.1, patience: int = 10, threshold: float = 1e-4,
        threshold_mode: str = "rel", cooldown: int = 0, min_lr: float | Sequence[float] = 0, eps: float = 1e-8,
    ) -> None:  # fmt: skip
        require(factor < 1, "factor", factor, "under 1")
        require_choice("mode", mode, "min", "max")
        require_choice("threshold_mode", threshold_mode, "rel", "abs")
        self.factor, self.optimizer = factor, optimizer
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.min_lrs = for_each_group(optimizer, "min_lr", min_lr)
        self.patience, self.cooldown, self.eps = patience, cooldown, eps
        self.last_epoch, self._last_lr = 0, self._rates_of_groups()
        self.mode_worse = math.inf if mode == "min" else -math.inf
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.best, self.cooldown_counter, self.num_bad_epochs = self.mode_worse, 0, 0
        self._require_constant_settings()

    @property
    def in_cooldown(self) -> bool:
        """Whether the next epoch is too soon after a reduction to count."""
        return self.cooldown_counter > 0

    def _is_better(self, value: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return value < bar if self.mode == "min" else value > bar

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Record an epoch's metric, a number or an array of one element, and reduce the rates if it is time."""
        value, rates = value_of("metrics", metrics), self._rates_of_groups()
        if len(self.min_lrs) != len(rates):
            if self.default_min_lr is None:
                raise error(RuntimeError, f"there are now {len(rates)} parameter groups; give min_lrs as many entries")
            self.min_lrs = [self.default_min_lr] * len(rates)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        is_better = self._is_better(value, self.best)
        if is_better:
            self.best = value
        self.num_bad_epochs = 0 if is_better or self.in_cooldown else self.num_bad_epochs + 1
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            rates = [
                self._reduced(as_number("lr", rate), least) for rate, least in zip(rates, self.min_lrs, strict=True)
            ]
        self._set_rates(rates)

    def _reduced(self, rate: float, least: float) -> float:
        lower = max(rate * self.factor, least)
        return lower if rate - lower > self.eps else rate
