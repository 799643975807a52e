"""A compiled loop or branch has the writes, draws, Python side effects and exceptions of the eager one."""

import types

import numpy as np
import pytest
from looping import PLAIN, assert_compiles, assert_same, one_by_one, quietly

import arrayx as xp

X = xp.asarray([0.3, -0.7, 1.1, 0.2])


def appends(x, outside):
    own = []

    def step(c, y):
        own.append(c)
        return c + y * len(own), None

    return xp.scan(step, 0.0, x)[0], own


def appends_outside(x, outside):
    return xp.scan(lambda c, y: (outside.log.append(c) or c + y, None), 0.0, x)[0]


def counts(x, outside):
    count = 0

    def body(i, c):
        nonlocal count
        count += 1
        outside.count += 2
        return c * count

    return xp.fori_loop(0, 3, body, x), count


def keeps_a_new_list_outside(x, outside):
    outside.log = []
    return xp.fori_loop(0, 3, lambda i, c: outside.log.append(c) or c + 1, x)


def iterates(x, outside):
    numbers = iter([1.0, 2.0, 4.0])
    return xp.fori_loop(0, 3, lambda i, c: c + next(numbers), x)


def counts_with_numpy(x, outside):
    count = np.zeros(1)

    def body(i, c):
        count[0] += 1
        return c + float(count[0])

    return xp.fori_loop(0, 3, body, x)


def sets_attributes(x, outside):
    box = types.SimpleNamespace(last=x)

    def inner(j, c):
        box.last = box.last * c
        return c + 1

    return xp.fori_loop(0, 2, lambda i, c: xp.fori_loop(0, 2, inner, c), x), box.last


def appends_within(x, outside):
    def outer(i, c):
        parts = []
        xp.fori_loop(0, 3, lambda j, d: parts.append(d) or d * c, c)
        return sum(parts) / 3

    return xp.fori_loop(0, 3, outer, x)


def indexes_a_list(x, outside):
    return xp.fori_loop(0, 3, lambda i, c: [xp.sin, xp.cos, xp.exp][i](c) + xp.sum(c[:i]), x)


def hides_what_it_does(x, outside):
    def body(i, c):
        try:
            return c + float(i)
        except BaseException:
            return c

    return xp.fori_loop(0, 3, body, x)


def writes_to_two_views(x, outside):
    y = x * 1
    head = y[:2]

    def body(i, c):
        y[i] += 1
        return c + xp.sum(head)

    return xp.fori_loop(0, 3, body, 0.0), y


def writes_to_two_views_within(x, outside):
    y = x * 1

    def outer(i, c):
        head = y[:2]
        return xp.fori_loop(0, 2, lambda j, d: y.__setitem__(j, d + 1) or d + xp.sum(head), c)

    return xp.fori_loop(0, 2, outer, 0.0), y


def writes_to_a_constant(x, outside):
    total = xp.zeros(2)

    def body(i, c):
        own = xp.asarray([1.0, 2.0])
        c, own[0] = c + total[0] + own[0], c[0]
        total[0] += own[1]
        return c

    return xp.fori_loop(0, 3, body, x), total


def writes_outside(x, outside):
    def body(i, c):
        row = outside.array.T[i]
        row += c[:2]
        return c * row[0]

    return xp.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, body(*s)), (0, x))


def counts_in_the_condition(x, outside):
    def test(c):
        outside.array[0, 0] += 1
        return c[0] < 5

    return xp.while_loop(test, lambda c: c * 2, x)


def branches_to_a_write(x, outside):
    def write(y):
        y[0], outside.array[1] = 7, y[1:]
        return y

    return [xp.cond(x[i] > 0, write, lambda y: y * 2, x) for i in (1, 2)], x


def takes_values(x, outside):
    return xp.scan(lambda c, y: (c + y if y > 0 else c, None), 0.0, x)[0]


def prints(x, outside):
    return xp.fori_loop(0, 2, lambda i, c: print(int(i)) or c * 2, x)


def logs_in_a_while_loop(x, outside):
    return xp.while_loop(lambda c: c[0] < 2, lambda c: outside.log.append(c) or c * 2, x)


def logs_in_a_branch(x, outside):
    return xp.cond(x[0] > 0, lambda: outside.log.append(1) or x, lambda: outside.log.append(2) or -x)


def has_unlike_branches(x, outside):
    return xp.cond(x[0] > 0, lambda: (x, x), lambda: x[1:]), xp.cond(x[0] < 0, lambda: x, lambda: x[1:])


def has_a_branch_that_raises(x, outside):
    return xp.cond(x[0] > 5, lambda: 1 / 0, lambda: x)


def fails_halfway(x, outside):
    def body(i, c):
        outside.array[0, i] = c
        return c + x[i]

    try:
        return xp.fori_loop(0, xp.astype(x[0] * 10, xp.int64), body, 1.0)
    except IndexError:
        outside.count += 1
        return x[0]


WHOLE = [
    *(appends, appends_outside, counts, keeps_a_new_list_outside, iterates, counts_with_numpy, sets_attributes),
    *(appends_within, indexes_a_list, hides_what_it_does, writes_to_two_views, writes_to_a_constant, writes_outside),
    *(counts_in_the_condition, branches_to_a_write, fails_halfway, writes_to_two_views_within),
]
EAGER = [takes_values, prints, logs_in_a_while_loop, logs_in_a_branch, has_unlike_branches, has_a_branch_that_raises]


@pytest.mark.parametrize("function", [*WHOLE, *EAGER], ids=lambda f: f.__name__)
def test_effects_happen_as_they_do_eagerly(function, capsys):
    def observed(function):
        outside = types.SimpleNamespace(log=[], count=0, array=xp.ones((2, 3)))
        results = [quietly(function, X * scale, outside) for scale in (1.0, 2.0, 0.5, 1.0)]
        return (results, vars(outside)), capsys.readouterr().out

    compiled = xp.compile(function, fullgraph=function in WHOLE)
    (got, printed), (want, text) = observed(compiled), observed(function)
    assert_same(got, want)
    assert printed == text


@pytest.mark.parametrize("function", [appends, iterates, counts_with_numpy, sets_attributes])
def test_a_graph_has_the_values_that_effects_lead_to(function):
    assert_same(xp.make_graph(lambda x: function(x, None), X)(X * 2), function(X * 2, None))


def test_falling_back_names_the_body_and_the_cause():
    with pytest.warns(UserWarning, match="has a loop whose body changes a Python object in file"):
        xp.compile(logs_in_a_while_loop)(X, types.SimpleNamespace(log=[]))
    with pytest.warns(UserWarning, match="has a long loop whose body needs the value"):
        xp.compile(lambda x: xp.fori_loop(0, 1500, lambda i, c: c + float(i), x))(X)


def test_a_branch_that_is_not_taken_raises_nothing_for_its_values():
    def f(i, matrix):
        return xp.cond(i < 4, lambda: X[i] + xp.linalg.cholesky(matrix)[0, 0], lambda: 0.0)

    cases = xp.asarray([1, 9]), xp.stack([xp.eye(2), -xp.eye(2)])
    assert_compiles(f, cases[0][1], cases[1][1], want=0.0)
    assert_compiles(xp.vmap(f), *cases, want=xp.asarray([0.3, 0.0]))
    assert_compiles(xp.vmap(xp.grad(f, 1)), *cases, want=one_by_one(xp.grad(f, 1))(*cases))
    for function in (xp.vmap(f), xp.compile(xp.vmap(f))):
        with pytest.raises(xp.linalg.LinAlgError):
            function(xp.asarray([1, 2]), cases[1])


def test_a_write_keeps_what_an_earlier_op_saved():
    def f(m, x):
        w = xp.arange(4.0) * x.detach()
        before = xp.sum(x * w)

        def body(i, c):
            return c + xp.grad(lambda y: (xp.sum(y * y * w), w.__setitem__(i, 2.0))[0])(c)

        return before + xp.sum(m.fori_loop(0, 3, body, x))

    assert_compiles(xp.grad(lambda x: f(xp, x)), X, want=xp.grad(f, 1)(PLAIN, X))


def test_members_that_are_masked_neither_fail_nor_loop_within_a_custom_function():
    @xp.custom_jvp
    def halved(y, i):
        return xp.while_loop(lambda z: z > 1, lambda z: z / 2, y) + X[i]

    halved.defjvp(lambda primals, tangents: (halved(*primals), tangents[0]))

    def f(y, i):
        return xp.cond(i < 4, halved, lambda y, i: -y, y, i)

    args = xp.asarray([[5.0, xp.inf], [9.0, 0.5]]), xp.asarray([[1, 7], [4, 0]])
    for g in (f, xp.grad(f)):
        assert_compiles(xp.vmap(xp.vmap(g)), *args, want=one_by_one(one_by_one(g))(*args))


def test_a_compiled_function_runs_for_the_members_of_an_eager_loop():
    grow = xp.compile(lambda y: y * 2 + 2, fullgraph=True)

    def f(x):
        return xp.while_loop(lambda y: y < 3, grow, x)

    assert_compiles(xp.vmap(f), X, want=one_by_one(f)(X))


def test_a_body_learns_which_arrays_require_a_gradient():
    def f(x):
        return xp.sum(xp.fori_loop(0, 2, lambda i, y: y * (3 if y.requires_grad else 2), x))

    assert_compiles(xp.grad(f), X, want=xp.full(4, 9.0), has_loops=False)
    assert_compiles(f, X, want=4 * xp.sum(X))


def test_members_that_are_masked_keep_their_state():
    def f(n):
        calls = xp.zeros((), dtype=xp.int64)
        xp.fori_loop(0, n, lambda i, c: xp.cond(i % 2 == 0, lambda: calls.__iadd__(1)[()] * 0, lambda: c), 0)
        return calls

    assert_compiles(xp.vmap(f), xp.asarray([0, 5, 2]), want=xp.asarray([0, 3, 1]))


# Random numbers


def walk(m, rng, x):
    before = rng.normal()
    last, path = m.scan(lambda c, y: (c * rng.normal(y, 1.0, 4) + rng.random(dtype=xp.float32), c), x, x)
    return before + xp.sum(last) + xp.sum(path) * rng.random()


def rejection(m, rng, x):
    count, y = m.while_loop(lambda s: rng.random() < 0.8, lambda s: (s[0] + 1, s[1] * rng.normal() + x), (0, x))
    return xp.sum(y) * count + rng.integers(10)


def choosing(m, rng, x):
    def body(i, y):
        branches = [lambda: y * rng.exponential(), lambda: y, lambda: y + rng.gamma(2.5, size=4) * rng.permutation(4)]
        return m.switch(rng.integers(3), branches)

    return xp.sum(m.fori_loop(0, 6, body, x) ** 2)


def looping_in_branches(m, rng, x):
    def looped():
        return m.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, s[1] * rng.normal()), (0, x))[1]

    return xp.sum(m.cond(rng.random() < 0.5, looped, lambda: x * rng.normal()))


def seeding(m, rng, x):
    own = xp.random.default_rng(5)

    def body(i, y):
        return y * own.normal() + xp.random.default_rng(6).random() * xp.nn.functional.dropout(y, 0.5)

    return xp.sum(m.fori_loop(0, 3, body, x)) * own.random()


def drawn(function, x, wrap=lambda f: f):
    """Return some calls' results, and where they leave the generators."""
    xp.random.seed(3)
    rng = xp.random.default_rng(4)
    function = wrap(function)
    return [function(x, rng) for _ in range(2)], rng.random(), xp.random.random()


each_drawing = pytest.mark.parametrize(
    "program", [walk, rejection, choosing, looping_in_branches, seeding], ids=lambda f: f.__name__
)
STRICTLY = xp.compile(fullgraph=True)


@each_drawing
def test_bodies_draw_what_plain_python_would(program, transform=xp.value_and_grad):
    want = drawn(transform(lambda x, rng: program(PLAIN, rng, x)), X)
    for wrap in (lambda f: f, STRICTLY):
        assert_same(drawn(transform(lambda x, rng: program(xp, rng, x)), X, wrap), want)
    assert_same(drawn(lambda x, rng: program(xp, rng, x), X, lambda f: transform(STRICTLY(f))), want)


@each_drawing
def test_members_draw_apart_and_as_they_do_eagerly(program):
    def function(x, rng):
        return xp.vmap(xp.vmap(xp.value_and_grad(lambda x: program(xp, rng, x))))(x)

    want = drawn(function, xp.broadcast_to(X, (2, 3, 4)))
    assert_same(drawn(function, xp.broadcast_to(X, (2, 3, 4)), STRICTLY), want)
    assert len(xp.unique_values(want[0][0][0])) > 4


@each_drawing
def test_draws_go_on_when_a_call_stops_being_traced_and_in_a_graph(program):
    def function(x, rng):
        return float(program(xp, rng, x)) + rng.random()

    assert_same(quietly(drawn, function, X, xp.compile), drawn(function, X))
    graphs = {}

    def through_a_graph(x, rng):
        return graphs.setdefault(rng, xp.make_graph(lambda x: program(xp, rng, x), x))(x)

    assert_same(drawn(through_a_graph, X), drawn(lambda x, rng: program(xp, rng, x), X))


def test_a_compiled_graph_draws_afresh():
    def through(wrap):
        rng = xp.random.default_rng(0)
        graph = wrap(xp.make_graph(lambda x: x + rng.normal(), X))
        looped = wrap(lambda x: graph(xp.fori_loop(0, 2, lambda i, y: graph(y) * rng.random(), x)))
        return [quietly(function, X) for function in (graph, looped) for _ in range(3)]

    assert_same(through(xp.compile), through(lambda f: f))
