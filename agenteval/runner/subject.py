"""A subject is a version of the agent on one model: the thing whose trials are cached and compared."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agenteval.core.jsondata import digest
from agenteval.gateway.attempt import Route
from agenteval.runner.agents.pool import WorkerAgent
from agenteval.runner.agents.registry import kind_of
from agenteval.runner.environments.host import CannotStart, Host
from agenteval.runner.environments.preparation import SetupOutage
from agenteval.runner.execution import RUNNER_VERSION, Executor
from agenteval.suite.checks.registry import SCORING_VERSION
from agenteval.suite.library.loading import Entry
from agenteval.versions.version import Version, may_build

_NOT_BEHAVIOUR = {"name", "price", "concurrency", "retry", "api_key_env"}


@dataclass(eq=False, kw_only=True)
class Subject:
    """One version of the agent on one model, and the digests that say when its trials can be reused."""

    name: str  # its folder of traces
    host: Host
    route: Route
    agent: WorkerAgent
    executor: Executor
    settings: Any  # the settings of the command that can change a trial
    _task_identities: dict[str, str] = field(default_factory=dict)

    @property
    def version(self) -> Version:
        return self.host.version

    @cached_property
    def behaviour(self) -> str:
        """A digest of the code, the agent's config and the model. Unlike `identity`, it is the same on any machine."""
        model = self.route.model.less(*_NOT_BEHAVIOUR)
        return digest([self.version.fingerprint, self.version.config.agent.model_dump(exclude_defaults=True), model])

    @cached_property
    def identity(self) -> str:
        try:
            machine = self.host.machine
        except CannotStart as error:
            machine = str(error)
            if not isinstance(error, SetupOutage):
                self.agent.start_failure = machine
        if refusal := self.version.workspace_files.refusal:
            self.agent.start_failure = machine = refusal
        tree, unwatched = self.version.revision.tree, None
        # It may read a file that its fingerprint leaves out.
        if not kind_of(self.host.agent).reads_are_watched or may_build(self.host.agent.setup):
            unwatched = [tree.support_files, tree.fingerprint(ignore=())]
        urls = [upstream.base_url for route in self.route.all for upstream in route.upstreams.values()]
        keys = [route.model.api_key_env for route in self.route.all]
        return digest([RUNNER_VERSION, SCORING_VERSION, self.behaviour, machine, urls, keys, unwatched, self.settings])

    def task_identity(self, entry: Entry, support_data: str) -> str:
        """A digest of all that can change a trial of this task, except its key. Of the checks, only `run` can."""
        if entry.id not in self._task_identities:
            task = entry.task
            given = task.model_dump(include={"input", "user", "tools", "state", "faults", "http"})
            seen_by_hooks = entry.hash if entry.hooks else None
            inputs: list[Any] = [entry.id, task.messages, given, entry.code, support_data, seen_by_hooks]
            if entry.input_files or entry.context_files:
                inputs += [[turn.files for turn in task.turns], [one.identity for one in entry.context_files.values()]]
            if task.user and entry.scoring.user:
                inputs.append(entry.scoring.user.model_dump(include={"model", "base_url", "prompt"}))
            if self.version.gives_a_workspace(task):
                sources = self.version.workspace_files.sources
                own = {path: self.version.revision.tree.stamp(source) for path, source in sources.items()}
                inputs += [task.workspace, entry.contents, own, [one.model_dump() for one in task.evaluation.run]]
            # Not sorted: the order of a context's keys reaches the prompt.
            self._task_identities[entry.id] = digest([self.identity, inputs], sort_keys=False)
        return self._task_identities[entry.id]
