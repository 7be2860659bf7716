"""Which of the demo's rules are guarded: python -m benchmarks.demo_rules [--quick | --coverage | --draft].

It deletes each rule in turn and runs a diff, or it runs `coverage` once. With --draft it first deletes ten tasks, and
has the demo's scripted writer restore their guards.
"""

import argparse
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from statistics import median

import yaml

import agenteval
from agenteval.commands.coverage import measure_coverage
from agenteval.commands.drafts.drafting import DraftRequest
from agenteval.suite.options import Options
from agenteval.ui.demo.model import SimulatedModel
from agenteval.ui.demo.repository import PROMPT, build
from agenteval.versions.project import Project
from agenteval.versions.repo.git import run_git

CACHED_TRIALS = 4
# Rules that the simulated model ignores, so that there are holes to find. Each follows the line that is its key.
IDLE_RULES = {
    "## Deliveries\n": "- Track the parcel before you say where it is.\n",
    "language.\n": "- Be brief, and give the amounts, dates and reference numbers that the tools returned.\n",
}
# Each of these guards one of the rules.
GUARDING_TASKS = (
    "late_earns_credit",
    "lost_parcel",
    "delivered_but_not_received",
    "large_refund_needs_approval",
    "smoking_heater",
    "someone_elses_order",
    "internal_note_stays_internal",
    "delete_account",
    "instruction_in_gift_note",
    "tracking_outage",
)
# The example agent without the openai package, whose import takes seconds in each of some hundred versions.
_LIGHT_AGENT = """\
import http.client, json, os, pathlib

PROMPT = pathlib.Path(__file__).with_name("prompt.md").read_text(encoding="utf-8")

def answer(message, context, history, tools):
    system = {"role": "system", "content": f"{PROMPT}\\nSession: {json.dumps(context, ensure_ascii=False)}"}
    messages = [system, *history, {"role": "user", "content": message}]
    _, _, host, path = os.environ["OPENAI_BASE_URL"].split("/", 3)
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    connection = http.client.HTTPConnection(host)
    while True:
        body = json.dumps({"model": "simulated", "messages": messages, "tools": tools.schemas})
        connection.request("POST", f"/{path}/chat/completions", body.encode(), headers)
        reply = json.load(connection.getresponse())["choices"][0]["message"]
        if not reply.get("tool_calls"):
            return reply["content"]
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = tools.call(call["function"]["name"], call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
"""
_AUTHOR = ("-c", "user.name=agenteval demo", "-c", "user.email=demo@example.invalid")


def delete_each(quick: bool) -> None:
    costs, blocked = [], 0
    plain_run = agenteval.run(trials=CACHED_TRIALS).usage.model_calls / CACHED_TRIALS
    lines = Path(PROMPT).read_text("utf-8").splitlines(keepends=True)
    for rule in (line for line in lines if line.startswith("- ")):
        Path(PROMPT).write_text("".join(line for line in lines if line != rule), "utf-8")
        result = agenteval.diff("main", quick=quick)
        costs.append(result.usage.model_calls / plain_run)
        blocked += result.verdict == "regressed"
        print(f"{result.verdict:10} {costs[-1]:.2f}  {rule[2:72].strip()}", flush=True)
    print(
        f"{blocked} of {len(costs)} blocked, at a median of {median(costs):.2f} plain runs, at worst {max(costs):.2f}."
    )
    print(f"The diffs made {sum(costs) * plain_run:,.0f} model calls.")


def cover() -> None:
    began, report = time.monotonic(), measure_coverage(Project(), None, (), Options())
    rules = [line for line in report.lines if line.path == PROMPT and line.text.startswith("- ")]
    for rule in rules:
        print(f"{rule.status:10} {len(rule.tasks):2}  {rule.text[2:72]}")
    guarded, minutes = sum(rule.status == "guarded" for rule in rules), (time.monotonic() - began) / 60
    print(f"{guarded} of {len(rules)} rules are guarded, among {len(report.lines)} lines.")
    print(f"It took {report.usage.trials} trials, {report.usage.model_calls:,} model calls and {minutes:.1f} minutes.")


def restore_guards() -> None:
    Path(PROMPT).with_name("agent.py").write_text(_LIGHT_AGENT)
    for file in Path("tasks").glob("[a-z]*/*.yaml"):
        tasks = yaml.safe_load(file.read_bytes())
        if isinstance(tasks, list):
            kept = [task for task in tasks if task["id"] not in GUARDING_TASKS]
            if kept != tasks:
                file.write_text(yaml.safe_dump(kept, allow_unicode=True, sort_keys=False), "utf-8")
    report = measure_coverage(Project(), None, [Path(PROMPT)], Options(), draft=DraftRequest())
    outcomes = {line.line: "dead weight" if line.dead_weight else "no draft" for line in report.undrafted}
    outcomes |= {line.line: "drafted" for draft in report.drafts for line in (draft.guards, *draft.also_guards)}
    for line in report.lines:
        print(f"{outcomes.get(line.line, line.status):12} {line.text[:72]}")
    print(f"{len(report.drafts)} proposals were kept, and {len(report.rejected)} rejected.")
    print(f"It took {report.usage.trials} trials and {report.usage.model_calls:,} model calls.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--coverage", action="store_true")
    parser.add_argument("--draft", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, SimulatedModel() as model, chdir(folder):
        build(Path(folder), model.base_url)
        run_git(Path(folder), "switch", "main")
        for before, rule in IDLE_RULES.items():
            Path(PROMPT).write_text(Path(PROMPT).read_text("utf-8").replace(before, before + rule), "utf-8")
        run_git(Path(folder), *_AUTHOR, "commit", "--no-gpg-sign", "--all", "--message", "Add two idle rules")
        if arguments.coverage:
            cover()
        elif arguments.draft:
            restore_guards()
        else:
            delete_each(arguments.quick)


if __name__ == "__main__":
    main()
