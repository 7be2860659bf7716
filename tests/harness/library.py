"""A library loaded from text."""

from agenteval.suite.config.scoring import Scoring
from agenteval.suite.library.loading import load_library


class Memory:
    def __init__(self, files):
        self.paths = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}

    def read(self, paths):
        return {path: self.paths[path] for path in paths}

    def read_with_modes(self, paths):
        return {path: ("100644", content) for path, content in self.read(paths).items()}


def load(files, **scoring):
    return load_library(
        Memory({"tasks/core/a.yaml": files} if not isinstance(files, dict) else files), Scoring(**scoring)
    )
