"""`functional_call` runs a module on other arrays, for one call and one thread."""

import contextvars
import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import arrayx as xp
from arrayx import nn


def network():
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)).double()


@pytest.mark.parametrize("state_of", [nn.Module.state_dict, lambda model: dict(model.named_parameters())])
def test_gradients_of_each_sample_are_those_of_the_tape(state_of):
    xp.random.seed(0)
    model, x, y = network(), xp.random.normal(size=(5, 3)), xp.asarray([0, 1, 1, 0, 1])
    gradient = xp.grad(lambda state, x, y: nn.functional.cross_entropy(nn.functional_call(model, state, x), y))
    found = xp.vmap(gradient, in_axes=(None, 0, 0))(state_of(model), x, y)
    for i in range(5):
        model.zero_grad()
        nn.functional.cross_entropy(model(x[i]), y[i]).backward()
        assert all(xp.allclose(found[name][i], p.grad) for name, p in model.named_parameters())


def test_an_ensemble_runs_in_one_call():
    xp.random.seed(0)
    models, x = [network() for _ in range(3)], xp.random.normal(size=(5, 3))
    stacked = {key: xp.stack([model.state_dict()[key] for model in models]) for key in models[0].state_dict()}
    base = network().to("meta")
    found = xp.vmap(lambda state: nn.functional_call(base, state, (x,), strict=True))(stacked)
    assert xp.allclose(found, xp.stack([model(x) for model in models]))


def tied():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    model[1].weight = nn.init.ones_(model[0].weight)
    return model


def test_ties_hold_unless_declined():
    state, x = {"1.weight": xp.full((1, 1), 3.0)}, xp.ones(1)
    assert nn.functional_call(tied(), state, x, strict=True) == 9
    assert nn.functional_call(tied(), [state, {}], kwargs={"input": x}, tie_weights=False) == 3


def test_a_buffer_that_is_assigned_to_comes_back_in_the_state():
    model, state = nn.Module(), {"count": xp.asarray(5)}
    model.count = nn.Buffer(xp.asarray(0))
    model.forward = lambda: setattr(model, "count", model.count + 1)
    nn.functional_call(model, state)
    assert (state["count"], model.count) == (6, 0)


def test_a_slice_of_a_parameter_list_keeps_the_gradient():
    model = nn.ParameterList([xp.ones(()), xp.ones(())])
    model.forward = lambda: sum(model[1:]) * 2
    assert xp.grad(lambda x: nn.functional_call(model, {"1": x}))(1.0) == 2


ONE = xp.ones((1, 1))


@pytest.mark.parametrize(
    ("state", "strict", "kind", "words"),
    [
        ({"0.weight": xp.ones((2, 2)), "extra": ONE}, False, ValueError, r"\(2, 2\)"),
        ({"0.weight": ONE, "1.weight": ONE + 1}, False, ValueError, "tied"),
        ({"0.weight": 3}, False, TypeError, "must be an array"),
        ({"0": ONE}, False, TypeError, "Linear"),
        ({"2.weight": ONE}, False, AttributeError, "no module '2'"),
        ({"extra": ONE}, True, RuntimeError, "Missing.*'0.weight', '1.weight'.*Unexpected.*'extra'"),
        ([{"0.weight": ONE}] * 2, False, ValueError, "more than one"),
    ],
)
def test_the_module_is_restored_after_an_error(state, strict, kind, words):
    model = tied()
    weight = model[0].weight
    with pytest.raises(kind, match=words):
        nn.functional_call(model, state, xp.ones(1), strict=strict)
    assert model[0].weight is model[1].weight is weight and not hasattr(model, "extra")


class Waiting(nn.Module):
    """Reads its weight in every way, once `before` has run."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(xp.ones(()))

    def forward(self, before=lambda: None):
        before()
        ways = self.weight, *self.parameters(), self._parameters["weight"], self.state_dict()["weight"]
        return {x.item() for x in (*ways, copy.copy(self).weight, copy.deepcopy(self).weight)}


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_each_thread_sees_its_own_weights(order):
    model, entered, release = Waiting(), threading.Semaphore(0), [threading.Event(), threading.Event()]
    weight = model.weight

    def call(i):
        return nn.functional_call(
            model, {"weight": xp.full((), 10.0 + i)}, lambda: (entered.release(), release[i].wait(60))
        )

    with ThreadPoolExecutor(2) as pool:
        calls = [(pool.submit(call, i), entered.acquire(timeout=60))[0] for i in range(2)]
        seen = [model()]
        for i in order:
            release[i].set()
            seen += [calls[i].result(), model()]
    assert seen == [{1}, {10 + order[0]}, {1}, {10 + order[1]}, {1}]
    assert model.weight is weight and "weight" not in vars(Waiting)


def elsewhere(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.Context().run, function).result()


def test_a_weight_that_another_thread_assigns_meanwhile_stays():
    model, new = Waiting(), nn.Parameter(xp.full((), 5.0))
    state = {"weight": xp.zeros(())}
    assert nn.functional_call(model, state, lambda: elsewhere(lambda: setattr(model, "weight", new))) == {0}
    assert model.weight is new


def test_a_thread_sees_the_arrays_in_a_copy_of_the_context_until_the_call_ends():
    model, seen = Waiting(), []

    def before():
        seen.extend([context := contextvars.copy_context(), elsewhere(lambda: context.run(model))])

    nn.functional_call(model, {"weight": xp.zeros(())}, before)
    assert seen[1] == {0} and seen[0].run(model) == {1}


def test_calls_nest_and_unwind():
    model, other, seen = Waiting(), Waiting(), []

    def inner():
        seen.extend([nn.functional_call(model, {"weight": xp.full((), 3.0)}), nn.functional_call(model, {}), other()])
        with pytest.raises(ZeroDivisionError):
            nn.functional_call(model, {"weight": xp.full((), 4.0)}, lambda: 1 / 0)

    assert nn.functional_call(model, {"weight": xp.full((), 2.0)}, inner) == {2}
    assert seen == [{3}, {2}, {1}] and model() == {1}


def test_class_attributes_are_replaced_for_one_module_only():
    class Model(nn.Module):
        offset = None
        scale = property(lambda self: xp.ones(()))

        def forward(self):
            return [(module.offset, module.scale) for module in (self, Model())]

    state = {"offset": xp.zeros(()), "scale": xp.full((), 2.0)}
    assert nn.functional_call(Model(), state) == [(0, 2), (None, 1)]
    assert Model.offset is None and isinstance(Model.scale, property)


def test_compiled_code_follows_the_given_arrays():
    model, x = tied(), xp.ones(1)
    compiled = xp.compile(model)
    outside = xp.compile(lambda w: nn.functional_call(model, {"0.weight": w}, x), fullgraph=True)
    for value in (2.0, 3.0, 2.0):
        w = xp.full((1, 1), value)
        assert compiled(x) == 1 and outside(w) == nn.functional_call(compiled, {"0.weight": w}, x) == value**2
        assert xp.grad(lambda w: nn.functional_call(compiled, {"0.weight": w}, x).sum())(w) == 2 * value
    layer = xp.compile(model[0])
    assert (layer(x), nn.functional_call(layer, {"weight": w}, x), layer(x)) == (1, 2, 1)


@pytest.mark.parametrize("in_axes", [0, -1])
def test_mapped_running_statistics_reach_the_caller(in_axes):
    xp.random.seed(0)
    norms, x = [nn.BatchNorm1d(2) for _ in range(3)], xp.random.normal(size=(3, 4, 2))
    stacked = {key: xp.stack([value] * 3, axis=in_axes) for key, value in norms[0].state_dict().items()}

    def loss(state, x):
        return xp.grad(lambda x: nn.functional_call(norms[0], state, nn.functional_call(norms[0], state, x)).sum())(x)

    xp.vmap(loss, in_axes=(in_axes, 0))(stacked, x)
    for norm, batch in zip(norms, x, strict=True):
        norm(norm(batch))
    for key, value in stacked.items():
        assert xp.allclose(value, xp.stack([norm.state_dict()[key] for norm in norms], axis=in_axes))


def test_running_statistics_are_not_lost_in_a_differentiated_copy():
    norm, x = nn.BatchNorm1d(1), xp.asarray([[1.0], [3.0]])
    gradient = xp.grad(lambda state: nn.functional_call(norm, state, x).sum())
    with pytest.raises(RuntimeError, match="second dict"):
        gradient({"running_mean": xp.zeros(1)})
    norm.eval()
    assert gradient({"running_mean": xp.zeros(1)})["running_mean"].item() == pytest.approx(-2, 1e-4)
