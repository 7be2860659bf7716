import pytest

from agenteval.commands import check, saved  # noqa: F401 (they define kinds of result)
from agenteval.core.results.reports import Result
from agenteval.ui.cli import cli
from agenteval.ui.report.output import EXTENSIONS
from agenteval.ui.report.renderers import RENDERERS, formats_for


def kinds_of(result_class):
    if "kind" in result_class.model_fields:
        yield result_class.model_fields["kind"].default
    for subclass in result_class.__subclasses__():
        yield from kinds_of(subclass)


def test_every_kind_of_result_has_a_table_and_json_and_every_format_an_extension():
    kinds = set(kinds_of(Result))
    assert kinds == {kind for kind, _ in RENDERERS}
    assert [kind for kind in kinds if not {"table", "json"} <= set(formats_for(kind))] == []
    assert {format for _, format in RENDERERS} == set(EXTENSIONS)


@pytest.mark.parametrize("kind", sorted({kind for kind, _ in RENDERERS if cli.commands.get(kind)} - {"cache"}))
def test_a_command_offers_the_formats_of_its_result(kind):
    [flag] = [param for param in cli.commands[kind].params if param.name == "format"]
    assert set(flag.type.choices) == set(formats_for(kind))


@pytest.mark.parametrize(("command", "endings"), [("log", ".json, .html"), ("coverage", ".json, .md, .html")])
def test_a_file_in_a_format_that_the_result_lacks_is_refused_before_anything_runs(project, upstream, command, endings):
    project.task("kind", "good")
    done = project.cli(command, "-o", "out.xml")
    assert (done.code, upstream.requests) == (2, [])
    assert f"`{command}` cannot write out.xml. End it in .txt, {endings}." in done.err
