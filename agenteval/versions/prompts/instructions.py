"""What head changes in the instructions and skills that are copied into workspaces.

An agent loads these in stages: a skill's description in every trial, its body only when the skill is chosen, and its
other files only when the body sends it there. So being copied shows nothing, and each stage is looked at apart.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from agenteval.versions.prompts.edits import EditedLine
from agenteval.versions.prompts.formats import Format, format_of, is_project_document
from agenteval.versions.prompts.lines import PromptLine, lines_of
from agenteval.versions.prompts.passages import renderable_lines, without_comments
from agenteval.versions.prompts.phrases import fixed_parts, letters_of
from agenteval.versions.repo.tree import LeftOut
from agenteval.versions.version import Version

_SKILL_FILE = "SKILL.md"
_READ_BY_CODEX = "agents/openai.yaml"  # a skill's settings, which are loaded with no tool call
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
# Not read as YAML, since many descriptions have an unquoted colon, which agents put up with.
_DESCRIPTION = re.compile(r"^description:(.*(?:\n+[ \t].*)*)", re.MULTILINE)


@dataclass(frozen=True)
class EditedPart:
    """A changed part of a file that is sent as a whole: a skill's description, or a body."""

    name: str | None  # for reports
    telltales: list[PromptLine]  # if one of these lines was sent, the part was
    changed: list[EditedLine]  # none where head only removes text, or edits what is never sent as it is written


@dataclass(frozen=True)
class EditedInstructions:
    """A copied file that differs between the sides' workspaces, or that only one of them has."""

    path: str  # in the project
    parts: list[EditedPart]  # of prose
    is_prose: bool  # otherwise it is a script, settings or an asset, which can be used without being sent
    # For a file of a skill that is not prose: the destinations of all such files there. One may load another.
    skill_resources: list[str] = field(default_factory=list)

    @property
    def phrases(self) -> Iterator[str]:
        """What to look for in the traces."""
        for part in self.parts:
            yield from (phrase for line in part.telltales for phrase in line.phrases)
            yield from (phrase for line in part.changed for phrase in line.new_phrases)


@dataclass(frozen=True)
class _Text:
    """One version of a file. The normalised texts are the same where only comments or layout differ."""

    description: list[PromptLine]
    body: list[PromptLine]
    normalised_description: str
    normalised_rest: str
    letters: str  # of the whole file


def edited_instructions(base: Version, head: Version) -> list[EditedInstructions]:
    """Less READMEs and the like, the files that match `ignore`, and those that only moved."""
    old_tree, new_tree = base.revision.tree, head.revision.tree
    old, new = base.workspace_files.sources, head.workspace_files.sources
    moved = {old_tree.stamp(source) for destination, source in old.items() if destination not in new}
    changed: dict[str, str | None] = {}  # base's file at the same place, by head's file
    for destination, source in new.items():
        earlier, stamp = old.get(destination), new_tree.stamp(source)
        if stamp not in moved and not (earlier and old_tree.stamp(earlier) == stamp):
            changed[source] = earlier or changed.get(source)
    if not changed:
        return []
    left_out = LeftOut(head.ignore, old_tree, new_tree)
    texts = _copied_texts(head)
    old_contents = old_tree.read(
        [path for path in changed.values() if path and _is_prose(path) and old_tree.is_file(path)]
    )
    edited = []
    for path, earlier in changed.items():
        if not new_tree.is_file(path) or path in left_out or is_project_document(path):
            continue
        if not _is_prose(path):
            destinations = [destination for destination, source in new.items() if source == path]
            edited.append(EditedInstructions(path, [], False, _skill_resources(destinations, new)))
            continue
        before = _text_of(path, old_contents.get(earlier or "", b""))
        if parts := list(_edited_parts(path, before, texts)):
            edited.append(EditedInstructions(path, parts, True))
    return edited


def removed_instructions(base: Version, head: Version) -> list[EditedInstructions]:
    """Base's copied files that head's workspaces lack, with the same exceptions. A whole skill is its SKILL.md."""
    old_tree, new_tree = base.revision.tree, head.revision.tree
    old, new = base.workspace_files.sources, head.workspace_files.sources
    moved = {new_tree.stamp(source) for destination, source in new.items() if destination not in old}
    gone = {place: source for place, source in old.items() if place not in new and old_tree.stamp(source) not in moved}
    if not gone:
        return []
    left_out = LeftOut(head.ignore, old_tree, new_tree)
    skills = tuple(_skill_folders(gone))
    texts = _copied_texts(base)
    removed = {}
    for destination, path in gone.items():
        goes_with_its_skill = destination.startswith(skills) and posixpath.basename(destination) != _SKILL_FILE
        if goes_with_its_skill or not old_tree.is_file(path) or path in left_out or is_project_document(path):
            continue
        if not _is_prose(path):
            removed[path] = EditedInstructions(path, [], False, _skill_resources([destination], old))
        elif body := texts[path].body:
            elsewhere = _letters_of_others(path, texts) + texts[path].normalised_description
            removed[path] = EditedInstructions(path, [_edited_part(None, body, body, elsewhere)], True)
    return list(removed.values())


def _copied_texts(version: Version) -> dict[str, _Text]:
    tree = version.revision.tree
    paths = {
        source for source in version.workspace_files.sources.values() if tree.is_file(source) and _is_prose(source)
    }
    return {path: _text_of(path, content) for path, content in tree.read(sorted(paths)).items()}


def _letters_of_others(path: str, texts: Mapping[str, _Text]) -> str:
    return "".join(text.letters for other, text in texts.items() if other != path)


def _skill_folders(destinations: Iterable[str]) -> list[str]:
    return [path.removesuffix(_SKILL_FILE) for path in destinations if posixpath.basename(path) == _SKILL_FILE]


def _is_prose(path: str) -> bool:
    return format_of(path) is Format.TEXT


def _skill_resources(destinations: list[str], copied: Mapping[str, str]) -> list[str]:
    if any(path.endswith(_READ_BY_CODEX) for path in destinations):
        return []
    own = tuple(folder for folder in _skill_folders(copied) if any(path.startswith(folder) for path in destinations))
    return [path for path, source in copied.items() if path.startswith(own) and not _is_prose(source)]


def _text_of(path: str, content: bytes) -> _Text:
    source = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    start, end = _description_span(source) if posixpath.basename(path) == _SKILL_FILE else (0, 0)
    lines_above = "\n" * source.count("\n", 0, start)  # so that its lines keep their numbers
    description = lines_of(path, lines_above + source[start:end])
    rest = without_comments(source[:start] + source[end:])
    body = renderable_lines(path, source)
    return _Text(description, body, letters_of(source[start:end]), " ".join(rest.split()), letters_of(source))


def _description_span(source: str) -> tuple[int, int]:
    """Where the value of `description` lies in the front matter."""
    front = _FRONT_MATTER.match(source)
    found = front and _DESCRIPTION.search(source, *front.span(1))
    return found.span(1) if found else (0, 0)


def _edited_parts(path: str, before: _Text, texts: Mapping[str, _Text]) -> Iterator[EditedPart]:
    after = texts[path]
    others = _letters_of_others(path, texts)
    if after.normalised_description != before.normalised_description and after.description:
        yield _edited_part("description", before.description, after.description, others)
    if after.normalised_rest != before.normalised_rest and after.body:
        yield _edited_part(None, before.body, after.body, others + after.normalised_description)


def _edited_part(name: str | None, before: list[PromptLine], after: list[PromptLine], elsewhere: str) -> EditedPart:
    """Skills often share lines, so a line whose letters are also `elsewhere` does not show which file was sent."""
    own = [line for line in after if letters_of(line.text) not in elsewhere] or after
    # The old lines are joined, because words that were only wrapped in another place are not new.
    old_letters = "".join(letters_of(part) for line in before for part in fixed_parts(line.text))
    changed = []
    for line in after:
        new_phrases = tuple(phrase for phrase in line.phrases if phrase not in old_letters)
        if new_phrases:
            changed.append(EditedLine(line.line, new_phrases))
    return EditedPart(name, [line for line in own if line.is_sentence] or own, changed)
