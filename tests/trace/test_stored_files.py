"""Traces and the cache store each attached file once, and reports show it."""

import base64
import re
import shutil

import pytest

from agenteval.core.cache import Cache
from agenteval.ui.report.html import files as page_files
from agenteval.versions.store import runs
from tests.harness.pictures import ATTACHING_AGENT, PDF, png

PICTURE = png(side=300)
ENCODED = base64.b64encode(PICTURE).decode()


@pytest.fixture
def attaching(project, upstream):
    upstream.reply = lambda body: "A receipt."
    project.write("agent.py", ATTACHING_AGENT)
    project.write("attached/receipt.png", PICTURE)
    project.task("total", "receipt")
    project.commit()
    return project


def stored(project):
    return sorted((project.path / ".agenteval/runs").glob("*/files/*"))


def test_a_picture_is_stored_once_and_goes_with_its_last_run(attaching, monkeypatch):
    for cached in (0, 8):
        done = attaching.json("run", "--trials", 8)
        assert done.json["usage"]["cached_trials"] == cached
        assert all((attaching.path / run["trace"]).stat().st_size < 4000 for run in done.tasks["total"]["runs"])
    first, second = stored(attaching)
    assert first.samefile(second) and first.read_bytes() == PICTURE
    cache = Cache(attaching.path / ".git/agenteval", print)
    assert cache.counts()["file"] == 1 and cache.size() < 3 * len(PICTURE)
    cache.close()

    monkeypatch.setattr(runs, "KEPT_RUNS", 1)
    attaching.cli("run")
    assert [path.read_bytes() for path in stored(attaching)] == [PICTURE]
    attaching.write("attached/receipt.png", png(1))
    attaching.cli("run")
    assert [path.read_bytes() for path in stored(attaching)] == [png(1)]


def test_a_scorer_gets_the_whole_request_also_from_the_cache(attaching):
    attaching.write("tasks/_support/seen.py", f"def whole(trace):\n    return {ENCODED!r} in str(trace)\n")
    attaching.task("total", evaluation={"scorers": ["whole"]})
    assert attaching.only_trial()["passed"]
    again = attaching.json("run")
    assert again.json["usage"]["cached_trials"] == again.tasks["total"]["passed"] == 1


def test_a_trial_whose_file_has_left_the_cache_runs_again(attaching):
    attaching.cli("run")
    cache = Cache(attaching.path / ".git/agenteval", print)
    [name] = [name for name in cache._open() if ":file:" in name]
    cache._open().delete(name)
    cache.close()
    assert [attaching.json("run").json["usage"]["cached_trials"] for _ in range(2)] == [0, 1]


def test_two_versions_that_differ_only_in_a_picture_are_told_apart(attaching, upstream):
    upstream.reply = lambda body: "A receipt." if ENCODED in str(body) else "Noise."
    attaching.configure(gate={"method": "delta"})
    attaching.branch()
    attaching.write("attached/receipt.png", png(1))
    attaching.commit()
    done = attaching.json("diff", "main")
    assert done.statuses == {"total": "regressed"} and not done.json["unreached"]
    [change] = done.json["sent_changes"]
    assert change["part"] == "files"
    assert re.fullmatch(r"-unnamed \(image/png, 270 kB, \w+\)\n\+unnamed \(image/png, 5 kB, \w+\)", change["patch"])


def test_text_is_redacted_and_no_pattern_harms_a_picture(attaching, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "hunter2-hunter2")
    attaching.write("attached/ann-1234.json", '{"ssn": "x-y-z", "note": "pin 1234, hunter2-hunter2"}')
    attaching.configure(redact=[{"field": "ssn"}, {"pattern": r"\d{2,}"}])
    for _ in ("live", "cached"):
        trial = attaching.only_trial()
        text = b'{"ssn": "[redacted]", "note": "pin [redacted], [key hidden]"}'
        assert {path.read_bytes() for path in stored(attaching)} == {PICTURE, text}
        assert [file["name"] for file in attaching.trace(trial)[1]["files"]] == ["ann-[redacted].json", ""]
    cache = Cache(attaching.path / ".git/agenteval", print)
    rows = [cache._open()[name] for name in cache._open() if ":file:" in name]
    assert any(b"pin 1234, [agenteval-sealed:" in row for row in rows)
    cache.close()


@pytest.mark.parametrize("rule", [{"field": "files"}, {"field": "image_url"}, {"pattern": r"[\w+/]{200,}"}])
def test_a_rule_can_keep_a_picture_out(attaching, rule):
    attaching.write("attached/receipt.png", png())
    attaching.configure(redact=[rule])
    trace = str(attaching.trace(attaching.only_trial()))
    assert "[redacted]" in trace and "iVBOR" not in trace and not stored(attaching)


def test_show_and_the_page_have_each_file_once(attaching, monkeypatch):
    attaching.write("attached/terms.pdf", PDF)
    attaching.write("attached/logo.svg", "<svg onload='alert(1)'>ann@example.com</svg>")
    attaching.task("other", "receipt")
    attaching.cli("run", "--trials", 2)
    [path] = re.findall(
        r"terms.pdf \(application/pdf, \d+ bytes, \w+\) is in (\S+)", attaching.cli("show", "total").out
    )
    assert (attaching.path / path).read_bytes() == PDF
    assert path in [file["path"] for file in attaching.json("show", "total").json["sides"][0]["files"]]

    def page():
        return attaching.cli("report", "--format", "html").out

    whole = page()
    assert whole.count(ENCODED) == whole.count(base64.b64encode(PDF).decode()) == whole.count("&lt;svg onload") == 1
    assert "<svg onload" not in whole and "ann@example.com" not in whole
    monkeypatch.setattr(page_files, "FILES_UNTIL", 1000)
    assert ENCODED not in page() and "left out, as a page holds 1 kB of files" in page()
    shutil.rmtree(stored(attaching)[0].parent)
    assert "not on this machine" in page()


def test_a_tasks_files_are_stored_shown_and_named_in_every_format(project, upstream):
    upstream.reply = lambda body: "A receipt."
    project.write("prompt.txt", "Read it.")
    project.configure(
        agent={"builtin": {"prompt": "prompt.txt"}},
        models=[{"name": "small", "model": "small"}],
        redact=[{"field": "by"}],
    )
    project.write("tasks/core/receipt.png", PICTURE)
    project.write("tasks/core/note.txt", '{"by": "Ann"}')
    project.task("total", "receipt", input={"message": "How much?", "files": ["receipt.png", "note.txt"]})
    project.commit()
    for _ in ("live", "cached"):
        said, call, *_ = project.trace(project.only_trial())
        assert [file["name"] for file in said["files"]] == ["receipt.png", "note.txt"]
        assert call["files"] == said["files"][:1] and "Ann" not in str(call)
    assert sorted(path.read_bytes() for path in stored(project)) == [b'{"by": "[redacted]"}'] * 2 + [PICTURE] * 2
    assert project.cli("show", "total").out.count("file: receipt.png (image/png, 270 kB") == 1
    for name in ("html", "markdown", "junit", "csv"):
        report = project.cli("report", "--format", name).out
        assert "receipt.png" in report and "note.txt" in report and report.count(ENCODED) == (name == "html")
