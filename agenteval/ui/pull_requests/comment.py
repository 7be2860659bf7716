"""The comment on a pull or merge request: running its diff, making its text and posting it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from time import sleep

from agenteval.commands.blame import with_culprits
from agenteval.commands.diff.diff import diff_versions
from agenteval.commands.diff.plan import DiffRequest
from agenteval.commands.progress import OnTrial
from agenteval.core.errors import AgentevalError
from agenteval.core.results.reports import DiffResult, RunResult
from agenteval.core.trace.secrets import Secrets
from agenteval.core.trace.sensitive import hide_sensitive
from agenteval.suite.options import Options
from agenteval.ui.pull_requests.api import ApiError, GitHost, RequestCommits
from agenteval.ui.pull_requests.services import GitHub
from agenteval.ui.report.markdown_parts import code
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.renderers import render
from agenteval.versions.project import Project
from agenteval.versions.repo import remotes
from agenteval.versions.repo.git import GitError, Repo

_TRIES = 3
_LONGEST_WAIT = 90
_RELAYED = "\n\nThe request's own job wrote this result, so its author could have changed it."


def fetched_range(repo: Repo, change: RequestCommits) -> str:
    """The range to diff for a request, with its commits fetched.

    If CI checked out a merge of the request, that merge is compared with the target's tip. Otherwise the request's
    head is compared with its merge base.
    """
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


def _authors_range(repo: Repo, base: str, head: str) -> str:
    """The range for the commands that a comment suggests. The author's clone lacks CI's merge, and may lack `base`."""
    fork = repo.merge_base(base, head)
    return f"{fork[:10]}..{head[:10]}" if fork else f"{base[:10]}...{head[:10]}"


def diff_change(
    project: Project, change: RequestCommits | None, options: Options, blame: bool, progress: OnTrial | None
) -> DiffResult:
    """Diffs a request. With no `change`, the range is that of `agenteval diff` with no argument."""
    spec = fetched_range(project.repo, change) if change else None
    span = project.revisions.resolve_range(spec)
    base = project.version(span.base, project.version(span.head).config)
    request = DiffRequest(range=spec, tasks_from=project.tasks_for_gating(base), blame=blame, options=options)
    result = diff_versions(project, request, progress)
    if blame:
        result = with_culprits(project, request, result)
    if change:
        result.base.ref, result.head.ref = change.base_branch, change.head_branch
        result.range = _authors_range(project.repo, result.base.commit, change.head)
        if result.head.commit != change.head:
            result.head.ref += f" {change.head[:7]}, merged as"  # reports put the merge's id after the ref
    return result


@dataclass(frozen=True)
class Commenter:
    """Makes and posts the one comment that a job keeps on a request. `name` tells it from other jobs' comments."""

    host: GitHost | None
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
        secrets.add(self.host.token if self.host else "")
        return hide_sensitive(secrets.conceal(text))

    def body(self, result: RunResult | DiffResult) -> str:
        footer = "" if self.name == "default" else f"\n\nJob: {code(self.name)}"
        if self.host and self.host.relays_another_job:
            footer += _RELAYED
        room = (self.host or GitHub).max_bytes - len((self._marker + footer).encode())
        return self._marker + render(result, "markdown", RenderOptions(max_bytes=room)) + footer

    def failure_body(self, error: Exception) -> str:
        """The comment for a diff that could not run. It replaces the earlier verdict, which no longer holds."""
        cause = self._hide(str(error)) if isinstance(error, AgentevalError) else "The job's log says why."
        lines = "\n".join(f"- {code(line, 400)}" for line in cause.splitlines()[:20])
        return f"{self._marker}### ⚠️ agenteval · NOT TESTED: the diff could not run.\n\n{lines}"

    def publish(self, body: str) -> str:
        """Posts the comment and returns a sentence about it. It never raises, so the exit code stays the diff's."""
        host = self.host
        if host is None or not host.token:
            return self._fall_back(body, "there is no token", advise=True)
        try:
            return _post(host, self._marker, self._hide(body))
        except ApiError as error:
            return self._fall_back(body, str(error), advise=error.status in (401, 403, 404) and error.retry_in is None)
        except (LookupError, TypeError, AttributeError):
            return self._fall_back(body, "the API's reply is not what its documentation says")

    def _fall_back(self, body: str, cause: str, advise: bool = False) -> str:
        """Puts a comment that could not be posted in GitHub's job summary, if there is one, and says where it is."""
        message = f"No comment was posted: {cause.rstrip('.')}."
        if advise and self.host:
            message += f" {self.host.token_advice}"
        message, place = self._hide(message), "this job's log"
        if path := self.env.get("GITHUB_STEP_SUMMARY"):
            try:
                with open(path, "a", encoding="utf-8") as summary:
                    summary.write(f"{self._hide(body)}\n\n{code(message, 600)}\n")
                place = "the job summary"
            except OSError as error:
                message += f" Nor could the job summary be written: {error.strerror}."
        return f"{message} The report is in {place}."


def _post(host: GitHost, marker: str, body: str, tries: int = _TRIES) -> str:
    try:
        # Each try lists the comments again, because a POST whose reply was lost may have created one.
        own = next((number for number, text in host.own_comments() if text.startswith(marker.strip())), None)
        host.write(body, own)
        return "Posted the comment." if own is None else "Updated the comment."
    except ApiError as error:
        if tries == 1 or error.retry_in is None or error.retry_in > _LONGEST_WAIT:
            raise
        sleep(error.retry_in)
    return _post(host, marker, body, tries - 1)
