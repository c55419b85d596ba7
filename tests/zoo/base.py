"""A correct gateway that shares no code with the reference one. Each faulty gateway overrides a step of it."""

import json
import re
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

CONNECTION = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}
CONNECTION |= {"proxy-authenticate", "proxy-authorization", "proxy-connection"}
ENTITY = {"content-length", "content-encoding"}
CREDENTIALS = {"authorization", "x-api-key", "api-key", "cookie", "set-cookie"}
TERMINAL = {"response.completed", "response.incomplete", "response.failed"}
FRAME_END = re.compile(rb"(?:\r\n|\r(?!\n)|\n)(?:\r\n|\n)|\r\r")


class Refusal(Exception):
    def __init__(self, status, message, code=None, headers=None):
        self.status, self.message, self.code, self.headers = status, message, code, headers


@dataclass
class Turn:
    """One client request on its way through."""

    request: web.Request
    path: str  # After /v1.
    raw: bytes
    body: dict
    route: dict
    key: str
    upstream: dict = None
    response: web.StreamResponse = None  # Set once the client has a status.
    events: list = field(default_factory=list)  # Those relayed so far.


def event_of(frame):
    data = b"\n".join(line[5:] for line in frame.splitlines() if line.startswith(b"data:"))
    try:
        event = json.loads(data)
    except ValueError:
        return {}
    return event if isinstance(event, dict) else {}


def frame_of(event):
    return f"event: {event.get('type')}\ndata: {json.dumps(event)}\n\n".encode()


def with_model(raw, model):
    """Replaces each top-level `model` value, and no other byte."""
    text, decode, gap = raw.decode(), json.JSONDecoder().raw_decode, re.compile(r"[\s,:]*")
    at, name = text.index("{") + 1, json.dumps(model)
    while text[(at := gap.match(text, at).end())] != "}":
        key, at = decode(text, at)
        start = gap.match(text, at).end()
        _, at = decode(text, start)
        if key == "model":
            text, at = text[:start] + name + text[at:], start + len(name)
    return text.encode()


def end_to_end(headers, dropped):
    named = {name.strip().lower() for name in ",".join(headers.getall("connection", ())).split(",")}
    return CIMultiDict((k, v) for k, v in headers.items() if k.lower() not in CONNECTION | named | dropped)


class Gateway:
    profile = "transparent"
    features = ("auth", "model-mapping", "failover", "compact", "search")
    paths = ("/responses", "/responses/compact", "/alpha/search")
    max_body = 2**27

    def __init__(self, plan):
        self.plan = plan
        self.routes = {route["model"]: route for route in plan["routes"]}
        self.records = []

    @classmethod
    @asynccontextmanager
    async def serve(cls, plan):
        gateway = cls(plan)
        app = web.Application(client_max_size=cls.max_body)
        app.router.add_route("*", "/{path:.*}", gateway.handle)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        await runner.setup()
        async with gateway.new_session() as gateway.session:
            try:
                await web.TCPSite(runner, "127.0.0.1", plan["port"]).start()
                yield lambda: gateway.records
            finally:
                await runner.cleanup()

    def new_session(self):
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )

    async def handle(self, request):
        try:
            if (request.method, request.path) == ("GET", "/v1/models"):
                return self.models(request)
            return await self.forward(await self.admit(request))
        except Refusal as refusal:
            error = {"message": refusal.message, "type": "gateway_error", "param": None, "code": refusal.code}
            return web.json_response({"error": error}, status=refusal.status, headers=refusal.headers)

    # The way in.

    async def admit(self, request):
        key, path = self.authenticate(request), request.path.removeprefix("/v1")
        if path not in self.paths or request.method != "POST":
            raise Refusal(426 if "upgrade" in request.headers else 404, "No such route.")
        raw = await self.read(request)
        body = self.parse(raw)
        if not isinstance(body.get("model"), str) or body["model"] not in self.routes:
            raise Refusal(404, "No such model.", "model_not_found")
        return Turn(request, path, raw, body, self.routes[body["model"]], key)

    def models(self, request):
        self.authenticate(request)
        if "client_version" in request.query:
            return web.json_response({"models": [{"slug": name} for name in self.routes]})
        return web.json_response({"object": "list", "data": [{"id": name} for name in self.routes]})

    def authenticate(self, request):
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or key not in self.plan["client_keys"]:
            raise Refusal(401, "Wrong key.", "invalid_api_key")
        return key

    async def read(self, request):
        return await request.read()

    def parse(self, raw):
        try:
            return dict(json.loads(raw))
        except (ValueError, TypeError, RecursionError):
            raise Refusal(400, "The body is not a JSON object.") from None

    # The way up.

    def candidates(self, turn):
        return turn.route["upstreams"]

    def url(self, turn):
        return turn.upstream["url"] + turn.request.raw_path.removeprefix("/v1")

    def request_headers(self, turn):
        headers = end_to_end(turn.request.headers, CREDENTIALS | ENTITY | {"host", "expect"})
        headers["authorization"] = f"Bearer {turn.upstream['key']}"
        return headers

    def request_body(self, turn):
        return with_model(turn.raw, turn.upstream["model"])

    def send(self, turn):
        return self.post(turn)

    def post(self, turn, **options):
        body = aiohttp.BytesPayload(self.request_body(turn)) if len(turn.raw) < 2**19 else self._stream(turn)
        usual = {"headers": self.request_headers(turn), "data": body, "allow_redirects": False}
        return self.session.post(self.url(turn), **usual | options)

    async def _stream(self, turn):
        yield self.request_body(turn)

    def fails_over(self, turn, reply):
        return reply.status in (401, 403, 408, 429) or reply.status >= 500 or 300 <= reply.status < 400

    async def forward(self, turn):
        candidates = list(self.candidates(turn))
        for number, turn.upstream in enumerate(candidates, 1):
            try:
                async with self.send(turn) as reply:
                    if number == len(candidates) or not self.fails_over(turn, reply):
                        return await self.relay(turn, reply)
            except (aiohttp.ClientError, TimeoutError):
                if turn.response is not None:
                    return await self.broken(turn)
        raise Refusal(502, "No upstream answered.", "upstream_error")

    # The way back.

    def reply_headers(self, turn, reply):
        quoting = {name.lower() for name, value in reply.headers.items() if turn.upstream["key"] in value}
        return end_to_end(reply.headers, CREDENTIALS | ENTITY | quoting | {"openai-model", "location"})

    async def relay(self, turn, reply):
        if reply.status == 200 and reply.content_type == "text/html":
            raise aiohttp.ClientPayloadError("a web page")
        if reply.status != 200 or reply.content_type != "text/event-stream":
            body = self.reply_body(turn, reply, await reply.read())
            return web.Response(status=reply.status, headers=self.reply_headers(turn, reply), body=body)
        async with aclosing(self.frames(turn, reply)) as frames:
            async for frame in frames:
                await self.emit(turn, reply, frame)
        if turn.response is None:
            raise aiohttp.ClientPayloadError("an empty stream")
        return await self.ended(turn)

    def reply_body(self, turn, reply, body):
        return self.hide(turn, body)

    def hide(self, turn, data):
        return data.replace(turn.upstream["key"].encode(), b"[hidden]")

    async def frames(self, turn, reply):
        held = bytearray()
        async for chunk in reply.content.iter_any():
            start = max(len(held) - 3, 0)
            held += chunk
            while end := FRAME_END.search(held, start):
                frame, start = bytes(held[: end.end()]), 0
                del held[: len(frame)]
                yield frame
        if event_of(bytes(held)):
            yield bytes(held) + b"\n\n"

    def rewrite(self, turn, frame):
        """The bytes that the client gets for this frame."""
        return frame

    async def emit(self, turn, reply, frame):
        if data := self.rewrite(turn, frame):
            if turn.response is None:
                turn.response = web.StreamResponse(headers=self.reply_headers(turn, reply))
                await turn.response.prepare(turn.request)
            await turn.response.write(self.hide(turn, data))
        if event := event_of(frame):
            turn.events.append(event)

    async def broken(self, turn):
        """The upstream's connection broke after the client had a first byte."""
        return await self.ended(turn)

    async def ended(self, turn):
        if not any(event.get("type") in TERMINAL for event in turn.events):
            await turn.response.write(frame_of(self.failure(turn)))
        await turn.response.write_eof()
        return turn.response

    def failure(self, turn):
        began = next((event["response"] for event in turn.events if "response" in event), {})
        error = {"code": "server_error", "message": "The upstream's stream ended early."}
        number = max((event.get("sequence_number", -1) for event in turn.events), default=-1) + 1
        response = began | {"status": "failed", "error": error}
        return {"type": "response.failed", "sequence_number": number, "response": response}


class EditsRequests(Gateway):
    """Parses the request and builds it again, as most gateways do."""

    def edit(self, turn, body):
        return body

    def request_body(self, turn):
        body = json.loads(turn.raw) | {"model": turn.upstream["model"]}
        return json.dumps(self.edit(turn, body)).encode()


class EditsEvents(Gateway):
    """Parses each event and writes it again, so it promises only meaning."""

    profile = "semantic"

    def events(self, turn, event):
        """The events that the client gets for this one."""
        return [event]

    def rewrite(self, turn, frame):
        event = event_of(frame)
        return b"".join(map(frame_of, self.events(turn, event))) if event else frame
