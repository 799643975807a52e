"""Random nests of loops and branches, with writes through views, beside plain Python."""

import random

import pytest
from effort import examples, seeds
from looping import PLAIN, assert_same, one_by_one

import arrayx as xp

DEEPEST = 2
STATEMENTS = [
    "{a} = xp.sin({b} * {c})",
    "{a} = xp.tanh(w @ {b}) - {c} / 3",
    "{a} = {b}[::-1] * xp.cos({c}[{i} % 3])",
    "{a} = xp.sqrt({b} ** 2 + 0.5) * xp.sin({c}.detach())",
    "{a} = xp.where({b} > {c}, {b}, 0.5) + xp.max({c}) / 4",
    "{a}[{i} % 3] = xp.cos({b}[0])",
    "{a}[1:] += {b}[:-1] / 4",
    "{a}[{b} > 0.5] = 0.25",
    "w[{i} % 3] = xp.sin({b})",
    "w.T[0] *= xp.cos({b})",
    "log[{i} % 2] += xp.sum({b}) / 5",
    "{a} = {b} * xp.cos(log[0]) + t[1]",
    "t[{i} % 3, 1] = xp.sin({b}[1])",
    "{a} = m.scan(lambda h, y: (xp.sin(h + y), None), {b}, log)[0]",
    "{a} = {b} + xp.cos(log)[{i} % 2]",
]


def block(rng, statements, depth, names, counters):
    """Return lines that change the arrays of these names. Any other is read, and written, from outside."""
    lines = []
    for _ in range(rng.randint(1, 3)):
        a, b, c, i = rng.choice(names[-2:]), rng.choice(names), rng.choice(names), rng.choice(counters)
        if depth == DEEPEST or rng.random() < 0.25 * depth:
            line = rng.choice(statements)
            lines.append(line.format(a=rng.choice(names) if line[3] == "[" else a, b=b, c=c, i=i))
            continue
        p, q, k, (first, second) = f"p{depth}", f"q{depth}", f"k{depth}", names[-2:]

        def function(head, result, counters, k=k, p=p, q=q):
            inner = [f"{p}, {q} = s[0] * 1, s[1] * 1", *block(rng, statements, depth + 1, [*names, p, q], counters)]
            return [f"def {head}:", *["    " + line for line in (*inner, f"return {result}")]]

        pair, turns = f"({first}, {second})", f"xp.astype(xp.abs(xp.sin({b}[0] * 7)) * 3, xp.int64)"
        match rng.choice(["scan", "fori", "while", "cond"]):
            case "scan":
                lines += function(f"f(s, {k})", f"({q}, {p}), {p}", [*counters, k])
                lines.append(f"{pair}, ys = m.scan(f, {pair}, xp.arange(2), reverse={rng.random() < 0.5})")
                lines.append(f"{a} = {a} + ys[0] / 2")
            case "fori":
                lines += function(f"f({k}, s)", f"{p}, {q}", [*counters, k])
                lines.append(f"{pair} = m.fori_loop(0, {rng.choice([2, turns])}, f, {pair})")
            case "while":
                lines += function("f(s)", f"{p}, {q}, s[2] + 1", [*counters])
                test = "lambda s: (s[2] < 3) & (xp.sin(s[0][1] * 5) < 0.7)"
                lines.append(f"{pair} = m.while_loop({test}, f, (*{pair}, 0))[:2]")
            case "cond":
                lines += function("f(s)", f"{p}, {q}", counters) + function("g(s)", f"{q}, {p}", counters)
                lines.append(f"{pair} = m.switch({turns}, [f, g, lambda s: s], {pair})")
    return lines


def program(seed, statements=STATEMENTS):
    start = "a, b, w, log = x * 1, xp.cos(x), xp.sin(x[:, None] + xp.arange(3.0)), xp.zeros(2)", "t = (w * 2).T"
    end = "return xp.sum(a * b) + xp.sum(w * t) + xp.sum(log**2)"
    lines = [*start, *block(random.Random(seed), statements, 0, ["a", "b"], ["1"]), end]
    source, space = "\n    ".join(["def run(m, x):", *lines]), {"xp": xp, "__name__": "generated"}
    exec(source, space)
    return space["run"], source


TRANSFORMS = [
    lambda f, vmap: lambda x: xp.value_and_grad(f)(x[0]),
    lambda f, vmap: lambda x: xp.jvp(f, (x[0],), (x[1],)),
    lambda f, vmap: vmap(f),
    lambda f, vmap: vmap(xp.grad(f)),
    lambda f, vmap: xp.grad(lambda x: xp.sum(vmap(f)(x))),
    lambda f, vmap: lambda x: xp.hvp(f, x[0], x[1]),
]


def check(seed):
    (run, source), transform = program(seed), TRANSFORMS[seed % len(TRANSFORMS)]
    print(source)
    function = transform(lambda x: run(xp, x), xp.vmap)
    compiled = xp.compile(function, fullgraph=True)
    for x in xp.random.default_rng(seed).normal(size=(2, 3, 3)):
        want = transform(lambda x: run(PLAIN, x), one_by_one)(x)
        assert_same(function(x), want, 1e-8)
        assert_same(compiled(x), want, 1e-8)


@pytest.mark.parametrize("seed", seeds(examples(3, thorough=60)))
def test_a_nest_gives_what_plain_python_does(seed):
    check(seed)


def check_draws(seed):
    """Plain Python would give the members other numbers, so the eager function is the judge."""
    drawing = [
        *STATEMENTS,
        *["{a} = {b} * xp.sin(xp.random.normal({c}))", "{a}[xp.astype(xp.random.random() * 3, xp.int64)] = {b}[0]"] * 3,
    ]
    (run, source), transform = program(seed, drawing), TRANSFORMS[seed % len(TRANSFORMS)]
    print(source)
    function, results = transform(lambda x: (xp.checkpoint(run) if seed % 5 == 0 else run)(xp, x), xp.vmap), []
    for each in (function, xp.compile(function, fullgraph=True)):
        xp.random.seed(seed)
        results.append([(each(xp.random.normal(size=(3, 3))), xp.random.random()) for _ in range(2)])
    assert_same(*results, 1e-7)


@pytest.mark.parametrize("seed", seeds(examples(2, thorough=30)))
def test_a_compiled_nest_draws_what_the_eager_one_does(seed):
    check_draws(seed)
