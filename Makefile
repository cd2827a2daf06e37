PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers/bin
PYTEST := $(BIN)/pytest -q -n 2 --dist loadfile

.PHONY: demo test test-slow lint docs peers benchmark

demo: .venv/installed
	$(BIN)/sbnn demo

test: .venv/installed-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

peers: .venv-peers/installed

# Hours on two cores. Each finished case is kept in results/, so it can be stopped and resumed.
benchmark: peers
	$(PEERS)/sbnn benchmark
	$(PEERS)/sbnn benchmark --recipe paper boston concrete energy wine
	for name in distillation side_by_side shifted real_tables paper_prior ablation updates targets several_targets speed \
		command functions scale limits serving forecasts \
		competitions hierarchies demand forecast_ablation many_series totals formulas experiments screens images bandit \
		tuning gap_picture tables; do \
		$(PEERS)/python -m benchmarks.$$name || exit 1; \
	done

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@

.venv-peers/installed: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-peers
	$(PEERS)/pip install -q -r benchmarks/requirements.txt -e .
	touch $@
