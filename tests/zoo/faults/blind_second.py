"""Faults that need two things at once, or an earlier request, thought up without sight of the scenarios."""

import gzip

from aiohttp import web

from tests.zoo.base import EditsRequests, Gateway, Refusal
from tests.zoo.careful import TURN_STATE, Affine
from tests.zoo.faults.cancel import ReadsOnForNobody
from tests.zoo.keeper import fault
from tests.zoo.legal import AlwaysStreams

KEY_STAYS = "secrets/upstream-key-stays"


class Remembers(Gateway):
    def __init__(self, plan):
        super().__init__(plan)
        self.memory = {}

    def session_of(self, turn):
        return turn.body["model"], turn.body.get("prompt_cache_key")


@fault("blind-coding-named-on-failover", "headers/encoding-true", "failover/compressed-request")
class CopiesHeadersForTheFallback(Gateway):
    def request_headers(self, turn):
        headers = super().request_headers(turn)
        coding = turn.request.headers.get("content-encoding")
        if coding and turn.upstream is not self.candidates(turn)[0]:
            headers["content-encoding"] = coding
        return headers


@fault("blind-compression-ratio-too-low", "headers/compressed-request", "headers/compressed-request/zstd")
class SizesItsBufferByTheCompressedBody(Gateway):
    async def read(self, request):
        raw = await super().read(request)
        if len(raw) > 20 * (request.content_length or len(raw)):
            raise Refusal(413, "The body does not fit.")
        return raw


@fault("blind-chunked-read-once", "request/chunked-read", "request/chunked")
class ReadsOnceWithoutALength(Gateway):
    async def read(self, request):
        return await (request.read() if request.content_length else request.content.readany())


@fault("blind-ended-stream-folded", "errors/no-false-success", "endings/unfinished/json-from-ended-stream")
class TrustsACleanEnd(AlwaysStreams):
    def fold(self, events):
        last = {"type": "response.completed", "response": events[0]["response"] | {"status": "completed"}}
        return super().fold([*events, last])


@fault("blind-old-state-unseen", "affinity/no-foreign-state", "affinity/issuer-down/compaction")
class ScansTheLastItems(Affine):
    def blobs(self, turn, kind):
        recent = [item for item in turn.body["input"][-8:] if isinstance(item, dict)]
        return [item.get("encrypted_content") for item in recent if item.get("type") == kind]


@fault("blind-failure-replayed", "errors/retry-served", "errors/client-retry")
class StoresFailures(Remembers):
    """An idempotency layer that keeps the outcome of a request, whatever it was."""

    async def forward(self, turn):
        if turn.raw in self.memory:
            return web.Response(status=500, body=self.memory[turn.raw], content_type="application/json")
        response = await super().forward(turn)
        if response.status == 500:
            self.memory[turn.raw] = response.body
        return response


@fault("blind-turn-state-remembered", "headers/turn-state-ends", "headers/turn-state")
class RepeatsTurnState(Remembers):
    def reply_headers(self, turn, reply):
        if TURN_STATE in reply.headers:
            self.memory[self.session_of(turn)] = reply.headers[TURN_STATE]
        return super().reply_headers(turn, reply)

    def request_headers(self, turn):
        headers = super().request_headers(turn)
        if state := self.memory.get(self.session_of(turn)):
            headers.setdefault(TURN_STATE, state)
        return headers


@fault("blind-tools-of-first-turn", "request/tools-kept", "conversation/settings-change/classic")
class KeepsThePrefixStable(Remembers, EditsRequests):
    def edit(self, turn, body):
        if "tools" in body:
            body["tools"] = self.memory.setdefault(self.session_of(turn), body["tools"])
        return body


@fault("blind-headers-of-first-turn", "headers/identity-kept", "conversation/settings-change")
class BuildsHeadersOncePerSession(Remembers):
    def request_headers(self, turn):
        return self.memory.setdefault(self.session_of(turn), super().request_headers(turn))


@fault("blind-custom-result-text-only", "request/items-kept", "tools/rich-results")
class TakesCustomResultsForText(EditsRequests):
    def edit(self, turn, body):
        for item in body["input"] if isinstance(body["input"], list) else ():
            if item.get("type") == "custom_tool_call_output" and isinstance(item["output"], list):
                item["output"] = [part for part in item["output"] if part["type"] == "input_text"]
        return body


@fault("blind-key-hidden-once", KEY_STAYS, "secrets/key-in-error")
class ReplacesTheFirstMatch(Gateway):
    def hide(self, turn, data):
        return data.replace(turn.upstream["key"].encode(), b"[hidden]", 1)


@fault("blind-key-in-compressed-error", KEY_STAYS, "secrets/key-when-compressed")
class SearchesCompressedBytes(Gateway):
    async def relay(self, turn, reply):
        if reply.status == 200 or reply.headers.get("content-encoding") != "gzip":
            return await super().relay(turn, reply)
        headers = self.reply_headers(turn, reply)
        headers["content-encoding"] = "gzip"
        as_it_came = gzip.compress(await reply.read())
        return web.Response(status=reply.status, headers=headers, body=self.hide(turn, as_it_came))


@fault("blind-fallback-not-cancelled", "cancel/upstream-closed", "cancel/after-failover")
class CancelsTheFirstAttemptOnly(ReadsOnForNobody):
    async def forward(self, turn):
        turn.upstream, *others = self.candidates(turn)
        async with self.send(turn) as reply:
            if not self.fails_over(turn, reply):
                return await self.relay(turn, reply)
        turn.fallbacks = others
        return await super().forward(turn)

    def candidates(self, turn):
        return getattr(turn, "fallbacks", None) or super().candidates(turn)
