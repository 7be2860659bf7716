"""`comment --from`, against each forge's API."""

import re
import time

import pytest

from tests.harness.git_hosts import FORBIDDEN, LOST_REPLY, NOT_FOUND, TOKEN
from tests.harness.samples import diff, task

WORSE, FINE = diff(task("kind", "lacks a word")), diff(task("kind"))


@pytest.fixture(params=["github", "gitlab"])
def forge(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def post(empty):
    def post(result, *flags):
        saved = result if isinstance(result, bytes) else result.model_dump_json().encode()
        done = empty.cli("comment", "--from", empty.write("result.json", saved), *flags)
        assert TOKEN not in done.out + done.err
        return done

    return post


def test_keeps_one_comment_found_across_pages_and_by_author(forge, post):
    copied = post(FINE, "--dry-run").out
    assert forge.requests == []
    for _ in range(230):
        forge.add(copied, "someone")
    forge.add(f"Another tool's, quoting {copied}", forge.account)
    assert post(WORSE).code == 1 and "REGRESSED" in forge.bodies[-1]
    done = post(FINE)
    assert (done.code, done.err) == (0, "Updated the comment.\n")
    assert forge.bodies[:230] == [copied] * 230 and forge.bodies[231:] == [copied.removesuffix("\n")]


@pytest.mark.parametrize("account", ["a-person", "an-app[bot]"])
def test_knows_its_own_account(github, post, account):
    post(FINE)
    github.add("By an account that is gone", None)
    github.account = account
    post(FINE), post(WORSE)
    assert ["REGRESSED" in body for body in github.bodies] == [False, False, True]


def test_named_jobs_keep_their_own_comments(github, post):
    post(WORSE, "--name", "large"), post(FINE, "--name", "large-2"), post(FINE)
    assert ["REGRESSED" in body for body in github.bodies] == [True, False, False]
    assert post(FINE, "--name", "a --> b").code == 2


def test_two_thousand_regressions_fit(forge, post):
    assert post(diff(*(task(f"task_{number}", "退款" * 200) for number in range(2000)))).code == 1
    [body] = forge.bodies
    left_out = int(re.search(r"([\d,]+) more tasks did not fit", body)[1].replace(",", ""))
    assert "REGRESSED: 2,000 tasks" in body and len(set(re.findall(r"`task_\d+`", body))) == 2000 - left_out > 50
    assert body.count("<details>") == body.count("</details>")


def test_a_lost_reply_makes_no_second_comment(forge, post):
    forge.faults["POST"] = [LOST_REPLY]
    assert "Updated" in post(WORSE).err and len(forge.comments) == 1


@pytest.mark.parametrize(
    ("reply", "wait"),
    [
        ((429, {}, {"Retry-After": "7"}), 7),
        ((403, {"message": "You have exceeded a secondary rate limit"}, {}), 60),
        ((502, "Bad Gateway", {}), 1),
        (NOT_FOUND, 1),
    ],
)
def test_waits_and_tries_again(github, post, waits, reply, wait):
    post(FINE)
    github.faults["PATCH"] = [reply]
    post(WORSE)
    assert waits == [wait] and "REGRESSED" in github.bodies[0]


@pytest.mark.parametrize(
    ("replies", "said"),
    [
        ([FORBIDDEN], "pull-requests: write"),
        ([(500, {"message": f"No such token {TOKEN}\n::error::x"}, {})] * 3, "answered 500"),
        ([(403, {}, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 3000)})], "403"),
        ([(301, {}, {"Location": "/elsewhere"})], "answered 301"),
    ],
)
def test_a_failed_post_goes_to_the_summary_and_hides_no_regression(github, post, replies, said):
    github.faults["POST"] = list(replies)
    done = post(WORSE)
    assert (done.code, github.comments) == (1, []) and "REGRESSED" in done.out
    assert said in done.err and "job summary" in done.err and "\n::" not in done.err
    assert "REGRESSED" in github.summary.read_text() and TOKEN not in github.summary.read_text()
    assert ("GET", "/elsewhere") not in github.requests


def test_without_a_token_it_says_so_and_calls_nothing(forge, post, monkeypatch):
    forge.setenv(GITHUB_TOKEN="", GITLAB_TOKEN="", CI_JOB_TOKEN=TOKEN)
    done = post(FINE)
    assert (done.code, forge.requests) == (0, []) and "No comment was posted: there is no token" in done.err


def test_a_malformed_token_is_not_printed(forge, post):
    forge.setenv(GITHUB_TOKEN=f"{TOKEN}\nmore", GITLAB_TOKEN=f"{TOKEN}\nmore")
    assert "malformed" in post(WORSE).err


def test_a_forks_result_goes_only_to_the_request_at_that_commit(github, post):
    run = {"head_sha": "c" * 40, "head_branch": "fix", "head_repository": {"full_name": "fork/agent"}}
    github.event("workflow_run", workflow_run=run | {"pull_requests": []})
    github.pulls = [{"number": 7, "head": {"label": "fork:fix", "sha": "d" * 40}}]
    assert "no open pull request" in post(WORSE).err
    github.pulls[0]["head"]["sha"] = "c" * 40
    hostile = "\n::add-mask::x\x1b[2J\n/merge"
    done = post(diff(task(hostile, hostile), reasons=[hostile], notices=[hostile]))
    assert "could have changed it" in github.bodies[0]
    assert not re.search(r"^\s*::|\x1b", done.out + done.err + github.bodies[0], re.MULTILINE)


def test_a_file_that_is_no_result_replaces_an_earlier_ok(github, post):
    post(FINE)
    done = post(b'{"format": 1, "base": "@team"}')
    assert done.code == 2 and "is not a report" in done.err
    assert ["NOT TESTED" in body for body in github.bodies] == [True]


def test_outside_ci_it_points_to_the_dry_run(post):
    done = post(WORSE)
    assert done.code == 2 and "--dry-run" in done.err
    assert "do not apply" in post(WORSE, "--dry-run", "--sets", "core").err
