"""Which calls of NumPy's functions run in arrayx, and which are left to NumPy."""

import collections
import warnings

import numpy as np
import pandas as pd
import pytest

import arrayx as xp
from arrayx.numpy import _protocols as protocols

A = np.array([[1.0, -2, 3], [4, 5, -6]])


def cases(text):
    return [call.strip() for line in text.split("\n") for call in line.split(";") if call.strip()]


def evaluate(call, wrap):
    given = {"x": A, "v": A[0], "i": A.astype(int), "z": A + 1j, "f": np.array([0.1, 0.2], "f4"), "s": np.array(2.0)}
    arrays = {name: wrap(values.copy()) for name, values in given.items()}
    names = {"np": np, "pd": pd, "deque": collections.deque, "wrap": wrap}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's own, for what it discards
        return eval(call, names | arrays), list(arrays.values())


def check(call):
    (got, ours), (want, theirs) = evaluate(call, xp.asarray), evaluate(call, np.asarray)
    for actual, expected in zip((got, *ours), (want, *theirs), strict=True):
        if np.asarray(expected).dtype.kind in "fc":
            np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-6, strict=True)
        else:
            np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)
    return got


LEFT_TO_NUMPY = """
np.where(v > 0, "a", "b"); np.where(v > 0, v, None); np.equal(v, None); np.isin(v, ["a"]); np.isin(v, {1.0})
np.multiply(i, np.timedelta64(1, "s")); np.add(np.datetime64("2020"), i); np.add(v, np.ones(3, object))
np.add(v, np.ones(3, np.longdouble)); np.concatenate([v, ["a"]]); np.stack([v, pd.Series(list("abc"))])
np.searchsorted(np.array([0, 2], object), v); np.sum(x, dtype=object); np.sum(x, dtype=np.longdouble)
np.astype(x, "U4"); np.astype(x, ">f8"); np.full_like(v, None); np.pad(v, 1, constant_values=None)
np.lib.stride_tricks.sliding_window_view(v, 2, writeable=True); np.sum(z, dtype=float); np.var(x, dtype=int)
np.add.reduce(x, where=None); np.sum(z, 0, out=v); np.reshape(x, (-2, 2))
"""


@pytest.mark.parametrize("call", cases(LEFT_TO_NUMPY))
def test_what_is_not_supported_is_left_to_numpy(call, monkeypatch):
    in_numpy, calls = protocols._in_numpy, []
    monkeypatch.setattr(protocols, "_in_numpy", lambda *args: calls.append(args) or in_numpy(*args))
    check(call)
    assert calls


TAKEN = """
np.sum(x, dtype="d"); np.exp(x, dtype="f"); np.add(abs(i).astype("u1"), 1, dtype="u2"); np.cumsum(i, dtype=np.intc)
np.sum(x, 0, None, v); np.mean(i, 0, out=v); np.argmax(x, 0, out=i[0]); np.add(i, 1, out=x); np.var(z, 0, out=v)
np.negative(abs(i).astype("u1"), out=i); np.add.reduce(x, 1, initial=2, where=x > 0); np.maximum.reduce(x, None)
np.isin(f, 0.1); np.searchsorted(f, 0.1, "right"); np.concatenate([v, pd.Series([1.0])]); np.dot(v, deque([1, 2, 3]))
np.add(v, range(3)); np.einsum(x, [..., 0], [...]); np.sort(x, stable=None); np.roll(v, True); np.pad(x, {0: 1})
np.fft.fft(x, norm=None); np.linalg.pinv(x, rtol=None); np.expand_dims(s, 0); np.stack([s, s], 0); np.clip(i, None, 0.5)
np.linalg.norm(x, np.int64(1)); np.linalg.matrix_norm(x, ord=np.float32(2)); np.astype(z, float)
np.sum(x, where=[1, 0, 1]); np.sum(s, 0); np.argmax(s, -1); np.squeeze(s, 0); np.add.reduce(s); np.argsort(s)
np.argsort(x, None); np.maximum.reduce(i, dtype=float); np.logical_and.reduce(x, initial=False); np.abs(z, dtype=float)
np.ldexp(f, 2, dtype="f8"); np.add(v, 1, out=v, where=v > 0); np.add(v, 0.5, out=i[0], casting="unsafe")
np.prod(i * 10**9, out=wrap(np.zeros(()))); np.tril(v); np.take(v, [True, False]); np.take(v, [7], mode="wrap")
np.repeat(v, 2.0); np.roll(v, 1.0); np.split(v, 3.0)[0]; np.zeros_like(x, order="F"); np.full_like(v, [[1, 2, 3]])
np.diff(v, 0, prepend=1); np.nanmedian(z); np.pad(v, 1, lambda line, *rest: line.fill(7))
np.nan_to_num(z, nan=np.ones(3)); np.put(v, [True], 9) or v; np.put(v, 0, z[0]) or v; np.linalg.matrix_rank(v)
np.linalg.qr(x, "r"); np.linalg.vector_norm(v, ord=None); np.fft.rfftn(x, axes=(0, 0)); np.sort(x, kind="stable")
np.meshgrid(v, sparse=True)[0]; np.tensordot(x, x, np.array([[0], [0]]))
"""


@pytest.mark.parametrize("call", cases(TAKEN))
def test_what_is_supported_runs_in_arrayx_and_means_the_same(call, monkeypatch):
    monkeypatch.delattr(protocols, "_in_numpy")
    assert type(check(call)) is xp.Array


@pytest.mark.parametrize(
    "call", cases("np.exp(x); np.sum(x, 0); np.add.reduce(x); np.concatenate([x, x]); np.dot(v, v)")
)
@pytest.mark.parametrize("kind", [TypeError, ValueError, IndexError])
def test_an_error_in_arrayx_reaches_the_caller(call, kind):
    class Failing(xp.modes.Mode):
        def dispatch(self, op, args, kwargs):
            raise kind("from arrayx")

    x = xp.asarray(A)
    names = {"np": np, "x": x, "v": x[0]}
    with pytest.raises(kind, match="from arrayx"), Failing():
        eval(call, names)


@pytest.mark.parametrize(
    "call", cases("np.concatenate([v], out=i[0]); np.clip(x, 0, 1, out=i); np.add(i, 1, dtype='u1'); np.exp(x, out=i)")
)
def test_a_cast_that_numpy_refuses_is_refused(call):
    for wrap in (np.asarray, xp.asarray):
        with pytest.raises(TypeError):
            evaluate(call, wrap)


def test_an_error_names_numpys_function():
    with pytest.raises(np.linalg.LinAlgError, match=r"^inv: "):
        np.linalg.inv(xp.zeros((2, 2)))
    with pytest.raises(ValueError, match=r"^add: "):
        np.add(xp.ones(2), xp.ones(3))


def test_every_out_of_a_ufunc_in_numpy_is_returned():
    ours, theirs = xp.zeros(3), np.zeros(3)
    first, second = np.divmod(xp.asarray(A[0]), 2, out=(ours, theirs))
    assert first is ours
    assert second is theirs
    assert (ours.tolist(), theirs.tolist()) == ([0, -1, 1], [1, 0, 1])


def test_another_librarys_ufunc_is_not_taken_for_scipys():
    class Doubling:
        __name__ = "erf"

        def __call__(self, x):
            return 2 * x

    x = xp.ones(1)
    assert x.__array_ufunc__(Doubling(), "__call__", x).tolist() == [2]
