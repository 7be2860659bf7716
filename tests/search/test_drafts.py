"""The proof of a proposed task, on scripted and on simulated trials."""

import random

import pytest

from agenteval.stats.search.batching import VERSIONS_AT_ONCE
from agenteval.stats.search.drafts import LineProof, prove_drafts, prove_further_lines, trials_per_draft
from agenteval.stats.search.trials import DoesNotStart, NotEvaluated, Scored
from benchmarks import drafts as benchmark


def runner(outcome, batches=None):
    def run(batch):
        if batches is not None:
            batches.append(list(batch))
        outcomes = map(outcome, batch)
        return [Scored(float(one), one) if isinstance(one, bool) else one for one in outcomes]

    return run


def needs(*lines):
    return lambda trial: not trial.without.intersection(lines)


def test_a_good_task_is_kept_on_trials_other_than_those_that_screened_it():
    (result,) = prove_drafts({"a": [3]}, runner(needs(3))).values()
    assert result.guards == {3: LineProof((8, 8), (0, 8), (3, 3))}
    assert result.rejection is None
    assert result.trials == trials_per_draft().typical == 2 + 8 + 8 + 3


@pytest.mark.parametrize(
    ("outcome", "reason", "trials"),
    [
        (lambda trial: True, "passes-without", 2),
        (lambda trial: False, "fails-with", 3),
        (lambda trial: trial.position == 1, "fails-with", 10),
        (lambda trial: trial.position > 0, "passes-without", 10),
        (lambda trial: trial.position in (1, 2), "flaky", 10),
        (lambda trial: not trial.without and not trial.paraphrased, "fails-on-paraphrase", 21),
        (lambda trial: DoesNotStart() if trial.without else True, "does-not-start", 1),
        (lambda trial: NotEvaluated("spent") if trial.paraphrased else not trial.without, "stopped", 21),
    ],
)
def test_a_useless_task_is_rejected_with_the_reason(outcome, reason, trials):
    (result,) = prove_drafts({"a": [3]}, runner(outcome)).values()
    assert (result.guards, result.rejection.reason, result.trials) == ({}, reason, trials)
    assert result.rejection.detail == ("spent" if reason == "stopped" else "")


def test_a_task_is_kept_for_those_of_its_lines_that_it_needs():
    (result,) = prove_drafts({"a": [1, 2, 3]}, runner(needs(2, 3))).values()
    assert list(result.guards) == [2, 3]
    assert result.rejected[1].reason == "passes-without"
    assert result.trials == 2 + trials_per_draft(2).typical


def test_a_task_that_breaks_on_the_paraphrase_of_any_of_its_lines_is_not_kept():
    run = runner(lambda trial: not trial.without and 2 not in trial.paraphrased)
    (result,) = prove_drafts({"a": [1, 2]}, run).values()
    assert (result.guards, result.rejection.reason) == ({}, "fails-on-paraphrase")


def test_further_lines_take_new_trials_and_none_with_the_whole_prompt():
    first, later = [], []
    kept = prove_drafts({"a": [1]}, runner(needs(1, 3), first))
    prove_further_lines(kept, {"a": [1, 2, 3]}, runner(needs(1, 3), later))
    assert (list(kept["a"].guards), list(kept["a"].rejected)) == ([1, 3], [2])
    assert all(trial.without or trial.paraphrased for batch in later for trial in batch)
    assert [trial.position for batch in first + later for trial in batch] == list(range(21 + 2 + 12))


def test_noisy_proofs_repeat_their_requests_and_stay_within_their_bounds():
    def outcome(trial):
        return random.Random(f"{trial.task} {trial.position}").random() < (0.27 if trial.without else 0.73)

    candidates = {str(number): [number % 9, 9] for number in range(100)}
    first, again = [], []
    results = prove_drafts(candidates, runner(outcome, first))
    assert prove_drafts(candidates, runner(outcome, again)) == results
    assert first == again
    assert trials_per_draft(2).typical < max(one.trials for one in results.values()) <= trials_per_draft(2).most
    for batch in first:
        versions = {(trial.without, trial.paraphrased) for trial in batch if trial.without or trial.paraphrased}
        assert len(versions) <= VERSIONS_AT_ONCE


def test_of_a_mix_of_proposals_the_good_ones_are_kept_and_hardly_any_other():
    counts = benchmark.simulate({benchmark.GOOD: 1} | dict.fromkeys(benchmark.USELESS, 1), proposals=2000)
    assert counts["good kept"] >= 0.9 * counts["good"] > 400
    assert counts["bad kept"] <= 0.01 * counts["good kept"]


@pytest.mark.parametrize("kind", benchmark.BORDERLINE, ids=lambda kind: kind.name)
def test_a_borderline_proposal_is_kept_within_the_error_rate(kind):
    counts = benchmark.simulate({kind: 1}, proposals=1000)
    assert counts["bad"] == 1000
    assert counts["bad kept"] <= 10


def test_the_gate_and_coverage_see_what_a_good_task_guards():
    assert sum(benchmark.gate_blocks(benchmark.GOOD, seed) for seed in range(20)) >= 16
    assert sum(benchmark.coverage_agrees(benchmark.GOOD, seed) for seed in range(20)) >= 18
