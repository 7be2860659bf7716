"""The smallest set of changes that breaks a task: first the hunks, then the lines within them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, combinations, pairwise
from typing import Literal

from agenteval.search.belief import Belief, Fit, Hypothesis, Option
from agenteval.search.causes import Explanation, Explanations, Proof
from agenteval.search.ledger import Ledger, PassCriterion, Stopped, members
from agenteval.search.mixtures import HunkDependencies, Mixture, Mixtures
from agenteval.search.trials import Count, OnProgress, Progress, RunTrials

SPLIT_AT = 0.5
PROVE_AT = 0.7
ANSWER_AT = 0.99
UNCHANGED_AT = 0.97
CAUTIOUS_RATE = 0.15

# Told the leading probability, and whether a proof is under way.
Report = Callable[[float, bool], None]


@dataclass(frozen=True, kw_only=True)
class Cause:
    """Lines that break the task together, with no help from another cause."""

    lines: Mixture
    alone: Count  # base with only this cause
    # The same, less each of its parts in turn. Empty where that would leave just base.
    without: dict[Mixture, Count]
    left_in_head: Count | None  # head with only the other causes reverted, if there are others


@dataclass(frozen=True, kw_only=True)
class Answer:
    """Every count is of trials drawn after the answer was chosen."""

    lines: Mixture  # the lines of all the causes
    causes: tuple[Cause, ...]
    support: Mixture  # innocent, but applied with `lines` because they do not start otherwise
    revert: Mixture  # what to take out of head: `lines`, and whatever does not start without them
    base_with: Count  # base with `lines` and `support`
    head_without: Count  # head less `revert`


@dataclass(frozen=True, kw_only=True)
class BlameResult:
    status: Literal["found", "unchanged", "stopped"]
    reason: str = ""  # why there is no answer; with an answer, why it could not be narrowed from whole hunks
    answer: Answer | None = None
    criterion: PassCriterion = field(default_factory=PassCriterion)
    trials: int = 0


def blame(
    line_counts: Sequence[int],
    run: RunTrials[Mixture],
    *,
    width: int = 1,
    max_trials: int = 600,
    min_delta: float = 0.05,
    on_progress: OnProgress = lambda progress: None,
) -> BlameResult:
    """Search hunks that have `line_counts` line-level changes each; a count of 1 keeps a hunk whole.

    A trial's version is the set of (hunk, line) changes to apply to base: none is base, and all is head.
    """
    if any(count < 1 for count in line_counts):
        raise ValueError("every hunk must have at least one change")
    if not line_counts:
        return BlameResult(status="unchanged", reason="base and head are the same version")
    hunks = [frozenset((hunk, line) for line in range(count)) for hunk, count in enumerate(line_counts)]
    base: Mixture = frozenset()
    ledger = Ledger(run, base, base.union(*hunks), width=width, max_trials=max_trials, min_delta=min_delta)

    def reporter(stage: Literal["hunks", "lines"]) -> Report:
        return lambda chance, proving: on_progress(
            Progress(stage=stage, trials=ledger.spent, probability=chance, proving=proving)
        )

    result = _blame_hunks(hunks, ledger, reporter("hunks"))
    if result.answer and any(line > 0 for _, line in result.answer.lines):
        result = _narrow(result.answer, hunks, ledger, reporter("lines"))
    return replace(result, criterion=ledger.criterion, trials=ledger.spent)


def _blame_hunks(hunks: list[Mixture], ledger: Ledger[Mixture], report: Report) -> BlameResult:
    try:
        ledger.open()
        mixtures = Mixtures(ledger, hunks, suspects=(1 << len(hunks)) - 1)
        proof = _isolate(mixtures, report, calibrate=True)
    except Stopped as stop:
        return BlameResult(status="stopped", reason=str(stop))
    if proof is None:
        return BlameResult(status="unchanged", reason="the task does no worse at head than at base")
    return BlameResult(status="found", answer=_answer(proof, mixtures))


def _narrow(proved: Answer, hunks: list[Mixture], ledger: Ledger[Mixture], report: Report) -> BlameResult:
    lines = [frozenset([line]) for line in sorted(proved.lines)]
    innocent = [hunk for hunk in hunks if not hunk <= proved.lines]
    mixtures = Mixtures(ledger, lines + innocent, suspects=(1 << len(lines)) - 1)
    try:
        proof = _isolate(mixtures, report, calibrate=False)
    except Stopped as stop:
        return BlameResult(status="found", answer=proved, reason=str(stop))
    if proof is None:
        return BlameResult(status="found", answer=proved, reason="no set of its lines could be proved")
    return BlameResult(status="found", answer=_answer(proof, mixtures))


def _answer(proof: Proof, mixtures: Mixtures) -> Answer:
    lines = mixtures.lines
    causes = (
        Cause(
            lines=lines(cause),
            alone=proof.count(alone),
            without={lines(part): proof.count(lesser) for part, lesser in without.items()},
            left_in_head=proof.left_in_head.get(cause),
        )
        for cause, alone, without in zip(proof.causes, proof.alone, proof.without, strict=True)
    )
    return Answer(
        lines=lines(proof.guilty),
        causes=tuple(causes),
        support=lines(proof.applied & ~proof.guilty),
        revert=lines(proof.revert),
        base_with=proof.count(proof.applied),
        head_without=proof.count(proof.reverted),
    )


class _BrokenMixture(Exception):
    def __init__(self, mask: int) -> None:
        self.mask = mask


def _isolate(mixtures: Mixtures, report: Report, *, calibrate: bool) -> Proof | None:
    """Weigh explanations, try what tells them apart, and prove the leader. None if nothing regressed."""
    graph = HunkDependencies(len(mixtures.changes))
    while True:
        try:
            return _search(mixtures, graph, report, calibrate)
        except _BrokenMixture as broken:
            # A new dependency changes the chains, so explanations are grown afresh. The trials so far still count.
            if not mixtures.starts(broken.mask):
                graph.learn(broken.mask, mixtures.starts)


def _search(mixtures: Mixtures, graph: HunkDependencies, report: Report, calibrate: bool) -> Proof | None:
    explanations = Explanations(graph, mixtures.suspects)
    proofs: dict[tuple[int, ...], Proof] = {}
    while True:
        criterion = mixtures.ledger.criterion
        if calibrate:
            mixtures.calibrate()
        if mixtures.ledger.criterion != criterion:
            proofs.clear()
        hypotheses = [Hypothesis(e.prior, mixtures.affected_by(e.causes), e.helps) for e in explanations.all]
        belief = Belief(hypotheses, mixtures.total())
        chances = [0.0 if e.helps else p for e, p in zip(explanations.all, belief.probabilities, strict=True)]
        chance, no_regression = max(chances), 1 - sum(chances)
        index = chances.index(chance)
        leader = explanations.all[index]
        if chance >= SPLIT_AT and not leader.complete:
            explanations.split(index)
            continue
        report(max(chance, no_regression), chance >= PROVE_AT)
        if no_regression >= UNCHANGED_AT:
            return None
        if chance >= PROVE_AT:
            if leader.causes not in proofs:
                proofs[leader.causes] = Proof(leader.causes, graph)
            proof = proofs[leader.causes]
            if proof.next_round():
                _prove(proof, mixtures, belief.fits[index])
                continue
            if chance >= ANSWER_AT:
                return _fewest_causes(proof, mixtures, graph, partial(report, chance, True), belief.fits[index])
        chains = (explanations.chains[chain] for chain in leader.chains)
        options = [option for chain in chains for option in _options(chain, explanations.all, belief)]
        _draw(mixtures, belief.batch(options, (0, graph.everything), mixtures.ledger.width))


def _fewest_causes(
    proof: Proof, mixtures: Mixtures, graph: HunkDependencies, report: Callable[[], None], rates: Fit
) -> Proof:
    """Drop causes that need not be reverted: half a rename breaks base too, but is harmless at head."""
    # Such crashes make the task look more reliably broken than it is, and bold bets would refute the true cause.
    rates = rates._replace(before=min(rates.before, 1 - CAUTIOUS_RATE), after=max(rates.after, CAUTIOUS_RATE))
    count = len(proof.causes)
    for size in sorted(size for size in {1, 2, count - 1} if 0 < size < count):
        for causes in combinations(proof.causes, size):
            rival = Proof(causes, graph)
            while rival.next_round() and not rival.refuted:
                report()
                _prove(rival, mixtures, rates)
            if not rival.refuted:
                return _fewest_causes(rival, mixtures, graph, report, rates)
            if size == count - 1:
                (spared,) = set(proof.causes) - set(causes)
                proof.left_in_head[spared] = rival.count(rival.reverted)
    return proof


def _prove(proof: Proof, mixtures: Mixtures, rates: Fit) -> None:
    versions = proof.next_round()
    results = _draw(mixtures, versions * max(1, mixtures.ledger.width // len(versions)))
    for first in range(0, len(results), len(versions)):
        proof.record(dict(zip(versions, results[first:], strict=False)), rates.before, rates.after)


def _draw(mixtures: Mixtures, masks: list[int]) -> list[bool]:
    results = mixtures.draw(masks)
    if None in results:
        raise _BrokenMixture(masks[results.index(None)])
    return [bool(high) for high in results]


def _options(chain: list[int], explanations: list[Explanation], belief: Belief) -> list[Option[int]]:
    never = len(chain)
    joins_at = {
        change: step
        for step, (before, after) in enumerate(pairwise([0, *chain]))
        for change in members(after & ~before)
    }
    chances, rate_shifts, noise_shifts = ([0.0] * (never + 1) for _ in range(3))
    for index, explanation in enumerate(explanations):
        step = min(max(joins_at.get(change, never) for change in members(cause)) for cause in explanation.causes)
        chances[step] += belief.probabilities[index]
        rate_shifts[step] += belief.rate_shifts[index]
        noise_shifts[step] += belief.noise_shifts[index]
    sums = zip(chain, accumulate(chances), accumulate(rate_shifts), accumulate(noise_shifts), strict=False)
    return [Option(belief.information(rate, noise), chance, version) for version, chance, rate, noise in sums]
