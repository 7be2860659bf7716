"""Blame's loop at one grain, hunks or lines: weigh explanations, try what tells them apart, prove the leader."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, combinations, pairwise

from agenteval.search.belief import Belief, Fit, Hypothesis, Option
from agenteval.search.causes import Explanation, Explanations, Proof
from agenteval.search.ledger import members
from agenteval.search.mixtures import HunkDependencies, Mixtures

SPLIT_AT = 0.5
PROVE_AT = 0.7
ANSWER_AT = 0.99
UNCHANGED_AT = 0.97
CAUTIOUS_RATE = 0.15

# Told the leading probability, and whether a proof is under way.
Report = Callable[[float, bool], None]


class _BrokenMixture(Exception):
    def __init__(self, mask: int) -> None:
        self.mask = mask


def isolate(mixtures: Mixtures, report: Report, *, calibrate: bool) -> Proof | None:
    """A finished proof, or None if nothing regressed. With `calibrate`, the criterion may still be refitted."""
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
