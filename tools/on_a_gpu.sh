#!/bin/sh
# All that needs a real GPU, with no network: on_a_gpu.sh WHEELS [STEP...]
#
# WHEELS is a folder with the packages that this machine's Python lacks; docs/cuda.md says how to fill it. They are
# installed under build/, with arrayx, which is built here unless its wheel is among them. The steps are those below, and
# by default all run. Each one's output is also kept in $OUT, or else in build/gpu.
set -eu
wheels=$(cd "${1:?give a folder of wheels}" && pwd)
shift
cd "$(dirname "$0")/.."
export PYTHON="${PYTHON:-python3}"
packages=$PWD/build/gpu/packages
logs=${OUT:-$PWD/build/gpu}
export PYTHONPATH="$packages${PYTHONPATH:+:$PYTHONPATH}" PATH="$packages/bin:$PATH:/usr/local/cuda/bin"
export ARRAYX_TEST_DEVICE=cuda:0

install() {
    $PYTHON -m pip install --quiet --no-index --no-deps --no-build-isolation --upgrade --target "$packages" "$@"
}

step_tests() { tools/test_cuda.sh -rs --ignore tests/cuda/test_cuda_peers.py --ignore tests/cuda/test_cuda_libraries.py; }

step_sanitizer() {
    for tool in memcheck racecheck synccheck; do
        compute-sanitizer --tool $tool --error-exitcode 1 --report-api-errors no $PYTHON -m pytest -q \
            tests/accelerators/test_accelerator_kernels.py tests/accelerators/test_accelerator_layers.py || return
    done
}

# A test that is skipped has shown nothing.
unskipped() { $PYTHON -m pytest -q -rs "tests/cuda/$1" -k "$2" && ! grep -q SKIPPED "$logs/$step.log"; }
step_libraries() { unskipped test_cuda_libraries.py 'not refuses and not failure'; }
step_huge() { unskipped test_cuda_peers.py 2_to_the_32; }
step_exchange() { unskipped test_cuda_peers.py 'not 2_to_the_32'; }
step_benchmark() { $PYTHON benchmarks/against_cuda.py ${BENCHMARK_ARGS:-}; }

mkdir -p "$packages" "$logs"
find "$wheels" -name '*.whl' | grep -q . && install "$wheels"/*.whl
find "$wheels" -name 'arrayx-*.whl' | grep -q . || install . -Cbuild-dir=build/gpu/build
$PYTHON -c "import arrayx; print(arrayx.Device('cuda')._found.name)"

failed=
for step in ${*:-tests libraries sanitizer huge exchange benchmark}; do
    echo "== $step"
    "step_$step" >"$logs/$step.log" 2>&1 || failed="$failed $step"
    tail -n 50 "$logs/$step.log"
done
echo "failed:${failed:- none}"
[ -z "$failed" ]
