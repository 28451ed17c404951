# SDV, ctgan and Ray have no release for Python 3.15 yet.
PYTHON ?= python3.14
NEWEST_PYTHON ?= python3.15
BIN := .venv/bin
INSTALL := -m pip install --quiet
# One process for each core, and one thread for each process.
PYTEST := -m pytest -n auto --dist loadfile
test test-sdv1 test-mostlyai test-newest: export OMP_NUM_THREADS := 1

.PHONY: demo gpu lint test test-sdv1 test-mostlyai test-newest

demo: .venv/demo.stamp
	$(BIN)/rintaw demo

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Every test, on SDV 2 and pandas 2. `.ci/run` adds the three targets below.
test: .venv/dev.stamp
	$(BIN)/python $(PYTEST)

# The tests and timings of a GPU, as a report to send in. GPU_PYTHON may name an environment of your own.
gpu: $(if $(GPU_PYTHON),,.venv/dev.stamp)
	$(or $(GPU_PYTHON),$(BIN)/python) -c 'import torch; torch.cuda.init()'
	$(or $(GPU_PYTHON),$(BIN)/python) -m pytest -q -m cuda
	$(or $(GPU_PYTHON),$(BIN)/python) -m benchmarks.gpu

test-sdv1: .venv/dev.stamp
	$(BIN)/python $(INSTALL) --no-deps --upgrade --target .venv/sdv1 sdv==1.38.5 rdt==1.22.0
	PYTHONPATH=$(CURDIR)/.venv/sdv1 $(BIN)/python $(PYTEST) -m "sdv and not slow"

# Its own requirements would bring several gigabytes that tabular models never import. It does not yet declare
# support for Python 3.14, though its tabular models run there.
test-mostlyai: .venv/dev.stamp
	$(BIN)/python $(INSTALL) --no-deps --ignore-requires-python --upgrade --target .venv/mostlyai --requirement .ci/mostlyai.txt
	PYTHONPATH=$(CURDIR)/.venv/mostlyai $(BIN)/python -c 'import mostlyai.engine'
	PYTHONPATH=$(CURDIR)/.venv/mostlyai $(BIN)/python -m pytest tests/entities/test_mostlyai.py

test-newest: .venv/newest.stamp
	.venv/newest/bin/python $(PYTEST) -m "not sdv and not slow"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python $(INSTALL) torch==2.13.0 -e '.[sdv]'
	touch $@

.venv/dev.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python $(INSTALL) torch==2.13.0 -e '.[dev]'
	touch $@

# The newest Python, with the newest release of every dependency, pandas 3 among them.
.venv/newest.stamp: pyproject.toml | $(BIN)/python
	$(NEWEST_PYTHON) -m venv .venv/newest
	.venv/newest/bin/python $(INSTALL) -e '.[test]'
	touch $@
