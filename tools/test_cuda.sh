#!/bin/sh
# The tests of the CUDA backend. The arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
export ARRAYX_TEST_DEVICE=cuda:0
python -m pytest -q -n auto --maxprocesses 4 --dist worksteal tests/accelerators tests/cuda "$@"
