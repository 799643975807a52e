"""Differentiated values that leave as Python numbers."""

import cmath
import logging
import math
import sys
import threading

import numpy as np
import pytest
from scipy import integrate, optimize

import arrayx as xp


def leaf(value):
    return xp.asarray(value, dtype=xp.float64).requires_grad_()


def stored_in_numpy(k):
    out = np.zeros(1)
    out[0] = k**2
    return k * out[0]


ESCAPES = {
    "float": lambda k: k * float(k),
    "complex": lambda k: k * cmath.exp(k).real,
    "math": lambda k: k * math.exp(k),
    "sum": lambda k: k * math.fsum(k * xp.ones(2)),
    "element": stored_in_numpy,
    "quad": lambda k: k + integrate.quad(lambda s: xp.exp(-k * s), 0, 1)[0],
    "brentq": lambda k: k + optimize.brentq(lambda s: s**3 - k, 0, 2),
}
each_escape = pytest.mark.parametrize("f", ESCAPES.values(), ids=ESCAPES)
each_transform = pytest.mark.parametrize("transform", [xp.grad, xp.jacfwd, xp.hessian])


@each_transform
@pytest.mark.parametrize("f", [*ESCAPES.values(), lambda k: k * k.item(), lambda k: k * k[None].tolist()[0]])
def test_a_transform_refuses_a_float(transform, f):
    with pytest.raises(TypeError, match=r"detach\(\)"):
        transform(f)(1.0)


@each_transform
def test_a_refusal_is_raised_when_c_code_calls_python_without_clearing_it(transform):
    def residual(s, k):
        value = s**3 - k
        sys._clear_type_cache()
        return value

    with pytest.raises(TypeError, match=r"detach\(\)"):
        transform(lambda k: k + optimize.brentq(residual, 0, 2, args=(k,)))(1.0)


@each_transform
def test_a_transform_allows_what_carries_no_derivative(transform, caplog):
    def f(k):
        logging.warning("%.1f %d", k, k)
        assert (bool(k), int(k), round(k), round(k, 1), math.floor(k), math.ceil(k)) == (True, 1, 2, 1.5, 1, 2)
        assert (f"{k:.2f}", "%.2f" % k, str(k), float(k.detach())) == ("1.50", "1.50", "1.5", 1.5)  # noqa: UP031
        with xp.no_grad():
            assert float(k) == k.item() == 1.5
        return k**2 / 2

    assert transform(f)(1.5) == (1 if transform is xp.hessian else 1.5)
    assert caplog.messages == ["1.5 1"]


@each_escape
def test_the_tape_refuses_a_loss_that_a_float_can_have_fed(f):
    w = leaf(1)
    loss = f(w)
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"line \d+.*item\(\) or detach\(\)"):
            loss.backward()
    assert w.grad is None
    (w * w.item()).backward()
    assert w.grad == 1


def test_a_leaf_that_the_loss_meets_only_as_a_float_is_noticed():
    w, temperature = leaf(1), leaf(2)
    with pytest.raises(RuntimeError, match=r"test_escapes\.py"):
        (w / math.exp(temperature)).backward()


def test_a_float_outlasts_the_backward_pass_of_another_loss():
    w = leaf(1)
    first = w * 2
    scale = float(w * w)
    first.backward()
    with pytest.raises(RuntimeError, match="Python number"):
        (w * scale).backward()


@pytest.mark.parametrize("retain", [False, True])
def test_a_loss_can_be_logged(retain):
    w = leaf([1, 1])
    for _ in range(2):
        outputs = w * w
        part = xp.sum(outputs)
        assert (part.item(), f"{part:.1f}", outputs.tolist()) == (2, "2.0", [1, 1])
        loss = part * 2
        assert (float(loss), float(part), float(xp.mean(outputs))) == (4, 2, 1)
        loss.backward(retain_graph=retain)
        assert float(loss) == 4
    assert w.grad.tolist() == [8, 8]


def test_a_float_of_values_that_are_gone_is_a_constant():
    w, other = leaf(1), leaf(3)
    before = float(w) + float(other * 2)
    del other
    with xp.no_grad():
        w += 1
    (w * before).backward()
    assert w.grad == 7


def test_another_thread_may_log_meanwhile():
    w, other = leaf(1), leaf(3)
    (thread := threading.Thread(target=float, args=(other * 2,))).start()
    thread.join()
    (w * 2).backward()
    assert w.grad == 2


def test_a_long_run_of_floats_keeps_no_graph_and_misses_none():
    w = leaf(np.ones(10_000))
    before = xp.memory_stats()["live_bytes"]
    total = sum(float(xp.sum(xp.exp(w))) for _ in range(100))
    assert xp.memory_stats()["live_bytes"] == before
    with pytest.raises(RuntimeError, match="Python number"):
        xp.sum(w * total).backward()
