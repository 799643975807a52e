"""Groups, state and hooks, as a subclass of `Optimizer` meets them."""

import copy
from collections import defaultdict

import pytest
from against_torch import torch
from optim_cases import assert_alike, parameters, through_file, train

import arrayx as xp
from arrayx.optim import LBFGS, SGD, Adamax, Optimizer, RMSprop


class Averaging(Optimizer):
    def __init__(self, params, lr=0.1):
        super().__init__(params, {"lr": lr})
        self.note = "kept"

    @xp.no_grad()
    def step(self, closure=None):
        self.state["calls"] = self.state.get("calls", 0) + 1
        for group in self.param_groups:
            for p in group["params"]:
                state = self.state[p]
                if not state:
                    state.update(step=xp.asarray(0.0), seen=xp.asarray(0), history=[p.detach().copy()])
                p -= group["lr"]


def test_a_subclass_saves_loads_and_copies():
    optimizer = Averaging([p := xp.ones(2).requires_grad_()])
    optimizer.step()
    loaded = Averaging([q := xp.ones(2, dtype=xp.float32, device="cpu:1")], lr=5)
    loaded.load_state_dict(through_file(optimizer.state_dict()))
    state = loaded.state[q]
    assert (loaded.state["calls"], loaded.param_groups[0]["lr"]) == (1, 0.1)
    assert [(x.dtype, x.device) for x in (state["step"], state["seen"], *state["history"])] == [
        (xp.float64, "cpu"), (xp.int64, "cpu:1"), (xp.float32, "cpu:1"),
    ]  # fmt: skip
    twin, r = copy.deepcopy((optimizer, p))
    assert (r in twin.state, p in twin.state, twin.note) == (True, False, "kept")


def test_the_state_finds_parameters_by_identity():
    optimizer = SGD([p := xp.ones(2), q := xp.ones(2)])
    state = optimizer.state
    assert state.get(p) is None and state.pop(p, 3) == 3 and state == {}
    state[p]["x"] = 1
    assert next(iter(state)) is p and q not in state and list(state.values()) == [{"x": 1}] and state == state.copy()
    del state[p]
    with pytest.raises(KeyError):
        del state[p]
    optimizer.state = defaultdict(dict)
    assert optimizer.state[q] == {}


def test_names_are_kept():
    ours, theirs = (lib.optim.SGD(zip("abcde", parameters(lib), strict=True)) for lib in (xp, torch))
    assert (repr(ours), repr(ours.state_dict())) == (repr(theirs), repr(theirs.state_dict()))
    ours.load_state_dict(SGD(parameters(xp)).state_dict())
    assert ours.param_groups[0]["param_names"] == list("abcde")


def test_an_added_group_takes_the_defaults():
    optimizer = xp.optim.Adagrad([xp.ones(1)], lr=0.5)
    optimizer.add_param_group({"params": (p := xp.ones(1)), "initial_accumulator_value": 3})
    p.grad = xp.ones(1)
    optimizer.step()
    assert p.item() == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("params", "kind", "message"),
    [
        (lambda p: p, TypeError, "in a list"),
        (lambda p: iter(()), ValueError, "no parameters"),
        (lambda p: [p, 1.0], TypeError, "not float"),
        (lambda p: [p * 2], ValueError, "not a leaf"),
        (lambda p: [p[:1]], ValueError, "not a leaf"),
        (lambda p: [{"params": p}, {"params": p}], ValueError, "one group"),
        (lambda p: [{"params": p}, p], TypeError, "must be a dict"),
        (lambda p: [{"lr": 1}], KeyError, "params"),
        (lambda p: [{"params": set()}], TypeError, "order"),
        (lambda p: [("a", p), xp.ones(1)], ValueError, "names"),
        (lambda p: [{"params": [("a", p)]}, {"params": xp.ones(1)}], ValueError, "names"),
        (lambda p: [p, p], UserWarning, "duplicate"),
    ],
)
def test_bad_parameters_are_refused(params, kind, message):
    with pytest.raises(kind, match=message):
        SGD(params(xp.ones(2).requires_grad_()))


@pytest.mark.parametrize("create_graph", [False, True])
def test_zero_grad(create_graph):
    params = [xp.ones(2).requires_grad_() for _ in range(3)]
    optimizer = SGD(params, lr=0.25)
    (params[0] ** 2 + params[1]).sum().backward(create_graph=create_graph)
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)
    assert [p.tolist() for p in params] == [[0.5, 0.5], [0.75, 0.75], [1, 1]]
    assert [(p.grad.tolist(), p.grad.requires_grad) for p in params[:2]] == [([0, 0], False)] * 2
    optimizer.zero_grad()
    assert all(p.grad is None for p in params)


def test_a_step_leaves_recorded_graphs_intact():
    p = xp.asarray(3.0).requires_grad_()
    later, p.grad = p * p, xp.asarray(1.0)
    SGD([p], lr=1).step()
    later.backward()
    assert (p.item(), p.grad.item()) == (2, 7)


def test_a_closure_records_even_under_no_grad():
    optimizer = SGD([p := xp.asarray(1.0).requires_grad_()], lr=1)
    with xp.no_grad():
        assert optimizer.step(lambda: (p * 3).backward() or "loss") == "loss"
    assert p.item() == -2


def test_step_hooks_run_once_and_can_be_removed():
    class Nested(SGD):
        def step(self, closure=None):
            return super().step(closure)

    optimizer, log = Nested([xp.ones(1)]), []
    before = optimizer.register_step_pre_hook(lambda o, args, kwargs: (args, {"closure": lambda: 7}))
    with optimizer.register_step_post_hook(lambda o, args, kwargs: log.append((o, *args, *kwargs))):
        assert optimizer.step() == 7
        assert copy.deepcopy(optimizer).step() is None
    before.remove()
    assert optimizer.step() is None
    assert log == [(optimizer, optimizer, "closure")]
    optimizer.register_step_pre_hook(lambda *_: 1)
    with pytest.raises(RuntimeError, match="pre-hook"):
        optimizer.step()


def test_state_dict_hooks():
    optimizer, log = SGD([xp.ones(1)]), []
    optimizer.register_state_dict_pre_hook(lambda o: log.append("second"))
    optimizer.register_state_dict_pre_hook(lambda o: log.append("first"), prepend=True)
    optimizer.register_state_dict_post_hook(lambda o, state: {"wrapped": state})
    optimizer.register_load_state_dict_pre_hook(lambda o, state: state["wrapped"])
    optimizer.register_load_state_dict_post_hook(lambda o: log.append("loaded"))
    optimizer.load_state_dict(optimizer.state_dict())
    assert log == ["first", "second", "loaded"]


def state_of(kind, order=range(5)):
    params = parameters(xp)
    optimizer = kind([params[i] for i in order], lr=0.3)
    train(optimizer, params, [1])
    return optimizer.state_dict()


@pytest.mark.parametrize(
    ("kind", "state", "error", "message"),
    [
        (Adamax, lambda: {"weight": 1}, KeyError, "lacks"),
        (Adamax, lambda: state_of(Adamax, [0, 1]), ValueError, r"\[2\].*\[5\]"),
        (Adamax, lambda: state_of(Adamax, [0, 2, 1, 3, 4]), ValueError, "shape"),
        (Adamax, lambda: state_of(RMSprop), ValueError, "betas"),
        (Adamax, lambda: state_of(xp.optim.NAdam), ValueError, "exp_inf"),
        (LBFGS, lambda: state_of(SGD), ValueError, "max_iter"),
        (SGD, lambda: state_of(SGD) | {"state": {0: {"momentum_buffer": [1.0, 2.0]}}}, TypeError, "list"),
    ],
)
def test_a_refused_state_changes_nothing(kind, state, error, message):
    optimizer = kind(params := parameters(xp))
    train(optimizer, params, [1])
    before = copy.deepcopy(optimizer.state_dict())
    with pytest.raises(error, match=message):
        optimizer.load_state_dict(state())
    assert_alike(optimizer.state_dict(), before)


def test_an_older_state_loads():
    optimizer = Adamax([p := xp.ones(1)])
    group = {"lr": 0.1, "betas": [0.9, 0.99], "eps": 0, "weight_decay": 0, "params": [140]}
    state = {"step": 3, "exp_avg": xp.ones(1), "exp_inf": xp.ones(1)}
    optimizer.load_state_dict({"state": {140: state}, "param_groups": [group]})
    p.grad = xp.ones(1)
    optimizer.step()
    assert optimizer.state[p]["step"].item() == 4
