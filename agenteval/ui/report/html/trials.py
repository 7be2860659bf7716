"""What a task's row opens into: a trial of each side, step by step, and then every other trial."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from agenteval.core.jsondata import objects_in
from agenteval.core.results.changed import TaskPair
from agenteval.core.results.reports import Scores, TrialResult
from agenteval.core.trace.files import references_in
from agenteval.core.trace.folders import without_trial_folders
from agenteval.core.trace.messages import is_system, text_of
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import AnswerStep, CommandStep, HistoryStep, MessageStep, Step, WorkspaceStep
from agenteval.core.wording import shorten
from agenteval.ui.report.html.files import PageFile, PageFiles
from agenteval.ui.report.html.views import Row
from agenteval.ui.report.traces import align, describe, describe_with_files, worth_showing
from agenteval.versions.store.runs import trace_of

_MOST_STEPS, _MOST_LINES, _LONGEST_LINE = 60, 12, 6000
_LONGEST_PATCH = 20_000
_MOST_PROMPTS = 10  # of one trial


@dataclass(frozen=True)
class Cell:
    """One step of one side, as the page shows it."""

    index: object
    kind: str  # `user` or `agent` for what was said, `system` for the system prompts, or else the step's type
    lines: list[str]
    faulty: bool  # whether a failed check points at this step
    patch: str = ""
    files: Sequence[PageFile] = ()


@dataclass(frozen=True)
class StepRow:
    """One step of each side, or a single cell where they did exactly the same."""

    cells: list[Cell | None]
    skipped: int = 0  # steps before it that are left out
    is_first_difference: bool = False


@dataclass(frozen=True)
class ShownTrials:
    """A trial of each side, with their steps in rows."""

    trials: list[TrialResult | None]
    step_rows: list[StepRow] = field(default_factory=list)
    traced: list[bool] | None = None  # whether each trial's trace was found; None if the page had no room for traces

    @property
    def first_difference(self) -> StepRow | None:
        return next((step_row for step_row in self.step_rows if step_row.is_first_difference), None)


@dataclass(frozen=True)
class TrialGroup:
    """Trials of one side that took the same steps with the same result."""

    numbers: list[int]
    first: ShownTrials


def side_by_side(row: Row, files: PageFiles, *, with_traces: bool) -> ShownTrials:
    return _compared(row.trials, files) if with_traces else ShownTrials(row.trials)


def of_pair(pair: TaskPair, files: PageFiles) -> ShownTrials:
    return _compared([pair.base, pair.head], files, with_prompts=False)


def every_trial(side: Scores, files: PageFiles, *, with_traces: bool) -> list[TrialGroup]:
    groups: dict[str, TrialGroup] = {}
    for number, trial in enumerate(side.runs, 1):
        own = _compared([trial], files) if with_traces else ShownTrials([trial])
        signature = repr([trial.score, trial.error, trial.answer, trial.failures, trial.judge, own.step_rows])
        groups.setdefault(signature, TrialGroup([], own)).numbers.append(number)
    return list(groups.values())


def _compared(trials: list[TrialResult | None], files: PageFiles, *, with_prompts: bool = True) -> ShownTrials:
    traces = [trace_of(files.project, trial, for_sharing=True) if trial else Trace([]) for trial in trials]
    steps = list(map(worth_showing, traces))
    rows: Sequence[Sequence[Step | None]]
    first = None
    if len(steps) == 2 and all(steps):
        rows, first = align(*steps)
        if first is None:  # The tool calls are the same, so any other difference is marked.
            first = next((index for index, row in enumerate(rows) if not _are_alike(row)), None)
    else:
        rows = list(zip_longest(*steps))
    kept = list(range(len(rows)))
    if len(rows) > _MOST_STEPS:  # Keep the start, the steps around the first difference, and the end.
        third = _MOST_STEPS // 3
        middle = max(third, (first or 0) - 2)
        kept = sorted({*kept[:third], *kept[middle : middle + third], *kept[-third:]})
    step_rows = [
        StepRow(_cells(rows[index], trials, files), index - before - 1, index == first)
        for before, index in zip([-1, *kept], kept, strict=False)
    ]
    prompts = [_system_prompts(trace, files) for trace in traces if with_prompts]
    if any(prompts):
        step_rows.insert(0, StepRow(prompts[:1] if all(cell == prompts[0] for cell in prompts) else prompts))
    return ShownTrials(trials, step_rows, list(map(bool, steps)))


def _system_prompts(trace: Trace, files: PageFiles) -> Cell | None:
    """Links to the trial's system prompts. It has several if it hands over between agents, or rewrites its prompt."""
    messages = (message for call in trace.model_calls for message in objects_in(call.prompt) if is_system(message))
    texts = list(filter(None, dict.fromkeys(without_trial_folders(text_of(one.get("content"))) for one in messages)))
    more = [f"The first {_MOST_PROMPTS} of {len(texts):,} system prompts:"] if texts[_MOST_PROMPTS:] else []
    return Cell("", "system", more, False, files=list(map(files.prompt, texts[:_MOST_PROMPTS]))) if texts else None


def _are_alike(steps: Sequence[Step | None]) -> bool:
    """Whether the steps are the same. Their whole text is compared, since a cell may cut off the difference."""
    texts = [describe_with_files(step) if step else None for step in steps]
    return all(one == texts[0] for one in texts)


def _cells(steps: Sequence[Step | None], trials: Sequence[TrialResult | None], files: PageFiles) -> list[Cell | None]:
    cells = [_cell(step, trial, files) if step and trial else None for step, trial in zip(steps, trials, strict=True)]
    return cells[:1] if _are_alike(steps) and len({cell and cell.faulty for cell in cells}) == 1 else cells


def _cell(step: Step, trial: TrialResult, files: PageFiles) -> Cell:
    index, kind, lines, patch = step.step_index, step.type, list(describe(step)), ""
    if isinstance(step, MessageStep | AnswerStep | HistoryStep):
        by_user = isinstance(step, MessageStep) or (isinstance(step, HistoryStep) and step.role == "user")
        kind, lines = "user" if by_user else "agent", [str(step.text)]
    elif isinstance(step, WorkspaceStep):
        lines, patch = lines[:1], shorten(str(step.patch), _LONGEST_PATCH)
    elif isinstance(step, CommandStep):
        lines = [lines[0], "\n".join(lines[1:-1]), lines[-1]]
    shown = [shorten(line, _LONGEST_LINE) for line in lines[:_MOST_LINES]] + ["…"] * (len(lines) > _MOST_LINES)
    attached = [files.shown(file, trial) for file in references_in(step.files)]
    return Cell(index, kind, shown, any(failure.step == index for failure in trial.failures), patch, attached)
