"""Threads, memory, and starting up."""

import gc
import importlib.metadata
import re
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import arrayx as xp
from arrayx._environment import share_of_cpus, usable_cpus
from arrayx._ffi import lib

LEAST_SET = lib.ax_available_isas().split()[-1]
SHOW_THREADS = "import arrayx; print(arrayx.get_num_threads())"


def test_the_thread_count_is_checked():
    xp.set_num_threads(3)
    for count, kind in ((0, ValueError), (10**6, ValueError), (2.0, TypeError)):
        with pytest.raises(kind):
            xp.set_num_threads(count)
    assert xp.get_num_threads() == 3


def test_the_environment_sets_the_thread_count(python):
    assert python("-c", SHOW_THREADS, ARRAYX_NUM_THREADS="3", OMP_NUM_THREADS="5") == "3"
    assert python("-c", SHOW_THREADS, OMP_NUM_THREADS="5,2") == "5"
    assert python("-c", SHOW_THREADS, OMP_NUM_THREADS="many") == str(usable_cpus())
    assert python("-c", f"import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); {SHOW_THREADS}") == "1"
    assert "ARRAYX_NUM_THREADS must be" in python("-c", SHOW_THREADS, ARRAYX_NUM_THREADS="0", fails=True)


@pytest.mark.parametrize(
    "group, files, count",
    [
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("3:cpu,cpuacct:/a", {"cpu,cpuacct/cpu.cfs_quota_us": "400", "cpu,cpuacct/cpu.cfs_period_us": "100"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 16),
    ],
)
def test_a_cgroup_quota_limits_the_cpus(group, files, count, tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(16))
    for name, text in ({f"sys/fs/cgroup/{k}": v for k, v in files.items()} | {"proc/self/cgroup": group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cpus(str(tmp_path)) == count
    assert share_of_cpus(set(range(16)), [set(range(16))] * 2, str(tmp_path)) == max(1, count // 2)


def test_ranks_divide_the_cpus_that_their_masks_share(tmp_path):
    low, high, root = set(range(12)), set(range(12, 24)), str(tmp_path)
    assert [share_of_cpus(low, [low] * ranks, root) for ranks in (1, 3, 5, 13)] == [12, 4, 2, 1]
    assert share_of_cpus(low, [low, high], root) == 12
    assert share_of_cpus(low, [low, high, low, high], root) == 6


def test_freed_blocks_are_cached_and_can_be_returned():
    gc.collect()
    xp.empty_cache()
    start = xp.memory_stats()
    x = xp.ones(1 << 20)
    assert xp.memory_stats()["peak_bytes"] >= xp.memory_stats()["live_bytes"] >= start["live_bytes"] + (8 << 20)
    del x
    assert xp.memory_stats()["live_bytes"] == start["live_bytes"]
    assert xp.memory_stats()["cached_bytes"] >= 8 << 20
    assert not xp.any(xp.zeros(1 << 20))
    xp.empty_cache()
    assert xp.memory_stats()["cached_bytes"] == start["cached_bytes"] == 0


def test_the_cache_keeps_to_its_limit():
    limit = xp.memory_stats()["cache_limit_bytes"]
    try:
        xp.set_cache_limit(10 << 20)
        blocks = [xp.empty((3 + i) << 20, dtype=xp.uint8) for i in range(12)]
        del blocks
        assert 0 < xp.memory_stats()["cached_bytes"] <= 10 << 20
        xp.set_cache_limit(0)
        assert xp.memory_stats()["cached_bytes"] == 0
    finally:
        xp.set_cache_limit(limit)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can move pages")
def test_blocks_of_a_new_size_take_the_pages_of_idle_ones():
    def cached_mib():
        return xp.memory_stats()["cached_bytes"] >> 20

    xp.empty_cache()
    kept = xp.full(5 << 20, 7, dtype=xp.uint8)
    blocks = [xp.full(mib << 20, 1, dtype=xp.uint8) for mib in (3, 5, 7, 11)]
    for mib in (17, 23):  # the second takes the pages that the first has joined
        del blocks
        time.sleep(1.05)
        assert not xp.any(xp.zeros(13 << 20, dtype=xp.uint8))
        before = cached_mib()
        blocks = xp.arange(mib << 17)
        assert cached_mib() <= before - 16
        assert np.array_equal(blocks, np.arange(mib << 17))
    assert xp.all(kept == 7)
    xp.empty_cache()
    assert cached_mib() == 0


def test_main_describes_the_installation(python):
    lines = dict(line.split(":", 1) for line in python("-m", "arrayx", ARRAYX_SIMD=LEAST_SET).splitlines())
    assert lines["arrayx"].split()[0] == importlib.metadata.version("arrayx")
    assert lines["instruction set"].split()[0] == LEAST_SET
    assert re.fullmatch(r"cpu, (opencl:\d+, )*meta \(default: cpu\)", lines["devices"].strip())
    assert "OpenBLAS" in lines["BLAS"]
    assert int(lines["threads"]) >= 1


def test_an_unknown_instruction_set_is_refused(python):
    assert LEAST_SET in python("-c", "import arrayx", ARRAYX_SIMD="mmx", fails=True).splitlines()[-1]


def test_a_missing_core_says_how_to_build_it(python, tmp_path):
    shutil.copytree(Path(xp.__file__).parent, tmp_path / "arrayx", ignore=shutil.ignore_patterns("_core*", "_openblas"))
    message = python("-c", "import arrayx", PYTHONPATH=str(tmp_path), fails=True).splitlines()[-1]
    assert message.startswith("ImportError")
    assert "make build" in message


def test_import_loads_neither_numpy_nor_blas(python):
    probe = "import arrayx, sys; print('numpy' in sys.modules, 'openblas' in open('/proc/self/maps').read())"
    assert python("-c", probe) == "False False"


@pytest.mark.parametrize("order", ["scipy.linalg, arrayx", "arrayx, scipy.linalg"])
def test_scipy_and_arrayx_each_keep_their_own_blas(order, python):
    steps = {
        "arrayx": "arrayx.prod(arrayx.linalg.eigvalsh(2 * arrayx.eye(40)))",
        "scipy.linalg": "scipy.linalg.det([[2, 0], [0, 2]])",
    }
    code = "; ".join(f"import {name}; print(round(float({steps[name]})))" for name in order.split(", ") * 2)
    assert sorted(map(int, python("-c", code).split())) == [4, 4, 2**40, 2**40]
