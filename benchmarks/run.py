"""Time arrayx beside NumPy, PyTorch and JAX on the same work, in one run.

Each library has a process of its own, paused while another is timed, and they take turns on each
workload, so drift in the machine's speed hits all alike. A row's speed-up is the fastest peer's
time over the subject's. A result that differs from the first peer's fails the row.
"""

import argparse
import json
import re
import runpy
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np
from process import WORKLOAD_FILES, Worker
from workload import REGISTRY

PEERS = ("numpy", "torch", "jax")

# For one run of a suite: each workload's seconds a call in each library, and its "speed-up".
Run = dict[str, dict[str, float]]


class Suite(NamedTuple):
    groups: tuple[str, ...]
    peers: tuple[str, ...]
    mean_target: float
    row_target: float
    compiled: bool = False


SUITES = {
    "small": Suite(("small",), ("torch",), 1.4, 0.8),
    "kernels": Suite(("kernels",), PEERS, 1.3, 0.7),
    "linalg": Suite(("linalg",), PEERS, 1.1, 0.6),
    "programs": Suite(("programs",), PEERS, 1.3, 0.5),
    "grad": Suite(("grad",), ("torch",), 1.3, 0.6),
    "train": Suite(("train",), ("torch",), 1.1, 0.75),
    "compiled": Suite(("programs", "grad"), ("jax",), 2.0, 0.9, compiled=True),
    "arithmetic": Suite(("arithmetic",), ("jax",), 1.3, 0.9, compiled=True),
    "compiled_train": Suite(("train",), ("torch",), 2.5, 0.9, compiled=True),
}
SUITES |= {
    f"more_{title}": SUITES[title]._replace(groups=(f"more_{title}",))
    for title in ("kernels", "linalg", "programs", "grad", "train")
}
SUITES["more_compiled"] = SUITES["compiled"]._replace(groups=("more_programs", "more_grad"))
SUITES["more_compiled_train"] = SUITES["compiled_train"]._replace(groups=("more_train",), mean_target=1.1)
# A compiled row must also be no slower than the subject's eager run, and what its first call takes beyond one such run
# must be at most this share of JAX's first call. PyTorch is never compiled.
FIRST_CALL_SHARE = 0.2
LOSS_TOLERANCE = 1e-6  # between compiled and eager training steps, as a fused sum may add in another order


def agree(got: dict[str, Any], want: dict[str, Any]) -> bool:
    tolerance = 1e-3 if want["dtype"] in ("float32", "complex64") else 1e-8
    scale = np.max(np.abs(want["values"]))
    same_type = (got["shape"], got["dtype"]) == (want["shape"], want["dtype"])
    return same_type and np.allclose(got["values"], want["values"], tolerance, tolerance * scale)


def measure(name: str, suite: Suite, workers: dict[str, Worker], rounds: int) -> dict[str, dict[str, Any]]:
    row = {
        library: worker.ask(prepare=name, compiled=suite.compiled and library != "eager")
        for library, worker in workers.items()
    }
    reference = row[suite.peers[0]].get("digests")
    for cell in row.values():
        if "error" not in cell and not (reference and all(map(agree, cell["digests"], reference))):
            cell["error"] = f"result differs from {suite.peers[0]}'s"
    subject = next(iter(row.values()))
    got, want = (cell.get("losses", []) for cell in (subject, row.get("eager", {})))
    if got and want and not np.allclose(got, want, LOSS_TOLERANCE, 0):
        subject["error"] = "losses differ from those of eager steps"
    for _ in range(rounds):
        for library, cell in row.items():
            if "error" not in cell:
                reply = workers[library].ask()
                reply["seconds"] = min(reply.get("seconds", np.inf), cell.get("seconds", np.inf))
                cell.update(reply)
    return row


def run_once(title: str, names: list[str], options: argparse.Namespace) -> Run:
    """Print a table, and return the rows that did not fail."""
    suite = SUITES[title]
    libraries = {name: name for name in (options.subject, *suite.peers, *(("numpy",) if title == "small" else ()))}
    libraries |= {"eager": options.subject} if suite.compiled else {}
    print(f"\n{title + ' (us per call)':30}" + "".join(f"{library:>12}" for library in libraries) + "    speed-up")
    run: Run = {}
    with ExitStack() as stack:
        workers = {column: stack.enter_context(Worker(each, options.workloads)) for column, each in libraries.items()}
        for name in names:
            row = measure(name, suite, workers, options.rounds)
            line = f"{name:30}" + "".join(
                f"{'-':>12}" if "error" in cell else f"{cell['seconds'] * 1e6:12.2f}" for cell in row.values()
            )
            errors = [f"{library}: {cell['error']}" for library, cell in row.items() if "error" in cell]
            if errors:
                print(line, "  FAILED", "; ".join(errors), flush=True)
                continue
            times = run[name] = {library: cell["seconds"] for library, cell in row.items()}
            times["speed-up"] = min(times[peer] for peer in suite.peers) / times[options.subject]
            line += f"{times['speed-up']:12.2f}"
            if suite.compiled:
                times |= {f"{library} first": cell["first"] for library, cell in row.items()}
                times["over eager"] = times["eager"] / times[options.subject]
                if "jax" in row:
                    times["first share"] = (row[options.subject]["first"] - times["eager"]) / row["jax"]["first"]
                line += "   first call, ms: " + " / ".join(f"{cell['first'] * 1e3:.0f}" for cell in row.values())
            print(line, flush=True)
    return run


def run_suite(title: str, options: argparse.Namespace) -> dict[str, Any]:
    """Return the medians over the runs, and whether they meet the targets."""
    suite = SUITES[title]
    names = [name for name, work in REGISTRY.items() if work.group in suite.groups and re.search(options.match, name)]
    runs = [run_once(title, names, options) for _ in range(options.runs if names else 0)]
    passed = [name for name in names if all(name in run for run in runs)]
    if not passed:
        print(
            f"{title}: all {len(names)} workloads failed"
            if names
            else f"{title}: no workload matches {options.match!r}"
        )
        return {"met": False}
    rows = {name: {key: median(run[name][key] for run in runs) for key in runs[0][name]} for name in passed}
    mean = median(geometric_mean(run[name]["speed-up"] for name in passed) for run in runs)
    least, worst = min((row["speed-up"], name) for name, row in rows.items())
    print(
        f"{title}: geometric mean {mean:.2f} (target {suite.mean_target}), "
        f"worst {worst} {least:.2f} (target {suite.row_target}), {len(names) - len(passed)} failed"
    )
    is_met = passed == names and mean >= suite.mean_target and least >= suite.row_target
    if suite.compiled:
        gain, slowest = min((row["over eager"], name) for name, row in rows.items())
        print(f"{title}: least gain over eager {slowest} {gain:.2f} (target 1)")
        is_met &= gain >= 1
    if suite.compiled and "jax" in suite.peers:
        share, latest = max((row["first share"], name) for name, row in rows.items())
        print(f"{title}: longest first call {latest} {share:.2f} of JAX's (target {FIRST_CALL_SHARE})")
        is_met &= share <= FIRST_CALL_SHARE
    return {"met": is_met, "mean": mean, "rows": rows}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--match", default="", help="only workloads whose name has a match for this pattern")
    parser.add_argument("--subject", default="arrayx", help="the library to judge")
    parser.add_argument("--rounds", type=int, default=3, help="the turns that each library takes on a row")
    parser.add_argument("--runs", type=int, default=1, help="judge by the median of so many runs")
    parser.add_argument("--save", type=Path, help="write the medians here, for report.py")
    parser.add_argument("--workloads", type=Path, nargs="+", default=WORKLOAD_FILES)
    options = parser.parse_args()
    for path in options.workloads:
        runpy.run_path(str(path))
    results = {title: run_suite(title, options) for title in options.suites}
    if options.save:
        options.save.write_text(json.dumps(results))
    return 0 if all(result["met"] for result in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
