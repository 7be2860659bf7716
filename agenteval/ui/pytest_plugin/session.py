"""A pytest session with `--agenteval`: list the tasks, let pytest select, run those selected, and report each."""

import shlex
import tempfile
from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click
import pytest

from agenteval.core.errors import AgentevalError
from agenteval.core.results.reports import DiffResult, PlannedTask, PlanResult
from agenteval.ui.pytest_plugin import wording
from agenteval.ui.pytest_plugin.command import SharedCommand
from agenteval.ui.pytest_plugin.nodes import ROOT, CaseItem, TaskGroup
from agenteval.ui.report.cases import VERDICT, Case
from agenteval.ui.report.text import safe

_OUTPUTS = "agenteval_outputs"  # under this key, xdist tells its workers the shared folder


class TaskSession:
    """The plugin's hooks. Under xdist the controller and each worker have one."""

    def __init__(self, config: pytest.Config, words: Sequence[str]) -> None:
        self._config = config
        self._is_worker = hasattr(config, "workerinput")
        if self._is_worker:
            outputs = config.workerinput[_OUTPUTS]  # type: ignore[attr-defined]
        else:
            folder = tempfile.TemporaryDirectory(prefix="agenteval-pytest-")
            config.add_cleanup(folder.cleanup)
            outputs = folder.name
        self._command = SharedCommand(words, config.invocation_params.dir, Path(outputs))
        self._root: TaskGroup | None = None
        self._refusal: DiffResult | None = None
        self._listed: list[str] = []
        self._matching: list[str] = []  # those that -k, -m and --deselect leave

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_OUTPUTS] = str(self._command.outputs)

    def pytest_report_header(self) -> str:
        return safe(f"agenteval: {shlex.join(self._command.words)}")

    def pytest_sessionstart(self) -> None:
        """Removes the last report of --junitxml, which pytest will replace. It would count as a change to the agent."""
        name = self._config.getoption("xmlpath", None)
        if name and not self._is_worker:
            report = self._command.cwd / name
            if report.is_file() and not report.is_symlink():
                report.unlink()

    # Collecting

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            path = self._config.rootpath / ROOT
            self._root = TaskGroup.from_parent(collector, name=ROOT, nodeid=ROOT, path=path, children=self._collect)
            report.result.append(self._root)
        return report

    def _collect(self, root: TaskGroup) -> Sequence[TaskGroup | CaseItem]:
        plan = self._command.plan()
        if isinstance(plan, DiffResult):
            self._refusal = plan
            return [CaseItem.from_parent(root, name=VERDICT)]
        self._listed = [task.id for task in plan.selected]
        sets = defaultdict(list)
        for task in plan.selected:
            sets[task.set].append(task)
        groups = [TaskGroup.from_parent(root, name=name, children=partial(_items, own)) for name, own in sets.items()]
        # A verdict that failed last time is collected, so that --lf can choose it and a pass can clear it.
        cache = getattr(self._config, "cache", None)
        if cache and f"{ROOT}::{VERDICT}" in cache.get("cache/lastfailed", {}):
            return [*groups, CaseItem.from_parent(root, name=VERDICT)]
        return groups

    # Selecting and running

    @pytest.hookimpl(specname="pytest_collection_modifyitems", trylast=True)
    def pytest_note_what_matches(self, items: list[pytest.Item]) -> None:
        """This comes after -k and before --lf."""
        self._matching = _task_ids(items)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        if self._is_worker:  # It is about to send its items to the controller, and can add none after that.
            self._run(items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        option = self._config.option
        will_stop = session.testsfailed and not option.continue_on_collection_errors
        if not (self._is_worker or will_stop or option.collectonly or option.setuponly):
            self._run(session.items)
            session.testscollected = len(session.items)

    def _run(self, items: list[pytest.Item]) -> None:
        """Gives each selected task its case, and adds an item for the verdict where those do not explain it."""
        own = [item for item in items if isinstance(item, CaseItem)]
        if self._root is None or not (own or self._refusal):
            return
        tasks = [item for item in own if item.task]
        verdict_item = next((item for item in own if not item.task), None)
        # The verdict is about all the tasks together, so it cannot be tested again on only those that failed.
        wanted = self._matching if verdict_item else _task_ids(items)
        verdict = self._report_tasks(tasks, [] if set(wanted) == set(self._listed) else wanted)
        if verdict_item is None and verdict.outcome in ("failure", "error"):
            verdict_item = CaseItem.from_parent(self._root, name=VERDICT)
            items.insert(items.index(own[-1]) + 1 if own else len(items), verdict_item)
        if verdict_item:
            verdict_item.report(verdict)

    def _report_tasks(self, tasks: Sequence[CaseItem], only: Sequence[str]) -> Case:
        """Runs the command and gives these items their cases. Returns the case for the verdict."""
        try:
            result = self._refusal or self._command.result(only)
        except AgentevalError as error:
            for item in tasks:
                item.report(Case("", item.name, "skipped", "agenteval stopped with an error."))
            message, *details = str(error).split("\n")
            return Case("", VERDICT, "error", message, details)
        cases = {case.name: case for case in wording.task_cases(result)}
        for item in tasks:
            item.report(cases.get(item.name, item.case))
        return wording.verdict_case(result, [item.case for item in tasks])

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._command.has_run:
            return
        with suppress(AgentevalError):  # The verdict's item has reported it.
            plan = self._command.plan()
            summary = wording.summary(self._command.result(), plan.tasks if isinstance(plan, PlanResult) else 0)
            terminalreporter.section(ROOT)
            terminalreporter.line(summary if terminalreporter.hasmarkup else click.unstyle(summary))


def _items(tasks: Sequence[PlannedTask], group: TaskGroup) -> list[CaseItem]:
    return [CaseItem.from_parent(group, name=task.id, task=task) for task in tasks]


def _task_ids(items: Sequence[pytest.Item]) -> list[str]:
    return [item.name for item in items if isinstance(item, CaseItem) and item.task]
