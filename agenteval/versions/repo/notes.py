"""Reading, writing and sharing refs/notes/agenteval. Each note is a set of lines, and lines are only ever added.

`git notes add` silently loses one of two writes made at once. So each change is first written as a commit, and the
ref is moved to it only if no other writer has moved the ref meanwhile.
"""

import random
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from agenteval.core.errors import AgentevalError, suggest
from agenteval.versions.repo.git import GitError, Repo, identity, split_paths

NOTES_REF = "refs/notes/agenteval"
_ATTEMPTS = 12
T = TypeVar("T")


def _retrying(tip: Callable[[], str], change: Callable[[str], T]) -> T:
    """Applies a change to the current tip, and tries again if it failed because of another writer."""
    for attempt in range(1, _ATTEMPTS):
        seen = tip()
        try:
            return change(seen)
        except GitError as error:
            if tip() == seen and not (attempt < 3 and "lock" in str(error)):
                raise
            time.sleep(random.uniform(0, 0.03 * attempt))
    return change(tip())


class Notes:
    """The git notes of one repository, as sets of lines by commit."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo.keeping_objects()

    def tip(self) -> str:
        return self.repo.ask("rev-parse", "--verify", "--quiet", NOTES_REF) or ""

    def _listing(self, tip: str) -> dict[str, tuple[str, str]]:
        """The path and blob of each commit's note. git splits the paths into folders as it sees fit."""
        entries = split_paths(self.repo.run("ls-tree", "-r", "-z", tip)) if tip else []
        rows = (entry.split(maxsplit=3) for entry in entries)
        return {path.replace("/", ""): (path, blob) for _, kind, blob, path in rows if kind == "blob"}

    def _lines(self, blobs: Iterable[str]) -> dict[str, set[bytes]]:
        """The lines in each of these blobs."""
        wanted = list(dict.fromkeys(blobs))
        output = self.repo.run("cat-file", "--batch", stdin="\n".join(wanted).encode()) if wanted else b""
        lines, start = {}, 0
        for blob in wanted:
            body = output.index(b"\n", start) + 1
            size = output[start:body].split()[-1]
            if not size.isdigit():
                raise GitError(f"The note {blob} is missing. Start again with: git update-ref -d {NOTES_REF}")
            start = body + int(size) + 1
            lines[blob] = set(filter(bytes.strip, output[body:start].split(b"\n")))
        return lines

    def noted(self) -> set[str]:
        """The commits that have a note."""
        return set(self._listing(self.tip()))

    def read(self, commits: Iterable[str]) -> dict[str, set[bytes]]:
        listing = self._listing(self.tip())
        blobs = {commit: listing[commit][1] for commit in commits if commit in listing}
        lines = self._lines(blobs.values())
        return {commit: lines[blob] for commit, blob in blobs.items()}

    def add(self, commit: str, line: bytes) -> None:
        blob = self._store({line})
        _retrying(self.tip, lambda tip: self._merge_lines(tip, {commit: blob}))

    def _store(self, lines: set[bytes]) -> str:
        content = b"".join(line + b"\n" for line in sorted(lines))
        return self.repo.write_blob(content)

    def _merge_lines(self, tip: str, blobs: Mapping[str, str], their_tip: str = "") -> int:
        """Adds the lines of these blobs to their commits' notes, and says how many notes grew.

        `their_tip` is the fetched commit that the blobs come from, if any. The ref is fast-forwarded to it where that
        loses no line, and otherwise it becomes a parent of the new commit.
        """
        ours = self._listing(tip)
        changes = {}
        differing = []  # the path, our blob and their blob
        for commit, blob in blobs.items():
            if commit not in ours:
                changes[f"{commit[:2]}/{commit[2:]}"] = blob
                continue
            path, own = ours[commit]
            if own != blob:
                differing.append((path, own, blob))
        lines = self._lines(blob for _, *pair in differing for blob in pair)
        for path, own, other in differing:
            if not lines[other] <= lines[own]:
                changes[path] = self._store(lines[own] | lines[other])
        theirs_has_all = ours.keys() <= blobs.keys() and all(lines[own] <= lines[other] for _, own, other in differing)
        if their_tip and theirs_has_all and (not tip or self._descends(their_tip, tip)):
            self.repo.run("update-ref", NOTES_REF, their_tip, tip)
        elif changes or (their_tip and not self._descends(tip, their_tip)):
            self.repo.run("update-ref", NOTES_REF, self._commit(changes, tip, their_tip), tip)
        return len(changes)

    def _descends(self, commit: str, ancestor: str) -> bool:
        return self.repo.ask("merge-base", "--is-ancestor", ancestor, commit) is not None

    def _commit(self, changes: Mapping[str, str], tip: str, their_tip: str) -> str:
        tree = self.repo.write_tree(tip, {path: f"100644 {blob}" for path, blob in changes.items()})
        parents = [part for parent in (tip, their_tip) if parent for part in ("-p", parent)]
        message = "Merge scores" if their_tip else "Record scores"
        command = ("commit-tree", "--no-gpg-sign", "-m", message, *parents, tree)
        return self.repo.ask(*command) or self.repo.text(*command, env=identity())  # CI often has no identity

    def _remote_tip(self, remote: str) -> str:
        names = self.repo.text("remote").split()
        if remote not in names and not any(sign in remote for sign in "/:"):
            fix = suggest(remote, names) if names else "Add one with `git remote add`, or give its URL."
            raise AgentevalError(f"There is no remote `{remote}`. {fix}")
        rows = (row.split() for row in self.repo.text("ls-remote", "--", remote, NOTES_REF).splitlines())
        return next((commit for commit, name in rows if name == NOTES_REF), "")

    def _merge_from(self, remote: str) -> int:
        incoming = f"refs/agenteval/incoming-{secrets.token_hex(4)}"
        # Without the empty refmap, a configured +refs/notes/* would overwrite the notes that only this clone has.
        quietly = ("--refmap=", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
        try:
            self.repo.run("fetch", *quietly, "--", remote, f"{NOTES_REF}:{incoming}")
            theirs = self.repo.text("rev-parse", incoming)
            blobs = {commit: blob for commit, (_, blob) in self._listing(theirs).items()}
            return _retrying(self.tip, lambda tip: self._merge_lines(tip, blobs, theirs))
        finally:
            self.repo.ask("update-ref", "-d", incoming)

    def fetch(self, remote: str) -> int | None:
        """Merges the remote's notes, and says how many commits gained scores. None means that it has no notes."""
        return self._merge_from(remote) if self._remote_tip(remote) else None

    def push(self, remote: str) -> bool:
        """Merges the remote's notes and then pushes, never by force. Returns False if there was nothing to send."""

        def send(theirs: str) -> bool:
            if theirs and theirs != self.tip():
                self._merge_from(remote)
            ours = self.tip()
            if ours in ("", theirs):
                return False
            options = ("--no-verify", "--no-follow-tags", "--no-recurse-submodules")
            self.repo.run("push", *options, "--", remote, f"{ours}:{NOTES_REF}")
            return True

        return _retrying(lambda: self._remote_tip(remote), send)
