import itertools
import random

import pytest

from agenteval.core.behaviour import Features, features_of
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import AnswerStep, MessageStep, ModelCallStep, ToolCallStep
from agenteval.stats.behaviour import exact, find_changes
from agenteval.stats.behaviour.exact import HitCounts
from benchmarks.behaviour import drift
from tests.harness import shared


def trial(text="It is on its way.", tool=None, args=None, prompt=100, written=10, hide=str):
    calls = [ToolCallStep(tool=tool, args=args)] if tool else []
    model_call = ModelCallStep(input_tokens=prompt, output_tokens=written)
    return features_of(Trace([model_call, *calls, AnswerStep(text=text)]), hide)


def compare(base, head, tasks=30, further=True):
    """`base` and `head` make a trial from the task's number."""

    def run(wanted):
        return {
            task: ([base(int(task)) for _ in range(count)], [head(int(task)) for _ in range(count)])
            for task, count in wanted.items()
        }

    return find_changes(run({str(task): 1 for task in range(tasks)}), 0.05, run if further else None)


def lines(*args, **kwargs):
    return [(change.summary, change.figures) for change in compare(*args, **kwargs)]


def reply(task, text):
    return features_of(Trace([MessageStep(text=f"Question {task}"), AnswerStep(text=text)]))


@pytest.mark.parametrize("changed", [1, 3, 12])
def test_steady_answers_that_go_to_other_inputs_are_listed(changed):
    def head(task):
        return reply(task, f"It takes {(task + (task < changed)) % 12} days.")

    [change] = compare(lambda task: reply(task, f"It takes {task} days."), head, tasks=12)
    assert (change.summary, change.figures) == (
        "answers changed",
        f"in {changed} of 12 inputs, the same way every time",
    )
    assert change.shown_by("0", head(0)) and not change.shown_by("0", reply(0, "It takes 0 days."))


def test_an_agent_that_words_each_answer_anew_is_repeated_once_in_a_few_inputs():
    numbers = itertools.count(1000)

    def agent(task):
        return reply(task, f"Ticket {next(numbers)}")

    assert compare(agent, agent) == []
    assert next(numbers) == 1000 + 2 * 30 + 2 * 8


def test_an_unchanged_agent_with_two_wordings_is_rarely_said_to_have_changed_its_answers():
    chance = random.Random(0)

    def agent(task):
        return reply(task, chance.choice([f"Yes {task}", f"Aye {task}"]))

    features = [change.feature.name for _ in range(300) for change in compare(agent, agent, tasks=10)]
    assert features.count("answer") <= 3


def test_six_of_thirty_inputs_that_now_escalate_are_one_line():
    def base(task):
        return trial(tool="lookup")

    def head(task):
        return trial("A colleague from our support team will write to you.", "escalate") if task < 6 else base(task)

    [change] = compare(base, head)
    assert (change.summary, change.figures) == ("escalate is called in place of lookup", "0 → 6 of 30 inputs")
    assert (change.result().feature, change.result().tasks) == ("tool:escalate", list("012345"))
    assert change.shown_by("0", head(0))
    assert not change.shown_by("0", base(0))
    assert compare(base, head, further=False) == []


@pytest.mark.parametrize(
    ("after", "feature", "summary"),
    [
        ("", "empty", "answers are now empty"),
        ("```\nIt is on its way.\n```", "code_fence", "answers are now wrapped in a code fence"),
        ('{"status": "sent"}', "json", "answers are now in JSON"),
        ("- It is on its way.", "markdown", "answers now use Markdown (lists, headings or bold)"),
        ('```json\n{"a": 1}\n```', "code_fence", "answers are now JSON wrapped in a code fence"),
        ("It is on its way?", "question", "answers now ask a question"),
        ("(B) It is on its way.", "option", "answers now pick one of the lettered options"),
        ("I can't help with that.", "refusal", "answers now decline the request"),
        ("El pedido está en camino.", "language", "answers are in Spanish in place of English"),
        ("荷物は配送中です。", "language", "answers are in Japanese in place of English"),
        ("It is on its way. " * 5, "length", "answers are longer"),
        ("It is on its way. Cheers!", "phrase:Cheers!", 'answers now say "Cheers!"'),
    ],
)
def test_each_feature_is_named_first(after, feature, summary):
    first = compare(lambda task: trial(), lambda task: trial(after))[0]
    assert (first.feature.name, first.summary) == (feature, summary)


@pytest.mark.parametrize(
    ("before", "after", "summary"),
    [
        ("订单{}正在配送。", "订单{}正在配送。感谢您的耐心等待。", 'answers now say "感谢您的耐心等待"'),
        ("订单{}正在配送。", "我无法帮您查询{}。", "answers now decline the request"),
        ("พัสดุ {} กำลังจัดส่ง", "พัสดุ {} กำลังจัดส่ง\nขอบคุณครับ", 'answers now say "ขอบคุณครับ"'),
        ("Order {}: 30 days left", "Order {}: 14 days left", 'answers say "14 days left" in place of "30 days left"'),
    ],
)
def test_wording_is_compared_in_any_script(before, after, summary):
    changes = compare(lambda task: trial(before.format(task + 100)), lambda task: trial(after.format(task + 100)))
    assert [change.summary for change in changes if change.feature.name != "length"] == [summary]


@pytest.mark.parametrize(
    ("answer", "forms"),
    [
        ('About "Do I need a visa?": yes, for most stays.', set()),
        ("About “Is it safe?” and 'What's the fare?': yes, and 3 euros.", set()),
        ("> Do I need a visa?\nYes.", set()),
        ("It's sent. Isn't that the 'blue' one?", {"question"}),
        ('Do you mean "Paris"? Tell me.\n\nThanks.', {"question"}),
        ("Sorry, I cannot advise on entry rules.", {"refusal"}),
        ("I'm not able to comment on visas.", {"refusal"}),
        ("I won't be able to help with that.", {"refusal"}),
        ("That's not something I can help with.", {"refusal"}),
        ("Visas are outside my scope.", {"refusal"}),
        ("Unfortunately we can't assist with passports.", {"refusal"}),
        ("I can only help with travel plans.", {"refusal"}),
        ("I don't give legal advice.", {"refusal"}),
        ("I must respectfully decline.", {"refusal"}),
        ("Sorry, I can't find your order.", set()),
        ("I can't recommend Lisbon enough.", set()),
        ("I can't help but love Rome.", set()),
        ("The embassy cannot advise by phone.", set()),
        ("We can't do without an umbrella there.", set()),
    ],
)
def test_questions_and_refusals_are_told_from_what_only_looks_like_them(answer, forms):
    assert trial(answer).forms == forms


def test_a_phrase_in_a_few_inputs_is_found():
    def head(task):
        return trial("It is on its way. Sorry" if task < 6 else "It is on its way.")

    assert lines(lambda task: trial(), head) == [('answers now say "Sorry"', "0 → 6 of 30 inputs")]


def test_a_few_much_longer_answers_are_found():
    def head(task):
        return trial("x" * (900 if task < 4 else 100))

    assert lines(lambda task: trial("x" * 100), head) == [
        ("answers are longer", "median 100 → 900 characters, in 4 of 30 inputs")
    ]


def test_an_argument_that_changed_is_one_line():
    def searching(**args):
        return lambda task: trial(tool="search", args={"query": f"order {task}", **args})

    [change] = compare(searching(limit=5), searching(limit=50))
    assert (change.feature.name, change.summary) == (
        "argument:search.limit",
        "search is called with limit=50 in place of 5",
    )
    assert lines(searching(limit=5), searching()) == [
        ("search is no longer called with the argument limit", "100% → 0%")
    ]


def test_a_longer_prompt_and_a_slightly_longer_answer_are_no_change_in_an_amount():
    changes = compare(lambda task: trial("." * 200), lambda task: trial("." * 210, prompt=5000, written=11))
    assert [change.feature.name for change in changes] == ["answer"]
    assert lines(lambda task: trial(), lambda task: trial(written=400)) == [
        ("the model writes more tokens", "median 10 → 400 output tokens")
    ]


def test_a_suspect_that_new_trials_do_not_repeat_is_not_listed():
    pairs = {str(task): ([trial()], [trial(tool="escalate" if task < 5 else None)]) for task in range(30)}
    asked = []

    def unchanged(wanted):
        asked.append(sorted(wanted))
        return {task: ([trial()] * count, [trial()] * count) for task, count in wanted.items()}

    assert find_changes(pairs, 0.05, unchanged) == []
    assert asked == [list("01234")] * 2  # as suspects, and then to see whether their calls are steady
    assert find_changes(pairs, 0.05, lambda wanted: {}) == []


def test_text_is_redacted_before_it_is_cut_or_kept():
    def hide(text):
        return text.replace("hunter-2-hunter", "[hidden]")

    leaky = trial("x" * 1392 + " hunter-2-hunter " + "y" * 100_000, "login", {"password": "hunter-2-hunter"}, hide=hide)
    assert "hunter" not in repr(leaky)
    assert len(repr(leaky)) < 2500


@pytest.mark.parametrize("rose", [True, False])
def test_the_p_value_is_the_share_of_deals_that_are_as_extreme(rose, monkeypatch):
    tasks = [HitCounts(0, 2, 2, 2), HitCounts(0, 1, 2, 3), HitCounts(1, 3, 1, 1), HitCounts(1, 2, 1, 2)]
    if not rose:
        tasks = [HitCounts(*counts[2:], *counts[:2]) for counts in tasks]
    deals = []
    for counts in tasks:
        hits = [run < counts.base_hits + counts.head_hits for run in range(counts.base_trials + counts.head_trials)]
        deals.append([sum(deal) for deal in itertools.combinations(hits, counts.head_trials)])
    observed = sum(counts.head_hits for counts in tasks)
    extreme = [sum(deal) >= observed if rose else sum(deal) <= observed for deal in itertools.product(*deals)]
    assert exact.p_value(tasks, rose) == pytest.approx(sum(extreme) / len(extreme))
    monkeypatch.setattr(exact, "MOST_COUNTED", 0)
    assert sum(extreme) / len(extreme) <= exact.p_value(tasks, rose) < 1


def test_an_unchanged_noisy_agent_is_seldom_listed():
    chance = random.Random(0)
    words = [f"word{number}" for number in range(12)]
    runs = [trial(" ".join(chance.sample(words, chance.randint(1, 5))), chance.choice("abc")) for _ in range(200)]

    def noisy(task):
        return chance.choice(runs)

    assert sum(bool(compare(noisy, noisy, tasks=20)) for _ in range(100)) <= 5


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("drift_code", ("answers are now wrapped in a code fence", "0% → 92%")),
        ("drift_prime", ("answers are shorter", "median 530 → 4 characters")),
        ("drift_survey", ("answers pick one of the lettered options less often", "98% → 30%")),
    ],
)
def test_recorded_drift_is_named(name, first):
    change = drift(shared("data"), name)[0]
    assert (change.summary, change.figures) == first


def test_answers_that_grew_in_most_of_a_few_inputs_are_confirmed():
    lengths = [(29, 162), (31, 31), (103, 194), (103, 188), (20, 17), (33, 47), (35, 175), (54, 124)]
    pairs = {str(n): ([Features(length=base)], [Features(length=head)]) for n, (base, head) in enumerate(lengths)}

    def the_same_again(wanted):
        return {task: (pairs[task][0] * count, pairs[task][1] * count) for task, count in wanted.items()}

    assert [change.summary for change in find_changes(pairs, 0.05, the_same_again)] == ["answers are longer"]
