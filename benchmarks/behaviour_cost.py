"""python -m benchmarks.behaviour_cost [TASKS]

What the list of changes in behaviour adds to the CPU time of a cached diff. The same diff is run with and without it,
in turn, in one process. Every answer differs between the sides, and head's are longer.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from unittest.mock import patch

from agenteval.commands.diff.behaviour import Behaviour
from agenteval.commands.diff.diff import diff_versions
from agenteval.commands.diff.plan import DiffRequest
from agenteval.versions.project import Project
from benchmarks.speed.repository import HERE, Repository

RUNS = 3
# The mock model echoes the agent's message, so the agent makes up the answer. Common words are likelier, as in prose.
AGENT = """\
import json, os, random, urllib.request

WORDS = [f"w{{rank}}ord" for rank in range(1, 2001)]
WEIGHTS = [1 / rank for rank in range(1, 2001)]

def answer(message):
    words = random.Random(f"{{message}}{words}").choices(WORDS, WEIGHTS, k={words})
    body = {{"model": "mock", "messages": [{{"role": "user", "content": " ".join([message, *words])}}]}}
    headers = {{"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]
"""


def prepare(folder: Path, tasks: int) -> None:
    Repository("function", tasks, reuse=True).create(folder)
    (folder / "agent.py").write_text(AGENT.format(words=50))
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    subprocess.run([*git, "commit", "-qam", "base"], cwd=folder, check=True)
    (folder / "agent.py").write_text(AGENT.format(words=80))


def cached_diff_seconds(folder: Path, *, with_behaviour: bool) -> float:
    with ExitStack() as patches:
        if not with_behaviour:
            patches.enter_context(patch("agenteval.runner.runner.Runner._features", lambda *_: None))
            patches.enter_context(patch("agenteval.commands.diff.comparison.compare_behaviour", lambda *_: Behaviour()))
        began = time.process_time()
        result = diff_versions(Project(folder), DiffRequest(range="HEAD"))
        seconds = time.process_time() - began
    assert (result.verdict, result.usage.model_calls, bool(result.behaviour)) == ("ok", 0, with_behaviour)
    return seconds


def main(tasks: int) -> None:
    mock = subprocess.Popen([sys.executable, HERE / "mock_model.py"], stdout=subprocess.PIPE, text=True)
    with mock, tempfile.TemporaryDirectory() as scratch:
        try:
            assert mock.stdout
            os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{int(mock.stdout.readline())}/0/0/v1"
            os.environ["OPENAI_API_KEY"] = "benchmark"
            folder = Path(scratch)
            prepare(folder, tasks)
            diff_versions(Project(folder), DiffRequest(range="HEAD"))
            runs = [[cached_diff_seconds(folder, with_behaviour=on) for on in (False, True)] for _ in range(RUNS)]
        finally:
            mock.kill()
    without, listed = map(median, zip(*runs, strict=True))
    print(f"{tasks:,} tasks: {without:.2f} s without, {listed:.2f} s with, {listed / without:.2f} times as much")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
