"""`run`, `diff` and `drift` as Python functions. Each takes every flag of its command, which a test checks.

A flag is a keyword argument: `tasks` for `--task`, one `model`, and `repo` for the project's folder. A function prints
only if it is given `format` or `brief`. With `dry_run=True` it returns the plan. It raises `AgentevalError` where the
command would exit 2. Any other outcome, `refused` too, is the result's `verdict`, and `reasons` explains all but `ok`.
"""

import asyncio
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from agenteval.commands.blame import with_culprits
from agenteval.commands.diff.diff import diff_versions, preview_diff
from agenteval.commands.diff.plan import DiffRequest
from agenteval.commands.drafts.changed import require_draftable, with_cost_of_drafting, with_drafts
from agenteval.commands.drafts.drafting import DEFAULT_SET, DraftRequest
from agenteval.commands.drift import check_drift
from agenteval.commands.run import RunRequest, preview_run, run_version
from agenteval.core.results.reports import DiffResult, PlanResult, Result, RunResult
from agenteval.suite.library.selection import Selection
from agenteval.suite.options import Options
from agenteval.ui.report.output import Output
from agenteval.versions.project import Project

T = TypeVar("T", bound=Result)
PathName = str | os.PathLike[str]


class _SharedFlags(TypedDict, total=False):
    """The flags that all three commands have, and `repo` for the project's folder."""

    repo: PathName
    sets: Sequence[str]
    tags: Sequence[str]
    difficulty: Sequence[str]
    tasks: Sequence[str]
    trials: int
    concurrency: int
    max_calls: int
    max_cost: float
    max_seconds: float
    scheduler: str
    format: Literal["table", "json", "markdown", "html", "junit", "csv"]  # the result is printed only if this is given
    output: PathName | Sequence[PathName]
    all: bool
    brief: bool


class _ScoringFlags(_SharedFlags, total=False):
    """The flags that `run` and `diff` share, and `drift` does not have."""

    inputs: PathName | None
    threshold: float | None
    min_pass_rate: float | None
    model: str
    no_cache: bool
    offline: bool


class _RunFlags(_ScoringFlags, total=False):
    """The further flags of `agenteval run`."""

    failed: bool
    message: str | None


class _DiffFlags(_ScoringFlags, total=False):
    """The further flags of `agenteval diff`."""

    baseline: str | None
    tasks_from: str | None
    common: bool
    strict: bool
    quick: bool
    confirm_all: bool
    confirm_gains: bool
    require: Literal["better", "no-worse"] | None
    margin: float | None
    prefer: str | None
    base_model: str
    blame: bool
    draft: bool
    set: str


@overload
def run(ref: str | None = None, *, dry_run: Literal[False] = False, **flags: Unpack[_RunFlags]) -> RunResult: ...
@overload
def run(ref: str | None = None, *, dry_run: bool, **flags: Unpack[_RunFlags]) -> RunResult | PlanResult: ...
def run(ref: str | None = None, *, dry_run: bool = False, **flags: Unpack[_RunFlags]) -> RunResult | PlanResult:
    """Score one version, by default the working tree, as `agenteval run` does. Returns a `RunResult`."""
    project, output, rest = _split_flags(flags, _RunFlags.__optional_keys__)
    request = RunRequest(ref=ref, **rest)
    if dry_run:
        return _run_and_emit(project, output.for_dry_run(), lambda project: preview_run(project, request))
    return _run_and_emit(project, output, lambda project: run_version(project, request))


@overload
def diff(
    range: str | None = None, head: str | None = None, *, dry_run: Literal[False] = False, **flags: Unpack[_DiffFlags]
) -> DiffResult: ...
@overload
def diff(
    range: str | None = None, head: str | None = None, *, dry_run: bool, **flags: Unpack[_DiffFlags]
) -> DiffResult | PlanResult: ...
def diff(
    range: str | None = None, head: str | None = None, *, dry_run: bool = False, **flags: Unpack[_DiffFlags]
) -> DiffResult | PlanResult:
    """Compare two versions, given as a range or as two refs, as `agenteval diff` does. Returns a `DiffResult`."""
    project, output, rest = _split_flags(flags, _DiffFlags.__optional_keys__)
    task_set = rest.pop("set", DEFAULT_SET)
    draft = DraftRequest(task_set) if rest.pop("draft", False) else None
    request = DiffRequest(range=range, tip=head, **rest)
    if draft:
        require_draftable(project, request, draft)

    def preview(project: Project) -> DiffResult | PlanResult:
        plan = preview_diff(project, request)
        return with_cost_of_drafting(plan) if draft else plan

    def compare(project: Project) -> DiffResult:
        result = diff_versions(project, request)
        if request.blame:
            result = with_culprits(project, request, result)
        return with_drafts(project, request, result, draft) if draft else result

    if dry_run:
        return _run_and_emit(project, output.for_dry_run(), preview)
    return _run_and_emit(project, output, compare)


def drift(*, baseline: str = "default", **flags: Unpack[_SharedFlags]) -> DiffResult:
    """Run a baseline's own code live against its stored scores, as `agenteval drift` does. Returns a `DiffResult`."""
    project, output, rest = _split_flags(flags, _SharedFlags.__optional_keys__)
    return _run_and_emit(project, output, lambda project: check_drift(project, baseline, rest["options"]))


def _split_flags(flags: _SharedFlags, known: frozenset[str]) -> tuple[Project, Output, dict[str, Any]]:
    """The project, where the result goes, and the fields of the command's request."""
    if unknown := flags.keys() - known:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    rest: dict[str, Any] = dict(flags)

    def several(name: str) -> Sequence[Any]:
        given = rest.pop(name, None) or ()
        return [given] if isinstance(given, str | os.PathLike) else given

    files = tuple(map(Path, several("output")))
    output = Output(rest.pop("format", None), files, full=rest.pop("all", False), brief=rest.pop("brief", False))
    selection = Selection(
        sets=several("sets"), tags=several("tags"), difficulty=several("difficulty"), ids=several("tasks")
    )
    options = Options(selection=selection, **{name: rest.pop(name) for name in rest.keys() & Options.__annotations__})
    inputs = rest.pop("inputs", None)
    project = Project(rest.pop("repo", "."), inputs=Path(inputs) if inputs else None)
    return project, output, rest | {"options": options}


def _run_and_emit(project: Project, output: Output, command: Callable[[Project], T]) -> T:
    if _in_event_loop():  # A command runs its own event loop, and a notebook or an async test already has one.
        with ThreadPoolExecutor(1) as thread:
            result = thread.submit(command, project).result()
    else:
        result = command(project)
    output.emit(result, project.root)
    return result


def _in_event_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False
