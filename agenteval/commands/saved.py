"""A result to report again, and the redacted traces behind it."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from agenteval.commands.last import last_result
from agenteval.commands.models import LAST_MODELS, ModelsResult
from agenteval.errors import AgentevalError
from agenteval.results.reports import DiffResult, RunResult, TrialResult
from agenteval.store.files import read_versioned
from agenteval.store.runs import RUNS_DIR, parse_result
from agenteval.trace.records import Trace, from_jsonl

Result = RunResult | DiffResult | ModelsResult


def read_result(path: Path) -> Result:
    data, fix = path.read_bytes(), "Give a file that `run` or `diff` wrote with -o FILE.json."
    content = read_versioned(data, str(path), fix)
    if "verdict" not in content:  # it would default to ok
        raise AgentevalError(f"{path} has no verdict, so it is not a result. {fix}")
    if content.get("kind") != "models":
        return parse_result(data, str(path))
    try:
        return ModelsResult.model_validate(content)
    except ValidationError as error:
        raise AgentevalError(f"{path} is damaged ({error.errors()[0]['msg']}). {fix}") from None


def latest(project: Path) -> Result:
    """Where the last run was one of several models, all of them."""
    result = last_result(project)
    if isinstance(result, RunResult) and result.model:
        with suppress(OSError, AgentevalError):
            if isinstance(several := read_result(project / LAST_MODELS), ModelsResult) and several.runs[-1] == result:
                return several
    return result


def trace_of(project: Path | None, trial: TrialResult) -> Trace:
    """Empty where it is gone. A result may come from elsewhere, so no path leads out of the folder of runs."""
    if project and trial.trace:
        with suppress(OSError, ValueError):
            if (path := (project / trial.trace).resolve()).is_relative_to((project / RUNS_DIR).resolve()):
                return from_jsonl(path.read_bytes())[0]
    return Trace([])
