"""Programs that use `arrayx.numpy` beside pandas, SciPy and Pillow."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse
import scipy.stats
from PIL import Image

import arrayx as xp
import arrayx.numpy as anp

REDUCTIONS = "sum prod mean std var min max argmin argmax any all cumsum cumprod round"
CALLS = [
    *(f"np.{name}(s)" for name in REDUCTIONS.split()),
    *("np.clip(s, 0, 2)", "np.transpose(df)", "np.exp(s)", "s.apply(np.sqrt)", "df.apply(np.sum)", "np.median(s)"),
    *("df.groupby([0, 0, 1]).agg(np.mean)", "df * np.sqrt(252)", "np.mean(x) - df", "df.cov() / x[1]", "df > x[0]"),
    *("np.sum(sparse)", "np.abs(sparse).toarray()", "Image.fromarray(np.eye(2, 3, dtype=np.uint8).T)"),
    "scipy.optimize.minimize(lambda p: np.sum((p - x) ** 2), x * 0, jac=lambda p: 2 * (p - x), method='L-BFGS-B').x",
    "scipy.optimize.minimize(lambda p: (p @ (p - x), 2 * p - x), x * 0, jac=True, bounds=[(0, 1)] * 3).x",
    "(np.random.seed(3), scipy.stats.norm.rvs(size=2))[1]",
    "[round(np.float64(2.675), 2), round(x[1] / 3, 3), round(x[0])]",
    "[issubclass(x.dtype.type, kind) for kind in (np.floating, np.integer, np.float64)]",
    "[str(np.float32(1e10)), str(np.float32(1234567)), str(np.float16(2048)), str(np.float32(9.5)), x.dtype.str]",
    "[np.shares_memory(each.ravel(), x) for each in (x, x[::2], x[::-1], x[None].T)]",
]


@pytest.mark.parametrize("call", CALLS)
def test_gives_what_numpy_gives(call):
    def result(module):
        s = pd.Series([1.0, np.nan, 3.0])
        scope = {"np": module, "x": module.array([1.0, 2.0, 3.0]), "s": s, "df": pd.DataFrame({"a": s, "b": -s})}
        return eval(call, scope | {"scipy": scipy, "Image": Image, "sparse": scipy.sparse.csr_array(-np.eye(2))})

    got, want = result(anp), result(np)
    np.testing.assert_array_equal(np.asarray(got), np.asarray(want), strict=True)
    if isinstance(want, pd.Series | pd.DataFrame):
        assert repr(got) == repr(want)


def test_one_class_catches_the_errors_of_scipy_and_of_arrayx():
    for inverse in (scipy.linalg.inv, anp.linalg.inv):
        with pytest.raises(anp.linalg.LinAlgError):
            inverse(anp.zeros((2, 2)))


def test_a_library_that_calls_numpy_keeps_a_tracked_array():
    total = eval("lambda x: np.sum(np.atleast_1d(x))", {"np": np, "__name__": "scipy.something"})
    assert type(total(xp.ones(2))) is np.float64
    assert xp.grad(total)(xp.ones(2)).tolist() == [1, 1]


@pytest.mark.parametrize("source", [anp.random.RandomState(0), anp.random.default_rng(0)])
def test_one_label_can_be_chosen(source):
    assert {source.choice(["H", "T", None], p=[0.5, 0.5, 0]) for _ in range(40)} == {"H", "T"}
    with pytest.raises(TypeError, match="keep that data in NumPy"):
        source.choice(["H", "T"], 3)
