"""Ports for the servers that agenteval starts."""

import socket
from collections import deque

# A port looks free until its server binds it. Given out twice, one side's server could answer for the other.
_recent: deque[int] = deque(maxlen=1000)


def free_port() -> int:
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _recent:
            _recent.append(port)
            return port
