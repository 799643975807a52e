"""A large product whose rows are reduced is never stored whole, and gives eager's results."""

import numpy as np
import pytest

import arrayx as xp
from arrayx._compiler import blocking
from arrayx._compiler.machine import routines


def distances(a, b):
    return xp.sum(a * a, axis=1)[:, None] + xp.sum(b * b, axis=1) - 2 * (a @ b.T)


def centred(a, b):
    scores = a @ b.T
    top = xp.max(scores, axis=-1)
    return xp.sum(scores - top[:, None], axis=1, keepdims=True), top


def with_a_write(a, b):
    scores = a @ b.T
    a += 1
    b[:, 0] = xp.min(scores + a[:, :1], axis=1)[: len(b)]
    return a * 2


IN_BLOCKS = [
    lambda a, b: xp.min(xp.sqrt(xp.clip(distances(a, b), 0.0, None)), axis=1),
    lambda a, b: xp.take(b, xp.argmin(distances(a, b), axis=1), axis=0),
    lambda a, b: xp.count_nonzero(a @ b.T > xp.flip(a, axis=0) @ (b * 2).T, axis=-1),
    lambda a, b: xp.any(xp.astype(a @ b.T, xp.int32) % 7 == xp.astype(a[:, 2:3], xp.int32), axis=1),
    lambda a, b: xp.max(a @ b.T, axis=1)[:, None] * a[:, :3].T.copy().T,
    lambda a, b: xp.sum(xp.max(a @ b.T, axis=1)) + xp.min(xp.abs(a @ (b + 1).T), axis=1),
    lambda a, b: xp.max(a @ b.T * xp.broadcast_to(b[:, 0], (len(a), len(b))), axis=1),
    lambda a, b: xp.round(xp.var(a @ b.T, axis=1, correction=69)) // 1e3,
    centred,
    with_a_write,
]
WHOLE = [
    lambda a, b: xp.max(2 * a @ b.T, axis=1) - xp.min(2 * a @ b.T, axis=1),
    lambda a, b: xp.min(a @ b.T, axis=0),
    lambda a, b: (s := a @ b.T, xp.max(s, axis=1)),
    lambda a, b: xp.sum((s := a @ b.T) - xp.max(s, axis=1)[: len(b)], axis=1),
    lambda a, b: xp.sum((s := a[: len(b)] @ b.T) - xp.max(s, axis=1), axis=1),
    lambda a, b: xp.sum((s := a @ b.T) - xp.flip(xp.max(s, axis=1))[:, None], axis=1),
    lambda a, b: xp.max((s := a @ b.T) - xp.min(s, axis=0), axis=1),
]


def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return xp.asarray(np.random.default_rng(shape).integers(-4, 5, shape), dtype=xp.float32)


@pytest.mark.parametrize(("rows", "is_generated"), [(96, True), (101, True), (101, False)])
@pytest.mark.parametrize("f", [*IN_BLOCKS, *WHOLE])
def test_blocks_give_eagers_results(f, rows, is_generated, monkeypatch):
    for name, number in {"_LEAST_BYTES": 1024, "_BLOCK_BYTES": 2048, "_LEAST_HEIGHT": 16, "_LEAST_WIDTH": 1}.items():
        monkeypatch.setattr(blocking, name, number)
    monkeypatch.setattr(routines, "_IS_WANTED", is_generated)
    compiled, outcomes = xp.compile(f, fullgraph=True), []
    for run in (f, compiled):
        a, b = whole_numbers(rows, 5), whole_numbers(70, 5)
        result = run(a, b)
        outcomes.append([*(result if type(result) is tuple else [result]), a, b])
    for want, got in zip(*outcomes, strict=True):
        np.testing.assert_array_equal(np.asarray(got), np.asarray(want), strict=True)
        assert np.asarray(got).strides == np.asarray(want).strides
    groups = compiled._variants.kept[0].replay.program.groups
    assert any(group.steps[0].name == "scan" for group in groups) == (f in IN_BLOCKS)


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64, xp.complex64], ids=str)
def test_the_elements_of_a_product_keep_their_bits(dtype):
    rng = np.random.default_rng(0)
    a, b = (xp.asarray(rng.normal(size=(n, 61)), dtype=dtype) for n in (1511, 1400))
    for f in (lambda a, b: xp.max(xp.abs(a @ b.T), axis=1), lambda a, b: xp.min(xp.abs(a @ a.T), axis=1)):
        assert xp.all(xp.compile(f, fullgraph=True)(a, b) == f(a, b))


def test_a_gradient_through_blocks():
    def loss(a, b):
        return xp.sum(xp.min(distances(a, b), axis=1))

    a, b = whole_numbers(1500, 3), whole_numbers(1500, 3) / 2
    np.testing.assert_allclose(xp.grad(xp.compile(loss))(a, b), xp.grad(loss)(a, b), 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("rows", "terms", "columns", "huge", "is_spared"),
    [
        (3000, 4, 1500, 1 << 30, True),
        (100_003, 4, 32, 1 << 20, False),
        (3000, 65, 1500, 1 << 30, False),
        (400, 64, 8200, 1 << 30, False),
        (3000, 65, 1500, 1 << 20, True),
    ],
)
def test_a_product_is_spared_its_memory_if_that_is_quicker_or_huge(rows, terms, columns, huge, is_spared, monkeypatch):
    monkeypatch.setattr(blocking, "_HUGE_BYTES", huge)
    compiled = xp.compile(lambda a, b: xp.argmax(a @ b.T, axis=1), fullgraph=True)
    a, b = whole_numbers(rows, terms), whole_numbers(columns, terms)
    for _ in range(2):
        with xp.profiler.profile() as profile:
            compiled(a, b)
    assert (profile.peak_bytes < 4 * rows * columns) == is_spared
