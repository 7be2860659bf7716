"""Recording a clean commit's scores in its note."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing

from agenteval.engine.job import Trial
from agenteval.engine.pairs import PairSampler
from agenteval.engine.runner import RUNNER_VERSION
from agenteval.engine.subject import Subject
from agenteval.errors import AgentevalError, InputError
from agenteval.gate import Draw
from agenteval.jsondata import digest, shorten
from agenteval.library.hashing import library_hash
from agenteval.library.loading import Entry
from agenteval.project import Project
from agenteval.store.cache import Cache
from agenteval.store.notes import Note, NotedTask, add_note

Drawn = Sequence[tuple[Entry, Sequence[Trial]]]
_SHORT = 16


def setup_of(subject: Subject) -> str:
    """What must be equal, on any machine, for a score to stand in for a trial."""
    urls = [upstream.base_url.partition("?")[0].rstrip("/") for upstream in subject.route.upstreams.values()]
    return digest([RUNNER_VERSION, subject.behaviour, urls])


def models_seen(subject: Subject) -> set[str]:
    return {digest(name)[:_SHORT] for name in subject.observed.requested_models | subject.observed.used_models}


def machine_of(cache: Cache) -> str:
    return digest(cache.salt().hex())[:_SHORT]


def environment_of(subject: Subject) -> str:
    return subject.identity[:_SHORT]


def _noted_task(subject: Subject, entry: Entry, trials: Sequence[Trial]) -> NotedTask:
    results = [trial.result for trial in trials]
    # Not what the cache itself would not reuse, such as a crash, nor a score that a person may yet change.
    settled = all(trial.reusable and not trial.result.reviews for trial in trials)
    return NotedTask(
        id=entry.task.id,
        hash=entry.hash,
        scores=[result.score for result in results if result.score is not None],
        passed=[result.passed for result in results],
        at=int(min(trial.at for trial in trials)),
        reusable=settled and not subject.host.uncovered_reads,
    )


def _note(project: Project, subject: Subject, scored: Iterable[NotedTask], machine: str) -> Note:
    version, library = subject.version, project.library(subject.version)
    sets, default = version.config.run.sets, version.config.choose_model(None)
    suite = {entry.id: entry.hash for entry in library.entries.values() if not sets or entry.set in sets}
    own = {entry.hash for entry in library.entries.values()}  # a diff may have run the other side's tasks
    tasks = [task.model_copy(update={"in_suite": task.id in suite}) for task in scored if task.hash in own]
    return Note(
        format=1,
        project=project.repo.prefix,
        fingerprint=version.fingerprint,
        library_hash=library.hash,
        suite_hash=library_hash(suite.items()),
        suite_size=len(suite),
        model=subject.route.model.name,
        default_model=subject.route.model == default,
        setup=setup_of(subject),
        models_seen=sorted(models_seen(subject)),
        machine=machine,
        environment=environment_of(subject),
        tasks=sorted(tasks, key=lambda task: task.id),
    )


def record(project: Project, subject: Subject, drawn: Drawn) -> list[str]:
    """The trials must have been asked for before any result was known. Returns notices, and never fails."""
    revision, seen = subject.version.revision, subject.observed
    if revision.dirty or not seen.finished or subject.agent.start_failure or not subject.version.has_own_config:
        return []
    try:
        # A trial with no trace came from a baseline or a note.
        scored = [
            _noted_task(subject, entry, trials)
            for entry, trials in drawn
            if all(trial.result.score is not None and trial.result.trace for trial in trials)
        ]
        with closing(Cache(project.repo.private_dir, project.notices.append)) as cache:
            note = _note(project, subject, scored, machine_of(cache))
        if note.tasks:
            add_note(project.repo, revision.commit, note)
    except InputError:
        pass  # a base whose own tasks do not load has no score of its own
    except (AgentevalError, OSError) as error:
        return [f"The scores of {revision.ref} are not recorded for `agenteval log`: {shorten(str(error), 200)}"]
    return []


def record_sides(project: Project, sampler: PairSampler, rounds: Mapping[str, int]) -> list[str]:
    """Only the least rounds count: every later trial was drawn because of how these came out."""
    notices = []
    for side, subject in sampler.subjects.items():
        wanted = {name: [Draw(name, side, index) for index in range(count)] for name, count in rounds.items()}
        drawn = [
            (sampler.entries[name], [sampler.trials[draw] for draw in draws])
            for name, draws in wanted.items()
            if all(draw in sampler.trials for draw in draws)
        ]
        notices += record(project, subject, drawn)
    return notices
