PYTHON ?= python$(shell cat .python-version)
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: repro test quick benchmark

repro: .venv/installed
	.venv/bin/dvc repro

test: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/pytest -n 3 --dist loadfile --no-loadscope-reorder  # some tests mostly wait, so three workers keep two cores busy

quick: .venv/installed
	.venv/bin/pytest -n 2 -m "not slow"

benchmark: .venv/installed
	.venv/bin/python -m benchmarks

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	.venv/bin/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
