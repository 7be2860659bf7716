import pytest

from tests.real.model_server import serving


@pytest.fixture(scope="session")
def real_model(tmp_path_factory):
    """The base URL of llama.cpp's server, with SmolLM2-135M-Instruct."""
    with serving(tmp_path_factory.mktemp("real-model") / "server.log") as url:
        yield url
