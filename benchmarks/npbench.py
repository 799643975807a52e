"""Runs NPBench's unchanged NumPy kernels on `arrayx.numpy`, beside NumPy: `npbench.py CHECKOUT [NAME...]`.

Only the kernel's `import numpy` is changed. Its inputs are of size S, and its results and arguments must agree.
"""

import builtins
import json
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy
from turns import best_times

import arrayx.numpy

LEAST_MEAN, LEAST = 1.2, 0.5
ELEMENT_LOOPS = ("crc16", "nussinov", "seidel_2d")  # which only compiling can make quick


def load(path: Path, np: Any) -> dict[str, Any]:
    """Return the globals of a file, in which alone `import numpy` gives `np`."""

    def importer(name: str, *rest: Any) -> Any:
        return np if name == "numpy" else __import__(name, *rest)

    scope = {"__name__": path.stem, "__builtins__": {**vars(builtins), "__import__": importer}}
    exec(compile(path.read_bytes(), path, "exec"), scope)
    return scope


def names_in(checkout: Path) -> list[str]:
    return sorted(path.stem for path in checkout.glob("bench_info/*.json"))


def description(checkout: Path, name: str) -> tuple[dict[str, Any], Path]:
    """Return what NPBench says of a program, and how the paths of its files begin."""
    info = json.loads((checkout / "bench_info" / f"{name}.json").read_bytes())["benchmark"]
    return info, checkout / "npbench" / "benchmarks" / info["relative_path"] / info["module_name"]


def inputs_for(info: dict[str, Any], stem: Path, preset: str = "S") -> list[Any]:
    data = dict(info["parameters"][preset])
    if init := info.get("init"):
        made = load(stem.with_suffix(".py"), numpy)[init["func_name"]](*[data[name] for name in init["input_args"]])
        data.update(zip(init["output_args"], made if len(init["output_args"]) > 1 else [made], strict=False))
    return [data[name] for name in info["input_args"]]


def bound(kernel: Callable[..., Any], np: Any, inputs: list[Any]) -> "partial[Any]":
    return partial(kernel, *[np.array(x) if isinstance(x, numpy.ndarray) else x for x in inputs])


def outcome(call: "partial[Any]") -> list[Any]:
    result = call()
    returned = result if isinstance(result, tuple | list) else [] if result is None else [result]
    return [numpy.asarray(x) for x in (*call.args, *returned)]


def agree(got: Any, want: Any, info: dict[str, Any]) -> bool:
    """These are NPBench's tolerances."""
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    if numpy.allclose(got, want, info.get("rtol", 1e-5), info.get("atol", 1e-8), equal_nan=True):
        return True
    return bool(numpy.linalg.norm(got - want) < info.get("norm_error", 1e-5) * numpy.linalg.norm(want))


def measure(checkout: Path, name: str) -> tuple[bool, list[float]]:
    info, stem = description(checkout, name)
    inputs, path = inputs_for(info, stem), stem.with_name(f"{stem.name}_numpy.py")
    sides = [partial(bound, load(path, np)[info["func_name"]], np, inputs) for np in (numpy, arrayx.numpy)]
    want, got = (outcome(side()) for side in sides)
    return all(agree(x, y, info) for x, y in zip(got, want, strict=True)), best_times(sides, budget=3)


def main(checkout: str = "", *chosen: str) -> int:
    names = chosen or names_in(Path(checkout))
    if not checkout or not names:
        sys.exit("Give a checkout of spcl/npbench: make bench-npbench NPBENCH_DIR=path")
    ratios, wrong = {}, []
    print(f"{'':26}{'NumPy ms':>10}{'arrayx ms':>10}{'speed-up':>10}")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        for name, (agrees, (theirs, ours)) in zip(
            names, processes.map(partial(measure, Path(checkout)), names), strict=True
        ):
            ratios[name] = theirs / ours
            wrong += [name] * (not agrees)
            print(f"{name:26}{theirs * 1e3:10.2f}{ours * 1e3:10.2f}{ratios[name]:10.2f}", flush=True)
    mean = statistics.geometric_mean(ratios.values())
    slow = [name for name, ratio in ratios.items() if ratio < LEAST and name not in ELEMENT_LOOPS]
    print(f"Geometric mean of {len(ratios)}: {mean:.2f}")
    print(
        f"Wrong: {', '.join(wrong) or 'none'}. Under {LEAST}, but for loops over elements: {', '.join(slow) or 'none'}"
    )
    return bool(wrong or slow or mean < LEAST_MEAN)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
