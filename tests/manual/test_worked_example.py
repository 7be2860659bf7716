"""The numbers in the explanation of the verdict are those that the gate gives."""

from statistics import fmean

from agenteval.stats.gate import GateQuestion
from agenteval.stats.gate.claims import claim_of
from agenteval.stats.gate.confirm import BATCH_SIZES, LIKELIHOOD_RATIOS, Confirmation
from agenteval.stats.gate.evidence import SHARED_SERIES
from tests.gate.scripted import FAIL, PASS, Scripted, ids, statuses
from tests.harness.manual import read

PAGE = " ".join(read("explanation/verdict.md").split())
TASKS = ["refund", "gift_wrap", *ids(18)]
ALPHA = GateQuestion.alpha


def shop(broken):
    def trial(key):
        unlucky = (key.task_id, key.series, key.index) == ("gift_wrap", SHARED_SERIES, 0)
        return FAIL if key.side == "head" and (unlucky or key.task_id == broken) else PASS

    return Scripted(trial, earlier=dict.fromkeys(TASKS, [PASS] * 4))


def passed(sampler, keys, task, side):
    results = [sampler.script(key).passed for key in keys if (key.task_id, key.side) == (task, side)]
    return f"{sum(results)} of {len(results)}"


def test_the_broken_task_is_confirmed_with_the_trials_that_the_page_counts():
    sampler = shop(broken="refund")
    assert statuses(sampler.decide(TASKS)) == {"refund": "regressed", "gift_wrap": "flaky"}
    screening = [key for key in sampler.keys if key.series != "confirm"]
    for task in ("refund", "gift_wrap"):
        base, head = (passed(sampler, screening, task, side) for side in ("base", "head"))
        assert f"| `{task}` | {base} | {head} |" in PAGE
    base, head = (passed(sampler, sampler.keys, "refund", side) for side in ("base", "head"))
    assert f"with {base} passed on base and {head} on head" in PAGE
    confirming = [key for key in sampler.keys if key.series == "confirm"]
    assert passed(sampler, confirming, "gift_wrap", "head") == "3 of 3"
    assert f"It took {len(sampler.keys)} trials in all" in PAGE


def test_the_e_values_and_their_threshold():
    needed = round(1 / Confirmation(ALPHA / 2).next_share())
    for pairs in (BATCH_SIZES[0], sum(BATCH_SIZES[:2])):
        e_value = fmean(ratios[True, False] ** pairs for ratios in LIKELIHOOD_RATIOS)
        assert f"| {pairs} | {pairs} | 0 | {e_value:,.0f} | {needed} |" in PAGE
    assert f"more pairs, up to {sum(BATCH_SIZES)}." in PAGE


def test_the_fix_passes_and_says_what_it_could_have_missed():
    decision = shop(broken=None).decide(TASKS)
    assert not decision.confirms_a_drop
    assert f"of under {decision.detectable_drop:.2f}." in PAGE
    assert [claim_of([0] * tasks, 0.05, ALPHA) for tasks in (len(TASKS), 60)] == ["undecided", "no_worse"]
    assert f"{1 - 0.95 ** len(TASKS):.0%} of runs have a failure" in PAGE
