# Needs only Python 3.11+ and make. uv is fetched into .tools/ when it is not on PATH.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --editable . --requirements pyproject.toml --group dev
# ARC-AGI-3's engine and Harbor need Python 3.12 or later. Unless pyenv has 3.12, uv finds or fetches one.
ARC3_PYTHON ?= $(or $(lastword $(wildcard $(or $(PYENV_ROOT),$(HOME)/.pyenv)/versions/3.12*/bin/python)),>=3.12)

.PHONY: setup extras arc3 demo test test-slow test-arc3 test-harbor test-harbor-slow test-lowest lint format docs perf soak constraints

setup: .venv/.synced

extras: .venv/.extras

arc3: .venv-arc3/.synced

demo: setup
	$(BIN)/proctor demo

# The tests start many processes. Without cached bytecode, each would compile Proctor again.
test test-slow test-arc3 test-harbor test-harbor-slow test-lowest: export PYTHONDONTWRITEBYTECODE :=

test: .venv/.extras
	$(BIN)/pytest -q -n 4 -m "not slow"

test-slow: .venv/.extras
	$(BIN)/pytest -q -n 2 -m slow --timeout 900

test-arc3: arc3
	REQUIRE_ARC3=1 .venv-arc3/bin/pytest -q -n 2 --timeout 900 tests/benchmarks/arc3

test-harbor: arc3
	REQUIRE_HARBOR=1 .venv-arc3/bin/pytest -q -n 2 -m "not slow" tests/benchmarks/harbor

test-harbor-slow: arc3
	REQUIRE_HARBOR=1 .venv-arc3/bin/pytest -q -n 2 -m slow tests/benchmarks/harbor

# Installs each dependency at exactly its lower bound, so bounds that conflict are an error.
test-lowest: | $(UV)
	$(UV) venv --quiet --clear --python 3.11 .venv-lowest
	grep -oE '"[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' > .venv-lowest/bounds.txt
	$(INSTALL) --python .venv-lowest --constraints .venv-lowest/bounds.txt --all-extras
	.venv-lowest/bin/pytest -q -n 2 --timeout 900

lint: .venv/.extras
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --fix --exit-zero --silent
	$(BIN)/ruff format

PERF := "throughput $(if $(INSPECT),--inspect)" questions gateway harnesses streams scale features resume launcher savings tokens judge evalplus ale arc3 report large cluster
perf: .venv/.extras
	status=0; for name in $(PERF); do $(BIN)/python -m perf.$$name || status=1; done; exit $$status

soak: arc3
	.venv-arc3/bin/python -m perf.soak --kills $(or $(KILLS),1000) --seed $(or $(SEED),0)

docs: setup
	$(BIN)/python -m proctor.commands.reference > docs/flags.md

# Keeps the versions that still fit. UPGRADE=1 takes the newest of everything.
constraints: | $(UV)
	$(UV) pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate $(if $(UPGRADE),--upgrade) --output-file constraints.txt

.venv/.synced: pyproject.toml constraints.txt | $(UV)
	test -x $(BIN)/python || $(UV) venv --quiet --clear .venv
	$(INSTALL) --python .venv --constraints constraints.txt
	touch $@

.venv/.extras: .venv/.synced
	$(INSTALL) --python .venv --constraints constraints.txt --all-extras
	touch $@

.venv-arc3/.synced: pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --clear --python '$(ARC3_PYTHON)' .venv-arc3
	$(INSTALL) --python .venv-arc3 --constraints constraints.txt --all-extras
	touch $@

.tools/bin/uv:
	$(PYTHON) scripts/fetch_uv.py $@
