"""SciPy's functions on arrays of the namespace `xp`: their results against NumPy's, and their gradients."""

import numpy as np
from comparing import check_grad, normal, same, uniform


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
