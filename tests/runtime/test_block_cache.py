"""Freed blocks are kept while they are of use, and within bounds."""

import gc
import random
import resource
import sys
import time

import numpy as np
import pytest

import arrayx as xp
from arrayx._base.environment import usable_memory
from arrayx._ffi import lib

MIB = 1 << 20


@pytest.fixture(autouse=True)
def _fresh_cache():
    gc.collect()
    xp.empty_cache()
    yield
    lib.ax_set_usable_memory(usable_memory())


def cached():
    return xp.memory_stats()["cached_bytes"]


def block(mib, value=1):
    return xp.full(int(mib * MIB), value, dtype=xp.uint8)


def test_freed_blocks_are_cached_and_can_be_returned():
    start = xp.memory_stats()
    x = xp.ones(1 << 20)
    assert xp.memory_stats()["peak_bytes"] >= xp.memory_stats()["live_bytes"] >= start["live_bytes"] + 8 * MIB
    del x
    assert xp.memory_stats()["live_bytes"] == start["live_bytes"]
    assert cached() >= 8 * MIB
    assert not xp.any(xp.zeros(1 << 20))
    xp.empty_cache()
    assert cached() == start["cached_bytes"] == 0


def test_the_cache_keeps_to_its_limit():
    xp.set_cache_limit(10 * MIB)
    blocks = [xp.empty((3 + i) * MIB, dtype=xp.uint8) for i in range(12)]
    del blocks
    assert 0 < cached() <= 10 * MIB
    xp.set_cache_limit(0)
    assert cached() == 0


@pytest.mark.unsanitized
@pytest.mark.parametrize("order", ["sizes", "sizes[::-1]", "sizes[::2] + sizes[::-2]"])
def test_resident_memory_follows_the_live_peak(order, python):
    code = f"""
import arrayx as xp
from pressure import added_peak
sizes = [round(20 * 1.07**k) << 20 for k in range(28)]  # up to 124 MiB, one at a time
print(added_peak(lambda: [xp.ones(size, dtype=xp.uint8).size for size in {order}]) >> 20)
"""
    assert 124 <= int(python("-c", code)) < 128 * 1.5 + 32 + 8


def test_blocks_that_are_moved_or_lent_keep_their_values():
    draw, held = random.Random(0), {}
    for step in range(300):
        mib, value = 2 ** draw.uniform(-4, 4.5), step % 5
        x = block(mib, value) if value else xp.zeros(int(mib * MIB), dtype=xp.uint8)
        old, expected = held.get(step % 3, (x, value))
        assert xp.min(old) == xp.max(old) == expected
        held[step % 3] = x, value


@pytest.mark.unsanitized
@pytest.mark.parametrize("sizes", [(0.1, 1, 9), (3, 4.5, 5, 7, 9, 11, 13, 15), (20, 30, 45, 60)])
def test_a_steady_loop_makes_no_page_faults(sizes):
    def faults_after_steps():
        for mib in sizes * 5:
            block(mib)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt

    warm = faults_after_steps()
    assert faults_after_steps() - warm < 50


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can move pages")
def test_blocks_of_a_new_size_take_the_pages_of_idle_ones():
    kept = block(5, 7)
    blocks = [block(mib) for mib in (3, 5, 7, 11)]
    for mib in (17, 23):  # the second takes the pages that the first has joined
        del blocks
        for _ in range(21):  # a quiet process would give them all back
            time.sleep(0.05)
            block(0.1)
        before = cached()
        blocks = xp.arange(mib << 17)
        assert cached() <= before - 16 * MIB
        assert np.array_equal(blocks, np.arange(mib << 17))
    assert xp.all(kept == 7)


@pytest.mark.parametrize(
    ("group", "files", "limit"),
    [
        ("0::/a/b", {"a/memory.max": 300, "a/b/memory.max": "max"}, 300),
        ("0::/a/b", {"a/memory.max": 300, "a/b/memory.max": 400, "a/b/memory.high": 200}, 200),
        ("0::/hidden/by/the/container", {"memory.max": 100}, 100),
        ("4:memory:/a/b\n0::/", {"memory/a/memory.limit_in_bytes": 500, "memory/a/b/memory.limit_in_bytes": 600}, 500),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, None),
        ("3:cpu:/a", {"cpu/a/memory.limit_in_bytes": 100}, None),
    ],
)
def test_a_cgroup_limits_the_usable_memory(group, files, limit, tmp_path):
    machine = usable_memory(str(tmp_path))
    for name, text in ({f"sys/fs/cgroup/{k}": v for k, v in files.items()} | {"proc/self/cgroup": group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_memory(str(tmp_path)) == (limit or machine)


@pytest.mark.unsanitized
def test_near_the_end_of_the_usable_memory_the_cache_adds_nothing_to_the_peak(python):
    code = """
import arrayx._base.environment, arrayx._runtime, importlib, arrayx as xp
arrayx._base.environment.usable_memory = lambda: 128 << 20
importlib.reload(arrayx._runtime)
xp.ones(12 << 20, dtype=xp.uint8)
print(xp.memory_stats()["cache_limit_bytes"] >> 20, xp.memory_stats()["cached_bytes"] >> 20)
x = xp.ones(100 << 20, dtype=xp.uint8)
print(xp.memory_stats()["cached_bytes"])
"""
    assert python("-c", code).split() == ["16", "13", "0"]


@pytest.mark.unsanitized
def test_an_idle_process_gives_back_its_blocks_and_plans_and_so_does_its_child(python):
    code = """
import os, time, arrayx as xp
from pressure import resident_bytes, status
xp.set_num_threads(1)
def is_back_to(start):
    for _ in range(3000):
        if resident_bytes() < start + (16 << 20) and status("Threads") == 1:
            return True
        time.sleep(0.02)
    return False
xp.ones(1 << 16)
print(status("Threads"), flush=True)
start = resident_bytes()
xp.fft.fft(xp.ones(1_200_007, dtype=xp.complex128))
has_grown = resident_bytes() > start + (100 << 20)
if not os.fork():
    os._exit(xp.memory_stats()["cached_bytes"] == 0 and xp.ones(1 << 23).size > 0 and is_back_to(start))
print(has_grown, is_back_to(start), os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert python("-c", code).split() == ["1", "True", "True", "1"]


@pytest.mark.unsanitized
def test_a_busy_process_gives_back_the_sizes_that_it_no_longer_uses():
    block(40)
    deadline = time.monotonic() + 90
    while cached() >= 40 * MIB and time.monotonic() < deadline:
        block(0.1)
        time.sleep(0.05)
    assert cached() < MIB
