# Needs only Python 3.11+ and make. uv is fetched into .tools/ when it is not on PATH.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin

.PHONY: setup extras demo test test-slow lint format docs perf

setup: .venv/.synced

extras: .venv/.extras

demo: setup
	$(BIN)/proctor demo

test: .venv/.extras
	$(BIN)/pytest -q -n 4 -m "not slow"

test-slow: .venv/.extras
	$(BIN)/pytest -q -n 2 -m slow --timeout 900

lint: .venv/.extras
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --fix --exit-zero --silent
	$(BIN)/ruff format

PERF := "throughput $(if $(INSPECT),--inspect)" streams scale launcher savings tokens judge evalplus ale report cluster
perf: .venv/.extras
	status=0; for name in $(PERF); do $(BIN)/python -m perf.$$name || status=1; done; exit $$status

docs: setup
	$(BIN)/python -m proctor.commands.reference > docs/flags.md

.venv/.synced: pyproject.toml | $(UV)
	$(UV) sync --quiet --inexact
	touch $@

.venv/.extras: .venv/.synced
	$(UV) sync --quiet --inexact --all-extras
	touch $@

.tools/bin/uv:
	$(PYTHON) scripts/fetch_uv.py $@
