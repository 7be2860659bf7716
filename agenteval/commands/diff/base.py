"""Where base's trials come from: its commit, a baseline, or both."""

import posixpath
from dataclasses import dataclass, replace
from enum import Enum, auto

from agenteval.commands.diff.adapter import with_adapter
from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError
from agenteval.core.findings import Finding
from agenteval.core.results.reports import RunResult
from agenteval.core.wording import shorten
from agenteval.runner.agents.registry import kind_of
from agenteval.suite.checks.registry import SCORING_VERSION
from agenteval.suite.config.agent import HTTP_KEYS
from agenteval.versions.project import Project
from agenteval.versions.repo.dependencies import changed_dependencies, is_node_file, is_python_file
from agenteval.versions.repo.tree import LeftOut
from agenteval.versions.store.baselines import baseline_path, load_baseline, parse_baseline
from agenteval.versions.version import Version


class BaseMode(Enum):
    """Whether base's trials come from running a commit, from a baseline, or from both."""

    COMMIT = auto()
    BASELINE = auto()  # its scores are the first trials, and the commit behind it gives more
    BASELINE_ONLY = auto()  # the code behind it is gone, or was never in git


@dataclass(frozen=True)
class Base:
    """The base side of a diff: the version to run, its stored scores, or both."""

    mode: BaseMode
    version: Version | None  # None where only stored scores are used
    baseline: RunResult | None
    findings: list[Finding]


def choose_base(project: Project, start: Version, head: Version, baseline_name: str | None) -> Base:
    """Decides where base's trials come from. `start` is the version at the start of the range.

    `diff --baseline NAME` reads baselines/NAME.json as committed on the range's base, if it is there, so a branch
    cannot lower its own bar. The stored scores are base's first trials. For more, it runs a commit with the same code,
    which after a squash is the one that brought the file. With no such commit, the stored trials decide.

    Where that commit no longer earns a task's stored score, the fall is not the branch's doing and does not block. The
    task keeps the stored score and is marked `drift`; `agenteval drift` looks into it. The suite's figures are about
    the branch, so they may use base's new trials.

    A release that scores some answer differently has a new `scoring_version`, and scores of two versions are never
    compared. With a baseline of another version, `diff` runs its commit again. Where that is gone, and in `compare`,
    the verdict is `incomplete`. To refresh one, run `agenteval baseline save` on the default branch and commit it.
    """
    if baseline_name is None:
        version, findings = _runnable(start, head)
        return Base(BaseMode.COMMIT, version, None, findings)
    baseline, findings = _read_baseline(project, baseline_name, start, head)
    behind = version_behind(project, baseline, start, head)
    if behind and not kind_of(behind.config.agent).versioned:
        behind = None  # more trials of a server that we do not start would be answered by today's server
    if baseline.scoring_version != SCORING_VERSION:
        findings.append(other_rules(baseline, baseline_name, runs_again=behind is not None))
        unscored = [task.model_copy(update={"runs": []}) for task in baseline.tasks]
        baseline = baseline.model_copy(update={"tasks": unscored, "scoring_version": SCORING_VERSION})
    elif behind is None:
        message = f"No commit here has the code behind {baseline.ref}, so only its stored trials count."
        findings.append(catalogue.BASELINE_CODE_GONE(message))
    if behind is None:
        return Base(BaseMode.BASELINE_ONLY, None, baseline, findings)
    version, copy_findings = _runnable(behind, head) if kind_of(head.config.agent).versioned else (behind, [])
    return Base(BaseMode.BASELINE, version, baseline, findings + copy_findings)


def other_rules(baseline: RunResult, name: str, *, runs_again: bool) -> Finding:
    cause = f"{baseline.ref} was earned under other scoring rules"
    trials = min((task.trials for task in baseline.tasks), default=1)
    fix = f"On the default branch, run `agenteval baseline save {name} --trials {trials}` and commit the file."
    if baseline.scoring_version > SCORING_VERSION:
        fix = "Upgrade agenteval."
    if runs_again:
        return catalogue.BASELINE_RUN_AGAIN(f"{cause}, so its commit runs again in place of its scores.", fix)
    message = f"{cause}, and its code cannot be run here, so there is nothing to compare with."
    return catalogue.SCORING_RULES_DIFFER(message, fix)


def _read_baseline(project: Project, name: str, start: Version, head: Version) -> tuple[RunResult, list[Finding]]:
    """Reads the baseline from the range's base if it is there, so that a branch cannot lower the scores to beat."""
    path, ref = baseline_path(name), start.revision.ref
    at_base, at_head = (version.revision.tree.read_if_present(path) for version in (start, head))
    if at_base is None:
        baseline = parse_baseline(at_head, path).as_result(path) if at_head else load_baseline(project.root, name)
        message = f"{path} is not committed on {ref}, so head is compared with this branch's own copy."
        return baseline, [catalogue.BASELINE_NOT_ON_BASE(message)]
    message = f"{head.revision.ref} changes {path}. Head is compared with the copy on {ref}."
    findings = [catalogue.BASELINE_CHANGED(message)] if at_head != at_base else []
    return parse_baseline(at_base, f"{path} on {ref}").as_result(path), findings


def version_behind(project: Project, baseline: RunResult, start: Version, head: Version) -> Version | None:
    """Finds a commit with the code that got these scores. After a squash, it is the one that added the file."""
    revisions = project.revisions
    adding_commits = [revisions.last_change(baseline.ref, version.revision) for version in (start, head)]
    nearest = None
    for commit in (baseline.commit, *adding_commits, start.revision.commit):
        if commit and (revision := revisions.find(commit)):
            version = project.version(replace(revision, ref=baseline.ref), head.config)
            if version.fingerprint == baseline.fingerprint:
                # The fingerprint leaves out the tools, and they are under test too.
                library = project.readable_library(version)
                if library and library.hash == baseline.library_hash:
                    return version
                nearest = nearest or version
    return nearest


def _runnable(base: Version, head: Version) -> tuple[Version, list[Finding]]:
    """Gives base a copy of the adapter, `serve` or `setup` that head adds, so that the branch can be compared."""
    base = with_adapter(base, head)
    before, after = base.config.agent, head.config.agent
    copied_keys: list[str] = []
    if not kind_of(before).versioned:
        copied_keys = [key for key in HTTP_KEYS if getattr(before, key) or getattr(after, key)]
    if not kind_of(after).versioned or (copied_keys and not after.serve):
        raise AgentevalError(
            "agent.url has no `serve`, so the code that answers is not the ref's, and a diff would show nothing.\n"
            "Add agent.serve. Or run `agenteval baseline save`, deploy, and run `agenteval diff --baseline default`."
        )
    if after.setup and not before.setup and changed_for_agent(base, head):
        copied_keys.append("setup")
    if not copied_keys and not base.copied_files:
        return base, []
    keys = [*copied_keys, "setup_timeout"] if "setup" in copied_keys else copied_keys
    agent = before.model_copy(update={key: getattr(after, key) for key in keys})
    names = shorten(", ".join([*(f"agent.{key}" for key in copied_keys), *sorted(base.copied_files)]), 200)
    message = f"{base.revision.ref} runs with {head.revision.ref}'s {names}."
    version = replace(base, config=base.config.model_copy(update={"agent": agent}))
    return version, [catalogue.BASE_BORROWS(message)]


def changed_for_agent(base: Version, head: Version) -> list[str]:
    """The dependency files that can affect this agent, and whose packages differ between the sides."""
    changed = changed_dependencies(base.revision.tree, head.revision.tree, LeftOut(head.ignore))
    if (language := kind_of(head.config.agent).language) is None:
        return changed
    # Another language's packages, in a folder of their own, do not reach the agent: a web front end's, say.
    in_its_language = is_node_file if language == "node" else is_python_file
    return [path for path in changed if in_its_language(path) or not posixpath.dirname(path)]
