"""Every format of a diff says the same things, in this order.

1. The verdict, which gives the exit code. Then the claim about the mean score: better, no worse, worse or undecided,
   with its 95% interval. Beside `OK` the first two read `BETTER` and `NO WORSE`; otherwise it starts "On average".
   Where tasks broke but the interval holds zero, it reads "lower but within noise".
2. What broke: the input, an answer from each side, and the commonest failure, with how many trials had it.
3. What changed in what the model was sent, and in each edited task. Base's version of an edited or removed task is
   called `ID (old version)`, and is `ID@base` in commands and JSON.
4. What changed in behaviour, with an example, and which side a judge prefers.
5. The metrics that block or moved.
6. The cost per 1,000 tasks, for a swap of models or where it moved by a fifth or more.
7. A line for each task that is accepted, improved or new, lower in a diff that does not block, or one of a few that
   were not evaluated. The rest are counted, as are a sheet's rows that moved without blocking, but for the first five
   that fell where a loss is not ruled out. "Same score" says nothing of behaviour.
8. The next commands.

A passing diff in which nothing moved is only the verdict, the claim and the counts. `--all` shows the rest.
"""

from dataclasses import dataclass

from agenteval.core import catalogue
from agenteval.core.findings import Verdict
from agenteval.core.results.behaviour import BehaviourChange
from agenteval.core.results.folding import in_brief
from agenteval.core.results.metrics import MetricChange
from agenteval.core.results.reports import DiffResult, SentChange, Stamp, Summary
from agenteval.core.results.unreached import UnreachedPlace, places
from agenteval.core.wording import shorten
from agenteval.ui.report import behaviour, claims, metrics, story_tasks, story_verdict, text
from agenteval.ui.report.corrected import corrected_lines
from agenteval.ui.report.story_steps import NextStep, steps
from agenteval.ui.report.story_tasks import EditStory, TaskStory, task_story

_LONGEST_REF, _LONGEST_MODEL = 16, 40


@dataclass(frozen=True, kw_only=True)
class Cost:
    """What the agent costs on each side, and what the diff spent. Each is empty where there is nothing to say."""

    change: str  # such as "94% cheaper: $0.17 → $0.01 per 1,000 tasks"; only figures
    per_trial: str  # such as "tokens 900 → 950 · tool calls 2.0 → 2.1"; only figures
    spent: str  # such as "120 model calls, 30 from cache · $0.02"


@dataclass(frozen=True, kw_only=True)
class Story:
    """What a diff has to say. Lists are whole and worst first, and a renderer cuts them to its size.

    Strings are raw text, which a renderer escapes. `headline`, `claim`, `score` and `preference` hold only figures.
    """

    verdict: Verdict
    headline: str  # what follows "REGRESSED: "
    claim: str
    score: str
    names: tuple[str, str]  # what to call base and head: their refs, or their models if those differ
    versions: str
    reasons: list[str]  # why the verdict is not `ok`, besides `broken`, `behaviour` and `metrics`
    broken: list[TaskStory]
    prompt_changes: list[SentChange]
    edits: list[EditStory]
    added: list[str]  # the ids of the tasks that head adds
    config_changes: list[str]
    behaviour: list[BehaviourChange]
    preference: list[str]
    metrics: list[MetricChange]  # those that block or moved, and then accuracy; none if none moved
    metric_notes: list[str]
    cost: Cost
    listed: list[TaskStory]  # the other tasks that are worth a line
    counted: str  # all the rest, such as "55 with the same score, 2 flaky"
    untested: list[UnreachedPlace]
    notes: list[str]
    steps: list[NextStep]

    @property
    def is_quiet(self) -> bool:
        """Whether it passed, and nothing moved that the prompt's diff or the figures per trial would explain."""
        moved = (self.listed, self.behaviour, self.preference, self.metrics, self.cost.change)
        return self.verdict == "ok" and not any(moved)


def story_of(result: DiffResult) -> Story:
    broken = story_tasks.what_broke(result)
    told = {task.id for task in broken}
    others = [task for task in story_tasks.worst_first(result.tasks) if task.id not in told]
    listed = story_tasks.worth_a_line(result, others)
    told |= {task.id for task in listed}
    moved = _moved_metrics(result)
    return Story(
        verdict=result.verdict,
        headline=story_verdict.headline(result).lstrip(":. ") or "see the reasons below.",
        claim=claims.claim(result),
        score=" ".join(filter(None, [story_verdict.score_sentences(result), _steady_accuracy(result, moved)])),
        names=side_names(result),
        versions=text.versions(result.base, result.head),
        reasons=_reasons(result),
        broken=list(map(task_story, broken)),
        prompt_changes=result.sent_changes,
        edits=story_tasks.edit_stories(result),
        added=result.library_changes.added,
        config_changes=sorted(result.config_changes, key=lambda change: not change.startswith("gate.")),
        behaviour=result.behaviour,
        preference=behaviour.preference_sentences(result.preference),
        metrics=moved,
        metric_notes=_metric_notes(result, moved),
        cost=_cost(result),
        listed=list(map(task_story, listed)),
        counted=story_tasks.counted(result, [task for task in others if task.id not in told]),
        untested=places(result.unreached),
        notes=_notes(result),
        steps=steps(result, broken),
    )


def side_names(result: DiffResult) -> tuple[str, str]:
    def name(side: Stamp) -> str:
        if side.commit.startswith(side.ref):
            return side.commit[:7]
        return shorten(side.ref.removesuffix(".json").removeprefix("baselines/"), _LONGEST_REF)

    models = [shorten(model, _LONGEST_MODEL) for model in claims.swapped_models(result)]
    base, head = models or (name(result.base), name(result.head))
    return ("base", "head") if base == head else (base, head)


def _reasons(result: DiffResult) -> list[str]:
    if result.verdict == "refused":  # Its ways to go on are the steps.
        return []
    deciding = (finding for finding in result.findings if finding.effect != "note")
    with_a_section = (catalogue.METRIC_REGRESSED.code, catalogue.BEHAVIOUR_CHANGED.code)
    return in_brief(finding for finding in deciding if finding.code not in with_a_section)


def _notes(result: DiffResult) -> list[str]:
    found = (finding for finding in result.findings if finding.effect == "note")
    notes = in_brief(finding for finding in found if finding.code not in story_tasks.COUNTED_NOTES)
    if story_verdict.has_drift(result):
        drift = "Drift: base no longer scores as it did, so a model or service changed."
        notes.append(f"{drift} {story_verdict.drift_advice(result)}")
    return [*corrected_lines(result), *notes]


def _moved_metrics(result: DiffResult) -> list[MetricChange]:
    notable = metrics.notable_changes(result.metrics)
    return notable if any(metric.status != "unchanged" for metric in notable) else []


def _steady_accuracy(result: DiffResult, moved: list[MetricChange]) -> str:
    """A classifier's owner looks for accuracy first, so it is given even where no metric has a row."""
    accuracy = next((metric for metric in result.metrics if metric.name == "accuracy"), None)
    if accuracy is None or moved:
        return ""
    return f"Accuracy {text.score(accuracy.base)} → {text.score(accuracy.head)}."


def _metric_notes(result: DiffResult, moved: list[MetricChange]) -> list[str]:
    rest = metrics.the_rest(result.metrics, moved) if moved else ""
    return list(filter(None, [rest, metrics.no_class(result.base.confusion, result.head.confusion)]))


def _cost(result: DiffResult) -> Cost:
    change = claims.cost_change(result)
    unit, costs = text.costs([result.base.summary.avg_cost, result.head.summary.avg_cost])
    if unit != "per trial":
        costs[-1] += f" {unit}"
    before, after = _effort(result.base.summary, costs[0]), _effort(result.head.summary, costs[1])
    known = [name for name in after if after[name] and not (name == "cost" and change)]
    pairs = (f"{name} {before[name]} → {after[name]}" if before[name] else f"{name} {after[name]}" for name in known)
    return Cost(
        change=change, per_trial=" · ".join(pairs), spent=text.usage(result.usage) if result.usage.trials else ""
    )


def _effort(summary: Summary, cost: str) -> dict[str, str | None]:
    return {
        "tokens": None if summary.avg_tokens is None else f"{summary.avg_tokens:,.0f}",
        "tool calls": None if summary.avg_steps is None else f"{summary.avg_steps:.1f}",
        "latency": None if summary.avg_latency_ms is None else f"{summary.avg_latency_ms / 1000:.2f} s",
        "cost": None if summary.avg_cost is None else cost,
    }
