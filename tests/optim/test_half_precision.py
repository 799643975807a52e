"""Parameters in float16 and bfloat16 are optimised as those in float32 are."""

import copy
import pickle
from pathlib import Path

import pytest
from against_torch import torch
from optim_cases import through_file

import arrayx as xp
from arrayx import nn, optim

DATA = Path(__file__).parent.parent / "data"
SETTINGS = {
    "SGD": {"lr": 1e-3},
    "Adam": {"amsgrad": True},
    "AdamW": {},
    "Adamax": {},
    "NAdam": {},
    "RAdam": {"lr": 1e-2},
    "RMSprop": {"lr": 1e-4, "centered": True, "momentum": 0.5},
    "Adagrad": {},
    "Adadelta": {},
    "LBFGS": {"lr": 1e-3, "max_iter": 1, "tolerance_change": 0},
}
each_optimizer = pytest.mark.parametrize("name", SETTINGS)
each_half = pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16])


def build(name, dtype, device=None):
    params = [nn.Parameter(xp.asarray(x, dtype=dtype, device=device)) for x in ([1.0, 0.0, -2.0], 0.5)]
    return getattr(optim, name)(params, **SETTINGS[name]), params


def train(optimizer, params, steps):
    """The gradients are exact in every dtype. One has a square that underflows float16, and one that overflows."""

    def closure():
        for p, grad in zip(params, ([1, 2**-12, -512], 0.25), strict=True):
            p.grad = xp.asarray(grad, dtype=p.dtype, device=p.device)
        return 0.0

    for _ in range(steps):
        optimizer.step(closure)
    return [p.tolist() for p in params]


@each_optimizer
@each_half
def test_a_run_is_that_in_float32_rounded(name, dtype):
    (narrow, params), (wide, expected) = build(name, dtype), build(name, xp.float32)
    train(wide, expected, 40)
    assert train(narrow, params, 40) == [p.astype(dtype).tolist() for p in expected]
    assert all(x.dtype == xp.float32 for x in narrow.state[params[0]].values() if isinstance(x, xp.Array))


def test_small_steps_add_up():
    optimizer = optim.Adam([p := nn.Parameter(xp.ones(1, dtype=xp.bfloat16))], lr=1e-4)
    p.grad = xp.ones(1, dtype=xp.bfloat16)
    for _ in range(2000):
        optimizer.step()
    assert p.item() == pytest.approx(0.8, abs=2**-8)


@each_optimizer
@each_half
def test_a_resumed_run_has_the_same_bits(name, dtype):
    optimizer, params = build(name, dtype)
    train(optimizer, params, 5)
    values, state = through_file((params, optimizer.state_dict()))
    resumed, fresh = build(name, dtype)
    resumed.load_state_dict(state)
    for p, value in zip(fresh, values, strict=True):
        p.data[...] = value
    runs = [(resumed, fresh), copy.deepcopy((optimizer, params)), pickle.loads(pickle.dumps((optimizer, params)))]
    expected = train(optimizer, params, 5)
    for other, its_params in runs:
        assert train(other, its_params, 5) == expected
        for p, q in zip(its_params, params, strict=True):
            assert other.state[p]["master"].tolist() == optimizer.state[q]["master"].tolist()


@each_optimizer
def test_elements_that_are_set_between_steps_are_taken_up(name):
    (narrow, params), (wide, expected) = runs = build(name, xp.bfloat16), build(name, xp.float32)
    for optimizer, each in runs:
        train(optimizer, each, 5)
        each[0].data[0] = 0
        each[1].data = xp.asarray(-8.0, dtype=each[1].dtype)
    train(wide, expected, 20)
    assert train(narrow, params, 20) == [p.astype(xp.bfloat16).tolist() for p in expected]


@each_optimizer
def test_the_model_may_be_converted_between_steps(name):
    optimizer, params = build(name, xp.float32)
    for dtype, device in [("float16", "cpu"), ("bfloat16", "cpu:1"), ("float64", "cpu:1"), ("float16", "cpu")]:
        nn.ParameterList(params).to(device, dtype)
        found = train(optimizer, params, 5)
    expected = train(*build(name, xp.float64), 20)
    assert found[0] == pytest.approx(expected[0], rel=2**-7, abs=1e-7) and found[1] == pytest.approx(expected[1], 2**-7)


@each_half
@pytest.mark.parametrize("search", [None, "strong_wolfe"])
def test_lbfgs_finds_a_minimum_where_the_dot_products_overflow_float16(dtype, search):
    p = nn.Parameter(xp.zeros(50, dtype=dtype))
    optimizer, scales = optim.LBFGS([p], line_search_fn=search), xp.linspace(50, 200, 50)

    def closure():
        optimizer.zero_grad()
        (loss := (scales * (p - 3) ** 2).sum()).backward()
        return loss

    optimizer.step(closure)
    assert p.tolist() == pytest.approx([3] * 50, rel=2**-7)


def descend(optimizer, p, steps=5):
    def closure():
        p.grad = p.detach().copy()
        return (p.grad.astype(xp.float64) ** 2).sum() / 2

    for _ in range(steps):
        optimizer.step(closure)
    return p.tolist()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ["SGD", "Adam", "RMSprop", "Adagrad", "LBFGS"])
def test_a_state_of_the_first_release_goes_on(name, dtype):
    saved = xp.load(DATA / "half_optimizers_v1.safetensors")[f"{name} {dtype}"]
    results = []
    for kind in (dtype, "float32"):
        optimizer = getattr(optim, name)([p := nn.Parameter(saved["parameter"].astype(kind))])
        optimizer.load_state_dict(saved["optimizer"])
        assert all(x.dtype == xp.float32 for x in optimizer.state[p].values() if isinstance(x, xp.Array))
        results.append(descend(optimizer, p))
    assert results[0] == pytest.approx(results[1], abs=0.01) and results[0][0] < saved["parameter"][0]
    if name in ("Adam", "LBFGS"):
        p, optimizer = pickle.loads((DATA / "half_optimizers_v1.pickle").read_bytes())[f"{name} {dtype}"]
        assert descend(optimizer, p) == pytest.approx(results[0], abs=0.002)


@pytest.mark.parametrize("name", ["Adam", "NAdam", "RAdam", "RMSprop"])
def test_squares_that_pytorch_lost_in_float16_neither_throw_nor_stop_a_weight(name):
    other = torch.nn.Parameter(torch.zeros(2, dtype=torch.float16))
    theirs = getattr(torch.optim, name)([other], lr=1e-3, **{"centered": True} if name == "RMSprop" else {})
    other.grad = torch.asarray([1e-3, 3e4], dtype=torch.float16)
    for _ in range(8):
        theirs.step()
    ours = getattr(optim, name)([p := nn.Parameter(xp.zeros(2, dtype=xp.float16))])
    ours.load_state_dict(theirs.state_dict())
    p.grad = xp.asarray([0, 3e4], dtype=xp.float16)
    ours.step()
    assert abs(p[0].item()) < 2e-3 and -2e-2 < p[1].item() < 0


def test_a_subclass_keeps_the_precision_of_its_state():
    optimizer = optim.Optimizer([p := xp.ones(1, dtype=xp.float16)], {})
    optimizer.state[p] = {name: xp.ones(1, dtype=name) for name in ("float16", "float32", "float64")}
    optimizer.load_state_dict(optimizer.state_dict())
    assert [x.dtype for x in optimizer.state[p].values()] == [xp.float16, xp.float32, xp.float32]


@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize(("dtype", "passes"), [("float16", 2304), ("bfloat16", 512)])
def test_a_gradient_keeps_growing_over_many_backward_passes(dtype, passes, shape):
    p = nn.Parameter(xp.zeros(shape, dtype=dtype))
    for _ in range(passes + 1):
        p.sum().backward()
    assert p.grad.dtype == dtype and xp.all(p.grad == passes)
    optim.SGD([p]).zero_grad(set_to_none=False)
    p.sum().backward()
    assert xp.all(p.grad == 1)
