"""The node cases that the onnx package ships."""

import warnings

import numpy as np
import onnx
import pytest
from effort import some
from onnx.backend.test.loader import load_model_tests

import arrayx as xp
import arrayx.onnx

pytestmark = pytest.mark.unsanitized

LACKING = (
    "DeformConv DequantizePacked ImageDecoder MelWeightMatrix RoiAlign TfIdfVectorizer ai.onnx.ml training Scan dilated"
)


def as_value(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def is_plain(value):
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.dtype.type.__module__ == "numpy"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        found = [
            (case, *[list(map(as_value, each)) for each in case.data_sets[0]]) for case in load_model_tests(kind="node")
        ]
    is_random = ("bernoulli", "training_dropout", "random")
    return [c for c in found if all(map(is_plain, c[1] + c[2])) and not any(word in c[0].name for word in is_random)]


def check(case, inputs, outputs, wrap):
    results = wrap(arrayx.onnx.load(case.model))(*map(xp.asarray, inputs))
    for y, want in zip(results if type(results) is tuple else [results], outputs, strict=True):
        got = np.asarray(y.detach())
        assert (got.shape, got.dtype) == (want.shape, want.dtype), case.name
        assert np.allclose(got, want, case.rtol, case.atol, equal_nan=True), case.name


@pytest.mark.filterwarnings("ignore:.*runs eagerly")
@pytest.mark.parametrize("wrap", [lambda f: f, xp.compile], ids=["eager", "compiled"])
def test_each_case_agrees_or_is_refused_by_name(cases, wrap):
    refusals = []
    for case in some(cases):
        try:
            check(*case, wrap)
        except ValueError as refusal:
            refusals.append(str(refusal))
    assert len(cases) == 1888 and len(refusals) <= 42
    assert [text for text in refusals if not any(name in text for name in LACKING.split())] == []
