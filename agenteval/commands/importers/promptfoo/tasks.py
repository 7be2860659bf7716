"""Converts each test of a promptfoo suite into a task."""

import re
import unicodedata
from collections import Counter
from pathlib import Path

from agenteval.commands.importers.conversation import Draft, PendingImport, Skipped
from agenteval.commands.importers.promptfoo.assertions import AssertionConverter, left_out
from agenteval.commands.importers.promptfoo.providers import config_for, first_provider
from agenteval.commands.importers.promptfoo.suite import PromptfooSuite, PromptfooTest, Unsupported
from agenteval.commands.importers.writing import as_yaml
from agenteval.core.errors import AgentevalError, InputError
from agenteval.core.jsondata import Json, decode_or_keep, digest
from agenteval.suite.config.file import CONFIG_PATH, Config, parse_config
from agenteval.suite.documents.javascript import js_text
from agenteval.suite.documents.parse import MAX_BYTES
from agenteval.suite.documents.promptfoo import FILE, chat_in, filled_prompt, filled_variables, prompts_of, read_data
from agenteval.suite.documents.schema import as_list
from agenteval.suite.library.placeholders import placeholders_in

_MESSAGE_NAMES = ("message", "question", "query", "prompt", "input", "request", "task", "text")
_CHANGE_THE_INPUT = ("transformVars", "prefix", "suffix", "storeOutputAs")
_OPTIONS = {"transform", "postprocess", "provider", "rubricPrompt", "disableVarExpansion", "disableDefaultAsserts"}
_UNSUPPORTED_SECTIONS = {
    "extensions": "is left out: its hooks are not run",
    "redteam": "is left out: no attacks are generated",
    "env": "is left out: it may hold keys. Set its variables in your shell",
    "nunjucksFilters": "is left out: a template that uses these filters cannot be filled",
}
_PER_TEST_OVERRIDES = ("provider", "providers", "prompts")
_SECTIONS = {"providers", "targets", "prompts", "tests", "scenarios", "defaultTest"}


def is_suite(text: str) -> bool:
    """Whether the text is a promptfoo config, by its top-level keys. JSON needs two, since a log may have one."""
    if not re.match(r"\s*[\[{]", text):
        return (
            re.search(rf"""(?:^|[\r\n]) {{0,4}}["']?({"|".join(_SECTIONS)})["']?\s*:""", text[:MAX_BYTES]) is not None
        )
    value = decode_or_keep(text) if len(text) <= MAX_BYTES else None
    return isinstance(value, dict) and len(value.keys() & _SECTIONS) > 1 and "messages" not in value


def read_suite(path: Path, project: Path, config: Config | None, harvest: PendingImport) -> Config | None:
    """Add the suite's tasks to `harvest`. Returns the project's config, made from the suite if there was none."""
    data = read_data(str(path), path.read_bytes())
    if not isinstance(data, dict):
        raise AgentevalError(f"{path} is not a promptfoo config, which is one mapping with `prompts` and `tests`.")
    whole, root = path.resolve(), project.resolve()
    suite = PromptfooSuite(
        path, whole.relative_to(root).as_posix() if whole.is_relative_to(root) else None, data, harvest.skipped
    )
    tests = suite.tests()
    if not tests:
        harvest.skipped.append(Skipped(path.name, "has no test that can be read"))
        return config
    for key in filter(data.get, _UNSUPPORTED_SECTIONS):
        suite.skip(key, _UNSUPPORTED_SECTIONS[key])
    prompt = _first_prompt(suite, tests)
    config = config or _new_config(suite, tests, harvest, has_prompt=prompt is not None)
    in_use = config.agent.builtin.promptfoo if config and config.agent.builtin else None
    if in_use and in_use != suite.in_project:
        suite.skip("prompts", f"is not run, as the config has that of {in_use}. Give this suite a project of its own")
    names: Counter[str] = Counter()
    for test in tests:
        try:
            draft = _draft(suite, test, prompt, harvest, runs_its_prompt=bool(in_use))
        except (Unsupported, AgentevalError, ValueError) as cause:
            harvest.skipped.append(Skipped(test.where, left_out(cause)))
            continue
        name = draft.task["id"]
        names[name] += 1
        if names[name] > 1:
            draft.task["id"] = f"{name}_{names[name]}"
        harvest.drafts.append(draft)
    return config


def _first_prompt(suite: PromptfooSuite, tests: list[PromptfooTest]) -> str | None:
    try:
        first, *others = prompts_of(suite.config, suite.read)
        _require_fillable(first, suite, tests)
    except AgentevalError as cause:
        instead = "Each task has the test's variables in `input.context`, from which your agent must make the prompt"
        suite.skip("prompts", f"{left_out(cause)}. {instead}")
        return None
    if others:
        suite.skip("prompts", "has several, and only the first is run. To try another, put it first and run a diff")
    if any(isinstance(one, dict) and one.get("config") for one in as_list(suite.config.get("prompts"))[:1]):
        suite.skip("prompts[0].config", "is left out. Put what you need of it under `models`")
    return first


def _require_fillable(prompt: str, suite: PromptfooSuite, tests: list[PromptfooTest]) -> None:
    """Raises if the prompt can be filled for no test, so that the fault is the prompt's and not a test's."""
    errors = []
    for test in tests:
        try:
            variables = filled_variables(test.vars, suite.read)
        except AgentevalError:
            continue  # reported with the test
        try:
            filled_prompt(prompt, variables)
            return
        except AgentevalError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def _new_config(
    suite: PromptfooSuite, tests: list[PromptfooTest], harvest: PendingImport, *, has_prompt: bool
) -> Config | None:
    graders = []
    for test in tests:
        for _, assertion in test.assertions:
            if isinstance(assertion, dict) and re.search(
                "rubric|g-eval|factuality|closedqa", str(assertion.get("type"))
            ):
                graders.append(assertion.get("provider") or test.options.get("provider"))
    config = config_for(suite, has_prompt=has_prompt, graders=graders)
    if config is None:
        return None
    content = as_yaml(config, f"Made from {suite.in_project or suite.path.name}.")
    try:
        parsed = parse_config(content)
    except InputError as error:
        suite.skip("providers", f"gives no valid config: {error.problems[0].text} Run `agenteval init` to make one")
        return None
    harvest.files |= {CONFIG_PATH: content, ".agenteval/.gitignore": b"runs/\n"}
    return parsed


def _draft(
    suite: PromptfooSuite, test: PromptfooTest, prompt: str | None, harvest: PendingImport, *, runs_its_prompt: bool
) -> Draft:
    if changes := [key for key in _CHANGE_THE_INPUT if test.options.get(key)]:
        raise Unsupported(f"`options.{changes[0]}` changes its input, and has no counterpart")
    if test.given.get("providerOutput") is not None:
        raise Unsupported("it has a `providerOutput`, so it would test no agent")
    if test.given.get("assertScoringFunction"):
        raise Unsupported("its `assertScoringFunction` decides whether it passes, and has no counterpart")
    for key in filter(test.given.get, _PER_TEST_OVERRIDES):
        harvest.skipped.append(Skipped(f"{test.where}.{key}", "is left out: every task is run by the same agent"))
    for key in sorted(filter(test.options.get, test.options.keys() - _OPTIONS)):
        harvest.skipped.append(Skipped(f"{test.where}.options.{key}", "is left out: it has no counterpart"))
    variables = filled_variables(test.vars, suite.read)
    sent = None if prompt is None else filled_prompt(prompt, variables)
    chat = chat_in(sent or "")
    provider = first_provider(suite)
    transforms = [provider.get("transform"), test.options.get("transform") or test.options.get("postprocess")]
    converter = AssertionConverter(
        suite, test, variables, list(filter(None, transforms)), has_prompt=sent is not None and not chat
    )
    try:
        evaluation = converter.convert()
    finally:
        harvest.skipped += converter.skipped
    if converter.skipped and not evaluation:
        raise Unsupported("none of its assertions can be carried over")
    if not evaluation:
        harvest.skipped.append(
            Skipped(test.where, "has no assertion, so its task is a draft that passes on any answer")
        )
    harvest.files |= converter.files

    texts = {name: js_text(value) for name, value in variables.items() if js_text(value).strip()}
    title = " ".join(str(test.given.get("description") or test.given.get("name") or "").split())
    message = next((texts[name] for name in _MESSAGE_NAMES if name in texts), next(iter(texts.values()), title))
    context, as_written = dict(variables), placeholders_in(evaluation)
    if runs_its_prompt:
        code = str(evaluation) + "".join(content.decode(errors="replace") for content in converter.files.values())
        context = _context_for_builtin(test, variables, prompt or "", code)
        if sent and not chat:
            _note_plain_prompt(suite, test, sent)
    elif sent:  # any other agent gets the prompt as promptfoo would send it
        is_one_message = chat and len(chat) == 1 and not str(provider["id"]).startswith("exec:")
        message = js_text(chat[0].get("content")) if chat and is_one_message else sent
        if context:  # it is in the message, so an agent that gets only the message misses nothing
            as_written.append("input.context")
    # The id becomes a file name, so it is kept to ASCII, which every locale and file system spells alike.
    letters = unicodedata.normalize("NFKD", title or message).encode("ascii", errors="ignore").decode()
    slug = re.sub(r"\W+", "_", letters.lower())[:48].strip("_")
    task: Json = {
        "id": f"{slug or 'test'}_{digest([suite.in_project, title, test.vars])[:6]}",
        "title": title,
        "tags": ["promptfoo", *(["partial"] if converter.skipped else []), *([] if evaluation else ["draft"])],
        "input": {"message": message or "(no text)", "context": context},
        "evaluation": evaluation or {"must_match": [r"\S"]},
        "as_written": as_written,
    }
    header = f"From {test.where}."
    if converter.skipped:
        header += "\nThis task is partial: it checks less than that test does."
        header += "".join(f"\n- {one.where} {one.reason}." for one in converter.skipped)
    return Draft({key: value for key, value in task.items() if value}, header, test.where)


def _context_for_builtin(test: PromptfooTest, variables: Json, prompt: str, code: str) -> Json:
    """The `input.context` from which the built-in agent makes what promptfoo would send."""
    context = dict(variables)
    # A variable stays a reference to its file, which the built-in agent reads from each version, so that an edit
    # to the file is tested. One that an assertion's code may read has to hold the file's text.
    for name, value in test.vars.items():
        is_read = re.search(r"\bvars\b", code) and re.search(rf"\b{re.escape(name)}\b", code)
        if str(value).startswith(FILE) and not is_read:
            context[name] = value
    # The agent sends a task's message after the prompt if there is no context, and also offers it as `message`.
    if not context or ("message" not in context and re.search(r"\{[{%][^}]*(?<![\w.])message\b", prompt)):
        context["message"] = ""
        if filled_prompt(prompt, variables | {"message": ""}) != filled_prompt(prompt, variables):
            raise Unsupported("it has no variable `message`, which its prompt would get all the same. Give it one")
    return context


def _note_plain_prompt(suite: PromptfooSuite, test: PromptfooTest, sent: str) -> None:
    """Name the cases in which promptfoo does not send a prompt's text as the one user message."""
    if str(first_provider(suite)["id"]).startswith("anthropic:"):
        if re.search(r"(?m)^(\s|system:|user:|assistant:)|[ \t]$", sent.strip()):
            reason = "is sent as it is written. For Anthropic, promptfoo trims its lines and reads `system:` as a role"
            suite.skip("prompts", reason)
    elif decode_or_keep(sent) != sent:
        reason = "has a prompt in JSON, which is sent as a user's message. promptfoo sends it in place of the messages"
        suite.skipped.append(Skipped(test.where, reason))
