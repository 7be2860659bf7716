"""Did each side run on the packages that it asks for?"""

import re
from collections.abc import Iterator
from pathlib import Path

from agenteval.agents.registry import kind_of
from agenteval.config import CONFIG_PATH
from agenteval.diffing.comparison import Comparison
from agenteval.engine.facts import SubjectFacts
from agenteval.environments.installers import setup_for
from agenteval.findings import Finding
from agenteval.repo.dependencies import is_node_file, is_python_file

_INSTALLS_INTO_AN_ENVIRONMENT = re.compile(r"\b(pip[\d.]*|poetry|pipenv|conda|mamba) +install\b(?!.* (--target|-t)\b)")


def each_side_had_its_packages(comparison: Comparison) -> Iterator[Finding]:
    base, head = comparison.base, comparison.head
    if base is None or base.start_failure or head.start_failure or not kind_of(head.version.config.agent).versioned:
        return
    changed = comparison.plan.changed_dependencies
    if not (shared := [path for path in changed if not (_has_own(base, path) and _has_own(head, path))]):
        return
    python, listed = is_python_file(shared[0]), ", ".join([*shared[:3], "…"] if len(shared) > 3 else shared)
    command = setup_for(head.version.revision.tree.paths, python=python) if python or is_node_file(shared[0]) else None
    fix = f"Set `setup: {command}` under `agent`" if command else "Have agent.setup install them in the checkout,"
    yield Finding(
        "packages-shared",
        "incomplete",
        f"The sides ask for different packages ({listed}), but ran on those of this machine, so that is untested.",
        f"{fix} in {CONFIG_PATH}. If the agent does not use them, list the file under agent.ignore on {base.ref}.",
    )


def _has_own(side: SubjectFacts, path: str) -> bool:
    if (packages := side.own_packages) is None:
        return False
    if is_node_file(path):
        return packages.node_modules
    if not is_python_file(path) or packages.virtualenv:
        return True
    # The interpreter is shared, so the packages can only be in a folder that setup filled, as `pip --target` does.
    made = {Path(product).name for product in packages.products} - {"node_modules", ".venv"}
    return bool(made) and not _INSTALLS_INTO_AN_ENVIRONMENT.search(side.version.config.agent.setup or "")
