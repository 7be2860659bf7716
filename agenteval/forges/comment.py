"""The one comment on a request: the diff behind it, its text, and getting it there."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from time import sleep

from agenteval.commands.blame import with_culprits
from agenteval.diffing.diff import diff_versions
from agenteval.diffing.plan import DiffRequest
from agenteval.engine.engine import Progress
from agenteval.engine.options import Options
from agenteval.errors import AgentevalError
from agenteval.forges.api import Change, Forge, ForgeError
from agenteval.forges.hosts import GitHub
from agenteval.project import Project
from agenteval.repo import remotes
from agenteval.repo.git import GitError, Repo
from agenteval.report import markdown
from agenteval.results.reports import DiffResult, RunResult
from agenteval.trace.secrets import Secrets

_TRIES = 3
_LONGEST_WAIT = 90
_RELAYED = "\n\nThe request's own job wrote this result, so its author could have changed it."


def fetched_range(repo: Repo, change: Change) -> str:
    """Where CI checked out the merge's result, that against the target's tip; else the head against its fork."""
    merge = remotes.commit_of(repo, "HEAD")
    parents = remotes.parents_of(repo, merge) if merge else []
    # The event's base can lag behind the merge's first parent, and would blame the request for others' commits.
    base, head = (parents[0], merge) if merge and parents[1:] == [change.head] else (change.base, change.head)
    try:
        remotes.fetch_range(repo, "origin", base, head)
    except GitError as error:
        raise AgentevalError(
            f"This checkout lacks the request's history, and {error}\n"
            "Check out all of it: `fetch-depth: 0` on GitHub, `GIT_DEPTH: 0` on GitLab."
        ) from None
    return f"{base}...{head}"


def diff_change(
    project: Project, change: Change | None, options: Options, blame: bool, progress: Progress | None
) -> DiffResult:
    """With no change, the range is that of a bare `agenteval diff`."""
    spec = fetched_range(project.repo, change) if change else None
    span = project.revisions.resolve_range(spec)
    base = project.version(span.base, project.version(span.head).config)
    request = DiffRequest(range=spec, tasks_from=project.tasks_for_gating(base), options=options)
    result = diff_versions(project, request, progress)
    if blame:
        result = with_culprits(project, request, result)
    if change:
        result.base.ref, result.head.ref = change.base_branch, change.head_branch
        if result.head.commit != change.head:
            result.head.ref += f" {change.head[:7]}, merged as"  # reports put the merge's id after the ref
    return result


@dataclass(frozen=True)
class Commenter:
    forge: Forge | None
    name: str
    env: Mapping[str, str]

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.]+(-[\w.]+)*", self.name) or len(self.name) > 60:
            raise AgentevalError("--name takes up to 60 letters, digits, dots and single dashes.")

    @property
    def _marker(self) -> str:
        return f"<!-- agenteval:{self.name} -->\n"

    def _hide(self, text: str) -> str:
        secrets = Secrets.of_this_process()
        secrets.add_environment(self.env)
        secrets.add(self.forge.token if self.forge else "")
        return secrets.conceal(text)

    def body(self, result: RunResult | DiffResult) -> str:
        footer = "" if self.name == "default" else f"\n\nJob: {markdown.code(self.name)}"
        if self.forge and self.forge.relays_another_job:
            footer += _RELAYED
        room = (self.forge or GitHub).max_bytes - len((self._marker + footer).encode())
        return self._marker + markdown.render(result, room) + footer

    def failure_body(self, error: Exception) -> str:
        """It takes the place of an earlier verdict, which no longer holds."""
        cause = self._hide(str(error)) if isinstance(error, AgentevalError) else "The job's log says why."
        lines = "\n".join(f"- {markdown.code(line, 400)}" for line in cause.splitlines()[:20])
        return f"{self._marker}### ⚠️ agenteval · NOT TESTED: the diff could not run.\n\n{lines}"

    def publish(self, body: str) -> str:
        """Returns what happened. It never raises, so that the exit code stays the diff's."""
        forge = self.forge
        if forge is None or not forge.token:
            return self._fall_back(body, "there is no token", advise=True)
        try:
            return _post(forge, self._marker, self._hide(body))
        except ForgeError as error:
            return self._fall_back(body, str(error), advise=error.status in (401, 403, 404) and error.retry_in is None)
        except (LookupError, TypeError, AttributeError):
            return self._fall_back(body, "the API's reply is not what its documentation says")

    def _fall_back(self, body: str, cause: str, advise: bool = False) -> str:
        said = f"No comment was posted: {cause.rstrip('.')}."
        if advise and self.forge:
            said += f" {self.forge.token_advice}"
        said, place = self._hide(said), "this job's log"
        if path := self.env.get("GITHUB_STEP_SUMMARY"):
            try:
                with open(path, "a", encoding="utf-8") as summary:
                    summary.write(f"{self._hide(body)}\n\n{markdown.code(said, 600)}\n")
                place = "the job summary"
            except OSError as error:
                said += f" Nor could the job summary be written: {error.strerror}."
        return f"{said} The report is in {place}."


def _post(forge: Forge, marker: str, body: str, tries: int = _TRIES) -> str:
    try:
        # Every try looks again: a POST whose reply was lost may have made the comment.
        own = next((number for number, text in forge.own_comments() if text.startswith(marker.strip())), None)
        forge.write(body, own)
        return "Posted the comment." if own is None else "Updated the comment."
    except ForgeError as error:
        if tries == 1 or error.retry_in is None or error.retry_in > _LONGEST_WAIT:
            raise
        sleep(error.retry_in)
    return _post(forge, marker, body, tries - 1)
