"""Numbers are told apart by value. Those that vary, and NumPy's arrays, are inputs of a program."""

import collections
import dataclasses
import math

import numpy as np
import pytest
from scenarios import assert_compiles, plain, thrice, traces

import arrayx as xp

X = xp.asarray([1.5, -2.25, 0.0])
RATES = [0.1 + i / 7 for i in range(30)]

Pair = collections.namedtuple("Pair", "x r")
USES = {
    "operand": lambda x, r: (x * r, r - x, x / r, r**x, x > r, x % r),
    "power": lambda x, r: abs(x) ** (r + 0.01),
    "in place": lambda x, r: _updated(x.copy(), r),
    "arithmetic": lambda x, r: x * (1 - r) / math.sqrt(r**2 + 1) + min(r, 2.0) * -r + abs(r) + float(r),
    "functions": lambda x, r: (xp.maximum(x, r), xp.where(x > 0, r, 0.0), xp.clip(x, -r, max=r), xp.add(r, x)),
    "creation": lambda x, r: (xp.full(2, r), xp.full_like(x, r), xp.asarray(r), xp.asarray([r, 1], dtype=x.dtype)),
    "nested list": lambda x, r: xp.asarray([[math.cos(r), -r], [1.0, 0]]),
    "lists": lambda x, r: x * sum([r, 1]) * max([r, 0.5]) + divmod(r, 2)[1],
    "moved": lambda x, r: x * ({"r": 1.0} | {"r": r})["r"] * Pair(x, r)._replace(x=0).r * next(r * k for k in (2,)),
    "branch": lambda x, r: x * r if r > 2 else x + r if r else x,
    "result": lambda x, r: (r, [r * 2], {"type": type(r), "is": isinstance(r, float)}),
    "gradient": lambda x, r: xp.value_and_grad(lambda x, r: xp.sum(xp.sin(x * r) * r))(x, r)[1],
    "differentiated": lambda x, r: xp.grad(lambda r: r * r * x[0])(r),
    "mapped": lambda x, r: xp.vmap(lambda x, r: x * r, in_axes=(0, None))(x, r),
    "numpy": lambda x, r: x * np.exp(-r) + np.float32(r),
}


def _updated(x, r):
    x *= r
    x[1] = r
    r += x
    return x, r


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_float_that_varies_is_an_input_and_keeps_its_bits(use, dtype):
    f, x = xp.compile(use, fullgraph=True), X.astype(dtype)
    for rate in RATES:
        assert plain(f(x, rate)) == plain(use(x, rate))
    assert traces(f) <= 3


@dataclasses.dataclass
class Settings:
    rate: float


def loss(x, settings):
    return xp.sum(x * x) * settings.rate


PLACES = {
    "keyword": lambda rate: (lambda x, *, rate: x * rate, (), {"rate": rate}),
    "tuple": lambda rate: (lambda x, pair: x * max(*pair) + pair[0], ((rate, 0.5),), {}),
    "dict": lambda rate: (lambda x, d: sum(x * value for value in d.values()), ({"rate": rate},), {}),
    "dataclass": lambda rate: (xp_grad_of_loss, (Settings(rate),), {}),
    "closure": lambda rate: (lambda x, g: g(x), (lambda x: x * rate,), {}),
    "numpy": lambda rate: (lambda x, rate: x * rate - (1 - rate), (np.float64(rate),), {}),
    "list": lambda rate: (lambda x, weights: x / sum(weights), ([rate, 0.5],), {}),
    "numpy array": lambda rate: (
        lambda x, a: x * (np.concatenate([a, a])[[0, 1, 3]] + np.arange(3)),
        (np.full(2, rate),),
        {},
    ),
    "integer": lambda rate: (lambda x, t: x * t / (1 - 0.9**t), (round(rate * 7),), {}),
}
xp_grad_of_loss = xp.grad(loss)


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_a_number_varies_wherever_it_is_found(place):
    f = xp.compile(place(1.0)[0], fullgraph=True)
    for rate in RATES:
        function, args, kwargs = place(rate)
        assert plain(f(X.astype("float32"), *args, **kwargs)) == plain(function(X.astype("float32"), *args, **kwargs))
    assert traces(f) <= 3


def test_a_number_varies_among_many_that_do_not():
    f, rest = xp.compile(lambda x, settings: x * {**settings}["rate"], fullgraph=True), dict.fromkeys(range(50), 1)
    for rate in RATES:
        assert plain(f(X, {"rate": rate, **rest})) == plain(X * rate)


PINNING = {
    "text": lambda x, r: (f"{r:.2f}", str(r), "%s" % r),  # noqa: UP031
    "index": lambda x, r: x[int(r) % 3] + len(range(int(r))),
    "layer": lambda x, r: xp.nn.functional.leaky_relu(x, r),
    "sorted": lambda x, r: x * sorted([r, 1.0])[0] + sum(r * k for k in (1, 2)),
    "key": lambda x, r: x * {2.0: 5}.get(r, 1),
    "exponent": lambda x, r: x**r,
    "constant": lambda x, r: x * r + 0.5,
    "complex": lambda x, r: x * (1j * r),
    "integers": lambda x, r: x.astype("int8") * int(r * 50) if r < 2.5 else x.astype("int32") * r,
    "caught": lambda x, r: _quotient(x, r),
}


def _quotient(x, r):
    try:
        return x * (1 / (r - 2))
    except ZeroDivisionError:
        return x


@pytest.mark.parametrize("use", PINNING.values(), ids=PINNING)
def test_any_other_use_of_it_is_right_too(use):
    f = xp.compile(use, fullgraph=True)
    for rate in (1.0, 0.5, 2.0, 0.25, 3.0, 0.5, 2.0, -0.0, 0.0):
        assert plain(f(X, rate)) == plain(use(X, rate))


def test_an_error_of_a_number_is_the_functions_own():
    f, x = xp.compile(lambda x, n: x * n + 1 / (n - 3), fullgraph=True), xp.arange(2, dtype="int8")
    assert [f(x, n)[1].item() for n in (1, 2, 4)] == [0.5, 1, 5]
    with pytest.raises(ZeroDivisionError):
        f(x, 3)
    with pytest.raises(OverflowError):
        f(x, 300)


def test_a_small_integer_is_not_taken_for_an_equal_one():
    f = xp.compile(lambda x, n: x * n + len(x) + 3, fullgraph=True)
    assert [f(X, n)[2].item() for n in (1, 3, 5, 0)] == [6] * 4


@pytest.mark.parametrize("base", [int, float, complex])
def test_numbers_that_print_alike_stay_apart(base):
    """Ops are merged only if their numbers have the same values."""
    rounded = type("Rounded", (base,), {"__repr__": lambda self: "about 2"})

    def scaled(x):
        return xp.stack([x * rounded(2), x * rounded(3)])

    x = xp.arange(4.0)
    np.testing.assert_array_equal(xp.compile(scaled, fullgraph=True)(x), scaled(x))


def test_an_integer_too_long_to_print_is_an_operand():
    is_below = xp.compile(lambda x: x < 10**5000, fullgraph=True)
    assert xp.all(is_below(xp.arange(4)))


def test_numpy_computes_from_its_arrays_in_each_call():
    def run(wrap):
        a = np.ones(2)
        f = wrap(lambda x: (x * (a * 2)[::-1] + np.sum(a) + a.T.mean(), a + 1, a.shape, [float(v) for v in a]))
        before = thrice(f)
        a[0] = 5
        changed = thrice(f)
        a = np.arange(2.0)
        return before, changed, thrice(f)

    assert_compiles(run)


def test_an_argument_of_numpys_stays_one():
    def f(a, out):
        xp.asarray(out)[...] = xp.sin(a) * a
        return a * 2, isinstance(a, np.ndarray), xp.asarray(a)

    g = xp.compile(f, fullgraph=True)
    for scale in (1, 2, 3):
        a, outs = np.arange(50_000.0) * scale, np.zeros((2, 50_000))
        got, want = g(a, outs[0]), f(a, outs[1])
        assert type(got[0]) is np.ndarray and got[1] and np.shares_memory(np.asarray(got[2]), a)
        np.testing.assert_array_equal([got[0], outs[0]], [want[0], outs[1]])
    assert traces(g) == 1
