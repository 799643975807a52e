"""Each optimiser follows PyTorch's, and resumes exactly."""

import copy
import inspect
import pickle

import pytest
from against_torch import torch
from optim_cases import assert_alike, closure_for, converted, parameters, through_file, train

import arrayx as xp

DECAYED = {"weight_decay": 0.1, "maximize": True, "lr": 0.003}
MOMENTS = {"betas": (0.7, 0.9), "eps": 1e-3, "lr": 0.05}
DECOUPLED = {"weight_decay": 0.1, "decoupled_weight_decay": True, **MOMENTS}
# The last of each has the largest state.
SETTINGS = {
    "SGD": [{}, {"momentum": 0.9, "nesterov": True, "lr": 0.02}, {"momentum": 0.5, "dampening": 0.3, **DECAYED}],
    "Adam": [{}, DECAYED, {"amsgrad": True, **DECOUPLED}],
    "AdamW": [{}, DECAYED, {"amsgrad": True, **MOMENTS}],
    "Adamax": [{}, DECAYED, MOMENTS],
    "NAdam": [{}, DECAYED, {"momentum_decay": 0.1, **DECOUPLED}],
    "RAdam": [{}, DECAYED, DECOUPLED],
    "RMSprop": [{}, {"centered": True, **DECAYED}, {"momentum": 0.5, "centered": True, "alpha": 0.8, "eps": 1e-3}],
    "Adagrad": [{}, DECAYED, {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "eps": 1e-3}],
    "Adadelta": [{}, DECAYED, {"rho": 0.5, "eps": 1e-3}],
    "LBFGS": [{"lr": 0.1, "max_iter": 1}, {"lr": 0.05, "max_iter": 3, "history_size": 4}],
}
ELEMENTWISE = [name for name in SETTINGS if name != "LBFGS"]


def build(library, name, settings=None, dtype="float64"):
    params = parameters(library, dtype)
    groups = params if name == "LBFGS" else [{"params": params[:2]}, {"params": params[2:], "lr": 0.004}]
    return getattr(library.optim, name)(groups, **SETTINGS[name][-1] if settings is None else settings), params


def trained(library, name, settings=None, dtype="float64", turns=20):
    optimizer, params = build(library, name, settings, dtype)
    train(optimizer, params, range(turns))
    return optimizer, params


@pytest.mark.parametrize(
    ("name", "settings", "dtype"),
    [(name, settings, "float64") for name in SETTINGS for settings in SETTINGS[name]]
    + [(name, None, dtype) for name in SETTINGS for dtype in ("float32", "complex128")],
)
def test_trajectories_match(name, settings, dtype):
    (ours, a), (theirs, b) = (trained(library, name, settings, dtype) for library in (xp, torch))
    tolerance = 1e-10 if dtype != "float32" else 5e-3 if name == "LBFGS" else 2e-5  # LBFGS magnifies rounding
    assert_alike(a, b, tolerance)
    assert repr(ours) == repr(theirs)
    mine, other = ours.state_dict(), theirs.state_dict()
    assert [list(g.items()) for g in mine["param_groups"]] == [list(g.items()) for g in other["param_groups"]]
    if name == "LBFGS":
        assert mine["state"][0].keys() == other["state"][0].keys()
    else:
        assert_alike(mine, other, tolerance)
        assert [list(state) for state in mine["state"].values()] == [list(state) for state in other["state"].values()]


@pytest.mark.parametrize("name", SETTINGS)
def test_signatures_match(name):
    ours, theirs = (inspect.signature(getattr(library.optim, name)).parameters.values() for library in (xp, torch))
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize(("source", "target"), [(torch, xp), (xp, torch)])
def test_states_move_between_the_libraries(name, source, target):
    first, a = trained(source, name, turns=4)
    second, b = build(target, name, {})
    with target.no_grad():
        for p, value in zip(b, converted(a, target), strict=True):
            p[...] = value
    second.load_state_dict(converted(first.state_dict(), target))
    train(first, a, range(4, 8))
    train(second, b, range(4, 8))
    assert_alike(b, a, 1e-7 if name == "NAdam" else 1e-11)  # PyTorch widens the mu_product that it loads


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_a_resumed_run_has_the_same_bits(name, dtype):
    optimizer, params = trained(xp, name, dtype=dtype, turns=4)
    values, state = through_file((params, optimizer.state_dict()))
    resumed, fresh = build(xp, name, {}, dtype)
    for p, value in zip(fresh, values, strict=True):
        p.detach()[...] = value
    resumed.load_state_dict(state)
    untouched = copy.deepcopy(state)
    runs = [(resumed, fresh), copy.deepcopy((optimizer, params)), pickle.loads(pickle.dumps((optimizer, params)))]
    train(optimizer, params, range(4, 8))
    for other, its_params in runs:
        train(other, its_params, range(4, 8))
        assert_alike(its_params, params)
    assert_alike(state, untouched)


@pytest.mark.parametrize("name", ELEMENTWISE)
@pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16])
def test_a_step_of_halves_is_rounded_once(name, dtype):
    results = []
    for kind in (dtype, xp.float32):
        p = xp.asarray([0.5, -0.25, 1.0], dtype=kind).requires_grad_()
        p.grad = xp.asarray([2.0, -0.5, 0.0], dtype=kind)
        optimizer = getattr(xp.optim, name)([p], lr=0.1)
        optimizer.step()
        assert all(x.dtype == xp.float32 for x in optimizer.state[p].values() if x.ndim)
        results.append(p.detach().astype(dtype).tolist())
    assert results[0] == results[1]


@pytest.mark.parametrize("name", ELEMENTWISE)
@pytest.mark.parametrize("device", ["cpu:1", "meta"])
def test_a_step_stays_on_the_device_and_only_reads_the_gradient(name, device):
    p = xp.ones((2, 3), device=device).T.requires_grad_()
    p.grad = xp.broadcast_to(xp.ones((), device=device), p.shape)  # which refuses writes
    optimizer = getattr(xp.optim, name)([p], **SETTINGS[name][-1])
    for _ in range(7):
        optimizer.step()
    assert {str(x.device) for x in optimizer.state[p].values() if x.ndim} == {device}


@pytest.mark.parametrize("name", SETTINGS)
def test_settings_may_be_arrays(name):
    settings = SETTINGS[name][-1] | {"lr": 0.03}
    arrays = {"lr": xp.asarray([0.03])}
    if "betas" in settings:
        arrays["betas"] = tuple(map(xp.asarray, settings["betas"]))
    assert_alike(*(trained(xp, name, given, "float32", turns=3)[1] for given in (settings | arrays, settings)))


def test_the_state_follows_a_converted_parameter():
    p = xp.nn.Parameter(xp.ones(2))
    optimizer = xp.optim.Adagrad([p], lr=0.5)
    p.data = xp.zeros(2, dtype=xp.float32, device="cpu:1")
    p.sum().backward()
    optimizer.step()
    total = optimizer.state[p]["sum"]
    assert (p.tolist(), total.dtype, total.device) == ([-0.5, -0.5], xp.float32, "cpu:1")


def valley(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def ripples(x):
    return (x**2 / (1 + x**2) + (x - 1) ** 2 / 50).sum()


def corner(x):
    return (abs(x - 0.1) ** 1.1).sum()


@pytest.mark.parametrize("function", [valley, ripples, corner])
@pytest.mark.parametrize(
    "settings",
    [{"max_iter": 6, "max_eval": 50}, {"lr": 1e-3, "max_iter": 3}, {"lr": 30, "max_iter": 4, "max_eval": 9}],
)
def test_the_line_search_probes_the_same_points(function, settings):
    def probed(library):
        x, points = library.asarray([-1.2, 1.0, 3.0], dtype=library.float64).requires_grad_(), []
        optimizer = library.optim.LBFGS([x], line_search_fn="strong_wolfe", **settings)

        def closure():
            points.append(x.tolist())
            optimizer.zero_grad()
            (loss := function(x)).backward()
            return loss

        return [optimizer.step(closure).item() for _ in range(2)], points, x

    assert_alike(probed(xp), probed(torch), 1e-6)


@pytest.mark.parametrize("settings", [{}, {"tolerance_grad": 0.1}, {"tolerance_change": 1e-3}, {"max_eval": 3}])
@pytest.mark.parametrize("search", [None, "strong_wolfe"])
def test_lbfgs_stops_at_the_same_time(settings, search):
    counts = []
    for library in (xp, torch):
        optimizer, params = build(library, "LBFGS", settings | {"line_search_fn": search})
        train(optimizer, params, [1, 1])
        counts.append([optimizer.state[params[0]][key] for key in ("n_iter", "func_evals")])
    assert counts[0] == counts[1]


def test_the_line_search_backs_away_from_nan():
    x = xp.asarray([3.0]).requires_grad_()
    optimizer = xp.optim.LBFGS([x], lr=50, line_search_fn="strong_wolfe", max_eval=100)

    def closure():
        optimizer.zero_grad()
        (loss := (x - xp.log(x)).sum()).backward()
        return loss

    optimizer.step(closure)
    assert x.item() == pytest.approx(1, abs=1e-4)


def test_a_failed_probe_puts_the_parameters_back():
    optimizer, params = build(xp, "LBFGS", {"line_search_fn": "strong_wolfe"})
    calls = [closure_for(optimizer, params)]
    with pytest.raises(IndexError):
        optimizer.step(lambda: calls.pop()())
    assert_alike(params, parameters(xp))


@pytest.mark.parametrize(
    ("name", "settings", "kind"),
    [(name, {"lr": -1.0}, ValueError) for name in SETTINGS]
    + [(name, {"weight_decay": -1.0}, ValueError) for name in ELEMENTWISE]
    + [(name, {"differentiable": True}, NotImplementedError) for name in ELEMENTWISE]
    + [
        ("SGD", {"nesterov": True}, ValueError),
        ("SGD", {"nesterov": True, "momentum": 0.9, "dampening": 0.1}, ValueError),
        ("SGD", {"lr": xp.ones(2)}, ValueError),
        ("SGD", {"lr": "0.1"}, TypeError),
        ("Adam", {"betas": (0.9, 1.0)}, ValueError),
        ("Adam", {"eps": float("nan")}, ValueError),
        ("Adam", {"fused": True, "foreach": True}, RuntimeError),
        ("Adadelta", {"rho": 1.5}, ValueError),
        ("LBFGS", {"history_size": 0}, ValueError),
    ],
)
def test_bad_settings_are_named(name, settings, kind):
    with pytest.raises(kind, match=next(iter(settings))):
        build(xp, name, settings)


def test_lbfgs_refuses_groups_and_unknown_searches():
    with pytest.raises(ValueError, match="one group"):
        xp.optim.LBFGS([{"params": p} for p in parameters(xp)])
    with pytest.raises(RuntimeError, match=r"step: .*armijo"):
        trained(xp, "LBFGS", {"line_search_fn": "armijo"})


@pytest.mark.parametrize("name", SETTINGS)
def test_a_tracked_setting_is_refused(name):
    tracked = xp.asarray(0.5).requires_grad_()
    for key, value in (SETTINGS[name][-1] | {"lr": 0.1}).items():
        if type(value) in (float, tuple):
            with pytest.raises(TypeError, match=f"{key} cannot be differentiated"):
                build(xp, name, {key: tracked if type(value) is float else (0.5, tracked)})
