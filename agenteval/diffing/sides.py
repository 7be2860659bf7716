"""Whether each side of a diff really runs as its own version: its own server, and its own packages."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agenteval.config import CONFIG_PATH
from agenteval.diffing.plan import Pairing
from agenteval.engine.subject import Subject
from agenteval.environments.installers import runs_node, setup_for
from agenteval.environments.version import Version
from agenteval.errors import AgentevalError
from agenteval.repo.dependencies import changed_dependencies, is_node_file, is_python_file
from agenteval.repo.tree import LeftOut

_INSTALLS_INTO_AN_ENVIRONMENT = re.compile(r"\b(pip[\d.]*|poetry|pipenv|conda|mamba) +install\b(?!.* (--target|-t)\b)")


def separate_sides(pairing: Pairing, notices: list[str]) -> Pairing:
    """Lends base the `serve` or `setup` that head adds, so that the fix works in the branch that makes it."""
    base, head = pairing.base, pairing.head
    if base is None or pairing.result.verdict == "refused":
        return pairing
    before, after = base.config.agent, head.config.agent
    if pairing.stored and before.is_bare_url:
        return replace(pairing, base=None)  # more trials of base would be answered by today's server
    lent = ["url", "serve"] if before.is_bare_url and after.serve else []
    if after.is_bare_url and pairing.stored:
        return pairing
    if after.is_bare_url or (before.is_bare_url and not lent):
        raise AgentevalError(
            "agent.url has no `serve`, so the code that answers is not the ref's, and a diff would show nothing.\n"
            "Add agent.serve. Or run `agenteval baseline save`, deploy, and run `agenteval diff --baseline default`."
        )
    if after.setup and not before.setup and _changed(base, head):
        lent.append("setup")
    if not lent:
        return pairing
    notices.append(f"{base.revision.ref} runs with {head.revision.ref}'s {', '.join(f'agent.{key}' for key in lent)}.")
    agent = before.model_copy(update={key: getattr(after, key) for key in lent})
    return replace(pairing, base=replace(base, config=base.config.model_copy(update={"agent": agent})))


def untested_dependencies(subjects: Sequence[Subject]) -> list[str]:
    """Why the verdict cannot be `ok`, where the sides ask for different packages and did not each get their own."""
    if len(subjects) < 2 or any(subject.agent.start_failure for subject in subjects):
        return []
    base, head = (subject.version for subject in subjects)
    if base.config.agent.is_bare_url or head.config.agent.is_bare_url:
        return []
    shared = [path for path in _changed(base, head) if not all(_has_own(subject, path) for subject in subjects)]
    if not shared:
        return []
    python = is_python_file(shared[0])
    command = setup_for(head.revision.tree.paths, python=python) if python or is_node_file(shared[0]) else None
    fix = f"Set `setup: {command}` under `agent`" if command else "Have agent.setup install them in the checkout,"
    return [
        f"The sides ask for different packages ({', '.join(shared[:3])}{', …' * (len(shared) > 3)}), but ran on those "
        f"of this machine, so that change is untested. {fix} in {CONFIG_PATH}. If the agent does not use them, list "
        f"the file under agent.ignore on {base.revision.ref}."
    ]


def _changed(base: Version, head: Version) -> list[str]:
    changed = changed_dependencies(base.revision.tree, head.revision.tree, LeftOut(head.ignore))
    agent = head.config.agent
    command = agent.command or agent.serve
    if command and not runs_node(command):
        return changed
    # Another language's packages, in a folder of their own, do not reach the agent: a web front end's, say.
    in_its_language = is_node_file if command else is_python_file
    return [path for path in changed if in_its_language(path) or not posixpath.dirname(path)]


def _has_own(subject: Subject, path: str) -> bool:
    host = subject.host
    if not host.agent.setup:
        return False
    if is_node_file(path):
        return host.own_packages.node_modules
    if not is_python_file(path) or host.own_packages.virtualenv:
        return True
    # The interpreter is shared, so the packages can only be in a folder that setup filled, as `pip --target` does.
    made = {Path(product).name for product in host.own_packages.products}
    return bool(made - {"node_modules", ".venv"}) and not _INSTALLS_INTO_AN_ENVIRONMENT.search(host.agent.setup)
