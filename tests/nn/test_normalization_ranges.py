"""The norms at the ends of each dtype's range, and their settings as arrays."""

import math

import numpy as np
import pytest
from on_device import DEVICE, MARKS

import arrayx as xp
from arrayx import nn
from arrayx.nn import functional as F

each = pytest.mark.parametrize

NORMS = {
    "layer": lambda x, w, eps: F.layer_norm(x, (6,), w, w, eps),
    "rms": lambda x, w, eps: F.rms_norm(x, (6,), w, eps),
    "group": lambda x, w, eps: F.group_norm(x, 2, w, w, eps),
    "instance": lambda x, w, eps: F.instance_norm(x, weight=w, bias=w, eps=eps),
    "batch": lambda x, w, eps: F.batch_norm(x, None, None, w, w, training=True, eps=eps),
    "normalize": lambda x, w, eps: F.normalize(x, eps=eps) * w,
    "normalize_1": lambda x, w, eps: F.normalize(x, p=1, eps=eps) * w,
    "cosine": lambda x, w, eps: F.cosine_similarity(x, xp.flip(x, axis=0), eps=eps)[:, None] * w,
}
# Every dtype holds these exactly, and they are below 2.
X, G = np.random.default_rng(0).integers(-127, 128, (2, 3, 6, 6)) / 64
W = np.arange(1, 7) / 4
SCALES = [("float16", 15), ("bfloat16", 127), ("float32", 40), ("float32", 66), ("float32", 127)]
SCALES += [("float64", 400), ("float64", 520), ("float64", 1023)]


def made(values, name, device="cpu"):
    return xp.astype(xp.asarray(values), getattr(xp, name)).to_device(device)


def plain(x):
    return np.asarray(xp.astype(x.detach().to_device("cpu"), xp.float64))


def assert_near(got, want, factor=1.0):
    tolerance = xp.finfo(got.dtype).eps * (2 if got.dtype.itemsize == 2 else 32)
    np.testing.assert_allclose(plain(got) * factor, plain(want), rtol=0, atol=tolerance * np.abs(plain(want)).max())


def with_gradients(norm, x, w, g):
    """The cotangent is broadcast for the cosines, which have an axis fewer."""
    y, pull = xp.vjp(norm, x, w)
    return y, *pull(g[:, : y.shape[1]])


def check(kind, name, exponent, eps, device="cpu", transform=lambda f: f):
    gain = 2.0 ** (exponent // 2)  # which keeps the gradient of `x` well within range
    want = with_gradients(lambda x, w: NORMS[kind](x, w, 1e-300), *map(xp.asarray, (X, W, G)))
    given = (made(values, name, device) for values in (X * 2.0**exponent, W, G * gain))
    got = transform(lambda *args: with_gradients(lambda x, w: NORMS[kind](x, w, eps), *args))(*given)
    for mine, theirs, factor in zip(got, want, (1, 2.0**exponent / gain, 1 / gain), strict=True):
        assert_near(mine, theirs, factor)


@each("kind", NORMS)
@each("name, exponent", SCALES)
def test_a_norm_and_its_gradients_do_not_depend_on_the_scale(kind, name, exponent):
    check(kind, name, exponent, 1e-5)


@each("kind", NORMS)
@each("name, exponent", [("float32", -110), ("float64", -400)])
def test_squares_that_underflow(kind, name, exponent):
    check(kind, name, exponent, 1e-300)


@each("kind", NORMS)
@each("device", ["cpu", pytest.param(DEVICE, marks=MARKS)])
def test_large_values_when_compiled_or_on_a_device(kind, device):
    check(kind, "float32", 127, 1e-5, device, xp.compile(fullgraph=True) if device == "cpu" else lambda f: f)


@each("kind", NORMS)
@each("name, exponent", SCALES)
def test_large_values_in_forward_mode_and_under_vmap(kind, name, exponent):
    def norm(x):
        return NORMS[kind](x, xp.astype(xp.asarray(W), x.dtype), 1e-30)

    x, gain = made(X * 2.0**exponent, name), 2.0 ** (exponent // 2)
    y, tangent = xp.jvp(norm, (xp.asarray(X),), (xp.asarray(G),))
    assert_near(xp.jvp(norm, (x,), (made(G * gain, name),))[1], tangent, 2.0**exponent / gain)
    for member in xp.vmap(norm)(xp.stack([x, made(X, name)])):
        assert_near(member, y)


@each("kind", ["layer", "group", "instance", "batch"])
@each("name, value", [("float32", 1.1e10), ("float32", 3.3e38), ("float64", 1.1e60), ("float64", 1.7e308)])
def test_equal_large_values_are_as_zeros(kind, name, value):
    def results(value, transform):
        def norm(x, w):
            return transform(lambda x: NORMS[kind](x, w, 1e-5))(x)

        return with_gradients(norm, made(np.full(X.shape, value), name), made(W, name), made(G, name))

    for transform in (lambda f: f, lambda f: lambda x: xp.vmap(f)(x[None])[0]):
        for got, want in zip(results(value, transform), results(0.0, transform), strict=True):
            assert_near(got, want)


def test_one_large_or_nan_line_leaves_the_others_alone():
    x = made(X[0], "float32")
    spoilt = x * made([[1], [2.0**100], [math.nan], [1], [math.inf], [1]], "float32")
    for norm in (lambda x: F.layer_norm(x, (6,)), lambda x: F.batch_norm(x.T, None, None, training=True).T):
        got, want = plain(norm(spoilt)), plain(norm(x))
        np.testing.assert_array_equal(got[[0, 3, 5]], want[[0, 3, 5]])
        np.testing.assert_allclose(got[1], want[1], atol=1e-4)
        assert np.isnan(got[[2, 4]]).all()


def test_running_statistics_of_large_values():
    layer = nn.BatchNorm1d(6, momentum=1.0, dtype=xp.float32)
    layer(x := made(X * 2.0**63, "float32"))
    assert_near(layer.running_mean, xp.asarray(X.mean((0, 2))), 2.0**-63)
    assert_near(layer.running_var, xp.asarray(X.var((0, 2), ddof=1)), 2.0**-126)
    want = (X - X.mean((0, 2), keepdims=True)) / X.std((0, 2), ddof=1, keepdims=True)
    assert_near(layer.eval()(x), xp.asarray(want))


@each("transform", [lambda f: f, xp.compile(fullgraph=True)], ids=["eager", "compiled"])
def test_evaluation_far_from_zero(transform):
    mean, var, bias = (made(each, "float32") for each in ([3e38, 3e38, 1e7, 1], [0, 1e38, 9, 4], [0.25] * 4))
    x = made([[3e38, -3e38, 1e7 + 1, 2]], "float32")
    y = transform(lambda x: F.batch_norm(x, mean, var, bias=bias, eps=1e-9))(x)
    np.testing.assert_allclose(plain(y), [[0.25, -6e19, 1 / 3 + 0.25, 0.75]], rtol=1e-6)


def test_a_running_variance_that_does_not_fit_shows_as_nan():
    layer = nn.BatchNorm1d(6, dtype=xp.float32)
    layer(x := made(X * 2.0**80, "float32"))
    assert xp.all(xp.isnan(layer.eval()(x)))


def evaluated(x, w, eps):
    return F.batch_norm(x, w, w, w, w, eps=eps)


@each("norm", [*NORMS.values(), evaluated], ids=[*NORMS, "evaluated"])
def test_eps_is_differentiated_and_mapped(norm):
    def loss(eps):
        y = norm(xp.asarray(X), xp.asarray(W), eps)
        return xp.sum(y * xp.asarray(G)[:, : y.shape[1]])

    at = 5.0  # above some of the norms, for which it is a floor
    slope = (loss(at + 1e-6) - loss(at - 1e-6)).item() / 2e-6
    eps = nn.Parameter(xp.asarray(at))
    loss(eps).backward()
    found = [eps.grad, xp.grad(loss)(at), xp.compile(xp.grad(loss))(xp.asarray(at))]
    found.append(xp.jvp(loss, (xp.asarray(at),), (xp.asarray(1.0),))[1])
    assert abs(slope) > 1e-3
    np.testing.assert_allclose([each.item() for each in found], slope, rtol=1e-5)
    np.testing.assert_allclose(xp.vmap(loss)(xp.asarray([1.0, at])), [loss(1.0).item(), loss(at).item()], rtol=1e-12)


@each("kind", NORMS)
def test_eps_as_an_array_keeps_the_dtype(kind):
    x, w = made(X, "float16"), made(W, "float16")
    assert NORMS[kind](x, w, nn.Parameter(xp.asarray(1e-9))).dtype == xp.float16


def test_a_setting_that_is_not_differentiated_is_refused():
    x, mean, var = xp.asarray(X), xp.zeros(6), xp.ones(6)
    with pytest.raises(TypeError, match=r"\bp\b.*detach"):
        xp.grad(lambda p: xp.sum(F.normalize(x, p)))(2.0)
    with pytest.raises(TypeError, match=r"momentum.*detach"):
        xp.grad(lambda momentum: xp.sum(F.batch_norm(x, mean, var, training=True, momentum=momentum)))(0.1)
    assert mean.tolist() == [0] * 6
