"""One command's trials: it owns the cache, the gateway and every process, and closes them all."""

import asyncio
import time
from collections import ChainMap, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Self, TypeVar
from weakref import WeakValueDictionary

from agenteval.config import Cache as CacheSettings
from agenteval.config import Judge, Redaction, Run
from agenteval.errors import AgentevalError, InputError
from agenteval.gate import Sample
from agenteval.gateway.budget import Budget
from agenteval.gateway.server import Gateway
from agenteval.gateway.steps import CachePolicy, StepCache
from agenteval.jsondata import digest
from agenteval.library.loading import Entry
from agenteval.processes.host import CannotStart, Host
from agenteval.processes.version import Version
from agenteval.results import JudgeScore, Usage
from agenteval.runner.agents import WorkerAgent
from agenteval.runner.trial import RawTrial, TrialRunner
from agenteval.store.cache import Cache
from agenteval.store.reviews import REVIEWS_PATH, parse_reviews, read_reviews
from agenteval.store.runs import RunFolder
from agenteval.tools.support_pool import SupportPool
from agenteval.trace.records import Step, Trace, to_jsonl
from agenteval.trace.redaction import Redactor, user_data
from agenteval.trace.secrets import Secrets
from agenteval.trials.concurrency import in_order
from agenteval.trials.grading import Grader, publishable
from agenteval.trials.job import Job, Trial
from agenteval.trials.judging import JudgeClient
from agenteval.trials.options import Options
from agenteval.trials.subject import Subject
from agenteval.trials.trial_cache import TrialCache

_LEAST_START_TIMEOUT = 60
T = TypeVar("T")
R = TypeVar("R")


class Session:
    def __init__(self, versions: Sequence[Version], settings: Run, caching: CacheSettings, options: Options) -> None:
        """`versions` are those whose tasks may run, and whose redaction rules and reviews apply, head last."""
        self.repo = versions[-1].revision.tree.repo
        self.settings = options.applied_to(settings)
        self.usage = Usage()
        self.notices: list[str] = []
        self.folder = RunFolder(self.repo.project)
        self.secrets = Secrets()
        self.redaction: list[Redaction] = [rule for version in versions for rule in version.config.redact]
        self._options = options
        self._cache = Cache(self.repo.private_dir, self.notices.append)
        self._salt = self._cache.salt()
        self._not_before = 0 if options.offline else time.time() - (0 if options.no_cache else caching.max_age)
        self._trials = TrialCache(self._cache, self._not_before)
        policy = CachePolicy(self._not_before, options.offline, caching.ignore)
        self.budget = Budget(self.usage, self.settings.max_calls, self.settings.max_cost)
        self.gateway = Gateway(StepCache(self._cache, policy, self.folder.id, self.usage), self.budget, self.secrets)
        self._shared_key = [self.settings.timeout, self.settings.tool_timeout, caching.ignore]

        self._hosts: dict[Version, Host] = {}
        self._pools: dict[object, SupportPool] = {}
        for version in versions:
            self._pools[version.revision.tree] = SupportPool(self._host(version), self.settings.tool_timeout)
        *others, own = (parse_reviews(v.revision.tree.read_if_present(REVIEWS_PATH) or b"") for v in versions)
        # Base's score for an answer stands, or a branch could lower it to match its own.
        self.grader = Grader(versions[-1].config.labels, ChainMap(*others, read_reviews(self.repo.project), own))
        self._env = self._hosts[versions[-1]].env
        self._judges: dict[str, JudgeClient] = {}
        self._identities: dict[tuple[Subject, str], str] = {}
        self._running: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self._task_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._asked = 0
        self._loop = asyncio.Runner()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._loop.run(self._close())
        finally:
            self._loop.close()
            self._cache.close()

    async def _close(self) -> None:
        for host in self._hosts.values():
            host.close()
        for judge in self._judges.values():
            await judge.close()
        await self.gateway.close()

    def _host(self, version: Version) -> Host:
        if version not in self._hosts:
            self._hosts[version] = Host(version, self._salt, max(self.settings.timeout, _LEAST_START_TIMEOUT))
            self.secrets.add_environment(self._hosts[version].env)
        return self._hosts[version]

    def release(self, version: Version) -> None:
        """End a version's workers and free its checkout. Not for one that the session was opened with."""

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
            route=route,
            gateway=self.gateway,
            secrets=self.secrets,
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
        async def try_once(subject: Subject) -> bool:
            try:
                async with subject.agent.seat():
                    return True
            except CannotStart:
                return False

        return self.each([subject], try_once)[0]

    def run(self, jobs: Sequence[Job]) -> list[Trial]:
        self._asked += len(jobs)
        self._report_progress()
        for job in jobs:  # this may run `setup`, which must not stall trials that are on the clock
            self._identity(job.subject, job.entry)
        return self.each(jobs, self._trial)

    def each(self, items: Sequence[T], action: Callable[[T], Awaitable[R]]) -> list[R]:
        return self._loop.run(in_order(items, action, self.settings.concurrency))

    def _report_progress(self) -> None:
        if self._options.progress:
            self._options.progress(self.usage.trials, self._asked)

    async def _trial(self, job: Job) -> Trial:
        subject, entry = job.subject, job.entry
        trace_path = self.folder.trace_path(subject.name, entry.id, job.key)
        raw = await self._cached_or_run(job, self.repo.project / trace_path)
        judge = (
            partial(self._judge, entry.scoring.judge, job, raw.trace)
            if entry.task.rubric and entry.scoring.judge
            else None
        )
        price = subject.route.model.price
        result, unreviewed = await self.grader.grade(entry, job.key, raw.trace, price, self.pool(entry), judge)

        redactor = self.redactor(entry, raw.trace)
        (self.repo.project / trace_path).write_bytes(to_jsonl(redactor.steps(raw.trace.steps)))
        hide = partial(self.hide, redactor=redactor)
        subject.observed.note(raw.trace, hide)
        unreviewed = unreviewed and publishable(unreviewed, hide, trace_path)
        result = publishable(result, hide, trace_path)
        trial = Trial(result, unreviewed, raw.drawn_by, raw.steps, raw.tool_crashed, raw.repeatable, raw.at)
        self._trials.remember_score(self._identity(subject, entry) + entry.hash, job.key, trial.sample, raw.at)
        self.usage.trials += 1
        self._report_progress()
        return trial

    def redactor(self, entry: Entry | None = None, trace: Trace | None = None) -> Redactor:
        rules = [*self.redaction, *(entry.task.redact if entry else ())]
        context = None
        if entry and rules:
            task = entry.task
            context = [task.input.context, task.state, task.expected, trace and user_data(trace.steps)]
            context += [call.args for _, checks in task.evaluations() for call in checks.trajectory.calls]
        return Redactor(rules, self._salt, context)

    def hide(self, text: str, redactor: Redactor | None = None) -> str:
        return (self.redactor() if redactor is None else redactor).text(self.secrets.hide(text))

    async def _cached_or_run(self, job: Job, trace_file: Path) -> RawTrial:
        subject, entry = job.subject, job.entry
        identity = self._identity(subject, entry)
        async with AsyncExitStack() as held:
            await held.enter_async_context(self._running.setdefault((identity, job.key), asyncio.Lock()))
            if raw := self._trials.get(subject.host, identity, job.key):
                self.usage.cached_trials += 1
                self.usage.cached_calls += len(raw.trace.model_calls)
                return raw
            await held.enter_async_context(self.task_lock(entry))
            if self.redaction or entry.task.redact:  # what to hide is known only once the trace is whole
                trace_file = self.repo.private_dir / "live" / f"{digest(str(trace_file))}.jsonl"
                trace_file.parent.mkdir(exist_ok=True)
                held.callback(trace_file.unlink, missing_ok=True)
            raw = await subject.runner.run(entry, job.key, self.pool(entry), partial(_writing_to, trace_file))
            self._trials.put(subject.host, identity, job.key, raw)
            return raw

    async def _judge(self, judge: Judge, job: Job, trace: Trace) -> list[JudgeScore]:
        if (name := judge.model_dump_json()) not in self._judges:
            self._judges[name] = JudgeClient(
                judge, self._env, self.gateway, self._cache, self.usage, self.settings.timeout
            )
        # One unlucky verdict on an answer that never varies must not be able to confirm itself.
        sample = "" if job.key.isdigit() else job.key
        return await self._judges[name].verdict(job.entry.task, trace, sample, self._not_before)


@contextmanager
def _writing_to(path: Path) -> Iterator[Callable[[Step], object]]:
    with path.open("wb", buffering=0) as file:
        yield lambda step: file.closed or file.write(to_jsonl([step]))
