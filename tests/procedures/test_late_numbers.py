"""Python's numbers that come from arrays or leave loops are real ones, which each call computes afresh."""

import math

import pytest
from scenarios import plain, traces

import arrayx as xp

INPUTS = [xp.asarray(row) for row in ([0.5, 1.5, 2.5, 9.0], [2.0, 0.25, 1.0, 3.0], [1.0, 1.75, 0.5, 4.0])]


def first_above(x):
    for i in range(len(x)):
        if x[i] > 1.8:
            break
    return i, x[i] * i, x[: i + 1].sum(), (i + 1) / 2, xp.zeros(i)


def steps_to_converge(x):
    count, y = 0, x[3]
    while abs(y * y - x[3]) > 1e-9:
        y, count = (y + x[3] / y) / 2, count + 1
    if count > 5:
        y = -y
    return {"count": count, "y": y}


def early_return(x):
    for i, item in enumerate(x):
        if item > 1.8:
            return i
    return -1


def is_rising(x):
    for i in range(1, len(x)):  # noqa: SIM110
        if x[i] < x[i - 1]:
            return False
    return True


def flagged(x):
    found = False
    for item in x:
        if item < 0.4:
            found = True
    y = x * 2
    return y, found, True


def conversions(x):
    s, k = float(x.sum()), int(x[0])
    y = x * s + math.hypot(x[1], 2) - x[2].item()
    y[k] = s * k
    return y, s, math.floor(x[1]) + round(x[2]), xp.asarray(s), max(s, 7.0)


def branch_on_a_float(x):
    if float(x[0]) > 0.75:
        y = x * 2
        y += 1
    else:
        y = x * 4
    return y + 1 if not int(x[1]) else -y


def choices(x):
    low, high = min(x[0], x[1]), max(x)
    return low, high, x[0] > 1 or x[1] > 1.6, x[2] if x[0] > 0.7 and not x[1] > 1 else x[3], 0.7 < x[0] < 1.5


@pytest.mark.parametrize(
    "f", [first_above, steps_to_converge, early_return, is_rising, flagged, conversions, branch_on_a_float, choices]
)
def test_one_trace_serves_all_values(f):
    compiled = xp.compile(f, fullgraph=True)
    for x in INPUTS * 2:
        assert plain(compiled(x)) == plain(f(x))
    assert traces(compiled) == 1


def test_a_training_step_logs_its_loss():
    def run(wrap):
        w, log = xp.ones(4).requires_grad_(), []

        @wrap
        def step(x):
            (loss := xp.sum(w * w * x)).backward()
            log.append((loss.item(), float(loss)))

        for x in INPUTS:
            step(x)
        return log, w.grad

    assert plain(run(lambda f: xp.compile(f, fullgraph=True))) == plain(run(lambda f: f))


def test_a_conversion_raises_for_the_values_of_any_call():
    def f(x):
        x[1] = 7
        math.log(x[0] - 0.75)

    for order in (INPUTS, INPUTS[::-1]):
        compiled = xp.compile(f)
        for x in [each.copy() for each in order]:
            if x[0] > 0.75:
                compiled(x)
            else:
                with pytest.raises(ValueError, match=r"domain|positive"):
                    compiled(x)
            assert x[1] == 7


def test_a_count_that_is_needed_as_it_is_is_checked():
    def f(x):
        return "abcdefgh"[early_return(x)], x[0] > 9 or early_return(x) == 0

    compiled = xp.compile(lambda x: f(x)[0], fullgraph=True)
    assert [compiled(x) for x in INPUTS * 2] == [f(x)[0] for x in INPUTS * 2]


def test_text_of_a_float_runs_eagerly():
    compiled = xp.compile(lambda x: f"{float(x[0]):.1f}")
    with pytest.warns(UserWarning, match="needs the value"):
        assert [compiled(x) for x in INPUTS] == ["0.5", "2.0", "1.0"]


def test_numbers_leave_a_call_that_the_tape_records():
    def f(x):
        return xp.sum(x * x) * int(x.detach()[3]), steps_to_converge(x.detach())["count"]

    compiled = xp.compile(f, fullgraph=True)
    for x in INPUTS:
        seen = []
        for function in (f, compiled):
            y, count = function(leaf := x.copy().requires_grad_())
            y.backward()
            seen.append(plain((y, count, leaf.grad)))
        assert seen[0] == seen[1]


def test_a_branch_that_only_raises_is_kept_beside_late_numbers():
    def f(x):
        if x[0] < 0:
            raise KeyError
        x[: int(x[1])] += 1
        return x * 2

    compiled = xp.compile(f)
    compiled(xp.ones(3))
    with pytest.raises(KeyError):
        compiled(-xp.ones(3))


def test_a_truth_that_has_other_uses_is_checked():
    def f(x):
        found = False
        for item in x:
            found = found or bool(item < 0.4)
        return found, [found], is_rising(x), x * found

    compiled = xp.compile(f, fullgraph=True)
    assert [plain(compiled(x)) for x in INPUTS * 2] == [plain(f(x)) for x in INPUTS * 2]


def test_a_body_may_convert_its_own_constants():
    def f(x, scan=xp.scan):
        return scan(lambda c, v: (c + v * float(xp.ones(()) * 2), None), x[0], x)[0] * float(x[1])

    compiled = xp.compile(f, fullgraph=True)
    assert [plain(compiled(x)) for x in INPUTS] == [plain(f(x)) for x in INPUTS]
    assert traces(compiled) == 1
