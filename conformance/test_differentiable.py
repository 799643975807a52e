"""The SciPy calls that docs/libraries.md lists as differentiable, and as leaving for NumPy."""

import numpy as np
import pytest
from scipy import cluster, fft, integrate, interpolate, linalg, ndimage, optimize, signal, special, stats
from scipy.spatial.transform import RigidTransform, Rotation

import arrayx as xp

X = xp.asarray(np.random.default_rng(0).uniform(0.1, 0.9, 12))
PACKAGES = (
    cluster,
    fft,
    integrate,
    interpolate,
    linalg,
    ndimage,
    optimize,
    signal,
    special,
    stats,
    RigidTransform,
    Rotation,
)
SCOPE = {"xp": xp} | {each.__name__.removeprefix("scipy."): each for each in PACKAGES}

DIFFERENTIABLE = """
special.logsumexp(x); special.softmax(x); special.log_softmax(x); special.gammaln(x); special.ndtri(x)
special.betainc(2.0, 3.0, x); special.xlogy(x, x); special.chdtr(3.0, x); special.stdtr(4.0, x); stats.zscore(x)
stats.skew(x); stats.kurtosis(x); stats.moment(x, order=3); stats.gmean(x); stats.hmean(x); stats.sem(x)
stats.entropy(x); stats.circmean(x); stats.variation(x); stats.quantile(x, 0.3); stats.pearsonr(x, x**2).statistic
stats.ttest_1samp(x, 0.4).pvalue; stats.boxcox_llf(0.5, x); fft.rfft(x); fft.ifft(x); fft.fftn(xp.reshape(x, (3, 4)))
fft.fftshift(x); signal.fftconvolve(x, x[:3]); signal.oaconvolve(x, x[:2]); signal.hilbert(x); signal.resample(x, 7)
signal.freqz(x, worN=8)[1]; integrate.trapezoid(x); integrate.cumulative_trapezoid(x); integrate.cumulative_simpson(x)
integrate.romb(x[:9]); optimize.rosen(x); cluster.vq.whiten(xp.reshape(x, (4, 3)))
Rotation.from_rotvec(x[:3]).apply(x[3:6]); Rotation.from_euler("xyz", x[:3]).as_quat()
Rotation.from_quat(x[:4]).as_matrix(); (Rotation.from_rotvec(x[:3]) * Rotation.from_rotvec(x[3:6]).inv()).as_rotvec()
RigidTransform.from_exp_coords(x[:6]).as_matrix()
"""
THROUGH_NUMPY = """
special.j0(x); fft.dct(x); signal.lfilter(x[:2], x[2:4], x); signal.convolve(x, x, method="direct")
signal.welch(x, nperseg=4); ndimage.gaussian_filter(x, 1.0); linalg.expm(xp.reshape(x[:4], (2, 2)))
cluster.hierarchy.linkage(xp.reshape(x, (4, 3))); interpolate.CubicSpline(xp.arange(12.0), x); integrate.simpson(x)
"""


def calls(text):
    return [call.strip() for line in text.split("\n") for call in line.split(";") if call]


@pytest.mark.parametrize("call", calls(DIFFERENTIABLE))
def test_is_differentiable(call):
    assert xp.autograd.gradcheck(lambda x: eval(call, SCOPE | {"x": x}), (X,), check_forward_ad=True)


@pytest.mark.parametrize("call", calls(THROUGH_NUMPY))
def test_works_but_refuses_to_lose_a_gradient(call):
    eval(call, SCOPE | {"x": X})
    with pytest.raises(BufferError, match="detach"):
        xp.vjp(lambda x: eval(call, SCOPE | {"x": x}), X)


@pytest.mark.filterwarnings("ignore:compiled .* runs eagerly")
@pytest.mark.parametrize("call", calls(DIFFERENTIABLE))
def test_has_the_same_value_and_gradient_when_compiled(call):
    def f(x):
        return xp.sum(xp.abs(eval(call, SCOPE | {"x": x})) ** 2)

    for function in (xp.compile(xp.value_and_grad(f)), xp.value_and_grad(xp.compile(f))):
        for x in (X, xp.sqrt(X)):
            for got, want in zip(function(x), xp.value_and_grad(f)(x), strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("function", [special.softmax, special.logsumexp, stats.zscore])
@pytest.mark.parametrize("axis", [0, -1, None])
def test_compiles_whole(function, axis):
    compiled = xp.compile(function, fullgraph=True)
    for x in (xp.reshape(X, (3, 4)), xp.reshape(X**2, (3, 4))):
        np.testing.assert_allclose(compiled(x, axis=axis), function(x, axis=axis), rtol=1e-12)
