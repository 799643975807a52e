"""Which loops are compiled, which are unrolled, and what is still compiled in a call that runs eagerly."""

import math
import runpy
import signal
import traceback
import warnings

import pytest
from scenarios import assert_compiles, assert_runs_eagerly, plain, traces

import arrayx as xp
from arrayx._compiler.traces import CallTracer

X = xp.linspace(0.0, 1.0, 50)


def fates(compiled, function):
    """Return what `explain` says of each line, counted from the function's first."""
    lines = [line.strip().partition(": ") for line in compiled.explain().splitlines() if line.startswith("  line ")]
    return {int(line.split()[1]) - function.__code__.co_firstlineno: text for line, _, text in lines}


def test_short_loops_are_unrolled_and_the_others_compiled():
    def f(x):
        for _ in range(3):
            x = x * 0.5 + 1
        for i in range(1, len(x)):
            if x[i] > x[i - 1]:
                x[i] -= x[i - 1] / 4
        for _ in range(3):
            if x.sum() > 80:
                break
            x = x + 1
        k = 0
        while k < 2:
            x, k = x * 2, k + 1
        return x

    compiled = xp.compile(f, fullgraph=True)
    assert plain(compiled(X)) == plain(f(X))
    said = fates(compiled, f)
    assert said[1] == "the loop is unrolled, as it has only 3 turns"
    assert said[3] == said[6] == "the loop is compiled"
    assert said[4].startswith("the branch is compiled with line")
    assert said[11].startswith("the loop is unrolled")


def test_a_count_that_is_not_foreseen_still_makes_a_loop():
    def rows(x):
        return xp.stack([x] * 80)

    def f(x):
        for row in rows(x):
            x = x + row
        k = 0
        while k < 5000:
            x, k = x * 0.999, k + 1
        return x, k

    compiled = xp.compile(f, fullgraph=True)
    assert plain(compiled(X)) == plain(f(X))
    assert fates(compiled, f) == {1: "the loop is compiled", 4: "the loop is compiled"}


def test_a_loop_that_appends_is_unrolled_around_its_inner_loop():
    def f(x):
        rows = []
        for _ in range(3):
            x = x.copy()
            for i in range(1, len(x)):
                x[i] += x[i - 1]
            rows.append(x)
        return xp.stack(rows)

    compiled = xp.compile(f, fullgraph=True)
    assert plain(compiled(X)) == plain(f(X))
    assert fates(compiled, f)[2].startswith("the loop is unrolled, as it changes")
    assert fates(compiled, f)[4] == "the loop is compiled"


@pytest.mark.parametrize(("outer", "inner"), [(2000, 1), (60, 60)])
def test_too_many_turns_that_cannot_be_compiled_run_eagerly(outer, inner):
    def scenario(wrap):
        def f(x):
            seen = []
            for _ in range(outer):
                for _ in range(inner):
                    seen.append(x := x + 1)
            return x, len(seen)

        compiled = wrap(f)
        return compiled(X), compiled(X)

    assert_runs_eagerly(scenario, "long loop whose body changes")


def test_a_long_loop_that_only_builds_constants_is_still_traced():
    def f(x):
        squares = []
        for i in range(1500):
            squares.append(i * i)
        return x * squares[-1]

    assert_compiles(lambda wrap: wrap(f)(X))


def smooth(x, t):
    for i in range(1, len(x)):
        x[i] = (x[i] + x[i - 1] * t) / (t + 1)


def chatty(x, steps):
    for t in range(steps):
        print(t, end=" ")
        smooth(x, t)
        best = 0
        for i in range(t, len(x)):
            if x[i] - i / 60 > x[best] - best / 60:
                best = i
        print(best, end=" ")


def announced(x, steps):
    print("start")
    smooth(x, steps)


@pytest.mark.parametrize("f", [chatty, announced])
def test_an_eager_call_compiles_its_inner_loops_once(f, capsys):
    compiled, x, y = xp.compile(f), X.copy(), X.copy()
    with pytest.warns(UserWarning, match="print"):
        compiled(x, 5)
    assert fates(compiled, smooth)[1] == "the loop is compiled alone, as the call runs eagerly"
    compiled(x, 6), compiled(x, 7)
    printed = capsys.readouterr().out
    f(y, 5), f(y, 6), f(y, 7)
    assert (plain(x), printed) == (plain(y), capsys.readouterr().out)
    kept = [traces(alone.compiled) for alone in compiled._loops.alone.values() if alone.compiled]
    assert max(kept) <= 3


def test_a_loop_that_fails_raises_at_its_line_after_its_earlier_writes():
    def f(x, places):
        for t in range(2):
            for i in range(len(places)):
                x[places[i] + t] += i

    good, bad = xp.arange(49), xp.arange(1, 50)
    for earlier in ([], [good]):
        compiled = xp.compile(f)
        for places in earlier:
            compiled(X.copy(), places)
        seen = []
        for function in (f, compiled, compiled):
            with pytest.raises(IndexError) as caught:
                function(x := X.copy(), bad)
            lines = [each.lineno for each in traceback.extract_tb(caught.tb) if each.name == "f"]
            seen.append((plain(x), str(caught.value), lines))
        assert seen[0] == seen[1] == seen[2]


def test_integers_that_outgrow_a_loop_go_on_as_pythons():
    def f(x):
        n = 1
        for i in range(len(x)):
            n *= 7 if x[i] > 0 else 1
        return n

    compiled = xp.compile(f)
    with warnings.catch_warnings(action="error"):
        assert [compiled(x) for x in (X - 0.9, X, X - 0.8, X)] == [f(x) for x in (X - 0.9, X, X - 0.8, X)]


def test_counts_and_rates_that_vary_need_no_trace_after_the_second():
    def f(x, n, rate):
        x = x.copy()
        for i in range(n):
            if i < n - 1:
                x += rate * x[i] + i * rate
        return x

    compiled = xp.compile(f, fullgraph=True)
    for n in (3, 4, 7, 30, 2, 0, 45):
        assert plain(compiled(X, n, 1 / (n + 7))) == plain(f(X, n, 1 / (n + 7)))
    assert traces(compiled) == 2


def test_a_loop_over_a_list_is_compiled_if_values_end_it():
    def f(x):
        for term in (x[1], x[20], x[40]):
            if term > 0.3:
                break
        return term

    compiled = xp.compile(f, fullgraph=True)
    assert [plain(compiled(x)) for x in (X, X / 2, X * 99)] == [plain(f(x)) for x in (X, X / 2, X * 99)]


def test_an_assertion_on_values_is_checked_in_each_call(tmp_path):
    """pytest rewrites those of this file, so that its source no longer matches."""
    (path := tmp_path / "asserting.py").write_text(
        "def f(x):\n    assert 0 < x[0] and not x[1] > 5, 'no'\n    return x * 2\n"
    )
    compiled = xp.compile(runpy.run_path(str(path))["f"], fullgraph=True)
    assert plain(compiled(X + 1)) == plain((X + 1) * 2)
    for x in (X - 1, X + 6):
        with pytest.raises(AssertionError, match="no"):
            compiled(x)


def test_lengths_that_keep_changing_stop_costing_traces():
    def f(x):
        for _ in range(70):
            x = x * 0.5 + 1
        return x

    compiled = xp.compile(f, fullgraph=True)
    for n in range(2, 12):
        assert plain(compiled(xp.ones(n))) == plain(f(xp.ones(n)))
    assert traces(compiled) <= 6


def test_comprehensions_and_folds_may_branch_on_values():
    def f(x):
        signs = xp.stack([v if v > 0.5 else -v for v in x[::10]])
        return signs * 2 if any(v > 0.99 for v in x) else signs + 1, max(abs(v - 0.3) for v in x)

    compiled = xp.compile(f, fullgraph=True)
    assert [plain(compiled(x)) for x in (X * 1, X / 2)] == [plain(f(x)) for x in (X, X / 2)]
    assert traces(compiled) == 1


@pytest.mark.parametrize(
    ("size", "turns", "is_unrolled"), [(4, 24, False), (400, 24, True), (400, 90, False), (40_000, 90, True)]
)
def test_arithmetic_on_whole_arrays_is_unrolled_further(size, turns, is_unrolled):
    def f(x):
        y = x
        for k in range(1, turns):
            y = y * x + 1 / k
        return y

    compiled, x = xp.compile(f), xp.linspace(0.0, 0.5, size)
    assert plain(compiled(x)[:9]) == plain(f(x)[:9])
    assert ("unrolled" in fates(compiled, f)[2]) is is_unrolled


@pytest.mark.parametrize("turns", [3, 40, 300])
def test_a_loop_of_any_length_differentiates_through_math(turns):
    def f(x, sin):
        s = 0.0
        for i in range(turns):
            s = sin(s + x[i % 4])
        return s

    assert xp.allclose(xp.compile(xp.grad(f), fullgraph=True)(X, math.sin), xp.grad(f)(X, xp.sin))


def test_branches_on_a_number_that_varies_do_not_cost_a_trace_for_each_path():
    def root(c):
        low, high = 0.0, 10.0
        while high - low > 1e-6:
            middle = (low + high) / 2
            low, high = (low, middle) if middle * middle > c else (middle, high)
        return low

    compiled = xp.compile(root, fullgraph=True)
    assert [compiled(c + 0.5) for c in range(20)] == [root(c + 0.5) for c in range(20)]
    assert traces(compiled) == 2


def test_a_loop_that_always_fails_is_seldom_staged_again(monkeypatch):
    def f(x):
        for i in range(len(x)):
            x[i + 1] = i

    close, closed = CallTracer.close, []
    monkeypatch.setattr(CallTracer, "close", lambda tracer: closed.append(close(tracer)))
    compiled = xp.compile(f)
    for _ in range(30):
        with pytest.raises(IndexError):
            compiled(X.copy())
    assert 0 < len(closed) <= 10


def test_a_short_loop_is_compiled_if_values_bound_its_slices():
    def f(x, counts):
        sums = xp.zeros(3)
        for i in range(3):
            sums[i] = xp.sum(x[: counts[i]])
        return sums

    assert plain(xp.compile(f, fullgraph=True)(xp.ones(9), xp.asarray([2, 0, 7]))) == plain(xp.asarray([2.0, 0, 7]))


@pytest.mark.parametrize("kind", [KeyboardInterrupt, TimeoutError])
@pytest.mark.parametrize("may_fail", [False, True])
def test_one_signal_ends_a_first_call(kind, may_fail):
    def endless(x):
        total = 0
        for i in range(10**13):
            x[total if may_fail else 0] += 1
            total = (total ^ i) & 1
        x[1] = total

    def stop(number, frame):
        stack = traceback.extract_stack(frame)
        if not any(each.name == "_fused" for each in stack) or any(each.name == "build" for each in stack):
            return
        signal.setitimer(signal.ITIMER_REAL, 0)
        raise kind

    x, previous = xp.zeros(2), signal.signal(signal.SIGALRM, stop)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        with pytest.raises(kind):
            xp.compile(endless)(x)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert (x + 1).tolist() == [1, 1]
