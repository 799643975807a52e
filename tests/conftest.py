import os
import subprocess
import sys

import pytest

os.environ["ARRAYX_CPU_DEVICES"] = "2"

import arrayx

pytest.register_assert_rewrite("records")


@pytest.fixture
def xp():
    return arrayx


@pytest.fixture(autouse=True)
def _restore_settings():
    threads, dtype, device = arrayx.get_num_threads(), arrayx.get_default_dtype(), arrayx.get_default_device()
    printing = arrayx.get_printoptions()
    yield
    arrayx.set_num_threads(threads)
    arrayx.set_default_dtype(dtype)
    arrayx.set_default_device(device)
    arrayx.set_printoptions(**printing)


@pytest.fixture
def python():
    """Run Python in a new process, with only the given arrayx settings. It must succeed unless `fails`."""

    def run(*args, fails=False, **settings):
        env = {k: v for k, v in os.environ.items() if not k.startswith(("ARRAYX_", "OMP_"))} | settings
        done = subprocess.run([sys.executable, *args], env=env, capture_output=True, text=True, timeout=600)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return (done.stderr if fails else done.stdout).strip()

    return run
