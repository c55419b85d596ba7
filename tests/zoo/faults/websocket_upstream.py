"""Gateways that get an upstream's socket wrong: falling back, failing, and keeping it between turns."""

import asyncio
import json

from aiohttp import WSMsgType

from tests.zoo.keeper import fault
from tests.zoo.websocket_base import STALE, Link, Lost, Refused, SocketGateway


@fault(
    "ws-envelope-leaks-to-http",
    "websocket/envelope-removed",
    "*/upstream-declines/socket-*",
    "*/too-big/socket-*",
)
class FallsBackWithTheFrame(SocketGateway):
    def http_body(self, turn):
        return self.whole(turn) if self.uses_socket(turn) else super().http_body(turn)


@fault("ws-envelope-missing", "websocket/envelope-added", "websocket/unknown-parts/http-client")
class SendsTheBodyAsItIs(SocketGateway):
    def message(self, turn, link):
        return self.whole(turn)


@fault("ws-declined-upgrade-fatal", "websocket/falls-back-to-http", "websocket/upstream-declines")
class NeverFallsBack(SocketGateway):
    def falls_back(self, error):
        return False


fault("ws-oversize-no-fallback", "websocket/too-big-handled", "websocket/too-big")(NeverFallsBack)


@fault("ws-close-without-terminal", "errors/cut-shows", "websocket/upstream-closes/http-client")
class TakesACloseForTheEnd(SocketGateway):
    async def cut_short(self, turn):
        if turn.client:
            await turn.client.socket.close()
        return []


fault("ws-close-relayed-as-normal", "errors/cut-closed-well", "websocket/upstream-closes/*-upstream")(
    TakesACloseForTheEnd
)


@fault("ws-close-leaves-client-waiting", "errors/cut-shows", "websocket/upstream-closes/socket-upstream")
class SaysNothingOfAClose(SocketGateway):
    async def cut_short(self, turn):
        return []


@fault(
    "ws-error-status-lost", "websocket/status-restored", "*/rate-limit/http-client", "*/refusal/http-client"
)
class StreamsTheRefusal(SocketGateway):
    async def refuse_http(self, turn, refused):
        async def events():
            yield {"type": "error", "error": refused.error}

        return await self.stream(turn, events())


class Unread(Link):
    """Reads only when a turn asks for an event."""

    async def read(self):
        pass

    async def next(self):
        message = await self.socket.receive()
        if message.type is not WSMsgType.TEXT:
            raise Lost(self.socket.close_code)
        return json.loads(message.data)


@fault("ws-pool-crosstalk", "concurrency/isolated", "websocket/late-events", "websocket/late-failure")
class PoolsEverySocket(SocketGateway):
    def pool_key(self, turn):
        return turn.upstream["url"]

    def release(self, turn, link, last):
        self.idle[self.pool_key(turn)] = link


@fault("ws-idle-pool-dies", "websocket/survives-lost-socket", "websocket/idle")
class TrustsItsPool(SocketGateway):
    features = ("auth", "model-mapping", "websocket")
    link_class = Unread

    def starts_over(self, error):
        return False

    async def connect(self, turn):
        link = await super().connect(turn)
        link.socket._autoping = False
        return link


@fault(
    "ws-lost-state-unrecoverable",
    "websocket/survives-lost-socket",
    "websocket/stale",
    "*/idle/closed-socket-*",
)
class ReplaysTheStaleId(SocketGateway):
    def message(self, turn, link):
        return turn.body | {"model": turn.upstream["model"], "type": "response.create"}

    async def refuse(self, client, refused):
        is_stale = refused.error["code"] in STALE
        await super().refuse(client, Refused.of(400, "The upstream refused.") if is_stale else refused)


@fault("ws-new-socket-without-history", "websocket/history-kept", "websocket/stale", "*/idle/closed-socket-*")
class StartsOverWithTheIncrement(SocketGateway):
    def whole(self, turn):
        return super().whole(turn) | {"input": turn.new}


@fault("ws-ping-watchdog-kills-turn", "timing/waits-for-upstream", "websocket/no-pongs/briefly")
class WantsPongs(SocketGateway):
    """A pong is due within half a second of its ping, however many events come."""

    async def connect(self, turn):
        link = await super().connect(turn)
        link.watchdog = asyncio.create_task(self.watch(link))
        return link

    def socket_options(self):
        return {"autoping": False}

    class link_class(Link):
        async def read(self):
            self.pong = asyncio.Event()
            async for message in self.socket:
                if message.type is WSMsgType.PONG:
                    self.pong.set()
                else:
                    self.queue.put_nowait(json.loads(message.data))

    async def watch(self, link):
        await link.socket.ping()
        await asyncio.sleep(0.5)
        if not link.pong.is_set():
            link.queue.put_nowait(None)


fault("ws-ping-watchdog-kills-long-turn", "timing/waits-for-upstream", "websocket/no-pongs/for-long")(
    WantsPongs
)


@fault("ws-later-turn-quota-stuck", "websocket/turns-fail-over", "websocket/quota")
class StaysWithItsAccount(SocketGateway):
    def candidates(self, turn):
        is_later = getattr(turn, "client", None) and len(turn.client.turns) > 1
        return [turn.client.turns[0].upstream] if is_later else super().candidates(turn)


@fault("ws-handshake-headers-dropped", "websocket/session-named", "websocket/session")
class ShakesHandsBare(SocketGateway):
    def upstream_headers(self, turn):
        return {"authorization": f"Bearer {turn.upstream['key']}"}


@fault("ws-client-key-in-handshake", "secrets/client-key-stays", "websocket/session")
class AddsTheClientsKey(SocketGateway):
    def upstream_headers(self, turn):
        return {**super().upstream_headers(turn), "x-forwarded-authorization": turn.key}
