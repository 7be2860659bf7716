"""The page of checks, from their classes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agenteval.commands import review
from agenteval.commands.guards import preference
from agenteval.runner import grading, judging, preferring
from agenteval.runner.tools import support
from agenteval.suite.checks import calls, labels, matchers, numbers, reasoning, text, trajectory
from agenteval.suite.checks.check import Check, Label
from agenteval.suite.checks.promptfoo import Assertion
from agenteval.suite.checks.registry import CHECKS
from agenteval.versions.store import mark_sheets, marks
from scripts.reference.docstrings import details, docstring
from scripts.reference.keys import keys, models_in
from scripts.reference.markdown import table

_INTRO = """\
# Checks

A check says what a good trial of a [task](tasks.md) looks like. A *trial* is one run of the agent on the task.

```yaml
expected: {refund_amount: 45.00}
evaluation:
  must_contain: [refund]
  trajectory: {max_calls: {initiate_refund: 1}}
```

Most entries of a list count as a check of their own. In a conversation, checks of the answer read the last one, unless
they stand in a turn's own `evaluation`. A trial that cannot be checked is an *error*, which has no score and is
never a pass."""

_AS_WRITTEN = {"schema": "mapping or text", "relevant": "list or mapping; required", "dimension": "text"}

_PREFER = """\
### `prefer`

This asks the judge which side of a diff is better, so it needs no expected answer, and gives no score.
`diff --prefer "…"` asks it of every task, in place of the task's own.

```yaml
prefer: the more helpful answer
```"""


def blocks() -> Iterator[str]:
    own = [check for check in CHECKS if check.key == "expected"]
    evaluation, of_trajectory = (
        [one for one in CHECKS if one.section == name] for name in ("evaluation", "trajectory")
    )
    yield _INTRO
    yield " · ".join(f"[`{check.key}`](#{check.key})" for check in [*own, *evaluation, *of_trajectory])
    yield "## On the task"
    yield from _described(own)
    yield "## Under `evaluation`"
    yield from _described(evaluation)
    yield from (_PREFER, details(preferring), details(preference))
    yield from ("## Under `evaluation.trajectory`", details(trajectory.was_refused), details(calls))
    yield from _described(of_trajectory)
    yield "## Checks that need no key"
    unstated = (check for check in CHECKS if check.section is None and check not in own)
    yield table(["Check", "Meaning"], ([f"`{check.name}`", docstring(type(check))] for check in unstated))

    yield from ("## How text is compared", details(text), details(numbers), details(reasoning))
    yield from ("## Matchers", details(matchers))
    rows = ([f"`{name}`", one.takes, one.fits] for name, one in matchers.MATCHERS.items())
    yield table(["Matcher", "Takes", "Fits"], rows)
    yield from ("## From checks to a score", details(grading.score))
    yield from ("## The judge", details(judging))
    yield from ("## Marks by people", details(review), details(marks), details(mark_sheets))
    yield from ("## Model calls in your own code", details(support))
    yield from ("## Why a check failed", details(labels), _label_rules())
    yield table(["Feature", "In the trace"], ([f"`{name}`", one.meaning] for name, one in labels.FEATURES.items()))


def _described(checks: list[Check[Any]]) -> Iterator[str]:
    listed: list[type] = []
    for check in checks:
        yield from (f"### `{check.key}`", docstring(type(check)))
        for model in models_in(getattr(check, "shape", None)):
            if not issubclass(model, tuple(listed)):
                yield keys(model, elsewhere={Assertion: "assertions"}, facts=_AS_WRITTEN)
                listed.append(model)


def _label_rules() -> str:
    rules: dict[str, Label] = {}
    checks = defaultdict(list)
    for check in CHECKS:
        for rule in (*check.labels, *(labels.UNFINISHED if labels.WRONG_ANSWER in check.labels else ())):
            rules[rule.name] = rule
            checks[rule.name].append(f"`{check.name}`")

    def row(rule: Label) -> list[str]:
        features = [*(f"`{name}`" for name in rule.has), *(f"no `{name}`" for name in rule.lacks)]
        return [f"`{rule.name}`", ", ".join(rule.labels), ", ".join(features), ", ".join(checks[rule.name])]

    return table(["Built-in rule", "Label", "Needs the features", "Applies to"], map(row, rules.values()))
