"""The loader's worker processes: order, seeds, failures and clean-up."""

import contextlib
import copy
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time
import warnings

import numpy as np
import pytest

import arrayx as xp
from arrayx.data import DataLoader, IterableDataset, TensorDataset, _pool, get_worker_info
from arrayx.random import default_rng

pytestmark = pytest.mark.unsanitized
FORK = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True)
def _no_worker_is_left_and_none_prints(capfd):
    yield
    assert not workers()
    assert capfd.readouterr().err == ""


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(_pool, "GRACE", 0.02)
    monkeypatch.setattr(_pool, "_PATROL", 0.02)


def workers():
    return [child for child in multiprocessing.active_children() if child.name.startswith("DataLoader")]


class Items:
    def __init__(self, item, count=8):
        self.item, self.count = item, count

    def __getitem__(self, index):
        return self.item(index)

    def __len__(self):
        return self.count


class Stream(IterableDataset):
    def __init__(self, start):
        self.start = start

    def __iter__(self):
        return self.start()


def lists(loader):
    return [batch.tolist() for batch in loader]


def throw(exception):
    raise exception


@pytest.mark.parametrize("is_global", [False, True])
def test_order_and_generator_do_not_depend_on_the_workers(is_global):
    def run(**options):
        xp.random.seed(3)
        generator = xp.random if is_global else default_rng(3)
        loader = DataLoader(range(23), 4, shuffle=True, generator=None if is_global else generator, **options)
        first = next(iter(loader)).tolist()
        epochs = [[(batch.tolist(), float(generator.random())) for batch in loader] for _ in range(2)]
        return first, epochs, generator.get_state()

    assert run() == run(num_workers=1, prefetch_factor=1) == run(num_workers=3, persistent_workers=True)


def test_draws_differ_by_worker_and_epoch_and_resume_from_the_generator():
    def make(seed, **options):
        dataset = Items(lambda i: np.array([float(xp.random.random()), random.random(), np.random.rand()]), 4)
        return DataLoader(dataset, None, num_workers=2, generator=default_rng(seed), **options)

    loader, resumed = make(0, persistent_workers=True), make(1)
    first = lists(loader)
    resumed.generator.set_state(loader.generator.get_state())
    second = lists(loader)
    assert len(np.unique([first, second])) == 24
    assert lists(resumed) == second


def test_a_worker_knows_itself_and_is_initialised_once():
    def describe(index):
        info = get_worker_info()
        return info.id, info.num_workers, info.dataset.calls, xp.get_num_threads(), info.seed - info.id, os.getpid()

    dataset = Items(describe, 2)
    dataset.calls = []
    xp.set_num_threads(2)
    loader = DataLoader(dataset, None, num_workers=2, worker_init_fn=dataset.calls.append, persistent_workers=True)
    first, second = list(loader), list(loader)
    assert [item[:4] for item in first + second] == [[0, 2, [0], 1], [1, 2, [1], 1]] * 2
    assert first[0][4] == first[1][4] != second[0][4]
    assert first[0][5] == second[0][5] != os.getpid()
    assert get_worker_info() is None
    assert next(iter(copy.copy(loader)))[5] != first[0][5]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"batch_size": 2}, [[0, 1], [10], [20, 21], [2, 3], [22], [4]]),
        ({"batch_size": 2, "drop_last": True}, [[0, 1], [20, 21], [2, 3]]),
        ({"batch_size": None, "collate_fn": xp.asarray}, [0, 10, 20, 1, 21, 2, 22, 3, 4]),
    ],
)
def test_streams_take_turns_until_each_ends(options, expected):
    shares = [range(5), [10], range(20, 23)]
    loader = DataLoader(
        Stream(lambda: iter(shares[get_worker_info().id])), num_workers=3, persistent_workers=True, **options
    )
    next(iter(loader))
    assert lists(loader) == lists(loader) == expected


def test_out_of_order_batches_pass_a_slow_one():
    gate = FORK.Event()
    dataset = Items(lambda i: i if i or gate.wait(30) else None)
    batches = iter(DataLoader(dataset, None, num_workers=2, prefetch_factor=1, in_order=False))
    assert [next(batches) for _ in range(7)] == list(range(1, 8))
    gate.set()
    assert list(batches) == [0]


def test_prefetching_is_done_and_bounded():
    asked, made = [], FORK.Semaphore(0)
    sampler = (asked.append(i) or i for i in range(100))
    dataset = Items(lambda i: made.release() or xp.zeros(100_000))
    batches = iter(DataLoader(dataset, sampler=sampler, num_workers=2, prefetch_factor=3))
    assert all(made.acquire(timeout=30) for _ in range(6))
    assert len(asked) == 6
    next(batches)
    assert len(asked) == 7


def test_large_requests_and_batches_arrive_writable():
    x = xp.arange(300_000)
    for i, (batch,) in enumerate(DataLoader(TensorDataset(x), 100_000, num_workers=1, prefetch_factor=3)):
        batch -= 100_000 * i
        assert xp.all(batch == x[:100_000])
    for small, large in DataLoader([(xp.broadcast_to(x[1], (3,)), np.ones(9000))], None, num_workers=1):
        small += 1
        large += 1
        assert (small.tolist(), float(xp.sum(large))) == ([2, 2, 2], 18000)


def test_full_lines_do_not_deadlock():
    keys = [bytes(20_000)] * 100
    assert list(DataLoader(Items(bytes), None, sampler=keys, num_workers=1, prefetch_factor=100, timeout=30)) == keys


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
@pytest.mark.parametrize("has_memfd", [True, False])
def test_kept_batches_hold_no_files(has_memfd, monkeypatch):
    if not has_memfd:
        monkeypatch.delattr(os, "memfd_create")
    before = len(os.listdir("/proc/self/fd"))
    batches = list(DataLoader(Items(lambda i: xp.full(10_000, i)), None, num_workers=2))
    assert len(os.listdir("/proc/self/fd")) <= before
    assert [int(batch[-1]) for batch in batches] == list(range(8))


def test_two_iterators_work_at_once_unless_workers_persist():
    loader = DataLoader(range(6), None, num_workers=2)
    assert list(zip(loader, loader, strict=True)) == [(i, i) for i in range(6)]
    loader = DataLoader(range(6), None, num_workers=1, persistent_workers=True)
    old, new = iter(loader), iter(loader)
    with pytest.raises(RuntimeError, match="newer iterator"):
        next(old)
    assert list(new) == list(range(6))
    del loader, old, new


class Coded(Exception):
    def __init__(self, code, *, unit):
        super().__init__(f"code {code}")
        self.unit, self.lock = unit, threading.Lock()


def test_an_exception_arrives_at_its_batch_with_its_type_and_traceback():
    class Local(LookupError):
        pass

    raised = [ValueError("bad"), KeyError("k"), FileNotFoundError(2, "gone", "a.png"), Coded(7, unit="m"), Local("x")]
    raised += [Exception(threading.Lock()), StopIteration()]
    dataset = Items(lambda i: throw(raised[i // 2]) if i % 2 else i, 2 * len(raised))
    batches, caught = iter(DataLoader(dataset, None, num_workers=2)), []
    for i, kind in enumerate([*map(type, raised[:5]), RuntimeError, RuntimeError]):
        assert next(batches) == 2 * i
        with pytest.raises(kind, match=r"(?s)worker 1.*in __getitem__") as info:
            next(batches)
        caught.append(info.value)
    assert (caught[1].args, caught[2].filename, caught[3].unit) == (("k",), "a.png", "m")
    assert list(batches) == []


class Unloadable:
    def __reduce__(self):
        return int, ("x",)


def third(action):
    return Items(lambda i: action() if i == 2 else i)


FAILURES = [
    (third(lambda: 1 / 0), {}, 2, ZeroDivisionError, "worker 0"),
    (range(8), {"collate_fn": lambda i: 1 / (i - 3)}, 3, ZeroDivisionError, "worker 1"),
    (range(8), {"worker_init_fn": lambda i: 1 / (i - 1)}, 1, ZeroDivisionError, "worker 1"),
    (Stream(lambda: 1 / 0), {}, 0, ZeroDivisionError, "in __iter__"),
    (Stream(lambda: (1 / i for i in (1, 0))), {}, 2, ZeroDivisionError, "worker 0"),
    (range(8), {"sampler": Stream(lambda: (1 // i for i in (1, 1, 1, 0)))}, 3, ZeroDivisionError, "by zero"),
    (range(8), {"sampler": [0, threading.Lock()]}, 1, TypeError, "pickle"),
    (third(threading.Lock), {}, 2, RuntimeError, "could not be sent"),
    (third(Unloadable), {}, 2, RuntimeError, "could not be unpickled"),
    (third(lambda: os._exit(3)), {}, 2, RuntimeError, "worker 0 .* exit code was 3"),
    (third(sys.exit), {}, 2, RuntimeError, "exit code was 0"),
    (third(lambda: os.kill(os.getpid(), signal.SIGKILL)), {}, 2, RuntimeError, "killed by signal 9"),
]


@pytest.mark.parametrize(("dataset", "options", "good", "kind", "text"), FAILURES)
def test_a_failure_comes_after_the_good_batches_and_stops_the_workers(dataset, options, good, kind, text):
    seen = []
    with pytest.raises(kind) as info:
        seen.extend(DataLoader(dataset, None, num_workers=2, **options))
    assert len(seen) == good
    assert info.match(text)
    assert not workers()  # though the exception and its frames are still held


def test_a_stuck_worker_times_out(impatient):
    with pytest.raises(RuntimeError, match="timed out"):
        list(DataLoader(Items(lambda i: time.sleep(60)), num_workers=1, timeout=0.05))


def test_a_death_is_noticed_while_another_worker_is_awaited(impatient):
    with pytest.raises(RuntimeError, match=r"worker 1 .* exit code was 1"):
        list(DataLoader(Items(lambda i: os._exit(1) if i else time.sleep(60)), num_workers=2))


def test_persistent_workers_are_replaced_after_a_death():
    loader = DataLoader(range(4), None, num_workers=2, persistent_workers=True)
    assert list(loader) == [0, 1, 2, 3]
    victim = workers()[0]
    victim.kill()
    victim.join()
    with pytest.raises(RuntimeError, match="killed"):
        list(loader)
    assert list(loader) == [0, 1, 2, 3]


def test_breaking_out_stops_even_busy_workers(impatient):
    for _ in DataLoader(Items(lambda i: i and time.sleep(60)), num_workers=2):
        assert len(workers()) == 2
        break
    assert not workers()


def test_the_warning_on_forking_with_threads_is_hidden(monkeypatch):
    def fork(fork=os.fork):
        message = "This process (pid=1) is multi-threaded, use of fork() may lead to deadlocks in the child."
        warnings.warn(message, DeprecationWarning, stacklevel=1)
        return fork()

    monkeypatch.setattr(os, "fork", fork)
    assert lists(DataLoader(range(2), num_workers=1)) == [[0], [1]]


ENDINGS = """
import os, signal, sys, time
from arrayx.data import DataLoader

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
loader = DataLoader([0, 0, 0, 60], None, num_workers=2, collate_fn=time.sleep, persistent_workers=True)
batches = iter(loader)
try:
    next(batches), next(batches), next(batches)
    exec(sys.argv[1])
except KeyboardInterrupt:
    print("interrupted")
"""


def test_workers_end_quietly_with_their_parent():
    """The pipes reach their end only when the workers, which share them, have gone too."""
    endings = {"pass": b"", "os.kill(os.getpid(), 9)": b"", "os.killpg(0, 2); next(batches)": b"interrupted\n"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "start_new_session": True}
    with contextlib.ExitStack() as stack:
        runs = [stack.enter_context(subprocess.Popen([sys.executable, "-c", ENDINGS, e], **pipes)) for e in endings]
        assert [run.communicate(timeout=50)[0] for run in runs] == list(endings.values())


SPAWNING = """
import multiprocessing, os, sys
import arrayx as xp
from arrayx.data import DataLoader

class Noise:
    def __init__(self):
        self.calls, self.ballast = multiprocessing.get_context("spawn").Value("i"), xp.zeros(100_000)
    def __getitem__(self, index):
        self.calls.value += 1
        return xp.random.random()

def run(dataset, method):
    xp.random.seed(0)
    return [x.tolist() for x in DataLoader(dataset, 2, sampler=range(4), num_workers=1, multiprocessing_context=method)]

if __name__ == "__main__":
    xp.set_default_dtype(xp.float32)
    dataset = Noise()
    print(run(dataset, "fork") == run(dataset, "spawn") == run(dataset, "forkserver"), dataset.calls.value)
    os.environ["DIE_AT_START"] = "1"
    try:
        run(dataset, "spawn")
    except RuntimeError as error:
        print("exit code was 5" in str(error))
elif "DIE_AT_START" in os.environ:
    os._exit(5)
"""


def test_spawned_workers_match_forked_ones(python, tmp_path):
    (tmp_path / "main.py").write_text(SPAWNING)
    assert python("-W", "error", tmp_path / "main.py").split() == ["True", "12", "True"]
    with pytest.raises(TypeError, match="not forked"):
        iter(DataLoader([threading.Lock()], num_workers=1, multiprocessing_context="spawn"))
