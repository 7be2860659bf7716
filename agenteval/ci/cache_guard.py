"""`python -m agenteval.ci.cache_guard` succeeds only if no redaction rule forbids keeping the cache between jobs.

The cache holds prompts and answers unredacted. A job keeps it only after a check for redaction rules has succeeded.

On GitHub a fork's job can read the default branch's cache. So where the config or a task has `redact` rules, on
either side, the cache is not kept. To keep it anyway, set `cache: true` on the action, or `KEEP_CACHE: "true"` in
the GitLab job. Caches saved before the first rule was added stay until you delete them.
"""

import os
import sys
from collections.abc import Mapping

from agenteval.core.errors import AgentevalError
from agenteval.ui.pull_requests.comment import fetched_range
from agenteval.ui.pull_requests.services import find_git_host
from agenteval.ui.report.text import safe
from agenteval.versions.project import Project


def has_redaction_rules(project: Project, env: Mapping[str, str]) -> bool:
    """Whether any version that the job ran has redaction rules. Base counts, since head may have removed them."""
    revisions = [project.revisions.resolve("HEAD")]
    default = env.get("CI_DEFAULT_BRANCH")
    in_request = env.get("GITHUB_BASE_REF") or env.get("CI_MERGE_REQUEST_IID")
    if in_request and (host := find_git_host(env)):
        span = project.revisions.resolve_range(fetched_range(project.repo, host.change()))
        revisions += [span.base, span.head]
    elif env.get("CI_COMMIT_BRANCH", default) != default:  # a GitLab branch pipeline
        revisions.append(project.revisions.resolve_range(f"origin/{default}...HEAD").base)
    for revision in revisions:
        config, library = project.read(revision.tree, revision.ref)
        if (config and config.redact) or any(entry.task.redact for entry in library.entries.values()):
            return True
    return False


if __name__ == "__main__":
    try:
        if has_redaction_rules(Project(), os.environ):
            sys.exit("The cache is not kept: it holds raw text, and this project has redaction rules.")
    except AgentevalError as error:
        sys.exit(f"The cache is not kept: {safe(error)}")
