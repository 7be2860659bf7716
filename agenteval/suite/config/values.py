"""The types of value that several sections of the config share."""

import re
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator

from agenteval.suite.documents.schema import (
    Text,
)


def shaped(pattern: str, fix: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(fix)
        return value

    return AfterValidator(check)


def inside_project(path: str) -> str:
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError("give a path inside the project, relative to the folder that holds .agenteval/.")
    return str(PurePosixPath(path))


Url = Annotated[str, shaped(r"https?://[^\s/@]+(/\S*)?", "give an http:// or https:// address, with no password.")]
Variable = Annotated[str, shaped(r"[A-Za-z_]\w{0,63}", "give the name of an environment variable, not its value.")]
ProjectPath = Annotated[Text, AfterValidator(inside_project)]
