"""`autocast` and `GradScaler`, beside PyTorch's."""

import threading

import numpy as np
import pytest
from against_torch import torch

import arrayx as xp
from arrayx import nn

each = pytest.mark.parametrize

# Each takes the library, its `functional`, a float32 matrix and the same in half precision.
CALLS = {
    "matmul": lambda t, F, x, h: x @ x,
    "mixed matmul": lambda t, F, x, h: t.matmul(h, x),
    "linear": lambda t, F, x, h: F.linear(x, x, x[0]),
    "einsum": lambda t, F, x, h: t.einsum("ij,jk->ik", x, x),
    "convolution": lambda t, F, x, h: F.conv2d(x[None, None], x[None, None], x[0, :1]),
    "transposed convolution": lambda t, F, x, h: F.conv_transpose1d(x[None], x[:, None]),
    "attention": lambda t, F, x, h: F.scaled_dot_product_attention(x[None], x[None], h[None]),
    "prelu": lambda t, F, x, h: F.prelu(x, x[0]),
    "sum of a half and a single": lambda t, F, x, h: x + h,
    "prod": lambda t, F, x, h: h.prod(0),
    "exp": lambda t, F, x, h: t.exp(h),
    "relu": lambda t, F, x, h: F.relu(h),
    "softmax": lambda t, F, x, h: F.softmax(h, -1),
    "layer_norm": lambda t, F, x, h: F.layer_norm(h, (4,), x[0], x[1]),
    "batch_norm": lambda t, F, x, h: F.batch_norm(h, None, None, x[0], x[1], True),
    "mse_loss": lambda t, F, x, h: F.mse_loss(h, h * 2),
    "l1_loss": lambda t, F, x, h: F.l1_loss(h, h * 2),
    "cross_entropy": lambda t, F, x, h: F.cross_entropy(h, t.arange(4)),
    "with logits": lambda t, F, x, h: F.binary_cross_entropy_with_logits(h, h * 0),
    "inverse": lambda t, F, x, h: t.linalg.inv(h),
    "solve": lambda t, F, x, h: t.linalg.solve(x, x.T),
    "doubles": lambda t, F, x, h: t.asarray(x, dtype=t.float64) @ t.asarray(x, dtype=t.float64),
    "integers": lambda t, F, x, h: t.arange(4) @ t.arange(4),
}
VALUES = np.random.default_rng(0).standard_normal((4, 4), np.float32) + 3 * np.eye(4, dtype=np.float32)


def described(t, y):
    return str(y.dtype).rpartition(".")[2], np.asarray(t.asarray(y.detach(), dtype=t.float64))


@each("half", ["bfloat16", "float16"])
@each("name", CALLS)
def test_an_op_gets_pytorchs_dtype(name, half):
    found = []
    for t, wrap in ((torch, None), (xp, None), (xp, xp.compile)):
        x, dtype = t.asarray(VALUES), getattr(t, half)

        def call(x, h, t=t):
            return CALLS[name](t, t.nn.functional, x, h)

        with t.autocast("cpu", dtype=dtype):
            found.append(described(t, (wrap(call) if wrap else call)(x, t.asarray(x, dtype=dtype))))
    for dtype, values in found[1:]:
        assert dtype == found[0][0]
        np.testing.assert_allclose(values, found[0][1], atol=0.02 * np.abs(values).max() if "16" in dtype else 1e-5)


def test_numpys_products_are_cast():
    x = xp.asarray(VALUES)
    with xp.autocast(xp.bfloat16):
        assert {y.dtype for y in (xp.numpy.dot(x, x), xp.numpy.matmul(x, x), xp.tensordot(x, x, axes=1))} == {
            xp.bfloat16
        }


def test_it_nests_and_belongs_to_its_thread():
    x, found = xp.asarray(VALUES), []
    product = xp.compile(lambda x: x @ x)
    with xp.autocast(xp.bfloat16):
        found.append(product(x).dtype)
        with xp.autocast(enabled=False):
            found.append(product(x).dtype)
        found.append(xp.autocast(xp.float16)(product)(x).dtype)
        (thread := threading.Thread(target=lambda: found.append(product(x).dtype))).start()
        thread.join()
    with xp.autocast("cuda"):
        found.append(product(x).dtype)
    assert found == [xp.bfloat16, xp.float32, xp.float16, xp.float32, xp.float32]


def training(t, state, wrap):
    model = t.nn.Sequential(t.nn.Linear(4, 16), t.nn.LayerNorm(16), t.nn.GELU(), t.nn.Linear(16, 4))
    model.load_state_dict({name: t.asarray(x) for name, x in state.items()}, strict=bool(state))
    optimizer, scaler = t.optim.SGD(model.parameters(), 0.05), t.amp.GradScaler("cpu", 2.0**20, growth_interval=4)

    @wrap
    def step(x, target):
        optimizer.zero_grad()
        with t.autocast("cpu", dtype=t.float16):
            loss = t.nn.functional.cross_entropy(model(x), target)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        t.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        return loss.detach()

    return model, scaler, lambda: (float(step(t.asarray(VALUES), t.arange(4))), scaler.get_scale())


@each("wrap", [lambda f: f, xp.compile], ids=["eager", "compiled"])
def test_training_follows_pytorch(wrap):
    torch.manual_seed(0)
    model, their_scaler, theirs = training(torch, {}, lambda f: f)
    model, scaler, ours = training(xp, {name: x.numpy().copy() for name, x in model.state_dict().items()}, wrap)
    found, expected = ([step() for _ in range(14)] for step in (ours, theirs))
    np.testing.assert_allclose(found, expected, rtol=5e-3)
    assert found[0][1] < 2.0**20
    assert {p.grad.dtype for p in model.parameters()} == {xp.float32}
    assert scaler.state_dict() == their_scaler.state_dict()
    (other := xp.GradScaler()).load_state_dict(their_scaler.state_dict())
    assert other.state_dict() == scaler.state_dict()


def test_a_scale_may_be_beyond_float16():
    assert xp.GradScaler().scale(xp.asarray([0, 0.25], dtype=xp.float16)).tolist() == [0, 2**14]


def test_a_backward_pass_ignores_it():
    x = xp.asarray(VALUES).requires_grad_()
    y = xp.sum(xp.sin(x @ x))
    with xp.autocast(xp.bfloat16):
        y.backward()
    assert xp.numpy.array_equal(x.grad, xp.grad(lambda x: xp.sum(xp.sin(x @ x)))(x.detach()))


def test_a_checkpoint_runs_again_under_it():
    layer, x = nn.Linear(4, 4), xp.asarray(VALUES)
    gradients = []
    for wrap in (lambda f: f, xp.checkpoint):
        layer.zero_grad()
        with xp.autocast(xp.bfloat16):
            y = wrap(lambda x: xp.sin(layer(x)))(x.detach().requires_grad_())
        xp.sum(y).backward()
        gradients.append(layer.weight.grad)
    assert xp.numpy.array_equal(*gradients)


@each(
    ("call", "error"),
    [
        (lambda: xp.autocast(xp.float64), ValueError),
        (lambda: xp.autocast("tpu"), ValueError),
        (lambda: xp.GradScaler(1024), TypeError),
        (lambda: xp.GradScaler(growth_factor=1), ValueError),
        (lambda: xp.GradScaler().update(), RuntimeError),
        (lambda: xp.GradScaler().load_state_dict({}), RuntimeError),
    ],
)
def test_bad_input(call, error):
    with pytest.raises(error):
        call()
