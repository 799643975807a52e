"""Schedulers that are made of others."""

from __future__ import annotations

from bisect import bisect_right
from typing import TYPE_CHECKING, Any

from arrayx._base.afresh import formula
from arrayx._base.errors import error
from arrayx.optim._plateau import ReduceLROnPlateau
from arrayx.optim._resuming import Basis, resume, take_in_order
from arrayx.optim._scheduler import LRScheduler
from arrayx.optim._settings import require

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from arrayx.optim._optimizer import Optimizer


class _Combination(LRScheduler):
    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        self._schedulers = list(schedulers)
        require(self._schedulers, "schedulers", schedulers, "at least one scheduler")
        for i, member in enumerate(self._schedulers):
            if not isinstance(member, LRScheduler):
                raise error(TypeError, f"schedulers[{i}] must be a scheduler, not {type(member).__name__}")
            if isinstance(member, ReduceLROnPlateau):
                raise error(ValueError, f"schedulers[{i}] needs a metric at each step, so step it separately")
            self.optimizer = optimizer = member.optimizer if optimizer is None else optimizer
            if member.optimizer is not optimizer:
                raise error(ValueError, f"schedulers[{i}] belongs to another optimiser; all must share one")
        self._last_lr = self._rates_of_groups()

    def _rewind(self) -> None:
        for member in self._schedulers:
            member._rewind()

    def _forget_epochs(self) -> None:
        for member in self._schedulers:
            member._forget_epochs()

    def _nested(self) -> list[LRScheduler]:
        """Return the schedulers that this one steps, at any depth."""
        inner = [each for member in self._schedulers if isinstance(member, _Combination) for each in member._nested()]
        return self._schedulers + inner

    def _take_over(self) -> None:
        self._set_rates(group["initial_lr"] for group in self.optimizer.param_groups)
        self._initial_step()

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        del state["_schedulers"]  # to put it last, as in PyTorch
        return state | {"_schedulers": [member.state_dict() for member in self._schedulers]}

    def _check_state(self, state: Mapping[str, Any]) -> None:
        super()._check_state(state)
        saved = state.get("_schedulers", ())
        if len(saved) != len(self._schedulers):
            raise error(ValueError, f"the state is for {len(saved)} schedulers, and there are {len(self._schedulers)}")
        for member, member_state in zip(self._schedulers, saved, strict=True):
            member._check_state(member_state)

    def _adopt_state(self, state: dict[str, Any]) -> None:
        for member, member_state in zip(self._schedulers, state.pop("_schedulers"), strict=True):
            member.load_state_dict(member_state)
        super()._adopt_state(state)


@formula
def _turn(epoch: int, milestones: list[int]) -> tuple[int, int]:
    """Return how many milestones have come, and how many of those are at this epoch."""
    return bisect_right(milestones, epoch), milestones.count(epoch)


class SequentialLR(_Combination):
    """Use each scheduler in turn. At each of the `milestones`, the next one starts afresh from the initial rates.

    With a `last_epoch`, it takes all the steps up to the epoch after that, whichever rates the optimiser holds.

    >>> from arrayx.optim.lr_scheduler import ExponentialLR, LinearLR, SequentialLR
    >>> optimizer = arrayx.optim.SGD([arrayx.zeros(1)], lr=1.0)
    >>> warm_up, decay = LinearLR(optimizer, 0.5, total_iters=2), ExponentialLR(optimizer, 0.5)
    >>> scheduler, rates = SequentialLR(optimizer, [warm_up, decay], milestones=[2]), []
    >>> for epoch in range(5):
    ...     rates += scheduler.get_last_lr()
    ...     scheduler.step()
    >>> rates
    [0.5, 0.75, 1.0, 0.5, 0.25]
    """

    __module__ = "arrayx.optim.lr_scheduler"
    _rate_basis = Basis.PAST_STEPS

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        self._milestones, self.last_epoch = list(milestones), 0
        super().__init__(optimizer, schedulers)
        count = len(self._schedulers) - 1
        require(len(self._milestones) == count, "milestones", milestones, f"{count} epochs, one between schedulers")
        require(self._milestones == sorted(self._milestones), "milestones", milestones, "in increasing order")
        require(last_epoch >= -1, "last_epoch", last_epoch, "at least -1")
        if last_epoch >= 0:
            resume(self, last_epoch + 1, self._nested())
        else:
            self._begin()

    def _begin(self) -> None:
        super()._rewind()
        self._take_over()

    def _first_step(self) -> None:
        self._forget_epochs()
        self._begin()

    def _forget_epochs(self) -> None:
        super()._forget_epochs()
        self.last_epoch = 0

    def _rewind(self) -> None:
        self._schedulers[0]._rewind()  # the others have not started

    def _initial_step(self) -> None:
        if first := bisect_right(self._milestones, 0):  # as after a warm-up of no epochs
            self._schedulers[first]._take_over()
        else:
            self._schedulers[0]._initial_step()
        self._last_lr = self._rates_of_groups()

    def step(self) -> None:  # type: ignore[override]
        """Step the scheduler whose turn it is."""
        epoch = self.last_epoch + 1
        passed, is_milestone = _turn(epoch, self._milestones)
        member = self._schedulers[passed]
        if is_milestone:
            member._take_over()
        else:
            member.step()
        self.last_epoch, self._last_lr = epoch, self._rates_of_groups()


class ChainedScheduler(_Combination):
    """Step several schedulers of one optimiser together, so that their effects multiply."""

    __module__ = "arrayx.optim.lr_scheduler"

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        super().__init__(optimizer, schedulers)
        take_in_order(self.optimizer, self._nested())
        self._last_lr = self._rates_of_groups()

    def _initial_step(self) -> None:
        for member in self._schedulers:
            member._initial_step()
        self._last_lr = self._rates_of_groups()

    def step(self) -> None:  # type: ignore[override]
        """Step each scheduler, in order."""
        for member in self._schedulers:
            member.step()
        self._last_lr = self._rates_of_groups()
