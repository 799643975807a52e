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


def test_a_step_of_adam_is_one_launch_for_each_parameter(launches):
    def steps(x):
        p = nn.Parameter(x.copy())
        optimizer, p.grad = optim.AdamW([p], 0.1), x * x
        for _ in range(5):
            launches.clear()
            optimizer.step()
        assert len(launches) == (x.device == DEVICE)
        return p.detach()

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


def test_attention_never_stores_its_scores():
    x = put(RNG.normal(size=(1, 1, 400, 4)), xp.float32)
    with tuned(**TUNINGS["gpu"]), profile() as p:
        xp.grad(lambda x: xp.sum(F.scaled_dot_product_attention(x, x, x, is_causal=True)))(x)
    assert p.peak_bytes < 400 * 400 * x.itemsize / 4
