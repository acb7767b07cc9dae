# Each target sets up what it needs in .venv. PYTEST_ADDOPTS passes options to pytest.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

CYTHON := $(shell find ppfdt -name '*.pyx' -o -name '*.pxd')
COMPILED := setup.py $(CYTHON) $(shell find ppfdt -name '*.h' -o -name '*.pxi')
COMPILED_TESTS := $(addprefix tests/,kernels tree priors scoring learning owners input model_file)
PLATFORM_TESTS = $(COMPILED_TESTS) tests/noise tests/test_platform.py
BUILD_COPY = "$(BIN)/python" setup.py -q build --build-base build/$(1) --build-lib build/$(1)/lib
USE_COPY = PPFDT_COPY=$(1) PYTHONPATH="$(CURDIR)/build/$(1)/lib" PYTHONSAFEPATH=1

# A process for each core, with one BLAS thread each. One that is done takes tests from another.
PARALLEL := --numprocesses=logical --maxprocesses=8 --dist=worksteal
ON_ALL_CORES = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTEST_ADDOPTS="$(PARALLEL) $$PYTEST_ADDOPTS"
PYTEST = $(ON_ALL_CORES) "$(BIN)/pytest"

# Packages are compiled to bytecode on first use, and not by every process that a test starts.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs bench clean build-checked test-checked test-asan
.PHONY: test-clang test-arm test-windows test-oldest test-install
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
	PPFDT_BUILD=checked $(call BUILD_COPY,checked)

test-checked: $(VENV)/has-dev build-checked
	$(call USE_COPY,checked) $(PYTEST) $(COMPILED_TESTS)

# For GCC on Linux. CPython never frees everything, so leaks are not looked for. With the C++
# library loaded late, ASan would abort when one of SciPy's or Arrow's modules throws.
test-asan: $(VENV)/has-dev
	PPFDT_BUILD=asan $(call BUILD_COPY,asan)
	$(call USE_COPY,asan) PYTHONMALLOC=malloc \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
	"$(BIN)/pytest" --capture=sys $(COMPILED_TESTS)

test-clang: $(VENV)/has-dev
	CC=clang LDSHARED="clang -shared" $(call BUILD_COPY,clang)
	$(call USE_COPY,clang) $(PYTEST) $(PLATFORM_TESTS)

# Each script cross-compiles, and leaves a `python` that runs under an emulator.
# QEMU ignores limits on memory, and aborts when a forked child of a threaded process starts a thread.
test-arm: BEYOND_EMULATOR := \
	--deselect tests/learning/test_memory.py::test_search_trees_that_run_out_of_memory_resume_exactly \
	--deselect "tests/learning/test_interrupts.py::test_a_child_forked_during_training_does_not_hang[plain forest]"
test-arm test-windows: test-%: $(VENV)/has-uv
	PATH="$(BIN):$$PATH" sh .ci/$*
	$(call USE_COPY,$*) $(ON_ALL_CORES) build/$*/python -m pytest $(PLATFORM_TESTS) $(BEYOND_EMULATOR)

BUILD_REQUIREMENTS = $(shell sed -n 's/^requires = \[\(.*\)\]/\1/p' pyproject.toml | tr -d ,)

# Every test, with the oldest version of each package that pyproject.toml names.
test-oldest: $(VENV)/has-uv
	"$(BIN)/uv" venv --quiet --clear --python "$(BIN)/python" build/oldest
	"$(BIN)/uv" pip install --quiet --python build/oldest --resolution lowest-direct \
		--requirements pyproject.toml --extra test $(BUILD_REQUIREMENTS)
	PPFDT_BUILD=oldest build/oldest/bin/python setup.py -q build --build-lib build/oldest/lib
	$(call USE_COPY,oldest) $(ON_ALL_CORES) build/oldest/bin/python -m pytest tests

test-install:
	sh .ci/install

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

$(VENV)/has-uv: | $(VENV)/has-cython
	"$(BIN)/python" -m pip install --quiet uv
	touch $@

$(VENV)/has-%: pyproject.toml | $(VENV)/has-cython
	"$(BIN)/python" -m pip install --quiet --no-compile --no-build-isolation --editable ".[$(extras-$*)]"
	touch $@ $(VENV)/built

$(VENV)/built: $(COMPILED)
	"$(BIN)/python" setup.py -q build_ext --inplace
	touch $@
