"""The figures by which versions or models are set side by side."""

from collections.abc import Callable, Sequence

from agenteval.report.text import money, percent, score
from agenteval.results.reports import Summary


def _amount(form: str) -> Callable[[float | None], str]:
    return lambda value: "–" if value is None else form.format(value)


_FIGURES = {
    "score": ("avg_score", score),
    "pass rate": ("pass_rate", percent),
    "result": ("avg_result_score", score),
    "process": ("avg_process_score", score),
    "steps per trial": ("avg_steps", _amount("{:.1f}")),
    "tokens per trial": ("avg_tokens", _amount("{:,.0f}")),
    "ms per trial": ("avg_latency_ms", _amount("{:,.0f}")),
    "cost per trial": ("avg_cost", money),
}


def figures(summaries: Sequence[Summary]) -> dict[str, list[str]]:
    return {
        name: [shown(getattr(summary, field)) for summary in summaries] for name, (field, shown) in _FIGURES.items()
    }


def label_counts(summaries: Sequence[Summary]) -> dict[str, list[int]]:
    """How many tasks have each failure label, the commonest first."""
    names = sorted({name for summary in summaries for name in summary.labels})
    counts = {name: [summary.labels.get(name, 0) for summary in summaries] for name in names}
    return dict(sorted(counts.items(), key=lambda item: -sum(item[1])))
