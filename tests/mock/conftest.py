import httpx
import openai
import pytest

from hopspec_mock import MockServer


@pytest.fixture(scope="module")
def shared_server():
    with MockServer(control=True) as server:
        yield server


@pytest.fixture
def server(shared_server):
    yield shared_server
    for upstream in [*shared_server.upstreams.values()]:
        shared_server.remove(upstream)


@pytest.fixture
def upstream(server):
    return server.upstream()


@pytest.fixture(scope="module")
def http():
    with httpx.Client(
        trust_env=False, verify=False, limits=httpx.Limits(max_keepalive_connections=0)
    ) as client:
        yield client


@pytest.fixture
def post(http, upstream):
    """Posts a request with a model and an input, unless others are given."""

    def post(path="/responses", headers=None, **fields):
        usual = {"model": "m"} if "messages" in fields else {"model": "m", "input": "hi"}
        return http.post(upstream.base_url + path, json=usual | fields, headers=headers)

    return post


@pytest.fixture(scope="module")
def shared_sdk(shared_server):
    with openai.OpenAI(base_url=f"{shared_server.origin}/v1", api_key="key", max_retries=0) as client:
        yield client


@pytest.fixture
def sdk(shared_sdk, upstream):
    return shared_sdk
