"""What the speed-ups do not show: peak memory, growth with size, a busy core, and the distance to the hardware."""

import argparse
import ctypes
import math
import os
import re
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

import numpy as np
from growth import NEEDS
from process import HERE, Worker
from worker import prepare, seconds_per_call
from workload import REGISTRY

import arrayx

FILES = (HERE / "growth.py", HERE / "variety.py", HERE / "models.py")  # the first imports workloads.py
MEGABYTE = 1 << 20


def names_in(*groups: str, match: str) -> list[str]:
    return [name for name, work in REGISTRY.items() if work.group in groups and re.search(match, name)]


def peak_bytes(library: str, name: str) -> float:
    with Worker(library, FILES) as worker:
        return worker.figure("bytes", peak=name)


def memory(match: str) -> bool:
    """The most that each program holds beyond its inputs, against NumPy."""
    print(f"{'peak MiB':24}{'arrayx':>10}{'numpy':>10}{'ratio':>10}")
    ratios = []
    for name in names_in("programs", "more_programs", match=match):
        ours, theirs = peak_bytes("arrayx", name), peak_bytes("numpy", name)
        ratios.append(ours / theirs)
        print(f"{name:24}{ours / MEGABYTE:10.2f}{theirs / MEGABYTE:10.2f}{ratios[-1]:10.2f}", flush=True)
    return max(ratios, default=0) <= 1.25


def training(match: str) -> bool:
    """The peak resident memory of a process that trains each model, and the part that the model adds."""
    print(f"{'peak MiB':24}{'arrayx':>10}{'torch':>10}{'added':>10}{'by torch':>10}")
    met = True
    for name in names_in("train", "more_train", match=match):
        with Worker("arrayx", FILES) as ours, Worker("torch", FILES) as theirs:
            replies = [worker.ask(train=name) for worker in (ours, theirs)]
        sizes = [reply[key] / MEGABYTE for key in ("resident", "added") for reply in replies]
        met &= sizes[0] <= sizes[1]
        print(f"{name:24}" + "".join(f"{size:10.1f}" for size in sizes), flush=True)
    return met


def growth(match: str) -> bool:
    """How time and memory grow with ten times the elements. Half as much again is allowed for the caches' share."""
    print(f"{'growth':24}{'needed':>10}{'time':>10}{'memory':>10}")
    met = True
    for name in filter(partial(re.search, match), NEEDS):
        with Worker("arrayx", FILES) as small, Worker("arrayx", FILES) as large:
            sizes = [worker.figure("bytes", peak=f"{name}_x{times}") for worker, times in ((small, 1), (large, 10))]
            slower = median(large.figure("seconds") / small.figure("seconds") for _ in range(5))
        met &= slower <= 1.5 * NEEDS[name] and sizes[1] <= 10.5 * sizes[0]
        print(f"{name:24}{NEEDS[name]:10.1f}{slower:10.1f}{sizes[1] / sizes[0]:10.1f}", flush=True)
    return met


def busy(match: str) -> bool:
    """The mean time on all threads over that on one, while another process keeps one core busy."""
    core = max(os.sched_getaffinity(0))
    spinner = subprocess.Popen(
        [sys.executable, "-c", f"import os\nos.sched_setaffinity(0, [{core}])\nwhile True: pass"]
    )
    ratios = {}
    print(f"{'beside a busy core':24}{'slower':>10}")
    try:
        with Worker("arrayx", FILES) as pooled, Worker("arrayx", FILES, ARRAYX_NUM_THREADS="1") as alone:
            for name in names_in("small", "kernels", "linalg", "programs", "grad", match=match):
                for worker in (pooled, alone):
                    worker.figure("first", prepare=name, compiled=False)
                ratios[name] = median(
                    pooled.figure("mean", window=0.15) / alone.figure("mean", window=0.15) for _ in range(3)
                )
                print(f"{name:24}{ratios[name]:10.2f}", flush=True)
    finally:
        spinner.kill()
    return max(ratios.values(), default=0) <= 1.5


def copy_rate(pool: ThreadPoolExecutor, nbytes: int) -> float:
    """The bytes read and written in a second by the C library's `memmove` on every core, in so much memory."""

    def rate(_: int) -> float:
        halves = np.ones((2, nbytes // 2 // arrayx.get_num_threads()), np.uint8)
        to, source = (half.ctypes.data for half in halves)
        return halves.nbytes / seconds_per_call(lambda: ctypes.memmove(to, source, halves[0].size))

    return sum(pool.map(rate, range(arrayx.get_num_threads())))


def arithmetic_rate(pool: ThreadPoolExecutor, multiply_and_add: Callable[[int], float]) -> float:
    start = time.perf_counter()
    done = sum(pool.map(multiply_and_add, [5 * 10**7] * arrayx.get_num_threads()))
    return done / (time.perf_counter() - start)


def limits(match: str) -> bool:
    """Each kernel's traffic beside a copy's in as much memory, and each product's arithmetic beside the cores' peak."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, str(HERE / "peak.c"), "-o", f"{folder}/peak.so"], check=True)
        multiply_and_add = ctypes.CDLL(f"{folder}/peak.so").multiply_and_add
    multiply_and_add.argtypes, multiply_and_add.restype = [ctypes.c_long], ctypes.c_double
    print(f"{'GB/s or GFLOP/s':24}{'arrayx':>10}{'limit':>10}{'share':>10}")
    with ThreadPoolExecutor(arrayx.get_num_threads()) as pool:
        for name in names_in("kernels", "linalg", match=match):
            inputs, is_product = REGISTRY[name].inputs(0), name.startswith("matmul")
            if not is_product and (REGISTRY[name].group == "linalg" or re.search("sort|unique", name)):
                continue
            call = prepare("arrayx", REGISTRY[name], False).call
            result = call()
            if is_product:
                amount = 2 * result.size * (inputs[0].shape[-1] if len(inputs) > 1 else inputs[0].shape[0])
                limit = max(arithmetic_rate(pool, multiply_and_add) for _ in range(5)) * 4 / result.dtype.itemsize
            else:
                amount = sum(x.nbytes for x in inputs) + math.prod(result.shape) * result.dtype.itemsize
                limit = copy_rate(pool, amount)
            del result
            ours = amount / min(seconds_per_call(call) for _ in range(3))
            print(f"{name:24}{ours / 1e9:10.1f}{limit / 1e9:10.1f}{ours / limit:10.2f}", flush=True)
    return True


CHECKS = {check.__name__: check for check in (memory, training, growth, busy, limits)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=CHECKS)
    parser.add_argument("--match", default="", help="only workloads whose name has a match for this pattern")
    options = parser.parse_args()
    for path in FILES[1:]:
        runpy.run_path(str(path))
    missed = [name for name in options.checks if not CHECKS[name](options.match)]
    print(f"over the bound: {', '.join(missed)}" if missed else "within the bounds")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
