"""Random programs do what they do eagerly for any sequence of lengths and indices, and need few traces for it."""

import math
import random
import warnings

import numpy as np
import pytest
from effort import examples, seeds
from scenarios import traces

import arrayx as xp

# `a` and `b` are matrices with four columns, `t` a table of 40 such rows, and `i` and `j` integers.
INTEGERS = ["i", "j", "i + 1", "-j", "i - j", "len({a})", "{a}.shape[0] - 1", "{a}.size // 8", "2", "-1", "min(i, 99)"]
VALUES = [
    "xp.sin({a}) * 2 + {a}",
    "{a} + {b}[-1]",
    "{a} * {b}.sum(0) / (len({b}) + 1)",
    "{a} - {a}.mean(0) * math.sqrt({b}.shape[0] + 1)",
    "{a}[1:] - {a}[:-1]",
    "{a}[::-1]",
    "{a}[: i + 2]",
    "t[i : i + 4]",
    "t[: len({a})] * {a}[:40]",
    "t[j][None] * {k}",
    "{a} + t[i, 1] + t[-j, :]",
    "xp.concat([{a}[:9], {b}[:9]])",
    "{a}.reshape(len({a}), 2, 2).mT.reshape(-1, 4)",
    "{a}.T.reshape(4, -1).T",
    "xp.tanh(xp.tril({a} @ {b}.T) @ {b} / 9)",
    "xp.where(xp.arange(len({a}))[:, None] < {k}, {a}, 0.5)",
    "xp.nn.functional.scaled_dot_product_attention({a}, {b}, {b})",
    "xp.nn.functional.softmax({a}, 0)",
    "xp.zeros_like({a}) + xp.full((len({a}), 1), {k})",
    "xp.cumulative_sum({a}, axis=0) / 9",
    "xp.broadcast_to({b}[0], {a}.shape) * 1",
]
WRITES = [
    "t[i] = {a}[0]",
    "t[j : j + 2, 1:] += 1",
    "t[: len({a})] = {a}[:40]",
    "t[3] = t[i] * 2",
    "t[:, 0] *= 0.5",
    "t[xp.asarray([0, 5]), 2] = {k}",
    "t += 0.25",
    "{a}[-1] = {b}[0]",
    "{a} *= 0.5",
    "{a}[:i] += t[j]",
]
# These may hold for some lengths alone.
WILD_VALUES = [
    "{a}[{k} : {k}]",
    "{a}[{k}][None]",
    "{a}[::2]",
    "{a}[:: {k}]",
    "{a} + {b}",
    "{a} if len({a}) > len({b}) else {b} * 2",
    "{a} * 3 if {a}.shape == {b}.shape or {k} in (0, 1) else {a}",
    "xp.squeeze({a}).reshape(-1, 4) * xp.squeeze({a}).ndim",
    "{a}[{a}[:, 0] > 0.123]",
    "{a}[xp.nonzero({a}[:, 1] < 0.123)[0]]",
    "{a} + {b}[{b} > 0.123].sum()",
    "attempt(lambda: {a} * {b}[{k}], {b})",
    "xp.roll({a}, {k}, axis=0)",
    "{a}.reshape(-1).reshape({k}, 4)",
    "{a} * len(str({a}.shape))",
    "xp.vmap(lambda row: row * {b}.sum(0))({a})",
]
WILD_WRITES = ["{a}[{k}] = t[{k}]", "{a}[...] = {b}", "{a}[{a} > 0.123] = {a}[{a} > 0.123] / 2", "{a}[{k}]"]


def attempt(function, otherwise):
    try:
        return function()
    except IndexError:
        return otherwise


def source_of(seed, is_wild):
    choices, names, lines = random.Random(seed), ["x", "y"], []

    def filled(text):
        a, b = choices.choice([*names, names[-1]]), choices.choice(names)
        while "{k}" in text:
            text = text.replace("{k}", f"({choices.choice(INTEGERS)})", 1)
        return text.format(a=a, b=b)

    for _ in range(choices.randint(2, 8)):
        if choices.random() < 0.3:
            lines.append(filled(choices.choice(WRITES + WILD_WRITES * is_wild)))
        else:
            lines.append(f"v{len(names)} = {filled(choices.choice(VALUES + WILD_VALUES * is_wild))}")
            names.append(f"v{len(names)}")
    lines.append(filled(f"return {names[-1]}, {{a}}[1:], {{b}}.shape, {{k}}"))
    return "\n    ".join(["def f(x, y, t, i, j):", *lines])


def functions_of(source, seed, **options):
    """Return a function, a compiled form of it, and what was compiled. Some are differentiated, within or without."""
    exec(source, scope := {"xp": xp, "math": math, "attempt": attempt})

    def on_copies(x, y, t, i, j):
        return scope["f"](x * 1, y * 1, t * 1, i, j)

    def gradient_of(function):
        def loss(arrays, i, j):
            first, second, *rest = function(*arrays, i, j)
            return xp.sum(xp.sin(first)) + xp.sum(second), rest

        return lambda *args: xp.grad(loss, has_aux=True)(args[:3], *args[3:])

    if seed % 5 == 0:
        return gradient_of(on_copies), gradient_of(compiled := xp.compile(on_copies, **options)), compiled
    f = gradient_of(on_copies) if seed % 5 == 1 else scope["f"]
    return f, (compiled := xp.compile(f, **options)), compiled


def outcome(function, n, m, i, j):
    """Return the result or the class of the error, and the arrays as the call leaves them."""
    values = np.random.default_rng([n, m])
    arrays = [xp.asarray(values.uniform(-1, 1, (rows, 4)), copy=True) for rows in (n, m, 40)]
    try:
        return function(*arrays, i, j), arrays
    except (IndexError, ValueError) as raised:
        return type(raised), arrays


def assert_same(got, want, what):
    assert type(got) is type(want), what
    if isinstance(want, xp.Array):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), what
        np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-9, err_msg=str(what))
    elif isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair, what)
    else:
        assert got == want, what


@pytest.mark.parametrize("seed", seeds(examples(40)))
def test_ordinary_lengths_need_no_trace_after_the_second(seed):
    f, g, compiled = functions_of(source := source_of(seed, False), seed, fullgraph=True)
    for turn in range(6):
        given = 23 + turn, 31 + 3 * turn % 7, 11 + 2 * turn % 5, 4 + turn % 3
        assert_same(outcome(g, *given), outcome(f, *given), (source, given))
    assert traces(compiled) <= 2, source


@pytest.mark.parametrize("seed", seeds(examples(40)))
def test_any_lengths_give_what_they_give_eagerly(seed):
    f, g, _ = functions_of(source := source_of(seed, True), seed)
    choices, lengths = random.Random(seed), (0, 1, 1, 2, 3, 4, 4, 5, 8, 9)
    for turn in range(12):
        n, m, i, j = *choices.choices(lengths, k=2), *choices.choices((-41, -3, -1, 0, 0, 1, 1, 2, 3, 4, 38, 40), k=2)
        given = n, choices.choice((n, m)), i, j
        want = outcome(f, *given)
        with warnings.catch_warnings(action="ignore"):
            for _ in range(17 if turn == 9 and not isinstance(want[0], type) else 1):  # which earns a fused program
                got = outcome(g, *given)
        assert_same(got, want, (source, given))
