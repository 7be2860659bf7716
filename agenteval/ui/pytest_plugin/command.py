"""Runs agenteval for a pytest session, once for all of its xdist workers.

It runs in a process of its own, where the session's mocks, blocked sockets and warning filters cannot reach it.
"""

import fcntl
import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agenteval.core.errors import AgentevalError
from agenteval.core.results.reports import DiffResult, PlanResult, RunResult


@dataclass(frozen=True)
class SharedCommand:
    """A `run` or a `diff`. The first process that asks runs it, and the others wait and read what it printed."""

    words: Sequence[str]
    cwd: Path
    outputs: Path  # a folder that the session's processes share

    def plan(self) -> PlanResult | DiffResult:
        """Its dry run, or its refusal."""
        content = self._once("plan", ["--dry-run"], quiet=True)
        if content["kind"] == "diff":
            return DiffResult.model_validate(content)
        plan = PlanResult.model_validate(content)
        if self.words[0] == "run" and len(plan.sides) > 1:
            raise AgentevalError("pytest takes one model. To compare several: agenteval run --model A --model B")
        return plan

    def result(self, only: Sequence[str] = ()) -> RunResult | DiffResult:
        """Its result, for `only` these tasks if there are any."""
        content = self._once("result", [f"--task={name}" for name in only], quiet=False)
        return DiffResult.model_validate(content) if content["kind"] == "diff" else RunResult.model_validate(content)

    @property
    def has_run(self) -> bool:
        return (self.outputs / "result").exists()

    def _once(self, name: str, flags: Sequence[str], *, quiet: bool) -> dict[str, object]:
        saved = self.outputs / name
        with (self.outputs / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not saved.exists():
                saved.write_bytes(self._printed(flags, quiet=quiet))
        try:
            content: dict[str, object] = json.loads(saved.read_bytes())
        except ValueError:
            raise AgentevalError(f"`agenteval {self.words[0]}` ended with no result.") from None
        if content["kind"] == "error":
            raise AgentevalError(str(content["message"]))
        return content

    def _printed(self, flags: Sequence[str], *, quiet: bool) -> bytes:
        # With -P, a file of the project cannot stand in for a module that agenteval imports.
        command = [sys.executable, "-P", "-m", "agenteval", *self.words, *flags, "--format=json"]
        stderr = subprocess.DEVNULL if quiet else None
        # `subprocess.run` would kill it on Ctrl-C, before it has stopped its agents.
        with subprocess.Popen(command, cwd=self.cwd, stdout=subprocess.PIPE, stderr=stderr) as process:
            return process.communicate()[0]
