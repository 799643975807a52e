"""Forks, Python threads, signals and exit."""

import contextlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from effort import examples

import arrayx as xp


@pytest.fixture
def hurried():
    """Make Python switch threads as often as it can."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@contextlib.contextmanager
def meanwhile(function):
    """Call a function again and again on another thread."""
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            function()

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        running.result()


EVERY_KIND = """
import arrayx as xp
xp.set_num_threads(3)
x = xp.random.default_rng(0).normal(size=(90, 90))
leaf = xp.ones(3).requires_grad_()
def backward():
    xp.sum(leaf * leaf).backward()
    return x[0]
KINDS = [
    lambda: x @ x, lambda: xp.linalg.eig(xp.reshape(x, (-1, 9, 9)))[0], lambda: xp.linalg.svd(x * 1j)[1],
    lambda: xp.linalg.eigh(x)[1], lambda: xp.fft.fft(x, n=997), lambda: xp.sort(xp.exp(xp.tile(x, (9, 1)))),
    lambda: xp.random.random(9) * 0, backward,
]
def results():
    return [kind().tobytes() for kind in KINDS]
"""


def test_a_child_forked_while_other_threads_compute_can_use_every_kind_of_op(python):
    code = f"""{EVERY_KIND}
import faulthandler, os, threading, warnings
warnings.simplefilter("ignore")
def repeat(kind):
    while True: kind()
for kind in KINDS: threading.Thread(target=repeat, args=[kind], daemon=True).start()
for _ in range({examples(15) + 2}):
    if not os.fork():
        faulthandler.dump_traceback_later(120, exit=True)
        os.write(1, b"%d " % hash(tuple(results())))
        os._exit(0)
    assert os.wait()[1] == 0
print(hash(tuple(results())))
"""
    assert len(set(python("-c", code).split())) == 1


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "workers",
    [
        "multiprocessing.get_context('fork').Pool(2).starmap(results, [()] * 2)",
        "joblib.Parallel(2, backend='multiprocessing')([(results, (), {})] * 2)",
        "joblib.Parallel(2)([(results, (), {})] * 2)",
    ],
)
def test_worker_processes_compute(workers, python):
    code = f"{EVERY_KIND}\nimport joblib, multiprocessing\nwant = results()\nprint({workers} == [want] * 2)"
    assert python("-c", code) == "True"


def test_eight_threads_compute_and_differentiate_at_once(hurried):
    xp.set_num_threads(3)
    data, shared = xp.random.default_rng(0).normal(size=(120, 120)), xp.ones(120).requires_grad_()

    def loss(w):
        y = xp.tanh(data * w)
        y[0] = xp.sort(y[1])
        return xp.sum(xp.linalg.eigvalsh(y[:20].T[:20] @ y[:20, :20]) ** 2) + xp.mean(xp.abs(xp.fft.rfft(y @ data)))

    def work(seed):
        w = xp.random.default_rng(seed).normal(size=120)
        xp.sum(shared * seed).backward()
        with xp.no_grad():
            assert not (shared * 2).requires_grad
        loss(leaf := xp.asarray(w, copy=True).requires_grad_()).backward()
        return [
            y.tobytes() for y in (leaf.grad, xp.grad(loss)(w), xp.hvp(loss, w, w), xp.vmap(loss)(xp.stack([w, -w])))
        ]

    count = max(8, examples(60))
    with ThreadPoolExecutor(8) as threads:
        together = list(threads.map(work, range(count)))
    assert shared.grad.tolist() == [sum(range(count))] * 120
    assert together == [*map(work, range(count))]


PLACES = np.arange(700)[::-1]
LONG_OPS = {
    "exp": xp.exp,
    "copy": lambda x: xp.asarray(x.T, copy=True),
    "update": lambda x: x.__imul__(1),
    "sum": xp.sum,
    "scan": lambda x: xp.cumulative_sum(x, axis=1),
    "sort": xp.sort,
    "gather": lambda x: x[PLACES],
    "nonzero": xp.nonzero,
    "matmul": lambda x: x @ x,
    "inv": xp.linalg.inv,
    "eig": lambda x: xp.linalg.eigvals(x[:150, :150]),
    "fft": xp.fft.fft,
    "random": lambda x: xp.random.random(x.shape),
}


@pytest.mark.parametrize("op", LONG_OPS.values(), ids=LONG_OPS)
def test_a_long_op_releases_the_gil(op):
    """With no forced switches, the other thread can run only if the op lets it."""
    x, interval, go, ran = xp.random.random((700, 700)), sys.getswitchinterval(), threading.Event(), []
    op(x)
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=lambda: ran.append(go.wait()))
        thread.start()
        go.set()
        assert any(op(x) is not None and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize("size", [3, 400_000])
def test_a_delete_that_races_with_a_use_gives_the_result_or_an_error(size, hurried):
    uses = [
        lambda x: xp.sum(x, dtype="float64"),
        lambda x: xp.sum(xp.concat([x, x])[::2]),
        lambda x: xp.sum(x[::-1] * x),
        lambda x: xp.sum(xp.grad(lambda w: xp.sum(w * x))(xp.ones(size))),
        lambda x: np.from_dlpack(x).sum(),
    ]
    live, current = xp.memory_stats()["live_bytes"], [xp.ones(size)]

    def replace():
        old, current[0] = current[0], xp.ones(size)
        old.delete()

    with meanwhile(replace):
        for use in uses * (examples(400) if size < 10 else 10):
            try:
                assert float(use(current[0])) == size
            except RuntimeError as refusal:
                assert "deleted" in str(refusal)
    current.clear()
    assert xp.memory_stats()["live_bytes"] <= live


def test_a_delete_while_later_arguments_are_read_is_an_error():
    class Axis:
        def __index__(self):
            x.delete()
            return 0

    x = xp.ones(3)
    with pytest.raises(RuntimeError, match="deleted"):
        xp.sum(x, axis=Axis())


def test_a_delete_does_not_wait_for_ops_on_other_arrays():
    busy = xp.ones((400, 400))
    with meanwhile(lambda: busy.__iadd__(0)):
        for _ in range(50):
            x = xp.empty(1 << 22)
            before = xp.memory_stats()["live_bytes"]
            x.delete()
            assert xp.memory_stats()["live_bytes"] < before - (1 << 24)


def test_an_operand_that_another_thread_rewrites_cannot_lead_an_op_out_of_bounds():
    n = 300_000
    x, mask, places = xp.zeros(n), xp.zeros(n, dtype=xp.bool), xp.zeros(n, dtype=xp.int64)

    def rewrite():
        for value, truth, place in ((xp.nan, True, 2**40), (-0.0, False, -1), (1.0, True, n - 1), (0.0, False, 0)):
            x[::2], mask[...], places[::999] = value, truth, place

    with meanwhile(rewrite):
        for _ in range(examples(20)):
            assert max(x[mask].size, xp.nonzero(mask)[0].size) <= n
            assert max(xp.argmax(x), xp.max(xp.argsort(x)), xp.sort(x).size, xp.max(xp.searchsorted(x, x))) <= n
            assert xp.median(x).ndim == 0
            with contextlib.suppress(IndexError):
                x[places] = x[places]


@pytest.mark.parametrize("threads", ["1", "3"])
def test_ctrl_c_stops_an_op_that_would_take_days(threads, python):
    code = f"""{EVERY_KIND}
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
xp.set_num_threads({threads})
import arrayx.nn
want, live = results(), xp.memory_stats()["live_bytes"]
for op in (
    lambda: xp.sum(xp.broadcast_to(x[0, :3], (2**36, 3))),
    lambda: xp.broadcast_to(x[0, 0], 2**46) @ xp.broadcast_to(x[0, 0], 2**46),
    lambda: xp.broadcast_to(x[0, 0], (24, 2**28)) @ xp.broadcast_to(x[0, 0], (2**28, 90_000)),
    lambda: xp.linalg.det(xp.broadcast_to(x, (2**27, 90, 90))),
    lambda: xp.linalg.eigvalsh(xp.broadcast_to(x, (2**22, 90, 90))),
    lambda: xp.nn.functional.conv1d(xp.ones((1, 2**22)), xp.ones((1, 1, 2**17))),
    lambda: xp.nn.functional.scaled_dot_product_attention(*[xp.broadcast_to(x[0, :4], (2**20, 4))] * 3),
    lambda: xp.nn.functional.conv_transpose1d(xp.ones((1, 1)), xp.ones((1, 1, 10**6)), stride=10**6),
):
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        op()
    except KeyboardInterrupt:
        print("stopped")
print(xp.memory_stats()["live_bytes"] == live, results() == want)
"""
    assert python("-c", code).split() == ["stopped"] * 8 + ["True"] * 2


def test_an_interrupt_at_any_moment_leaves_the_library_usable(python):
    code = f"""{EVERY_KIND}
import random, signal
def loss(w):
    with xp.no_grad():
        scale = xp.max(w)
    y = xp.checkpoint(xp.sin)(w) / scale
    y[0] = y[1] * y[2]
    return xp.sum(y)
KINDS += [lambda: xp.vmap(xp.grad(loss))(x[:2, :4]), lambda: xp.hvp(loss, x[0], x[1])]
want, draw, stops = results(), random.Random(0), 0
signal.signal(signal.SIGALRM, signal.default_int_handler)
for _ in range({examples(1500)}):
    try:
        signal.setitimer(signal.ITIMER_REAL, draw.uniform(1e-5, 2e-3))
        for kind in KINDS[-4:] * 5000: kind()
    except KeyboardInterrupt:
        stops += 1
print(stops, results() == want, xp.is_grad_enabled())
"""
    assert python("-c", code).split() == [str(examples(1500)), "True", "True"]


def test_a_handler_that_returns_can_compute_and_lets_the_op_finish(python):
    code = """
import signal, arrayx as xp
x, seen = xp.ones((100, 100)), []
signal.signal(signal.SIGALRM, lambda *_: seen.append(float(xp.sum(xp.linalg.svdvals(x @ x)))))
for log in range(8, 20):
    signal.setitimer(signal.ITIMER_REAL, 0.03, 0.03)
    values = xp.linalg.eigvalsh(xp.broadcast_to(x, (2**log, 100, 100)))
    signal.setitimer(signal.ITIMER_REAL, 0)
    if len(seen) > 12: break
print({round(each) for each in seen}, {round(each) for each in values[:, -1].tolist()})
"""
    assert python("-c", code) == "{10000} {100}"


def test_exit_is_clean_with_exports_held_and_threads_computing(python):
    code = f"""{EVERY_KIND}
import atexit, builtins, ctypes, os, sys, threading, numpy as np
os.dup2(1, 2)
held = builtins.held = [np.from_dlpack(x), np.asarray(x[1:]), x.__dlpack__(), np.from_dlpack(xp.asarray(np.ones(9)))]
held.append(held)
# A library in C may call the deleter after Python has ended.
get = ctypes.pythonapi.PyCapsule_GetPointer
get.restype, get.argtypes = ctypes.POINTER(ctypes.c_void_p), [ctypes.py_object, ctypes.c_char_p]
for source in (xp.ones(1 << 16), xp.asarray(np.ones(9)), xp.from_dlpack(np.ones(9))):
    record = get(capsule := source.__dlpack__(max_version=(1, 0)), b"dltensor_versioned")
    ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), None)
    getattr(ctypes.CDLL(None), "__cxa_atexit")(ctypes.c_void_p(record[2]), record, None)
def repeat(kind):
    while True: kind()
for kind in KINDS: threading.Thread(target=repeat, args=[kind], daemon=True).start()
print(len(results()))
"""
    assert [python("-c", code) for _ in range(3)] == ["8"] * 3


def test_an_idle_pool_sleeps_and_lapack_starts_no_thread(python):
    code = f"""{EVERY_KIND}
import os, pathlib, time
def others():
    tasks = [task for task in pathlib.Path("/proc/self/task").iterdir() if int(task.name) != os.getpid()]
    return [(task / "stat").read_text().rpartition(")")[2].split() for task in tasks]
xp.set_cache_limit(0)  # or its sweeper would run for a while
results()
while any(fields[0] != "S" for fields in others()): time.sleep(0.01)
before = [fields[11:13] for fields in others()]
time.sleep(0.5)
print(len(before), [fields[11:13] for fields in others()] == before, "OPENBLAS_NUM_THREADS" in os.popen("env").read())
"""
    assert python("-c", code) == "2 True False"


@pytest.mark.parametrize("order", ["threadpoolctl, arrayx as xp", "arrayx as xp, threadpoolctl"])
def test_threadpoolctl_limits_the_pool(order, python):
    code = f"""
import {order}
xp.set_num_threads(4), xp.linalg.svd(xp.eye(3))
for options in ({{"limits": 1}}, {{"limits": 2, "user_api": "blas"}}, {{"limits": 1, "user_api": "openmp"}}):
    with threadpoolctl.threadpool_limits(**options):
        print(xp.get_num_threads())
print([(each["internal_api"], each["num_threads"]) for each in threadpoolctl.threadpool_info()])
"""
    assert python("-c", code).splitlines() == ["1", "2", "4", "[('arrayx', 4)]"]
