"""The largest arrays, and what is beyond them."""

import collections
import functools
import threading

import numpy as np
import pytest

import arrayx as xp

REFUSED = """
import collections, functools, numpy as np, arrayx as xp
from pressure import cap_memory
def doubled(depth, leaf, kind=list):
    return functools.reduce(lambda inner, _: kind([inner, inner]), range(depth), leaf)
def crossed(depth, leaf):
    return functools.reduce(lambda pair, _: [list(pair), list(pair)], range(depth), [leaf, leaf])
def looped(container):
    container.append(container)
    return container
empty, wide = xp.empty((2**40, 0)), xp.broadcast_to(xp.ones(1), 2**59)
cap_memory(100 << 20)
for line in open(0):
    try:
        eval(line)
        print("returned")
    except Exception as refusal:
        print(type(refusal).__name__)
"""
CASES = {
    "xp.zeros((1,) * 65)": ValueError,
    "xp.zeros(range(2**40))": ValueError,
    "xp.zeros((2**32, 2**32))": ValueError,
    "xp.zeros((2**62, 0, 2**62))": ValueError,
    "xp.zeros(2**64)": ValueError,
    "xp.zeros(2**40)": MemoryError,
    "xp.arange(2**63)": ValueError,
    "xp.eye(2**32)": ValueError,
    "xp.concat([wide] * 32)": ValueError,
    "xp.tile(xp.ones(4), 2**62)": ValueError,
    "xp.repeat(xp.ones(2), xp.asarray([2**62, 2**62]))": ValueError,
    "xp.pad(xp.ones((1,) * 64), 1)": ValueError,
    "xp.fft.fft(xp.ones(2), n=2**40)": MemoryError,
    "empty @ empty.T": ValueError,
    "empty.tolist()": MemoryError,
    "xp.unstack(empty)": MemoryError,
    "xp.split(wide, 2**40)": MemoryError,
    "repr(xp.broadcast_to(xp.asarray(1), (2,) * 40))": MemoryError,
    "xp.asarray(range(2**40))": MemoryError,
    "xp.asarray([range(2**16) for _ in range(2**16)])": MemoryError,
    "xp.asarray(doubled(65, 1))": ValueError,
    "xp.asarray(doubled(40, 1))": MemoryError,
    "xp.asarray(doubled(40, 1, tuple))": MemoryError,
    "xp.asarray(doubled(40, np.int8(1)))": MemoryError,
    "xp.asarray(doubled(40, 1, collections.deque))": MemoryError,
    "xp.asarray([np.int8(1), crossed(40, 1)])": MemoryError,
    "xp.asarray(functools.reduce(lambda x, _: [x], range(5000), 1))": ValueError,
    "xp.asarray(looped([]))": ValueError,
    "xp.asarray(looped([1]))": ValueError,
    "xp.asarray(looped([xp.ones(1)]))": ValueError,
    "xp.asarray(looped(collections.deque()))": ValueError,
    "xp.grad(xp.sum)(looped([]))": ValueError,
    "xp.ones(1, dtype=doubled(60, 1))": TypeError,
    "xp.asarray(crossed(50, []))": None,
}


def test_what_is_beyond_a_limit_is_refused_under_a_memory_cap(python):
    outcomes = python("-c", REFUSED, stdin="\n".join(CASES)).split()
    assert dict(zip(CASES, outcomes, strict=True)) == {k: v.__name__ if v else "returned" for k, v in CASES.items()}


def test_the_deepest_nesting_converts():
    for kind in (list, tuple, collections.deque):
        assert xp.asarray(functools.reduce(lambda inner, _: kind([inner]), range(64), 7)).shape == (1,) * 64


@pytest.mark.parametrize("there, back", [("np.asarray", "xp.asarray"), ("np.from_dlpack", "xp.from_dlpack")])
def test_a_long_chain_of_imports_is_freed(there, back, python):
    code = f"""
import numpy as np, arrayx as xp
x = xp.ones(1)
for _ in range(60_000): x = {back}({there}(x))
del x
print(xp.memory_stats()["live_bytes"])
"""
    assert python("-c", code) == "0"


def test_a_thread_with_a_small_stack_is_refused():
    x, outcomes = xp.eye(200) + 1, []

    def use():
        try:
            outcomes.append(round(float(xp.max(xp.linalg.eigh(xp.astype(x.T, xp.int8) + x)[0]))))
        except RuntimeError as refusal:
            outcomes.append("stack_size" in str(refusal))

    for kibibytes in (64, 1024):
        before = threading.stack_size(kibibytes << 10)
        thread = threading.Thread(target=use)
        thread.start()
        threading.stack_size(before)
        thread.join()
    assert outcomes == [True, 402]


@pytest.mark.large
def test_more_elements_than_32_bits_can_count():
    n = 2**31 + 2**16
    x = xp.zeros(n, dtype=xp.int8)
    x[-3], x[xp.asarray([2**31, 5])] = 9, 2
    x += 1
    assert (xp.sum(x), xp.argmax(x), xp.count_nonzero(x)) == (n + 13, n - 3, n)
    assert xp.max(xp.reshape(x, (-1, 64)), axis=0)[-3] == xp.sum(xp.reshape(x, (2, -1))[1:, -3]) == 10
    assert x[[2**31, 2**31 + 1, -3]].tolist() == x[::-1][[2**16 - 1, 2**16 - 2, 2]].tolist() == [3, 1, 10]
    mask = x > 1
    assert (xp.nonzero(mask)[0].tolist(), x[mask].tolist()) == ([5, 2**31, n - 3], [3, 3, 10])
    x[mask] = -1
    del mask
    copy = xp.concat([x[2**31 :], x[: 2**31]])
    assert (xp.argmin(copy), copy[2**16 + 5], xp.sum(copy)) == (0, -1, n - 6)
    del copy
    assert xp.reshape(x, (-1, 2**16)).T.copy()[:, -1][[0, 1, -3]].tolist() == [-1, 1, -1]


def _solve(a):
    return xp.linalg.solve(a, xp.ones(a.shape[-1], dtype=a.dtype))


NAMES = "cholesky det eig eigh eigvals eigvalsh inv matrix_rank pinv qr slogdet svd svdvals"
FACTORIZATIONS = {
    **{name: getattr(xp.linalg, name) for name in NAMES.split()},
    "wide lu": lambda a: xp.linalg.lu(xp.concat([xp.eye(len(a)) * 999, a], axis=1), check_finite=False),
    "solve": _solve,
    "lu": functools.partial(xp.linalg.lu, check_finite=False),
    "lstsq": lambda a: xp.linalg.lstsq(a, a),
}


@pytest.mark.parametrize("name", FACTORIZATIONS)
def test_a_factorization_of_nan_or_infinity_says_so_silently(name, capfd):
    rng = np.random.default_rng(0)
    for n in (1, 2, 5, 20, 70):
        for dtype in (np.float32, np.float64, np.complex128):
            for poison in (np.nan, np.inf, -np.inf):
                for place in {(0, 0), (n - 1, n - 1), (n - 1, 0), ...}:
                    a = (np.eye(n) * n + rng.uniform(0, 0.5)).astype(dtype)
                    a[place] = poison
                    try:
                        result = FACTORIZATIONS[name](xp.asarray(a))
                    except xp.linalg.LinAlgError:
                        continue
                    parts = result if isinstance(result, tuple) else [result]
                    assert any(xp.any(xp.isnan(part)) for part in parts), (n, dtype, poison, place, result)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("n", [2, 20])
def test_a_determinant_that_overflows_is_infinite_and_spares_its_neighbours(n):
    a = xp.stack([xp.eye(n)] * 3)
    a[1, -2:, -2:], a[2, 0, 0] = xp.asarray([[1e308, 1e308], [-1e308, 1e308]]), xp.inf
    np.testing.assert_array_equal(xp.linalg.det(a), [1, np.inf, np.nan])
    assert xp.any(xp.isnan(xp.linalg.inv(a[::2])), axis=(1, 2)).tolist() == [False, True]


def test_an_empty_array_is_differenced_any_number_of_times_at_once():
    assert xp.diff(xp.empty((0, 2**40)), n=2**39).shape == (0, 2**39)
    assert xp.diff(xp.ones(3), n=2**62).shape == (0,)
