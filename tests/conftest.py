import os

import pytest
from hypothesis import settings

from tests.harness.outside import OutsideHost
from tests.harness.project import AGENT, LLM, Project
from tests.harness.upstream import Upstream

settings.register_profile("seeded", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("seeded")
_INHERITED = ("GIT_", "OPENAI_", "ANTHROPIC_", "AZURE_", "AGENTEVAL_", "GITHUB_", "GITLAB_", "CI_", "CONDA_")
# Without bytecode, every push would compile agenteval twice.
_ALSO_DROPPED = ("GH_TOKEN", "PRE_COMMIT_REMOTE_BRANCH", "PYTHONDONTWRITEBYTECODE")


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    return (yield) + 1  # tests often wait for a process or a timeout


@pytest.fixture(autouse=True, scope="session")
def cache_home(tmp_path_factory):
    """Keeps checkouts out of the real home, also those of fixtures that several tests share."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("cache")))
        yield folder


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, cache_home):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_home / os.urandom(4).hex()))
    for name in list(os.environ):
        if name.startswith(_INHERITED) or name in ("VIRTUAL_ENV", "PYTHONPATH", "NO_COLOR", *_ALSO_DROPPED):
            monkeypatch.delenv(name)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_TEMPLATE_DIR", "")


@pytest.fixture
def upstream(monkeypatch, own_environment):
    """By default it echoes the prompt and the message."""
    server = Upstream()
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
    yield server
    server.close()


@pytest.fixture
def outside():
    host = OutsideHost()
    yield host
    host.close()


@pytest.fixture
def empty(tmp_path, upstream):
    return Project(tmp_path / "repo")


@pytest.fixture
def project(empty):
    """One commit, with an agent whose prompt says "good", and no task yet."""
    empty.write("llm.py", LLM)
    empty.write("agent.py", AGENT)
    empty.write("prompt.txt", "good")
    empty.configure()
    empty.commit("Start")
    return empty


@pytest.fixture
def published(project, tmp_path):
    """A project with one task that needs the prompt "good", whose main is on a bare remote."""
    project.configure(gate={"method": "delta"})
    project.task("kind", "good")
    project.commit()
    project.git("init", "-q", "--bare", "-b", "main", str(tmp_path / "remote.git"))
    project.git("remote", "add", "origin", str(tmp_path / "remote.git"))
    project.git("push", "-q", "origin", "main")
    return project
