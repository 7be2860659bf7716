"""Saving baselines, and finding the one that a diff must use."""

from dataclasses import dataclass, replace

from agenteval.commands.run import run_version
from agenteval.engine.options import Options
from agenteval.environments.version import Version
from agenteval.errors import AgentevalError, suggest
from agenteval.project import Project
from agenteval.results.reports import RunResult, Stamp, TaskLabels, TrialResult
from agenteval.results.summary import summarize, task_result
from agenteval.store.baselines import Baseline, baseline_names, baseline_path, parse_baseline, save_baseline


@dataclass(frozen=True)
class Saved:
    result: RunResult
    path: str
    written: bool | None  # False: it already said the same. None: the run was not whole.


def save(project: Project, name: str, ref: str | None, options: Options) -> Saved:
    path = baseline_path(name)
    if options.selection:
        raise AgentevalError("A baseline covers every task that `run` does. Leave out the filters, or set run.sets.")
    # Thresholds are for gating; a low score is as worth recording as a high one.
    result = run_version(project, ref, options, threshold=0, min_pass_rate=0)
    return Saved(
        result, path, save_baseline(project.root, name, Baseline.of(result)) if result.verdict == "ok" else None
    )


def as_result(baseline: Baseline, path: str) -> RunResult:
    tasks = [
        task_result(
            TaskLabels(**task.model_dump(exclude={"scores", "passed"})),
            [
                TrialResult(key=str(index), outcome="completed", score=score, passed=passed)
                for index, (score, passed) in enumerate(zip(task.scores, task.passed, strict=True))
            ],
        )
        for task in baseline.tasks
    ]
    stamp = baseline.model_dump(include=set(Stamp.model_fields) - {"ref"})
    return RunResult(**stamp, ref=path, summary=summarize(tasks), tasks=tasks)


def load(project: Project, name: str) -> RunResult:
    path = baseline_path(name)
    if not (project.root / path).exists():
        known = baseline_names(project.root)
        raise AgentevalError(
            f"There is no {path}. {suggest(name, known)} Save one with `agenteval baseline save {name}`."
        )
    return as_result(parse_baseline((project.root / path).read_bytes(), path), path)


def load_for_diff(project: Project, name: str, base: Version, head: Version) -> RunResult:
    """As committed on the base side where it exists there, so that a branch cannot lower its own bar."""
    path = baseline_path(name)
    at_base, at_head = (version.revision.tree.read_if_present(path) for version in (base, head))
    if at_base is None:
        project.notices.append(f"{path} is not committed on {base.revision.ref}, so this branch's own copy is the bar.")
        return load(project, name) if at_head is None else as_result(parse_baseline(at_head, path), path)
    if at_head != at_base:
        project.notices.append(f"{head.revision.ref} changes {path}. The copy on {base.revision.ref} is the bar.")
    return as_result(parse_baseline(at_base, f"{path} on {base.revision.ref}"), path)


def version_behind(project: Project, baseline: RunResult, base: Version, head: Version) -> Version | None:
    """A commit with the code that earned these scores. After a squash, it is the one that brought the file."""
    revisions = project.revisions
    bringers = [revisions.last_change(baseline.ref, version.revision) for version in (base, head)]
    for commit in (baseline.commit, *bringers, base.revision.commit):
        if commit and (revision := revisions.find(commit)):
            version = project.version(replace(revision, ref=baseline.ref), head.config)
            if version.fingerprint == baseline.fingerprint:
                return version
    return None
