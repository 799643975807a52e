"""Programs with loops and branches under each transform, eagerly and compiled, beside plain Python."""

from functools import partial
from itertools import product

import pytest
from effort import IS_THOROUGH, ROUND, some
from looping import PLAIN, assert_compiles, assert_same, loops_in, one_by_one

import arrayx as xp

X = xp.asarray([0.3, -0.7, 1.1])
BATCH = xp.asarray([[0.3, -0.7, 1.1], [1.9, 0.2, 0.4], [-0.5, 0.1, 0.05], [0.9, 0.9, -1.4]])


def recurrence(m, x):
    def step(state, item):
        h = xp.tanh(state["h"] * x + item[0])
        return {"h": h, "total": state["total"] + xp.sum(h) * item[1]}, (h * 2, item[1])

    items = xp.stack([x, -x, x * x, x / 2]), xp.arange(4.0)
    last, (hs, _) = m.scan(step, {"h": x, "total": 0.0}, items, reverse=True)
    return last["total"] + xp.sum(hs[1] * hs[2])


def swapping(m, x):
    (a, b, c), _ = m.scan(lambda s, _: ((s[1], s[0] * s[2] + 1, s[2]), None), (xp.ones(3), xp.zeros(3), x), length=5)
    return xp.sum(a * b + c)


def filling(m, x):
    def body(i, row):
        row[i] = xp.sin(row[i - 1]) * x[i % 3]
        row[0] += 0.1
        return row

    return xp.sum(m.fori_loop(1, 6, body, xp.ones(6) * x[0]) ** 2)


def writing_outside(m, x):
    log, total = xp.zeros((4, 3)), x * 1

    def body(i, h):
        log[i] = h * total
        total[1:] += h[:2]
        return xp.cos(h)

    h = m.fori_loop(0, 4, body, x)
    return xp.sum(log * log) + xp.sum(total * h)


def converging(m, x):
    _, h = m.while_loop(lambda s: xp.sum(s[1] ** 2) < 30, lambda s: (s[0] + 1, s[1] * 1.3 + 0.1 * xp.sin(x)), (0, x))
    return xp.sum(xp.sqrt(1 + h * h))


def searching(m, x):
    """A member that has finished would read beyond the end."""
    seen = xp.zeros(3)

    def body(state):
        i, total = state
        seen[i] = x[i] * total
        return i + 1, total + xp.abs(x[i])

    _, total = m.while_loop(lambda s: (s[0] < 3) & (s[1] < 1.5), body, (0, 0.25))
    return total * xp.sum(seen)


def counting(m, x):
    turns = xp.astype(xp.abs(x[0]) * 4 - 1.5, xp.int64)
    return xp.sum(m.fori_loop(0, turns, lambda i, h: xp.sin(h) * x + i, x))


def branching(m, x):
    marks = x * 0

    def mark(y):
        marks[1] = y[0] * y[2]
        return xp.log(y[0]) * y

    y = m.cond(x[0] > 0, mark, lambda y: xp.sqrt(-y[0]) + y * x, x)
    return xp.sum(y * y) + xp.sum(marks)


def switching(m, x):
    index = xp.astype(x[0] * 2, xp.int64)
    a, b = m.switch(index, [lambda y: (y, 1.0), lambda y: (y * x, y[0]), lambda y: (xp.exp(y), x[1] ** 2)], x * 2)
    return xp.sum(a) * b


def nesting(m, x):
    def outer(h, item):
        def inner(state):
            k, h = state
            return k + 1, m.cond(h[1] > 0, lambda: h * 0.5 - item, lambda: xp.sin(h + x))

        k, h = m.while_loop(lambda s: s[0] < 1 + 2 * xp.abs(s[1][0]), inner, (0, h))
        return m.fori_loop(0, 2, lambda i, h: h + 0.1 * xp.cos(h * i), h), k

    h, turns = m.scan(outer, x, x)
    return xp.sum(h * turns)


@xp.custom_jvp
def rounded(x):
    return xp.round(x)


rounded.defjvp(lambda primals, tangents: (rounded(primals[0]), tangents[0] * xp.cos(primals[0])))


@xp.custom_vjp
def damped(x):
    return xp.sin(x)


damped.defvjp(lambda x: (damped(x), x), lambda x, g: (g * x * 0.5,))


def cutting(m, x):
    def step(h, _):
        with xp.no_grad():
            scale = xp.cos(h * x)
        y = h * x
        y.detach()[0] += 0.25
        return xp.sin(y * scale + h.detach() * x + x.detach() * h + rounded(h * 3) * damped(h)), None

    return xp.sum(m.scan(step, x, length=3)[0])


def descending(m, x):
    def step(h, _):
        slopes = xp.vmap(xp.grad(lambda y: xp.sum(xp.sin(y * x))))(xp.stack([h, x]))
        return h - 0.1 * slopes[0] * slopes[1], None

    return xp.sum(m.scan(step, x, length=3)[0] ** 2)


def multiplying(m, x):
    w = xp.cos(xp.arange(100.0).reshape(10, 10) * x[0]) / 5
    step = xp.checkpoint(lambda h, t: (xp.tanh(h @ w.T + t), None))
    h = m.scan(step, xp.ones((10, 10)), x)[0]
    h = m.scan(lambda h, t: (xp.tanh(w @ h + t) / (2 + h), None), h, x)[0]
    return xp.sum(m.scan(lambda v, t: (w @ v / (2 + v[0] ** 2), None), h[0], x)[0])


PROGRAMS = [
    *(recurrence, swapping, filling, writing_outside, converging, searching, counting, branching, switching),
    *(nesting, cutting, descending, multiplying),
]


def along(f):
    return lambda x: xp.jvp(f, (x,), (xp.cos(xp.arange(3.0)),))


def slope_of_slope(f):
    return xp.grad(lambda x: xp.sum(xp.grad(f)(x) ** 2))


TRANSFORMS = {
    "value": (lambda f, vmap: f, X),
    "grad": (lambda f, vmap: xp.value_and_grad(f), X),
    "jvp": (lambda f, vmap: along(f), X),
    "vmap": (lambda f, vmap: vmap(f), BATCH),
    "vmap of grad": (lambda f, vmap: vmap(xp.grad(f)), BATCH),
    "grad of vmap": (lambda f, vmap: xp.grad(lambda x: xp.sum(vmap(f)(x) ** 2)), BATCH),
    "vmap of vmap": (lambda f, vmap: vmap(vmap(f)), BATCH.reshape(2, 2, 3)),
    "hessian": (lambda f, vmap: xp.hessian(f), X),
    "grad of grad": (lambda f, vmap: slope_of_slope(f), X),
}
each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda f: f.__name__)


def share_of(cases):
    """A thorough run has all the cases, and another every other one."""
    return some(cases if IS_THOROUGH else cases[ROUND % 2 :: 2])


@pytest.mark.parametrize(
    ("program", "name"), share_of(list(product(PROGRAMS, TRANSFORMS))), ids=lambda x: getattr(x, "__name__", x)
)
def test_transforms_agree_with_plain_python(program, name):
    transform, x = TRANSFORMS[name]
    want = transform(partial(program, PLAIN), one_by_one)(x)
    assert_compiles(transform(partial(program, xp), xp.vmap), x, want=want)


@pytest.mark.parametrize("program", share_of(PROGRAMS), ids=lambda f: f.__name__)
def test_transforms_go_through_a_compiled_function(program):
    plain, compiled = partial(program, PLAIN), xp.compile(partial(program, xp), fullgraph=True)
    for x in BATCH[:2]:
        assert_same(xp.grad(compiled)(x), xp.grad(plain)(x))
    assert_same(xp.vmap(compiled)(BATCH), one_by_one(plain)(BATCH))
    x = xp.asarray(X, copy=True).requires_grad_()
    compiled(x).backward(create_graph=True)
    slope, x.grad = x.grad, None
    xp.sum(slope**2).backward()
    assert_same(x.grad, slope_of_slope(plain)(X))


@each_program
def test_a_graph_holds_the_loops(program):
    plain, graph = partial(program, PLAIN), xp.make_graph(partial(program, xp), X)
    assert loops_in(graph)
    assert_same(graph(BATCH[1]), plain(BATCH[1]))
    assert_same(xp.vmap(graph)(BATCH), one_by_one(plain)(BATCH))
    assert_compiles(graph.rewrite(lambda node, args: None), X, want=plain(X))
