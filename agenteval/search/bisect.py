"""The commit that broke a task, when any single trial may mislead."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

from agenteval.search.belief import Belief, Hypothesis, Option
from agenteval.search.criterion import PassCriterion
from agenteval.search.history import Commit, History
from agenteval.search.ledger import Ledger, Stopped
from agenteval.search.trials import Count, OnProgress, Progress, RunTrials

CONFIDENCE = 0.95
# As likely as all commits together, so that an unchanged agent gets a commit named in under one search in twenty.
PRIOR_UNCHANGED = 0.5
UNCHANGED_AT = 0.99  # stricter, or a run of luck at head would hide a mild regression


@dataclass(frozen=True, kw_only=True)
class BisectResult:
    status: Literal["found", "ambiguous", "unchanged", "stopped"]
    reason: str = ""  # why no commit is named
    commit: str | None = None
    candidates: tuple[str, ...] = ()  # if ambiguous: it is one of these, and too few of them start to say which
    probability: float = 0.0  # of the commit, of the candidates together, or that nothing changed
    before: Count | None = None  # the trials on commits without the culprit, and with it
    after: Count | None = None
    skipped: tuple[str, ...] = ()  # commits that were tried and do not start
    criterion: PassCriterion = field(default_factory=PassCriterion)
    trials: int = 0


def bisect(
    base: Commit,
    commits: Sequence[Commit],
    run: RunTrials[str],
    *,
    width: int = 1,
    max_trials: int = 600,
    min_delta: float = 0.05,
    on_progress: OnProgress = lambda progress: None,
) -> BisectResult:
    """Search `commits`: all of base..head, parents first and head last. A trial's version is a commit id.

    Parents outside the range are taken to be as good as base. Of equal fingerprints, the first listed stands for all.
    """
    history = History(base, commits)
    if len(history.ids) == 1:
        return BisectResult(status="unchanged", reason="base and head are the same version", probability=1.0)
    ledger = Ledger(run, base.id, history.ids[-1], width=width, max_trials=max_trials, min_delta=min_delta)
    try:
        result = _search(history, ledger, on_progress)
    except Stopped as stop:
        result = BisectResult(status="stopped", reason=str(stop))
    skipped = tuple(commit for commit in history.ids if ledger.starts.get(commit) is False)
    return replace(result, skipped=skipped, criterion=ledger.criterion, trials=ledger.spent)


def _search(history: History, ledger: Ledger[str], on_progress: OnProgress) -> BisectResult:
    ids = history.ids
    priors = [0.0] + [(1 - PRIOR_UNCHANGED) / (len(ids) - 1)] * (len(ids) - 1)
    ledger.open()
    while True:
        ledger.calibrate()
        affected = _affected_readings(history, ledger)
        counts = {readings: ledger.count(readings) for readings in set(affected)}
        hypotheses = [Hypothesis(prior, counts[readings]) for prior, readings in zip(priors, affected, strict=True)]
        belief = Belief(hypotheses, ledger.count(ledger.every_reading))
        leaders, probability = _leaders(history, ledger, belief)
        on_progress(Progress(stage="commits", trials=ledger.spent, probability=max(probability, belief.unchanged)))
        if belief.unchanged >= UNCHANGED_AT:
            reason = "the task does no worse at head than at base"
            return BisectResult(status="unchanged", reason=reason, probability=belief.unchanged)
        if probability >= CONFIDENCE:
            after = affected[leaders[0]]
            before = ledger.count(ledger.every_reading & ~after)
            found = BisectResult(status="found", probability=probability, before=before, after=counts[after])
            if len(leaders) == 1:
                return replace(found, commit=ids[leaders[0]])
            reason = f"commits that do not start leave {len(leaders)} candidates"
            return replace(found, status="ambiguous", reason=reason, candidates=tuple(ids[node] for node in leaders))
        ledger.draw(belief.batch(_options(history, ledger, belief), (ids[0], ids[-1]), ledger.width))


def _affected_readings(history: History, ledger: Ledger[str]) -> list[int]:
    """For each node, the readings that were taken on it or on a descendant."""
    taken_on = dict.fromkeys(history.ids, 0)
    for index, (commit, _) in enumerate(ledger.readings):
        taken_on[commit] |= 1 << index
    return history.union_over_descendants(list(taken_on.values()))


def _leaders(history: History, ledger: Ledger[str], belief: Belief) -> tuple[list[int], float]:
    """The likeliest group of nodes that no commit that starts can tell apart, and its probability."""
    runnable = [ledger.starts.get(commit, True) << node for node, commit in enumerate(history.ids)]
    groups: dict[int, list[int]] = defaultdict(list)
    chances: dict[int, float] = defaultdict(float)
    for node, witnesses in enumerate(history.union_over_descendants(runnable)):
        groups[witnesses].append(node)
        chances[witnesses] += belief.probabilities[node]
    best = max(chances, key=chances.__getitem__)
    return groups[best], chances[best]


def _options(history: History, ledger: Ledger[str], belief: Belief) -> list[Option[str]]:
    columns = map(history.sum_over_ancestors, (belief.probabilities, belief.rate_shifts, belief.noise_shifts))
    return [
        Option(belief.information(rate_shift, noise_shift) * starts, affected, commit)
        for commit, starts, affected, rate_shift, noise_shift in zip(
            history.ids, _chances_to_start(history, ledger), *columns, strict=True
        )
        if starts
    ]


def _chances_to_start(history: History, ledger: Ledger[str]) -> list[float]:
    """Broken commits come in runs, so an untried commit is judged by the nearest tried ones on either side."""
    tried = [(node, ledger.starts[commit]) for node, commit in enumerate(history.ids) if commit in ledger.starts]
    chances: list[float] = []
    for (left, left_starts), (right, right_starts) in pairwise(tried):
        slope = (right_starts - left_starts) / (right - left)
        chances += [left_starts, *(max(0.05, left_starts + slope * step) for step in range(1, right - left))]
    return [*chances, 1.0]
