#!/bin/sh
# The tests of the CUDA backend, and then those of the transforms with it as the default device. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
export ARRAYX_TEST_DEVICE=cuda:0
pytest="${PYTHON:-python} -m pytest -q -n auto --maxprocesses 4 --dist worksteal"
$pytest tests/accelerators tests/cuda "$@"
ARRAYX_DEVICE=cuda ARRAYX_TEST_THOROUGH=0 ARRAYX_TEST_EXAMPLES="${ARRAYX_TEST_EXAMPLES:-8}" \
    $pytest tests/transforms -W ignore::arrayx.HostFallbackWarning "$@"
