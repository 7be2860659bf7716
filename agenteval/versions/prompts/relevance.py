"""Which lines of a prompt share words with a task, so that coverage tries those first."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from agenteval.versions.prompts.lines import PromptLine
from agenteval.versions.prompts.phrases import UNSPACED_SCRIPTS

_WORD = re.compile(rf"[{UNSPACED_SCRIPTS}]{{1,2}}|[^\W_{UNSPACED_SCRIPTS}]+")
_STEM_LENGTH = 5


def relevance(lines: Sequence[PromptLine], task_texts: Mapping[str, str]) -> dict[str, list[float]]:
    """For each task, a score from 0 to 1 for each line. Words that few tasks and few lines have count the most."""
    task_stems = {task: stems_of(text) for task, text in task_texts.items()}
    line_stems = [stems_of(line.text) for line in lines]
    tasks_with = Counter(stem for stems in task_stems.values() for stem in stems)
    lines_with = Counter(stem for stems in line_stems for stem in stems)

    def weight(stem: str) -> float:
        return math.log((len(task_stems) + 1) / tasks_with[stem]) / lines_with[stem]

    scores = {}
    for task, stems in task_stems.items():
        shared = [sum(map(weight, stems & of_line)) for of_line in line_stems]
        highest = max(shared, default=0) or 1
        scores[task] = [score / highest for score in shared]
    return scores


def stems_of(text: str) -> set[str]:
    return {word[:_STEM_LENGTH] for word in _WORD.findall(text.lower())}
