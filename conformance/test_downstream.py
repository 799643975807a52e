"""Real downstream libraries, called on arrays of the namespace `xp`.

`test_*` compares a call with the same call on NumPy inputs: namespace, dtype, shape, values, and
that the inputs were left alone. `test_grad_*` compares `xp.grad` with central finite differences.
"""

import copy
import io
import pickle
import re

import numpy as np
import pytest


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


def test_special_logsumexp(xp):
    from scipy.special import logsumexp

    same(
        xp,
        lambda xp, a, b: (logsumexp(a), logsumexp(a, axis=1, b=b, return_sign=True)),
        300 * normal(3, 5),
        normal(5, seed=1),
    )
    same(xp, lambda xp, a: logsumexp(a, axis=0), normal(3, 5).astype("float32"), tol=1e-5)


def test_special_softmax(xp):
    from scipy.special import log_softmax, softmax

    for x in normal(3, 5), np.arange(6).reshape(2, 3):  # integers reach xp.exp unconverted
        same(xp, lambda xp, x: (softmax(x, axis=1), log_softmax(x, axis=1)), x)


def test_special_common(xp):
    """These go to xp.special.<name> if it exists, with the arguments exactly as given."""
    from scipy import special as s

    fs = s.erf, s.erfc, s.gammaln, s.digamma, s.expit, s.logit, s.ndtr, s.log_ndtr, s.ndtri, s.entr
    same(xp, lambda xp, x: [f(x) for f in fs] + [s.xlogy(2.0, x), s.rel_entr(x, 0.5)], uniform(7))
    same(xp, lambda xp, n: (s.gammaln(n), s.erf(n)), np.arange(1, 5))


def test_special_through_numpy(xp):
    from scipy import special as s

    same(xp, lambda xp, x: (s.j0(x), s.hyp1f1(1.0, 2.0, x), s.ellipk(x[0]), s.betainc(2.0, 3.0, x[::-1])), uniform(7))


def test_stats_descriptive(xp):
    from scipy import stats as s

    same(
        xp,
        lambda xp, x: (
            s.describe(x)[1:],
            s.zscore(x, axis=1),
            s.gmean(x),
            s.sem(x),
            s.entropy(x),
            s.circmean(x),
            s.moment(x, order=3),
        ),
        uniform(12, 3),
    )


def test_stats_tests(xp):
    from scipy import stats as s

    def f(xp, a, b):
        rs = (
            s.ttest_ind(a, b),
            s.pearsonr(a, b),
            s.normaltest(a),
            s.f_oneway(a, b),
            s.mannwhitneyu(a, b),
            s.levene(a, b),
        )
        return [(r.statistic, r.pvalue) for r in rs], tuple(rs[0].confidence_interval())

    same(xp, f, normal(25), normal(25, seed=1))


def test_fft(xp):
    from scipy import fft

    same(
        xp,
        lambda xp, x: (
            fft.fft(x),
            fft.irfft(fft.rfft(x), n=7),
            fft.fft2(x, norm="ortho"),
            fft.fftshift(x),
            fft.rfftfreq(7, 0.5, xp=xp),
            fft.dct(x),
        ),
        normal(4, 7),
    )


def test_signal_convolve(xp):
    from scipy import signal as s

    same(
        xp,
        lambda xp, x, h: (s.fftconvolve(x, h, "same"), s.convolve(x, h), s.correlate(x, h, "valid")),
        normal(40),
        normal(5, seed=1),
    )


def test_signal_oaconvolve(xp):
    """Adds into a slice and expects the parent to change: silently wrong if slices are copies."""
    from scipy import signal

    same(xp, lambda xp, x, h: signal.oaconvolve(x, h), normal(300), normal(5, seed=1))


def test_signal_analytic(xp):
    from scipy import signal as s

    same(
        xp,
        lambda xp, x: (s.hilbert(x), s.resample(x, 12), s.detrend(x), s.windows.hann(9, xp=xp), s.freqz(x, worN=16)),
        normal(32),
    )


def test_ndimage(xp):
    from scipy import ndimage as n

    same(xp, lambda xp, x: (n.gaussian_filter(x.T, 1.0), n.label(x > 0.5)[0], n.zoom(x[::2, :], 2)), uniform(6, 7))


def test_cluster_hierarchy(xp):
    from scipy.cluster import hierarchy as h

    same(xp, lambda xp, X: (Z := h.linkage(X, "ward"), h.fcluster(Z, 3, "maxclust"), h.cophenet(Z)), normal(12, 3))


def test_integrate_samples(xp):
    from scipy import integrate as i

    same(
        xp,
        lambda xp, y, x: (
            i.trapezoid(y, x),
            i.cumulative_trapezoid(y, x, initial=0),
            i.cumulative_simpson(y, x=x),
            i.romb(y),
        ),
        normal(2, 9),
        np.linspace(0, 2, 9),
    )


def test_integrate_tanhsinh(xp):
    """Has `numpy_scalar + array`, which must give an array of xp."""
    from scipy.integrate import tanhsinh

    def f(xp, a, b):
        r = tanhsinh(lambda x: xp.exp(-(x**2)), a, b)
        return r.integral, r.success

    same(xp, f, [0.0, -np.inf, 2.0], [1.0, np.inf, 0.0])


def test_integrate_nsum(xp):
    from scipy.integrate import nsum

    same(xp, lambda xp, a, b: nsum(lambda k: 1 / k**2, a, b, maxterms=1000).sum, [1.0, 1.0], [50.0, np.inf], tol=1e-7)


def test_differentiate(xp):
    from scipy.differentiate import derivative, hessian, jacobian
    from scipy.optimize import rosen

    same(
        xp, lambda xp, x: (derivative(xp.sin, x).df, jacobian(rosen, x).df, hessian(rosen, x).ddf), uniform(3), tol=1e-6
    )


def test_optimize_find_root(xp):
    from scipy.optimize.elementwise import bracket_root, find_root

    def f(xp, c):
        def g(x, c):
            return x**3 - 2 * x - c

        r = find_root(g, bracket_root(g, xp.zeros_like(c), args=(c,)).bracket, args=(c,))
        return r.x, r.success

    same(xp, f, [3.0, 5.0, 40.0])


def test_interpolate_rbf(xp):
    """The only caller seen of x.view(float) and xp.diag."""
    from scipy.interpolate import RBFInterpolator

    same(xp, lambda xp, y, d, x: RBFInterpolator(y, d)(x), uniform(10, 2), normal(10), uniform(4, 2, seed=1), tol=1e-7)


def test_sklearn_pca(xp):
    from sklearn.decomposition import PCA

    for solver in "full", "covariance_eigh", "randomized":

        def f(xp, X):
            m = PCA(2, svd_solver=solver, power_iteration_normalizer="QR", random_state=0).fit(X)
            return m.components_, m.explained_variance_, m.inverse_transform(m.transform(X))

        same_sklearn(xp, f, blobs()[0])


def test_sklearn_ridge(xp):
    from sklearn.linear_model import Ridge, RidgeCV

    def f(xp, X, y):
        m = Ridge(solver="svd").fit(X, y)
        return m.coef_, m.predict(X), m.score(X, y), RidgeCV().fit(X, y).coef_

    same_sklearn(xp, f, *linear())


def test_sklearn_classifiers(xp):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import LogisticRegression
    from sklearn.naive_bayes import GaussianNB

    for model in LinearDiscriminantAnalysis(), LogisticRegression(tol=1e-10), GaussianNB():
        for classes in 2, 3:
            same_sklearn(
                xp,
                lambda xp, X, y: (model.fit(X, y).predict(X), model.predict_proba(X), model.score(X, y)),
                *blobs(classes),
                tol=1e-5,
            )


def test_sklearn_preprocessing(xp):
    from sklearn import preprocessing as p

    steps = p.StandardScaler, p.MinMaxScaler, p.MaxAbsScaler, p.Normalizer, p.Binarizer, p.PolynomialFeatures
    for dtype in "float64", "float32":
        same_sklearn(xp, lambda xp, X: [s().fit_transform(X) for s in steps], normal(9, 3).astype(dtype), tol=1e-5)
    same_sklearn(xp, lambda xp, y: p.LabelEncoder().fit(y).transform(y), [7, 3, 7, 9])


def test_sklearn_mixed_and_moved(xp):
    """NumPy y with X of xp (xp.from_dlpack(y, device=)); moving a fitted model to NumPy."""
    import sklearn
    from sklearn.linear_model import Ridge
    from sklearn.utils._array_api import move_estimator_to

    X, y = linear()
    want = Ridge(solver="svd").fit(X, y).predict(X)
    with sklearn.config_context(array_api_dispatch=True):
        m = Ridge(solver="svd").fit(xp.asarray(X), np.stack([y, y], axis=1)[:, 0])  # a strided y
        compare(xp, m.predict(xp.asarray(X)), want)
        np.testing.assert_allclose(move_estimator_to(m, np, "cpu").predict(X), want)


def test_sklearn_without_dispatch(xp):
    """With the default configuration, arrays are array-likes and results are NumPy."""
    from sklearn.tree import DecisionTreeClassifier

    X, y = blobs()
    got = DecisionTreeClassifier(random_state=0).fit(xp.asarray(X), xp.asarray(y)).predict(xp.asarray(X))
    assert type(got) is np.ndarray and (got == y).all()


def test_sklearn_estimator_checks(xp):
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.utils.estimator_checks import check_array_api_input

    for m in PCA(2, svd_solver="full"), Ridge(solver="svd"), LinearDiscriminantAnalysis(), LogisticRegression():
        for dtype in "float32", "float64":
            check_array_api_input(type(m).__name__, m, xp.__name__, dtype_name=dtype)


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


def test_grad_logsumexp(xp):
    """Masked write of -inf into xp.asarray(x, copy=True), which must stay on the tape."""
    from scipy.special import logsumexp, softmax

    check_grad(xp, lambda xp, x: logsumexp(x, axis=1), normal(3, 4))
    check_grad(xp, lambda xp, x: softmax(x, axis=1), normal(3, 4))


def test_grad_log_softmax(xp):
    """Writes into results (of max, std) that the backward pass needs.  Eager torch raises here."""
    from scipy.cluster.vq import whiten
    from scipy.special import log_softmax

    check_grad(xp, lambda xp, x: log_softmax(x, axis=1), normal(3, 4))
    check_grad(xp, lambda xp, x: whiten(x), normal(4, 3))


def test_grad_special(xp):
    """Needs differentiable xp.special.{erf, gammaln, expit, ndtr, entr}."""
    from scipy import special as s
    from scipy import stats

    check_grad(xp, lambda xp, x: s.erf(x) + s.gammaln(x) * s.expit(x) + s.ndtr(x) + stats.entropy(x), uniform(6))


def test_grad_stats_moments(xp):
    """In-place operators on tracked intermediates."""
    from scipy import stats as s

    check_grad(
        xp,
        lambda xp, x: xp.stack([s.skew(x), s.kurtosis(x), s.gmean(x), s.sem(x), s.zscore(x)[0], s.circmean(x)]),
        uniform(9),
    )


def test_grad_fft(xp):
    """Real to real, through complex intermediates."""
    from scipy import fft, signal

    check_grad(xp, lambda xp, x: fft.irfft(fft.rfft(x) ** 2) + xp.abs(fft.fft(x)), normal(8))
    check_grad(xp, lambda xp, x: signal.fftconvolve(x, x[:3]), normal(8))


def test_grad_integrate(xp):
    """cumulative_simpson writes tracked values into an untracked xp.empty."""
    from scipy import integrate as i

    check_grad(xp, lambda xp, y: i.trapezoid(y, y**2) + i.cumulative_simpson(y, dx=0.1), normal(9))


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
