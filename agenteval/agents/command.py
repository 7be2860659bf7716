"""`command`: a program in any language, run once a turn."""

from agenteval.agents.kind import AgentKind
from agenteval.config import AgentConfig
from agenteval.environments.installers import runs_node
from agenteval.environments.workers import Launch


def describe(agent: AgentConfig) -> AgentKind:
    assert agent.command
    return of_program(Launch("command:CommandAgent", command=agent.command))


def of_program(launch: Launch, **arguments: object) -> AgentKind:
    """What a command line tells of the agent that it starts."""
    return AgentKind(
        launch=launch,
        arguments=arguments,
        language="node" if runs_node(launch.command) else None,
        entry_points=[word.partition(":")[0] for word in launch.command],
    )
