"""agenteval's overhead on five shapes of agent, beside a bare loop and pydantic-evals, on one mock model."""
