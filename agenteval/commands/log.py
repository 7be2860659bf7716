"""The scores recorded in git notes along a branch's history. Nothing is run."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from itertools import chain, repeat
from typing import NamedTuple

from agenteval.commands.shifts import finding_of, past_shifts
from agenteval.core import catalogue
from agenteval.core.cache import Cache
from agenteval.core.errors import AgentevalError, suggest
from agenteval.core.metrics import measure
from agenteval.core.results.log import LogResult, ScoredCommit
from agenteval.core.results.metrics import MetricValue
from agenteval.core.results.reports import LevelShift
from agenteval.core.results.summary import mean
from agenteval.stats.gate.interface import ScoredTrial
from agenteval.stats.moves import beyond_luck
from agenteval.versions.project import Project
from agenteval.versions.repo.history import Commit, first_parents
from agenteval.versions.repo.notes import Notes
from agenteval.versions.store.notes import Note, NotedTask, read_notes

_READ_AT_ONCE = 50
_LEAST_MOVE = 0.05  # a task whose score changes by no more than this is not listed as having moved


class _Point(NamedTuple):
    """A scored commit, with the hash of the suite or task that it was scored on."""

    commit: ScoredCommit
    tasks_hash: str
    tasks: list[NotedTask]  # those whose moves are listed: none in the log of one task


def _point(commit: Commit, notes: Sequence[Note], task_id: str | None) -> _Point | None:
    """The commit's score for one task, or for the suite. Of several scores for a task, the newest counts."""
    scored = []
    for note in notes:
        for task in note.tasks:
            is_wanted = task.id == task_id if task_id else task.in_suite
            if is_wanted:
                scored.append((task, note))
    if not scored:
        return None
    scored.sort(key=lambda pair: (pair[1].scoring_version, pair[0].at, len(pair[0].scores), pair[0].has_metrics))
    newest_task, newest = scored[-1]

    # Scores from another library or other scoring rules cannot be averaged with the newest.
    by_id = {}
    for task, note in scored:
        if (note.library_hash, note.scoring_version) == (newest.library_hash, newest.scoring_version):
            by_id[task.id] = task
    tasks = list(by_id.values())

    expected = 1 if task_id else newest.suite_size
    is_complete = len(tasks) >= expected
    scored_commit = ScoredCommit(
        commit=commit.id,
        date=commit.date,
        subject=commit.subject,
        library_hash=newest.library_hash,
        scoring_version=newest.scoring_version,
        score=mean(mean(task.scores) for task in tasks) if is_complete else None,
        pass_rate=mean(mean(task.passed) for task in tasks) if is_complete else None,
        metrics=_metrics(tasks, of_one_task=bool(task_id)) if is_complete else [],
        tasks=expected,
        tasks_scored=len(tasks),
        trials=sum(len(task.scores) for task in tasks),
    )
    return _Point(scored_commit, newest_task.hash, []) if task_id else _Point(scored_commit, newest.suite_hash, tasks)


def _metrics(tasks: Sequence[NotedTask], *, of_one_task: bool) -> list[MetricValue]:
    """One task has only its own values. A class's precision or a slice's pass rate needs the other tasks too."""
    if not any(task.has_metrics for task in tasks):
        return []
    measured = measure(task.as_trials() for task in tasks).values()
    return [one.as_result() for one in measured if not of_one_task or one.family in ("accuracy", "mean")]


def _fill_in_changes(oldest_first: Sequence[_Point]) -> None:
    """Sets the fields of each commit that compare it with the commits before it."""
    hash_before, rules_before, score_before = None, None, None
    for commit, tasks_hash, _ in oldest_first:
        commit.library_changed = hash_before not in (None, tasks_hash)
        commit.scoring_changed = rules_before not in (None, commit.scoring_version)
        hash_before, rules_before = tasks_hash, commit.scoring_version

        if commit.breaks_series:
            score_before = None
        if commit.score is not None:
            commit.delta = None if score_before is None else round(commit.score - score_before, 9)
            score_before = commit.score


def _fill_in_moves(oldest_first: Sequence[_Point]) -> None:
    """Sets, on each commit, how far each task moved since it was last scored, and which of those moves may be luck."""
    by_task: dict[tuple[str, str, int], list[tuple[ScoredCommit, NotedTask]]] = defaultdict(list)
    for commit, _, tasks in oldest_first:
        for task in tasks:
            by_task[task.id, task.hash, commit.scoring_version].append((commit, task))
    for (name, _hash, _rules), scored in sorted(by_task.items()):
        means = [mean(task.scores) or 0 for _, task in scored]
        changes = {at: round(means[at] - means[at - 1], 9) for at in range(1, len(scored))}
        moves = [at for at, change in changes.items() if abs(change) > _LEAST_MOVE]
        clear = beyond_luck([_trials(task) for _, task in scored], moves) if moves else []
        for at in moves:
            commit = scored[at][0]
            commit.moved[name] = changes[at]
            if at not in clear:
                commit.may_be_luck.append(name)
    for commit, _, _ in oldest_first:
        commit.moved = dict(sorted(commit.moved.items(), key=lambda move: (-abs(move[1]), move[1])))


def _trials(task: NotedTask) -> list[ScoredTrial]:
    noted = zip(task.scores, task.passed, chain(task.samples, repeat("")), strict=False)
    return [ScoredTrial(score or 0, passed, sample) for score, passed, sample in noted]


def _commits(project: Project, span: str) -> list[Commit]:
    if "..." in span:
        raise AgentevalError(f"`log` follows one branch. Use two dots: agenteval log {span.replace('...', '..')}")
    left, dots, right = span.rpartition("..")
    stop = project.revisions.resolve(left or "HEAD").commit if dots else None
    return first_parents(project.repo, project.revisions.resolve(right or "HEAD").commit, stop=stop)


def read_log(project: Project, span: str, task_id: str | None, model: str | None, limit: int) -> LogResult:
    """The newest `limit` scored commits of `span`. With no `model`, each has the scores of its default model."""
    with_notes = Notes(project.repo).noted()
    in_span = _commits(project, span)
    commits = [commit for commit in in_span if commit.id in with_notes]
    points: list[_Point] = []
    models: set[str] = set()
    ids: set[str] = set()
    unread = 0
    for start in range(0, len(commits), _READ_AT_ONCE):
        batch = commits[start : start + _READ_AT_ONCE]
        noted = read_notes(project.repo, (commit.id for commit in batch))
        unread += noted.skipped
        for commit in batch:
            notes = noted.by_commit.get(commit.id, [])
            models |= {note.model for note in notes}
            notes = [note for note in notes if (note.model == model if model else note.default_model)]
            ids |= {task.id for note in notes for task in note.tasks}
            if point := _point(commit, notes, task_id):
                points.append(point)
        if len(points) > limit:  # The oldest listed commit needs one more before it, for its delta.
            break
    if model and models and model not in models:
        raise AgentevalError(f"No commit of {span} was scored on `{model}`. {suggest(model, models)}")
    if task_id and ids and task_id not in ids:
        raise AgentevalError(f"No commit of {span} has a score for `{task_id}`. {suggest(task_id, ids)}")
    _fill_in_changes(points[::-1])
    _fill_in_moves(points[::-1])
    findings = []
    if unread:
        message = f"Skipped {unread} unreadable {'line' if unread == 1 else 'lines'} in the git notes."
        findings.append(catalogue.GIT_NOTES_UNREADABLE(message))
    if len(points) > limit:
        fix = f"Raise -n from {limit} to list them."
        findings.append(catalogue.MORE_COMMITS("Older commits have scores too.", fix))
    if models and not ids:
        fix = f"Give --model: {', '.join(sorted(models))}."
        findings.append(catalogue.OTHER_MODELS_ONLY("Only other models have scores here.", fix))
    listed = [point.commit for point in points[:limit]]
    shifts = _shifts(project, in_span, task_id, model) if listed else []
    findings += map(finding_of, shifts)
    return LogResult(ref=span, task=task_id, model=model, findings=findings, commits=listed, shifts=shifts)


def _shifts(project: Project, commits: Sequence[Commit], task_id: str | None, model: str | None) -> list[LevelShift]:
    """The falls within these commits that still hold at the newest, as a diff from that one would name them."""
    try:
        newest = project.version(project.revisions.resolve(commits[0].id))
        entries = project.library(newest).entries
        with closing(Cache(project.repo.private_dir, lambda finding: None)) as cache:
            shifts = past_shifts(project, cache, newest, entries.values(), model)
    except (AgentevalError, OSError):
        return []  # the scores are still listed where the tasks do not load, or the repository is read-only
    in_span = {commit.id for commit in commits}
    return [shift for shift in shifts if shift.first_bad in in_span and task_id in (None, shift.task)]
