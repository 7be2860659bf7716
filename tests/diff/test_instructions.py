"""`agent.workspace_files`: mappings, links, and which edits to instructions and skills count as reached."""

import os

import pytest

from agenteval.core.errors import InputError
from agenteval.suite.config.file import parse_config
from agenteval.versions.repo.git import Repo
from agenteval.versions.repo.tree import Tree
from agenteval.versions.workspace_files import find_workspace_files
from tests.harness.upstream import calls

# It sends AGENTS.md and each skill's description, and then what the model's commands print.
AGENT = """\
import json, subprocess
from pathlib import Path
from llm import chat

def answer(message, workspace):
    skills = sorted(Path(workspace).glob(".agents/skills/*/SKILL.md"))
    listed = [line for skill in skills for line in skill.read_text().splitlines() if line.startswith("description:")]
    system = "\\n".join([Path(workspace, "AGENTS.md").read_text(), *listed])
    messages = [{"role": "system", "content": system}, {"role": "user", "content": message}]
    while (reply := chat(messages)).get("tool_calls"):
        [call] = reply["tool_calls"]
        command = json.loads(call["function"]["arguments"])["command"]
        printed = subprocess.run(command, shell=True, cwd=workspace, capture_output=True, text=True).stdout
        messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": printed}]
    return reply["content"]
"""
SKILL = """\
---
name: {0}
description: Use this to {0} a customer.
---
Start to {0} them by their first name.
Keep it short when you {0} them.
"""
FILES = ["AGENTS.md", {"skills/": ".agents/skills/"}]


def model(body):
    if body["messages"][-1]["role"] == "tool":
        return body["messages"][0]["content"]
    return calls(("shell", {"command": "cd .agents/skills/greet; cat SKILL.md; sh scripts/wave.sh"}))


def link(project, name, target):
    path = project.path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def edit(project, name, old, new):
    project.write(name, (project.path / name).read_text().replace(old, new))


def unreached(done):
    return [(one["path"], one["line"]) for one in done.json["unreached"]]


@pytest.fixture
def skills(project, upstream):
    upstream.reply = model
    project.write("agent.py", AGENT)
    project.write("CLAUDE.md", "Always be good to people.\n")
    link(project, "AGENTS.md", "CLAUDE.md")
    for name, script in (("greet", "wave"), ("bill", "total")):
        project.write(f"skills/{name}/SKILL.md", SKILL.format(name))
        project.write(f"skills/{name}/scripts/{script}.sh", "echo 1\n")
    project.write("skills/greet/reference.md", "A bow is usual in some places.\n")
    agent = {"python": "agent:answer", "workspace_files": FILES}
    project.configure(agent=agent, gate={"method": "delta", "require_reach": True})
    project.task("kind", "good")
    project.branch()
    return project


def test_an_edit_to_a_links_target_blocks(skills):
    edit(skills, "CLAUDE.md", "good", "rude")
    done = skills.json("diff")
    assert (done.code, done.statuses, unreached(done)) == (1, {"kind": "regressed"}, [])


def test_a_link_that_leads_elsewhere_is_a_change(skills):
    link(skills, "AGENTS.md", "skills/greet/reference.md")
    assert skills.json("diff").statuses == {"kind": "regressed"}


def test_edits_that_were_sent_are_reached(skills):
    edit(skills, "skills/bill/SKILL.md", "a customer", "a client. For example: a shop")
    edit(skills, "skills/greet/SKILL.md", "Keep it short when you greet them.\n", "")
    edit(skills, "CLAUDE.md", "people", "everyone you meet")
    skills.write("skills/README.md", "These are the skills that we share.\n")
    done = skills.json("diff")
    assert (done.code, unreached(done)) == (0, [])


def test_what_no_task_loads_is_untested(skills):
    for name in ("greet", "bill"):  # the line is sent, but not as part of `bill`
        edit(skills, f"skills/{name}/SKILL.md", "Keep it", "Never use any slang at all.\nKeep it")
    edit(skills, "skills/bill/SKILL.md", "a customer", "any paying client")
    edit(skills, "skills/greet/reference.md", "usual", "rare")
    edit(skills, "skills/bill/scripts/total.sh", "1", "2")
    done = skills.json("diff")
    assert done.code == 4 and unreached(done) == [
        ("skills/bill/SKILL.md", 6),
        ("skills/bill/scripts/total.sh", None),
        ("skills/greet/reference.md", 1),
    ]


def test_a_line_removed_from_a_skill_that_no_task_loads_is_untested(skills):
    edit(skills, "skills/bill/SKILL.md", "Keep it short when you bill them.\n", "")
    assert unreached(skills.json("diff")) == [("skills/bill/SKILL.md", 5)]


@pytest.mark.parametrize("options", [[], ["--quick"]])
def test_deleting_what_no_task_loads_is_untested(skills, options):
    skills.json("run")  # so that base's scores are known, and the gate has no need to run it
    skills.git("rm", "-r", "skills/bill", "skills/greet/reference.md")
    done = skills.json("diff", *options)
    assert done.code == 4 and unreached(done) == [("skills/bill/SKILL.md", None), ("skills/greet/reference.md", None)]


@pytest.mark.parametrize("options", [[], ["--quick"]])
def test_deleting_a_skill_that_a_task_loads_or_moving_one_is_not_listed(skills, options):
    skills.json("run")
    skills.git("rm", "-r", "skills/greet")
    skills.git("mv", "skills/bill", "skills/invoice")
    done = skills.json("diff", *options)
    assert (done.code, unreached(done)) == (0, [])


def test_a_script_that_was_started_is_neither_listed_nor_vouched_for(skills):
    edit(skills, "skills/greet/scripts/wave.sh", "1", "2")
    done = skills.json("diff")
    assert unreached(done) == [] and "could not check skills/greet/scripts/wave.sh" in done.reasons


def test_a_task_needs_no_folder_for_its_checks(skills):
    skills.task("kind", evaluation={"run": "test -f .agents/skills/bill/SKILL.md -a ! -L AGENTS.md"})
    assert skills.only_trial()["passed"]


def test_a_broken_link_is_named_before_any_call_and_its_repair_is_no_regression(skills, upstream):
    link(skills, "AGENTS.md", "GONE.md")
    done = skills.cli("check")
    assert done.code and "the link AGENTS.md -> GONE.md" in done.out + done.err and not upstream.requests
    skills.commit()
    link(skills, "AGENTS.md", "CLAUDE.md")
    assert skills.json("diff", "HEAD").json["verdict"] == "incomplete"  # as for any base that does not start


def copied(project, entries):
    project.commit()
    config = parse_config(f"agent: {{python: 'a:b', workspace_files: {entries}}}".encode())
    tree = Tree(Repo.discover(project.path), project.git("rev-parse", "HEAD^{tree}"))
    return find_workspace_files(tree, config.agent.workspace_destinations)


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ("{skills/: .agents/skills/}", {".agents/skills/a/SKILL.md": "skills/a/SKILL.md"}),
        (".claude", {".claude/skills/a/SKILL.md": "skills/a/SKILL.md"}),
        ("{.claude/skills/a: b}", {"b/SKILL.md": "skills/a/SKILL.md"}),
        (
            "[{skills/a/SKILL.md: b/}, {skills/a/SKILL.md: c.md}]",
            dict.fromkeys(["b/SKILL.md", "c.md"], "skills/a/SKILL.md"),
        ),
        ("{.: b}", dict.fromkeys(["b/skills/a/SKILL.md", "b/.claude/skills/a/SKILL.md"], "skills/a/SKILL.md")),
    ],
)
def test_where_files_go(empty, entries, expected):
    empty.write("skills/a/SKILL.md", "Words.")
    empty.task("kind", "good")
    link(empty, ".claude/skills", "../skills")
    assert copied(empty, entries).sources == expected


@pytest.mark.parametrize(
    ("target", "why"),
    [
        ("../../elsewhere", "leaves the repository"),
        (os.devnull, "leaves the repository"),
        ("gone", "leads to nothing"),
        ("link", "loops"),
        (".", "loops"),
        ("..", "loops"),
    ],
)
def test_a_bad_link_is_refused_by_name(empty, target, why):
    link(empty, "skills/link", target)
    assert f"the link skills/link -> {target} {why}" in copied(empty, "skills").refusal


def test_two_files_cannot_go_to_one_place(project):
    assert "both llm.py and agent.py" in copied(project, "{llm.py: a, agent.py: a}").refusal
    assert "which is a folder" in copied(project, "{llm.py: a, agent.py: a/}").refusal


@pytest.mark.parametrize("destination", ["../up", "/top", "~/.codex/skills", "a/../../b"])
def test_a_destination_stays_inside_the_workspace(destination):
    with pytest.raises(InputError, match="outside the workspace"):
        parse_config(f"agent: {{python: 'a:b', workspace_files: {{skills: {destination}}}}}".encode())
