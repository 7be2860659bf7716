"""Times agenteval, a bare loop and pydantic-evals on the same agents, and prints a Markdown table as it goes.

The cases of a group take turns, so that a machine whose speed drifts slows them alike.
"""

import argparse
import compileall
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import agenteval
from benchmarks.speed.cases import Case, groups
from benchmarks.speed.repository import HERE
from benchmarks.speed.timing import CaseFailed, Sample, Timer

COLUMNS = {
    "seconds": ("Seconds", ".2f"),
    "cpu_seconds": ("CPU seconds", ".2f"),
    "memory_mb": ("Memory, MB", ".0f"),
    "disk_mb": ("Disk, MB", ".0f"),
}


def chosen_groups(only: re.Pattern[str], shrink: int) -> dict[str, list[Case]]:
    """The cases that match, each with the first of its group."""
    chosen = {}
    for group, cases in groups(shrink).items():
        matching = [case for case in cases if only.search(f"{group}: {case.name}")]
        if matching:
            chosen[group] = list(dict.fromkeys([cases[0], *matching]))
    return chosen


def row(name: str, tasks: int, samples: list[Sample], reference: list[Sample]) -> str:
    """The medians, each with its ratio to that of the group's first case."""
    cells = [name, f"{tasks:,}", f"{max(sample.calls for sample in samples):,}"]
    for field, (_, style) in COLUMNS.items():
        own = median(getattr(sample, field) for sample in samples)
        other = median(getattr(sample, field) for sample in reference) if reference else 0
        ratio = f" ({own / other:.2f})" if other and samples is not reference else ""
        cells.append(f"{own:{style}}{ratio}" if own else "")
    return f"| {' | '.join(cells)} |"


def report_group(timer: Timer, group: str, cases: list[Case], runs: int) -> bool:
    """Prints each row after its last run, and returns whether every case worked. One that fails gets no row."""
    samples: dict[Case, list[Sample]] = {case: [] for case in cases}
    reference = samples[cases[0]]
    for _ in range(runs):
        for case in list(samples):
            name = f"{group}: {case.name}"
            try:
                samples[case].append(timer.measure(case))
            except CaseFailed as error:
                print(f"{name} failed. {error}", file=sys.stderr)
                del samples[case]
                continue
            if len(samples[case]) == runs:
                print(row(name, case.repository.tasks, samples[case], reference), flush=True)
    return len(samples) == len(cases)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--only", default="", type=re.compile, metavar="REGEX", help="matches 'GROUP: CASE'")
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of this many")
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="divide the numbers of tasks and files by N")
    parser.add_argument("--list", action="store_true", help="name the cases, and run none")
    options = parser.parse_args()
    if min(options.runs, options.shrink) < 1:
        parser.error("--runs and --shrink must be at least 1.")
    chosen = chosen_groups(options.only, options.shrink)
    if not chosen:
        parser.error("No case matches --only. --list names them.")
    if options.list:
        for group, cases in chosen.items():
            print(*(f"{group}: {case.name}" for case in cases), sep="\n")
        return 0
    if "1 s, node" in chosen and not shutil.which("npm"):
        parser.error("The Node agent needs node and npm. Install them, or leave it out with --only.")
    if not shutil.which("perf"):
        print("perf is not installed, so CPU time is left out.", file=sys.stderr)

    compileall.compile_dir(Path(agenteval.__file__).parent, quiet=1)  # as an install does
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would its children
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen([sys.executable, HERE / "mock_model.py"], stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            timer = Timer(Path(scratch), f"http://127.0.0.1:{server.stdout.readline().strip()}")
            titles = ["Tasks", "Model calls", *(title for title, _ in COLUMNS.values())]
            print(f"| Case | {' | '.join(titles)} |\n|---|{'--:|' * len(titles)}", flush=True)
            worked = [report_group(timer, group, cases, options.runs) for group, cases in chosen.items()]
        finally:
            server.terminate()
    return 0 if all(worked) else 1


if __name__ == "__main__":
    sys.exit(main())
