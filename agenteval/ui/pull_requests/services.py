"""Pull requests on GitHub and merge requests on GitLab, as their CI jobs describe them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import leaves
from agenteval.ui.pull_requests.api import ApiError, GitHost, JsonClient, RequestCommits, required
from agenteval.versions.repo.git import Repo
from agenteval.versions.repo.remotes import commit_of

_ACTIONS_LOGIN = "github-actions[bot]"


class GitHub:
    """The pull request of a GitHub Actions job."""

    max_bytes = 65_536
    token_advice = (
        "Set GITHUB_TOKEN or GH_TOKEN, with `permissions: pull-requests: write`. A fork's job never gets that."
    )

    def __init__(self, env: Mapping[str, str]) -> None:
        self.token = (env.get("GITHUB_TOKEN") or env.get("GH_TOKEN", "")).strip()
        headers = {"Authorization": f"Bearer {self.token}", "Accept": "application/vnd.github+json"}
        # No default address: an Enterprise token must never go to the public host.
        self._api = JsonClient(required(env, "GITHUB_API_URL"), headers)
        self._graphql = JsonClient(env.get("GITHUB_GRAPHQL_URL", ""), headers)
        self._repository = required(env, "GITHUB_REPOSITORY")
        self._event_name = env.get("GITHUB_EVENT_NAME", "")
        self.relays_another_job = self._event_name == "workflow_run"
        try:
            payload = json.loads(Path(required(env, "GITHUB_EVENT_PATH")).read_bytes())
        except ValueError:
            raise AgentevalError("GITHUB_EVENT_PATH does not hold JSON. Leave it as Actions sets it.") from None
        self._event: dict[str, Any] = dict(leaves(payload))

    def change(self) -> RequestCommits:
        def fields(*paths: str) -> list[str]:
            return [str(self._event.get(path) or "").removeprefix("refs/heads/") for path in paths]

        if "merge_group.head_sha" in self._event:
            base, head, branch = fields("merge_group.base_sha", "merge_group.head_sha", "merge_group.base_ref")
            return RequestCommits(base, head, branch, "merge queue")
        if "pull_request.number" not in self._event:
            raise AgentevalError(
                f"A `{self._event_name}` event has no pull request to compare. "
                "Run this on `pull_request`, or post a saved result with --from FILE."
            )
        from_fork = self._event.get("pull_request.head.repo.full_name") != self._repository
        if from_fork and self._event_name == "pull_request_target":
            raise AgentevalError(
                "This would run a fork's code with your secrets. Run the diff on `pull_request`, "
                "and post it from `workflow_run` with --from FILE."
            )
        return RequestCommits(
            *fields(*(f"pull_request.{path}" for path in ("base.sha", "head.sha", "base.ref", "head.ref")))
        )

    @cached_property
    def _number(self) -> int:
        if number := self._event.get("pull_request.number"):
            return int(number)
        if not self.relays_another_job:
            raise ApiError(f"a `{self._event_name}` event has no pull request")
        # The request is found from GitHub's own record of the run, never from the result, which the fork wrote.
        source, branch, commit = (
            str(self._event.get(f"workflow_run.{path}"))
            for path in ("head_repository.full_name", "head_branch", "head_sha")
        )
        query = urlencode({"state": "open", "head": f"{source.partition('/')[0]}:{branch}"})
        for pull in self._api.items(f"/repos/{self._repository}/pulls?{query}"):
            if pull["head"]["sha"] == commit:
                return int(pull["number"])
        raise ApiError(f"no open pull request is still at {commit[:7]}")

    @cached_property
    def _login(self) -> str:
        try:
            return str(self._api.call("GET", "/user")["login"])
        except ApiError as error:
            if error.status != 403 or error.retry_in is not None:
                raise
        # An app's token, such as that of Actions, may not call /user. GraphQL gives its name.
        try:
            with suppress(LookupError, TypeError):
                viewer = self._graphql.call("POST", "", {"query": "{viewer{login}}"})["data"]["viewer"]
                return f"{viewer['login'].removesuffix('[bot]')}[bot]"
        except ApiError as error:
            if error.retry_in is not None:
                raise
        return _ACTIONS_LOGIN

    def own_comments(self) -> Iterator[tuple[int, str]]:
        for comment in self._api.items(f"/repos/{self._repository}/issues/{self._number}/comments"):
            if comment["user"] and comment["user"]["login"] == self._login:
                yield comment["id"], comment["body"]

    def write(self, body: str, comment_id: int | None) -> None:
        issues = f"/repos/{self._repository}/issues"
        if comment_id is None:
            self._api.call("POST", f"{issues}/{self._number}/comments", {"body": body})
        else:
            self._api.call("PATCH", f"{issues}/comments/{comment_id}", {"body": body})


class GitLab:
    """The merge request of a GitLab CI job."""

    max_bytes = 1_000_000
    token_advice = "Set GITLAB_TOKEN to an access token with the `api` scope. CI_JOB_TOKEN cannot write comments."
    relays_another_job = False

    def __init__(self, env: Mapping[str, str]) -> None:
        project, number = env.get("CI_MERGE_REQUEST_PROJECT_ID"), env.get("CI_MERGE_REQUEST_IID")
        if not number:  # a branch's pipeline lists its requests as group/project!7
            path, _, number = env.get("CI_OPEN_MERGE_REQUESTS", "").partition(",")[0].rpartition("!")
            project = quote(path, safe="")
        if not (project and number):
            raise AgentevalError(
                "This is not a merge request pipeline, and its branch has no open request. Give the job the rule "
                '`if: $CI_PIPELINE_SOURCE == "merge_request_event"`.'
            )
        self.token = env.get("GITLAB_TOKEN", "").strip()
        self._env = env
        self._api = JsonClient(required(env, "CI_API_V4_URL"), {"PRIVATE-TOKEN": self.token})
        self._notes = f"/projects/{project}/merge_requests/{number}/notes"

    def change(self) -> RequestCommits:
        env = self._env
        if not env.get("CI_MERGE_REQUEST_IID"):
            return self._change_of_branch()
        return RequestCommits(
            required(env, "CI_MERGE_REQUEST_DIFF_BASE_SHA"),
            # SOURCE_BRANCH_SHA is set only in a merged results pipeline, where CI_COMMIT_SHA is the merge.
            env.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or required(env, "CI_COMMIT_SHA"),
            env.get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", ""),
            env.get("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", ""),
        )

    def _change_of_branch(self) -> RequestCommits:
        """The branch against the default branch, since a branch pipeline is not told its request's target."""
        default, repo = required(self._env, "CI_DEFAULT_BRANCH"), Repo.discover()
        if not (base := commit_of(repo, f"origin/{default}")):
            raise AgentevalError(f"This checkout lacks origin/{default}. Fetch it first, as `init --ci gitlab` does.")
        return RequestCommits(
            base, required(self._env, "CI_COMMIT_SHA"), default, self._env.get("CI_COMMIT_BRANCH", "")
        )

    def own_comments(self) -> Iterator[tuple[int, str]]:
        account = self._api.call("GET", "/user")["id"]
        for note in self._api.items(f"{self._notes}?order_by=created_at&sort=asc"):
            if not note["system"] and note["author"]["id"] == account:
                yield note["id"], note["body"]

    def write(self, body: str, comment_id: int | None) -> None:
        if comment_id is None:
            self._api.call("POST", self._notes, {"body": body})
        else:
            self._api.call("PUT", f"{self._notes}/{comment_id}", {"body": body})


def find_git_host(env: Mapping[str, str]) -> GitHost | None:
    """The service whose CI job this is, or None outside CI."""
    if env.get("GITLAB_CI"):
        return GitLab(env)
    return GitHub(env) if env.get("GITHUB_EVENT_PATH") else None
