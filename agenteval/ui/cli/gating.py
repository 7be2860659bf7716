"""Commands that check a push, or a pull or merge request."""

import io
import os
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agenteval.core.errors import AgentevalError
from agenteval.ui.cli import options as shared
from agenteval.ui.cli.help import Group
from agenteval.ui.cli.progress import progress_bar, showing_waits
from agenteval.ui.report.console import say, warn
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.output import Output

if TYPE_CHECKING:
    from agenteval.suite.options import Options


@click.group("hook", cls=Group)
def hook_group() -> None:
    """Check each push for regressions, with a pre-push hook."""


@hook_group.command()
def install() -> None:
    """Set up the pre-push hook, through husky, lefthook or pre-commit if you use one. Other hooks go on running."""
    from agenteval.ui.hook import script

    say("\n".join(script.install(shared.repo())))


@hook_group.command()
def uninstall() -> None:
    """Remove the hook, and put back what was there."""
    from agenteval.ui.hook import script

    say(script.uninstall(shared.repo()))


@hook_group.command()
@click.argument("remote", required=False)
@click.argument("url", required=False)
@shared.scheduler
def run(remote: str | None, url: str | None, scheduler: str | None) -> int:
    """Check a push, as git describes it on stdin. Run by hand, it checks the current branch."""
    from agenteval.commands.push_check import PushChecker
    from agenteval.commands.pushes import read_pushes
    from agenteval.ui.report.renderers import render
    from agenteval.versions.project import Project
    from agenteval.versions.repo.hooks import projects_to_check

    repo = shared.repo()
    lines = "" if sys.stdin.isatty() else os.fsdecode(sys.stdin.buffer.read())
    if remote and not lines.strip():
        fix = "If a hook manager calls this, have it pass on git's input: for lefthook, `use_stdin: true`."
        warn(f"No pushed ref was given on stdin, so the current branch is checked. {fix}", "agenteval")
    pushes = read_pushes(repo, remote, lines, os.environ)
    for folder in projects_to_check(repo):
        project = Project(folder) if folder.is_dir() else None
        if project is None or project.root != folder:
            warn(f"{folder} has no config in this working tree, so it was not tested.", "agenteval")
            continue
        tell = partial(warn, kind=f"agenteval in {project.repo.prefix}" if project.repo.prefix else "agenteval")
        checker = PushChecker(project, tell, scheduler)
        for push in pushes:
            with showing_waits():
                outcome = checker.check(push)
            if outcome.result:  # It goes to stderr, because `git push --porcelain` needs a clean stdout.
                say(f"{render(outcome.result, 'table', RenderOptions(for_push=True))}\n", err=True)
            if outcome.message:
                tell(outcome.message)
            if outcome.exit_code:  # Git now refuses the whole push, so checking more branches would waste money.
                return outcome.exit_code
    return 0


@shared.command("comment")
@click.option("--from", "saved", type=click.Path(path_type=Path), help="Post this JSON result, and run nothing.")
@click.option("--dry-run", is_flag=True, help="Print the comment, and post nothing. The diff still runs.")
@click.option("--name", default="default", help="Keep a comment apart from other jobs' on the same request.")
@shared.blame
@shared.running
@shared.reporting
def comment_command(
    saved: Path | None, dry_run: bool, name: str, blame: bool, options: "Options", output: Output
) -> int:
    """In CI: diff the pull or merge request, comment on it, and exit with the diff's code."""
    from agenteval.suite.options import Options
    from agenteval.ui.pull_requests.comment import Commenter, diff_change
    from agenteval.ui.pull_requests.services import find_git_host
    from agenteval.versions.store.runs import parse_result

    # The scheduler may come from the environment, so it does not count as a flag that was given.
    defaults = Options(selection=options.selection, scheduler=options.scheduler)
    if saved and (blame or options.selection or options != defaults):
        raise AgentevalError("--from runs nothing, so options for running do not apply. Leave them out.")
    host = find_git_host(os.environ)
    if host is None and not dry_run:
        raise AgentevalError("This is neither GitHub Actions nor GitLab CI. To see the comment here, add --dry-run.")
    commenter = Commenter(host, name, os.environ)
    change = host.change() if host and not saved else None
    try:
        with progress_bar() as progress:
            if saved:
                result = parse_result(saved.read_bytes(), str(saved))
            else:
                result = diff_change(shared.project(output), change, options, blame, progress)
    except Exception as error:
        if not dry_run:
            warn(commenter.publish(commenter.failure_body(error)))
        raise
    if dry_run:
        say(commenter.body(result))
        with redirect_stdout(io.StringIO()):  # The comment replaces the table, but -o files are still written.
            return output.emit(result)
    try:
        return output.emit(result)
    finally:
        warn(commenter.publish(commenter.body(result)))


COMMANDS = (hook_group, comment_command)
