"""Lists of tasks and baselines, the cache's figures, and what an import wrote, for a terminal."""

from agenteval.core.results.listings import MOST_SKIPS_IN_NOTICES, BaselineList, CacheInfo, ImportResult, TaskList
from agenteval.core.wording import plural
from agenteval.ui.report import text
from agenteval.ui.report.options import RenderOptions

_MIB = 2**20


def render_tasks(result: TaskList, _: RenderOptions) -> str:
    rows = [
        [task.id, task.set, task.difficulty, task.hash[:8], task.title or task.row, " ".join(task.tags)]
        for task in result.tasks
    ]
    lines = text.safe_table(rows, ["task", "set", "level", "hash", "title", "tags"])
    return text.paragraphs(lines, [f"{plural(len(rows), 'task')} · library {result.library_hash[:8]}"])


def render_baselines(result: BaselineList, _: RenderOptions) -> str:
    if not result.baselines:
        return "No baseline yet. Save one with `agenteval baseline save`."
    rows = [
        [baseline.name, baseline.commit[:7], baseline.library_hash[:8], baseline.tasks, text.score(baseline.score)]
        for baseline in result.baselines
    ]
    return "\n".join(text.safe_table(rows, ["name", "commit", "library", "tasks", "score"]))


def render_cache(info: CacheInfo, _: RenderOptions) -> str:
    entries = f"{info.steps:,} steps, {info.trials:,} trials, {info.verdicts:,} verdicts"
    return f"{info.path}\n{entries} · {info.bytes / _MIB:.1f} of {info.max_bytes // _MIB} MiB"


def render_import(result: ImportResult, _: RenderOptions) -> str:
    """Empty where no task could be made. The command reports that as an error."""
    if result.exit_code:
        return ""
    are_drafts = all(task.id.startswith("logged_") for task in (*result.tasks, *result.existing))
    written = plural(len(result.tasks), "draft task" if are_drafts else "task")
    existing = f"; {len(result.existing)} had been imported before" if result.existing else ""
    lines = [f"Wrote {written} to tasks/{result.task_set}/{existing}."]
    if result.files:
        lines.append(f"Also wrote {text.some(result.files)}.")
    if result.skipped:
        rest = " --format json lists them all." if len(result.skipped) > MOST_SKIPS_IN_NOTICES else ""
        lines.append(f"Skipped {plural(len(result.skipped), 'part')} of the input.{rest}")
    if result.partial:
        names = text.some(result.partial, 3)
        lines.append(f"{plural(len(result.partial), 'task')} lost a check and got the tag `partial`: {names}.")
    if result.tasks and are_drafts:
        lines.append(
            "Redaction finds common fields and patterns, not everything. Read each draft, and give it real checks."
        )
        if result.files:
            lines.append("Pictures and PDFs are not redacted. Look at each before you commit it.")
    elif result.tasks:
        lines.append("Commit them, and try them with `agenteval check`.")
    return "\n".join(lines)
