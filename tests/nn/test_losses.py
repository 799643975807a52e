"""The losses, with their reductions and targets, against PyTorch."""

import numpy as np
import pytest
from against_torch import torch
from layer_cases import Fixed, check, check_halves, check_transforms, check_values, each, function, layer

import arrayx as xp
from arrayx import nn

F = nn.functional
LABELS, GRID = np.array([2, 0, -100, 1]), np.array([[[0, 2], [1, 1]], [[2, 2], [0, 1]]])
P, Q = np.random.default_rng(0).dirichlet([2, 2, 2], (2, 4))
WEIGHT = Fixed(np.array([0.5, 2.0, 1.25]))


def weights(nn):
    library = torch if nn is torch.nn else xp
    return library.asarray(WEIGHT.values.tolist(), dtype=library.float32)


def cases(r):
    return [
        layer(lambda nn: nn.CrossEntropyLoss(reduction=r), (4, 3), LABELS),
        layer(lambda nn: nn.CrossEntropyLoss(weights(nn), reduction=r, label_smoothing=0.2), (4, 3), LABELS),
        layer(lambda nn: nn.CrossEntropyLoss(ignore_index=1, reduction=r, label_smoothing=0.1), (2, 3, 2, 2), GRID),
        layer(lambda nn: nn.CrossEntropyLoss(weights(nn), reduction=r), (3,), np.array(1)),
        layer(lambda nn: nn.CrossEntropyLoss(reduction=r), (4, 3), P),
        function(
            lambda F, x, t, w: F.cross_entropy(x, t, w, reduction=r, label_smoothing=0.3),
            (2, 3, 2),
            P.reshape(2, 3, 2),
            WEIGHT,
        ),
        layer(lambda nn: nn.NLLLoss(reduction=r), (4, 3), LABELS),
        function(lambda F, x, t, w: F.nll_loss(x, t, w, ignore_index=2, reduction=r), (2, 3, 2, 2), GRID, WEIGHT),
        layer(lambda nn: nn.MSELoss(reduction=r), (4, 3), (4, 3)),
        layer(lambda nn: nn.L1Loss(reduction=r), (4, 3), (4, 3)),
        layer(lambda nn: nn.HuberLoss(r, 0.7), (4, 3), (4, 3)),
        layer(lambda nn: nn.SmoothL1Loss(reduction=r, beta=0.7), (4, 3), (4, 3)),
        function(lambda F, x, t, w: F.mse_loss(x, t, reduction=r, weight=w), (4, 3), (4, 3), P),
        function(lambda F, x, t, w: F.l1_loss(x, t, reduction=r, weight=w), (4, 3), (4, 3), P),
        function(lambda F, x, t, w: F.huber_loss(x, t, r, weight=w), (4, 3), (4, 3), P),
        layer(lambda nn: nn.BCELoss(weights(nn), reduction=r), P, Q),
        layer(lambda nn: nn.BCEWithLogitsLoss(reduction=r), (4, 3), Q),
        layer(lambda nn: nn.BCEWithLogitsLoss(weights(nn), reduction=r, pos_weight=weights(nn)), (4, 3), Q),
        layer(lambda nn: nn.KLDivLoss(reduction=r.replace("mean", "batchmean")), np.log(P), Q),
        layer(lambda nn: nn.KLDivLoss(reduction=r.replace("mean", "batchmean"), log_target=True), np.log(P), np.log(Q)),
    ]


@each(cases("mean"))
def test_matches_pytorch(case):
    check(case)
    check_transforms(case)
    check_halves(case)


@pytest.mark.filterwarnings("ignore:size_average and reduce", "ignore:reduction. 'mean'")
@each(
    [
        *cases("sum"),
        *cases("none"),
        *[
            layer(lambda nn, s=s, r=r: nn.L1Loss(s, r, "sum"), (3,), (3,))
            for s in (None, True, False)
            for r in (None, True, False)
        ],
        function(lambda F, x, t: F.cross_entropy(x, t, None, False), (4, 3), LABELS),
        function(lambda F, x, t: F.cross_entropy(x, t), (2, 3), np.array([-100, -100])),
        function(lambda F, x, t, w: F.cross_entropy(x, t, w), (2, 3), np.array([-100, -100]), WEIGHT),
        function(lambda F, x, t: F.nll_loss(x, t), (2, 3), np.array([-100, -100])),
        function(lambda F, x, t: F.cross_entropy(x, t), (0, 3), LABELS[:0]),
        function(lambda F, x, t: F.cross_entropy(x, t), (2, 3), np.array([2, 0], dtype=np.uint8)),
        function(lambda F, x, t: F.cross_entropy(x, t), np.array([[900.0, -np.inf, -900]]), np.array([2])),
        function(lambda F, x, t: F.nll_loss(x, t), (3,), np.array(2)),
        function(lambda F, x, t: F.mse_loss(x, t), (0, 3), (0, 3)),
        function(lambda F, x, t: F.l1_loss(x, t), (4,), LABELS),
        function(lambda F, x, t: F.huber_loss(x, t), np.array([-1.0, 0, 1, 1e30]), np.zeros(4)),
        function(lambda F, x, t: F.smooth_l1_loss(x, t, beta=0.0), np.array([-1.0, 0, 1]), np.zeros(3)),
        function(
            lambda F, x, t: F.binary_cross_entropy(x, t, reduction="none"),
            np.array([0, 1, 0, 1, 1e-14, 0.5]),
            Fixed(np.array([1.0, 0, 0, 1, 1, 1])),
            slack=10,
        ),
        function(
            lambda F, x, t: F.binary_cross_entropy_with_logits(x, t, reduction="none"),
            np.array([-900.0, 0, 900] * 2),
            np.repeat([0.0, 1], 3),
        ),
        function(lambda F, x, t: F.kl_div(x, t), (2,), Fixed(np.array([0.0, 1]))),
    ]
)
def test_other_reductions_and_edge_values(case):
    check_values(case)


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
def test_targets_may_be_batched(loss):
    x, weight = xp.log(xp.asarray(P)), xp.asarray(WEIGHT.values)
    together = xp.vmap(lambda x, t: loss(x, t, weight, reduction="sum"))(x, xp.asarray(LABELS))
    assert xp.allclose(together, loss(x, xp.asarray(LABELS), weight, reduction="none"))


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
@pytest.mark.parametrize("target", [-1, 3])
@pytest.mark.parametrize("weight", [None, xp.ones(3)], ids=["plain", "weighted"])
def test_a_class_out_of_range_raises(loss, target, weight):
    with pytest.raises(IndexError, match=str(target)):
        loss(xp.ones((2, 3)), xp.asarray([0, target]), weight)


def test_an_unbatched_target_may_have_one_axis():
    assert F.nll_loss(xp.arange(3.0), xp.asarray([2]), reduction="none").tolist() == -2


def test_a_wider_target_promotes_a_half_input():
    assert F.mse_loss(xp.full(2, 300, dtype=xp.float16), xp.zeros(2, dtype=xp.float32)) == 90000


def test_a_broadcast_target_warns():
    with pytest.warns(UserWarning, match=r"broadcast to \(2, 2\)"):
        assert F.mse_loss(xp.ones((2, 1)), xp.zeros(2)) == 1


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x: F.mse_loss(x, x, reduction="batchmean"), ValueError, "reduction"),
        (lambda x: F.kl_div(x, x, reduction="average"), ValueError, "batchmean"),
        (lambda x: F.mse_loss(x, x, weight=x[0]), ValueError, "weight"),
        (lambda x: F.huber_loss(x, x, delta=0), ValueError, "delta"),
        (lambda x: F.smooth_l1_loss(x, x, beta=-1), ValueError, "beta"),
        (lambda x: F.binary_cross_entropy(x * 2, x), ValueError, "input must be from 0 to 1"),
        (lambda x: F.binary_cross_entropy(x, -x), ValueError, "target must be from 0 to 1"),
        (lambda x: F.binary_cross_entropy(x[0], x[0], x), ValueError, "does not broadcast"),
        (lambda x: F.binary_cross_entropy_with_logits(x, x[0]), ValueError, "input's shape"),
        (lambda x: F.cross_entropy(x, xp.asarray([0, 1, 2])), ValueError, r"indices of shape \(2,\)"),
        (lambda x: F.cross_entropy(x, xp.zeros(2)), TypeError, "integers"),
        (lambda x: F.cross_entropy(x, x, xp.ones(2)), ValueError, "3 classes"),
        (lambda x: F.cross_entropy(x, x, ignore_index=0), ValueError, "ignore_index"),
        (lambda x: F.cross_entropy(x, x, label_smoothing=2), ValueError, "label_smoothing"),
        (lambda x: F.nll_loss(x[0, 0], xp.asarray(0)), ValueError, "0-d"),
    ],
)
def test_bad_input_is_named(call, kind, words):
    with pytest.raises(kind, match=words):
        call(xp.ones((2, 3)))
