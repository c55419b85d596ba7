"""A correct gateway with WebSocket on both sides, in small steps. It shares no code with the reference one."""

import asyncio
import json
import uuid
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import WSMsgType, web

from tests.zoo.base import TERMINAL, Gateway, Refusal, Turn, event_of, frame_of

NOT_FOUND = "previous_response_not_found"
STALE = (NOT_FOUND, "websocket_connection_limit_reached")
TURN_STATE = "x-codex-turn-state"
IN_METADATA = {
    TURN_STATE: TURN_STATE,
    "ws_request_header_x_openai_internal_codex_responses_lite": "x-openai-internal-codex-responses-lite",
}


class Refused(Exception):
    """An upstream's error, before any event."""

    def __init__(self, status, error, headers=()):
        self.status, self.error = status, error
        self.headers = {name: value for name, value in dict(headers).items() if name.lower() == "retry-after"}

    @classmethod
    def of(cls, status, message, code=None):
        return cls(status, {"type": "gateway_error", "message": message, "code": code})


class Lost(Exception):
    """An upstream's connection ended before its turn did."""

    def __init__(self, code=None):
        self.code = code


@dataclass(eq=False)
class Client:
    socket: web.WebSocketResponse
    request: web.Request
    key: str
    histories: dict = field(default_factory=dict)  # The items that each response id stands for.
    turns: list = field(default_factory=list)


@dataclass
class SocketTurn(Turn):
    client: Client = None  # None for a client on HTTP.
    earlier: list = None  # The items before the new ones, if the gateway holds them.
    headers: dict = field(default_factory=dict)  # Of an HTTP upstream's reply.

    @property
    def warm_up(self):
        return self.body.get("generate") is False

    @property
    def previous(self):
        return self.body.get("previous_response_id")

    @property
    def new(self):
        given = self.body.get("input", [])
        return [{"role": "user", "content": given}] if isinstance(given, str) else given


class Link:
    """A socket to an upstream. It is always read, so that pings are answered."""

    def __init__(self, socket):
        self.socket, self.latest, self.queue = socket, None, asyncio.Queue()
        self.reader = asyncio.create_task(self.read())

    async def read(self):
        async for message in self.socket:
            if message.type is WSMsgType.TEXT:
                self.queue.put_nowait(json.loads(message.data))
        self.queue.put_nowait(None)

    async def send(self, frame):
        with suppress(ConnectionError):  # The next read tells of it.
            await self.socket.send_json(frame)

    async def next(self):
        if (event := await self.queue.get()) is None:
            raise Lost(self.socket.close_code)
        return event

    def drop(self):
        self.reader.cancel()
        self.socket._response.close()


class SocketGateway(Gateway):
    """Chains the id while an upstream's socket holds the response, and otherwise expands the history."""

    features = (*Gateway.features, "websocket", "affinity", "timeouts", "ledger")
    max_message = 2**27
    link_class = Link

    def __init__(self, plan):
        super().__init__(plan)
        self.idle, self.owners, self.links = {}, {}, []

    @asynccontextmanager
    async def new_session(self):
        async with super().new_session() as session:
            yield session
            for link in self.links:
                link.drop()

    # A client on a socket.

    async def handle(self, request):
        if request.path != "/v1/responses" or "upgrade" not in request.headers:
            return await super().handle(request)
        try:
            key = self.identify(request)
        except Refusal as refusal:
            return web.json_response({"error": {"message": refusal.message}}, status=refusal.status)
        client = Client(web.WebSocketResponse(max_msg_size=self.max_message), request, key)
        await client.socket.prepare(request)
        waiting = asyncio.Queue()
        worker = asyncio.create_task(self.take_turns(client, waiting))
        try:
            async for message in client.socket:
                waiting.put_nowait(message.data)
        finally:
            self.left(worker)
        return client.socket

    def identify(self, request):
        return self.authenticate(request)

    def left(self, worker):
        worker.cancel()

    async def take_turns(self, client, waiting):
        with suppress(ConnectionError):
            while isinstance(text := await waiting.get(), str):
                try:
                    await self.take_turn(self.admit_turn(client, text))
                except Refusal as refusal:
                    await self.refuse(client, Refused.of(refusal.status, refusal.message, refusal.code))
                except Refused as refused:
                    await self.refuse(client, refused)

    def admit_turn(self, client, text):
        body = self.parse(text)
        route = self.route_of(client, body.get("model"))
        turn = SocketTurn(client.request, "/responses", b"", body, route, client.key, client=client)
        turn.earlier = self.recall(turn) if turn.previous else []
        client.turns.append(turn)
        return turn

    def route_of(self, client, model):
        if model not in self.routes:
            raise Refusal(404, "No such model.", "model_not_found")
        return self.routes[model]

    def recall(self, turn):
        if turn.previous in turn.client.histories:
            return turn.client.histories[turn.previous]
        if turn.body.get("store") is False or self.owners.get(turn.previous, turn.key) != turn.key:
            raise Refusal(400, "Previous response not found.", NOT_FOUND)
        return None

    async def take_turn(self, turn):
        beating = asyncio.create_task(self.keep_alive(turn))
        try:
            async with aclosing(self.answer(turn)) as events:
                async for event in events:
                    if event["type"] in TERMINAL:
                        beating.cancel()
                        self.remember(turn, event["response"])
                    await self.deliver(turn, event)
        finally:
            beating.cancel()

    async def keep_alive(self, turn):
        while True:
            await asyncio.sleep(turn.route.get("timeouts", {}).get("keepalive", 15))
            await self.beat(turn.client.socket)

    async def beat(self, socket):
        await socket.send_json({"type": "keepalive"})

    async def deliver(self, turn, event):
        await turn.client.socket.send_json(event)

    async def refuse(self, client, refused):
        event = {
            "type": "error",
            "status": refused.status,
            "error": refused.error,
            "headers": refused.headers,
        }
        await client.socket.send_json(event)

    def remember(self, turn, response):
        self.owners[response["id"]] = turn.key
        if turn.earlier is not None:
            turn.client.histories[response["id"]] = turn.earlier + turn.new + response["output"]
        self.meter(turn, response)

    def meter(self, turn, response):
        self.records.append({"model": turn.route["model"], **(response.get("usage") or {})})

    # A client on HTTP, whose upstream is on a socket.

    async def forward(self, turn):
        if turn.path != "/responses" or not turn.route["upstreams"][0].get("websocket"):
            return await super().forward(turn)
        turn = SocketTurn(turn.request, turn.path, turn.raw, turn.body, turn.route, turn.key, earlier=[])
        try:
            async with aclosing(self.answer(turn)) as events:
                if turn.body.get("stream"):
                    return await self.stream(turn, events)
                return web.json_response([event async for event in events][-1]["response"])
        except Refused as refused:
            return await self.refuse_http(turn, refused)

    async def stream(self, turn, events):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        async for event in events:
            if not response.prepared:
                response.headers.update(turn.headers)
                await response.prepare(turn.request)
            await response.write(frame_of(event))
        return response

    async def refuse_http(self, turn, refused):
        return web.json_response({"error": refused.error}, status=refused.status, headers=refused.headers)

    # The way up.

    async def answer(self, turn):
        """The turn's events, from the first upstream that serves it. Raises `Refused` if none does."""
        refused = Refused.of(502, "No upstream answered.")
        for upstream in self.candidates(turn):
            turn.upstream = upstream
            try:
                async with aclosing(self.ask(turn)) as events:
                    async for event in events:
                        turn.events.append(event)
                        yield event
                return
            except Refused as error:
                refused = error
                if not self.fails_over(turn, refused):
                    break
            except (Lost, aiohttp.ClientError):
                if turn.events:
                    for event in await self.cut_short(turn):
                        yield event
                    return
        raise refused

    async def cut_short(self, turn):
        return [self.failure(turn)]

    async def ask(self, turn):
        if self.uses_socket(turn):
            try:
                async with aclosing(self.over_socket(turn)) as events:
                    async for event in events:
                        yield event
                return
            except (Lost, aiohttp.WSServerHandshakeError) as error:
                if turn.events or not self.falls_back(error):
                    raise
        async with aclosing(self.warm_up(turn) if turn.warm_up else self.over_http(turn)) as events:
            async for event in events:
                yield event

    def uses_socket(self, turn):
        return turn.upstream.get("websocket")

    def falls_back(self, error):
        return not isinstance(error, Lost) or error.code == 1009

    def whole(self, turn):
        """The request with its history, for an upstream that does not hold it."""
        body = turn.body | {"model": turn.upstream["model"]}
        if turn.previous and turn.earlier is not None and turn.client:
            del body["previous_response_id"]
            body["input"] = turn.earlier + turn.new
        return body

    def upstream_headers(self, turn):
        headers = self.request_headers(turn)
        for name in [name for name in headers if name.lower().startswith("sec-websocket")]:
            del headers[name]
        return headers

    async def warm_up(self, turn):
        response = {"id": f"resp_{uuid.uuid4().hex}", "object": "response", "output": []}
        yield {"type": "response.created", "response": response | {"status": "in_progress"}}
        yield {"type": "response.completed", "response": response | {"status": "completed"}}

    def http_body(self, turn):
        return {key: value for key, value in self.whole(turn).items() if key != "type"} | {"stream": True}

    def moved_headers(self, turn):
        metadata = turn.body.get("client_metadata", {})
        return {name: metadata[key] for key, name in IN_METADATA.items() if key in metadata}

    async def over_http(self, turn):
        headers = self.upstream_headers(turn)
        headers.update(self.moved_headers(turn))
        async with self.session.post(self.url(turn), headers=headers, json=self.http_body(turn)) as reply:
            if reply.status != 200:
                raise Refused(reply.status, (await reply.json())["error"], reply.headers)
            turn.headers = self.reply_headers(turn, reply)
            if TURN_STATE in reply.headers and turn.client:
                yield {"type": "response.metadata", "headers": {TURN_STATE: reply.headers[TURN_STATE]}}
            async with aclosing(self.frames(turn, reply)) as frames:
                async for frame in frames:
                    if event := event_of(frame):
                        yield event
                        if event["type"] in TERMINAL:
                            return
        raise Lost

    # Sockets to upstreams.

    def pool_key(self, turn):
        return turn.client or turn.request.headers.get("session-id"), turn.upstream["url"]

    async def connect(self, turn):
        socket = await self.session.ws_connect(
            self.url(turn), headers=self.upstream_headers(turn), **self.socket_options()
        )
        self.links.append(self.link_class(socket))
        return self.links[-1]

    def socket_options(self):
        return {"max_msg_size": self.max_message}

    def message(self, turn, link):
        if turn.previous and turn.previous == link.latest:
            return turn.body | {"model": turn.upstream["model"]}
        return self.whole(turn) | {"type": "response.create"}

    async def begin(self, turn, link):
        await link.send(self.message(turn, link))
        event = await link.next()
        if event["type"] == "error":
            raise Refused(event["status"], event["error"], event.get("headers", ()))
        return event

    def starts_over(self, error):
        return isinstance(error, Lost) or error.error.get("code") in STALE

    async def over_socket(self, turn):
        link, event = self.idle.pop(self.pool_key(turn), None), {}
        try:
            if link:
                try:
                    event = await self.begin(turn, link)
                except (Lost, Refused) as error:
                    if not self.starts_over(error):
                        raise
                    link.drop()
            if not event:
                link = await self.connect(turn)
                event = await self.begin(turn, link)
            while event["type"] not in (*TERMINAL, "error"):
                yield event
                event = await link.next()
        finally:
            if link:
                self.release(turn, link, event)
        yield event

    def release(self, turn, link, last):
        """Only a socket whose turn has ended can have no more events of it."""
        if last.get("type") in TERMINAL:
            link.latest = last["response"]["id"]
            self.idle[self.pool_key(turn)] = link
        else:
            link.drop()
