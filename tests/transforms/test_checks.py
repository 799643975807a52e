"""`gradcheck`, `gradgradcheck` and `detect_anomaly`."""

import pytest

import arrayx as xp
from arrayx.autograd import GradcheckError, gradcheck, gradgradcheck

X = xp.asarray([0.5, 1.5])


def test_right_derivatives_pass():
    def f(x, label, tree, n):
        x *= 2
        return xp.sin(x * tree["z"]) ** n, xp.argmax(x), xp.abs(tree["z"])

    inputs = (xp.astype(X, xp.float32), "label", {"z": xp.asarray(0.3 + 0.4j)}, 2)
    assert gradcheck(f, inputs, check_forward_ad=True)
    assert gradgradcheck(f, inputs, check_fwd_over_rev=True)
    assert inputs[0].tolist() == X.tolist()


def test_a_wrong_derivative_is_located():
    def f(a, b):
        return a * xp.stack([b[0], b[1].detach()])

    with pytest.raises(GradcheckError, match=r"output 0, element 1 by input 1, element 1 is 0\.0 .* 1\.(5|49)"):
        gradcheck(f, (X, X))
    assert gradcheck(f, (X, X), raise_exception=False) is False
    assert gradcheck(f, (xp.asarray(X, copy=True).requires_grad_(), X))
    assert not gradcheck(xp.sqrt, (-X,), raise_exception=False)


def test_a_wrong_second_derivative_is_found():
    f = xp.custom_vjp(xp.sin)
    f.defvjp(lambda x: (xp.sin(x), x), lambda x, g: (g * xp.cos(x.detach()),))
    assert gradcheck(f, X)
    with pytest.raises(GradcheckError):
        gradgradcheck(f, X, xp.ones(2))


def risky(x):
    y = x - 0.5
    root = xp.sqrt(y)  # the culprit
    return xp.sum(2 * root)


def on_the_tape(f):
    return lambda x: f(xp.asarray(x, copy=True).requires_grad_()).backward()


@pytest.mark.parametrize("derivative", [xp.grad, xp.jacfwd, xp.jacrev, on_the_tape, lambda f: xp.vmap(xp.grad(f))])
def test_detect_anomaly_names_the_op_and_the_line(derivative):
    line = risky.__code__.co_firstlineno + 2
    with (
        xp.detect_anomaly(),
        pytest.raises(RuntimeError, match=rf"sqrt.*test_checks.py\", line {line}:\n.*the culprit"),
    ):
        derivative(risky)(X)
    derivative(risky)(X)


def test_an_unused_branch_is_no_anomaly():
    with xp.detect_anomaly():
        assert xp.grad(lambda x: xp.sum(xp.where(x > 1, xp.log(x - 1), x)))(X).tolist() == [1, 2]
