PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel bench

demo: .venv/.base
	$(BIN)/contextrec demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs a built wheel into an empty environment, and uses it from outside the checkout.
wheel: .venv/.base
	.ci/wheel $(BIN)/python

# RecTools needs an older NumPy, so it gets an environment of its own.
bench: .venv/.base
	$(BIN)/pip install --quiet --editable ".[bench]"
	$(PYTHON) -m venv .venv-rectools
	.venv-rectools/bin/pip install --quiet rectools
	RECTOOLS_PYTHON=.venv-rectools/bin/python $(BIN)/python benchmarks/peers.py --write

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
