"""Layers that take one launch, and attention, which stores no scores."""

import numpy as np
import pytest
from on_device import DEVICE, MARKS, TUNINGS, agrees, put, tuned

import arrayx as xp
from arrayx import nn, optim
from arrayx.nn import functional as F
from arrayx.profiler import profile

pytestmark = MARKS
RNG = np.random.default_rng(0)
X = RNG.normal(size=(6, 5, 70)).astype(np.float32)

LAYERS = {
    "softmax": lambda x, w: F.softmax(x, -1),
    "log_softmax_of_columns": lambda x, w: F.log_softmax(x, 1),
    "layer_norm": lambda x, w: F.layer_norm(x, (70,), w, w),
    "rms_norm": lambda x, w: F.rms_norm(x, (70,), w),
    "group_norm": lambda x, w: F.group_norm(x, 5, w[:5], w[5:10]),
    "var": lambda x, w: xp.var(x, axis=(1, 2)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_one_launch(name, launches):
    with tuned(**TUNINGS["gpu"]):
        agrees(LAYERS[name], X, X[0, 0])
    assert len(launches) == 1


OPTIMIZERS = {
    "AdamW": {},
    "SGD": {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1, "maximize": True},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "Adagrad": {"lr_decay": 0.1},
    "Adadelta": {},
    "Adamax": {},
    "NAdam": {"weight_decay": 0.1, "decoupled_weight_decay": True},
    "RAdam": {},
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimisers_step_is_one_launch_for_each_parameter(name, launches):
    def steps(x):
        p = nn.Parameter(x.copy())
        optimizer, p.grad = getattr(optim, name)([p], 0.1, **OPTIMIZERS[name]), x * x
        for _ in range(8):
            launches.clear()
            optimizer.step()
            optimizer.param_groups[0]["lr"] *= 0.9
        assert len(launches) == (x.device == DEVICE)
        return p.detach(), p.grad

    with tuned(**TUNINGS["gpu"]):
        agrees(steps, X)


def test_a_step_leaves_a_graph_its_values_and_may_have_the_parameter_for_its_gradient():
    def steps(x):
        optimizer = optim.SGD([p := nn.Parameter(x.copy())], 0.25, **OPTIMIZERS["SGD"])
        loss, p.grad = xp.sum(p * p), x.copy()
        optimizer.step()
        loss.backward()
        before, p.grad = p.grad, p.detach()[::-1]
        optimizer.step()
        return before, p.detach()

    with tuned(**TUNINGS["gpu"]):
        agrees(steps, X)


ATTENTION = {
    "plain": {},
    "causal": {"is_causal": True},
    "masked": {"attn_mask": RNG.random((2, 1, 37, 45)) < np.linspace(0, 1, 37)[:, None]},
    "biased": {"attn_mask": RNG.normal(size=(37, 45)).astype(np.float32), "scale": 2.0},
}


@pytest.mark.parametrize("tuning", TUNINGS.values(), ids=TUNINGS)
@pytest.mark.parametrize("name", ATTENTION)
def test_attention_and_its_gradients_match_the_cpu(name, tuning):
    def attend(q, k, v):
        options = {key: xp.asarray(x, device=q.device) if np.ndim(x) else x for key, x in ATTENTION[name].items()}
        y, pull = xp.vjp(lambda *args: F.scaled_dot_product_attention(*args, **options), q, k, v)
        return y, *pull(xp.cos(y))

    with tuned(**tuning):
        shapes = (2, 2, 37, 20), (2, 2, 45, 20), (2, 2, 45, 9)
        agrees(attend, *[RNG.normal(size=shape).astype(np.float32) for shape in shapes], rtol=1e-3, atol=1e-4)


def test_causal_attention_ignores_what_lies_beyond_its_last_query():
    def attend(q, k, v):
        k[7:] = v[7:] = np.nan
        y, pull = xp.vjp(lambda *args: F.scaled_dot_product_attention(*args, is_causal=True), q, k, v)
        return y, *[g[:7] for g in pull(y)]

    with tuned(**TUNINGS["gpu"]):
        agrees(attend, X[0].T[:7], X[1].T, X[2].T)


def test_attention_never_stores_its_scores():
    x = put(RNG.normal(size=(1, 1, 400, 4)), xp.float32)
    with tuned(**TUNINGS["gpu"]), profile() as p:
        xp.grad(lambda x: xp.sum(F.scaled_dot_product_attention(x, x, x, is_causal=True)))(x)
    assert p.peak_bytes < 400 * 400 * x.itemsize / 4
