"""A baseline is saved scores in `baselines/NAME.json`, sorted and with one task a line, so that they diff well."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from agenteval.core.datamodel import DataModel
from agenteval.core.errors import AgentevalError, suggest
from agenteval.core.findings import verdict
from agenteval.core.jsondata import encode
from agenteval.core.metrics import MeasuredTask, confusion_of, metric_values
from agenteval.core.results.metrics import Classification
from agenteval.core.results.reports import RunResult, Stamp, TaskLabels, TrialResult
from agenteval.core.results.summary import summarize, task_result
from agenteval.core.upgrades import BASELINE
from agenteval.versions.store.files import describe_first_error, read_versioned, write_atomically

_Share = Annotated[float, Field(ge=0, le=1)]
_STORED_LABELS = {"id", "hash", "set", "tags", "difficulty", "sheet", "critical", "checked"}
_LEFT_OUT_IF_EMPTY = ("sheet", "critical", "values", "label")


class StoredLabel(DataModel):
    """The class that a task expects, and the class that each of its trials gave."""

    expected: str
    got: list[str]


class StoredTask(DataModel):
    """One task's labels, and the score and values of each of its trials, as baselines and git notes store them."""

    id: str
    hash: str
    set: str = "default"
    tags: list[str] = []
    difficulty: str = "L2"
    sheet: str | None = None  # the dataset that it is a row of
    critical: bool = False  # whether that row must keep passing
    checked: bool = True  # written only where it is false: the task has no check
    scores: list[_Share | None]  # one for each trial; None for a task with no check
    passed: list[bool]  # one for each trial; with no check, whether the agent finished
    values: list[dict[str, _Share | bool]] = []  # for each trial, what its checks measured, by name
    label: StoredLabel | None = None

    @model_validator(mode="after")
    def _one_entry_per_trial(self) -> Self:
        count = len(self.scores)
        if not count or len(self.passed) != count:
            raise ValueError("`scores` and `passed` need one entry for each trial")
        if self.checked and None in self.scores:
            raise ValueError("a task that has checks needs a score for each trial")
        if len(self.values) not in (0, count) or (self.label and len(self.label.got) != count):
            raise ValueError("`values` and `label.got` need one entry for each trial")
        return self

    @classmethod
    def of(cls, labels: TaskLabels, trials: Sequence[TrialResult], **more: Any) -> Self:
        """Every trial must have a score, unless the task has no check."""
        given = [trial.label for trial in trials if trial.label]
        return cls(
            **labels.model_dump(include=_STORED_LABELS),
            scores=[trial.score for trial in trials if trial.score is not None or not labels.checked],
            passed=[trial.passed if labels.checked else trial.nothing_to_score for trial in trials],
            values=[trial.values for trial in trials] if any(trial.values for trial in trials) else [],
            label=StoredLabel(expected=given[0].expected, got=[one.got for one in given]) if given else None,
            **more,
        )

    def as_trials(self) -> MeasuredTask:
        trials = []
        for number, (score, passed) in enumerate(zip(self.scores, self.passed, strict=True)):
            trials.append(
                TrialResult(
                    key=str(number),
                    outcome="completed" if self.checked or passed else "crashed",
                    score=score,
                    passed=passed and self.checked,
                    values=self.values[number] if self.values else {},
                    label=Classification(expected=self.label.expected, got=self.label.got[number])
                    if self.label
                    else None,
                )
            )
        return TaskLabels(**self.model_dump(include=_STORED_LABELS)), trials

    def to_bytes(self) -> bytes:
        left_out = {name for name in _LEFT_OUT_IF_EMPTY if not getattr(self, name)}
        return encode(self.model_dump(exclude=left_out | {"checked"} if self.checked else left_out))


class Baseline(Stamp):
    """The content of a baseline file. It leaves out what changes from run to run, such as times and answers."""

    format: int = BASELINE.version
    tasks: list[StoredTask]

    @classmethod
    def of(cls, result: RunResult) -> "Baseline":
        tasks = [StoredTask.of(task, task.runs) for task in sorted(result.tasks, key=lambda task: task.id)]
        return cls(**result.model_dump(include=set(Stamp.model_fields) - {"ref"}), tasks=tasks)

    def as_result(self, path: str) -> RunResult:
        measured = [task.as_trials() for task in self.tasks]
        tasks = [task_result(labels, trials) for labels, trials in measured]
        stamp = self.model_dump(include=set(Stamp.model_fields) - {"ref"})
        overall = verdict((task.status for task in tasks), [])
        return RunResult(
            **stamp,
            ref=path,
            verdict=overall,
            summary=summarize(tasks),
            metrics=metric_values(measured),
            confusion=confusion_of(measured),
            tasks=tasks,
        )

    def same_content(self, other: "Baseline") -> bool:
        """Whether the two are equal, apart from the commit at which they were saved."""
        volatile = {"commit", "dirty", "ref"}
        return self.model_dump(exclude=volatile) == other.model_dump(exclude=volatile)

    def to_bytes(self) -> bytes:
        header = sorted(self.model_dump(exclude={"tasks", "ref"}).items())
        lines = b"".join(b"  %s: %s,\n" % (encode(key), encode(value)) for key, value in header)
        tasks = b",\n".join(b"    " + task.to_bytes() for task in self.tasks)
        return b'{\n%s  "tasks": [\n%s\n  ]\n}\n' % (lines, tasks)


def baseline_path(name: str) -> str:
    name = name.removeprefix("baselines/").removesuffix(".json")
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise AgentevalError(f"`{name}` cannot name a baseline. Use letters, digits, `.`, `_` and `-`.")
    return f"baselines/{name}.json"


def baseline_names(project: Path) -> list[str]:
    return sorted(path.stem for path in (project / "baselines").glob("*.json"))


def parse_baseline(data: bytes, name: str) -> Baseline:
    fix = "Save it again with `agenteval baseline save`."
    try:
        return Baseline.model_validate(read_versioned(data, name, fix, BASELINE))
    except ValidationError as error:
        raise AgentevalError(f"{name} is damaged ({describe_first_error(error)}). {fix}") from None


def load_baseline(project: Path, name: str) -> RunResult:
    path = baseline_path(name)
    if not (project / path).exists():
        nearest = suggest(name, baseline_names(project))
        raise AgentevalError(f"There is no {path}. {nearest} Save one with `agenteval baseline save {name}`.")
    return parse_baseline((project / path).read_bytes(), path).as_result(path)


def save_baseline(project: Path, name: str, baseline: Baseline) -> bool:
    """Writes the baseline. Returns False, and leaves the file alone, if it already has the same content."""
    path = project / baseline_path(name)
    with suppress(OSError, AgentevalError):  # a missing or damaged baseline is simply replaced
        if parse_baseline(path.read_bytes(), name).same_content(baseline):
            return False
    write_atomically(path, baseline.to_bytes())
    return True
