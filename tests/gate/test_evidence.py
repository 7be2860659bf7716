from dataclasses import replace

import pytest

from agenteval.stats.gate import Sample, SampleKey, findings_of
from benchmarks.verdict import blocks
from tests.gate.scripted import ERROR, FAIL, PASS, Scripted, fixed, ids, statuses


@pytest.mark.parametrize("tasks", [1, 3, 60, 2000])
def test_one_broken_task_is_confirmed_without_a_suite_alarm(tasks: int) -> None:
    decision = Scripted(fixed(t0=(PASS, FAIL))).decide(ids(tasks))
    assert statuses(decision) == {"t0": "regressed"}
    assert not decision.suite_regressed


def test_gains_do_not_hide_a_broken_task() -> None:
    script = fixed(**dict.fromkeys(ids(20), (FAIL, PASS)) | {"t0": (PASS, FAIL)})
    assert statuses(Scripted(script).decide(ids(20))) == dict.fromkeys(ids(20), "higher") | {"t0": "regressed"}


def test_gains_are_confirmed_on_request() -> None:
    assert statuses(Scripted(fixed(t0=(FAIL, PASS))).decide(ids(5), confirm_gains=True)) == {"t0": "improved"}


@pytest.mark.parametrize(("score", "expected"), [(0.84, {"t0": "regressed"}), (0.85, {})])
def test_a_partial_score_must_fall_by_more_than_min_delta(score: float, expected: dict[str, str]) -> None:
    assert statuses(Scripted(fixed(t0=(Sample(0.9, True), Sample(score, True)))).decide(ids(60))) == expected


def test_once_the_diff_blocks_only_a_few_tasks_are_confirmed() -> None:
    sampler = Scripted(fixed(**dict.fromkeys(ids(500), (PASS, FAIL))), dict.fromkeys(ids(1000), [PASS] * 4))
    decision = sampler.decide(ids(1000))
    assert statuses(decision) == dict.fromkeys(ids(500), "lower") | dict.fromkeys(ids(3), "regressed")
    assert decision.unconfirmed == ids(500)[3:]
    assert len(sampler.keys) < 2600


GOOD, POOR = Sample(0.9, True), Sample(0.5, True)


def test_where_most_scores_fell_the_suite_is_tested_first_and_a_break_is_still_named() -> None:
    all_fell = dict.fromkeys(ids(30), (GOOD, POOR))
    sampler = Scripted(fixed(**all_fell))
    decision = sampler.decide(ids(30))
    assert decision.suite_regressed and list(statuses(decision).values()).count("regressed") == 3
    assert not any(key.series == "look" for key in sampler.keys)
    assert statuses(Scripted(fixed(**all_fell | {"t29": (GOOD, FAIL)})).decide(ids(30)))["t29"] == "regressed"


def test_where_the_early_test_of_the_suite_finds_nothing_a_task_is_still_confirmed() -> None:
    sampler = Scripted(lambda key: POOR if key.side == "head" and (key.task_id == "t29" or not key.series) else GOOD)
    decision = sampler.decide(ids(30))
    assert next(key.series for key in sampler.keys if key.series) == "suite"
    assert statuses(decision)["t29"] == "regressed" and not decision.suite_regressed


@pytest.mark.parametrize(("settings", "status"), [({}, "lower"), ({"blame": True}, "regressed")])
def test_once_the_diff_blocks_a_slow_confirmation_is_given_up(settings: dict, status: str) -> None:
    def script(key: SampleKey) -> Sample:
        if key.side == "base":
            return GOOD
        return GOOD if key.series == "confirm" and key.index % 3 == 0 else POOR

    decision = Scripted(script).decide(ids(30), **settings)
    assert blocks(decision) and statuses(decision)["t0"] == status
    assert ("t0" in decision.unconfirmed) == (status == "lower")


def test_all_are_confirmed_on_request() -> None:
    decision = Scripted(fixed(**dict.fromkeys(ids(20), (PASS, FAIL)))).decide(ids(30), confirm_all=True)
    assert statuses(decision) == dict.fromkeys(ids(20), "regressed") and not decision.unconfirmed


def test_base_does_not_run_where_head_lives_up_to_its_history() -> None:
    sampler = Scripted(fixed(), dict.fromkeys(ids(50), [PASS] * 4))
    decision = sampler.decide(ids(50))
    assert [key.side for key in sampler.keys] == ["head"] * 100  # one pass could hide a fall to 50%
    assert (decision.base_score, decision.history_score, decision.head_score) == (None, 1, 1)


def test_the_suites_history_score_takes_bases_own_trials_over_stale_history() -> None:
    decision = Scripted(fixed(t0=(PASS, FAIL)), {"t0": [FAIL] * 8, "t1": [PASS] * 4}).decide(ids(2))
    assert statuses(decision) == {"t0": "regressed"}
    assert (decision.history_score, decision.head_score) == (1, 0.5)


def test_a_quick_diff_trusts_one_pass() -> None:
    sampler = Scripted(fixed(), dict.fromkeys(ids(5), [PASS] * 4))
    sampler.decide(ids(5), quick=True)
    assert sampler.keys == [SampleKey(name, "head", 0) for name in ids(5)]


def test_a_history_of_passes_is_no_evidence() -> None:
    sampler = Scripted(lambda key: FAIL, dict.fromkeys(ids(50), [PASS] * 20))
    assert not blocks(sampler.decide(ids(50)), strict=True)


@pytest.mark.parametrize("cached", [0, 4])
def test_a_quick_diff_skips_only_tasks_on_which_base_scores_nothing(cached: int) -> None:
    history = {"t0": [FAIL] * 4, "t1": [FAIL], "t2": [FAIL, FAIL, FAIL, PASS], "t3": [Sample(0.6, False)] * 4}
    sampler = Scripted(lambda key: FAIL, history, cached=cached)
    decision = sampler.decide(ids(4), quick=True, may_skip=True)
    assert [name for name, task in decision.tasks.items() if task.status == "skipped"] == ["t0"]
    assert [key.side for key in sampler.keys if key.task_id == "t0"] == ([] if cached else ["base"])


def test_a_quick_diff_guards_a_task_that_was_fixed_since_its_history() -> None:
    sampler = Scripted(fixed(t0=(PASS, FAIL)), {"t0": [FAIL] * 4})
    assert statuses(sampler.decide(ids(4), quick=True, may_skip=True)) == {"t0": "regressed"}


@pytest.mark.parametrize(("only_forbids", "codes"), [(frozenset(), []), (frozenset({"t2"}), ["base-needed"])])
def test_only_a_task_that_needs_a_right_answer_rules_out_an_outage(only_forbids: frozenset, codes: list) -> None:
    sampler = Scripted(fixed(t0=(PASS, FAIL), t1=(PASS, FAIL)), stored=4)
    decision = sampler.decide(ids(3), pass_on_any_answer=only_forbids)
    assert blocks(decision) == (not codes)
    assert [one.code for one in findings_of(decision, strict=False) if one.effect == "incomplete"] == codes


def test_a_broad_drop_blocks_though_no_task_is_confirmed() -> None:
    def each_task_fails_in_two_rounds(key: SampleKey) -> Sample:
        return FAIL if key.side == "head" and key.index < {"": 1, "look": 1, "suite": 2}.get(key.series, 0) else PASS

    decision = Scripted(each_task_fails_in_two_rounds).decide(ids(30))
    assert decision.suite_regressed
    assert set(statuses(decision).values()) == {"flaky", "lower"}


@pytest.mark.parametrize("stored", [None, 4])
@pytest.mark.parametrize(("tasks", "trials"), [(30, 1), (10, 3), (1, 10)])
def test_one_round_in_which_only_head_fails_does_not_block(tasks: int, trials: int, stored: int | None) -> None:
    sampler = Scripted(
        lambda key: FAIL if key.side == "head" and not key.series and key.index < trials else PASS, stored=stored
    )
    assert not blocks(sampler.decide(ids(tasks), trials))


def test_one_round_of_confirmation_does_not_block_even_at_a_lax_alpha() -> None:
    sampler = Scripted(
        lambda key: (
            FAIL if key.side == "head" and key.index < {"": 99, "look": 99, "confirm": 3}.get(key.series, 0) else PASS
        )
    )
    assert not blocks(sampler.decide(ids(1), alpha=0.9))
    assert SampleKey("t0", "head", 1, "confirm") in sampler.keys


@pytest.mark.parametrize("method", ["evidence", "delta"])
@pytest.mark.parametrize("bad", [FAIL, Sample(0.3, False), Sample(0.5, True)])
@pytest.mark.parametrize("remembered", [0, 3])
def test_bad_cached_trials_do_not_excuse_head(method: str, bad: Sample, remembered: int) -> None:
    def script(key: SampleKey) -> Sample:
        if key.task_id != "t0":
            return PASS
        return bad if key.side == "head" else PASS if key.series else bad

    sampler = Scripted(script, {"t0": [bad] * remembered}, cached=remembered)
    assert statuses(sampler.decide(ids(50), method=method)) == {"t0": "regressed"}


@pytest.mark.parametrize("method", ["evidence", "delta"])
def test_the_same_agent_gets_no_new_chance(method: str) -> None:
    replayed = replace(FAIL, calls_digest="the same")
    sampler = Scripted(lambda key: replayed, {"t0": [replayed] * 3}, cached=3)
    assert not statuses(sampler.decide(ids(1), method=method, agent_changed=lambda: False))
    assert not any(key.series for key in sampler.keys)


def test_a_lucky_new_trial_of_base_does_not_block_under_delta() -> None:
    sampler = Scripted(lambda key: PASS if (key.side, key.series) == ("base", "look") else FAIL)
    assert not statuses(sampler.decide(ids(3), method="delta"))
    assert any(key.series == "confirm" for key in sampler.keys)


@pytest.mark.parametrize("stored", [None, 4])
def test_copies_confirm_nothing(stored: int | None) -> None:
    def script(key: SampleKey) -> Sample:
        sample = fixed(t0=(PASS, FAIL))(key)
        if key.side == "base":
            return sample
        first = (key.index, key.series) == (1, "")
        return replace(sample, calls_digest="called" if first else "", made_no_call=not first)

    decision = Scripted(script, stored=stored).decide(ids(5), trials=2)
    assert statuses(decision) == {"t0": "lower"}
    found = [(finding.code, finding.task) for finding in findings_of(decision, strict=False)]
    assert found == [("drop-not-repeatable", "t0"), ("repeats-are-copies", "t1")]


@pytest.mark.parametrize("calls_every", [4, 1000])
def test_giving_up_without_a_call_is_no_copy(calls_every: int) -> None:
    def script(key: SampleKey) -> Sample:
        if key.side == "base" or key.index % calls_every == calls_every - 1:
            return replace(PASS, calls_digest=str(key))
        return replace(FAIL, made_no_call=True)

    assert statuses(Scripted(script).decide(ids(1))) == {"t0": "regressed"}


@pytest.mark.parametrize("steps", ["", "the same calls"])
def test_an_unlucky_base_trial_does_not_hide_a_break(steps: str) -> None:
    def script(key: SampleKey) -> Sample:
        if key.task_id != "t0":
            return PASS
        if key.index == 0 and not key.series:
            return replace(FAIL, calls_digest=steps)
        return PASS if key.side == "base" else FAIL

    assert statuses(Scripted(script, {"t0": [replace(FAIL, calls_digest=steps)]}).decide(ids(100))) == {
        "t0": "regressed"
    }


def test_a_task_that_lost_every_pass_is_pursued_however_unlucky_base_was() -> None:
    def script(key: SampleKey) -> Sample:
        unlucky = (key.series, key.index) in [("", 0), ("confirm", 0), ("confirm", 1), ("confirm", 2)]
        return PASS if key.task_id != "t0" or (key.side == "base" and not unlucky) else FAIL

    assert statuses(Scripted(script).decide(ids(4))) == {"t0": "regressed"}


def test_history_from_before_a_large_gain_does_not_hide_a_break() -> None:
    script = fixed(**dict.fromkeys(ids(30), (FAIL, FAIL)) | {"t29": (PASS, FAIL)})
    assert statuses(Scripted(script, dict.fromkeys(ids(50), [FAIL] * 4)).decide(ids(50)))["t29"] == "regressed"


def test_a_long_history_of_failure_does_not_hide_a_break() -> None:
    history = {"t0": [FAIL] * 500}
    assert statuses(Scripted(fixed(t0=(PASS, FAIL)), history).decide(ids(100))) == {"t0": "regressed"}


def test_a_replayed_suite_takes_one_round_and_is_exactly_equal() -> None:
    sampler = Scripted(lambda key: replace(PASS, calls_digest=key.task_id))
    assert sampler.decide(ids(10)).interval == (0, 0)
    assert len(sampler.keys) == 20


def test_agreement_without_replay_is_not_certainty() -> None:
    assert Scripted(fixed()).decide(ids(1)).interval == (-1, 1)
    assert Scripted(fixed()).decide(ids(30)).interval == pytest.approx((-0.09, 0.09), abs=0.01)


def test_reruns_do_not_move_the_suite_means() -> None:
    sampler = Scripted(lambda key: FAIL if key == SampleKey("t0", "head", 0) else PASS)
    decision = sampler.decide(ids(10))
    assert statuses(decision) == {"t0": "flaky"}
    assert (decision.base_score, decision.head_score, decision.head_pass_rate) == (1, 0.9, 0.9)


def test_accepted_tasks_neither_block_nor_count_against_the_suite() -> None:
    decision = Scripted(fixed(**dict.fromkeys(ids(20), (PASS, FAIL)))).decide(ids(22), accepted=frozenset(ids(21)))
    assert statuses(decision) == dict.fromkeys(ids(20), "accepted")
    assert not decision.suite_regressed


def test_an_outage_stops_at_once_and_claims_nothing() -> None:
    sampler = Scripted(lambda key: PASS if key.side == "base" else ERROR)
    decision = sampler.decide(ids(10))
    assert statuses(decision) == dict.fromkeys(ids(10), "error")
    assert len(sampler.keys) == 20
    assert (decision.base_score, decision.interval, decision.detectable_drop) == (None, None, None)


def test_a_budget_spent_during_confirmation_is_an_error() -> None:
    sampler = Scripted(lambda key: ERROR if key.series else fixed(t0=(PASS, FAIL))(key))
    assert statuses(sampler.decide(ids(10), quick=True)) == {"t0": "error"}
    assert len(sampler.keys) < 30


def test_one_error_drops_its_whole_pair_and_does_not_save_a_broken_task() -> None:
    sampler = Scripted(
        lambda key: ERROR if key == SampleKey("t0", "head", 1, "confirm") else fixed(t0=(PASS, FAIL))(key)
    )
    task = sampler.decide(ids(3)).tasks["t0"]
    assert task.status == "regressed"
    assert (partner := SampleKey("t0", "base", 1, "confirm")) in sampler.keys and partner not in task.shown


@pytest.mark.parametrize("cached", [1, 4])
@pytest.mark.parametrize("drifted", [1, 3, 20])
def test_a_provider_that_got_worse_is_drift(drifted: int, cached: int) -> None:
    def script(key: SampleKey) -> Sample:
        if key.side == "base" and not key.series and key.index < cached:
            return PASS
        return FAIL if key.task_id in ids(drifted) else PASS

    decision = Scripted(script, dict.fromkeys(ids(30), [PASS] * cached), cached=cached).decide(ids(30))
    assert decision.drift and not (decision.suite_regressed or decision.suite_lower or statuses(decision))
    assert [task_id for task_id, task in decision.tasks.items() if task.drift] == ids(drifted)
    assert decision.base_score == decision.head_score


def test_drift_does_not_hide_a_broken_task() -> None:
    def script(key: SampleKey) -> Sample:
        if key == SampleKey(key.task_id, "base", 0):
            return PASS
        return fixed(**dict.fromkeys(ids(20), (FAIL, FAIL)), t25=(PASS, FAIL))(key)

    decision = Scripted(script, dict.fromkeys(ids(30), (PASS,)), cached=1).decide(ids(30), confirm_all=True)
    assert decision.drift and statuses(decision) == {"t25": "regressed"}


@pytest.mark.parametrize("head", [FAIL, Sample(0.6, True)])
@pytest.mark.parametrize(("stored", "status"), [(1, "lower"), (4, "regressed")])
def test_stored_trials_confirm_a_break_or_say_that_they_cannot(stored: int, status: str, head: Sample) -> None:
    sampler = Scripted(fixed(t0=(PASS, head)), stored=stored)
    decision = sampler.decide(ids(10))
    assert statuses(decision) == {"t0": status}
    assert [finding.task for finding in findings_of(decision, strict=False)] == (["t0"] if status == "lower" else [])
    assert all(key.index < stored and not key.series for key in sampler.keys if key.side == "base")


def test_a_task_with_nothing_stored_is_an_error() -> None:
    assert statuses(Scripted(fixed(), stored=0).decide(ids(1))) == {"t0": "error"}


def fails_after_first_trial_of_base(key: SampleKey) -> Sample:
    return PASS if key.task_id != "t0" or key == SampleKey("t0", "base", 0) else FAIL


@pytest.mark.parametrize(("only_forbid", "trials"), [([], 3), (ids(10)[1:], 30)])
def test_tasks_that_need_a_right_answer_end_the_wait_for_a_burst(only_forbid: list[str], trials: int) -> None:
    sampler = Scripted(fails_after_first_trial_of_base)
    sampler.decide(ids(10), pass_on_any_answer=frozenset(only_forbid))
    assert sum(key.series == "burst" for key in sampler.keys) == trials


def test_one_task_that_passes_on_bad_answers_does_not_end_the_wait_for_a_burst() -> None:
    def script(key: SampleKey) -> Sample:
        return FAIL if key.series == "burst" and key.task_id != "t1" else fails_after_first_trial_of_base(key)

    sampler = Scripted(script)
    sampler.decide(ids(10))
    assert sum(key.series == "burst" for key in sampler.keys) == 30


def test_the_suite_is_not_tested_where_too_few_tasks_pass_for_it_to_block() -> None:
    def script(key: SampleKey) -> Sample:
        return PASS if key.task_id == "t0" and key != SampleKey("t0", "head", 0) else FAIL

    sampler = Scripted(script)
    sampler.decide(ids(5))
    assert not any(key.series == "suite" for key in sampler.keys)


def test_large_gains_are_not_taken_for_noise_that_hides_a_small_fall() -> None:
    def script(key: SampleKey) -> Sample:
        was, now = (0.9, 0.75) if key.task_id == "t0" else (0.7, 0.9) if key.task_id < "t5" else (0.2, 0.9)
        return Sample((now if key.side == "head" else was) + (0.06 if key.series else 0), True)

    assert statuses(Scripted(script).decide(ids(20)))["t0"] == "regressed"
