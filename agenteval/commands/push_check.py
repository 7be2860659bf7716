"""What the pre-push hook does: it diffs each pushed branch, and decides whether the push may go ahead.

The hook runs `diff --tasks-from both` on the pushed commits, and not on the working tree. A branch that changes
neither the agent nor the tasks returns at once. A push is blocked by a regression, and by a config or tasks that do
not load. After an incomplete diff, or a change in behaviour in tasks with no check, it goes with a warning, unless
`hook.on_incomplete` is `block`.

Keep `agent.ignore` narrow: a prompt that it matches is tested only once a run in this clone has seen the agent read
it. git holds its connection open while the hook runs, and a server may drop it. If so, push again: the trials are
cached.
"""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from agenteval.commands.pushes import NoBase, Push, range_of
from agenteval.core import catalogue
from agenteval.core.cache import Cache
from agenteval.core.errors import AgentevalError, InputError
from agenteval.core.findings import EXIT_CODES
from agenteval.core.results.accepting import names_to_accept
from agenteval.core.results.reports import DiffResult
from agenteval.suite.config.file import CONFIG_PATH
from agenteval.suite.config.gate import Hook
from agenteval.suite.library.inputs import KEEP_INPUTS
from agenteval.suite.library.loading import Library
from agenteval.suite.library.selection import Selection
from agenteval.versions.project import Project
from agenteval.versions.repo import remotes
from agenteval.versions.store.ignored_reads import ignored_reads
from agenteval.versions.version import Version

_BYPASS = "Push unchecked:  git push --no-verify"
# The diff stops its trials at the time cap by itself. It is killed this much later, in case a `setup` hangs.
_SECONDS_TO_REPORT = 5
_SECONDS_TO_TIDY_UP = 3


@dataclass(frozen=True)
class PushOutcome:
    """What the hook prints for one branch. Any exit code but 0 blocks the push."""

    message: str = ""
    exit_code: int = 0
    result: DiffResult | None = None


class PushChecker:
    """Checks the branches of one push, which share the hook's caps on time and model calls."""

    def __init__(self, project: Project, announce: Callable[[str], None], scheduler: str | None = None) -> None:
        self._scheduler = scheduler
        self._project = project
        self._announce = announce
        self._started = time.monotonic()
        self._calls = 0

    def check(self, push: Push) -> PushOutcome:
        try:
            return self._check(push)
        except AgentevalError as error:
            return PushOutcome(f"{error}\nPush blocked: {push.branch} could not be checked.\n  {_BYPASS}", 2)

    def _check(self, push: Push) -> PushOutcome:
        project = self._project
        pushed = project.revisions.resolve(push.local_name)
        has_config = CONFIG_PATH in pushed.tree.paths
        try:
            spec = range_of(project.repo, push)
        except NoBase as reason:
            return _untested(push, project.version(pushed).config.hook, str(reason)) if has_config else PushOutcome()
        if spec is None:
            return PushOutcome(f"{push.branch} is new on the remote, so there is nothing to compare it with.")
        start = project.revisions.resolve_range(spec).base
        if not has_config and CONFIG_PATH not in start.tree.paths:
            return PushOutcome(f"{push.branch} was not tested: its commits have no {CONFIG_PATH}.")
        if not has_config:
            raise AgentevalError(f"{push.local_name} removes {CONFIG_PATH}, which {start.ref} has.")
        head = project.version(pushed)
        try:
            base = project.version(start, head.config)
        except InputError:  # Blocking here would also block the push that fixes the config.
            return _untested(push, head.config.hook, f"the config on {start.ref} does not load.")
        if self._same_agent_and_tasks(base, head):
            ignored = base.ignore and base.revision.tree.fingerprint(()) != head.revision.tree.fingerprint(())
            caveat = ", going by agent.ignore" if ignored else ""
            return PushOutcome(f"{push.branch} changes neither the agent nor the tasks of {start.ref}{caveat}.")
        return self._compare(push, spec, base, head)

    def _to_branch(self, push: Push) -> str:
        """The start of a command line that checks out the pushed branch, if it is not the current one.

        An accept trailer on the wrong branch would not accept this regression, and could accept a later one there.
        """
        checked_out = remotes.current_branch(self._project.repo).removeprefix("refs/heads/")
        if push.local_name in ("HEAD", checked_out):
            return ""
        return f"git checkout {shlex.quote(push.local_name)} && "

    def _same_agent_and_tasks(self, base: Version, head: Version) -> bool:
        before, after = base.revision.tree, head.revision.tree
        if before is after:
            return True
        if base.fingerprint != after.fingerprint(base.ignore) or base.config != head.config:
            return False
        repo = self._project.repo
        with closing(Cache(repo.private_dir, lambda finding: self._announce(str(finding)))) as cache:
            if any(before.stamp(path) != after.stamp(path) for path in ignored_reads(cache, repo)):
                return False
        library = self._project.readable_library(base)
        same_tasks = library is not None and library.hash == self._project.library(head).hash
        return same_tasks and before.support_files == after.support_files

    def _compare(self, push: Push, spec: str, base: Version, head: Version) -> PushOutcome:
        project, settings = self._project, base.config.hook
        if reason := _why_no_task_runs(base, filter(None, [project.readable_library(base), project.library(head)])):
            return _untested(push, settings, reason)
        arguments = [spec, "--tasks-from", project.tasks_for_gating(base)]
        arguments += [f"--sets={name}" for name in settings.sets] + [f"--tags={name}" for name in settings.tags]
        arguments += [f"--scheduler={self._scheduler}"] if self._scheduler else []
        limits = [] if settings.max_calls is None else [f"--max-calls={max(0, settings.max_calls - self._calls)}"]
        if settings.quick:
            limits.append("--quick")
        seconds = settings.max_seconds and settings.max_seconds - (time.monotonic() - self._started)
        self._announce(f"comparing {push.branch} with {base.revision.ref}")
        result = _diff_within(seconds, project.root, [*arguments, *limits])
        again = shlex.join(["agenteval", "diff", *arguments])
        self._calls += result.usage.model_calls if result else 0
        if result and result.verdict == "regressed":
            return PushOutcome(_blocked(push, result, again, self._to_branch(push)), result.exit_code, result)
        if result and result.verdict == "ok":
            return PushOutcome(result=result)
        if result and _only_behaviour_changed(result):
            return _behaves_differently(push, settings, result, self._to_branch(push))
        reason = "see above."
        if settings.max_seconds and time.monotonic() - self._started >= settings.max_seconds:
            reason = f"stopped at hook.max_seconds ({settings.max_seconds:g}). Finished work is kept."
        return _untested(push, settings, f"{reason}\n  Finish it:       {again}", result)


def why_pushes_go_untested(project: Project) -> str | None:
    """Why the hook would have no task to run, going by the working tree."""
    try:
        version = project.version(project.revisions.resolve(None))
        return _why_no_task_runs(version, [project.library(version)])
    except AgentevalError:  # files that do not load block a push, which then names their mistakes
        return None


def _why_no_task_runs(rules: Version, libraries: Iterable[Library]) -> str | None:
    tasks = [entry for library in libraries for entry in library.entries.values()]
    selection = Selection(sets=rules.config.hook.sets, tags=rules.config.hook.tags)
    if not tasks:
        return f"there are no tasks in tasks/ yet. {KEEP_INPUTS}"
    try:
        selection.choose(tasks)
    except AgentevalError as error:
        return f"`hook` on {rules.revision.ref} selects no task. {error}"
    return None


def _untested(push: Push, settings: Hook, reason: str, result: DiffResult | None = None) -> PushOutcome:
    tested = "fully tested" if result else "tested"
    message = f"{push.branch} was not {tested}: {reason}"
    if settings.on_incomplete == "block":
        return PushOutcome(f"Push blocked: {message}\n  {_BYPASS}", EXIT_CODES["incomplete"], result)
    return PushOutcome(f"INCOMPLETE, which does not block. {message}", 0, result)


def _only_behaviour_changed(result: DiffResult) -> bool:
    """Whether the diff is finished, and waits only for a person to accept a change in behaviour."""
    holding_it_up = {finding.code for finding in result.findings if finding.effect != "note"}
    return holding_it_up == {catalogue.BEHAVIOUR_CHANGED.code} and "error" not in result.statuses


def _behaves_differently(push: Push, settings: Hook, result: DiffResult, to_branch: str) -> PushOutcome:
    trailer = shlex.quote("Agenteval-Accept: behaviour")
    lines = [
        f"{push.branch} behaves differently from {result.base.ref}, and no check says whether that is worse:",
        *(f"  {change.summary} ({change.figures})" for change in result.behaviour),
        "See both sides:  agenteval show --changed",
        f"Accept it:       {to_branch}git commit --allow-empty -m 'Accept the new behaviour' -m {trailer}",
    ]
    if settings.on_incomplete == "block":
        return PushOutcome("Push blocked: " + "\n  ".join([*lines, _BYPASS]), EXIT_CODES["incomplete"], result)
    lines.append(f"To block such pushes, set `hook: {{on_incomplete: block}}` in the config on {result.base.ref}.")
    return PushOutcome("INCOMPLETE, which does not block. " + "\n  ".join(lines), 0, result)


def _blocked(push: Push, result: DiffResult, again: str, to_branch: str) -> str:
    regressed = [task.id for task in result.tasks if task.status == "regressed"]
    accepted = ", ".join(names_to_accept(result)) or "suite"
    trailer = shlex.quote(f"Agenteval-Accept: {accepted}")
    steps = [
        *(f"See why:         agenteval show {shlex.quote(name)}" for name in regressed[:1]),
        f"Run it again:    {again}",
        f"Accept it:       {to_branch}git commit --allow-empty -m 'Accept the lower score' -m {trailer}",
        _BYPASS,
    ]
    return "\n  ".join([f"Push blocked: {push.branch} is worse than {result.base.ref}.", *steps])


def _diff_within(seconds: float | None, folder: Path, arguments: Sequence[str]) -> DiffResult | None:
    """Runs `agenteval diff`, and returns None if time ran out.

    The diff has its own process group, so that the time cap can end everything that it started.
    """
    if seconds is not None and seconds <= 0:
        return None
    command = [sys.executable, "-P", "-m", "agenteval", "diff", *arguments, "--format", "json"]
    command += [] if seconds is None else [f"--max-seconds={seconds}"]
    with (
        _hangups_as_interrupts(),
        subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True
        ) as child,
    ):
        try:
            output, _ = child.communicate(timeout=seconds and seconds + _SECONDS_TO_REPORT)
        except subprocess.TimeoutExpired:
            return None
        finally:
            if child.returncode is None:
                _stop(child)
    if not output:  # The diff shares our stderr, and has printed its error there.
        raise AgentevalError(f"The diff did not run (exit code {child.returncode}). The lines above say why.")
    return DiffResult.model_validate(json.loads(output))


def _stop(child: "subprocess.Popen[bytes]") -> None:
    try:
        with suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGINT)
            child.communicate(timeout=_SECONDS_TO_TIDY_UP)
    finally:
        with suppress(OSError):  # what `agent.setup` started may outlive the diff
            os.killpg(child.pid, signal.SIGKILL)


@contextmanager
def _hangups_as_interrupts() -> Iterator[None]:
    """Treats SIGHUP and SIGTERM like Ctrl-C. Otherwise closing the terminal would leave the diff running and paying."""
    before = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGHUP, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
