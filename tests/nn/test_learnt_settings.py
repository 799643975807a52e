"""A setting that is an array has its derivative, or is refused by name."""

import pytest

import arrayx as xp
from arrayx import nn
from arrayx.nn import functional as F

X = [[-1.5, 0.25, 2.0], [0.5, -0.125, 1.0]]


def classes(x):
    return xp.asarray([0, 2], device=x.device)


def attention(x, s, **options):
    return F.scaled_dot_product_attention(x[None], x[None], x[None], scale=s, **options)


LEARNT = {
    "scale": attention,
    "causal scale": lambda x, s: attention(x, s, is_causal=True),
    "grouped scale": lambda x, s: F.scaled_dot_product_attention(
        xp.stack([x, -x] * 2), xp.stack([x, x]), xp.stack([x, x / 2]), scale=s, enable_gqa=True
    ),
    "slope": F.leaky_relu,
    "slope in place": lambda x, s: F.leaky_relu(x * 1, s, inplace=True),
    "elu": F.elu,
    "celu": F.celu,
    "softplus": F.softplus,
    "softshrink": F.softshrink,
    "threshold": lambda x, s: F.threshold(x, s, s),
    "bounds": lambda x, s: F.hardtanh(x, -s, s),
    "delta": lambda x, s: F.huber_loss(x, x * 0, delta=s),
    "beta": lambda x, s: F.smooth_l1_loss(x, x * 0, beta=s),
    "smoothing": lambda x, s: F.cross_entropy(x, classes(x), label_smoothing=s),
    "smoothing of probabilities": lambda x, s: F.cross_entropy(x, F.softmax(x, 1), label_smoothing=s),
    "padding": lambda x, s: F.pad(x, (1, 2), value=s),
    "padding of sequences": lambda x, s: nn.utils.rnn.pad_sequence([x, x[:1]], padding_value=s),
}
each_learnt = pytest.mark.parametrize("name", LEARNT)


def loss_of(name, x):
    return lambda s: xp.sum(xp.sin(LEARNT[name](x, s)))


@each_learnt
def test_a_setting_has_its_derivative(name):
    f, s = loss_of(name, xp.asarray(X)), xp.asarray(0.6)
    f(leaf := nn.Parameter(s.copy())).backward()
    found = leaf.grad, xp.grad(f)(s), xp.jvp(f, (s,), (xp.ones(()),))[1], xp.compile(xp.grad(f), fullgraph=True)(s)
    assert [x.item() for x in found] == pytest.approx([(f(0.6 + 1e-6) - f(0.6 - 1e-6)).item() / 2e-6] * 4, 1e-6)
    values, slopes = xp.vmap(xp.value_and_grad(f))(xp.asarray([0.3, 0.6]))
    assert values.tolist() == pytest.approx([f(0.3).item(), f(0.6).item()], 1e-12)
    assert slopes[1].item() == pytest.approx(leaf.grad.item(), 1e-12)


@each_learnt
@pytest.mark.parametrize("dtype", [xp.float16, xp.float32])
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_setting_does_not_widen_the_result(name, dtype, device):
    x, s = xp.asarray(X, dtype=dtype, device=device), nn.Parameter(xp.asarray([0.5], device=device))
    assert LEARNT[name](x, s).dtype == dtype
    if device == "cpu":
        assert xp.allclose(LEARNT[name](x, s), LEARNT[name](x, 0.5))


@pytest.mark.parametrize(("name", "at"), [("elu", 1.0), ("softplus", 1.0), ("smoothing", 0.0), ("beta", 0.0)])
def test_a_value_that_needs_no_work_still_has_a_derivative(name, at):
    f = loss_of(name, xp.asarray(X))
    assert xp.grad(f)(at).item() == pytest.approx((f(at + 1e-7) - f(at)).item() / 1e-7, 1e-4)


@pytest.mark.parametrize("function", [F.elu, F.celu])
def test_a_large_input_leaves_alpha_alone(function):
    assert xp.grad(lambda s: function(xp.asarray(1e4), s))(0.5) == 0


@pytest.mark.parametrize(
    ("make", "count"),
    [(nn.LeakyReLU, 1), (nn.ELU, 1), (nn.Softplus, 1), (nn.Softshrink, 1), (lambda s: nn.Hardtanh(-1, s), 1),
     (lambda s: nn.HuberLoss(delta=s), 2), (lambda s: nn.CrossEntropyLoss(label_smoothing=s), 2)],
)  # fmt: skip
def test_a_module_learns_a_parameter_that_is_its_setting(make, count):
    module = make(s := nn.Parameter(xp.asarray(0.5)))
    assert count == 2 or "0.5" in repr(module)
    module(*[xp.asarray(X), F.softmax(xp.asarray(X), 1)][:count]).sum().backward()
    xp.optim.SGD(module.parameters(), lr=0.01).step()
    assert s.item() == 0.5 - 0.01 * s.grad.item() != 0.5


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (F.dropout, "p of dropout"),
        (lambda x, s: nn.Dropout1d(s)(x), "p of dropout"),
        (lambda x, s: attention(x, None, dropout_p=s * 0), "dropout_p"),
        (lambda x, s: F.embedding(classes(x), x.T, max_norm=s), "max_norm"),
        (lambda x, s: F.embedding(classes(x), x.T, max_norm=1, norm_type=s), "norm_type"),
        (lambda x, s: F.interpolate(x[None], scale_factor=s), "scale_factor"),
        (lambda x, s: nn.Upsample(scale_factor=(s,)), "scale_factor"),
        (lambda x, s: F.hardtanh(classes(x), 0, s), "max_val"),
        (lambda x, s: F.pad(classes(x), (1, 1), value=s), "value"),
        (lambda x, s: nn.utils.clip_grad_norm_([x], s), "max_norm"),
        (lambda x, s: nn.utils.clip_grad_value_([x], s), "clip_value"),
    ],
)
def test_other_settings_are_refused_by_name(call, name):
    x, s = xp.asarray(X), nn.Parameter(xp.asarray(0.5))
    for attempt in (lambda: call(x, s), lambda: xp.grad(lambda s: call(x, s))(0.5)):
        with pytest.raises(TypeError, match=rf"{name}.* cannot be differentiated.*detach"):
            attempt()
    with xp.no_grad():
        call(x, s)


def test_settings_are_checked_for_every_member():
    with pytest.raises(ValueError, match="delta must be positive"):
        xp.vmap(loss_of("delta", xp.asarray(X)))(xp.asarray([1.0, -1.0]))
    with pytest.raises(TypeError, match=r"negative_slope .*shape \(3,\)"):
        F.leaky_relu(xp.asarray(X), xp.ones(3))
