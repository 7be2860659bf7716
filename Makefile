PYTHON ?= python3
BIN := .venv/bin
APT = $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get -qq

unexport PYTHONDONTWRITEBYTECODE  # the tests start hundreds of interpreters

# These run whole commands many times over. Without them, `make test` takes about three minutes on two cores.
SLOW := $(filter-out tests/diff/test_diff.py,$(wildcard tests/diff/test_*.py)) $(addprefix tests/, \
	environments faults hook pytest_plugin runner search tools manual/guides manual/test_tutorial.py \
	agents/test_entries.py agents/test_http_mapping.py agents/test_input_files.py agents/test_servers.py \
	checks/test_judge_and_review.py checks/test_judge_trust.py checks/test_marks.py cli/test_one_task.py \
	commands/test_baselines.py commands/test_drift.py commands/test_judge.py commands/test_judge_recorded.py \
	commands/test_pin.py commands/test_shifts.py gate/test_rates.py \
	gateway/test_errors.py gateway/test_models.py gateway/test_outside_calls.py gateway/test_providers.py \
	importers/test_promptfoo.py providers/test_embeddings.py providers/test_unread.py pull_requests/test_comment.py \
	trace/test_recorded_conversations.py test_changes_benchmark.py test_contributing.py)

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
