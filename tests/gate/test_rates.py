"""Error rates, by seeded simulation. Bounds on power leave room for the simulation's own noise."""

import random
from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import pytest

from agenteval.stats.gate import Decision, Sample
from benchmarks.scenarios import Change, Suite, beta, flat, suite_falls, tasks_fall, unchanged
from benchmarks.simulated_agents import SimulatedAgents
from benchmarks.verdict import blocks
from tests.gate.scripted import Scripted, ids

MIXED = beta(0.4, 0.3, 30)


def diffs(count: int, suite: Suite, change: Change, **setup: Any) -> Iterator[tuple[SimulatedAgents, Decision]]:
    rng = random.Random(0)
    for _ in range(count):
        base, head = change(suite(rng), rng)
        agents = SimulatedAgents(base=base, head=head, rng=rng, **setup)
        yield agents, agents.decide()


def blocked(count: int, suite: Suite, change: Change, **setup: Any) -> float:
    return fmean(blocks(decision) for _, decision in diffs(count, suite, change, **setup))


@pytest.mark.parametrize(
    ("suite", "setup"),
    [
        pytest.param(MIXED, {}, id="mixed"),
        pytest.param(flat(0.5, 1), {}, id="one task"),
        pytest.param(flat(0.5, 12), {}, id="coin flips"),
        pytest.param(flat(0.5, 12), {"untouched": 0.6}, id="coupled"),
        pytest.param(flat(0.7, 12), {"cached": 4}, id="cached"),
        pytest.param(flat(0.5, 6), {"cached": 8, "past_rates": [1.0] * 6}, id="stale cache"),
        pytest.param(flat(0.5, 12), {"earlier": 20, "past_rates": [1.0] * 12}, id="false history of passes"),
        pytest.param(flat(0.5, 12), {"earlier": 20, "past_rates": [0.0] * 12}, id="false history of failures"),
        pytest.param(flat(0.6, 6), {"cached": 4, "base_is_gone": True}, id="stored only"),
        pytest.param(flat(0.7, 6), {"spread": 0.2}, id="judged"),
    ],
)
def test_an_unchanged_agent_is_blocked_at_most_alpha_of_the_time(suite: Suite, setup: dict[str, Any]) -> None:
    assert blocked(250, suite, unchanged, **setup) <= 0.05


@pytest.mark.parametrize("setup", [{}, {"cached": 4}, {"cached": 4, "base_is_gone": True}])
@pytest.mark.parametrize("tasks", [1, 10])
def test_a_burst_of_bad_answers_does_not_block(tasks: int, setup: dict[str, Any]) -> None:
    bursts = [range(start, start + length) for start in (0, 1, 10, 15) for length in (10, 21, 30)]
    assert not any(blocked(1, flat(1, tasks), unchanged, burst=burst, **setup) for burst in bursts)


@pytest.mark.parametrize("tasks", [1, 10, 40])
def test_no_outage_is_long_enough_to_block_against_stored_scores(tasks: int) -> None:
    bursts = [range(start, start + length) for start in (0, 5) for length in (31, 45, 60, 90, 120, 200, 10_000)]
    assert not any(blocked(1, flat(1, tasks), unchanged, burst=one, cached=4, base_is_gone=True) for one in bursts)


def more_retries(diffs: int, base: float, head: float) -> float:
    """How often head is confirmed to need more retries, given each side's chance of needing one."""
    rng, rates = random.Random(0), {"base": base, "head": head}
    sampler = Scripted(lambda key: Sample(1.0, True, retried=rng.random() < rates[key.side]))
    return fmean(sampler.decide(ids(10)).more_retries is not None for _ in range(diffs))


def test_retries_are_compared_between_the_sides() -> None:
    assert more_retries(200, 0, 0.3) >= 0.95
    assert more_retries(200, 0.3, 0.3) <= 0.01


@pytest.mark.parametrize("cached", [0, 4])
def test_a_burst_during_confirmation_does_not_hide_a_break(cached: int) -> None:
    [(calm, _)] = diffs(1, flat(1, 10), tasks_fall(1, 1, 0), cached=cached)
    start = calm.new_trials - sum(key.series == "confirm" for key in calm.asked)
    assert blocked(1, flat(1, 10), tasks_fall(1, 1, 0), cached=cached, burst=range(start, start + 30))


@pytest.mark.parametrize(
    ("change", "setup", "least"),
    [
        pytest.param(tasks_fall(1, 1, 0), {}, 1.0, id="one breaks"),
        pytest.param(tasks_fall(1, 0.9, 0), {"cached": 1}, 0.95, id="90% to 0"),
        pytest.param(tasks_fall(3, 1, 0.5), {"cached": 4}, 0.9, id="three to 50%"),
        pytest.param(suite_falls(20), {}, 0.85, id="20 points"),
    ],
)
def test_a_real_drop_is_blocked(change: Change, setup: dict[str, Any], least: float) -> None:
    assert blocked(60, MIXED, change, **setup) >= least


def test_a_judged_suite_that_falls_as_a_whole_is_blocked_in_few_runs() -> None:
    results = list(diffs(30, flat(0.8, 30), suite_falls(30), spread=0.2))
    assert all(blocks(decision) for _, decision in results)
    assert fmean(agents.new_trials for agents, _ in results) / 30 < 7


def test_a_judges_noise_costs_few_runs_and_a_fall_in_it_is_still_seen() -> None:
    assert fmean(agents.new_trials for agents, _ in diffs(60, flat(0.8, 20), unchanged, spread=0.2)) / 20 < 6.5
    assert blocked(60, flat(0.8, 20), tasks_fall(1, 0.9, 0.6), spread=0.2) >= 0.45
    assert blocked(40, flat(0.8, 20), suite_falls(10), spread=0.2) >= 0.6


def test_the_order_in_which_trials_end_does_not_decide_which_judged_tasks_wait() -> None:
    for agents, decision in diffs(10, flat(0.8, 20), suite_falls(20), spread=0.2, width=3):
        paid = agents.new_trials
        assert (agents.decide(), agents.new_trials) == (decision, paid)


def test_the_interval_covers_the_true_change_and_the_means_are_unbiased() -> None:
    covered, errors = [], []
    for agents, decision in diffs(200, MIXED, suite_falls(4)):
        assert decision.interval and decision.base_score is not None and decision.head_score is not None
        covered.append(decision.interval[0] <= agents.true_delta <= decision.interval[1])
        errors.append(decision.head_score - decision.base_score - agents.true_delta)
    assert fmean(covered) >= 0.93
    assert abs(fmean(errors)) < 0.015


def test_the_detectable_drop_is_usually_seen_and_a_third_of_it_is_not() -> None:
    claimed = 100 * fmean(decision.detectable_drop or 0 for _, decision in diffs(30, MIXED, unchanged))
    assert blocked(60, MIXED, suite_falls(claimed)) >= 0.75
    assert blocked(60, MIXED, suite_falls(claimed / 3)) <= 0.5


def test_a_repeated_diff_asks_for_the_same_trials_and_none_twice() -> None:
    for agents, decision in diffs(10, MIXED, suite_falls(15), cached=2, width=3):
        first, agents.asked, paid = agents.asked, [], agents.new_trials
        assert agents.decide() == decision  # now with no trial to wait for, so they end in another order
        assert (Counter(agents.asked), agents.new_trials) == (Counter(set(first)), paid)


def test_history_saves_trials_and_a_quick_diff_saves_more() -> None:
    def cost(earlier: int, quick: bool) -> float:
        rng = random.Random(0)
        suites = (beta(0.3, 0.35, 120)(rng) for _ in range(20))
        agents = [SimulatedAgents(base=rates, head=rates, rng=rng, earlier=earlier) for rates in suites]
        assert fmean(blocks(one.decide(quick=quick)) for one in agents) <= 0.05
        return fmean(one.new_trials for one in agents) / 120

    assert cost(4, quick=True) < 1.8 < cost(4, quick=False) < 3 < cost(0, quick=False) < 4.5


@pytest.mark.parametrize("tasks", [1, 2, 3])
def test_a_burst_does_not_hide_a_break_in_a_tiny_suite(tasks: int) -> None:
    bursts = [range(start, start + length) for start in range(8) for length in (10, 20, 30)]
    assert [burst for burst in bursts if not blocked(1, flat(1, tasks), tasks_fall(1, 1, 0), burst=burst)] == []
