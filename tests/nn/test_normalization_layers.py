"""The normalisations, and their running statistics."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from against_torch import torch
from layer_cases import Fixed, assert_close, check, check_halves, check_transforms, each, function, layer
from refusals import assert_same_refusal

import arrayx
from arrayx import nn
from arrayx.nn import functional as F

VARIANCES = Fixed(np.array([0.5, 1.0, 2.0]))

CASES = [
    layer(lambda nn: nn.BatchNorm1d(3), (5, 3)),
    layer(lambda nn: nn.BatchNorm1d(3, momentum=None, bias=False), (2, 3, 4)),
    layer(lambda nn: nn.BatchNorm1d(3), (0, 3)),
    layer(lambda nn: nn.BatchNorm2d(3, 0.1, 0.3, affine=False), (1, 3, 4, 2)),
    layer(lambda nn: nn.BatchNorm3d(3, track_running_stats=False), (2, 3, 2, 3, 2)),
    layer(lambda nn: nn.InstanceNorm1d(3), (3, 5)),
    layer(lambda nn: nn.InstanceNorm1d(3, momentum=None, track_running_stats=True), (2, 3, 5)),
    layer(lambda nn: nn.InstanceNorm2d(3, affine=True, track_running_stats=True), (2, 3, 4, 2)),
    layer(lambda nn: nn.InstanceNorm3d(3, affine=True, bias=False), (2, 3, 2, 3, 2)),
    layer(lambda nn: nn.GroupNorm(2, 6), (2, 6, 3, 2)),
    layer(lambda nn: nn.GroupNorm(1, 4, affine=False), (3, 4)),
    layer(lambda nn: nn.GroupNorm(2, 4, bias=False), (2, 4, 2, 1, 2, 2)),
    layer(lambda nn: nn.LayerNorm(5), (2, 3, 5)),
    layer(lambda nn: nn.LayerNorm(5), (0, 5)),
    layer(lambda nn: nn.LayerNorm([3, 5], bias=False), (2, 3, 5)),
    layer(lambda nn: nn.LayerNorm((3, 5), 0.1, elementwise_affine=False), (3, 5)),
    layer(lambda nn: nn.RMSNorm(5), np.linspace(-1e-4, 1e-4, 10).reshape(2, 5), slack=100),
    layer(lambda nn: nn.RMSNorm((3, 5), 0.1, False), (2, 3, 5)),
    function(lambda F, *args: F.batch_norm(*args), (2, 3, 4), Fixed((3,)), VARIANCES, None, (3,)),
    function(lambda F, x, m, v: (F.batch_norm(x, m, v, training=True), m, v), (4, 3), Fixed((3,)), VARIANCES),
    function(lambda F, x, m, v: (F.instance_norm(x, m, v), m, v), (2, 3, 4), Fixed((3,)), VARIANCES),
    function(lambda F, x, b: F.group_norm(x, 2, b.detach(), b), (2, 4, 3), (4,)),
    function(lambda F, x, b: F.layer_norm(x, [4, 3], None, b), (2, 4, 3), (4, 3)),
    function(lambda F, x, w: F.rms_norm(x, [3], w), (2, 3), (3,)),
]


@each(CASES)
def test_matches_pytorch(case):
    check(case)


@each([case for case in CASES if case.is_layer][::3])
def test_layers_under_transforms_and_in_half_precision(case):
    check_transforms(case)
    check_halves(case)


def batch(*shape):
    return arrayx.random.default_rng(0).standard_normal(shape, dtype=arrayx.float32)


@pytest.mark.filterwarnings("ignore:Mismatch dtype between input and weight")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    "build",
    [
        lambda nn: nn.BatchNorm1d(4),
        lambda nn: nn.BatchNorm1d(4, affine=False),
        lambda nn: nn.InstanceNorm1d(4, affine=True),
        lambda nn: nn.GroupNorm(2, 4),
        lambda nn: nn.LayerNorm(5),
        lambda nn: nn.RMSNorm(5),
    ],
)
def test_float32_parameters_keep_a_half_precision_input(build, dtype):
    ours, theirs = build(nn), build(torch.nn)
    x = (1000 * batch(3, 4, 5)).astype(dtype)  # whose variance is too large for float16
    for training in True, False:
        found = ours.train(training)(x)
        expected = theirs.train(training)(torch.asarray(x.astype("float32")).to(getattr(torch, dtype)))
        assert found.dtype == x.dtype
        assert_close(found.astype("float32"), expected.float(), 1e-2)
        assert_close(list(ours.buffers()), list(theirs.buffers()), 1e-5)


@pytest.mark.parametrize(
    "differentiate",
    [
        lambda f, x: f(x.requires_grad_()).backward(),
        lambda f, x: arrayx.grad(f)(x),
        lambda f, x: arrayx.jvp(f, (x,), (x,)),
        lambda f, x: arrayx.hessian(f)(x),
        lambda f, x: arrayx.grad(arrayx.checkpoint(f))(x),
    ],
    ids=["tape", "grad", "jvp", "hessian", "checkpoint"],
)
@pytest.mark.parametrize("momentum", [0.1, None])
def test_running_statistics_are_updated_once_in_place_and_stay_untracked(differentiate, momentum):
    plain, norm = nn.BatchNorm1d(2, momentum=momentum), nn.BatchNorm1d(2, momentum=momentum)
    buffers = list(norm.buffers())
    plain(batch(3, 2))
    differentiate(lambda x: (norm(x) ** 3).sum(), batch(3, 2))
    assert all(buffer._tracker is None for buffer in buffers)
    assert_close(buffers, list(plain.buffers()), 1e-6)


def test_vmap_updates_only_statistics_that_it_maps():
    x, norm = batch(3, 4, 2), nn.BatchNorm1d(2)
    with pytest.raises(RuntimeError, match="track_running_stats=False"):
        arrayx.vmap(norm)(x)
    assert [buffer.tolist() for buffer in norm.buffers()] == [[0, 0], [1, 1], 0]
    assert_close(arrayx.vmap(norm.eval())(x), norm(x.reshape(12, 2)).reshape(x.shape), 1e-6)

    def updated(x, mean, var):
        F.batch_norm(x, mean, var, training=True)
        return mean

    start = arrayx.ones((3, 2), dtype=arrayx.float32)
    assert_close(arrayx.vmap(updated)(x, start * 0, start), 0.1 * x.mean(axis=1), 1e-6)


def test_a_refused_batch_is_not_counted():
    norm = nn.BatchNorm1d(2)
    with pytest.raises(ValueError, match="more than 1 value per channel"):
        norm(batch(1, 2))
    assert norm.num_batches_tracked == 0


def test_an_old_checkpoint_needs_no_count_of_batches():
    state = nn.BatchNorm2d(2).state_dict()
    del state["num_batches_tracked"]
    assert not any(nn.BatchNorm2d(2).load_state_dict(state))


def test_instance_norm_warns_of_a_number_of_features_that_it_does_not_need():
    with pytest.warns(UserWarning, match="num_features is 2"):
        nn.InstanceNorm1d(2)(batch(1, 3, 4))


@pytest.mark.parametrize(
    "call",
    [
        lambda nn, ones: nn.BatchNorm2d(2)(ones((2, 2, 2))),
        lambda nn, ones: nn.BatchNorm1d(2)(ones((2, 3))),
        lambda nn, ones: nn.BatchNorm1d(1).eval()(ones((2, 3))),
        lambda nn, ones: nn.BatchNorm1d(2, eps=0)(ones((2, 2))),
        lambda nn, ones: nn.functional.batch_norm(ones((2, 2)), None, None),
        lambda nn, ones: nn.functional.batch_norm(ones((2, 2)), ones(2), None, training=True),
        lambda nn, ones: nn.InstanceNorm1d(2)(ones((3, 2, 1))),
        lambda nn, ones: nn.InstanceNorm2d(2)(ones((2, 2))),
        lambda nn, ones: nn.InstanceNorm1d(2, affine=True)(ones((3, 4))),
        lambda nn, ones: nn.GroupNorm(2, 3),
        lambda nn, ones: nn.GroupNorm(2, 2)(ones((1, 2))),
        lambda nn, ones: nn.GroupNorm(2, 2)(ones(2)),
        lambda nn, ones: nn.functional.group_norm(ones((2, 3)), 2),
        lambda nn, ones: nn.LayerNorm(2)(ones((2, 3))),
        lambda nn, ones: nn.functional.layer_norm(ones((2, 3)), (2, 3), ones((3, 2))),
        lambda nn, ones: nn.RMSNorm((2, 3))(ones(3)),
    ],
)
def test_refuses_what_pytorch_does(call):
    assert_same_refusal(call)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("way", ["built", "converted", "assigned"])
def test_a_half_precision_norm_keeps_float32_statistics(dtype, way):
    wide, norm = nn.BatchNorm1d(2, momentum=0.01), nn.BatchNorm1d(2, momentum=0.01, dtype=dtype)
    if way == "converted":
        norm.double().to(dtype)
    elif way == "assigned":
        state = {key: x.astype(dtype) if x.ndim else x for key, x in norm.state_dict().items()}
        norm.load_state_dict(state, assign=True)
    x = (1000 * batch(8, 2) + 3000).astype(dtype)
    for _ in range(300):
        wide(x), norm(x)
    norm.to(dtype)
    assert_close(list(norm.buffers()), list(wide.buffers()), 1e-6)
    assert norm.weight.dtype == norm.eval()(x).dtype == x.dtype


@pytest.mark.parametrize(
    "mapped",
    [
        lambda f: arrayx.vmap(arrayx.vmap(f)),
        lambda f: arrayx.vmap(arrayx.vmap(arrayx.grad(f))),
        lambda f: arrayx.vmap(arrayx.compile(arrayx.vmap(f))),
        lambda f: arrayx.vmap(arrayx.vmap(arrayx.compile(f))),
        lambda f: arrayx.compile(arrayx.vmap(arrayx.vmap(f))),
    ],
)
@pytest.mark.filterwarnings("ignore:compiled .* runs eagerly")
def test_mapped_statistics_are_updated_for_the_caller(mapped):
    x, means, variances = arrayx.arange(24.0).reshape(2, 3, 4, 1), arrayx.zeros((2, 3, 1)), arrayx.ones((2, 3, 1))
    step = mapped(lambda x, mean, var: F.batch_norm(x, mean, var, training=True, momentum=0.5).sum())
    for _ in range(2):
        step(x, means, variances)
    assert arrayx.allclose(means, x.mean(axis=2) * 0.75)
    assert arrayx.allclose(variances, 0.25 + x.var(axis=2, ddof=1) * 0.75)


def test_half_statistics_in_a_pickle_of_the_first_release_go_on_in_float32():
    norm = pickle.loads((Path(__file__).parents[1] / "data" / "half_norm_v1.pickle").read_bytes())
    norm(arrayx.asarray([[-3000.0], [3000.0]], dtype="float16"))
    assert norm.running_var.item() == pytest.approx(0.9 * 2 + 0.1 * 18e6)
