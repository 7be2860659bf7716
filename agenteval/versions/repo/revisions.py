"""Resolves refs and ranges to the revisions that they name."""

import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from agenteval.core.errors import AgentevalError, suggest
from agenteval.versions.repo.git import Repo, split_paths
from agenteval.versions.repo.snapshot import snapshot
from agenteval.versions.repo.tree import Tree

ACCEPT_TRAILER = "Agenteval-Accept"
WORKING_TREE = "working tree"
_NAMED_REFS = ("refs/heads", "refs/remotes", "refs/tags")
_FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
_SQUASHED_COMMIT = re.compile(r"^(commit [0-9a-f]{7,}|\* )", re.MULTILINE)  # as git, GitHub and GitLab list them
_TRAILER = re.compile(r"(?:[*-] )?([\w-]+) *: *(.*?)(?: \(#\d+\))?")
_BESIDE_TRAILERS = ("* ", "- ", "---", "(cherry picked from")


@dataclass(frozen=True)
class Revision:
    """A commit, or the working tree on top of one, with the ref by which the user named it."""

    ref: str
    commit: str
    tree: Tree
    dirty: bool = False


@dataclass(frozen=True)
class Range:
    """The two revisions that a diff compares."""

    base: Revision
    head: Revision
    base_moved_on: bool = False  # base has commits that head lacks


class Revisions:
    """Resolves refs and ranges in one repository. The trees that it returns share a cache of file contents."""

    def __init__(self, repo: Repo, is_left_out: Callable[[Path], bool] = lambda path: False) -> None:
        """`is_left_out` says which untracked files are no part of the working tree's version."""
        self.repo = repo
        self._is_left_out = is_left_out
        self._trees: dict[str, Tree] = {}
        self._tree_ids: dict[str, str] = {}  # by commit id
        self._blobs: dict[str, bytes] = {}  # versions have most of their files in common

    def tree(self, tree_id: str) -> Tree:
        return self._trees.setdefault(tree_id, Tree(self.repo, tree_id, self._blobs))

    def working_files(self) -> Tree:
        return self.tree(snapshot(self.repo, self._is_left_out))

    def find(self, ref: str) -> Revision | None:
        if ref in self._tree_ids:
            return Revision(ref, ref, self.tree(self._tree_ids[ref]))
        if ".." in ref:  # rev-list would take it for a range
            return None
        for name in (ref, f"origin/{ref}"):
            if found := self.repo.ask("rev-list", "-1", "--format=%T", "--end-of-options", f"{name}^{{commit}}", "--"):
                _, commit, tree_id = found.split()
                self._tree_ids[commit] = tree_id
                return Revision(ref, commit, self.tree(tree_id))
        return None

    def resolve(self, ref: str | None) -> Revision:
        """The revision that a ref names, or the working tree for None. Raises AgentevalError for an unknown ref."""
        if ref is None:
            head, files = self.resolve("HEAD"), self.working_files()
            return Revision(WORKING_TREE, head.commit, files, dirty=files is not head.tree)
        if revision := self.find(ref):
            return revision
        if self.find("HEAD") is None:
            raise AgentevalError("This repository has no commit yet. Commit first: git add -A && git commit -m start")
        names = self.repo.text("for-each-ref", "--format=%(refname:short)", *_NAMED_REFS).splitlines()
        raise AgentevalError(f"Unknown ref `{ref}`. {suggest(ref, ['HEAD', *names])}{self._shallow_hint()}")

    def resolve_range(self, spec: str | None, tip: str | None = None) -> Range:
        """Resolves `A..B`, `A...B`, `A` against the working tree, or `A` against exactly this `tip`.

        | Range | Base | Head |
        |---|---|---|
        | none | Where this branch left the default branch | The working tree |
        | `A` | A or, if A is the default branch, where this branch left it | The working tree |
        | `A..B` | A or, if A is the default branch, where B left it | B |
        | `A...B` | Where B left A | B |
        | `A B` | Exactly A | B |

        So what was merged into `main` since you branched is not held against your branch. `main~0` names its very tip.
        Where only `origin/A` exists, `A` means that. The working tree includes untracked files that git does not
        ignore. Each version runs in its own checkout: your files, index, HEAD and stash are never touched.
        """
        if tip is not None:
            if spec is None or ".." in spec or ".." in tip:
                raise AgentevalError("Give one range, such as main..HEAD, or two refs, such as main HEAD.")
            return Range(self.resolve(spec), self.resolve(tip))
        if spec is None:
            head = self.resolve(None)
            return Range(self.fork_from_default(head), head)
        left, dots, right = spec.partition("..." if "..." in spec else "..")
        base = self.resolve(left or "HEAD")
        head = self.resolve((right or "HEAD") if dots else None)
        if dots == "...":
            return Range(self._merge_base(base.ref, head, [base]), head)
        fork = self.repo.merge_base(base.commit, head.commit)
        if fork is None or fork == base.commit:
            return Range(base, head)
        if self._is_default_branch(base.ref):
            return Range(Revision(base.ref, fork, self.resolve(fork).tree), head)
        return Range(base, head, base_moved_on=True)

    def _is_default_branch(self, ref: str) -> bool:
        """Whether the ref names the default branch, or a remote's copy of it."""
        try:
            default = self.default_branch()
        except AgentevalError:
            return False
        full_name = self.repo.ask("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", ref) or ""
        return default in (ref, re.sub(r"^refs/(heads|remotes/[^/]+)/", "", full_name)) and ref != "HEAD"

    def edits_since(self, revision: Revision) -> list[str]:
        """Tracked files with uncommitted edits, by project path, where `revision` is the commit checked out."""
        if revision.ref == WORKING_TREE or revision.commit != self.repo.ask("rev-parse", "HEAD"):
            return []
        listed = split_paths(self.repo.run("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no"))
        return [self.repo.from_project(line[3:]) for line in listed]

    def default_branch(self) -> str:
        remote_default = self.repo.ask("symbolic-ref", "--short", "refs/remotes/origin/HEAD") or ""
        names = (remote_default.removeprefix("origin/"), "main", "master", "trunk")
        for name in names:
            if name and self.find(name):
                return name
        raise AgentevalError("Cannot tell which branch is the default. Name a range: agenteval diff BRANCH...HEAD")

    def fork_from_default(self, head: Revision) -> Revision:
        """The commit at which head left the default branch."""
        name = self.default_branch()
        # Either the local branch or origin's may be behind, so both are used.
        tips = [self.find(name), self.find(f"origin/{name}")]
        return self._merge_base(name, head, [tip for tip in tips if tip])

    def _merge_base(self, ref: str, head: Revision, tips: list[Revision]) -> Revision:
        commit = self.repo.merge_base(head.commit, *(tip.commit for tip in tips))
        if not commit:
            hint = self._shallow_hint() or " To compare the two tips, name both with no dots: A B."
            raise AgentevalError(f"{ref} and {head.ref} have no commit in common.{hint}")
        return Revision(ref, commit, self.resolve(commit).tree)

    def _shallow_hint(self) -> str:
        shallow = self.repo.text("rev-parse", "--is-shallow-repository") == "true"
        return " This clone is shallow; try `git fetch --unshallow`." if shallow else ""

    def trailers(self, key: str, base: Revision, head: Revision) -> list[str]:
        """The values of a trailer, in the commits that only head has."""
        template = f"--format=%(trailers:key={key},valueonly,unfold)%x00%B%x00"
        span = f"{base.commit}..{head.commit}"
        fields = self.repo.text("log", "--no-show-signature", "--encoding=UTF-8", template, span, "--").split("\0")
        lines = [line for trailers in fields[::2] for line in trailers.splitlines()]
        lines += [line for message in fields[1::2] for line in _squashed_trailers(key, message)]
        return list(dict.fromkeys(value.strip() for line in lines for value in line.split(",") if value.strip()))

    def last_change(self, path: str, revision: Revision) -> str | None:
        return self.repo.text("rev-list", "-1", revision.commit, "--", f":(literal){self.repo.prefix}{path}") or None


def _squashed_trailers(key: str, message: str) -> Iterator[str]:
    """The values of a trailer in the middle of a message, where a squash merge leaves it and git does not look.

    Only a paragraph that is made of trailers counts, so one that is quoted in prose or in a code block does not.
    """
    message = _FENCED.sub("", "\n".join(line.rstrip() for line in message.splitlines()))
    squashed = _SQUASHED_COMMIT.search(message)
    for paragraph in message.split("\n\n"):
        if squashed:  # in any other message, what is indented is an example
            paragraph = textwrap.dedent(paragraph)
        lines = re.sub(r"\n[ \t]+(?![ \t]|[\w-]+:)", " ", paragraph.strip("\n")).splitlines()
        found = [_TRAILER.fullmatch(line.lstrip() if squashed else line) for line in lines]
        if all(trailer or line.startswith(_BESIDE_TRAILERS) for trailer, line in zip(found, lines, strict=True)):
            yield from (trailer[2] for trailer in found if trailer and trailer[1].lower() == key.lower())
