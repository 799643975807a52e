"""A call that recurs is replayed from a recording, which must follow all that may differ between the calls."""

import numpy as np
import pytest
from on_device import DEVICE, MARKS, fetch, put

import arrayx as xp
from arrayx._accelerator import maps

pytestmark = MARKS
TURNS = range(12)


def test_a_call_that_recurs_is_not_planned_again(monkeypatch):
    x = put([1.0, 2.0])
    for _ in range(2):
        x * 0.5
    monkeypatch.setattr(maps, "_launcher", None)
    assert (put([3.0, 4.0]) * 7.5).tolist() == [22.5, 30]


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float16", "float32", "complex64"])
def test_numbers_may_change(dtype):
    def run(device):
        x, results = xp.asarray([1, 2, 3], dtype=dtype, device=device), []
        for number in [2, 3, 3, 2, 0, 1, 2.5, 0.1, -0.0, 1e300, 70, 90, 100, 200, 2**40, -5, -6, -7, 2**70, True]:
            for use in (lambda: x * number, lambda: number - x, lambda: x < number, lambda: x**number):
                try:
                    results.append(np.asarray(use().to_device("cpu")))
                except (OverflowError, ValueError, TypeError) as refusal:
                    results.append(np.array([len(type(refusal).__name__)]))
        return results

    for got, want in zip(run(DEVICE), run("cpu"), strict=True):
        assert got.dtype == want.dtype
        np.testing.assert_allclose(*[np.where(np.isfinite(want), each, 0) for each in (got, want)], rtol=1e-3)


@pytest.mark.parametrize("size", [5, 66_000])
def test_offsets_and_overlaps_may_change(size):
    want = np.arange(size + 40, dtype=np.float32)
    x = put(want)
    for to, source in [(0, 0)] * 3 + [(4, 0), (8, 4), (12, 8), (1, 0), (5, 4), (0, 4), (20, 0), (24, 4), (32, 12)]:
        x[to : to + size] -= x[source : source + size] + to
        x[to : to + size] = x[source : source + size]
        want[to : to + size] -= want[source : source + size] + to
        want[to : to + size] = want[source : source + size].copy()
    assert np.array_equal(fetch(x), want)


def test_a_write_is_still_refused():
    for _ in TURNS:
        put([1.0, 2.0]).__iadd__(1)
    with pytest.raises(ValueError, match="read-only"):
        xp.broadcast_to(put([1.0, 2.0]), (2,)).__iadd__(1)


@pytest.mark.parametrize("wrap", [lambda f: f, xp.compile], ids=["eager", "compiled"])
def test_indices_are_still_checked(wrap):
    x, pick = put([1.0, 2.0]), wrap(lambda x, i: x[i] * 2 + 1)
    for _ in TURNS:
        assert pick(x, put([0, 1])).tolist() == pick(x, put([0, 1]) + 0).tolist() == [3, 5]
    for bad in (put([0, 2]), put([0, 2]) + 0):
        with pytest.raises(IndexError):
            pick(x, bad)


def test_the_default_dtype_may_change():
    for dtype in [xp.float64] * 4 + [xp.float32] * 4:
        xp.set_default_dtype(dtype)
        assert (put([1, 2]) / 2).dtype == xp.ones(2, device=DEVICE).dtype == dtype


def test_a_compiled_function_keeps_its_draws_writes_branches_and_loops():
    def run(device):
        rng, state = xp.random.default_rng(3), xp.zeros((4, 4), device=device)

        @xp.compile(fullgraph=True)
        def step(x):
            state[1:] += xp.sin(x @ state.T / 99 + 1)[1:]
            noisy = xp.cumulative_sum(state, axis=0) + rng.random(4, device=device)
            y = xp.cond(xp.sum(x) > 80, lambda y: y @ x, lambda y: -y, noisy)
            return xp.scan(lambda c, row: (xp.tanh(c @ x / 9) + row, c @ c), y[0], y)

        results = [step(xp.full((4, 4), float(turn), device=device)) for turn in TURNS]
        return [np.asarray(y.to_device("cpu")) for each in (*results, [state]) for y in each]

    for got, want in zip(run(DEVICE), run("cpu"), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-9)


def test_a_replay_holds_no_memory_between_calls():
    f, x = xp.compile(lambda x: xp.sum(xp.tanh(x @ x) @ x)), put(np.ones((40, 40)))
    f(x)
    before = xp.memory_stats(DEVICE)["live_bytes"]
    for _ in TURNS:
        f(x)
    assert xp.memory_stats(DEVICE)["live_bytes"] <= before
