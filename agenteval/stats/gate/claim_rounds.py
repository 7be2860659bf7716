"""Finds the claim that a diff's trials support and, where one is required, runs more rounds to decide it.

`--require better` or `--require no-worse` exits 0 only if the claim is shown, 1 if head is shown to miss it or the
diff blocks anyway, and 4 if it is undecided. While more trials could decide it, they are doubled, up to eight times
the first. A fall of the suite that is shown to be within the margin does not block `no-worse`, though a task that is
confirmed worse does. A diff that blocks or is incomplete for any other reason is never `better` or `no_worse`.

Every round runs a new pair of every task, so no result decides which trials count. The claim is tested at most four
times. The shares of alpha for these looks add up to 1, so stopping at the first one that decides is valid.

Repeats cannot make up for too few tasks: even if none differs, `no_worse` needs about 60 at a margin of 0.05, and
about 150 at 0.02. That test is one-sided, so it can hold while the 95% interval reaches just past the margin. Base's
first trials may come from the cache, so use `--no-cache` after a change at the provider.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, pvariance, variance

from agenteval.core.results.metrics import Claim
from agenteval.stats.gate.claims import claim_of, mean_is_above, mean_is_below, tasks_needed
from agenteval.stats.gate.evidence import PAIR, Pair, TaskEvidence, together
from agenteval.stats.gate.figures import difference_interval, first_pairs
from agenteval.stats.gate.interface import ClaimDecision, ClaimRule, Decision, GateQuestion

CLAIM_SERIES = "claim"
# Each look, as (times the first trials that have run by then, share of alpha). The first has the most, because it is
# the only one that a diff without `--require` takes, and the only one that helps a deterministic agent.
FIRST_SHARE = 0.8
LATER_LOOKS = ((2, 0.04), (4, 0.06), (8, 0.1))

PairsByTask = Mapping[TaskEvidence, list[Pair]]


async def add_claim(decision: Decision, tasks: Sequence[TaskEvidence], question: GateQuestion) -> None:
    """Give the decision its claim, if both sides ran every task. Further rounds also go into its figures."""
    rule = question.claim
    pairs = {task: own for task in tasks if (own := first_pairs(task, question))}
    if decision.interval is None or not pairs:
        return
    if decision.interval == (0, 0):  # head replayed every call of base, so it is neither worse nor better
        decision.claim = ClaimDecision(claim="no_worse", missed=rule.require == "better")
        return

    claim, missed = _look(pairs, decision.interval, rule, FIRST_SHARE)
    first_counts = {task: len(own) for task, own in pairs.items()}
    for times, share in LATER_LOOKS if _may_run_more(decision, tasks, question) else ():
        if rule.is_met_by(claim) or missed or not _more_trials_could_decide(pairs, rule, first_counts):
            break
        wanted = {task: times * count - len(pairs[task]) for task, count in first_counts.items()}
        found = await together(task.run([PAIR] * count, CLAIM_SERIES) for task, count in wanted.items())
        for task, new in zip(wanted, found, strict=True):
            decision.tasks[task.task_id].shown = list(task.trials)
            pairs[task] += new
        if sum(map(len, found)) < sum(wanted.values()):
            break  # which pairs were lost may depend on the results, as when a budget ends
        later, missed = _look(pairs, _update_figures(decision, pairs), rule, share)
        if later != "undecided":
            claim = later

    changes = [_passes(own, "head") - _passes(own, "base") for own in pairs.values()]
    decision.claim = ClaimDecision(claim=claim, missed=missed, fixed=changes.count(1), broken=changes.count(-1))
    if not missed and (claim == "undecided" or not rule.is_met_by(claim)):
        alpha = rule.alpha_for_bound * FIRST_SHARE
        decision.claim.tasks_needed = tasks_needed(_differences(pairs), rule.bound, rule.margin, alpha)
    if rule.require == "no_worse" and claim == "no_worse" and decision.suite_regressed:
        # The suite fell, but by less than the user said that they allow.
        decision.suite_regressed = False
        decision.unconfirmed = []


def _may_run_more(decision: Decision, tasks: Sequence[TaskEvidence], question: GateQuestion) -> bool:
    """Whether a claim is required, base can be run, and the verdict still depends on the claim."""
    if question.claim.require is None or question.method == "delta" or any(task.stored is not None for task in tasks):
        return False
    settled = any(task.status in ("regressed", "error", "unscored") for task in decision.tasks.values())
    return not settled and not any(sheet.claim == "worse" for sheet in decision.sheets)


def _look(pairs: PairsByTask, interval: tuple[float, float], rule: ClaimRule, share: float) -> tuple[Claim, bool]:
    """The claim at one look, and whether head is shown to miss the required one."""
    differences = _differences(pairs)
    claim = claim_of(differences, rule.margin, rule.alpha * share)
    if claim == "better" and interval[0] <= 0:  # "better" is never shown beside an interval that includes zero
        claim = "no_worse" if mean_is_above(differences, -rule.margin, rule.alpha * share) else "undecided"
    missed = rule.require is not None and mean_is_below(differences, rule.bound, rule.alpha * share / 2)
    return claim, missed


def _more_trials_could_decide(pairs: PairsByTask, rule: ClaimRule, first_counts: Mapping[TaskEvidence, int]) -> bool:
    """Whether the last look might decide the claim. Repeats average out noise, but not what differs between tasks."""
    differences = _differences(pairs)
    mean, spread = fmean(differences), pvariance(differences)
    if all(len(own) > 1 for own in pairs.values()):
        noise = fmean(variance(map(_difference, own)) / len(own) for own in pairs.values())
    else:
        noise = spread  # one trial cannot tell, so all of it may be noise
    times, share = LATER_LOOKS[-1]
    done = sum(map(len, pairs.values())) / sum(first_counts.values())
    spread_at_last = max(0.0, spread - noise) + noise * done / times
    shrink = min(1.0, math.sqrt(spread_at_last / spread)) if spread else 1.0
    luck = math.sqrt(noise / len(differences))

    def at_last(shift: float) -> list[float]:
        return [max(-1.0, min(1.0, mean + shift + (one - mean) * shrink)) for one in differences]

    could_show = mean_is_above(at_last(luck), rule.bound, rule.alpha_for_bound * share)
    return could_show or mean_is_below(at_last(-luck), rule.bound, rule.alpha * share / 2)


def _update_figures(decision: Decision, pairs: PairsByTask) -> tuple[float, float]:
    """Base the means and the interval on these pairs, and return the interval."""
    sides = [([pair.base for pair in own], [pair.head for pair in own]) for own in pairs.values()]
    decision.base_score = fmean(fmean(trial.score for trial in base) for base, _ in sides)
    decision.head_score = fmean(fmean(trial.score for trial in head) for _, head in sides)
    decision.head_pass_rate = fmean(fmean(trial.passed for trial in head) for _, head in sides)
    decision.interval = difference_interval(sides)
    decision.suite_lower = decision.interval[1] < 0
    return decision.interval


def _difference(pair: Pair) -> float:
    return pair.head.score - pair.base.score


def _differences(pairs: PairsByTask) -> list[float]:
    return [fmean(map(_difference, own)) for own in pairs.values()]


def _passes(pairs: Sequence[Pair], side: str) -> bool:
    """Whether this side passed more often than not."""
    return 2 * sum((pair.head if side == "head" else pair.base).passed for pair in pairs) > len(pairs)
