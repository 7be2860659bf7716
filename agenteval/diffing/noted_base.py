"""Scores from a note, standing in for base's first trials in a diff."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, fields, replace

from agenteval.diffing.plan import Pairing
from agenteval.engine.git_notes import environment_of, machine_of, models_seen, setup_of
from agenteval.engine.job import Job, Trial
from agenteval.engine.options import Options
from agenteval.engine.pairs import PairSampler
from agenteval.engine.subject import Subject
from agenteval.gate import Draw, Sample
from agenteval.jsondata import digest
from agenteval.project import Project
from agenteval.repo.git import GitError
from agenteval.repo.history import first_parents
from agenteval.results.reports import DiffResult, TrialResult
from agenteval.store.cache import Cache
from agenteval.store.notes import Note, NotedTask, read_notes

_COMMITS_SEARCHED = 30  # a commit that changes only tasks or ignored files keeps the fingerprint of the one before
_CLOCK_SKEW = 300
_NOTE = "note"
_NOT_IN_A_NOTE = ("avg_result_score", "avg_process_score", "avg_steps", "avg_tokens", "avg_latency_ms", "avg_cost")


class _Offer(NotedTask):
    models_seen: list[str]


@dataclass
class NotedSampler(PairSampler):
    offers: dict[str, _Offer] = field(default_factory=dict)
    must_agree: bool = False  # nothing is confirmed later, so a note may neither make a difference nor excuse a failure
    _declined: set[Draw] = field(default_factory=set)

    def _offered(self, draw: Draw) -> Trial | None:
        offer = self.offers.get(draw.task_id)
        if offer is None or draw.side != "base" or draw.series or draw.index >= len(offer.scores):
            return None
        score, passed = offer.scores[draw.index], offer.passed[draw.index]
        return Trial(
            TrialResult(key=f"{_NOTE}-{draw.index}", outcome="completed", score=score, passed=passed), None, _NOTE
        )

    def _fits(self, draw: Draw, noted: TrialResult) -> bool:
        # Only head's calls show which model a variable or an env_file chooses on this machine.
        if not models_seen(self.subjects["head"]) <= set(self.offers[draw.task_id].models_seen):
            return False
        if self.subjects["head"].observed.replaced_own_setting:  # only base's calls can show that it was edited
            return False
        head = self.trials.get(replace(draw, side="head"))
        agrees = head is not None and head.result.passed and noted.passed and head.result.score == noted.score
        return agrees or not self.must_agree

    def job(self, draw: Draw) -> Job | None:
        return None if self._offered(draw) and draw not in self._declined else super().job(draw)

    def draw(self, draws: Sequence[Draw]) -> list[Sample]:
        offered = {draw: trial for draw in draws if draw not in self.trials and (trial := self._offered(draw))}
        if offered:
            super().draw([draw for draw in draws if draw not in offered])
        for draw, trial in offered.items():
            if self._fits(draw, trial.result):
                self.trials[draw] = trial
                self._even_out(draw, replace(draw, side="head"))
            else:
                self._declined.add(draw)
        return super().draw(draws)


def _applies(note: Note, base: Subject, machine: str) -> bool:
    if (note.fingerprint, note.setup) != (base.version.fingerprint, setup_of(base)):
        return False
    if note.machine == machine:
        return note.environment == environment_of(base)
    # Another machine's private values cannot be compared with these.
    return not (base.host.agent.env or base.host.agent.include)


def _offers(project: Project, base: Subject, machine: str) -> list[_Offer]:
    try:
        commits = first_parents(project.repo, base.version.revision.commit, limit=_COMMITS_SEARCHED)
        noted = read_notes(project.repo, (commit.id for commit in commits))
    except GitError as error:
        project.notices.append(f"The notes could not be read, so base is run: {error}")
        return []
    project.notices += noted.notices
    notes = [note for notes in noted.by_commit.values() for note in notes if _applies(note, base, machine)]
    return [
        _Offer(**dict(task), models_seen=note.models_seen) for note in notes for task in note.tasks if task.reusable
    ]


def with_notes(sampler: PairSampler, project: Project, pairing: Pairing, options: Options) -> PairSampler:
    engine, base, head = sampler.engine, sampler.subjects.get("base"), sampler.subjects["head"]
    gate = pairing.rules.config.gate
    needs_usage = gate.max_increase.model_dump(exclude_none=True)
    # An unchanged agent shares base's trials, so there a note would save nothing and add noise.
    if not engine or not base or pairing.stored or options.no_cache or needs_usage or base.behaviour == head.behaviour:
        return sampler
    now = time.time()
    oldest = now - min(version.config.cache.max_age for version in (pairing.rules, pairing.head))
    with closing(Cache(project.repo.private_dir, project.notices.append)) as cache:
        found = sorted(_offers(project, base, machine_of(cache)), key=lambda offer: (offer.at, len(offer.scores)))
        newest = {offer.hash: offer for offer in found if oldest <= offer.at <= now + _CLOCK_SKEW}
        # What a comparison took from the notes once, it takes again, whatever has been run or fetched since.
        key = digest([setup_of(base), environment_of(base), head.behaviour])
        earlier = map(_Offer.model_validate, (cache.get("noted", key) or {}).get("tasks", []))
        taken = {offer.hash: offer for offer in earlier if offer.at >= oldest}
        new = {
            entry.hash: newest[entry.hash]
            for entry in sampler.entries.values()
            if entry.hash in newest and entry.hash not in taken and not engine.is_cached(Job(base, entry, "0"))
        }
        if new:
            taken |= new
            cache.put("noted", key, {"tasks": [offer.model_dump() for offer in taken.values()]})
    offers = {name: taken[entry.hash] for name, entry in sampler.entries.items() if entry.hash in taken}
    if not offers:
        return sampler
    given = {part.name: getattr(sampler, part.name) for part in fields(sampler) if part.init}
    return NotedSampler(**given, offers=offers, must_agree=gate.method == "delta")


def tell_of_notes(result: DiffResult) -> None:
    noted = [task for task in result.tasks if any(run.key.startswith(_NOTE) for run in task.base.runs)]
    if noted:
        # What is left of these means is from other trials than head's.
        result.base.summary = result.base.summary.model_copy(update=dict.fromkeys(_NOT_IN_A_NOTE))
        result.notices.append(
            f"For {len(noted)} of {len(result.tasks)} tasks, base's first trials are scores noted earlier. "
            "--no-cache runs them anew."
        )
