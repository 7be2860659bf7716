"""Writes imported tasks and files. All are made and checked first, and no existing file is replaced."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from agenteval.commands.importers.conversation import Draft, PendingImport, Skipped
from agenteval.core.errors import AgentevalError, InputError, Problem
from agenteval.core.results.listings import ImportedTask, ImportResult, SkippedPart
from agenteval.suite.checks.promptfoo import CODE_DIR
from agenteval.suite.documents.parse import Plain, parse
from agenteval.suite.documents.schema import as_data, validate
from agenteval.suite.library.task import Task
from agenteval.versions.store.files import write_atomically


def require_set_name(task_set: str) -> None:
    if not re.fullmatch(r"[^\W_][\w-]*", task_set):
        raise AgentevalError("--set takes letters, digits, `_` and `-`, and starts with a letter or digit.")


def write(project: Path, harvest: PendingImport, task_set: str) -> ImportResult:
    result, contents = ImportResult(task_set=task_set), {}
    # A draft may have been moved to another set since.
    known = {path.stem: path.relative_to(project).as_posix() for path in (project / "tasks").rglob("*.yaml")}
    for draft in harvest.drafts:
        name = draft.task["id"]
        if name in known:
            result.existing.append(ImportedTask(id=name, path=known[name]))
            continue
        content = _checked(draft)
        if isinstance(content, Skipped):
            harvest.skipped.append(content)
            continue
        path = f"tasks/{task_set}/{name}.yaml"
        contents[path] = content
        harvest.files |= draft.files
        harvest.skipped += draft.skipped
        result.tasks.append(ImportedTask(id=name, path=path))
        if "partial" in draft.task["tags"]:
            result.partial.append(name)
    other_files = harvest.files if result.tasks or result.existing else {}
    for path, content in other_files.items():
        if not (project / path).exists():
            result.files.append(path)
        elif path.startswith(CODE_DIR) and (project / path).read_bytes() != content:
            harvest.skipped.append(
                Skipped(path, "differs from the suite's file. To renew it, delete it and import again")
            )
    result.skipped = [SkippedPart(**one._asdict()) for one in dict.fromkeys(harvest.skipped)]
    _write_all(project, contents | {path: harvest.files[path] for path in result.files})
    return result


def _write_all(project: Path, contents: dict[str, bytes]) -> None:
    """Write all of the files or, after any failure, none."""
    try:
        for path, content in contents.items():
            write_atomically(project / path, content)
    except BaseException:
        for file in filter(Path.is_file, map(project.joinpath, contents)):
            file.unlink()
        raise


def _checked(draft: Draft) -> bytes | Skipped:
    """The draft as the content of a task file, or the reason why that would not load."""
    problems: list[Problem] = []
    try:
        content = as_yaml(draft.task, draft.header)
        for document in parse("draft.yaml", content, problems):
            validate(Task, document.value, document, (), problems)
    except InputError as error:
        problems += error.problems
    return Skipped(draft.where, f"cannot become a task: {problems[0].text.rstrip('.')}") if problems else content


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Writes YAML that is easy to edit and reads back the same: no aliases, and block style for several lines."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        style = "|" if "\n" in text else None
        # PyYAML leaves `1e3` bare, and loses some line separators outside double quotes.
        if as_data(Plain(text)) != text or not text.replace("\n", "").isprintable():
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(value: Any, header: str) -> bytes:
    value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))  # replaces lone surrogates
    comment = "".join(f"# {''.join(filter(str.isprintable, line))}\n" for line in header.splitlines())
    return (comment + yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=120)).encode()
