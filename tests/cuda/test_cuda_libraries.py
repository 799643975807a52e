"""Products, transforms and factorizations by NVIDIA's libraries, or on the stand-in, by imitations of them."""

import numpy as np
import pytest
from neighbour import IS_STAND_IN, on_the_stand_in
from on_device import DEVICE, fetch, put

import arrayx as xp
from arrayx._accelerator.cuda import blas, fft, libraries, solver
from arrayx._accelerator.services import forget_recordings
from arrayx.backend import driver_of
from arrayx.profiler import profile

RNG = np.random.default_rng(0)
FLOATS = "float32", "float64", "complex64", "complex128"


def forget_libraries():
    forget_recordings()
    fft.forget_plans(driver_of(xp.Device(DEVICE)))
    for module in (blas, fft, solver):
        module._library.cache_clear()


@pytest.fixture(autouse=True)
def fakes(monkeypatch):
    monkeypatch.setattr("arrayx._base.crossings._warned", set())  # so that any work on the host fails a test
    if not IS_STAND_IN:
        if not all(module._library(driver_of(xp.Device(DEVICE))) for module in (blas, fft, solver)):
            pytest.skip("NVIDIA's libraries are not installed")
        yield None
        return
    import fake_libraries

    forget_libraries()
    monkeypatch.setattr(libraries, "opened", fake_libraries.opened)
    fake_libraries.calls.clear(), fake_libraries.failures.clear()
    yield fake_libraries
    xp.synchronize(DEVICE)
    forget_libraries()
    assert not fake_libraries.failures


def sample(shape, dtype):
    real, imag = RNG.normal(size=(2, *shape))
    return xp.asarray(real + 1j * imag if "complex" in dtype else real, dtype=dtype)


def assert_near(got, want, dtype):
    bound = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-4, "complex64": 2e-4}.get(dtype, 1e-11)
    assert (got.dtype, got.shape, got.device) == (want.dtype, want.shape, DEVICE)
    got, want = (np.asarray(xp.astype(x.to_device("cpu"), xp.complex128)) for x in (got, want))
    np.testing.assert_allclose(got, want, rtol=0, atol=bound * np.abs(want).max(initial=0))


def agrees(function, dtype, *arrays):
    with profile() as p:
        got = function(*[x.to_device(DEVICE) for x in arrays])
    assert not [name for name in p.spans if "on the host" in name]
    for pair in zip(*[y if isinstance(y, tuple) else (y,) for y in (got, function(*arrays))], strict=True):
        assert_near(*pair, dtype)


PRODUCTS = {
    "plain": lambda x, y: x[0, 0] @ y[0, 0, :, :9],
    "transposed": lambda x, y: (x[0, 0].T @ y[0, 0], x[0, 0] @ y[0, 0].T, x[0, 0, 1:].T @ y[0, 0, :, 1:].T),
    "stacks": lambda x, y: (x @ y.mT, x[1, 1:, 1:, 3:] @ y[0, :2, 3:, 1:]),
    "one_matrix_for_all": lambda x, y: (x @ y[0, 0], x[:, :, :5] @ y[0, 0], x[0, 0] @ y, x.mT @ y[0, 0]),
    "uneven_stacks": lambda x, y: (x @ y[:1], x[:, ::2] @ y[::-1, 1:], x[:, :1] @ y[:1]),
    "strided": lambda x, y: x[0, 0, ::2, ::-1] @ xp.broadcast_to(y[0, 0, 0], (12, 12)),
    "mixed": lambda x, y: xp.astype(xp.real(x[0]) > 0, xp.int8) @ y[0],
}


@pytest.mark.parametrize("dtype", [*FLOATS, "float16", "bfloat16"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_products(name, dtype, fakes):
    agrees(PRODUCTS[name], dtype, sample((2, 3, 12, 12), dtype), sample((2, 3, 12, 12), dtype))
    assert not fakes or "Matmul" in fakes.calls


def test_products_are_replayed_at_any_offset_and_in_graphs():
    def layers(w, x):
        return xp.tanh(xp.tanh(x @ w) @ w.T) @ w

    w, x = sample((11, 11), "float32"), sample((40, 11), "float32")
    compiled, there = xp.compile(layers, fullgraph=True), (w.to_device(DEVICE), x.to_device(DEVICE))
    for row in [*range(30), *[0] * 10]:
        for f in (layers, compiled):
            assert_near(f(there[0], there[1][row : row + 10]), layers(w, x[row : row + 10]), "float32")


def test_a_convolution_uses_the_library(fakes):
    def both(x, w):
        return xp.grad(lambda x, w: xp.sum(xp.nn.functional.conv2d(x, w, padding=1) ** 2), (0, 1))(x, w)

    agrees(both, "float32", sample((2, 3, 6, 6), "float32"), sample((5, 3, 3, 3), "float32"))
    assert not fakes or fakes.calls.count("Matmul") >= 3


def test_tf32_is_used_only_on_request():
    x, eye = (
        xp.full((256, 256), 1 + 2**-14, dtype=xp.float32, device=DEVICE),
        xp.eye(256, dtype="float32", device=DEVICE),
    )
    try:
        for precision, want in [(xp.get_float32_matmul_precision(), 1 + 2**-14), ("high", 1), ("highest", 1 + 2**-14)]:
            xp.set_float32_matmul_precision(precision)
            assert [float((x @ eye)[3, 5]) for _ in range(4)] == [want] * 4
    finally:
        xp.set_float32_matmul_precision("highest")
    with pytest.raises(ValueError, match="precision"):
        xp.set_float32_matmul_precision("tf32")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_transforms(name, dtype):
    x = sample((3, 7, 8), dtype)
    x = xp.real(x) if name in ("rfft", "ihfft") else x
    for n, axis, norm in [
        (None, -1, "backward"),
        (5, 1, "ortho"),
        (12, 0, "forward"),
        (1, 2, "ortho"),
        (2, 1, "backward"),
    ]:
        agrees(lambda x: (getattr(xp.fft, name)(x, n=n, axis=axis, norm=norm), x), dtype, x)
    agrees(lambda x: getattr(xp.fft, name)(xp.reshape(x, -1)[1:9]), dtype, x)


def test_many_lengths_of_transform_keep_few_plans(monkeypatch):
    monkeypatch.setattr(fft, "_MOST_PLANS", 4)
    for n in range(2, 14):
        agrees(xp.fft.fft, "complex64", sample((n,), "complex64"))
    assert len(fft._plans[driver_of(xp.Device(DEVICE))]) <= 5


def adjoint(x):
    return xp.conj(x.mT)


def rebuilt_svd(x, is_full):
    u, s, vh = xp.linalg.svd(x, full_matrices=is_full)
    return (u[..., : s.shape[-1]] * s[..., None, :]) @ vh[..., : s.shape[-1], :], s, adjoint(u) @ u, vh @ adjoint(vh)


def rebuilt_qr(x, mode):
    q, r = xp.linalg.qr(x, mode=mode)
    return q @ r, adjoint(q) @ q, xp.abs(r)


def rebuilt_eigh(x):
    values, vectors = xp.linalg.eigh(x + adjoint(x))
    return values, (vectors * values[..., None, :]) @ adjoint(vectors), xp.ops.eigvalsh(x)


def shapes_of(function, *options):
    return lambda x: tuple(y for z in (x, x[..., :3], x[0, :3]) for option in options for y in function(z, option))


FACTORIZATIONS = {
    "cholesky": lambda x: tuple(xp.linalg.cholesky(x @ adjoint(x), upper=upper) for upper in (False, True)),
    "solve": lambda x: tuple(
        xp.linalg.solve(a, b) for a in (x, x[0], x[:1], x[:, None]) for b in (x[..., :2], x[0], x[0, 0])
    ),
    "triangular_solve": lambda x: tuple(xp.ops.triangular_solve(x, x[0], bool(k & 1), bool(k & 2)) for k in range(4)),
    "inv": lambda x: (xp.linalg.inv(x), xp.linalg.inv(x[0].T)),
    "lu": shapes_of(lambda x, _: xp.ops.pivoted_lu(x), None),
    "det": lambda x: (xp.linalg.det(x[:, ::-1]), xp.linalg.det(x[0]), *xp.linalg.slogdet(x[:, ::-1])),
    "qr": shapes_of(rebuilt_qr, "reduced", "complete"),
    "svd": shapes_of(rebuilt_svd, False, True),
    "svdvals": shapes_of(lambda x, _: [xp.linalg.svdvals(x)], None),
    "eigh": rebuilt_eigh,
    "gradient": xp.grad(lambda x: xp.sum(xp.abs(xp.linalg.solve(x, x[0, 0]))) + xp.sum(xp.linalg.slogdet(x)[1])),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", FACTORIZATIONS)
def test_factorizations(name, dtype):
    agrees(FACTORIZATIONS[name], dtype, sample((2, 6, 6), dtype) / 2 + 3 * xp.eye(6, dtype=dtype))


def test_a_determinant_survives_factors_that_would_overflow_together():
    assert float(xp.linalg.det(put(np.diag([1e100] * 4 + [-1e-100] * 3)))) == pytest.approx(-1e100, rel=1e-12)


def test_hard_matrices_get_the_cpus_errors_and_values():
    singular, tiny = put([[1.0, 2.0], [2.0, 4.0]]), put([[3e-200, 0], [4e-200, 0]])
    for function in (xp.linalg.inv, xp.linalg.cholesky, lambda x: xp.ops.triangular_solve(x - 1, x * 0, True, False)):
        with pytest.raises(xp.linalg.LinAlgError):
            function(singular)
    assert (float(xp.linalg.det(singular)), xp.linalg.svdvals(tiny).tolist()) == (0, [pytest.approx(5e-200, abs=0), 0])
    assert np.isnan(fetch(xp.linalg.inv(singular * np.nan))).all() and xp.linalg.inv(singular[:0, :0]).shape == (0, 0)


def test_a_crowd_of_small_matrices_goes_to_the_host():
    with pytest.warns(xp.HostFallbackWarning, match="inv"):
        assert set(fetch(xp.linalg.inv(xp.full((100, 1, 1), 4.0, device=DEVICE))).flat) == {0.25}


@on_the_stand_in
@pytest.mark.filterwarnings("ignore::arrayx.HostFallbackWarning")
def test_a_case_that_a_library_refuses_is_done_without_it(fakes, monkeypatch):
    monkeypatch.setattr(fakes.cublasLt, "MatmulAlgoGetHeuristic", lambda *args: 15)
    monkeypatch.setattr(fakes.cufft, "XtMakePlanMany", lambda *args: 8)
    monkeypatch.setattr(fakes.cusolverDn, "Xgetrf", lambda *args: 9)
    x = sample((12, 12), "float64")
    for function in (lambda x: x @ x, xp.fft.fft, xp.linalg.inv):
        assert_near(function(x.to_device(DEVICE)), function(x), "float64")


@on_the_stand_in
def test_a_librarys_failure_names_the_call(fakes, monkeypatch):
    monkeypatch.setattr(fakes.cublasLt, "Matmul", lambda *args: 13)
    with pytest.raises(RuntimeError, match="cublasLtMatmul failed on 'cuda:0' with status 13"):
        xp.ones((12, 12), device=DEVICE) @ xp.ones((12, 12), device=DEVICE)
