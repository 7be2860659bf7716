"""Chooses the tasks to pin, runs their trials, and writes the checks that new trials confirm.

A task that has a check, also from `_defaults.yaml`, is left alone: delete its checks to pin it anew. A task is not
pinned if a trial crashed, timed out, failed an inherited check or met an outage, or if only some trials called a model.
Trials are cached, so the same command goes on where a cap stopped it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from agenteval.commands.guards.running import one_version_ran
from agenteval.commands.guards.scores import unscored_trials
from agenteval.commands.pin.checks import checks_for
from agenteval.commands.pin.reading import conduct_of
from agenteval.commands.pin.values import ValueFilter
from agenteval.commands.pin.writing import Pin, TaskFiles
from agenteval.commands.run import selected
from agenteval.core import catalogue
from agenteval.core.findings import Finding, verdict
from agenteval.core.results.pin import PinnedTask, PinResult, PinStatus
from agenteval.core.results.reports import OnTrial, PlanResult
from agenteval.core.trace.records import Trace
from agenteval.core.wording import first_few, shorten
from agenteval.runner.facts import facts_of
from agenteval.runner.preflight import preview, require_runnable
from agenteval.runner.resources import Resources
from agenteval.runner.runner import Runner
from agenteval.runner.subject import Subject
from agenteval.runner.trial import Trial, TrialRequest
from agenteval.stats.pinning import CHOOSING, CONFIRMING, Conduct, SteadySearch, find_steady
from agenteval.suite.library.loading import Entry
from agenteval.suite.options import Options
from agenteval.versions.project import Project, stamp
from agenteval.versions.version import Version

_LONGEST_INPUT = 60
_NOTHING_STEADY = "No tool call, shape of a JSON answer or change of state was the same in every trial."
_KEPT_VARYING = "What the agent does kept varying, so no set of checks held in enough new trials."
_PRIVATE_INPUT = (
    "Its message holds a key, an e-mail address, a card number or redacted text, which `pin` does not copy into a "
    "file. Write it as a task in tasks/, and pin that."
)
_COPIED = (
    "Only some of its trials called a model, so the others may have copied an earlier answer. "
    "If the agent keeps replies, turn that off for these trials."
)


@dataclass(frozen=True)
class _Plan:
    """The working tree's tasks that are to be pinned."""

    version: Version
    entries: dict[str, Entry]
    inputs: set[str]  # the ids of those that come from --inputs
    checked: list[Entry]  # the tasks that were asked for by name, and have checks already


def _plan(project: Project, options: Options) -> _Plan:
    version = project.version(project.revisions.resolve(None))
    chosen = selected(project, version, options.selection, as_saved=True)
    inputs = {entry.id for entry in chosen} - project.library(version).entries.keys()
    entries = {entry.id: entry for entry in chosen if entry.id in inputs or not entry.task.checked}
    checked = [entry for entry in chosen if entry.id not in entries and options.selection.ids]
    return _Plan(version, entries, inputs, checked)


class _Sampler:
    """Runs the trials that the search asks for, and reads what the agent did in each."""

    def __init__(self, plan: _Plan, runner: Runner, subject: Subject) -> None:
        self._runner, self._subject = runner, subject
        resources = runner.resources
        self.inputs: dict[str, str] = {}  # each task's first message, redacted
        self.entries: dict[str, Entry] = {}  # those to run
        for name, entry in plan.entries.items():
            message = entry.task.messages[0]
            self.inputs[name] = resources.redaction.text(message, resources.redaction.redactor(entry))
            if name not in plan.inputs or self.inputs[name] == message:
                self.entries[name] = entry
        require_runnable(resources, list(self.entries.values()))
        self.choosing = {
            name: max(CHOOSING, resources.settings.least_trials(entry)) for name, entry in self.entries.items()
        }
        self.faults: dict[str, str] = {}  # by task, why its trials cannot be pinned
        self._called_a_model: dict[str, bool] = {}

    def requests(self, wanted: Mapping[str, range]) -> list[TrialRequest]:
        """The first trials are those of `run` and `diff`. The others have keys that last, so a second `pin` is free."""
        return [
            TrialRequest(self._subject, self.entries[name], str(n) if n < self.choosing[name] else f"pin-{n}")
            for name, numbers in wanted.items()
            for n in numbers
        ]

    def __call__(self, wanted: Mapping[str, range]) -> Iterator[tuple[str, Conduct | None]]:
        for trial in self._runner.run(self.requests(wanted)):
            entry, trace = trial.entry, trial.trace
            self.inputs[entry.id] = trial.hide(self.inputs[entry.id])
            if fault := self._fault(trial, trace):
                self.faults.setdefault(entry.id, fault)
                yield entry.id, None
            else:
                values = ValueFilter(entry.task, trial.hide)
                yield entry.id, conduct_of(entry.task, trace, values, has_state_hook="read_state" in entry.hooks)

    def _fault(self, trial: Trial, trace: Trace) -> str | None:
        result, calls = trial.result, trace.model_calls
        if result.is_error or (not trace.finished and not result.failures):
            return f"A trial could not be evaluated: {result.error or 'its trace is gone'}"
        if result.failures:
            return f"A trial failed ({result.failures[0].check}): {result.failures[0].message}"
        if calls and calls[-1].status == "rejected":
            return "The provider rejected a trial's last model call, so the agent did not do its usual work."
        if self._called_a_model.setdefault(trial.entry.id, bool(calls)) != bool(calls):
            return _COPIED
        return None


def preview_pin(project: Project, options: Options) -> PlanResult:
    """For --dry-run: the trials that it takes to pin each task if nothing varies after the first few."""
    plan = _plan(project, options)
    with Resources([plan.version], options.trial_settings(plan.version.config)) as resources:
        runner, subject = Runner(resources), resources.subject("pin", plan.version, options.model)
        sampler = _Sampler(plan, runner, subject)
        wanted = {name: range(count + CONFIRMING) for name, count in sampler.choosing.items()}
        side = preview(runner, subject, sampler.requests(wanted))
    return PlanResult(tasks=len(wanted), sides=[side], findings=list(resources.findings))


def pin_tasks(project: Project, options: Options, progress: OnTrial | None = None) -> PinResult:
    plan = _plan(project, options)
    version = plan.version
    files = TaskFiles(project.root, plan.entries.values(), plan.inputs)
    with Resources([version], options.trial_settings(version.config)) as resources:
        runner, subject = Runner(resources, progress), resources.subject("pin", version, options.model)
        sampler = _Sampler(plan, runner, subject)
        searches = find_steady(sampler.choosing, sampler)
        facts = facts_of(runner, subject)
        of_the_agent = list(map(_without_show, one_version_ran(facts)))
        findings = [*of_the_agent, *unscored_trials(trial.result for trial in facts.trials), *resources.findings]

    doubt = next((finding for finding in of_the_agent if finding.effect != "note"), None)
    tasks = {name: _outcome(entry, searches.get(name), sampler, doubt) for name, entry in plan.entries.items()}
    pins = [Pin(plan.entries[task.id], task.checks, task.trials, task.input) for task in tasks.values() if task.checks]
    not_written = files.write(pins)
    for pin in pins:
        task = tasks[pin.entry.id]
        if task.id in not_written:
            task.status, task.reason = "not_written", not_written[task.id]
        else:
            task.path = files.path_of(pin.entry)
    findings += _sets_left_out(version, [pin.entry for pin in pins if pin.entry.id not in not_written])
    statuses = ["error" if task.status in ("error", "not_written") else "done" for task in tasks.values()]
    checked = [PinnedTask(id=entry.id, status="has_checks", reason="It has checks already.") for entry in plan.checked]
    return PinResult(
        version=stamp(version, project.library(version), options.model),
        verdict=verdict(statuses or ["done"], findings),
        findings=findings,
        usage=resources.usage,
        tasks=[*tasks.values(), *checked],
    )


def _outcome(entry: Entry, search: SteadySearch | None, sampler: _Sampler, doubt: Finding | None) -> PinnedTask:
    """What came of a task, before anything is written. `doubt` says that no trial shows the agent as it is."""
    message = shorten(" ".join(sampler.inputs[entry.id].split()), _LONGEST_INPUT)
    task = PinnedTask(id=entry.id, status="pinned", input=message, trials=search.trials if search else 0)

    def left_alone(status: PinStatus, reason: str) -> PinnedTask:
        return task.model_copy(update={"status": status, "reason": reason})

    if search is None:
        return left_alone("not_written", _PRIVATE_INPUT)
    if entry.id in sampler.faults:
        return left_alone("error", sampler.faults[entry.id])
    if doubt:
        return left_alone("error", f"Its trials cannot be trusted until `{doubt.code}`, below, is fixed.")
    checks = checks_for(entry.task, search.steady)
    if not checks or not search.confirmed:
        return left_alone("nothing_steady", _KEPT_VARYING if checks else _NOTHING_STEADY)
    return task.model_copy(update={"checks": checks, "confirming_trials": search.held})


def _without_show(finding: Finding) -> Finding:
    """`show` reads the last run or diff, and so has none of these trials."""
    is_advised = "`agenteval show" in finding.fix
    return replace(finding, fix="`agenteval run` and then `agenteval show` give the trace.") if is_advised else finding


def _sets_left_out(version: Version, pinned: list[Entry]) -> Iterator[Finding]:
    usual = version.config.run.sets
    if usual and (others := sorted({entry.set for entry in pinned}.difference(usual))):
        yield catalogue.PINNED_SET_NOT_RUN(f"A plain `diff` leaves out the tasks pinned in {first_few(others, 5)}.")
