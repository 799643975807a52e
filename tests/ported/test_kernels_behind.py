"""The kernels that `arrayx.numpy` adds, at the sizes and values where they change their method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import arrayx as xp
import arrayx.numpy as anp

each = pytest.mark.parametrize
rng = np.random.default_rng(0)


def lines(n, dtype):
    x = rng.normal(size=n) * 100
    with_gaps = np.where(x > 50, np.nan, np.where(abs(x) < 30, np.copysign(0, x), x))
    kinds = [x, np.sort(x), np.sort(x)[::-1], x * 0 + 1, np.arange(n) % 7, *[with_gaps] * (dtype[0] == "f")]
    return np.array(kinds).astype(dtype if dtype[0] == "f" else "i8").astype(dtype)


@each("dtype", ["f8", "f4", "f2", "i8", "u8", "i4", "u4", "i1", "?"])
@each("n", [1, 128, 129, 3000])
def test_partitions_put_each_rank_in_place(n, dtype):
    x = lines(n, dtype)
    for kth in (0, n // 2, n - 1, [n // 9, n // 3], n * 4 // 5):
        values, order = np.asarray(anp.partition(x, kth)), np.asarray(anp.argpartition(x, kth))
        assert values.tobytes() == np.take_along_axis(x, order, 1).tobytes()
        assert (np.sort(order) == np.arange(n)).all()
        for k in np.ravel(kth):
            assert_array_equal(np.c_[np.sort(values[:, :k]), values[:, k], np.sort(values[:, k + 1 :])], np.sort(x))


def test_a_sample_that_misses_the_rank_is_drawn_again():
    x = rng.normal(size=(3000, 200))
    assert_array_equal(anp.partition(x, 100)[:, 100], np.sort(x)[:, 100])


@each("side", ["left", "right"])
@each("dtype", ["f4", "f8"])
def test_searching_evenly_spaced_edges_is_exact(dtype, side):
    for low, high, count in [(0, 1, 11), (-1e-3, 7e5, 1000), (1e6, 1e6 + 1, 9), (-3e38, 3e38, 5)]:
        edges = np.linspace(low, high, count).astype(dtype)
        x = np.r_[edges, np.nextafter(edges, 9e9), np.nextafter(edges, -9e9), np.nan, np.inf, -np.inf].astype(dtype)
        assert_array_equal(anp.searchsorted(edges, x, side), np.searchsorted(edges, x, side))


FOLDS = "add subtract multiply maximum minimum fmax bitwise_xor bitwise_and gcd floor_divide copysign logical_xor"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@each("dtype", ["f8", "f4", "i8", "i2", "c16"])
@each("name", FOLDS.split())
def test_the_methods_of_ufuncs_match_numpy_on_long_lines(name, dtype):
    ours, theirs, n = getattr(anp, name), getattr(np, name), 40_000
    x = (rng.integers(1, 60, n) if dtype[0] == "i" else rng.uniform(0.999, 1.001, n)).astype(dtype)
    starts, places = np.array([0, 1, 9, 9, 80, 200, 5000, 3, 30_000]), rng.integers(-50, 50, n)
    try:
        theirs(x, x)
    except TypeError:
        return
    for array in (x, x[::-1], x.reshape(-1, 4)):
        for method, args in [("reduce", ()), ("accumulate", ()), ("reduceat", (starts % len(array),))]:
            want = getattr(theirs, method)(array, *args)
            assert_allclose(
                np.asarray(getattr(ours, method)(array, *args)), want, 1e-3 if dtype == "f4" else 1e-9, strict=True
            )
    got, want = anp.array(x[:50]), x[:50].copy()
    ours.at(got, places, x), theirs.at(want, places, x)
    assert_allclose(np.asarray(got), want, 1e-6, strict=True)


@each("write", [anp.maximum.at, anp.add.at, xp.Array.__setitem__])
def test_a_bad_index_leaves_the_target_unchanged(write):
    x = anp.zeros(5)
    for bad in (5, -6, 2**63 - 1, -(2**63)):
        with pytest.raises(IndexError, match="out of bounds"):
            write(x, anp.r_[anp.zeros(9000, int), bad], 1.0)
    assert not x.any()


def test_an_array_that_indexes_itself_is_read_first():
    x = anp.array([1, 2, 3, 0])
    x[x] = anp.array([3, 3, 3, 1])
    assert x.tolist() == [1, 3, 3, 3]


def test_a_write_by_at_keeps_what_the_tape_saved():
    w, x = anp.ones(2).requires_grad_(), anp.array([2.0, 3.0])
    loss = anp.sum(w * x)
    anp.maximum.at(x, [0, 0], 9.0)
    loss.backward()
    assert (w.grad.tolist(), x.tolist()) == ([2, 3], [9, 3])


def test_a_few_insertions_into_a_long_axis():
    x, places = rng.normal(size=(2, 5000)), [5000, 0, 17, 17, -1, 5000]
    assert_array_equal(anp.insert(x, places, np.arange(6), 1), np.insert(x, places, np.arange(6), 1))


def test_long_complex_vectors():
    z = rng.normal(size=9001) + 1j * rng.normal(size=9001)
    assert_allclose(anp.vdot(z, z[::-1]), np.vdot(z, z[::-1]))
    for x in (z, z.round(1), np.r_[z, complex(0, np.nan), np.nan]):
        assert_array_equal(anp.sort_complex(x), np.sort_complex(x))


def test_any_byte_but_zero_is_packed_as_true():
    raw = np.array([0, 2, 128, 1, 0, 255, 0, 0], "u1")
    assert anp.packbits(raw.view(bool)).tolist() == [0b01110100]


@each("name", ["arcsin", "arccos", "arccosh", "arcsinh"])
def test_a_derivative_on_a_branch_cut_is_that_of_its_side(name):
    along, function = 1j if name == "arcsinh" else 1, getattr(anp, name)
    for at, zero in [(2.0, 0.0), (2.0, -0.0), (-2.0, 0.0), (-2.0, -0.0)]:
        z, ahead = (anp.array(complex(zero, t) if along == 1j else complex(t, zero)) for t in (at, at + 1e-7))
        assert_allclose(xp.jvp(function, [z], [anp.array(along + 0j)])[1], (function(ahead) - function(z)) / 1e-7, 1e-5)


@each("dtype", ["f8", "f4", "u4", "i8"])
def test_overwrite_input_only_reorders(dtype):
    for n in (5, 5001):
        x = lines(n, dtype)[0]
        given = anp.array(x)
        assert anp.median(given, overwrite_input=True) == np.median(x)
        assert_array_equal(anp.sort(given), np.sort(x))


def test_subtraction_folds_from_the_left():
    assert [anp.subtract.reduce(x).item() for x in ([1e308] * 3, [1e16, 1e16, 1.0])] == [-1e308, -1]
