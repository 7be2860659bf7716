"""Gives the gate the trials that it asks for. Each side is run, stored, or stored first and then run."""

import asyncio
from collections.abc import Container, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from agenteval.core.jsondata import digest
from agenteval.core.observations import Seen
from agenteval.core.results.reports import FAILED, Failure, TrialResult
from agenteval.runner.grading import as_failed, with_worst_values, without_score
from agenteval.runner.queue import TrialQueue
from agenteval.runner.runner import Runner
from agenteval.runner.subject import Subject
from agenteval.runner.trial import Trial, TrialRequest
from agenteval.stats.gate import (
    Decision,
    GateQuestion,
    Sample,
    SampleKey,
    ScoredTrial,
    Side,
    TaskHistory,
    decide,
    first_sample_keys,
)
from agenteval.suite.checks.registry import CHECKS
from agenteval.suite.library.loading import Entry

Stored = Mapping[str, Sequence[TrialResult]]  # by task
_NOT_STORED = TrialResult(key="", outcome="error", score=None, error="no such trial is stored")
_BANS = {name for check in CHECKS if check.only_forbids for name in (check.key, check.name)}
MOST_CACHED = 4  # the most cached trials of base that a diff includes because they cost nothing
_KEY_CHECK: dict[Side, str] = {"base": "key.base", "head": "key.head"}  # series of live trials that try a side's key
T = TypeVar("T")


class _SideDoesNotStart(Exception):
    """Stops the gate, once it is known that one side does not start."""


@dataclass
class StoredSampler:
    """Takes trials from saved results."""

    stored: Mapping[Side, Stored]
    results: dict[SampleKey, TrialResult] = field(default_factory=dict, kw_only=True)  # all that were asked for
    trials: dict[SampleKey, Trial] = field(default_factory=dict, kw_only=True)  # those of them that were run

    def stored_only(self, task_id: str) -> int | None:
        return len(self._stored("base", task_id))

    def history(self, task_id: str) -> TaskHistory:
        stored = self._stored("base", task_id)
        return TaskHistory([ScoredTrial(one.score, one.passed) for one in stored if one.score is not None], len(stored))

    async def sample(self, keys: Sequence[SampleKey]) -> list[Sample]:
        new = [key for key in dict.fromkeys(keys) if key not in self.results]
        ran = await self._run(new)
        self.trials |= ran
        for key in new:
            self.results[key] = ran[key].result if key in ran else self._stored_result(key) or _NOT_STORED
        await asyncio.gather(*(self._fail_if_own_key_is_bad(key) for key in ran if self._key_was_refused(key)))
        for key in new:
            base, head = replace(key, side="base"), replace(key, side="head")
            other = base if key == head else head
            # The other side tells whether a tool or the agent is at fault, and whether a person's score can count.
            needs_other = (key == head and self._tool_crashed(head)) or self.results[key].reviews
            if needs_other and other not in self.results and self._can_have(other):
                await self.sample([other])
            if base in self.results and head in self.results:
                self._treat_alike(base, head)
        return [self._as_sample(key) for key in keys]

    def head_broke_a_ban(self, task_id: str, trials: int) -> bool:
        """Whether it did in one of its first trials. A stored failure that does not say why may have been one."""
        for index in range(trials):
            result = self.results.get(SampleKey(task_id, "head", index))
            if result and not result.passed:
                failed = {failure.check for failure in result.failures}
                if failed & _BANS or not (failed or SampleKey(task_id, "head", index) in self.trials):
                    return True
        return False

    def _as_sample(self, key: SampleKey) -> Sample:
        result, trial = self.results[key], self.trials.get(key)
        score = 0.0 if result.failed_unscored else result.score
        stored = Sample(score, result.passed, crashed=result.outcome in FAILED, unscored=result.nothing_to_score)
        if trial is None:
            return stored
        return replace(
            stored,
            calls_digest=trial.calls_digest,
            made_no_call=trial.finished and not trial.calls_digest,
            retried=trial.observations.has(Seen.RETRIED),
            ran_away=trial.observations.has(Seen.RAN_AWAY),
        )

    def _key_was_refused(self, key: SampleKey) -> bool:
        is_a_check = key.series in _KEY_CHECK.values()
        return not is_a_check and self.trials[key].observations.has(Seen.KEY_REFUSED)

    async def _fail_if_own_key_is_bad(self, key: SampleKey) -> None:
        """A refused key is this side's failure if the other side's works now. A cached reply would not show that."""
        other: Side = "base" if key.side == "head" else "head"
        check = SampleKey(key.task_id, other, 0, _KEY_CHECK[other])
        trial = (await self._run([check])).get(check)
        if trial is None or not trial.finished:
            return
        refused = {(one.account, one.client) for one in self.trials[key].model_requests if not one.delivered}
        accepted = {(one.account, one.client) for one in trial.model_requests if one.delivered}
        if accepted and not refused & accepted:
            fix = f"The key that {other} sends works. Look at what changed in the client's key or headers."
            self._replace_result(key, _as_crash(self.results[key], ["CRASH"], fix))

    def _tool_crashed(self, key: SampleKey) -> bool:
        unscored = key in self.trials and self.results[key].is_error
        return unscored and self.trials[key].observations.has(Seen.TOOL_CRASHED)

    def _treat_alike(self, base: SampleKey, head: SampleKey) -> None:
        if self._tool_crashed(head) and not self.results[base].is_error:
            self._replace_result(head, _as_agents_crash(self.results[head]))
        # A person's score counts only once both answers have one, or the wait itself would look like a change.
        if any(review.score is None for key in (base, head) for review in self.results[key].reviews):
            for key in (base, head):
                if key in self.trials and (unreviewed := self.trials[key].unreviewed):
                    self._replace_result(key, unreviewed)

    def _replace_result(self, key: SampleKey, result: TrialResult) -> None:
        if result.outcome == "crashed":
            result = with_worst_values(result, self.trials[key].entry)
        if not self.trials[key].entry.task.checked:
            result = without_score(result)
        self.results[key] = result
        self.trials[key] = replace(self.trials[key], result=result)

    async def _run(self, keys: Sequence[SampleKey]) -> dict[SampleKey, Trial]:
        return {}

    def _can_have(self, key: SampleKey) -> bool:
        return self._stored_result(key) is not None

    def _stored(self, side: Side, task_id: str) -> Sequence[TrialResult]:
        return self.stored.get(side, {}).get(task_id, ())

    def _stored_result(self, key: SampleKey) -> TrialResult | None:
        stored = self._stored(key.side, key.task_id)
        return stored[key.index] if not key.series and key.index < len(stored) else None


@dataclass
class PairSampler(StoredSampler):
    """Asks the runner for the trials that are not stored."""

    runner: Runner
    entries: Mapping[Side, Mapping[str, Entry]]
    subjects: Mapping[Side, Subject]
    extend_stored: bool  # whether to run base where more trials are wanted than are stored
    at_risk: Container[str] = ()  # the tasks to run first
    # The trials that the gate asked for before it had seen any result.
    first_keys: Sequence[SampleKey] = field(init=False, default=())
    _stop_on_start_failure: bool = field(init=False, default=False)

    @cached_property
    def comparison(self) -> str:
        """Names this pair of subjects, in the keys of trials that no other comparison may share."""
        return digest([subject.behaviour for subject in self.subjects.values()])[:12]

    @cached_property
    def _histories(self) -> dict[str, TaskHistory]:
        if (base := self.subjects.get("base")) is None:
            return {}

        def count_cached(entry: Entry) -> int:
            missing = (n for n in range(MOST_CACHED) if not self.runner.cached(TrialRequest(base, entry, str(n))))
            return next(missing, MOST_CACHED)

        return self.runner.resources.history.for_comparison(base, self.entries["base"], self.comparison, count_cached)

    def stored_only(self, task_id: str) -> int | None:
        count = super().stored_only(task_id)
        return count if "base" not in self.subjects or (count and not self.extend_stored) else None

    def history(self, task_id: str) -> TaskHistory:
        stored = self._stored("base", task_id)
        past = super().history(task_id) if stored else self._histories.get(task_id, TaskHistory())
        return past._replace(at_risk=past.at_risk or task_id in self.at_risk)

    def decide(self, question: GateQuestion) -> Decision:
        """Asks the gate. If a side does not start, more trials would show nothing, so the first ones decide."""
        with suppress(_SideDoesNotStart):
            self._stop_on_start_failure = question.method == "evidence"
            self.first_keys = first_sample_keys(question, self)
            return self._complete(decide(question, self), self.first_keys)
        return self.decide(replace(question, method="delta"))

    def run(self, keys: Sequence[SampleKey]) -> list[Sample]:
        """For trials that the gate does not ask for."""
        self._stop_on_start_failure = False
        return self._complete(self.sample(keys), keys) if keys else []

    def _complete(self, work: Coroutine[Any, Any, T], first: Sequence[SampleKey]) -> T:
        _ = self._histories  # read them as they stand before this comparison's first trial
        return self.runner.complete(work, list(filter(None, map(self.request, first))))

    def request(self, key: SampleKey) -> TrialRequest | None:
        """None where the trial is stored, or cannot be had."""
        if key.side not in self.subjects or self._stored_result(key):
            return None
        trial_key = f"{key.series}-{self.comparison}-{key.index}" if key.series else str(key.index)
        return TrialRequest(self.subjects[key.side], self.entries[key.side][key.task_id], trial_key)

    def _can_have(self, key: SampleKey) -> bool:
        return super()._can_have(key) or key.side == "head" or self.stored_only(key.task_id) is None

    async def _run(self, keys: Sequence[SampleKey]) -> dict[SampleKey, Trial]:
        requests = {key: request for key in keys if (request := self.request(key))}
        ordered = in_pair_order(list(requests), self.runner.queue)
        trials = await self.runner.run_async([requests[key] for key in ordered])
        if self._stop_on_start_failure and any(subject.agent.start_failure for subject in self.subjects.values()):
            raise _SideDoesNotStart
        return dict(zip(ordered, trials, strict=True))


def in_pair_order(keys: Sequence[SampleKey], queue: TrialQueue) -> list[SampleKey]:
    """Puts the two sides of each pair next to each other, so that they meet the provider at one moment.

    The side that goes first makes a call that both share, and the other replays it. So the lead changes from task to
    task and from trial to trial.
    """

    def place(key: SampleKey) -> tuple[int, str, int, bool]:
        rank = queue.rank(key.task_id)
        leader = "head" if (rank + key.index) % 2 else "base"
        return rank, key.series, key.index, key.side != leader

    return sorted(keys, key=place)


def _as_agents_crash(result: TrialResult) -> TrialResult:
    """A tool that takes base's arguments and crashes on head's has been given bad ones."""
    fix = "The tool took base's arguments and crashed on these. Fix the call, or have it refused."
    return _as_crash(result, ["ARGUMENT_ERROR", "CRASH"], fix)


def _as_crash(result: TrialResult, labels: list[str], suggestion: str) -> TrialResult:
    failure = Failure(check="crash", message=result.error or "", labels=labels, suggestion=suggestion)
    return as_failed(result, failure).model_copy(update={"outcome": "crashed"})
