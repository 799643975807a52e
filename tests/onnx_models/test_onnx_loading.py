"""Whole models: their calls, weights and files, and those that PyTorch exports."""

import copy
import io
import os
import pickle
import random
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from effort import examples
from fuzzing.files import _damaged

import arrayx as xp
import arrayx.onnx

pytestmark = pytest.mark.unsanitized


def parsed(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> {text}')


AFFINE = """g (float[n, 2] x, float[2] shift) => (float[n, 2] y, float[2] same)
    <float[2] "layer.weight" = {2, 3}, float two = {2}> {
    scaled = Mul(x, "layer.weight")  halved = Div(shift, two)  y = Add(scaled, halved)
    same = Identity("layer.weight") }"""


def test_inputs_are_taken_in_order_or_by_name_and_checked():
    model, x = arrayx.onnx.load(parsed(AFFINE)), xp.ones((1, 2), dtype=xp.float32)
    assert model(x, [2, 4])[0].tolist() == model(shift=[2, 4], x=np.ones((1, 2), "f4"))[0].tolist() == [[3, 5]]
    for args, named, kind, message in [
        ((x,), {}, TypeError, "takes 2 inputs, x, shift, not 1"),
        ((x,), {"shfit": 0}, TypeError, "'shfit' is unknown. Did you mean 'shift'"),
        ((x,), {"x": x}, TypeError, "given twice"),
        ((xp.ones((1, 2)), [1, 2]), {}, TypeError, "'x' must be float32, not float64"),
        ((x, [1]), {}, ValueError, r"'shift' must have shape \(2,\), not \(1,\)"),
    ]:
        with pytest.raises(kind, match=message):
            model(*args, **named)


@pytest.mark.parametrize("wrap", [lambda f: f, xp.compile], ids=["eager", "compiled"])
def test_weights_are_parameters_that_no_result_shares(wrap):
    model = arrayx.onnx.load(parsed(AFFINE))
    run, optimizer, given = wrap(model), xp.optim.SGD(model.parameters(), 1), xp.ones((2, 2), dtype=xp.float32)
    for _ in range(3):
        optimizer.zero_grad()
        xp.sum(run(given, given[0])[0]).backward()
        optimizer.step()
    with xp.no_grad():
        run(given, given[0])[1][...] = 0
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert {name: x.tolist() for name, x in each.state_dict().items()} == {"layer.weight": [-4, -3]}
        assert each(given, given[0])[0].tolist() == [[-3.5, -2.5]] * 2


def test_any_names_of_weights_are_kept_apart():
    names = ["a", "a.b", "train", "", ".", "forward.x", "a_"]
    stored = ", ".join(
        f'float[1] "w{name}" = {{{i}}}'.replace('"w', '"' if name else '"w') for i, name in enumerate(names)
    )
    terms = ", ".join(f'"{name or "w"}"' for name in names)
    model = arrayx.onnx.load(parsed(f"g () => (float[7] y) <{stored}> {{ y = Concat<axis=0>({terms}) }}")).train()
    assert model().tolist() == list(range(7)) and len(model.state_dict()) == 7


def test_all_that_is_lacking_is_named_at_once():
    text = "g (float[1] x) => (float[1] y) { a = own.Magic(x)  b = RoiAlign(a, a, a)  y = Relu<strange=1>(b) }"
    with pytest.raises(ValueError, match=r"lacks: own.Magic, RoiAlign, Relu of opset 21 \(.*'strange'"):
        arrayx.onnx.load(parsed(text))
    with pytest.raises(ValueError, match="the type INT4"):
        arrayx.onnx.load(parsed("g (float[1] x) => (int4[1] y) { y = Cast<to=22>(x) }"))


def test_a_models_own_function_and_a_failing_node():
    text = """g (float[n] x) => (float[n] y) { y = own.Twice(x) }
        <domain: "own", opset_import: ["": 21]> Twice (a) => (b) { three = Constant<value_floats=[1., 1., 1.]>()
        c = Mul(a, three)  b = Add(c, c) }"""
    model = arrayx.onnx.load(parsed(text))
    assert model([1, 2, 3]).tolist() == [2, 4, 6]
    with pytest.raises(ValueError, match="of type Mul"):
        model([1, 2])


@pytest.mark.parametrize("device", ["cpu", "cpu:1"])
def test_an_operator_with_only_a_body_runs_eagerly_after_a_trace(device):
    text = "g (float[n] x) => (float[n] y) <float two = {2}> { a = Shrink<bias=1.0>(x)  y = Mul(a, two) }"
    model, x = arrayx.onnx.load(parsed(text)), xp.asarray([3, 0.25], dtype=xp.float32, device=device)
    compiled = xp.compile(model, fullgraph=True)
    assert [(y.device, y.tolist()) for y in (compiled(x), model(x), compiled(x))] == [(device, [4, 0])] * 3


@pytest.fixture
def external(tmp_path):
    model = parsed(AFFINE)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([2, 3]), "layer.weight"))
    (folder := tmp_path / "model").mkdir()
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    return folder / "m.onnx"


def test_external_data_is_read_only_from_the_models_folder(external, tmp_path):
    assert arrayx.onnx.load(external).layer.weight.tolist() == [2, 3]
    proto, outside = onnx.load(external, load_external_data=False), tmp_path / "outside.data"
    with pytest.raises(ValueError, match="load the model by its path"):
        arrayx.onnx.load(proto)
    outside.write_bytes(bytes(8))
    (external.parent / "link.data").symlink_to(outside)
    (external.parent / "short.data").write_bytes(bytes(7))
    causes = dict.fromkeys(("../outside.data", str(outside), "link.data"), "outside the model's folder")
    for location, cause in (causes | {"none.data": "missing", "short.data": "needs 8 bytes"}).items():
        proto.graph.initializer[0].external_data[0].value = location
        external.write_bytes(proto.SerializeToString())
        with pytest.raises(ValueError, match=cause):
            arrayx.onnx.load(external)


def test_a_folder_of_links_as_in_the_hubs_cache_loads(external, tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    for name in os.listdir(external.parent):
        (snapshot / name).symlink_to(external.parent / name)
    assert arrayx.onnx.load(snapshot / "m.onnx").layer.weight.tolist() == [2, 3]


def test_a_damaged_file_loads_or_raises_value_error(tmp_path):
    path, refused = tmp_path / "m.onnx", 0
    for seed in range(examples(1500)):
        path.write_bytes(_damaged(parsed(AFFINE).SerializeToString(), random.Random(seed)))
        try:
            arrayx.onnx.load(path)
        except ValueError as refusal:
            refused += str(refusal).startswith(f"load: cannot read '{path}'") or -examples(1500)
    assert refused > 0


class Looping(torch.nn.Module):
    def forward(self, x):
        total = x[0]
        for i in range(x.size(0)):
            total = total * 0.5 + x[i] if bool(x[i].sum() > 0) else total - 1
        return total


class Mixed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        nn = torch.nn
        self.images = nn.Sequential(
            *(nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)),
            *(nn.ConvTranspose2d(4, 4, 3, 2), nn.Upsample(scale_factor=1.5, mode="bilinear"), nn.AdaptiveAvgPool2d(1)),
        )
        self.lstm, self.gru = nn.LSTM(4, 3, bidirectional=True), nn.GRU(6, 4)
        self.attention = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu")

    def forward(self, x):
        steps = self.images(x).flatten(1)[:, None]
        return self.attention(self.gru(self.lstm(steps)[0])[0]).log_softmax(-1)


@pytest.mark.parametrize("opset", [14, 20])
@pytest.mark.parametrize("kind", [Mixed, Looping])
def test_what_pytorch_exports_agrees_with_onnx_runtime(kind, opset):
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        module, file = torch.jit.script(kind()) if kind is Looping else kind().eval(), io.BytesIO()
        options = {"input_names": ["x"], "dynamic_axes": {"x": [2]}, "opset_version": opset, "dynamo": False}
        torch.onnx.export(module, (torch.ones(5, 3, 9, 8),), file, **options)
    model, session = (
        arrayx.onnx.load(onnx.load_from_string(file.getvalue())),
        onnxruntime.InferenceSession(file.getvalue()),
    )
    for run in [model, *[xp.compile(model, fullgraph=True)] * (kind is Mixed)]:
        for height in (9, 12):
            x = np.random.default_rng(height).normal(size=(5, 3, height, 8)).astype("f4")
            np.testing.assert_allclose(run(xp.asarray(x)).detach(), session.run(None, {"x": x})[0], 1e-4, 1e-5)
