"""A runaway is a trial that uses far more model calls or tokens than its task ever has. It is stopped, and fails.

The limit is a multiple of the most that a finished trial of the task used. In a diff that is base's use, since a branch
that loops must not raise its own limit. Embeddings, and tokens from the provider's prompt cache, do not count. If a
change really needs more, set `run.max_trial_calls` in the same branch.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from agenteval.core.trace.records import Trace
from agenteval.runner.history import ScoreHistory
from agenteval.runner.subject import Subject
from agenteval.runner.trial import TrialRequest
from agenteval.suite.config.file import CONFIG_PATH
from agenteval.suite.library.loading import Entry


class TrialUsage(NamedTuple):
    """A number of model calls and of tokens."""

    calls: int
    tokens: float

    def or_more(self, other: "TrialUsage") -> "TrialUsage":
        return TrialUsage(max(self.calls, other.calls), max(self.tokens, other.tokens))


MULTIPLE = 10
LEAST_LIMIT = TrialUsage(15, 100_000)  # so that a small task has room to grow
LIMIT_IF_UNKNOWN = TrialUsage(100, 1_000_000)  # for a task that has never finished


class RunawayLimits:
    """The limits on the trials of one command."""

    def __init__(self, history: ScoreHistory, max_trial_calls: int | None) -> None:
        self._history = history
        self._fixed = None if max_trial_calls is None else TrialUsage(max_trial_calls, math.inf)
        self._bases: dict[Subject, tuple[Subject, Mapping[str, Entry]]] = {}  # by head
        self._earlier: dict[tuple[Subject, str], list[TrialUsage]] = {}  # by subject and task, from history
        self._used_by_base: dict[str, list[TrialUsage]] = {}  # by task, in this command; empty if no trial finished
        self._stopped_at: dict[tuple[Subject, str, str], TrialUsage] = {}

    def compare(self, head: Subject, base: Subject, entries: Mapping[str, Entry]) -> None:
        """From now on, head's limits come from what base uses on these tasks."""
        self._bases[head] = base, entries

    def record(self, request: TrialRequest, trace: Trace) -> None:
        if self._is_base(request.subject):
            used = self._used_by_base.setdefault(request.entry.id, [])
            if trace.finished:
                used.append(TrialUsage(len(trace.model_calls), trace.tokens or 0))

    def why_stop(self, request: TrialRequest, calls: int, tokens: int) -> str | None:
        """Why a trial that has used this much may not make another call, or None if it may."""
        if not self._fixed and calls < LEAST_LIMIT.calls and tokens < LEAST_LIMIT.tokens:
            return None  # most trials stay here, and need no look at the history
        limit = self._limit(request)
        if calls < limit.calls and tokens < limit.tokens:
            return None
        self._stopped_at[request.subject, request.entry.id, request.key] = limit
        stopped = f"stopped as a runaway after {calls} model calls and {tokens:,} tokens"
        if self._fixed:
            return f"{stopped}. If it needs more, raise run.max_trial_calls in {CONFIG_PATH}"
        return f"{stopped}. If it needs more, add `run: {{max_trial_calls: {calls * MULTIPLE}}}` to {CONFIG_PATH}"

    def base_to_measure(self, request: TrialRequest) -> TrialRequest | None:
        """Base's trial of this task, if head's limit does not yet rest on one."""
        if self._fixed or request.subject not in self._bases or request.entry.id in self._used_by_base:
            return None
        base, entries = self._bases[request.subject]
        return TrialRequest(base, entries[request.entry.id], "0")

    def has_risen(self, request: TrialRequest) -> bool:
        """Whether the limit is higher now than when this trial was stopped."""
        stopped_at = self._stopped_at[request.subject, request.entry.id, request.key]
        return stopped_at.or_more(self._limit(request)) != stopped_at

    def _is_base(self, subject: Subject) -> bool:
        return any(subject is base for base, _ in self._bases.values())

    def _limit(self, request: TrialRequest) -> TrialUsage:
        if self._fixed:
            return self._fixed
        subject, entry = request.subject, request.entry
        if subject in self._bases:
            base, entries = self._bases[subject]
            used = self._history_of(base, entries[entry.id]) + self._used_by_base.get(entry.id, [])
        else:
            used = self._history_of(subject, entry)
        # Base was merged already, so an older commit's use is no reason to stop it sooner than an unknown agent.
        is_unknown = not used and self.base_to_measure(request) is None
        limit = LIMIT_IF_UNKNOWN if is_unknown or self._is_base(subject) else LEAST_LIMIT
        for one in used:
            limit = limit.or_more(TrialUsage(one.calls * MULTIPLE, one.tokens * MULTIPLE))
        return limit

    def _history_of(self, subject: Subject, entry: Entry) -> list[TrialUsage]:
        if (subject, entry.id) not in self._earlier:
            trials = self._history.scores(subject, [entry.hash])[entry.hash]
            self._earlier[subject, entry.id] = [
                TrialUsage(trial.calls or 0, trial.tokens or 0) for trial in trials if trial.finished
            ]
        return self._earlier[subject, entry.id]
