PYTHON ?= python3
NEWEST_PYTHON := 3.14
BIN := .venv/bin
INSTALL := -m pip install --quiet
# One process for each core, and one thread for each process.
PYTEST := -m pytest -n auto --dist loadfile
test test-sdv1 test-mostlyai test-pandas3 test-lowest test-newest: export OMP_NUM_THREADS := 1

.PHONY: demo lint test test-sdv1 test-mostlyai test-pandas3 test-lowest test-newest

demo: .venv/demo.stamp
	$(BIN)/rintaw demo

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Every test, on SDV 2 and pandas 2. `.ci/run` adds the five targets below.
test: .venv/dev.stamp
	$(BIN)/python $(PYTEST)

test-sdv1: .venv/dev.stamp
	$(BIN)/python $(INSTALL) --no-deps --upgrade --target .venv/sdv1 sdv==1.38.5 rdt==1.22.0
	PYTHONPATH=$(CURDIR)/.venv/sdv1 $(BIN)/python $(PYTEST) -m "sdv and not slow"

# Its own requirements would bring several gigabytes that tabular models never import.
test-mostlyai: .venv/dev.stamp
	$(BIN)/python $(INSTALL) --no-deps --upgrade --target .venv/mostlyai --requirement .ci/mostlyai.txt
	PYTHONPATH=$(CURDIR)/.venv/mostlyai $(BIN)/python -c 'import mostlyai.engine'
	PYTHONPATH=$(CURDIR)/.venv/mostlyai $(BIN)/python -m pytest tests/entities/test_mostlyai.py

test-pandas3: .venv/dev.stamp
	$(BIN)/python $(INSTALL) --no-deps --upgrade --target .venv/pandas3 'pandas>=3,<4'
	PYTHONPATH=$(CURDIR)/.venv/pandas3 $(BIN)/python $(PYTEST) -m "not sdv and not slow"

test-lowest: .venv/lowest.stamp
	.venv/lowest/bin/python $(PYTEST) -m "not sdv and not slow and not stored_pickle"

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

# Needs micromamba: conda-forge has CPU builds of old torch releases, where pip would fetch gigabytes of CUDA libraries.
.venv/lowest.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/python .ci/lowest.py > .venv/lowest.txt
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/lowest --channel conda-forge \
		python=3.11 pip $$(sed -n 's/^torch==/pytorch-cpu==/p' .venv/lowest.txt)
	.venv/lowest/bin/python $(INSTALL) --requirement .venv/lowest.txt -e '.[test]'
	touch $@

# The newest Python, with the newest release of every dependency. It too needs micromamba.
.venv/newest.stamp: pyproject.toml | $(BIN)/python
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/newest --channel conda-forge \
		python=$(NEWEST_PYTHON) pip pytorch-cpu
	.venv/newest/bin/python $(INSTALL) -e '.[test]'
	touch $@
