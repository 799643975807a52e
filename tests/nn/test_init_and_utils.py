"""Initial values, the clipping of gradients, and parameters as one vector."""

import math

import numpy as np
import pytest
from against_torch import torch
from layer_cases import assert_close, assert_same_distribution, assert_same_signature, values_of
from scipy import stats

import arrayx as xp
from arrayx import nn
from arrayx.nn import init

FILLS = [
    ("uniform_", (60, 50), (-1, 3)),
    ("normal_", (60, 50), (2, 0.5)),
    ("trunc_normal_", (60, 50), ()),
    ("trunc_normal_", (60, 50), (0.0, 2.0, 1.0, 7.0)),
    ("xavier_uniform_", (30, 20, 5), (2.0,)),
    ("xavier_normal_", (30, 20, 5), ()),
    ("kaiming_uniform_", (90, 10, 2, 2), (0.5,)),
    ("kaiming_normal_", (90, 10, 2, 2), (0, "fan_out", "tanh")),
    ("orthogonal_", (30, 20, 5), (2,)),
    ("sparse_", (60, 50), (0.31,)),
    ("constant_", (2, 3), (0.3,)),
    ("ones_", (), ()),
    ("zeros_", (2,), ()),
    ("eye_", (2, 3), ()),
    ("dirac_", (6, 2, 3, 4), (2,)),
    ("dirac_", (2, 3, 3), ()),
]


@pytest.mark.parametrize(("name", "shape", "args"), FILLS)
def test_fills_match_pytorch(name, shape, args):
    xp.random.seed(0), torch.manual_seed(0)
    ours, theirs, x = getattr(init, name), getattr(torch.nn.init, name), nn.Parameter(xp.empty(shape, dtype=xp.float32))
    assert_same_signature(ours, theirs)
    assert ours(x, *args) is x and x.requires_grad
    expected = theirs(torch.empty(shape), *args)
    if x.size < 1000:
        assert_close(x, expected, 0)
        return
    assert_same_distribution(values_of(x), values_of(expected))
    state = xp.random.get_state()
    ours(xp.empty((10**6, 10**6), device="meta"), *args)
    twins = [ours(xp.empty(shape, dtype=xp.float16), *args, generator=xp.random.default_rng(1)) for _ in range(2)]
    assert xp.all(twins[0] == twins[1]) and xp.random.get_state() == state


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal_matrices_are_orthogonal(shape):
    assert xp.allclose(xp.linalg.svdvals(init.orthogonal_(xp.empty(shape), 2)), 2)


def test_each_sparse_column_has_its_share_of_zeros():
    assert xp.count_nonzero(init.sparse_(xp.empty((10, 4)), 0.31), axis=0).tolist() == [6] * 4


def test_truncation_far_in_the_tail_stays_continuous():
    x = init.trunc_normal_(xp.empty(100), a=10, b=11, generator=xp.random.default_rng(0))
    assert len(set(x.tolist())) == 100 and 10 < x.min() < x.mean() < 10.2


@pytest.mark.parametrize(
    "args", [("conv_transpose2d",), ("tanh",), ("relu",), ("selu",), ("leaky_relu",), ("leaky_relu", 2)]
)
def test_gains_match_pytorch(args):
    assert init.calculate_gain(*args) == torch.nn.init.calculate_gain(*args)


def with_gradients(lib, first=1.0):
    parameters = [lib.nn.Parameter(lib.asarray(np.ones(shape))) for shape in ((2, 3), (), (4,))]
    for parameter in parameters[:2]:
        values = first + np.arange(math.prod(parameter.shape)).reshape(parameter.shape)
        parameter.grad = lib.asarray(np.asarray(-values))
    return parameters


@pytest.mark.parametrize(
    ("name", "args"),
    [
        *[("clip_grad_norm_", (limit, order)) for limit in (0.5, 100) for order in (2, 1, 0.5, "inf")],
        ("clip_grad_value_", (2.5,)),
    ],
)
@pytest.mark.parametrize("first", [1.0, math.inf, math.nan])
def test_clipping_matches_pytorch(name, args, first):
    assert_same_signature(getattr(nn.utils, name), getattr(torch.nn.utils, name))
    results = []
    for lib in xp, torch:
        parameters = with_gradients(lib, first)
        results.append([getattr(lib.nn.utils, name)(iter(parameters), *args), *(p.grad for p in parameters)])
    assert_close(*results, 1e-12)


def test_gradients_from_one_cotangent_are_each_clipped_once():
    a, b = nn.Parameter(xp.ones(2)), nn.Parameter(xp.ones(2))
    (a + b).sum().backward()
    assert nn.utils.clip_grad_norm_([a, b], 1) == 2 and xp.allclose(a.grad, 0.5) and xp.allclose(b.grad, 0.5)
    assert nn.utils.clip_grad_norm_([], 1) == 0 and nn.utils.clip_grad_norm_(a, 1) < 1


def test_parameters_pass_through_a_vector():
    parameters = with_gradients(xp)
    nn.utils.vector_to_parameters(xp.arange(11.0), parameters)
    vector = nn.utils.parameters_to_vector(parameters)
    assert vector.tolist() == list(range(11)) and vector.requires_grad and parameters[1] == 6


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x: init.calculate_gain("gelu"), ValueError, "'relu'"),
        (lambda x: init.calculate_gain("leaky_relu", "1"), ValueError, "slope"),
        (lambda x: init.kaiming_normal_(x, mode="fan"), ValueError, "fan_in"),
        (lambda x: init.xavier_normal_(x[0]), ValueError, "at least 2"),
        (lambda x: init.dirac_(x[None], 2), ValueError, "2 groups"),
        (lambda x: init.uniform_(x, 1, 0), ValueError, "1 and 0"),
        (lambda x: init.normal_(x, std=-1), ValueError, "std"),
        (lambda x: init.normal_(x.astype(xp.int8)), TypeError, "int8"),
        (lambda x: init.normal_(x, generator=torch.Generator()), TypeError, "arrayx.random.Generator"),
        (lambda x: nn.utils.clip_grad_norm_(with_gradients(xp, math.nan), 1, 2, True), RuntimeError, "non-finite"),
        (lambda x: nn.utils.vector_to_parameters(x[0], [x]), ValueError, r"\(6,\)"),
    ],
)
def test_bad_input_is_named(call, kind, words):
    with pytest.raises(kind, match=words):
        call(xp.ones((2, 3)))


@pytest.mark.parametrize(
    ("mean", "std", "a", "b"),
    [(0, 1, -40, -39), (0, 1, 39, math.inf), (3, 0.02, -2, 2), (-5, 2, 11, 12), (0, 1, 7.9, 9), (0, 1, 300, 300.001),
     (0, 1, -0.004, 0.005), (0, 1, -math.inf, -6)],
)  # fmt: skip
def test_truncation_has_its_distribution_anywhere(mean, std, a, b):
    x = init.trunc_normal_(xp.empty(5000), mean, std, a, b, xp.random.default_rng(0))
    assert stats.kstest(x.tolist(), stats.truncnorm((a - mean) / std, (b - mean) / std, mean, std).cdf).pvalue > 0.01


@pytest.mark.parametrize(("std", "a", "b"), [(1, -1e-20, 2e-20), (1e30, 1, 2), (1, 1, 1 + 1e-13)])
def test_a_narrow_truncation_is_uniform(std, a, b):
    x = init.trunc_normal_(xp.empty(5000), 0, std, a, b, xp.random.default_rng(0))
    assert stats.kstest(x.tolist(), stats.uniform(a, b - a).cdf).pvalue > 0.01


@pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16, xp.float32])
@pytest.mark.parametrize(("a", "b"), [(-40.1, -39.1), (0.1, 0.11), (1e4, 2e4), (2, 2)])
def test_truncation_holds_after_rounding(dtype, a, b):
    x = init.trunc_normal_(xp.empty(2000, dtype=dtype), a=a, b=b, generator=xp.random.default_rng(0))
    assert a <= x.min().item() <= x.max().item() <= b


def test_a_fill_takes_tracked_arguments_as_constants():
    w, s = nn.Parameter(xp.empty((2, 2))), nn.Parameter(xp.asarray(0.5))
    for fill in init.uniform_, init.normal_, init.trunc_normal_, init.xavier_normal_, init.orthogonal_, init.constant_:
        w.grad = None
        fill(w, s).sum().backward()
        assert w.grad.tolist() == [[1, 1], [1, 1]] and s.grad is None


@pytest.mark.parametrize("order", [2, 1, 3, math.inf])
@pytest.mark.parametrize(
    ("dtype", "size", "limit"),
    [("float16", 2e4, 1), ("float16", 6e4, 1e-2), ("bfloat16", 1e30, 1e-20), ("float32", 1e20, 1),
     ("float32", 1e30, 1e-20), ("float32", 3e38, 1), ("float64", 1e308, 1)],
)  # fmt: skip
def test_clipping_survives_the_range_of_the_dtype(dtype, size, limit, order):
    parameters = [nn.Parameter(xp.zeros(count, dtype=dtype)) for count in (99, ())]
    for p in parameters:
        p.grad = xp.full_like(p.detach(), size)
    expected = xp.asarray(p.grad.item() * 100 ** (1 / order)).astype("float64" if dtype == "float64" else "float32")
    norm = nn.utils.clip_grad_norm_(parameters, limit, order)
    assert norm.dtype == expected.dtype and norm.item() == pytest.approx(expected.item(), 1e-5)
    for p in parameters:
        assert p.grad.min().item() == pytest.approx(limit / 100 ** (1 / order), 8 * xp.finfo(dtype).eps, 0)


@pytest.mark.parametrize("clip", [nn.utils.clip_grad_norm_, nn.utils.clip_grad_value_])
def test_clipping_takes_a_limit_beyond_the_dtype_and_none_below_0(clip):
    (p := nn.Parameter(xp.zeros(4, dtype=xp.float16))).grad = xp.full(4, 6e4, dtype=xp.float16)
    clip([p], 1e6)
    with pytest.raises(ValueError, match="at least 0"):
        clip([p], -1)
    assert p.grad.tolist() == [6e4] * 4
