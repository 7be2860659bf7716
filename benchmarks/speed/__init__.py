"""agenteval's overhead, beside a bare SDK loop and its peers, on one mock model."""
