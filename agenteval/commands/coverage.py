"""The `coverage` command: which lines of the agent's prompts the tasks guard."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from agenteval.commands.diff.sides import as_run_by
from agenteval.commands.guards.running import one_version_ran
from agenteval.commands.run import selected
from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError
from agenteval.core.findings import Finding
from agenteval.core.jsondata import digest, to_text
from agenteval.core.observations import Seen
from agenteval.core.results.reports import OnTrial
from agenteval.core.results.searches import CoverageResult, CoveredLine, FileLine
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import to_record
from agenteval.core.wording import plural, shorten
from agenteval.runner.facts import facts_of
from agenteval.runner.preflight import require_runnable
from agenteval.runner.resources import Resources
from agenteval.runner.runner import Runner
from agenteval.runner.search_sampler import SearchSampler
from agenteval.stats.search.coverage import ERROR_RATE, WHOLE, Ablation, Coverage, Lines, cover
from agenteval.stats.search.trials import DoesNotStart, NotEvaluated, SearchOutcome
from agenteval.suite.library.loading import Entry
from agenteval.suite.library.sources import TASKS_DIR, is_task_file
from agenteval.suite.options import Options
from agenteval.versions.project import Project, stamp
from agenteval.versions.prompts.formats import LARGEST_FILE, may_hold_a_prompt
from agenteval.versions.prompts.lines import PromptLine, is_all_text, lines_of, without
from agenteval.versions.prompts.phrases import letters_of
from agenteval.versions.prompts.relevance import relevance
from agenteval.versions.prompts.sent import Instructions, SentText, texts_in
from agenteval.versions.repo.revisions import Revision
from agenteval.versions.store.runs import save_coverage
from agenteval.versions.version import Version

MOST_LINES = 1000
_TOOL_PRIOR = 0.2  # a task is less likely to need a tool's description than a rule that shares as many words
_NAME_THEM = "Name the prompt's files with --file."


def measure_coverage(
    project: Project, ref: str | None, files: Sequence[Path], options: Options, progress: OnTrial | None = None
) -> CoverageResult:
    version = project.version(project.revisions.resolve(ref))
    named = [_in_version(project, version, file) for file in files]
    entries = {entry.id: entry for entry in selected(project, version, options.selection)}
    with Resources([version], options.trial_settings(version.config)) as resources:
        runner = Runner(resources, progress)
        require_runnable(resources, list(entries.values()))
        search = _CoverageSearch(project, version, entries, runner, options.model)
        found = search.run(named)
        findings = _findings(found, len(entries), [] if named else search.not_examined())
        guarding = {task for tasks in found.guards.values() for task in tasks}
        result = CoverageResult(
            version=stamp(version, project.library(version), options.model),
            usage=resources.usage,
            error_rate=ERROR_RATE,
            tasks=len(entries),
            idle_tasks=[task for task in entries if task not in guarding and task not in found.stopped],
            lines=[search.describe(number, found) for number in range(len(search.lines))],
            findings=[*findings, *one_version_ran(facts_of(runner, search.sampler.ends[0])), *resources.findings],
        )
    save_coverage(project.root, result)
    return result


def _in_version(project: Project, version: Version, file: Path) -> str:
    path = Path(os.path.relpath(file.resolve(), project.root)).as_posix()
    if path not in version.revision.tree.paths:
        raise AgentevalError(f"{file} is not a file of {version.revision.ref}. Check the path, and that git sees it.")
    return path


class _CoverageSearch:
    """Finds a version's prompt lines, and runs the tasks on versions that lack some of them."""

    def __init__(
        self, project: Project, version: Version, entries: Mapping[str, Entry], runner: Runner, model: str | None
    ) -> None:
        self._project, self._original, self._entries, self._runner = project, version, entries, runner
        self._tree = version.revision.tree
        self.sampler = SearchSampler[Lines](runner, [version], cache(self._version), self._entry_at, model)
        self.lines: list[PromptLine] = []
        self._sources: dict[str, str] = {}
        self._sent: dict[str, Instructions] = {}  # in each task's first trial
        self._all_text = SentText([])  # of those trials, in any part of a request
        self._sent_to: list[list[str]] = []  # for each line, the tasks that were sent it
        self._deleted: set[int] = set()  # the lines without which a trial has called a model
        self._no_longer_sent: set[int] = set()  # those of them that the model was then not sent

    def run(self, named: Sequence[str]) -> Coverage:
        trials = self.sampler.trials([(WHOLE, task, "0") for task in self._entries])
        failure = self.sampler.start_failures.get(WHOLE)
        if failure:
            raise AgentevalError(f"The agent does not start: {self._runner.resources.redaction.text(failure)}")
        first = {task: outcome for task, (outcome, _) in zip(self._entries, trials, strict=True)}
        traces = {
            task: trial.trace if trial else Trace([]) for task, (_, trial) in zip(self._entries, trials, strict=True)
        }
        self._sent = {task: Instructions.of(trace) for task, trace in traces.items()}
        self._all_text = SentText(text for trace in traces.values() for text in texts_in(trace))
        stopped = {task: one.reason for task, one in first.items() if isinstance(one, NotEvaluated)}
        self._find_lines(named)
        if not self.lines and not stopped:
            if named:
                raise AgentevalError(f"{named[0]} has no sentence that could be a prompt. Name another file.")
            raise AgentevalError(f"No sentence that the model was sent was found in a file in git. {_NAME_THEM}")
        if stopped and not any(trace.finished for trace in traces.values()):
            return Coverage(open=set(range(len(self.lines))), stopped=stopped)
        task_texts = {task: _task_text(self._entries[task], trace) for task, trace in traces.items()}
        odds = {task: dict[int, float]() for task in self._entries}
        scores = relevance(self.lines, task_texts)
        for number, tasks in enumerate(self._sent_to):
            for task in {*(tasks or self._entries), *stopped}:
                odds[task][number] = scores[task][number] * (_TOOL_PRIOR if self._is_in_tool(number) else 1)
        places = [(line.path, line.start) for line in self.lines]
        series = f"coverage-{digest([self.sampler.ends[0].behaviour, places])[:12]}"
        found = cover(odds, first, partial(self._ablate, series), self._original.config.gate.min_delta)
        found.stopped |= stopped
        return found

    def _find_lines(self, named: Sequence[str]) -> None:
        everything = Instructions.together(self._sent.values())
        for path, content in self._tree.read(named or self._likely_files()).items():
            if b"\0" in content or len(content) > LARGEST_FILE:
                if named:
                    raise AgentevalError(
                        f"{path} is not UTF-8 text of up to {LARGEST_FILE:,} bytes. Name another file."
                    )
                continue
            self._sources[path] = source = content.decode(errors="surrogateescape")
            lines = [line for line in lines_of(path, source) if not line.is_structure]
            sent = [line for line in lines if _is_instruction(self._redacted(line), everything)]
            if named:
                self.lines += [line for line in lines if is_all_text(path) or line.is_sentence or line in sent]
            elif any(_shows_its_file_is_a_prompt(self._redacted(line), everything) for line in sent):
                self.lines += sent
        if len(self.lines) > MOST_LINES:
            raise AgentevalError(
                f"The prompts have {len(self.lines):,} lines, and coverage takes up to {MOST_LINES:,}. "
                "Name fewer files at a time with --file."
            )
        for line in map(self._redacted, self.lines):
            self._sent_to.append([task for task, sent in self._sent.items() if _is_instruction(line, sent)])

    def not_examined(self) -> list[str]:
        """Lines that were sent for every task, and so are no task's data, but whose source was not found."""
        prompts = [sent.prompts for sent in self._sent.values() if "".join(sent.prompts.texts).strip()]
        if not prompts:
            return []
        examined = [phrase for line in self.lines for phrase in self._redacted(line).phrases]
        missed = []
        for line in lines_of("sent.txt", "\n".join(prompts[0].texts)):
            letters = letters_of(line.text)
            has_source = any(phrase in letters for phrase in examined)
            if not (line.is_structure or has_source) and all(_is_in(line, other) for other in prompts[1:]):
                missed.append(" ".join(line.text.split()))
        return list(dict.fromkeys(missed))

    def _likely_files(self) -> list[str]:
        used = facts_of(self._runner, self.sampler.ends[0]).used_files
        files = filter(self._tree.is_file, self._tree.paths)
        return [path for path in files if path in used or may_hold_a_prompt(path)]

    def _redacted(self, line: PromptLine) -> PromptLine:
        """The line as it appears in a stored trace."""
        return replace(line, text=self._runner.resources.redaction.text(line.text))

    def _is_in_tool(self, number: int) -> bool:
        line = self._redacted(self.lines[number])
        return any(_is_in(line, self._sent[task].tools) for task in self._sent_to[number][:1])

    def _version(self, removed: Lines) -> Version:
        # Most frameworks refuse a tool whose description is empty.
        lines = [replace(self.lines[n], filler=".") if self._is_in_tool(n) else self.lines[n] for n in removed]
        tree, entries = self._tree, {}
        for path in {line.path for line in lines}:
            source = without(self._sources[path], (line for line in lines if line.path == path))
            blob = tree.repo.write_blob(source.encode(errors="surrogateescape"))
            entries[tree.repo.from_top(path)] = f"{str(tree.stamp(path)).split()[0]} blob {blob}"
        if not entries:
            return self._original
        edited = self._project.revisions.tree(tree.edited(entries))
        version = self._project.version(Revision("the prompt less some lines", self._original.revision.commit, edited))
        if any(line.path.startswith(TASKS_DIR) for line in lines):
            self._project.library(version)  # raises if the tools no longer load, so this version is not tried
        return version

    def _entry_at(self, version: Version, task: str) -> Entry:
        entry = self._entries[task]
        if version is self._original or not entry.tools:
            return entry
        return as_run_by(entry, version, self._project.readable_library(version), may_fall_back=False)

    def _ablate(self, series: str, ablations: Sequence[Ablation]) -> list[SearchOutcome]:
        wanted = [(one.without, one.task, f"{series}-{one.position}") for one in ablations]
        outcomes: list[SearchOutcome] = []
        for one, (outcome, trial) in zip(ablations, self.sampler.trials(wanted), strict=True):
            asked_a_model = trial is not None and trial.observations.has(Seen.MODEL_ANSWERED)
            unchecked = one.without - self._no_longer_sent
            if trial and one.without and trial.failed and not asked_a_model:  # deleting broke a template or a request
                outcome = DoesNotStart()
            elif trial and asked_a_model and unchecked:
                self._record_deletion(unchecked, Instructions.of(trial.trace))
            outcomes.append(outcome)
        return outcomes

    def _record_deletion(self, numbers: Lines, sent: Instructions) -> None:
        self._deleted |= numbers
        for number in numbers:
            if not _is_instruction(self._redacted(self.lines[number]), sent):
                self._no_longer_sent.add(number)

    def describe(self, number: int, found: Coverage) -> CoveredLine:
        line = self._redacted(self.lines[number])
        duplicates = [self.lines[other] for pair in found.guards if number in pair for other in pair - {number}]
        covered = CoveredLine(
            path=line.path, line=line.line, text=line.text, status="unknown", in_tool=self._is_in_tool(number)
        )
        tasks = found.guards.get(frozenset({number}))
        if tasks:
            covered.status, covered.tasks = "guarded", sorted(tasks)
        elif number in found.essential:
            covered.reason = "The agent does not start without it."
        elif number in found.open:
            covered.reason = "The search stopped before it was settled."
        elif number in self._deleted - self._no_longer_sent and not duplicates:
            covered.reason = "The model is still sent it when it is deleted here, so it comes from somewhere else."
        elif number not in self._deleted:
            covered.reason = "No task that passes was tried without it."
        else:
            covered.status = "unguarded"
            covered.twins = [FileLine(path=one.path, line=one.line) for one in duplicates]
            covered.reason = "" if self._all_text.holds(line) else "It was not seen in any request."
        return covered


def _is_in(line: PromptLine, sent: SentText) -> bool:
    """Whether the line was sent, and not by coincidence. A few words, or a task's text, must fill a whole line."""
    if line.is_sentence and not is_task_file(line.path):
        return sent.holds(line)
    return sent.holds_as_whole_line(line)


def _where_to_look(line: PromptLine, sent: Instructions) -> list[SentText]:
    """The only prompts under tasks/ are the descriptions of tools."""
    return [sent.tools] if line.path.startswith(TASKS_DIR) else [sent.prompts, sent.tools]


def _is_instruction(line: PromptLine, sent: Instructions) -> bool:
    return any(_is_in(line, text) for text in _where_to_look(line, sent))


def _shows_its_file_is_a_prompt(line: PromptLine, sent: Instructions) -> bool:
    return any(text.holds_beyond_chance(line) for text in _where_to_look(line, sent))


def _task_text(entry: Entry, trace: Trace) -> str:
    """What a task is about: its words, its checks, and what happened in its first trial."""
    happened = [[step.get(name) for name in ("text", "tool", "args", "result")] for step in map(to_record, trace.steps)]
    return to_text([entry.id, entry.task.title, entry.task.evaluation.model_dump(exclude_defaults=True), happened])


def _findings(found: Coverage, tasks: int, not_examined: Sequence[str]) -> Iterator[Finding]:
    if found.stopped:
        task, reason = next(iter(found.stopped.items()))
        message = f"The search did not finish for {plural(len(found.stopped), 'task')}, such as {task}: {reason}"
        yield catalogue.COVERAGE_UNFINISHED(message)
    if len(found.failing) == tasks:
        message = "Every task fails with the whole prompt, so no line could be tried."
        yield catalogue.COVERAGE_UNFINISHED(message, "See why with `agenteval run`.")
    elif found.failing:
        message = f"{plural(len(found.failing), 'task')} failed with the whole prompt, such as {found.failing[0]}."
        yield catalogue.COVERAGE_TASK_FAILS(message)
    if found.erratic:
        message = f"{plural(len(found.erratic), 'task')} failed at random, or only when many lines were deleted at once"
        fix = "They may guard more lines than is shown."
        yield catalogue.COVERAGE_TASK_ERRATIC(f"{message}, such as {found.erratic[0]}.", fix)
    if not_examined:
        example = shorten(not_examined[0], 80)
        message = f"{plural(len(not_examined), 'line')} that the model is sent went unexamined, such as: {example}"
        yield catalogue.COVERAGE_LINES_MISSED(message)
