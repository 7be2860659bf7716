"""Plays a case as a team would: in a git repository, through the installed command."""

import re
import shutil
import time
from dataclasses import dataclass

from benchmarks.changes.alone import flaw
from benchmarks.changes.case import Case, append, edited
from benchmarks.changes.folder import Folder, temporary_folder
from benchmarks.changes.provider import Provider, serving

VERDICTS = {0: "ok", 1: "blocked", 3: "refused", 4: "incomplete"}
ARGUMENTS = {
    "diff": ["main..HEAD"],
    "uncommitted": [],
    "quick": ["main..HEAD", "--quick"],
    "baseline": ["--baseline", "default"],
    "stored": ["--baseline", "default"],
}


@dataclass(frozen=True)
class Outcome:
    case: Case
    verdict: str  # one of VERDICTS, "error", or "unsound" for a case that is itself at fault
    output: str
    calls: int
    seconds: float

    @property
    def fault(self) -> str | None:
        if self.verdict == "unsound":
            return self.output
        if self.case.harmful:
            right = {"blocked", "incomplete", "refused"}
        elif self.case.cache == "deleted":
            # It may stop or recover, but must not score the trials that it lost.
            right = {"incomplete", "error"}
            if "Mean score 1.00 → 1.00" in self.output:
                right.add("ok")
        else:
            right = {"ok"}
        if self.verdict not in right:
            return "The verdict is wrong."
        if unsaid := [word for word in self.case.mentions if word not in self.output]:
            return f"The output does not name {', '.join(unsaid)}."
        return None


def play(case: Case, command: str, seed: int) -> Outcome:
    started = time.monotonic()
    if reason := flaw(case):
        return Outcome(case, "unsound", reason, 0, time.monotonic() - started)
    with serving(f"{seed} {case.name}") as provider, temporary_folder(provider.url) as folder:
        try:
            verdict, output = _story(case, command, folder, provider)
        except (ChildProcessError, TimeoutError) as error:
            verdict, output = "error", str(error)
    return Outcome(case, verdict, output, provider.calls, time.monotonic() - started)


def _story(case: Case, command: str, folder: Folder, provider: Provider) -> tuple[str, str]:
    provider.begin(case.earlier or case.provider)
    _start_main(case, command, folder)
    if case.cache == "warm":
        folder.must("git", "switch", "-c", "docs")
        folder.write(edited(case.base_files, {"README.md": append("\nAsk us anything.\n")}))
        _commit(folder, "Extend the README")
        folder.run(command, "diff", "main..HEAD")
    _make_change(case, folder)
    if case.cache == "repeat":
        _judge(case, command, folder)

    def delete_cache(call: int) -> None:
        if case.cache == "deleted" and call == 2:
            for place in (folder.root / ".git/agenteval", folder.home / "cache"):
                shutil.rmtree(place, ignore_errors=True)

    provider.begin(case.provider, delete_cache)
    return _judge(case, command, folder)


def _start_main(case: Case, command: str, folder: Folder) -> None:
    folder.must("git", "init", "--template=", "-b", "main")
    folder.write(case.base_files)
    _commit(folder, "Start")
    if case.via == "baseline":
        folder.must(command, "baseline", "save", "--trials", "4")
        _commit(folder, "Save a baseline")
    if case.via == "stored":
        folder.write(edited(case.base_files, {"prompt.txt": append("This line is in no commit.\n")}))
        folder.must(command, "baseline", "save", "--trials", "4")
        folder.write(case.base_files)
        _commit(folder, "Save a baseline")
    if case.via == "quick":
        folder.must(command, "run", "--trials", "3")
    if case.via in ("push", "squash"):
        remote = str(folder.home / "remote.git")
        folder.must("git", "init", "--bare", "-b", "main", remote)
        folder.must("git", "remote", "add", "origin", remote)
        folder.must("git", "push", "origin", "main")
        folder.must("git", "remote", "set-head", "origin", "main")
        folder.must(command, "hook", "install")


def _make_change(case: Case, folder: Folder) -> None:
    folder.must("git", "switch", "-c", "change", "main")
    folder.write(case.head_files)
    if case.via != "uncommitted":
        _commit(folder, "Change the shop\n\n" + "".join(f"Agenteval-Accept: {task}\n" for task in case.accepts))
    if case.later:
        folder.write(edited(case.base_files, case.later))
        folder.must("git", "symbolic-ref", "HEAD", "refs/heads/main")  # leaves the files as they are
        _commit(folder, "Move on")
        folder.must("git", "switch", "change")
    if case.via == "squash":
        folder.must("git", "switch", "main")
        folder.must("git", "merge", "--squash", "change")
        folder.must("git", "commit", "--no-edit")


def _commit(folder: Folder, message: str) -> None:
    folder.must("git", "add", "-A")
    folder.must("git", "commit", "-m", message)


def _judge(case: Case, command: str, folder: Folder) -> tuple[str, str]:
    if case.via in ("push", "squash"):
        code, output = folder.run("git", "push", "origin", "HEAD")
        if code:
            return "blocked", output
        # The hook lets an incomplete diff through with a warning, so git's exit code cannot tell it from ok.
        return "incomplete" if "INCOMPLETE" in output else "ok", output
    code, output = folder.run(command, "diff", *ARGUMENTS[case.via])
    if code == 2 and re.search(r"^  tasks/\S+:\d+: ", output, re.MULTILINE):  # a mistake in the tasks, by file and line
        return "refused", output
    return VERDICTS.get(code, "error"), output
