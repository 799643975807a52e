"""Faults that users have reported against other array libraries, each with the right value.

The tag before a source says why the expected value is right: SPEC (the 2025.12 standard),
IEEE (IEEE 754) or MATH (fixed by mathematics where the standard is silent).
"""

import cmath
import gc
import math
import weakref

import numpy as np

NAN, INF = math.nan, math.inf
N = 67  # several SIMD blocks plus a tail, at every vector width


def _arr(xp, values, dtype="float64"):
    return xp.asarray(np.array(values, dtype=dtype))


def _np(xp, x):
    return np.array(np.from_dlpack(xp.asarray(x)))


def _same(xp, got, want, rtol=0.0, atol=0.0, what=""):
    """Compare shape and values (NaN equals NaN); exact unless a tolerance is given."""
    got, want = _np(xp, got), np.asarray(want)
    assert got.shape == want.shape, f"{what} shape {got.shape}, want {want.shape}"
    with np.errstate(all="ignore"):
        ok = (got == want) | ((got != got) & (want != want))
        if rtol or atol:
            ok |= np.isfinite(want) & (np.abs(got - want) <= atol + rtol * np.abs(want))
    bad = np.flatnonzero(~ok)
    assert bad.size == 0, (
        f"{what} {bad.size}/{ok.size} wrong; at {bad[0]} got {got.flat[bad[0]]}, want {want.flat[bad[0]]}"
    )


def test_float32_sum_mean_leading_axis(xp):
    """Accumulation drift: float32 sum and mean down a non-contiguous axis."""
    # MATH https://github.com/numpy/numpy/issues/8869
    row, n = np.float32([0.7, 291.3, -5.9]), 1 << 19
    x = xp.asarray(np.tile(row, (n, 1)))
    _same(xp, xp.mean(x, axis=0), row.astype(float), rtol=1e-5, what="mean")
    _same(xp, xp.sum(x, axis=0), row.astype(float) * n, rtol=1e-5, what="sum")


def test_float32_cumulative_sum(xp):
    """Accumulation drift: the late entries of a float32 running sum."""
    # MATH https://github.com/numpy/numpy/issues/14909
    n, step = 1 << 20, float(np.float32(0.3))
    got = xp.cumulative_sum(xp.full((n,), step, dtype=xp.float32))
    _same(xp, got[1023::1024], step * np.arange(1024, n + 1, 1024), rtol=1e-5)


def test_vector_norm_range(xp):
    """Needless overflow and underflow: the norm is representable, the squares are not."""
    # MATH https://github.com/numpy/numpy/issues/19097
    for dtype, scale in [("float64", 2.0**600), ("float64", 2.0**-600), ("float32", 2.0**80), ("float32", 2.0**-80)]:
        x = _arr(xp, [5 * scale, -12 * scale], dtype)
        _same(xp, xp.linalg.vector_norm(x), 13 * scale, rtol=1e-6, what=dtype)


def test_unary_on_strided_view(xp):
    """Strides ignored: a vector kernel reads a stepped view as if it were dense."""
    # SPEC https://github.com/numpy/numpy/issues/13512
    for dtype in ("float32", "float64"):
        src = np.linspace(1.5, 9, 3 * N).astype(dtype)
        view = xp.asarray(src.copy())[1::3]
        for name in ("exp", "log", "sqrt", "negative"):
            want = getattr(np, name)(src[1::3].astype(float))
            _same(xp, getattr(xp, name)(view), want, rtol=2e-6, what=name)


def test_negative_step(xp):
    """Negative strides: reversed slices are refused or mishandled."""
    # SPEC https://github.com/pytorch/pytorch/issues/59786
    src = np.arange(35.0).reshape(5, 7)
    got, want = xp.asarray(src.copy())[::-1, 5:0:-2], src[::-1, 5:0:-2]
    _same(xp, got + 0.0, want)
    _same(xp, xp.argmax(got, axis=0), [0, 0, 0])
    _same(xp, got.T @ got, np.einsum("ki,kj->ij", want, want))


def test_inplace_with_own_transpose(xp):
    """Aliasing: an in-place update reads elements it has already overwritten."""
    # SPEC https://github.com/pytorch/pytorch/issues/48401
    src = np.arange(81.0).reshape(9, 9) ** 2
    x = xp.asarray(src.copy())
    x -= x.T
    _same(xp, x, src - src.T)


def test_matmul_layouts_blas_rejects(xp):
    """BLAS hand-off: zero strides, and an empty inner axis that leaves the output unset."""
    # MATH https://github.com/pytorch/pytorch/issues/3606
    #      https://github.com/pytorch/pytorch/issues/71774
    for dtype in ("float32", "float64", "int64"):
        wide = xp.broadcast_to(_arr(xp, [1, 2, 3, 4], dtype), (6, 4))
        _same(xp, wide @ wide.T, np.full((6, 6), 30), what=dtype)
        dt = getattr(xp, dtype)
        xp.full((6, 6), 77, dtype=dt)  # leaves a dirty block for the allocator to reuse
        _same(xp, xp.ones((6, 0), dtype=dt) @ xp.ones((0, 6), dtype=dt), np.zeros((6, 6)), what=dtype)


def test_result_independent_of_position(xp):
    """SIMD body versus tail: equal inputs give different bits at different positions."""
    # MATH https://github.com/pytorch/pytorch/pull/197018
    rng = np.random.default_rng(5)
    for dtype in ("float32", "float64"):
        for a, b in rng.uniform(0.1, 7.0, (40, 2)):
            x, y = _arr(xp, [a] * N, dtype), _arr(xp, [b] * N, dtype)
            outs = {name: getattr(xp, name)(x) for name in ("exp", "log", "sin", "tanh")}
            outs |= {name: getattr(xp, name)(x, y) for name in ("pow", "atan2", "logaddexp")}
            for name, out in outs.items():
                seen = np.unique(_np(xp, out))
                assert seen.size == 1, f"{name} {dtype} gave {seen.tolist()} for one input"


def test_remainder_huge_quotient(xp):
    """SIMD body versus tail: remainder goes wrong when the quotient is enormous."""
    # SPEC https://github.com/pytorch/pytorch/issues/193753
    for dtype, a, b in [
        ("float64", 2.0**70, 7.0),
        ("float64", 2.0**1020, 3 * 2.0**-20),
        ("float32", 2.0**125, 3 * 2.0**-20),
    ]:
        got = xp.remainder(_arr(xp, [a] * N, dtype), _arr(xp, [b] * N, dtype))
        _same(xp, got, [a % b] * N, what=dtype)


def test_integer_floor_divide(xp):
    """C semantics leak: integer // and % truncate instead of flooring."""
    # SPEC https://github.com/ml-explore/mlx/issues/4450
    for dtype in ("int8", "int32", "int64"):
        top = int(np.iinfo(dtype).max)
        pairs = [(a, b) for a in (top, -top, 11, -11, 0) for b in (3, -3, top - 1, 1 - top)]
        x, y = (_arr(xp, column, dtype) for column in zip(*pairs, strict=True))
        _same(xp, x // y, [a // b for a, b in pairs], what=f"{dtype} //")
        _same(xp, x % y, [a % b for a, b in pairs], what=f"{dtype} %")


def test_int_min_remainder_minus_one(xp):
    """Hardware trap: the lowest integer modulo -1 is 0, but the x86 divide faults on it."""
    # SPEC https://github.com/numpy/numpy/pull/21507
    for dtype in ("int8", "int16", "int32", "int64"):
        lowest = _arr(xp, [np.iinfo(dtype).min] * N, dtype)
        _same(xp, lowest % _arr(xp, [-1] * N, dtype), [0] * N, what=dtype)


def test_compare_mixed_sign_0d(xp):
    """Promotion: a negative 0-d int8 wraps round when compared with uint8."""
    # SPEC https://github.com/pytorch/pytorch/issues/178716
    _same(xp, _arr(xp, [0, 100, 255], "uint8") > _arr(xp, -3, "int8"), [True] * 3)


def test_max_min_nan_anywhere(xp):
    """NaN dropped: max, min, argmax and argmin must notice a NaN at any position."""
    # SPEC https://github.com/ml-explore/mlx/issues/4274
    # The arg* half is derived: the extreme value is NaN, and arg* locates the extreme value.
    src = np.tile(np.linspace(-3, 3, N, dtype=np.float32), (N, 1))
    np.fill_diagonal(src, NAN)
    x = xp.asarray(src)
    for axis in (0, 1):
        for value, place in [(xp.max, xp.argmax), (xp.min, xp.argmin)]:
            _same(xp, value(x, axis=axis), [NAN] * N)
            _same(xp, place(x, axis=axis), np.arange(N))


def test_sort_with_nan(xp):
    """NaN breaks the comparator: wherever NaNs land, the numbers must be in order."""
    # SPEC https://github.com/ml-explore/mlx/issues/2665
    src = np.random.default_rng(1).permutation(N).astype(float)
    src[3::10], src[7::20] = NAN, -NAN
    got = _np(xp, xp.sort(xp.asarray(src.copy())))
    assert got.size == N and got[got == got].tolist() == sorted(src[src == src])


def test_argsort_stable(xp):
    """Stability: ties keep their input order by default, descending included."""
    # SPEC https://github.com/numpy/numpy/issues/20778
    #      https://github.com/data-apis/array-api-compat/issues/354
    keys = [(i * 7) % 4 for i in range(N)]
    for down in (False, True):
        want = sorted(range(N), key=keys.__getitem__, reverse=down)
        _same(xp, xp.argsort(_arr(xp, keys), descending=down), want)


def test_arange_large_integers(xp):
    """Integers routed through double: arange gets its length wrong past 2**53."""
    # SPEC https://github.com/numpy/numpy/issues/27985
    for args in [(0, 3 * 2**58 + 1, 2**58), (2**60 + 1, 2**60 + 6, 2)]:
        _same(xp, xp.arange(*args, dtype=xp.int64), list(range(*args)))


def test_trig_large_argument(xp):
    """Range reduction: sin and cos lose the phase, or leave [-1, 1], for large input."""
    # MATH https://github.com/ml-explore/mlx/pull/4157
    for dtype, top, tol in [("float32", 37, 1e-6), ("float64", 300, 1e-14)]:
        src = np.logspace(3, top, N).astype(dtype).tolist()
        for name in ("sin", "cos"):
            want = [getattr(math, name)(v) for v in src]
            _same(xp, getattr(xp, name)(_arr(xp, src, dtype)), want, atol=tol, what=f"{name} {dtype}")


def test_subnormals_survive(xp):
    """Flush to zero: subnormal inputs are treated as zero."""
    # IEEE https://github.com/jax-ml/jax/issues/26658
    x = _arr(xp, [2.0**-140] * N, "float32")
    _same(xp, x > 0.0, [True] * N)
    _same(xp, xp.sqrt(x), [2.0**-70] * N)
    _same(xp, xp.log(x), [-140 * math.log(2)] * N, rtol=1e-6)


def test_complex_branch_cuts(xp):
    """Branch cuts: the sign of a zero component selects the side of the cut."""
    # SPEC https://github.com/jax-ml/jax/pull/5156
    points = [z for r in (-2.5, 2.5) for s in (0.0, -0.0) for z in (complex(r, s), complex(s, r))]
    points = points * 4 + points[:3]
    for name in ("sqrt", "log", "acos", "asin", "atan", "acosh", "asinh", "atanh"):
        want = [getattr(cmath, name)(z) for z in points]
        _same(xp, getattr(xp, name)(_arr(xp, points, "complex128")), want, rtol=1e-12, what=name)


def test_complex_expm1_special_values(xp):
    """Special cases: complex expm1 at infinity and NaN."""
    # SPEC https://github.com/numpy/numpy/issues/21746
    z = [complex(INF, 0), complex(-INF, INF), complex(-INF, NAN), complex(NAN, 0)]
    got = xp.expm1(_arr(xp, z, "complex128"))
    _same(xp, xp.real(got), [INF, -1, -1, NAN], what="real")
    _same(xp, xp.imag(got), [0, 0, 0, 0], what="imag")


def test_dlpack_negative_strides(xp):
    """Interop: importing a reversed view must give its values, by copy if need be."""
    # SPEC https://github.com/pytorch/pytorch/issues/188023
    src = np.arange(30.0).reshape(5, 6)[::-2, ::-1]
    _same(xp, xp.from_dlpack(src) + 0.0, src)


def test_dlpack_read_only(xp):
    """Interop: a read-only producer is refused because DLPack 1.0 was not requested."""
    # SPEC https://github.com/jax-ml/jax/issues/40789
    src = np.frombuffer(bytes(range(40)), dtype=np.uint8)
    _same(xp, xp.from_dlpack(src), np.arange(40))


def test_dlpack_lifetime(xp):
    """Lifetime: imported memory outlives its producer, and an unused capsule frees it."""
    # SPEC https://github.com/pytorch/pytorch/pull/9297
    owner = np.arange(4096.0)
    alive = weakref.ref(owner)
    x = xp.from_dlpack(owner)
    del owner
    np.full(4096, -1.0)  # would land on the same block had it been freed
    _same(xp, x, np.arange(4096.0))
    capsule = x.__dlpack__(max_version=(1, 0))
    del x, capsule
    gc.collect()
    assert alive() is None, "producer never released"


def test_foreign_byte_order(xp):
    """Interop: byte-swapped input must be converted, never reinterpreted."""
    # MATH https://github.com/pytorch/pytorch/issues/3671
    src = np.array([1.5, -20.25, 300.0], dtype=np.dtype("f4").newbyteorder())
    _same(xp, xp.asarray(src) * 2.0, [3.0, -40.5, 600.0])


def test_grad_where_unused_branch(xp):
    """NaN gradient: 0 * inf from the branch that where() did not select."""

    # MATH https://github.com/pytorch/pytorch/issues/156212
    #      https://github.com/tinygrad/tinygrad/issues/12409
    def f(x):
        return xp.sum(xp.where(x > 1.0, xp.sqrt(x) + xp.log(x), 3.0 * x))

    _same(xp, xp.grad(f)(_arr(xp, [-2.0, 0.0, 4.0])), [3.0, 3.0, 0.5], rtol=1e-12)


def test_grad_second_order_at_zero_cotangent(xp):
    """Masking a zero cotangent must not lose the second derivative there."""
    # MATH sin(x)**2 = x**2 + O(x**4)
    _same(xp, xp.grad(xp.grad(lambda x: xp.sin(x) ** 2))(_arr(xp, 0.0)), 2.0, rtol=1e-12)


def test_grad_pow_at_zero(xp):
    """NaN gradient: pow at base zero, by the base (x**0) and by the exponent (0**p)."""
    # MATH https://github.com/jax-ml/jax/issues/14397
    #      https://github.com/pytorch/pytorch/issues/27134
    powers, zeros = _arr(xp, [0.0, 1.0, 2.0, 3.0]), _arr(xp, [0.0] * 4)
    _same(xp, xp.grad(lambda x: xp.sum(x**powers))(zeros), [0.0, 1.0, 0.0, 0.0], what="base")
    _same(xp, xp.grad(lambda p: xp.sum(zeros**p))(powers + 0.5), [0.0] * 4, what="exponent")


def test_grad_ties_sum_to_one(xp):
    """Ties: however a tied maximum shares its gradient, the shares add up to one."""
    # MATH https://github.com/jax-ml/jax/pull/2195
    #      https://github.com/tensorflow/tensorflow/issues/51681
    tied, t = _arr(xp, [4.0, -1.0, 4.0, 4.0]), _arr(xp, 0.0)
    forms = [lambda s: xp.max(tied + s), lambda s: xp.min(s - tied), lambda s: xp.maximum(s, s)]
    for i, f in enumerate(forms):
        _same(xp, xp.grad(f)(t), 1.0, rtol=1e-12, what=f"form {i}")


def test_grad_repeated_indices(xp):
    """Lost gradient: an element gathered several times must collect every share."""
    # MATH https://github.com/pytorch/pytorch/issues/1528
    #      https://github.com/pytorch/pytorch/issues/1631
    where, weight = _arr(xp, [2, 0, 2, 2], "int64"), _arr(xp, [1.0, 10.0, 100.0, 1000.0])
    for pick in (
        lambda x: x[where],
        lambda x: xp.take(x, where, axis=0),
        lambda x: xp.take_along_axis(x, where, axis=0),
    ):
        _same(xp, xp.grad(lambda x: xp.sum(pick(x) * weight))(_arr(xp, [1.0] * 3)), [10.0, 0.0, 1101.0])


def test_grad_logaddexp(xp):
    """Wrong or NaN gradient: logaddexp at equal arguments and with log(0) terms."""
    # MATH https://github.com/jax-ml/jax/issues/2107
    #      https://github.com/pytorch/pytorch/issues/49724
    zero, never = _arr(xp, 0.0), _arr(xp, -INF)
    _same(xp, xp.grad(lambda t: xp.logaddexp(t, zero))(zero), 0.5, rtol=1e-12, what="tie")

    def f(t):  # equals t
        return xp.logaddexp(xp.logaddexp(t + never, t + never), t)

    _same(xp, xp.grad(f)(_arr(xp, 1.5)), 1.0, rtol=1e-12, what="-inf")


def test_grad_det_singular(xp):
    """Wrong gradient: det is a polynomial, so a singular matrix has its cofactors as gradient."""
    # MATH https://github.com/pytorch/pytorch/issues/104675
    a = np.array([[1.0, 2, 0, 1], [0, 1, 3, 1], [2, 4, 0, 2], [1, 0, 1, 5]])  # row 2 = 2 * row 0
    want = [
        [(-1) ** (i + j) * round(np.linalg.det(np.delete(np.delete(a, i, 0), j, 1))) for j in range(4)]
        for i in range(4)
    ]
    _same(xp, xp.grad(xp.linalg.det)(xp.asarray(a)), want, atol=1e-9)


def test_grad_simple_vector_beside_repeated(xp):
    """NaN gradient: repeated eigen- or singular values spoil an unrelated, simple vector."""
    # MATH https://github.com/jax-ml/jax/issues/2311
    base = _arr(xp, np.diag([1.0, 1.0, 5.0]))
    push = _arr(xp, [[0, 0, 1], [0, 0, 0], [1, 0, 0]])
    for name, top in [
        ("eigh", lambda a: xp.linalg.eigh(a)[1][:, 2]),
        ("svd", lambda a: xp.linalg.svd(a, full_matrices=False)[0][:, 0]),
    ]:

        def f(t):  # does not depend on the vector's sign; slope is 1 / (5 - 1)
            v = top(base + t * push)
            return v[0] * v[2]

        _same(xp, xp.grad(f)(_arr(xp, 0.0)), 0.25, rtol=1e-9, what=name)


def test_grad_through_slice_update(xp):
    """In-place on a view: updating a slice must reroute the gradient of the whole array."""

    # MATH https://github.com/pytorch/pytorch/issues/3313
    def f(x):
        y = x + 0.0
        y[1:3] *= 3.0
        y[0] = 2.0 * x[3]
        return xp.sum(y * y)

    _same(xp, xp.grad(f)(_arr(xp, [1.0, 2.0, 3.0, 4.0])), [0.0, 36.0, 54.0, 40.0])


def test_grad_operand_overwritten_later(xp):
    """Stale operand: overwriting a saved input must leave the gradient right."""

    # MATH https://github.com/pytorch/pytorch/issues/31819
    def f(x):
        y = x + 0.0
        out = xp.sum(y * y)
        y[:2] = 0.0
        return out

    _same(xp, xp.grad(f)(_arr(xp, [1.0, 2.0, 3.0])), [2.0, 4.0, 6.0])


def test_grad_survives_asarray(xp):
    """Silent detach: SciPy passes every input through asarray, astype and the like."""
    # MATH https://github.com/scipy/scipy/issues/24186
    for keep in (
        xp.asarray,
        lambda x: xp.asarray(x, copy=True),
        lambda x: xp.astype(x, xp.float64),
        lambda x: xp.asarray(x, dtype=xp.float32),
    ):
        _same(xp, xp.grad(lambda x: xp.sum(keep(x) * x))(_arr(xp, [1.0, 4.0])), [2.0, 8.0])


def test_grad_deep_chain(xp):
    """Recursion: a graph deeper than Python's stack limit is walked and then freed."""

    # MATH https://github.com/pytorch/pytorch/issues/5534
    # 3000 is past the recursion limit; the report's C stack overflow needed over 50,000 steps.
    def f(x):
        for _ in range(3000):
            x = x * 1.0001
        return x

    _same(xp, xp.grad(f)(_arr(xp, 1.0)), 1.0001**3000, rtol=1e-10)
