"""Results built directly, where running an agent would add nothing."""

from agenteval.commands.diff.result import task_diff
from agenteval.core.findings import Finding
from agenteval.core.results.drafts import DraftedTask, ProvedLine, RejectedProposal, UndraftedLine
from agenteval.core.results.reports import (
    DiffResult,
    DiffSide,
    Failure,
    JudgeScore,
    RunResult,
    SuiteChange,
    TaskLabels,
    TrialResult,
)
from agenteval.core.results.summary import scores_of, summarize, task_result
from agenteval.core.trace.records import to_jsonl
from agenteval.versions.store.runs import RUNS_DIR

STAMP = {"commit": "c0ffee1" * 5, "library_hash": "5c1e09ab" * 8}
HOSTILE = (
    '"\'></script></title><img src=x onerror="window.hit=1"><script>window.hit=1</script>]]> {{ 7*7 }} | @all '
    "\x1b[2J\x00\ufffe\ud800\u202e\n::error::boom\n/close\n##[error]boom 退款"
)


def trial(score, text="refund is 349, expected 299", **more):
    failures = [Failure(check="expected", message=text, step=2, labels=["STATE_ERROR"], suggestion=text)]
    given = {"passed": score == 1, "failures": failures if score not in (1, None) else [], "steps": 1}
    outcome = {"outcome": "error", "error": text} if score is None else {"outcome": "completed"}
    return TrialResult(key="0", score=score, **given | outcome | more)


def traced(project, name, score, tools, text="done", system=None):
    steps = [{"type": "message", "text": text}]
    if system:
        steps.append({"type": "model_call", "status": "success", "prompt": [{"role": "system", "content": system}]})
    steps += [{"type": "tool_call", "tool": tool, "args": {}, "result": text, "success": True} for tool in tools]
    steps += [{"type": "answer", "text": text}, {"type": "end", "status": "completed"}]
    path = project / RUNS_DIR / "1" / f"{name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(to_jsonl({**step, "step_index": index} for index, step in enumerate(steps)))
    judge = [JudgeScore(dimension="tone", score=2, reason=f"curt: {text}")]
    return trial(score, text, trace=str(path.relative_to(project)), judge=judge)


def compared(name, status, base, head, **labels):
    return task_diff(TaskLabels(id=name, hash=name, **labels), status, scores_of([base]), scores_of([head]))


def diff(tasks, verdict="ok", ref="HEAD", **more):
    sides = {}
    for side, name in (("base", "main"), ("head", ref)):
        summary = summarize([task_result(task, getattr(task, side).runs) for task in tasks])
        sides[side] = DiffSide(ref=name, score=summary.avg_score, summary=summary, **STAMP)
    usual = {"suite": SuiteChange(delta=0), "to_accept": [task.id for task in tasks if task.status == "regressed"]}
    return DiffResult(verdict=verdict, tasks=tasks, **sides, **usual | more)


def run(trials, **more):
    tasks = [task_result(TaskLabels(id=name, hash=name), [one]) for name, one in trials.items()]
    return RunResult(ref="HEAD", tasks=tasks, summary=summarize(tasks), **STAMP, **{"verdict": "ok"} | more)


def drafted(text="Never promise a refund."):
    """The fields of a result after --draft, with one entry of each kind."""
    place = {"path": "prompt.md", "line": 2}
    proved = ProvedLine(**place, text=text, passed_with=9, trials_with=10, passed_without=1, trials_without=8)
    return {
        "writer": "small",
        "drafts": [DraftedTask(id="refund", path="tasks/drafts/refund.yaml", guards=proved)],
        "rejected": [RejectedProposal(**place, reason="flaky", detail="It passed 3 of 6.", message=text)],
        "undrafted": [UndraftedLine(**place, text=text, reason="None failed.", dead_weight=True, tokens=7)],
    }


def hostile(project):
    labels = {"title": HOSTILE, "tags": [HOSTILE], "set": HOSTILE, "difficulty": HOSTILE, "strata": {"steps": HOSTILE}}
    labels |= {"input": HOSTILE, "files": [HOSTILE]}
    base, head = (
        traced(project, side, score, [HOSTILE], HOSTILE, HOSTILE) for side, score in (("base", 1), ("head", 0))
    )
    head.failures[0].labels = [HOSTILE]
    tasks = [compared(HOSTILE, "regressed", base, head, **labels), compared("b", HOSTILE, base, trial(None, HOSTILE))]
    findings = [Finding("", effect, HOSTILE) for effect in ("blocks", "note")]
    return diff(tasks, "regressed", HOSTILE, findings=findings, config_changes=[HOSTILE])


def large(project, count=1000):
    """Long traces throughout. The last ten tasks regressed, and the last has the tag `rare`."""
    base = traced(project, "base", 1, ["look"] * 8, "x " * 3000)
    head = traced(project, "head", 0.5, ["look"] * 8 + ["refund"], "y " * 3000)
    tasks = [
        compared(
            f"task_{number:04}",
            "regressed" if number >= count - 10 else "flaky" if number % 9 == 0 else "unchanged",
            base,
            head if number >= count - 10 or number % 9 == 0 else base,
            tags=["rare" if number == count - 1 else "usual"],
        )
        for number in range(count)
    ]
    return diff(tasks, "regressed")
