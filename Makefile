PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# Without bytecode, every run of Ansible compiles itself anew.
unexport PYTHONDONTWRITEBYTECODE

# Each scenario has a lab of its own. `make test-NAME` runs molecule/NAME alone.
SCENARIOS := $(patsubst molecule/%/molecule.yml,%,$(wildcard molecule/*/molecule.yml))

.PHONY: demo test setup lab-up lab-down lint unit integration test-vm test-faults
.NOTPARALLEL:

demo: setup
	python -m tests.lab demo

test: lint unit integration $(SCENARIOS:%=test-%)

setup: .venv/.installed

.venv/.installed: requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --requirement requirements-dev.txt
	touch $@

lab-up: setup
	python -m tests.lab up

lab-down: setup
	python -m tests.lab down --all

lint: setup
	ruff check .
	ruff format --check .
	mypy
	ansible-lint

unit: setup
	pytest -q tests/unit

integration: setup
	pytest -q tests/integration

test-%: setup
	molecule test --scenario-name $* </dev/null

test-vm: setup
	pytest -x tests/vm
