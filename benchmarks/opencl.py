"""Time arrayx beside pyopencl.array on one OpenCL device, after checking that both give the same results.

Both sides take their memory from a pool, and each timing waits for the device.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from time import perf_counter
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pyopencl.clmath as cl_math
from pyopencl.tools import ImmediateAllocator, MemoryPool

import arrayx as xp

NAIVE = """
__kernel void multiply(__global float *c, __global const float *a, __global const float *b, int n) {
    int column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}
"""
PEER = SimpleNamespace(
    **{name: getattr(cl_math, name) for name in ("exp", "log", "sin", "sqrt", "tanh")},
    **{name: getattr(cl_array, name) for name in ("sum", "max", "min", "maximum")},
    vecdot=cl_array.dot,
)


class Case(NamedTuple):
    function: Callable[..., Any]  # of a namespace and two arrays
    target: float = 1
    dtype: str = "float32"
    is_compiled: bool = False


CASES = {
    "add": Case(lambda ns, x, y: x + y),
    "add_float64": Case(lambda ns, x, y: x + y, dtype="float64"),
    "multiply_int32": Case(lambda ns, x, y: x * y, dtype="int32"),
    "scale": Case(lambda ns, x, y: x * 2.5),
    "divide": Case(lambda ns, x, y: x / y),
    "greater": Case(lambda ns, x, y: x > y),
    "maximum": Case(lambda ns, x, y: ns.maximum(x, y)),
    "sqrt": Case(lambda ns, x, y: ns.sqrt(x)),
    "exp": Case(lambda ns, x, y: ns.exp(x)),
    "log": Case(lambda ns, x, y: ns.log(x)),
    "sin": Case(lambda ns, x, y: ns.sin(x)),
    "tanh": Case(lambda ns, x, y: ns.tanh(x)),
    "power": Case(lambda ns, x, y: x**y),
    "sum": Case(lambda ns, x, y: ns.sum(x)),
    "sum_float64": Case(lambda ns, x, y: ns.sum(x), dtype="float64"),
    "max": Case(lambda ns, x, y: ns.max(x)),
    "vecdot": Case(lambda ns, x, y: ns.vecdot(x, y)),
    "arithmetic_chain": Case(lambda ns, x, y: ((x * y + x) * 0.5 - y) * (x + 2) / y, 2, is_compiled=True),
    "function_chain": Case(lambda ns, x, y: ns.tanh(x * y + 1) * ns.exp(-x) + ns.sqrt(y), 2, is_compiled=True),
}


def medians(calls: list[tuple[Callable[[], Any], Callable[[], Any]]], rounds: int) -> list[float]:
    """The calls take turns, so that a slow spell of the machine falls on all."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for (call, wait), own in zip(calls, times, strict=True):
            start = perf_counter()
            call()
            wait()
            own.append(perf_counter() - start)
    return [statistics.median(own) for own in times]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="opencl:0")
    parser.add_argument("--size", type=int, default=10_000_000)
    parser.add_argument("--match", default="", help="run only the rows whose names have this")
    options = parser.parse_args()
    device, rng, missed = xp.Device(options.device), np.random.default_rng(0), []
    queue = cl.CommandQueue(cl.Context([device._found.native]))
    pool = MemoryPool(ImmediateAllocator(queue))
    print(f"{device._found.name}\n{'ms per call':18}{'arrayx':>9}{'peer':>9}{'speed-up':>10}{'target':>8}")

    def report(name: str, ours: Callable[[], Any], theirs: Callable[[], Any], target: float, rounds: int) -> None:
        np.testing.assert_allclose(np.asarray(ours().to_device("cpu")), theirs().get(), rtol=1e-3, atol=1e-5)
        mine, peer = medians([(ours, lambda: xp.synchronize(device)), (theirs, queue.finish)], rounds)
        print(f"{name:18}{mine * 1e3:9.2f}{peer * 1e3:9.2f}{peer / mine:10.2f}{target:8}", flush=True)
        missed.extend([name] * (peer / mine < target))

    def on_both(shape: tuple[int, ...], dtype: str) -> tuple[list[Any], list[Any]]:
        given = [rng.uniform(1, 4, shape).astype(dtype) for _ in range(2)]
        return [xp.asarray(x, device=device) for x in given], [cl_array.to_device(queue, x, pool) for x in given]

    def compare(name: str, case: Case) -> None:
        (ours, theirs), function = on_both((options.size,), case.dtype), case.function
        mine = xp.compile(lambda x, y: function(xp, x, y)) if case.is_compiled else lambda x, y: function(xp, x, y)
        report(name, lambda: mine(*ours), lambda: function(PEER, *theirs), case.target, 15)

    for name, case in CASES.items():
        if options.match in name and case.dtype in xp.__array_namespace_info__().dtypes(device=device):
            compare(name, case)
    if options.match in "matmul_1024":
        (a, b), theirs = on_both((1024, 1024), "float32")
        kernel, product = (
            cl.Kernel(cl.Program(queue.context, NAIVE).build(), "multiply"),
            cl_array.empty_like(theirs[0]),
        )

        def naive() -> Any:
            kernel(queue, product.shape, None, product.data, theirs[0].data, theirs[1].data, np.int32(len(product)))
            return product

        report("matmul_1024", lambda: a @ b, naive, 5, 3)
    print(f"under the target: {', '.join(missed)}" if missed else "all at their targets")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
