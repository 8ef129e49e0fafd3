# make [TARGET] [CONFIG=default] [ARGS="--set seed=2"]. pdfscan itself decides what is up to date.
CONFIG ?= default
ARGS ?=
VENV ?= .venv
PYTHON ?= python3
TORCH ?= torch==2.13.0

BIN := $(VENV)/bin
PDFSCAN := $(BIN)/pdfscan
INSTALLED := $(VENV)/installed
STAGES := sample compute-truth train validate lm-scan hessian replicas posterior closure meta-combine
WHOLE := global alpha-s charm-mass ct18-data paper pion proton-forms paper-networks
IMPACTS := atlas-wz nomad nomad-nlo nomad-branching hl-lhc smeft

.PHONY: run install test lint bench status report download any-form baseline $(STAGES) $(WHOLE) $(IMPACTS)
.NOTPARALLEL:

run status report download: $(INSTALLED)
	$(PDFSCAN) $@ $(CONFIG) $(ARGS)

$(STAGES): $(INSTALLED)
	$(PDFSCAN) $@ $(CONFIG) --with-inputs $(ARGS)

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable ".[test]"
	$(BIN)/python -m compileall -q pdfscan
	touch $@

$(WHOLE): $(INSTALLED)
	$(PDFSCAN) download $@
	$(PDFSCAN) run $@ $(ARGS)

any-form: $(INSTALLED)
	$(PDFSCAN) download $@
	$(PDFSCAN) run $@ --until validate $(ARGS)

baseline: $(INSTALLED)
	$(PDFSCAN) download $@
	$(PDFSCAN) run $@ --until lm-scan $(ARGS)

$(IMPACTS): baseline
	$(PDFSCAN) download $@
	$(PDFSCAN) run $@ --until lm-scan $(ARGS)
	$(PDFSCAN) impact runs/baseline runs/$@

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(INSTALLED)
	$(PDFSCAN) download global --pdf CT18NNLO
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/published_sets.py peer
	$(BIN)/python benchmarks/methods.py
	$(BIN)/python benchmarks/forms.py starts
	$(BIN)/python benchmarks/scaling.py
