"""Quantized models: their values, gradients, transforms and files."""

import copy
import io
import pickle
from pathlib import Path

import gguf
import numpy as np
import onnx
import pytest
from exported import exported
from on_device import DEVICE, MARKS
from records.inference import HALVES_AT, blocks, dequantize

import arrayx as xp
from arrayx import nn
from arrayx.quantization import QuantizedMatrix, fake_quantize, quantize

each = pytest.mark.parametrize
each_format = each("format", ["int8", "q8_0", "q4_0"])
ERRORS = {"int8": 0.03, "q8_0": 0.02, "q4_0": 0.25}  # of a small model's results, beside the largest
IDS = xp.asarray([[1, 4, 2, 9], [0, 3, 3, 7]])
DATA = Path(__file__).parents[1] / "data"


def normal(*shape):
    return xp.asarray(np.random.default_rng(shape).standard_normal(shape, np.float32))


def language_model(seed=0):
    xp.random.seed(seed)
    layer = nn.TransformerEncoderLayer(40, 4, 64, 0.0, batch_first=True)
    model = nn.Sequential(nn.Embedding(10, 40), layer, nn.Linear(40, 10, bias=False)).eval()
    model[2].weight = model[0].weight
    return model


def assert_near(got, want, share=1e-5):
    got, want = (np.asarray(x.detach().to_device("cpu").astype("float64")) for x in (got, want))
    np.testing.assert_allclose(got, want, rtol=0, atol=share * np.abs(want).max())


@each("format", ["q8_0", "q4_0"])
def test_the_bytes_are_those_of_gguf(format):
    x = normal(9, 96)
    x[0, :32], x[1, 0] = 0, 1000
    np.testing.assert_array_equal(
        quantize(x, format).blocks, gguf.quantize(np.asarray(x), gguf.GGMLQuantizationType[format.upper()])
    )


@each_format
def test_a_quantized_model_is_near_and_the_original_is_kept(format):
    model = language_model()
    before, small = model(IDS), quantize(model, format)
    assert_near(small(IDS), before, ERRORS[format])
    assert xp.numpy.array_equal(model(IDS), before)
    assert small[2].weight is small[0].weight
    assert all(p.ndim == 1 for p in small.parameters())


def test_skipped_weights_stay():
    small = quantize(language_model(), "q4_0", skip=["1.self_attn", "2.weight"])
    assert [name for name, m in small.named_modules() if isinstance(m, QuantizedMatrix)] == [
        "1.linear1.weight",
        "1.linear2.weight",
    ]


@each_format
def test_fake_quantization_computes_the_same_and_learns(format):
    fake = fake_quantize(language_model(), format)
    assert_near(fake(IDS), quantize(fake, format)(IDS), 1e-4)
    optimizer, losses = xp.optim.Adam(fake.parameters(), 0.02), []
    for _ in range(25):
        optimizer.zero_grad()
        losses.append(loss := nn.functional.cross_entropy(fake(IDS).reshape(-1, 10), (IDS.reshape(-1) + 1) % 10))
        loss.backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 10


@each_format
def test_gradients_reach_the_inputs_and_an_adapter(format):
    layer, x, adapter = quantize(nn.Linear(50, 7), format), normal(3, 50), normal(50, 50).requires_grad_()
    values = layer.weight.dequantize()
    xp.sum(layer(x @ adapter)).backward()
    assert_near(adapter.grad, x.T @ xp.ones((3, 7), dtype=x.dtype) @ values)
    assert_near(xp.jvp(layer, (x,), (x * 2,))[1], x * 2 @ values.T)
    assert_near(xp.vmap(layer)(x), layer(x))


@each_format
@each("dtype", ["float32", "bfloat16", "float64"])
def test_it_compiles_in_any_dtype(format, dtype):
    small = quantize(language_model(), format).to(getattr(xp, dtype))
    with xp.no_grad():
        compiled = xp.compile(small, fullgraph=True)
        for _ in range(3):
            assert compiled(IDS).dtype == dtype
            assert_near(compiled(IDS), small(IDS), 0.05 if dtype == "bfloat16" else 1e-2 if format == "int8" else 1e-5)
            small.load_state_dict(quantize(language_model(1), format).state_dict())


@each_format
@each("device", [pytest.param(DEVICE, marks=MARKS)])
def test_it_runs_on_an_accelerator(format, device):
    small = quantize(language_model(), format)
    assert_near(copy.deepcopy(small).to(device)(IDS.to_device(device)), small(IDS), 1e-2 if format == "int8" else 1e-4)
    assert xp.numpy.array_equal(
        quantize(normal(4, 64).to_device(device), format).blocks.to_device("cpu"),
        quantize(normal(4, 64), format).blocks,
    )


@each_format
@each("kind", ["safetensors", "pt", "pickle"])
def test_it_is_saved_and_loaded(format, kind):
    small = quantize(language_model(), format)
    if kind == "pickle":
        other = pickle.loads(pickle.dumps(small))
    else:
        xp.save(file := io.BytesIO(), small.state_dict(), format=kind)
        (other := quantize(language_model(1), format)).load_state_dict(xp.load(io.BytesIO(file.getvalue())))
    assert xp.numpy.array_equal(other(IDS), small(IDS))


def test_stored_weights_keep_their_meaning():
    state, values = xp.load(DATA / "quantized_v1.safetensors"), xp.linspace(-1, 1, 80, dtype=xp.float32).reshape(2, 40)
    for format, layer in pickle.loads((DATA / "quantized_v1.pickle").read_bytes()).items():
        assert xp.numpy.array_equal(layer.weight.blocks, state[format][f"weight.{format}"])
        assert_near(layer.weight.dequantize(), values, 0.07 if format == "q4_0" else 0.004)


@pytest.mark.unsanitized
@each_format
def test_a_model_from_onnx(format):
    model = language_model()
    loaded = xp.onnx.load(onnx.load_from_string(exported(model[1], x := normal(2, 4, 40))))
    small = quantize(loaded, format)
    assert any(isinstance(each, QuantizedMatrix) for each in small.modules())
    assert_near(xp.compile(small)(x), model[1](x), ERRORS[format])


@each(
    ("call", "error", "message"),
    [
        (lambda: quantize(nn.Linear(2, 2), "q3"), ValueError, "q8_0"),
        (lambda: quantize(nn.Linear(2, 2), "q4_k"), ValueError, "q8_0"),
        (lambda: quantize(nn.Linear(2, 2), "int8", skip="wieght"), ValueError, "weight"),
        (lambda: quantize(nn.Linear(2, 2), "int8", skip=[0]), TypeError, "path"),
        (lambda: quantize([1.0], "int8"), TypeError, "module or an array"),
        (lambda: quantize(xp.ones(32), "q8_0"), ValueError, "matrix"),
        (lambda: quantize(xp.full((1, 32), xp.nan), "q8_0"), ValueError, "finite|NaN"),
        (lambda: quantize(xp.full((1, 32), 1e30), "q4_0"), ValueError, "large|finite|float16"),
        (lambda: QuantizedMatrix(xp.zeros((2, 17), dtype=xp.uint8), "q4_0"), ValueError, "whole blocks"),
        (lambda: quantize(nn.Linear(40, 2), "q4_0")(normal(41)), ValueError, "41"),
        (lambda: xp.ops.assign(quantize(normal(2, 32), "q4_0"), 0), TypeError, "cannot be written"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def write_gguf(path, tensors):
    writer = gguf.GGUFWriter(path, "test")
    writer.add_token_list(["a", "bé"])
    for name, (x, kind) in tensors.items():
        writer.add_tensor(name, x, raw_dtype=kind and gguf.GGMLQuantizationType[kind.upper()])
    for step in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file, writer.close):
        step()
    return path


@each("how", ["path", "mapped", "stream"])
def test_gguf_loads_as_it_is_stored(tmp_path, how):
    stored = {format: (blocks(np.random.default_rng(0), format, 3, 2), format) for format in HALVES_AT}
    path = write_gguf(tmp_path / "a.gguf", stored | {"norm": (np.float16([1, 2]), None)})
    state = xp.load(io.BytesIO(path.read_bytes())) if how == "stream" else xp.load(path, mmap=how == "mapped")
    assert (state["norm"].tolist(), state["norm"].dtype) == ([1, 2], xp.float16)
    for format, (x, _) in stored.items():
        np.testing.assert_array_equal(state[format].blocks, x)
        assert_near(state[format].dequantize(), xp.asarray(dequantize(x, format)), 2e-7)


def test_gguf_is_read_from_the_current_position(tmp_path):
    (path := tmp_path / "joined").write_bytes(b"1234567" + (DATA / "weights.gguf").read_bytes())
    with path.open("rb") as file:
        file.seek(7)
        assert xp.load(file)["c"].tolist() == [1, 2]


def test_a_type_that_is_lacking_is_named(tmp_path):
    with pytest.raises(ValueError, match="Q2_K"):
        xp.load(write_gguf(tmp_path / "a.gguf", {"w": (np.zeros((1, 84), np.uint8), "q2_k")}))


def test_every_truncation_of_gguf_is_refused():
    content = (DATA / "weights.gguf").read_bytes()
    for length in range(len(content.rstrip(b"\0"))):
        with pytest.raises(ValueError, match="cannot read"):
            xp.load(io.BytesIO(content[:length]), format="gguf")


@each("assign", [False, True])
def test_a_module_takes_quantized_matrices(assign):
    model, matrix = nn.Sequential(nn.Embedding(10, 32), nn.Linear(32, 10, bias=False)), quantize(normal(10, 32), "q4_0")
    model[1].weight = model[0].weight
    with pytest.raises(RuntimeError, match="size mismatch"):
        model.load_state_dict({"0.weight": quantize(normal(9, 32), "q4_0")}, strict=False, assign=assign)
    model.load_state_dict({"0.weight": matrix}, strict=assign, assign=assign)
    assert model[1].weight is model[0].weight
    assert isinstance(model[0].weight, QuantizedMatrix) == assign
    copy.copy(model).half().float()
    assert matrix.dtype == xp.float32
    assert_near(model(IDS), matrix.dequantize()[IDS] @ matrix.dequantize().T, 2e-3)
    model.load_state_dict(dict.fromkeys(["0.weight", "1.weight"], other := quantize(normal(10, 32) + 1, "q4_0")))
    assert_near(model[0](IDS), other.dequantize()[IDS])


@each("make", [quantize, fake_quantize])
def test_a_quantized_layer_takes_any_matrix_of_its_shape(make):
    layer = make(nn.Linear(40, 40, bias=False), "q8_0")
    for given in (quantize(normal(40, 40), "q8_0").T, quantize(normal(40, 40) + 1, "q4_0")):
        layer.load_state_dict({"weight": given})
        assert_near(layer.weight.dequantize(), given.dequantize(), 0.01)
    with pytest.raises(RuntimeError, match="size mismatch"):
        layer.load_state_dict({"weight": quantize(normal(40, 64), "q8_0")})


@each("make", [quantize, fake_quantize])
def test_a_weight_serves_as_an_array(make):
    weight, x = make(nn.Linear(40, 5), "q8_0").weight, normal(3, 40)

    def uses(w):
        products = x @ w.transpose(1, 0), xp.einsum("ij,kj->ik", x, w)
        return *products, -w, abs(w) ** 2, w**2, w > 0, w == 0, w.sum(0), w.reshape(w.size), w.astype("float64")

    for f in (uses, xp.compile(uses, fullgraph=True)):
        for got, want in zip(f(weight), uses(weight.dequantize()), strict=True):
            assert_near(got, want)
    with pytest.raises(ValueError, match="read-only"):
        weight.detach().fill(0)


def test_a_weight_that_is_written_to_stays():
    model = nn.Sequential(nn.Embedding(10, 32, max_norm=1.0), nn.Linear(32, 10))
    model[1].weight = model[0].weight
    assert isinstance(quantize(model, "q8_0")[1].weight, nn.Parameter)
    model[1].weight = quantize(model[1].weight, "q8_0")
    assert "1.weight.q8_0" in model.state_dict()
