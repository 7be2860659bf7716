"""Follows docs/adding-a-check.md on a copy of the package."""

import json
import os
import re
import shutil

from tests.harness import ROOT
from tests.harness.upstream import echo


def test_a_new_check_is_one_file_and_one_line(project, upstream, tmp_path):
    copy = tmp_path / "copy"
    shutil.copytree(ROOT / "agenteval", copy / "agenteval")
    page = (ROOT / "docs/adding-a-check.md").read_text()
    for path, code in re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (copy / path).write_text(code)
    lines = "".join(f"    {line}\n" for line in re.findall(r'`("\w+\.\w+",)`', page))
    registry = copy / "agenteval/checks/registry.py"
    registry.write_text(registry.read_text().replace("\n]\n", f"\n{lines}]\n", 1))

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
    assert (wordy["message"], wordy["labels"]) == ("answer has 2 words (limit 1)", ["WORDY", "ANSWER_ERROR"])
    assert (rude["check"], rude["message"]) == ("tone", "turn 1: answer is not kind: curt")
    assert {"max_words", "tone"} <= cli("schema", "task")["$defs"]["Evaluation"]["properties"].keys()
