import asyncio
import socket

import httpx
import openai
import pytest

from hopspec_mock import Gate, Reply
from hopspec_mock.inprocess import RespxMock
from hopspec_wire import sse
from tests.mock import raw

URL = "https://vendor.invalid/api/v1/responses"


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a request left the process"))
    with RespxMock() as mock:
        yield mock


def test_the_same_bytes_as_on_a_socket(server, http):
    reply = Reply("a é", encoding="gzip").insert(2, {"type": "odd"}).split(every=100)
    server.script(reply)
    on_socket = http.post(f"{server.base_url}/responses", json=raw.STREAM)
    with RespxMock() as mock:
        mock.script(reply)
        in_process = http.post(URL, json=raw.STREAM)
    assert (in_process.content, in_process.headers) == (on_socket.content, on_socket.headers)


def test_hosts_and_other_routes(mock, http):
    mock.upstream("one.invalid").script(Reply(json="one"))
    mock.router.get("https://site.invalid/").respond(204)
    assert http.post(URL, json=raw.PLAIN).json()["status"] == "completed"
    assert http.post("https://one.invalid/chat/completions", json={}).json() == "one"
    assert http.get("https://site.invalid/").status_code == 204
    assert http.get("https://site.invalid/other").status_code == 404
    assert [request.header("host") for request in mock.requests] == ["vendor.invalid", "site.invalid"]


async def test_the_openai_sdk(mock):
    client = openai.OpenAI(base_url=mock.base_url, api_key="key", max_retries=0)
    assert client.responses.create(model="m", input="say one").output_text == "one"
    mock.script(Reply().cut("before-headers"))
    with pytest.raises(openai.APIConnectionError):
        client.responses.create(model="m", input="hi")
    async with openai.AsyncOpenAI(base_url=mock.base_url, api_key="key").responses.stream(
        model="m", input="say two"
    ) as stream:
        assert (await stream.get_final_response()).output_text == "two"


@pytest.mark.parametrize(
    ("reply", "error", "end"),
    [
        (Reply().cut(2), httpx.ReadError, "reset"),
        (Reply().cut("in-headers", "close"), httpx.RemoteProtocolError, "close"),
        (Reply().wrong_length(1), httpx.RemoteProtocolError, "complete"),
        (Reply().stall("before-headers"), httpx.ReadTimeout, "hung-up"),
        (Reply().stall(2, 60), httpx.ReadTimeout, "hung-up"),
    ],
)
async def test_faults(mock, http, reply, error, end):
    mock.script(reply.times(2))
    with pytest.raises(error):
        http.post(URL, json=raw.STREAM, timeout=0.01)
    with pytest.raises(error):
        await httpx.AsyncClient(verify=False).post(URL, json=raw.STREAM, timeout=0.01)
    assert [request.sent.end for request in mock.requests] == [end, end]


async def test_gates_and_refusal(mock):
    gate, client = Gate(), httpx.AsyncClient(verify=False)
    mock.script(Reply("a").wait(2, gate).cut(3, "end"))
    pending = asyncio.create_task(client.post(URL, json=raw.STREAM, timeout=None))
    await gate.reached()
    assert len(sse.events(mock.requests[0].sent.body)) == 2
    gate.open()
    assert len(sse.events((await pending).content)) == 3
    mock.refuse()
    with pytest.raises(httpx.ConnectError):
        await client.post(URL)
