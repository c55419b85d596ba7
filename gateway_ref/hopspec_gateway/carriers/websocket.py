"""A Responses upstream that is reached over a WebSocket.

An upstream socket belongs to one client socket, or to one HTTP request, and is kept only after a turn that
ended well. So no turn can be handed another's late events.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace

import aiohttp
from multidict import MultiMapping

from hopspec_gateway.body import Body
from hopspec_gateway.carriers.base import Attempt, Carrier
from hopspec_gateway.errors import UpstreamFailure
from hopspec_gateway.http_reply import failure
from hopspec_gateway.protocols.base import count, error_of
from hopspec_gateway.reply import MAX_PREAMBLE_BYTES, Reply, cut_short, not_a_reply, parse_object
from hopspec_gateway.upstream import Declined
from hopspec_wire import events, items
from hopspec_wire.jsontext import Json

BETA = "responses_websockets=2026-02-06"
_BEFORE_THE_TURN = frozenset({"codex.rate_limits", "response.metadata", "codex.response.metadata"})
_STALE_CODES = ("previous_response_not_found", "websocket_connection_limit_reached")


class Link:
    """One upstream socket."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self.socket = socket
        self.last_id: str | None = None  # The response that it can continue.
        self._idling: asyncio.Task[None] | None = None

    def idle(self) -> None:
        """Between turns the socket is still read, so that pings are answered and a close is noticed."""
        self._idling = asyncio.create_task(self._discard())

    async def wake(self) -> None:
        if self._idling:
            self._idling.cancel()
            await asyncio.wait([self._idling])

    async def receive(self, patience: float) -> tuple[Json, bytes]:
        """The next event, and the SSE frame that says the same."""
        try:
            async with asyncio.timeout(patience):
                message = await self.socket.receive()
        except (aiohttp.ClientError, OSError) as error:
            raise failure(error) from error
        if message.type is aiohttp.WSMsgType.CLOSE and message.data == aiohttp.WSCloseCode.MESSAGE_TOO_BIG:
            raise UpstreamFailure("upstream_message_too_big", "The upstream found the request too large.")
        if message.type is not aiohttp.WSMsgType.TEXT:
            raise cut_short()
        text = message.data.encode()
        event = parse_object(text) or {}
        kind = event.get("type")
        name = b"event: %b\n" % kind.encode() if isinstance(kind, str) and kind.isprintable() else b""
        return event, name + b"".join(b"data: %b\n" % line for line in text.splitlines()) + b"\n"

    async def close(self) -> None:
        await self.wake()
        with suppress(TimeoutError):  # An upstream that does not answer the close is cut off.
            async with asyncio.timeout(0.1):
                await self.socket.close()

    async def _discard(self) -> None:
        async for _ in self.socket:
            pass


@dataclass(slots=True)
class SocketTurn:
    """What a WebSocket upstream needs of a turn that came over a WebSocket."""

    frame: Body  # As the client sent it. The Call's own body is the same turn with its history restored.
    handshake: MultiMapping[str]
    # The client socket's idle links by channel. None marks a channel that takes no WebSocket.
    links: dict[str, Link | None] = field(default_factory=dict)

    @property
    def warm_up(self) -> bool:
        return self.frame.get("generate") is False


class WebSocket(Carrier):
    async def send(self, attempt: Attempt) -> Reply:
        turn, name = attempt.call.socket, attempt.channel.name
        if turn and name in turn.links:
            if (link := turn.links[name]) is None:
                return await _over_http(attempt)
            del turn.links[name]
            if reply := await _on_old_link(attempt, turn, link):
                return reply
        try:
            return await _start(attempt, await _connect(attempt), _whole_frame(attempt))
        except Declined as declined:
            if declined.reply.status in (401, 403, 429) or declined.reply.status >= 500:
                return declined.reply
            if turn:
                turn.links[name] = None
        except UpstreamFailure as failed:
            if failed.code != "upstream_message_too_big":
                raise
        attempt.record["resent"] = "over_http"
        return await _over_http(attempt)


def warm_up(attempt: Attempt) -> Reply:
    """An HTTP upstream would refuse `generate: false`, or generate. The client needs only an id."""
    attempt.record["local"] = True
    response = items.response(
        items.new_id("resp"), attempt.call.model, status="completed", usage=items.usage(0, 0)
    )
    return Reply.of_json(response)


async def _over_http(attempt: Attempt) -> Reply:
    if attempt.call.socket and attempt.call.socket.warm_up:
        return warm_up(attempt)
    return await attempt.post("responses", attempt.body)


async def _connect(attempt: Attempt) -> Link:
    if turn := attempt.call.socket:
        attempt = replace(attempt, call=replace(attempt.call, headers=turn.handshake))
    sent, _ = attempt.prepare(attempt.body)
    sent.popall("Content-Type", None)
    sent.setdefault("openai-beta", BETA)
    upstream = attempt.target.route.upstream
    return Link(await upstream.connect(attempt.url("responses"), sent))


async def _on_old_link(attempt: Attempt, turn: SocketTurn, link: Link) -> Reply | None:
    """None if the link turns out to be dead, or to have forgotten the conversation."""
    continues = link.last_id and turn.frame.text("previous_response_id") == link.last_id
    try:
        reply = await _start(
            attempt, link, turn.frame if continues and not attempt.foreign_turn else _whole_frame(attempt)
        )
    except UpstreamFailure as failed:
        if failed.code == "upstream_timeout":
            raise
    else:
        if reply.status == 200:
            return reply
        body = await reply.whole()
        if error_of(parse_object(body)).get("code") not in _STALE_CODES:
            return Reply.of_bytes(body, reply.status, reply.headers)
    attempt.record["resent"] = "stale_connection"
    return None


def _whole_frame(attempt: Attempt) -> Body:
    turn = attempt.call.socket
    if turn and attempt.body is attempt.call.body and not turn.frame.get("previous_response_id"):
        return turn.frame
    envelope = {"type": b'"response.create"', "generate": b"false" if turn and turn.warm_up else None}
    return Body(attempt.body.edited(envelope))


async def _start(attempt: Attempt, link: Link, frame: Body) -> Reply:
    """Send a turn and read its first event, so that a refusal can still become a status."""
    reply = _Turn(attempt, link)
    attempt.replies.append(reply)
    await link.wake()
    patience = attempt.channel.timeouts.first_byte
    try:
        async with asyncio.timeout(patience):
            with suppress(ConnectionError):  # The close that is read next says why.
                await link.socket.send_frame(b"".join(attempt.prepare(frame)[1]), aiohttp.WSMsgType.TEXT)
    except OSError as error:
        raise failure(error) from error
    while (event := await reply.pull(patience)).get("type") in _BEFORE_THE_TURN:
        if reply.held > MAX_PREAMBLE_BYTES:
            raise not_a_reply()
    status = count(event, "status") or count(event, "status_code") or 0
    if event.get("type") != "error" or not 400 <= status < 600:
        return reply
    given = event["headers"].items() if isinstance(event.get("headers"), dict) else ()
    headers = {
        name: str(value)
        for name, value in given
        if name.replace("-", "_").isidentifier() and str(value).isprintable()
    }
    return Reply.of_json({"error": error_of(event)}, status, headers)


class _Turn(Reply):
    def __init__(self, attempt: Attempt, link: Link) -> None:
        super().__init__(200, {"Content-Type": "text/event-stream"})
        self._attempt = attempt
        self._link: Link | None = link
        self._frames = b""
        self._ending: Json | None = None

    @property
    def exhausted(self) -> bool:
        return self._ending is not None and not self._frames

    @property
    def held(self) -> int:
        return len(self._frames)

    async def pull(self, patience: float) -> Json:
        if self._link is None:
            raise cut_short()
        event, frame = await self._link.receive(patience)
        self._frames += frame
        event["type"] = str(event.get("type"))
        if event["type"] in events.TERMINAL or event["type"] == "error":
            self._ending = event
        return event

    async def read(self) -> bytes:
        if not self._frames and self._ending is None:
            await self.pull(self._attempt.channel.timeouts.idle)
        frames, self._frames = self._frames, b""
        return frames

    async def close(self) -> None:
        link, self._link = self._link, None
        if link is None:
            return
        ending, turn = self._ending or {}, self._attempt.call.socket
        response = ending.get("response")
        if turn and isinstance(response, dict) and ending["type"] != "response.failed":
            link.last_id = response.get("id")
            link.idle()
            turn.links[self._attempt.channel.name] = link
        else:
            await link.close()
