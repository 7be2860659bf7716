"""The pytest plugin's flags.

pytest loads this module in every session, so the rest of the plugin is imported only once `--agenteval` is given.
"""

import pytest

_FLAG = "--agenteval"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("agenteval", "tasks for an LLM agent")
    group.addoption(
        _FLAG,
        nargs="?",
        const="",
        metavar="RANGE",
        help="Add a test for each task of `agenteval run`. With a range, such as main..HEAD, of `agenteval diff`.",
    )
    group.addoption(
        "--agenteval-args",
        default="",
        metavar="FLAGS",
        help='Further flags for that command, as in --agenteval-args="--tasks-from both --max-cost 2".',
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """Gives back to pytest the path in `--agenteval tests/`, which the parser takes for a range."""
    for position, word in enumerate(args[1:]):
        if args[position] == _FLAG and not word.startswith("-"):
            from agenteval.ui.pytest_plugin.arguments import is_test_path

            if is_test_path(word, early_config.invocation_params.dir):
                args[position] = f"{_FLAG}="
                early_config.known_args_namespace.file_or_dir.append(word)  # so that its conftest.py may add flags


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "agenteval: a task of an LLM agent, which --agenteval adds.")
    if config.getoption("agenteval") is not None:
        from agenteval.ui.pytest_plugin.arguments import command_line

        words = command_line(config.getoption("agenteval"), config.getoption("agenteval_args"))
        from agenteval.ui.pytest_plugin.session import TaskSession

        config.pluginmanager.register(TaskSession(config, words), "agenteval-session")
