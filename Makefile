PYTHON ?= python3
BIN := .venv/bin
APT = $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get -qq

unexport PYTHONDONTWRITEBYTECODE  # the tests start hundreds of interpreters

# These repeat whole commands many times over, and would take `make test` past five minutes on two cores.
SLOW := tests/commands/test_judge_recorded.py tests/agents/test_input_files.py tests/providers/test_embeddings.py \
	tests/faults tests/gateway/test_errors.py tests/gate/test_rates.py tests/diff/test_one_change.py tests/diff/test_cost.py \
	tests/trace/test_recorded_conversations.py tests/manual/test_tutorial.py tests/manual/guides tests/test_changes_benchmark.py \
	tests/search/test_bisect_command.py tests/search/test_blame_command.py tests/search/test_coverage.py \
	tests/hook/test_hook.py tests/environments/test_preloading.py tests/search/test_metric_commands.py \
	tests/diff/test_behaviour.py tests/checks/test_judge_trust.py tests/search/test_draft_command.py

.PHONY: demo docs test test-slow test-real test-frameworks lint

demo: .venv/.installed
	$(BIN)/agenteval demo

docs: .venv/.installed
	$(BIN)/python -m scripts.reference

test: lint
	$(BIN)/pytest -q -n auto --dist worksteal $(addprefix --ignore ,tests/real $(SLOW))

test-slow: .venv/.installed
	$(BIN)/pytest -q -n auto --dist worksteal $(SLOW)

test-real: test-slow
	command -v "$${CHROMIUM:-chromium}" >/dev/null || { $(APT) update && $(APT) install --no-install-recommends chromium fonts-dejavu-core; }
	$(BIN)/pytest -q -n 2 --dist loadfile --ignore tests/real/heavy tests/real

# These frameworks are large and start slowly, so CI has no time for them.
test-frameworks: .venv/.installed
	$(BIN)/pytest -q -n 2 --dist loadfile tests/real/heavy

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
