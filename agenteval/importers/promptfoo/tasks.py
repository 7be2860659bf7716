"""Each test of a suite as a task."""

import re
from collections import Counter
from pathlib import Path

from agenteval.config import CONFIG_PATH, Config, parse_config
from agenteval.documents.promptfoo import FILE, as_text, filled_variables, messages_of, prompts_of, read_data
from agenteval.errors import AgentevalError, InputError
from agenteval.importers.conversation import Draft, Harvest, Skipped
from agenteval.importers.promptfoo.assertions import Carrier, Lost
from agenteval.importers.promptfoo.providers import config_for, providers_of
from agenteval.importers.promptfoo.suite import Json, Suite, Test
from agenteval.importers.writing import as_yaml
from agenteval.jsondata import digest

_MESSAGE_NAMES = ("message", "question", "query", "prompt", "input", "request", "task", "text")
_CHANGE_THE_INPUT = ("transformVars", "prefix", "suffix", "storeOutputAs")
_NOT_CARRIED = {
    "extensions": "hooks are not run",
    "redteam": "attacks are not generated",
    "env": "variables are not copied",
}


def is_suite(text: str) -> bool:
    """Its keys are at the top, in YAML or in JSON."""
    return bool(
        re.search(
            r"""(?m)(^|^\s?\s?\s?\s?"|^\{\s*"|, ?")(providers|prompts|defaultTest|targets)"?\s*:""", text[:1_000_000]
        )
    )


def read_suite(path: Path, project: Path, config: Config | None) -> Harvest:
    if not isinstance(data := read_data(str(path), path.read_bytes()), dict):
        raise AgentevalError(f"{path} is not a promptfoo config, which is one mapping with `prompts` and `tests`.")
    suite = Suite(path, data)
    tests, harvest = suite.tests(), Harvest(skipped=suite.skipped)
    suite.skipped += (Skipped(f"{path.name}: {key}", why) for key, why in _NOT_CARRIED.items() if data.get(key))
    prompt = _first_prompt(suite)
    if config is None:
        config = _new_config(suite, tests, project, harvest, has_prompt=prompt is not None)
    runs_its_prompt = bool(config and config.agent.builtin and config.agent.builtin.promptfoo)
    names: Counter[str] = Counter()
    for test in tests:
        try:
            harvest.drafts.append(draft := _draft(suite, test, prompt, harvest, runs_its_prompt=runs_its_prompt))
        except (Lost, AgentevalError, ValueError, OSError) as cause:
            harvest.skipped.append(Skipped(test.where, f"the test is left out: {str(cause).rstrip('.')}"))
            continue
        names[draft.task["id"]] += 1
        if (count := names[draft.task["id"]]) > 1:
            draft.task["id"] += f"_{count}"
    return harvest


def _first_prompt(suite: Suite) -> str | None:
    where = f"{suite.path.name}: prompts"
    try:
        first, *others = prompts_of(suite.config, suite.read)
    except (AgentevalError, OSError) as cause:
        reason = f"{cause.filename} was not found" if isinstance(cause, OSError) else str(cause).rstrip(".")
        suite.skipped.append(Skipped(where, reason))
        return None
    if others:
        suite.skipped.append(Skipped(where, "only the first is run. To try another, put it first and run a diff"))
    return first


def _new_config(suite: Suite, tests: list[Test], project: Path, harvest: Harvest, *, has_prompt: bool) -> Config | None:
    judged = (
        one.get("provider") or test.options.get("provider")
        for test in tests
        for _, one in test.assertions
        if isinstance(one, dict) and re.search("rubric|g-eval|factuality|closedqa", str(one.get("type")))
    )
    path = suite.path.resolve()
    if not path.is_relative_to(project.resolve()):
        suite.skipped.append(Skipped(suite.path.name, "it lies outside the project, so no config can run its prompt"))
        has_prompt, path = False, project.resolve()
    in_project = path.relative_to(project.resolve()).as_posix()
    if (config := config_for(suite, in_project, has_prompt=has_prompt, graders=list(judged))) is None:
        return None
    content = as_yaml(config, f"Made from {in_project}.")
    try:
        parsed = parse_config(content)
    except InputError as error:
        suite.skipped.append(Skipped(suite.path.name, f"no config was written: {error.problems[0].text.rstrip('.')}"))
        return None
    harvest.files |= {CONFIG_PATH: content, ".agenteval/.gitignore": b"runs/\n"}
    return parsed


def _draft(suite: Suite, test: Test, prompt: str | None, harvest: Harvest, *, runs_its_prompt: bool) -> Draft:
    if changes := [key for key in _CHANGE_THE_INPUT if test.options.get(key)]:
        raise Lost(f"`options.{changes[0]}` changes its input, and has no counterpart")
    if test.given.get("providerOutput") is not None:
        raise Lost("it has a `providerOutput`, so it would test no agent")
    variables = filled_variables(test.vars, suite.read)
    provider = next(iter(providers_of(suite)), {})
    transforms = [provider.get("transform"), test.options.get("transform") or test.options.get("postprocess")]
    carrier = Carrier(suite, test, variables, list(filter(None, transforms)))
    try:
        evaluation = carrier.carry()
    finally:
        harvest.skipped += carrier.lost
    if carrier.lost and not evaluation:
        raise Lost("none of its assertions can be carried over")
    if not evaluation:
        harvest.skipped.append(
            Skipped(test.where, "has no assertion, so its task is a draft that only wants an answer")
        )
    harvest.files |= carrier.files

    texts = {name: as_text(value) for name, value in variables.items() if as_text(value).strip()}
    title = " ".join(str(test.given.get("description") or test.given.get("name") or "").split())
    message = next((texts[name] for name in _MESSAGE_NAMES if name in texts), next(iter(texts.values()), title))
    if prompt is not None and not runs_its_prompt:  # any other agent gets the prompt as promptfoo would send it
        sent = messages_of(prompt, variables)
        message = as_text(sent[0]["content"] if len(sent) == 1 else sent)
    # The built-in agent reads a file's text from each version, so that an edit to it is tested.
    context = variables | {
        name: value
        for name, value in test.vars.items()
        if runs_its_prompt
        and str(value).startswith(FILE)
        and not re.search(rf"vars\W+{re.escape(name)}\b", str(evaluation))
    }
    slug = re.sub(r"\W+", "_", (title or message).lower())[:48].strip("_")
    task: Json = {
        "id": f"{slug or 'test'}_{digest([title, test.vars])[:4]}",
        "title": title,
        "tags": ["promptfoo", *(["partial"] if carrier.lost else []), *([] if evaluation else ["draft"])],
        "input": {"message": message or "(no text)", "context": context},
        "evaluation": evaluation or {"must_match": [r"\S"]},
    }
    header = f"From {test.where}."
    if carrier.lost:
        header += "\nIt is PARTIAL. These checks were not carried over:"
        header += "".join(f"\n- {one.where}: {one.reason}" for one in carrier.lost)
    return Draft({key: value for key, value in task.items() if value}, header, test.where)
