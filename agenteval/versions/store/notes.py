"""A git note has one JSON line for each time that its commit was scored, with names, digests and numbers only.

`run` and `diff` record the scores of each clean commit in `refs/notes/agenteval`. Only the trials that were planned
in advance are recorded, since those that a diff adds would bias the score. Nothing is recorded for a task that could
not be evaluated. An amended, rebased or squashed commit has no note until `agenteval run` gives it one.

A note holds no prompt, answer or message. `notes push` and `notes fetch` merge line by line and never force, so jobs
that push at once lose nothing. Whoever can push to the remote can write notes. `git notes --ref agenteval show`
prints one, and `git update-ref -d refs/notes/agenteval` forgets all local ones.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from agenteval.core.datamodel import DataModel
from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import encode
from agenteval.core.upgrades import NOTE
from agenteval.versions.repo.git import Repo
from agenteval.versions.repo.notes import Notes
from agenteval.versions.store.baselines import StoredTask
from agenteval.versions.store.files import read_versioned

NotedTrial = tuple[
    str, int, str, float, bool
]  # its task's hash, its index, its sample, its score and whether it passed


class NotedTask(StoredTask):
    """One task's scores in a git note."""

    checked: Literal[True] = True  # a task with no check has no score to note
    at: int  # Unix time of its oldest model call; a replayed call keeps its original time
    samples: list[str] = []  # a digest of each trial, which its replays share. Earlier releases wrote none.
    in_suite: bool = True  # whether `run` selects it when it is given no filter
    reusable: bool = True

    @property
    def has_metrics(self) -> bool:
        """Whether it holds anything for a metric. A line that an earlier release wrote does not."""
        return bool(self.values or self.label or self.tags or self.set != "default")


class Note(DataModel):
    """One line of a git note: the scores that a command recorded for a commit, and the setup that produced them."""

    format: Literal[1]
    project: str = ""  # the project's folder, if that is below the top of the repository
    fingerprint: str
    library_hash: str
    scoring_version: int
    suite_hash: str  # of the tasks that `run` selects when it is given no filter
    suite_size: Annotated[int, Field(ge=0)]
    model: str
    default_model: bool  # whether that is the commit's default model
    setup: str  # a digest of the fingerprint, the `agent` entry, the model's settings and its address
    models_seen: list[str]  # digests of the names that were asked for and used
    machine: str  # a salted digest that identifies the cache which wrote the note
    environment: str  # a salted digest of that machine's packages, variables and untracked files
    tasks: list[NotedTask]

    def covers(self, other: "Note") -> bool:
        """Whether this note has the same setup as the other, and all of its scores."""
        varying = {"tasks", "models_seen"}
        if self.model_dump(exclude=varying) != other.model_dump(exclude=varying):
            return False
        own_tasks = {task.hash: task for task in self.tasks}
        return all(own_tasks.get(task.hash) == task for task in other.tasks)


@dataclass
class CommitNotes:
    """The notes that were read, by commit, and the number of lines that could not be read."""

    by_commit: dict[str, list[Note]] = field(default_factory=dict)
    skipped: int = 0


def read_notes(repo: Repo, commits: Iterable[str]) -> CommitNotes:
    return _parse_lines(repo, Notes(repo).read(commits))


def _parse_lines(repo: Repo, lines_by_commit: dict[str, set[bytes]]) -> CommitNotes:
    noted = CommitNotes()
    for commit, lines in lines_by_commit.items():
        for line in sorted(lines):
            try:
                note = Note.model_validate(read_versioned(line, f"The note on {commit}", "", NOTE))
            except (AgentevalError, ValidationError):
                noted.skipped += 1
                continue
            if note.project == repo.prefix:
                noted.by_commit.setdefault(commit, []).append(note)
    return noted


def noted_trials(repo: Repo, lines: Iterable[bytes], model: str, scoring_version: int) -> Iterator[NotedTrial]:
    """The trials in one commit's lines that have this model and these scoring rules. Unreadable lines are left out.

    It builds no `Note`, which takes several times as long, since it may be asked for 100,000s of trials.
    """
    for line in sorted(lines):
        trials: list[NotedTrial] = []
        with suppress(AgentevalError, LookupError, TypeError, ValueError, AttributeError):
            note = read_versioned(line, "A note", "", NOTE)
            if (note.get("project", ""), note["model"], note["scoring_version"]) != (
                repo.prefix,
                model,
                scoring_version,
            ):
                continue
            for task in note["tasks"]:
                own = zip(task.get("samples", ()), task["scores"], task["passed"], strict=False)
                for index, (sample, score, passed) in enumerate(own):
                    if 0 <= score <= 1:
                        trials.append((str(task["hash"]), index, str(sample), score, passed is True))
        yield from trials


def add_note(repo: Repo, commit: str, note: Note) -> None:
    """Adds a line to the commit's note, unless that already has these scores."""
    line = encode(note.model_dump(exclude_defaults=True), sort_keys=True)
    lines = Notes(repo).read([commit])
    if line in lines.get(commit, ()):  # the usual case, which needs no parsing
        return
    if not any(known.covers(note) for known in _parse_lines(repo, lines).by_commit.get(commit, [])):
        Notes(repo).add(commit, line)
