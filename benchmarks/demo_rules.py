"""What a diff costs on the demo when each rule of its prompt is deleted: python -m benchmarks.demo_rules [--quick]."""

import argparse
import tempfile
from contextlib import chdir
from pathlib import Path
from statistics import median

import agenteval
from agenteval.demo.model import SimulatedModel
from agenteval.demo.repository import PROMPT, build
from agenteval.repo.git import run_git

CACHED_TRIALS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    costs, blocked = [], 0
    with tempfile.TemporaryDirectory() as folder, SimulatedModel() as model, chdir(folder):
        build(Path(folder), model.base_url)
        run_git(Path(folder), "switch", "main")
        plain_run = agenteval.run(trials=CACHED_TRIALS).usage.model_calls / CACHED_TRIALS
        lines = Path(PROMPT).read_text("utf-8").splitlines(keepends=True)
        for rule in (line for line in lines if line.startswith("- ")):
            Path(PROMPT).write_text("".join(line for line in lines if line != rule), "utf-8")
            result = agenteval.diff("main", quick=quick)
            costs.append(result.usage.model_calls / plain_run)
            blocked += result.verdict == "regressed"
            print(f"{result.verdict:10} {costs[-1]:.2f}  {rule[2:72].strip()}", flush=True)
    print(
        f"{blocked} of {len(costs)} blocked, at a median of {median(costs):.2f} plain runs, at worst {max(costs):.2f}."
    )


if __name__ == "__main__":
    main()
