PYTHON ?= python3
ROWS ?= 5000000
RUNS ?= 3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: setup demo lint test test-all bench chaos constraints

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP_INSTALL) -e '.[dev]'
	$(BIN)/python -m compileall -q batch_assets
	touch $@

demo: setup
	$(BIN)/batch-assets demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest -n 2 -m "not services"

test-all: setup
	$(BIN)/pytest -m services

bench: setup
	$(PIP_INSTALL) -e '.[dev,bench]'
	$(BIN)/python -m benchmarks --rows $(ROWS) --runs $(RUNS) $(if $(ONLY),--only $(ONLY))

chaos: setup
	$(BIN)/python -m batch_assets_tests.chaos

# Keeps the present pins where it can; UPGRADE=1 takes the newest versions.
constraints:
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 --no-annotate \
		--custom-compile-command 'make constraints' --output-file constraints.txt $(if $(UPGRADE),--upgrade)
