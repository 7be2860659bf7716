"""Follows CONTRIBUTING.md and the README of the checks on a copy of the package."""

import json
import os
import re
import shutil
from textwrap import indent

import pytest

from tests.harness import ROOT
from tests.harness.upstream import Raw, echo

CONTRIBUTING = (ROOT / "CONTRIBUTING.md").read_text()


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(ROOT / "agenteval", tmp_path / "copy/agenteval")
    return tmp_path / "copy"


def test_every_file_that_it_names_exists():
    named = re.findall(r"`((?:core|suite|stats|versions|gateway|runner|commands|ui|worker)/[\w./]*)`", CONTRIBUTING)
    assert named and [path for path in named if not (ROOT / "agenteval" / path).exists()] == []


def test_a_new_finding_about_one_trial_touches_two_files(project, upstream, copy):
    (catalogue, kind), (observing, seeing) = re.findall(r"```python\n# In ([\w/.]+).*\n((?s:.*?))```", CONTRIBUTING)
    (copy / catalogue).write_text((copy / catalogue).read_text().replace("\nTOPICS =", f"\n{kind}TOPICS ="))
    source = (copy / observing).read_text() + indent(seeing, "    ")
    (copy / observing).write_text(f"from agenteval.core import catalogue\n{source}")

    def reply(body):
        reason = "length" if body["messages"][-1]["content"] == "cut" else "stop"
        return Raw({"choices": [{"message": {"role": "assistant", "content": "good"}, "finish_reason": reason}]})

    upstream.reply = reply
    project.task("cut", "good")
    project.task("whole", "good")
    for cached in (0, 2):
        out, err = project.spawn("run", "--format", "json", env=os.environ | {"PYTHONPATH": str(copy)}).communicate()
        assert out, err
        result = json.loads(out)
        assert result["usage"]["cached_trials"] == cached
        assert [(one["code"], one["task"]) for one in result["findings"]] == [("reply-cut", "cut")]
        assert result["notices"] == ["A reply of small was cut short. Raise `max_tokens`."]


def test_a_new_check_is_one_short_file_and_an_entry_in_the_registry(project, upstream, copy):
    page = CONTRIBUTING + (ROOT / "agenteval/suite/checks/README.md").read_text()
    examples = re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL)
    assert len(examples[0][1].splitlines()) <= 10
    for path, code in examples:
        (copy / path).write_text(code)
    registry = copy / "agenteval/suite/checks/registry.py"
    for module, name in re.findall(r"`(\w+)\.(\w+),`", page):
        listed = registry.read_text().replace("\n]\n", f"\n    {module}.{name},\n]\n", 1)
        registry.write_text(f"from agenteval.suite.checks import {module}\n{listed}")

    def cli(*args):
        out, err = project.spawn(*args, env=os.environ | {"PYTHONPATH": str(copy)}).communicate()
        assert out, err
        return json.loads(out)

    project.task("old", "good")
    old_hash = project.json("run").tasks["old"]["hash"]
    project.task("brief", evaluation={"max_words": 2})
    project.task("wordy", evaluation={"max_words": 1, "must_contain": "good"})
    project.task("rude", turns=[{"message": "hi", "evaluation": {"tone": "kind"}}])
    own_rule = {"name": "own", "check": "max_words", "labels": "WORDY"}
    project.configure(labels=[own_rule], scoring={"judge": {"model": "judge"}})
    verdict = json.dumps({"scores": {"turn 1: tone": {"score": 2, "reason": "curt"}}})
    upstream.reply = lambda body: verdict if body["model"] == "judge" else echo(body)

    tasks = {task["id"]: task for task in cli("run", "--format", "json")["tasks"]}
    assert {name: task["score"] for name, task in tasks.items()} == {"old": 1, "brief": 1, "wordy": 0.5, "rude": 0}
    assert tasks["old"]["hash"] == old_hash
    [wordy], [rude] = (tasks[name]["runs"][0]["failures"] for name in ("wordy", "rude"))
    assert (wordy["message"], wordy["labels"]) == ("answer has 2 words (limit 1)", ["WORDY"])
    assert (rude["check"], rude["message"]) == ("tone", "turn 1: answer is not kind: curt")
    assert {"max_words", "tone"} <= cli("schema", "task")["$defs"]["Evaluation"]["properties"].keys()

    project.task("brief", evaluation={"max_words": "few"})
    _, err = project.spawn("tasks", env=os.environ | {"PYTHONPATH": str(copy)}).communicate()
    assert "`evaluation.max_words` must be a whole number" in str(err)
