"""More shapes, dtypes and ops of the kinds in `workloads.py`, to show whether its speed holds beyond it."""

from functools import partial
from typing import Any

from workload import Maker, add, ascending, c128, cast, f32, f64, ints, mask, positive, spd, workload

M = 1_000_000

kernel = partial(add, "more_kernels")
linalg = partial(add, "more_linalg")


def unit(*shape: int, dtype: str = "float32") -> Maker:
    return lambda rng: rng.uniform(-0.99, 0.99, shape).astype(dtype)


def call(name: str, *args: Any, **options: Any) -> Any:
    """Return a workload that passes its inputs to the function of a dotted name."""

    def run(xp: Any, *inputs: Any) -> Any:
        for part in name.split("."):
            xp = getattr(xp, part)
        return xp(*inputs, *args, **options)

    return run


# Layouts and dtypes
kernel("add_f32_20k", call("add"), f32(20_000), f32(20_000))
kernel("add_f64_200k", call("add"), f64(200_000), f64(200_000))
kernel("scale_f64_4m", lambda xp, a: a * 1.5, f64(4 * M))
kernel("add_column", call("add"), f32(2000, 1000), f32(2000, 1))
kernel("add_column_short", call("add"), f64(300_000, 4), f64(300_000, 1))
kernel("add_column_32", call("multiply"), f32(50_000, 32), f32(50_000, 1))
kernel("add_outer", lambda xp, a, b: a[:, None] - b, f64(1200), f64(1200))
kernel("add_channels", call("add"), f32(32, 64, 28, 28), f32(64, 1, 1))
kernel("add_pairs", lambda xp, a, b: a[:, None, :] - b, f32(1000, 2), f32(800, 2))
kernel("add_every_other", lambda xp, a, b: a[::2] + b[1::2], f32(2 * M), f32(2 * M))
kernel("add_inner", lambda xp, a: a[1:, 1:] - a[:-1, :-1], f32(1500, 1500))
kernel("add_transposed_f64", lambda xp, a: a + a.T, f64(1024, 1024))
kernel("add_u8", call("add"), ints(100, 8 * M, dtype="uint8"), ints(100, 8 * M, dtype="uint8"))
kernel("add_i16_i32", call("add"), ints(100, 2 * M, dtype="int16"), ints(100, 2 * M, dtype="int32"))
kernel("multiply_i64", call("multiply"), ints(999, M), ints(999, M))
kernel("multiply_c64", call("multiply"), cast(c128(M), "complex64"), cast(c128(M), "complex64"))
kernel("divide_f32", call("divide"), f32(M), positive(M))
kernel("divide_f64", call("divide"), f64(M), f64(M))
kernel("divide_c128", call("divide"), c128(M // 2), c128(M // 2))
kernel("floor_divide_f64", call("floor_divide"), f64(M, scale=9), positive(M, dtype="float64"))
kernel("floor_divide_i32", lambda xp, a: a // 7, ints(9999, M, dtype="int32"))
kernel("floor_divide_i64", lambda xp, a: a // 7, ints(9999, M))
kernel("remainder_f32", call("remainder"), f32(M, scale=9), positive(M))
kernel("remainder_i64", lambda xp, a: a % 7, ints(9999, M))
kernel("shift_i32", lambda xp, a: a >> 3, ints(9999, 2 * M, dtype="int32"))
kernel("maximum_f64", call("maximum"), f64(M), f64(M))
kernel("clip_f32", call("clip", -1.0, 1.0), f32(2 * M))
kernel("less_scalar_f64", lambda xp, a: a < 0.5, f64(2 * M))
kernel("equal_i64", call("equal"), ints(3, M), ints(3, M))
kernel("logical_and", call("logical_and"), mask(8 * M), mask(8 * M))
kernel("isnan_f32", call("isnan"), f32(4 * M))
kernel("where_scalar_f64", lambda xp, c, a: xp.where(c, a, 0.0), mask(M), f64(M))
kernel("sign_f32", call("sign"), f32(2 * M))
kernel("round_f64", call("round"), f64(M, scale=9))
kernel("floor_f32", call("floor"), f32(2 * M, scale=9))
kernel("astype_i64_f64", lambda xp, a: xp.astype(a, xp.float64), ints(999, M))
kernel("astype_u8_f32", lambda xp, a: xp.astype(a, xp.float32), ints(255, 4 * M, dtype="uint8"))
kernel("astype_f64_i32", lambda xp, a: xp.astype(a, xp.int32), f64(2 * M, scale=99))

# Elementary functions
for _bits, _dtype in (("f32", "float32"), ("f64", "float64")):
    for _name in ("sin", "cos", "tan", "atan", "sinh", "cosh", "tanh", "asinh", "expm1"):
        kernel(f"{_name}_{_bits}_500k", call(_name), cast(f64(M // 2, scale=2), _dtype))
    for _name in ("asin", "acos", "atanh", "log1p"):
        kernel(f"{_name}_{_bits}", call(_name), unit(M // 2, dtype=_dtype))
    for _name in ("sqrt", "log2", "log10"):
        kernel(f"{_name}_{_bits}", call(_name), positive(M // 2, dtype=_dtype))
    for _name in ("atan2", "hypot", "logaddexp"):
        kernel(f"{_name}_{_bits}", call(_name), cast(f64(M // 2), _dtype), cast(f64(M // 2), _dtype))
    for _power in (4, -0.5, 1.5, 2.2):
        kernel(f"pow_{_power}_{_bits}", call("pow", _power), positive(M // 2, dtype=_dtype))
kernel("pow_f64", call("pow"), positive(M // 2, dtype="float64"), f64(M // 2))
kernel("pow_i64", call("pow", 3), ints(99, M))
kernel("abs_c128", call("abs"), c128(M // 2))
kernel("exp_c128", call("exp"), c128(M // 4))
kernel("log_c128", call("log"), c128(M // 4))
kernel("sqrt_c128", call("sqrt"), c128(M // 4))

# Reductions and scans
kernel("sum_f64_100k", call("sum"), f64(100_000))
kernel("sum_f32_1m", call("sum"), positive(M))
kernel("sum_i32", call("sum"), ints(99, 4 * M, dtype="int32"))
kernel("sum_u8", call("sum"), ints(99, 4 * M, dtype="uint8"))
kernel("sum_c128", call("sum"), c128(M))
kernel("sum_rows_of_16", call("sum", axis=1), f32(200_000, 16))
kernel("sum_rows_of_100", call("sum", axis=1), f32(30_000, 100))
kernel("sum_three_columns", call("sum", axis=0), f64(500_000, 3))
kernel("sum_middle", call("sum", axis=1), f32(100, 200, 100))
kernel("mean_channels", call("mean", axis=(0, 2, 3)), positive(32, 64, 28, 28))
kernel("prod_axis1", call("prod", axis=1), positive(50_000, 40, dtype="float64"))
kernel("max_all_f64", call("max"), f64(2 * M))
kernel("max_axis0", call("max", axis=0), f32(4000, 1000))
kernel("max_rows_of_10", call("max", axis=1), f32(200_000, 10))
kernel("min_i32", call("min", axis=1), ints(9999, 2000, 2000, dtype="int32"))
kernel("argmax_all", call("argmax"), f32(4 * M))
kernel("argmax_axis0", call("argmax", axis=0), f32(2000, 1000))
kernel("argmin_rows_of_20", call("argmin", axis=1), f32(100_000, 20))
kernel("argmax_i64", call("argmax", axis=1), ints(M, 2000, 500))
kernel("var_all", call("var"), f32(4 * M))
kernel("std_axis1", call("std", axis=1), f32(4000, 500))
kernel("var_rows_of_8", call("var", axis=1), f64(200_000, 8))
kernel("norm_rows", call("linalg.vector_norm", axis=1), f32(20_000, 128))
kernel("any_axis1", call("any", axis=1), mask(4000, 2000))
kernel("all_true", call("all"), cast(positive(8 * M), "bool"))
kernel("any_true", call("any"), mask(8 * M))
kernel("count_nonzero", call("count_nonzero"), mask(8 * M))
kernel("cumulative_sum_f32", call("cumulative_sum"), positive(M))
kernel("cumulative_sum_i64", call("cumulative_sum"), ints(99, M))
kernel("cumulative_sum_axis0", call("cumulative_sum", axis=0), f64(2000, 500))
kernel("cumulative_sum_axis1", call("cumulative_sum", axis=1), f32(2000, 500))
kernel("diff", call("diff", axis=1), f64(2000, 500))

# Moving elements
kernel("permute_nchw", lambda xp, a: xp.reshape(xp.permute_dims(a, (0, 2, 3, 1)), (-1,)), f32(16, 64, 48, 48))
kernel("permute_rgb", lambda xp, a: xp.reshape(xp.permute_dims(a, (2, 0, 1)), (-1,)), f32(800, 800, 3))
kernel("transpose_copy_f64", lambda xp, a: xp.reshape(a.T, (-1,)), f64(3000, 500))
kernel("stack_last", lambda xp, *parts: xp.stack(parts, axis=-1), f32(M // 2), f32(M // 2), f32(M // 2))
kernel("concat_axis0", lambda xp, *parts: xp.concat(parts), f64(M), f64(M))
kernel("roll", lambda xp, a: xp.roll(a, 3, axis=1), f32(2000, 1000))
kernel("tile", call("tile", (40, 30)), f32(50, 40))
kernel("repeat", call("repeat", 3), f64(M // 2))
kernel("tril", call("tril"), f64(1200, 1200))
kernel("full_like", call("ones_like"), f32(4 * M))
kernel("take_flat", call("take"), f64(M), ints(M, M))
kernel("take_small_table", call("take"), f32(256), ints(256, M))
kernel("take_columns", call("take", axis=1), f32(2000, 1000), ints(1000, 500))
kernel("take_along_axis", call("take_along_axis", axis=1), f32(2000, 500), ints(500, 2000, 500))
kernel("index_pairs", lambda xp, a, i, j: a[i, j], f32(500, 500), ints(500, M // 2), ints(500, M // 2))
kernel("boolean_rows", lambda xp, a, c: a[c], f32(100_000, 16), mask(100_000))
kernel("boolean_f32", lambda xp, a, c: a[c], f32(1500, 1500), mask(1500, 1500))
kernel("nonzero", lambda xp, c: xp.nonzero(c)[0], mask(2 * M))
kernel("nonzero_2d", lambda xp, c: xp.nonzero(c)[1], mask(1500, 1500))
kernel("nonzero_sparse", lambda xp, a: xp.nonzero(a > 3)[0], f32(2 * M))

# Order and sets
kernel("sort_f64", call("sort", stable=False), f64(M // 2))
kernel("sort_f32_10k", call("sort", stable=False), f32(10_000))
kernel("sort_i32", call("sort", stable=False), ints(2**31, M, dtype="int32"))
kernel("sort_i64", call("sort", stable=False), ints(2**62, M // 2))
kernel("sort_rows_of_16", call("sort", stable=False), f32(30_000, 16))
kernel("sort_rows_of_500", call("sort", stable=False), f64(1000, 500))
kernel("sort_axis0", call("sort", axis=0, stable=False), f32(1000, 500))
kernel("argsort_f32", call("argsort", stable=True), f32(M // 2))
kernel("argsort_rows", call("argsort", stable=True), f64(2000, 100))
kernel("argsort_i64", call("argsort", stable=True), ints(1000, M // 2))
kernel("unique_values_f64", lambda xp, a: xp.sum(xp.unique_values(a) ** 2), f64(300_000))
kernel("unique_inverse", lambda xp, a: xp.unique_inverse(a).inverse_indices, ints(5000, 300_000))
kernel("isin_i64", call("isin"), ints(10**9, 100_000), ints(10**9, 1000))
kernel("searchsorted_short", call("searchsorted"), ascending(64), f64(M // 2))

# Products, factorizations and Fourier transforms
for _rows, _terms, _cols in ((48, 48, 48), (200, 200, 200), (384, 384, 384), (8192, 64, 64), (32, 1024, 1024)):
    linalg(f"matmul_{_rows}x{_terms}x{_cols}", call("matmul"), f32(_rows, _terms), f32(_terms, _cols))
linalg("matmul_f64_128", call("matmul"), f64(128, 128), f64(128, 128))
linalg("matmul_f64_1000", call("matmul"), f64(1000, 1000), f64(1000, 1000))
linalg("matmul_c128", call("matmul"), c128(256, 256), c128(256, 256))
linalg("matmul_i64", call("matmul"), ints(9, 200, 200), ints(9, 200, 200))
linalg("matmul_by_transpose", lambda xp, a, b: a @ b.T, f32(256, 784), f32(512, 784))
linalg("matmul_of_transpose", lambda xp, a, b: a.T @ b, f32(2000, 300), f32(2000, 200))
linalg("matmul_gram_wide", lambda xp, a: a.T @ a, f64(2000, 500))
linalg("matmul_kernel", lambda xp, a: a @ a.T, f32(1500, 100))
linalg("matmul_points", call("matmul"), f64(300_000, 3), f64(3, 3))
linalg("matmul_batched_4", call("matmul"), f64(30_000, 4, 4), f64(30_000, 4, 4))
linalg("matmul_batched_64", call("matmul"), f32(128, 64, 64), f32(128, 64, 64))
linalg("matvec_batched", call("matmul"), f64(20_000, 8, 8), f64(20_000, 8, 1))
linalg("vecmat", call("matmul"), f64(2000), f64(2000, 1000))
linalg("dot", call("matmul"), f64(M), f64(M))
linalg("vecdot_rows", call("vecdot"), f32(20_000, 100), f32(20_000, 100))
linalg("cross", call("linalg.cross"), f64(200_000, 3), f64(200_000, 3))
linalg("solve_100", call("linalg.solve"), spd(100, 100), f64(100, 2))
linalg("solve_1500", call("linalg.solve"), spd(1500, 1500), f64(1500, 2))
linalg("solve_batched_16", call("linalg.solve"), spd(2000, 16, 16), f64(2000, 16, 1))
linalg("inv_400", call("linalg.inv"), spd(400, 400))
linalg("inv_batched_32", call("linalg.inv"), spd(300, 32, 32))
linalg("det_batched", call("linalg.det"), spd(30_000, 3, 3))
linalg("slogdet_700", lambda xp, a: xp.linalg.slogdet(a)[1], spd(700, 700))
linalg("cholesky_300", call("linalg.cholesky"), spd(300, 300))
linalg("cholesky_f32_2000", call("linalg.cholesky"), cast(spd(2000, 2000), "float32"))
linalg("cholesky_batched", call("linalg.cholesky"), spd(10_000, 8, 8))
linalg("qr_600", lambda xp, a: xp.abs(xp.linalg.qr(a)[1]), f64(600, 600))
linalg("qr_tall", lambda xp, a: xp.abs(xp.linalg.qr(a)[1]), f64(5000, 50))
linalg("qr_batched", lambda xp, a: xp.abs(xp.linalg.qr(a)[1]), f64(3000, 6, 6))
linalg("eigh_700", lambda xp, a: xp.linalg.eigh(a)[0], spd(700, 700))
linalg("eigvalsh_500", call("linalg.eigvalsh"), spd(500, 500))
linalg("eigh_batched", lambda xp, a: xp.linalg.eigh(a)[0], spd(5000, 3, 3))
linalg("svd_400", lambda xp, a: xp.linalg.svd(a)[1], f64(400, 400))
linalg("svdvals_400", call("linalg.svdvals"), f64(400, 400))
linalg("svd_wide", lambda xp, a: xp.linalg.svd(a, full_matrices=False)[1], f64(100, 2000))
linalg("svd_batched", lambda xp, a: xp.linalg.svd(a)[1], f64(3000, 3, 3))
linalg("pinv", call("linalg.pinv"), f64(500, 120))
linalg("fft_4096", call("fft.fft"), c128(4096))
linalg("fft_100k", call("fft.fft"), c128(100_000))
linalg("fft_c64_rows", call("fft.fft"), cast(c128(2000, 256), "complex64"))
linalg("fft_columns", call("fft.fft", axis=0), c128(512, 512))
linalg("fftn_volume", call("fft.fftn"), cast(c128(64, 64, 64), "complex64"))
linalg("rfft_rows_of_32", call("fft.rfft"), f64(20_000, 32))
linalg("rfft_rows_of_400", call("fft.rfft"), f32(3000, 400))
linalg("irfft_rows", call("fft.irfft"), c128(1000, 257))


# Whole computations
@workload("more_programs", positive(M // 2, dtype="float64"), positive(M // 2, dtype="float64"))
def option_prices(xp: Any, spot: Any, years: Any) -> Any:
    def normal(d: Any) -> Any:
        return 0.5 * (1 + xp.tanh(0.7978845608 * (d + 0.044715 * d**3)))

    spread = 0.3 * xp.sqrt(years)
    d = (xp.log(spot) + 0.065 * years) / spread
    return spot * normal(d) - xp.exp(-0.02 * years) * normal(d - spread)


@workload("more_programs", f32(1500, 64), f32(2000, 64))
def nearest_neighbours(xp: Any, a: Any, b: Any) -> Any:
    squares = xp.sum(a * a, axis=1)[:, None] + xp.sum(b * b, axis=1) - 2 * (a @ b.T)
    return xp.min(xp.sqrt(xp.clip(squares, 0.0, None)), axis=1)


@workload("more_programs", f64(20_000, 80))
def correlations(xp: Any, x: Any) -> Any:
    z = (x - xp.mean(x, axis=0)) / xp.std(x, axis=0)
    return z.T @ z / x.shape[0]


@workload("more_programs", cast(mask(1000, 1000), "int32"))
def life_step(xp: Any, cells: Any) -> Any:
    rows = cells + xp.roll(cells, 1, axis=0) + xp.roll(cells, -1, axis=0)
    around = rows + xp.roll(rows, 1, axis=1) + xp.roll(rows, -1, axis=1) - cells
    return (around == 3) | ((around == 2) & (cells == 1))


@workload("more_programs", c128(300, 300))
def mandelbrot(xp: Any, c: Any) -> Any:
    z = c
    for _ in range(10):
        z = xp.where(xp.abs(z) < 2, z * z + c, z)
    return xp.abs(z) < 2


@workload("more_programs", spd(300, 300), f64(300))
def conjugate_gradients(xp: Any, a: Any, b: Any) -> Any:
    x, rest, direction = xp.zeros_like(b), b, b
    for _ in range(20):
        image, size = a @ direction, rest @ rest
        step = size / (direction @ image)
        x, rest = x + step * direction, rest - step * image
        direction = rest + (rest @ rest) / size * direction
    return x


@workload("more_programs", f32(2000, 512), f32(512))
def spectrogram(xp: Any, frames: Any, window: Any) -> Any:
    return xp.log1p(xp.abs(xp.fft.rfft(frames * window)) ** 2)


# Gradients
@workload("more_grad", f32(256, 256, scale=0.05), f32(512, 256), f32(256, 10), ints(10, 512, 1))
def two_layers(xp: Any, w: Any, x: Any, v: Any, labels: Any) -> Any:
    logits = xp.tanh(x @ w) @ v
    return xp.mean(xp.log(xp.sum(xp.exp(logits), axis=1)) - xp.take_along_axis(logits, labels, axis=1)[:, 0])


@workload("more_grad", f32(800, 800))
def total_variation(xp: Any, u: Any) -> Any:
    return xp.sum(xp.sqrt((u[1:, 1:] - u[:-1, 1:]) ** 2 + (u[1:, 1:] - u[1:, :-1]) ** 2 + 1e-3))


@workload("more_grad", f32(5000, 64), ints(5000, 20_000), ints(5000, 20_000))
def embeddings(xp: Any, table: Any, i: Any, j: Any) -> Any:
    return xp.mean(xp.tanh(xp.sum(xp.take(table, i, axis=0) * xp.take(table, j, axis=0), axis=1) / 8))


@workload("more_grad", f32(2048, 512), f32(2048, 512))
def normalised_rows(xp: Any, x: Any, y: Any) -> Any:
    z = (x - xp.mean(x, axis=1, keepdims=True)) / xp.std(x, axis=1, keepdims=True)
    return xp.sum(xp.where(z > 0, z, 0.1 * z) * y)


@workload("more_grad", f64(400, 3))
def pair_energy(xp: Any, p: Any) -> Any:
    squares = xp.sum((p[:, None, :] - p) ** 2, axis=-1) + 1
    return xp.sum(squares**-6 - squares**-3)


@workload("more_grad", f64(300, 300))
def cholesky_logdet(xp: Any, a: Any) -> Any:
    return xp.sum(xp.log(xp.linalg.diagonal(xp.linalg.cholesky(a @ a.T + xp.eye(300, dtype=a.dtype)))))


@workload("more_grad", f32(32, 32, scale=0.2), f32(40, 16, 32))
def recurrence(xp: Any, w: Any, x: Any) -> Any:
    h = x[0, ...]
    for t in range(1, 40):
        h = xp.tanh(h @ w + x[t, ...])
    return xp.sum(h**2)
