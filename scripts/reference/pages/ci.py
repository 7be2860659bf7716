"""The page of the pre-push hook, the CI jobs and the GitHub action."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from agenteval.ci import cache_guard
from agenteval.commands import ci_needs, drift, push_check, pushes
from agenteval.ui.hook import managers, script
from agenteval.ui.pull_requests import api, comment, services, workflows
from scripts.reference.docstrings import details, docstring
from scripts.reference.markdown import item, table

_INTRO = """\
# The hook, CI jobs and the GitHub action

Start with [the guide](../guides/ci.md). [Config](config.md#hook) has the hook's keys, and [Commands](commands.md) has
the flags."""


def _action() -> Iterator[str]:
    action = yaml.safe_load((Path(__file__).parents[3] / "action.yml").read_text("utf-8"))
    yield action["description"]
    rows = (
        [f"`{name}`", one["default"] and f"`{one['default']}`", one["description"]]
        for name, one in action["inputs"].items()
    )
    yield table(["Input", "Default", "Meaning"], rows)
    yield "In a workflow of your own, first install the agent's dependencies in `.venv`, or set `agent.setup`."


def blocks() -> Iterator[str]:
    yield _INTRO
    yield from ("## The pre-push hook", details(pushes), details(push_check), details(script))
    yield from ("### Hook managers", details(managers))
    kinds = managers.Manager.__subclasses__()
    yield "\n".join(item(f"{docstring(kind)} To turn it on: `{kind.activation}`.") for kind in kinds)
    yield from ("## The job that `init --ci` writes", details(ci_needs), details(workflows))
    yield from ("## The comment", details(comment.fetched_range), details(api))
    hosts = (services.GitHub, services.GitLab)
    rows = ([host.__name__, host.token_advice, f"{host.max_bytes:,}"] for host in hosts)
    yield table(["Service", "Token", "Most bytes"], rows)
    yield from ("## The GitHub action", *_action())
    yield from ("## The cache between jobs", details(cache_guard))
    yield from ("## Drift", details(drift))
