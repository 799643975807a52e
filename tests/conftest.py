"""The environment and the order of the tests, and the fixtures that they share."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest

os.environ["ARRAYX_CPU_DEVICES"] = "2"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's threads would spin against the other test processes

import emulation

import arrayx

if emulation.EMULATED:
    emulation.install()

if arrayx.get_default_device()._is_accelerator:
    import on_device

    on_device.let_numpy_read()

pytest.register_assert_rewrite("records")
TESTS = Path(__file__).parent


def pytest_collection_modifyitems(items):
    """Put the two longest tests in different halves, and early in them, so that neither is left for the end."""
    longest = [item for item in items if item.path.name == "test_instruction_sets.py"]
    others = [item for item in items if item not in longest]
    items[:] = [*longest[:1], *others[: len(others) // 2], *longest[1:], *others[len(others) // 2 :]]


def pytest_collection_finish():
    """Spare the cycle collector the objects of PyTorch, SciPy and pytest, which would take a tenth of the run."""
    gc.freeze()


def pytest_runtest_setup(item):
    if arrayx.get_default_device()._is_accelerator and item.get_closest_marker("on_the_host"):
        pytest.skip("the default device is an accelerator")


@pytest.fixture(autouse=True)
def _restore_settings():
    threads, dtype, device = arrayx.get_num_threads(), arrayx.get_default_dtype(), arrayx.get_default_device()
    printing = arrayx.get_printoptions()
    yield
    arrayx.use_deterministic_algorithms(False)
    arrayx.set_num_threads(threads)
    arrayx.set_default_dtype(dtype)
    arrayx.set_default_device(device)
    arrayx.set_printoptions(**printing)


@pytest.fixture
def python():
    """Run Python in a new process, with only the given arrayx settings. It must succeed unless `fails`."""

    def run(*args, fails=False, stdin=None, **settings):
        env = {k: v for k, v in os.environ.items() if not k.startswith(("ARRAYX_", "OMP_", "OPENBLAS_"))} | settings
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (env.get("PYTHONPATH"), str(TESTS), str(TESTS / "support"))))
        command = [sys.executable, *args]
        done = subprocess.run(command, input=stdin, env=env, capture_output=True, text=True, timeout=600)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return (done.stderr if fails else done.stdout).strip()

    return run


@pytest.fixture
def launches(monkeypatch):
    """The kernels that an accelerator starts by themselves, rather than in a graph."""
    from on_device import DEVICE, driver_of, forget_recordings

    driver, made = driver_of(arrayx.Device(DEVICE)), []
    forget_recordings()
    monkeypatch.setattr(driver, "launch", lambda *args, real=driver.launch: (made.append(args[:3]), real(*args)))
    yield made
    forget_recordings()
