"""Commands that search among versions of the agent, and the demo that shows them."""

import shlex
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from agenteval.core.errors import AgentevalError
from agenteval.ui.cli import options as shared
from agenteval.ui.cli.progress import progress_bar, search_progress
from agenteval.ui.report.console import say
from agenteval.ui.report.output import Output

if TYPE_CHECKING:
    from agenteval.commands.drafts.drafting import DraftRequest
    from agenteval.suite.options import Options


_PORT = click.IntRange(0, 65535)


@shared.command("bisect")
@click.argument("range", required=False)
@click.argument("tip", metavar="[HEAD]", required=False)
@shared.inputs
@shared.tasks_from
@shared.running
@shared.as_table_or_json
def bisect_command(
    inputs: Path | None, range: str | None, tip: str | None, tasks_from: str | None, options: "Options", output: Output
) -> int:
    """Find the commit that broke a task or lowered a metric.

    RANGE and HEAD are as for diff. --task also takes a metric. Without it, bisect takes what that diff blocks on.
    Exits 0 with a commit for every task, and 4 without. Run it again to resume.
    """
    from agenteval.commands.bisect import bisect_targets, bisect_tasks
    from agenteval.commands.diff.plan import DiffRequest

    project, request = (
        shared.project(inputs=inputs),
        DiffRequest(range=range, tip=tip, tasks_from=tasks_from, options=options),
    )
    with progress_bar() as progress:
        targets = bisect_targets(project, request, progress)
    with search_progress() as watch:
        report = bisect_tasks(project, request, targets, watch)
    return output.emit(report.amended(tasks_from=tasks_from))


def _apply_command(patch: Path, top: Path) -> str:
    if Path.cwd() == top:
        return f"git apply {shlex.quote(str(patch))}"
    # From a subfolder, git would silently skip the files outside it.
    return f"git -C {shlex.quote(str(top))} apply {shlex.quote(str(patch.resolve()))}"


@shared.command("blame")
@click.argument("task", required=False)
@click.argument("range", required=False)
@click.argument("tip", metavar="[HEAD]", required=False)
@click.option(
    "--behaviour",
    "--behavior",
    "feature",
    metavar="FEATURE",
    help="Explain a change that the diff lists, in place of TASK.",
)
@click.option("--patch", type=shared.FILE, help="Write the revert of the answer to this file, for git apply.")
@shared.inputs
@shared.tasks_from
@shared.running
@shared.as_table_or_json
def blame_command(
    task: str | None,
    range: str | None,
    tip: str | None,
    feature: str | None,
    patch: Path | None,
    inputs: Path | None,
    tasks_from: str | None,
    options: "Options",
    output: Output,
) -> int:
    """Find the lines that broke a task or lowered a metric.

    It runs base with parts of the diff applied, as often as it needs, so it refuses filters and --trials.

    TASK may be a metric, such as "recall[fraud]". Without it, blame takes the first thing that the diff blocks on.
    With --behaviour, such as `length` or `tool:escalate`, leave TASK out. The tasks then need no check.
    RANGE and HEAD are as for diff. Exits 0 with a proved answer, and 4 without. Run it again to resume.
    """
    from agenteval.commands.blame import blame_target, blame_task
    from agenteval.commands.diff.plan import DiffRequest
    from agenteval.commands.searching import behaviour_targets
    from agenteval.core import catalogue
    from agenteval.versions.store.files import write_atomically

    if options.selection or options.trials:
        raise click.UsageError("blame takes one TASK and decides how often to run it. Leave out filters and --trials.")
    if feature is not None:
        if tip:
            raise click.UsageError("--behaviour takes the place of TASK. Give at most RANGE and HEAD.")
        task, range, tip = None, task, range
    elif task and range is None and ".." in task and "[" not in task:
        task, range = None, task
    project, request = (
        shared.project(inputs=inputs),
        DiffRequest(range=range, tip=tip, tasks_from=tasks_from, options=options),
    )
    with progress_bar() as progress:
        if feature is None:
            targets = blame_target(project, task, request, progress)
        else:
            targets = behaviour_targets(project, feature, request, progress)
    with search_progress() as watch:
        report, revert = blame_task(project, targets, watch)
    if patch and revert:
        write_atomically(patch, revert)
        report = report.amended(next_step=f"Revert it: {_apply_command(patch, project.repo.top)}")
    elif patch:
        report = report.amended(catalogue.NO_PATCH(f"With no answer, {patch} was not written."))
    return output.emit(report)


@shared.command("coverage")
@click.argument("ref", required=False)
@click.option("--file", "prompts", multiple=True, type=shared.FILE, help="A prompt file to examine. Repeatable.")
@shared.drafting("the unguarded lines")
@shared.inputs
@shared.running
@shared.dry_run
@shared.as_table_json_markdown_or_html
def coverage_command(
    ref: str | None,
    prompts: tuple[Path, ...],
    draft: "DraftRequest | None",
    inputs: Path | None,
    options: "Options",
    dry_run: bool,
    output: Output,
) -> int:
    """Show which lines of the agent's prompts no task guards, by running it without them.

    REF is the working tree by default. Without --file, the prompts are found in what the model is sent.
    It decides how often to run each task, so it refuses --trials.

    Exits 0 when the search is finished, and 4 at a cap or an outage. Run it again to resume.
    """
    from agenteval.commands.coverage import measure_coverage, preview_coverage

    if options.trials:
        raise click.UsageError("coverage decides how often to run each task. Leave out --trials.")
    output.require_files_for("coverage")
    project = shared.project(output, inputs)
    if dry_run:
        return output.for_dry_run().emit(preview_coverage(project, ref, prompts, options, draft))
    with progress_bar() as progress:
        report = measure_coverage(project, ref, prompts, options, progress, draft)
    return output.emit(report)


@shared.command("demo")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option("--serve", "port", type=_PORT, metavar="PORT", help="Only serve the simulated model, until Ctrl-C.")
def demo_command(folder: Path | None, port: int | None) -> None:
    """See it work on an example agent, with no key.

    It builds a repository with a regressing branch in DIR, or in a temporary folder, and runs `diff` and `blame`.
    """
    from agenteval.commands.blame import blame_target, blame_task
    from agenteval.commands.diff.diff import diff_versions
    from agenteval.commands.diff.plan import DiffRequest
    from agenteval.suite.library.inputs import INPUTS_SET
    from agenteval.suite.library.selection import Selection
    from agenteval.suite.options import Options
    from agenteval.ui.demo.model import SimulatedModel
    from agenteval.ui.demo.repository import BRANCH, POLITE_BRANCH, QUESTIONS, build
    from agenteval.ui.report.renderers import render
    from agenteval.versions.project import Project

    with SimulatedModel(port or 0) as model:
        if port is not None:
            say(f"The simulated model is at {model.base_url}")
            threading.Event().wait()
        folder = (folder or Path(tempfile.mkdtemp(prefix="agenteval-demo-"))).resolve()
        build(folder, model.base_url)
        say(f"Built {folder}: a refund agent on main, and small prompt edits on two branches.")
        say("Its model is simulated: a small program that follows the prompt's rules and slips now and then.")
        say("Everything else is real.\n\nFirst, with only a file of questions and no expected answers:")
        say(f"$ agenteval diff main..{POLITE_BRANCH} --inputs {QUESTIONS} --sets {INPUTS_SET}")
        only_inputs = Options(model="simulated", selection=Selection(sets=[INPUTS_SET]))
        with progress_bar() as progress:
            request = DiffRequest(range=f"main..{POLITE_BRANCH}", options=only_inputs)
            result = diff_versions(Project(folder, inputs=folder / QUESTIONS), request, progress)
        Output().emit(result)
        say(f"\nThen with tasks that say what a good answer is, on the three edits of the branch {BRANCH}:")
        say("$ agenteval diff main..HEAD")
        request = DiffRequest(range="main..HEAD", options=Options(model="simulated"))
        with progress_bar() as progress:
            result = diff_versions(Project(folder), request, progress)
        Output().emit(result)
        regressed = [task.id for task in result.tasks if task.status == "regressed"]
        if not regressed:
            raise AgentevalError("The demo did not find the regression that it planted. The lines above may say why.")
        say(f"\n$ agenteval blame {regressed[0]} main..HEAD")
        with search_progress() as watch:
            project = Project(folder)
            blamed, _ = blame_task(project, blame_target(project, regressed[0], request), watch)
    say(render(blamed.amended(next_step="That line is behind the double refund."), "table"))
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
  agenteval diff main..HEAD --model real --tags core --max-calls 500
Have a task written and proved for a new rule (the demo's writer is a script, not a language model):
  git switch {POLITE_BRANCH} && agenteval diff main --draft""")


COMMANDS = (bisect_command, blame_command, coverage_command, demo_command)
