import io
import shlex
import subprocess
import time

import pytest

from tests.harness.processes import alive, all_end
from tests.harness.project import AGENT, Project
from tests.harness.samples import break_agent, push

DELTA = {"method": "delta"}


@pytest.fixture
def hooked(published):
    published.cli("hook", "install")
    return published


@pytest.fixture
def by_hand(published, monkeypatch):
    """`hook run` for the current branch, which saves a push's start-up."""
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO()))
    return lambda: published.cli("hook", "run")


def on_main(project, **sections):
    project.configure(gate=DELTA, **sections)
    project.commit()
    project.git("push", "-q", "--no-verify", "origin", "main")


def remote_branches(project):
    return [line.rpartition("/")[2] for line in project.git("ls-remote", "--heads", "origin").splitlines()]


def test_an_ignored_file_that_the_agent_was_seen_to_read_is_tested(published, by_hand):
    on_main(published, agent={"python": "agent:answer", "ignore": ["*.txt"]})
    published.branch()
    published.write("prompt.txt", "bad")
    published.commit()
    done = by_hand()
    assert done.code == 0 and "going by agent.ignore" in done.out + done.err
    published.cli("run", "main")
    assert by_hand().code == 1


def test_blocks_a_regression_until_it_is_accepted_as_told(hooked):
    break_agent(hooked)
    hooked.task("added", "added")
    (hooked.path / "tasks/core/kind.yaml").unlink()
    hooked.commit()
    hooked.write("prompt.txt", "good")  # only in the working tree
    done = push(hooked, "--porcelain", "main:harmless", "feature")
    assert (done.code, done.out, remote_branches(hooked)) == (1, "", ["main"])
    assert 'answer lacks "good"' in done.err and "git push --no-verify" in done.err
    steps = dict(map(str.strip, line.split(":", 1)) for line in done.err.splitlines() if ":  " in line)
    assert "bad kind" in hooked.cli(*shlex.split(steps["See why"])[1:]).out
    hooked.git(*shlex.split(steps["Accept it"])[1:])
    assert push(hooked, "feature").code == 0


def test_the_default_branch_is_judged_against_a_tip_that_was_never_fetched(hooked, tmp_path):
    hooked.git("clone", "-q", str(tmp_path / "remote.git"), str(tmp_path / "other"))
    other = Project(tmp_path / "other")
    other.task("newer", "better")
    other.write("prompt.txt", "good better")
    other.commit()
    other.git("push", "-q")
    known = hooked.git("rev-parse", "origin/main")
    done = push(hooked, "--force", "main")
    assert done.code == 1 and "newer@base" in done.err
    assert hooked.git("rev-parse", "origin/main") == known


def test_with_no_known_default_a_branch_is_judged_against_its_tip_and_accepted_on_itself(hooked):
    hooked.git("branch", "-m", "develop")
    hooked.git("push", "-q", "--no-verify", "origin", "develop")
    hooked.git("update-ref", "-d", "refs/remotes/origin/main")
    break_agent(hooked, branch=None)
    hooked.git("switch", "-q", "-c", "elsewhere")
    done = push(hooked, "develop")
    assert done.code == 1 and "Accept it:       git checkout develop && git commit" in done.err


def test_a_regression_on_the_local_main_cannot_ride_out_on_a_branch(hooked):
    break_agent(hooked, branch=None)
    assert "feature is worse than origin/main" in push(hooked, "HEAD:feature").err


def test_the_settings_come_from_base(hooked, by_hand, upstream):
    hooked.task("slow", "good", folder="nightly")
    on_main(hooked, hook={"sets": "core"})
    hooked.configure(agent={"python": "agent:answer", "ignore": "prompt.txt"}, hook={"sets": "nightly", "max_calls": 0})
    break_agent(hooked)
    assert by_hand().code == 1
    assert {request["messages"][-1]["content"] for request in upstream.requests} == {"kind"}


def test_a_push_that_cannot_change_a_score_runs_nothing(hooked, by_hand, upstream):
    on_main(hooked, agent={"python": "agent:answer", "ignore": "docs/"})
    hooked.write("docs/guide.md", "More")
    hooked.task("kind", "good", title="Only a label")
    hooked.commit()
    done = by_hand()
    assert (done.code, upstream.requests) == (0, []) and "changes neither" in done.err


def test_a_spent_budget_is_incomplete_which_can_be_made_to_block(hooked, by_hand, upstream):
    on_main(hooked, hook={"max_calls": 1, "on_incomplete": "block"})
    break_agent(hooked)
    done = by_hand()
    assert (done.code, len(upstream.requests)) == (4, 1) and "feature was not fully tested" in done.err


@pytest.mark.parametrize("stuck", ["agent", "setup"])
def test_a_time_cap_keeps_finished_work_and_leaves_no_process(hooked, by_hand, tmp_path, stuck):
    pids = tmp_path / "pids"
    hang = f"trap '' INT TERM; sleep 200 & echo $$ $! >> {pids}; wait"
    hooked.task("first", "first")
    stall = f"    if message == 'kind': __import__('os').system({hang!r})\n    system ="
    hooked.write("agent.py", AGENT.replace("    system =", stall))
    agent = {"python": "agent:answer"} | ({"setup": hang} if stuck == "setup" else {})
    for seconds in (3, 12, 48):  # a busy machine needs longer to get stuck
        on_main(hooked, agent=agent, run={"concurrency": 1}, hook={"max_seconds": seconds})
        hooked.write("prompt.txt", f"good {seconds}")
        hooked.commit()
        started = time.monotonic()
        done = by_hand()
        if pids.exists():
            break
    assert done.code == 0 and "INCOMPLETE" in done.err and f"hook.max_seconds ({seconds})" in done.err
    assert time.monotonic() - started < seconds + 20
    assert all_end(pids.read_text().split())
    if stuck == "agent":
        assert hooked.cli("diff", "origin/main..main", "--task", "first", "--offline").code == 0


def test_a_hook_that_is_ended_takes_its_diff_along(published, tmp_path):
    pid = tmp_path / "pid"
    published.configure(agent={"python": "agent:answer", "setup": f"echo $$ $PPID > {pid}; exec sleep 200"})
    published.commit()
    with published.spawn("hook", "run", stdin=subprocess.DEVNULL) as hook:
        while hook.poll() is None and not (pid.exists() and pid.read_text()):
            time.sleep(0.05)
        hook.terminate()
        assert hook.wait(30) == 130
    assert not any(map(alive, pid.read_text().split()))


def test_broken_tasks_block_and_the_push_that_mends_them_passes(hooked, by_hand):
    hooked.write("tasks/core/odd.yaml", "id: odd\nimput: {}")
    hooked.commit()
    done = by_hand()
    assert done.code == 2 and "odd.yaml:2" in done.err and "--no-verify" in done.err
    push(hooked, "--no-verify", "main")
    hooked.task("odd", "odd")
    hooked.commit()
    assert by_hand().code == 0


def test_removing_the_config_hides_nothing(hooked, by_hand):
    hooked.git("rm", "-q", ".agenteval/config.yaml")
    break_agent(hooked)
    assert "feature could not be checked" in by_hand().err


def test_a_base_that_selects_no_task_is_incomplete(hooked, by_hand):
    on_main(hooked, hook={"sets": "cor"})
    break_agent(hooked)
    done = by_hand()
    assert done.code == 0 and "was not tested" in done.err and "Did you mean `core`" in done.err


def test_branches_with_nothing_to_compare(hooked, tmp_path):
    pages = hooked.git("commit-tree", "-m", "Pages", hooked.git("rev-parse", "main:tasks"))
    alone = hooked.git("commit-tree", "-m", "Alone", "main^{tree}")
    done = push(hooked, f"{pages}:refs/heads/pages", f"{alone}:refs/heads/alone")
    assert done.code == 0 and "pages was" not in done.err and "alone was not tested" in done.err
    hooked.git("init", "-q", "--bare", str(tmp_path / "new.git"))
    hooked.git("remote", "set-url", "origin", str(tmp_path / "new.git"))
    assert "main is new on the remote" in push(hooked, "main").err


def test_a_project_in_a_subfolder_of_a_sha256_repository(project, tmp_path):
    mono = Project(tmp_path / "mono", "--object-format=sha256")
    project.configure(gate=DELTA)
    project.task("kind", "good")
    (project.path / ".git").rename(tmp_path / "unused")
    project.path.rename(mono.path / "bot")
    mono.commit()
    mono.git("init", "-q", "--bare", "--object-format=sha256", str(tmp_path / "remote.git"))
    mono.git("remote", "add", "origin", str(tmp_path / "remote.git"))
    push(mono, "main")
    mono.cli("hook", "install", cwd="bot")
    mono.write("bot/prompt.txt", "bad")
    mono.commit()
    assert "agenteval in bot/: Push blocked: feature is worse" in push(mono, "HEAD:feature").err
