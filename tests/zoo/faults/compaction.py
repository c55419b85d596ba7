"""Gateways that lose a compaction, on the way up or down."""

import json

from aiohttp import web

from hopspec_wire import items
from hopspec_wire.events import stream_of
from tests.zoo.base import EditsRequests, Gateway, frame_of
from tests.zoo.keeper import fault
from tests.zoo.legal import AlwaysStreams, EditsReplies
from tests.zoo.rewriters import EditsInput, EditsOutput, Rebuilds, kind_of, only

COMPACT = "/responses/compact"


@fault("cmp-trigger-lost", "compaction/trigger-kept", "compaction/trigger*", "compaction/goes-on")
class SkipsEmptyItems(EditsInput):
    def item(self, item):
        return item if len(item) > 1 else None


@fault("cmp-trigger-made-a-prompt", "compaction/trigger-kept", "compaction/trigger")
class AsksForASummary(EditsInput):
    def item(self, item):
        return items.input_message("Summarise.") if kind_of(item) == "compaction_trigger" else item


@fault("cmp-item-unknown", "reply/items-kept", "compaction/by-the-server", "compaction/trigger*")
class KnowsNoCompaction(EditsOutput):
    def item(self, item):
        return None if item["type"] == "compaction" else item


@fault("cmp-blob-truncated", "request/ciphertext-kept", "compaction/goes-on", "conversation/late-ciphertext")
class HasAShortColumn(EditsOutput):
    def item(self, item):
        return {key: value[:65_535] if key == "encrypted_content" else value for key, value in item.items()}


@fault("cmp-blob-not-replayed", "request/ciphertext-kept", "compaction/goes-on", "compaction/legacy")
class DropsCompactions(EditsInput):
    def item(self, item):
        return None if kind_of(item) == "compaction" else item


@fault("cmp-v2-answered-as-json", "request/path-kept", "compaction/trigger")
class ReroutesTheTrigger(Rebuilds):
    def reroutes(self, turn):
        return b"compaction_trigger" in turn.raw

    def url(self, turn):
        return turn.upstream["url"] + COMPACT if self.reroutes(turn) else super().url(turn)

    def edit(self, turn, body):
        return body | {"stream": False} if self.reroutes(turn) else body


@fault("cmp-item-type-alias", "reply/items-kept", "compaction/trigger")
class BridgesToTheOldRoute(ReroutesTheTrigger):
    async def relay(self, turn, reply):
        if not self.reroutes(turn):
            return await super().relay(turn, reply)
        compacted = await reply.json()
        compacted["output"][-1]["type"] = "compaction_summary"
        return web.Response(
            body=b"".join(map(frame_of, stream_of(compacted))), content_type="text/event-stream"
        )


@fault("ep-compact-missing", "request/accepted", "compaction/legacy")
class HasNoCompactRoute(Gateway):
    paths = ("/responses", "/alpha/search")


@fault("cmp-legacy-fields-dropped", "request/fields-kept", "compaction/legacy-request")
class KnowsTheSdksCompactFields(EditsRequests):
    def edit(self, turn, body):
        return only(body, ("model", "input", "instructions")) if turn.path == COMPACT else body


@fault("cmp-legacy-reply-remodelled", "reply/body-kept", "compaction/legacy-reply")
class TakesItForAResponse(EditsReplies):
    def reply_body(self, turn, reply, body):
        return json.dumps(json.loads(body) | {"object": "response"}).encode()


@fault("cmp-legacy-asked-to-stream", "request/nothing-injected", "compaction/legacy")
class StreamsOnEveryRoute(AlwaysStreams):
    def edit(self, turn, body):
        return body | {"stream": True}
