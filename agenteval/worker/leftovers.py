"""Ends processes that left their process group, such as daemons. They are found by a variable that they inherited.

As a script, it does so once its input closes, which happens however its parent ends.

A daemon escapes on macOS, or if a shell or a native program clears its environment. So does a container.
"""

import contextlib
import glob
import os
import signal
import sys

_ROUNDS = 10  # one may fork while we look


def new_mark() -> str:
    """A unique variable name that marks a process and its descendants. A process can carry several marks."""
    return f"AGENTEVAL_OWNER_{os.urandom(8).hex()}"


def marked(mark: str) -> list[int]:
    """The ids of the other processes that carry the mark."""
    found = []
    for path in glob.glob("/proc/[0-9]*/environ"):
        pid = int(path.split("/")[2])
        with contextlib.suppress(OSError), open(path, "rb") as environment:
            if pid != os.getpid() and f"{mark}=".encode() in environment.read():
                found.append(pid)
    return found


def end_marked(mark: str) -> None:
    for _ in range(_ROUNDS):
        pids = marked(mark)
        if not pids:
            return
        for pid in pids:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    end_marked(sys.argv[1])
