"""Runs a command's trials. `run`, the gate, bisect, blame and coverage all ask for theirs here."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Coroutine, Iterable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from agenteval.core.behaviour import Features, features_of
from agenteval.core.observations import Observations, Seen, with_home_advice
from agenteval.core.results.reports import OnTrial, TrialResult
from agenteval.core.trace.records import Trace, TraceFile, private_trace, to_jsonl
from agenteval.core.trace.repeats import shortened
from agenteval.core.trace.steps import ToolCallStep
from agenteval.gateway.budget import RAISE_THE_CAP
from agenteval.runner.execution import RawTrial
from agenteval.runner.grading import publishable, scorer_sample
from agenteval.runner.observing import observe_trace
from agenteval.runner.public_traces import PublicTraceFile
from agenteval.runner.queue import TrialQueue
from agenteval.runner.resources import Resources
from agenteval.runner.runaways import RunawayLimits
from agenteval.runner.subject import Subject
from agenteval.runner.trial import Trial, TrialRequest
from agenteval.suite.redaction import Redactor
from agenteval.versions.prompts.sent import PhraseSearch
from agenteval.versions.store.ignored_reads import add_ignored_reads

T = TypeVar("T")


class Runner:
    """Turns each `TrialRequest` into a `Trial`: it takes the trace from the cache or runs the agent, and grades it."""

    def __init__(
        self,
        resources: Resources,
        progress: OnTrial | None = None,
        phrases: Collection[str] = (),
        *,
        reads_behaviour: bool = False,
    ) -> None:
        """Each trial observes which of the `phrases` it sent to a model. With `reads_behaviour` it has `features`."""
        self.resources = resources
        self.queue = TrialQueue(resources.settings.run.concurrency)
        self.trials: dict[Subject, list[Trial]] = defaultdict(list)  # all that were graded so far
        self.limits = RunawayLimits(resources.history, resources.settings.run.max_trial_calls)
        self._progress = progress
        self._phrases = PhraseSearch(phrases)
        self._reads_behaviour = reads_behaviour
        self._in_flight: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self._ignored_reads: set[str] = set()
        self._asked = 0

    def run(self, requests: Sequence[TrialRequest]) -> list[Trial]:
        """The trials, in the order of the requests."""
        return self.complete(self.run_async(requests), requests)

    async def run_async(self, requests: Sequence[TrialRequest]) -> list[Trial]:
        """As `run`, for work that asks for more trials while others are running. It must be inside `complete`."""
        self._asked += len(requests)
        self._report_progress()
        return await self.queue.run(requests, lambda request: request.entry.id, self._within_deadline)

    def complete(self, work: Coroutine[Any, Any, T], first_requests: Sequence[TrialRequest]) -> T:
        """Runs `work`, which calls `run_async`, and then saves what its trials showed."""
        resources = self.resources
        self.queue = TrialQueue(resources.settings.run.concurrency)
        try:
            # Warming up may run `setup`, which must not stall trials that are on the clock.
            first_of_each = {request.subject: request for request in reversed(first_requests)}
            for subject, first in first_of_each.items():
                if self.cached(first) is None:
                    subject.host.warm_up()
            return resources.complete(work)
        finally:
            work.close()
            add_ignored_reads(resources.cache, resources.repo, self._ignored_reads)
            resources.history.save()
            resources.cache.flush()

    def cached(self, request: TrialRequest) -> RawTrial | None:
        return self.resources.trial_cache.get(request.subject.host, self.identity(request), request.key)

    def recall(self, request: TrialRequest) -> Trial | None:
        """The trial if it is cached, for its behaviour alone. It is not graded, since a judge would cost a call."""
        if (raw := self.cached(request)) is None:
            return None
        redaction, outcome = self.resources.redaction, raw.trace.outcome
        redactor = redaction.redactor(request.entry, raw.trace)
        return Trial(
            request=request,
            result=TrialResult(key=request.key, outcome=outcome, score=None),
            outcome=outcome,
            hide=partial(redaction.text, redactor=redactor),
            features=self._features(raw.trace, redactor),
            calls_digest=raw.calls_digest,
            at=raw.at,
        )

    def save_recalled_trace(self, request: TrialRequest) -> str | None:
        """Puts a cached trial's redacted trace in the run's folder, and returns its path."""
        if (raw := self.cached(request)) is None:
            return None
        self._save_trace(request, raw.trace, self.resources.redaction.redactor(request.entry, raw.trace))
        return self._trace_path(request)

    def forget(self, trials: Iterable[Trial]) -> None:
        """Drops these trials from the cache, with their model calls and those of their scorers and judge."""
        resources = self.resources
        for trial in trials:
            resources.trial_cache.forget(self.identity(trial.request), trial.key)
            resources.gateway.calls.forget(request.cache_key for request in trial.model_requests)
            resources.gateway.calls.forget_sample(scorer_sample(trial.entry, trial.key))
            resources.judges.forget(trial.entry.id, trial.key)

    def identity(self, request: TrialRequest) -> str:
        """A digest of all that can change this trial, but for its key."""
        subject, entry = request.subject, request.entry
        return subject.task_identity(entry, self.resources.tooling.pool(subject.version, entry.sources).data_digest)

    def _report_progress(self) -> None:
        if self._progress:
            self._progress(self.resources.usage, self._asked)

    async def _within_deadline(self, request: TrialRequest) -> Trial:
        await asyncio.sleep(0)  # cached trials never wait, and must not starve live ones or Ctrl-C
        deadline = self.resources.deadline
        is_late = deadline is not None and time.monotonic() >= deadline
        if not is_late or self.cached(request):  # a cached trial is free, also past the deadline
            try:
                async with asyncio.timeout_at(None if is_late else deadline) as limit:
                    return await self._trial(request)
            except TimeoutError:
                if not limit.expired():
                    raise
        cause = f"stopped at max_seconds ({self.resources.settings.max_seconds:.3g}). {RAISE_THE_CAP}"
        result = TrialResult(key=request.key, outcome="error", score=None, error=cause)
        return Trial(request=request, result=result, outcome="error")

    async def _trial(self, request: TrialRequest) -> Trial:
        resources = self.resources
        raw, redactor = await self._traced(request)
        if raw.observations.has(Seen.RAN_AWAY):
            # Base may need as many calls, and not have shown it yet. Head then starts again, and replays its calls.
            if of_base := self.limits.base_to_measure(request):
                await self._traced(of_base)
            if self.limits.has_risen(request):
                raw, redactor = await self._traced(request)
        trial = await self._graded(request, raw, redactor, self._trace_path(request))

        self.trials[request.subject].append(trial)
        self._ignored_reads |= trial.observations.subjects(Seen.IGNORED_FILE_READ)
        resources.history.add(trial)
        resources.usage.trials += 1
        self._report_progress()
        return trial

    def _trace_path(self, request: TrialRequest) -> str:
        return self.resources.folder.trace_path(request.subject.name, request.entry.id, request.key)

    async def _traced(self, request: TrialRequest) -> tuple[RawTrial, Redactor]:
        """Takes the trial from the cache or runs it, and leaves its redacted trace in the run's folder."""
        resources, subject, entry = self.resources, request.subject, request.entry
        identity, redacts = self.identity(request), resources.redaction.redacts(entry)
        # Two sides with the same identity run the trial once.
        async with self._in_flight.setdefault((identity, request.key), asyncio.Lock()):
            cached = self.cached(request)
            if cached:
                resources.usage.cached_trials += 1
                resources.usage.cached_calls += len(cached.trace.model_calls)
                raw = cached
            else:
                # What to redact is known only once the trace is whole, so until then it is kept out of sight.
                live: AbstractContextManager[TraceFile]
                if redacts:
                    live = private_trace(resources.repo.private_dir)
                else:
                    live = self._public_file(request, resources.redaction.redactor(entry))
                executor = replace(subject.executor, why_stop=partial(self.limits.why_stop, request))
                async with resources.task_lock(entry):
                    with live as file:
                        raw = await resources.tooling.run(executor, subject.version, entry, request.key, file)
                resources.trial_cache.put(identity, request.key, raw)
        self.limits.record(request, raw.trace)
        redactor = resources.redaction.redactor(entry, raw.trace)
        if cached or redacts:
            self._save_trace(request, raw.trace, redactor)
        return raw, redactor

    def _public_file(self, request: TrialRequest, redactor: Redactor) -> AbstractContextManager[TraceFile]:
        resources = self.resources
        path = f"{resources.repo.project}/{self._trace_path(request)}"
        task_files = {file.digest: file.content for files in request.entry.input_files.values() for file in files}
        return closing(PublicTraceFile(path, resources.folder, resources.redaction.secrets, redactor, task_files))

    def _save_trace(self, request: TrialRequest, trace: Trace, redactor: Redactor) -> None:
        with self._public_file(request, redactor) as file:
            file.append(to_jsonl(shortened(trace.steps)))

    def _features(self, trace: Trace, redactor: Redactor) -> Features | None:
        if not (self._reads_behaviour and trace.finished):
            return None
        if redactor:  # a rule may name an argument whose value, such as `true`, cannot be found in text
            steps = [
                replace(step, args=redactor.data(step.args)) if isinstance(step, ToolCallStep) else step
                for step in trace.steps
            ]
            trace = Trace(steps)
        return features_of(trace, partial(self.resources.redaction.text, redactor=redactor))

    async def _graded(self, request: TrialRequest, raw: RawTrial, redactor: Redactor, trace_path: str) -> Trial:
        resources, entry, key = self.resources, request.entry, request.key
        seen = Observations(raw.observations.groups)
        observe_trace(raw.trace, seen)
        for phrase in self._phrases.found_in(raw.trace):
            seen.add(Seen.PHRASE_SENT, phrase)

        judge = resources.judges.for_trial(entry, key, raw)
        model, pool = request.subject.route.model, resources.pools[entry.files]
        grade = await resources.grader.grade(entry, key, raw.trace, model, pool, judge, seen)
        hide = partial(resources.redaction.text, redactor=redactor)
        return Trial(
            request=request,
            result=publishable(_with_home_advice(grade.result, seen), hide, trace_path),
            outcome=raw.trace.outcome,
            observations=seen,
            model_requests=raw.model_requests,
            hide=hide,
            unreviewed=grade.unreviewed and publishable(grade.unreviewed, hide, trace_path),
            features=self._features(raw.trace, redactor),
            calls_digest=raw.calls_digest,
            reusable=raw.repeatable,
            at=raw.at,
        )


def _with_home_advice(result: TrialResult, seen: Observations) -> TrialResult:
    """A failed trial says how to pass through the files that it looked for in its home folder."""
    if result.passed or not seen.has(Seen.HOME_FILE_MISSED):
        return result
    first = [one.model_copy(update={"message": with_home_advice(one.message, seen)}) for one in result.failures[:1]]
    error = result.error and with_home_advice(result.error, seen)
    return result.model_copy(update={"error": error, "failures": first + result.failures[1:]})
