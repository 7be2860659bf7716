"""Real parts for tests: git repositories, and a model server on loopback."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def shared(path):
    if not (found := ROOT.parent / "shared" / path).exists():
        pytest.skip(f"../shared/{path} is not here")
    return found
