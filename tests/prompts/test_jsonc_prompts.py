"""Prompts in JSON with comments, as in a CrewAI crew.jsonc."""

from agenteval.versions.prompts.edits import _contents_of

SOURCE = b"""{
  // The agent's goal: say what it is for.
  "goal": "Send people to https://example.com for help.", /* It's "short". */
}"""


def test_only_the_strings_are_prompt_lines():
    passages = _contents_of("crew.jsonc", SOURCE).passages
    lines = [line.text for passage in passages for line in passage.lines]
    assert lines == ["Send people to https://example.com for help."]
