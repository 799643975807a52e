"""A compiled training step leaves all that eager steps leave, and is not traced again."""

import copy
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scenarios import assert_compiles, assert_runs_eagerly, plain, traces

import arrayx as xp
from arrayx import nn, optim
from arrayx.optim import lr_scheduler as schedules

X = xp.asarray([1.0, -2.0, 3.0])


def strictly(f):
    return xp.compile(f, fullgraph=True)


def assert_same_steps(build, calls=8, most_traces=2):
    """`build` returns a step, and a function that gives what the steps have left."""
    seen = []
    for wrap in (lambda f: f, strictly):
        xp.random.seed(0)
        step, left = build()
        step = wrap(step)
        seen.append([plain((step(X * (1 + i % 3)), left())) for i in range(calls)])
    assert seen[0] == seen[1]
    assert traces(step) <= most_traces, step.explain()


def descent(make, schedule=None, dtype=xp.float32):
    """Its gradients have no sums, so their bits do not depend on fusion."""
    w, b = nn.Parameter(xp.asarray([0.5, 1.5, -1.0], dtype=dtype)), nn.Parameter(xp.ones(3, dtype=dtype))
    optimizer = make([w, b])
    scheduler = schedule and schedule(optimizer)

    def step(x):
        optimizer.zero_grad()
        y = xp.tanh(w * x.astype(dtype) + b)
        y.backward(xp.ones_like(y))
        optimizer.step()
        if scheduler:
            scheduler.step()
        return y, scheduler and scheduler.get_last_lr()

    return step, lambda: (w, b, w.grad, b.grad, optimizer.state_dict(), scheduler and scheduler.state_dict())


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.5, "dampening": 0.1, "maximize": True}),
        ("Adam", {"weight_decay": 0.1, "amsgrad": True, "maximize": True}),
        ("AdamW", {}),
        ("Adamax", {}),
        ("NAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True}),
        ("RAdam", {}),
        ("RMSprop", {"centered": True, "momentum": 0.5}),
        ("Adagrad", {"lr_decay": 0.1}),
        ("Adadelta", {}),
    ],
)
def test_each_optimiser(name, settings):
    assert_same_steps(lambda: descent(lambda ps: getattr(optim, name)(ps, lr=0.1, **settings)))


@pytest.mark.parametrize("dtype", [xp.float64, xp.bfloat16, xp.complex64])
def test_other_dtypes(dtype):
    assert_same_steps(lambda: descent(optim.AdamW, dtype=dtype), 4)


def warm_up_and_decay(o):
    return schedules.SequentialLR(o, [schedules.LinearLR(o, total_iters=4), schedules.CosineAnnealingLR(o, 9)], [4])


@pytest.mark.parametrize(
    ("schedule", "most_traces"),
    [
        (lambda o: schedules.StepLR(o, 3), 2),
        (lambda o: schedules.MultiStepLR(o, [3, 5, 5]), 2),
        (lambda o: schedules.ChainedScheduler([schedules.ExponentialLR(o, 0.9), schedules.ConstantLR(o)]), 2),
        (lambda o: schedules.LinearLR(o, total_iters=4), 2),
        (lambda o: schedules.PolynomialLR(o, 5, 2.0), 2),
        (lambda o: schedules.CosineAnnealingLR(o, 4), 2),
        (lambda o: schedules.CosineAnnealingWarmRestarts(o, 2, 2), 2),
        (lambda o: schedules.OneCycleLR(o, 0.5, 10, three_phase=True), 2),
        (lambda o: schedules.LambdaLR(o, lambda i: min((i + 1) / 4, 2 / (i + 1) ** 0.5)), 2),
        (warm_up_and_decay, 4),
    ],
)
def test_a_scheduler_within_the_step(schedule, most_traces):
    assert_same_steps(lambda: descent(optim.AdamW, schedule), 9, most_traces)


def test_a_rate_that_is_an_array():
    assert_same_steps(lambda: descent(lambda ps: optim.Adam(ps, xp.asarray(0.1)), lambda o: schedules.StepLR(o, 3)))


def test_a_scheduler_outside_the_step_and_a_loaded_state():
    def build():
        held = []
        step, left = descent(lambda ps: held.append(optim.AdamW(ps)) or held[0])
        scheduler, saved = schedules.StepLR(held[0], 3), []

        def between():
            scheduler.step()
            saved.append(copy.deepcopy(held[0].state_dict()))
            if len(saved) == 6:
                held[0].load_state_dict(saved[1])
            return left()

        return step, between

    assert_same_steps(build)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.frozen, self.unused = nn.Embedding(5, 4), nn.Linear(4, 4), nn.Linear(1, 1)
        self.body = nn.Sequential(nn.BatchNorm1d(4), nn.ReLU(inplace=True), nn.Dropout(0.25))
        self.head = nn.Linear(4, 5)
        self.head.weight = self.embed.weight
        self.frozen.requires_grad_(False)

    def forward(self, tokens):
        return self.head(self.body(self.frozen(self.embed(tokens))))


@pytest.mark.parametrize(("is_first", "set_to_none"), [(True, True), (True, False), (False, True), (False, False)])
def test_a_model_with_accumulation_and_clipping(is_first, set_to_none):
    def run(wrap):
        xp.random.seed(0)
        model, rng = Model().double(), np.random.default_rng(0)
        optimizer, norms = optim.AdamW(model.parameters(), 0.05), []

        @wrap
        def step(batches):
            total = 0
            if is_first:
                optimizer.zero_grad(set_to_none)
            for tokens in batches:
                loss = nn.functional.cross_entropy(model(tokens), tokens) / len(batches)
                loss.backward()
                total += loss
            norms.append(nn.utils.clip_grad_norm_(model.parameters(), 1.2))
            nn.utils.clip_grad_value_(model.parameters(), 0.5)
            optimizer.step()
            if not is_first:
                model.zero_grad(set_to_none)
            return total

        losses = [step(xp.asarray(rng.integers(0, 5, (2, 6)))) for _ in range(8)]
        assert min(norms) < 1.2 < max(norms)
        grads = [p.grad for p in model.parameters()]
        states = [x for state in optimizer.state_dict()["state"].values() for x in state.values()]
        arrays = [*losses, *norms, *model.state_dict().values(), *states, xp.random.random(2)]
        return step, [g is None for g in grads], arrays + [g for g in grads if g is not None]

    (_, *want), (step, *got) = run(lambda f: f), run(strictly)
    assert got[0] == want[0] and traces(step) == 2
    for x, y in zip(got[1], want[1], strict=True):
        assert x.requires_grad == y.requires_grad
        np.testing.assert_allclose(x.detach(), y.detach(), rtol=1e-9, atol=1e-12)


def accumulation_over_calls(wrap, dtype=xp.float64):
    w = nn.Parameter(xp.ones(3, dtype=dtype))
    f = wrap(lambda x: (w * x).backward(xp.ones_like(w)))
    return [plain((f(X.astype(dtype) * scale), w.grad)) for scale in (300, 0.4, 0.4, 0.4, 0.4, 0.4)]


def accumulation_in_half_precision(wrap):
    return accumulation_over_calls(wrap, xp.bfloat16)


def two_steps_and_an_average(wrap):
    optimizer, average = optim.NAdam([w := nn.Parameter(xp.ones(3))], 0.1), xp.zeros(3)

    @wrap
    def step(x):
        for _ in range(2):
            optimizer.step(lambda: (optimizer.zero_grad(), (w * w).backward(x)))
            average[...] = 0.5 * (average + w.detach())

    return [plain((step(X), w, average, optimizer.state_dict())) for _ in range(4)]


def hooks_that_come_and_go(wrap):
    w, seen = nn.Parameter(xp.ones(3)), []
    f = wrap(lambda x: (w * x).backward(x))
    seen.append(plain((f(X), f(X), w.grad)))
    with w.register_hook(lambda g: seen.append(len(seen)) or 2 * g):
        seen.append(plain((f(X), f(X), f(X), w.grad)))
    return seen, f(X), w.grad


def gradients_that_are_set_and_read(wrap):
    w = nn.Parameter(xp.ones(3))

    @wrap
    def f(x):
        before, w.grad = w.grad, x * 2
        w.grad *= 3
        return before, w.grad is before

    return [plain((f(X * i), w.grad)) for i in range(4)]


def a_leaf_of_its_own(wrap):
    w = nn.Parameter(xp.ones(3))

    @wrap
    def f(x):
        x = x.detach().requires_grad_()
        (w * x * x).backward(X)
        return x.grad

    return [plain((f(X * i), w.grad)) for i in range(4)]


def a_graph_that_is_freed_or_retained(wrap):
    w, seen = nn.Parameter(xp.ones(3)), []

    @wrap
    def f(x, retain):
        (y := xp.sin(w * x)).backward(x, retain_graph=retain)
        return y, y[1:] * 2, w * w

    for retain in (False, False, True, True):
        for y in f(X, retain)[::-1]:
            try:
                y.backward(xp.ones_like(y), retain_graph=True)
                seen.append(plain(w.grad))
            except RuntimeError as failure:
                seen.append(str(failure))
    return seen


def a_graph_from_before_the_step(wrap):
    optimizer, seen = optim.SGD([w := nn.Parameter(xp.ones(3))], 0.5), []
    step = wrap(lambda x: (optimizer.zero_grad(), (w * x).backward(x), optimizer.step()))
    for _ in range(3):
        earlier = w * w
        step(X)
        earlier.backward(X)
        seen.append(plain(w.grad))
    return seen


def a_bad_label(wrap):
    xp.random.seed(0)
    model, seen = nn.Sequential(nn.Dropout(), nn.BatchNorm1d(3)), []
    optimizer = optim.Adam(model.parameters())

    @wrap
    def step(labels):
        loss = nn.functional.cross_entropy(model(xp.ones((2, 3), dtype=xp.float32)), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    for label in (0, 1, 2, 3, 0):
        try:
            step(xp.asarray([0, label]))
        except IndexError:
            seen.append("refused")
        seen.append(plain((model[1].num_batches_tracked, optimizer.state[model[1].bias]["step"])))
    return seen, xp.random.random(2)


def a_number_that_left_the_tape(wrap):
    w = nn.Parameter(xp.ones(3))
    f = wrap(lambda x: (w * x).backward(x))
    f(X), f(X), float(xp.sum(w))
    with pytest.raises(RuntimeError, match="became a Python number"):
        f(X)
    return f(X), w.grad


def freezing_between_steps(wrap):
    optimizer = optim.Adam([w := nn.Parameter(xp.ones(3)), b := nn.Parameter(xp.ones(3))], 0.1)
    step = wrap(lambda x: (optimizer.zero_grad(), (w * x + b).backward(x), optimizer.step()))
    return [plain((b.requires_grad_(i not in (3, 4)), step(X), w, optimizer.state_dict())) for i in range(8)]


def freezing_within_a_step(wrap):
    w, b = nn.Parameter(xp.ones(3)), nn.Parameter(xp.ones(3))
    optimizer = optim.Adam([w, b], 0.1)

    @wrap
    def step(x):
        for frozen, thawed in ((w, b), (b, w)):
            frozen.requires_grad_(False), thawed.requires_grad_(True)
            optimizer.zero_grad()
            (w * b * x.requires_grad_()).backward(X)
            optimizer.step()

    return [plain((step(x := X * i), x, x.grad, w, b, w.grad, b.grad)) for i in range(4)]


def a_retained_loss_that_is_logged(wrap):
    w, b = nn.Parameter(xp.ones(3)), nn.Parameter(xp.ones(3))

    @wrap
    def f(x, retain):
        (first := xp.sum((h := w * x) + b)).backward(retain_graph=True)
        xp.sum(h * h).backward(retain_graph=retain)
        return first

    return [float(f(X, retain)) for retain in (True, True, True, False, False, False)], w.grad


def a_number_from_a_graph_that_is_partly_freed(wrap):
    w = nn.Parameter(xp.ones(3))

    @wrap
    def f(x):
        (loss := xp.sum(w * x)).backward()
        return loss + xp.sum(w * w)

    for _ in range(2):
        with pytest.raises(RuntimeError, match="freed"):
            f(X).backward()
        float(f(X))
        with pytest.raises(RuntimeError, match="became a Python number"):
            f(X)
    return w.grad


def a_read_only_gradient_that_needs_no_clipping(wrap):
    w, f = nn.Parameter(xp.ones(4)), wrap(nn.utils.clip_grad_norm_)
    w.grad = xp.broadcast_to(xp.ones(1), (4,))
    return [f([w], 5.0) for _ in range(2)]


def a_count_that_is_reset_by_hand(wrap):
    optimizer, seen = optim.Adam([w := nn.Parameter(xp.ones(3))], 0.1), []
    step = wrap(lambda x: (optimizer.zero_grad(), (w * w).backward(x), optimizer.step()))
    for count in (0, 5, 2):
        optimizer.state[w]["step"] = count
        seen.append(plain((step(X), step(X), w)))
        assert optimizer.state[w]["step"] == count + 2
    return seen


@pytest.mark.parametrize(
    "scenario",
    [
        accumulation_over_calls,
        accumulation_in_half_precision,
        two_steps_and_an_average,
        hooks_that_come_and_go,
        gradients_that_are_set_and_read,
        a_leaf_of_its_own,
        a_graph_that_is_freed_or_retained,
        a_graph_from_before_the_step,
        a_bad_label,
        a_number_that_left_the_tape,
        freezing_between_steps,
        freezing_within_a_step,
        a_retained_loss_that_is_logged,
        a_number_from_a_graph_that_is_partly_freed,
        a_read_only_gradient_that_needs_no_clipping,
        a_count_that_is_reset_by_hand,
    ],
)
def test_it_is_the_step(scenario):
    assert_compiles(scenario)


@pytest.mark.parametrize("returned", [0, 1, 2])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_relu_before_a_pool_keeps_its_bits(returned, stride):
    def scenario(wrap):
        values = np.random.default_rng(0).integers(-3, 2, (2, 3, 5, 6)).astype(float)
        values[0, 0, 0, 0], values[1, 2, 3, :2] = np.nan, (-np.inf, -0.0)

        def pooled(x):
            return *nn.functional.max_pool2d(h := nn.functional.relu(x), 3, stride, 1, return_indices=True), h

        def step(x):
            (results := pooled(x))[0].backward(xp.cos(results[0].detach()))
            return results[returned]

        w = nn.Parameter(xp.asarray(values))
        return wrap(step)(w), w.grad, wrap(lambda x: pooled(x)[returned])(w.detach())

    assert_compiles(scenario)


@pytest.mark.parametrize("part", [lambda w: w * 2, lambda w: w[::-1]])
def test_a_graph_from_outside_runs_eagerly(part):
    def scenario(wrap):
        w, f = nn.Parameter(xp.ones(3)), wrap(lambda h: (h * h).backward(X))
        return [plain((f(part(w)), w.grad)) for _ in range(3)]

    assert_runs_eagerly(scenario, "graph from outside")


def test_a_line_search_runs_eagerly():
    def scenario(wrap):
        optimizer = optim.LBFGS([w := nn.Parameter(xp.ones(3))], max_iter=2)

        def closure():
            optimizer.zero_grad()
            (loss := xp.sum((w - X) ** 4)).backward()
            return loss

        return wrap(lambda: optimizer.step(closure))(), w

    assert_runs_eagerly(scenario, "value")


def test_a_new_length_needs_no_new_trace():
    def run(wrap):
        xp.random.seed(0)
        model = nn.Sequential(nn.Linear(3, 4), nn.Dropout(), nn.Linear(4, 2)).double()
        optimizer = optim.Adam(model.parameters(), 0.1)

        @wrap
        def step(x, labels):
            optimizer.zero_grad()
            (loss := nn.functional.cross_entropy(model(x), labels)).backward()
            optimizer.step()
            return loss

        return step, [step(xp.random.random((n, 3)), xp.arange(n) % 2).item() for n in range(5, 14)]

    step, losses = run(strictly)
    np.testing.assert_allclose(losses, run(lambda f: f)[1], rtol=1e-12)
    assert traces(step) <= 3, step.explain()


def test_threads_that_add_to_one_gradient_lose_nothing():
    w, x = nn.Parameter(xp.ones(50_000)), xp.ones(50_000)  # so that a program lets other threads run

    def add():
        (w * x).backward(x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda f: [f() for _ in range(100)], [add, *[strictly(add)] * 3]))
    assert xp.all(w.grad == 400)


def test_traces_keep_no_model_alive():
    step = strictly(lambda w, optimizer: (optimizer.zero_grad(), (w * w).backward(X), optimizer.step()))
    ends = []
    for _ in range(3):
        optimizer = optim.Adam([w := nn.Parameter(xp.ones(3))], 0.1)
        ends.append(plain([(step(w, optimizer), w, w.grad) for _ in range(3)]))
        held = weakref.ref(w), weakref.ref(w.grad)
        del w, optimizer
        gc.collect()
        assert [each() for each in held] == [None, None]
    assert ends[0] == ends[1] == ends[2]
