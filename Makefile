PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint infra/constraints.txt

.PHONY: install demo test lint bench

install: .venv/.installed

.venv/.installed: pyproject.toml infra/constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(PIP) --editable '.[dev]'
	touch $@

demo: install
	@$(BIN)/strop demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.timing $(ARGS)

# bench-reward, bench-sharpen, bench-gate, bench-serve, bench-agent, bench-mine, bench-evolve
bench-%: install
	$(PIP) --editable '.[bench]'
	$(BIN)/python -m benchmarks.$* $(ARGS)
