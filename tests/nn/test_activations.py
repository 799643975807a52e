"""The activations, as modules and as functions, against PyTorch."""

import numpy as np
import pytest
from against_torch import torch
from layer_cases import (
    assert_same_signature,
    check,
    check_halves,
    check_transforms,
    check_values,
    each,
    function,
    layer,
)

import arrayx as xp
from arrayx import nn

F = nn.functional
KINKS = np.array([-1e30, -800, -90, -6, -3, -1, -0.5, -0.0, 0, 1e-30, 0.25, 0.5, 1, 3, 6, 20, 21, 90, 800, 1e30])

ELEMENTWISE = [
    lambda nn: nn.ReLU(),
    lambda nn: nn.ReLU6(),
    lambda nn: nn.LeakyReLU(),
    lambda nn: nn.LeakyReLU(-2.0),
    lambda nn: nn.PReLU(),
    lambda nn: nn.ELU(),
    lambda nn: nn.ELU(2.0),
    lambda nn: nn.SELU(),
    lambda nn: nn.CELU(0.5),
    lambda nn: nn.GELU(),
    lambda nn: nn.SiLU(),
    lambda nn: nn.Mish(),
    lambda nn: nn.Sigmoid(),
    lambda nn: nn.LogSigmoid(),
    lambda nn: nn.Tanh(),
    lambda nn: nn.Hardtanh(),
    lambda nn: nn.Hardtanh(-0.5, 3),
    lambda nn: nn.Hardswish(),
    lambda nn: nn.Softplus(),
    lambda nn: nn.Softplus(2, 1),
    lambda nn: nn.Softsign(),
    lambda nn: nn.Tanhshrink(),
    lambda nn: nn.Softshrink(),
    lambda nn: nn.Hardshrink(1.0),
    lambda nn: nn.Threshold(0.5, -2.0),
]
CASES = [
    *[layer(build, (3, 4)) for build in ELEMENTWISE],
    layer(lambda nn: nn.Hardsigmoid(), (3, 4), slack=30),  # PyTorch's slope is a float32 sixth
    layer(lambda nn: nn.GELU("tanh"), (3, 4)),
    layer(lambda nn: nn.PReLU(3, 0.1), (2, 3, 4)),
    layer(lambda nn: nn.PReLU(), ()),
    layer(lambda nn: nn.GLU(), (3, 4)),
    layer(lambda nn: nn.GLU(0), (2, 3)),
    layer(lambda nn: nn.Softmax(1), (2, 3, 4)),
    layer(lambda nn: nn.Softmax(-1), (0, 3)),
    layer(lambda nn: nn.Softmax(0), ()),
    layer(lambda nn: nn.Softmin(0), (2, 3)),
    layer(lambda nn: nn.LogSoftmax(-1), (2, 3)),
]


@each(CASES)
def test_matches_pytorch(case):
    check(case)
    check_transforms(case)
    check_halves(case)


@each(
    [
        *[layer(build, values) for build in ELEMENTWISE for values in (KINKS[1:-1], KINKS[[0, -1]])],
        layer(lambda nn: nn.Hardsigmoid(), KINKS, slack=30),
        layer(lambda nn: nn.GELU("tanh"), KINKS[1:-1]),
        function(lambda F, x: F.softmax(x, 0), KINKS),
        function(lambda F, x: F.log_softmax(x, 0), KINKS[1:-1]),
        function(lambda F, x: F.threshold(F.hardtanh(x, np.float64(-2)), 0, np.float64(3)), (4,)),
        function(lambda F, x: F.relu(x), np.array([-1, 2])),
        function(lambda F, x: F.relu6(x), np.array([-1, 2, 9])),
    ]
)
def test_kinks_large_values_and_integers(case):
    check_values(case)


@pytest.mark.parametrize(
    "name",
    [
        "ReLU",
        "ReLU6",
        "LeakyReLU",
        "ELU",
        "SELU",
        "CELU",
        "SiLU",
        "Mish",
        "Hardtanh",
        "Hardsigmoid",
        "Hardswish",
        "Threshold",
    ],
)
def test_inplace_writes_and_returns_the_input(name):
    args = (0.5, 2.0) if name == "Threshold" else ()
    inplace, plain = getattr(nn, name)(*args, inplace=True), getattr(nn, name)(*args)
    x = xp.asarray(KINKS[1:-1]).requires_grad_()
    y = x * 1
    assert inplace(y) is y and xp.all(y == plain(x))
    y.sum().backward()
    assert xp.all(x.grad == xp.grad(lambda x: plain(x).sum())(x.detach()))
    assert repr(inplace) == repr(getattr(torch.nn, name)(*args, inplace=True))


def test_functions_have_pytorchs_signatures():
    for name in F.__all__:
        assert_same_signature(getattr(F, name), getattr(torch.nn.functional, name))


@pytest.mark.parametrize(("ndim", "axis"), [(1, 0), (2, 1), (3, 0), (4, 1)])
def test_softmax_warns_of_the_axis_that_it_guesses(ndim, axis):
    with pytest.warns(UserWarning, match=f"dim={axis}") as caught:
        y = nn.Softmax()(xp.ones((2, 4, 1, 1)[:ndim]))
    assert xp.all(y.sum(axis=axis) == 1) and caught[0].filename == __file__


def test_softmax_casts_first():
    assert F.log_softmax(xp.ones(2, dtype=xp.float16), 0, dtype=xp.float32).dtype == xp.float32


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x: F.gelu(x, "fast"), ValueError, "'tanh'"),
        (lambda x: F.prelu(x, xp.ones(2)), ValueError, "1 or 3 slopes"),
        (lambda x: F.hardtanh(x, 2, 1), ValueError, "2 and 1"),
        (lambda x: nn.Hardtanh(1, 1), AssertionError, "1 and 1"),
        (lambda x: F.celu(x, 0), ValueError, "alpha"),
        (lambda x: F.softshrink(x, -1), ValueError, "lambd"),
        (lambda x: F.glu(x), ValueError, "even"),
        (lambda x: F.softmax(x, 2), IndexError, "axis 2"),
        (lambda x: F.silu(x.astype(xp.int64), inplace=True), TypeError, "inplace"),
    ],
)
def test_bad_input_is_named(call, kind, words):
    with pytest.raises(kind, match=words):
        call(xp.ones((2, 3)))
