"""The loopback server between agents and their models: it traces, caches, retries and counts."""
