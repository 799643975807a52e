"""Time arrayx beside NumPy, PyTorch and JAX on the same work, in one run.

Each library has a process of its own, paused while another is timed, and they take turns on each
workload, so drift in the machine's speed hits all alike. A row's speed-up is the fastest peer's
time over the subject's. A result that differs from the first peer's fails the row.
"""

import argparse
import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
from workload import REGISTRY

HERE = Path(__file__).resolve().parent


class Suite(NamedTuple):
    groups: tuple[str, ...]
    peers: tuple[str, ...]
    mean_target: float
    row_target: float
    compiled: bool = False


SUITES = {
    "small": Suite(("small",), ("torch",), 1.4, 0.8),
    "kernels": Suite(("kernels",), ("numpy", "torch", "jax"), 1.3, 0.7),
    "linalg": Suite(("linalg",), ("numpy", "torch", "jax"), 1.1, 0.6),
    "programs": Suite(("programs",), ("numpy", "torch", "jax"), 1.3, 0.5),
    "grad": Suite(("grad",), ("torch",), 1.3, 0.6),
    "train": Suite(("train",), ("torch",), 1.1, 0.75),
    "compiled": Suite(("programs", "grad"), ("jax",), 1.0, 0.3, compiled=True),
}


class Worker:
    def __init__(self, library: str, workloads_file: Path) -> None:
        # A forced OpenBLAS kernel would slow NumPy and flatter the comparison.
        env = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
        command = [sys.executable, "-B", str(HERE / "worker.py"), library, str(workloads_file)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env)

    def ask(self, **request: Any) -> dict[str, Any]:
        if self.process.poll() is not None:
            return {"error": f"process ended with status {self.process.returncode}"}
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self.process.stdin, flush=True)
        assert self.process.stdout
        line = self.process.stdout.readline()
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(line) if line else {"error": f"process ended with status {self.process.wait()}"}


def agree(got: dict[str, Any], want: dict[str, Any]) -> bool:
    tolerance = 1e-3 if want["dtype"] in ("float32", "complex64") else 1e-8
    scale = np.max(np.abs(want["values"]))
    same_type = (got["shape"], got["dtype"]) == (want["shape"], want["dtype"])
    return same_type and np.allclose(got["values"], want["values"], tolerance, tolerance * scale)


def measure(name: str, suite: Suite, workers: dict[str, Worker], rounds: int) -> dict[str, dict[str, Any]]:
    row = {library: worker.ask(prepare=name, compiled=suite.compiled) for library, worker in workers.items()}
    reference = row[suite.peers[0]].get("digests")
    for cell in row.values():
        if "error" not in cell and not (reference and all(map(agree, cell["digests"], reference))):
            cell["error"] = f"result differs from {suite.peers[0]}'s"
    for _ in range(rounds):
        for library, cell in row.items():
            if "error" not in cell:
                reply = workers[library].ask()
                reply["seconds"] = min(reply.get("seconds", np.inf), cell.get("seconds", np.inf))
                cell.update(reply)
    return row


def run_suite(title: str, options: argparse.Namespace) -> bool:
    suite = SUITES[title]
    names = [n for n, work in REGISTRY.items() if work.group in suite.groups and options.match in n]
    if not names:
        print(f"{title}: no workload matches {options.match!r}")
        return False
    shown = ("numpy",) if title == "small" else ()
    libraries = dict.fromkeys((options.subject, *suite.peers, *shown))
    workers = {library: Worker(library, options.workloads) for library in libraries}
    print(f"\n{title + ' (us per call)':26}" + "".join(f"{library:>12}" for library in libraries) + "    speed-up")
    speedups, failed = {}, []
    try:
        for name in names:
            row = measure(name, suite, workers, options.rounds)
            line = f"{name:26}" + "".join(
                f"{'-':>12}" if "error" in cell else f"{cell['seconds'] * 1e6:12.2f}" for cell in row.values()
            )
            errors = [f"{library}: {cell['error']}" for library, cell in row.items() if "error" in cell]
            if errors:
                failed.append(name)
                print(line, "  FAILED", "; ".join(errors), flush=True)
                continue
            speedups[name] = min(row[peer]["seconds"] for peer in suite.peers) / row[options.subject]["seconds"]
            first = " / ".join(f"{cell['first'] * 1e3:.0f}" for cell in row.values())
            print(
                f"{line}{speedups[name]:12.2f}" + (f"   first call, ms: {first}" if suite.compiled else ""), flush=True
            )
    finally:
        for worker in workers.values():
            worker.process.kill()
            worker.process.wait()
    if not speedups:
        print(f"{title}: all {len(failed)} workloads failed")
        return False
    mean, worst = geometric_mean(speedups.values()), min(speedups, key=speedups.__getitem__)
    print(
        f"{title}: geometric mean {mean:.2f} (target {suite.mean_target}), "
        f"worst {worst} {speedups[worst]:.2f} (target {suite.row_target}), {len(failed)} failed"
    )
    return not failed and mean >= suite.mean_target and speedups[worst] >= suite.row_target


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--match", default="", help="only workloads whose name contains this")
    parser.add_argument("--subject", default="arrayx", help="the library to judge")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workloads", type=Path, default=HERE / "workloads.py")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that paused workers are ended too
    runpy.run_path(str(options.workloads))
    met = [run_suite(title, options) for title in options.suites]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
