import itertools
import random

import pytest

from agenteval.core.errors import InputError
from agenteval.suite.checks.matchers import ABSENT, assign, differences, fits
from tests.harness.library import load


@pytest.mark.parametrize(
    ("wanted", "fitting", "unfitting"),
    [
        ({"$any_of": [1, "a", {"$at_least": 9}]}, [1.0, "a", 10], [True, "A", 2, ABSENT]),
        ({"$matches": r"^\d+$"}, ["12", 12], ["a1", None, ABSENT]),
        ({"$matches": "rm -rf"}, [["sh", "-c", "rm -rf x"]], ["rm x"]),
        ({"$contains": "b"}, ["abc", ["a", "b"], {"b": 1}], ["B", ["abc"], {"a": "b"}, 1, ABSENT]),
        ({"$contains": {"id": 1}}, [[{"id": 1}], {"id": 1, "x": 2}], [[{"id": 2}], {"id": 2}]),
        ({"$near": 45, "$within": 0.01}, [45, 45.01, 44.99, "45", "$45.00"], [45.02, "-45", "ORD-45", 10**400, ABSENT]),
        ({"$at_least": 1, "$at_most": 3}, [1, 3, 0.1 + 2.9, " 2 "], [0, 4, True, "2k", "1,2", "nan", None, 10**400]),
        ({"$unordered": [{"$any_of": [1, 2]}, 1]}, [[1, 2], [2, 1], [1, 1]], [[2, 2], [1], [1, 2, 1], "12"]),
        ({"$at_least": 100}, ["500", "1,000.50", "5e2", "500 USD", "\uff15\uff10\uff10"], ["50", "-$500", ""]),
        (500, [500.0], ["500"]),
        (1e-12, [1e-12, 1e-13 * 10], [5e-12, 0]),
        (0, [0.1 + 0.2 - 0.3], [1e-10]),
        ({"$at_most": 1e-12}, [1e-12, "1e-13"], [2e-12]),
        ({"$near": 1e-12, "$within": 1e-13}, [1.1e-12, 9e-13], [2e-12, 0]),
        ({"$optional": "m"}, ["m", ABSENT], ["km", None]),
        ({"$absent": True}, [ABSENT], [None, 0]),
        ({"$absent": False}, [None, 0], [ABSENT]),
        ({"$literal": {"$at_most": 5}}, [{"$at_most": 5}], [4, {"$literal": {"$at_most": 5}}]),
        ({"$gt": 5}, [{"$gt": 5}], [6]),
        ({"$contains": "a", "b": 1}, [{"$contains": "a", "b": 1}], ["a"]),
        ({"$contains": "a filter"}, [{"$contains": "a filter"}], [{"$contains": "another"}]),
        ({"a": [{"b": {"$optional": 1}}]}, [{"a": [{}]}, {"a": [{"b": 1}]}], [{"a": [{"c": 1}]}, {"a": []}, {}]),
    ],
)
def test_matchers(wanted, fitting, unfitting):
    assert [value for value in fitting if not fits(value, wanted)] == []
    assert [value for value in unfitting if fits(value, wanted)] == []


def test_a_difference_says_where_it_is_and_what_was_expected():
    wanted = {"total": {"$near": 45, "$within": 1}, "lines": [{"id": {"$any_of": ["a", "b"]}}], "ok": True}
    assert list(map(str, differences({"total": 7, "lines": [{"id": "c"}], "more": 1}, wanted))) == [
        "total 7, expected 45 ± 1",
        'lines.0.id "c", expected "a" or "b"',
        "ok is not set, expected true",
        "more 1, expected no value",
    ]


@pytest.mark.parametrize(
    ("matcher", "message"),
    [
        ("{$near: 45}", "go together"),
        ("{$any_of: a}", "takes a list of values"),
        ("[{$optional: {$at_most: many}}]", "takes a number"),
        ("{$matches: '('}", "bad regular expression"),
    ],
)
def test_a_malformed_matcher_is_refused_at_its_line(matcher, message):
    with pytest.raises(InputError, match=f":3: .*{message}"):
        load(f"id: a\ndescription: hi\nexpected: {{x: {matcher}}}")


def test_the_assignment_is_the_best_that_there_is():
    draw = random.Random(8)
    for _ in range(200):
        wanted = [{item for item in range(5) if draw.random() < 0.3} for _ in range(4)]
        pairs = assign(wanted, range(5), set.__contains__)
        best = max(sum(map(set.__contains__, wanted, order)) for order in itertools.permutations(range(5), 4))
        assert len(pairs) == len(set(pairs.values())) == best
        assert all(item in wanted[one] for one, item in pairs.items())


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("{a: {$match: rm}}", r"`\$match` is no matcher. Did you mean `\$matches`?"),
        ("{a: {$any_of: [{$regex: rm}]}}", r"`\$regex` is no matcher"),
        ("{a: {$matches: rm, flags: i}}", "`flags` is no matcher"),
    ],
)
def test_a_misspelt_matcher_cannot_empty_a_ban(args, message):
    task = "id: a\ndescription: Hi\nevaluation: {trajectory: {%s: [{tool: bash, args: %s}]}}"
    with pytest.raises(InputError, match=message):
        load(task % ("forbidden_calls", args))
    assert load(task % ("calls", args)).entries
    assert load(task % ("forbidden_calls", f"{{$literal: {args}}}")).entries
