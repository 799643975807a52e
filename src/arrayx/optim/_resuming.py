"""Schedulers that are built with a `last_epoch`, and must give the rates of a run that was never stopped.

Most scale the current rates, so the steps so far are taken again. Those of one optimiser take them together.
"""

from __future__ import annotations

import math
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from arrayx.optim._settings import as_number

if TYPE_CHECKING:
    from collections.abc import Sequence

    from arrayx.optim._optimizer import Optimizer
    from arrayx.optim._scheduler import LRScheduler


class Basis(Enum):
    """What a scheduler computes the rates of an epoch from."""

    EPOCH = auto()
    CURRENT_RATES = auto()
    PAST_STEPS = auto()  # its own, from the initial rates


class Resumption(NamedTuple):
    epoch: int
    held: list[Any]  # the optimiser's rates, before the first of the schedulers was built
    schedulers: list[LRScheduler]


def resume(scheduler: LRScheduler, epoch: int, parts: Sequence[LRScheduler] = ()) -> None:
    """Bring a new scheduler to an epoch. It steps its `parts` itself."""
    earlier = scheduler.optimizer._resumption
    if earlier is None or earlier.epoch != epoch:
        earlier = Resumption(epoch, scheduler._rates_of_groups(), [])
    schedulers = [*(other for other in earlier.schedulers if other not in parts), scheduler]
    resumption = earlier._replace(schedulers=schedulers)
    if all(each._rate_basis is Basis.EPOCH for each in schedulers):
        scheduler._initial_step()
        scheduler.optimizer._resumption = resumption
    else:
        _replay(scheduler.optimizer, resumption)


def take_in_order(optimizer: Optimizer, chain: Sequence[LRScheduler]) -> None:
    """Resume again, if a chain steps the schedulers in another order than they were built in."""
    if (earlier := optimizer._resumption) is not None:
        ordered = sorted(earlier.schedulers, key=lambda each: chain.index(each) if each in chain else -1)
        if ordered != earlier.schedulers:
            _replay(optimizer, earlier._replace(schedulers=ordered))


def _is_among(rate: Any, *others: Any) -> bool:
    return any(math.isclose(as_number("lr", rate), as_number("lr", other), rel_tol=1e-12) for other in others)


def _replay(optimizer: Optimizer, resumption: Resumption) -> None:
    epoch, held, schedulers = resumption
    last, displaced = schedulers[-1], optimizer._displaced
    last._set_rates(initial := [group["initial_lr"] for group in optimizer.param_groups])
    for scheduler in schedulers:
        scheduler._first_step()
    before = initial
    for _ in range(int(epoch)):
        before = last._rates_of_groups()
        for scheduler in schedulers:
            scheduler.step()
    if all(each._rate_basis is Basis.CURRENT_RATES for each in schedulers):
        # A rate that is neither initial nor one step behind is this epoch's, with any change that was made by hand.
        rates = zip(held, last._rates_of_groups(), initial, before, strict=True)
        last._set_rates([new if _is_among(old, *stale) else old for old, new, *stale in rates])
    for scheduler in schedulers:
        scheduler._last_lr = scheduler._rates_of_groups()
    optimizer._displaced, optimizer._resumption = displaced, resumption
