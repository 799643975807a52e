"""Products and factorizations in any layout, and at the sizes where they are cut into blocks, tiles and bundles."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from effort import some
from values import array_of, assert_values

import arrayx as xp

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
each_real = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def normal(dtype, *shape):
    parts = np.random.default_rng(shape).standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def results(function, *inputs, **options):
    """Return the results widened, after checking that they have the same bits on 1, 2 and 5 threads."""
    found, before = [], xp.get_num_threads()
    try:
        for threads in (1, 2, 5):
            xp.set_num_threads(threads)
            got = function(*map(xp.asarray, inputs), **options)
            found.append([np.asarray(x) for x in (got if isinstance(got, tuple) else (got,))])
    finally:
        xp.set_num_threads(before)
    assert all(x.tobytes() == y.tobytes() for other in found[1:] for x, y in zip(found[0], other, strict=True))
    return [x.astype(np.result_type(x, np.float64)) for x in found[0]]


def assert_near(got, want, dtype, scale=None):
    """Within a few roundings for each row, of the largest element."""
    scale = np.abs(want).max() if scale is None else scale
    assert np.abs(got - want).max() <= (8 + max(want.shape[-2:])) * np.finfo(dtype).eps * scale


def assert_orthonormal(columns, dtype):
    assert_near(columns.conj().mT @ columns, np.eye(columns.shape[1]), dtype, len(columns) / columns.shape[1])


PRODUCTS = [(700, 300, 530), (1, 600, 2100), (3, 70, 900), (900, 70, 2), (50, 5000, 40), (2100, 9, 65), (7, 257, 1)]


@each_dtype
@pytest.mark.parametrize("m, k, n", PRODUCTS)
def test_a_product_is_right_in_every_layout(m, k, n, dtype):
    a, b = normal(dtype, m, k), normal(dtype, k, n)
    want = a.astype(complex) @ b
    layouts = (np.ascontiguousarray, np.asfortranarray, lambda x: np.repeat(x[::-1], 2, axis=1)[::-1, ::2])
    for first, second in some(itertools.product(layouts, layouts)):
        assert_near(results(xp.matmul, first(a), second(b))[0], want, dtype)


def test_a_product_takes_zero_strides_and_an_empty_inner_axis():
    # Reported in https://github.com/pytorch/pytorch/issues/3606
    # and https://github.com/pytorch/pytorch/issues/71774
    for dtype in ("float32", "float64", "int64"):
        wide = xp.broadcast_to(array_of([1, 2, 3, 4], dtype), (6, 4))
        assert_values(wide @ wide.T, np.full((6, 6), 30), what=dtype)
        dt = getattr(xp, dtype)
        xp.full((6, 6), 77, dtype=dt)  # leaves a dirty block for the allocator to reuse
        assert_values(xp.ones((6, 0), dtype=dt) @ xp.ones((0, 6), dtype=dt), np.zeros((6, 6)), what=dtype)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("m, k, n", [(130, 300, 150), (1, 300, 150), (150, 512, 3)])
def test_an_integer_product_is_exact(m, k, n, dtype):
    a, b = (normal(float, m, k) * 1e6).astype(dtype), (normal(float, k, n) * 1e6).astype(dtype)
    np.testing.assert_array_equal(xp.asarray(a) @ xp.asarray(b), a @ b)


@each_dtype
@pytest.mark.parametrize("shape", [(300, 333), (5000, 70), (3, 100, 130), (9, 5)])
def test_a_matrix_times_its_transpose_is_exactly_symmetric(shape, dtype):
    a = normal(dtype, *shape)
    (got,) = results(lambda x: x.mT @ x, a)
    np.testing.assert_array_equal(got, got.mT)
    assert_near(got, a.mT.astype(complex) @ a, dtype)


@each_dtype
@pytest.mark.parametrize("n, sides", [(17, 1), (100, 3), (257, 64), (300, 333), (5, 1000)])
def test_solutions_have_small_residuals(n, sides, dtype):
    a, b = normal(dtype, n, n), normal(dtype, n, sides)
    for x, want in ((results(xp.linalg.solve, a, b)[0], b), (results(xp.linalg.inv, a)[0], np.eye(n))):
        assert_near(a @ x, want, dtype, np.abs(a).max() * np.abs(x).max())
    for lower in (True, False):
        triangle = a / n + np.eye(n, dtype=dtype)
        for unit in (True, False):
            (x,) = results(xp.linalg.solve_triangular, triangle, b, lower=lower, unit_diagonal=unit)
            assert_near(x, scipy.linalg.solve_triangular(triangle, b, lower=lower, unit_diagonal=unit), dtype)


@each_dtype
@pytest.mark.parametrize("shape", [(200, 200), (300, 70), (70, 300), (33, 33)])
def test_lu_rebuilds_its_matrix_with_small_multipliers(shape, dtype):
    a = normal(dtype, *shape)
    p, lower, upper = results(xp.linalg.lu, a)
    assert_near(p @ lower @ upper, a, dtype)
    assert np.abs(lower).max() <= (2**0.5 if a.dtype.kind == "c" else 1)


@each_dtype
@pytest.mark.parametrize("n", [1, 2, 3, 7, 16, 17])
def test_each_member_of_a_batch_is_as_it_would_be_alone(n, dtype):
    a, b = xp.asarray(normal(dtype, 2, 131, n, n)), xp.asarray(normal(dtype, 131, n, 2))
    definite = a @ xp.conj(a).mT + xp.eye(n, dtype=a.dtype)
    for function, inputs in (
        (xp.linalg.solve, (a, b)),
        (xp.linalg.inv, (a.mT,)),
        (xp.linalg.det, (a,)),
        (xp.linalg.cholesky, (definite,)),
    ):
        together = function(*inputs)
        for place in (0, 63, 130):
            alone = function(inputs[0][1, place], *(x[place] for x in inputs[1:]))
            np.testing.assert_array_equal(together[1, place], alone)
    sign, logarithm = xp.linalg.slogdet(a)
    want = np.linalg.det(np.asarray(a).astype(complex))
    for got in (xp.linalg.det(a), sign * xp.exp(logarithm)):
        np.testing.assert_allclose(got, want, rtol=2e4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("n", [4, 16, 40, 200])
def test_one_bad_member_is_reported(n):
    a = np.tile(np.eye(n), (37, 1, 1))
    a[29, n - 2] = 0
    with pytest.raises(xp.linalg.LinAlgError, match="singular"):
        xp.linalg.inv(xp.asarray(a))
    with pytest.raises(xp.linalg.LinAlgError, match=f"order {n - 1} "):
        xp.linalg.cholesky(xp.asarray(a))
    np.testing.assert_array_equal(xp.linalg.det(xp.asarray(a)), np.arange(37) != 29)


@each_dtype
@pytest.mark.parametrize("n", [17, 33, 300])
def test_cholesky_reads_one_triangle(n, dtype):
    a = normal(dtype, n, n)
    a = a @ a.conj().T + np.eye(n, dtype=dtype)
    unread = np.triu(np.full((n, n), np.nan, dtype), 1)
    (lower,) = results(xp.linalg.cholesky, a + unread)
    (upper,) = results(xp.linalg.cholesky, a + unread.T, upper=True)
    for factor in (lower, upper.conj().T):
        assert not np.triu(factor, 1).any()
        assert_near(factor @ factor.conj().T, a, dtype)


def awkward(dtype, m, n):
    """Yield a plain matrix, and those whose reflectors vanish or whose spectra cluster."""
    a = normal(dtype, m, n)
    yield a
    yield a[:, :3] @ a[:3]
    yield np.eye(m, n, dtype=dtype)
    yield np.zeros_like(a)
    yield np.ones_like(a)
    yield (a * np.geomspace(1, 1e-20, n)).astype(dtype)
    yield a * np.finfo(dtype).max ** 0.9
    yield a * np.finfo(dtype).smallest_normal ** 0.7


SHAPES = [(130, 130), (300, 70), (70, 300), (100, 75), (60, 25), (9, 40)]


@each_dtype
@pytest.mark.parametrize("m, n", SHAPES)
def test_qr_rebuilds_its_matrix(m, n, dtype):
    for a in some(awkward(dtype, m, n)):
        for mode in ("reduced", "complete"):
            q, r = results(xp.linalg.qr, a, mode=mode)
            assert_near(q @ r, a, dtype, m**0.5 * np.abs(a).max())  # errors follow the norm of a column
            assert_orthonormal(q, dtype)
            assert not np.tril(r, -1).any()


@each_dtype
@pytest.mark.parametrize("m, n", SHAPES)
def test_svd_rebuilds_its_matrix(m, n, dtype):
    for turn, a in enumerate(awkward(dtype, m, n)):
        u, s, vh = results(xp.linalg.svd, a, full_matrices=turn % 2 == 0)
        assert_near((u[:, : s.size] * s) @ vh[: s.size], a, dtype, s[0])
        assert_orthonormal(u, dtype)
        assert_orthonormal(vh.T, dtype)
        assert_near(results(xp.linalg.svdvals, a)[0], s, dtype)
        assert (np.diff(s) <= 0).all()


@each_real
@pytest.mark.parametrize("n", [48, 51, 101, 400])
def test_eigh_rebuilds_its_matrix(n, dtype):
    beside = np.eye(n, k=-1)
    glued = np.diag(np.abs(np.arange(n) % 21 - 10.0)) + beside * np.where(np.arange(n) % 21 == 20, 1e-9, 1)
    split = np.diag(np.arange(n) % 3.0) + beside * (np.arange(n) == n // 2 - 1)
    for lower in some(map(np.tril, (*awkward(dtype, n, n), *(x.astype(dtype) for x in (glued, split, beside))))):
        a = lower + np.tril(lower, -1).T
        w, v = results(xp.linalg.eigh, lower + np.triu(np.full_like(a, np.nan), 1))
        assert_near((v * w) @ v.T, a, dtype, np.abs(w).max())
        assert_orthonormal(v, dtype)
        assert_near(results(xp.linalg.eigvalsh, a)[0], w, dtype)
        assert (np.diff(w) >= 0).all()


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64], ids=str)
@pytest.mark.parametrize("pitch", [144, 152, 160])
def test_a_product_has_the_same_bits_whether_or_not_it_packs_its_factors(pitch, dtype):
    """A pitch of an odd number of cache lines is read as it is, beside a transposed left factor."""
    rng = xp.random.default_rng(0)
    a, b = rng.normal(size=(250, 70), dtype=dtype).T, rng.normal(size=(250, pitch), dtype=dtype)[:, :139]
    assert xp.all(a @ b == xp.ops.cast(a, dtype, row_major=True) @ xp.ops.cast(b, dtype, row_major=True))
