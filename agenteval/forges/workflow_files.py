"""The CI files that `init --ci` writes."""

import json
from importlib.resources import files

from agenteval.repo.git import Repo
from agenteval.repo.remotes import default_branch
from agenteval.store.files import write_whole

_GITLAB_JOB = ".gitlab/agenteval.yml"
_PATHS = {"github": ".github/workflows/agenteval.yml", "gitlab": _GITLAB_JOB}
NEXT_STEPS = {
    "github": [
        f"In {_PATHS['github']}, replace YOUR_ORG/agenteval with the repository that holds agenteval.",
        "Add the model's key as the repository secret OPENAI_API_KEY.",
    ],
    "gitlab": [
        f"See that .gitlab-ci.yml has `include: [{{local: {_GITLAB_JOB}}}]`.",
        f"Set the CI/CD variables listed at the top of {_GITLAB_JOB}.",
    ],
}


def write_workflow(repo: Repo, forge: str) -> dict[str, bool]:
    """Each file, from the top of the repository, and whether it was written. One that exists is left alone."""
    template = (files("agenteval.forges") / f"templates/{forge}.yml").read_text(encoding="utf-8")
    values = {"BRANCH": default_branch(repo, "origin") or "main", "PROJECT": repo.prefix.rstrip("/") or "."}
    for name, value in values.items():
        template = template.replace(f"__{name}__", json.dumps(value, ensure_ascii=False))
    contents = {_PATHS[forge]: template}
    if forge == "gitlab":
        contents[".gitlab-ci.yml"] = f"include:\n  - local: {_GITLAB_JOB}\n"
    written = {path: not (repo.top / path).exists() for path in contents}
    for path in filter(written.get, contents):
        write_whole(repo.top / path, contents[path].encode())
    return written
