# Each target sets up what it needs in .venv. PYTEST_ADDOPTS passes options to pytest.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

CYTHON := $(shell find ppfdt -name '*.pyx' -o -name '*.pxd')
COMPILED := setup.py $(CYTHON) $(shell find ppfdt -name '*.h' -o -name '*.pxi')
COMPILED_TESTS := $(addprefix tests/,kernels tree priors scoring learning owners input model_file)
BUILD_COPY = PPFDT_BUILD=$(1) "$(BIN)/python" setup.py -q build --build-lib build/$(1)/lib
USE_COPY = PPFDT_BUILD=$(1) PYTHONPATH="$(CURDIR)/build/$(1)/lib" PYTHONSAFEPATH=1

# A process for each core, with one BLAS thread each. One that is done takes tests from another.
PARALLEL := --numprocesses=logical --maxprocesses=8 --dist=worksteal
PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
	PYTEST_ADDOPTS="$(PARALLEL) $$PYTEST_ADDOPTS" "$(BIN)/pytest"

# Packages are compiled to bytecode on first use, and not by every process that a test starts.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs bench build-checked test-checked test-asan test-install clean
.NOTPARALLEL:

demo: $(VENV)/has-cli $(VENV)/built
	"$(BIN)/ppfdt" demo

test: $(VENV)/has-dev $(VENV)/built
	$(PYTEST)

lint: $(VENV)/has-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	PATH="$(BIN):$$PATH" "$(BIN)/cython-lint" $(CYTHON)
	"$(BIN)/lint-imports" --no-cache
	"$(BIN)/mypy"

# The manual as a site, in build/site.
docs: $(VENV)/has-docs $(VENV)/built
	"$(BIN)/mkdocs" build --strict

bench: $(VENV)/has-bench $(VENV)/built
	"$(BIN)/pytest" --override-ini addopts= --benchmark-quiet bench

# These build a copy of the package under build/, and leave the one in place alone.
build-checked: $(VENV)/has-cython
	$(call BUILD_COPY,checked)

test-checked: $(VENV)/has-dev build-checked
	$(call USE_COPY,checked) $(PYTEST) $(COMPILED_TESTS)

# For GCC on Linux. CPython never frees everything, so leaks are not looked for. With the C++
# library loaded late, ASan would abort when one of SciPy's or Arrow's modules throws.
test-asan: $(VENV)/has-dev
	$(call BUILD_COPY,asan)
	$(call USE_COPY,asan) PYTHONMALLOC=malloc \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
	"$(BIN)/pytest" --capture=sys $(COMPILED_TESTS)

test-install: $(VENV)/has-dev
	sh .ci/install "$(BIN)/python"

clean:
	rm -rf build dist *.egg-info $(VENV)/has-* $(VENV)/built
	find ppfdt -name '*.so' -delete

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

extras-cli := cli
extras-dev := test,lint
extras-bench := bench
extras-docs := docs

$(VENV)/has-cython: pyproject.toml | $(VENV)/pyvenv.cfg
	"$(BIN)/python" -m pip install --quiet --no-compile --upgrade setuptools Cython
	touch $@

$(VENV)/has-%: pyproject.toml | $(VENV)/has-cython
	"$(BIN)/python" -m pip install --quiet --no-compile --no-build-isolation --editable ".[$(extras-$*)]"
	touch $@ $(VENV)/built

$(VENV)/built: $(COMPILED)
	"$(BIN)/python" setup.py -q build_ext --inplace
	touch $@
