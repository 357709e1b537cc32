# Each target does its own set-up, in .venv. It needs only Python, a Rust toolchain and make.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(BIN)/python

.PHONY: demo test lint docs bench build

demo: build
	$(BIN)/thresholdout demo

test: build .venv/test.group
	cargo test --locked -p thresholdout-core
	$(BIN)/pytest

lint: .venv/test.group .venv/lint.group build
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/docs.group
	$(BIN)/mkdocs build

# These two variables would hold NumPy, the peer, to a slower kernel.
bench: build .venv/bench.group
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/pytest benches --benchmark-quiet $(ARGS)

build: .venv/tools
	$(BIN)/maturin develop --locked --quiet --extras plot,server

.venv/tools:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1" "maturin>=1.9.4,<2"
	touch $@

.venv/%.group: pyproject.toml .venv/tools
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
