"""When `compile` traces again, when it runs eagerly, and how it meets the other transforms."""

import copy
import gc
import pickle
import threading
import types

import numpy as np
import pytest
from scenarios import traces

import arrayx as xp
from arrayx import nn

X = xp.asarray([1.0, -2.0, 3.0])


def close(got, want):
    np.testing.assert_allclose(got.detach(), want.detach(), rtol=1e-5, atol=1e-7)


def test_each_layout_is_traced_once_and_the_cache_is_bounded():
    f = xp.compile(lambda x, scale=1: x * scale)
    for _ in range(2):
        results = [f(X), f(X + 1), f(X[:2]), f(X[::-1]), f(X.astype("float32")), f(X, 0.0), f(X, -0.0), f(X, scale=2)]
        assert [bool(xp.signbit(y[0])) for y in results[5:7]] == [False, True]
    assert traces(f) == 6  # the one for any length takes any strides
    f = xp.compile(lambda x: x * len(range(len(x))))
    for n in range(100):
        for _ in range(64):
            f(xp.ones(n))
    assert traces(f) == 64


def test_trees_numpy_arrays_and_plain_results_pass():
    f = xp.compile(lambda tree: {"sum": tree["a"] + tree["b"][0], "name": tree["b"][1], "none": None})
    for values in (np.ones(3), np.zeros(3)):
        result = f({"a": X, "b": (values, "label")})
        assert (result["sum"].tolist(), result["name"], result["none"]) == ((X + values).tolist(), "label", None)


def test_results_share_memory_as_they_do_eagerly():
    def f(x):
        y = x + 1
        return x[1:], y, y[:1], x + 1, x.copy(), xp.asarray([1.0, 2.0])

    compiled = xp.compile(f)
    for _ in range(2):
        part, y, first, again, copy, literal = compiled(x := X.copy())
        assert literal.tolist() == [1, 2]
        part[0] = first[0] = literal[0] = copy[0] = 9
        assert (x.tolist(), y.tolist(), again.tolist()) == ([1, 9, 3], [9, -1, 4], [2, -1, 4])


def test_captured_arrays_are_read_and_written_in_each_call():
    weight, total = X.copy(), xp.asarray(np.zeros(3))

    def f(x):
        total[1:] += (x * weight)[1:]
        return x + weight

    f = xp.compile(f, fullgraph=True)
    assert f(X).tolist() == [2, -4, 6]
    weight[...] = 10
    assert (f(X).tolist(), total.tolist(), traces(f)) == ([11, 8, 13], [0, -16, 39], 1)


@pytest.mark.parametrize("make", [lambda: xp.asarray([0.0] * 3), lambda: xp.zeros(3), lambda: xp.asarray(np.zeros(3))])
@pytest.mark.filterwarnings("ignore:compiled .* imported")
def test_a_buffer_that_the_function_makes_is_new_in_each_call(make):
    def f(x):
        total = make()
        total += x
        return total

    f = xp.compile(f)
    assert [f(X).tolist() for _ in range(3)] == [X.tolist()] * 3


@pytest.mark.filterwarnings("ignore:compiled .* another array")
@pytest.mark.parametrize("first", [False, True])
def test_arguments_that_overlap_are_written_in_order(first):
    def f(a, b):
        a += 1
        return b * 1

    f = xp.compile(f)
    for overlap in (first, not first):
        x = xp.zeros(3)
        assert f(x[:2], x[1:] if overlap else xp.zeros(2)).tolist() == [overlap, 0]


def test_a_swap_of_arguments_is_stored():
    def swap(a, b):
        a[...], b[...] = b.copy(), a * 2

    xp.compile(swap)(a := xp.ones(2), b := xp.zeros(2))
    assert (a.tolist(), b.tolist()) == ([0, 0], [2, 2])


def test_a_write_spares_what_the_tape_saved():
    f = xp.compile(lambda x: x.__imul__(2))
    for _ in range(2):
        leaf, x = xp.ones(3).requires_grad_(), X.copy()
        loss = xp.sum(leaf * x)
        assert f(x) is x
        loss.backward()
        assert leaf.grad.tolist() == X.tolist()


def test_random_ops_draw_what_they_would_eagerly():
    own = xp.random.default_rng(1)

    def f(x):
        fixed = xp.random.default_rng(5).normal(size=3)
        return xp.stack([x + xp.random.normal(size=3), own.random(3), own.gamma(2.0, size=3), fixed])

    results = []
    for function in (f, xp.compile(f, fullgraph=True)):
        xp.random.seed(0)
        own.set_state(xp.random.default_rng(1).get_state())
        results.append([function(X).tolist() for _ in range(3)] + [xp.random.random(2).tolist()])
    assert results[0] == results[1]
    assert results[0][0][0] != results[0][1][0]


def branching(x):
    x += xp.random.random(3)
    return x * 2 if xp.sum(x) > 0 else x[1:]


def masking(x):
    x += xp.random.random(3)
    return xp.stack([x[0], *x[x > 0]])


def converting(x):
    x += xp.random.random(3)
    return x * float(x[0]) + xp.full(3, x[1]) + np.asarray(x).max()


@pytest.mark.parametrize("f", [branching, masking, converting])
def test_a_function_that_needs_a_value_runs_eagerly_and_warns_once(f):
    results = []
    with pytest.warns(UserWarning, match=f'"{__file__}", line {f.__code__.co_firstlineno + 2}') as caught:
        for function in (f, xp.compile(f)):
            xp.random.seed(0)
            results.append([(function(x).tolist(), x.tolist()) for x in (X + 5, X - 5, xp.flip(X + 0))])
    assert results[0] == results[1]
    assert len(caught) == 1
    with pytest.raises(TypeError, match="fullgraph"):
        xp.compile(f, fullgraph=True)(x := X.copy())
    assert x.tolist() == X.tolist()


def test_the_librarys_own_branches_and_checks_follow_the_values():
    f = xp.compile(xp.linalg.expm, fullgraph=True)
    for scale in (0.1, 30, 0.2, 30):
        close(f(x := xp.asarray([[0.0, 1], [-1, 0]]) * scale), xp.linalg.expm(x))
    runs, f = traces(f), xp.compile(lambda x, q: xp.quantile(x, q), fullgraph=True)
    assert runs < 8
    assert f(X, xp.asarray(0.5)) == 1
    with pytest.raises(ValueError):
        f(X, xp.asarray(1.5))
    with pytest.raises(IndexError):
        xp.compile(lambda x, i: x[i] + 1)(X, xp.asarray([7]))


@pytest.mark.filterwarnings("ignore:compiled .* two transforms")
def test_it_composes_with_the_transforms_in_either_order():
    def f(x):
        return xp.sum(xp.sin(x) * x.detach() * x[::-1])

    inner, batch = xp.compile(f), xp.stack([X, X * 2])
    for transform, x in (
        (xp.grad, X),
        (xp.jacrev, X),
        (xp.vmap, batch),
        (lambda f: xp.vmap(xp.grad(f)), batch),
        (xp.hessian, X),
    ):
        close(xp.compile(transform(f), fullgraph=True)(x), transform(f)(x))
        close(transform(inner)(x), transform(f)(x))
    before = traces(inner)
    xp.grad(inner)(X * 3)
    close(xp.vmap(inner)(batch + 1), xp.stack([f(x + 1) for x in batch]))
    assert traces(inner) == before


@pytest.mark.parametrize(
    "f",
    [
        lambda x, w: x.__iadd__(w)[1:],
        lambda x, w: w.__iadd__(x),
        lambda x, w: xp.random.random(3)[1:] + x[0],
        lambda x, w: w * 2,
    ],
)
@pytest.mark.filterwarnings("ignore:compiled .* from outside")
def test_it_writes_and_draws_under_vmap_as_the_function_does(f):
    results = []
    for function in (f, xp.compile(f)):
        xp.random.seed(0)
        mapped = xp.vmap(lambda x: (function(y := x * 1, w := xp.ones(3)), y, w))
        results.append([[y.tolist() for y in mapped(xp.stack([X, X * scale]))] for scale in (2, 3)])
    assert results[0] == results[1]


def test_a_captured_array_keeps_its_gradient():
    weight = X.copy()
    f = xp.compile(lambda x: xp.sum(x * weight))
    assert not f(X).requires_grad
    weight.requires_grad_()
    (f(X) + f(X * 2)).backward()
    assert weight.grad.tolist() == [3, -6, 9]
    close(xp.grad(lambda w: xp.compile(lambda x: xp.sum(x * w**2))(X))(X), 2 * X * X)


def small_network():
    xp.random.seed(0)
    body = nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.ReLU(inplace=True), nn.MaxPool1d(2), nn.Dropout(0.3)
    return nn.Sequential(*body, nn.Flatten(), nn.Linear(12, 3))


def test_a_compiled_module_trains_as_the_module_does():
    x, labels, states = xp.sin(xp.arange(80, dtype=xp.float32)).reshape(5, 2, 8), xp.arange(5) % 3, []
    for wrap in (lambda model: model, lambda model: xp.compile(model, fullgraph=True)):
        model = wrap(small_network())
        optimizer, outputs = xp.optim.SGD(model.parameters(), lr=0.1), []
        for step in range(6):
            model.train(step % 3 != 2)
            model.zero_grad()
            nn.functional.cross_entropy(model(x), labels).backward()
            optimizer.step()
            with xp.no_grad():
                outputs.append(model(x))
        states.append([*outputs, *model.state_dict().values()])
    for got, want in zip(*states, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("grad_mode", [False, True])
def test_a_module_that_changes_is_followed(grad_mode):
    model, x = nn.Sequential(nn.Linear(3, 2), nn.Tanh()), X.astype("float32")
    f = xp.compile(lambda x: model(x))
    changes = [
        lambda: model[0].bias.data.__iadd__(1),
        lambda: setattr(model[0], "weight", nn.Parameter(xp.ones((2, 3), dtype="float32"))),
        lambda: setattr(model[0].bias, "data", xp.full(2, -2.0, dtype="float32")),
        lambda: model.append(nn.Sigmoid()),
        lambda: model[1].register_forward_hook(lambda module, args, y: y * 2),
        lambda: model.requires_grad_(False),
        model.double,
    ]
    with xp.set_grad_enabled(grad_mode):
        for change in changes:
            f(x)
            change()
            close(y := f(x), model(x))
            assert (y.requires_grad, y.dtype) == (model(x).requires_grad, model(x).dtype)


def test_a_functional_training_step_compiles_whole():
    model, x = small_network().eval(), xp.ones((2, 2, 8), dtype=xp.float32)
    gradient = xp.grad(lambda params, x: xp.sum(nn.functional_call(model, params, (x,)) ** 2))
    f, params = xp.compile(gradient, fullgraph=True), {name: p.detach() for name, p in model.named_parameters()}
    for scale in (1, 2):
        for got, want in zip(f(params, x * scale).values(), gradient(params, x * scale).values(), strict=True):
            close(got, want)
    assert traces(f) == 1


def with_a_cache(state, x):
    if "total" not in state.cache:
        state.cache["total"] = xp.zeros(3)
    state.cache["total"] += x
    return state.cache["total"] * 1


def rebinding(state, x):
    state.weight = state.weight + x
    return state.weight


def through_a_reshape(state, x):
    xp.reshape(state.matrix[::-1], -1)[0] += 9
    return x * float(xp.sum(state.matrix))


def stopping_halfway(state, x):
    state.weight += x
    try:
        return x[state.weight.astype(int)]
    except IndexError:
        return -state.weight


class State:
    def __init__(self):
        self.cache, self.weight, self.matrix = {}, xp.zeros(3), xp.zeros((2, 2))[::-1]


@pytest.mark.filterwarnings("ignore:compiled .* runs eagerly")
@pytest.mark.parametrize(
    "f", [with_a_cache, rebinding, through_a_reshape, stopping_halfway, lambda state, x: types.SimpleNamespace(y=x * 2)]
)
def test_successive_calls_give_what_eager_ones_do(f):
    results = []
    for function in (f, xp.compile(f)):
        state = State()
        results.append([repr(function(state, xp.full(3, float(i)))) for i in (1, 1, 2, 3)] + [repr(vars(state))])
    assert results[0] == results[1]


def test_a_compiled_module_is_a_module():
    inner = nn.Sequential(nn.Linear(3, 3, dtype="float64"), nn.Dropout(1.0))
    model = nn.Sequential(xp.compile(inner))
    assert list(model.state_dict()) == ["0.0.weight", "0.0.bias"]
    assert not xp.any(model(X)) and xp.all(model.eval()(X)) and not inner.training
    close(copy.deepcopy(model)(X), inner(X))
    close(pickle.loads(pickle.dumps(model))(X), inner(X))


def test_a_result_that_is_not_used_sends_no_gradient():
    a, b = X.copy().requires_grad_(), xp.full((3, 3), xp.nan).requires_grad_()
    f = xp.compile(lambda x: (x * a, x @ b))
    first, second = f(x := X.copy().requires_grad_())
    xp.sum(first).backward()
    assert (x.grad.tolist(), a.grad.tolist(), b.grad) == (X.tolist(), X.tolist(), None)
    xp.sum(second).backward()
    sum(map(xp.sum, f(x))).backward()
    assert (a.grad.tolist(), b.grad[:, 0].tolist()) == ([2, -4, 6], [2, -4, 6])


def test_a_detached_result_is_an_array_of_its_own():
    weight = X.copy()
    f = xp.compile(lambda x: (x.detach(), x * weight.detach() + weight))
    f(x := X.copy())[0].requires_grad_()
    weight.requires_grad_()
    assert not x.requires_grad and f(x)[1].requires_grad


def test_a_call_keeps_nothing_alive():
    f, before = xp.compile(lambda x: xp.sum(x * 2)), xp.memory_stats()["live_bytes"]
    gc.disable()
    try:
        f(xp.ones(100_000))
        assert xp.memory_stats()["live_bytes"] < before + 10_000
    finally:
        gc.enable()


@xp.compile(fullgraph=True)
def doubled(x):
    return x * 2


def test_it_decorates_nests_pickles_and_serves_threads():
    class Scaler:
        factor = 3

        @xp.compile
        def apply(self, x):
            return doubled(x) * self.factor

    assert Scaler().apply(X).tolist() == [6, -12, 18]
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    results = {}
    threads = [threading.Thread(target=lambda i=i: results.update({i: doubled(xp.full(99_999, i))})) for i in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert all(xp.all(results[i] == 2 * i) for i in range(4))


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "chain", ["xp.tanh(x * y + 1) * xp.exp(-y) + x**2", "xp.diff(xp.sin(x * 2) + y) ** 2", "xp.sum(xp.cos(x) * y)"]
)
def test_a_fused_chain_allocates_its_output_and_little_more(chain, python):
    code = f"""
import arrayx as xp
x, y = xp.ones(10**7, dtype="float32"), xp.ones(10**7, dtype="float32")
before = xp.memory_stats()["live_bytes"]
result = xp.compile(lambda x, y: {chain})(x, y)
print(xp.memory_stats()["peak_bytes"] - before - result.nbytes)
"""
    assert int(python("-c", code)) <= 10**6


def test_a_graph_is_pure_and_can_be_walked_and_rewritten():
    def f(x, i):
        y = xp.zeros(3)
        y[i] = xp.sqrt(x[:1])
        x *= 2
        return y

    graph = xp.make_graph(f, x := X.copy(), xp.asarray([0]))
    assert x.tolist() == X.tolist()
    assert all(node.op.__name__ not in ("assign", "place", "update") for node in graph.nodes)
    assert all(
        operand in graph.inputs + graph.nodes[:i] for i, node in enumerate(graph.nodes) for operand in node.operands
    )
    assert (graph(x, xp.asarray([2])).tolist(), x.tolist()) == ([0, 0, 1], [2, -4, 6])
    changed = graph.rewrite(lambda node, args: args[0] ** 2 if node.name == "sqrt" else None)
    assert xp.compile(changed, fullgraph=True)(x, xp.asarray([1])).tolist() == [0, 4, 0]
    with pytest.raises(ValueError, match=r"float64\[3\]"):
        graph(x[:2], xp.asarray([2]))
    with pytest.raises(TypeError, match="line"):
        xp.make_graph(masking, x)


def test_an_argument_keeps_its_subclass():
    class Doubled(xp.Array):
        def total(self):
            return 2 * xp.sum(self)

    f = xp.compile(lambda x: x.total() if isinstance(x, Doubled) else xp.sum(x))
    assert [float(f(x)) for x in (X, X.as_subclass(Doubled), X)] == [2, 4, 2]


def test_a_module_that_is_reached_through_a_helper_is_followed():
    held = {"dropout": nn.Dropout(1.0), "linear": nn.Linear(3, 1, bias=False, dtype=xp.float64)}
    f = xp.compile(lambda x: held["linear"].forward(held["dropout"].forward(x)))
    assert f(X).tolist() == [0]
    held["dropout"].eval()
    close(f(X).detach(), held["linear"](X).detach())
    held["linear"].weight = nn.Parameter(xp.ones((1, 3)))
    assert f(X).tolist() == [2]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_graph_can_be_copied(duplicate):
    graph = xp.make_graph(lambda x: x * 2, X)
    other = duplicate(graph)
    graph.nodes.clear()
    assert other(X).tolist() == [2, -4, 6]
