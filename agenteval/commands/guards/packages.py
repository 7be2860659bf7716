"""Did each side run on the packages that it asks for?"""

import re
from collections.abc import Iterator
from pathlib import Path

from agenteval.commands.diff.comparison import Comparison
from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.observations import Observations
from agenteval.core.wording import first_few
from agenteval.runner.environments.package_use import all_were_seen, node_use, python_use
from agenteval.runner.facts import SubjectFacts
from agenteval.suite.config.file import CONFIG_PATH
from agenteval.versions.installers import package_manager
from agenteval.versions.repo.dependencies import ANY, change_in, is_node_file, is_python_file

_INSTALLS_INTO_AN_ENVIRONMENT = re.compile(r"\b(pip[\d.]*|poetry|pipenv|conda|mamba) +install\b(?!.* (--target|-t)\b)")


def each_side_had_its_packages(comparison: Comparison) -> Iterator[Finding]:
    base, head = comparison.base, comparison.head
    if base is None or base.start_failure or head.start_failure or not head.kind.versioned:
        return
    changed = comparison.plan.changed_dependencies
    shared = [path for path in changed if not (_has_own(base, path) and _has_own(head, path))]
    if not (untested := _in_use(base, head, shared)):
        return
    first = next(iter(untested))
    python, listed = is_python_file(first), first_few(list(untested), 3)
    names = sorted({name for own in untested.values() for name in own} - {ANY})
    what = f"the change to {first_few(names, 8)}" if names else "that"
    manager = package_manager(head.version.revision.tree.paths, "python" if python else "node")
    command = manager.install if manager and (python or is_node_file(first)) else None
    fix = f"Set `setup: {command}` under `agent`" if command else "Have agent.setup install them in the checkout,"
    yield catalogue.PACKAGES_SHARED(
        f"The sides ask for different packages ({listed}), but ran on those of this machine, so {what} is untested.",
        f"{fix} in {CONFIG_PATH}. If the agent does not use them, list the file under agent.ignore on {base.ref}.",
    )


def _in_use(base: SubjectFacts, head: SubjectFacts, paths: list[str]) -> dict[str, set[str]]:
    """The changed packages that could reach the agent, for each file that has any."""
    changes = {path: change_in(base.version.revision.tree, head.version.revision.tree, path) for path in paths}
    counted = {path: change.packages for path, change in changes.items()}
    seen = Observations.of_all([base.seen, head.seen])
    if not changes or not all_were_seen(seen):
        return counted
    # What `setup` loads is not seen, and it may build a package into what then runs.
    builds = any(side.version.config.agent.setup for side in (base, head))
    for in_language, use_of in ((is_python_file, python_use), (is_node_file, node_use)):
        if not (own := {path: change for path, change in changes.items() if in_language(path)}):
            continue
        use = use_of(seen)
        if builds and use.ran:
            continue
        needed = use.needed(change.needs for change in own.values()) | {ANY}
        for path, change in own.items():
            sought = {name for name in change.packages if use.may_be_sought(name, name in change.added_or_removed)}
            counted[path] = (change.packages & needed) | sought
    return {path: names for path, names in counted.items() if names}


def _has_own(side: SubjectFacts, path: str) -> bool:
    if (packages := side.own_packages) is None:
        return False
    if is_node_file(path):
        return packages.node_modules
    if not is_python_file(path) or packages.virtualenv:
        return True
    # The interpreter is shared, so the packages can only be in a folder that setup filled, as `pip --target` does.
    made = {Path(product).name for product in packages.setup_outputs} - {"node_modules", ".venv"}
    return bool(made) and not _INSTALLS_INTO_AN_ENVIRONMENT.search(side.version.config.agent.setup or "")
