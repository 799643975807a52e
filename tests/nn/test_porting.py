"""Idioms of models that were written for PyTorch."""

import copy
import pickle
import pickletools

import pytest
from against_torch import torch
from layer_cases import assert_close, describe

import arrayx as xp
from arrayx import nn


def sets_of_parameters(lib):
    model = lib.nn.Sequential(lib.nn.Linear(2, 2), lib.nn.LayerNorm(2))
    names = {p: name for name, p in model.named_parameters()}
    model.double()
    return sorted(names[p] for p in set(model.parameters()) - set(model[1].parameters()))


def shallow_copy_of_a_parameter(lib):
    p = lib.nn.Parameter(lib.ones(2))
    p.note = 1
    q = copy.copy(p)
    p.data[0] = 5
    return type(q) is type(p), q.note, q.requires_grad, q.tolist()


def plain_private_names(lib):
    class Model(lib.nn.Sequential):
        _find = _named = _own = _register = "mine"

    model = Model()
    model._names = ["cat", "dog"]
    model.head = lib.nn.Linear(1, 2)
    return model._names, list(model.state_dict()), describe(model.get_parameter("head.bias"))


def a_mixin_with_arguments(lib):
    class Configured:
        def __init__(self, config):
            self.config = config

    class Model(lib.nn.Module, Configured):
        def __init__(self):
            super().__init__()
            Configured.__init__(self, 3)

    return Model().config


def copy_of_a_wrapper(lib):
    class Wrapper(lib.nn.Module):
        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                return getattr(self.inner, name)

    model = Wrapper()
    model.inner = lib.nn.Linear(2, 3)
    return copy.deepcopy(model).out_features


def extra_state(lib):
    class Counted(lib.nn.Linear):
        count = 0

        def get_extra_state(self):
            return {"count": self.count}

        def set_extra_state(self, state):
            self.count = state["count"]

    first, second, plain = (lib.nn.Sequential(kind(1, 1)) for kind in (Counted, Counted, lib.nn.Linear))
    first[0].count = 7
    pairs = (second, first), (second, plain), (plain, first)
    keys = [tuple(target.load_state_dict(source.state_dict(), strict=False)) for target, source in pairs]
    return list(first.state_dict()), keys, second[0].count


def conversion_by_type(lib):
    model = lib.nn.BatchNorm1d(2)
    with pytest.raises(RuntimeError):
        model.type(lib.int32)
    return [describe(x) for x in model.type(lib.float64).state_dict().values()]


def clipping_a_used_iterator(lib):
    parameters = lib.nn.Linear(1, 1).parameters()
    list(parameters)
    with pytest.warns(UserWarning, match="parameters"):
        return lib.nn.utils.clip_grad_norm_(parameters, 1).item()


@pytest.mark.parametrize(
    "script",
    [
        sets_of_parameters, shallow_copy_of_a_parameter, plain_private_names, a_mixin_with_arguments,
        copy_of_a_wrapper, extra_state, conversion_by_type, clipping_a_used_iterator,
    ],
)  # fmt: skip
def test_an_idiom_works_as_in_pytorch(script):
    assert script(xp) == script(torch)


def test_members_are_assigned_through_properties_and_over_defaults():
    class Model(nn.Module):
        __slots__ = ("label",)
        head = None
        weight = property(lambda self: self.head.weight, lambda self, value: setattr(self.head, "weight", value))

    model = Model()
    model.head, model.label = nn.Linear(1, 1, bias=False), "slot"
    model.weight = nn.Parameter(xp.full((1, 1), 3.0))
    model = copy.deepcopy(model)
    assert ({name: p.item() for name, p in model.named_parameters()}, model.label) == ({"head.weight": 3}, "slot")


@pytest.mark.parametrize("target", [nn.Linear(1, 1), nn.utils.rnn.pack_sequence([xp.ones(1)])])
@pytest.mark.parametrize("first", [xp.float32, xp.ones(1)])
def test_to_refuses_two_dtypes(target, first):
    with pytest.raises(TypeError, match="already gives the dtype"):
        target.to(first, dtype=xp.float16)


@pytest.mark.parametrize("name", ["NAdam", "LBFGS"])
def test_an_optimiser_goes_on_from_pytorchs_state(name):
    def step(optimizer, w):
        def closure():
            optimizer.zero_grad()
            (loss := (w**4).sum()).backward()
            return loss

        optimizer.step(closure)

    other = torch.nn.Parameter(torch.asarray([1.0, 2.0], dtype=torch.float64))
    step(theirs := getattr(torch.optim, name)([other], 0.1), other)
    mine = nn.Parameter(xp.asarray(other.detach(), copy=True))
    (ours := getattr(xp.optim, name)([mine])).load_state_dict(theirs.state_dict())
    step(theirs, other)
    step(ours, mine)
    assert_close(mine, other, 1e-7)


def test_pickles_name_only_the_private_modules_that_are_kept():
    layer = nn.TransformerEncoderLayer(2, 1, 2, activation="gelu")
    saved = pickle.dumps((layer, xp.optim.Adam(layer.parameters())))
    texts = {text for _, text, _ in pickletools.genops(saved) if isinstance(text, str)}
    private = {text for text in texts if text.startswith("arrayx") and "._" in text}
    assert private == {"arrayx._pickling", "arrayx.nn._attention", "arrayx.nn._parameter", "arrayx.optim._states"}


def private_state_methods(lib, assign):
    class Renamed(lib.nn.Linear):
        _version = 2

        def _save_to_state_dict(self, destination, prefix, keep_vars):
            super()._save_to_state_dict(destination, prefix, keep_vars)
            destination[prefix + "half"] = destination.pop(prefix + "weight") / 2

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            state[prefix + "weight"] = state.pop(prefix + "half") * 2
            super()._load_from_state_dict(state, prefix, metadata, *rest)
            self.seen = metadata["version"], self.weight.item()

    first, second = (lib.nn.Sequential(lib.nn.Linear(1, 1), Renamed(1, 1)) for _ in range(2))
    lib.nn.init.constant_(first[1].weight, 3)
    state = first.state_dict()
    state["1.other"] = state["2.bias"] = state.pop("0.bias")
    keys = second.load_state_dict(state, strict=False, assign=assign)
    return list(state), keys.missing_keys, sorted(keys.unexpected_keys), second[1].seen


@pytest.mark.parametrize("assign", [False, True])
def test_private_methods_that_save_and_load_are_called(assign):
    assert private_state_methods(xp, assign) == private_state_methods(torch, assign)


def test_a_failed_load_through_a_private_method_changes_nothing():
    class Strict(nn.Linear):
        def _load_from_state_dict(self, *args):
            args[-1].append("refused")

    model = nn.Sequential(nn.Linear(1, 1), Strict(1, 1))
    before = [p.item() for p in model.parameters()]
    with pytest.raises(RuntimeError, match="refused"):
        model.load_state_dict({key: x + 1 for key, x in model.state_dict().items()})
    assert [p.item() for p in model.parameters()] == before


def test_a_child_that_extends_apply_is_converted_by_it():
    class Head(nn.Sequential):
        def _apply(self, fn):
            self.grid, self.calls = fn(self.grid), self.calls + 1
            return super()._apply(fn)

    inner = Head(nn.Linear(1, 1))
    model = nn.Sequential(nn.Sequential(outer := Head(inner)), nn.Linear(1, 1))
    for head in inner, outer:
        head.grid, head.calls = xp.ones(1), 0
    assert {x.dtype for x in (*model.half().parameters(), inner.grid, outer.grid)} == {xp.float16}
    assert (inner.calls, outer.calls) == (1, 1)


@pytest.mark.parametrize(
    ("base", "name", "caller"),
    [
        (nn.Module, "_call_impl", "__call__"),
        (nn.InstanceNorm2d, "_apply_instance_norm", "forward"),
        (xp.optim.Adam, "_init_group", "step"),
        (xp.optim.lr_scheduler.ReduceLROnPlateau, "_reduce_lr", "step"),
        (xp.data.DataLoader, "_get_iterator", "__iter__"),
    ],
)
def test_an_override_that_would_never_be_called_is_refused(base, name, caller):
    with pytest.raises(TypeError, match=f"{name}.*override {caller}"):
        type("Ported", (base,), {name: lambda self: None})
    type("Ported", (base,), {name: lambda self: None, caller: lambda self: None})


def tied_pair():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    model[1].weight = model[0].weight
    return model


@pytest.mark.parametrize("keys", [("0.weight", "1.weight"), ("1.weight",)])
def test_assigning_keeps_ties(keys):
    model = tied_pair().to("meta")
    model.load_state_dict({key: xp.full((1, 1), 3.0) for key in keys}, strict=False, assign=True)
    assert model[0].weight is model[1].weight and model[0].weight.item() == 3


def test_different_values_for_tied_weights_are_not_dropped():
    model, state = tied_pair(), {"0.weight": xp.zeros((1, 1)), "1.weight": xp.ones((1, 1))}
    with pytest.raises(RuntimeError, match="are tied"):
        model.load_state_dict(state)
    model.load_state_dict(state, assign=True)
    assert [p.item() for p in model.parameters()] == [0, 1]
