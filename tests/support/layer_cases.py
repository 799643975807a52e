"""The harness that compares a table of layers and functions with PyTorch's.

    CASES = [
        layer(lambda nn: nn.Linear(3, 4), (2, 3)),
        function(lambda F, x, w: F.linear(x, w), (2, 3), (4, 3)),
    ]

    @each(CASES)
    def test_matches_pytorch(case):
        check(case)

An input, by position or by keyword, is one of:

- a tuple of integers: normal values of that shape, which are differentiated;
- a NumPy array: those values; floats take the dtype under test and are differentiated;
- `Fixed(shape or array)`: the same, but not differentiated;
- a list: a tuple of such inputs;
- anything else, which is passed as it is.
"""

import copy
import functools
import inspect
import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from against_torch import torch

import arrayx
from arrayx import nn

TOLERANCES = {"float64": 1e-9, "float32": 1e-4}


@dataclass
class Fixed:
    values: Any


@dataclass
class Case:
    build: Any
    inputs: tuple
    keywords: dict
    is_layer: bool
    is_random: bool  # while training, so that only eval mode is compared
    slack: float  # multiplies the tolerances

    def __str__(self):
        names = [name for name in self.build.__code__.co_names if hasattr(nn if self.is_layer else nn.functional, name)]
        return f"{names[0] if names else self.build.__name__}-{self.build.__code__.co_firstlineno}"


def layer(build, *inputs, is_random=False, slack=1, **keywords):
    """`build(nn)` makes a module, which is called with the inputs."""
    return Case(build, inputs, keywords, True, is_random, slack)


def function(call, *inputs, slack=1, **keywords):
    """`call(nn.functional, *inputs)` gives the outputs."""
    return Case(call, inputs, keywords, False, False, slack)


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


def values_of(x):
    return np.asarray(x.detach()).copy()


def leaves(tree):
    if isinstance(tree, tuple | list):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def describe(x):
    return None if x is None else (tuple(x.shape), str(x.dtype).rpartition(".")[2])


def assert_close(ours, theirs, tolerance, what=""):
    """Compare nested arrays: their shapes, dtypes and values."""
    for i, (x, y) in enumerate(zip(leaves(ours), leaves(theirs), strict=True)):
        assert describe(x) == describe(y), f"{what} {i}"
        if x is not None:
            x, y = values_of(x), values_of(y)
            margin = tolerance * np.abs(y[np.isfinite(y)]).clip(max=100).max(initial=1)
            with np.errstate(invalid="ignore"):
                if not ((x == y) | (np.isfinite(y) & (np.abs(x * 1.0 - y) <= margin + tolerance * np.abs(y)))).all():
                    np.testing.assert_allclose(x, y, rtol=tolerance, atol=margin, err_msg=f"{what} {i}")


def assert_same_signature(ours, theirs):
    """Compare names, kinds and defaults, where PyTorch states them."""

    def listed(f):
        return [
            (p.name, p.kind, getattr(p.default, "__name__", p.default))
            for p in inspect.signature(f).parameters.values()
        ]

    try:
        expected = listed(theirs)
    except ValueError:  # a builtin
        return
    if not any(kind is inspect.Parameter.VAR_POSITIONAL for _, kind, _ in expected):
        assert listed(ours) == expected


def make_inputs(case, library, dtype, device="cpu"):
    """Return the arguments, the keywords, and the arrays among them that are differentiated."""
    rng, variables = np.random.default_rng(0), []

    def make(given, is_variable=True):
        if isinstance(given, Fixed):
            return make(given.values, False)
        if isinstance(given, list):
            return tuple(map(make, given))
        if isinstance(given, tuple):
            given = np.asarray(rng.standard_normal(given))
        if not isinstance(given, np.ndarray):
            return given
        is_float = given.dtype.kind == "f"
        x = library.asarray(given.astype(dtype if is_float else given.dtype), device=device)
        if is_float and is_variable:
            variables.append(x.requires_grad_())
        return x

    return [make(x) for x in case.inputs], {name: make(x) for name, x in case.keywords.items()}, variables


def _loss(outputs, library):
    """Weigh the elements unequally, since a plain sum hides the gradient of whatever normalises."""
    total = None
    for y in leaves(outputs):
        if y is not None and y.requires_grad:
            shape, dtype = describe(y)
            weights = np.cos(np.arange(np.prod(shape)) * 1.7 + 0.3).reshape(shape).astype(dtype)
            term = (y * library.asarray(weights, device=y.device)).sum()
            total = term if total is None else total + term
    return total


def run(case, module, library, dtype, device="cpu"):
    """Return the outputs, and the gradients of the inputs and parameters. Zeros stand for no gradient."""
    args, keywords, variables = make_inputs(case, library, dtype, device)
    if case.is_layer:
        module.zero_grad()
        outputs, variables = module(*args, **keywords), [*variables, *module.parameters()]
    else:
        outputs = case.build(library.nn.functional, *args, **keywords)
    if (loss := _loss(outputs, library)) is not None:
        loss.backward()
    return outputs, [library.zeros_like(x.detach()) if x.grad is None else x.grad for x in variables]


def twins(case, dtype):
    """Return our module and PyTorch's with the same state, moved off its initial values."""
    if not case.is_layer:
        return None, None
    torch.manual_seed(0)
    ours, theirs = case.build(nn).to(getattr(arrayx, dtype)), case.build(torch.nn).to(getattr(torch, dtype))
    with torch.no_grad():
        for parameter in theirs.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def check_interface(case):
    if not case.is_layer:
        for name in set(case.build.__code__.co_names) & set(nn.functional.__all__):
            assert_same_signature(getattr(nn.functional, name), getattr(torch.nn.functional, name))
        return
    ours, theirs = case.build(nn), case.build(torch.nn)
    assert_same_signature(type(ours), type(theirs))
    assert_same_signature(ours.forward, theirs.forward)
    for module in ours, copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)):
        assert repr(module) == repr(theirs)
        for listing in (lambda m: m.state_dict().items(), lambda m: m.named_parameters()):
            assert [(k, describe(x)) for k, x in listing(module)] == [(k, describe(x)) for k, x in listing(theirs)]


def assert_same_distribution(x, y, what=""):
    """Kolmogorov and Smirnov's test, at a level of about 1e-6, on two samples of one size."""
    x, y = np.sort(x, axis=None), np.sort(y, axis=None)
    both = np.concatenate([x, y])
    gap = np.abs(np.searchsorted(x, both, "right") - np.searchsorted(y, both, "right")).max(initial=0)
    assert gap <= 2.7 * np.sqrt(2 * x.size), what


def check_initial_values(case):
    arrayx.random.seed(0)
    torch.manual_seed(0)
    first = case.build(torch.nn).state_dict()
    builds = min(12, 1 + 500 // max(min((x.numel() for x in first.values()), default=501), 1))
    ours, theirs = ([case.build(library).state_dict() for _ in range(builds)] for library in (nn, torch.nn))
    for key in first:
        x, y = (np.stack([values_of(state[key]) for state in states]) for states in (ours, theirs))
        if (y == values_of(first[key])).all():
            np.testing.assert_array_equal(x, y, err_msg=key)
        else:
            assert_same_distribution(x, y, key)


def check_values(case):
    for dtype, tolerance in TOLERANCES.items():
        ours, theirs = twins(case, dtype)
        for training in (True, False) if case.is_layer and not case.is_random else (False,):
            if case.is_layer:
                ours.train(training), theirs.train(training)
            found, expected = run(case, ours, arrayx, dtype), run(case, theirs, torch, dtype)
            for what, x, y in zip(("output", "gradient"), found, expected, strict=True):
                assert_close(x, y, tolerance * case.slack, f"{dtype}, training={training}: {what}")


def check_trajectory(case, steps=20):
    states = []
    for module, library in zip(twins(case, "float64"), (arrayx, torch), strict=True):
        if not module.train(not case.is_random).state_dict():
            return
        args, keywords, _ = make_inputs(case, library, "float64")
        for _ in range(steps):
            module.zero_grad()
            if (loss := _loss(module(*args, **keywords), library)) is not None:
                loss.backward()
            with library.no_grad():
                for parameter in module.parameters():
                    if parameter.grad is not None:
                        parameter -= 0.003 * parameter.grad
        states.append(list(module.state_dict().values()))
    assert_close(*states, 1e-7 * case.slack, "state after training")


def check_devices(case):
    """Outputs and gradients have the same shapes and dtypes on every device, and stay there."""
    found = {}
    for device in ("cpu", "cpu:1", "meta"):
        with arrayx.default_device(device):
            module = case.build(nn) if case.is_layer else None
        arrays = [x for x in leaves(run(case, module, arrayx, "float32", device)) if x is not None]
        assert all(x.device == device for x in arrays)
        found[device] = list(map(describe, arrays))
    assert found["cpu"] == found["cpu:1"] == found["meta"]


def check(case):
    check_interface(case)
    check_values(case)
    check_devices(case)
    if case.is_layer:
        check_initial_values(case)
        check_trajectory(case)


def check_transforms(case):
    """`vmap`, `jvp` and second derivatives in the first input agree with plain calls and with finite differences."""
    (x, *others), keywords, _ = make_inputs(case, arrayx, "float64")
    call = case.build(nn).double().eval() if case.is_layer else functools.partial(case.build, nn.functional)

    def f(x):
        return leaves(call(x, *others, **keywords))[0]

    x = x.detach()
    assert_close(arrayx.vmap(f)(arrayx.stack([x, x / 2])), arrayx.stack([f(x), f(x / 2)]), 1e-12, "vmap")
    direction, step = arrayx.cos(x * 7), 1e-6
    for g in f, arrayx.grad(lambda x: arrayx.sum(arrayx.sin(f(x)))):
        expected = (g(x + step * direction) - g(x - step * direction)) / (2 * step)
        assert_close(arrayx.jvp(g, (x,), (direction,))[1], expected, 1e-5, "jvp")


def check_halves(case):
    """The outputs keep a half dtype, and are those of float32 on the same values, rounded."""
    for dtype, tolerance in (arrayx.float16, 2e-3), (arrayx.bfloat16, 2e-2):
        args, keywords, _ = make_inputs(case, arrayx, "float32")
        module, results = case.build(nn).eval() if case.is_layer else None, []
        for precision in dtype, arrayx.float32:
            args = [x.astype(precision) if isinstance(x, arrayx.Array) and x.dtype.kind == "f" else x for x in args]
            call = module.to(precision) if case.is_layer else functools.partial(case.build, nn.functional)
            results.append(leaves(call(*args, **keywords))[0])
        assert results[0].dtype == dtype
        assert_close(results[0].astype(arrayx.float32), results[1], tolerance * case.slack, str(dtype))
