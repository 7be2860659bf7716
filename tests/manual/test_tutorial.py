import socket

from tests.harness.manual import follow, read


def test_the_tutorial_catches_a_regression_and_passes_the_fix(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    assert follow(read("tutorial.md").replace("8765", str(port)), tmp_path) == [1, 0]
