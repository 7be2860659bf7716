import json
import random
from collections import Counter

import pytest

from agenteval.stats.search.coverage import WHOLE, cover
from agenteval.stats.search.trials import Scored
from agenteval.versions.prompts.lines import lines_of, without
from benchmarks.coverage import Suite, simulate

RULES = ["Always say apple first.", "Be polite to everyone.", "Mention banana at the end.", "Never use long words."]


def by_text(done):
    return {line["text"]: line for line in done.json["lines"]}


def statuses(done):
    return [line["status"] for line in done.json["lines"]]


@pytest.fixture
def shop(project):
    """The model echoes its prompt, so a task needs the line that holds its word."""
    project.write("prompt.txt", "# Rules\n\n" + "\n".join(RULES) + "\n")
    project.task("apple", "first")
    project.task("both", "first", "banana")
    project.task("idle", "idle")
    return project


def test_each_line_gets_the_tasks_that_need_it_and_a_second_run_is_free(shop, upstream):
    shop.write("README.md", f"The prompt says:\n\n{RULES[0]}\n")
    done = shop.json("coverage", "-o", "coverage.txt")
    found = [(line["path"], line["line"], line["status"], line["tasks"]) for line in done.json["lines"]]
    assert found == [
        ("prompt.txt", 3, "guarded", ["apple", "both"]),
        ("prompt.txt", 4, "unguarded", []),
        ("prompt.txt", 5, "guarded", ["both"]),
        ("prompt.txt", 6, "unguarded", []),
    ]
    assert (done.code, done.json["kind"], done.json["idle_tasks"]) == (0, "coverage", ["idle"])
    assert done.json["usage"]["model_calls"] == len(upstream.requests)
    table = (shop.path / "coverage.txt").read_text()
    assert table.index(f"prompt.txt:4  {RULES[1]}") < table.index("add a task") < table.index(f"✓    3  {RULES[0]}")
    assert "1 task guards no line: idle." in table and table.endswith("2 of 4 lines guarded, 2 unguarded\n")

    again = shop.json("coverage", "-o", "coverage.txt")
    assert again.json["lines"] == done.json["lines"] and again.json["usage"]["model_calls"] == 0


def test_at_a_cap_the_rest_is_unknown_and_the_same_command_goes_on(shop):
    runs = [shop.json("coverage", "--max-calls", 15)]
    assert runs[0].code == 4 and "unguarded" not in statuses(runs[0]) and "max_calls (15)" in runs[0].err
    while runs[-1].code and len(runs) < 6:
        runs.append(shop.json("coverage", "--max-calls", 15))
    assert statuses(runs[-1]) == ["guarded", "unguarded", "guarded", "unguarded"] and runs[-1].code == 0


def test_two_lines_that_make_each_other_needless_are_named_together(project):
    project.write("prompt.txt", "Always say pear first.\nBe polite to everyone.\nA pear is worth a mention.\n")
    project.task("fruit", "pear")
    done = project.json("coverage", "-o", "coverage.html")
    assert statuses(done) == ["unguarded"] * 3 and not done.json["idle_tasks"]
    assert [[twin["line"] for twin in line["twins"]] for line in done.json["lines"]] == [[3], [], [1]]
    assert "prompt.txt:3 each make the other needless" in (project.path / "coverage.html").read_text()


def test_strings_in_code_and_tools_descriptions_are_prompts(project, upstream):
    agent = """\
        from llm import chat

        SAMPLE = "what is on offer today"
        TOOL = {"type": "function", "function": {"name": "look", "description": "Finds a cherry in the shop."}}

        def answer(message):
            # Always say apple first.
            prompt = (
                "Always say apple first.\\n"
                f"The message has {len(message)} letters in it.\\n"
                'Don\\'t use long words.'
            )
            messages = [{"role": "system", "content": prompt}, {"role": "user", "content": message}]
            return chat(messages, tools=[TOOL])["content"]
    """
    project.write("agent.py", agent)
    project.task("fruit", "apple", "cherry", input={"message": "what is on offer today"})
    upstream.reply = json.dumps
    lines = project.json("coverage").json["lines"]
    assert [(line["line"], line["status"], line["in_tool"]) for line in lines] == [
        (4, "guarded", True),
        (9, "guarded", False),
        (10, "unguarded", False),
        (11, "unguarded", False),
    ]


def test_short_rules_are_examined_and_a_line_with_no_source_is_told_of(project):
    agent = """\
        from llm import chat

        def answer(message):
            prompt = "Be polite to everyone. " "Wifi is free" " for members.\\n# Rules\\n"
            prompt += "txen ti esolC"[::-1] + "\\n"

            prompt += "No dogs."
            return chat([{"role": "system", "content": prompt}])["content"]
    """
    project.write("agent.py", agent)
    project.task("rules", "dogs", "Wifi")
    done = project.json("coverage")
    found = {line["text"]: line["status"] for line in done.json["lines"]}
    assert found == {"Be polite to everyone.": "unguarded", "Wifi is free": "guarded", "No dogs.": "guarded"}
    assert "1 line that the model is sent went unexamined, such as `Close it next`." in done.err
    assert "coverage-lines-missed" in done.codes


def test_with_no_task_that_passes_nothing_was_learned(project):
    project.write("prompt.txt", RULES[0])
    project.task("fruit", "pear")
    done = project.json("coverage")
    assert (done.code, statuses(done)) == (4, ["unknown"])
    assert "coverage-unfinished" in done.codes


def test_the_description_of_a_tasks_tool_is_tried_too(project, upstream):
    project.write("tasks/_support/shop.py", 'def look():\n    """Finds a cherry in the shop."""\n    return 1\n')
    fixed = {"name": "get_the_price", "description": "Gives the price in yuan.", "replies": [{"result": "price"}]}
    project.write("tasks/_support/fixed.tools.yaml", {"tools": [fixed]})
    project.task("fruit", "cherry", title="the price in yuan", tools=["look", "get_the_price"])
    upstream.reply = json.dumps
    found = {line["text"]: line["status"] for line in project.json("coverage").json["lines"]}
    assert found == {"Finds a cherry in the shop.": "guarded", "Gives the price in yuan.": "unguarded"}


@pytest.mark.parametrize("where", ["at import", "in a trial"])
def test_a_version_that_does_not_start_proves_nothing(shop, where):
    check = "assert 'polite' in open('prompt.txt').read()"
    ask = "return chat([{'role': 'system', 'content': open('prompt.txt').read()}])['content']"
    top, inside = (check, "pass") if where == "at import" else ("", check)
    shop.write("agent.py", f"from llm import chat\n{top}\ndef answer(message):\n    {inside}\n    {ask}\n")
    done = shop.json("coverage", "--task", "apple")
    assert statuses(done) == ["guarded", "unknown", "unguarded", "unguarded"]
    assert "does not start" in by_text(done)[RULES[1]]["reason"]


def test_a_copy_that_is_not_the_source_is_not_called_unguarded(shop):
    shop.write("old.txt", f"{RULES[0]}\nThis is never sent at all.\n")
    done = shop.json("coverage", "--file", "old.txt", "--task", "apple")
    assert statuses(done) == ["unknown", "unguarded"]
    assert ["somewhere else" in line["reason"] for line in done.json["lines"]] == [True, False]


def test_a_prompts_text_stays_text_and_is_redacted(project):
    project.write("prompt.txt", "Write to <script>x()</script> \x1b[2J or to code 4711 today.\n")
    project.configure(redact=[{"pattern": "4711"}])
    project.task("idle", "idle")
    done = project.cli("coverage", "-o", "coverage.html")
    assert done.code == 0, done.err
    page = (project.path / "coverage.html").read_text()
    assert "&lt;script&gt;x()" in page and "1 unguarded" in done.out
    assert not any(bad in done.out + page for bad in ("\x1b[2J", "4711"))


def test_bad_input_names_the_next_step(project):
    project.task("idle", "idle")
    assert "Name the prompt's files with --file." in project.cli("coverage").err
    assert "missing.md is not a file of" in project.cli("coverage", "--file", "missing.md").err
    project.write("long.md", "One more line.\n" * 1001)
    assert "takes up to 1,000" in project.cli("coverage", "--file", "long.md").err


@pytest.mark.parametrize(
    ("path", "source", "left"),
    [
        ("a.md", "\ufeffKeep this line.\r\nDrop this line.\r\nEnd.", "\ufeffKeep this line.\r\nEnd."),
        ("a.py", 'P = "Keep it\\nDrop this line\\n"  # Drop "it"', 'P = "Keep it\\n\\n"  # Drop "it"'),
        ("a.py", "P = '''\n    Drop it's line.\n    Keep.'''", "P = '''\n    Keep.'''"),
        ("a.ts", "// it's\nconst p = `Keep\nDrop ${name} now`;", "// it's\nconst p = `Keep\n`;"),
        ("a.json", '{"prompt": "Drop \\"this\\" \\u4e2d"}', '{"prompt": ""}'),
        ("a.yaml", "中: Drop this line\nb: |\n  Drop too.\n  Keep.\n", '中: ""\nb: |\n  Keep.\n'),
    ],
)
def test_a_line_goes_and_its_quotes_stay(path, source, left):
    assert without(source, [line for line in lines_of(path, source) if line.text.startswith("Drop")]) == left


def test_noisy_tasks_give_nearly_every_line_for_less_than_one_run_each():
    total = sum((simulate(Suite(""), seed) for seed in range(12)), Counter())
    assert total["found"] >= 0.95 * total["guarded"] and total["wrong"] <= 0.01 * total["others"]
    assert total["trials"] / 12 < 60 * 20


def test_a_ban_is_found_though_the_task_passes_once_what_it_bans_is_gone_too():
    urge, ban = 0, 1

    def trial(one):
        passed = urge not in one.without if one.task == "acts" else ban not in one.without or urge in one.without
        return Scored(float(passed), passed)

    likeness = {task: dict.fromkeys(range(10), 0.5) for task in ("acts", "holds back")}
    found = cover(likeness, dict.fromkeys(likeness, Scored(1.0, True)), lambda batch: list(map(trial, batch)), 0.05)
    assert found.guards == {frozenset({urge}): ["acts"], frozenset({ban}): ["holds back"]}


def test_a_providers_bad_spells_guard_no_line():
    def guarded(seed):
        chance, spell = random.Random(seed), [False]

        def trial(_):
            spell[0] ^= chance.random() < 0.15
            return Scored(float(not spell[0]), not spell[0])

        likeness = {f"{seed}-{task}": dict.fromkeys(range(10), 0.5) for task in range(3)}
        first = dict.fromkeys(likeness, trial(WHOLE))
        return sum(
            len(lines) == 1 for lines in cover(likeness, first, lambda batch: list(map(trial, batch)), 0.05).guards
        )

    assert sum(map(guarded, range(100))) <= 0.01 * 100 * 10


def test_tasks_that_can_guard_nothing_are_named(project, upstream):
    project.write("prompt.txt", RULES[0])
    project.task("never", "pear")
    project.task("once", "good")
    replies = {"once": ["good"]}
    upstream.reply = lambda body: (replies.get(body["messages"][-1]["content"]) or ["no"]).pop()
    found = {finding["code"]: finding["message"] for finding in project.json("coverage").json["findings"]}
    assert "never" in found["coverage-task-fails"] and "once" in found["coverage-task-erratic"]
