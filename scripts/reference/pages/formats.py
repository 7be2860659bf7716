"""The page of JSON output and stored files, from the classes that they are written from."""

from collections.abc import Iterator
from typing import get_args

from agenteval.commands.check import CheckResult
from agenteval.core.results import drafts, judge, listings, log, models, pin, reports, searches
from agenteval.core.trace import files, repeats, steps
from agenteval.ui.report import traces
from agenteval.versions.store import baselines, marks, notes, reviews
from scripts.reference.docstrings import details, docstring
from scripts.reference.records import Records

_INTRO = """\
# JSON and stored files

Everything has a `format` number, which tasks and the config may leave out. Later releases may add fields, but they open
these files whole and give the same task hashes. What an earlier release wrote is upgraded as it is read, and the file
stays as it is. A newer format is refused; in git notes and traces, such a line is skipped and counted.

A field with `?` may be null. Scores run from 0 to 1, costs are in dollars, and an interval is a pair of numbers.
[Statuses](statuses.md) explains the values of a verdict, a status and a claim, and
[Commands](commands.md#json-for-programs) has `--brief` and the JSON of an error."""
_PRINTS = {
    "run": reports.RunResult,
    "diff`, `drift`, `compare": reports.DiffResult,
    "run` with several `--model": models.ModelsResult,
    "--dry-run": reports.PlanResult,
    "check": CheckResult,
    "bisect": searches.BisectResult,
    "blame": searches.BlameResult,
    "coverage": searches.CoverageResult,
    "log": log.LogResult,
    "judge": judge.JudgeResult,
    "pin": pin.PinResult,
    "import": listings.ImportResult,
    "tasks": listings.TaskList,
    "baseline list": listings.BaselineList,
    "cache info": listings.CacheInfo,
}
_SHARED = (
    reports.Result,
    reports.VerdictResult,
    reports.Stamp,
    reports.Scores,
    reports.TaskLabels,
    reports.Culprit,
    drafts.Drafting,
    judge.JudgeFigures,
    steps.BaseStep,
    baselines.StoredTask,
)


def blocks() -> Iterator[str]:
    records = Records(_SHARED, not_written=("other_fields", "absent_fields"))
    yield from (_INTRO, "## JSON output", "With `--format json`:")
    yield "\n".join(f"- `{name}`: [{kind.__name__}](#{kind.__name__.lower()})" for name, kind in _PRINTS.items())
    yield from (docstring(traces.as_data), docstring(traces.changes_as_data))
    for result in _PRINTS.values():
        yield from records.describe(result)

    yield from ("## Traces", details(steps.BaseStep))
    yield from records.describe(steps.BaseStep)
    for step in get_args(steps.KnownStep):
        yield from records.describe(step, f"Step `{step.type}`")
    yield from ("### Long prompts", docstring(repeats), "### Attached files", docstring(files))

    for title, module, record in (
        ("Baselines", baselines, baselines.Baseline),
        ("Git notes", notes, notes.Note),
        ("Reviews", reviews, marks.Mark),
    ):
        yield from (f"## {title}", docstring(module))
        yield from records.describe(record)
