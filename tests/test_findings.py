import ast
import re

import pytest

import agenteval
from agenteval.core import catalogue
from agenteval.core.findings import Finding, FindingKind, verdict
from tests.harness import ROOT
from tests.report.built import compared, diff, trial

NOTE, GAP, BLOCK = (
    Finding("code", effect, f"It is {effect}.", "Fix it.") for effect in ("note", "incomplete", "blocks")
)


@pytest.mark.parametrize(
    ("statuses", "findings", "expected"),
    [
        (["unchanged", "lower", "accepted"], [NOTE], "ok"),
        (["unchanged"], [NOTE, GAP], "incomplete"),
        (["unchanged", "error"], [], "incomplete"),
        ([], [], "incomplete"),
        (["regressed", "error"], [GAP], "regressed"),
        (["unchanged"], [GAP, BLOCK], "regressed"),
        ([], [Finding("tasks-differ", "incomplete", "")], "refused"),
    ],
)
def test_the_verdict(statuses, findings, expected):
    assert verdict(statuses, findings) == expected


def test_reasons_and_notices_follow_from_the_findings():
    result = agenteval.RunResult(verdict="regressed", commit="c", library_hash="h", findings=[NOTE, GAP, BLOCK, NOTE])
    assert result.notices == ["It is note. Fix it."]
    assert result.reasons == ["It is blocks. Fix it.", "It is incomplete. Fix it."]
    assert agenteval.RunResult.model_validate_json(result.model_dump_json()) == result


def test_each_kind_has_its_own_code_and_is_reported_somewhere():
    source = "".join(path.read_text() for path in (ROOT / "agenteval").rglob("*.py"))
    kinds = {name: kind for name, kind in vars(catalogue).items() if isinstance(kind, FindingKind)}
    assert len(kinds) == len(catalogue.KINDS)
    assert [name for name in kinds if not re.search(rf"catalogue\.{name}\b", source)] == []


def test_each_code_is_named_in_another_test_file():
    literals = set()
    for path in (ROOT / "tests").rglob("test_*.py"):
        if not path.samefile(__file__):
            nodes = ast.walk(ast.parse(path.read_bytes()))
            literals.update(node.value for node in nodes if isinstance(node, ast.Constant))
    assert sorted(catalogue.KINDS.keys() - literals) == [], "Assert each of these codes in a test that raises it."


def test_a_finding_has_its_kinds_fix_unless_the_case_gives_one():
    assert catalogue.TASK_FLAKY("It varies.").fix == catalogue.TASK_FLAKY.fix != ""
    assert catalogue.TASK_FLAKY("It varies.", "Pin the date.", task="a") == Finding(
        "task-flaky", "note", "It varies.", "Pin the date.", "a"
    )


def test_a_verdict_that_is_not_ok_has_reasons_though_no_finding_decides_it():
    tasks = [compared(f"task_{number:02}", "regressed", trial(1), trial(0)) for number in range(12)]
    result = diff(tasks, "regressed")
    assert result.reasons[0] == "task_00 regressed: refund is 349, expected 299"
    assert result.reasons[10:] == ["2 more tasks regressed."]
    assert type(result).model_validate(result.model_dump()).reasons == result.reasons
    assert diff([], "incomplete").reasons and not diff([]).reasons
