# onnxruntime has no build for a later Python than the one that .python-version names.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
VENV ?= .venv
BIN = $(VENV)/bin
# Extra options for pip, and for pytest.
PIP_FLAGS ?=
TESTS ?=
# One BLAS and OpenMP thread for each test process, so that parallel workers do not compete.
PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest

.PHONY: demo test test-arm test-long test-training lint

demo: $(VENV)/.base
	$(BIN)/lensfr run --simulate

test: $(VENV)/.test
	$(PYTEST) --numprocesses auto --maxprocesses 4 --list-skipped-groups \
		--ignore tests/train/test_training.py $(TESTS)

# The soak tests run serially, because they measure memory and latency.
test-long: $(VENV)/.test
	$(PYTEST) -m soak $(TESTS)

# This target needs mmdebstrap and qemu-user.
test-arm: $(VENV)/.test
	$(PYTEST) -m arm tests/hardware $(TESTS)

test-training: $(VENV)/.test $(VENV)/.train
	$(PYTEST) --numprocesses 2 $(patsubst %,tests/train/test_%.py,training optimiser schedule) $(TESTS)

lint: $(VENV)/.test $(VENV)/.train $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/check_vocabulary.py

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(PIP_FLAGS) --editable .
	touch $@

$(VENV)/.test $(VENV)/.train $(VENV)/.lint: $(VENV)/.%: $(VENV)/.base
	$(BIN)/pip install --quiet $(PIP_FLAGS) --editable ".[$*]"
	touch $@
