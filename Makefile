# Needs only Python 3.11+ and make. uv is fetched into .tools/ when it is not on PATH.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin
# ARC-AGI-3's engine needs Python 3.12 or later. Unless pyenv has 3.12, uv finds or fetches one.
ARC3_PYTHON ?= $(or $(lastword $(wildcard $(or $(PYENV_ROOT),$(HOME)/.pyenv)/versions/3.12*/bin/python)),>=3.12)

.PHONY: setup extras arc3 demo test test-slow test-arc3 lint format docs perf

setup: .venv/.synced

extras: .venv/.extras

arc3: .venv-arc3/.synced

demo: setup
	$(BIN)/proctor demo

test: .venv/.extras
	$(BIN)/pytest -q -n 4 -m "not slow"

test-slow: .venv/.extras
	$(BIN)/pytest -q -n 2 -m slow --timeout 900

test-arc3: arc3
	REQUIRE_ARC3=1 .venv-arc3/bin/pytest -q -n 2 --timeout 900 tests/benchmarks/arc3

lint: .venv/.extras
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --fix --exit-zero --silent
	$(BIN)/ruff format

PERF := "throughput $(if $(INSPECT),--inspect)" streams scale launcher savings tokens judge evalplus ale arc3 report cluster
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

.venv-arc3/.synced: pyproject.toml | $(UV)
	UV_PROJECT_ENVIRONMENT=.venv-arc3 $(UV) sync --quiet --all-extras --python '$(ARC3_PYTHON)'
	touch $@

.tools/bin/uv:
	$(PYTHON) scripts/fetch_uv.py $@
