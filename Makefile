# Every target works in .venv, and creates it if it is missing.
PYTHON ?= python3
WERROR ?= false
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# Python compiles the modules that it imports, which are few of those that the tools' packages hold.
unexport PYTHONDONTWRITEBYTECODE

VENV_PYTHON := .venv/bin/python
PIP := $(VENV_PYTHON) -m pip install --quiet --disable-pip-version-check
C_FILES = $(filter-out %/coefficients.h,$(shell find native src tests/native -name '*.[ch]' -o -name '*.inc'))
# With the folders of the package, so that a deleted file counts as a change.
SOURCES := meson.build meson.options $(shell find src native -name __pycache__ -prune -o -print) $(shell find tools -name '*.py')

.PHONY: build groups demo test test-cuda kernels sanitize fuzz accuracy aarch64 emitters lint format generate conformance downstream upstream examples bench bench-compiled bench-checks bench-guards bench-loops bench-npbench bench-numpy bench-cuda bench-opencl bench-models bench-mpi bench-text bench-report clean
.PRECIOUS: .venv/.group-%

build: .venv/.installed

# One pip at a time, as the groups share packages.
groups: .venv/.group-build
	for group in test cuda downstream lint; do $(MAKE) --no-print-directory .venv/.group-$$group || exit; done

demo: build .venv/.group-demo
	$(VENV_PYTHON) examples/demo.py

test: build .venv/.group-test
	$(VENV_PYTHON) -m pytest -q -n auto --dist worksteal $(ARGS)

test-cuda: build .venv/.group-test .venv/.group-cuda
	PYTHON=$(VENV_PYTHON) $(VENV_PYTHON) tools/with_cuda.py tools/test_cuda.sh $(ARGS)

kernels: build
	ninja --quiet -C build/release tests/native/check tests/native/sweep
	build/release/tests/native/check 1 2 5

build/.sanitized: .venv/.installed $(wildcard tests/native/*) tools/sanitize.sh
	tools/sanitize.sh build
	@touch $@

sanitize: build/.sanitized .venv/.group-test
	tools/sanitize.sh run $(ARGS)

fuzz: build .venv/.group-test
	for kind in calls files; do PYTHONPATH=tests:tests/support $(VENV_PYTHON) -m fuzzing $$kind $(or $(ARGS),1000000) || exit; done

accuracy: build .venv/.group-test
	ninja --quiet -C build/release tests/native/sweep
	$(VENV_PYTHON) tests/support/measure_accuracy.py build/release/tests/native/sweep build/accuracy

aarch64: .venv/.group-build
	meson setup --reconfigure build/aarch64 --cross-file tests/native/aarch64.ini -Dmodule=false -Dwerror=true >/dev/null
	ninja --quiet -C build/aarch64 tests/native/check
	qemu-aarch64 -L /usr/aarch64-linux-gnu build/aarch64/tests/native/check 1 3

# The machine code for NEON under qemu, and for AVX-512 under Bochs, which is slower and so takes fewer tests.
EMULATED := -m pytest -q -n auto --dist worksteal $(addprefix tests/compiling/test_,emitters.py machine_code.py small_arrays.py)
EMULATED += tests/procedures/test_emitting.py
emitters: export ARRAYX_TEST_THOROUGH := 0
emitters: export ARRAYX_TEST_EXAMPLES ?= 50
emitters: build .venv/.group-test
	ARRAYX_TEST_EMITTER=neon $(VENV_PYTHON) $(EMULATED) tests/compiling/test_machine_rows.py \
		tests/compiling/test_loops.py::test_random_programs $(ARGS)
	ARRAYX_TEST_EMITTER=avx512 $(VENV_PYTHON) $(EMULATED) -k 'not unrolled_loop' $(ARGS)

lint: .venv/.group-build .venv/.group-downstream .venv/.group-lint
	$(VENV_PYTHON) -m ruff check
	$(VENV_PYTHON) -m ruff format --check
	$(VENV_PYTHON) -m mypy
	$(VENV_PYTHON) -B -m tools.codegen.wrappers --check
	.venv/bin/clang-format --dry-run --Werror $(C_FILES)

format: .venv/.group-lint
	$(VENV_PYTHON) -m ruff check --fix-only
	$(VENV_PYTHON) -m ruff format
	.venv/bin/clang-format -i $(C_FILES)

generate: .venv/.group-lint
	$(VENV_PYTHON) -m tools.codegen.wrappers
	$(MAKE) --no-print-directory build
	$(VENV_PYTHON) tools/public_api.py

conformance: build .venv/.group-conformance
	$(VENV_PYTHON) conformance/run.py $(ARGS)

downstream: build .venv/.group-downstream
	$(VENV_PYTHON) -m pytest -q conformance
	$(VENV_PYTHON) conformance/numpy_examples.py
	$(VENV_PYTHON) conformance/upstream.py --quick

upstream: build .venv/.group-downstream
	$(VENV_PYTHON) conformance/upstream.py $(ARGS)

examples: build .venv/.group-examples
	$(VENV_PYTHON) examples/fit_with_scipy.py --plot build/fit.png
	$(VENV_PYTHON) examples/digits_with_sklearn.py
	$(VENV_PYTHON) examples/train_digits.py --plot build/loss.png
	$(VENV_PYTHON) examples/generate_text.py
	$(VENV_PYTHON) examples/search.py
	$(VENV_PYTHON) examples/chat.py "What is the capital of France?"
	$(VENV_PYTHON) examples/pca_with_dask.py
	$(VENV_PYTHON) examples/sample_posterior.py --plot build/posterior.png
	$(VENV_PYTHON) examples/fit_a_simulation.py --plot build/simulation.png
	.venv/bin/mpiexec -n 2 $(VENV_PYTHON) examples/train_with_mpi.py

bench: build .venv/.group-bench
	$(VENV_PYTHON) benchmarks/run.py $(or $(ARGS),small kernels linalg programs grad train)

bench-compiled: build .venv/.group-bench
	-$(VENV_PYTHON) benchmarks/run.py compiled more_compiled arithmetic compiled_train --runs 3 --save build/compiled.json
	$(VENV_PYTHON) benchmarks/report.py build/compiled.json
	$(VENV_PYTHON) benchmarks/loops.py
	$(VENV_PYTHON) benchmarks/lengths.py

bench-checks: build .venv/.group-bench
	$(VENV_PYTHON) benchmarks/checks.py $(or $(ARGS),memory training growth busy limits)

bench-guards: build .venv/.group-examples
	$(VENV_PYTHON) benchmarks/guards.py

bench-loops: build .venv/.group-bench
	$(VENV_PYTHON) benchmarks/loops.py python
	$(VENV_PYTHON) benchmarks/against_numba.py
	$(VENV_PYTHON) benchmarks/loop_gradients.py
	$(if $(NPBENCH_DIR),$(VENV_PYTHON) benchmarks/against_numba.py --npbench "$(NPBENCH_DIR)" $(ARGS))

bench-npbench: build .venv/.group-bench
	$(VENV_PYTHON) benchmarks/npbench.py "$(NPBENCH_DIR)" $(ARGS)

bench-numpy: build .venv/.group-bench
	status=0; for name in small_steps numpy_functions; do $(VENV_PYTHON) benchmarks/$$name.py || status=1; done; exit $$status

bench-cuda: build .venv/.group-bench-cuda
	$(VENV_PYTHON) benchmarks/against_cuda.py $(ARGS)

bench-opencl: build .venv/.group-bench
	$(VENV_PYTHON) benchmarks/opencl.py $(ARGS)

bench-models: build .venv/.group-bench-models
	$(VENV_PYTHON) benchmarks/published.py $(ARGS)

bench-mpi: build .venv/.group-bench
	$(VENV_PYTHON) benchmarks/ranks.py $(ARGS)

bench-text: build .venv/.group-bench .venv/.group-examples
	$(VENV_PYTHON) benchmarks/generation.py $(ARGS)

bench-report: build .venv/.group-bench
	-$(VENV_PYTHON) benchmarks/run.py small $(foreach suite,kernels linalg programs grad train,$(suite) more_$(suite)) \
		--runs 3 --save build/bench.json
	$(VENV_PYTHON) benchmarks/report.py build/bench.json

clean:
	rm -rf .venv build dist

.venv/.created:
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1'
	@touch $@

.venv/.group-%: .venv/.created pyproject.toml
	$(PIP) --no-compile --group $*
	@touch $@

# An ordinary install, so that the tests see what users get. The build folder is kept, so only changed C is compiled.
.venv/.installed: .venv/.group-build $(SOURCES)
	@echo "Building arrayx. The first time takes a minute or two."
	$(PIP) --no-build-isolation . -Cbuild-dir=build/release -Csetup-args=-Dwerror=$(WERROR)
	@touch $@
