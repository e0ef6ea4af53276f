# `make demo` and `make test` need only Python 3.14. Each installs what it needs.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint requirements/constraints.txt
# The tests compile only the modules that they import, and should do so once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint test-peers test-scale test-t5x bench lock

install: $(VENV)/.installed

demo: install
	$(BIN)/slic run --gin_file=demo.gin

test: lint
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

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
	SLIC_PEER_RECORD=$(RECORD) SLIC_PEER_PYTHON=$(VENV)-peers/bin/python \
		$(BIN)/pytest -rP tests/peers tests/models/test_export.py tests/test_benchmarks.py

# What is too slow for every change: every step at the paper's sizes, and more meshes and faults.
test-scale: $(VENV)/.installed-test
	SLIC_TEST_SCALE=1 SLIC_KILLED_RUNS=4 $(BIN)/pytest --numprocesses=2 --dist=loadfile -rP \
		tests/scale $(addprefix tests/pipeline/test_,faults.py hosts.py buckets.py)

# Needs a t5x that is already importable, from PYTHONPATH or from the environment.
test-t5x: $(VENV)/.installed-test
	$(BIN)/python -c 'import t5x'
	SLIC_TEST_T5X=1 $(BIN)/pytest -rP tests/t5x_bridge

# Times every stage against its peers. DATA_DIR is the TL;DR release; see BENCH=--help for more.
bench: install $(VENV)-peers/.installed
	$(BIN)/python -m benchmarks --peers_python=$(VENV)-peers/bin/python \
		$(if $(DATA_DIR),--data_dir=$(DATA_DIR)) $(BENCH)

# Renews the pins. Needs uv.
lock:
	uv pip compile --quiet --upgrade --universal --python-version $(PYTHON_VERSION) \
		--no-header --no-annotate setup.py --extra test --output-file requirements/constraints.txt

$(VENV)/.installed: setup.py requirements/constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-test: setup.py requirements/constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --no-compile --editable '.[test]'
	touch $@ $(VENV)/.installed

$(VENV)-peers/.installed: requirements/peers.txt
	$(PYTHON) -m venv $(VENV)-peers
	$(VENV)-peers/bin/pip install --quiet --requirement $<
	touch $@
