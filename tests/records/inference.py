"""Records of the rows for quantized weights, and of products with a finish. The gguf package decodes the blocks."""

import gguf
import numpy as np

from .images import convolution, draw_convolution, draw_pool, max_pool
from .record import Call, Record, map_arrays

# Where each block of GGUF's has its float16 numbers.
HALVES_AT = {"q8_0": [0], "q4_0": [0], "q4_1": [0, 2], "q5_0": [0], "q5_1": [0, 2]}
HALVES_AT |= {"q4_k": [0, 2], "q5_k": [0, 2], "q6_k": [208]}
FORMATS = ["int8", *HALVES_AT]
STAGES = {
    "add": (1, np.add),
    "multiply": (1, np.multiply),
    "subtract": (1, np.subtract),
    "relu": (0, lambda x: np.maximum(x, 0)),
    "tanh": (0, np.tanh),
    "clamp": (2, lambda x, low, high: np.minimum(np.maximum(x, low), high)),
}


def blocks(rng, format, rows, count):
    """Return a matrix with so many blocks in each row, or for "int8" about so many vectors, and values near 1."""
    if format == "int8":
        steps, scales = rng.integers(-127, 128, (rows, count * 37), np.int8), rng.uniform(0, 0.01, (rows, 1))
        return np.concatenate([steps.view(np.uint8), scales.astype(np.float32).view(np.uint8)], axis=1)
    nbytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[format.upper()]][1]
    x = rng.integers(0, 256, (rows, count, nbytes), np.uint8)
    scale = 2.0**-12 if format.endswith("k") else 2.0**-7
    for at in HALVES_AT[format]:
        x[..., at : at + 2] = (rng.uniform(-1, 1, (rows, count, 1)) * scale).astype(np.float16).view(np.uint8)
    return x.reshape(rows, count * nbytes)


def dequantize(weight, format):
    weight = np.ascontiguousarray(weight)
    if format == "int8":
        return weight[..., :-4].view(np.int8) * weight[..., -4:].copy().view(np.float32)
    return gguf.dequantize(weight, gguf.GGMLQuantizationType[format.upper()])


def rounded_tokens(x):
    scale = np.abs(x).max(axis=-1, keepdims=True) / np.float32(127)
    return np.round(x / np.where(scale > 0, scale, 1)) * scale.astype(np.float64)


def linear(x, weight, bias, format):
    tokens = rounded_tokens(x.astype(np.float32)) if format == "int8" else x.astype(np.float64)
    return tokens @ (dequantize(weight, format) if format else weight).astype(np.float64).T + bias


def integer_linear(x, weight, x_zero, weight_zero):
    return ((x.astype(np.int64) - x_zero) @ (weight.T.astype(np.int64) - weight_zero)).astype(np.int32)


def finished(product, axis):
    def reference(*args):
        *given, finish, operands = args
        y = product(*given).astype(np.float64)
        spread = (x if x.shape == y.shape else x.reshape(-1, *[1] * (y.ndim - 1 - axis % y.ndim)) for x in operands)
        for count, stage in map(STAGES.get, finish.split()):
            y = stage(y, *[next(spread) for _ in range(count)])
        return y.astype(np.float32)

    return reference


def singles(d, *shape):
    return d.laid_out(d.values(shape, np.dtype("float32"), False))


def sizes(d):
    """Return the shape of some tokens, and a count of outputs."""
    return (
        (d.pick((3, 7), (23,)), d.integer(200, 400)) if d.large else (d.pick((), (1,), (5,), (2, 3)), d.integer(1, 35))
    )


def draw_dequantize(d):
    format = d.pick(*FORMATS)
    return Call(d.laid_out(blocks(d.rng, format, sizes(d)[1], d.integer(1, 3))), format)


def draw_linear(d, formats=FORMATS):
    (tokens, outputs), format = sizes(d), d.pick(*formats)
    weight = blocks(d.rng, format, outputs, d.integer(1, 3)) if format else singles(d, outputs, d.integer(1, 70))
    x = singles(d, *tokens, (dequantize(weight, format) if format else weight).shape[1])
    return Call(x, d.laid_out(weight), d.pick(0, 1.5, singles(d, outputs)), format)


def draw_integer_linear(d):
    (tokens, outputs), inputs = sizes(d), d.pick(1, 31, 64, 300)

    def some(dtype, *shape):
        return d.laid_out(np.asarray(d.rng.integers(0, 256, shape, np.uint8)).view(dtype))

    first, second = d.pick("uint8", "int8"), d.pick("uint8", "int8")
    zeros = d.pick(0, 3, some(first)), d.pick(0, 5, some(second, outputs))
    return Call(some(first, *tokens, inputs), some(second, outputs, inputs), *zeros)


def with_finish(draw, product, axis):
    def draw_more(d):
        args = map_arrays(lambda x: x.astype(np.float32) if x.dtype.kind == "f" else x, draw(d).args)
        shape, names = product(*args).shape, [d.pick(*STAGES) for _ in range(d.integer(0, 3))]
        operands = [singles(d, *d.pick(shape, (shape[axis],))) for name in names for _ in range(STAGES[name][0])]
        return Call(*args, " ".join(names), tuple(operands))

    return {"draw": draw_more, "reference": finished(product, axis), "ulps": 400, "normwise": True}


RECORDS = [
    Record("ops.dequantize", draw_dequantize, dequantize, ulps=1, normwise=True),
    Record("ops.quantized_linear", draw_linear, lambda *args: linear(*args).astype(np.float32), ulps=64, normwise=True),
    Record("ops.integer_linear", draw_integer_linear, integer_linear),
    Record("ops.window_maxima", draw_pool(dilated=True), lambda *args: max_pool(*args)[0], signed_zeros=False),
    Record("ops.finished_linear", **with_finish(lambda d: draw_linear(d, [*FORMATS, *[""] * 9]), linear, -1)),
    Record("ops.finished_integer_linear", **with_finish(draw_integer_linear, integer_linear, -1)),
    Record("ops.finished_convolve", **with_finish(draw_convolution("convolve"), convolution(False), 1)),
]
