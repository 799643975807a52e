"""`prange` runs on the pool where its variables are folds, and otherwise in order."""

import math
import warnings

import numpy as np
import pytest

import arrayx as xp

N = 3000


def data():
    return xp.asarray(np.random.default_rng(0).normal(size=N))


def sums(x):
    total, less, product = 0.0, 0, x[0]
    for i in xp.prange(N):
        total += x[i] ** 2
        less -= x[i]
        product *= 1 + x[i] / N
    return total, less, product


def conditional_and_nested_sums(x):
    total, count, is_any = 0.0, 5, False
    for i in xp.prange(1, N, 2):
        if x[i] < 0:
            continue
        count += 1
        for j in xp.prange(i % 7):
            total += x[j] * x[i]
            count += j
        if x[i] > 2:
            is_any = True
    return total, count, is_any


def extremes(x):
    largest, least, longest = -math.inf, x[0], 0
    for i in xp.prange(N):
        largest = max(largest, x[i])
        if x[i] < least:
            least = x[i]
        longest = max(longest, i % 17)
    return largest, least, longest


def extremes_that_nothing_beats(x):
    x[5] = math.nan
    largest = 100.0
    for i in xp.prange(N):
        largest = max(largest, x[i])
    return (largest,)


def rows(x):
    m = xp.zeros((N, 4))
    for i in xp.prange(N):
        scratch = xp.zeros(2)
        for j in range(4):
            scratch[j % 2] += x[i] * j
        m[i, 1:3] = scratch
    return (m,)


def counters_after_inner_loops(x):
    counts = xp.zeros(N, dtype=xp.int64)
    for _ in range(20):
        for i in xp.prange(N):
            for k in range(1 + abs(int(x[0] * 50))):
                if x[i] * k > 3:
                    break
            counts[i] += k
    return (counts,)


def recurrence(x):
    s = 0.0
    for i in xp.prange(N):
        s = s / 2 + x[i]
    return (s,)


def running_sum(x):
    s = 0.0
    for i in xp.prange(N):
        s += x[i]
        x[i] = s
    return (x,)


def place_of_largest(x):
    largest, place = x[0], 0
    for i in xp.prange(N):
        if x[i] > largest:
            largest, place = x[i], i
    return largest, place


def breaks(x):
    for i in xp.prange(N):
        if x[i] > 3:
            break
        x[i] = 0
    return (x,)


def shared_array(x):
    total = xp.zeros(3)
    for i in xp.prange(N):
        total += x[i]
    return (total,)


def histogram(x):
    counts = xp.zeros(5)
    for i in xp.prange(N):
        counts[int(abs(x[i]))] += 1
    return (counts,)


def residues(x):
    totals = xp.zeros(5)
    for i in xp.prange(N):
        totals[i % 5] += x[i]
    return (totals,)


PARALLEL = sums, conditional_and_nested_sums, extremes, extremes_that_nothing_beats, rows, counters_after_inner_loops
SERIAL = recurrence, running_sum, place_of_largest, breaks, shared_array, histogram, residues


def test_it_is_a_range():
    assert xp.prange(5) == range(5)
    assert xp.prange(9, xp.asarray(2), -3) == range(9, 2, -3)
    with pytest.raises(TypeError):
        xp.prange(1.5)


@pytest.mark.parametrize("function", PARALLEL + SERIAL)
def test_it_has_the_eager_results_and_says_if_it_keeps_the_order(function):
    compiled = xp.compile(function, fullgraph=True)
    for found, wanted in zip(compiled(data()), function(data()), strict=True):
        assert type(found) is type(wanted)
        np.testing.assert_allclose(found, wanted, rtol=1e-11, strict=True)
    assert ("runs on one thread" in compiled.explain()) == (function in SERIAL)


def test_sums_do_not_depend_on_the_number_of_threads():
    before, results = xp.get_num_threads(), set()
    try:
        for count in (1, 2, 3):
            xp.set_num_threads(count)
            results.add(tuple(map(float, xp.compile(sums, fullgraph=True)(data()))))
    finally:
        xp.set_num_threads(before)
    assert len(results) == 1


@pytest.mark.parametrize("function", [sums, conditional_and_nested_sums, extremes])
def test_gradients_go_through_folds(function):
    gradient = xp.grad(lambda x: sum(function(x)[:2]))
    np.testing.assert_allclose(xp.compile(gradient, fullgraph=True)(data()), gradient(data()), rtol=1e-10, atol=1e-12)


def test_a_sum_of_integers_does_not_wrap():
    def function(x):
        total = 0
        for i in xp.prange(N):
            total += 2**55 * int(x[i] > 0)
        return total

    with warnings.catch_warnings(action="ignore"):
        assert xp.compile(function)(data()) == function(data())
