"""The page of config keys, from the config's schema, and the limits that go with them."""

from collections.abc import Iterator

from agenteval.commands.diff import adapter, plan
from agenteval.core import cache
from agenteval.core.trace.secrets import Secrets
from agenteval.gateway import budget, call_cache
from agenteval.runner import runaways, trial_cache
from agenteval.suite.config.file import CONFIG_PATH, CacheConfig, Config
from agenteval.suite.config.models import ModelSettings, OwnModel, Price, Retry
from agenteval.versions.repo import checkout
from agenteval.versions.store import runs
from scripts.reference.docstrings import docstring, field_docstring
from scripts.reference.keys import keys, models_in
from scripts.reference.markdown import table

_INTRO = f"""\
# Config

`{CONFIG_PATH}` marks the project's folder, which may be below the top of the repository. Only `agent` is
required, and `agenteval init` writes it. A *trial* is one run of one task. In a diff, *base* is the version before the
change, *head* is the version with it, and each is a *side*."""

_NAMED = {ModelSettings: "the keys above", OwnModel: "mapping"}
_LISTED_UNDER_MODELS = dict.fromkeys([Price, Retry], "as in [`models`](#models)")
_AS_WRITTEN = {"cache.max_age": f"duration; default `{CacheConfig().max_age / 86400:g}d`"}  # it is held in seconds


def blocks() -> Iterator[str]:
    yield _INTRO
    for name, field in Config.model_fields.items():
        yield f"## {name}"
        yield field_docstring(Config, name)
        elsewhere = _NAMED if name == "models" else _NAMED | _LISTED_UNDER_MODELS
        for section in models_in(field.annotation):
            prefix = f"{name}." if section is field.annotation else f"{name}[]."
            yield keys(section, prefix, elsewhere=elsewhere, facts=_AS_WRITTEN)
    yield from ["## Whose config applies in a diff", docstring(plan)]
    yield from ["## Commits from before the config", docstring(adapter)]
    yield from ["## Caps", docstring(budget)]
    yield f"Where a request has no `max_tokens`, {budget.ASSUMED_OUTPUT_TOKENS:,} is assumed."
    yield from ["## Runaways", docstring(runaways), _runaway_limits()]
    yield from ["## What is replayed", docstring(call_cache), docstring(trial_cache)]
    yield from ["## What is stored", docstring(cache), docstring(checkout), _kept()]
    yield from ["## Secrets", docstring(Secrets)]


def _runaway_limits() -> str:
    least = {"Always": runaways.LEAST_LIMIT, "On base, or for a task that never finished": runaways.LIMIT_IF_UNKNOWN}
    rows = [[when, f"{limit.calls}", f"{limit.tokens:,}"] for when, limit in least.items()]
    return table([f"A trial may use {runaways.MULTIPLE} times as much, and at least", "Calls", "Tokens"], rows)


def _kept() -> str:
    days = checkout.KEPT_SECONDS // 86400
    rows = [
        ["Calls, trials and the judge's verdicts", f"The newest {cache.SIZE_LIMIT / 2**30:g} GiB."],
        ["Checkouts", f"The {checkout.KEPT_CHECKOUTS} used last, until the repository is gone or {days} days unused."],
        [f"Results, in `{runs.RUNS_DIR}/`", f"The last {runs.KEPT_RUNS}, within {runs.KEPT_BYTES / 2**30:g} GiB."],
    ]
    return table(["What", "Kept"], rows)
