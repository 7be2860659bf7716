"""A promptfoo suite into tasks. tests/real/test_promptfoo.py holds the assertions against promptfoo itself."""

import json
import re

import pytest
import yaml

from tests.harness import shared
from tests.harness.project import Project
from tests.importers.drafts import drafts, files_of

CONFIG = "promptfooconfig.yaml"
KIND = {"type": "contains", "value": "kind"}


def suite(project, *tests, name=CONFIG, **keys):
    usual = {"prompts": ["Be kind. {{question}}"], "providers": ["openai:gpt-4o-mini"], "tests": list(tests)}
    project.write(name, usual | keys)
    return name


def case(title, *assertions, **keys):
    return {"description": title, "vars": {"question": "Why?"}, "assert": list(assertions), **keys}


def by_title(project):
    return {task["title"]: task for task in drafts(project)}


def reasons(result):
    return [f"{one['where'].removeprefix(f'{CONFIG}: ')} {one['reason']}" for one in result["skipped"]]


def test_an_edit_to_the_suites_prompt_or_to_a_file_that_it_takes_in_is_what_a_diff_tests(empty, upstream):
    empty.write("evals/prompt.txt", "Be kind. {{policy}} {{question}}\n")
    empty.write("evals/policy.md", "Refund at once.\n")
    words = {"tone": "kind", "policy": "Refund", "question": "Why?"}
    tests = [case(title, {"type": "contains", "value": word}) for title, word in words.items()]
    default = {"vars": {"policy": "file://policy.md"}}
    path = suite(empty, *tests, name=f"evals/{CONFIG}", prompts=["file://prompt.txt"], defaultTest=default)
    assert empty.json("import", path).json["skipped"] == []
    ids = {title: task["id"] for title, task in by_title(empty).items()}
    empty.branch()
    empty.write("evals/prompt.txt", "Be Kind. {{policy}} {{question}}\n")
    empty.write("evals/policy.md", "Pay nothing.\n")
    done = empty.json("diff", "main")
    assert done.code == 1 and [done.statuses[ids[title]] for title in words] == ["regressed", "regressed", "unchanged"]
    sent = {"messages": [{"role": "user", "content": "Be kind. Refund at once. Why?"}], "temperature": 0}
    assert any(request.items() >= sent.items() for request in upstream.requests)


def test_the_file_of_the_suites_prompt_counts_as_read(empty):
    empty.write("prompt.txt", "Be kind. {{question}}")
    empty.cli("import", suite(empty, case("tone", KIND), prompts=["file://prompt.txt"]))
    empty.branch()
    empty.write("prompt.txt", "Be kind. Answer in a few words. {{question}}")
    done = empty.json("diff", "main")
    assert done.code == 0 and "change-unreached" not in done.codes


def test_odd_scores_code_that_throws_and_braces_in_strings_end_as_in_promptfoo(empty, upstream):
    upstream.reply = lambda body: 'So: {"n": "}"}'
    empty.write("throws.js", "module.exports = (output) => JSON.parse(output);")
    empty.write("broken.js", "throw new Error('Not loaded.');")
    passing = {
        "throws": {"type": "javascript", "value": "file://throws.js", "weight": 0},
        "brace": {"type": "contains-json", "value": {"required": ["n"]}},
    }
    failing = {
        "broken": {"type": "javascript", "value": "file://broken.js", "weight": 0},
        "nan": {"type": "not-javascript", "value": "Number(output)"},
        "infinite": {"type": "javascript", "value": "1 / 0"},
        "named": {"type": "javascript", "value": "({pass: true, score: 1, reason: 'r', namedScores: {a: NaN}})"},
        "silent": {"type": "javascript", "value": "({pass: false, score: 0, reason: ''})"},
    }
    tests = [case(title, assertion) for title, assertion in (passing | failing).items()]
    assert empty.json("import", suite(empty, *tests)).json["skipped"] == []
    empty.commit()
    ran = empty.json("run").tasks
    assert not any(task["errors"] for task in ran.values())
    assert {title for title, task in by_title(empty).items() if ran[task["id"]]["passed"]} == passing.keys()


def test_a_task_written_later_has_its_message_sent_after_the_suites_prompt(empty):
    empty.cli("import", suite(empty, case("bare", KIND, vars={})))
    empty.task("later", "later")
    empty.commit()
    assert sorted(task["runs"][0]["answer"] for task in empty.json("run").tasks.values()) == [
        "Be kind.",
        "Be kind. later",
    ]


def test_a_project_keeps_its_own_agent_which_gets_the_filled_prompt(project):
    before = files_of(project)
    assert project.json("import", suite(project, case("tone", KIND))).json["files"] == []
    assert files_of(project).items() >= before.items()
    assert project.only_trial()["answer"] == "good Be kind. Why?"


def test_defaults_scenarios_lists_and_files_of_tests_are_spelled_out(empty):
    empty.write("cases/a.yaml", [{"vars": {"question": ["One", "Two"]}}])
    empty.write(
        "cases/b.jsonl",
        json.dumps(
            {
                "vars": {"question": "Three"},
                "options": {"disableDefaultAsserts": True},
                "assert": [{"$ref": "#/assertionTemplates/polite"}],
            }
        ),
    )
    empty.write("rows.csv", 'question,__expected1,__expected2\n"Four, please",12,"not-icontains-any: a, b"\n')
    scenario = {"config": [{"vars": {"tone": "dry"}}], "tests": [{"vars": {"question": "Five in a {{tone}} way"}}]}
    default = {"vars": {"tone": "kind"}, "assert": [{"type": "contains", "value": "{{tone}}"}]}
    polite = {"type": "starts-with", "value": "Please"}
    keys = {"defaultTest": default, "scenarios": [scenario], "assertionTemplates": {"polite": polite}}
    assert empty.json("import", suite(empty, "file://cases/*", "rows.csv", **keys)).json["skipped"] == []
    assert {task["input"]["message"]: task["evaluation"]["promptfoo"]["assert"] for task in drafts(empty)} == {
        "One": [KIND],
        "Two": [KIND],
        "Three": [polite],
        "Four, please": [KIND, {"type": "equals", "value": "12"}, {"type": "not-icontains-any", "value": ["a", "b"]}],
        "Five in a dry way": [{"type": "contains", "value": "dry"}],
    }
    before = files_of(empty)
    assert "Wrote 0 tasks to tasks/regression/; 5 had been" in empty.cli("import", CONFIG).out
    assert files_of(empty) == before


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("\ufeffquestion;__expected\r\n\r\nWhy, then?;contains: kind\r\n;\r\n", None),
        ("question,__expected\nWhy, then?,contains: kind\n", "rows.csv:2: row 2 has a cell under no column's name"),
        ('question,__expected\n"Why,contains: kind\n', "rows.csv:2: row 2 has a stray or unclosed double quote"),
        ("question,__expected,__expected\nWhy,a,b\n", "two columns are named `__expected`"),
    ],
)
def test_a_table_is_read_as_it_was_meant_or_refused(empty, table, words):
    empty.write("rows.csv", table.encode())
    done = empty.cli("import", suite(empty, "file://rows.csv"))
    if words:
        assert done.code == 2 and words in done.err and drafts(empty) == []
    else:
        [task] = drafts(empty)
        assert (task["input"]["message"], task["evaluation"]) == ("Why, then?", {"promptfoo": {"assert": [KIND]}})


def test_rubrics_and_limits_become_agentevals_own_checks(empty):
    assertions = [
        {"type": "llm-rubric", "value": "Answers {{question}}", "provider": "openai:gpt-4.1"},
        {"type": "g-eval", "value": "Is clear"},
        {"type": "factuality", "value": "Because."},
        {"type": "latency", "threshold": 1500},
        {"type": "cost", "threshold": 0.01},
    ]
    assert empty.json("import", suite(empty, case("judged", *assertions))).json["skipped"] == []
    assert drafts(empty)[0]["evaluation"] == {
        "llm_rubric": [{"description": "Answers Why?", "min": 3}, {"description": "Is clear", "min": 3.8}],
        "reference": "Because.",
        "trajectory": {"max_seconds": 1.5, "max_cost": 0.01},
    }
    assert yaml.safe_load(files_of(empty)[".agenteval/config.yaml"])["scoring"] == {"judge": {"model": "gpt-4.1"}}


def test_a_task_that_lost_a_check_is_never_passed_off_as_whole(empty):
    similar = {"type": "similar", "value": "Be nice"}
    tests = [
        case("whole", KIND),
        case("unknown", KIND, similar),
        case("empty", KIND, {"type": "contains", "value": ""}),
        case("no value", KIND, {"type": "equals"}),
        case("missing", KIND, {"type": "javascript", "value": "file://gone.js"}),
        case("set", KIND, {"type": "assert-set", "assert": [KIND, similar]}),
        case("rubric", {"type": "llm-rubric", "value": "Is kind", "rubricPrompt": "Grade it."}),
        case("nothing left", similar),
        case("mean", KIND, similar, threshold=0.5),
        case("own scoring", KIND, assertScoringFunction="file://score.js"),
        case("other input", KIND, options={"prefix": "Hello. "}),
    ]
    done, tasks = empty.cli("import", suite(empty, *tests)), by_title(empty)
    assert {title: "partial" in task["tags"] for title, task in tasks.items()} == {
        "whole": False,
        **dict.fromkeys(("unknown", "empty", "no value", "missing", "set", "rubric"), True),
    }
    lost = f"{CONFIG}: tests[1].assert[1] is left out: agenteval has no counterpart of `similar`."
    assert lost in done.err and lost in files_of(empty)[f"tasks/regression/{tasks['unknown']['id']}.yaml"].decode()
    assert all(f"tests[{number}] is left out" in done.err for number in range(7, 11))
    assert "6 tasks lost a check and got the tag `partial`" in done.out


def test_importing_runs_none_of_the_suites_code_and_copies_no_key(empty, monkeypatch):
    ran = empty.path.parent / "ran"
    empty.write("code.py", f"open({str(ran)!r}, 'w')")
    empty.write("code.js", script := f"require('fs').writeFileSync({str(ran)!r}, '')")
    monkeypatch.setenv("DEPOT_KEY", key := "words-that-open-the-door")
    code = [{"type": "python", "value": "file://code.py"}, {"type": "javascript", "value": script}]
    tests = [
        "file://code.py:tests",
        case("made", KIND, vars={"question": "file://code.js"}),
        case("code", *code, {"type": "equals", "value": "file://code.js"}, options={"transform": "file://code.js"}),
        case("environment", KIND, {"type": "contains", "value": "{{ env.DEPOT_KEY }}"}),
    ]
    providers = [{"id": "openai:gpt-4o", "config": {"apiKey": key}}, "file://code.py"]
    result = empty.json("import", suite(empty, *tests, providers=providers, extensions=["file://code.js:hook"])).json
    assert not ran.exists() and by_title(empty).keys() == {"code", "environment"}
    assert [reason.partition(" ")[0] for reason in reasons(result)] == [
        "tests[0]",
        "extensions",
        "providers[0].config.apiKey",
        "providers[1]",
        "tests[1]",
        "tests[2]",
        "tests[2].assert[2]",
        "tests[3].assert[1]",
    ]
    assert [name for name, content in files_of(empty).items() if key.encode() in content] == [CONFIG]


def test_two_suites_keep_their_own_code_and_that_code_is_in_the_tasks_hash(project):
    for folder, word in (("a", "kind"), ("b", "rude")):
        project.write(f"{folder}/word.js", f"module.exports = {word!r}")
        project.write(f"{folder}/check.js", "module.exports = (output) => output.includes(require('./word'))")
        suite(project, case("same", {"type": "javascript", "value": "file://check.js"}), name=f"{folder}/{CONFIG}")
    first, second = (task["id"] for task in project.json("import", f"a/{CONFIG}", f"b/{CONFIG}").json["tasks"])
    before = project.json("run").tasks
    assert (before[first]["passed"], before[second]["passed"]) == (1, 0)
    project.write(copy := "tasks/_support/promptfoo/b/word.js", "module.exports = 'Why'")
    assert project.json("tasks").tasks[second]["hash"] != before[second]["hash"]
    assert f"{copy} differs from the suite's file" in project.cli("import", f"b/{CONFIG}").err


def test_a_second_suite_is_told_that_the_config_runs_the_prompt_of_the_first(empty):
    paths = [suite(empty, case(name, KIND), name=f"{name}/{CONFIG}") for name in "ab"]
    [reason] = reasons(empty.json("import", *paths).json)
    assert reason.startswith(f"prompts is not run, as the config has that of a/{CONFIG}")


def test_a_program_is_run_in_the_suites_folder(empty):
    empty.write("my evals/answer.sh", 'cat word.txt; echo "$1"')
    empty.write("my evals/word.txt", "Here: ")
    empty.cli("import", suite(empty, case("tone", KIND), name=f"my evals/{CONFIG}", providers=["exec: sh answer.sh"]))
    empty.commit()
    assert empty.only_trial()["answer"] == "Here: Be kind. Why?"
    assert empty.cli("run").code == 0


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"prompts": ["file://make.py:prompt"], "providers": ["exec: cat"]}, "file://make.py:prompt is code"),
        ({"prompts": ["{{ question | title }}"]}, "the template `{{ question | title }}` is not among"),
        ({"providers": ["file://provider.js"]}, "a command that calls file://provider.js"),
    ],
)
def test_a_suite_whose_prompt_or_model_cannot_be_run_gets_no_config_and_is_told_what_to_connect(empty, keys, words):
    done = empty.cli("import", suite(empty, case("tone", KIND), **keys))
    assert words in done.err and "Run `agenteval init`, and name under `agent`" in done.err
    assert ".agenteval/config.yaml" not in files_of(empty) and drafts(empty)[0]["input"]["context"] == {
        "question": "Why?"
    }


def test_a_model_gets_no_setting_that_it_refuses(empty):
    providers = [
        "anthropic:messages:claude-sonnet-4-20250514",
        {"id": "anthropic:messages:claude-sonnet-4-6", "config": {"top_p": 0.9}},
        "anthropic:messages:claude-opus-4-7",
        {"id": "anthropic:claude-sonnet-5", "config": {"temperature": 0.5, "top_p": 0.9}},
        {"id": "openai:gpt-5-mini", "config": {"temperature": 0.5}},
    ]
    empty.cli("import", suite(empty, case("tone", KIND), providers=providers))
    models = yaml.safe_load(files_of(empty)[".agenteval/config.yaml"])["models"]
    sampling = [(model.get("temperature"), model.get("top_p")) for model in models]
    assert sampling == [(0, None), (None, 0.9), (None, None), (None, None), (None, None)]


def test_a_value_that_promptfoo_reads_as_a_number_or_a_date_is_named(empty):
    empty.write(
        "cases.yaml", "- vars: {question: 007, day: '2025-01-02'}\n  assert: [{type: equals, value: 2025-01-02}]\n"
    )
    first, second = reasons(empty.json("import", suite(empty, "file://cases.yaml")).json)
    assert first.startswith("cases.yaml: line 1 has `007`") and second.startswith("cases.yaml: line 2 has `2025-01-02`")


def test_a_config_in_json_is_a_suite_too(empty):
    config = {"prompts": ["{{question}}"], "providers": ["openai:gpt-4o"], "tests": [case("Café hours", KIND)]}
    assert "Wrote 1 task" in empty.cli("import", empty.write("suite.json", json.dumps(config))).out
    assert drafts(empty)[0]["id"].startswith("cafe_hours_")


def test_a_suite_that_gives_no_task_or_too_many_writes_nothing(empty):
    done = empty.cli("import", suite(empty, "file://gone.csv"))
    assert done.code == 2 and "tests[0] names file://gone.csv, which was not found." in done.err
    done = empty.cli(
        "import", suite(empty, case("many", KIND, vars={name: list("0123456789") for name in "abcdefghi"}))
    )
    assert done.code == 2 and "over 50,000 tests" in done.err and files_of(empty).keys() == {CONFIG}


def test_a_write_that_fails_takes_back_the_others(empty):
    empty.write("check.py", "def get_assert(output, context): return True")
    empty.write("tasks/_support", "A file, where a folder should be.")
    path, before = suite(empty, case("code", {"type": "python", "value": "file://check.py"})), files_of(empty)
    assert empty.cli("import", path).code == 2 and files_of(empty) == before


def assertions_with_their_files(folder):
    """Counted from the suite's own YAML, with those of `defaultTest` once for each test."""
    config = yaml.safe_load((folder / CONFIG).read_text("utf-8"))
    default, tests = config.get("defaultTest", {}).get("assert", []), []
    for entry in config["tests"] if isinstance(config["tests"], list) else [config["tests"]]:
        files = folder.glob(entry.removeprefix("file://")) if isinstance(entry, str) else []
        tests += (
            [entry] if isinstance(entry, dict) else [t for f in files for t in yaml.safe_load(f.read_text("utf-8"))]
        )
    every = [one for test in tests or [{}] * (config["tests"] == []) for one in default + test.get("assert", [])]
    named = (re.match(r"file://([^:]+)", str(one.get("value"))) for one in every)
    return sum(not found or (folder / found[1]).exists() for found in named)


def test_nearly_every_assertion_of_the_public_suites_is_carried_over(tmp_path):
    written = carried = 0
    for folder in shared("data/promptfoo").iterdir():
        project = Project(tmp_path / folder.name)
        for file in filter(lambda path: path.is_file(), folder.rglob("*")):
            project.write(file.relative_to(folder), file.read_bytes())
        project.cli("import", CONFIG)
        written += assertions_with_their_files(folder)
        for checks in (task["evaluation"] for task in drafts(project)):
            lists = (
                checks.get("promptfoo", {}).get("assert", []),
                checks.get("llm_rubric", []),
                checks.get("trajectory", {}),
            )
            carried += sum(map(len, lists)) + ("reference" in checks)
    print(f"{carried} of {written} assertions were carried over.")
    assert written > 200 and 0.95 * written <= carried <= written
