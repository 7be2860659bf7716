"""Merge requests on GitLab, as its pipelines describe them."""

from collections.abc import Iterator, Mapping

from agenteval.errors import AgentevalError
from agenteval.forges.api import Api, Change, required


class GitLab:
    max_bytes = 1_000_000
    token_advice = "Set GITLAB_TOKEN to an access token with the `api` scope. CI_JOB_TOKEN cannot write comments."
    relays_another_job = False

    def __init__(self, env: Mapping[str, str]) -> None:
        if not (number := env.get("CI_MERGE_REQUEST_IID")):
            raise AgentevalError(
                "This is not a merge request pipeline. Give the job the rule "
                '`if: $CI_PIPELINE_SOURCE == "merge_request_event"`.'
            )
        self.token = env.get("GITLAB_TOKEN", "").strip()
        self._env = env
        self._api = Api(required(env, "CI_API_V4_URL"), {"PRIVATE-TOKEN": self.token})
        self._notes = f"/projects/{required(env, 'CI_MERGE_REQUEST_PROJECT_ID')}/merge_requests/{number}/notes"

    def change(self) -> Change:
        env = self._env
        return Change(
            required(env, "CI_MERGE_REQUEST_DIFF_BASE_SHA"),
            # The first is set only where the pipeline runs on a merge's result.
            env.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or required(env, "CI_COMMIT_SHA"),
            env.get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", ""),
            env.get("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", ""),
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
