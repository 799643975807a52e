"""Products, convolutions and attention with half and quantized weights, at the sizes that choose each kernel."""

import numpy as np
import pytest
from records.inference import FORMATS, blocks, dequantize, integer_linear, linear

import arrayx as xp
from arrayx import nn, ops
from arrayx.nn import functional as F

each = pytest.mark.parametrize
HALVES = {"float16": 2.0**-10, "bfloat16": 2.0**-7}  # each one's unit


def normal(*shape, dtype="float32"):
    return xp.asarray(np.random.default_rng(shape).standard_normal(shape)).astype(dtype)


def doubles(x):
    return np.asarray(x.detach().astype("float64"))


def assert_near(got, want, unit):
    np.testing.assert_allclose(doubles(got), want, rtol=0, atol=unit * np.abs(want).max())


@each("tokens", [1, 2, 4, 5, 23, 24, 70])
@each("format", FORMATS)
def test_a_quantized_product(format, tokens):
    """Some kernels take the tokens as 16-bit integers."""
    weight = blocks(np.random.default_rng(0), format, 131, 11)
    x, bias = normal(tokens, dequantize(weight, format).shape[1]), normal(131)
    unit = 3e-4 if (tokens >= 24 and format != "int8") or (tokens <= 4 and format in ("q8_0", "q4_0")) else 2e-6
    want = linear(np.asarray(x), weight, np.asarray(bias), format)
    assert_near(ops.quantized_linear(x, xp.asarray(weight), bias, format), want, unit)
    assert_near(ops.finished_linear(x, xp.asarray(weight), bias, format, "relu", ()), np.maximum(want, 0), 2 * unit)


@each("tokens", [3, 40])
@each("format", FORMATS)
@each("odd", [np.nan, np.inf, 1e30, 1e-30])
def test_an_odd_token_leaves_the_others_alone(format, tokens, odd):
    weight = xp.asarray(blocks(np.random.default_rng(0), format, 20, 2))
    x = normal(tokens, ops.dequantize(weight, format).shape[1])
    plain = doubles(ops.quantized_linear(x, weight, 0, format))
    x[1] *= odd
    y = ops.quantized_linear(x, weight, 0, format)
    assert_near(y[::2], plain[::2], 3e-4)
    if np.isfinite(odd):
        assert_near(y[1] / odd, plain[1], 1e-2)
    else:
        assert not xp.any(xp.isfinite(y[1]))


@each("tokens", [1, 7, 64])
def test_the_extremes_of_bytes_do_not_saturate(tokens):
    x, weight = np.full((tokens, 1000), 255, np.uint8), np.resize(np.int8([-128, -128, 127]), (40, 1000))
    np.testing.assert_array_equal(
        ops.integer_linear(xp.asarray(x), xp.asarray(weight), 0, 0), integer_linear(x, weight, 0, 0)
    )


@each("dtype", HALVES)
@each("tokens", [1, 3, 9, 100])
@each(("outputs", "inputs"), [(1, 700), (130, 33), (257, 515)])
def test_a_half_product_is_rounded_once(dtype, tokens, outputs, inputs):
    x, weight = normal(tokens, inputs, dtype=dtype), normal(outputs, inputs, dtype=dtype)
    want = doubles(x) @ doubles(weight).T
    columns = xp.asarray(weight.T, copy=True).reshape(-1).reshape(inputs, outputs)
    for got in (F.linear(x, weight), x @ columns, (weight @ x.T).T, ops.finished_linear(x, weight, 0, "", "", ())):
        assert got.dtype == dtype
        np.testing.assert_allclose(doubles(got), want, rtol=HALVES[dtype] / 2, atol=1e-4)


@each("tokens", [1, 64])
def test_subnormal_bfloat16_counts(tokens):
    x, weight = xp.full((tokens, 256), 2.0**100, dtype="bfloat16"), xp.full((64, 256), 2.0**-130, dtype="bfloat16")
    assert xp.all(F.linear(x, weight) == 2.0**-22)
    assert xp.all(F.linear(weight, x) == 2.0**-22)


@each("dtype", HALVES)
@each("queries", [1, 37])
def test_half_attention(dtype, queries):
    q, k, v = (
        normal(2, 6, queries, 24, dtype=dtype),
        normal(2, 2, 150, 24, dtype=dtype),
        normal(2, 2, 150, 40, dtype=dtype),
    )
    want = F.scaled_dot_product_attention(*[x.astype("float64") for x in (q, k, v)], enable_gqa=True)
    assert_near(F.scaled_dot_product_attention(q, k, v, enable_gqa=True), doubles(want), HALVES[dtype])


@each("dtype", HALVES)
def test_a_half_convolution(dtype):
    x, weight = normal(2, 20, 9, 11, dtype=dtype), normal(24, 20, 3, 3, dtype=dtype)
    want = F.conv2d(x.astype("float64"), weight.astype("float64"), padding=1)
    assert_near(F.conv2d(x, weight, padding=1), doubles(want), HALVES[dtype])


def convolved(x, weight, padding):
    size = tuple(n + 2 * padding - 2 for n in x.shape[2:])
    return ops.finished_convolve(x, weight, 0, size, (1, 1), (padding,) * 2, (1, 1), 1, "", ())


@each(("shape", "outputs"), [((1, 64, 14, 14), 64), ((3, 48, 9, 23), 80), ((2, 130, 7, 7), 70)])
@each("padding", [0, 1, 2])
def test_a_kept_convolution_of_three_by_three(shape, outputs, padding):
    x, weight = normal(*shape), normal(outputs, shape[1], 3, 3)
    want = F.conv2d(x.astype("float64"), weight.astype("float64"), padding=padding)
    assert_near(convolved(x, weight, padding), doubles(want), 2e-6)


@each("odd", [np.nan, np.inf, 3e38])
def test_an_odd_pixel_reaches_only_its_windows(odd):
    x, weight = normal(1, 64, 14, 14), normal(64, 64, 3, 3) / 100
    x[0, 3, 5, 6] = x[0, 3, 5, 7] = odd
    got, want = np.asarray(convolved(x, weight, 1)), np.asarray(F.conv2d(x, weight, padding=1))
    np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)


def test_threads_do_not_change_the_bits():
    weight, x = xp.asarray(blocks(np.random.default_rng(0), "q4_0", 700, 16)), normal(30, 512)
    images, kernels, half = normal(2, 64, 14, 14), normal(64, 64, 3, 3), normal(700, 512, dtype="bfloat16")

    def results():
        products = [ops.quantized_linear(rows, weight, 0, "q4_0") for rows in (x, x[0])]
        return *products, convolved(images, kernels, 1), half @ x[0].astype("bfloat16")

    before, first = xp.get_num_threads(), results()
    try:
        xp.set_num_threads(1 if before > 1 else 2)
        assert all(map(xp.numpy.array_equal, first, results()))
    finally:
        xp.set_num_threads(before)


def in_place(layer):
    with xp.no_grad():
        layer.weight[3:5] *= -2


def by_numpy(layer):
    np.asarray(layer.weight.detach())[3] = 1


def by_a_step(layer):
    layer.weight.grad = xp.ones_like(layer.weight)
    xp.optim.Adam([layer.weight], lr=0.5).step()


def by_a_compiled_function(layer):
    weight = layer.weight.detach()
    xp.compile(lambda: weight.__imul__(1.5))()


def by_a_compiled_loop(layer):
    @xp.compile
    def loop(rows):
        for i in range(len(rows)):
            rows[i] += i

    loop(layer.weight.detach())


def by_loading(layer):
    layer.load_state_dict({name: x + 1 for name, x in layer.state_dict().items()})


def by_replacing(layer):
    layer.weight = nn.Parameter(layer.weight.detach() * 2)


@each("change", [in_place, by_numpy, by_a_step, by_a_compiled_function, by_a_compiled_loop, by_loading, by_replacing])
@each("kind", ["linear", "convolution"])
def test_a_packed_weight_follows_every_change(kind, change):
    layer, x = (
        (nn.Linear(200, 100), normal(30, 200)) if kind == "linear" else (nn.Conv2d(64, 64, 3), normal(1, 64, 14, 14))
    )
    compiled = xp.compile(lambda x: F.relu(layer(x)), fullgraph=True)
    for _ in range(3):
        with xp.no_grad():
            for _ in range(3):
                assert_near(compiled(x), doubles(F.relu(layer(x))), 1e-5)
        change(layer)


def test_a_weight_that_numpy_holds_is_never_kept():
    values, x = np.ones((100, 200), np.float32), normal(30, 200)
    weight = xp.asarray(values)
    compiled = xp.compile(lambda x: F.linear(x, weight), fullgraph=True)
    for _ in range(4):
        values += 1
        assert_near(compiled(x), doubles(x) @ values.T, 1e-5)


def test_a_residual_block_is_two_ops():
    first, second = (nn.Sequential(nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32)).eval() for _ in range(2))
    first[1].running_var += 3

    def block(x):
        return F.relu(second(F.relu(first(x))) + x)

    with xp.no_grad():
        x, compiled = first(normal(2, 32, 12, 12)), xp.compile(block, fullgraph=True)
        assert_near(compiled(x), doubles(block(x)), 1e-5)
        assert "finished_convolve (2 times)" in compiled.explain()


def test_a_finish_has_the_derivatives_of_its_rows():
    x, weight, scale, pixels = normal(3, 8), normal(5, 8), normal(5), normal(1, 8, 4, 4)
    steps, kernels = xp.asarray(np.arange(40, dtype=np.int8).reshape(5, 8)), normal(5, 8, 1, 1)
    geometry = (4, 4), (1, 1), (0, 0), (1, 1), 1

    def fused(x, pixels, scale):
        finish = "multiply tanh", (scale,)
        terms = (
            ops.finished_linear(x, weight, 0, "", *finish),
            ops.finished_convolve(pixels, kernels, 0, *geometry, *finish),
        )
        return (
            sum(map(xp.sum, terms))
            + xp.sum(ops.finished_integer_linear(steps, steps, 0, 0, "multiply", (scale,))) / 1e4
        )

    def plain(x, pixels, scale):
        terms = x @ weight.T * scale, F.conv2d(pixels, kernels) * scale[:, None, None]
        return sum(xp.sum(xp.tanh(y)) for y in terms) + xp.sum(ops.integer_linear(steps, steps, 0, 0) * scale) / 1e4

    for got, want in zip(*[xp.grad(f, (0, 1, 2))(x, pixels, scale) for f in (fused, plain)], strict=True):
        assert_near(got, doubles(want), 1e-5)


@each("tokens", [1, 30])
@each("outlier", [1e3, 1e5, 1e20])
def test_an_outlier_does_not_drown_the_other_terms(outlier, tokens):
    for has_outlier in range(2):
        x, weight = factors = normal(tokens, 128), normal(128, 128)
        factors[1 - has_outlier][:, :32], factors[has_outlier][:, 0] = 0, min(outlier, 1e5) if has_outlier else outlier
        matrix = xp.quantization.quantize(weight, "q8_0")
        assert_near(F.linear(x, matrix), doubles(x) @ doubles(matrix.dequantize()).T, 3e-4)
