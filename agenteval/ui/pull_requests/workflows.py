"""Writes CI jobs for GitHub Actions or GitLab CI that fit the project and the pipelines that it already has.

On GitHub the workflow also runs in a merge queue, so it can be a required check. There the report goes to the job
summary.

On GitLab the job takes the stage `test`, or else the last one. It runs in merge request pipelines if there is no
`.gitlab-ci.yml`, or if its `workflow` rules allow them. Otherwise it joins the branch pipelines, and **compares with
the default branch**, since such a pipeline is not told the request's target.
"""

import json
import re
from contextlib import suppress
from pathlib import Path

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from agenteval.commands.ci_needs import job_needs
from agenteval.commands.init import write_new
from agenteval.suite.config.file import Config
from agenteval.versions.repo.git import Repo
from agenteval.versions.repo.remotes import default_branch

_GITLAB_JOB, _GITLAB_CONFIG = ".gitlab/agenteval.yml", ".gitlab-ci.yml"
# For each service, the files to write and their templates.
_TEMPLATES = {
    "github": {
        ".github/workflows/agenteval.yml": "github.yml",
        ".github/workflows/agenteval-drift.yml": "github_drift.yml",
    },
    "gitlab": {_GITLAB_JOB: "gitlab.yml"},
}


def write_workflow(repo: Repo, config: Config, service: str) -> tuple[dict[str, bool], list[str]]:
    """Writes the jobs for requests and for drift. `service` is `github` or `gitlab`. No file is replaced.

    Returns whether each file was written, by its path from the top of the repository, and the steps left to the user.
    """
    needs = job_needs(repo, config)
    environment = Environment(
        "<%", "%>", "<<", ">>", loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["quoted"] = lambda value: json.dumps(value, ensure_ascii=False)
    stage, on_requests = _pipelines(repo.top / _GITLAB_CONFIG)
    values = {
        "needs": needs,
        "branch": default_branch(repo, "origin") or "main",
        "project": repo.prefix.rstrip("/") or ".",
        "baselines": f"{repo.prefix}baselines/*.json",
        "stage": stage,
        "on_requests": on_requests,
    }
    contents = {
        path: f"{environment.get_template(name).render(values)}\n" for path, name in _TEMPLATES[service].items()
    }
    for_drift = "For a nightly check of drift, run `agenteval baseline save --trials 4`"
    if service == "github":
        steps = [f"In {' and '.join(contents)}, replace YOUR_ORG/agenteval with the repository that holds agenteval."]
        steps += (f"Add the repository secret {key}." for key in needs.keys)
        steps.append(f"{for_drift}.")
    else:
        contents[_GITLAB_CONFIG] = f"include:\n  - local: {_GITLAB_JOB}\n"
        steps = [f"See that {_GITLAB_CONFIG} has `include: [{{local: {_GITLAB_JOB}}}]`."]
        steps.append(f"Set the CI/CD variables listed at the top of {_GITLAB_JOB}.")
        steps.append(
            f"{for_drift} and add a pipeline schedule. Your other jobs run in it too, unless their rules say no."
        )
    return write_new(repo.top, contents), steps


def _pipelines(path: Path) -> tuple[str, bool]:
    """A stage that the GitLab config has, and whether the job may run in merge request pipelines.

    It may not if the project's other jobs run in branch pipelines. It would be alone in the merge request pipeline,
    and "Pipelines must succeed" would then check that pipeline and ignore the others.
    """
    if not path.is_file():
        return "test", True
    text, stages = path.read_text("utf-8-sig", "replace"), []
    with suppress(yaml.YAMLError, AttributeError, TypeError):
        stages = [name for name in yaml.load(text, yaml.BaseLoader).get("stages", []) if name not in (".pre", ".post")]
    # Without `workflow`, jobs that have no rules stay in the branch's pipeline.
    found = re.search(r"(?m)^workflow:.*(?:\n(?:[ #].*)?)*", text)
    workflow = found[0] if found else ""
    on_requests = re.search(r"merge_request_event|CI_MERGE_REQUEST_I|MergeRequest-Pipelines", workflow)
    refused = re.search(r"(merge_request_event|CI_MERGE_REQUEST_I).*\n\s*when: never", workflow)
    stage = "test" if "test" in stages or not stages else str(stages[-1])
    return stage, bool(on_requests and not refused)
