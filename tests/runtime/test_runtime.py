"""Threads, and starting up."""

import importlib.metadata
import re
import shutil
from pathlib import Path

import pytest

import arrayx as xp
from arrayx._base.environment import share_of_cpus, usable_cpus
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


def test_main_describes_the_installation(python):
    lines = dict(line.split(":", 1) for line in python("-m", "arrayx", ARRAYX_SIMD=LEAST_SET).splitlines())
    assert lines["arrayx"].split()[0] == importlib.metadata.version("arrayx")
    assert lines["instruction set"].split()[0] == LEAST_SET
    assert re.fullmatch(r"cpu, ((cuda|opencl):\d+, )*meta \(default: cpu\)", lines["devices"].strip())
    assert "OpenBLAS" in lines["BLAS"]
    assert int(lines["threads"]) >= 1


def test_an_unknown_instruction_set_is_refused(python):
    assert LEAST_SET in python("-c", "import arrayx", ARRAYX_SIMD="mmx", fails=True).splitlines()[-1]


def test_a_missing_core_says_how_to_build_it(python, tmp_path):
    shutil.copytree(Path(xp.__file__).parent, tmp_path / "arrayx", ignore=shutil.ignore_patterns("_core*", "_openblas"))
    message = python("-c", "import arrayx", PYTHONPATH=str(tmp_path), fails=True).splitlines()[-1]
    assert message.startswith("ImportError")
    assert "make build" in message


def test_import_leaves_the_slow_parts_of_the_standard_library_alone(python):
    assert python("-c", "import arrayx, sys; print({'difflib', 'inspect', 'hashlib'} & sys.modules.keys())") == "set()"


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
