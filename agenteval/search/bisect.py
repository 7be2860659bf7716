"""The commit that broke a task, when any single trial may mislead."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

from agenteval.search.belief import Belief, Hypothesis, Option
from agenteval.search.ledger import Ledger, PassCriterion, Stopped, members, union
from agenteval.search.trials import Count, OnProgress, Progress, RunTrials

CONFIDENCE = 0.95
# As likely as all commits together, so that an unchanged agent gets a commit named in under one search in twenty.
PRIOR_UNCHANGED = 0.5
UNCHANGED_AT = 0.99  # stricter, or a run of luck at head would hide a mild regression


@dataclass(frozen=True, slots=True)
class Commit:
    id: str
    parents: tuple[str, ...]
    fingerprint: str


class History:
    """A range as a graph of distinct versions. Node 0 is base, the last is head, and parents come before children.

    A commit whose fingerprint has been seen is that earlier node again. So a revert steps back, and the commits
    that it undid drop out, because head no longer descends from them.
    """

    def __init__(self, base: Commit, commits: Sequence[Commit]) -> None:
        first, parents, head = _distinct_versions(base, commits)
        kept = list(members(_ancestors(parents)[head]))
        renumbered = {old: new for new, old in enumerate(kept)}
        self.ids = [first[old] for old in kept]
        self.parents = [[renumbered[parent] for parent in parents[old]] for old in kept]
        self._ancestors = _ancestors(self.parents)
        # A node's ancestors are those of its largest parent and a few more, which keeps sums over them near linear.
        self._steps: list[tuple[int, list[int]]] = []
        for node in range(1, len(kept)):
            largest = max(self.parents[node], key=lambda parent: self._ancestors[parent].bit_count())
            self._steps.append((largest, list(members(self._ancestors[node] & ~self._ancestors[largest]))))

    def sum_over_ancestors(self, values: Sequence[float]) -> list[float]:
        """For each node, the sum of its own value and those of its ancestors."""
        sums = [values[0]]
        for parent, added in self._steps:
            total = sums[parent]
            for node in added:
                total += values[node]
            sums.append(total)
        return sums

    def union_over_descendants(self, masks: Sequence[int]) -> list[int]:
        """For each node, the union of its own mask and those of its descendants."""
        unions = list(masks)
        for node in reversed(range(len(unions))):
            for parent in self.parents[node]:
                unions[parent] |= unions[node]
        return unions


def _distinct_versions(base: Commit, commits: Sequence[Commit]) -> tuple[list[str], list[list[int]], int]:
    """Each version's first commit and parents, and which version is head."""
    in_range = {commit.id for commit in commits}
    by_fingerprint, by_id = {base.fingerprint: 0}, {base.id: 0}
    first = [base.id]
    parents: list[list[int]] = [[]]
    node = 0
    for commit in commits:
        if any(parent in in_range and parent not in by_id for parent in commit.parents):
            raise ValueError(f"commit {commit.id} is listed before one of its parents")
        node = by_id[commit.id] = by_fingerprint.setdefault(commit.fingerprint, len(first))
        if node == len(first):
            first.append(commit.id)
            parents.append([by_id.get(parent, 0) for parent in commit.parents] or [0])
    return first, parents, node


def _ancestors(parents: Sequence[Sequence[int]]) -> list[int]:
    ancestors: list[int] = []
    for node, own in enumerate(parents):
        ancestors.append(1 << node | union(ancestors[parent] for parent in own))
    return ancestors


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
