"""The same bits for any thread count, at the sizes where the work is divided in different ways."""

import pytest

import arrayx as xp

SQUARE = ("cholesky", "det", "eigh", "eigvals", "expm", "inv")
OPS = {
    **{name: lambda x, name=name: getattr(xp.linalg, name)(xp.conj(x).mT @ x / x.shape[-2]) for name in SQUARE},
    "qr": xp.linalg.qr,
    "svd": lambda x: xp.linalg.svd(x, full_matrices=False),
    "solve": lambda x: xp.linalg.solve(x[..., : x.shape[-1], :], x.mT),
    "products": lambda x: (x @ x.mT[..., ::-1], x.mT @ x[..., :1], xp.vecdot(x, x), xp.einsum("...ij,...ij", x, x)),
    "fft": lambda x: (xp.fft.fftn(x), xp.fft.irfft(xp.reshape(x, -1))),
    "folds": lambda x: (xp.sum(x), xp.var(x, axis=0), xp.linalg.vector_norm(x), xp.cumulative_sum(x, axis=-2)),
    "gradient": xp.grad(lambda x: xp.sum(xp.abs(xp.tanh(x[..., [0, 0, 1]].mT @ x) * x[..., :1, :]))),
}


def test_the_mode_is_off_at_first_and_must_be_a_flag():
    assert xp.are_deterministic_algorithms_enabled() is False
    xp.use_deterministic_algorithms(True)
    with pytest.raises(TypeError, match="True or False"):
        xp.use_deterministic_algorithms("no")
    assert xp.are_deterministic_algorithms_enabled() is True


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_the_bits_do_not_depend_on_the_thread_count(op):
    xp.use_deterministic_algorithms(True)
    rng = xp.random.default_rng(0)
    for shape, dtype in (
        ((300, 211), xp.float64),
        ((3, 260, 70), xp.float32),
        ((50, 30, 9), xp.float64),
        ((140, 101), xp.complex64),
    ):
        x = xp.astype(rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype.kind == "c" else 0), dtype)
        bits = set()
        for threads in (1, 2, 5):
            xp.set_num_threads(threads)
            result = op(x)
            bits.add(tuple(y.tobytes() for y in (result if isinstance(result, tuple) else [result])))
        assert len(bits) == 1, shape
