"""Tracing a call while other threads and the handlers of signals run."""

import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import arrayx as xp
from arrayx._observer.journal import contents_of, keys_in

X = xp.asarray([1.0, -2.0])


@pytest.mark.parametrize("read", [lambda y: y.tolist(), lambda y: (y + 0).tolist(), lambda y: np.asarray(y).tolist()])
def test_a_thread_that_finds_an_array_of_the_trace_sees_its_values(read):
    def watch():
        while "y" not in shared:
            time.sleep(0.001)
        shared["seen"] = read(shared["y"])

    def f(x):
        shared["y"] = (x * 3)[::-1]
        while "seen" not in shared:
            pass
        return x

    shared = {}
    thread = threading.Thread(target=watch)
    thread.start()
    xp.compile(f)(X)
    thread.join()
    assert shared["seen"] == [-6, 3]


def test_threads_that_trace_at_once_lose_none_of_their_effects():
    def f(x, key):
        log.append(x * 2)
        for _ in range(200):
            x = x + 0
        results[key] = x

    f, log, results = xp.compile(f, fullgraph=True), [], {}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: f(X * i, str(i)), range(8)))
    assert sorted(y[0].item() for y in log) == list(range(0, 16, 2))
    assert {key: y[0].item() for key, y in results.items()} == {str(i): i for i in range(8)}


def test_a_signals_handler_is_not_taken_for_part_of_the_function():
    def f(x):
        while not alarms:
            pass
        return x * 2

    f, alarms = xp.compile(f), []
    before = signal.signal(signal.SIGALRM, lambda number, frame: alarms.append(number))
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        assert f(X).tolist() == [2, -4]
    finally:
        signal.signal(signal.SIGALRM, before)
    assert (f(X).tolist(), len(alarms)) == ([2, -4], 1)


@pytest.mark.unsanitized
def test_a_dict_is_read_whole_while_another_thread_changes_it():
    shared, interval = dict.fromkeys(range(20), 0), sys.getswitchinterval()

    def change():
        for key in range(20, 100_000):
            shared[key] = 0
            del shared[key - 20]

    try:
        sys.setswitchinterval(1e-6)
        with ThreadPoolExecutor(1) as pool:
            changing = pool.submit(change)
            while not changing.done():
                assert len(keys_in(shared)) in (20, 21) and len(contents_of(shared)) in (40, 42)
    finally:
        sys.setswitchinterval(interval)
