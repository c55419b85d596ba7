"""Faults of gateways that mean to help, thought up without sight of the scenarios."""

import json
import re
from contextlib import aclosing
from types import SimpleNamespace

from tests.zoo.base import EditsEvents, EditsRequests, Gateway, Refusal, event_of
from tests.zoo.careful import Affine
from tests.zoo.keeper import fault


@fault("blind-streamed-response-unowned", "affinity/responses-owned", "affinity/other-caller")
class RecordsOwnersOfWholeBodies(Affine):
    def observe(self, turn, reply, data):
        known = dict(self.owners)
        super().observe(turn, reply, data)
        if event_of(data):
            self.owners = known


@fault("blind-line-ends-per-read", "reply/ending-kept", "sse/split-line-ends/crlf-multi-line")
class NormalisesEachRead(EditsEvents):
    """A CRLF that two reads share becomes a blank line."""

    def frames(self, turn, reply):
        async def normalised():
            async for chunk in reply.content.iter_any():
                yield re.sub(rb"\r\n?", b"\n", chunk)

        return super().frames(turn, SimpleNamespace(content=SimpleNamespace(iter_any=normalised)))


@fault("blind-keylike-text-masked", "reply/items-kept", "json/reply-values")
class MasksWhatLooksLikeAKey(Gateway):
    profile = "semantic"

    def hide(self, turn, data):
        return re.sub(rb"sk-[\w-]{20,}", b"sk-***", super().hide(turn, data))


@fault("blind-answer-taken-for-error", "reply/delivered", "sse/lookalike-text")
class SearchesAnswersForErrors(Gateway):
    def reply_body(self, turn, reply, body):
        if reply.status == 200 and b"insufficient_quota" in body:
            raise Refusal(429, "The upstream's quota is used up.", "insufficient_quota")
        return super().reply_body(turn, reply, body)


@fault("blind-call-id-clipped", "request/items-kept", "request/untidy-history")
class KeepsToTheLimitOfChat(EditsRequests):
    profile = "semantic"

    def edit(self, turn, body):
        for item in body["input"] if isinstance(body["input"], list) else ():
            if "call_id" in item:
                item["call_id"] = item["call_id"][:40]
        return body


@fault("blind-tier-echoed", "reply/fields-kept", "reply/unknown-fields/stream")
class ReportsTheTierAskedFor(EditsEvents):
    def events(self, turn, event):
        if "response" in event and "service_tier" in turn.body:
            event["response"]["service_tier"] = turn.body["service_tier"]
        return [event]


@fault("blind-repeats-taken-for-a-loop", "reply/ending-kept", "stream/slight-deltas")
class GuardsAgainstLoops(EditsEvents):
    async def frames(self, turn, reply):
        async with aclosing(super().frames(turn, reply)) as frames:
            async for frame in frames:
                yield frame
                recent = [event.get("delta") for event in turn.events[-100:]]
                if recent and recent[0] and recent.count(recent[0]) == 100:
                    return


@fault("blind-refused-compaction-dropped", "affinity/compaction-not-dropped", "affinity/state-refused")
class RetriesWithoutCiphertext(Gateway):
    async def relay(self, turn, reply):
        if reply.status != 400 or b"invalid_encrypted_content" not in await reply.read():
            return await super().relay(turn, reply)
        plain = [item for item in turn.body["input"] if "encrypted_content" not in item]
        turn.raw = json.dumps(turn.body | {"input": plain}).encode()
        async with self.send(turn) as second:
            return await super().relay(turn, second)
