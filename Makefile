PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet

.PHONY: demo test lint

demo: .venv/demo.stamp
	$(BIN)/rintaw demo

# Everything on SDV 2 and pandas 2; then SDV's tests on the last 1.x, and the rest on pandas 3.
test: .venv/dev.stamp
	$(BIN)/python -m pytest
	PYTHONPATH=$(CURDIR)/.venv/sdv1 $(BIN)/python -m pytest -m "sdv and not slow"
	PYTHONPATH=$(CURDIR)/.venv/pandas3 $(BIN)/python -m pytest -m "not sdv and not slow"

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo.stamp: pyproject.toml | $(BIN)/python
	$(PIP) torch==2.13.0 -e '.[sdv]'
	touch $@

.venv/dev.stamp: pyproject.toml | $(BIN)/python
	$(PIP) torch==2.13.0 -e '.[dev]'
	$(PIP) --no-deps --upgrade --target .venv/sdv1 sdv==1.38.5 rdt==1.22.0
	$(PIP) --no-deps --upgrade --target .venv/pandas3 'pandas>=3,<4'
	touch $@
