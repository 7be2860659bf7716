"""Recording a clean commit's scores in its git note."""

from collections.abc import Iterator, Sequence

from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError
from agenteval.core.findings import Finding
from agenteval.core.jsondata import digest
from agenteval.core.observations import Seen
from agenteval.core.results.reports import TaskLabels
from agenteval.core.wording import shorten
from agenteval.runner.execution import RUNNER_VERSION
from agenteval.runner.subject import Subject
from agenteval.runner.trial import Trial
from agenteval.suite.checks.registry import SCORING_VERSION
from agenteval.suite.library.loading import Entry, Library, library_hash
from agenteval.versions.store.notes import Note, NotedTask, add_note

TrialsByTask = Sequence[tuple[Entry, Sequence[Trial]]]
_SHORT = 16


def record_scores(subject: Subject, library: Library, by_task: TrialsByTask, cache_id: str) -> Iterator[Finding]:
    """`library` is the subject's own. The trials must have been asked for before any result was known."""
    revision = subject.version.revision
    finished = any(trial.finished for _, trials in by_task for trial in trials)
    if revision.dirty or not finished or subject.agent.start_failure or not subject.version.has_own_config:
        return
    own = {entry.hash for entry in library.entries.values()}  # a diff may have run the other side's tasks
    scored = [
        (entry, trials)
        for entry, trials in by_task
        if entry.hash in own and all(trial.result.score is not None for trial in trials)
    ]
    try:
        if scored:
            add_note(revision.tree.repo, revision.commit, _note(subject, library, scored, cache_id))
    except (AgentevalError, OSError) as error:
        message = f"The scores of {revision.ref} are not recorded for `agenteval log`: {shorten(str(error), 200)}"
        yield catalogue.SCORES_NOT_RECORDED(message, fix="")


def _note(subject: Subject, library: Library, scored: TrialsByTask, cache_id: str) -> Note:
    version, sets = subject.version, subject.version.config.run.sets
    suite = {entry.id: entry.hash for entry in library.entries.values() if not sets or entry.set in sets}
    with_a_check = sum(library.entries[name].task.checked for name in suite)  # no other task is ever noted
    urls = [upstream.base_url.partition("?")[0].rstrip("/") for upstream in subject.route.upstreams.values()]
    models = {
        model for _, trials in scored for trial in trials for model in trial.observations.subjects(Seen.MODEL_ANSWERED)
    }
    tasks = [
        NotedTask.of(
            TaskLabels(id=entry.task.id, hash=entry.hash, set=entry.set, tags=entry.tags),
            [trial.result for trial in trials],
            at=int(min(trial.at for trial in trials)),
            samples=[trial.sample for trial in trials],
            in_suite=entry.task.id in suite,
            reusable=all(map(_is_reusable, trials)),
        )
        for entry, trials in scored
    ]
    return Note(
        format=1,
        project=version.revision.tree.repo.prefix,
        fingerprint=version.fingerprint,
        library_hash=library.hash,
        scoring_version=SCORING_VERSION,
        suite_hash=library_hash(suite.items()),
        suite_size=with_a_check,
        model=subject.route.model.name,
        default_model=subject.route.model == version.config.choose_model(None),
        setup=digest([RUNNER_VERSION, subject.behaviour, urls]),
        models_seen=sorted(digest(name)[:_SHORT] for name in models),
        machine=cache_id,
        environment=subject.identity[:_SHORT],
        tasks=sorted(tasks, key=lambda task: task.id),
    )


def _is_reusable(trial: Trial) -> bool:
    """False for what the cache would not reuse, or could not check from a note, and for a score that may yet change."""
    return trial.reusable and not trial.result.reviews and not trial.observations.has(Seen.IGNORED_FILE_READ)
