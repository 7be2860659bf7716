import inspect
import json
import typing

import click
import pytest

import agenteval
from agenteval.ui.cli import cli
from tests.harness.manual import BLOCK, read


@pytest.mark.parametrize("name", ["run", "diff", "drift"])
def test_the_function_takes_exactly_the_commands_flags(name):
    flags = {max(option.opts, key=len) for option in cli.commands[name].params if isinstance(option, click.Option)}
    wanted = {"tasks" if flag == "--task" else flag[2:].replace("-", "_") for flag in flags}
    *parameters, rest = inspect.signature(getattr(agenteval, name)).parameters.values()
    named = [parameter for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    [others] = typing.get_args(rest.annotation)
    assert {parameter.name for parameter in named} | others.__optional_keys__ == wanted | {"repo"}


def test_each_flag_has_its_effect(project, upstream, capsys, tmp_path):
    upstream.reply = lambda body: "good" if body["model"] == "large" else "no"
    project.configure(gate={"method": "delta"})
    project.task("kind", "good")
    project.commit()
    given = {"repo": project.path, "model": "tiny"}
    assert agenteval.diff(dry_run=True, **given).kind == "plan" and not upstream.requests
    swap = agenteval.diff(base_model="large", threshold=0.5, min_pass_rate=0.5, output=tmp_path / "a.json", **given)
    assert [finding.code for finding in swap.findings] == ["under-threshold"] * 2 and swap.statuses == ["regressed"]
    assert json.loads((tmp_path / "a.json").read_text())["verdict"] == "regressed" and not capsys.readouterr().out
    assert agenteval.diff(base_model="large", blame=True, format="table", all=True, **given).tasks[0].culprit
    assert "REGRESSED" in capsys.readouterr().out
    with pytest.raises(TypeError, match="'blame'"):
        agenteval.run(blame=True, **given)


def test_the_manuals_example_says_why_it_fails(project, monkeypatch):
    project.configure(gate={"method": "delta"})
    project.task("kind", "good")
    project.branch()
    project.write("prompt.txt", "bad")
    project.commit()
    monkeypatch.chdir(project.path)
    [(_, _, example)] = BLOCK.findall(read("reference/python.md"))
    with pytest.raises(AssertionError, match=r"kind regressed: .*good"):
        exec(example, {})
