"""The base of all schedulers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from arrayx._array import Array
from arrayx._base.afresh import Stepped
from arrayx._base.errors import error
from arrayx._base.overrides import refuse_uncalled_overrides
from arrayx._dispatch.levels import detach
from arrayx._operands.constant_settings import require_constant
from arrayx.optim._optimizer import Optimizer, settings_of
from arrayx.optim._resuming import Basis, resume
from arrayx.optim._settings import as_number
from arrayx.optim._states import copied

# One for each group: a float, or an array where the group's `lr` is one.
Rates = list[Any]


def checked_optimizer(optimizer: Optimizer) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise error(TypeError, f"a scheduler needs an Optimizer, not {type(optimizer).__name__}")
    return optimizer


def for_each_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    """Return an argument that is one value, or a list or tuple with one for each group, as such a list."""
    count = len(checked_optimizer(optimizer).param_groups)
    for item in value if isinstance(value, list | tuple) else [value]:
        require_constant(name, item)
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise error(ValueError, f"{name} has {len(value)} entries, and the optimiser has {count} parameter groups")
    return list(value)


def keep_loaded_settings(optimizer: Optimizer) -> None:
    """Call this before a new scheduler changes the groups, so that loading its state can undo that."""
    if optimizer._is_just_loaded:
        optimizer._is_just_loaded = False
        if all("initial_lr" in group for group in optimizer.param_groups):
            optimizer._displaced = [copied(settings_of(group)) for group in optimizer.param_groups]


class LRScheduler(Stepped):
    """The base of all schedulers. A subclass defines `get_lr`, and sets its attributes before calling `__init__`.

    Building one takes its first step, which makes `last_epoch` 0. With another `last_epoch` than -1, it starts at the
    epoch after that, on an optimiser whose groups already have an "initial_lr".

    >>> class Harmonic(arrayx.optim.lr_scheduler.LRScheduler):
    ...     def get_lr(self):
    ...         return [lr / (1 + self.last_epoch) for lr in self.base_lrs]
    >>> scheduler = Harmonic(arrayx.optim.SGD([arrayx.zeros(1)], lr=0.5))
    >>> scheduler.step()
    >>> scheduler.get_last_lr()
    [0.25]
    """

    __module__ = "arrayx.optim.lr_scheduler"

    _rate_basis: ClassVar[Basis | None] = None  # unknown for a subclass, whose steps are therefore never replayed
    _counts: ClassVar[tuple[str, ...]] = ("last_epoch", "_step_count")  # the attributes that steps move on

    # Pickles and saved states hold these, so their names must stay.
    _last_lr: Rates
    _step_count: int
    _is_initial = False
    _get_lr_called_within_step = False  # subclasses written for PyTorch read this

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = checked_optimizer(optimizer)
        groups = optimizer.param_groups
        if last_epoch != -1 and not all("initial_lr" in group for group in groups):
            raise error(
                KeyError,
                f"last_epoch={last_epoch} needs 'initial_lr' in each group; load the optimiser first",
            )
        self._require_constant_settings()
        keep_loaded_settings(optimizer)
        for group in groups:
            group.setdefault("initial_lr", copied(group["lr"]))
        self.base_lrs: Rates = [copied(group["initial_lr"]) for group in groups]
        self.last_epoch: Any = last_epoch
        if last_epoch >= 0 and self._rate_basis is not None:
            resume(self, last_epoch + 1)
        else:
            self._initial_step()
            optimizer._resumption = optimizer._resumption if last_epoch < 0 else None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        refuse_uncalled_overrides(cls)

    def _changing_numbers(self) -> list[tuple[object, str]]:
        return [(vars(self), name) for name in self._counts]

    def _require_constant_settings(self) -> None:
        for name, value in vars(self).items():
            require_constant(name, value)

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            self.step()
        finally:
            self._is_initial = False

    def get_lr(self) -> Rates:
        """Compute each group's rate for `last_epoch`, during `step`. To read the current rates, use `get_last_lr`."""
        raise error(NotImplementedError, f"{type(self).__name__} must define get_lr()")

    def _get_closed_form_lr(self) -> Rates:
        """Compute the rates for `last_epoch` from `base_lrs` alone, for a scheduler whose `get_lr` does not."""
        return self.get_lr()

    def get_last_lr(self) -> Rates:
        """Return the rate that this scheduler last gave to each group."""
        return self._last_lr

    def step(self, epoch: float | None = None) -> None:
        """Set the rates of the next epoch. Given an `epoch`, jump to it, and discard the effect of other schedulers."""
        self._go_to(epoch, steps=1)

    def _go_to(self, epoch: float | None, steps: int = 0) -> None:
        previous = self.last_epoch, self._step_count
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._step_count += steps
        self._get_lr_called_within_step = True
        try:
            rates = self.get_lr() if epoch is None else self._get_closed_form_lr()
        except BaseException:
            self.last_epoch, self._step_count = previous
            raise
        finally:
            self._get_lr_called_within_step = False
        self._set_rates(rates)
        if not self._is_initial:
            self.optimizer._displaced = self.optimizer._resumption = None

    def _rewind(self) -> None:
        """Undo the step that building this scheduler took, but for its effect on the rates."""
        self.last_epoch -= 1

    def _forget_epochs(self) -> None:
        """Be as if just built without a `last_epoch`, but for the rates."""
        self.last_epoch, self._step_count = 0, 1

    def _first_step(self) -> None:
        """Take the step of epoch 0 again, as building this scheduler without a `last_epoch` does."""
        self._forget_epochs()
        self._rewind()
        self._initial_step()

    def _take_over(self) -> None:
        """Start from epoch 0 and the initial rates, at a milestone of a `SequentialLR`."""
        self._go_to(0)

    def _rates_of_groups(self) -> Rates:
        return [copied(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[Any]) -> None:
        """A rate that is an array is written in place. Groups that share one get their own, as they may diverge."""
        written, rates = set(), list(rates)
        for rate in rates:
            if isinstance(rate, Array):
                require_constant("a scheduled rate", rate)
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):  # later groups are not scheduled
            if isinstance(group["lr"], Array):
                if id(group["lr"]) in written:
                    group["lr"] = copied(group["lr"])
                written.add(id(group["lr"]))
                detach(group["lr"])[...] = copied(rate) if isinstance(rate, Array) else float(rate)
            else:
                group["lr"] = copied(rate)
        self._last_lr = self._rates_of_groups()

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of every attribute but the optimiser."""
        return {key: copied(value) for key, value in vars(self).items() if key != "optimizer"}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in a `state_dict`. Its rates are set too, unless the optimiser has loaded its own or was given some."""
        self._check_state(state_dict)
        given, held = (
            [as_number("lr", x) for x in xs] for xs in (vars(self).get("_last_lr", ()), self._rates_of_groups())
        )
        self._adopt_state(copied(dict(state_dict)))
        if not self.optimizer._was_loaded and given == held:
            self._set_rates(self._last_lr)
        if self.optimizer._displaced is not None:
            displaced, self.optimizer._displaced = self.optimizer._displaced, None
            for group, settings in zip(self.optimizer.param_groups, displaced, strict=False):
                group.update(settings)

    def _check_state(self, state: Mapping[str, Any]) -> None:
        if not isinstance(state, Mapping):
            raise error(TypeError, f"a state_dict must be a mapping, not {type(state).__name__}")
        if "param_groups" in state:
            raise error(ValueError, "this is the state_dict of an optimiser, not of a scheduler")
        if "_last_lr" in state and len(state["_last_lr"]) > len(self.optimizer.param_groups):
            saved, count = len(state["_last_lr"]), len(self.optimizer.param_groups)
            raise error(ValueError, f"the state is for {saved} parameter groups, and the optimiser has {count}")

    def _adopt_state(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
