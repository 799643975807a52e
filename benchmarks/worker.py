"""One library in one process: prepares and times workloads on request, in JSON lines."""

import importlib
import json
import runpy
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from workload import REGISTRY, Workload

SLICE_SECONDS = 0.04
SAMPLES = 64
CHECKED_STEPS = 6


class Prepared(NamedTuple):
    call: Callable[[], Any]
    first_call_seconds: float
    results: list[Any]  # compared with the first peer's
    losses: tuple[float, ...] = ()  # of the first training steps


def load_namespace(library: str, group: str) -> Any:
    if library == "jax":
        importlib.import_module("jax").config.update("jax_enable_x64", True)
        return importlib.import_module("jax.numpy")
    if library == "torch" and not group.endswith(("small", "train")):
        return importlib.import_module("array_api_compat.torch")
    return importlib.import_module(library)


def torch_grad(function: Callable[..., Any]) -> Callable[..., Any]:
    import torch

    def gradient(first: Any, *rest: Any) -> Any:
        first = first.detach().requires_grad_()
        return torch.autograd.grad(function(first, *rest), first)[0]

    return gradient


def training_step(xp: Any, work: Workload) -> tuple[Callable[[], Any], Any, dict[str, Any]]:
    """Return the step, the model, and its first weights."""
    nn = importlib.import_module(f"{xp.__name__}.nn")
    optim = importlib.import_module(f"{xp.__name__}.optim")
    model = work.function(nn)
    rng = np.random.default_rng(1)
    shapes = sorted((name, tuple(p.shape)) for name, p in model.named_parameters())
    before = {name: rng.normal(0, 0.05, shape).astype(np.float32) for name, shape in shapes}
    model.load_state_dict(model.state_dict() | {name: xp.asarray(w, copy=True) for name, w in before.items()})
    optimizer = optim.AdamW(model.parameters(), lr=1e-5)
    x, labels = (xp.asarray(a, copy=True) for a in work.inputs(0))

    def step() -> Any:
        loss = nn.functional.cross_entropy(model(x), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step, model, before


def prepare_training(xp: Any, work: Workload, compiled: bool) -> Prepared:
    step, model, before = training_step(xp, work)
    step = xp.compile(step, fullgraph=True) if compiled else step
    loss, first = timed(step)
    after = dict(model.named_parameters())
    grads = {name: np.asarray(after[name].grad) for name in before}
    # The update's projection on the gradient is stable even where Adam's sign is rounding noise.
    descent = sum(np.vdot(grads[name], np.asarray(after[name].detach()) - before[name]) for name in before)
    results = [loss, [np.linalg.norm(g) for g in grads.values()], descent]
    return Prepared(step, first, results, (float(loss), *[float(step()) for _ in range(CHECKED_STEPS - 1)]))


def binder(library: str, work: Workload, compiled: bool) -> Callable[[int], Callable[[], Any]]:
    """Return a function from a seed to the call on that seed's inputs."""
    xp, top = load_namespace(library, work.group), importlib.import_module(library)
    function: Callable[..., Any] = partial(work.function, xp)
    if work.group.endswith("grad"):
        function = torch_grad(function) if library == "torch" else top.grad(function)
    if compiled:
        function = top.jit(function) if library == "jax" else top.compile(function, fullgraph=True)

    def bind(seed: int) -> Callable[[], Any]:
        call = partial(function, *(xp.asarray(a, copy=True) for a in work.inputs(seed)))
        return (lambda: call().block_until_ready()) if library == "jax" else call

    return bind


def prepare(library: str, work: Workload, compiled: bool) -> Prepared:
    if work.group.endswith("train"):
        return prepare_training(load_namespace(library, work.group), work, compiled and library != "torch")
    bind = binder(library, work, compiled)
    result, first = timed(bind(0))
    call = bind(1)
    return Prepared(call, first, [result, call()])


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def digest(result: Any) -> dict[str, Any]:
    values = np.asarray(result)
    places = np.random.default_rng(2).integers(0, values.size, SAMPLES)
    picked = values.ravel()[places].astype(complex)
    dtype = "integer" if values.dtype.kind in "iu" else values.dtype.name
    return {"shape": values.shape, "dtype": dtype, "values": [*picked.real, *picked.imag]}


def seconds_per_call(call: Callable[[], Any]) -> float:
    batch = max(1, int(1e-3 / timed(call)[1]))
    times: list[float] = []
    deadline = time.perf_counter() + SLICE_SECONDS
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        times.append((time.perf_counter() - start) / batch)
    return float(np.median(times))


def mean_seconds(call: Callable[[], Any], window: float) -> float:
    """Unlike a median, this counts the calls that stall."""
    start, calls = time.perf_counter(), 0
    while (spent := time.perf_counter() - start) < window:
        call()
        calls += 1
    return spent / calls


def peak_bytes(library: str, call: Callable[[], Any]) -> int:
    """The most that a call holds at once. For arrayx it must be the first of the process."""
    if library == "arrayx":
        stats = importlib.import_module(library).memory_stats
        before = stats()["live_bytes"]
        call()
        return int(stats()["peak_bytes"] - before)
    call()  # so that nothing that it imports is counted
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def resident_bytes(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def training_memory(library: str, work: Workload) -> dict[str, object]:
    """The peak over ten steps, and how far that is above what the library holds once it has trained at all."""
    xp = load_namespace(library, work.group)
    training_step(xp, REGISTRY["tiny_mlp"])[0]()
    before, step = resident_bytes("VmRSS"), training_step(xp, work)[0]
    for _ in range(10):
        step()
    return {"resident": resident_bytes("VmHWM"), "added": resident_bytes("VmHWM") - before}


def serve(library: str, *workload_files: str) -> None:
    for path in workload_files:
        runpy.run_path(path)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            if "prepare" in request:
                call, first, results, losses = prepare(library, REGISTRY[request["prepare"]], request["compiled"])
                reply = {"first": first, "digests": [digest(result) for result in results], "losses": losses}
            elif "peak" in request:
                call = binder(library, REGISTRY[request["peak"]], False)(0)
                reply = {"bytes": peak_bytes(library, call)}
            elif "train" in request:
                reply = training_memory(library, REGISTRY[request["train"]])
            elif "window" in request:
                reply = {"mean": mean_seconds(call, request["window"])}
            else:
                reply = {"seconds": seconds_per_call(call)}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"[:200]}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
