import ast
import re

import pytest

import agenteval
from agenteval.findings import Finding, verdict
from tests.harness import ROOT

NOTE, GAP, BLOCK = (
    Finding("code", effect, f"It is {effect}.", "Mend it.") for effect in ("note", "incomplete", "blocks")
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


def test_reasons_notices_and_a_missing_verdict_follow_from_the_findings():
    result = agenteval.RunResult(commit="c", library_hash="h", findings=[NOTE, GAP, BLOCK, NOTE])
    assert (result.verdict, result.notices) == ("regressed", ["It is note. Mend it."])
    assert result.reasons == ["It is blocks. Mend it.", "It is incomplete. Mend it."]
    assert agenteval.RunResult.model_validate_json(result.model_dump_json()) == result
    assert agenteval.RunResult(commit="c", library_hash="h").verdict == "incomplete"


def test_the_manual_lists_each_finding_with_its_effect_and_a_cure():
    in_code = set()
    for path in (ROOT / "agenteval").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Finding":
                in_code.add(tuple(ast.literal_eval(argument) for argument in node.args[:2]))
    rows = re.findall(
        r"^\| `([a-z-]+)` \| (\w+) \| .+ \| .+ \|$", (ROOT / "docs/findings.md").read_text(), re.MULTILINE
    )
    assert sorted(rows) == sorted(one for one in in_code if one[0])  # an old result's text has no code
    assert len(dict(rows)) == len(rows)
