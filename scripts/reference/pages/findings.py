"""The page of findings, from their catalogue."""

from collections.abc import Iterator

from agenteval.core import catalogue
from scripts.reference.markdown import table

_INTRO = """\
# Findings

A finding is anything that a command found besides scores. In JSON it looks like this:

```json
{"code": "edit-overridden", "effect": "incomplete", "task": "late_parcel",
 "message": "The `models` entry replaces the agent's own temperature, so a change to it is untested. …",
 "fix": "Take `temperature` out of the entry."}
```

| Effect | Result |
|---|---|
| blocks | The verdict is `regressed`. |
| incomplete | The verdict is at best `incomplete`. |
| note | The verdict stands. Notes are printed on stderr, unless the report itself has them. |

A program should match on `code`, which never changes. `bisect`, `blame`, `coverage` and `log` give no verdict, and
print every finding as a note. JSON has one finding for each task that it concerns. Other reports fold more than three
of a kind into one line."""


def blocks() -> Iterator[str]:
    yield _INTRO
    for topic in catalogue.TOPICS:
        yield f"## {topic.title}"
        rows = ([f"`{kind.code}`", kind.effect, kind.summary, kind.fix or "None is needed."] for kind in topic.kinds)
        yield table(["Code", "Effect", "Meaning", "Fix"], rows)
