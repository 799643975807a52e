"""Bad input raises NumPy's type of exception, with a message that names the function and what was wrong."""

import numpy as np
import pytest

import arrayx as xp

X, V = xp.ones((2, 3)), xp.ones(4)

CASES = [
    (lambda: X + V, ValueError, r"^add: .*\(2, 3\) and \(4,\)"),
    (lambda: xp.subtract(X > 0, X > 0), TypeError, "^subtract: .*bool.*logical"),
    (lambda: X << 1, TypeError, "^bitwise_left_shift: .*float64.*astype"),
    (lambda: X @ X, ValueError, r"^matmul: .*\(2, 3\) and \(2, 3\)"),
    (lambda: xp.sum(X, axis=2), np.exceptions.AxisError, "^sum: axis 2 .* dimension 2"),
    (lambda: xp.std(X, axis=(0, -2)), ValueError, "^std: .*repeated"),
    (lambda: xp.sum(X, axis=1.0), TypeError, "^sum: .*integer.*float"),
    (lambda: xp.moveaxis(X, 0, 5), xp.AxisError, "^moveaxis: axis 5"),
    (lambda: xp.max(V[:0]), ValueError, "^max: .*empty"),
    (lambda: xp.reshape(X, (4, -1)), ValueError, r"^reshape: .*\(2, 3\) into \(4, -1\)"),
    (lambda: xp.reshape(X.T, -1, copy=False), ValueError, "^reshape: .*copy"),
    (lambda: xp.reshape(X, None), TypeError, "^reshape: shape must not be None"),
    (lambda: xp.concat([X, V]), ValueError, r"^concat: .*\(2, 3\).*\(4,\)"),
    (lambda: xp.concat([]), ValueError, "^concat: .*at least one"),
    (lambda: xp.take(V, xp.asarray([4])), IndexError, "^take: index 4 .* size 4"),
    (lambda: X[2], IndexError, "index 2 .* axis 0 with size 2"),
    (lambda: xp.zeros((2, -1)), ValueError, "^zeros: .*negative"),
    (lambda: xp.zeros((1,) * 65), ValueError, "^zeros: .*64 dimensions"),
    (lambda: xp.zeros((2**40, 2**40)), ValueError, "^zeros: .*too big"),
    (lambda: xp.zeros(2**57), MemoryError, "^zeros: .*allocate"),
    (lambda: xp.zeros(2.0), TypeError, "^zeros: .*float"),
    (lambda: xp.full(2, None), TypeError, "^full: "),
    (lambda: xp.arange(0, 1, 0), ZeroDivisionError, "^arange: .*step"),
    (lambda: xp.arange(xp.inf), ValueError, "^arange: "),
    (lambda: xp.astype(X * 1j, xp.float32), TypeError, r"^astype: .*imaginary.*real\(\)"),
    (lambda: xp.astype(X, None), TypeError, "^astype: .*dtype"),
    (lambda: xp.exp("1"), TypeError, "^exp: .*str"),
    (lambda: xp.repeat(V, -1), ValueError, "^repeat: "),
    (lambda: xp.searchsorted(V, V, side="up"), ValueError, "^searchsorted: side .*'left'"),
    (lambda: xp.tensordot(X, X, axes=1), ValueError, r"^tensordot: .*\(2, 3\)"),
    (lambda: xp.linalg.inv(X), np.linalg.LinAlgError, r"^inv: .*\(2, 3\)"),
    (lambda: xp.linalg.inv(xp.ones((2, 2))), np.linalg.LinAlgError, "^inv: .*singular"),
    (lambda: xp.linalg.solve(xp.ones((40, 40)), xp.ones(40)), xp.linalg.LinAlgError, "^solve: .*singular"),
    (lambda: xp.linalg.cholesky(-xp.eye(2)), xp.linalg.LinAlgError, "^cholesky: .*positive definite"),
    (lambda: xp.linalg.svd(X * xp.nan), xp.linalg.LinAlgError, "^svd: "),
    (lambda: xp.linalg.qr(X, mode="raw"), ValueError, "^qr: mode"),
    (lambda: xp.fft.fft(V, n=0), ValueError, "^fft: .*1 point"),
    (lambda: xp.fft.rfft(V * 1j), TypeError, "^rfft: .*complex128"),
    (lambda: xp.fft.ifft(V, norm="both"), ValueError, "^ifft: norm"),
    (lambda: xp.ops.assign([0], 1), TypeError, "^assign: .*list"),
    (lambda: xp.ops.update(V, "exp", 1), ValueError, "^update: 'exp'"),
]


@pytest.mark.parametrize("attempt, kind, message", CASES, ids=[message for *_, message in CASES])
def test_the_message_says_what_was_wrong(attempt, kind, message):
    with pytest.raises(kind, match=message):
        attempt()


def test_the_most_dimensions_work_everywhere():
    x = xp.reshape(xp.arange(4.0), (2,) + (1,) * 62 + (2,))
    assert xp.sum(x + x.mT.mT, axis=(0, 63)).item() == 12
    assert xp.sort(xp.cumulative_sum(x, axis=0), axis=-1)[[1]].ndim == 64
    with pytest.raises(ValueError, match="64 dimensions"):
        xp.stack([x, x])


def test_a_row_for_unsigned_integers_refuses_signed_ones():
    with pytest.raises(TypeError, match="not defined for dtype int64"):
        xp.ops.scale_fraction(xp.arange(5), 1, 1)
