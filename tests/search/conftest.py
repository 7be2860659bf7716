import pytest


@pytest.fixture
def branch(project):
    """A branch with no change yet. The task `kind` passes while the prompt has "good" and the model echoes it."""
    project.write("prompt.txt", "one\n-\ngood\n-\nthree\n-\nfour\n")
    project.task("kind", "good")
    project.branch()
    return project


@pytest.fixture
def edit(branch):
    def edit(old, new, message=None, path="prompt.txt"):
        """Commits, if it is given a message."""
        text = (branch.path / path).read_text()
        assert old in text
        branch.write(path, text.replace(old, new, 1).encode())
        return message and branch.commit(message)

    return edit
