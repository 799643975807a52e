"""Smaller libraries, xarray, Dask and Matplotlib on arrays of the namespace `xp`, against their results on NumPy's."""

import copy
import io
import pickle
import re

import numpy as np
import pytest
from comparing import check_grad, compare, linear, normal, same, to_numpy, uniform


def test_compat_helpers(xp):
    import array_api_compat as c

    x = xp.reshape(xp.arange(6.0), (2, 3))
    assert c.array_namespace(x, 1.0, None) is c.array_namespace(x, api_version="2025.12") is xp
    assert isinstance(hash(xp), int) and "marray" not in xp.__name__  # SciPy's lru_cache and is_marray
    assert c.is_array_api_obj(x) and c.is_writeable_array(x) and c.size(x) == 6
    assert c.device(x) == xp.__array_namespace_info__().default_device()
    compare(xp, c.to_device(x, c.device(x)), np.arange(6.0).reshape(2, 3))
    for a in x, x.T, x > 1, xp.empty((0, 2)), xp.asarray(1j), xp.asarray([xp.nan]):
        assert not c.is_lazy_array(a)  # bool(xp.any(xp.reshape(a, (-1,))[0])) must not raise
    assert not np.iterable(xp.asarray(1.0))


def test_extra_at(xp):
    from array_api_extra import at

    same(
        xp,
        lambda xp, a, i: (
            at(a)[1, :].set(0.0, copy=True),
            at(a)[a > 0].multiply(2.0, copy=True),
            at(a)[i, :].add(1.0, copy=True),
            at(a)[0].set(1.0, copy=True),
        ),
        normal(3, 4),
        [2, 0],
    )


def test_einops(xp):
    from einops import array_api as e

    def f(xp, x):
        packed, shapes = e.pack([x, x[:, 0, :]], "a * c")
        return (
            e.rearrange(x, "a (b k) c -> k c (a b)", k=2),
            e.reduce(x, "a b c -> c a", "mean"),
            e.repeat(x, "a b c -> a b c r", r=2),
            packed,
            e.unpack(packed, shapes, "a * c"),
        )

    same(xp, f, normal(2, 4, 3))
    np.testing.assert_array_equal(e.asnumpy(xp.arange(3)), [0, 1, 2])


def test_hypothesis(xp):
    from hypothesis import HealthCheck, given, settings
    from hypothesis.extra.array_api import make_strategies_namespace

    xps = make_strategies_namespace(xp)

    @settings(max_examples=40, database=None, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
    @given(xps.arrays(xps.scalar_dtypes(), xps.array_shapes(min_dims=0, min_side=0, max_side=3)))
    def run(x):
        np.testing.assert_array_equal(to_numpy(xp, xp.flip(x)), np.flip(to_numpy(xp, x)))

    run()


def test_xarray_basic(xp):
    import xarray as xr

    def f(xp, a):
        d = xr.DataArray(a, dims=("t", "x"), coords={"t": [10, 20, 30]})
        repr(d)
        return [
            r.data
            for r in (
                d * d.T + 1,
                d.sel(t=20),
                d.sum("t"),
                d.mean("x", skipna=False),
                d.diff("x"),
                xr.concat([d, d], "x"),
                d.stack(z=("t", "x")),
                xr.ufuncs.exp(d),
                d.copy(),
            )
        ]

    same(xp, f, normal(3, 4))


def test_xarray_numpyisms(xp):
    """Everyday xarray calls that assume NumPy features."""
    import xarray as xr

    def f(xp, a):
        d = xr.DataArray(a, dims=("t", "x"))
        return [
            r.data
            for r in (
                d.mean("t"),
                d.max("t"),
                d.std("t"),
                d.std("t", skipna=False),
                d.count("t"),
                d.isel(x=[0, 2]),
                d.where(d > 0, 0.0),
                d.fillna(0.0),
            )
        ]

    same(xp, f, normal(3, 4))


XARRAY_CALLS = [
    "d.rolling(t=3).mean()", "d.rolling(t=3, center=True, min_periods=1).max()", "d.shift(t=1)",
    "d.rolling(t=2).count()",
    "n.shift(t=-2)", "d.reindex(t=[0.0, 1.0, 9.5])", "d.where(d > 0)", "n.where(n > 1, drop=True)", "d.pad(t=1)",
    "d.weighted(n.isel(x=0) + 1).mean('t')", "d.weighted(n + 1).std()", "d.differentiate('t')", "d.idxmax('t')",
    "d.polyfit('t', 2).polyfit_coefficients", "d.fillna(0).polyfit('t', 1, full=True).polyfit_residuals",
]  # fmt: skip


@pytest.mark.parametrize("call", XARRAY_CALLS)
def test_xarray_fills_and_fits(xp, call):
    import xarray as xr

    def result(module):
        gappy, counts = np.where(np.eye(6, 4), np.nan, normal(6, 4)), np.arange(24).reshape(6, 4) % 5
        coords = {"t": np.arange(6.0) ** 1.2, "x": [1, 2, 3, 4]}
        d, n = (xr.DataArray(module.asarray(a), coords, ("t", "x")) for a in (gappy, counts))
        return eval(call, {"d": d, "n": n}).data

    got = result(xp)
    assert isinstance(got, xp.Array) or "polyfit" in call
    np.testing.assert_allclose(np.asarray(got), result(np), strict=True)


def test_dask(xp):
    """dask.array promises only NumPy results without __array_function__; dask.delayed keeps xp."""
    import dask
    import dask.array as da

    a = normal(4, 6)
    got = (da.from_array(xp.asarray(a), chunks=(2, 3)) + 1).sum(axis=0).compute(scheduler="sync")
    np.testing.assert_allclose(np.asarray(got), (a + 1).sum(axis=0))
    compare(xp, dask.delayed(xp.exp)(xp.asarray(a)).compute(scheduler="sync"), np.exp(a))


def test_xarray_over_dask_skips_nan(xp):
    import xarray as xr

    def f(xp, a):
        d = xr.DataArray(a, dims=("t", "x")).chunk(t=2)
        return [r.compute().data for r in (d.mean(), d.sum("t"), d.std("t"), d.max("x"), d.argmax("t"), d.cumsum("t"))]

    same(xp, f, np.where(np.eye(5, 3), np.nan, normal(5, 3)))


def test_matplotlib_takes_columns(xp):
    from matplotlib.figure import Figure

    def drawn(table):
        ax = Figure().subplots()
        medians = [line.get_ydata()[0] for line in ax.boxplot(table)["medians"]]
        return medians, ax.hist(table)[0].tolist(), len(ax.violinplot(table)["bodies"])

    assert drawn(xp.asarray(normal(20, 3))) == drawn(normal(20, 3))


def test_matplotlib(xp):
    """The picture must be the same, pixel for pixel."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    def render(xp):
        x, y, z = xp.asarray(uniform(8)), xp.asarray(normal(8)), xp.asarray(normal(4, 4))
        canvas = FigureCanvasAgg(Figure((2, 2), dpi=40))
        ax = canvas.figure.subplots()
        ax.imshow(z), ax.plot(x, y), ax.scatter(x, y, c=y), ax.hist(y), ax.errorbar(x, y, x), ax.axhline(y[0])
        canvas.draw()
        return np.array(canvas.buffer_rgba())

    np.testing.assert_array_equal(render(xp), render(np))


def test_pickle_joblib(xp):
    import joblib
    import sklearn
    from sklearn.linear_model import Ridge

    X, y = linear()
    x = xp.asarray(X)
    for clone in copy.copy, copy.deepcopy, lambda o: pickle.loads(pickle.dumps(o)):
        compare(xp, clone(x[::2, ::-1]), X[::2, ::-1], 0)
        assert clone(x.dtype) == x.dtype and clone(x.device) == x.device
    assert joblib.hash(x) == joblib.hash(xp.asarray(X.copy())) != joblib.hash(x + 1)
    with sklearn.config_context(array_api_dispatch=True):
        m, file = Ridge(solver="svd").fit(x, xp.asarray(y)), io.BytesIO()
        joblib.dump(m, file), file.seek(0)
        compare(xp, joblib.load(file).predict(x), to_numpy(xp, m.predict(x)), 0)


def test_grad_einops(xp):
    from einops import array_api as e

    check_grad(
        xp, lambda xp, x: e.repeat(e.reduce(x, "(a b) c -> c a", "max", b=2), "c a -> a (c r)", r=2), normal(4, 3)
    )


def test_arrayx_numpy_has_the_names_of_jax_numpy(xp):
    import jax.numpy as jnp

    for theirs, ours in [(jnp, xp.numpy), (jnp.linalg, xp.numpy.linalg), (jnp.fft, xp.numpy.fft)]:
        missing = [name for name in dir(theirs) if name[0] != "_" and not hasattr(ours, name)]
        assert [name for name in missing if not re.fullmatch(r"float[468]_\w+|u?int[124]", name)] == []
