"""Each call of `arrayx.numpy` against NumPy, against finite differences, and under each transform."""

import inspect
import re

import numpy as np
import pytest
from calling import REFUSALS
from effort import IS_FULL, examples, seeds
from numpy_calls import CALLS, drawn, outcome, quietly
from on_device import DEVICE, MARKS
from records import Record, assert_matches, leaves

import arrayx as xp
import arrayx.numpy as anp

each_call = pytest.mark.parametrize("call", CALLS)


def ours(values, device="cpu"):
    return {name: xp.asarray(x, device=device) if isinstance(x, np.ndarray) else x for name, x in values.items()}


def on_host(result):
    return [np.asarray(x.to_device("cpu")) if isinstance(x, xp.Array) else np.asarray(x) for x in leaves(result)]


def assert_same(got, want, what):
    """The narrowest float among the arguments and the results sets the tolerance."""
    got, want = on_host(got), on_host(want)
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in want], what
    eps = max((np.finfo(x.dtype).eps for x in want if x.dtype.kind in "fc"), default=0)
    for x, y in zip(got, want, strict=True):
        ulps = y.dtype.kind in "fc" and min(float(eps) * 2000, 0.01) / float(np.finfo(y.dtype).eps)
        assert_matches(x, y, Record("", None, ulps=ulps, normwise=True), what)


@each_call
def test_matches_numpy(call):
    compared = 0
    for seed in seeds(examples(12, thorough=40)):
        theirs, mine = drawn(call, seed), ours(drawn(call, seed))
        with quietly():
            try:
                want = outcome(call, np, theirs)
            except REFUSALS:
                with pytest.raises(REFUSALS):
                    outcome(call, anp, mine)
                continue
            got = outcome(call, anp, mine)
        assert not any(isinstance(x, np.ndarray | np.generic) for x in leaves(got))
        assert_same(got, want, drawn(call, seed))
        compared += 1
    assert compared or not IS_FULL


class Smooth:
    """A call as a function of its floating-point arrays, which it may write to."""

    def __init__(self, call, seed=0):
        self.call, self.values = call, ours(drawn(call, seed, smooth=True))
        self.inputs = {name: x for name, x in self.values.items() if isinstance(x, xp.Array) and x.dtype.kind in "fc"}

    def __call__(self, inputs):
        values = {name: x.copy() if isinstance(x, xp.Array) else x for name, x in (self.values | inputs).items()}
        return [y for y in leaves(outcome(self.call, anp, values)) if isinstance(y, xp.Array)]

    def loss(self, inputs):
        """Each finite element counts, with a weight of its own."""
        results = [y for y in self(inputs) if y.dtype.kind in "fc"]
        terms = [xp.where(xp.isfinite(y), y, 0).ravel() * xp.exp(1j * xp.arange(y.size)) for y in results]
        return sum(xp.sum(each.real) for each in terms)


def calls_without(pattern):
    return pytest.mark.parametrize(
        "call", [each for each in CALLS if Smooth(each).inputs and not re.search(pattern, each)]
    )


# These leave arrays, change one's shape in place, or round to a narrower dtype.
NOT_SMOOTH = r"from_dlpack|tobytes|tolist|\.item|o := |\(x, T"
# The values decide a shape or a Python result, which `vmap` cannot batch; or `compile` must know them.
BY_VALUES = r"nonzero\(|argwhere|trim_zeros|unique|roots|\"auto\"|_bin_edges|allclose|array_equ|piecewise|one > two"
NEEDS_VALUES = r"delete\([vu]|insert\(v, i|compress|extract|place\(|bincount|poly1d|frompyfunc|reduceat|\.at\("


@calls_without(NOT_SMOOTH)
def test_derivatives_match_finite_differences(call):
    for seed in seeds(examples(1, thorough=3)):
        case, rng = Smooth(call, seed), np.random.default_rng(seed)
        along = {name: xp.asarray(rng.normal(size=x.shape), dtype=x.dtype) for name, x in case.inputs.items()}
        with quietly():
            ahead, behind = ({name: x + h * along[name] for name, x in case.inputs.items()} for h in (1e-6, -1e-6))
            want = pytest.approx(float(case.loss(ahead) - case.loss(behind)) / 2e-6, rel=1e-4, abs=1e-5)
            assert float(xp.jvp(case.loss, [case.inputs], [along])[1]) == want
            slopes = xp.grad(case.loss)(case.inputs)
        assert sum(float(xp.sum(slopes[name].conj() * along[name]).real) for name in along) == want


@calls_without(f"{NOT_SMOOTH}|{BY_VALUES}")
def test_vmap_matches_a_loop(call):
    case = Smooth(call)
    members = [case.inputs, {name: x * 0.9 for name, x in case.inputs.items()}]
    with quietly():
        got = xp.vmap(case)({name: xp.stack([each[name] for each in members]) for name in case.inputs})
        for i, member in enumerate(members):
            assert_same([y[i] for y in got], case(member), call)


@calls_without(NOT_SMOOTH)
def test_compiles(call):
    case = Smooth(call)
    function = xp.compile(lambda inputs: case(inputs), fullgraph=not re.search(f"{BY_VALUES}|{NEEDS_VALUES}", call))
    for scale in (1, 0.9):
        inputs = {name: x * scale for name, x in case.inputs.items()}
        with quietly():
            assert_same(function(inputs), case(inputs), call)


@pytest.mark.parametrize("device", ["cpu:1", pytest.param(DEVICE, marks=MARKS)])
@calls_without(rf"{NOT_SMOOTH}|np\.arange")
def test_stays_on_its_device(call, device):
    with quietly():
        want = outcome(call, anp, ours(drawn(call, 0, smooth=True)))
        got = outcome(call, anp, ours(drawn(call, 0, smooth=True), device))
    assert all(x.device == device for x in leaves(got) if isinstance(x, xp.Array))
    assert_same(got, want, call)


# These are tested in the other files of this folder.
ELSEWHERE = (anp._types, anp._errstate, anp._text, anp._storing)


def test_every_function_has_a_call():
    text = " ".join(CALLS)
    for prefix, module in [("", anp), ("linalg.", anp.linalg), ("fft.", anp.fft)]:
        functions = {name: f for name in module.__all__ if callable(f := getattr(module, name))}
        called = {id(f) for name, f in functions.items() if re.search(rf"np\.{prefix}{name}\b", text)}
        missing = {name for name, f in functions.items() if id(f) not in called and not inspect.isclass(f)}
        assert missing.difference(*(each.__all__ for each in ELSEWHERE)) <= {
            "__array_namespace_info__",
            "asmatrix",
            "einsum_path",
        }


@pytest.mark.parametrize("path", ["", "linalg", "fft", "emath"])
def test_has_numpys_signatures(path):
    """Each of NumPy's parameters is there, in its place."""
    theirs, mine = (getattr(module, path) if path else module for module in (np, anp))
    for name in set(theirs.__all__) & set(mine.__all__):
        if not inspect.isfunction(getattr(mine, name)):
            continue
        try:
            want = inspect.signature(getattr(theirs, name)).parameters.values()
        except ValueError:
            continue
        got = inspect.signature(getattr(mine, name)).parameters
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in got.values()):
            continue
        for place, p in enumerate(want):
            assert p.kind not in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD) or p.name in got, (name, p.name)
            assert p.kind != p.POSITIONAL_OR_KEYWORD or list(got).index(p.name) == place, (name, p.name)


@each_call
def test_errstate_raises_only_where_numpys_does(call):
    for seed in seeds(examples(2)):
        with quietly():
            try:
                with np.errstate(all="raise"):
                    outcome(call, np, drawn(call, seed))
            except (*REFUSALS, FloatingPointError):
                continue
            with anp.errstate(all="raise", under="ignore"):
                outcome(call, anp, ours(drawn(call, seed)))
