"""Random draws follow their laws, and a stream depends on its seed alone."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import arrayx as xp

N = 40_000
LEAST_P = 1e-3


@pytest.fixture
def rng():
    return xp.random.default_rng(0)


def test_philox_gives_its_published_answer():
    assert xp.ops.philox(4, 0, 0, dtype=xp.uint32).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64])
@pytest.mark.parametrize(
    "name, args, law",
    [
        ("random", (), stats.uniform()),
        ("uniform", (-2, 5), stats.uniform(-2, 7)),
        ("standard_normal", (), stats.norm()),
        ("normal", (3, 0.5), stats.norm(3, 0.5)),
        ("exponential", (4,), stats.expon(scale=4)),
        *(("gamma", (shape, 2), stats.gamma(shape, scale=2)) for shape in (0.2, 1, 2.5, 1e4)),
    ],
)
def test_continuous_laws_fit(rng, name, args, law, dtype):
    x, again = (np.asarray(getattr(rng, name)(*args, size=N, dtype=dtype)) for _ in range(2))
    assert (x.dtype.name, x.shape) == (dtype.name, (N,))
    assert stats.kstest(x, law.cdf).pvalue > LEAST_P
    for first, second in ((x[1:], x[:-1]), (x[: N // 2], x[N // 2 :]), (x, again)):
        assert stats.spearmanr(first, second).pvalue > LEAST_P


@pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16])
def test_half_precision_stays_below_one(rng, dtype):
    x = rng.random(N, dtype)
    assert (x.dtype, xp.min(x), xp.max(x)) == (dtype, 0, 1 - xp.finfo(dtype).eps / 2)


@pytest.mark.parametrize(
    "low, high, dtype", [(-3, 4, "int8"), (0, 2, "bool"), (0, 3 * 2**62, "uint64"), (-(2**63), 2**63, "int64")]
)
def test_integers_are_uniform_over_any_range(rng, low, high, dtype):
    x = rng.integers(low, high, N, dtype)
    bins = min(high - low, 12)
    counts = np.bincount([(value - low) * bins // (high - low) for value in x.tolist()])
    assert (x.dtype, counts.size) == (dtype, bins)
    assert stats.chisquare(counts).pvalue > LEAST_P


def test_parameters_broadcast(rng):
    assert rng.integers([0, 10], [[0, 10], [10, 20]], endpoint=True)[0].tolist() == [0, 10]
    assert rng.normal([0, 100], 0, size=(3, 2)).tolist() == [[0, 100]] * 3
    assert rng.gamma(xp.asarray([0.0, xp.inf])).tolist() == [0, xp.inf]
    assert rng.uniform().shape == rng.choice(5).shape == ()


def test_permutations_are_uniform(rng):
    orders = xp.vmap(lambda: rng.permutation(3), axis_size=N)()
    counts = xp.unique_counts(orders[:, 0] * 3 + orders[:, 1]).counts
    assert counts.size == 6
    assert stats.chisquare(counts.tolist()).pvalue > LEAST_P
    assert sorted(rng.permutation([[1, 2, 3], [4, 5, 6]], axis=1).T.tolist()) == [[1, 4], [2, 5], [3, 6]]


def test_a_sample_of_very_many_items_is_distinct_and_uniform(rng):
    assert rng.choice(10**15, 3, replace=False).shape == (3,)
    picks = np.asarray(rng.choice(20_000_000, 200_000, replace=False))  # about a thousand first draws repeat
    assert np.unique(picks).size == picks.size
    assert stats.chisquare(np.bincount(picks // 1_000_000 * 2 + np.arange(picks.size) // 100_000)).pvalue > LEAST_P


def test_choice_follows_its_probabilities(rng):
    p = np.array([0.5, 0, 0.2, 0.3])
    assert stats.chisquare(np.bincount(np.asarray(rng.choice(4, N, p=p)))[p > 0], N * p[p > 0]).pvalue > LEAST_P
    pairs = np.asarray(xp.vmap(lambda: rng.choice(4, 2, replace=False, p=p), axis_size=N)())
    chances = np.outer(p / (1 - p), p) * (1 - np.eye(4))
    counts = np.bincount(pairs[:, 0] * 4 + pairs[:, 1], minlength=16).reshape(4, 4)
    assert stats.chisquare(counts[chances > 0], N * chances[chances > 0]).pvalue > LEAST_P
    assert sorted(rng.choice(xp.eye(3), 3, replace=False, axis=1).tolist()) == sorted(xp.eye(3).tolist())


def sample(rng, **where):
    return [rng.normal(size=200_001, **where), rng.integers(9, size=5, **where), rng.gamma(2, size=9, **where)]


def as_lists(arrays):
    return [x.tolist() for x in arrays]


def test_the_stream_depends_on_the_seed_alone():
    xp.set_num_threads(1)
    want = as_lists(sample(xp.random.default_rng(7)))
    xp.set_num_threads(5)
    xp.random.seed(7)
    assert as_lists(sample(xp.random, device="cpu:1")) == want
    assert as_lists(sample(xp.random.default_rng(8))) != want
    assert xp.random.default_rng().random() != xp.random.default_rng().random()
    assert [x.shape for x in sample(xp.random, device="meta")] == [(200_001,), (5,), (9,)]


def test_a_state_continues_the_stream(rng):
    rng.spawn(1)
    state, twin = rng.get_state(), pickle.loads(pickle.dumps(rng))
    xp.random.set_state(state)
    assert len({(each.random().item(), each.spawn(1)[0].random().item()) for each in (rng, twin, xp.random)}) == 1


def test_a_saved_generator_of_version_1_continues_its_stream(rng):
    saved = pickle.loads((Path(__file__).parents[1] / "data" / "generator_v1.pickle").read_bytes())
    assert saved["generator"].random(3).tolist() == saved["next"] == rng.random(3).tolist()


def test_children_are_independent(rng):
    draws = [np.asarray(each.random(N)) for each in (rng, *rng.spawn(2), *rng.spawn(1))]
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < 4 / N**0.5


def test_under_the_transforms(rng):
    noise = xp.random.default_rng(0).standard_normal(3)
    assert xp.grad(lambda p: xp.sum(rng.normal(*p, size=3)))((1.0, 2.0)) == (3, xp.sum(noise))
    assert xp.unique_values(xp.vmap(xp.vmap(lambda x: x + rng.random()))(xp.zeros((3, 4)))).size == 12
    jacobian, scale = xp.jacfwd(lambda x: (x * (s := rng.random(3)), s), has_aux=True)(xp.ones(3))
    assert jacobian.tolist() == xp.diag(scale).tolist()
    with pytest.raises(NotImplementedError, match="shape"):
        xp.grad(rng.gamma)(2.0)


def test_out_is_filled(rng):
    out = xp.zeros((2, 2), dtype=xp.float32)
    assert rng.standard_normal(out=out) is out
    assert xp.all(out != 0)


@pytest.mark.parametrize(
    "attempt, kind",
    [
        (lambda rng: xp.random.default_rng(-1), ValueError),
        (lambda rng: xp.random.default_rng(1.5), TypeError),
        (lambda rng: rng.set_state({"key": 1}), ValueError),
        (lambda rng: rng.random(-1), ValueError),
        (lambda rng: rng.random(dtype=xp.int8), TypeError),
        (lambda rng: rng.normal(0, -1), ValueError),
        (lambda rng: rng.normal([0, 1], size=3), ValueError),
        (lambda rng: rng.uniform(0, xp.inf), ValueError),
        (lambda rng: rng.gamma([1, -1]), ValueError),
        (lambda rng: rng.integers(0), ValueError),
        (lambda rng: rng.integers(0, 257, dtype=xp.uint8), ValueError),
        (lambda rng: rng.integers(2.5), TypeError),
        (lambda rng: rng.choice(2, 3, replace=False), ValueError),
        (lambda rng: rng.choice(2, p=[0.5, 0.6]), ValueError),
        (lambda rng: rng.choice(2, 2, replace=False, p=[1, 0]), ValueError),
        (lambda rng: rng.choice([]), ValueError),
    ],
)
def test_bad_arguments_are_refused(rng, attempt, kind):
    with pytest.raises(kind):
        attempt(rng)
