"""Every op is exported with its meaning, or refused by name, and every layer is exported."""

import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest
from exported import arrays_of, assert_agree, exported, in_runtime
from layer_cases import Case, make_inputs
from records import RECORDS, Draw, leaves, map_arrays

import arrayx as xp
from arrayx import nn

pytestmark = pytest.mark.unsanitized

REFUSALS = "ONNX has no operator|complex numbers|a trace cannot record|draws random|no one dtype|returns no array"
# ONNX cannot see the sign of a NaN, and an empty array has any values.
UNCOMPARED = {"copysign", "signbit", "empty", "empty_like"}


@pytest.mark.parametrize("name", sorted(set(RECORDS) - UNCOMPARED))
def test_an_op_agrees_or_is_refused(name):
    record = RECORDS[name]
    for seed in range(8):
        call = record.draw(Draw(name, seed))
        given = [x for x in leaves([call.args, call.kwargs]) if isinstance(x, np.ndarray)]

        def f(*arrays, call=call):
            remaining = iter(arrays)
            args, kwargs = map_arrays(
                lambda x: next(remaining), [call.args, call.kwargs], lambda d: getattr(xp, d.name)
            )
            result = record.function(xp)(*args, **kwargs)
            return arrays_of(args[: record.writes] if record.writes else result)

        try:
            want = f(*[xp.asarray(x.copy()) for x in given])
        except (TypeError, ValueError, IndexError, OverflowError):  # a call that NumPy refuses too
            continue
        try:
            model = exported(f, tuple(xp.asarray(x.copy()) for x in given))
        except (ValueError, TypeError) as refusal:
            assert any(words in str(refusal) for words in REFUSALS.split("|")), refusal
        else:
            assert_agree(in_runtime(model)(*given), want)


def test_signs_of_zeros_and_infinities():
    x = xp.asarray([0.0, -0.0, xp.inf, -xp.inf, 2, -2])
    got = in_runtime(exported(lambda x: (xp.signbit(x), xp.copysign(3, x)), x))(x)
    assert_agree(got, (xp.signbit(x), xp.copysign(3, x)))


def layer_cases():
    """Return the cases by which the layers are compared with PyTorch's."""
    found = []
    for (
        name
    ) in "activations attention basic_layers losses normalization_layers recurrent spatial_layers transformer".split():  # noqa: SIM905
        spec = importlib.util.spec_from_file_location(
            f"cases_of_{name}", Path(__file__).parents[1] / "nn" / f"test_{name}.py"
        )
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        tables = [*vars(module).values(), *([module.cases("mean")] if name == "losses" else [])]
        found += [case for table in tables if isinstance(table, list) for case in table if isinstance(case, Case)]
    return list({id(case): case for case in found if case.is_layer}.values())


CASES = layer_cases()


def test_the_cases_have_every_layer():
    classes = {cls for name in nn.__all__ if isinstance(cls := getattr(nn, name), type) and issubclass(cls, nn.Module)}
    containers = {
        nn.Module,
        nn.ModuleList,
        nn.ModuleDict,
        nn.ParameterList,
        nn.ParameterDict,
        nn.RNNBase,
        nn.RNNCellBase,
    }
    assert not classes - containers - {type(module) for case in CASES for module in case.build(nn).modules()}


def prepared(case, dtype):
    xp.random.seed(0)
    module = case.build(nn).to(getattr(xp, dtype)).eval()
    for parameter in module.parameters():
        parameter += 0.1 * xp.random.normal(size=parameter.shape).astype(dtype)
    args, keywords, _ = make_inputs(case, xp, dtype)
    return lambda args, keywords: module(*args, **keywords), (args, keywords)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_layer_agrees(case, dtype):
    with xp.no_grad():
        f, args = prepared(case, dtype)
        model, given = exported(f, args), arrays_of(args)
        assert_agree(in_runtime(model)(*given), f(*args), 5 * case.slack)


# These choose their ops by the lengths of their other axes.
ONLY_IN_BATCHES = re.compile(r"proj_size|^AvgPool2d\(kernel_size=3|^AdaptiveAvgPool2d|=1.7")
ON_ONE_ARRAY = [
    case for case in CASES if len(case.inputs) == 1 and isinstance(case.inputs[0], tuple) and not case.keywords
]


@pytest.mark.filterwarnings("ignore:the file holds for .* of [234] or more")
@pytest.mark.parametrize("case", ON_ONE_ARRAY, ids=str)
def test_a_layer_agrees_at_other_lengths(case):
    """Each axis is dynamic if the layer takes another length for it."""
    with xp.no_grad():
        f, ((x,), _) = prepared(case, "float32")

        def resized(axes, extra):
            shape = [n + extra * (i in axes) for i, n in enumerate(x.shape)]
            return xp.random.normal(size=shape).astype(x.dtype)

        def is_taken(axis):
            try:
                f([resized([axis], 7)], {})
            except (ValueError, IndexError, RuntimeError, AssertionError, UserWarning):
                return False
            return True

        axes = list(filter(is_taken, range(x.ndim)))
        if ONLY_IN_BATCHES.search(repr(case.build(nn))):
            with pytest.raises(ValueError, match="leave that axis fixed"):
                exported(lambda x: f([x], {}), x, dynamic_axes={"x": axes})
            axes = [1 if "LSTM" in str(case) else 0]
        run = in_runtime(exported(lambda x: f([x], {}), x, dynamic_axes={"x": axes}))
        for other in (resized(axes, extra) for extra in (0, 7, 14)):
            assert_agree(run(np.array(other)), f([other], {}), 5 * case.slack)
