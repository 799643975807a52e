"""Records of the layers that work on lines and sequences. `tests/nn/` compares the public forms with PyTorch."""

import numpy as np
from scipy.special import expit, log_softmax, ndtr, softmax

from .elementwise import operands
from .record import Call, Record, leaves, map_arrays


def in_double(function, kept=()):
    """Compute in float64, and round the results to the dtype of the floating arguments."""

    def reference(*args):
        floats = [x for i, x in enumerate(args) if isinstance(x, np.ndarray) and x.dtype.kind == "f" and i not in kept]
        results = function(*map_arrays(lambda x: x.astype(np.float64) if x.dtype.kind == "f" else x, args))
        rounded = [np.asarray(y).astype(np.result_type(*floats)) for y in leaves(results)]
        return tuple(rounded) if isinstance(results, tuple) else rounded[0]

    return reference


def layer(name, draw, function, ulps=24, kept=(), **options):
    return Record(f"ops.{name}", draw, in_double(function, kept), ulps=ulps, normwise=True, **options)


class Reals:
    """Draws finite arrays, most of them of one floating dtype."""

    def __init__(self, d):
        self.d, self.dtype = d, d.dtype("hf")

    def __call__(self, *shape, scale=1):
        dtype = self.d.pick(*[self.dtype] * 9, self.d.dtype("hf"))
        return self.d.laid_out(np.asarray(self.d.values(shape, dtype, False) * scale, dtype))

    def vector(self, length, number):
        return self.d.pick(number, *[self(length)] * 3)

    def length(self, large, least=1):
        """A few, or in a large draw, up to so many."""
        return self.d.integer(large // 2, large) if self.d.large else self.d.pick(least, 1, 2, 2, 3, 3, 4, 5)

    def width(self, large):
        """Either side of a whole vector."""
        return self.length(large, least=0) if self.d.smooth or self.d.flag() else self.d.pick(7, 8, 17, 33)


# Activations


def finite(count):
    def draw(d):
        reals, shape = Reals(d), d.shape()
        return Call(
            reals(*shape, scale=d.pick(1, 1, 1 if d.smooth else 30)),
            *(reals(*d.narrower(shape)) for _ in range(count - 1)),
        )

    return draw


def cubic(x):
    return np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)


def gelu_tanh_slope(x):
    turn = np.sqrt(2 / np.pi) * (1 + 3 * 0.044715 * x**2)
    return (1 + np.tanh(cubic(x)) + x * turn * (1 - np.tanh(cubic(x)) ** 2)) / 2


def relu(x):
    return np.where(x <= 0, 0, x).astype(np.result_type(x, np.int8) if x.dtype.kind == "b" else x.dtype)


ACTIVATIONS = [
    Record("ops.relu", operands(1, "biuhf"), relu),
    layer("where_positive", finite(2), lambda x1, x2: np.where(x2 > 0, x1, 0), ulps=0),
    layer("leaky_relu", finite(2), lambda x, slope: np.where(x > 0, x, x * slope), ulps=1),
    layer("leaky_relu_backward", finite(3), lambda g, x, slope: np.where(x > 0, g, g * slope), ulps=1),
    layer("multiply_add", finite(3), lambda x1, x2, x3: x1 * x2 + x3, ulps=4),
    Record("ops.sigmoid", operands(1, "hf"), in_double(lambda x: 1 / (1 + np.exp(-x.astype(np.longdouble)))), ulps=3),
    layer("silu", finite(1), lambda x: x * expit(x), ulps=3),
    layer("gelu", finite(1), lambda x: x * ndtr(x), ulps=3),
    layer("gelu_tanh", finite(1), lambda x: x * (1 + np.tanh(cubic(x))) / 2, ulps=3),
    layer("silu_backward", finite(2), lambda g, x: g * expit(x) * (1 + x * expit(-x))),
    layer("gelu_backward", finite(2), lambda g, x: g * (ndtr(x) + x * np.exp(-x * x / 2) / np.sqrt(2 * np.pi))),
    layer("gelu_tanh_backward", finite(2), lambda g, x: g * gelu_tanh_slope(x), ulps=64),
]

# Dense layers, losses and normalisation


def lines(reals):
    leading = [reals.length(40, least=0) for _ in range(2 if reals.d.large else reals.d.integer(0, 2))]
    return (*leading, reals.width(300))


def draw_linear(d):
    reals = Reals(d)
    shape, outputs = lines(reals), reals.width(100)
    return Call(reals(*shape), reals(outputs, shape[-1], scale=0.25), reals.vector(outputs, d.pick(0, 1.5)))


def positions(d, count, shape):
    """Mostly valid ones."""
    low = d.pick(*[0] * 9, -1)
    return d.laid_out(np.asarray(d.rng.integers(low, max(count, 1), shape), d.pick("int64", "int32")))


def draw_embedding(d):
    reals = Reals(d)
    weight = reals(reals.length(100), reals.width(200))
    return Call(weight, positions(d, len(weight), lines(reals)[:-1]))


def refuse_negatives(indices):
    if np.any(indices < 0):
        raise IndexError
    return indices


def draw_softmax(count):
    def draw(d):
        reals = Reals(d)
        shape, log = d.rng.permutation(lines(reals)), d.flag()
        return Call(*(reals(*shape, scale=0.5) for _ in range(count)), d.axis(len(shape)), log)

    return draw


def either_softmax(x, axis, log):
    return (log_softmax if log else softmax)(x, axis=axis) if x.size else x


def softmax_backward(g, y, axis, log):
    return g - np.exp(y) * g.sum(axis, keepdims=True) if log else y * (g - (g * y).sum(axis, keepdims=True))


def draw_cross_entropy(with_cotangent):
    def draw(d):
        reals = Reals(d)
        *leading, classes = lines(reals)
        args = reals(*leading, classes + 1, scale=d.pick(1, 3)), positions(d, classes + 1, leading), d.pick(-100, -1, 0)
        return Call(*[reals(*leading)] * with_cotangent, *args)

    return draw


def one_hot(x, targets, ignored):
    counts = targets != ignored
    return counts, refuse_negatives(targets * counts)[..., None] == np.arange(x.shape[-1])


def cross_entropy(x, targets, ignored):
    counts, chosen = one_hot(x, targets, ignored)
    return -(either_softmax(x, -1, True) * chosen).sum(-1) * counts


def cross_entropy_backward(g, x, targets, ignored):
    counts, chosen = one_hot(x, targets, ignored)
    return (either_softmax(x, -1, False) - chosen) * (g * counts)[..., None]


def standardised(x, axes, eps, centred=True):
    mean = x.mean(axes, keepdims=True) * centred
    variance = ((x - mean) ** 2).mean(axes, keepdims=True)
    return (x - mean) / np.sqrt(variance + eps), mean, variance


def standardised_backward(g, x, axes, eps, centred=True):
    unit, _, variance = standardised(x, axes, eps, centred)
    projected = g - g.mean(axes, keepdims=True) * centred - unit * (g * unit).mean(axes, keepdims=True)
    return projected / np.sqrt(variance + eps)


def draw_layer_norm(with_cotangent):
    def draw(d):
        reals = Reals(d)
        shape = lines(reals)
        arrays = [reals(*shape), reals.vector(shape[-1], 1), reals.vector(shape[-1], 0)]
        return Call(*([reals(*shape), *arrays[:2]] if with_cotangent else arrays), d.pick(0.3, 1.0), d.flag())

    return draw


def layer_norm_backward(g, x, weight, eps, centred):
    leading, unit = tuple(range(x.ndim - 1)), standardised(x, -1, eps, centred)[0]
    return standardised_backward(g * weight, x, -1, eps, centred), (g * unit).sum(leading), g.sum(leading)


DENSE = [
    layer("linear", draw_linear, lambda x, weight, bias: x @ weight.T + bias),
    layer("embedding", draw_embedding, lambda weight, indices: weight[refuse_negatives(indices)], ulps=0),
    layer("softmax", draw_softmax(1), either_softmax, ulps=4),
    layer("softmax_backward", draw_softmax(2), softmax_backward),
    layer("cross_entropy", draw_cross_entropy(False), cross_entropy, ulps=4),
    layer("cross_entropy_backward", draw_cross_entropy(True), cross_entropy_backward),
    layer("layer_norm", draw_layer_norm(False), lambda x, w, b, *options: standardised(x, -1, *options)[0] * w + b),
    layer("layer_norm_backward", draw_layer_norm(True), layer_norm_backward),
]

# Sequences


def draw_attention(with_cotangent):
    def draw(d):
        reals = Reals(d)
        heads = [d.integer(1, 3) for _ in range(d.integer(0, 2))]
        queries, keys, depth, width = reals.length(300, 0), reals.width(300), reals.width(20), reals.length(20, 0)
        mask = reals(*d.narrower((*heads, queries, keys)))
        mask[d.rng.random(mask.shape) < d.pick(0, 0.4)] = -np.inf
        arrays = reals(*heads, queries, depth), reals(*heads, keys, depth, scale=0.25), reals(*heads, keys, width)
        return Call(
            *[reals(*heads, queries, width)] * with_cotangent, *arrays, d.pick(0, mask), d.pick(0.3, -0.5), d.flag()
        )

    return draw


def attention_weights(query, key, mask, scale, causal):
    terms = np.exp(query @ key.mT * scale + mask)
    terms = np.tril(terms) if causal else terms
    return np.nan_to_num(terms / terms.sum(-1, keepdims=True))


def attention_backward(g, query, key, value, mask, scale, causal):
    weights = attention_weights(query, key, mask, scale, causal)
    scores = softmax_backward(g @ value.mT, weights, -1, False) * scale
    return scores @ key, scores.mT @ query, weights.mT @ g


def draw_recurrence(*widths, gates, has_bias=False, flags=0):
    """Each width is that of a sequence, or if None, of one state."""

    def draw(d):
        reals = Reals(d)
        steps, batch, n = d.pick(0, 1, 2, 2, 3, 3), reals.length(40, 0), reals.width(140)
        arrays = [reals(batch, n, scale=0.25) if k is None else reals(steps, batch, k * n, scale=0.25) for k in widths]
        return Call(
            *arrays,
            reals(gates * n, n, scale=0.5 / (1 + n) ** 0.5),
            *[reals.vector(gates * n, 0)] * has_bias,
            *[d.flag()] * flags,
        )

    return draw


def rnn(inputs, hidden, weight, rectified):
    states = inputs.copy()
    for t in range(len(inputs)):
        states[t] = hidden = (relu if rectified else np.tanh)(inputs[t] + hidden @ weight.T)
    return states


def rnn_backward(g, states, weight, rectified):
    changes, dh = g.copy(), np.zeros(g.shape[1:])
    for t in reversed(range(len(g))):
        changes[t] = (dh + g[t]) * (states[t] > 0 if rectified else 1 - states[t] ** 2)
        dh = changes[t] @ weight
    return changes, dh


def lstm(inputs, hidden, cell, weight):
    states, cells, gates = np.zeros((len(inputs), *cell.shape)), np.zeros((len(inputs), *cell.shape)), inputs.copy()
    for t in range(len(inputs)):
        i, f, g, o = np.split(inputs[t] + hidden @ weight.T, 4, axis=1)
        gates[t] = np.hstack([expit(i), expit(f), np.tanh(g), expit(o)])
        cells[t] = cell = expit(f) * cell + expit(i) * np.tanh(g)
        states[t] = hidden = expit(o) * np.tanh(cell)
    return states, cells, gates


def lstm_backward(g_hidden, g_cells, gates, cells, first, weight):
    changes, dh, dc = gates.copy(), 0 * first, 0 * first
    for t in reversed(range(len(gates))):
        (i, f, g, o), dh, old = np.split(gates[t], 4, axis=1), dh + g_hidden[t], cells[t - 1] if t else first
        dc = dc + g_cells[t] + dh * o / np.cosh(cells[t]) ** 2
        sides = [
            dc * g * (i - i * i),
            dc * old * (f - f * f),
            dc * i * (1 - g * g),
            dh * np.tanh(cells[t]) * (o - o * o),
        ]
        changes[t] = np.hstack(sides)
        dh, dc = changes[t] @ weight, dc * f
    return changes, dh, dc


def gru(inputs, hidden, weight, bias):
    n = hidden.shape[1]
    states, gates = np.zeros((*inputs.shape[:2], n)), np.zeros((*inputs.shape[:2], 4 * n))
    for t, given in enumerate(inputs):
        product = hidden @ weight.T + bias
        r, z = np.split(expit(given + product)[:, : 2 * n], 2, axis=1)
        new = np.tanh(given[:, 2 * n :] + r * product[:, 2 * n :])
        gates[t] = np.hstack([r, z, product[:, 2 * n :], new])
        states[t] = hidden = (1 - z) * new + z * hidden
    return states, gates


def gru_backward(g, gates, before, weight):
    (to_inputs, to_products), dh = np.zeros((2, *g.shape[:2], len(weight))), np.zeros(g.shape[1:])
    for t in reversed(range(len(g))):
        (r, z, product, new), dh = np.split(gates[t], 4, axis=1), dh + g[t]
        dn = dh * (1 - z) * (1 - new**2)
        shared = [dn * product * (r - r * r), dh * (before[t] - new) * (z - z * z)]
        to_inputs[t], to_products[t] = np.hstack([*shared, dn]), np.hstack([*shared, dn * r])
        dh = dh * z + to_products[t] @ weight
    return to_inputs, dh, to_products


SEQUENCES = [
    layer("attention", draw_attention(False), lambda q, k, v, *rest: attention_weights(q, k, *rest) @ v, kept=(3,)),
    layer("attention_backward", draw_attention(True), attention_backward, ulps=64, kept=(4,)),
    layer("rnn", draw_recurrence(1, None, gates=1, flags=1), rnn),
    layer("rnn_backward", draw_recurrence(1, 1, gates=1, flags=1), rnn_backward),
    layer("lstm", draw_recurrence(4, None, None, gates=4), lstm),
    layer("lstm_backward", draw_recurrence(1, 1, 4, 1, None, gates=4), lstm_backward),
    layer("gru", draw_recurrence(3, None, gates=3, has_bias=True), gru),
    layer("gru_backward", draw_recurrence(1, 4, 1, gates=3), gru_backward),
]

# Optimisers


def draw_adam(d):
    dtype, shape = d.dtype("hf"), d.shape()
    param, average, grad = (d.array(dtype, shape, special=False) for _ in range(3))
    square, peak = (d.laid_out(np.asarray(abs(d.values(shape, dtype, False)) + 0.5, dtype)) for _ in range(2))
    options = d.pick(0.9, 0.0), 0.75, 0.25, d.pick(1.0, 0.3), 1e-3, d.pick(0, 0.5), d.pick(1, 0.9), d.flag()
    return Call(param, average, square, d.pick(0, peak), grad, *options)


def adam_step(param, average, square, peak, grad, beta1, beta2, step_size, correction, eps, l2, shrink, maximize):
    g = grad.astype(float) * (-1 if maximize else 1) + l2 * param.astype(float)
    first, second = beta1 * average.astype(float) + (1 - beta1) * g, beta2 * square.astype(float) + (1 - beta2) * g**2
    largest = np.maximum(peak, second)
    param[...] = param.astype(float) * shrink - step_size * first / (np.sqrt(largest) / correction + eps)
    average[...], square[...] = first, second
    if isinstance(peak, np.ndarray):
        peak[...] = largest


RECORDS = [
    *ACTIVATIONS,
    *DENSE,
    *SEQUENCES,
    Record("ops.adam_step", draw_adam, adam_step, ulps=8, normwise=True, writes=4),
]
