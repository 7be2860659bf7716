"""Opens what one command's trials need, and closes it all again: the cache, the gateway and every process."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Coroutine, Sequence
from typing import Any, Self, TypeVar

from agenteval.core.cache import Cache
from agenteval.core.errors import AgentevalError
from agenteval.core.findings import Finding
from agenteval.core.jsondata import digest
from agenteval.core.results.reports import Usage
from agenteval.core.trace.records import remove_abandoned_traces
from agenteval.gateway.budget import Budget
from agenteval.gateway.call_cache import CachePolicy, CallCache
from agenteval.gateway.embedding_cache import VECTOR_KIND
from agenteval.gateway.server import Gateway
from agenteval.runner.agents.pool import WorkerAgent
from agenteval.runner.agents.registry import kind_of
from agenteval.runner.environments.choose import open_environment
from agenteval.runner.environments.host import Host
from agenteval.runner.environments.setup_gateway import SetupGateway
from agenteval.runner.execution import Executor
from agenteval.runner.grading import Grader
from agenteval.runner.history import ScoreHistory
from agenteval.runner.judging import Judges
from agenteval.runner.own_models import OwnModels
from agenteval.runner.subject import Subject
from agenteval.runner.tooling import Tooling
from agenteval.runner.tools.support import SupportPool
from agenteval.runner.trial_cache import TrialCache
from agenteval.runner.users import ScriptedUser, SimulatedUser, User
from agenteval.suite.http_mapping import header_secrets
from agenteval.suite.library.loading import Entry
from agenteval.suite.options import CacheMode, TrialSettings
from agenteval.suite.redaction import Redaction
from agenteval.versions.repo.checkout import KEPT_CHECKOUTS, remove_idle_checkouts
from agenteval.versions.repo.env_files import reachable_env_files
from agenteval.versions.store.reviews import REVIEWS_PATH, Reviews, parse_reviews, read_reviews
from agenteval.versions.store.runs import RunFolder
from agenteval.versions.version import Version, may_build

_LEAST_START_TIMEOUT = 60
T = TypeVar("T")


class Resources:
    """A context manager that owns everything that a command's trials share."""

    def __init__(self, versions: Sequence[Version], settings: TrialSettings, spent: Usage | None = None) -> None:
        """`versions` are those whose tasks may run, and whose redaction rules and reviews apply, with head last.

        What the command has already `spent` counts against its caps.
        """
        head = versions[-1]
        self.repo = head.revision.tree.repo
        self.settings = settings
        self.usage = spent.model_copy(deep=True) if spent else Usage()
        self.findings: list[Finding] = []  # about the cache and the machines, not about the agent
        self.folder = RunFolder(self.repo.project)
        self.deadline = None if settings.max_seconds is None else time.monotonic() + settings.max_seconds

        self.cache = Cache(self.repo.private_dir, self.findings.append)
        self._salt = self.cache.salt()
        self.cache_id = digest(self._salt.hex())[:16]
        self.redaction = Redaction([rule for version in versions for rule in version.config.redact], self._salt)
        self.cache.secrets = self.redaction.secrets
        self._offline = settings.cache_mode is CacheMode.OFFLINE
        policy = CachePolicy(_oldest_reusable(settings), self._offline, settings.cache.ignore)
        self.trial_cache = TrialCache(self.cache, policy.not_before)
        self.history = ScoreHistory(self.cache, policy.not_before, fresh=settings.cache_mode is CacheMode.FRESH)

        self._budget = Budget(self.usage, settings.run.max_calls, settings.run.max_cost)
        calls = CallCache(self.cache, policy, self.usage)
        self.gateway = Gateway(calls, self._budget, self.redaction.secrets, self.repo.project)
        reviews = _reviews(versions)
        self._limits_latency = any(one.config.gate.max_increase.latency is not None for one in versions)
        self._hosts: dict[Version, Host] = {}
        self._agents: dict[Version, list[WorkerAgent]] = defaultdict(list)
        self._task_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._loop = asyncio.Runner()
        self.environment = open_environment(settings.scheduler, self.gateway, self.cache_id, self.findings.append)

        self.env: dict[str, str] = {}  # head's variables, once its host is open
        self.own_models = OwnModels(self.gateway, self.env, settings.run.timeout)
        self.judges = Judges(self.own_models, self.environment, self.cache, self.usage, policy)
        self.grader = Grader(self.environment, head.config.labels, reviews)
        try:
            # By tree: the workers that run each version's tasks/_support/.
            self.pools: dict[object, SupportPool] = {one.revision.tree: self._open_pool(one) for one in versions}
        except BaseException as error:
            self.__exit__(error)
            raise
        self.env |= self._hosts[head].env
        self.tooling = Tooling(self.pools, self._open_pool, self.environment, self.findings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object = None, *_: object) -> None:
        async def close() -> None:
            for version in list(self._agents):
                await self._close_agents(version)
            for host in self._hosts.values():
                host.close()
            await self.own_models.close()
            await self.environment.close()
            await self.gateway.close()

        try:
            self._loop.run(close())
        finally:
            self._loop.close()
            self.cache.close()
        if error is None:  # cleaning up can take a while, and Ctrl-C must exit at once
            remove_idle_checkouts(self.repo, KEPT_CHECKOUTS)
            remove_abandoned_traces(self.repo.private_dir)

    async def _close_agents(self, version: Version) -> None:
        for agent in self._agents.pop(version, []):
            await agent.close()

    def host(self, version: Version) -> Host:
        if version not in self._hosts:
            start_timeout = max(self.settings.run.timeout, _LEAST_START_TIMEOUT)
            launch = kind_of(version.config.agent).launch
            self._hosts[version] = host = self.environment.host(version, launch, self._salt, start_timeout)
            # Forks would leave out the time of imports, and perhaps on one side only. Adding it to each turn would
            # not do: the noise of that one measurement would shift all trials of a side.
            host.times_imports = self._limits_latency and host.agent.command is not None
            self.redaction.secrets.add_environment(host.env, header_secrets(host.agent.headers, host.env))
            for variables in reachable_env_files(version.revision.tree):
                self.redaction.secrets.add_env_file(variables)
            if may_build(host.agent.setup):
                host.preparation.gateway = SetupGateway(self._gateway_for_setup, version.config.choose_model(None))
        return self._hosts[version]

    def _gateway_for_setup(self) -> tuple[Gateway, Cache]:
        """It runs on another thread, so it has its own connection to the cache. The caps and the totals are shared."""
        cache = Cache(self.repo.private_dir, self.findings.append)
        cache.secrets = secrets = self.redaction.secrets
        calls = CallCache(cache, self.gateway.calls.policy, self.usage)
        return Gateway(calls, self._budget.for_another_loop(), secrets, self.repo.project), cache

    def _open_pool(self, version: Version) -> SupportPool:
        return SupportPool(self.host(version), self.settings.run.tool_timeout, self.gateway)

    def warm_up_if_new(self, version: Version) -> None:
        """A version that has never run here has no cached trial, so its libraries can load while its tasks are read."""
        if self.trial_cache.first_sight(version.fingerprint):
            self.host(version).warm_up_early()

    def release(self, version: Version) -> None:
        """Ends a version's workers and frees its checkout. Not for one of the `versions` that this was opened with."""

        async def close() -> None:
            for one in self.tooling.release(version):
                await self._close_agents(one)
                self._hosts.pop(one).close()

        self._loop.run(close())

    def subject(self, name: str, version: Version, model_name: str | None) -> Subject:
        """A version on a model, ready for trials. `name` names its folder of traces."""
        host, model, limits = self.host(version), version.config.choose_model(model_name), self.settings.run
        kind = kind_of(host.agent)
        if not kind.versioned and (model_name or self._offline):
            flag = "--model" if model_name else "--offline"
            raise AgentevalError(f"{flag} cannot apply to a server that agenteval did not start. Add agent.serve.")
        if host.preparation.gateway:
            host.preparation.gateway.model = model
        route = self.gateway.route(model, host.env, host.agent, own=kind.needs_model)
        agent = WorkerAgent(host, self.gateway, route, limits.retries)
        self._agents[version].append(agent)
        executor = Executor(
            agent=agent,
            host=host,
            user_of=self._user_of,
            environment=self.environment,
            route=route,
            gateway=self.gateway,
            secrets=self.redaction.secrets,
            timeout=limits.timeout,
            retries=limits.retries,
            versioned=kind.versioned,
        )
        settings = [limits.timeout, limits.tool_timeout, self.settings.cache.ignore]
        if host.times_imports:
            settings.append(["imports are timed"])
        return Subject(name=name, host=host, route=route, agent=agent, executor=executor, settings=settings)

    def _user_of(self, entry: Entry) -> User:
        if entry.task.user and entry.scoring.user:
            return SimulatedUser(entry.task.user, entry.task.input.message, self.own_models.client(entry.scoring.user))
        return ScriptedUser(entry.task.messages)

    def task_lock(self, entry: Entry) -> asyncio.Lock:
        """Trials of tasks that name the same `lock` take turns."""
        return self._task_locks[entry.task.lock] if entry.task.lock else asyncio.Lock()

    def complete(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs `work` on the command's event loop. Raises if its trials may not have run on their own files."""
        try:
            return self._loop.run(work)
        except ExceptionGroup as errors:
            first: Exception = errors
            while isinstance(first, ExceptionGroup):
                first = first.exceptions[0]
            raise first from None
        finally:
            self._require_sound()

    def _require_sound(self) -> None:
        self.cache.require_intact()
        try:
            for host in self._hosts.values():
                host.preparation.require_sound()
        except AgentevalError:
            # Any trial of this command may be affected, so none stays in the cache. Model calls and the judge's
            # verdicts do stay, since each answers its own request, whichever code made that.
            self.cache.discard_writes(keep=("step", "account", "verdict", VECTOR_KIND))
            raise


def _reviews(versions: Sequence[Version]) -> list[Reviews]:
    """People's scores for answers. Base's come first, or a branch could lower them to match its own."""
    *others, own = (parse_reviews(one.revision.tree.read_if_present(REVIEWS_PATH) or b"") for one in versions)
    return [*others, read_reviews(versions[-1].revision.tree.repo.project), own]


def _oldest_reusable(settings: TrialSettings) -> float:
    now = time.time()
    times = {CacheMode.REUSE: now - settings.cache.max_age, CacheMode.FRESH: now, CacheMode.OFFLINE: 0}
    return times[settings.cache_mode]
