"""A gateway in this process, with mock upstreams `a` and `b` behind the model `alias`, and a client."""

import asyncio
import json
from contextlib import asynccontextmanager
from typing import NamedTuple

import aiohttp

from hopspec_gateway import ledger
from hopspec_gateway.config import Config
from hopspec_gateway.server import Server
from hopspec_mock import MockServer
from hopspec_wire import sse, tomlfile

KEY, OTHER_KEY = "client-key-one", "client-key-two"


class Got(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.json["error"]

    @property
    def events(self):
        return sse.events(self.body)

    @property
    def types(self):
        return [event["type"] for event in self.events]

    @property
    def response(self):
        return self.events[-1]["response"]


class Rig:
    def __init__(self, mock, client, state):
        self.mock, self.client, self.state = mock, client, state
        self.a = mock.upstream("a", key="upstream-key-a")
        self.b = mock.upstream("b", key="upstream-key-b")
        self.server = None

    async def start(
        self, *, a=None, b=None, both=None, key=None, group=None, members="ab", member=None, **top
    ):
        """Start, or start again on the same state. Each argument overlays a part of the configuration."""
        await self.stop()
        channels = [
            {"name": one.name, "base_url": one.base_url, "key": one.key, "native_passthrough": True}
            | (both or {})
            | (own or {})
            for one, own in ((self.a, a), (self.b, b))
        ]
        listed = [{"channel": name, "model": f"real-{name}", **(member or {})} for name in members]
        config = {
            "listen": "127.0.0.1:0",
            "state_dir": str(self.state),
            "log_requests": False,
            "drain_seconds": 0,
            "keys": [{"name": "one", "key": KEY, **(key or {})}, {"name": "two", "key": OTHER_KEY}],
            "channels": channels,
            "groups": [
                {"model": "alias", "members": listed, **(group or {})},
                {"model": "reversed", "members": listed[::-1]},
                {"model": "only-b", "members": [{"channel": "b"}]},
            ],
        }
        self.server = Server(tomlfile.convert(config | top, Config))
        self.port = await self.server.start()
        self.url = f"http://127.0.0.1:{self.port}/v1"
        return self

    async def stop(self):
        if server := self.server:
            self.server = None
            await server.stop()

    def open(self, path="responses", *, key=KEY, headers=None, raw=None, **fields):
        body = json.dumps({"model": "alias", "input": "hello", **fields}).encode() if raw is None else raw
        sent = {"Authorization": f"Bearer {key}", "Content-Type": "application/json", **(headers or {})}
        return self.client.post(f"{self.url}/{path}", data=body, headers=sent, allow_redirects=False)

    async def post(self, path="responses", **options):
        async with self.open(path, **options) as reply:
            return Got(reply.status, reply.headers, await reply.read())

    async def stream(self, path="responses", **options):
        return await self.post(path, stream=True, **options)

    async def get(self, path, headers=None):
        sent = {"Authorization": f"Bearer {KEY}"} if headers is None else headers
        async with self.client.get(f"{self.url}/{path}", headers=sent) as reply:
            return Got(reply.status, reply.headers, await reply.read())

    def socket(self, key=KEY, headers=None):
        sent = {"Authorization": f"Bearer {key}", **(headers or {})}
        return self.client.ws_connect(f"{self.url}/responses", headers=sent, max_msg_size=0)

    @property
    def rows(self):
        return list(ledger.rows(self.server.gateway.store.database))

    @property
    def calls(self):
        return len(self.a.requests), len(self.b.requests)

    def breaker(self, name="a"):
        return self.server.gateway.routes[name].breaker

    async def idle(self):
        """Wait until the gateway has finished with every request."""
        if self.server.requests:
            await asyncio.wait(self.server.requests)


@asynccontextmanager
async def rigged(state):
    async with MockServer() as mock, aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as client:
        rig = Rig(mock, client, state)
        try:
            yield rig
        finally:
            await rig.stop()


async def read_until(reply, mark):
    seen = b""
    while mark not in seen:
        chunk = await reply.content.readany()
        assert chunk, f"the stream ended before {mark}: {seen}"
        seen += chunk
    return seen


def failing(code, message="It failed."):
    """The events of a response that fails before any output."""
    response = {"id": "resp_failing", "status": "in_progress", "output": []}
    failed = response | {"status": "failed", "error": {"code": code, "message": message}}
    return [
        {"type": "response.created", "sequence_number": 0, "response": response},
        {"type": "response.failed", "sequence_number": 1, "response": failed},
    ]
