"""`run` and `diff` as Python functions."""

import asyncio
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypedDict, TypeVar, Unpack

from agenteval.commands.run import run_version
from agenteval.diffing.diff import diff_versions
from agenteval.diffing.plan import DiffRequest
from agenteval.engine.options import Options
from agenteval.library.selection import Selection
from agenteval.project import Project
from agenteval.results.reports import DiffResult, RunResult

T = TypeVar("T")


class _Shared(TypedDict, total=False):
    sets: Sequence[str]
    tags: Sequence[str]
    difficulty: Sequence[str]
    tasks: Sequence[str]
    trials: int
    concurrency: int
    model: str
    no_cache: bool
    offline: bool
    max_calls: int
    max_cost: float
    scheduler: str


def run(
    ref: str | None = None,
    *,
    repo: str | os.PathLike[str] = ".",
    threshold: float | None = None,
    min_pass_rate: float | None = None,
    **options: Unpack[_Shared],
) -> RunResult:
    """Score one version, by default the working tree. Arguments mean what the flags of `agenteval run` do.

    Raises AgentevalError where the command would exit 2. Any other outcome is in the result's `verdict`.
    """
    return _outside_event_loop(lambda: run_version(Project(repo), ref, _options(options), threshold, min_pass_rate))


def diff(
    range: str | None = None,
    *,
    repo: str | os.PathLike[str] = ".",
    baseline: str | None = None,
    tasks_from: str | None = None,
    common: bool = False,
    strict: bool = False,
    confirm_gains: bool = False,
    **options: Unpack[_Shared],
) -> DiffResult:
    """Compare two versions. Arguments mean what the flags of `agenteval diff` do.

    Raises AgentevalError where the command would exit 2. Any other outcome, `refused` too, is in `verdict`.
    """
    request = DiffRequest(
        range=range, baseline=baseline, tasks_from=tasks_from, common=common, strict=strict, confirm_gains=confirm_gains
    )
    return _outside_event_loop(lambda: diff_versions(Project(repo), request, _options(options)))


def _options(given: _Shared) -> Options:
    if unknown := given.keys() - _Shared.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    rest: dict[str, Any] = dict(given)
    filters = (rest.pop(name, None) or () for name in ("sets", "tags", "difficulty", "tasks"))
    sets, tags, difficulty, ids = ([names] if isinstance(names, str) else names for names in filters)
    return Options(selection=Selection(sets=sets, tags=tags, difficulty=difficulty, ids=ids), **rest)


def _outside_event_loop(work: Callable[[], T]) -> T:
    """A session runs its own loop, which a notebook's or an async test's thread cannot hold."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(work).result()
    return work()
