"""What the rest of agenteval is told about each kind of agent, and about its answers."""

import pytest

from agenteval import AgentResult, ToolCall, Trajectory
from agenteval.runner.agents.registry import kind_of
from agenteval.suite.config.agent import AgentConfig
from agenteval.worker.results import read_result

SERVED = "http://127.0.0.1:${PORT}/chat"


@pytest.mark.parametrize(
    ("entry", "versioned", "watched", "language", "entry_points"),
    [
        ({"python": "app.agent:answer"}, True, True, "python", ["app.agent"]),
        ({"builtin": {"prompt": "prompt.md"}}, True, True, "python", []),
        ({"command": "node agent.js"}, True, False, "node", ["node", "agent.js"]),
        ({"command": "./agent"}, True, False, None, ["./agent"]),
        ({"url": SERVED, "serve": "uvicorn app.api:app"}, True, False, None, ["uvicorn", "app.api"]),
        ({"url": SERVED, "serve": "npm start"}, True, False, "node", ["npm", "start"]),
        ({"url": "http://127.0.0.1:8000"}, False, False, None, []),
    ],
)
def test_each_kind_describes_itself(entry, versioned, watched, language, entry_points):
    kind = kind_of(AgentConfig.model_validate(entry))
    assert (kind.versioned, kind.reads_are_watched) == (versioned, watched)
    assert (kind.language, kind.entry_points) == (language, entry_points)


@pytest.mark.parametrize(
    ("result", "reports_calls"),
    [
        ("text", False),
        ({"output": "a", "trajectory": None}, False),
        (AgentResult(output="a"), False),
        ({"output": "a", "trajectory": []}, True),
        ({"output": "a", "trajectory": {"steps": []}}, True),
        (AgentResult(output="a", trajectory=[]), True),
        (AgentResult(output="a", trajectory=Trajectory([ToolCall("search")])), True),
    ],
)
def test_an_empty_trajectory_is_not_the_same_as_none(result, reports_calls):
    assert read_result(result)["reports_calls"] is reports_calls
