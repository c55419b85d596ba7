"""Gateways that rebuild a Responses stream, and get an event or its place wrong."""

from itertools import count

import aiohttp

from tests.zoo.base import TERMINAL, EditsEvents, Gateway, Refusal, event_of
from tests.zoo.keeper import fault
from tests.zoo.legal import TEXT_DELTA, AlwaysStreams, EditsReplies
from tests.zoo.rewriters import EditsOutput, only, without

ADDED, DONE = "response.output_item.added", "response.output_item.done"
KNOWN_ITEMS = ("message", "reasoning", "function_call", "custom_tool_call")
KNOWN_EVENTS = (
    "response.created",
    "response.in_progress",
    *TERMINAL,
    "response.output_",
    "response.content_",
)
KNOWN_EVENTS += ("response.reasoning_", "response.function_call_")
PARTS = "reply/many-parts/stream"
serial = count(1)


@fault("sse-unknown-event-fatal", "reply/ending-kept", "stream/unknown-event", "stream/private-events")
class HasAClosedEnum(Gateway):
    def rewrite(self, turn, frame):
        if not event_of(frame)["type"].startswith(KNOWN_EVENTS):
            raise aiohttp.ClientPayloadError("unknown variant")
        return frame


@fault("sse-unknown-event-dropped", "reply/events-kept", "stream/unknown-event", "stream/hosted-tools")
class SkipsUnknownEvents(EditsEvents):
    def events(self, turn, event):
        return [event] if event["type"].startswith(KNOWN_EVENTS) else []


@fault("sse-private-events-dropped", "reply/extras-kept", "stream/private-events")
class FiltersForEveryone(EditsEvents):
    def events(self, turn, event):
        return [event] if event["type"].startswith("response.") else []


@fault("sse-unknown-event-late", "reply/events-kept", "stream/unknown-event")
class SavesUnknownEventsForLast(EditsEvents):
    def events(self, turn, event):
        if event["type"] in TERMINAL:
            return [*(e for e in turn.events if not e["type"].startswith(KNOWN_EVENTS)), event]
        return [event] if event["type"].startswith(KNOWN_EVENTS) else []


@fault("sse-undecodable-event-dropped", "stream/terminal-event", "tools/calls/stream")
class SkipsWhatItCannotDecode(EditsEvents):
    def events(self, turn, event):
        held = event.get("response", {}).get("output", [event.get("item", {})])
        return [event] if all(isinstance(item.get("arguments", ""), str) for item in held) else []


@fault("sse-any-completed-ends", "reply/ending-kept", "stream/hosted-tools", "stream/unknown-event")
class GoesByTheSuffix(Gateway):
    async def frames(self, turn, reply):
        async for frame in super().frames(turn, reply):
            yield frame
            if event_of(frame)["type"].endswith((".completed", ".failed")):
                return


@fault("reply-unknown-item-dropped", "reply/items-kept", "stream/unknown-item", "conversation/every-item")
class SkipsUnknownOutput(EditsOutput):
    def item(self, item):
        return item if item["type"] in KNOWN_ITEMS else None


@fault("reply-response-field-dropped", "reply/fields-kept", "reply/unknown-fields")
class ModelsTheResponse(EditsReplies):
    def change(self, turn, value):
        value.get("response", value).pop("service_tier", None)
        return value


@fault("reply-event-field-dropped", "reply/fields-kept", "reply/unknown-fields/stream", PARTS)
class ModelsItsDeltas(EditsEvents):
    def events(self, turn, event):
        names = ("type", "sequence_number", "item_id", "output_index", "content_index", "delta")
        return [only(event, names) | {"logprobs": []} if event["type"] == TEXT_DELTA else event]


@fault("reply-first-part-only", "reply/items-kept", "reply/many-parts")
class KeepsTheFirstPart(EditsOutput):
    def item(self, item):
        return item | {"content": item["content"][:1]} if "content" in item else item


@fault("ev-repeated-delta-dropped", "reply/events-kept", "stream/slight-deltas")
class Deduplicates(EditsEvents):
    def events(self, turn, event):
        return [] if turn.events[-1:] == [event] else [event]


@fault("ev-blank-delta-dropped", "reply/events-kept", "stream/slight-deltas")
class SkipsBlankDeltas(EditsEvents):
    def events(self, turn, event):
        return [event] if event.get("delta", "x").strip() else []


@fault("ev-queue-overflows", "reply/events-kept", "stream/long")
class HasABoundedQueue(EditsEvents):
    def events(self, turn, event):
        return [] if len(turn.events) > 1024 and "delta" in event else [event]


@fault("ev-text-from-deltas-only", "reply/items-kept", "stream/no-deltas")
class JoinsTheDeltas(EditsEvents):
    def events(self, turn, event):
        if event["type"] == DONE and event["item"]["type"] == "message":
            text = "".join(e["delta"] for e in turn.events if e["type"] == TEXT_DELTA)
            event["item"]["content"][0]["text"] = text
        return [event]


@fault("ev-item-added-missing", "stream/item-added", PARTS)
class AnnouncesOnlyTheFirst(EditsEvents):
    def events(self, turn, event):
        return [] if event["type"] == ADDED and event["output_index"] else [event]


@fault("ev-content-part-missing-natively", "stream/part-added", PARTS)
class HasNoParts(EditsEvents):
    def events(self, turn, event):
        return [] if event["type"].startswith("response.content_part") else [event]


@fault("ev-delta-after-done-natively", "stream/deltas-join", PARTS)
class ClosesTextTooSoon(EditsEvents):
    def events(self, turn, event):
        if event["type"] == TEXT_DELTA and turn.events[-1]["type"] == "response.content_part.added":
            return [
                event,
                without(event, "delta") | {"type": "response.output_text.done", "text": event["delta"]},
            ]
        return [] if event["type"] == "response.output_text.done" else [event]


@fault("ev-output-index-shared-natively", "stream/output-index", PARTS)
class NeverCounts(EditsEvents):
    def events(self, turn, event):
        return [event | {"output_index": 0} if "output_index" in event else event]


@fault("ev-ids-unstable-natively", "stream/item-id-stable", PARTS)
class MintsAnIdForEachDelta(EditsEvents):
    def events(self, turn, event):
        return [event | {"item_id": f"msg_{next(serial)}"} if "delta" in event else event]


@fault("ev-item-done-twice", "stream/item-done-once", "tools/calls/stream")
class ClosesEverythingAtTheEnd(EditsEvents):
    def events(self, turn, event):
        return (
            [*(e for e in turn.events if e["type"] == DONE), event] if event["type"] in TERMINAL else [event]
        )


@fault("ev-sequence-missing-natively", "stream/sequence-number", "stream/numbering")
class NumbersNothing(EditsEvents):
    def events(self, turn, event):
        return [without(event, "sequence_number")]


@fault("ev-sequence-gaps", "stream/no-gaps", "stream/numbering")
class MergesDeltas(EditsEvents):
    def events(self, turn, event):
        if event["type"] == "response.output_text.done":
            return [turn.events[-1] | {"delta": event["text"]}, event]
        return [] if event["type"] == TEXT_DELTA else [event]


@fault("ev-snapshot-fields-missing-natively", "response/fields", "stream/numbering")
class WritesBareSnapshots(EditsEvents):
    def events(self, turn, event):
        return [
            event | {"response": without(event["response"], "created_at")} if "response" in event else event
        ]


@fault("ev-final-output-emptied", "reply/items-kept", PARTS)
class SavesBandwidth(EditsEvents):
    def events(self, turn, event):
        return [event | {"response": event["response"] | {"output": []}} if "response" in event else event]


@fault("ev-aggregate-empty-output", "reply/items-kept", "stream/empty-final-output/json")
class CopiesTheLastEvent(AlwaysStreams):
    def fold(self, events):
        return events[-1]["response"]


@fault("ev-items-from-final-output", "reply/items-kept", "stream/empty-final-output/stream")
@fault("cmp-output-item-dropped", "reply/items-kept", "compaction/item-only-streamed")
class ClosesItemsFromTheLastEvent(EditsEvents):
    def events(self, turn, event):
        if event["type"] not in TERMINAL:
            return [] if event["type"] == DONE else [event]
        output = enumerate(event["response"]["output"] or ())
        return [*({"type": DONE, "output_index": index, "item": item} for index, item in output), event]


@fault("reply-queued-taken-for-failure", "reply/delivered", "reply/queued")
class KnowsNoQueue(Gateway):
    features = ("auth", "model-mapping")

    def rewrite(self, turn, frame):
        if b'"queued"' in frame:
            raise Refusal(502, "The upstream did not answer.")
        return frame

    def reply_body(self, turn, reply, body):
        return self.rewrite(turn, body)
