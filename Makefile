PYTHON ?= python3
BIN := .venv/bin
SUBJECTS := reference nginx litellm portkey
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: check test lint docs fuzz-sample peers results

# Judge the reference gateway, or another: make check TARGET=nginx
check: .venv/installed
	$(BIN)/hopspec check $(TARGET)

# Many tests wait for other processes, so there are more workers than a small machine has cores.
test: .venv/installed-dev
	$(BIN)/pytest --quiet --numprocesses 3 --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

docs: .venv/installed
	$(BIN)/hopspec list --requirements --markdown > docs/requirements.md

fuzz-sample: .venv/installed
	$(BIN)/python -m hopspec.fuzzing.draws > scenarios/hopspec_scenarios/gateway/fuzz.json

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[dev]'
	@touch $@ .venv/installed

# The peers that the results and benchmarks compare with. Needs npm; nginx comes from your system.
peers:
	$(PYTHON) -m venv .peers/litellm && .peers/litellm/bin/pip install --quiet --requirement .ci/peers/litellm.txt
	$(PYTHON) -m venv .peers/llmock && .peers/llmock/bin/pip install --quiet llmock==0.2.2
	mkdir -p .peers/node && cp .ci/peers/package.json .peers/node/
	npm install --prefix .peers/node --ignore-scripts --no-audit --no-fund

# Judges the four gateways, and writes docs/matrix.md. A gateway that fails exits 1.
results: .venv/installed
	mkdir -p .hopspec
	for name in $(SUBJECTS); do $(BIN)/hopspec check $$name --json .hopspec/$$name.json > /dev/null || [ $$? = 1 ] || exit; done
	$(BIN)/hopspec compare --matrix $(SUBJECTS:%=.hopspec/%.json) --markdown docs/matrix.md
