PYTHON ?= python3
BIN := .venv/bin
APT = $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get -qq

unexport PYTHONDONTWRITEBYTECODE  # the tests start hundreds of interpreters

.PHONY: demo test test-real lint

demo: .venv/.installed
	$(BIN)/agenteval demo

test: lint
	$(BIN)/pytest -q -n auto --ignore tests/real

test-real: .venv/.installed
	command -v "$${CHROMIUM:-chromium}" >/dev/null || { $(APT) update && $(APT) install chromium; }
	$(BIN)/pytest -q tests/real

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
