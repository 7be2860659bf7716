"""One command's trials: it owns the cache, the gateway and every process, and closes them all."""

import asyncio
import time
from collections import ChainMap, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Self, TypeVar
from weakref import WeakValueDictionary

from agenteval.agents.pool import WorkerAgent
from agenteval.agents.registry import kind_of
from agenteval.config import CacheConfig, Judge, Run
from agenteval.engine.concurrency import in_order
from agenteval.engine.grading import Grader, publishable
from agenteval.engine.job import Job, Trial
from agenteval.engine.judging import JudgeClient
from agenteval.engine.options import Options
from agenteval.engine.redaction import Redaction
from agenteval.engine.runner import RawTrial, TrialRunner
from agenteval.engine.subject import Subject
from agenteval.engine.trial_cache import TrialCache
from agenteval.environments.choose import open_environment
from agenteval.environments.host import CannotStart, Host
from agenteval.environments.machines import Environment, Machine
from agenteval.environments.version import Version
from agenteval.errors import AgentevalError, InputError
from agenteval.gate import Sample
from agenteval.gateway.budget import Budget, Outage
from agenteval.gateway.call_cache import CachePolicy, CallCache
from agenteval.gateway.server import Gateway
from agenteval.jsondata import digest
from agenteval.library.loading import Entry
from agenteval.repo.checkout import KEPT_CHECKOUTS, remove_idle_checkouts
from agenteval.results.reports import JudgeScore, Usage
from agenteval.store.cache import Cache
from agenteval.store.ignored_reads import add_ignored_reads
from agenteval.store.reviews import REVIEWS_PATH, parse_reviews, read_reviews
from agenteval.store.runs import RunFolder
from agenteval.tools.support_pool import SupportPool
from agenteval.trace.files import TraceFile, private_trace, remove_abandoned_traces
from agenteval.trace.records import Trace, to_jsonl
from agenteval.trace.redaction import Redactor

_LEAST_START_TIMEOUT = 60
T = TypeVar("T")
R = TypeVar("R")


class Engine:
    def __init__(self, versions: Sequence[Version], settings: Run, caching: CacheConfig, options: Options) -> None:
        """`versions` are those whose tasks may run, and whose redaction rules and reviews apply, head last."""
        self.repo = versions[-1].revision.tree.repo
        self.settings = options.applied_to(settings)
        self.usage = Usage()
        self.notices: list[str] = []
        self.folder = RunFolder(self.repo.project)
        self._options = options
        self._cache = Cache(self.repo.private_dir, self.notices.append)
        self._salt = self._cache.salt()
        self.redaction = Redaction([rule for version in versions for rule in version.config.redact], self._salt)
        self._not_before = 0 if options.offline else time.time() - (0 if options.no_cache else caching.max_age)
        self._trials = TrialCache(self._cache, self._not_before)
        policy = CachePolicy(self._not_before, options.offline, caching.ignore)
        self.budget = Budget(self.usage, self.settings.max_calls, self.settings.max_cost)
        steps = CallCache(self._cache, policy, self.folder.id, self.usage)
        self.gateway = Gateway(steps, self.budget, self.redaction.secrets)
        self._shared_key = [self.settings.timeout, self.settings.tool_timeout, caching.ignore]

        *others, own = (parse_reviews(v.revision.tree.read_if_present(REVIEWS_PATH) or b"") for v in versions)
        # Base's score for an answer stands, or a branch could lower it to match its own.
        reviews = ChainMap(*others, read_reviews(self.repo.project), own)
        self._hosts: dict[Version, Host] = {}
        self._judges: dict[str, JudgeClient] = {}
        self._identities: dict[tuple[Subject, str], str] = {}
        self._running: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self._task_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._asked = 0
        self._loop = asyncio.Runner()
        self._environment = self._choose_environment()
        try:
            self._pools: dict[object, SupportPool] = {
                v.revision.tree: SupportPool(self._host(v), self.settings.tool_timeout) for v in versions
            }
        except BaseException as error:
            self.__exit__(error)
            raise
        self.grader = Grader(self._environment, versions[-1].config.labels, reviews)
        self._env = self._hosts[versions[-1]].env

    def _choose_environment(self) -> Environment:
        key = digest(self._salt.hex())[:16]
        return open_environment(self._options.scheduler, self.gateway, key, lambda found: self._notify(str(found)))

    def _notify(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object = None, *_: object) -> None:
        try:
            self._loop.run(self._close())
        finally:
            self._loop.close()
            self._cache.close()
        if error is None:  # it can take a while, which Ctrl-C must not
            remove_idle_checkouts(self.repo, KEPT_CHECKOUTS)
            remove_abandoned_traces(self.repo.private_dir)

    async def _close(self) -> None:
        for host in self._hosts.values():
            host.close()
        for judge in self._judges.values():
            await judge.close()
        await self._environment.close()
        await self.gateway.close()

    def _host(self, version: Version) -> Host:
        if version not in self._hosts:
            self._hosts[version] = self._environment.host(
                version,
                kind_of(version.config.agent).launch,
                self._salt,
                max(self.settings.timeout, _LEAST_START_TIMEOUT),
            )
            self.redaction.secrets.add_environment(self._hosts[version].env)
        return self._hosts[version]

    def expect(self, version: Version) -> None:
        """A version that has never run here is about to, so its libraries can load while its tasks are read."""
        if self._trials.first_sight(version.fingerprint):
            self._host(version).warm_up_early()

    def release(self, version: Version) -> None:
        """End a version's workers and free its checkout. Not for one that the engine was opened with."""

        async def close() -> None:
            self._hosts.pop(version).close()

        self._loop.run(close())

    def subject(self, name: str, version: Version, model_name: str | None) -> Subject:
        host, model = self._host(version), version.config.choose_model(model_name)
        if self.settings.max_cost is not None and model.price is None:
            raise AgentevalError(f"max_cost needs a `price` on the model `{model.name}`. Add one, or use max_calls.")
        if host.agent.is_bare_url and (model_name or self._options.offline):
            flag = "--model" if model_name else "--offline"
            raise AgentevalError(f"{flag} has no hold on a server that agenteval did not start. Add agent.serve.")
        route = self.gateway.route(model, host.env)
        agent = WorkerAgent(host, self.gateway, route, self.settings.retries)
        runner = TrialRunner(
            agent=agent,
            environment=self._environment,
            route=route,
            gateway=self.gateway,
            secrets=self.redaction.secrets,
            command_id=self.folder.id,
            timeout=self.settings.timeout,
            retries=self.settings.retries,
            outage_names=host.agent.errors,
            versioned=not host.agent.is_bare_url,
        )
        return Subject(name=name, host=host, route=route, agent=agent, runner=runner, settings=self._shared_key)

    def require_runnable(self, entries: Sequence[Entry]) -> None:
        if obstacles := [obstacle for entry in entries for obstacle in entry.obstacles]:
            raise InputError(obstacles)
        unpriced = any(entry.task.rubric and entry.scoring.judge and not entry.scoring.judge.price for entry in entries)
        if unpriced and self.settings.max_cost is not None:
            raise AgentevalError("max_cost needs a `price` on scoring.judge. Add one, or use max_calls.")

    def pool(self, entry: Entry) -> SupportPool:
        return self._pools[entry.files]

    def task_lock(self, entry: Entry) -> asyncio.Lock:
        return self._task_locks[entry.task.lock] if entry.task.lock else asyncio.Lock()

    def _identity(self, subject: Subject, entry: Entry) -> str:
        if (subject, entry.id) not in self._identities:
            self._identities[subject, entry.id] = subject.task_identity(entry, self.pool(entry).data_digest)
        return self._identities[subject, entry.id]

    def is_cached(self, job: Job) -> bool:
        return self._trials.get(job.subject.host, self._identity(job.subject, job.entry), job.key) is not None

    def history(self, subject: Subject, entry: Entry, comparison: str) -> list[Sample]:
        return self._trials.history(self._identity(subject, entry) + entry.hash, comparison)

    def starts(self, subject: Subject) -> bool:
        async def try_once(machine: Machine) -> bool:
            async with subject.agent.process(machine):
                return True

        try:
            return self._loop.run(self._environment.run(try_once))
        except (CannotStart, Outage):
            return False

    def run(self, jobs: Sequence[Job]) -> list[Trial]:
        self._asked += len(jobs)
        self._report_progress()
        # This may run `setup`, which must not stall trials that are on the clock.
        for subject, first in {job.subject: job for job in reversed(jobs)}.items():
            if not self.is_cached(first):
                subject.host.warm_up()
        try:
            return self.each(jobs, self._trial)
        finally:
            for host in self._hosts.values():
                add_ignored_reads(self._cache, self.repo, host.uncovered_reads)
            self._cache.flush()

    def each(self, items: Sequence[T], action: Callable[[T], Awaitable[R]]) -> list[R]:
        return self._loop.run(in_order(items, action, self.settings.concurrency))

    def _report_progress(self) -> None:
        if self._options.progress:
            self._options.progress(self.usage.trials, self._asked)

    async def _trial(self, job: Job) -> Trial:
        subject, entry = job.subject, job.entry
        trace_path = self.folder.trace_path(subject.name, entry.id, job.key)
        raw, redactor = await self._traced(job, f"{self.repo.project}/{trace_path}")
        judge = (
            partial(self._judge, entry.scoring.judge, job, raw.trace)
            if entry.task.rubric and entry.scoring.judge
            else None
        )
        price = subject.route.model.price
        result, unreviewed = await self.grader.grade(entry, job.key, raw.trace, price, self.pool(entry), judge)

        hide = partial(self.redaction.text, redactor=redactor)
        subject.observed.note(raw.trace, hide)
        unreviewed = unreviewed and publishable(unreviewed, hide, trace_path)
        result = publishable(result, hide, trace_path)
        trial = Trial(result, unreviewed, raw.drawn_by, raw.steps, raw.tool_crashed, raw.repeatable, raw.at)
        self._trials.remember_score(self._identity(subject, entry) + entry.hash, job.key, trial.sample, raw.at)
        self.usage.trials += 1
        self._report_progress()
        return trial

    async def _traced(self, job: Job, path: str) -> tuple[RawTrial, Redactor]:
        """From the cache, or run. Its redacted trace is then at `path`."""
        subject, entry = job.subject, job.entry
        identity, redacts = self._identity(subject, entry), self.redaction.redacts(entry)
        async with self._running.setdefault((identity, job.key), asyncio.Lock()):
            if cached := self._trials.get(subject.host, identity, job.key):
                self.usage.cached_trials += 1
                self.usage.cached_calls += len(cached.trace.model_calls)
                raw = cached
            else:
                # What to redact is known only once the trace is whole.
                live = private_trace(self.repo.private_dir) if redacts else closing(TraceFile(path))
                async with self.task_lock(entry):
                    with live as file:
                        raw = await subject.runner.run(entry, job.key, self.pool(entry), file)
                self._trials.put(subject.host, identity, job.key, raw)
        redactor = self.redaction.redactor(entry, raw.trace)
        if cached or redacts:
            with closing(TraceFile(path)) as file:
                file.append(to_jsonl(redactor.steps(raw.trace.steps)))
        return raw, redactor

    async def _judge(self, judge: Judge, job: Job, trace: Trace) -> list[JudgeScore]:
        if (name := judge.model_dump_json()) not in self._judges:
            self._judges[name] = JudgeClient(
                judge, self._env, self.gateway, self._environment, self._cache, self.usage, self.settings.timeout
            )
        # One unlucky verdict on an answer that never varies must not be able to confirm itself.
        sample = "" if job.key.isdigit() else job.key
        return await self._judges[name].verdict(job.entry.task, trace, sample, self._not_before)
