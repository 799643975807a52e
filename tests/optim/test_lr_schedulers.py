"""Each scheduler follows PyTorch's, and resumes exactly."""

import copy
import inspect
from types import SimpleNamespace

import pytest
from against_torch import torch
from optim_cases import assert_alike, through_file

import arrayx as xp
from arrayx.optim import lr_scheduler

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch", "ignore:.*(scheduler.step|epoch):UserWarning")

METRICS = [5, 4, 4, 3.99, 4.2, 4, 3, 3, 3.1, 3, 2.99, 3, 6, 6, 6, 6, 1, 1, 1, 1, 1]


class Decay:
    def __init__(self):
        self.calls = 0

    def __call__(self, epoch):
        self.calls += 1
        return 1 / self.calls


SIMPLE = {
    "step": lambda s, o, **k: s.StepLR(o, 3, 0.5, **k),
    "multi-step": lambda s, o, **k: s.MultiStepLR(o, [9, 0, 4, 4, 6.0], 0.5, **k),
    "exponential": lambda s, o, **k: s.ExponentialLR(o, 0.9, **k),
    "linear": lambda s, o, **k: s.LinearLR(o, **k),
    "linear to 0": lambda s, o, **k: s.LinearLR(o, 0.8, 0, 12, **k),
    "constant": lambda s, o, **k: s.ConstantLR(o, 0.3, 9, **k),
    "polynomial": lambda s, o, **k: s.PolynomialLR(o, 14, 1.5, **k),
    "lambda": lambda s, o, **k: s.LambdaLR(o, [lambda e: e / 10, Decay()], **k),
    "multiplicative": lambda s, o, **k: s.MultiplicativeLR(o, lambda e: 1 - e / 50, **k),
    "cosine": lambda s, o, **k: s.CosineAnnealingLR(o, 6, 0.01, **k),
    "restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 4, **k),
    "longer restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 5, 2, 0.01, **k),
    "one cycle": lambda s, o, **k: s.OneCycleLR(o, [1.0, 0.5], 20, **k),
    "three phases": lambda s, o, **k: s.OneCycleLR(
        o, 1.0, None, 3, 7, 0.25, "linear", True, [0.5, 0.6], 0.8, 5, 9, True, **k
    ),
}
COMBINED = {
    "sequential": lambda s, o: s.SequentialLR(o, [s.LinearLR(o), s.CosineAnnealingLR(o, 9), s.StepLR(o, 2)], [4, 12]),
    "sequential restarts": lambda s, o: s.SequentialLR(o, [s.ConstantLR(o), s.CosineAnnealingWarmRestarts(o, 3)], [2]),
    "chained": lambda s, o: s.ChainedScheduler([s.ConstantLR(o), s.MultiStepLR(o, [3]), s.CosineAnnealingLR(o, 30)]),
    "nested": lambda s, o: s.SequentialLR(
        o, [s.ChainedScheduler([s.LinearLR(o), s.StepLR(o, 3)]), s.StepLR(o, 2)], [10]
    ),
    "plateau": lambda s, o: s.ReduceLROnPlateau(o, patience=1, threshold=0.01, cooldown=1, min_lr=[1e-3, 0]),
    "plateau of a maximum": lambda s, o: s.ReduceLROnPlateau(o, "max", 0.5, 2, 0.5, "abs", eps=0.02),
}
CASES = SIMPLE | COMBINED


def optimizer_of(library, name="SGD", as_arrays=False):
    rates = [library.asarray(lr, dtype=library.float64) if as_arrays else lr for lr in (0.1, 0.5)]
    return getattr(library.optim, name)([{"params": library.ones(1, dtype=library.float64), "lr": lr} for lr in rates])


def run(scheduler, epochs):
    """Return the settings of the groups, and the last rates, before each epoch."""
    history = []
    for epoch in epochs:
        groups = scheduler.optimizer.state_dict()["param_groups"]
        history.append(copy.deepcopy((groups, scheduler.get_last_lr())))
        scheduler.step(*[METRICS[epoch]] if "Plateau" in type(scheduler).__name__ else [])
    return history


def both(make):
    return [make(library.optim.lr_scheduler, library) for library in (xp, torch)]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("name", "as_arrays"), [("SGD", False), ("Adamax", True)])
def test_rates_and_states_match(case, name, as_arrays):
    ours, theirs = both(lambda s, library: CASES[case](s, optimizer_of(library, name, as_arrays)))
    assert_alike(run(ours, range(20)), run(theirs, range(20)), 1e-12)
    mine, other = ours.state_dict(), theirs.state_dict()
    if case != "nested":  # where PyTorch's private counters differ
        assert_alike(mine, other, 1e-12)
    assert mine.keys() == other.keys()


@pytest.mark.parametrize("name", lr_scheduler.__all__)
def test_signatures_match(name):
    ours, theirs = both(lambda s, _: inspect.signature(getattr(s, name)).parameters.values())
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


@pytest.mark.parametrize("case", SIMPLE)
def test_last_epoch_and_jumps_match(case):
    def history(s, library):
        first = SIMPLE[case](s, optimizer_of(library))
        run(first, range(2))
        second = SIMPLE[case](s, first.optimizer, last_epoch=1)
        rates = run(second, range(8))
        for epoch in (0, 13, 7, 15):
            second.step(epoch)
            rates += run(second, range(2))
        return rates

    assert_alike(*both(history), 1e-12)


def test_restarts_take_fractional_epochs():
    def history(s, library):
        scheduler = SIMPLE["longer restarts"](s, optimizer_of(library))
        return [(scheduler.step(i * 0.7), scheduler.last_epoch, scheduler.get_last_lr()) for i in range(60)]

    assert_alike(*both(history), 1e-12)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "order", ["build optimizer scheduler", "build scheduler optimizer", "optimizer build scheduler"]
)
def test_a_resumed_run_has_the_same_bits(case, order):
    first = CASES[case](lr_scheduler, optimizer_of(xp))
    run(first, range(7))
    saved = through_file({"optimizer": first.optimizer.state_dict(), "scheduler": first.state_dict()})
    second = SimpleNamespace(optimizer=optimizer_of(xp))
    for action in order.split():
        if action == "build":
            second.scheduler = CASES[case](lr_scheduler, second.optimizer)
        else:
            getattr(second, action).load_state_dict(saved[action])
    assert run(second.scheduler, range(7, 20)) == run(first, range(7, 20))


def test_loading_a_scheduler_keeps_a_rate_that_was_set_by_hand():
    scheduler = lr_scheduler.LinearLR(optimizer := optimizer_of(xp))
    optimizer.param_groups[0]["lr"] = 7.0
    saved = optimizer.state_dict(), scheduler.state_dict()
    optimizer.load_state_dict(saved[0])
    scheduler.load_state_dict(saved[1])
    assert optimizer.param_groups[0]["lr"] == 7


def test_combinations_can_start_at_a_milestone():
    s, o = lr_scheduler, optimizer_of(xp)
    chain = s.ChainedScheduler([s.ConstantLR(o, 0.5, 1), s.ExponentialLR(o, 0.25)])
    scheduler = s.SequentialLR(o, [s.ConstantLR(o, 0), s.SequentialLR(o, [s.StepLR(o, 1, 2), chain], [2])], [1])
    assert [rates[1] for _, rates in run(scheduler, range(5))] == [0, 0.5, 1, 0.25, 0.125]


def test_an_array_rate_is_written_in_place_but_not_shared():
    rate = xp.asarray(1.0)
    optimizer = xp.optim.SGD([{"params": xp.ones(1)}, {"params": xp.ones(1)}], lr=rate)
    scheduler = lr_scheduler.LambdaLR(optimizer, [lambda e: 0.5**e, lambda e: 2**e])
    scheduler.step()
    assert [x.item() for x in (rate, *scheduler.get_last_lr(), *scheduler.base_lrs)] == [0.5, 0.5, 2, 1, 1]


def test_a_plateau_takes_arrays_and_new_groups():
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer := optimizer_of(xp), factor=0.5, patience=0)
    optimizer.add_param_group({"params": xp.ones(1), "lr": 2.0})
    for _ in range(2):
        scheduler.step(xp.ones(1).requires_grad_())
    assert scheduler.get_last_lr() == [0.05, 0.25, 1]


@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (lambda s, o: s.StepLR("optimizer", 1), TypeError, "Optimizer"),
        (lambda s, o: s.StepLR(o, 0), ValueError, "step_size"),
        (lambda s, o: s.StepLR(o, 1, last_epoch=3), KeyError, "initial_lr"),
        (lambda s, o: s.MultiStepLR(o, [7.5]), ValueError, "whole"),
        (lambda s, o: s.LinearLR(o, 0), ValueError, "start_factor"),
        (lambda s, o: s.ConstantLR(o, 2), ValueError, "factor"),
        (lambda s, o: s.LambdaLR(o, [abs]), ValueError, "2 parameter groups"),
        (lambda s, o: s.MultiplicativeLR(o, 0.5), TypeError, "function"),
        (lambda s, o: s.CosineAnnealingWarmRestarts(o, 2.5), ValueError, "T_0"),
        (lambda s, o: s.OneCycleLR(o, 1), ValueError, "total_steps"),
        (lambda s, o: s.OneCycleLR(o, 1, 9, anneal_strategy="sin"), ValueError, "'cos' or 'linear'"),
        (lambda s, o: s.OneCycleLR(o, 1, 9, base_momentum=[1]), ValueError, "base_momentum"),
        (lambda s, o: s.OneCycleLR(optimizer_of(xp, "Adagrad"), 1, 9), ValueError, "no momentum"),
        (lambda s, o: s.ReduceLROnPlateau(o, "least"), ValueError, "mode"),
        (lambda s, o: s.ReduceLROnPlateau(o, factor=1), ValueError, "factor"),
        (lambda s, o: s.ChainedScheduler([]), ValueError, "at least one"),
        (lambda s, o: s.ChainedScheduler([s.ReduceLROnPlateau(o)]), ValueError, "metric"),
        (lambda s, o: s.SequentialLR(o, [s.LinearLR(optimizer_of(xp))], []), ValueError, "another"),
    ],
)
def test_bad_arguments_change_nothing(make, kind, message):
    optimizer = optimizer_of(xp)
    with pytest.raises(kind, match=message):
        make(lr_scheduler, optimizer)
    assert optimizer.state_dict() == optimizer_of(xp).state_dict()


def test_a_refused_step_or_state_changes_nothing():
    s, o = lr_scheduler, optimizer_of(xp)
    with pytest.raises(ValueError, match="milestones"):
        s.SequentialLR(o, [s.StepLR(o, 1)], [1])
    scheduler = s.ChainedScheduler([s.OneCycleLR(o, 1, 4)])
    run(scheduler, range(4))
    before = scheduler.state_dict()
    with pytest.raises(ValueError, match="past the end"):
        scheduler.step()
    for state in (o.state_dict(), before | {"_schedulers": []}, before | {"_last_lr": [1, 2, 3]}):
        with pytest.raises(ValueError, match="load_state_dict"):
            scheduler.load_state_dict(state)
    assert scheduler.state_dict() == before


def test_subclasses_are_free_to_use_plain_private_names():
    class Descent(xp.optim.SGD):
        _hooks = _parameters = _register = _state = "mine"

    class Table(lr_scheduler.LRScheduler):
        _load = _rates = (0.5, 0.25)

        def get_lr(self):
            return [self._rates[self.last_epoch]]

    scheduler = Table(optimizer := Descent([xp.ones(1)]))
    for part in optimizer, scheduler:
        part.step()
        part.load_state_dict(part.state_dict())
    assert (scheduler.get_last_lr(), optimizer._state) == ([0.25], "mine")


def linear_then_cosine(s, o, **k):
    return s.SequentialLR(o, [s.LinearLR(o, 0.1, total_iters=3), s.CosineAnnealingLR(o, 12)], [3], **k)


RESUMABLE = {name: make for name, make in SIMPLE.items() if name != "lambda"} | {
    "lambda": lambda s, o, **k: s.LambdaLR(o, lambda e: 1 / (1 + e), **k),
    "sequential": linear_then_cosine,
    "sequential of resumed": lambda s, o, **k: s.SequentialLR(
        o, [s.ConstantLR(o, **k), s.CosineAnnealingWarmRestarts(o, 2, 2, **k), s.StepLR(o, 2, **k)], [2, 9], **k
    ),
    "sequential of one cycle": lambda s, o, **k: s.SequentialLR(o, [s.OneCycleLR(o, 1, 6), s.StepLR(o, 2)], [5], **k),
    "sequential of sequential": lambda s, o, **k: s.SequentialLR(
        o, [s.ExponentialLR(o, 0.5), linear_then_cosine(s, o, **k)], [2], **k
    ),
    "sequential of chained": lambda s, o, **k: s.SequentialLR(
        o, [s.ChainedScheduler([s.LinearLR(o), s.StepLR(o, 3)]), s.StepLR(o, 2)], [7], **k
    ),
    "chained": lambda s, o, **k: s.ChainedScheduler(
        [s.ConstantLR(o, 0.5, 4, **k), s.StepLR(o, 2, 0.5, **k), s.CosineAnnealingLR(o, 30, 0.01, **k)]
    ),
    "chained backwards": lambda s, o, **k: s.ChainedScheduler(
        [s.ExponentialLR(o, 0.5, **k), s.LambdaLR(o, lambda e: 1 + e, **k)][::-1]
    ),
    "chained of sequential": lambda s, o, **k: s.ChainedScheduler(
        [linear_then_cosine(s, o, **k), s.ExponentialLR(o, 0.9, **k)]
    ),
}


@pytest.mark.parametrize("case", RESUMABLE)
@pytest.mark.parametrize("saved", ["after its step", "before its step", "at the start"])
def test_last_epoch_continues_an_uninterrupted_run(case, saved):
    whole = run(RESUMABLE[case](lr_scheduler, optimizer_of(xp)), range(16))
    for last in range(11):
        groups = copy.deepcopy(whole[last + (saved == "after its step")][0])
        for group in groups if saved == "at the start" else ():
            group["lr"] = group["initial_lr"]
        (optimizer := optimizer_of(xp)).load_state_dict({"state": {}, "param_groups": groups})
        resumed = run(RESUMABLE[case](lr_scheduler, optimizer, last_epoch=last), range(last + 1, 16))
        assert resumed == whole[last + 1 :]


def test_a_sequential_schedule_resumes_on_a_new_optimiser():
    resumed = run(linear_then_cosine(lr_scheduler, optimizer_of(xp), last_epoch=5), range(4))
    assert resumed == run(linear_then_cosine(lr_scheduler, optimizer_of(xp)), range(10))[6:]


def test_last_epoch_keeps_a_rate_that_was_set_by_hand():
    run(lr_scheduler.ExponentialLR(optimizer := optimizer_of(xp), 0.5), range(3))
    optimizer.param_groups[0]["lr"] = 7.0
    assert lr_scheduler.ExponentialLR(optimizer, 0.5, last_epoch=2).get_last_lr() == [7, 0.0625]


@pytest.mark.parametrize("case", CASES)
def test_a_scheduler_that_is_loaded_alone_brings_its_rates(case):
    first, second = (CASES[case](lr_scheduler, optimizer_of(xp)) for _ in range(2))
    run(first, range(7))
    second.load_state_dict(first.state_dict())
    assert [rates for _, rates in run(second, range(7, 20))] == [rates for _, rates in run(first, range(7, 20))]


@pytest.mark.parametrize(
    "make",
    [
        lambda s, o: s.SequentialLR(o, [s.LinearLR(o, 0.1), s.ExponentialLR(o, 0.5)], [0]),
        lambda s, o: s.ChainedScheduler([s.LinearLR(o, total_iters=0), s.ExponentialLR(o, 0.5)]),
        lambda s, o: s.ChainedScheduler([s.ConstantLR(o, total_iters=0), s.ExponentialLR(o, 0.5)]),
    ],
)
def test_a_warm_up_of_no_epochs_has_no_effect(make):
    assert [rates[1] for _, rates in run(make(lr_scheduler, optimizer_of(xp)), range(3))] == [0.5, 0.25, 0.125]


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda s, o, x: s.StepLR(o, 1, x), "gamma"),
        (lambda s, o, x: s.CosineAnnealingLR(o, 5, x), "eta_min"),
        (lambda s, o, x: s.OneCycleLR(o, x, 5), "max_lr"),
        (lambda s, o, x: s.OneCycleLR(o, 1, 5, pct_start=x), "pct_start"),
        (lambda s, o, x: s.ReduceLROnPlateau(o, factor=x), "factor"),
        (lambda s, o, x: s.LambdaLR(o, lambda _: x), "rate"),
    ],
)
def test_a_tracked_setting_is_refused(make, name):
    with pytest.raises(TypeError, match=f"{name} cannot be differentiated"):
        make(lr_scheduler, optimizer_of(xp), xp.asarray(0.5).requires_grad_())
