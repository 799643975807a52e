"""The special functions: accuracy against mpmath, SciPy's edge values and dtypes, and derivatives."""

import itertools
import sys
import zlib

import mpmath as mp
import numpy as np
import pytest
import scipy.special as sc
from exact import SPECIAL

import arrayx as xp
from arrayx import special

TOLERANCE = 1e-13
TINY = np.finfo(float).tiny


def errors(name, seed=0):
    """Yield each point, with our relative error and SciPy's. Results outside the normal range have neither."""
    exact, regions = SPECIAL[name]
    rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
    dimension = (5,) * (name == "multigammaln")
    for region in regions:
        args = np.atleast_2d(region(rng))
        ours = getattr(special, name)(*map(xp.asarray, args), *dimension).tolist()
        for point, *results in zip(args.T.tolist(), ours, getattr(sc, name)(*args, *dimension).tolist(), strict=True):
            with mp.workdps(40):
                want = exact(*map(mp.mpf, point))
                if TINY < abs(want) < np.finfo(float).max:
                    yield point, *(float(abs(got / want - 1)) for got in results)


@pytest.mark.parametrize("name", SPECIAL)
def test_is_accurate_into_the_tails(name):
    for point, ours, scipys in errors(name):
        assert ours <= TOLERANCE or ours <= 10 * scipys < np.inf, point


def test_huge_shapes_keep_their_accuracy():
    """The densities are integrated directly, as series would need millions of terms."""
    with mp.workdps(60):
        for a, b, z in [(1e12, 3e12, -4), (1e18, 2e4, -1), (3e4, 1e25, -9), (1e15, 0.5, -20), (2.5, 1e20, -1)]:
            n = mp.mpf(a) + b
            spread = mp.sqrt(a * b / n**3)
            x = float(a / n + z * spread)
            scale = mp.loggamma(n) - mp.loggamma(a) - mp.loggamma(b)
            cuts = [max(x - k * spread, 0) for k in (200, 30, 8, 2, 0)]
            want = mp.quad(
                lambda t: mp.exp(scale + (a - mp.mpf(1)) * mp.log(t) + (b - mp.mpf(1)) * mp.log1p(-t)),
                sorted(set(cuts)),
            )
            assert abs(special.betainc(a, b, x).item() / want - 1) < TOLERANCE
        for a, z in [(1e9, 7), (1e15, 0), (1e20, 2)]:
            x, scale = a + z * a**0.5, mp.loggamma(a)
            cuts = [x + k * mp.sqrt(a) for k in (0, 2, 8, 30)]
            want = mp.quad(lambda t: mp.exp((a - mp.mpf(1)) * mp.log(t) - t - scale), cuts)
            assert abs(special.gammaincc(a, x).item() / want - 1) < TOLERANCE


def test_sums_of_exponentials_keep_their_small_terms():
    x = xp.asarray([0.0, -50.0])
    for got in (special.logsumexp(x), special.logsumexp(x, b=1.0), -special.log_softmax(x)[0], special.softmax(x)[1]):
        assert got.item() == pytest.approx(np.exp(-50), rel=TOLERANCE, abs=0)


EDGES = [-np.inf, -1e300, -2.5, -2, -1, -0.0, 0.0, 0.5, 1, 2, 3, np.inf, np.nan]
ARITY = dict.fromkeys(SPECIAL.keys() - {"multigammaln"}, 1) | {"betainc": 3}
ARITY |= dict.fromkeys(["xlogy", "rel_entr", "polygamma", "gammainc", "gammaincc"], 2)
each_call = pytest.mark.parametrize("name, count", [*sorted(ARITY.items()), ("zeta", 2)])


@each_call
def test_has_scipys_values_at_the_edges(name, count):
    args = np.meshgrid(*[EDGES] * count)
    with np.errstate(all="ignore"):
        want = getattr(sc, name)(*args)
    np.testing.assert_allclose(getattr(special, name)(*map(xp.asarray, args)), want, rtol=TOLERANCE)


@each_call
def test_has_scipys_dtypes(name, count):
    choices = [2, 2.0, *(np.ones(1, dtype) for dtype in ("int8", "uint16", "int32", "float16", "float32", "float64"))]
    for args in itertools.product(choices, repeat=count):
        got = getattr(special, name)(*(xp.asarray(x) if np.ndim(x) else x for x in args))
        assert got.dtype == getattr(sc, name)(*args).dtype, args


@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "betainc"])
def test_gives_a_probability_for_any_magnitudes(name):
    sizes = [5e-324, 1e-300, 1e-20, 0.01, 1, 1e4, 10001, 1e20, 1e300, 1.7e308]
    fractions = [5e-324, 1e-300, 1e-20, 1e-4, 0.5, 1 - 2**-53]
    got = getattr(special, name)(*map(xp.asarray, np.meshgrid(sizes, sizes, *[fractions] * (name == "betainc"))))
    assert xp.all((got >= 0) & (got <= 1))


ROWS = list(itertools.product([-np.inf, -1.0, 2.0, np.inf, np.nan], repeat=2))


@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
@pytest.mark.parametrize(
    "x", [np.array(ROWS), np.array([[1 + 3j, 2 - 5j], [900 + 1j, 900 - 2j]])], ids=["edges", "complex"]
)
def test_sums_of_exponentials_match_scipy(name, x):
    with np.errstate(all="ignore"):
        want = getattr(sc, name)(x, axis=1)
    np.testing.assert_allclose(getattr(special, name)(xp.asarray(x), axis=1), want, rtol=TOLERANCE)


@pytest.mark.parametrize("signed", [False, True])
def test_logsumexp_takes_any_weights_and_shapes_as_scipy_does(signed):
    calls = [(np.array(ROWS), {"b": b, "axis": 1}) for b in ([1, -1], [-2, 1], [1, np.inf])]
    calls += [([1.0, np.nan, np.inf], {"b": [1, 0, 0]}), (3, {"keepdims": True}), (np.ones((2, 0)), {"axis": 1})]
    for a, options in calls:
        with np.errstate(all="ignore"):
            want = sc.logsumexp(a, return_sign=signed, **options)
        got = special.logsumexp(a, return_sign=signed, **options)
        np.testing.assert_allclose(xp.stack(got) if signed else got, np.asarray(want), rtol=TOLERANCE, strict=True)


def test_logsumexp_has_derivatives_at_ties_and_zero_weights():
    assert xp.grad(special.logsumexp)(xp.zeros(2)).tolist() == [0.5, 0.5]
    assert xp.grad(lambda b: special.logsumexp(xp.zeros(2), b=b))(xp.asarray([2.0, 0.0])).tolist() == [0.5, 0.5]


DERIVATIVES = [
    *(
        (getattr(special, name), SPECIAL[name][0], x)
        for name, x in [("gamma", -2.3), ("psi", -0.7), ("log_ndtr", -3.0)]
    ),
    *((special.zeta, mp.zeta, x) for x in (-7.5, -2.0, -0.5, 0.0, 0.6, 3.0, 90.0)),
    (special.i0, SPECIAL["i0"][0], 40.0),
    (special.i1, SPECIAL["i1"][0], 0.0),
    (lambda x: special.zeta(x, x - 1), lambda x: mp.zeta(x, x - 1), 2.5),
    (lambda x: special.gammainc(2.5, x), lambda x: mp.gammainc(2.5, 0, x, regularized=True), 1.2),
    (lambda x: special.betainc(2.5, 0.5, x), lambda x: mp.betainc(2.5, 0.5, 0, x, regularized=True), 0.3),
]


@pytest.mark.parametrize("function, exact, x", DERIVATIVES)
def test_has_derivatives_of_high_order(function, exact, x):
    with mp.workdps(50):
        wanted = [float(each) for each in mp.diffs(exact, x, 4)]
    for want in wanted[1:]:
        function = xp.grad(function)
        assert function(xp.asarray(x)).item() == pytest.approx(want, rel=1e-11, abs=1e-40)


def test_derivatives_hold_in_the_tails():
    assert xp.grad(special.log_ndtr)(xp.asarray(-1e9)).item() == pytest.approx(1e9, rel=TOLERANCE)
    assert xp.grad(special.expit)(xp.asarray(100.0)).item() == pytest.approx(np.exp(-100), rel=TOLERANCE, abs=0)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: special.gammainc(a, 0.5),
        lambda a: special.gammaincc(a, 0.5),
        lambda a: special.betainc(a, 1, 0.5),
        lambda b: special.betainc(1, b, 0.5),
        lambda n: special.polygamma(n, 0.5),
    ],
)
def test_a_parameter_without_a_rule_refuses_differentiation(function):
    a = xp.asarray(2.0)
    for differentiate in (
        lambda: xp.grad(function)(a),
        lambda: xp.jvp(function, [a], [a]),
        lambda: function(xp.asarray(2.0).requires_grad_()).backward(),
    ):
        with pytest.raises(TypeError, match="no derivative with respect to"):
            differentiate()


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize(
    "name, others",
    [
        *((name, ()) for name in ("erf", "erfc", "gamma", "psi", "zeta", "ndtr", "log_ndtr")),
        ("xlogy", (2,)),
        ("zeta", (2,)),
    ],
)
def test_complex_input_goes_to_scipy(name, others, dtype):
    z = np.array([[1.5 + 2j, 3 - 1j]], dtype)
    want = getattr(sc, name)(z, *others)
    for device in ("cpu:1", "meta"):
        got = getattr(special, name)(xp.asarray(z, device=device), *others)
        assert (got.shape, got.dtype, got.device) == (want.shape, want.dtype, device)
    np.testing.assert_array_equal(getattr(special, name)(xp.asarray(z), *others), want)


def test_complex_input_says_what_it_cannot_do(monkeypatch):
    with pytest.raises(TypeError, match="erf: SciPy computes complex input"):
        special.erf(xp.asarray(1j).requires_grad_())
    with pytest.raises(TypeError, match="expit: is not defined for complex input"):
        special.expit(1j)
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    with pytest.raises(ImportError, match="erf: complex input needs SciPy"):
        special.erf(1j)


def test_out_receives_the_result():
    out = xp.zeros(2, dtype=xp.float32)
    assert special.expit(0, out) is out
    assert out.tolist() == [0.5, 0.5]
    with pytest.raises(TypeError, match="cannot be stored"):
        special.expit(0, out=xp.zeros(2, dtype=xp.int64))


def test_multigammaln_checks_its_domain():
    with pytest.raises(ValueError, match="not met"):
        special.multigammaln([3, 1], 3)
    with pytest.raises(ValueError, match="positive integer"):
        special.multigammaln(3, 1.5)


def test_a_python_integer_beside_booleans_gives_double_precision():
    truth = xp.asarray([True])
    assert xp.special.betainc(3, truth, truth).dtype == xp.float64
    assert xp.special.betainc(truth, truth, truth).dtype == xp.float32


@pytest.mark.parametrize(
    "values, slopes",
    [
        ([1e20, 1e20], [0.5, 0.5]),
        ([-np.inf, 1], [0, 1]),
        ([-np.inf, -np.inf], [0, 0]),
        ([np.inf, 800], [1, 0]),
        ([np.inf, np.inf, -np.inf], [0.5, 0.5, 0]),
    ],
)
def test_the_slopes_of_logsumexp_at_huge_and_infinite_values(values, slopes):
    for transform in xp.grad, xp.jacfwd:
        np.testing.assert_array_equal(transform(xp.special.logsumexp)(xp.asarray(values, dtype=xp.float64)), slopes)
