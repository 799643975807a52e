"""Data for other libraries, and comparing what they make of it on a namespace `xp` and on NumPy."""

import numpy as np


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 0.9, shape)


def blobs(classes=3):
    y = np.arange(60) % classes
    return normal(60, 4) + 1.5 * normal(classes, 4, seed=1)[y], y


def linear():
    X = normal(60, 4)
    return X, X @ [1.0, -2.0, 0.5, 0.0] + 0.1 * normal(60, seed=1)


def to_numpy(xp, x):
    """Assert that x belongs to xp; read it by DLPack, so that __array__ is not assumed."""
    assert type(x) is type(xp.asarray(0.0)), f"left the namespace: {type(x)}"
    return np.from_dlpack(xp.asarray(x, copy=True))


def compare(xp, got, want, tol=1e-9):
    if isinstance(want, (tuple, list)):
        assert len(got) == len(want)
        for g, w in zip(got, want, strict=True):
            compare(xp, g, w, tol)
    elif type(want) in (bool, int, float):  # the library promises a Python scalar
        assert type(got) is type(want), type(got)
        np.testing.assert_allclose(got, want, rtol=tol, atol=tol)
    else:
        got, want = to_numpy(xp, got), np.asarray(want)
        assert (got.dtype, got.shape) == (want.dtype, want.shape), (got.dtype, got.shape, want.dtype, want.shape)
        np.testing.assert_allclose(got, want, rtol=tol, atol=tol)


def same(xp, f, *args, tol=1e-9):
    """f(xp, *arrays) must agree with f(numpy, *arrays) and not write to its inputs."""
    want = f(np, *(np.array(a) for a in args))
    inputs = [xp.asarray(np.array(a)) for a in args]
    compare(xp, f(xp, *inputs), want, tol)
    compare(xp, inputs, [np.array(a) for a in args], 0)


def same_sklearn(xp, f, *args, tol=1e-7):
    import sklearn

    with sklearn.config_context(array_api_dispatch=True):
        same(xp, f, *args, tol=tol)


def check_grad(xp, f, x, h=1e-6):
    """The gradient of a weighted sum of f(xp, x), against finite differences on NumPy."""
    want = np.asarray(f(np, x.copy()))
    w = np.cos(1.0 + np.arange(want.size)).reshape(want.shape)
    steps = h * np.eye(x.size).reshape(-1, *x.shape)
    fd = np.reshape([np.sum(w * (f(np, x + e) - f(np, x - e))) / (2 * h) for e in steps], x.shape)
    assert np.abs(fd).max() > 1e-3, "a zero gradient would prove nothing"
    got = xp.grad(lambda v: xp.sum(xp.asarray(w) * f(xp, v)))(xp.asarray(x.copy()))
    compare(xp, got, fd, 1e-6)
