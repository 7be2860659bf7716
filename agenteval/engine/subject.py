"""A version of the agent on one model: the thing whose trials are cached and compared."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agenteval.agents.pool import WorkerAgent
from agenteval.engine.runner import RUNNER_VERSION, TrialRunner
from agenteval.environments.host import CannotStart, Host
from agenteval.environments.version import Version
from agenteval.gateway.attempt import Route
from agenteval.jsondata import digest
from agenteval.library.loading import Entry
from agenteval.library.task import TrajectoryChecks
from agenteval.trace.records import Step, Trace

_CANNOT_CHANGE_AN_ANSWER = {"name", "price", "concurrency", "retry", "api_key_env"}
# A trace that shows nothing meets all of these.
_LIMITS = {"forbidden_tools", "max_calls", "max_steps", "max_retries", "max_tokens"}
# Their prompts and replies stay in memory.
_FIRST_TRIALS_KEPT, _CHARACTERS_KEPT = 300, 10_000_000
Hide = Callable[[str], str]


def _has_limits(checks: TrajectoryChecks) -> bool:
    return any(getattr(checks, name) not in (None, [], {}) for name in _LIMITS & checks.model_fields_set)


@dataclass(frozen=True)
class FirstTrial:
    calls: list[Step]  # not redacted
    hide: Hide


@dataclass
class Observed:
    """What a subject's trials showed, cached ones included."""

    finished: int = 0
    failed: int = 0
    retried: int = 0  # finished, after an attempt that crashed or timed out
    answered_calls: int = 0
    rejected_calls: int = 0
    untraced_paths: set[str] = field(default_factory=set)
    requested_models: set[str] = field(default_factory=set)
    used_models: set[str] = field(default_factory=set)
    replaced_own_setting: bool = False  # the `models` entry stood in for something that the agent chose
    first_failure: str = ""
    first_rejection: str = ""
    first_trials: dict[str, FirstTrial] = field(default_factory=dict)  # by task
    limited_tasks: set[str] = field(default_factory=set)  # with limits on tools that agenteval does not serve
    tasks_with_calls: set[str] = field(default_factory=set)
    tools_seen_in_traffic: bool = False
    _characters: int = 0

    @property
    def silent(self) -> bool:
        """It answered, and no conversation with a model was seen."""
        return bool(self.finished) and not self.answered_calls and not self.rejected_calls

    def note(self, trace: Trace, hide: Hide) -> None:
        task_id = trace.end["task_id"]
        has_room = len(self.first_trials) < _FIRST_TRIALS_KEPT and self._characters < _CHARACTERS_KEPT
        if has_room and task_id not in self.first_trials:
            self.first_trials[task_id] = FirstTrial(trace.model_calls, hide)
            self._characters += len(str(trace.model_calls))
        if trace.calls:
            self.tasks_with_calls.add(task_id)
        self.tools_seen_in_traffic |= any(call["source"] == "traffic" for call in trace.calls)
        self.finished += trace.finished
        self.retried += trace.finished and bool(trace.end.get("retries"))
        if trace.outcome in ("crashed", "timeout"):
            self.failed += 1
            self.first_failure = self.first_failure or hide(trace.end["error"])
        self.untraced_paths |= {call["path"] for call in trace.of_type("http_call") if "cached" not in call}
        for call in trace.model_calls:
            self.requested_models.add(str(call["requested_model"]))
            self.used_models.add(str(call["model"]))
            self.replaced_own_setting |= any(value is not None for value in call.get("replaced", {}).values())
            if call["status"] == "rejected":
                self.rejected_calls += 1
                self.first_rejection = self.first_rejection or hide(call["raw_output"])
            else:
                self.answered_calls += 1


@dataclass(eq=False, kw_only=True)
class Subject:
    name: str  # its folder of traces
    host: Host
    route: Route
    agent: WorkerAgent
    runner: TrialRunner
    settings: Any  # the engine's share of a trial's key
    observed: Observed = field(default_factory=Observed)

    @property
    def version(self) -> Version:
        return self.host.version

    @cached_property
    def behaviour(self) -> str:
        """What the user changed. Unlike `identity`, it is the same on another machine."""
        model = self.route.model.model_dump(exclude=_CANNOT_CHANGE_AN_ANSWER, exclude_defaults=True)
        return digest([self.version.fingerprint, self.version.config.agent.model_dump(exclude_defaults=True), model])

    @cached_property
    def identity(self) -> str:
        try:
            machine = self.host.machine
        except CannotStart as error:
            self.agent.start_failure = machine = str(error)
        # We see which files a Python agent reads. Any other may read one that its fingerprint leaves out.
        tree, agent = self.version.revision.tree, self.host.agent
        unwatched = None if agent.python or agent.builtin else [tree.support_files, tree.fingerprint(ignore=())]
        urls = [upstream.base_url for upstream in self.route.upstreams.values()]
        return digest([RUNNER_VERSION, self.behaviour, machine, urls, unwatched, self.settings])

    def task_identity(self, entry: Entry, support_data: str) -> str:
        """All that can change a trial of this task, but the trial key. Checks and labels cannot."""
        task = entry.task
        if not entry.tools and any(_has_limits(checks.trajectory) for _, checks in task.evaluations()):
            self.observed.limited_tasks.add(entry.id)
        given = task.model_dump(include={"input", "tools", "state", "faults"})
        seen_by_hooks = entry.hash if entry.hooks else None
        inputs = [entry.id, task.messages, given, entry.code, support_data, seen_by_hooks]
        return digest([self.identity, inputs], sort_keys=False)  # the order of a context's keys reaches the prompt
