"""Times Python's own loops under `compile`, beside Numba: `against_numba.py [--npbench CHECKOUT] [NAME...]`.

The programs are those of `element_loops.py`, whose results must agree with Numba's, or else NPBench's, against NumPy's.
"""

import argparse
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import element_loops
import numba
import numpy
from npbench import agree, bound, description, inputs_for, load, names_in, outcome
from turns import best_times

import arrayx
import arrayx.numpy

LEAST_MEAN, LEAST, LONGEST_START, MOST_EAGER = 1.5, 1 / 3, 1, 2


class Row(NamedTuple):
    agrees: bool
    is_eager: bool
    times: list[float]  # ours, and Numba's if it can run the program
    starts: list[float]  # what the first calls take beyond those


def first_call(call: "partial[Any]") -> tuple[list[Any], float]:
    start = time.perf_counter()
    found = outcome(call)
    return found, time.perf_counter() - start


def compare(kernel: Any, theirs: Callable[[], Any], reference: Any, inputs: list[Any], info: dict[str, Any]) -> Row:
    sides = [partial(bound, arrayx.compile(kernel), arrayx.numpy, inputs)]
    with warnings.catch_warnings(record=True) as warned:
        got, first = first_call(sides[0]())
    firsts = [first]
    try:
        side = partial(bound, theirs(), numpy, inputs)
        firsts.append(first_call(side())[1])
        sides.append(side)
    except (FileNotFoundError, numba.errors.NumbaError):
        pass
    times, want = best_times(sides, budget=3), outcome(bound(reference, numpy, inputs))
    agrees = all(agree(x, y, info) for x, y in zip(got, want, strict=True))
    is_eager = any("eagerly" in str(each.message) for each in warned)
    return Row(agrees, is_eager, times, [first - later for first, later in zip(firsts, times, strict=True)])


def measure_own(name: str) -> Row:
    ours, theirs = (load(Path(element_loops.__file__), np) for np in (arrayx.numpy, numpy))
    theirs |= {key: numba.njit(each) for key, each in theirs.items() if type(each) is FunctionType}
    return compare(ours[name], lambda: theirs[name], theirs[name], list(element_loops.arguments()[name]), {})


def measure_npbench(checkout: Path, preset: str, name: str) -> Row:
    info, stem = description(checkout, name)

    def kernel(suffix: str, np: Any) -> Any:
        return load(stem.with_name(f"{stem.name}_{suffix}.py"), np)[info["func_name"]]

    kernels = kernel("numpy", arrayx.numpy), partial(kernel, "numba_n", numpy), kernel("numpy", numpy)
    return compare(*kernels, inputs_for(info, stem, preset), info)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--npbench", type=Path, metavar="CHECKOUT")
    parser.add_argument("--preset", default="S")
    options = parser.parse_args()
    names = options.names or (names_in(options.npbench) if options.npbench else list(element_loops.arguments()))
    measure = partial(measure_npbench, options.npbench, options.preset) if options.npbench else measure_own
    rows, ratios = dict[str, Row](), []
    print(f"{'ms':26}{'arrayx':>10}{'start':>10}{'Numba':>10}{'start':>10}{'speed-up':>10}")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        for name, row in zip(names, processes.map(measure, names), strict=True):
            rows[name], speeds = row, [theirs / row.times[0] for theirs in row.times[1:]]
            ratios += speeds
            cells = [f"{1e3 * t:10.2f}{1e3 * start:10.0f}" for t, start in zip(row.times, row.starts, strict=True)]
            print(f"{name:26}{''.join(cells)}", *[f"{speed:9.2f}" for speed in speeds], flush=True)
    mean, start = statistics.geometric_mean(ratios), max(row.starts[0] for row in rows.values())
    wrong, eager = [name for name in rows if not rows[name].agrees], [name for name in rows if rows[name].is_eager]
    print(f"Geometric mean of {len(ratios)}: {mean:.2f}, and at least {min(ratios):.2f}. Longest start: {start:.2f} s")
    print(f"Wrong: {', '.join(wrong) or 'none'}. Eager: {', '.join(eager) or 'none'}")
    is_quick = (mean >= LEAST_MEAN or not options.npbench) and min(ratios) >= LEAST and start <= LONGEST_START
    return is_quick and not wrong and len(eager) <= MOST_EAGER


if __name__ == "__main__":
    sys.exit(not main())
