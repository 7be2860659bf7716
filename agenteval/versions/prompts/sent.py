"""Whether a model was sent a line: it was, if a trace holds every phrase of the line.

A line was sent if a request holds the words between its placeholders, whatever their case, wrapping, punctuation or
escaping. The placeholders are `{name}`, `{{ name }}`, `{% … %}`, `${name}`, `$name`, `%s`, `%.2f`, `%(name)s`,
`[NAME]`, `<name>` and `__NAME__`.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from agenteval.core.jsondata import leaves, objects_in
from agenteval.core.trace.messages import is_system, text_of
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import AnswerStep, ModelCallStep, ToolCallStep
from agenteval.versions.prompts.lines import PromptLine
from agenteval.versions.prompts.phrases import letters_of

_WORDS_THAT_RULE_OUT_CHANCE = 6


def texts_in(trace: Trace) -> Iterator[str]:
    """Every text that the trial's models were sent, that its tools returned, or that it answered.

    Results and answers count because text that appears in them was tested, whether or not a later request holds it.
    """
    values: list[object] = []
    for step in trace.steps:
        if isinstance(step, ModelCallStep):
            values += [step.prompt, step.parameters, step.tool_schemas, step.replaced]
        elif isinstance(step, ToolCallStep):
            values.append(step.result)
        elif isinstance(step, AnswerStep):
            values.append(step.text)
    return (value for _, value in leaves(values) if isinstance(value, str))


class PhraseSearch:
    """Says which of some phrases a trace holds. A text that recurs, within a trace or across traces, is read once."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._phrases = frozenset(phrases)
        self._found_by_hash: dict[int, tuple[str, ...]] = {}

    def found_in(self, trace: Trace) -> frozenset[str]:
        if not self._phrases:
            return frozenset()
        return frozenset(phrase for text in texts_in(trace) for phrase in self._found_in_text(text))

    def _found_in_text(self, text: str) -> tuple[str, ...]:
        key = hash(text)
        if key not in self._found_by_hash:
            letters = letters_of(text)
            self._found_by_hash[key] = tuple(phrase for phrase in self._phrases if phrase in letters)
        return self._found_by_hash[key]


class SentText:
    """Some texts from traces, prepared so that many lines can be looked up in them."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = list(dict.fromkeys(texts))
        self._letters = "\n".join(map(letters_of, self.texts))
        lines = (letters_of(line) for text in self.texts for line in text.splitlines())
        self._lines = "\n".join(["", *lines, ""])

    def holds(self, line: PromptLine) -> bool:
        return bool(line.phrases) and all(phrase in self._letters for phrase in line.phrases)

    def holds_as_whole_line(self, line: PromptLine) -> bool:
        return f"\n{letters_of(line.text)}\n" in self._lines

    def holds_beyond_chance(self, line: PromptLine) -> bool:
        """Whether the match shows where the text came from. A short sentence must start or end a line to do so."""
        if not (line.is_sentence and self.holds(line)):
            return False
        is_at_an_edge = f"\n{line.phrases[0]}" in self._lines or f"{line.phrases[-1]}\n" in self._lines
        return is_at_an_edge or line.word_count >= _WORDS_THAT_RULE_OUT_CHANCE


@dataclass(frozen=True)
class Instructions:
    """The part of what was sent that the agent's author wrote, rather than the user, a model or a tool."""

    prompts: SentText  # system messages, and the text around the user's message
    tools: SentText  # the descriptions of tools and of their arguments

    @classmethod
    def of(cls, trace: Trace) -> "Instructions":
        prompts: list[str] = []
        tools: list[str] = []
        for call in trace.model_calls:
            for message in objects_in(call.prompt):
                text = text_of(message.get("content"))
                if is_system(message):
                    prompts.append(text)
                elif message.get("role") == "user":
                    prompts.append(_without_users_words(text, trace.messages))
            tools += [str(tool).partition(": ")[2] for tool in call.parameters.get("tools") or ()]
            tools += [str(value) for key, value in leaves(call.tool_schemas) if key.endswith(".description")]
        return cls(SentText(prompts), SentText(tools))

    @classmethod
    def together(cls, several: Collection["Instructions"]) -> "Instructions":
        prompts = SentText(text for one in several for text in one.prompts.texts)
        tools = SentText(text for one in several for text in one.tools.texts)
        return cls(prompts, tools)


def _without_users_words(text: str, messages: Iterable[str]) -> str:
    """Otherwise a sample question in the agent's code would pass for a prompt.

    A message of a word or two is removed only where it is the whole text, since it may be part of a prompt by chance.
    """
    for message in messages:
        if text.strip() == message.strip():
            return ""
        if message.count(" ") > 1:
            text = text.replace(message, " ")
    return text
