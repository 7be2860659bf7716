import pytest

from tests.ci.forges import FakeGitHub, FakeGitLab


@pytest.fixture(autouse=True)
def ci_environment(monkeypatch):
    # Without bytecode, every push would compile agenteval twice.
    for name in ("GH_TOKEN", "PRE_COMMIT_REMOTE_BRANCH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)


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


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr("agenteval.ci.comment.sleep", waited.append)
    return waited


@pytest.fixture
def github(monkeypatch, tmp_path, own_environment, waits):
    with FakeGitHub(monkeypatch, tmp_path) as server:
        yield server


@pytest.fixture
def gitlab(monkeypatch, tmp_path, own_environment, waits):
    with FakeGitLab(monkeypatch, tmp_path) as server:
        yield server
