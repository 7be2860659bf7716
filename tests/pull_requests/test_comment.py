"""`comment` in checkouts made as CI makes them."""

import json
import os

import pytest

from agenteval.ci.cache_guard import has_redaction_rules
from agenteval.versions.project import Project as Opened
from tests.harness.project import Project
from tests.harness.samples import break_agent


def check_out(published, commit, *depth):
    """As actions/checkout does it: one commit, detached, with no branch."""
    published.git("push", "-q", "origin", f"{commit}:refs/pull/7/merge")
    job = Project(published.path.with_name("job"))
    job.git("remote", "add", "origin", f"file://{published.path.with_name('remote.git')}")
    job.git("fetch", "-q", "--no-tags", *depth, "origin", f"{commit}:refs/remotes/pull/7/merge")
    job.git("checkout", "-q", "--detach", commit)
    return job


def merged(published):
    published.git("switch", "-q", "--detach", "main")
    published.git("merge", "-q", "--no-ff", "--no-edit", "feature")
    return published.git("rev-parse", "HEAD")


def test_a_shallow_checkout_of_the_merge(published, github):
    published.task("other", "other")
    published.task("meant", "good")
    lagging_base = published.commit()
    break_agent(published)
    published.task("kind", "kind")
    published.commit("Meant\n\nAgenteval-Accept: meant")
    head = published.git("rev-parse", "HEAD")
    for _ in range(70):  # deeper than the first fetch
        head = published.git("commit-tree", "-p", head, "-m", "More", "HEAD^{tree}")
    published.git("merge", "-q", head)
    published.git("switch", "-q", "main")
    tip = published.commit("Another's\n\nAgenteval-Accept: suite")
    github.pull_request(lagging_base, head)
    job = check_out(published, merged(published), "--depth=1")

    done = job.cli("comment", "-o", "result.json")
    result = json.loads((job.path / "result.json").read_text())
    statuses = {task["id"]: task["status"] for task in result["tasks"]}
    assert statuses == {"kind": "unchanged", "kind@base": "regressed", "meant": "accepted", "other": "unchanged"}
    assert (done.code, result["base"]["commit"]) == (1, tip)
    [body] = github.bodies
    assert all(text in body for text in ("Task `kind` is edited", 'answer lacks "good"', f"feature {head[:7]}"))


def test_the_command_that_drafts_a_task_names_only_commits_that_the_author_has(published, github):
    fork = published.git("rev-parse", "HEAD")
    published.git("switch", "-q", "-c", "feature")
    published.write("prompt.txt", (published.path / "prompt.txt").read_text() + "\nNever promise a refund.\n")
    head = published.commit()
    published.git("switch", "-q", "main")
    github.pull_request(published.commit("Another's"), head)
    assert check_out(published, merged(published), "--depth=1").cli("comment").code == 0
    assert f"`agenteval diff {fork[:10]}..{head[:10]} --draft`" in github.bodies[0]


def test_a_merge_request_is_not_blamed_for_what_main_gained(published, gitlab):
    fork = published.git("rev-parse", "HEAD")
    published.task("newer", "better")
    published.write("prompt.txt", "good better")
    tip = published.commit()
    published.git("push", "-q", "origin", "main")
    published.git("switch", "-q", "-c", "feature", fork)
    head = published.commit()
    gitlab.setenv(CI_MERGE_REQUEST_DIFF_BASE_SHA=tip, CI_COMMIT_SHA=head)
    job = check_out(published, head)
    assert job.cli("comment").code == 0 and f"`main {fork[:7]}`" in gitlab.bodies[0]
    assert job.git("rev-parse", "--is-shallow-repository") == "false"


def test_history_that_cannot_be_fetched_is_not_ok(published, github):
    head = break_agent(published)
    github.pull_request("1" * 40, head)
    done = check_out(published, head, "--depth=1").cli("comment")
    assert done.code == 2 and "fetch-depth: 0" in done.err and "NOT TESTED" in github.bodies[0]


@pytest.mark.parametrize("source", ["fork/agent", None])
def test_never_runs_a_fork_with_the_repositorys_secrets(published, github, upstream, source):
    github.pull_request(published.git("rev-parse", "main"), break_agent(published), "pull_request_target", source)
    done = published.cli("comment")
    assert (done.code, upstream.requests) == (2, []) and "workflow_run" in done.err


def test_a_merge_queue_is_judged_and_other_events_are_refused(published, github):
    group = {"base_sha": published.git("rev-parse", "main"), "head_sha": break_agent(published)}
    github.event("merge_group", merge_group=group | {"base_ref": "refs/heads/main"})
    assert published.cli("comment").code == 1 and "REGRESSED" in github.summary.read_text()
    github.event("push", after=group["head_sha"])
    assert "has no pull request" in published.cli("comment").err


def test_a_dry_run_outside_ci_judges_the_working_tree(published):
    published.write("prompt.txt", "bad")
    done = published.cli("comment", "--dry-run", "-o", "result.json")
    assert done.code == 1 and done.out.count("REGRESSED") == 1 and (published.path / "result.json").exists()


def test_redaction_rules_on_either_side_keep_the_cache_private(published, github):
    assert not has_redaction_rules(Opened(published.path), {})
    published.task("private", "good", redact=[{"field": "email"}])
    base = published.commit()
    published.git("rm", "-q", "tasks/core/private.yaml")
    github.pull_request(base, published.commit())
    assert has_redaction_rules(Opened(published.path), os.environ)
    published.configure(redact=[{"field": "email"}])
    published.commit()
    assert has_redaction_rules(Opened(published.path), {})


@pytest.mark.parametrize(
    ("forge", "path"), [("github", ".github/workflows/agenteval.yml"), ("gitlab", ".gitlab-ci.yml")]
)
def test_init_writes_a_workflow_and_overwrites_nothing(empty, forge, path):
    assert f"wrote {path}" in empty.cli("init", "--ci", forge).out
    empty.write(path, "mine")
    assert f"kept  {path}" in empty.cli("init", "--ci", forge).out and (empty.path / path).read_text() == "mine"


def test_blame_puts_the_culprit_line_in_the_comment_and_the_page(published):
    published.branch()
    published.write("prompt.txt", "<b>@everyone</b>\n")
    published.commit("Greet all")
    done = published.cli("comment", "--dry-run", "--blame", "-o", "../page.html")
    assert done.code == 1 and "**Cause:** `prompt.txt:1` from " in done.out
    assert "\n+<b>@everyone</b>\n```" in done.out
    page = (published.path / "../page.html").read_text()
    assert "<code>prompt.txt:1</code>" in page and "&lt;b&gt;@everyone" in page
