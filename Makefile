PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# As pip does for any other install. PYTHONDONTWRITEBYTECODE would else slow every start.
COMPILE := $(BIN)/python -m compileall -q actors craze protocol
# The oldest and the newest that craze supports.
PYTHONS ?= 3.11 3.15
CONDA := $(VENV)/conda
WEB_TOOLS := $(VENV)/web-tools
CONDA_CREATE := micromamba create --quiet --yes --override-channels --channel conda-forge --prefix

.PHONY: run test test-quick test-long test-no-starter lint lint-workflows format test-pythons test-pythons-short test-agents test-forge test-cluster test-web test-llama bench soak fuzz screenshot schemas clean

run: $(VENV)/installed
ifdef ARGS
	@$(BIN)/craze $(ARGS)
else
	@if [ -t 0 ] && [ -t 1 ]; then exec $(BIN)/craze; \
	else exec $(BIN)/craze prompt --provider demo "Show me around"; fi
endif

test: $(VENV)/installed-test
	$(BIN)/pytest --numprocesses=auto --maxprocesses=8 --dist=worksteal -m "not long" $(ARGS)

test-long:
	@$(MAKE) --no-print-directory test ARGS="-m long $(ARGS)"

test-no-starter:
	@$(MAKE) --no-print-directory test ARGS="-m 'processes and not long' --no-starter $(ARGS)"

# Without the tests of whole commands, and the few slow folders and files.
SLOW := fuzz schemas simulation upgrade workspace runner tasks llm/api/test_vendor_types.py session/test_types.py
test-quick:
	@$(MAKE) --no-print-directory test ARGS="-q -m 'not processes' $(SLOW:%=--ignore=tests/%) $(ARGS)"

lint: $(VENV)/installed-test $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=$(VENV)/mypy-path $(BIN)/mypy
	$(BIN)/lint-imports

lint-workflows: $(CONDA)/actionlint/bin/actionlint
	$<

format: $(VENV)/installed-lint
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Each Python gets a virtual environment of its own, in which this same file runs the tests.
test-pythons: $(PYTHONS:%=$(CONDA)/python-%/bin/python)
	@failed=0; for version in $(PYTHONS); do \
		$(MAKE) test PYTHON=$(CONDA)/python-$$version/bin/python VENV=$(CONDA)/venv-$$version \
			ARGS="-m processes $(ARGS)" || failed=1; \
	done; exit $$failed

test-pythons-short:
	$(MAKE) test-pythons ARGS="tests/cli/test_starting.py tests/client/test_spawn.py tests/hub/test_environment.py $(ARGS)"

test-agents: $(VENV)/installed-test
	$(BIN)/pytest --timeout=900 tests/agents_real $(ARGS)

test-forge: $(VENV)/installed-test
	$(BIN)/python -m tests.forge_real.gitea
	$(BIN)/pytest --timeout=600 --numprocesses=2 --dist=worksteal tests/forge_real $(ARGS)

# The engines run in a network namespace that has only loopback. That takes root.
test-cluster: $(VENV)/installed-test $(CONDA)/cluster/bin/nomad
	$(BIN)/python -m tests.forge_real.gitea
	PATH="$(abspath $(CONDA))/cluster/bin:$$PATH" unshare --net \
		$(BIN)/pytest --timeout=900 tests/cluster $(ARGS)

test-web: $(VENV)/installed-test $(VENV)/installed-web $(CONDA)/ntfy/bin/ntfy
	$(WEB_TOOLS)/node_modules/.bin/tsc --project tests/web/browser
	PATH="$(abspath $(CONDA))/ntfy/bin:$$PATH" $(BIN)/pytest --numprocesses=2 --dist=worksteal \
		tests/web/browser $(ARGS)

test-llama: $(VENV)/installed-test
	$(BIN)/pytest --timeout=900 tests/llama $(ARGS)

bench: $(VENV)/installed-test $(VENV)/installed-web
	$(BIN)/python -m tests.bench $(ARGS)

FIRST ?= 0
SEEDS ?= 200000
ROUNDS ?= 1000
soak: $(VENV)/installed-test
	$(BIN)/python -m tests.simulation $(FIRST) $(SEEDS)
	$(BIN)/python -m tests.soak $(FIRST) $(ROUNDS) $(ARGS)

FUZZ_SECONDS ?= 60
fuzz: $(VENV)/installed-test $(VENV)/installed-fuzz
	$(BIN)/python -m tests.fuzz $(FUZZ_SECONDS) $(ARGS)

screenshot: $(VENV)/installed-test $(VENV)/installed-web
	$(BIN)/python -m tests.screenshot
	$(BIN)/pytest tests/web/browser/picture.py

schemas: $(VENV)/installed
	$(BIN)/python -m tests.schemas

clean:
	rm -rf $(VENV) build dist .fuzz .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

$(CONDA)/python-%/bin/python:
	$(CONDA_CREATE) "$(abspath $(CONDA))/python-$*" python=$*

$(CONDA)/actionlint/bin/actionlint:
	$(CONDA_CREATE) "$(abspath $(CONDA))/actionlint" actionlint

$(CONDA)/cluster/bin/nomad:
	$(CONDA_CREATE) "$(abspath $(CONDA))/cluster" nomad etcd kubernetes-server kubernetes-client

$(CONDA)/ntfy/bin/ntfy:
	$(CONDA_CREATE) "$(abspath $(CONDA))/ntfy" ntfy

# An old pip writes a `craze` script that imports `re`, which is a tenth of a quick command.
# Debian's Python comes without the part of `venv` that installs pip; pip can then install itself.
$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "craze needs Python 3.11 or later: make PYTHON=python3.11")'
	@$(PYTHON) -m venv --upgrade-deps $(VENV) >/dev/null 2>&1 || { \
		$(PYTHON) -m venv --without-pip $(VENV) && $(PYTHON) -m pip --python $@ install --quiet pip; \
	} || { rm -rf $(VENV); echo "cannot make a virtual environment: install python3-venv" >&2; exit 1; }

$(VENV)/installed: pyproject.toml | $(BIN)/python
	@echo "installing craze into $(VENV)" >&2
	@$(INSTALL) --editable . >&2
	@$(COMPILE) >&2
	@touch $@

$(VENV)/installed-test: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[test]'
	@$(COMPILE)
	@touch $@ $(VENV)/installed

$(VENV)/installed-fuzz: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[fuzz]'
	@touch $@

$(VENV)/installed-web: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[test-web]'
	npm install --silent --ignore-scripts --prefix $(WEB_TOOLS) typescript@7.1 axe-core@4.14
	@touch $@

# trio-typing's stubs hide Trio's own types, so mypy is shown the real packages first.
$(VENV)/installed-lint: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[lint]'
	@mkdir -p $(VENV)/mypy-path
	@for package in trio outcome; do \
		ln -sfn "$$($(BIN)/python -c "import $$package; print($$package.__path__[0])")" $(VENV)/mypy-path/$$package; \
	done
	@touch $@
