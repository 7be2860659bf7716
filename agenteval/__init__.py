"""Git-native regression tests for LLM agents. What this module exports is the whole public Python API.

PYTEST_DONT_REWRITE: without this word, pytest warns a program that imports the package and then calls `pytest.main`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agenteval.core.agent import AgentResult, BaseAgent, ToolCall, Trajectory
    from agenteval.core.errors import AgentevalError
    from agenteval.core.results.reports import DiffResult, RunResult
    from agenteval.ui.api import diff, drift, run

__all__ = [
    "AgentResult",
    "AgentevalError",
    "BaseAgent",
    "DiffResult",
    "RunResult",
    "ToolCall",
    "Trajectory",
    "diff",
    "drift",
    "run",
]


def __getattr__(name: str) -> Any:
    # Names are imported on first use, from the lightest module that has them, so that `--help` and agents that only
    # need BaseAgent start quickly.
    if name in ("diff", "drift", "run"):
        import_module("agenteval.core.errors").require_posix()
    if name in __all__:
        for home in ("core.agent", "core.errors", "core.results.reports", "ui.api"):
            module = import_module(f"agenteval.{home}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module 'agenteval' has no attribute {name!r}")
