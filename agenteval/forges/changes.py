"""The diff of a pull or merge request."""

from collections.abc import Mapping

from agenteval.commands.blame import with_culprits
from agenteval.diffing.diff import diff_versions
from agenteval.diffing.plan import DiffRequest
from agenteval.engine.engine import Progress
from agenteval.engine.options import Options
from agenteval.errors import AgentevalError
from agenteval.forges.api import Change, Forge
from agenteval.forges.github import GitHub
from agenteval.forges.gitlab import GitLab
from agenteval.project import Project
from agenteval.repo import remotes
from agenteval.repo.git import GitError, Repo
from agenteval.results.reports import DiffResult


def find_forge(env: Mapping[str, str]) -> Forge | None:
    if env.get("GITLAB_CI"):
        return GitLab(env)
    return GitHub(env) if env.get("GITHUB_EVENT_PATH") else None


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
