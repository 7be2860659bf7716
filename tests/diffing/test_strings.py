"""Prompts and code in JavaScript, TypeScript and TOML."""

import pytest

from agenteval.diffing.edits.strings import Strings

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
  const parameters = {instructions: "What the reader asked for."};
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


@pytest.mark.parametrize(
    ("path", "source", "expected"),
    [
        (
            "agent.ts",
            SCRIPT,
            [("RETURNS_PROMPT", [3, 4]), ("late", [6]), ("buildPrompt", [10, 12]), ("content", [17])],
        ),
        ("desk.toml", TOML, [("late", [4]), ("PROMPT", [7])]),
    ],
)
def test_a_string_is_a_prompt_if_a_name_around_it_says_so(path, source, expected):
    named = [one for one in Strings(path, source).passages if one.named_a_prompt]
    assert [(one.name, [line.number for line in one.lines]) for one in named] == expected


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
    assert (Strings("a.ts", SCRIPT).code != Strings("a.ts", SCRIPT.replace(old, new)).code) == is_code
