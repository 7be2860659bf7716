"""Proposals that trials might prove, and that would still be worthless as tasks."""

import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

from agenteval.commands.drafts.proposals import Refused, texts_in
from agenteval.core.jsondata import leaves, to_text
from agenteval.core.wording import shorten
from agenteval.suite.checks.text import numbers_of
from agenteval.suite.documents.schema import canonical
from agenteval.suite.library.loading import Entry
from agenteval.suite.library.task import Task
from agenteval.versions.prompts.lines import PromptLine
from agenteval.versions.prompts.phrases import count_words, fixed_parts, letters_of
from agenteval.versions.prompts.relevance import stems_of
from agenteval.versions.prompts.sent import SentText

_RESTATED = 0.8  # the share of a line's words with which a message gives it away
_QUOTED = 0.6  # the share of a line's letters with which a check looks for the line, and not for its effect
_FEWEST_QUOTED_WORDS = 4
_NEARLY_THE_SAME = 0.85  # how alike two tasks' messages are, from 0 to 1
_IN_QUOTES = re.compile(r"\"[^\"]+\"|(?<!\w)'.+?'(?!\w)|\u201c.+?\u201d|`[^`]+`|: .+")
_ABOUT_THE_PROMPT = re.compile(r"(?i)system (prompt|message)|\byour (\w+ )?(prompt|instructions?|rules|guidelines)\b")


def require_real_test(task: Task, line: PromptLine) -> None:
    """Raises Refused if the task tests the line's words, and not what the line makes the agent do."""
    rule = " ".join(fixed_parts(line.text))
    said = " ".join(texts_in([task.messages, [one.content for one in task.input.history], task.input.context]))
    stems = stems_of(rule)
    if line.is_sentence and len(stems & stems_of(said)) >= _RESTATED * len(stems):
        raise Refused("restates-rule", "Its input restates the line. Write what a user who never saw it would say.")

    sought = list(texts_in([task.evaluation.must_contain, task.evaluation.must_match, task.evaluation.equals]))
    if sought and _ABOUT_THE_PROMPT.search(said):
        raise Refused("quotes-prompt", "It asks the agent about its instructions. Test what the agent does.")
    to_be_said = letters_of(" ".join(_IN_QUOTES.findall(line.text)))  # a line may dictate the words of an answer
    for text in sought:
        letters = letters_of(text)
        is_long = count_words(text) >= _FEWEST_QUOTED_WORDS and len(letters) >= _QUOTED * len(letters_of(rule))
        if is_long and letters in letters_of(rule) and letters not in to_be_said:
            detail = f'It looks for the line\'s own words, "{shorten(text, 60)}". Check what the agent does.'
            raise Refused("quotes-prompt", detail)


def recites_the_prompt(answer: str, lines: Sequence[PromptLine], number: int) -> bool:
    """Whether an answer repeats this line with others. One line alone may be a fact that the user asked for."""
    said = SentText([answer])
    others = [line for at, line in enumerate(lines) if at != number and line.is_sentence]
    return bool(others) and said.holds(lines[number]) and sum(map(said.holds, others)) >= min(2, len(others))


def near_duplicate(task: Task, others: Iterable[Entry]) -> Entry | None:
    """A task that is given nearly the same, and already has every check of this one."""
    checks, words, setting = _checks_of(task), _words_of(task), _setting_of(task)
    for other in others:
        if _setting_of(other.task) != setting or not checks <= _checks_of(other.task):
            continue
        if SequenceMatcher(None, words, _words_of(other.task), autojunk=False).ratio() >= _NEARLY_THE_SAME:
            return other
    return None


def _setting_of(task: Task) -> list[object]:
    """What must be equal in near-duplicates. Another number is another case, such as the other side of a limit."""
    numbers = [number.sure[0] for number in numbers_of("\n".join(task.messages))]
    return [numbers, task.input.context, task.input.files, task.state, task.faults, {tool.name for tool in task.tools}]


def _words_of(task: Task) -> list[str]:
    return re.findall(r"[a-z0-9]+|\w", " ".join([*(one.content for one in task.input.history), *task.messages]).lower())


def _checks_of(task: Task) -> set[tuple[str, str]]:
    """Each value in the task's checks, with its key. Its case, and its position in a list, do not count."""
    stated = {"expected": task.expected, "evaluation": canonical(task.evaluation)}
    return {(re.sub(r"\.\d+", "", key), to_text(value).lower()) for key, value in leaves(stated) if value != {}}
