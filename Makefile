# `make demo` and `make test` need only Python 3.11 or later. Each installs what it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test lint test-peers lock

install: $(VENV)/.installed

demo: install
	$(BIN)/slic run --gin_file=demo.gin

test: lint
	$(BIN)/pytest

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Runs transformers and TRL, in an environment of their own, and tests against what they give now
# instead of what was recorded. RECORD=tests/peers/recorded renews the recording.
RECORD ?= $(VENV)-peers/recorded
test-peers: $(VENV)/.installed-test $(VENV)-peers/.installed
	$(VENV)-peers/bin/python tests/peers/record.py $(RECORD)
	SLIC_PEER_RECORD=$(RECORD) $(BIN)/pytest tests/peers

# Renews the pins. Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		setup.py --extra test --output-file requirements/constraints.txt

$(VENV)/.installed: setup.py requirements/constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint requirements/constraints.txt --editable .
	touch $@

$(VENV)/.installed-test: $(VENV)/.installed
	$(BIN)/pip install --quiet --constraint requirements/constraints.txt --editable '.[test]'
	touch $@

$(VENV)-peers/.installed: requirements/peers.txt
	$(PYTHON) -m venv $(VENV)-peers
	$(VENV)-peers/bin/pip install --quiet --requirement $<
	touch $@
