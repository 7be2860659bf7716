"""Which strings in code and data could be prompts."""

import pytest

from agenteval.versions.prompts.passages import Purpose, passages_in_data
from agenteval.versions.prompts.python_source import PythonSource
from agenteval.versions.prompts.script_source import ScriptSource

SCRIPT = """\
// The prompt: "This is only a comment."
export const RETURNS_PROMPT: string =
  "Accept every returned book " +
  "with a friendly smile.";
const prompts = {
  late: ["Charge two euros a week."],
};
function buildPrompt(user) {
  if (!user) throw new Error("There is no such user.");
  return `Greet the reader by name.

Their loans are these: ${JSON.stringify({user})}`;
}
export async function answer(prompt: string) {
  const query = "select title from books";
  const wanted = z.string().describe("What the reader asked for.");
  return chat([{role: "system", content: "Keep every answer short."}]);
}
"""
TOML = """\
title = "The desk of the library"  # PROMPT = "This is only a comment."
[prompts]
late = '''
Charge two euros a week.
'''
[other]
PROMPT = "Accept every returned book."
"""
PYTHON = """\
'Only a docstring here.'
É = {"é": "é", "late": "Charge two euros a week."}
QUERY = "SELECT title FROM books"
CHOICE = "Select the best book from the list."
class Loan(BaseModel):
    days: int = Field(description="How long it may be kept.")
def answer(user):
    log.info("A reader has come in.")
    if user == "the head of the library":
        raise ValueError("There is no such user.")
    with chat(system=f"Greet {user} by name, always.") as reply:
        return reply
if __name__ == "__main__":
    answer("Where is my book?")
"""
YAML = """\
late: |
  Charge two euros a week.
  {% comment %}
  Nobody is sent this line.
  {% endcomment %}
books:
  - {id: 1, about: A tale of two towns.}
chat:
  - {role: system, content: Keep every answer short.}
"""


@pytest.mark.parametrize(
    ("passages", "expected"),
    [
        (
            lambda: ScriptSource("agent.ts", SCRIPT).passages,
            [("RETURNS_PROMPT", [3, 4]), ("late", [6]), ("buildPrompt", [10, 12]), ("content", [17])],
        ),
        (lambda: ScriptSource("desk.toml", TOML).passages, [("title", [1]), ("late", [4]), ("PROMPT", [7])]),
        (lambda: PythonSource("agent.py", PYTHON).passages, [("É", [2]), ("CHOICE", [4]), ("answer", [11])]),
        (lambda: passages_in_data("desk.yaml", YAML), [("late", [2]), ("chat", [9])]),
    ],
)
def test_prose_could_be_a_prompt_unless_its_syntax_says_otherwise(passages, expected):
    prompts = [one for one in passages() if one.purpose is Purpose.PROMPT and one.lines]
    assert [(one.name, [line.line for line in one.lines]) for one in prompts] == expected


def test_only_a_dspy_signatures_docstring_is_a_prompt():
    bases = {"Loan": "BaseModel", "Answer": "dspy.Signature", "Renew": "Answer", "Fine": "Signature"}
    source = "".join(f'class {name}({base}):\n    """Ask about {name} first."""\n' for name, base in bases.items())
    lines = [line.text for passage in PythonSource("agent.py", source).passages for line in passage.lines]
    assert lines == ["Ask about Answer first.", "Ask about Renew first.", "Ask about Fine first."]


@pytest.mark.parametrize(
    ("old", "new", "is_code"),
    [
        ("by name.", "by name.\nNever talk about politics.", False),
        ('a week."', 'a week.", "Waive the first fine."', False),
        ("if (!user) ", "/** Why. */\n  if (!user)  // Who else?\n    ", False),
        ("!user", "user", True),
        ('"system"', '"user"', True),
        ("{user})", "{user}, null, 2)", True),
    ],
)
def test_a_change_to_code_is_told_from_one_to_prose_comments_or_layout(old, new, is_code):
    assert (ScriptSource("a.ts", SCRIPT).code != ScriptSource("a.ts", SCRIPT.replace(old, new)).code) == is_code
