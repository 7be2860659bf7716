import click

from agenteval.cli.output import say


@click.group("notes")
def command() -> None:
    """Share the scores recorded in refs/notes/agenteval."""


@command.command()
@click.argument("remote", default="origin")
def push(remote: str) -> None:
    """Merge REMOTE's scores with these, and send the result. REMOTE defaults to origin."""
    from agenteval.repo.git import Repo
    from agenteval.repo.notes import Notes

    notes = Notes(Repo.discover())
    if notes.push(remote):
        say("Pushed the scores.")
    elif notes.tip():
        say("The remote already has every score.")
    else:
        say("No scores to push yet. `agenteval run` records them for a clean commit.")


@command.command()
@click.argument("remote", default="origin")
def fetch(remote: str) -> None:
    """Merge REMOTE's scores into these. REMOTE defaults to origin."""
    from agenteval.repo.git import Repo
    from agenteval.repo.notes import Notes
    from agenteval.report.text import plural

    gained = Notes(Repo.discover()).fetch(remote)
    if gained is None:
        say("The remote has no scores yet. `agenteval notes push` sends them.")
    else:
        say(f"Fetched new scores for {plural(gained, 'commit')}." if gained else "No new scores.")
