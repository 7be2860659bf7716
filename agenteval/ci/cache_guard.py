"""`python -m agenteval.ci.cache_guard` succeeds only if no redaction rule forbids keeping the cache between jobs.

The cache holds raw text. CI scripts keep it on success alone, so any failure here errs on the safe side.
"""

import os
import sys
from collections.abc import Mapping

from agenteval.errors import AgentevalError
from agenteval.forges.comment import fetched_range
from agenteval.forges.hosts import find_forge
from agenteval.project import Project
from agenteval.report.text import safe


def has_redaction_rules(project: Project, env: Mapping[str, str]) -> bool:
    revisions = [project.revisions.resolve("HEAD")]
    in_request = env.get("GITHUB_BASE_REF") or env.get("CI_MERGE_REQUEST_IID")
    if in_request and (forge := find_forge(env)):  # base ran too, and the request may have removed its rules
        span = project.revisions.resolve_range(fetched_range(project.repo, forge.change()))
        revisions += [span.base, span.head]
    elif env.get("CI_COMMIT_BRANCH", default := env.get("CI_DEFAULT_BRANCH")) != default:
        revisions.append(project.revisions.resolve_range(f"origin/{default}...HEAD").base)
    versions = (project.read(revision.tree, revision.ref) for revision in revisions)
    return any(
        (config and config.redact) or any(entry.task.redact for entry in library.entries.values())
        for config, library in versions
    )


if __name__ == "__main__":
    try:
        if has_redaction_rules(Project(), os.environ):
            sys.exit("The cache is not kept: it holds raw text, and this project has redaction rules.")
    except AgentevalError as error:
        sys.exit(f"The cache is not kept: {safe(error)}")
