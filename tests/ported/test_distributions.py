"""Each distribution against its law, and the old spellings."""

import pickle

import numpy as np
import pytest
from scipy import stats

import arrayx as xp
import arrayx.numpy as anp

N = 20_000
LEAST_P = 1e-4
each = pytest.mark.parametrize


@pytest.fixture(params=["Generator", "RandomState"])
def source(request):
    return getattr(anp.random, request.param)(1)


@pytest.fixture
def rng():
    return anp.random.default_rng(2)


CONTINUOUS = [
    *(("beta", (a, b), stats.beta(a, b)) for a, b in [(2, 3), (0.1, 0.4), (500, 1)]),
    *(("standard_gamma", (a,), stats.gamma(a)) for a in (0.05, 1, 2.5, 1e6)),
    *(("noncentral_chisquare", pair, stats.ncx2(*pair)) for pair in [(3, 2), (0.5, 4), (1, 40)]),
    *(("vonmises", (0, kappa), stats.vonmises(kappa)) for kappa in (1e-3, 2, 400)),
    ("chisquare", (3,), stats.chi2(3)),
    ("exponential", (2,), stats.expon(scale=2)),
    ("f", (4, 7), stats.f(4, 7)),
    ("gamma", (0.7, 3), stats.gamma(0.7, scale=3)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("lognormal", (1, 0.5), stats.lognorm(0.5, scale=np.e)),
    ("noncentral_f", (3, 8, 2), stats.ncf(3, 8, 2)),
    ("normal", (1, 2), stats.norm(1, 2)),
    ("pareto", (3,), stats.lomax(3)),
    ("power", (3,), stats.powerlaw(3)),
    ("rayleigh", (2,), stats.rayleigh(scale=2)),
    ("standard_cauchy", (), stats.cauchy()),
    ("standard_exponential", (), stats.expon()),
    ("standard_t", (2.5,), stats.t(2.5)),
    ("triangular", (1, 2, 5), stats.triang(0.25, 1, 4)),
    ("uniform", (1, 3), stats.uniform(1, 2)),
    ("wald", (2, 3), stats.invgauss(2 / 3, scale=3)),
    ("weibull", (1.5,), stats.weibull_min(1.5)),
]
DISCRETE = [
    *(("binomial", pair, stats.binom(*pair)) for pair in [(10, 0.3), (40, 0.7), (1000, 0.001), (10**9, 0.4)]),
    *(("poisson", (mean,), stats.poisson(mean)) for mean in (0.3, 9.9, 10, 1e7)),
    *(
        ("hypergeometric", (g, b, n), stats.hypergeom(g + b, g, n))
        for g, b, n in [(9, 5, 6), (300, 90, 350), (900, 700, 200)]
    ),
    *(("zipf", (a,), stats.zipf(a)) for a in (2, 4)),
    ("geometric", (0.2,), stats.geom(0.2)),
    ("logseries", (0.8,), stats.logser(0.8)),
    ("negative_binomial", (2.5, 0.3), stats.nbinom(2.5, 0.3)),
]


def assert_fits(counts, law):
    cuts = np.unique(np.quantile(counts, np.linspace(0.02, 0.98, 25), method="lower"))
    cuts = cuts[law.sf(cuts) > 10 / len(counts)]
    found = np.bincount(np.searchsorted(cuts, counts), minlength=len(cuts) + 1)
    assert stats.chisquare(found, np.diff(law.cdf(cuts), prepend=0, append=1) * len(counts)).pvalue > LEAST_P


@each("name, args, law", CONTINUOUS)
def test_continuous_laws_fit(source, name, args, law):
    x = np.asarray(getattr(source, name)(*args, size=N))
    assert (x.dtype, x.shape) == (float, (N,))
    assert stats.kstest(x[:4000] if name.startswith(("noncentral", "vonmises")) else x, law.cdf).pvalue > LEAST_P


@each("name, args, law", DISCRETE)
def test_discrete_laws_fit(source, name, args, law):
    x = np.asarray(getattr(source, name)(*args, size=N))
    assert (x.dtype, x.shape) == (np.int64, (N,))
    assert_fits(x, law)


@each("name, args", {name: args for name, args, _ in CONTINUOUS + DISCRETE if args}.items())
def test_parameters_broadcast_and_are_checked_as_in_numpy(name, args):
    ours, theirs = (getattr(module.random.default_rng(0), name) for module in (anp, np))
    assert ours(np.full((2, 1), args[0]), *[[arg] * 3 for arg in args[1:]]).shape == (2, 3 if args[1:] else 1)
    assert anp.isscalar(ours(*args))
    for place in range(len(args)):
        changed = (*args[:place], -1, *args[place + 1 :])
        try:
            theirs(*changed)
        except ValueError:
            with pytest.raises(ValueError, match=name):
                ours(*changed)
        else:
            assert anp.isfinite(ours(*changed))


def test_the_laws_of_vectors_fit(rng):
    shares = np.asarray(rng.dirichlet([0.2, 2, 3], N))
    np.testing.assert_allclose(shares.sum(1), 1)
    assert stats.kstest(shares[:, 0], stats.beta(0.2, 5).cdf).pvalue > LEAST_P
    counts = np.asarray(rng.multinomial(30, [0.1, 0.2, 0.3, 0.4], N))
    assert (counts.sum(1) == 30).all()
    assert_fits(counts[:, 0] + counts[:, 3], stats.binom(30, 0.5))
    colours = np.asarray(rng.multivariate_hypergeometric([9, 8, 7], 10, N))
    assert (colours.sum(1) == 10).all()
    assert_fits(colours[:, 2], stats.hypergeom(24, 7, 10))
    for method in ("svd", "eigh", "cholesky"):
        points = np.asarray(rng.multivariate_normal([1, 2], [[2, -1], [-1, 3]], N, method=method))
        assert stats.kstest(points @ [1, 2], stats.norm(5, 10**0.5).cdf).pvalue > LEAST_P


def test_shuffles_make_every_order_as_often(source):
    orders = []
    for _ in range(600):
        source.shuffle(x := anp.array([[0, 0], [1, 1], [2, 2]]))
        assert (x[:, 0] == x[:, 1]).all()
        orders.append(int(3 * x[0, 0] + x[1, 0]))
    assert stats.chisquare(np.unique_counts(orders).counts, [100] * 6).pvalue > LEAST_P
    source.shuffle(names := list("abcdefgh"))
    assert names != sorted(names) == list("abcdefgh")


def test_permuted_shuffles_each_line_by_itself(rng):
    x = rng.permuted(anp.tile(anp.arange(4), (N, 1)), axis=1)
    assert (anp.sort(x) == anp.arange(4)).all()
    assert_fits(np.asarray(x[:, 0]), stats.randint(0, 4))
    assert_fits(np.frombuffer(rng.bytes(N + 3), "u1"), stats.randint(0, 256))


def test_the_old_functions_follow_their_laws_and_one_seed():
    random = anp.random
    random.seed(3)
    assert stats.kstest(random.rand(N // 2, 2).ravel(), "uniform").pvalue > LEAST_P
    assert stats.kstest([random.randn() for _ in range(N)], "norm").pvalue > LEAST_P
    assert_fits(np.asarray(random.randint(-3, 50, N)), stats.randint(-3, 50))
    assert_fits(np.array([random.randint(7) for _ in range(N)]), stats.randint(0, 7))
    state, singles = random.get_state(), [random.rand(), random.randint(9), random.normal(1, 2), random.poisson(3)]
    assert list(map(type, singles)) == [float, int, float, int]
    random.set_state(state)
    assert random.rand() == singles[0]
    assert pickle.loads(pickle.dumps(random.RandomState(5))).rand() == random.RandomState(5).rand()


@each(
    "name, args",
    [("random", ()), ("standard_normal", ()), ("normal", (1, 3.5)), ("uniform", (-2, 5.1)), ("exponential", (3,)),
     ("integers", (-5, 2**62)), ("integers", (7,))],
)  # fmt: skip
def test_single_draws_are_those_that_arrays_would_give(name, args):
    one, other = xp.random.default_rng(0), xp.random.default_rng(0)
    for i in range(600):
        got, want = getattr(one, name)(*args), getattr(other, name)(*args, size=())
        assert (got.dtype, got.item()) == (want.dtype, want.item())
        if i % 97 == 0:
            state = xp.random.default_rng(i).get_state()
            one.set_state(state), other.set_state(state), one.random(3), other.random(3)


def test_draws_differentiate_batch_and_compile(rng):
    assert float(xp.grad(lambda scale: anp.mean(rng.rayleigh(scale, N)))(1.0)) == pytest.approx(1.2533, abs=0.02)
    with pytest.raises(NotImplementedError, match="detach"):
        xp.grad(lambda shape: rng.standard_gamma(shape))(2.0)
    assert len(set(xp.vmap(lambda mean: rng.poisson(mean) + rng.random())(anp.full(5, 3.0)).tolist())) == 5
    draw = xp.compile(lambda x: x + anp.random.rand(2) + anp.random.beta(2, 3, 2), fullgraph=True)
    anp.random.seed(0)
    got = [draw(anp.zeros(2)).tolist() for _ in range(3)]
    anp.random.seed(0)
    assert got == [draw.__wrapped__(anp.zeros(2)).tolist() for _ in range(3)]
