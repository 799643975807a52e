"""Whole programs, exported: loops, dynamic axes, names, files and refusals."""

import io

import numpy as np
import onnx
import pytest
from exported import assert_agree, exported, in_runtime

import arrayx as xp
from arrayx import nn
from arrayx.nn import functional as F
from arrayx.onnx._writing import exporting

pytestmark = pytest.mark.unsanitized


def normal(*shape):
    return xp.random.default_rng(sum(shape)).normal(size=shape).astype(xp.float32)


def check(f, example, *others, **options):
    """Compare with ONNX Runtime, and with the file as arrayx reopens it."""
    model = exported(f, example, **options)
    run, reopened = in_runtime(model), xp.onnx.load(onnx.load_from_string(model))
    for args in (example, *others):
        with xp.no_grad():
            want, again = f(*args), reopened(*args)
        assert_agree(run(*args), want, 10)
        assert_agree([np.asarray(y) for y in (again if type(again) is tuple else [again])], want, 10)
    return onnx.load_from_string(model)


def kinds(model):
    return [node.op_type for node in model.graph.node]


def test_a_scan_is_a_loop_of_any_length():
    def smoothed(xs):
        last, ys = xp.scan(lambda level, x: ((y := 0.9 * level + xp.tanh(x)), y * 2), xs[0] * 0, xs)
        return last, ys, xp.scan(lambda total, x: (total + x, total), last, ys, reverse=True)[1]

    model = check(smoothed, (normal(500, 3),), (normal(1, 3),), (normal(9, 3),), dynamic_axes={"xs": [0]})
    assert kinds(model).count("Loop") == 2
    assert len(model.graph.node) < 30


def test_values_decide_loops_and_branches():
    def collatz(n):
        def step(state):
            return xp.cond(state[0] % 2 == 0, lambda: state[0] // 2, lambda: 3 * state[0] + 1), state[1] + 1

        count = xp.while_loop(lambda state: state[0] > 1, step, (n, n * 0))[1]
        return (
            count,
            xp.switch(count, [lambda i=i: n * i for i in range(5)]),
            xp.fori_loop(0, n, lambda i, t: t + i, n * 0),
        )

    check(collatz, (xp.asarray(27),), *[(xp.asarray(n),) for n in (1, 2, 4, 8, 97)])


@pytest.mark.filterwarnings("ignore:the file holds for .x_0. of 3")
def test_writes_through_views():
    def f(x, i):
        y = x * 2
        y[1:, ::-2] += x[:-1, :2]
        y.T[0][x[:, 0] > 0] = 7
        y[i, 1] = -1
        for row in range(2):
            y[row] /= 3
        return y

    check(f, (normal(5, 3), xp.asarray([0, -1])), (normal(8, 3), xp.asarray([7, 2])), dynamic_axes={"x": [0]})


def test_a_gradient():
    layer = nn.Sequential(nn.Conv2d(2, 3, 3, padding=1), nn.GELU(), nn.MaxPool2d(2), nn.Flatten(), nn.LayerNorm(12))
    check(xp.grad(lambda x: xp.sum(xp.sin(layer(x)))), (normal(2, 2, 4, 4),))


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(11, 32), nn.Embedding(40, 32)
        self.layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True, activation="gelu")
        self.head = nn.Linear(32, 11, bias=False)
        self.head.weight = self.tokens.weight

    def forward(self, ids):
        batch, length = ids.shape
        x = self.tokens(ids) + self.places(xp.arange(length))
        x = self.layer(x, nn.Transformer.generate_square_subsequent_mask(length))
        self.latest = x.reshape(batch * length, -1)
        return {"logits": self.head(x), "mean": self.latest.sum(axis=0) / (batch * length) ** 0.5}


def ids(*shape):
    return (xp.random.default_rng(0).integers(0, 11, shape),)


def test_a_language_model_takes_any_batch_and_length():
    model = Language()
    options = {"dynamic_axes": {"ids": {0: "batch", 1: "length"}, "logits": {0: "batch"}}, "output_names": ["logits"]}
    exported(model, ids(1, 5), **options)
    assert all(module.training for module in model.modules())
    assert xp.all(xp.isfinite(model.latest))
    graph = check(model.eval(), ids(1, 5), ids(3, 1), ids(2, 40), **options).graph
    assert [d.dim_param or d.dim_value for d in graph.output[0].type.tensor_type.shape.dim] == ["batch", "length", 11]
    assert [each.name for each in (*graph.input, *graph.output)] == ["ids", "logits", "output_1"]
    assert (
        len(set(model.state_dict()) - {each.name for each in graph.initializer}) == 1
    )  # the tied weight is there once


@pytest.mark.parametrize("format", ["int8", "q8_0", "q4_0"])
def test_quantized_weights_stay_small(format):
    model = xp.quantization.quantize(plain := nn.Sequential(nn.Embedding(11, 256), nn.Linear(256, 64)), format)
    assert check(model, ids(3)).ByteSize() < 0.6 * len(exported(plain, ids(3)))


def test_images_of_any_size():
    stem = nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(3, 2, ceil_mode=False, padding=1)
    model = nn.Sequential(*stem, nn.Upsample(scale_factor=2), nn.ConvTranspose2d(4, 2, 2, 2), nn.AdaptiveAvgPool2d(1))
    others = [(normal(2, 3, h, w),) for h, w in ((9, 30), (31, 8), (4, 5))]
    model = check(model.eval(), (normal(1, 3, 16, 16),), *others, dynamic_axes={"input": [0, 2, 3]})
    assert {"Conv", "MaxPool", "ConvTranspose"} <= set(kinds(model))


TABLE = normal(333)
FORMULAS = [
    lambda x: x[: len(x) // 2],
    lambda x: x[-(len(x) // 3 + 1) :],
    lambda x: x[(len(x) + 6) // 7 - 1],
    lambda x: xp.concat([x, xp.zeros(-len(x) % 4 + 1, dtype=x.dtype)]),
    lambda x: xp.var(x, correction=1) + xp.linspace(0, 1, len(x), dtype=x.dtype),
    lambda x: xp.triu(xp.linalg.outer(x, x)).reshape(len(x) ** 2)[:: len(x) - 1],
    lambda x: x + TABLE[: len(x)],
    lambda x: (last := x[-300:]) / len(last),
    lambda x: (x + TABLE[: len(x)])[-256:],
    lambda x: x * (-len(x) % 64) + (len(x) + 127) // 128,
    lambda x: xp.roll(x, 1) + xp.sort(x) + xp.flip(xp.cumulative_sum(x)),
]


@pytest.mark.parametrize("f", FORMULAS)
def test_arithmetic_on_a_length_is_followed(f):
    check(f, (normal(10),), *[(normal(n),) for n in (2, 7, 29, 128, 333)], dynamic_axes={"x": {0: "n"}})


@pytest.mark.parametrize(
    "f", [lambda x: xp.roll(x, 7), lambda x: x[-5::-1], lambda x: xp.numpy.convolve(x, TABLE[:5], "valid")]
)
def test_a_length_too_short_for_the_graph_raises(f):
    with pytest.warns(UserWarning, match="'n' of [4-9] or more"):
        run = in_runtime(exported(f, normal(20), dynamic_axes={"x": {0: "n"}}))
    assert_agree(run(normal(9)), f(normal(9)))
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run(normal(3))


@pytest.mark.parametrize("f", [lambda x: x * 2 if len(x) > 1 else -x, lambda x: xp.squeeze(x[None]) + 1])
def test_other_ops_for_one_element_raise(f):
    with pytest.warns(UserWarning, match="'n' of 2 or more"):
        run = in_runtime(exported(f, normal(6), dynamic_axes={"x": {0: "n"}}))
    assert_agree(run(normal(2)), f(normal(2)))
    with pytest.raises(Exception, match="out of data bounds"):
        run(normal(1))


def test_a_single_element():
    check(lambda x: x * xp.linspace(0, 1, len(x), dtype=x.dtype), (normal(6),), (normal(1),), dynamic_axes={"x": [0]})


def test_integers_are_exact():
    check(lambda x: (xp.sum(x), xp.prod(x), xp.max(x), x @ x), (xp.asarray([2**53 + 1, 2**31 + 2, 2**62 + 1, 3]),))


def test_a_reopened_module_learns_only_its_parameters():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    reopened = xp.onnx.load(onnx.load_from_string(exported(model, normal(3, 2), output_names=["y"])))
    assert {name for name, _ in reopened.named_parameters()} == {name for name, _ in model.named_parameters()}
    graph = onnx.load_from_string(exported(reopened, normal(3, 2))).graph
    assert [each.name for each in (*graph.input, *graph.output)] == ["input", "y"]


def test_an_example_of_the_greatest_length():
    check(lambda x: x + TABLE[: len(x)], (normal(333),), (normal(5),), dynamic_axes={"x": [0]})


def test_a_function_that_takes_only_multiples():
    check(
        lambda x: x.reshape(-1, 16).sum(axis=1) * len(x),
        (normal(64),),
        (normal(16),),
        (normal(4800),),
        dynamic_axes={"x": [0]},
    )


def test_a_check_of_values_fails_in_the_runtime_too():
    run = in_runtime(exported(F.binary_cross_entropy, (p := xp.full(2, 0.5), p)))
    assert_agree(run(p / 2, p), F.binary_cross_entropy(p / 2, p))
    with pytest.raises(Exception, match="out of data bounds"):
        run(p + 1, p)


STATE = xp.zeros(3, dtype=xp.float32)
DYNAMIC = {"dynamic_axes": {"x": [0]}}


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        (lambda x: F.dropout(x), {}, "draws random numbers"),
        (lambda x: STATE.__iadd__(x), {}, "writes to an array that it keeps"),
        (lambda x: xp.fft.fft(x), {}, "complex numbers"),
        (lambda x: xp.special.gammaln(x), {}, "`gammaln`"),
        (lambda x: xp.pure_callback(np.sin, x, x), {}, "calls back"),
        (lambda x: None, {}, "returns no array"),
        (lambda x: x if len(x) < 2000 else -x, DYNAMIC, "leave that axis fixed"),
        (lambda x: (x + TABLE[: len(x)]) * (1 + (len(x) > 300)), DYNAMIC, "cannot be followed"),
        (lambda x: sum(x), DYNAMIC, "leave that axis fixed"),
        (lambda x: x * len(x).bit_length(), DYNAMIC, "cannot be followed"),
        (lambda x: x * min(len(x), 700), DYNAMIC, "cannot be followed"),
        (lambda x: x + STATE, DYNAMIC, "too few other lengths"),
        (lambda x: x, {"dynamic_axes": {"y": [0]}}, "include those in dynamic_axes"),
        (lambda x: x, {"dynamic_axes": {"x": [1]}}, "no axis 1"),
        (lambda x: x, {"input_names": ["a", "b"]}, "2 names were given for 1 input"),
        (lambda x: x, {"output_names": ["x"]}, "must differ"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_the_old_file(f, options, message, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(b"old")
    with pytest.raises(ValueError, match=message):
        xp.onnx.export(f, normal(3), path, **options)
    assert path.read_bytes() == b"old"
    assert not xp.any(STATE)


def test_a_python_branch_on_values_is_refused():
    with pytest.raises(TypeError, match=r"needs the value.*test_onnx_export"):
        exported(lambda x: x if x[0] > 0 else -x, normal(3))


def test_a_graph_and_a_compiled_function_export():
    def f(x):
        for _ in range(3):
            x = xp.tanh(x) * 2
        return x

    check(xp.make_graph(f, normal(3)), (normal(3),))
    check(xp.compile(f), (normal(3),))


def test_large_weights_go_to_a_second_file(tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "MOST_INLINE", 1000)
    model, x = nn.Sequential(nn.Linear(30, 30), nn.Linear(30, 30)).requires_grad_(False), normal(2, 30)
    xp.onnx.export(model, x, path := tmp_path / "large.onnx")
    assert path.stat().st_size < 2000 < (tmp_path / "large.onnx.data").stat().st_size
    assert_agree(in_runtime(str(path))(x), model(x))
    assert xp.allclose(xp.onnx.load(path)(x), model(x), atol=1e-6)
    with pytest.raises(ValueError, match="export it to a path"):
        xp.onnx.export(model, x, io.BytesIO())
