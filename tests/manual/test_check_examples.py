import re
from textwrap import indent

import pytest

from agenteval.suite.checks.registry import CHECKS
from scripts.reference.docstrings import docstring
from tests.harness.library import load

PLACES = {"evaluation": "evaluation:\n", "trajectory": "evaluation:\n  trajectory:\n"}
WRITTEN = [check for check in CHECKS if check.section or check.key == "expected"]


@pytest.mark.parametrize("check", WRITTEN, ids=lambda check: check.key)
def test_each_example_in_the_reference_states_its_check(check):
    examples = re.findall(r"(?s)```yaml\n(.*?)```", docstring(type(check)))
    assert examples
    for example in examples:
        checks = PLACES[check.section] + indent(example, "    ") if check.section else example
        task = load(f"id: a\ndescription: hi\n{checks}").entries["a"].task
        assert check in [stated for stated, _, _ in task.checks]
