"""The page on what a diff compares besides scores, and on the checks that `pin` writes."""

from collections.abc import Iterator

from agenteval.commands.diff import behaviour
from agenteval.commands.pin import checks, pin, values, writing
from agenteval.core.behaviour import features, languages, reading
from agenteval.stats import pinning
from agenteval.stats.behaviour import changes, find, steady
from scripts.reference.docstrings import details, docstring
from scripts.reference.limits import limits
from scripts.reference.markdown import table

_INTRO = """\
# Behaviour and pinning

A diff lists what changed in the answers and tool calls, beyond the agent's usual variation, and `agenteval pin` turns
what never varies into checks. [The guide](../guides/no-expected-answers.md) shows both.

## Features

A feature is something that can be read off a trial with no model. `blame --behaviour` takes its name."""


def blocks() -> Iterator[str]:
    yield _INTRO
    yield table(["Feature", "What is compared"], _features())
    yield details(reading)
    yield f"`refusal` knows common wordings in {', '.join(languages.REFUSALS)}."
    yield f"`language` tells any two scripts apart, and within the Latin script {', '.join(languages.COMMON_WORDS)}."
    yield "## Which trials are compared"
    yield details(behaviour)
    yield "## Change or noise"
    yield details(find)
    yield limits(find, steady, changes)
    yield "## What `pin` writes"
    yield details(checks)
    yield details(values)
    yield "### How checks are confirmed"
    yield details(pinning)
    yield limits(pinning, checks, values)
    yield details(pin)
    yield "### Where they go"
    yield details(writing)


def _features() -> Iterator[list[str]]:
    named = [features.CallsTool("NAME"), features.PassesArgument("TOOL", "KEY"), features.SaysPhrase("TEXT")]
    for feature in (*named, features.InLanguage("")):
        yield [f"`{feature.name}`", docstring(type(feature))]
    for name, fixed in features.FEATURES.items():
        yield [f"`{name}`", f"Whether {fixed.sentence(rose=True, wholly=False)}."]
    for part in (features.ANSWER, features.CALL_COUNT, features.CALL_ARGUMENTS):
        yield [f"`{part.name}`", f"Whether {part.changed}, in a task with no check where each side repeats itself."]
