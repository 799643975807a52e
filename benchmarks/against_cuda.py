"""Time arrayx on a GPU beside PyTorch and CuPy, after checking that they give the same results.

A large row's speed is the share of a plain copy's rate that its bytes reach. A peer that is not installed is left out.
"""

import argparse
import importlib.util
import statistics
import sys
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

import arrayx as xp


class Library(NamedTuple):
    names: Any
    put: Callable[[Any], Any]
    get: Callable[[Any], Any]
    wait: Callable[[], Any]


class Case(NamedTuple):
    function: Callable[..., Any]  # of a namespace and two matrices
    passes: int = 0  # over one matrix's bytes
    target: float = 0
    dtype: str = "float32"


LARGE = {
    "add": Case(lambda ns, x, y: x + y, 3, 0.9),
    "add_float16": Case(lambda ns, x, y: x + y, 3, 0.9, "float16"),
    "scale": Case(lambda ns, x, y: x * 2.5, 2, 0.9),
    "exp": Case(lambda ns, x, y: ns.exp(x), 2, 0.9),
    "add_a_row": Case(lambda ns, x, y: x + y[0], 2, 0.9),
    "add_transposed": Case(lambda ns, x, y: x + y.T, 3),
    "sum": Case(lambda ns, x, y: ns.sum(x), 1, 0.85),
    "sum_of_rows": Case(lambda ns, x, y: ns.sum(x, axis=1), 1, 0.85),
    "sum_of_columns": Case(lambda ns, x, y: ns.sum(x, axis=0), 1, 0.85),
    "max": Case(lambda ns, x, y: ns.max(x), 1, 0.85),
    "cumsum": Case(lambda ns, x, y: ns.cumsum(x, axis=1), 2),
}
BY_LIBRARIES = {
    "matmul": Case(lambda ns, x, y: x @ y, target=0.95),
    "matmul_float16": Case(lambda ns, x, y: x @ y, target=0.95, dtype="float16"),
    "rfft": Case(lambda ns, x, y: ns.fft.rfft(x)),
    "slogdet": Case(lambda ns, x, y: ns.linalg.slogdet(x)[1]),
}
SMALL = "add", "scale", "exp", "sum", "sum_of_rows"


def libraries() -> dict[str, Library]:
    def peer(name: str) -> Any:
        return importlib.import_module(name) if importlib.util.find_spec(name) else None

    ours = partial(xp.asarray, device="cuda"), lambda x: np.asarray(x.to_device("cpu")), partial(xp.synchronize, "cuda")
    found = {"arrayx": Library(xp, *ours)}
    if (torch := peer("torch")) and torch.cuda.is_available():
        put = partial(torch.as_tensor, device="cuda")
        found["torch"] = Library(torch, put, lambda x: x.cpu().numpy(), torch.cuda.synchronize)
    if cupy := peer("cupy"):
        found["cupy"] = Library(cupy, cupy.asarray, cupy.asnumpy, cupy.cuda.runtime.deviceSynchronize)
    return found


class Bench:
    def __init__(self, match: str) -> None:
        self.libraries, self.match, self.missed = libraries(), match, list[str]()

    def times(self, calls: dict[str, Callable[[], Any]], count: int) -> dict[str, float]:
        """Return the median seconds for one of `count` calls in a row. The libraries take turns, after a warm-up."""
        rounds: dict[str, list[float]] = {name: [] for name in calls}
        for _ in range(6):
            for name, call in calls.items():
                start = perf_counter()
                for _ in range(count):
                    call()
                self.libraries[name].wait()
                rounds[name].append((perf_counter() - start) / count)
        return {name: statistics.median(own[1:]) for name, own in rounds.items()}

    def timed(self, case: Case, side: int, count: int) -> dict[str, float]:
        given = np.random.default_rng(0).random((2, side, side), np.float32).astype(case.dtype)
        calls: dict[str, Callable[[], Any]] = {
            name: partial(case.function, each.names, *map(each.put, given)) for name, each in self.libraries.items()
        }
        ours, *others = (self.libraries[name].get(call()) for name, call in calls.items())
        for other in others:
            np.testing.assert_allclose(ours, other, rtol=1e-2, atol=1e-2)
        return self.times(calls, count)

    def report(self, name: str, times: dict[str, float], reference: float | None, target: float) -> None:
        cells = [f"{times[each] * 1e6:11.1f}" if each in times else f"{'':11}" for each in self.libraries]
        speed = reference and reference / times["arrayx"]
        print(f"{name:18}{''.join(cells)}{f'{speed:8.2f}' if speed else '':8}{target or '':>8}", flush=True)
        self.missed += [name] * bool(speed and speed < target)

    def heading(self, title: str) -> None:
        print(
            f"\n{title}\n{'µs per call':18}{''.join(f'{name:>11}' for name in self.libraries)}{'speed':>8}{'target':>8}"
        )

    def chosen(self, cases: dict[str, Case]) -> list[tuple[str, Case]]:
        return [(name, case) for name, case in cases.items() if self.match in name]


def copy_seconds(bench: Bench, nbytes: int, count: int) -> float:
    """Return the time in which the driver's own copy moves a byte one way."""
    from cuda.bindings import driver as cu

    x, y = (xp.zeros(nbytes, dtype=xp.uint8, device="cuda") for _ in range(2))
    to, source = (each.__cuda_array_interface__["data"][0] for each in (x, y))
    cu.cuCtxPushCurrent(cu.cuDevicePrimaryCtxRetain(cu.cuDeviceGet(0)[1])[1])
    seconds = bench.times({"arrayx": lambda: cu.cuMemcpyDtoDAsync(to, source, nbytes, 0)}, count)["arrayx"]
    cu.cuCtxPopCurrent()
    return seconds / (2 * nbytes)


def training_step(library: Library, width: int) -> Callable[[], Any]:
    ns = library.names
    layer = ns.nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0.0, batch_first=True)
    model = ns.nn.TransformerEncoder(layer, 4).to("cuda")
    optimizer = ns.optim.AdamW(model.parameters(), lr=1e-4)
    x = library.put(np.random.default_rng(0).normal(size=(width // 16, width // 2, width)).astype(np.float32))

    def step() -> Any:
        optimizer.zero_grad()
        loss = ns.nn.functional.mse_loss(model(x), x)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return xp.compile(step, fullgraph=True) if ns is xp else step


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=8192, help="of the large matrices")
    parser.add_argument("--width", type=int, default=256, help="of the transformer")
    parser.add_argument("--calls", type=int, default=20, help="in one timing, and 100 times as many of a small op")
    parser.add_argument("--match", default="", help="run only the rows whose names have this")
    options = parser.parse_args()
    print(xp.Device("cuda")._found.name)
    bench, side, count = Bench(options.match), options.side, options.calls
    per_byte = copy_seconds(bench, 4 * side**2, count)
    bench.heading(f"Large arrays, against a copy at {1e-9 / per_byte:.0f} GB/s")
    for name, case in bench.chosen(LARGE):
        nbytes = case.passes * side**2 * np.dtype(case.dtype).itemsize
        bench.report(name, bench.timed(case, side, count), nbytes * per_byte, case.target)
    bench.heading("NVIDIA's libraries, against PyTorch")
    for name, case in bench.chosen(BY_LIBRARIES):
        bench.report(name, times := bench.timed(case, side // 2, count), times.get("torch"), case.target)
    bench.heading("Small arrays, against CuPy")
    for name, case in bench.chosen({f"small_{name}": LARGE[name] for name in SMALL}):
        bench.report(name, times := bench.timed(case, 16, 100 * count), times.get("cupy"), 1)
    if options.match in "transformer":
        bench.heading("A compiled training step, against eager PyTorch")
        steps = {name: training_step(each, options.width) for name, each in bench.libraries.items() if name != "cupy"}
        bench.report("transformer", times := bench.times(steps, count), times.get("torch"), 1.2)
    print(f"\nunder the target: {', '.join(bench.missed) or 'none of those compared'}")
    return bool(bench.missed)


if __name__ == "__main__":
    sys.exit(main())
