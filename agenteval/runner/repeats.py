"""Runs a trial again from its cached model calls, to find the values that vary between runs of the same code."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from agenteval.gateway.misses import Miss, differing_fields, first_miss
from agenteval.gateway.requests import ModelRequest
from agenteval.runner.agents.pool import WorkerAgent
from agenteval.runner.queue import TrialQueue
from agenteval.runner.runner import Runner
from agenteval.runner.trial import Trial
from agenteval.suite.redaction import Hide


@dataclass(frozen=True)
class Repeat:
    """How the second run of a trial went. It is not graded."""

    finished: bool
    model_requests: list[ModelRequest]
    miss: Miss | None  # the first request that was not the same as before
    hide: Hide  # for text from either run


def repeat_trials(runner: Runner, trials: Sequence[Trial], series: str) -> dict[Trial, Repeat]:
    """Repeats of one `series` are made together, and cached."""
    resources = runner.resources
    limits = resources.settings.run
    # They get new workers, since an agent may make up an id when it is imported.
    subjects = {trial.request.subject for trial in trials}
    agents = {one: WorkerAgent(one.host, resources.gateway, one.route, limits.retries) for one in subjects}

    async def run_again(first: Trial) -> Repeat:
        subject, entry = first.request.subject, first.entry
        request = replace(first.request, key=f"repeat-{series}-{first.key}")
        raw = runner.cached(request)
        if raw is None:
            route = replace(subject.route, replay_only=True)
            why_stop = partial(runner.limits.why_stop, request)
            executor = replace(subject.executor, agent=agents[subject], route=route, retries=0, why_stop=why_stop)
            async with resources.task_lock(entry):
                raw = await resources.tooling.run(executor, subject.version, entry, first.key)
            resources.trial_cache.put(runner.identity(request), request.key, raw)
        before = runner.cached(first.request)
        miss = first_miss(before.trace.steps, raw.trace.steps, resources.gateway.calls.masks) if before else None
        if before and miss:
            miss = replace(miss, fields=differing_fields(before.model_requests, raw.model_requests))
        hide = resources.redaction.hider(entry, raw.trace)
        return Repeat(raw.trace.finished, raw.model_requests, miss, lambda text: hide(first.hide(text)))

    repeats = resources.complete(TrialQueue(limits.concurrency).run(trials, lambda trial: trial.entry.id, run_again))
    resources.cache.flush()
    return dict(zip(trials, repeats, strict=True))
