"""Linear layers, embeddings, dropout and padding, against PyTorch."""

import math

import numpy as np
import pytest
from against_torch import torch
from layer_cases import Fixed, assert_close, check, each, function, layer

import arrayx as xp
from arrayx import nn

F = nn.functional
WORDS = np.array([[1, 4, 1], [0, 1, 4]])

CASES = [
    layer(lambda nn: nn.Linear(3, 4), (2, 5, 3)),
    layer(lambda nn: nn.Linear(3, 4, bias=False), (3,)),
    layer(lambda nn: nn.Linear(3, 4), (0, 3)),
    function(lambda F, x, w: F.linear(x, w), (2, 3), (3,)),
    function(lambda F, x, w, b: F.linear(x, w, b), (2, 3), (4, 3), (2, 1)),
    layer(lambda nn: nn.Bilinear(3, 4, 2), (2, 5, 3), (2, 5, 4)),
    layer(lambda nn: nn.Bilinear(3, 4, 2, bias=False), (3,), (4,)),
    layer(lambda nn: nn.Sequential(nn.Linear(3, 4), nn.ReLU(True), nn.Sequential(nn.Linear(4, 2), nn.GELU())), (5, 3)),
    layer(lambda nn: nn.Identity(3, unused=4), (2,)),
    layer(lambda nn: nn.Flatten(), (0, 3, 4)),
    layer(lambda nn: nn.Flatten(0, -2), (2, 3, 4)),
    layer(lambda nn: nn.Flatten(0), ()),
    layer(lambda nn: nn.Unflatten(-1, (2, -1)), (0, 6)),
    layer(lambda nn: nn.Unflatten(0, [3, 2]), (6, 2)),
    layer(lambda nn: nn.ZeroPad2d(1), (2, 3, 4)),
    layer(lambda nn: nn.ZeroPad2d((1, -1, 0, 2)), (2, 3, 4)),
    layer(lambda nn: nn.Dropout(0.3), (2, 3), is_random=True),
    layer(lambda nn: nn.Dropout(1.0), (2, 3)),
    layer(lambda nn: nn.Dropout1d(), (2, 3), is_random=True),
    layer(lambda nn: nn.Dropout2d(0.0, True), (2, 3, 1, 2)),
    layer(lambda nn: nn.Dropout3d(), (2, 3, 1, 2), is_random=True),
    layer(lambda nn: nn.Embedding(5, 3), WORDS),
    layer(lambda nn: nn.Embedding(5, 3), np.array(2, dtype=np.int32)),
    layer(lambda nn: nn.Embedding(5, 3, padding_idx=-1), WORDS),
    layer(lambda nn: nn.Embedding(5, 3, max_norm=1.2, norm_type=1.0), WORDS),
    layer(lambda nn: nn.Embedding(5, 3, 0, scale_grad_by_freq=True), WORDS),
    function(lambda F, i, w: F.embedding(i, w, -1), WORDS[:0], (5, 2)),
    function(lambda F, i: F.one_hot(i, 6), WORDS),
    function(lambda F, x: F.normalize(x), (2, 3, 4)),
    function(lambda F, x: F.normalize(x, 1.5, (0, 2), 3.0), (2, 3, 4)),
    function(lambda F, x: F.normalize(x, math.inf, 0), (3, 2)),
    function(lambda F, x: F.normalize(x), np.zeros((1, 2))),
    function(lambda F, x, y: F.cosine_similarity(x, y), (2, 3, 4), (1, 4)),
    function(lambda F, x, y: F.cosine_similarity(x, y, -1, 0.1), np.array([[0, 0], [0.01, 0.02]]), Fixed((2,))),
    function(lambda F, x: F.pad(x, (2, -1), value=3.5), (3,)),
    *[
        function(lambda F, x, mode=mode, widths=widths: F.pad(x, widths, mode), (2, 3, 4, 5))
        for mode in ("constant", "reflect", "replicate", "circular")
        for widths in ((1, 2, 3, 0), (-1, 3, 2, -1), (3, -2, -1, -1), (0, 0, 0, 0), (1, 1, 0, 2, 2, 1))
    ],
]


@each(CASES)
def test_matches_pytorch(case):
    check(case)


@pytest.mark.parametrize(
    ("name", "shape", "axes"),
    [
        ("dropout", (40, 50), 2),
        ("dropout1d", (40, 50, 2), 2),
        ("dropout1d", (2000, 2), 1),
        ("dropout2d", (40, 50, 2, 2), 2),
        ("dropout3d", (40, 50, 2, 1, 2), 2),
        ("dropout3d", (2000, 2, 1, 2), 1),
    ],
)
@pytest.mark.parametrize("dtype", [xp.float32, xp.bfloat16])
def test_dropout_drops_whole_channels_and_scales_the_rest(name, shape, axes, dtype):
    xp.random.seed(0)
    x = xp.ones(shape, dtype=dtype).requires_grad_()
    y = getattr(F, name)(x, 0.75)
    y.sum().backward()
    channels = y.detach().reshape(math.prod(shape[:axes]), -1)
    assert y.dtype == dtype and xp.all(x.grad == y) and xp.all(channels == channels[:, :1])
    assert set(channels[:, 0].tolist()) == {0, 4} and 400 < xp.count_nonzero(channels[:, 0]) < 600
    xp.random.seed(0)
    z = xp.ones(shape, dtype=dtype)
    assert getattr(F, name)(z, 0.75, inplace=True) is z and xp.all(z == y)


def test_each_member_of_a_batch_gets_its_own_dropout():
    xp.random.seed(0)
    first, second = xp.vmap(F.dropout)(xp.ones((2, 64)))
    assert xp.any(first != second)


def test_pretrained_embeddings_are_shared_and_frozen():
    table = xp.ones((3, 2))
    frozen = nn.Embedding.from_pretrained(table, padding_idx=0)
    table[1] = 5
    assert frozen(xp.asarray([0, 1])).tolist() == [[1, 1], [5, 5]] and not frozen.weight.requires_grad
    assert nn.Embedding.from_pretrained(table, freeze=False).weight.requires_grad


def test_embedding_options_under_vmap():
    embedding = nn.Embedding(5, 3, 0, 0.5, scale_grad_by_freq=True)
    gradient = xp.grad(lambda weight, words: (nn.functional_call(embedding, {"weight": weight}, words) ** 2).sum())
    together = xp.vmap(gradient, in_axes=(None, 0))(embedding.weight.detach(), xp.asarray(WORDS))
    assert xp.allclose(together, xp.stack([gradient(embedding.weight.detach(), row) for row in xp.asarray(WORDS)]))


def test_one_hot_counts_the_classes():
    assert_close(F.one_hot(xp.asarray(WORDS)), torch.nn.functional.one_hot(torch.asarray(WORDS)), 0)


def test_normalize_writes_to_out():
    out = xp.empty((1, 2))
    assert F.normalize(xp.asarray([[3.0, 4.0]]), out=out) is out and out.tolist() == [[0.6, 0.8]]


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: nn.Linear(3, 4)(xp.ones((2, 5))), ValueError, r"\(2, 5\)"),
        (lambda: nn.Bilinear(3, 4, 2)(xp.ones(4), xp.ones(3)), ValueError, "do not fit"),
        (lambda: nn.Bilinear(3, 4, 2)(xp.ones((1, 3)), xp.ones((2, 4))), ValueError, "must agree"),
        (lambda: nn.Flatten(1, 0)(xp.ones((2, 3))), ValueError, "after end_dim"),
        (lambda: nn.Flatten()(xp.ones(2)), IndexError, "axis 1"),
        (lambda: nn.Unflatten(0, 3), TypeError, "tuple of integers"),
        (lambda: nn.Unflatten(1, (2, 2))(xp.ones((0, 6))), ValueError, r"\(2, 2\)"),
        (lambda: nn.Dropout(1.5), ValueError, "1.5"),
        (lambda: F.dropout(xp.ones(1), -1, training=False), ValueError, "-1"),
        (lambda: F.dropout1d(xp.ones(1)), RuntimeError, "expected shape"),
        (lambda: nn.Embedding(3, 2, sparse=True), NotImplementedError, "sparse=False"),
        (lambda: nn.Embedding(3, 2, 3), AssertionError, "padding_idx 3"),
        (lambda: nn.Embedding.from_pretrained(xp.ones(3)), AssertionError, "matrix"),
        (lambda: nn.Embedding(3, 2)(xp.asarray([-1])), IndexError, "-1"),
        (lambda: nn.Embedding(3, 2, max_norm=1.0)(xp.asarray([3])), IndexError, "3"),
        (lambda: F.one_hot(xp.asarray([0, -2]), 3), IndexError, "class -2"),
        (lambda: F.one_hot(xp.ones(2)), TypeError, "integers"),
        (lambda: xp.vmap(F.one_hot)(xp.asarray([1])), ValueError, "num_classes"),
        (lambda: F.normalize(xp.ones((1, 2)), out=xp.ones((2, 2))), ValueError, "out must"),
        (lambda: F.pad(xp.ones(3), (1, 1, 1)), ValueError, "two widths"),
        (lambda: F.pad(xp.ones(3), (-2, -2)), ValueError, "crops more"),
        (lambda: F.pad(xp.ones(3), (3, 0), "reflect"), ValueError, "at most 2"),
        (lambda: F.pad(xp.ones(3), (4, 0), "circular"), ValueError, "at most 3"),
        (lambda: F.pad(xp.ones(3), (1, 0), "replicate", 2), ValueError, "no value"),
        (lambda: F.pad(xp.ones(3), (1, 0), "edge"), NotImplementedError, "'replicate'"),
    ],
)
def test_bad_input_is_named(call, kind, words):
    with pytest.raises(kind, match=words):
        call()
