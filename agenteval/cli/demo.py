import shlex
from pathlib import Path

import click

from agenteval.cli.output import Output, progress_bar, say, watching
from agenteval.errors import AgentevalError


@click.command("demo")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option(
    "--serve",
    "port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Only serve the simulated model, until Ctrl-C.",
)
def command(folder: Path | None, port: int | None) -> None:
    """Build a repository with the example agent and a regressing branch, then diff and blame it. Needs no key."""
    import tempfile
    import threading
    from urllib.parse import urlsplit

    from agenteval.commands.blame import blame_task
    from agenteval.demo.model import SimulatedModel
    from agenteval.demo.repository import BRANCH, build
    from agenteval.diffing.diff import diff_versions
    from agenteval.diffing.plan import DiffRequest
    from agenteval.engine.options import Options
    from agenteval.project import Project
    from agenteval.report.search_table import render_blame

    with SimulatedModel(port or 0) as model:
        if port is not None:
            say(f"The simulated model is at {model.base_url}")
            threading.Event().wait()
        folder = (folder or Path(tempfile.mkdtemp(prefix="agenteval-demo-"))).resolve()
        build(folder, model.base_url)
        say(f"Built {folder}: a refund agent on main, and three small prompt edits on the branch {BRANCH}.")
        say("Its model is simulated: a small program that follows the prompt's rules and slips now and then.")
        say("Everything else is real.\n\n$ agenteval diff main..HEAD")
        request = DiffRequest(range="main..HEAD", options=Options(model="simulated"))
        with progress_bar() as progress:
            result = diff_versions(Project(folder), request, progress)
        Output().emit(result)
        if not (regressed := [task.id for task in result.tasks if task.status == "regressed"]):
            raise AgentevalError("The demo did not find the regression that it planted. The lines above may say why.")
        say(f"\n$ agenteval blame {regressed[0]} main..HEAD")
        with watching() as watch:
            blamed, _ = blame_task(Project(folder), regressed[0], request, watch)
    say(render_blame(blamed, "That line is behind the double refund."))
    if not blamed.hunks:
        raise AgentevalError("The demo did not find the line that it planted. The lines above may say why.")
    say(f"""
Look around:
  cd {shlex.quote(str(folder))}
  agenteval show {regressed[0]}
  agenteval demo --serve {urlsplit(model.base_url).port} &   # the simulated model again, to try edits of your own
  agenteval bisect main..HEAD
Use a real model (set OPENAI_BASE_URL too, for another provider):
  export OPENAI_API_KEY=...
  agenteval diff main..HEAD --model real --tags core --max-calls 500""")
