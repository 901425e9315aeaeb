# Each target does its own set-up, inside .venv and .tools.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo console quick test lint conformance bench soak install

demo: $(INSTALLED)
	$(BIN)/python examples/demo.py

console: $(INSTALLED)
	$(BIN)/python examples/console_demo.py

quick: $(INSTALLED)
	$(BIN)/pytest -q -n auto --dist loadfile -m "not slow"

test: $(INSTALLED)
	$(BIN)/pytest -q -n auto --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/skillc generate --check

conformance: $(INSTALLED)
	$(BIN)/python -m benchmarks.conformance "$(or $(SUITE),$(error set SUITE to a clone of the JSON Schema Test Suite))"

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(BENCH)

soak: $(INSTALLED)
	$(BIN)/python -m benchmarks.soak $(SOAK)

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "skillc needs Python 3.11 or later: run make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint constraints.txt --editable '.[all]' --group dev
	touch $@

-include examples/n8n/n8n.mk
