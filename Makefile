# Needs only make and the Python in .python-version. Everything is installed into .venv.
PYTHON ?= python$(file < .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint bench clean

# A second run carries on in the same ledger.
demo: .venv/installed
	$(BIN)/eloledger simulate build/demo
	$(BIN)/eloledger replay build/demo
	$(BIN)/eloledger sql build/demo "SELECT learner_id, rating, attempts FROM learners ORDER BY rating DESC LIMIT 5"

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Beside SQLite, PostgreSQL, workerd and an actor for each learner. Needs PostgreSQL and npm, and wrk for the second script.
bench: .venv/installed-dev
	$(BIN)/python benchmarks/throughput.py
	$(BIN)/python benchmarks/serving.py

clean:
	rm -rf .venv build

.venv/created: .python-version
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/installed: .venv/created pyproject.toml
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/created pyproject.toml
	$(INSTALL) --editable ".[dev]"
	touch $@ .venv/installed
