"""Finding a GPU, its memory, its faults, the cache of kernels, and graphs."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver as cu
from neighbour import on_the_stand_in
from on_device import DEVICE, fetch, put

import arrayx as xp

USE = "import arrayx as xp; assert xp.get_default_device() == 'cpu'; xp.ones(1, device='cuda')"
NO_NVRTC = """
import cuda.pathfinder as finder
def refuse(name, load=finder.load_nvidia_dynamic_lib):
    if name == "nvrtc": raise finder.DynamicLibNotFoundError(name)
    return load(name)
finder.load_nvidia_dynamic_lib = refuse
"""


@pytest.mark.parametrize(
    ("before", "settings", "cause"),
    [
        (
            "import sys; sys.modules['cuda.bindings'] = None",
            {},
            "needs cuda-bindings: run `pip install 'arrayx[cuda]'`",
        ),
        (NO_NVRTC, {}, "needs NVRTC"),
        ("from cuda.bindings import nvrtc; nvrtc.nvrtcVersion = lambda: (0, 12, 8)", {}, "NVRTC 13 or later"),
        ("", {"CUDA_VISIBLE_DEVICES": ""}, "finds no GPU with CUDA_VISIBLE_DEVICES=''"),
        ("", {"ARRAYX_CUDA": "0"}, "ARRAYX_CUDA=0"),
        pytest.param("", {"LD_LIBRARY_PATH": ""}, "needs NVIDIA's driver", marks=on_the_stand_in),
        pytest.param("", {"STAND_IN_VERSION": "12040"}, "is for CUDA 12.4", marks=on_the_stand_in),
        pytest.param("", {"STAND_IN_CAPABILITY": "61"}, "compute capability 7.5 or later", marks=on_the_stand_in),
    ],
)
def test_the_error_says_what_is_missing(python, before, settings, cause):
    assert cause in python("-c", f"{before}\n{USE}", fails=True, **settings).splitlines()[-1]


@on_the_stand_in
@pytest.mark.parametrize("capability", ["75", "159"])
def test_the_oldest_gpu_and_one_newer_than_nvrtc_work(python, capability):
    script = "import arrayx as xp; print(xp.arange(3, device='cuda').tolist())"
    assert python("-c", script, STAND_IN_CAPABILITY=capability) == "[0, 1, 2]"


@pytest.mark.skipif(xp.device_count("cuda") < 2, reason="needs two GPUs")
def test_two_gpus_keep_their_own_memory_and_kernels():
    for _ in range(4):
        x, y = (xp.arange(3.0, device=f"cuda:{index}") + index for index in (0, 1))
        assert ((y * y.to_device(x.device).to_device(y.device)).tolist(), y.__dlpack_device__()) == ([1, 4, 9], (2, 1))
    with pytest.raises(ValueError, match="'cuda:0' and 'cuda:1'"):
        x + y


def test_a_threads_current_context_is_left_as_it_was():
    def work():
        total = float(xp.sum(xp.compile(lambda x: x * 2)(put([1.0, 2.0]))))
        xp.empty_cache()
        return total, int(cu.cuCtxGetCurrent()[1])

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == (6, 0)


@on_the_stand_in
def test_running_out_of_memory_is_recovered_from(python):
    script = """
import pytest, arrayx as xp
def mib(n): return xp.empty(n << 20, dtype=xp.uint8, device="cuda")
pytest.raises(MemoryError, mib, 2**30).match("on 'cuda:0', which has 67,108,864")
held = mib(40)
pytest.raises(MemoryError, mib, 40).match("41,943,040 are in use")
cycle = [held]; cycle.append(cycle)
del held, cycle
mib(30), mib(31)
small, rest = xp.arange(3, device="cuda"), mib(63)  # which leaves no room to round it up
print(small.tolist(), xp.memory_stats("cuda")["peak_bytes"] >> 20)
"""
    assert python("-c", script, STAND_IN_BYTES=str(64 << 20)) == "[0, 1, 2] 63"


@on_the_stand_in
def test_a_function_that_fits_still_runs_when_its_replay_would_not(python):
    script = """
import arrayx as xp
@xp.compile(fullgraph=True)
def f(a):
    sums = xp.sum(xp.cumulative_sum(xp.tile(a, (8, 1)), axis=0), axis=0)
    return [xp.cumulative_sum(a + sums + i, axis=0) for i in range(16)]
print({float(f(xp.ones((64, 64), device="cuda", dtype=xp.float32))[1][0, 0]) for _ in range(8)})
"""
    assert python("-c", script, STAND_IN_BYTES="450000") == str({512 * 513 / 2 + 2})


@on_the_stand_in
def test_the_pool_follows_the_live_peak(python):
    script = """
import arrayx as xp
for kib in range(1000, 4000, 100):
    xp.empty(kib << 10, dtype=xp.uint8, device="cuda")
    stats = xp.memory_stats("cuda")
    assert stats["cached_bytes"] <= stats["cache_limit_bytes"] <= 13 << 20
xp.empty_cache()
print(xp.memory_stats("cuda")["cached_bytes"])
"""
    assert python("-c", script, STAND_IN_BYTES=str(64 << 20)) == "0"


FAULTY = """
import arrayx as xp
x, y = xp.ones((2, 4), device="cuda")
lost = xp.ones(4, device="cuda")
lost._block.buffer = 1 << 20
xp.synchronize("cuda")
for use in (lambda: {use}, lambda: (x + y).tolist()):
    try:
        use()
    except RuntimeError as fault:
        print(str(fault).partition(": ")[2])
"""


@pytest.mark.parametrize(
    ("use", "settings", "blamed"),
    [
        ("xp.exp(lost).tolist()", {}, "in exp."),
        ("(x * y, xp.exp(lost), x - y)[0].tolist()", {}, "(multiply, exp, subtract); with ARRAYX_CUDA_WAIT=1"),
        ("(x * y, xp.exp(lost), x - y)", {"ARRAYX_CUDA_WAIT": "1"}, "in exp."),
    ],
)
def test_a_fault_is_reported_with_its_op_and_again_at_each_later_use(python, use, settings, blamed):
    first, later = python("-c", FAULTY.format(use=use), **settings).splitlines()
    assert first == later and "'cuda:0' had a fault, CUDA_ERROR_ILLEGAL_ADDRESS" in first and blamed in first


def test_a_forked_child_never_calls_the_driver(python):
    script = """
import gc, os, sys, arrayx as xp
class Other:
    def __init__(self, x): self.x, self.__cuda_array_interface__ = x, x.__cuda_array_interface__
f, x = xp.compile(lambda x: xp.cumulative_sum(xp.sort(x) * 2) + 1), xp.asarray(Other(xp.ones(4, device="cuda")))
for _ in range(9):
    f(x)
other = Other(x)
if not os.fork():
    for use in (lambda: f(x), lambda: xp.asarray(other), lambda: x.__dlpack__(), lambda: xp.memory_stats("cuda")):
        try:
            use()
        except RuntimeError as refusal:
            print("after a fork" in str(refusal), end=" ", flush=True)
    del f, x, other
    gc.collect(), xp.empty_cache()
    sys.exit(3)
print(os.waitstatus_to_exitcode(os.wait()[1]), f(x).tolist())
"""
    assert python("-W", "ignore", "-c", script) == "True True True True 3 [3.0, 5.0, 7.0, 9.0]"


def test_kernels_are_cached_on_disk_and_a_damaged_one_is_built_again(python, tmp_path):
    script = """
import arrayx as xp
from arrayx._accelerator.cuda import cubins
builds, real = [], cubins.compiled
cubins.compiled = lambda *args: (builds.append(1), real(*args))[1]
print(xp.arange(3, device="cuda").tolist(), bool(builds))
"""

    def builds(home=tmp_path, **settings):
        return {"[0, 1, 2] True": True, "[0, 1, 2] False": False}[
            python("-c", script, XDG_CACHE_HOME=str(home), **settings)
        ]

    assert builds() and not builds() and builds(ARRAYX_CUDA_CACHE="0")
    cached = next((tmp_path / "arrayx" / "cuda").iterdir())
    os.truncate(cached, 100)
    assert builds() and not builds()
    assert builds(home=cached)  # which is no folder


@on_the_stand_in
@pytest.mark.parametrize("barrier", ["__syncthreads();", ""])
def test_the_stand_in_shows_a_missing_barrier(barrier):
    source = f"""extern "C" __global__ void run(int *out) {{
        __shared__ int held[64];
        held[threadIdx.x] = threadIdx.x; {barrier} out[threadIdx.x] = held[63 - threadIdx.x];
    }}"""
    out = xp.zeros(64, dtype=xp.int32, device=DEVICE)
    driver = out._block.driver
    driver.launch(driver.entry_point(driver.program(source), "run", 64), 1, 64, [out._block.buffer], b"")
    assert (out.tolist() == list(range(64))[::-1]) == bool(barrier)


# Graphs


@pytest.fixture
def graph_launches(monkeypatch):
    made = []
    monkeypatch.setattr(cu, "cuGraphLaunch", lambda *args, real=cu.cuGraphLaunch: (made.append(args), real(*args))[1])
    return made


def layers(w, x):
    for _ in range(3):
        x = xp.tanh(x @ w)
    return x - xp.mean(x, axis=0)


W, X = np.random.default_rng(0).normal(size=(2, 9, 9))


def test_a_compiled_function_becomes_one_graph(launches, graph_launches):
    f, w = xp.compile(layers, fullgraph=True), put(W)
    for turn in range(12):
        x = put(X + turn)
        launches.clear(), graph_launches.clear()
        np.testing.assert_allclose(fetch(f(w, x)), layers(xp.asarray(W), xp.asarray(X + turn)), atol=1e-12)
    assert (len(launches), len(graph_launches)) == (0, 1)


def test_only_the_steps_whose_addresses_keep_changing_are_left_out_of_graphs(launches, graph_launches):
    f, w, batches = xp.compile(layers, fullgraph=True), put(W), put(np.stack([X + turn for turn in range(30)]))
    for turn, x in enumerate(batches):
        launches.clear(), graph_launches.clear()
        np.testing.assert_allclose(fetch(f(w, x)), layers(xp.asarray(W), xp.asarray(X + turn)), atol=1e-12)
    assert (len(launches), len(graph_launches)) == (1, 1)


def test_results_of_earlier_calls_are_never_overwritten():
    f, w, x = xp.compile(layers, fullgraph=True), put(W), put(X)
    results = []
    for turn in range(30):
        x += 1
        results.append(f(w, x))
        if turn % 11 == 10:
            gc.collect(), xp.empty_cache()
    for turn, y in enumerate(results):
        np.testing.assert_allclose(fetch(y), layers(xp.asarray(W), xp.asarray(X + turn + 1)), atol=1e-12)


def test_a_capture_that_fails_leaves_the_function_working(monkeypatch):
    monkeypatch.setattr(
        cu, "cuGraphInstantiate", lambda *args: (cu.CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, None)
    )
    f, w, x = xp.compile(layers, fullgraph=True), put(W), put(X)
    assert len({fetch(f(w, x)).tobytes() for _ in range(12)}) == 1


def test_threads_replay_one_function_together():
    f, w = xp.compile(layers, fullgraph=True), put(W)

    def work(shift):
        return [fetch(f(w, put(X + shift))) for _ in range(25)]

    with ThreadPoolExecutor(3) as pool:
        for shift, results in enumerate(pool.map(work, range(3))):
            np.testing.assert_allclose(results, [layers(xp.asarray(W), xp.asarray(X + shift))] * 25, atol=1e-12)
