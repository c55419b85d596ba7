"""Every correct way to serve WebSocket passes, with no warning."""

import asyncio
import json

import pytest

from hopspec.checking import choose
from hopspec.reports import terminal_text
from tests.zoo.base import Refusal
from tests.zoo.keeper import judge
from tests.zoo.websocket_base import NOT_FOUND, Lost, Refused, SocketGateway


class OnlyHttpUpstream(SocketGateway):
    """Always expands the history, and leaves out the ids and statuses of its items."""

    def uses_socket(self, turn):
        return False

    def whole(self, turn):
        body = super().whole(turn)
        if turn.earlier:
            bare = [{k: v for k, v in item.items() if k not in ("id", "status")} for item in turn.earlier]
            body["input"] = bare + turn.new
        return body


class HasTheClientStartOver(SocketGateway):
    """Prefers a socket to any upstream, and keeps no history: what is stale is the client's to send again."""

    def uses_socket(self, turn):
        return turn.client is not None

    def recall(self, turn):
        if self.owners.get(turn.previous) != turn.key:
            raise Refusal(400, "Previous response not found.", NOT_FOUND)
        return

    def starts_over(self, error):
        return False

    async def refuse(self, client, refused):
        if refused.status == 502:
            await client.socket.close(code=1011)
        else:
            await super().refuse(client, refused)


class Forgets(SocketGateway):
    """Continues nothing at all."""

    def recall(self, turn):
        raise Refusal(400, "Previous response not found.", NOT_FOUND)


class RenamesAndEndsWithErrors(SocketGateway):
    """Shows ids of its own, speaks first, warms up by itself, and tells of a cut with an `error` event."""

    profile = "semantic"

    def admit_turn(self, client, text):
        return super().admit_turn(client, text.replace('"resp_zoo', '"resp_').replace('"call_zoo', '"call_'))

    async def deliver(self, turn, event):
        if event["type"] == "response.created":
            await turn.client.socket.send_json({"type": "codex.rate_limits", "plan_type": "pro"})
        text = json.dumps(event).replace('"resp_', '"resp_zoo').replace('": "call_', '": "call_zoo')
        await turn.client.socket.send_str(text)

    def uses_socket(self, turn):
        return super().uses_socket(turn) and not turn.warm_up

    async def cut_short(self, turn):
        if turn.client:
            raise Refused.of(502, "The upstream's stream ended early.")
        return await super().cut_short(turn)


class DrainsAndSaysTooLarge(SocketGateway):
    """Shares sockets between clients, reads an abandoned one to its end, and answers 1009 with 413."""

    def pool_key(self, turn):
        return turn.key, turn.upstream["url"]

    def falls_back(self, error):
        if isinstance(error, Lost) and error.code == 1009:
            raise Refused.of(413, "The request is too large.")
        return super().falls_back(error)

    def release(self, turn, link, last):
        if last.get("type", "").endswith(".delta"):
            link.draining = asyncio.create_task(self.drain(turn, link))
        else:
            super().release(turn, link, last)

    async def drain(self, turn, link):
        while (event := await link.queue.get()) and "usage" not in json.dumps(event.get("response")):
            pass
        super().release(turn, link, event or {})


LEGAL = [SocketGateway, OnlyHttpUpstream, HasTheClientStartOver, Forgets]
LEGAL += [RenamesAndEndsWithErrors, DrainsAndSaysTooLarge]


@pytest.mark.parametrize("gateway", LEGAL, ids=lambda gateway: gateway.__name__)
async def test_a_correct_design_passes(gateway):
    report = await judge(gateway, choose(["websocket"]))
    assert {result.outcome for result in report.results} == {"pass"}, terminal_text(report)
