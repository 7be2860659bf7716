"""Runs tasks on versions of the agent in which lines of its prompts are deleted or reworded."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from agenteval.commands.diff.sides import as_run_by
from agenteval.commands.prompt_lines import PromptLines
from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import to_text
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import to_record
from agenteval.runner.facts import facts_of
from agenteval.runner.runner import Runner
from agenteval.runner.search_sampler import SearchSampler
from agenteval.stats.search.coverage import WHOLE, Lines
from agenteval.suite.library.loading import Entry
from agenteval.suite.library.sources import TASKS_DIR
from agenteval.versions.project import Project
from agenteval.versions.prompts.earlier_wording import Wording
from agenteval.versions.prompts.lines import without
from agenteval.versions.prompts.relevance import relevance
from agenteval.versions.repo.revisions import Revision
from agenteval.versions.version import Version


class PromptEdit(NamedTuple):
    """Names a version by how its prompts differ from the original's."""

    without: Lines = WHOLE  # each is deleted or, if it has an earlier wording, put back to that
    reworded: tuple[tuple[int, str], ...] = ()  # each line, with what stands for it in its file


class PromptTrials:
    """Runs each task once to find the prompts' lines, and then builds and runs the versions that edit them."""

    def __init__(
        self,
        project: Project,
        version: Version,
        entries: Mapping[str, Entry],
        runner: Runner,
        model: str | None,
        named: Sequence[str] = (),
    ) -> None:
        """If any files are `named`, only their lines are examined."""
        self.project, self.version, self.entries, self.runner = project, version, entries, runner
        self.proposed: dict[str, Entry] = {}  # further tasks that may be run, which are in no library
        self.earlier: dict[int, Wording] = {}  # base's wording of edited lines; set it before any trial without them
        self.sampler = SearchSampler[PromptEdit](runner, [version], cache(self._version), self._entry_at, model)
        self.subject = self.sampler.ends[0]
        hide = runner.resources.redaction.text

        ran = dict(zip(entries, self.sampler.trials([(PromptEdit(), task, "0") for task in entries]), strict=True))
        if failure := self.sampler.start_failures.get(PromptEdit()):
            raise AgentevalError(f"The agent does not start: {hide(failure)}")
        self.first = {task: outcome for task, (outcome, _) in ran.items()}
        self.traces = {task: trial.trace if trial else Trace([]) for task, (_, trial) in ran.items()}
        used_files = facts_of(runner, self.subject).used_files
        self.prompt = PromptLines(version.revision.tree, self.traces, used_files, named, hide)

    @cached_property
    def relevance(self) -> dict[str, list[float]]:
        """For each task, how near each line is to its subject, from 0 to 1."""
        texts = {task: task_text(self.entries[task], trace) for task, trace in self.traces.items()}
        return relevance(self.prompt.lines, texts)

    def earlier_text(self, number: int) -> str | None:
        """Base's wording of an edited line, redacted."""
        wording = self.earlier.get(number)
        return self.runner.resources.redaction.text(wording.text) if wording else None

    def _in_its_absence(self, number: int) -> str:
        if number in self.earlier:
            return self.earlier[number].written
        # Most frameworks refuse a tool whose description is empty.
        return "." if self.prompt.is_in_tool(number) else self.prompt.lines[number].filler

    def _version(self, edit: PromptEdit) -> Version:
        if edit == PromptEdit():
            return self.version
        prompt = self.prompt
        lines = [replace(prompt.lines[number], filler=self._in_its_absence(number)) for number in edit.without]
        lines += [replace(prompt.lines[number], filler=text) for number, text in edit.reworded]
        tree, entries = self.version.revision.tree, {}
        for path in {line.path for line in lines}:
            source = without(prompt.sources[path], (line for line in lines if line.path == path))
            blob = tree.repo.write_blob(source.encode(errors="surrogateescape"))
            entries[tree.repo.from_top(path)] = f"{str(tree.stamp(path)).split()[0]} blob {blob}"
        edited = self.project.revisions.tree(tree.edited(entries))
        revision = Revision("the prompt less some lines", self.version.revision.commit, edited)
        version = self.project.version(revision, self.version.config)
        if any(line.path.startswith(TASKS_DIR) for line in lines):
            self.project.library(version)  # raises if the tools no longer load, so this version is not tried
        return version

    def _entry_at(self, version: Version, task: str) -> Entry:
        entry = self.entries.get(task) or self.proposed[task]
        if version is self.version or not entry.tools:
            return entry
        return as_run_by(entry, version, self.project.readable_library(version), may_fall_back=False)


def task_text(entry: Entry, trace: Trace) -> str:
    """What a task is about: its words, its checks, and what happened in a trial of it."""
    happened = [[step.get(name) for name in ("text", "tool", "args", "result")] for step in map(to_record, trace.steps)]
    return to_text([entry.id, entry.task.title, entry.task.evaluation.model_dump(exclude_defaults=True), happened])
