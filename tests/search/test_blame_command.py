import shlex

from agenteval.versions.store.runs import recent_results
from tests.harness.upstream import Upstream, echo


def blame(project, *more):
    return project.json("blame", "kind", "main..HEAD", *more)


def places(done):
    return [(hunk["path"], hunk["line"]) for hunk in done.json["hunks"]]


def test_names_one_line_of_a_hunk_and_writes_its_revert(branch, edit, upstream, tmp_path):
    upstream.reply = lambda body: "no" if "rude" in echo(body) else "good"
    edit("three\n", "three\nbe quick\nbe calm\n", "Add manners")
    culprit = edit("be calm", "be rude\nbe calm", "Add a rule")
    edit("one", "zero\none", "Count from zero")
    capped = blame(branch, "--max-calls", 7, "--patch", tmp_path / "revert.patch")
    assert (capped.code, places(capped), len(upstream.requests)) == (4, [], 7)
    assert not (tmp_path / "revert.patch").exists()
    assert "no-patch" in capped.codes

    done = blame(branch, "--patch", tmp_path / "revert.patch")
    [hunk] = done.json["hunks"]
    assert (done.code, places(done), hunk["commit"]) == (0, [("prompt.txt", 8)], culprit)
    assert hunk["patch"] == "@@ -5,0 +8,1 @@\n+be rude\n"
    assert done.json["base_with"]["passed"] == 0 < done.json["head_without"]["passed"]
    assert (done.json["usage"]["cached_trials"], done.json["usage"]["trials"]) == (7, len(upstream.requests))
    assert branch.git("status", "-s") == ""
    branch.git("apply", tmp_path / "revert.patch")
    assert branch.git("diff", "--numstat") == "0\t1\tprompt.txt"


def test_a_config_line_and_a_removed_line_that_fail_only_together(branch, edit, upstream):
    upstream.reply = lambda body: "no" if body["model"] == "tiny" and "three" not in echo(body) else "good"
    branch.configure(models=[{"model": "large"}])
    base = branch.commit()
    removal = edit("three\n", "", "Shorten")
    swap = edit("large", "tiny", "Save money", path=".agenteval/config.yaml")
    branch.write("unused.py", "")
    done = branch.json("blame", "kind", base)
    assert places(done) == [(".agenteval/config.yaml", 4), ("prompt.txt", 5)]
    assert [hunk["commit"] for hunk in done.json["hunks"]] == [swap, removal]
    assert all(hunk["without"]["passed"] == hunk["without"]["trials"] > 0 for hunk in done.json["hunks"])


def test_a_head_that_does_not_start(branch, edit):
    edit("one", "1")
    edit("from llm", "from nowhere", "Move the client", path="agent.py")
    done = blame(branch)
    assert (places(done), done.json["measure"]) == ([("agent.py", 1)], "started") and "nowhere" in done.err


def test_names_no_line_where_none_does_harm(branch, edit):
    edit("one", "1", "Harmless")
    done = blame(branch)
    assert (done.code, places(done)) == (4, []) and "no worse" in done.json["reason"]


def test_an_ignored_file_is_not_blamed_on_the_rest(branch, edit):
    branch.configure(agent={"python": "agent:answer", "ignore": ["prompt.txt"]})
    base = branch.commit()
    branch.write("unused.py", "")
    edit("good", "bad", "Reword")
    done = branch.json("blame", "kind", f"{base}..HEAD")
    assert (done.code, places(done)) == (4, []) and "reads prompt.txt" in done.err
    assert "reads-ignored-file" in done.codes


def test_no_mixture_sends_a_key_to_another_provider(branch, upstream, monkeypatch):
    other = Upstream()
    other.reply = lambda body: "no"
    monkeypatch.setenv("OTHER_KEY", "only-for-the-other")
    branch.configure(models=[{"name": "own"}])
    base = branch.commit()
    entry = {"name": "own", "api_key_env": "OTHER_KEY", "base_url": f"{other.url}?key=in-the-address"}
    branch.configure(models=[entry])
    try:
        done = branch.json("blame", "kind", base)
    finally:
        other.close()
    assert done.code == 0 and "base_url" in done.out and "in-the-address" not in done.out
    assert "only-for-the-other" not in str(upstream.headers) and "only-for-the-other" in str(other.headers)


def test_what_is_printed_is_redacted_and_inert_and_the_revert_is_exact(branch, edit, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "key-0123456789")
    branch.configure(redact=[{"pattern": r"\d{3}-\d{4}"}, {"pattern": r"(?s)BEGIN.*?END"}])
    edit("one", "BEGIN\nsecret\nEND")
    base = branch.commit()
    branch.task("kind", "good", "secret")
    edit("good", "\x1b[2Jbad key-0123456789 555-0199", "Call 555-0199 \x1b[2J")
    table = branch.cli("blame", "kind", f"{base}..HEAD", "--patch", "revert.patch").out
    assert "+\\x1b[2Jbad [key hidden] [redacted]\n" in table and "Call [redacted] \\x1b[2J" in table
    branch.git(*shlex.split(table.rpartition("Revert it: git ")[2]))
    assert branch.git("diff", base, "--", "prompt.txt") == ""
    edit("secret", "hush")
    assert branch.json("blame", "kind", base).json["hunks"][0]["patch"].endswith("-[redacted]\n+[redacted]\n")


def test_a_regressed_diff_ends_with_a_command_that_runs(branch, edit):
    branch.task("kind", "good", "kind")
    edit("good", "bad", "Reword")
    last = branch.cli("diff", "main..HEAD", "--tasks-from", "base").out.splitlines()[-2]
    assert last == "Find the cause: agenteval blame kind main..HEAD --tasks-from base"
    assert "FOUND: prompt.txt:3." in branch.cli(*shlex.split(last.partition("agenteval ")[2])).out


def test_diff_blame_prints_and_saves_the_culprit_under_one_cap(branch, edit, upstream):
    culprit = edit("good", "bad", "Reword")
    capped = branch.cli("diff", "main..HEAD", "--blame", "--max-calls", 18)  # the diff's calls, and a few more
    assert capped.code == 1 and "no line is named" in capped.out and len(upstream.requests) == 18
    done = branch.cli("diff", "main..HEAD", "--blame")
    assert done.code == 1 and f"  prompt.txt:3 · {culprit[:7]} Reword\n    -good\n    +bad\n" in done.out
    assert next(recent_results(branch.path)).tasks[0].culprit.hunks[0].commit == culprit


def test_bad_input_says_what_to_do(branch):
    assert "Did you mean `kind`?" in branch.cli("blame", "kinds").err
    assert "Leave out filters" in branch.cli("blame", "kind", "--tags", "core").err


def test_an_import_that_the_blamed_line_needs_is_named_beside_it(branch, edit):
    branch.write("mood.py", "WORD = 'bad'\n")
    branch.write(
        "agent.py", (branch.path / "agent.py").read_text() + "from mood import WORD; answer = lambda m: WORD\n"
    )
    branch.commit()
    done = blame(branch)
    assert (done.code, [path for path, _ in places(done)]) == (0, ["agent.py"])
    assert "lines-moved-too" in done.codes and "mood.py" in done.err


def test_says_so_where_base_needs_an_ignored_file_that_head_deleted(branch, edit):
    branch.configure(agent={"python": "agent:answer", "ignore": ["notes.txt"]})
    branch.write("notes.txt", "")
    edit("def answer", "open('notes.txt')\ndef answer", path="agent.py")
    base = branch.commit()
    branch.git("rm", "-q", "notes.txt")
    edit("open('notes.txt')\n", "", path="agent.py")
    edit("good", "bad", "Reword")
    done = branch.json("blame", "kind", f"{base}..HEAD")
    assert (done.code, places(done)) == (4, []) and "mixed-base-does-not-start" in done.codes


def test_a_swap_of_models_is_not_blamed_on_a_line(branch, upstream):
    upstream.reply = lambda body: "good" if body["model"] == "large" else "no"
    done = branch.json("diff", "--base-model", "large", "--model", "tiny", "--blame")
    assert done.code == 1 and "blame-on-one-model" in done.codes


def commits(hunk):
    return [hunk["commit"], *(one["commit"] for one in hunk["earlier_commits"])]


def test_a_hunk_names_the_commit_that_deleted_a_line_and_the_one_that_added_its_neighbour(branch, edit):
    addition = edit("good\n", "calm\ngood\n", "Add a rule")
    edit("good\n", "")
    deletion = branch.commit()
    [hunk] = blame(branch).json["hunks"]
    assert hunk["patch"].endswith("-good\n+calm\n") and commits(hunk) == [deletion, addition]
    shown = [branch.cli("diff", "main..HEAD", "--blame").out]
    shown += [branch.cli("report", "--format", format).out for format in ("markdown", "html")]
    for report in shown:
        assert deletion[:7] in report and addition[:7] in report.partition("in part from")[2]


def test_a_commit_that_deleted_the_same_text_elsewhere_is_not_named(branch, edit, upstream):
    upstream.reply = lambda body: "no" if "rude" in echo(body) else "good"
    branch.write("prompt.txt", "same\none\ntwo\nthree\nsame\n")
    base = branch.commit()
    culprit = edit("same\none", "rude\none", "Reword")
    edit("three\nsame\n", "three\n", "Shorten")
    [hunk] = branch.json("blame", "kind", f"{base}..HEAD").json["hunks"]
    assert commits(hunk) == [culprit]
