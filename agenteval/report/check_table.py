"""What `agenteval check` found, for a terminal."""

from collections import defaultdict

from agenteval.commands.check import CheckResult
from agenteval.report import text
from agenteval.report.text import paint, plural, safe


def render(result: CheckResult) -> str:
    rows = []
    alike = defaultdict(list)
    for item in result.items:
        if item.task and item.status != "failed":
            alike[item.status, item.name, item.detail].append(item.task)
        else:
            name = f"{safe(item.task)}: {item.name}" if item.task else item.name
            rows.append([paint(item.status), name, safe(item.detail)])
    for (status, name, detail), tasks in sorted(alike.items()):
        which = f"{detail}: {text.some(tasks, 4)}" if detail else ""
        rows.append([paint(status), f"{name} ({plural(len(tasks), 'task')})", which])
    ending = paint("ok", "Ready.", bold=True)
    if failed := sum(item.status == "failed" for item in result.items):
        ending = paint("failed", f"{plural(failed, 'check')} failed.", bold=True)
    return text.paragraphs(text.table(rows), [ending])
