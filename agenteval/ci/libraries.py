"""Which tasks the hook and the comment run."""

from agenteval.errors import InputError
from agenteval.library.loading import Library
from agenteval.processes.version import Version
from agenteval.workflows.project import Project


def readable_library(project: Project, base: Version) -> Library | None:
    try:
        return project.library(base)
    except InputError:
        return None


def tasks_from(project: Project, base: Version) -> str:
    """Both sides', unless base's do not load: the change that mends them must be able to pass."""
    return "head" if readable_library(project, base) is None else "both"
