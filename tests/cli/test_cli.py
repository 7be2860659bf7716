import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest
from wcwidth import wcswidth

from agenteval.ui.cli import cli
from tests.harness.project import Project


def test_from_init_to_a_first_regression(empty):
    empty.write("app/bot.py", "def reply(message): return 'Paris'")
    empty.commit()
    assert empty.cli("init", "--python", "app.bot:reply").code == 0
    assert not (empty.path / "tasks").exists() and "--inputs questions.txt" in empty.cli("diff").err
    empty.write("questions.txt", "What is the capital of France?")
    assert empty.cli("check", "--inputs", "questions.txt").code == 0
    assert empty.cli("diff", "--inputs", "questions.txt").code == 0
    empty.task("first", "Paris")
    empty.commit()
    empty.write("app/bot.py", "def reply(message): return 'Lyon'")
    assert empty.json("diff", cwd="app").statuses == {"first": "regressed"}
    assert empty.git("status", "--porcelain") == "M app/bot.py"


def test_init_in_a_monorepo_writes_beside_the_manifest_and_says_what_it_found(empty):
    empty.write("bot/requirements.txt", "openai")
    empty.write("bot/app/chat.py", "import openai\ndef reply(message): openai.responses.create(input=message)")
    assert "See that `python: app/chat.py:reply`" in empty.cli("init", cwd="bot/app").out
    assert (empty.path / "bot/.agenteval/config.yaml").exists()
    assert "No agent was found" in Project(empty.path.with_name("bare")).cli("init").out


def test_init_overwrites_nothing(project):
    project.task("mine", "good")
    project.commit()
    project.cli("init", "--command", "node agent.js")
    assert project.git("status", "--porcelain") == "?? .agenteval/.gitignore"


def test_init_leaves_out_the_first_steps_where_there_are_tasks(project):
    assert "questions.txt" in project.cli("init").out
    project.task("mine", "good")
    assert project.cli("init").out.endswith(
        "Next:\n  1. Change the agent, and see whether it got worse: agenteval diff\n"
    )
    for_ci = project.cli("init", "--ci", "github").out
    assert "Add the repository secret" in for_ci and "Change the agent" not in for_ci


def test_filters(project):
    project.task("a", "x", tags=["p", "q"], difficulty="L1")
    project.task("b", "x", tags=["p"])
    project.task("c", "x", folder="extra")
    chosen = {"--sets extra": "c", "--tags p,q": "a", "--difficulty L2": "bc", "--task a --task c": "ac"}
    assert {flags: "".join(project.json("tasks", *flags.split()).tasks) for flags in chosen} == chosen
    project.configure(run={"sets": "extra"})
    assert [list(project.json("run", *flags).tasks) for flags in ([], ["--task", "a"])] == [["c"], ["a"]]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("run --sets cor", "Unknown set `cor`. Did you mean `core`?"),
        ("diff mian..HEAD", "Unknown ref `mian`. Did you mean `main`?"),
        ("diff -- --output=x", "Unknown ref"),
        ("run --task kind --tags x", "Unknown tag"),
        ("run --trials 0", "at least 1"),
        ("run -o out.pdf", "Cannot tell a format"),
        ("show kind", "Nothing has been run"),
        ("baseline save ../up", "cannot name a baseline"),
        ("diff --baseline none", "There is no baselines/none.json"),
    ],
)
def test_bad_usage(project, upstream, args, message):
    project.task("kind", "good")
    done = project.cli(*args.split())
    assert (done.code, done.out, upstream.requests) == (2, "", [])
    assert message in done.err


def test_where_there_is_nothing_to_work_on(empty):
    assert "not a git repository" in empty.cli("diff", cwd="..").err
    assert "no commit yet" in empty.cli("run").err
    empty.commit()
    assert "agenteval init" in empty.cli("run").err
    empty.configure()
    assert "No tasks found" in empty.cli("run").err


def test_mistakes_in_config_and_tasks_come_together_and_quote_no_key(project):
    project.configure(models=[{"api_key": "sk-secret-one"}, {"name": "b", "api_key_env": "sk-secret-two"}])
    project.write("tasks/a.yaml", "id: a\ndescription: hi\nevaluation:")
    done = project.cli("diff")
    assert done.code == 2 and "3 problems" in done.err and "api_key_env" in done.err and "sk-secret" not in done.err


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"evaluation": {"llm_rubric": [{"dimension": "tone"}]}}, "needs a judge"),
        ({"evaluation": {"scorers": ["missing"]}}, "no scorer `missing`"),
        ({"tools": ["missing"], "expected": {"done": True}}, "no tool `missing`"),
    ],
)
def test_a_check_that_cannot_be_scored_is_never_a_pass(project, keys, message):
    project.task("kind", **keys)
    done = project.cli("run")
    assert done.code == 2 and message in done.err
    assert project.cli("tasks").code == 0


def test_summary_and_slices(project):
    project.task("a", "good", tags=["x"], difficulty="L1")
    project.task("b", "good", "never", tags=["x", "y"])
    summary = project.json("run", "--trials", 2).json["summary"]
    assert [summary[key] for key in ("avg_score", "pass_rate", "avg_tokens", "avg_steps")] == [0.75, 0.5, 15, 0]
    assert summary["by_tag"]["y"] == summary["by_difficulty"]["L2"] == {"tasks": 1, "avg_score": 0.5, "pass_rate": 0}
    assert summary["pass_hat_k"] == {"1": 0.5, "2": 0.5}


def test_tables_line_up_with_chinese_and_keep_ids_as_typed(project):
    for name in ("周末爬山", "007", "1e3"):
        project.task(name, "good")
    rows = project.cli("run").out.splitlines()[3:6]
    assert [row.split()[0] for row in rows] == ["007", "1e3", "周末爬山"]
    assert {wcswidth(row[: row.index("1.00")]) for row in rows} == {10}


def test_model_text_cannot_drive_the_terminal_or_a_runner(project, upstream):
    upstream.reply = lambda body: "\x1b]0;title\x07\x9b2J\n::error::x \ud83d"
    project.task("kind", "never")
    shown = project.cli("run").out + project.cli("show", "kind").out + project.json("show", "kind").out
    assert not {"\x1b", "\x07", "\x9b", "\ud83d"} & set(shown) and "\\x1b]0;title" in shown
    assert not any(line.lstrip().startswith("::") for line in shown.splitlines())


def on_a_terminal(project: Project, **env):
    ours, theirs = pty.openpty()
    process = project.spawn("run", stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm", **env})
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert process.wait() == 0
    return shown.decode()


def test_a_terminal_gets_progress_and_colour_unless_no_color(project):
    project.task("kind", "good")
    coloured, plain = on_a_terminal(project), on_a_terminal(project, NO_COLOR="1")
    assert "\x1b[32mpassed" in coloured and "trials" in coloured
    assert "\x1b[3" not in plain and "passed" in plain
    assert project.cli("run").err == ""


def imported_by(project, *args):
    process = project.spawn(*args, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(process.communicate()[1].split())
    assert process.returncode == 0 and "pydantic" in imported
    return imported


def test_a_cached_run_imports_no_library_that_it_does_not_use(project):
    project.task("kind", "good")
    project.cli("run")
    assert not {"aiohttp", "openai", "bs4", "jsonschema"} & imported_by(project, "run")


def test_commands_that_only_read_results_do_not_import_the_runner(project):
    project.task("kind", "good")
    project.commit()
    project.cli("run")
    runner = {"agenteval.runner", "agenteval.gateway"}
    for command in (["report"], ["show", "kind"], ["tasks"]):
        assert not {*runner, "asyncio"} & imported_by(project, *command), command
    assert not runner & imported_by(project, "log")  # it weighs moves with the gate's statistics, which use asyncio


def test_help_imports_nothing_heavy():
    code = "import sys, agenteval.ui.cli; agenteval.BaseAgent; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic", "aiohttp", "openai", "yaml", "rich", "asyncio"} & set(loaded)


def test_help_lists_every_command_once_by_job_with_the_everyday_ones_first(empty):
    by_job = empty.cli("--help").out.partition("Every day:")[2].partition("Exit codes:")[0]
    names = re.findall(r"^  (\w+) ", by_job, re.MULTILINE)
    assert names[:2] == ["diff", "run"] and sorted(names) == sorted(cli.commands) and "..." not in by_job


def test_a_commands_help_has_its_own_flags_before_the_shared_ones(empty):
    shown = empty.cli("run", "--help").out
    parts = ["--failed", "Choosing tasks:", "--task", "Running trials:", "--concurrency", "Output:", "--format"]
    assert sorted(parts, key=shown.index) == parts
