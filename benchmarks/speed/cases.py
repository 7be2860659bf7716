"""What the benchmark times. Cases come in groups, and each is compared with the first of its group."""

from dataclasses import dataclass, replace
from typing import Literal

from benchmarks.speed.repository import SHAPES, Repository


@dataclass(frozen=True)
class Case:
    """One row of the table."""

    name: str
    repository: Repository
    program: Literal["run", "diff", "floor", "pydantic-evals"] = "run"
    latency_ms: int = 0
    padding: int = 0  # bytes that the model adds to each answer
    cached: bool = False
    interrupted: bool = False  # after a tenth of the tasks; the time is from Ctrl-C to the exit

    @property
    def allowed_calls(self) -> range:
        """The numbers of model calls that show that the work was done, and done once."""
        tasks = self.repository.tasks
        if self.cached:
            return range(1)
        if self.program == "diff":  # head replays base, but for one live trial and any that the gate adds
            return range(tasks, 2 * tasks + 20)
        if self.repository.log:  # a call that is in flight at the first write may be sent again
            return range(tasks, 2 * tasks + 1)
        return range(tasks, tasks + 1)


def groups(shrink: int = 1) -> dict[str, list[Case]]:
    """Every case, by group. The numbers of tasks and files are divided by `shrink`."""

    def repository(shape: str, tasks: int, other_files: int = 0, **settings: bool) -> Repository:
        return Repository(shape, max(2, tasks // shrink), other_files // shrink, **settings)

    def contenders(shape: str, tasks: int, latency_ms: int) -> list[Case]:
        ours = Case("agenteval", repository(shape, tasks), latency_ms=latency_ms)
        cases = [replace(ours, name="floor", program="floor"), ours]
        if shape != "node":  # pydantic-evals calls only Python
            cases.append(replace(ours, name="pydantic-evals", program="pydantic-evals"))
        return cases

    def tenfold(program: Literal["run", "diff"], *, reuse: bool = False, padding: int = 0) -> list[Case]:
        return [
            Case(name, repository("function", tasks, reuse=reuse), program, padding=padding)
            for name, tasks in (("small", 1000), ("large", 10_000))
        ]

    found = {f"1 s, {shape}": contenders(shape, 200, 1000) for shape in SHAPES}
    found["1 s, function"].append(Case("no preload", repository("function", 200, preload=False), latency_ms=1000))
    for shape in ("node", "server"):
        found[f"1 s, {shape}"].append(Case("reuse", repository(shape, 200, reuse=True), latency_ms=1000))
    return found | {
        "200 ms, function": contenders("function", 200, 200),
        "instant, function": [
            *contenders("function", 1000, 0),
            Case("cached", repository("function", 1000), cached=True),
            Case("reuse", repository("function", 1000, reuse=True)),
        ],
        "20,000 files": [
            Case("no log", repository("function", 6, 20_000), latency_ms=200),
            Case("log", repository("function", 6, 20_000, log=True), latency_ms=200),
        ],
        "scale, run": tenfold("run"),
        "scale, diff": tenfold("diff"),
        "scale, run, reuse": tenfold("run", reuse=True),
        "scale, diff, reuse": tenfold("diff", reuse=True),
        "scale, answers of 100 KB": tenfold("run", reuse=True, padding=100_000),
        "cached diff": [
            Case("alone", repository("function", 100), "diff", cached=True),
            Case("among 50,000 files", repository("function", 100, 50_000), "diff", cached=True),
        ],
        "Ctrl-C": [Case("to exit", repository("function", 1000), latency_ms=200, interrupted=True)],
    }
