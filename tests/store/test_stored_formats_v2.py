"""tests/formats/v2 was written by the release at 6c00b79, with a scripted model. Never edit it.

test_stored_formats.py runs its project and opens its two reports. These tests open the rest. `configs/parsed.json`,
`log.json` and `traces/*.shown.json` hold what that release itself read from the configs, the note and the traces.
"""

import json
import shutil

import pytest

from agenteval.suite.config.file import parse_config
from agenteval.versions.repo.git import Repo
from agenteval.versions.store.baselines import parse_baseline
from agenteval.versions.store.notes import read_notes
from agenteval.versions.store.reviews import parse_reviews
from tests.harness import ROOT

RELEASE = ROOT / "tests/formats/v2"
TRACES = {"nested": "trace.jsonl", "simulated": "traces/simulated.jsonl", "workspace": "traces/workspace.jsonl"}


def stored(name):
    return json.loads((RELEASE / name).read_bytes())


def like(new, old):
    """`new` without the fields that `old` lacks, since a later release may add some."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: like(value, old[key]) for key, value in new.items() if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(like, new, old))
    return new


@pytest.fixture
def released(empty):
    shutil.copytree(RELEASE, empty.path, dirs_exist_ok=True)
    empty.commit()
    return empty


def test_every_task_keeps_its_id_and_hash(released):
    listed, baseline = released.json("tasks"), stored("baselines/default.json")
    hashes = {name: task["hash"] for name, task in listed.tasks.items()}
    assert len(hashes) == 6 and hashes == {task["id"]: task["hash"] for task in baseline["tasks"]}
    assert listed.json["library_hash"] == baseline["library_hash"]


@pytest.mark.parametrize("name", stored("configs/parsed.json"))
def test_a_config_means_what_it_meant(name):
    then = stored("configs/parsed.json")[name]
    assert like(parse_config((RELEASE / name).read_bytes()).model_dump(mode="json"), then) == then


def test_the_baseline_and_the_review_open_whole():
    then = stored("baselines/default.json")
    baseline = parse_baseline((RELEASE / "baselines/default.json").read_bytes(), "default")
    assert like(json.loads(baseline.to_bytes()), then) == then

    then = stored(".agenteval/reviews.jsonl")
    [review] = parse_reviews((RELEASE / ".agenteval/reviews.jsonl").read_bytes()).earlier.values()
    assert like(review.model_dump(), then) == then


def test_the_note_opens_whole_and_log_gives_its_scores(released):
    released.git("notes", "--ref", "agenteval", "add", "--file", "note.jsonl")
    commit, then = released.git("rev-parse", "HEAD"), stored("note.jsonl")
    [note] = read_notes(Repo.discover(released.path), [commit]).by_commit[commit]
    assert like(note.model_dump(), then) == then

    [logged] = [point for point in stored("log.json")["commits"] if point["subject"] == "Review"]
    scores = {key: logged[key] for key in ("library_hash", "scoring_version", "score", "pass_rate", "tasks", "trials")}
    assert like(released.json("log").json["commits"], [scores]) == [scores]


@pytest.mark.parametrize("task", TRACES)
def test_show_gives_every_step_of_a_saved_trace(released, task):
    [trace] = [one["runs"][0]["trace"] for one in stored("run.json")["tasks"] if one["id"] == task]
    folder = released.write(trace, (RELEASE / TRACES[task]).read_bytes()).parents[1]
    shutil.copy(RELEASE / "run.json", folder / "result.json")
    then = stored(f"traces/{task}.shown.json")
    assert like(released.json("show", task).json, then) == then


def test_the_fixture_has_a_shortened_record():
    lines = map(json.loads, (RELEASE / "trace.jsonl").read_bytes().splitlines())
    [short] = [line for line in lines if line["format"] == 2]
    whole = stored("traces/nested.shown.json")["sides"][0]["steps"][short["step_index"]]
    assert (len(short["prompt"]), len(whole["prompt"])) == (2, 14)
