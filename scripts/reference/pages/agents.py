"""The page of kinds of agent, from the module of each kind and of each framework, and of what they run in."""

import inspect
from collections.abc import Iterable, Iterator

from agenteval.gateway import external_calls, external_rules
from agenteval.runner.agents.http import session, streams
from agenteval.runner.agents.registry import KINDS
from agenteval.runner.environments import homes, package_use, preparation
from agenteval.runner.environments.cluster import environment
from agenteval.runner.tools.world import World
from agenteval.suite.http_mapping import RequestTemplate
from agenteval.versions.repo import working_tree
from agenteval.worker import frameworks, hook, results
from scripts.reference.docstrings import docstring
from scripts.reference.markdown import table

_INTRO = """\
# Agents

What each kind of agent gets and gives back, and what it runs in. [Connect your agent](../guides/connect-your-agent.md)
is the place to start, and [Config](config.md#agent) lists the keys."""


def blocks() -> Iterator[str]:
    yield _INTRO
    for key, describe in KINDS.items():
        yield from [f"## {key}", docstring(inspect.getmodule(describe))]
        if key == "url":
            yield from ["### The request", docstring(RequestTemplate)]
            yield from ["### The reply", docstring(session), docstring(streams)]
    yield from ["## What an agent returns", docstring(results.read_result), docstring(results.read_returned)]
    yield f"An answer may be {results.MAX_ANSWER_BYTES // 10**6} MB."
    yield from ["## Frameworks", docstring(frameworks)]
    yield "[examples/frameworks](../../examples/frameworks/README.md) has a project for each, and one for Streamlit."
    for module in dict.fromkeys(map(inspect.getmodule, frameworks.FRAMEWORKS.values())):
        text = docstring(module)
        yield from [f"### {text.partition(':')[0]}", text]
    yield from ["## Hooks", docstring(World.run_hook)]
    yield from ["## Dependencies", docstring(preparation), docstring(package_use)]
    yield from ["## Submodules and LFS", docstring(working_tree)]
    yield from ["## The home folder", docstring(homes), _passed_from_home()]
    yield from ["## External HTTP requests", *map(docstring, [external_rules, external_calls, hook.install])]
    yield from ["## A cluster", docstring(environment)]


def _passed_from_home() -> str:
    def listed(paths: Iterable[str]) -> str:
        return ", ".join(f"`{path}`" for path in paths)

    rows = [["Copied", listed(homes.CREDENTIALS)], ["Shared logins", listed(homes.TOKENS)]]
    source = "[homes.py](../../agenteval/runner/environments/homes.py)"
    return table(["From your home", "Paths"], [*rows, ["Shared installs and downloads", f"Listed in {source}"]])
