import dataclasses
import subprocess
import sys
from pathlib import Path

from benchmarks.changes.agents import PYTHON
from benchmarks.changes.alone import flaw
from benchmarks.changes.case import Case, replace
from benchmarks.changes.cases import groups


def test_the_benchmark_passes_a_harmless_change_and_blocks_a_harmful_one():
    only = "tasks are tagged|a fact is dropped"
    command = [sys.executable, "-m", "benchmarks.changes", "--only", only, "--jobs", "1", "--output"]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "0 of 1 got ok. 1 were blocked" in done.stdout
    assert "1 of 1 exit 0" in done.stdout


def test_a_case_with_the_wrong_label_is_unsound():
    case = Case("a wrong price", PYTHON, {"prompt.txt": replace("5 euros", "8 euros")})
    assert flaw(case) == "Alone, head no longer passes shipping."
    assert flaw(dataclasses.replace(case, head={"README.md": "Hats\n"}, harmful=True))


def test_every_case_has_a_name_of_its_own_and_edits_that_apply():
    cases = [case for group in groups().values() for case in group]
    assert len({case.name for case in cases}) == len(cases)
    assert all(case.head_files != case.base_files for case in cases)
