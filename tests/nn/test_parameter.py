"""Parameters, activations that work in place, and what earlier releases saved."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import arrayx as xp
from arrayx import nn, optim

DATA = Path(__file__).parents[1] / "data"


def test_a_parameter_is_a_leaf_over_its_data():
    data = xp.ones(2)
    p = nn.Parameter(data)
    data[0] = 3
    xp.sum(p * p).backward()
    assert (p.grad.tolist(), data.requires_grad, type(p + 1)) == ([6, 2], False, xp.Array)
    assert not nn.Parameter(xp.arange(2), requires_grad=False).requires_grad
    with pytest.raises(TypeError, match="floating"):
        nn.Parameter(xp.arange(2))


def test_assigning_data_keeps_the_parameter_and_its_graphs():
    p = nn.Parameter(xp.ones(2))
    p.register_hook(lambda g: g * 10)
    loss = xp.sum(p * p)
    p.data -= 1
    loss.backward()
    assert (p.tolist(), p.grad.tolist()) == ([0, 0], [20, 20])
    p.data = xp.ones(3, dtype=xp.float32)
    assert p.grad is None
    xp.sum(p).backward()
    assert (p.grad.dtype, p.grad.tolist()) == (xp.float32, [10] * 3)
    with pytest.raises(TypeError):
        p.data = xp.arange(3)
    assert p.requires_grad and p.tolist() == [1] * 3
    p.data = xp.ones((1, 2))
    xp.sum(p).backward()
    assert p.grad.tolist() == [[10, 10]]


def test_a_gradient_follows_a_parameter_that_changed_its_dtype():
    layer = nn.Linear(2, 1)
    loss = xp.sum(layer(xp.ones(2, dtype=xp.float32)))
    layer.double()
    loss.backward()
    assert (layer.weight.grad.dtype, layer.weight.grad.tolist()) == (xp.float64, [[1, 1]])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_copy_is_a_parameter_of_its_own(duplicate, requires_grad):
    p = nn.Parameter(xp.ones(2), requires_grad)
    p.note = "no decay"
    q = duplicate(p)
    p.data[0] = 5
    assert (type(q), q.note, q.requires_grad, q.tolist()) == (nn.Parameter, "no decay", requires_grad, [1, 1])


@pytest.mark.parametrize("alias", [lambda y: y, lambda y: y[:], xp.Array.detach, lambda y: np.asarray(y.detach())])
def test_every_alias_sees_an_activation_in_place(alias):
    x = xp.asarray([-1.0, 2.0]).requires_grad_()
    y = x * 3
    square, other = y * y, alias(y)
    assert nn.functional.relu(y, inplace=True) is y
    assert other.tolist() == [0, 6]
    y *= 2
    xp.sum(y + square).backward()
    assert x.grad.tolist() == [-18, 42]


def test_an_activation_in_place_leaves_one_copy_on_the_tape():
    x = xp.ones(100_000).requires_grad_()
    before = xp.memory_stats()["live_bytes"]
    y = nn.functional.relu(x + 1, inplace=True)
    assert xp.memory_stats()["live_bytes"] - before < 1.5 * y.nbytes


def new_run():
    xp.random.seed(0)
    model = nn.Sequential(
        nn.Conv1d(1, 2, 2), nn.BatchNorm1d(2), nn.ReLU(), nn.Dropout(0.25), nn.Flatten(), nn.Linear(4, 2)
    )
    optimizer = optim.AdamW(model.parameters(), lr=0.1)
    return model, optimizer, optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)


def train(model, optimizer, scheduler, steps):
    x = xp.sin(xp.arange(24, dtype=xp.float32)).reshape(8, 1, 3)
    for _ in range(steps):
        optimizer.zero_grad()
        (loss := nn.functional.cross_entropy(model(x), xp.arange(8) % 2)).backward()
        optimizer.step()
        scheduler.step()
    return float(loss)


@pytest.mark.parametrize("is_pickle", [False, True])
def test_a_saved_run_goes_on(is_pickle):
    saved = xp.load(DATA / "training_v1.safetensors")
    parts = pickle.loads((DATA / "training_v1.pickle").read_bytes()) if is_pickle else new_run()
    for part, state in () if is_pickle else zip(parts, saved["states"], strict=True):
        part.load_state_dict(state)
    xp.random.set_state(saved["generator"])
    assert train(*parts, 3) == pytest.approx(saved["loss three steps later"], rel=1e-4)
