# Every target works in .venv, and creates it if it is missing.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

VENV_PYTHON := .venv/bin/python
PIP := $(VENV_PYTHON) -m pip install --quiet --disable-pip-version-check
C_FILES = $(filter-out %/coefficients.h,$(shell find native -name '*.[ch]' -o -name '*.inc'))

.PHONY: build demo test lint format generate conformance clean
.PRECIOUS: .venv/.group-%

# An editable install: importing arrayx recompiles whatever C has changed.
build: .venv/.installed
	@$(VENV_PYTHON) -c 'import arrayx'

demo: build .venv/.group-demo
	$(VENV_PYTHON) examples/demo.py

test: build .venv/.group-test
	$(VENV_PYTHON) -m pytest -q -n auto

lint: .venv/.group-build .venv/.group-test .venv/.group-lint
	$(VENV_PYTHON) -m ruff check
	$(VENV_PYTHON) -m ruff format --check
	$(VENV_PYTHON) -m mypy
	$(VENV_PYTHON) -m tools.codegen.wrappers --check
	.venv/bin/clang-format --dry-run --Werror $(C_FILES)
	.venv/bin/meson setup --reconfigure build/strict -Dwerror=true >/dev/null
	.venv/bin/ninja -C build/strict --quiet

format: .venv/.group-lint
	$(VENV_PYTHON) -m ruff check --fix-only
	$(VENV_PYTHON) -m ruff format
	.venv/bin/clang-format -i $(C_FILES)

generate: .venv/.group-lint
	$(VENV_PYTHON) -m tools.codegen.wrappers

conformance: build .venv/.group-conformance
	$(VENV_PYTHON) conformance/run.py $(ARGS)

clean:
	rm -rf .venv build dist

.venv/.created:
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1'
	@touch $@

.venv/.group-%: .venv/.created pyproject.toml
	$(PIP) --group $*
	@touch $@

.venv/.installed: .venv/.group-build
	@echo "Compiling the C core. This takes a minute or two."
	$(PIP) --no-build-isolation --editable . --config-settings=build-dir=build/editable
	@touch $@
