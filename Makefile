PYTHON ?= python3
BIN := .venv/bin
# A file's tests share their fixtures, so they run in one process. Files start in the order of
# their paths, which has the longest first.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-unit lint check

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# A real sweep on a synthetic task. Its workspace is ignored by git.
demo: install
	$(BIN)/harness sweep --task demo --trials 6 --seeds 3 --workspace build/demo

test: install
	$(PYTEST)

test-unit: install
	$(PYTEST) tests/unit

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/harness leaderboard --check --workspace .

# All that a contributor runs before a commit.
check: lint test
