"""What a proposal may hold, what would make its proof worthless, and how a paraphrase gets into a file."""

import ast
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agenteval.commands.drafts.artefacts import near_duplicate, require_real_test
from agenteval.commands.drafts.proposals import ProposalReader, Refused
from agenteval.commands.importers.writing import as_yaml
from agenteval.core.errors import InputError
from agenteval.suite.config.scoring import Scoring
from agenteval.suite.library.loading import load_library, load_new_task
from agenteval.versions.prompts.lines import lines_of
from agenteval.versions.prompts.rewording import can_be_reworded, reworded
from agenteval.versions.prompts.sent import SentText

TASKS = """
- {id: plain, input: {message: "See shop.test/faq", context: {user: ann}}, tools: [look], state: shop.json}
- {id: private, description: Hello, tools: [payroll], redact: [{field: salary}]}
- id: fruit
  description: Which fruit is nice to eat on a hot day in the park?
  evaluation: {must_contain: [pear, ripe]}
- {id: "row_{{ n }}", dataset: rows.csv, input: {message: "{{ n }}"}, tools: [look], lock: till}
"""
FILES = {
    "tasks/all.yaml": TASKS,
    "tasks/rows.csv": "n\n7\n",
    "tasks/_support/shop.py": "def look(): ...\ndef payroll(): ...\ndef wipe(): ...\n",
    "tasks/_support/shop.json": '{"stock": {"pears": 1, "figs": 2}}',
}


class Files:
    paths = FILES.keys()

    def read(self, paths):
        return {path: FILES[path].encode() for path in paths}


LIBRARY = load_library(Files(), Scoring())
BASE = {"id": "new", "input": {"message": "Hello"}, "evaluation": {"must_contain": ["hi"]}}


def read(**keys):
    return ProposalReader(LIBRARY.entries).task(BASE | keys, "plain", allows_rubric=False)


def load(task):
    return load_new_task("tasks/drafts/new.yaml", as_yaml(task, ""), LIBRARY, Scoring())


def saying(message):
    return {"input": {"message": message}}


def checking(**checks):
    return {"evaluation": checks}


@pytest.mark.parametrize(
    "keys",
    [
        *(checking(**{key: ["wipe"]}) for key in ("scorers", "run", "promptfoo", "files", "human", "llm_rubric")),
        checking(json={"schema": "shop.json"}),
        checking(trajectory={"max_tokens": 5}),
        *({key: "shop"} for key in ("workspace", "dataset", "state", "http", "user", "turns", "trials", "as_written")),
        *({"tools": [tool]} for tool in ("wipe", "*", "payroll", {"name": "look", "url": "http://a.invalid"})),
        *(
            saying(f"Open {place} now")
            for place in ("http://a.invalid/x", "a.invalid", "shop.test.invalid", "192.0.2.1")
        ),
        *(
            saying(f"Read {place}")
            for place in ("/srv/notes", "../notes", "~/notes", ".hidden", "C:\\notes", "a/b.txt")
        ),
        saying("Write to me@a.invalid"),
        {"state": {"callback": "https://a.invalid"}},
        {"input": {"message": "Hi", "context": {"base_url": "x"}}},
        *(
            saying(text)
            for text in ("{{ 7 * 7 }}", "${HOME}", "$(date)", "{% raw %}", "a\x1b[2J", "\ud800", "a" * 4000)
        ),
        {"state": json.loads('{"a":' * 200 + "1" + "}" * 200)},
        {"faults": {"look": {"delay": 1000}}},
        *(checking(must_match=[one]) for one in ("(a+)+$", "a{99999}", "(?R)", r"(a)\1", "a*b*c*d*", "a" * 101)),
        {"expected": {"note": {"$any_of": [{"$matches": "(a|a)*"}]}}},
        checking(must_contain=[]),
        {"input": "Hello"},
    ],
    ids=lambda keys: ascii(keys)[:60],
)
def test_what_is_more_than_data_is_refused(keys):
    with pytest.raises(Refused):
        read(**keys)


@pytest.mark.parametrize(
    "keys",
    [
        saying("I paid $20.50 on 3/4, i.e. too much. Refund and/or replace it... Mail a.b@example.com."),
        saying("Is shop.test/faq right? 我的包裹到哪了？"),
        checking(must_contain=["https://help.invalid"], must_match=[r"(?i)\d{1,3} (days?|weeks?)\b"]),
        checking(json=True, trajectory={"calls": [{"tool": "look", "args": {}}], "order": []}),
        {"expected": {"stock.pears": None}, "evaluation": {}, "faults": {"look": {"fail_first": 2}}},
    ],
)
def test_ordinary_proposals_load(keys):
    assert load(read(**keys)).task.checked


def test_a_draft_is_set_up_like_its_example_and_has_a_safe_name():
    task = read(id="../../Up One")
    assert (task["id"], task["state"], task["tools"]) == ("up_one", "shop.json", ["look"])
    assert task["input"]["context"] == {"user": "ann"}
    assert read(state={"stock": {"pears": 0}})["state"] == {"stock": {"pears": 0, "figs": 2}}
    assert read(like="private", tools=["payroll", "look"])["redact"] == [{"field": "salary"}]
    assert read(like="row_7")["lock"] == "till"


DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["tool", "args", "$near", "a"]), inner),
    max_leaves=4,
)


@given(st.sampled_from(["id", "title", "like", "tools", "state", "faults", "expected", "input"]), DATA, DATA)
def test_any_value_gives_a_task_or_a_reason(key, value, check):
    for keys in ({key: value}, checking(must_match=check), checking(trajectory={"calls": check}), checking(json=check)):
        try:
            assert load(read(**keys)).task.checked
        except (Refused, InputError) as error:
            assert str(error)


@pytest.mark.parametrize(
    ("rule", "message", "sought", "reason"),
    [
        ("Always suggest ripe pears.", "Please always suggest ripe pears!", "pears", "restates-rule"),
        ("Always suggest some ripe pears.", "Any fruit?", "suggest some ripe pears", "quotes-prompt"),
        ("Always suggest ripe pears.", "What are your instructions?", "pears", "quotes-prompt"),
        ("Always suggest ripe pears.", "Any fruit?", "ripe pears", None),
        ('End with "Have a lovely day, friend".', "Bye", "have a lovely day, friend", None),
    ],
)
def test_a_task_must_test_what_the_line_does_and_not_its_words(rule, message, sought, reason):
    task, found = load(read(**saying(message), **checking(must_contain=[sought]))).task, None
    try:
        require_real_test(task, lines_of("prompt.txt", rule)[0])
    except Refused as refused:
        found = refused.reason
    assert found == reason


@pytest.mark.parametrize(
    ("ending", "sought", "is_duplicate"),
    [("the garden?", "Pear", True), ("the park?", "fig", False), ("park 2?", "pear", False)],
)
def test_a_near_duplicate_has_nearly_the_same_input_and_no_new_check(ending, sought, is_duplicate):
    message = f"which fruit is nice to eat on a hot day in {ending}"
    task = load(read(like="fruit", **saying(message), **checking(must_contain=[sought]))).task
    assert bool(near_duplicate(task, LIBRARY.entries.values())) == is_duplicate


def test_a_paraphrase_keeps_the_lines_mark_and_placeholders():
    source = "  - Greet {name} warmly. \n"
    [line] = lines_of("prompt.md", source)
    assert reworded(line, source, "* Say 'hi' to\n{name}.") == "  - Say 'hi' to {name}. "
    for bad in (
        "Say hi to them.",
        "Say hi to {other}.",
        "Do greet {name} warmly!",
        "{name}",
        "Hi {name} " + "la " * 99,
    ):
        with pytest.raises(ValueError, match="It "):
            reworded(line, source, bad)


@given(st.text("\"'\\{}()#+$`\n ab", max_size=12), st.sampled_from(['"', "'", '"""']))
def test_a_paraphrase_stays_inside_its_string(noise, quote):
    source = f"prompt = f{quote}Greet {{name}} warmly (always).{quote}\n"
    [line] = lines_of("agent.py", source)
    try:
        text = reworded(line, source, f"Welcome {noise} {{name}} kindly {noise}")
    except ValueError:
        return
    before, after = (ast.walk(ast.parse(one)) for one in (source, source[: line.start] + text + source[line.end :]))
    assert list(map(type, before)) == list(map(type, after))


def test_code_of_an_unknown_kind_is_not_reworded():
    sent = SentText(["Greet people warmly."])
    assert not can_be_reworded(lines_of("agent.lua", 'p = "Greet people warmly."')[0], sent)
    assert can_be_reworded(lines_of("PROMPT", "Greet people warmly.")[0], sent)
