"""A trial's trace, or two side by side with the first differing tool call marked."""

import json
import shutil
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile, zip_longest
from typing import TYPE_CHECKING, Any

import click

from agenteval.core.jsondata import as_text, decode_or_keep
from agenteval.core.trace.files import description, references_in
from agenteval.core.trace.folders import without_trial_folders
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import (
    AnswerStep,
    CommandStep,
    EndStep,
    ExternalRequestStep,
    HistoryStep,
    HttpCallStep,
    MessageStep,
    ModelCallStep,
    Step,
    ToolCallStep,
    UnknownStep,
    WorkspaceStep,
    to_record,
)
from agenteval.core.wording import plural, shorten
from agenteval.ui.report import behaviour, text
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.scores import counts
from agenteval.ui.report.text import paint, safe, score
from agenteval.versions.prompts.request_diff import request_changes
from agenteval.versions.store.runs import path_of

if TYPE_CHECKING:
    from agenteval.commands.saved import ChangedResult, ShowResult, TracedTrial

StepPair = tuple[Step | None, Step | None]  # base's step and head's
_BRIEF = 240
_MOST_LINES, _LAST_LINES = 30, 8  # of one step
_MOST_DOCUMENTS, _LONGEST_DOCUMENT = 20, 80


class _NewFiles(UnknownStep):
    """Stands for a model call of which only the files are shown."""


def _json(value: Any) -> str:
    return as_text(decode_or_keep(value))


def _signature(step: Step) -> str:
    if isinstance(step, ToolCallStep):
        return without_trial_folders(json.dumps([step.tool, step.args], sort_keys=True))
    return f"{step.type} {step.turn}"


def worth_showing(trace: Trace, full: bool = False) -> list[Step]:
    """The steps to show. A successful model call is left out, since the tool calls or the answer after it show it.

    Of such a call, only the files that no earlier step named are shown.
    """
    shown: list[Step] = []
    named: set[str] = set()
    for step in trace.steps:
        new = [file for file in references_in(step.files) if file["digest"] not in named]
        named.update(file["digest"] for file in new)
        if full or not isinstance(step, ModelCallStep) or step.status != "success":
            shown.append(step)
        elif new:
            shown.append(_NewFiles(type="files", step_index=step.step_index, turn=step.turn, files=new))
    return shown


def align(base: list[Step], head: list[Step]) -> tuple[list[StepPair], int | None]:
    """The two sides' steps in pairs, and the index of the first pair in which a tool call differs."""
    # The common start is paired first. The matcher would pair a repeated call with its later copy, and so mark the
    # earlier one as the extra call.
    shared = takewhile(lambda pair: _signature(pair[0]) == _signature(pair[1]), zip(base, head, strict=False))
    rows: list[StepPair] = [*shared]
    base, head = base[len(rows) :], head[len(rows) :]
    matcher = SequenceMatcher(None, list(map(_signature, base)), list(map(_signature, head)), autojunk=False)
    first = None
    for change, base_from, base_to, head_from, head_to in matcher.get_opcodes():
        for row in zip_longest(base[base_from:base_to], head[head_from:head_to]):
            if first is None and change != "equal" and any(isinstance(step, ToolCallStep) for step in row):
                first = len(rows)
            rows.append(row)
    return rows, first


def describe(step: Step) -> Iterator[str]:
    """The lines that tell a reader what happened in this step."""
    match step:
        case ToolCallStep():
            yield from _describe_tool_call(step)
        case ModelCallStep():
            tokens = f", {step.input_tokens} + {step.output_tokens} tokens" if step.input_tokens else ""
            yield f"model {step.model}: {step.status}{tokens}"
            yield _json(step.raw_output if step.status == "rejected" else step.output)
        case ExternalRequestStep(url=None):
            yield f"a live call to {step.host}"
        case ExternalRequestStep():
            yield f"{step.method} {step.url} {_json(step.body)}".strip()
            yield f"→ {step.http_status} ({step.source}) {_json(step.result)}"
        case HistoryStep():
            yield f"earlier, {step.role}: {step.text}"
        case WorkspaceStep():
            yield f"files changed: {', '.join(step.changes or ['none'])}"
            yield from str(step.patch or "").splitlines()
        case CommandStep():
            yield f"$ {step.command}"
            yield from str(step.output or "").splitlines()
            yield "→ out of time" if step.exit_code is None else f"→ exit code {step.exit_code}"
        case EndStep():
            if step.user_stopped:
                yield f"user: {step.user_stopped}"
            yield f"{step.status}: {step.error}" if step.error else str(step.status)
        case MessageStep():
            yield f"user: {step.text}"
        case AnswerStep():
            if step.retrieved is not None:
                yield f"retrieved: {text.some(list(map(_document_name, step.retrieved)), _MOST_DOCUMENTS) or 'nothing'}"
            yield f"answer: {step.text}"
        case HttpCallStep():
            yield f"http_call: {step.path}"
        case _NewFiles():
            yield "in a model call:"
        case UnknownStep():
            yield f"{step.type}: {_json(step.other_fields or {})}"


def _document_name(retrieved: str) -> str:
    """Its id, or else the start of its text."""
    document = decode_or_keep(retrieved)
    name = document.get("id") if isinstance(document, dict) else None
    return shorten(retrieved, _LONGEST_DOCUMENT) if name is None else str(name)


def describe_with_files(step: Step) -> list[str]:
    return [*describe(step), *(f"file: {description(file)}" for file in references_in(step.files))]


def _describe_tool_call(call: ToolCallStep) -> Iterator[str]:
    yield f"{call.tool} {_json(call.args)}"
    mark = "→" if call.success else f"✗ {call.status}"
    yield f"{mark} {_json(call.result)}"
    for path, change in (call.state_diff or {}).items():
        if isinstance(change, dict):
            change = " → ".join(json.dumps(value, ensure_ascii=False) for value in change.values())
        yield f"state {path}: {change}"


def _wrap(line: str, width: int) -> Iterator[str]:
    """Wraps at `width` terminal columns. wcwidth.wrap would take seconds on one long word, such as an encoded image."""
    from wcwidth import wcwidth  # It is slow to import, and every command loads this module with the other renderers.

    while line:
        used, end = 0, 0
        for character in line:
            used += max(0, wcwidth(character))
            if used > width:
                break
            end += 1
        space = line.rfind(" ", end // 2, end + 1)
        if end < len(line) and space > 0:
            end = space
        yield line[:end]
        line = line[end:].lstrip()


def _cell(step: Step | None, width: int, full: bool) -> list[str]:
    if step is None:
        return []
    described = describe_with_files(step)
    if not full:
        longest = 2000 if isinstance(step, AnswerStep | EndStep) else _BRIEF
        described = [shorten(line, longest) for line in described]
        if len(described) > _MOST_LINES + _LAST_LINES:
            described[_MOST_LINES:-_LAST_LINES] = ["… (--full shows all)"]
    lines = [part for line in described for part in _wrap(safe(line), width - 5)]
    margins = [safe(step.step_index)]
    return [f"{margin:>3}  {safe(line)}" for margin, line in zip_longest(margins, lines, fillvalue="")]


def _beside(left: str, right: str, width: int) -> str:
    from wcwidth import wcswidth

    return f"{left}{' ' * (width - wcswidth(left))} │ {right}".rstrip()


def _title(side: "TracedTrial") -> str:
    if side.trial not in side.scores.runs:
        return safe(side.ref)
    number = side.scores.runs.index(side.trial) + 1
    if side.trial.score is None and not side.scores.scored:
        return f"{safe(side.ref)} · trial {number}"
    return f"{safe(side.ref)} · trial {number} · score {score(side.trial.score)} · {counts(side.scores)} passed"


def _problems(side: "TracedTrial") -> Iterator[str]:
    trial = side.trial
    for failure in trial.failures:
        where = "" if failure.step is None else f"step {failure.step}: "
        yield f"{paint('failed', '✗')} {where}{safe(failure.message)}"
        yield text.dim(f"  {safe(', '.join(failure.labels))} · {safe(failure.suggestion)}")
    if trial.is_error:
        yield f"{paint('error')}: {safe(trial.error)}"
    yield from (f"judge, {safe(given.dimension)}: {given.score:g} of 5. {safe(given.reason)}" for given in trial.judge)
    yield from (f"{paint('pending')}: {safe(review.question)}" for review in trial.reviews if review.score is None)
    if traceback := side.trace.end.traceback:
        yield from (text.dim(f"│ {safe(line)}") for line in str(traceback).splitlines()[-15:])


def _sent(sides: Sequence["TracedTrial"], full: bool) -> Iterator[str]:
    for part, patch in request_changes(sides[0].trace, sides[-1].trace).items():
        yield from behaviour.patch_lines(part, patch, full)


def _file(side: "TracedTrial") -> str:
    path = safe(side.trial.trace)
    return f"{path} ({side.skipped_lines} unreadable lines skipped)" if side.skipped_lines else path


def _stored_files(sides: Sequence["TracedTrial"]) -> list[str]:
    """Where each file is. Both sides of a diff share one copy."""
    places = {path_of(side.trial, file): file for side in sides for file in side.trace.files.values()}
    return [f"{safe(description(file))} is in {safe(path)}" for path, file in places.items()]


def as_data(result: "ShowResult") -> dict[str, Any]:
    """`show TASK` gives `format`, `id` and `sides`. A side has its `ref`, a `trial`, that trial's `steps`, and its
    `files`, each with the `path` of its content.
    """
    sides = [
        {
            "ref": side.ref,
            "trial": side.trial.model_dump(),
            "steps": list(map(to_record, side.trace.steps)),
            "files": [{**file, "path": path_of(side.trial, file)} for file in side.trace.files.values()],
        }
        for side in result.sides
    ]
    return {"format": result.format, "id": result.id, "sides": sides}


def _steps(sides: Sequence["TracedTrial"], full: bool) -> list[str]:
    head = sides[-1]
    width = max(40, shutil.get_terminal_size((120, 24)).columns)
    steps = [worth_showing(side.trace, full) for side in sides]
    if len(sides) == 1 or not steps[0]:
        lines = [_title(head), *(line for step in steps[-1] for line in _cell(step, width, full))]
    else:
        half = max(20, (width - 3) // 2)
        rows, first = align(*steps)
        lines = [_beside(_title(sides[0]), _title(head), half), f"{'─' * half}─┼─{'─' * half}"]
        for index, (left, right) in enumerate(rows):
            if index == first:
                lines.append(paint("failed", f"{'▼ the first tool call that differs ':─<{half}}─┼─{'─' * half}"))
            pairs = zip_longest(_cell(left, half, full), _cell(right, half, full), fillvalue="")
            lines += [_beside(*pair, half) for pair in pairs]
    return lines


def render(result: "ShowResult", options: RenderOptions) -> str:
    sides, full = result.sides, options.full
    files = [text.dim(_file(side)) for side in sides if side.trial.trace]
    return text.paragraphs(
        [safe(result.id)],
        list(_sent(sides, full)),
        _steps(sides, full),
        list(_problems(sides[-1])),
        _stored_files(sides),
        files,
    )


def changes_as_data(result: "ChangedResult") -> dict[str, Any]:
    """`show --changed` gives `format`, `sent_changes` and `changes`. A change has its `summary`, `figures` and `tasks`,
    and in `shown` what `show TASK` gives for some of them.
    """
    changes = [
        {"summary": one.summary, "figures": one.figures, "tasks": one.tasks, "shown": list(map(as_data, one.shown))}
        for one in result.changes
    ]
    sent = [change.model_dump() for change in result.sent_changes]
    return {"format": result.format, "sent_changes": sent, "changes": changes}


def render_changed(result: "ChangedResult", options: RenderOptions) -> str:
    blocks = [list(behaviour.sent_lines(result.sent_changes, options.full))]
    for change in result.changes:
        figures = change.figures or plural(len(change.tasks), "task")
        blocks.append([click.style(f"{safe(change.summary)} ({safe(figures)})", bold=True)])
        for one in change.shown:
            remark = [f"judge, for whom base came first: {safe(one.remark)}"] if one.remark else []
            blocks.append([text.dim(safe(one.id)), *_steps(one.sides, options.full), *remark])
        if len(change.tasks) > len(change.shown) and not options.full:
            blocks.append([f"and {len(change.tasks) - len(change.shown):,} more (--full shows them)"])
    if not result.changes:
        blocks.append(["The last diff lists no change in behaviour."])
    return text.paragraphs(*blocks)
