"""What `--draft` kept, left without a task and rejected, as Markdown."""

from agenteval.core.results.drafts import DraftedTask, Drafting, UndraftedLine
from agenteval.core.wording import plural
from agenteval.ui.report.markdown_parts import code, folded, table

_MOST_ROWS = 50  # of each table


def blocks(result: Drafting) -> list[list[str]]:
    if result.writer is None:
        return []
    kept = [row for draft in result.drafts for row in _proofs(draft)]
    undrafted = list(map(_undrafted, result.undrafted))
    rejected = [
        [code(f"{one.path}:{one.line}", 200), code(one.reason), code(one.message, 200), code(one.detail, 300)]
        for one in result.rejected
    ]
    summary = f"{plural(len(result.drafts), 'task')} kept, from the proposals of {code(result.writer)}."
    return [
        ["#### Drafts"],
        [f"{summary} Read each before you commit it." if result.drafts else summary],
        _first_rows(["draft", "guards", "passed with it", "passed without it"], kept),
        _first_rows(["line with no draft", "why"], undrafted),
        folded(plural(len(rejected), "rejected proposal"), _first_rows(["line", "reason", "message", "why"], rejected)),
    ]


def _proofs(draft: DraftedTask) -> list[list[str]]:
    return [
        [
            code(draft.path, 200),
            f"{code(f'{line.path}:{line.line}', 200)} {code(line.text, 300)}",
            f"{line.passed_with}/{line.trials_with}",
            f"{line.passed_without}/{line.trials_without}" + (" (base's wording)" if line.earlier_wording else ""),
        ]
        for line in (draft.guards, *draft.also_guards)
    ]


def _undrafted(line: UndraftedLine) -> list[str]:
    why = code(line.reason, 300)
    if line.dead_weight:
        why += f" **May be dead weight:** about {plural(line.tokens, 'token')} in each request."
    return [f"{code(f'{line.path}:{line.line}', 200)} {code(line.text, 300)}", why]


def _first_rows(header: list[str], rows: list[list[str]]) -> list[str]:
    more = ["", f"{len(rows) - _MOST_ROWS:,} more are in the JSON result."] if len(rows) > _MOST_ROWS else []
    return [*table(header, rows[:_MOST_ROWS]), *more]
