"""Workloads at two sizes, the second with ten times the elements. Both are beyond the caches."""

import math
from collections.abc import Callable
from typing import Any

from workload import Maker, add, ascending, c128, f32, f64, ints, mask, positive, spd
from workloads import heat_stencil, rosenbrock, softmax

# By how much each algorithm's work grows.
NEEDS: dict[str, float] = {}


def pair(
    name: str, size: int, work: Callable[[int], float], function: Any, makers: Callable[[int], list[Maker]]
) -> None:
    NEEDS[name] = work(10 * size) / work(size)
    for times in (1, 10):
        add("growth_grad" if name.endswith("grad") else "growth", f"{name}_x{times}", function, *makers(times * size))


def n_log_n(n: int) -> float:
    return n * math.log(n)


def cubed_side(n: int) -> float:
    return math.isqrt(n) ** 3


def square(n: int) -> tuple[int, int]:
    return math.isqrt(n), math.isqrt(n)


M = 1_000_000

pair("add", 8 * M, float, lambda xp, a, b: a + b, lambda n: [f32(n), f32(n)])
pair("exp", 8 * M, float, lambda xp, a: xp.exp(a), lambda n: [f32(n)])
pair("sum_axis0", 8 * M, float, lambda xp, a: xp.sum(a, axis=0), lambda n: [f64(*square(n))])
pair("cumulative_sum", 4 * M, float, lambda xp, a: xp.cumulative_sum(a), lambda n: [f64(n)])
pair("transpose_copy", 8 * M, float, lambda xp, a: xp.reshape(a.T, (-1,)), lambda n: [f32(*square(n))])
pair("boolean_index", 4 * M, float, lambda xp, a, c: a[c], lambda n: [f64(n), mask(n)])
pair("take_rows", 8 * M, float, lambda xp, a, i: a[i], lambda n: [f32(n // 64, 64), ints(n // 64, n // 64)])
pair("median", 4 * M, float, lambda xp, a: xp.median(a), lambda n: [f64(n)])
pair("sort", 2 * M, n_log_n, lambda xp, a: xp.sort(a), lambda n: [f64(n)])
pair("argsort", 2 * M, n_log_n, lambda xp, a: xp.argsort(a), lambda n: [f64(n)])
pair("unique_counts", 2 * M, n_log_n, lambda xp, a: xp.unique_counts(a).counts, lambda n: [ints(n // 10, n)])
pair("searchsorted", M, float, lambda xp, a, b: xp.searchsorted(a, b), lambda n: [ascending(100_000), f64(n)])
pair("fft", 2 * M, n_log_n, lambda xp, a: xp.fft.fft(a), lambda n: [c128(n)])
pair("matmul", M, cubed_side, lambda xp, a, b: a @ b, lambda n: [f32(*square(n)), f32(*square(n))])
pair("solve", M, cubed_side, lambda xp, a: xp.linalg.solve(a, a[0]), lambda n: [f64(*square(n))])
pair("cholesky", M, cubed_side, lambda xp, a: xp.linalg.cholesky(a), lambda n: [spd(*square(n))])
pair("eigh", M // 4, cubed_side, lambda xp, a: xp.linalg.eigh(a)[0], lambda n: [spd(*square(n))])
pair("inv_batched", 2 * M, float, lambda xp, a: xp.linalg.inv(a), lambda n: [positive(n // 16, 4, 4, dtype="float64")])
pair("softmax", 8 * M, float, softmax, lambda n: [f32(n // 1000, 1000)])
pair("heat_stencil", 4 * M, float, heat_stencil, lambda n: [f64(*square(n))])
pair("rosenbrock_grad", 2 * M, float, rosenbrock, lambda n: [f64(n)])
