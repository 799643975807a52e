"""The tests of the kernels, again on each other instruction set that this CPU has."""

from pathlib import Path

import pytest

from arrayx._ffi import lib

KERNEL_TESTS = [
    "../compiling/test_kernels.py",
    "test_accuracy.py",
    "test_determinism.py",
    "test_large_matrices.py",
    "test_layer_rows.py",
    "test_long_lines.py",
    "test_long_sorts.py",
    "test_reported_faults.py",
    "test_records.py::test_matches_numpy",
]
OTHERS = [name for name in lib.ax_available_isas().split() if name != lib.ax_isa_name()]


@pytest.mark.parametrize("name", OTHERS)
def test_the_kernels_pass(name, python):
    """They use 1, 2 and 5 threads. Most special functions are the same code for every set."""
    files = [f"{Path(__file__).parent}/{each}" for each in KERNEL_TESTS]
    settings = {"ARRAYX_SIMD": name, "ARRAYX_TEST_EXAMPLES": "25", "ARRAYX_TEST_ROUND": str(1 + OTHERS.index(name))}
    options = ["-qx", "-p", "no:cacheprovider", "-k", "not (special or zeta)"]
    assert " passed" in python("-m", "pytest", *options, *files, **settings)
