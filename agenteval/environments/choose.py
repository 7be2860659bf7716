"""Opens the environment that a command asked for."""

from collections.abc import Callable

from agenteval.environments.machines import Environment, ThisMachine
from agenteval.findings import Finding
from agenteval.gateway.server import Gateway


def open_environment(
    scheduler: str | None, gateway: Gateway, project_key: str, report: Callable[[Finding], None]
) -> Environment:
    """A cluster keeps versions under `project_key` between commands. `report` gets each finding once."""
    if not scheduler:
        return ThisMachine()
    from agenteval.environments.cluster.environment import Cluster  # Dask is optional, and slow to import

    return Cluster(scheduler, gateway, project_key, report)
