"""Comparing two versions."""

from dataclasses import replace

from agenteval.commands.run import least_trials, planned_side, with_thresholds
from agenteval.config import Gate
from agenteval.diffing import result as weighing
from agenteval.diffing.findings import Findings
from agenteval.diffing.noted_base import tell_of_notes, with_notes
from agenteval.diffing.plan import BASE_SUFFIX, DiffRequest, Pairing, pair_up
from agenteval.diffing.sides import separate_sides, untested_dependencies
from agenteval.engine.engine import Engine
from agenteval.engine.git_notes import record_sides
from agenteval.engine.options import Options
from agenteval.engine.pairs import DoesNotStart, PairSampler
from agenteval.engine.subject import Subject
from agenteval.gate import Decision, Draw, Question, Side, decide
from agenteval.project import Project
from agenteval.results.reports import DiffResult, Plan, Scores
from agenteval.results.summary import labels_of, scores_of, summarize, task_result
from agenteval.store.runs import RunFolder

ACCEPT_TRAILER = "Agenteval-Accept"
_SIDES: tuple[Side, Side] = ("base", "head")


def diff_versions(project: Project, request: DiffRequest, options: Options) -> DiffResult:
    pairing = separate_sides(pair_up(project, request, options), project.notices)
    gate = with_thresholds(pairing.rules.config.gate, request.threshold, request.min_pass_rate)
    if pairing.result.verdict != "refused":
        with open_session(pairing, options) as engine:
            sampler = with_notes(make_sampler(engine, pairing, options), project, pairing, options)
            diff = _Diff(project, pairing, request, gate, engine, sampler)
            diff.decide()
            tell_of_notes(pairing.result)
            pairing.result.notices += record_sides(project, sampler, diff.rounds)
            pairing.result.usage = engine.usage
            engine.folder.save(pairing.result)
    else:
        RunFolder(project.root).save(pairing.result)  # or `report` would give an earlier verdict in its place
    return pairing.result


def plan_diff(project: Project, request: DiffRequest, options: Options) -> Plan | DiffResult:
    pairing = separate_sides(pair_up(project, request, options), project.notices)
    if pairing.result.verdict == "refused":
        return pairing.result
    with open_session(pairing, options) as engine:
        sampler, sides = with_notes(make_sampler(engine, pairing, options), project, pairing, options), []
        for side, subject in sampler.subjects.items():
            entries = pairing.entries.values()
            draws = [Draw(entry.id, side, index) for entry in entries for index in range(least_trials(engine, entry))]
            jobs = list(filter(None, map(sampler.job, draws)))
            sides.append(planned_side(engine, subject, jobs, stored=len(draws) - len(jobs)))
    if pairing.result.method == "evidence":
        project.notices.append("Further rounds and confirming trials depend on the results. --max-calls caps them.")
    return Plan(tasks=len(pairing.entries), sides=sides, notices=project.notices)


def open_session(pairing: Pairing, options: Options) -> Engine:
    base, head = pairing.rules.config, pairing.head.config
    caching = base.cache.model_copy(update={"max_age": min(base.cache.max_age, head.cache.max_age)})
    return Engine(pairing.versions, head.run, caching, options)


def make_sampler(engine: Engine, pairing: Pairing, options: Options) -> PairSampler:
    engine.require_runnable(list(pairing.entries.values()))
    subjects: dict[Side, Subject] = {}
    if pairing.base:
        subjects["base"] = engine.subject("base", pairing.base, pairing.result.base.model)
    subjects["head"] = engine.subject("head", pairing.head, options.model)
    by_hash = {task.hash: task.runs for task in pairing.stored.tasks} if pairing.stored else {}
    stored = {name: by_hash[entry.hash] for name, entry in pairing.entries.items() if entry.hash in by_hash}
    extend = pairing.rules.config.gate.method == "evidence"
    return PairSampler(engine, pairing.entries, subjects, {"base": stored}, extend_stored=extend)


class _Diff:
    def __init__(
        self,
        project: Project,
        pairing: Pairing,
        request: DiffRequest,
        gate: Gate,
        engine: Engine,
        sampler: PairSampler,
    ) -> None:
        self.pairing, self.request, self.gate, self.engine, self.sampler = pairing, request, gate, engine, sampler
        self.result = pairing.result
        self.findings = Findings(notices=list(project.notices))
        self.labels = {name: labels_of(entry) for name, entry in pairing.entries.items()}
        self.rounds = {name: least_trials(engine, entry) for name, entry in pairing.entries.items()}
        self.accepted = set(project.revisions.trailers(ACCEPT_TRAILER, pairing.rules.revision, pairing.head.revision))

    def decide(self) -> None:
        sampler, findings, subjects = self.sampler, self.findings, dict(self.sampler.subjects)
        if self.pairing.base is None:
            findings.notices.append(
                f"No commit here has the code behind {self.result.base.ref}, so only its stored trials count."
            )
        compared = {name: rounds for name, rounds in self.rounds.items() if sampler.stored_only(name) != 0}
        decision = self._weigh(compared) if compared else None
        base = subjects["base"].observed if "base" in subjects else None
        if base and base.failed and not base.finished and not self.pairing.rules.has_own_config:
            findings.notices.append(f"The agent does not run at {self.result.base.ref}, which has no config yet.")
            del subjects["base"]
            decision, compared = None, {}
        if decision:
            findings.untested += decision.undecided
            self._measure_usage(compared)
            weighing.fill_in(self.result, decision, sampler, self.labels, self.rounds)
        self._score_alone([name for name in self.rounds if name not in compared])

        findings.note_subjects(self.engine, list(subjects.values()))
        findings.note_errors(trial.result for draw, trial in sampler.trials.items() if draw.side == "head" or compared)
        findings.untested += untested_dependencies(list(subjects.values()))
        self._note_hidden_model_change()
        self._note_shortened_timeout()
        if unknown := self.accepted - {"suite", *self.pairing.known_ids}:
            findings.notices.append(f"{ACCEPT_TRAILER} names no task: `{min(unknown)}`. Correct it in a new commit.")
        if "suite" in self.accepted:
            findings.notices.append(f"A commit accepts this whole diff ({ACCEPT_TRAILER}: suite).")
        else:
            self._note_limits(decision)
        weighing.conclude(self.result, findings, self.request.strict)

    def _weigh(self, rounds: dict[str, int]) -> Decision | None:
        accepted = [name for name in rounds if self.accepted & {"suite", name, name.removesuffix(BASE_SUFFIX)}]
        question = Question(
            least_trials=rounds,
            method=self.gate.method,
            alpha=self.gate.alpha,
            min_delta=self.gate.min_delta,
            confirm_gains=self.request.confirm_gains,
            accepted=frozenset(accepted),
        )
        try:
            return decide(question, self.sampler)
        except DoesNotStart:
            self.sampler.stop_if_unstartable = False
        # Base's trials may be cached, so ask whether it starts now: the fault may be this machine's.
        base, head = self.sampler.subjects.get("base"), self.sampler.subjects["head"]
        base_starts = base is None or self.engine.starts(base)
        decision = decide(replace(question, method="delta"), self.sampler)
        if not base_starts:
            for task in decision.tasks.values():
                task.status = "error"
        elif "suite" not in self.accepted and head.agent.start_failure:
            self.findings.blocking.append(
                f"The agent starts at {self.result.base.ref}, and not at {self.result.head.ref}."
            )
        return decision

    def _measure_usage(self, compared: dict[str, int]) -> None:
        """A baseline holds no tokens or times, so limits on them need a pair of their own."""
        if self.pairing.stored and self.pairing.base and self.gate.max_increase.model_dump(exclude_none=True):
            self.sampler.stop_if_unstartable = False
            self.sampler.draw([Draw(name, side, 0, weighing.USAGE_SERIES) for name in compared for side in _SIDES])

    def _score_alone(self, names: list[str]) -> None:
        draws = {name: [Draw(name, "head", index) for index in range(self.rounds[name])] for name in names}
        self.sampler.stop_if_unstartable = False
        self.sampler.draw([draw for own in draws.values() for draw in own])
        runs = {name: [self.sampler.trials[draw].result for draw in own] for name, own in draws.items()}
        self.result.tasks += [
            weighing.task_diff(self.labels[name], "new", Scores(), scores_of(runs[name])) for name in names
        ]
        if len(names) == len(self.rounds):
            self.result.head.summary = summarize([task_result(self.labels[name], runs[name]) for name in names])
            self.result.head.score = self.result.head.summary.avg_score

    def _note_limits(self, decision: Decision | None) -> None:
        tasks, head = self.result.tasks, self.result.head
        share_scored = sum((task.delta if decision else task.head.score) is not None for task in tasks) / len(tasks)
        pass_rate = decision.head_pass_rate if decision else head.summary.pass_rate
        self.findings.note_thresholds(self.gate, head.score, pass_rate, share_scored)
        if decision:
            weighing.note_increases(self.findings, self.gate, self.sampler, self.labels)

    def _note_shortened_timeout(self) -> None:
        before, after = self.pairing.rules.config.run.timeout, self.engine.settings.timeout
        cut = [task.id for task in self.result.tasks if any(run.outcome == "timeout" for run in task.base.runs)]
        if cut and after < before:
            self.findings.untested.append(
                f"Base times out on {cut[0]} under this branch's run.timeout of {after:g} s. Its own is {before:g} s."
            )

    def _note_hidden_model_change(self) -> None:
        if "base" not in self.sampler.subjects:
            return
        base, head = (self.sampler.subjects[side].observed for side in _SIDES)
        if base.used_models == head.used_models and base.requested_models != head.requested_models:
            before, after, used = (
                ", ".join(sorted(names)) for names in (base.requested_models, head.requested_models, head.used_models)
            )
            hidden = f"Base asks for {before} and head for {after}, but both got {used}, so that change is untested."
            if self.result.head.model:  # a comparison on one model is what was asked for
                self.findings.notices.append(f"{hidden} Leave out --model.")
            else:
                self.findings.untested.append(f"{hidden} Take `model` out of the `models` entry.")
