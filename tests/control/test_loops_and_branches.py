"""The arguments, results and errors of each loop and branch."""

import collections
import dataclasses
import functools
import gc
import itertools

import numpy as np
import pytest
from looping import PLAIN, assert_compiles, assert_same, loops_in, quietly

import arrayx as xp
from arrayx._control import repeats, scans

X = xp.asarray([0.3, -0.7, 1.1, 0.2])
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class State:
    value: xp.Array
    name: str = "state"


def test_trees_keep_their_classes_and_dicts_may_change_their_order():
    def step(carry, x):
        return {"b": Pair(carry["b"].second, x["x"]), "a": State(carry["a"].value + x["x"])}, [x["x"], None]

    def f(x):
        return xp.scan(step, {"a": State(0.0), "b": Pair(1.0, 2.0)}, {"x": x}, length=4, unroll=2)

    assert_compiles(f, X, want=({"a": State(xp.sum(X)), "b": Pair(X[2], X[3])}, [X, None]))
    assert type(xp.compile(f)(X)[0]["b"]) is Pair


@pytest.mark.parametrize(
    ("init", "xs", "dtype"),
    [(0.0, xp.float32, xp.float32), (0, xp.float64, xp.float64), (0, xp.int64, xp.int64), (0.0, xp.complex64, None)],
)
def test_a_number_takes_the_dtype_that_the_loop_gives_it(init, xs, dtype):
    def f(xs):
        return xp.scan(lambda total, x: (total + x, None), init, xs)[0]

    assert_compiles(f, xs := xp.astype(xp.arange(4), xs), want=xp.asarray(6, dtype=dtype or xp.complex128))
    assert_compiles(lambda xs: xp.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, 2), (0, xs[0])), xs)


def test_a_loop_changes_neither_its_initial_values_nor_xs():
    def step(carry, x):
        x += 1
        carry[0][0] += x[0]
        return (carry[0], carry[0]), carry[1]

    def f(init, xs):
        return xp.scan(step, (init, init), xs), init, xs

    last, stack = xp.asarray([3.0, 0.0]), xp.asarray([[0.0, 0.0], [1.0, 0.0], [2.0, 0.0]])
    assert_compiles(f, xp.zeros(2), xp.zeros((3, 1)), want=(last, last, stack, xp.zeros(2), xp.zeros((3, 1))))


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda x: xp.scan(lambda c, y: (c + x, y), 0.0, x), TypeError, r"from float64\[\] into float64\[4\]"),
        (lambda x: xp.scan(lambda c, y: ({"a": c["a"] > 0}, y), {"a": x}, x), TypeError, r"carry\['a'\] from"),
        (lambda x: xp.scan(lambda c, y: ((c, c), y), x, x), TypeError, r"structure \(\*, \*\), but the initial"),
        (lambda x: xp.scan(lambda c, y: c, x, x), TypeError, "must return a pair"),
        (lambda x: xp.scan(lambda c, y: (c, y), x, (x, x[1:])), ValueError, "one number of turns, not 4, 3"),
        (lambda x: xp.scan(lambda c, y: (c, y), x), ValueError, "give xs or length"),
        (lambda x: xp.scan(lambda c, y: (c, y), x, x[0]), ValueError, "no axis"),
        (lambda x: xp.scan(lambda c, y: (c, "y"), x, x), TypeError, "y must be arrays or numbers"),
        (lambda x: xp.scan(lambda c, y: (c, y), x, x, unroll=-1), ValueError, "unroll"),
        (lambda x: xp.fori_loop(0, 2.0, lambda i, c: c, x), TypeError, "a bound must be a single integer"),
        (lambda x: xp.fori_loop(0, 2, lambda i, c: c * i, xp.astype(x, xp.float32)), TypeError, "into float64"),
        (lambda x: xp.while_loop(lambda c: c > 0, lambda c: c, x), TypeError, r"single boolean, not bool\[4\]"),
        (lambda x: xp.while_loop(lambda c: c[0] > 0, lambda c: c[1:], x), TypeError, "keeps its shape"),
        (lambda x: xp.cond(x > 0, abs, abs, x), TypeError, "pred must be a single"),
        (lambda x: xp.cond(True, abs, 1, x), TypeError, "expected a function"),
        (lambda x: xp.switch(0, [], x), ValueError, "at least one"),
        (lambda x: xp.switch(x[0], [abs], x), TypeError, "single integer"),
        (xp.vmap(lambda y: xp.cond(y > 0, lambda: y, lambda: y > 1)), TypeError, "but that of another is bool"),
        (lambda x: xp.associative_scan(xp.add, (x, x[1:])), ValueError, "one length"),
        (lambda x: xp.associative_scan(xp.less, x), TypeError, "keep shapes and dtypes"),
    ],
)
def test_mistakes_are_named(call, kind, text):
    for function in (call, xp.compile(call)):
        with pytest.raises(kind, match=text):
            quietly(function, X)


def test_bounds_may_be_arrays_and_need_no_new_trace():
    f = xp.compile(lambda x, low, high: xp.fori_loop(low, high, lambda i, s: s + x[i], 0.0), fullgraph=True)
    for low, high in [(0, 4), (1, 3), (3, 1), (2, 2)]:
        assert_same(f(X, xp.asarray(low, dtype=xp.int32), xp.asarray(high, dtype=xp.int32)), xp.sum(X[low:high]))
    assert len(f._variants.kept) == 1


def test_numbers_that_change_between_calls_are_heeded():
    def f(x, n, rate, reverse, flag):
        y = xp.fori_loop(0, n, lambda i, s: s * rate + i, x)
        y, ys = xp.scan(lambda c, _: (c + xp.full((), rate) + xp.asarray([rate])[0], c), y, length=n, reverse=reverse)
        return xp.cond(flag, lambda z: z + rate, lambda z: -z, y), ys, xp.switch(n - 2, [xp.sin, xp.cos], rate)

    compiled = xp.compile(f, fullgraph=True)
    for n in (1, 2, 3, 5, 2):
        assert_same(compiled(X, n, 1 / n, n % 2, n - 3), f(X, n, 1 / n, n % 2, n - 3))


def test_a_body_that_is_unrolled_is_traced_for_each_number_of_turns():
    f = xp.compile(lambda x, n: xp.fori_loop(0, n, lambda i, y: y * [2, 3, 4][i], x), fullgraph=True)
    assert_same([f(X, n) for n in (1, 2, 3, 0, 2)], [X * k for k in (2, 6, 24, 1, 6)])


def test_a_body_may_be_the_first_to_read_a_view_of_a_batch():
    box = {}
    f = xp.compile(lambda y: xp.fori_loop(0, 3, lambda i, c: c * box["part"], y), fullgraph=True)

    def member(x):
        box["part"] = x[1:]
        return f(x[:-1])

    for x in (xp.stack([X, -X]), xp.stack([X * 2, X])):
        assert_same(xp.vmap(member)(x), x[:, :-1] * x[:, 1:] ** 3)
    assert len(f._variants.kept) == 1


def test_tracing_a_loop_leaves_no_array_for_the_collector():
    def f(x):
        return xp.sum(xp.while_loop(lambda c: c[0] < 5, lambda c: c + xp.sin(x) ** 2 + 1, x * 2))

    gc.collect()
    gc.disable()
    try:
        before = xp.memory_stats()["live_bytes"]
        xp.compile(xp.grad(f))(xp.ones(10**4))
        assert xp.memory_stats()["live_bytes"] - before < 10**4
    finally:
        gc.enable()


def test_lengths_that_change_between_calls_are_heeded():
    def f(x):
        return xp.scan(lambda c, y: (c + y * x / x.shape[0], c[0]), x * 0, x), xp.fori_loop(
            0, len(x), lambda i, s: s + x[i], 0.0
        )

    compiled = xp.compile(f, fullgraph=True)
    for n in (2, 3, 5, 7, 3):
        assert_same(compiled(xp.arange(float(n))), f(xp.arange(float(n))))


def test_loops_of_no_turns_do_nothing():
    log, total, rng = [], xp.zeros(1), xp.random.default_rng(0)

    def body(i, c):
        total[0] += X[i + 9] + rng.random()
        return c + 1

    def f(x):
        last, ys = xp.scan(lambda c, y: (body(xp.astype(y, xp.int64), c), (c, y > 0)), x, x[:0])
        return last, ys, xp.fori_loop(3, 3, lambda i, c: log.append(i), x), xp.fori_loop(0, xp.sum(x > 5), body, x)

    state = rng.get_state()
    assert_compiles(f, X, want=(X, xp.zeros((0, 4)), xp.zeros(0, dtype=xp.bool), X, X))
    assert (log, total.tolist(), rng.get_state()) == ([], [0.0], state)


@pytest.mark.parametrize("transform", [lambda f: f, xp.grad, xp.vmap], ids=["value", "grad", "vmap"])
def test_the_graph_does_not_grow_with_the_length(transform):
    def size(n):
        def f(x):
            y = xp.fori_loop(0, n, lambda i, y: xp.sin(y) * x, x)
            return xp.sum(xp.scan(lambda c, _: (xp.cos(c * x), c), y, length=n)[1])

        graph = xp.make_graph(transform(f), X)
        return repr(graph).count("\n"), loops_in(graph)

    assert size(10**4) == size(10**5) and size(10**4)[1] >= 2


def test_a_graph_shows_its_bodies_and_a_rewrite_reaches_into_them():
    def f(x, wave=xp.sin):
        return xp.fori_loop(0, 3, lambda i, y: xp.cond(y[0] > 0, wave, xp.negative, y), x)

    graph = xp.make_graph(f, X)
    assert "branch(({graph(x0: float64[4]):\n" in repr(graph)
    rewritten = graph.rewrite(lambda node, args: xp.cos(*args) if node.op is xp.sin else None)
    assert loops_in(rewritten) == 1
    assert_same(rewritten(X), f(X, xp.cos))


@pytest.mark.parametrize("turns", [0, 1, 2, 7, 8, 40, 700])
def test_the_reverse_of_a_while_loop_needs_only_a_few_states(turns, monkeypatch):
    monkeypatch.setattr(repeats, "_MOST_STATES", 7)

    def f(m, x, n):
        return xp.sum(m.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, s[1] + xp.sin(s[1] * x) / 99), (0, x))[1])

    want = xp.grad(f, 1)(PLAIN, X, turns)
    assert_compiles(xp.grad(lambda x, n: f(xp, x, n)), X, xp.asarray(turns), want=want)


@pytest.mark.parametrize(("turns", "runs"), [(250, 1), (20_000, 2), (10**6, 4)])
def test_the_reverse_of_a_while_loop_runs_each_turn_a_few_times(turns, runs):
    @functools.cache
    def cost(gap, free):
        """Return the turns that are run to come to each state of a stretch."""
        total = 0
        while gap > free:
            stride = int(repeats.stride_for(xp.asarray(gap), xp.asarray(free)))
            total, gap, free = total + stride + cost(stride - 1, free), gap - stride, free - 1
        return total + gap

    assert cost(turns - 1, repeats._MOST_STATES - 1) <= runs * turns


def peak_of(function, *args):
    function(*args)
    with xp.profiler.profile() as profile:
        function(*args)
    return profile.peak_bytes


@pytest.mark.parametrize(("how", "reverse"), [(lambda f: f, True), (xp.compile, False), (xp.compile, True)])
def test_a_checkpoint_bounds_the_memory_of_a_long_loop(how, reverse, monkeypatch):
    monkeypatch.setattr(scans, "_MOST_CARRIES", 1000)

    def slope(wrap):
        def f(x, ts):
            last, ys = xp.scan(wrap(lambda h, t: (xp.sin(xp.tanh(h) + t), h[0] * t)), x, ts, reverse=reverse)
            return xp.sum(last) + xp.sum(ys * ts)

        return how(xp.grad(f, (0, 1)))

    args, plain, spare = (xp.linspace(0, 1, 4096), xp.linspace(0, 1, 150)), slope(lambda f: f), slope(xp.checkpoint)
    assert_same(spare(*args), plain(*args))
    assert peak_of(spare, *args) < 60 * args[0].nbytes < peak_of(plain, *args) / 2


def test_the_reverse_pass_stacks_no_invariant_and_no_whole_buffer():
    def f(x, w):
        def body(i, state):
            state[0][i] = xp.sin(state[0][i - 1] * state[1][i] * w[i])
            return state

        return xp.sum(xp.fori_loop(1, len(x), body, (x, w))[0])

    x = xp.linspace(0, 1, 2000)
    assert peak_of(xp.compile(xp.grad(f, (0, 1)), fullgraph=True), x, x + 1) < 20 * x.nbytes


def test_a_module_learns_through_a_loop_on_the_tape():
    cell, xs = xp.nn.GRUCell(3, 4), xp.astype(xp.random.default_rng(0).normal(size=(5, 2, 3)), xp.float32)

    def loss(m, xs):
        return xp.sum(m.scan(lambda h, x: (cell(x, h), h), xp.zeros((2, 4), dtype=xp.float32), xs)[1] ** 2)

    def gradients(function, m):
        cell.zero_grad()
        function(m, xs).backward()
        return [p.grad for p in cell.parameters()]

    want, compiled = gradients(loss, PLAIN), xp.compile(loss, fullgraph=True)
    for function in (loss, compiled, compiled):
        assert_same(gradients(function, xp), want, 1e-5)
    assert "scan" in compiled.explain().lower()


def test_an_unused_infinite_slope_gives_no_nan():
    def f(m, x):
        return m.scan(lambda c, y: (c + y, xp.sqrt(c)), 0.0, x)[1][2]

    x = xp.asarray([0.0, 4.0, -4.0, 1.0])
    assert_compiles(xp.grad(lambda x: f(xp, x)), x, want=xp.asarray([0.25, 0.25, 0.0, 0.0]))
    assert_compiles(lambda x: xp.jvp(lambda x: f(xp, x), (x,), (xp.eye(4)[1],))[1], x, want=0.25)


def test_half_precision_gradients_are_summed_in_single():
    slope = xp.grad(lambda w: xp.scan(lambda c, x: (c, x * w), w, xp.ones(3000, dtype=xp.float16))[1].sum())
    assert_compiles(slope, xp.ones((), dtype=xp.float16), want=xp.asarray(3000, dtype=xp.float16))


@pytest.mark.parametrize(("length", "reverse"), list(itertools.product([0, 1, 2, 5, 8, 13], [False, True])))
def test_an_associative_scan_is_a_running_fold(length, reverse):
    matrices = np.random.default_rng(length).normal(size=(length, 2, 2))
    order = slice(None, None, -1 if reverse else 1)
    want = np.reshape(list(itertools.accumulate(matrices[order], np.matmul)), (length, 2, 2))[order]
    f = xp.compile(lambda x: xp.associative_scan(xp.matmul, x, reverse), fullgraph=True)
    assert_same(f(xp.asarray(matrices)), want)


def test_an_associative_scan_takes_trees_along_any_axis_under_transforms():
    def affine(first, second):
        return {"a": first["a"] * second["a"], "b": second["a"] * first["b"] + second["b"]}

    def at_once(x):
        return xp.sum(xp.associative_scan(affine, {"a": xp.cos(x), "b": x}, axis=-1)["b"] ** 2)

    def in_turn(x):
        return xp.sum(xp.scan(lambda h, y: (xp.cos(y) * h + y,) * 2, xp.zeros(2), x.T)[1] ** 2)

    x = xp.reshape(xp.linspace(-1, 2, 42), (3, 2, 7))
    assert_compiles(xp.vmap(xp.grad(at_once)), x, want=xp.vmap(xp.grad(in_turn))(x), has_loops=False)


def test_loading_on_first_use_costs_no_second_trace(python):
    code = """
import arrayx as xp
f = xp.compile(lambda x: xp.fori_loop(0, 3, lambda i, y: y * 2, x))
print(f(xp.ones(())), f.explain())
"""
    assert "8.0 compiled <lambda> has 1 trace" in python("-c", code)


def test_a_branch_or_an_inner_loop_keeps_only_the_elements_that_it_read():
    def f(x):
        out = xp.zeros_like(x)

        def body(i, s):
            xp.cond(x[i] > 0.5, lambda: out.__setitem__(i, s * xp.cos(out[i - 1])), lambda: None)
            return xp.fori_loop(0, 2, lambda j, t: xp.sin(t + x[i] * j), s)

        return xp.fori_loop(0, len(x), body, 0.0) + xp.sum(out**2)

    assert_compiles(xp.grad(f), xp.linspace(0, 1, 6))
    x = xp.linspace(0, 1, 2000)
    assert peak_of(xp.compile(xp.grad(f), fullgraph=True), x) < 30 * x.nbytes


def test_filling_an_array_under_grad_keeps_a_fixed_length():
    def f(x, n):
        return xp.sum(xp.fori_loop(1, n, lambda i, y: y.__setitem__(i, xp.sin(y[i - 1])) or y, x))

    x, slope = xp.linspace(0, 1, 2000), xp.compile(xp.grad(f), fullgraph=True)
    for n in (3, 4, 5):
        assert_same(slope(x, n), xp.grad(f)(x, n))
    assert peak_of(slope, x, 6) < 10 * x.nbytes


def test_a_body_holds_for_any_number_of_squarings_in_expm():
    def f(m, x):
        turn = xp.asarray([[0.0, 1.0], [-1.0, 0.0]])
        return xp.sum(m.scan(lambda v, t: (xp.linalg.expm(turn * t * 40) @ v, None), x[:2], x)[0])

    assert_compiles(xp.value_and_grad(lambda x: f(xp, x)), X, want=xp.value_and_grad(f, 1)(PLAIN, X))


@pytest.mark.parametrize("turns", [2, xp.asarray(2)], ids=["scan", "while"])
def test_repeated_eigenvalues_in_a_body_have_their_derivative(turns):
    def root(i, a):
        values, vectors = xp.linalg.eigh(a)
        return (vectors * xp.sqrt(values)) @ vectors.T

    def f(m, a):
        return m.fori_loop(0, turns, root, a)[0, 1]

    slope = xp.compile(xp.grad(lambda a: f(xp, a)))
    for a in (xp.diag(xp.asarray([1.0, 2.0])), 2 * xp.eye(2), 3 * xp.eye(2)):
        assert_same(quietly(slope, a), xp.grad(f, 1)(PLAIN, a))
