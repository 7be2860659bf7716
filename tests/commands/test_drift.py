import json
from xml.etree import ElementTree

import pytest

import agenteval
from tests.harness.upstream import Raw, completion, echo

MARCH, JUNE = "small-2030-03-01", "small-2030-06-01"


def serve(upstream, version, fails=()):
    """The provider reports `version`, and answers the tasks in `fails` badly."""

    def reply(body):
        text = "no" if body["messages"][-1]["content"] in fails else echo(body)
        return completion(body | {"model": version}, {"role": "assistant", "content": text})

    upstream.reply = reply
    upstream.requests.clear()


def save(project, upstream, *flags):
    project.task("kind", "good")
    project.task("plain", "plain")
    project.commit()
    serve(upstream, MARCH)
    assert project.cli("baseline", "save", *flags).code == 0
    project.commit()
    project.file = project.path / "baselines/default.json"
    return project


@pytest.fixture
def saved(project, upstream):
    return save(project, upstream, "--trials", 4)


def edit_baseline(project, edit):
    content = json.loads(project.file.read_text())
    edit(content)
    project.file.write_text(json.dumps(content))


def test_it_runs_the_baselines_code_and_not_todays_and_replays_nothing(saved, upstream):
    saved.write("prompt.txt", "bad")
    saved.task("plain", "never")
    saved.configure(gate={"max_increase": {"tokens": 0.1}})
    saved.commit()
    notes = saved.git("for-each-ref", "refs/notes")
    for _ in range(2):
        serve(upstream, MARCH)
        result = agenteval.drift(repo=saved.path)
        assert (result.verdict, result.statuses) == ("ok", ["unchanged"] * 2)
        assert len(upstream.requests) == sum(task.head.trials for task in result.tasks)
    assert result.base.model_versions == result.head.model_versions == [MARCH]
    assert MARCH in result.notices[0] and saved.git("for-each-ref", "refs/notes") == notes


def test_a_worse_model_is_confirmed_and_named_as_text_in_every_format(saved, upstream, tmp_path):
    serve(upstream, f"{JUNE}<script>@all\x1b[2J", fails=["kind"])
    files = [tmp_path / f"drift.{extension}" for extension in ("json", "md", "html", "xml")]
    done = saved.cli("drift", *(word for file in files for word in ("-o", file)))
    result, markdown, page, junit = (file.read_text() for file in files)
    assert done.code == 1
    assert [(task["status"], task["base"]["score"]) for task in json.loads(result)["tasks"]] == [
        ("regressed", 1),
        ("unchanged", 1),
    ]
    for text in (done.out, result, markdown, page, junit):
        assert MARCH in text and JUNE in text and "\x1b" not in text
        assert not any(advice in text for advice in ("Agenteval-Accept", "agenteval blame", "Do not merge"))
    assert "<script>@all" not in page and ElementTree.fromstring(junit).get("failures") == "1"


def test_one_stored_trial_cannot_confirm_a_drop(project, upstream):
    save(project, upstream)
    serve(upstream, JUNE, fails=["kind"])
    done = project.json("drift")
    assert done.code == 4 and "too-few-stored-trials" in done.codes and "--trials 4" in done.reasons


@pytest.mark.parametrize("stored", [[True] * 4, [True, False, False, False]])
def test_it_is_never_green_when_every_task_fails(saved, upstream, stored):
    def edit(content):
        for task in content["tasks"]:
            task.update(passed=stored, scores=list(map(float, stored)))

    edit_baseline(saved, edit)
    serve(upstream, JUNE, fails=["kind", "plain"])
    done = saved.json("drift")
    assert done.code == 4 and "nothing-passes-now" in done.codes and "base-needed" not in done.codes


def test_a_refused_key_is_incomplete(saved, upstream):
    upstream.reply = lambda body: Raw(status=401)
    assert saved.cli("drift").code == 4


def test_an_old_baseline_says_that_it_has_no_versions(saved):
    edit_baseline(saved, lambda content: content.pop("model_versions"))
    done = saved.cli("drift")
    assert done.code == 0 and "has no model versions" in done.out and MARCH in done.out


def test_it_runs_nothing_without_a_baseline_its_code_or_its_scoring_rules(saved, upstream):
    upstream.requests.clear()
    assert saved.cli("drift", "--baseline", "other").code == 2
    edit_baseline(saved, lambda content: content.update(fingerprint="gone"))
    done = saved.json("drift")
    assert (done.code, done.codes) == (4, ["drift-code-gone"])
    assert [saved.cli("drift", "--format", name).code for name in ("table", "markdown", "html", "junit")] == [4] * 4
    edit_baseline(saved, lambda content: content.update(scoring_version=0))
    done = saved.json("drift")
    assert (done.code, done.codes, upstream.requests) == (4, ["scoring-rules-differ"], [])


def test_a_baseline_of_uncommitted_code_runs_on_its_own_model(project, upstream):
    project.task("kind", "good")
    project.write("prompt.txt", "good, and not committed")
    project.cli("baseline", "save", "large", "--model", "large")
    upstream.requests.clear()
    assert project.cli("drift", "--baseline", "large").code == 0
    assert {request["model"] for request in upstream.requests} == {"large"}


@pytest.mark.parametrize("edited", [False, True])
def test_a_diff_does_not_block_on_drift_but_says_so(saved, upstream, tmp_path, edited):
    saved.branch()
    if edited:
        saved.write("prompt.txt", "good, reworded")
    serve(upstream, JUNE, fails=["kind"])
    done = saved.cli("diff", "--baseline", "default", "--no-cache", "-o", tmp_path / "diff.json")
    result = json.loads((tmp_path / "diff.json").read_text())
    kind, plain = result["tasks"]
    assert (done.code, kind["drift"], kind["base"]["score"], kind["head"]["score"]) == (0, True, 1, 0)
    codes = {finding["code"] for finding in result["findings"]}
    assert {"baseline-drifted", "model-versions"} <= codes and "never-passes" not in codes and not plain["drift"]
    assert MARCH in done.out and JUNE in done.out and "`agenteval drift`" in done.out
    assert "1 task fell" in done.out.splitlines()[0]


def test_a_metric_that_falls_while_every_task_passes_is_drift_and_not_the_branchs_doing(project, upstream):
    project.write(
        "agent.py",
        """\
        from llm import ask

        def answer(message):
            return {"output": "found", "retrieved": [{"id": name, "text": name} for name in ask(message).split()]}
        """,
    )
    for number in range(12):
        project.task(f"t{number}", evaluation={"retrieved": {"relevant": ["a"], "k": 3}})
    project.commit()
    upstream.reply = lambda body: "a b c"
    assert project.cli("baseline", "save").code == 0
    project.branch()
    project.configure(gate={"metrics": {"precision@3": {"min": 0.9}}})
    assert project.cli("drift").code == 0  # the baseline never met that minimum

    upstream.reply = lambda body: "c b a"
    done = project.json("drift")
    assert done.code == 1 and "mrr fell from 1.00 to 0.33" in done.reasons and "Agenteval-Accept" not in done.out
    project.configure(gate={"metrics": {name: {"max_drop": 0.9} for name in ("mrr", "ndcg@3")}})
    assert project.cli("drift").code == 0

    project.configure()
    done = project.json("diff", "--baseline", "default", "--no-cache")
    assert done.code == 0 and "baseline-drifted" in done.codes
