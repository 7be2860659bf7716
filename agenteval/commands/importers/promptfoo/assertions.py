"""Converts a test's assertions into a task's `evaluation`. Any whose meaning would change is left out and listed.

They keep their meaning: `contains` is case-sensitive, `equals` does not trim, a `regex` is JavaScript's, and code that
throws fails even under `not-`. `regex`, `javascript` and inline transforms need Node. Files of code, and their relative
imports, are copied to `tasks/_support/promptfoo/`. A data file that they open is not.

These are left out:

- Any other type, such as `similar`, and an assertion with another option, such as `normalizeUnicode`.
- A schema with a keyword that would be checked differently, such as `format`, `dependencies` or `nullable`.
- TypeScript, and code that reads more of `context` than `vars`, `config`, the answer and a plain `prompt`. A field that
  the code reaches by a computed name is not noticed.

A task that lost a check has the tag `partial`, and a comment that says what it lost. A test is left out whole if it
would have no check, or if its `threshold` is on a mean that would lack a part. `agenteval check` objects to a task with
only `not-` assertions, since an agent that says nothing passes it.
"""

import posixpath
import re
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from agenteval.commands.importers.conversation import Skipped
from agenteval.commands.importers.promptfoo.context import absent_field
from agenteval.commands.importers.promptfoo.schemas import portable_schema
from agenteval.commands.importers.promptfoo.suite import PromptfooSuite, PromptfooTest, Unsupported
from agenteval.core.errors import AgentevalError, InputError
from agenteval.core.jsondata import Json
from agenteval.suite.checks.promptfoo import CODE_DIR, KINDS, Assertion
from agenteval.suite.documents.javascript import js_text
from agenteval.suite.documents.nunjucks import rendered
from agenteval.suite.documents.parse import decode
from agenteval.suite.documents.promptfoo import FILE, PACKAGE, is_code, read_data, split_function

RUBRICS = {"llm-rubric": 0.5, "model-graded-closedqa": 0.5, "g-eval": 0.7}  # each with its default threshold
LIMITS = {"latency": ("max_seconds", 1000), "cost": ("max_cost", 1)}  # our key, and the divisor to our unit
REFERENCES = ("factuality", "model-graded-factuality")
_KEYS = {
    "type",
    "value",
    "threshold",
    "weight",
    "transform",
    "provider",
    "rubricPrompt",
    "metric",
    "description",
    "name",
}
_LISTED_WORD = re.compile(r'(?s)[\s,]*(?:"((?:\\.|""|[^"\\])*)"\s*(?=,|\Z)|([^",\s][^,]*)|\Z)')
_OPENS_A_FILE = re.compile(r"\breadFile(Sync)?\(|(?<![\w.])open\(|\.read_(text|bytes)\(")
_RELATIVE_IMPORT = re.compile(r"""(?:from|import|require\()\s*["'](\.{1,2}/[^"']+)["']""")


def left_out(cause: Exception) -> str:
    """The reason for a `Skipped`, made from the error that caused it."""
    said = str(cause.problems[0] if isinstance(cause, InputError) else cause)
    return f"is left out: {said.rstrip('.')}"


@dataclass
class AssertionConverter:
    """Converts the assertions of one test, and collects the files that they need and what had to be skipped."""

    suite: PromptfooSuite
    test: PromptfooTest
    variables: Json
    transforms: list[str]  # the provider's and the test's
    has_prompt: bool  # whether code would get the `context.prompt` that promptfoo gives it
    skipped: list[Skipped] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    evaluation: Json = field(default_factory=dict)

    def convert(self) -> Json:
        threshold = _number(self.test.given.get("threshold"))
        transforms = list(map(self._transform, self.transforms))
        written = []
        for where, assertion in self.test.assertions:
            try:
                if not isinstance(assertion, dict) or not isinstance(assertion.get("type"), str):
                    raise Unsupported("it has no `type`")
                if not self._add_native_check(where, assertion, in_a_mean=threshold is not None):
                    written.append(self._as_promptfoo_check(assertion))
            except (Unsupported, AgentevalError, ValueError) as cause:
                self.skipped.append(Skipped(where, left_out(cause)))
        if threshold is not None and self.skipped:
            raise Unsupported("its `threshold` is on a mean of assertions, some of which cannot be carried over")
        if written:
            whole = {"assert": written, "threshold": threshold, "transform": transforms or None}
            self.evaluation["promptfoo"] = {key: value for key, value in whole.items() if value is not None}
        return self.evaluation

    def _add_native_check(self, where: str, assertion: Json, *, in_a_mean: bool) -> bool:
        """Add a rubric, a factuality check or a limit as one of agenteval's own checks. False for any other type."""
        kind, threshold = assertion["type"].removeprefix("not-"), _number(assertion.get("threshold"))
        negated = kind != assertion["type"]
        if kind not in (*RUBRICS, *LIMITS, *REFERENCES):
            return False
        _require_known_keys(assertion, _KEYS)
        if in_a_mean:
            raise Unsupported(f"`{kind}` cannot be part of a mean that has a threshold")
        if _number(assertion.get("weight")) == 0:
            raise Unsupported("with a weight of 0 it could never fail")
        if kind in LIMITS:
            if negated or threshold is None:
                raise Unsupported(f"only `{kind}` with a `threshold` has a counterpart")
            key, unit = LIMITS[kind]
            limits = self.evaluation.setdefault("trajectory", {})
            limits[key] = min(threshold / unit, limits.get(key, threshold / unit))
            return True
        if self.transforms or assertion.get("transform"):
            raise Unsupported("the judge would see the answer without its `transform`")
        value = self._value(assertion.get("value"))
        if not value:
            raise Unsupported("it has no `value`")
        if kind not in RUBRICS:
            if negated or "reference" in self.evaluation:
                raise Unsupported("a task has only one `reference`, which cannot be negated")
            self.evaluation["reference"] = js_text(value)
            return True
        text = "\n".join(map(js_text, value)) if isinstance(value, list) else js_text(value)
        text = f"The following is NOT true of the answer: {text}" if negated else text
        # promptfoo's thresholds run from 0 to 1, and the judge's scores from 1 to 5.
        least = round(1 + 4 * (RUBRICS[kind] if threshold is None else threshold), 2)
        self.evaluation.setdefault("llm_rubric", []).append({"description": text.strip(), "min": least})
        if assertion.get("rubricPrompt") or self.test.options.get("rubricPrompt"):
            self.skipped.append(
                Skipped(where, "is judged without its `rubricPrompt`, since the judge has its own prompt")
            )
        return True

    def _as_promptfoo_check(self, assertion: Json) -> Json:
        """The assertion in promptfoo's own syntax, for the `promptfoo` check, with its templates and files resolved."""
        kind = assertion["type"].removeprefix("not-")
        if kind not in KINDS or assertion["type"] == "not-assert-set":
            raise Unsupported(f"agenteval has no counterpart of `{assertion['type']}`")
        kept = {"type": assertion["type"]} | {key: _number(assertion.get(key)) for key in ("threshold", "weight")}
        if kind == "assert-set":
            _require_known_keys(assertion, _KEYS - {"transform"} | {"assert"})
            members = assertion.get("assert") or []
            if not all(isinstance(one, dict) and isinstance(one.get("type"), str) for one in members):
                raise Unsupported("one of its assertions has no `type`")
            if kept["weight"] == 0 or any(one["type"] == "assert-set" for one in members):
                raise Unsupported("promptfoo gives no clear meaning to a set inside a set, or with a weight of 0")
            kept["assert"] = list(map(self._as_promptfoo_check, members))
        elif kind in ("javascript", "python"):
            _require_known_keys(assertion, _KEYS | {"config"})
            code = self._code(assertion.get("value"), is_transform=False)
            if code.startswith(FILE) and split_function(code)[0].endswith(".py") != (kind == "python"):
                raise Unsupported(f"{assertion['value']} is not in the language that its `type` names")
            kept |= {"value": code, "config": assertion.get("config")}
        else:
            _require_known_keys(assertion, _KEYS)
            kept["value"] = _operand(kind, self._value(assertion.get("value")))
        kept["transform"] = self._transform(assertion["transform"]) if assertion.get("transform") else None
        kept = {key: value for key, value in kept.items() if value is not None}
        try:
            Assertion.model_validate(kept)
        except ValidationError as error:
            raise Unsupported(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        return kept

    def _value(self, value: Any) -> Any:
        """An assertion's `value`, with templates filled in and `file://` references read."""
        if isinstance(value, list):
            return [self._value(item) if isinstance(item, str) else item for item in value]
        if not isinstance(value, str):
            return value
        if not value.startswith((FILE, PACKAGE)):
            return rendered(value, self.variables)
        if is_code(value) or value.startswith(PACKAGE):
            raise Unsupported(f"its value is made by {value}, and importing runs no code")
        content, is_data = self.suite.read(value), value.endswith((".json", ".yaml", ".yml"))
        if not is_data and not value.endswith(".txt"):
            raise Unsupported(f"promptfoo takes no value from {value}, which is not .txt, JSON or YAML")
        return read_data(value, content) if is_data else decode(value, content).strip()

    def _transform(self, code: Any) -> str:
        return self._code(code, is_transform=True)

    def _code(self, code: Any, *, is_transform: bool) -> str:
        """Inline code as it is or, for a file, a reference to its copy.

        The file and the local files that it imports are copied to where the task's hash covers them.
        """
        if not isinstance(code, str) or not code.strip():
            raise Unsupported("it has no code")
        if code.startswith(PACKAGE):
            raise Unsupported(f"its code is in {code}. Call that from a file")
        if not code.startswith(FILE):
            source = code if is_transform else rendered(code, self.variables)
            self._inspect("its code", source, is_transform=is_transform)
            return source
        path, function = split_function(code)
        waiting, sources = [path], {}
        while waiting:
            name = waiting.pop()
            if name.endswith((".ts", ".mts", ".cts")):
                raise Unsupported(f"{name} is TypeScript, which not every Node can run. Compile it to JavaScript")
            copy = self._copy_of(name)
            if copy not in sources:
                sources[copy] = self.suite.read(name)
                source = sources[copy].decode(errors="replace")
                self._inspect(name, source, is_transform=is_transform)
                waiting += self._imported_by(name, source)
        self.files |= sources
        return f"{FILE}{self._copy_of(path)}" + (f":{function}" if function else "")

    def _inspect(self, name: str, source: str, *, is_transform: bool) -> None:
        """Refuse code that would be given less than in promptfoo, and name what else in it may end differently."""
        if absent := absent_field(source, has_prompt=self.has_prompt and not is_transform):
            raise Unsupported(f"{name} reads `context.{absent}`, which would not hold what it does in promptfoo")
        if _OPENS_A_FILE.search(source):
            reason = f"may fail, as {name} opens a file. Data files are not copied to {CODE_DIR}"
            self.suite.skipped.append(Skipped(self.test.where, reason))

    def _copy_of(self, name: str) -> str:
        """Where a file is copied to. It keeps its path in the project, so that two suites' files cannot collide."""
        path = posixpath.normpath(posixpath.join(posixpath.dirname(self.suite.in_project or ""), name))
        if path.startswith(("../", "/")):
            raise Unsupported(f"{name} lies outside the project")
        return CODE_DIR + path

    def _imported_by(self, name: str, source: str) -> list[str]:
        """The local files that this JavaScript or Python source imports."""
        imports = _RELATIVE_IMPORT.findall(source)
        if name.endswith(".py"):
            imports += re.findall(r"(?m)^\s*(?:from|import) (\w+)", source)
        paths = []
        for imported in imports:
            stem = posixpath.normpath(posixpath.join(posixpath.dirname(name), imported))
            paths += [stem + ending for ending in ("", ".js", ".ts", ".py", ".json", "/index.js")]
        return [path for path in paths if (self.suite.path.parent / path).is_file()]


def _require_known_keys(assertion: Json, known: set[str]) -> None:
    if unknown := [key for key, value in assertion.items() if value and key not in known]:
        raise Unsupported(f"its `{unknown[0]}` has no counterpart")


def _operand(kind: str, value: Any) -> Any:
    """What an assertion that runs no code compares the answer with. A value that promptfoo would garble is refused."""
    if kind.endswith("-json"):
        schema = read_data("schema.yaml", value.encode()) if value and isinstance(value, str) else value
        return portable_schema(schema) if schema else None
    if kind.endswith(("-any", "-all")):
        words = _listed_words(value) if isinstance(value, str) else value
        if isinstance(words, list) and not all(isinstance(word, str | int | float) for word in words):
            raise Unsupported("its list holds something that is neither text nor a number")
        return words
    is_number = type(value) in (int, float) and kind in ("contains", "icontains")
    if kind != "equals" and not (value is None or isinstance(value, str) or is_number):
        raise Unsupported("its `value` is not text")
    return value


def _listed_words(text: str) -> list[str]:
    """Splits at commas as promptfoo does. Empty entries are dropped, and a quoted one may hold commas and escapes."""
    words, position = [], 0
    while position < len(text):
        found = _LISTED_WORD.match(text, position)
        if not found:
            raise Unsupported("its list has a stray or unclosed double quote")
        quoted, bare = found.groups()
        if quoted is not None:
            words.append(re.sub(r'\\(["\\])|"(")', r"\1\2", quoted))
        elif bare:
            words.append(bare.strip())
        position = found.end()
    return words


def _number(value: Any) -> float | None:
    try:
        return None if value is None else float(value)
    except (TypeError, ValueError):
        raise Unsupported(f"`{value}` is not a number") from None
