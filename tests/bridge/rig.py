"""A gateway with a bridged channel, and a client that talks to it."""

import contextlib
from dataclasses import dataclass

import aiohttp

from hopspec_gateway.config import load
from hopspec_gateway.server import Server
from hopspec_mock import Reply
from hopspec_mock.textmodel import as_text
from hopspec_wire import events, sse
from hopspec_wire.items import function_call, input_message, tool_output
from hopspec_wire.jsontext import loads

WEATHER = {
    "type": "function",
    "name": "weather",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}
NOTE = {
    "type": "custom",
    "name": "note",
    "format": {"type": "grammar", "syntax": "regex", "definition": "[a-z ]+"},
}
QUESTION = input_message("How is the weather?")
OSLO = function_call("weather", {"city": "Oslo"})


def says(*output, flaw=None, **options):
    return as_text(Reply(*output, **options), flaw)


def configuration(port, *base_urls, protocol="responses", more=""):
    """Keys `one` and `two`. The model `alias` has a channel for each URL."""
    text = f'listen = "127.0.0.1:{port}"\nlog_requests = false\ndrain_seconds = 0\n{more}\n'
    for name in ("one", "two"):
        text += f'[[keys]]\nname = "{name}"\nkey = "key-{name}"\n'
    for number, url in enumerate(base_urls):
        text += f'[[channels]]\nname = "c{number}"\nprotocol = "{protocol}"\nbase_url = "{url}"\n'
        text += 'key = "upstream-key"\ntool_bridge = true\nbreaker = { failures = 1000 }\n'
    members = ", ".join(f'{{ channel = "c{number}", model = "real" }}' for number in range(len(base_urls)))
    for model in ("alias", "gpt-5.5", "gpt-6.1-sol"):
        text += f'[[groups]]\nmodel = "{model}"\nmembers = [{members}]\n'
    return text


@dataclass
class Answer:
    status: int
    body: bytes

    @property
    def json(self):
        return events.fold(sse.events(self.body)) or loads(self.body)

    @property
    def output(self):
        assert self.status == 200, self.body
        return self.json["output"]

    @property
    def refusal(self):
        return self.status, (self.json.get("error") or {}).get("code")


class Client:
    def __init__(self, port):
        self.base_url = f"http://127.0.0.1:{port}/v1"

    async def ask(self, *input, key="one", thread="t1", headers=(), **fields):
        request = {"model": "alias", "input": input or [QUESTION], "tools": [WEATHER, NOTE], "stream": True}
        sent = {"authorization": f"Bearer key-{key}", "thread-id": thread, **dict(headers)}
        async with aiohttp.request(
            "POST", f"{self.base_url}/responses", json=request | fields, headers=sent
        ) as reply:
            return Answer(reply.status, await reply.read())

    async def with_result(self, upstream):
        """A history that ends in the new result of a call which the bridge has issued."""
        upstream.script(says(OSLO))
        [call] = (await self.ask()).output
        return [QUESTION, call, tool_output(call, "snow")]


@contextlib.asynccontextmanager
async def serving(path, text):
    path.write_text(text)
    server = Server(load(path))
    port = await server.start()
    try:
        yield Client(port)
    finally:
        await server.stop()
