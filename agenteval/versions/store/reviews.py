"""`.agenteval/reviews.jsonl` holds people's marks, one on each line, in `format: 2`. Empty fields are left out.

Its texts are redacted as the run's traces were, and a judge reads them in that form. No verdict of a judge is stored.
Lines are sorted by `id`, and `review` writes `.agenteval/.gitattributes` so that git keeps both sides of a merge.

A line in `format: 1` has `task_id`, `task_hash`, a digest of the `answer`, `score` and `comment`. It counts for `human`
while the task has that hash. It has no text, so it can be judged again only if a recent result has that answer:
`review` then adds a mark for it, and names the tasks of the others.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from agenteval.core.datamodel import DataModel
from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import encode
from agenteval.core.upgrades import REVIEW
from agenteval.suite.documents.parse import decode
from agenteval.versions.store.files import describe_first_error, read_versioned, write_atomically
from agenteval.versions.store.marks import Mark, Markable
from agenteval.versions.store.runs import recent_results, trace_of, trials_of

REVIEWS_PATH = ".agenteval/reviews.jsonl"
ATTRIBUTES_PATH = ".agenteval/.gitattributes"
_KEEP_BOTH_SIDES = b"reviews.jsonl merge=union\n"
ReviewKey = tuple[str, str]  # a task's hash and an answer's digest


class StoredReview(DataModel):
    """A score that an earlier release stored, for one version of a task. It has no text, so no judge can read it."""

    format: int = 1
    task_id: str
    task_hash: str
    answer: str  # a digest of the answer
    score: Annotated[int, Field(ge=1, le=5)]
    comment: str = ""
    judge_score: float | None = None  # from a rubric and a judge that may have changed since, so nothing uses it


@dataclass
class Reviews:
    """What one version of the file holds."""

    marks: dict[str, Mark] = field(default_factory=dict)  # by id
    earlier: dict[ReviewKey, StoredReview] = field(default_factory=dict)

    @cached_property
    def _marks_by_key(self) -> dict[ReviewKey, Mark]:
        return {mark.review_key: mark for mark in self.marks.values() if mark.review_key}

    def score_of(self, mark_id: str, key: ReviewKey) -> int | None:
        """The score from 1 to 5 that a person gave for a `human` question."""
        found = self.marks.get(mark_id) or self._marks_by_key.get(key) or self.earlier.get(key)
        return found.score if found else None

    @property
    def without_text(self) -> list[StoredReview]:
        """The earlier releases' reviews that no mark has taken the place of."""
        return [review for key, review in self.earlier.items() if key not in self._marks_by_key]


def _lines(data: bytes) -> Iterator[tuple[str, Mark | StoredReview]]:
    fix = "Fix or remove that line; after a merge, keep the lines of both sides."
    for number, line in enumerate(decode(REVIEWS_PATH, data).split("\n"), 1):
        if not line.strip():
            continue
        place = f"{REVIEWS_PATH}:{number}"
        content = read_versioned(line, place, fix, REVIEW)
        try:
            record = StoredReview.model_validate(content) if content["format"] == 1 else Mark.model_validate(content)
        except ValidationError as error:
            raise AgentevalError(f"{place}: {describe_first_error(error).removeprefix(': ')}. {fix}") from None
        yield line.strip(), record


def parse_reviews(data: bytes) -> Reviews:
    """Of two marks with one id the later counts, wherever a merge has put its line."""
    reviews = Reviews()
    for _, record in _lines(data):
        if isinstance(record, StoredReview):
            reviews.earlier[record.task_hash, record.answer] = record
        elif record.at >= reviews.marks.get(record.id, record).at:
            reviews.marks[record.id] = record
    return reviews


def _on_disk(project: Path) -> bytes:
    path = project / REVIEWS_PATH
    return path.read_bytes() if path.exists() else b""


def read_reviews(project: Path) -> Reviews:
    return parse_reviews(_on_disk(project))


def read_marks(project: Path) -> list[Mark]:
    """Every mark, with each review of an earlier release whose answer is still in a recent result."""
    reviews = read_reviews(project)
    return [*reviews.marks.values(), *recovered_marks(project, reviews)]


def reviews_without_answers(project: Path) -> list[StoredReview]:
    """The earlier releases' reviews that `read_marks` leaves out. They count for `human`, but cannot be judged."""
    reviews = read_reviews(project)
    recovered = {mark.review_key for mark in recovered_marks(project, reviews)}
    return [review for review in reviews.without_text if (review.task_hash, review.answer) not in recovered]


def recovered_marks(project: Path, reviews: Reviews) -> list[Mark]:
    """A mark for each review with no text whose answer a recent result has."""
    wanted = {(review.task_hash, review.answer): review for review in reviews.without_text}
    marks: dict[str, Mark] = {}
    for result in recent_results(project) if wanted else ():
        for task, run in trials_of(result):
            for asked in run.reviews:
                if stored := wanted.pop((task.hash, asked.key), None):
                    item = Markable.of_review(stored.task_id, task, asked, trace_of(project, run, for_sharing=True))
                    marks[item.id] = Mark.model_validate(dict(item) | {"mark": stored.score, "comment": stored.comment})
        if not wanted:
            break
    return [mark for mark in marks.values() if mark.id not in reviews.marks]


def add_marks(project: Path, marks: Sequence[Mark]) -> None:
    """Stores the marks, in place of any with the same id.

    Lines are sorted by id, so that two branches seldom add theirs at the same place. Where they do, git keeps both.
    """
    if not marks:
        return
    now = datetime.now(UTC).isoformat(timespec="microseconds")
    new = {mark.id: mark.model_copy(update={"at": mark.at or now}) for mark in marks}
    earlier, by_id = [], []
    for line, record in _lines(_on_disk(project)):
        if isinstance(record, StoredReview):
            earlier.append(line.encode())
        elif record.id not in new:
            by_id.append((record.id, line.encode()))
    for mark in new.values():
        content = {"format": REVIEW.version} | mark.model_dump(exclude_defaults=True)
        # Keys keep their order, since the judge must read a tool call's arguments as it did in the trial.
        by_id.append((mark.id, encode(content)))
    write_atomically(project / REVIEWS_PATH, b"\n".join([*earlier, *(line for _, line in sorted(by_id)), b""]))
    if not (project / ATTRIBUTES_PATH).exists():
        write_atomically(project / ATTRIBUTES_PATH, _KEEP_BOTH_SIDES)
