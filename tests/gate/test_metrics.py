import itertools
import random

import pytest

from agenteval.core.results.reports import TaskLabels
from agenteval.stats.metrics.exact import corrected_level, sign_flip_p
from agenteval.stats.metrics.interface import MetricQuestion, PairedTask, TrialPair
from agenteval.stats.metrics.judge import judge_metrics
from benchmarks.metric_gate import banking, classified, replayed, robust03, row, simulated, swapped, valued
from tests.harness import shared


def sheet(*groups):
    """Each group is a count, the expected class, base's answer and head's."""
    answers = [answer for count, *answer in groups for _ in range(count)]
    return [
        row(str(n), TrialPair(classified(expected, base), classified(expected, head)))
        for n, (expected, base, head) in enumerate(answers)
    ]


def written(*values):
    return [
        PairedTask(TaskLabels(id=str(n), hash=""), [TrialPair(valued(base), valued(head))])
        for n, (base, head) in enumerate(values)
    ]


def judged(tasks, **settings):
    pairs = {task.labels.id: task.pairs[0] for task in tasks}
    settings.setdefault("new_pairs", lambda wanted: [pairs[task] for task, _ in wanted])
    return judge_metrics(MetricQuestion(tasks=tasks, **settings))


def with_status(decision, status):
    return {change.name for change in decision.changes if change.status == status}


FRAUD = sheet((12, "fraud", "fraud", "billing"), (3, "fraud", "fraud", "fraud"), (15, "billing", "billing", "billing"))


@pytest.mark.parametrize("falls", [[1, 1, 1, -1, 1], [10, -3, 7, 1, 4, -2, 9]])
def test_the_p_value_is_the_share_of_all_ways_to_swap(falls):
    totals = [sum(signed) for signed in itertools.product(*((fall, -fall) for fall in falls))]
    assert sign_flip_p(falls) == pytest.approx(sum(total >= sum(falls) for total in totals) / len(totals))


def test_tests_that_could_never_block_take_no_share():
    assert corrected_level(0.025, [20, 20, *[3] * 100]) == 0.0125


def test_a_class_that_collapses_blocks_and_says_what_it_is_taken_for():
    recall = next(change for change in judged(FRAUD).changes if change.name == "recall[fraud]")
    assert (recall.status, recall.base, recall.head, recall.tasks) == ("regressed", 1, 0.2, 15)
    assert recall.taken_for == {"billing": 12} and recall.interval[0] < recall.delta == -0.8 < recall.interval[1] < 0


@pytest.mark.parametrize(("misfires", "blocks"), [(1, False), (12, True)])
def test_beside_a_lost_class_its_precision_blocks_only_on_wrong_answers_of_its_own(misfires, blocks):
    lost = [(9, "refund", "refund", "billing"), (3, "refund", "refund", "refund")]
    tasks = sheet(*lost, (misfires, "billing", "billing", "refund"), (30, "billing", "billing", "billing"))
    regressed = with_status(judged(tasks), "regressed")
    assert "recall[refund]" in regressed and ("precision[refund]" in regressed) == blocks


def test_a_few_rows_that_trade_places_cost_no_trials():
    tasks = sheet((3, "a", "a", "b"), (3, "b", "a", "b"), (9, "a", "a", "a"))
    assert not with_status(judged(tasks, new_pairs=lambda _: pytest.fail("ran trials")), "regressed")


OTHERS = [(6, "billing", "tech", "billing"), (9, "billing", "billing", "billing"), (11, "tech", "tech", "tech")]
LOST, KEPT = ("fraud", "fraud", "tech"), ("fraud", "fraud", "fraud")
LIMIT = {"recall[fraud]": 0.1}


@pytest.mark.parametrize("settings", [{}, {"base_is_stored": True}, {"new_pairs": None}])
@pytest.mark.parametrize(
    ("groups", "max_drop", "blocks"),
    [
        ([(4, *LOST)], {}, True),
        ([(4, *LOST), (2, "fraud", "tech", "tech"), (5, "refund", "tech", "refund")], {}, True),
        ([(3, *LOST)], {}, False),
        ([(4, *LOST), (1, *KEPT)], {}, False),
        ([(4, *LOST), (4, "refund", "tech", "refund")], {}, False),
        ([(4, *LOST)], {"recall[fraud]": 1}, False),
        ([(2, *LOST), (2, *KEPT)], LIMIT, True),
        ([(1, *LOST), (9, *KEPT)], LIMIT, False),
    ],
)
def test_a_fix_elsewhere_hides_neither_a_lost_class_nor_a_drop_past_a_limit(groups, max_drop, blocks, settings):
    decision = judged(sheet(*groups, *OTHERS), max_drop=max_drop, **settings)
    assert with_status(decision, "regressed") == ({"recall[fraud]"} if blocks else set())


def test_a_limit_holds_on_one_row_and_where_some_rows_rose():
    assert with_status(judged(sheet((1, *LOST), *OTHERS), max_drop=LIMIT), "regressed") == {"recall[fraud]"}
    mixed = sheet((6, *LOST), (3, "fraud", "tech", "fraud"), (16, *KEPT))
    assert with_status(judged(mixed, max_drop=LIMIT), "regressed") == {"recall[fraud]"}
    # One stored trial of each row cannot tell this from base's luck, but that does not clear it.
    assert judged(mixed, max_drop=LIMIT, base_is_stored=True).undecided == ["recall[fraud]"]


@pytest.mark.parametrize("max_drop", [{}, LIMIT])
@pytest.mark.parametrize("stored", [False, True])
def test_a_lost_class_that_does_not_repeat_or_is_accepted_does_not_block(max_drop, stored):
    tasks, settings = sheet((4, *LOST), *OTHERS), {"max_drop": max_drop, "base_is_stored": stored}
    well = TrialPair(classified("fraud", "fraud"), classified("fraud", "fraud"))
    noise = judged(tasks, new_pairs=lambda wanted: [well] * len(wanted), **settings)
    accepted = judged(tasks, accepted_metrics=frozenset(LIMIT), **settings)
    for decision in (noise, accepted):
        assert not with_status(decision, "regressed") and not decision.undecided


def test_slices_of_hand_written_tasks_cost_no_trials_and_are_left_out_where_biased():
    def task(name, tag):
        return PairedTask(TaskLabels(id=name, hash="", tags=[tag]), FRAUD[0].pairs)

    tasks = [task(str(n), "whole") for n in range(10)] + [task("failed", "part")]
    unpaired = [TaskLabels(id="passed", hash="", tags=["part"])]
    decision = judged(tasks, unpaired=unpaired, new_pairs=lambda _: pytest.fail("ran trials"))
    slices = {change.name: change.status for change in decision.changes if change.name.startswith("pass_rate")}
    assert slices == {"pass_rate[tag:whole]": "lower"}


@pytest.mark.parametrize(
    "settings",
    [{"accepted_metrics": frozenset({"recall[fraud]"})}, {"accepted_tasks": frozenset(map(str, range(12)))}],
)
def test_an_accepted_drop_blocks_through_no_other_metric(settings):
    assert len(with_status(judged(FRAUD), "regressed")) > 1
    decision = judged(FRAUD, **settings)
    assert not with_status(decision, "regressed") and "recall[fraud]" in with_status(decision, "accepted")


def test_accepting_one_value_leaves_another_that_fell_alike():
    tasks = written(*[({"a": 0.9, "b": 0.9}, {"a": 0.3, "b": 0.3})] * 4)
    assert with_status(judged(tasks, accepted_metrics=frozenset("a")), "regressed") == {"b"}


@pytest.mark.parametrize(
    ("head", "max_drop", "blocks"), [(0.87, {}, False), (0.87, {"a": 0.01}, True), (0.7, {"a": 0.3}, False)]
)
def test_a_drop_must_exceed_what_is_allowed(head, max_drop, blocks):
    decision = judged(written(*[({"a": 0.9}, {"a": head})] * 4), max_drop=max_drop)
    assert bool(with_status(decision, "regressed")) == blocks


@pytest.mark.parametrize("heads", [[{}] * 4, [{"a": True}] * 4, [{}, {}, {"a": 0.9}, {"a": 0.9}]])
def test_a_value_that_head_no_longer_gives_is_missing(heads):
    assert list(judged(written(*(({"a": 0.9}, head) for head in heads))).missing) == ["a"]


def test_a_fall_that_cannot_be_tried_again_is_undecided():
    decision = judged(written(*[({"a": 0.9}, {"a": 0.3})] * 4), new_pairs=lambda wanted: [None] * len(wanted))
    assert decision.undecided == ["a"]


@pytest.mark.parametrize("tasks", [3, 20])
@pytest.mark.parametrize("stored", [False, True])
def test_a_real_fall_blocks_and_noise_or_a_burst_does_not(tasks, stored):
    def blocked(runs, *means, **more):
        return sum(simulated(seed, tasks, *means, stored=stored, **more)[0] for seed in range(runs))

    assert blocked(10, 0.96, 0.29) == blocked(10, 0.96, 0.29, burst=range(tasks, tasks + 30)) == 10
    assert blocked(200, 0.7, 0.7, noise=0.2) <= 5
    assert blocked(40, 0.7, 0.7, burst=range(30)) <= 3
    assert blocked(40, 0.7, 0.7, burst=range(tasks, tasks + 30)) <= 2


def test_equal_agents_that_trade_rows_seldom_block():
    rng = random.Random(0)
    tasks = sheet(*((1, name, name, rng.choice("abcd")) for name in "abcd" * 20))
    assert replayed(tasks)
    assert sum(bool(replayed(swapped(tasks, seed))) for seed in range(80)) <= 2


def test_recorded_answers():
    folder = shared("data/recorded")
    blocked = replayed(banking(folder, "gold_a", "llama_zeroshot", "llama_fewshot"))
    assert "recall[card_payment_wrong_exchange_rate]" in {change.name for change in blocked}
    assert not replayed(banking(folder, "gold_b", "llama_b", "qwen_b"))
    best, *_, worst = robust03(folder).values()
    assert "ndcg@10" in {one.name for one in replayed([row(n, TrialPair(best[n], worst[n])) for n in best])}
