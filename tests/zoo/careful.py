"""Correct gateways for the features that the base gateway does not declare, and one that has them all."""

import asyncio
import json
import re
from contextlib import aclosing

import aiohttp

from tests.zoo.base import TERMINAL, Gateway, Refusal, event_of, frame_of

TURN_STATE = "x-codex-turn-state"
OPENING = ("response.created", "response.in_progress")
ISSUED = re.compile(rb'"(?:encrypted_content": ?"([^"]+)|id": ?"(resp_[^"]+))')


class Watching(Gateway):
    """Shows `observe` each frame and each whole body that comes back."""

    def observe(self, turn, reply, data):
        pass

    def reply_body(self, turn, reply, body):
        self.observe(turn, reply, body)
        return super().reply_body(turn, reply, body)

    async def emit(self, turn, reply, frame):
        self.observe(turn, reply, frame)
        await super().emit(turn, reply, frame)


class Affine(Watching):
    """Remembers who issued each piece of state, for whom, and who last served each session."""

    features = (*Gateway.features, "affinity")

    def __init__(self, plan):
        super().__init__(plan)
        self.issuers, self.owners = {}, {}

    def session_of(self, turn):
        return turn.request.headers.get("session-id") or turn.body.get("prompt_cache_key")

    def observe(self, turn, reply, data):
        super().observe(turn, reply, data)
        if reply.status == 200:
            values = [(blob or id).decode() for blob, id in ISSUED.findall(data)]
            self.owners |= dict.fromkeys(values, turn.key)
            for value in filter(None, [*values, reply.headers.get(TURN_STATE), self.session_of(turn)]):
                self.remember(turn, value)

    def remember(self, turn, value):
        self.issuers[value] = turn.upstream["url"]

    def issuer(self, turn, value):
        return self.issuers.get(value) if isinstance(value, str) else None

    def is_foreign(self, turn, value):
        return self.issuer(turn, value) not in (None, turn.upstream["url"])

    def blobs(self, turn, kind):
        given = turn.body.get("input")
        found = [item for item in given if isinstance(item, dict)] if isinstance(given, list) else []
        return [item.get("encrypted_content") for item in found if item.get("type") == kind]

    def binding(self, turn):
        """State that cannot be left out."""
        return [turn.body.get("previous_response_id"), *self.blobs(turn, "compaction")]

    def preferring(self, turn):
        return [*self.blobs(turn, "reasoning")[-1:], self.session_of(turn)]

    def check_owner(self, turn):
        if self.owners.get(str(turn.body.get("previous_response_id")), turn.key) != turn.key:
            raise Refusal(400, "No such response.", "previous_response_not_found")

    def candidates(self, turn):
        self.check_owner(turn)
        bound = {self.issuer(turn, value) for value in self.binding(turn)} - {None}
        liked = [self.issuer(turn, value) for value in self.preferring(turn)]
        allowed = [upstream for upstream in super().candidates(turn) if bound <= {upstream["url"]}]
        return sorted(allowed, key=lambda upstream: [upstream["url"] != url for url in liked])

    def left_out(self, turn):
        return [blob for blob in self.blobs(turn, "reasoning") if self.is_foreign(turn, blob)]

    def request_body(self, turn):
        if not (foreign := self.left_out(turn)):
            return super().request_body(turn)
        kept = [item for item in turn.body["input"] if item.get("encrypted_content") not in foreign]
        return json.dumps(turn.body | {"model": turn.upstream["model"], "input": kept}).encode()

    def request_headers(self, turn):
        headers = super().request_headers(turn)
        if self.is_foreign(turn, headers.get(TURN_STATE)):
            del headers[TURN_STATE]
        return headers


class Timed(Gateway):
    """Keeps the route's time limits, and sends keep-alives once a stream has begun."""

    features = (*Gateway.features, "timeouts")

    def limit(self, turn, name):
        return turn.route.get("timeouts", {}).get(name, 20 if name == "keepalive" else None)

    def start_limit(self, turn):
        return self.limit(turn, "first_byte" if turn.body.get("stream") is True else "unary")

    def post(self, turn, **options):
        limits = aiohttp.ClientTimeout(sock_read=self.start_limit(turn))
        return super().post(turn, **{"timeout": limits} | options)

    def keep_alive(self, turn):
        return frame_of({"type": "keepalive"})

    async def frames(self, turn, reply):
        async with aclosing(super().frames(turn, reply)) as frames:
            while True:
                async with asyncio.timeout(self.limit(turn, "idle") if turn.events else None):
                    frame = await self.next_frame(turn, frames)
                if frame is None:
                    return
                yield frame

    async def next_frame(self, turn, frames):
        reading = asyncio.ensure_future(anext(frames, None))
        try:
            while not (await asyncio.wait([reading], timeout=self.limit(turn, "keepalive")))[0]:
                if turn.response is not None:
                    await turn.response.write(self.keep_alive(turn))
            return reading.result()
        finally:
            reading.cancel()
            await asyncio.wait([reading])


class Metered(Watching):
    """Books one record for each request, when it ends in whatever way."""

    features = (*Gateway.features, "ledger")

    def observe(self, turn, reply, data):
        super().observe(turn, reply, data)
        if reply.status == 200 and (response := self.final_response(turn, data)):
            turn.record |= {"outcome": response.get("status", "completed"), **self.counts(response)}

    def final_response(self, turn, data):
        if data.startswith(b"{"):
            return event_of(b"data:" + data.replace(b"\n", b" "))
        event = event_of(data)
        return event.get("response") if event.get("type") in TERMINAL else None

    def counts(self, response):
        usage = response.get("usage") or {}
        return usage | (usage.get("input_tokens_details") or {}) | (usage.get("output_tokens_details") or {})

    async def forward(self, turn):
        turn.record = {"model": turn.body["model"], "outcome": None}
        otherwise = "failed"
        try:
            return await super().forward(turn)
        except (asyncio.CancelledError, ConnectionError):
            otherwise = "cancelled"
            raise
        finally:
            self.book(turn, otherwise)

    def book(self, turn, otherwise):
        self.records.append(turn.record | {"outcome": turn.record["outcome"] or otherwise})


class Hinting(Gateway):
    """Applies the cache-hint mode of each attempt's upstream, where it has one."""

    features = (*Gateway.features, "cache-hints")

    def mode(self, turn):
        if turn.request.headers.get("x-cache-retention") == "none":
            return "none"
        mode = turn.upstream.get("model_cache_hints") or turn.upstream.get("cache_hints")
        if mode == "auto":
            return "openai-key" if turn.upstream["protocol"] == "responses" else "none"
        return mode

    def conversation(self, turn):
        return turn.request.headers.get("session-id") or turn.body.get("prompt_cache_key", "")

    def hinted(self, turn, body):
        if self.mode(turn) != "openai-key":
            return {name: value for name, value in body.items() if not name.startswith("prompt_cache_")}
        key = body.get("prompt_cache_key") or self.conversation(turn)[:64]
        return body | {"prompt_cache_key": key} if key else body

    def request_body(self, turn):
        body = super().request_body(turn)
        return json.dumps(self.hinted(turn, json.loads(body))).encode() if self.mode(turn) else body

    def request_headers(self, turn):
        headers = super().request_headers(turn)
        if self.mode(turn) == "openrouter-session" and self.conversation(turn):
            headers.setdefault("x-session-id", self.conversation(turn)[:256])
        return headers


class WaitsForOutput(Gateway):
    """Holds the opening events back, and takes an overload straight after them for a failed attempt."""

    def is_retried(self, turn, error):
        return error.get("code") == "server_is_overloaded"

    async def frames(self, turn, reply):
        held = []
        async with aclosing(super().frames(turn, reply)) as frames:
            async for frame in frames:
                held.append(frame)
                event = event_of(frame) if turn.response is None else {}
                if event.get("type") == "response.failed" and self.is_retried(
                    turn, event["response"]["error"]
                ):
                    raise aiohttp.ClientPayloadError("overloaded")
                while held and event.get("type") not in OPENING:
                    yield held.pop(0)


class Careful(Metered, Hinting, Affine, WaitsForOutput, Timed):
    features = (*Gateway.features, "affinity", "timeouts", "ledger", "cache-hints")
