PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test check bench

example: .venv/installed
	$(BIN)/foldwise fit examples/penguins.csv --target body_mass_g --out penguins.fw --report penguins.html
	$(BIN)/foldwise predict penguins.fw examples/penguins.csv --keep species,body_mass_g | head -n 4

# Without the timeout, one worker's idle BLAS threads spin on the core that the other worker needs.
test: .venv/installed-dev
	OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest -q -n 2 --dist loadfile

check: test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks.speed $(JOBS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	$(BIN)/python -m compileall -q src
	touch $@ .venv/installed
