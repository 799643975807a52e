"""The measured work. Array workloads use the Array API standard alone."""

import math
from typing import Any

from workload import add, ascending, c128, f32, f64, ints, mask, positive, spd, workload

M = 1_000_000

# small: the cost of one call
add("small", "tiny_add", lambda xp, a, b: a + b, f64(8), f64(8))
add("small", "tiny_scalar_multiply", lambda xp, a: a * 2.5, f64(8))
add("small", "tiny_broadcast", lambda xp, a, b: a - b, f64(4, 8), f64(8))
add("small", "tiny_exp", lambda xp, a: xp.exp(a), f64(8))
add("small", "tiny_sum", lambda xp, a: xp.sum(a), f64(8))
add("small", "tiny_sum_axis", lambda xp, a: xp.sum(a, axis=1), f64(4, 8))
add("small", "tiny_where", lambda xp, c, a, b: xp.where(c, a, b), mask(8), f64(8), f64(8))
add("small", "tiny_slice", lambda xp, a: a[1:3, ::2], f64(4, 8))
add("small", "tiny_reshape", lambda xp, a: xp.reshape(a, (8, 4)), f64(4, 8))
add("small", "tiny_matmul", lambda xp, a, b: a @ b, f64(4, 4), f64(4, 4))
add("small", "tiny_concat", lambda xp, a, b: xp.concat([a, b]), f64(8), f64(8))

# kernels: one operation on arrays from cache size to main memory
add("kernels", "add_f64_50k", lambda xp, a, b: a + b, f64(50_000), f64(50_000))
add("kernels", "add_f32_1m", lambda xp, a, b: a + b, f32(M), f32(M))
add("kernels", "add_f32_10m", lambda xp, a, b: a + b, f32(10 * M), f32(10 * M))
add("kernels", "add_row", lambda xp, a, b: a + b, f32(2000, 1000), f32(1000))
add("kernels", "add_short_rows", lambda xp, a, b: a + b, f64(400_000, 3), f64(3))
add("kernels", "add_transposed", lambda xp, a, b: a + b.T, f32(1500, 1500), f32(1500, 1500))
add("kernels", "multiply_mixed", lambda xp, a, b: a * b, f32(M), f64(M))
add("kernels", "multiply_c128", lambda xp, a, b: a * b, c128(M), c128(M))
add("kernels", "multiply_i32", lambda xp, a: a * a, ints(999, M, dtype="int32"))
add("kernels", "greater_f32", lambda xp, a, b: a > b, f32(4 * M), f32(4 * M))
add("kernels", "where_f32", lambda xp, c, a, b: xp.where(c, a, b), mask(M), f32(M), f32(M))
add("kernels", "astype_f32", lambda xp, a: xp.astype(a, xp.float32), f64(2 * M))
add("kernels", "exp_f32", lambda xp, a: xp.exp(a), f32(M))
add("kernels", "exp_f64", lambda xp, a: xp.exp(a), f64(M))
add("kernels", "log_f32", lambda xp, a: xp.log(a), positive(M))
add("kernels", "log_f64", lambda xp, a: xp.log(a), positive(M, dtype="float64"))
add("kernels", "sin_f64", lambda xp, a: xp.sin(a), f64(M, scale=10))
add("kernels", "tanh_f32", lambda xp, a: xp.tanh(a), f32(M))
add("kernels", "pow_f32", lambda xp, a, b: a**b, positive(M), f32(M))
add("kernels", "sum_f32", lambda xp, a: xp.sum(a), positive(10 * M))
add("kernels", "sum_axis0", lambda xp, a: xp.sum(a, axis=0), positive(4000, 1000))
add("kernels", "sum_axis1", lambda xp, a: xp.sum(a, axis=1), positive(4000, 1000))
add("kernels", "sum_short_rows", lambda xp, a: xp.sum(a, axis=1), f64(500_000, 3))
add("kernels", "max_axis1", lambda xp, a: xp.max(a, axis=1), f32(4000, 1000))
add("kernels", "argmax_axis1", lambda xp, a: xp.argmax(a, axis=1), f32(4000, 1000))
add("kernels", "var_axis0", lambda xp, a: xp.var(a, axis=0), f64(20_000, 100))
add("kernels", "cumulative_sum", lambda xp, a: xp.cumulative_sum(a), f64(2 * M))
add("kernels", "transpose_copy", lambda xp, a: xp.reshape(a.T, (-1,)), f32(2048, 2048))
add("kernels", "concat", lambda xp, a, b: xp.concat([a, b], axis=1), f32(2000, 500), f32(2000, 500))
add("kernels", "take_rows", lambda xp, a, i: xp.take(a, i, axis=0), f32(50_000, 64), ints(50_000, 50_000))
add("kernels", "boolean_index", lambda xp, a, c: a[c], f64(M), mask(M))
add("kernels", "sort_f32", lambda xp, a: xp.sort(a, stable=False), f32(M))
add("kernels", "argsort_stable", lambda xp, a: xp.argsort(a, stable=True), f64(200_000))
add("kernels", "unique_counts", lambda xp, a: xp.sort(xp.unique_counts(a).counts), ints(5000, 500_000))
add("kernels", "searchsorted", lambda xp, a, b: xp.searchsorted(a, b), ascending(100_000), f64(200_000))

# linalg: products, factorizations and Fourier transforms
add("linalg", "matmul_f32_1024", lambda xp, a, b: a @ b, f32(1024, 1024), f32(1024, 1024))
add("linalg", "matmul_f64_512", lambda xp, a, b: a @ b, f64(512, 512), f64(512, 512))
add("linalg", "matmul_f32_96", lambda xp, a, b: a @ b, f32(96, 96), f32(96, 96))
add("linalg", "matmul_gram", lambda xp, a: a.T @ a, f64(20_000, 64))
add("linalg", "matmul_batched", lambda xp, a, b: a @ b, f32(4096, 16, 16), f32(4096, 16, 16))
add("linalg", "matvec", lambda xp, a, b: a @ b, f32(4096, 2048), f32(2048))
add("linalg", "solve_512", lambda xp, a, b: xp.linalg.solve(a, b), spd(512, 512), f64(512, 16))
add("linalg", "inv_batched", lambda xp, a: xp.linalg.inv(a), spd(20_000, 4, 4))
add("linalg", "cholesky_1024", lambda xp, a: xp.linalg.cholesky(a), spd(1024, 1024))
add("linalg", "eigh_256", lambda xp, a: xp.linalg.eigh(a)[0], spd(256, 256))
add("linalg", "svd_tall", lambda xp, a: xp.linalg.svd(a, full_matrices=False)[1], f64(2000, 100))
add("linalg", "fft_rows", lambda xp, a: xp.fft.fft(a), c128(512, 1024))
add("linalg", "fft_prime", lambda xp, a: xp.fft.fft(a), c128(16, 10_007))
add("linalg", "rfft_1m", lambda xp, a: xp.fft.rfft(a), f64(1 << 20))
add("linalg", "rfftn_image", lambda xp, a: xp.fft.rfftn(a), f32(1000, 1200))


# programs: whole computations as array-API libraries write them
@workload("programs", f32(4096, 1000))
def softmax(xp: Any, x: Any) -> Any:
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


@workload("programs", f32(4096, 768), f32(768), f32(768))
def layer_norm_gelu(xp: Any, x: Any, gain: Any, bias: Any) -> Any:
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    variance = xp.mean(centred * centred, axis=-1, keepdims=True)
    y = centred / xp.sqrt(variance + 1e-5) * gain + bias
    return 0.5 * y * (1 + xp.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y**3)))


@workload("programs", f64(M, scale=0.5), f64(M))
def haversine(xp: Any, latitude: Any, longitude: Any) -> Any:
    h = xp.sin((latitude - 0.9) / 2) ** 2
    h = h + math.cos(0.9) * xp.cos(latitude) * xp.sin((longitude - 0.2) / 2) ** 2
    return 2 * 6371.0 * xp.asin(xp.sqrt(xp.clip(h, 0.0, 1.0)))


@workload("programs", f64(1500, 1500))
def heat_stencil(xp: Any, u: Any) -> Any:
    return u[1:-1, 1:-1] + 0.2 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1])


@workload("programs", f64(700, 3), positive(700, dtype="float64"))
def nbody_forces(xp: Any, position: Any, mass: Any) -> Any:
    offset = position[None, :, :] - position[:, None, :]
    weight = mass * (xp.sum(offset**2, axis=-1) + 0.01) ** -1.5
    return xp.sum(offset * weight[:, :, None], axis=1)


@workload("programs", f64(50_000, 32), f64(16, 32))
def kmeans_step(xp: Any, x: Any, centres: Any) -> Any:
    nearest = xp.argmin(xp.sum(centres**2, axis=1) - 2 * (x @ centres.T), axis=1)
    member = xp.astype(nearest[:, None] == xp.arange(16), x.dtype)
    return (member.T @ x) / xp.sum(member, axis=0)[:, None]


@workload("programs", f64(32))
def small_ode_steps(xp: Any, y: Any) -> Any:
    for _ in range(50):
        half = y + 0.005 * (xp.sin(y) - 0.1 * y)
        y = y + 0.01 * (xp.sin(half) - 0.1 * half)
    return y


# grad: the gradient of a scalar with respect to the first input
@workload("grad", f64(100, scale=0.1), f64(20_000, 100), f64(20_000))
def logistic_loss(xp: Any, w: Any, x: Any, y: Any) -> Any:
    return xp.mean(xp.log1p(xp.exp(-xp.sign(y) * (x @ w)))) + 1e-3 * xp.sum(w**2)


@workload("grad", f64(M))
def rosenbrock(xp: Any, x: Any) -> Any:
    return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@workload("grad", f64(8, 16), f64(5000, 16))
def mixture_likelihood(xp: Any, means: Any, x: Any) -> Any:
    log_p = -0.5 * xp.sum((x[:, None, :] - means) ** 2, axis=-1)
    top = xp.max(log_p, axis=1, keepdims=True)
    return xp.sum(top[:, 0] + xp.log(xp.sum(xp.exp(log_p - top), axis=1)))


@workload("grad", positive(2, dtype="float64"), f64(400), f64(400, 1))
def gaussian_process(xp: Any, theta: Any, t: Any, y: Any) -> Any:
    k = theta[0] * xp.exp(-theta[1] * (t[:, None] - t) ** 2) + xp.eye(400, dtype=t.dtype)
    return xp.sum(y * xp.linalg.solve(k, y)) + xp.linalg.slogdet(k)[1]


@workload("grad", f32(8, 256, 64), f32(8, 256, 64), f32(8, 256, 64))
def attention(xp: Any, q: Any, k: Any, v: Any) -> Any:
    return xp.sum((softmax(xp, q @ k.mT / 8) @ v) ** 2)


@workload("grad", f64(32))
def through_small_ode(xp: Any, y: Any) -> Any:
    return xp.sum(small_ode_steps(xp, y) ** 2)


# train: one AdamW step of a classifier; the function builds the model from `nn`
@workload("train", f32(64, 10), ints(2, 64))
def tiny_mlp(nn: Any) -> Any:
    return nn.Sequential(nn.Linear(10, 32), nn.ReLU(), nn.Linear(32, 2))


@workload("train", f32(256, 784), ints(10, 256))
def mlp(nn: Any) -> Any:
    return nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10))


@workload("train", f32(32, 3, 32, 32), ints(10, 32))
def convnet(nn: Any) -> Any:
    def block(inputs: Any, outputs: Any) -> Any:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]

    return nn.Sequential(*block(3, 32), *block(32, 64), nn.Flatten(), nn.Linear(64 * 8 * 8, 10))


@workload("train", ints(1000, 8, 128), ints(10, 8))
def transformer(nn: Any) -> Any:
    layers = [
        nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.0, activation="gelu", batch_first=True) for _ in range(2)
    ]
    return nn.Sequential(nn.Embedding(1000, 256), *layers, nn.Flatten(), nn.Linear(128 * 256, 10))
