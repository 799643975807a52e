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
