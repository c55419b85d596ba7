import pytest
import pytest_asyncio

from hopspec_mock import MockServer
from tests.bridge.rig import configuration, serving


@pytest.fixture(scope="session")
def mock():
    with MockServer() as server:
        yield server


@pytest.fixture
def upstream(mock):
    text_only = mock.upstream("text")
    text_only.reset()
    yield text_only
    assert not text_only.errors


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client(mock, tmp_path_factory):
    """Shared by a module, since each gateway starts workers."""
    path = tmp_path_factory.mktemp("bridge") / "gateway.toml"
    async with serving(path, configuration(0, mock.upstream("text").base_url)) as started:
        yield started


@pytest.fixture
def gateway(tmp_path):
    """For a test that needs its own configuration."""
    return lambda *urls, **options: serving(tmp_path / "gateway.toml", configuration(0, *urls, **options))
