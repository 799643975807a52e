"""Saved values that another library writes to."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import arrayx as xp
from arrayx.nn import functional as F

pytestmark = pytest.mark.on_the_host
LARGE = (4096, 64)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def exported(convert):
    x = xp.zeros(2)
    return convert(x), x


SHARINGS = {
    "operand": lambda: (buffer := np.zeros(2), buffer),
    "import": lambda: (buffer := np.zeros(2), xp.asarray(buffer)),
    "read-only": lambda: (buffer := np.zeros(2), np.broadcast_to(buffer, 2)),
    "another import": lambda: (xp.asarray(buffer := np.zeros(2)), xp.asarray(buffer)),
    "torch": lambda: (buffer := torch.zeros(2), xp.from_dlpack(buffer)),
    "export": lambda: exported(np.asarray),
    "capsule": lambda: exported(torch.from_dlpack),
}


@pytest.mark.parametrize("wrap", [lambda f: f, xp.checkpoint, xp.compile])
@pytest.mark.parametrize("share", SHARINGS.values(), ids=SHARINGS)
def test_refilling_a_small_buffer_leaves_the_gradient_right(share, wrap):
    (buffer, x), term = share(), wrap(lambda w, x: xp.sum(w * x) + w @ x)

    def f(w):
        total = 0
        for i in (1, 2, 3):
            buffer[:] = i
            total = total + term(w, x)
        return total

    assert xp.grad(f)(xp.ones(2)).tolist() == [12, 12]


@pytest.mark.parametrize("convert", [np.asarray, torch.from_dlpack])
def test_an_export_after_the_op_and_an_index_are_safe_too(convert):
    w, x, index = xp.ones(2).requires_grad_(), xp.full(2, 3.0), np.zeros(1, int)
    loss = xp.sum(w * x) + xp.sum(w[index])
    convert(x)[:], index[:] = 9, 1
    loss.backward()
    assert w.grad.tolist() == [4, 3]


def test_a_loop_copies_an_unchanged_buffer_once():
    matrix, w = np.eye(100), xp.ones(100).requires_grad_()
    before = xp.memory_stats()["live_bytes"]
    for _ in range(50):
        w = matrix @ w
    assert xp.memory_stats()["live_bytes"] - before < 3 * matrix.nbytes


CHANGES = {
    "refill": lambda x: x.fill(2),
    "negate": lambda x: np.multiply(x, -1, out=x),
    "shuffle": lambda x: np.random.default_rng(0).shuffle(x),
    "column": lambda x: x[:, 5].fill(0),
    "element": lambda x: x[1234:1235, 7].fill(9),
}
USES = {
    "elementwise": lambda x, w: x * w,
    "columns": lambda x, w: x[:, 1:] * w[1:],
    "product": lambda x, w: x @ w,
    "transposed": lambda x, w: w @ x.T,
    "sliced": lambda x, w: x[:, 1:] @ w[1:, None],
    "linear": lambda x, w: F.linear(x, w[None], w[:1]),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_to_a_large_buffer_raises(change, use):
    buffer, w = normal(*LARGE), xp.asarray(normal(LARGE[1])).requires_grad_()
    loss = xp.sum(use(xp.asarray(buffer), w) ** 2)
    change(buffer)
    with pytest.raises(RuntimeError, match=r"another library.*copy=True"):
        loss.backward()
    assert w.grad is None


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.complex128])
def test_a_large_buffer_is_neither_copied_nor_doubted(use, dtype):
    buffer, w = normal(3 * LARGE[0], LARGE[1]).astype(dtype), xp.asarray(normal(LARGE[1]).astype(dtype))
    own, shared = xp.asarray(buffer, copy=True), xp.asarray(buffer)
    got, want = (xp.jacrev(lambda w: xp.abs(use(x, w)[:2]))(w) for x in (shared, own))
    assert_allclose(got, want)
    before = xp.memory_stats()["live_bytes"]
    loss = xp.sum(xp.real(use(shared, w.requires_grad_())))
    assert xp.memory_stats()["live_bytes"] - before < buffer.nbytes / 8
    loss.backward()


def test_our_own_write_and_a_change_beside_the_array_are_no_fault():
    buffer, w = normal(*LARGE), xp.ones(LARGE[1] - 1).requires_grad_()
    x, want = xp.asarray(buffer)[:, 1:], 2 * buffer[:, 1:].sum(axis=0)
    loss = xp.sum(x * w) + xp.sum(x @ w)
    buffer[:, 0] = 7
    x[...] = 0
    loss.backward()
    assert_allclose(w.grad, want)
