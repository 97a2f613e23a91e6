# Every target sets up what it needs. `make help` lists them.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OTHER_PYTHONS := 3.10 3.13
RELEASES ?= 2026.6.35 2026.7.35 2026.8.2 2026.9.2 latest
BENCHES := startup archive scaling races compaction companion generations dashboard cost_panel spend causes memory

# Three keep two cores busy while one of them waits. Each real Gateway belongs to one worker.
WORKERS ?= 3
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS)

.PHONY: run help test test-real test-real-all test-releases test-pythons test-install gateways
.PHONY: lint secrets bench bench-continuity bench-recall bench-savings soak screenshots hooks

run: $(VENV)/.run ## open the dashboard on a stand-in Gateway
	@$(BIN)/keeper-tui --demo

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-17s %s\n", $$1, $$2 }' Makefile

test: lint secrets ## lint, types, the secret scan and every test that needs no OpenClaw
	$(PYTEST) -m "not real and not soak"

test-real: gateways ## each guarantee once on a real Gateway, which it installs
	$(BIN)/python -m tests.lab.javascript
	$(PYTEST) -m ci

test-real-all: gateways ## every case on real Gateways; ONLY=tests/e2e/test_undo.py picks an area
	$(PYTEST) -m real $(ONLY)

test-releases: $(VENV)/.dev ## the contract and the main tests on each OpenClaw in RELEASES; not part of CI
	$(BIN)/python -m tests.lab.releases $(RELEASES)

gateways: $(VENV)/.dev ## install both OpenClaw releases into a cache
	$(BIN)/python -m tests.lab.install

test-pythons: $(OTHER_PYTHONS:%=python-%) ## `make test` on the oldest and the newest supported Python
	@set -e; for version in $(OTHER_PYTHONS); do $(MAKE) test VENV=.venv-$$version; done

python-%:
	@python=$$($(PYTHON) scripts/find_python.py $*) && $(MAKE) .venv-$*/.dev PYTHON="$$python" VENV=.venv-$*

test-install: $(VENV)/.dev ## install from a wheel and from a git URL, and use both; on 3.10, with the oldest libraries too
	$(BIN)/python scripts/check_install.py

lint: $(VENV)/.dev ## ruff, mypy and the import contract
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

secrets: ## scan the tree for credentials
	$(PYTHON) scripts/scan_secrets.py tree

bench: $(VENV)/.dev ## every benchmark; fails at the end if one missed its target
	@missed=; for name in $(BENCHES); do \
		echo "== $$name"; $(BIN)/python -m tests.bench.$$name || missed="$$missed $$name"; \
	done; [ -z "$$missed" ] || { echo "Missed:$$missed" >&2; exit 1; }

bench-continuity: $(VENV)/.dev ## what the note keeps of the conversations in DATA=FOLDER
	$(BIN)/python -m tests.bench.continuity "$(DATA)"

bench-recall: $(VENV)/.dev ## what recall finds in the chats in DATA=FOLDER, and its cost at 400 MB
	$(BIN)/python -m tests.bench.recall "$(DATA)"

bench-savings: gateways ## the conversations in DATA=FOLDER: untouched, rolled over, and after `init`
	$(BIN)/python -m tests.bench.savings "$(DATA)"

soak: gateways ## every fault in every step, the slow tests, --watch under load and the random walks
	$(PYTEST) -m soak
	$(BIN)/python -m tests.bench.soak
	$(BIN)/python -m tests.bench.walk

screenshots: $(VENV)/.dev ## draw the pictures in screenshots/ again
	$(BIN)/python -m scripts.screenshots

hooks: ## scan for credentials before each commit and push
	git config core.hooksPath .githooks

$(BIN)/python:
	@"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Python 3.10 or later is needed: make PYTHON=python3.12")'
	"$(PYTHON)" -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(VENV)/.run
