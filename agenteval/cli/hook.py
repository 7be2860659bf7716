import click

from agenteval.cli import options as shared
from agenteval.cli.output import say, warn


@click.group("hook")
def command() -> None:
    """Check each push for regressions."""


@command.command()
def install() -> None:
    """Set up the pre-push hook. A hook that is already there goes on running."""
    from agenteval.hook import script as hook_script
    from agenteval.repo.git import Repo

    say("\n".join(hook_script.install(Repo.discover())))


@command.command()
def uninstall() -> None:
    """Remove the hook, and put back what was there."""
    from agenteval.hook import script as hook_script
    from agenteval.repo.git import Repo

    say(hook_script.uninstall(Repo.discover()))


@command.command()
@click.argument("remote", required=False)
@click.argument("url", required=False)
@shared.scheduler
def run(remote: str | None, url: str | None, scheduler: str | None) -> int:
    """Judge a push, as git describes it on stdin. By hand, judge the current branch."""
    import os
    import sys
    from functools import partial

    from agenteval.hook.judge import PushJudge
    from agenteval.hook.pushes import read_pushes
    from agenteval.project import Project
    from agenteval.repo.git import Repo
    from agenteval.repo.hooks import hooked_projects
    from agenteval.report import diff_table

    repo = Repo.discover()
    pushes = read_pushes(repo, remote, "" if sys.stdin.isatty() else os.fsdecode(sys.stdin.buffer.read()), os.environ)
    for folder in [repo.top / name for name in hooked_projects(repo)] or [repo.project]:
        if not folder.is_dir() or (project := Project(folder)).root != folder:
            warn(f"{folder} has no config in this working tree, so it was not tested.", "agenteval")
            continue
        tell = partial(warn, kind=f"agenteval in {project.repo.prefix}" if project.repo.prefix else "agenteval")
        judge = PushJudge(project, tell, scheduler)
        for push in pushes:
            outcome = judge.judge(push)
            if outcome.result:  # stdout is git's, which `git push --porcelain` needs clean
                say(f"{diff_table.render(outcome.result)}\n", err=True)
            if outcome.message:
                tell(outcome.message)
            if outcome.exit_code:  # git now refuses every ref, so judging more would only cost
                return outcome.exit_code
    return 0
