PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv-lowest
READY := .venv/.ready
# A process for each core is quicker than threads, on models this small.
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: setup mongodb demo lint test test-full test-lowest renew bench soak dist-check

setup: $(READY)

$(READY): requirements.txt pyproject.toml setup.py
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tell needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --requirement requirements.txt
	bash scripts/install_spacy_model.sh $(BIN)/python
	touch $@

mongodb: setup
	bash scripts/install_mongodb.sh .venv/mongodb

demo: setup
	$(BIN)/tell demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

test: lint mongodb
	$(PYTEST) -m "not slow"

test-full: lint mongodb
	$(PYTEST)

test-lowest: BIN := $(LOWEST)/bin
test-lowest: $(LOWEST)/.ready
	$(PYTEST) -m "not slow"

$(LOWEST)/.ready: requirements.txt pyproject.toml setup.py
	$(PYTHON) -m venv $(LOWEST)
	$(PYTHON) scripts/lowest_versions.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --requirement requirements.txt --constraint $(LOWEST)/constraints.txt
	bash scripts/install_spacy_model.sh $(LOWEST)/bin/python
	touch $@

renew: setup
	$(BIN)/python -m tests.release

bench: setup
	OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 $(BIN)/python -m benchmarks

soak: setup
	$(BIN)/python scripts/soak.py

dist-check:
	$(PYTHON) scripts/dist_check.py
