"""Which metrics a library can give, as far as its tasks say before any of them has run."""

from collections.abc import Collection, Iterable

from agenteval.core.errors import AgentevalError, suggest
from agenteval.core.metrics import Measurement, measure
from agenteval.core.results.metrics import Classification
from agenteval.core.results.reports import TrialResult
from agenteval.runner.grading import with_worst_values
from agenteval.suite.config.file import CONFIG_PATH
from agenteval.suite.library.labels import labels_of
from agenteval.suite.library.loading import Entry


def possible_metrics(entries: Iterable[Entry]) -> dict[str, Measurement]:
    """Each metric, with the tasks that it rests on. Every scorer is taken to return a number."""
    return measure((labels_of(entry), [_with_every_value(entry)]) for entry in entries)


def gives_values(entry: Entry) -> bool:
    """Whether its checks may give a value or a label."""
    trial = _with_every_value(entry)
    return bool(trial.values or trial.label)


def require_known(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            problem = f"gate.metrics names `{name}`, which no task gives."
            raise AgentevalError(f"{CONFIG_PATH}: {problem} {suggest(name, known)}")


def _with_every_value(entry: Entry) -> TrialResult:
    trial = with_worst_values(TrialResult(key="", outcome="completed", score=0), entry)
    label = trial.label and Classification(expected=trial.label.expected, got=trial.label.expected)
    return trial.model_copy(update={"values": dict.fromkeys(trial.values, 0.0), "label": label})
