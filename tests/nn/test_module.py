"""`Module` and the containers. A script that takes a library must give the same result for ours and for PyTorch."""

import copy
import gc
import pickle
import weakref
from collections import OrderedDict

import numpy as np
import pytest
from against_torch import torch
from layer_cases import assert_close

import arrayx as xp
from arrayx import nn


def tied_model(lib):
    model = lib.nn.Module()
    model.register_buffer("steps", lib.asarray(3))
    model.register_buffer("cache", lib.ones(2, dtype=lib.float32), persistent=False)
    model.mean = lib.nn.Buffer(lib.ones(2, dtype=lib.float32))
    model.register_parameter("absent", None)
    model.scale = lib.nn.Parameter(lib.ones(2, dtype=lib.float32))
    model.first = lib.nn.Linear(2, 2)
    model.rest = lib.nn.Sequential(lib.nn.Linear(2, 2, bias=False), model.first)
    model.add_module("nothing", None)
    model.rest[0].weight = model.first.weight
    return model


def listings(model):
    options = [{}, {"remove_duplicate": False}, {"prefix": "p"}]
    methods = model.named_parameters, model.named_buffers, model.named_modules
    found = [method(**option) for method in methods for option in options]
    found += [model.named_children(), model.named_parameters(recurse=False), model.state_dict(prefix="x.").items()]
    return [[name for name, _ in pairs] for pairs in found]


@pytest.mark.parametrize(
    "change",
    [
        lambda lib, m: None,
        lambda lib, m: delattr(m, "scale"),
        lambda lib, m: delattr(m, "first"),
        lambda lib, m: delattr(m, "unknown"),
        lambda lib, m: setattr(m, "scale", None),
        lambda lib, m: setattr(m, "scale", lib.ones(2)),
        lambda lib, m: setattr(m, "scale", lib.nn.ReLU()),
        lambda lib, m: setattr(m, "absent", m.scale),
        lambda lib, m: setattr(m, "mean", lib.nn.Parameter(lib.ones(1))),
        lambda lib, m: setattr(m, "mean", 3),
        lambda lib, m: setattr(m, "mean", lib.nn.ReLU()),
        lambda lib, m: setattr(m, "cache", lib.ones(3)),
        lambda lib, m: setattr(m, "extra", lib.nn.Buffer(lib.ones(3), persistent=False)),
        lambda lib, m: setattr(m, "plain", lib.ones(3)),
        lambda lib, m: setattr(m, "first", 3),
        lambda lib, m: setattr(m, "first", m.scale),
        lambda lib, m: m.register_buffer("cache", m.mean),
        lambda lib, m: m.register_buffer("scale", m.mean),
        lambda lib, m: m.register_buffer("a.b", m.mean),
        lambda lib, m: m.register_parameter("", m.scale),
        lambda lib, m: m.register_parameter(3, m.scale),
        lambda lib, m: m.register_module("forward", m.first),
        lambda lib, m: m._modules.update(direct=m.first),
        lambda lib, m: m.get_parameter("rest.1.bias") is m.first.bias,
        lambda lib, m: m.get_parameter("mean"),
        lambda lib, m: m.get_buffer("cache") is m.cache,
        lambda lib, m: m.get_buffer("first.weight"),
        lambda lib, m: m.get_submodule("") is m,
        lambda lib, m: m.get_submodule("rest.2"),
        lambda lib, m: m.set_submodule("rest.0", lib.nn.ReLU(), strict=True),
        lambda lib, m: m.set_submodule("rest.new", lib.nn.ReLU()),
        lambda lib, m: m.set_submodule("rest.new", lib.nn.ReLU(), strict=True),
        lambda lib, m: m.set_submodule("scale", lib.nn.ReLU()),
        lambda lib, m: [each.training for each in m.eval().rest.train().modules()],
        lambda lib, m: m.train("yes"),
        lambda lib, m: [p.requires_grad for p in m.rest.requires_grad_(False).parameters()],
        lambda lib, m: (m.apply((seen := []).append), list(map(repr, seen)))[1],
        lambda lib, m: [x.requires_grad for keep in (False, True) for x in m.state_dict(keep_vars=keep).values()],
        lambda lib, m: m.to(lib.int64),
        lambda lib, m: m(1),
    ],
)
def test_members_behave_as_in_pytorch(change):
    assert outcome(change, xp, tied_model) == outcome(change, torch, tied_model)


def outcome(change, lib, build):
    model = build(lib)
    try:
        result = change(lib, model)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, NotImplementedError) as fault:
        result = type(fault)
    if isinstance(result, lib.nn.Module):
        result = type(result).__name__, listings(result)
    is_listed = not isinstance(model, lib.nn.ParameterList | lib.nn.ParameterDict)  # those name PyTorch's types
    return result, listings(model), repr(model) if is_listed else len(model)


def three(lib):
    return [lib.nn.ReLU(), lib.nn.ReLU(), lib.nn.Linear(1, 2)]


LIST_CHANGES = [
    lambda lib, m: m[1:],
    lambda lib, m: m[::-1],
    lambda lib, m: m[-1],
    lambda lib, m: m[3],
    lambda lib, m: m.__setitem__(-2, lib.nn.Tanh()),
    lambda lib, m: m.__delitem__(0),
    lambda lib, m: m.__delitem__(slice(0, 3, 2)),
    lambda lib, m: m.pop(1),
    lambda lib, m: m + m,
    lambda lib, m: [repr(each) for each in reversed(m)],
]
GROWTH = [
    lambda lib, m: m.append(lib.nn.Tanh()),
    lambda lib, m: m.append(3),
    lambda lib, m: m.extend(three(lib)),
    lambda lib, m: m.__iadd__(m[:2]),
    lambda lib, m: m.insert(1, lib.nn.Tanh()) and None,
    lambda lib, m: m.insert(3, lib.nn.Tanh()) and None,
]
DICT_CHANGES = [
    lambda lib, m: (list(m), list(m.keys()), [key for key, _ in m.items()], len(list(m.values())), "a" in m, "z" in m),
    lambda lib, m: m.pop("a") is None,
    lambda lib, m: m.clear(),
    lambda lib, m: m.__delitem__("z"),
    lambda lib, m: m.update({"z": m["a"], "c": m["b"]}),
    lambda lib, m: m.update([("z", m["a"]), ("b", m["a"])]),
    lambda lib, m: m.update([("z",)]),
    lambda lib, m: m.update(3),
]
CONTAINERS = [
    (
        lambda lib: lib.nn.Sequential(*three(lib)),
        [*LIST_CHANGES, *GROWTH, lambda lib, m: 2 * m, lambda lib, m: m.__imul__(2), lambda lib, m: m * 0],
    ),
    (lambda lib: lib.nn.Sequential(OrderedDict(zip("cba", three(lib), strict=True))), [*LIST_CHANGES, GROWTH[0]]),
    (lambda lib: lib.nn.ModuleList(three(lib)), LIST_CHANGES + GROWTH),
    (lambda lib: lib.nn.ModuleDict(dict(zip("bac", three(lib), strict=True))), DICT_CHANGES),
    (
        lambda lib: lib.nn.ParameterDict({"b": lib.ones(2), "a": lib.ones(1), "c": 3}),
        [
            *DICT_CHANGES,
            lambda lib, m: (m.popitem(), m.get("z", 5), list(reversed(m))),
            lambda lib, m: m.setdefault("z", lib.ones(1)).requires_grad,
            lambda lib, m: m | m.fromkeys("yx", lib.ones(1)),
            lambda lib, m: m.copy().pop("a") is m["a"],
        ],
    ),
    (
        lambda lib: lib.nn.ParameterList([lib.ones(2), "text", lib.ones(1)]),
        [
            *LIST_CHANGES[:2],
            lambda lib, m: m[3],
            lambda lib, m: (m[1], m[-1].requires_grad, list(m)[1]),
            lambda lib, m: m.__setitem__(1, lib.ones(1)),
            lambda lib, m: m.append(lib.ones(1)).__iadd__([m[0]]),
            lambda lib, m: m.extend(lib.ones(2)),
        ],
    ),
]


@pytest.mark.parametrize(("build", "change"), [(build, each) for build, changes in CONTAINERS for each in changes])
def test_containers_behave_as_in_pytorch(build, change):
    assert outcome(change, xp, build) == outcome(change, torch, build)


def test_a_bad_item_leaves_a_container_as_it_was():
    series, named = nn.ModuleList(), nn.ModuleDict()
    with pytest.raises(TypeError, match="int"):
        series.extend([nn.ReLU(), 3])
    with pytest.raises(TypeError, match="int"):
        named.update({"a": nn.ReLU(), "b": 3})
    assert len(series) == len(named) == 0
    for container in named, nn.ParameterDict():
        with pytest.raises(KeyError, match="already has an attribute 'keys'"):
            container["keys"] = None


def test_parameter_containers_list_their_arrays():
    assert repr(nn.ParameterList([xp.ones((2, 3))])) == (
        "ParameterList(  (0): Parameter containing: [float64 of size 2x3])"
    )


def test_assigning_before_init_names_the_fix():
    with pytest.raises(AttributeError, match=r"super\(\).__init__"):
        object.__new__(nn.Module).child = nn.ReLU()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_keeps_ties_and_shares_nothing(duplicate):
    model = tied_model(xp)
    twin = duplicate(model)
    assert listings(twin) == listings(model) and twin.first.weight is twin.rest[0].weight
    nn.init.zeros_(twin.scale), nn.init.zeros_(twin.mean)
    assert model.scale.tolist() == model.mean.tolist() == [1, 1]


def test_classes_pickle_under_their_public_names():
    assert {each.__module__ for each in map(vars(nn).get, nn.__all__) if isinstance(each, type)} == {"arrayx.nn"}


def test_a_module_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        reference = weakref.ref(tied_model(xp).first.weight)
        assert reference() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("convert", "dtype", "device"),
    [
        (lambda m: m.double(), "float64", "cpu"),
        (lambda m: m.half(), "float16", "cpu"),
        (lambda m: m.to("float16"), "float16", "cpu"),
        (lambda m: m.bfloat16(), "bfloat16", "cpu"),
        (lambda m: m.to("cpu:1").double().float().cpu(), "float32", "cpu"),
        (lambda m: m.to("cpu:1", xp.float64), "float64", "cpu:1"),
        (lambda m: m.to(xp.ones(1, device="meta")), "float64", "meta"),
        (lambda m: m.to(device="meta").to_empty(device="cpu:1"), "float32", "cpu:1"),
    ],
)
def test_conversion_keeps_identity_ties_and_gradients(convert, dtype, device):
    model = tied_model(xp)
    weight, model.first.shared = model.first.weight, model.mean
    model.rest(xp.ones(2, dtype=xp.float32)).sum().backward()
    assert convert(model) is model and model.first.weight is model.rest[0].weight is weight
    assert model.first.shared is model.mean and (model.steps.dtype, model.steps.device) == (xp.int64, device)
    for x in weight, weight.grad, model.cache, model.mean:
        assert (str(x.dtype), x.device) == (dtype, device)
    model.zero_grad()
    model.rest(model.cache).sum().backward()
    assert weight.grad is not None


def test_a_failed_conversion_changes_nothing():
    model = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1, device="meta"))
    with pytest.raises(ValueError, match="meta"):
        model.to("cpu:1")
    assert model[0].weight.device == "cpu"


def test_zero_grad_can_keep_the_arrays():
    model = nn.Linear(1, 1)
    model(xp.ones(1)).backward()
    gradient = model.bias.grad
    model.zero_grad(set_to_none=False)
    assert model.bias.grad is gradient and gradient.tolist() == [0]


@pytest.mark.parametrize("convert", [lambda x: x, lambda x: x.detach().numpy(), lambda x: x.tolist()])
def test_state_loads_from_any_library_and_is_cast(convert):
    model, theirs = tied_model(xp), tied_model(torch).double()
    weight = model.first.weight
    result = model.load_state_dict({key: convert(x) for key, x in theirs.state_dict(keep_vars=True).items()})
    assert result == ([], []) and repr(result) == "<All keys matched successfully>" and model.first.weight is weight
    assert_close(list(model.state_dict().values()), list(theirs.float().state_dict().values()), 0)


def test_state_survives_a_file(tmp_path):
    first, second = tied_model(xp), tied_model(xp)
    xp.save(tmp_path / "model.safetensors", first.state_dict())
    second.load_state_dict(xp.load(tmp_path / "model.safetensors"))
    assert xp.all(first.first.weight == second.first.weight)


def test_loading_names_every_fault_and_writes_nothing():
    model = tied_model(xp)
    state = model.state_dict() | {"scale": np.zeros(2), "cache": 1, "first.bias": np.zeros(3), "mean": "text"}
    del state["steps"]
    with pytest.raises(RuntimeError, match=r"(?s)Missing.*'steps'.*Unexpected.*'cache'.*'mean'.*'first.bias'.*\(3,\)"):
        model.load_state_dict(state)
    with pytest.raises(RuntimeError, match="size mismatch"):
        model.load_state_dict(state, strict=False)
    assert model.scale.tolist() == [1, 1]
    del state["first.bias"], state["mean"]
    assert model.load_state_dict(state, strict=False) == (["steps", "mean", "first.bias"], ["cache"])
    assert model.scale.tolist() == [0, 0]


def test_assign_takes_the_arrays_themselves():
    model, state = nn.Linear(2, 1, device="meta"), {"weight": xp.ones((1, 2)), "bias": np.zeros(1)}
    with pytest.warns(UserWarning, match="assign=True"):
        model.load_state_dict(state)
    model.bias.requires_grad_(False)
    model.load_state_dict(state, assign=True)
    state["weight"] *= 2
    assert model(xp.ones(2)).tolist() == [4] and [p.requires_grad for p in model.parameters()] == [True, False]


def hook_script(lib):
    log, model = [], lib.nn.Flatten(0)
    model.forward = lambda x, plus=0: 1 / x + plus
    handles = [
        model.register_forward_pre_hook(lambda m, args: log.append(args)),
        model.register_forward_pre_hook(lambda m, args: args[0] * 2, prepend=True),
        model.register_forward_pre_hook(lambda m, args, kwargs: (args, {"plus": 10}), with_kwargs=True),
        model.register_forward_hook(lambda m, args, y: y * 3),
        model.register_forward_hook(lambda m, *rest: log.append(rest), prepend=True, with_kwargs=True),
        model.register_forward_hook(lambda m, args, y: log.append(("always", y)), always_call=True),
    ]
    with pytest.raises(ZeroDivisionError):
        model(0)
    with model.register_forward_hook(lambda m, args, y: 1 / 0), pytest.raises(ZeroDivisionError):
        model(1)
    for handle in handles:
        log.append(model(4, plus=1))
        handle.remove()
    return [*log, model(4)]


def test_hooks_run_as_in_pytorch():
    assert hook_script(xp) == hook_script(torch)
