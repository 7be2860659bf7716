"""`command`: a program in any language, run once a turn."""

import re
from dataclasses import replace

from agenteval.runner.agents.kind import AgentKind
from agenteval.runner.environments.workers import Launch
from agenteval.suite.config.agent import AgentConfig
from agenteval.versions.installers import runs_node
from agenteval.worker.command import MESSAGE


def describe(agent: AgentConfig) -> AgentKind:
    assert agent.command
    return replace(
        of_program(Launch("command:CommandAgent", command=agent.command)),
        gets_whole_turn=MESSAGE not in agent.command,
        unfilled=next(filter(_is_unfilled, agent.command), None),
    )


def _is_unfilled(word: str) -> bool:
    """Whether this argument seems meant to hold the message, but would be passed as it is typed."""
    sets_it = re.search(r"\bMESSAGE=(?!\W*MESSAGE)|\bread( -\w+)* MESSAGE\b", word)  # a script's own variable
    return word == "$MESSAGE" or (MESSAGE in word and word != MESSAGE and not sets_it)


def of_program(launch: Launch, **arguments: object) -> AgentKind:
    """Describes an agent that is started by a command line."""
    return AgentKind(
        launch=launch,
        arguments=arguments,
        language="node" if runs_node(launch.command) else None,
        entry_points=[word.partition(":")[0] for word in launch.command],
    )
