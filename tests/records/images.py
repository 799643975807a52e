"""Records of the layers that work on images. The references state each as one matrix over the positions."""

import math
from functools import reduce

import numpy as np
import scipy.sparse

from .layers import Reals, layer, positions, standardised, standardised_backward
from .record import Call, Record


def space(reals, ndim, least=1):
    return tuple(reals.length({1: 700, 2: 30, 3: 10}[ndim], least) + reals.d.integer(0, 3 - ndim) for _ in range(ndim))


def each(d, ndim, *choices):
    return tuple(d.pick(*choices) for _ in range(ndim))


def tap_matrices(lengths, size, window, stride, padding, dilation):
    """Yield each tap, and the matrix that takes positions of the input to those of the output."""
    for tap in np.ndindex(*window):
        axes = zip(lengths, size, tap, stride, padding, dilation, strict=True)
        factors = [(np.arange(m)[:, None] * s - p + t * e == np.arange(n)) * 1.0 for n, m, t, s, p, e in axes]
        yield tap, scipy.sparse.csr_array(reduce(scipy.sparse.kron, factors))


def moved(matrix, x, size):
    rows = x.reshape(math.prod(x.shape[:2]), math.prod(x.shape[2:]))
    return (matrix @ rows.T).T.reshape(*x.shape[:2], *size)


def by_groups(x, groups):
    return x.reshape(len(x), groups, x.shape[1] // groups, math.prod(x.shape[2:]))


def convolution(transposed):
    def reference(x, weight, bias, size, *options):
        *windows, groups = options
        kernels = weight.reshape(groups, len(weight) // groups, *weight.shape[1:])
        y = np.zeros((len(x), groups, kernels.shape[1 + transposed], math.prod(size)))
        sizes = (size, x.shape[2:]) if transposed else (x.shape[2:], size)
        for tap, matrix in tap_matrices(*sizes, weight.shape[2:], *windows):
            kernel, source = kernels[..., *tap], moved(matrix.T if transposed else matrix, x, size)
            y += (kernel.mT if transposed else kernel) @ by_groups(source, groups)
        return y.reshape(len(x), groups * y.shape[2], *size) + np.reshape(bias, (-1, *[1] * len(size)))

    return reference


def convolve_weights(x, g, window, *options):
    *windows, groups = options
    y = np.zeros((g.shape[1], x.shape[1] // groups, *window))
    for tap, matrix in tap_matrices(x.shape[2:], g.shape[2:], window, *windows):
        products = by_groups(g, groups) @ by_groups(moved(matrix, x, g.shape[2:]), groups).mT
        y[..., *tap] = products.sum(0).reshape(y.shape[:2])
    return y


def draw_convolution(kind):
    def draw(d):
        reals, ndim = Reals(d), d.pick(1, 2, 2, 3)
        groups, inputs, outputs = d.pick(1, 1, 2), reals.width(d.pick(20, 300)), reals.width(d.pick(20, 150))
        if d.pick(0, 0, 1):
            groups, inputs, outputs = max(outputs, 1), 1, 1
        batch, wide, narrow = reals.length(2, 0), space(reals, ndim, 0), space(reals, ndim, 0)
        window = each(d, ndim, 1, 2, 3)
        windows = each(d, ndim, 1, 1, 2, 3), each(d, ndim, 0, 1, 2), each(d, ndim, 1, 1, 2), groups
        if d.pick(0, 0, 0, 1):
            narrow, window, windows = wide, (1,) * ndim, ((1,) * ndim, (0,) * ndim, (1,) * ndim, groups)
        x, g = reals(batch, groups * inputs, *wide), reals(batch, groups * outputs, *narrow, scale=0.25)
        weight = reals(groups * outputs, inputs, *window, scale=0.25)
        return {
            "convolve": Call(x, weight, reals.vector(groups * outputs, 0), narrow, *windows),
            "transposed": Call(g, weight, reals.vector(groups * inputs, 1), wide, *windows),
            "weights": Call(x, g, window, *windows),
        }[kind]

    return draw


def coverage(lengths, size, window=None, stride=None, padding=None, dilation=None):
    """Return the matrix of the positions that each window covers."""
    if window:
        return sum(m for _, m in tap_matrices(lengths, size, window, stride, padding, dilation or (1,) * len(size)))
    spans = [(np.arange(m)[:, None] * n, np.arange(n) * m, n, m) for n, m in zip(lengths, size, strict=True)]
    factors = [((start < at + m) & (at < start + n)) * 1.0 for start, at, n, m in spans]
    return scipy.sparse.csr_array(reduce(scipy.sparse.kron, factors))


def max_pool(x, size, *windows):
    matrix, flat = coverage(x.shape[2:], size, *windows), x.reshape(*x.shape[:2], math.prod(x.shape[2:]))
    places = np.zeros((*x.shape[:2], math.prod(size)), np.int64 if x.dtype == np.float64 else np.int32)
    for i, covered in enumerate(np.split(matrix.indices, matrix.indptr[1:-1]) if places.size else ()):
        covered = np.sort(covered[matrix.data[matrix.indptr[i] : matrix.indptr[i + 1]] > 0])
        places[..., i] = covered[flat[..., covered].argmax(-1)]
    return tuple(y.reshape(*x.shape[:2], *size) for y in (np.take_along_axis(flat, places, -1), places))


def images(reals, ndim):
    return reals(reals.length(3, 0), reals.width(70), *space(reals, ndim))


def draw_pool(dilated=False):
    def draw(d):
        reals, ndim = Reals(d), d.pick(1, 2, 2, 3)
        x, size = images(reals, ndim), space(reals, ndim)
        if d.pick(0, 0, 1):
            return Call(x, size)
        window, stride = each(d, ndim, 1, 2, 3), each(d, ndim, 1, 2, 3)
        size = tuple((n - 1) // s + 1 for n, s in zip(x.shape[2:], stride, strict=True)) if dilated else size
        return Call(
            x, size, window, stride, [d.integer(0, w // 2) for w in window], *[each(d, ndim, 1, 1, 2)] * dilated
        )

    return draw


def draw_unpool(d):
    reals, ndim = Reals(d), d.pick(1, 2, 2, 3)
    x, size = images(reals, ndim), space(reals, ndim)
    return Call(x, positions(d, math.prod(size), x.shape), size)


def unpool(x, places, size):
    if np.any(places < 0):
        raise IndexError
    y = np.zeros((*x.shape[:2], math.prod(size)))
    np.add.at(y, (*np.indices(x.shape)[:2], places), x)
    return y.reshape(*x.shape[:2], *size)


def draw_channel_norm(with_cotangent):
    def draw(d):
        reals, groups = Reals(d), d.pick(0, 0, 1, 2, 3)
        channels = max(groups, 1) * reals.width(30)
        shape = reals.length(6, 0), channels, *space(reals, d.integer(d.large, 2))
        arrays = [reals(*shape), reals.vector(channels, 1), reals.vector(channels, 0)]
        return Call(*([reals(*shape), *arrays[:2]] if with_cotangent else arrays), groups, d.pick(0.3, 1.0))

    return draw


def split(x, groups):
    return (by_groups(x, groups), (2, 3)) if groups else (x, (0, *range(2, x.ndim)))


def per_channel(vector, x):
    return np.reshape(vector, (-1, *[1] * (x.ndim - 2)))


def channel_norm(x, weight, bias, groups, eps):
    grouped, axes = split(x, groups)
    unit, mean, variance = standardised(grouped, axes, eps)
    y = unit.reshape(x.shape) * per_channel(weight, x) + per_channel(bias, x)
    return y, mean.squeeze(axes), variance.squeeze(axes)


def channel_norm_backward(g, x, weight, groups, eps):
    grouped, axes = split(x, groups)
    to_x = standardised_backward((g * per_channel(weight, x)).reshape(grouped.shape), grouped, axes, eps)
    others = (0, *range(2, x.ndim))
    return to_x.reshape(x.shape), (g * channel_norm(x, 1, 0, groups, eps)[0]).sum(others), g.sum(others)


RECORDS = [
    layer("convolve", draw_convolution("convolve"), convolution(False)),
    layer("convolve_transposed", draw_convolution("transposed"), convolution(True)),
    layer("convolve_weights", draw_convolution("weights"), convolve_weights),
    Record("ops.max_pool", draw_pool(dilated=True), max_pool, signed_zeros=False),
    layer("unpool", draw_unpool, unpool),
    layer("sum_pool", draw_pool(), lambda x, size, *rest: moved(coverage(x.shape[2:], size, *rest), x, size)),
    layer("sum_unpool", draw_pool(), lambda x, size, *rest: moved(coverage(size, x.shape[2:], *rest).T, x, size)),
    layer("channel_norm", draw_channel_norm(False), channel_norm),
    layer("channel_norm_backward", draw_channel_norm(True), channel_norm_backward),
]
