PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# Without bytecode, every run of Ansible compiles itself anew.
unexport PYTHONDONTWRITEBYTECODE

# Each scenario has a lab of its own. `make test-NAME` runs molecule/NAME alone.
SCENARIOS := $(patsubst molecule/%/molecule.yml,test-%,$(wildcard molecule/*/molecule.yml))
QUICK := test-default test-modules test-pools

.PHONY: demo test test-all setup system lab-up lab-down lint unit integration faults-sample bench
.PHONY: test-faults test-vm test-operators test-package $(SCENARIOS)
.NOTPARALLEL:

demo: setup
	python -m tests.lab demo

test: lint unit integration $(QUICK) faults-sample

test-all: test $(SCENARIOS) test-operators test-package

setup: .venv/.installed

.venv/.installed: requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --requirement requirements-dev.txt
	touch $@

system: setup
	python -m tests.lab setup tests

lab-up: setup
	python -m tests.lab up

lab-down: setup
	python -m tests.lab down --all

lint: setup
	ruff check .
	ruff format --check .
	mypy
	ansible-lint

unit: system
	pytest -q tests/unit

integration: system
	pytest -q tests/integration --ignore tests/integration/operators

$(SCENARIOS): test-%: setup
	molecule test --scenario-name $* </dev/null

faults-sample: setup
	FAULT_SAMPLE=3 pytest -q tests/faults

test-faults: setup
	pytest tests/faults

test-operators: setup
	pytest tests/integration/operators

test-package: system
	pytest tests/compat tests/awx

test-vm: setup
	pytest -x tests/vm

bench: setup
	python -m tests.bench $(if $(PEER),--peer $(PEER)) $(if $(CHART),--chart $(CHART))
