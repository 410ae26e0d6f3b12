PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# Without bytecode, every run of Ansible compiles itself anew.
unexport PYTHONDONTWRITEBYTECODE

# Each scenario has a lab of its own. `make test-NAME` runs molecule/NAME alone.
SCENARIOS := $(patsubst molecule/%/molecule.yml,test-%,$(wildcard molecule/*/molecule.yml))

# What `make test` runs after the lint: unit tests first, then roughly the longest first, so that the lanes end together.
# quick-NAME runs those tests of test-NAME that have the marker `quick`.
CI_TIERS := unit quick-hosts test-default quick-faults test-pools quick-package quick-operators quick-explore integration

# A lab test keeps about one core busy, so two tiers run at a time. Each one's output is printed whole, when it ends.
LANES ?= 2
IN_LANES := --jobs=$(LANES) --output-sync=target --no-print-directory

.PHONY: demo test test-all setup system lab-system lab-up lab-down generate lint unit integration bench
.PHONY: test-explore test-faults test-hosts test-vm test-operators test-package $(SCENARIOS) $(CI_TIERS)

demo: setup
	python -m tests.lab demo

# Two lanes could not both run apt-get, so the system packages are installed before any tier starts.
test: setup
	$(MAKE) $(IN_LANES) lab-system lint
	export FAILED_TESTS=$$(mktemp); $(MAKE) $(IN_LANES) --assume-old=system $(CI_TIERS); \
	status=$$?; cat $$FAILED_TESTS; rm $$FAILED_TESTS; exit $$status

test-all: test
	$(MAKE) $(IN_LANES) --assume-old=system test-hosts test-operators $(filter-out $(CI_TIERS),$(SCENARIOS)) test-package

setup: .venv/.installed

.venv/.installed: requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --requirement requirements-dev.txt
	touch $@

system: setup
	python -m tests.lab setup tests

lab-system: setup
	python -m tests.lab setup tests nodes rpm

lab-up: setup
	python -m tests.lab up

lab-down: setup
	python -m tests.lab down --all

generate: setup
	PYTHONPATH=collections python -m tests.generate

lint: setup
	ruff check .
	ruff format --check .
	mypy
	PYTHONPATH=collections lint-imports --no-cache
	ansible-lint

unit: system
	pytest -q tests/unit

integration: system
	pytest -q tests/integration --ignore tests/integration/operators

# Outside a git checkout molecule does not find its base config, and then passes with no test run.
$(SCENARIOS): test-%: setup
	molecule --base-config .config/molecule/config.yml test --scenario-name $* </dev/null

test-faults: setup
	pytest tests/faults

quick-faults: setup
	pytest -q -m quick tests/faults

test-explore: setup
	pytest tests/explore

quick-explore: setup
	pytest -q -m quick tests/explore

test-hosts: setup
	pytest tests/hosts

quick-hosts: setup
	pytest -q -m quick tests/hosts

test-operators: setup
	pytest tests/integration/operators

quick-operators: setup
	pytest -q -m quick tests/integration/operators

test-package: system
	pytest tests/compat tests/awx

quick-package: system
	pytest -q -m quick tests/compat

test-vm: setup
	pytest -x tests/vm

bench: setup
	python -m tests.bench $(if $(PEER),--peer $(PEER)) $(if $(CHART),--chart $(CHART))
