PYTHON ?= python3
# Without bytecode, each command that a test starts would compile assay again.
unexport PYTHONDONTWRITEBYTECODE
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: setup demo test test-slow test-model test-browser test-agents test-ray test-wheel bench lint format docs identities capabilities pins

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("assay needs Python 3.11 or newer; try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bedrock,datasets,local,parquet,ray,vertex,dev]'
	touch $@

demo: setup
	mkdir -p demo
	cd demo && ../$(BIN)/assay init --samples
	cd demo && ../$(BIN)/assay versus run essays --model local --orch draft_and_edit --budget 2
	cd demo && ../$(BIN)/assay eval run tickets/tickets.csv --model local@temperature=0 --prompt tickets/plain.md \
		--prompt tickets/examples.md --score exact --score contains --until-settled
	@echo "To get there: source .venv/bin/activate && cd demo"

test: setup
	$(BIN)/pytest -m 'not (slow or model or browser or agents or ray or wheel)' --numprocesses auto

test-slow: setup
	$(BIN)/pytest -m 'slow and not model' --numprocesses auto

test-model: setup
	$(BIN)/pytest -m model

test-browser: setup
	$(BIN)/pytest -m browser

test-agents: setup
	$(BIN)/pytest -m agents

test-ray: setup
	$(BIN)/python tests/support/install_toolchain.py
	tests/support/isolated.sh $(BIN)/pytest -m ray

test-wheel: setup
	$(BIN)/pytest -m wheel

bench: setup
	$(BIN)/python benchmarks/simulations.py
	$(BIN)/python benchmarks/eval_simulations.py ../shared/data/gsm8k
	$(BIN)/python benchmarks/research_context.py
	$(BIN)/python benchmarks/planted_defects.py ../shared/data/essays
	$(BIN)/python benchmarks/whole_iterates.py
	$(BIN)/python benchmarks/beside_gepa.py
	$(BIN)/python benchmarks/beside_gepa.py stages
	$(BIN)/python benchmarks/study_simulations.py
	$(BIN)/python benchmarks/study_speed.py
	$(BIN)/python benchmarks/page_speed.py
	$(BIN)/python benchmarks/grid_speed.py
	$(BIN)/python benchmarks/measures_agreement.py
	$(BIN)/python benchmarks/dollars.py
	$(BIN)/python benchmarks/overhead.py

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: setup
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format

docs: setup
	$(BIN)/python tests/support/reference.py

identities: setup
	$(BIN)/python scripts/identities.py

capabilities: setup
	$(BIN)/python scripts/capabilities.py

# Needs uv. The pins cover every platform and Python version, and name no registry.
pins:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt
