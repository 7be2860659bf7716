"""Each folder of tests/formats/ was written by a release. Never edit one: every later release must open it whole."""

import json
import shutil

import pytest

from agenteval.core.trace.records import from_jsonl
from agenteval.versions.store.runs import parse_result
from tests.harness import ROOT

RELEASES = sorted((ROOT / "tests/formats").iterdir())


def holds(new, old):
    """A later release may add fields."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_stored_project_keeps_its_hashes_reviews_and_scores(empty, upstream, release):
    shutil.copytree(release, empty.path, dirs_exist_ok=True)
    empty.commit()
    upstream.reply = lambda body: json.dumps({"scores": {"tone": {"score": 4, "reason": "Kind."}}})
    stored = json.loads((release / "baselines/default.json").read_text())
    today = empty.json("run", "-o", "../today.json")
    assert today.json["library_hash"] == stored["library_hash"]
    assert [[run["score"] for run in task["runs"]] for task in today.json["tasks"]] == [
        task["scores"] for task in stored["tasks"]
    ]
    assert today.tasks["nested"]["runs"][0]["reviews"][0]["score"] == 2
    for saved in ("baselines/default.json", "run.json"):
        compared = empty.json("compare", saved, "../today.json")  # each release so far had other scoring rules
        assert compared.code == 4 and "scoring-rules-differ" in compared.codes
        assert set(compared.statuses.values()) == {"unchanged"}


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_stored_reports_and_traces_open_whole(release):
    for name in ("run.json", "diff.json"):
        content = (release / name).read_bytes()
        read, stored = json.loads(parse_result(content, name).model_dump_json()), json.loads(content)
        del read["reasons"][len(stored["reasons"]) :]  # The stored ones are followed by one for each regressed task.
        assert holds(read, stored)
    trace, skipped = from_jsonl((release / "trace.jsonl").read_bytes())
    assert (skipped, trace.outcome, trace.calls[0].args, trace.end.state) == (
        0,
        "completed",
        {"amount": 5},
        {"paid": 5},
    )
