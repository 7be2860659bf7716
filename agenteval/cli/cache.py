from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import click

from agenteval.cli import options as shared
from agenteval.cli.output import say, tell_notices

if TYPE_CHECKING:
    from agenteval.project import Project
    from agenteval.store.cache import Cache


@contextmanager
def _opened() -> Iterator[tuple["Project", "Cache"]]:
    from agenteval.project import Project
    from agenteval.store.cache import Cache

    project = Project()
    with closing(Cache(project.repo.private_dir, lambda finding: tell_notices([finding]))) as cache:
        yield project, cache


def _tell_removed(entries: int, checkouts: int) -> None:
    from agenteval.report.text import plural

    say(f"Removed {entries:,} {'entry' if entries == 1 else 'entries'} and {plural(checkouts, 'checkout')}.")


@click.group("cache")
def command() -> None:
    """Look at, prune or clear the private cache."""


@command.command()
@shared.as_table_or_json
def info(format: str) -> None:
    """Say where the cache is and what it holds."""
    from agenteval.report.formats import as_json
    from agenteval.store.cache import SIZE_LIMIT

    with _opened() as (project, cache):
        counts, size, folder = cache.counts(), cache.size(), project.repo.private_dir
    held = {"steps": counts["step"], "trials": counts["trial"], "verdicts": counts["verdict"]}
    if format == "json":
        say(as_json({"format": 1, "path": str(folder), "bytes": size, **held}))
    else:
        say(
            f"{folder}\n"
            + ", ".join(f"{count:,} {kind}" for kind, count in held.items())
            + f" · {size / 2**20:.1f} of {SIZE_LIMIT // 2**20} MiB"
        )


@command.command()
def prune() -> None:
    """Remove entries older than cache.max_age, and idle checkouts."""
    import time

    from agenteval.config import CacheConfig
    from agenteval.repo.checkout import remove_idle_checkouts

    with _opened() as (project, cache):
        config = project.config_on_disk()
        entries = cache.prune(time.time() - (config.cache if config else CacheConfig()).max_age)
    _tell_removed(entries, remove_idle_checkouts(project.repo))


@command.command()
def clear() -> None:
    """Remove every entry, and idle checkouts."""
    import shutil

    from agenteval.repo.checkout import remove_idle_checkouts

    with _opened() as (project, cache):
        entries = cache.clear()
    shutil.rmtree(project.repo.private_dir / "live", ignore_errors=True)
    _tell_removed(entries, remove_idle_checkouts(project.repo))
