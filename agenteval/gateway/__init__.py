"""The loopback server between agents and their models or outside hosts: it traces, caches, retries and counts."""
