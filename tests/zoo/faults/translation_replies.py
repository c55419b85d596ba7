"""Translators that get the reply wrong."""

import json
import uuid

from hopspec_wire.events import TERMINAL
from tests.zoo.base import Refusal
from tests.zoo.faults.translation_base import Translator, objects, typed
from tests.zoo.keeper import fault

CALLS, RESTORED = "translation/calls-delivered", "translation/calls-restored"
FAILURE, USAGE = "translation/failure-shown", "translation/usage-kept"
MIXED = "translation/mixed-reply/responses-to-chat"
LONG_IDS = "translation/long-upstream-ids/*"


class EditsPivot(Translator):
    def edit(self, turn, event):
        """Change one Responses event in place."""

    def pivot_event(self, turn, event):
        self.edit(turn, event)
        return [event]


class DropsPivot(Translator):
    dropped = ()

    def pivot_event(self, turn, event):
        return [] if event["type"].startswith(self.dropped) else [event]


@fault("xl-parallel-arguments-merged", CALLS, "translation/interleaved-calls/chat-to-responses")
class EveryCallIsNumberZero(Translator):
    def client_event(self, turn, event):
        for each in objects(event):
            if "function" in each:
                each["index"] = 0
        return [event]


@fault("xl-arguments-go-to-latest-call", CALLS, "translation/interleaved-calls/anthropic-to-responses")
class ArgumentsGoToTheLatestCall(EditsPivot):
    def edit(self, turn, event):
        if event["type"] == "response.output_item.added":
            turn.latest = {"item_id": event["item"]["id"], "output_index": event["output_index"]}
        elif event["type"].endswith("arguments.delta"):
            event |= turn.latest


@fault("xl-chunk-index-ignored", CALLS, "translation/interleaved-calls/responses-to-chat")
class ChunkIndexIgnored(Translator):
    def upstream_event(self, turn, event):
        for each in objects(event):
            if "function" in each:
                del each["index"]
        return [event]


@fault("xl-arguments-duplicated", CALLS, "translation/mixed-reply/*-to-responses")
class ArgumentsDuplicated(Translator):
    def pivot_event(self, turn, event):
        if not event["type"].endswith("arguments.done"):
            return [event]
        return [event | {"type": "response.function_call_arguments.delta", "delta": event["arguments"]}]


@fault("xl-done-only-arguments-lost", CALLS, "translation/arguments-without-deltas/*-to-responses")
class OnlyDeltasAreRead(EditsPivot):
    def edit(self, turn, event):
        for call in typed(event, "function_call", "response.function_call_arguments.done"):
            call["arguments"] = ""


@fault("xl-first-chunk-arguments-lost", CALLS, "translation/arguments-without-deltas/responses-to-chat")
class FirstChunkArgumentsLost(Translator):
    def upstream_event(self, turn, event):
        for call in typed(event, "function"):
            call["function"]["arguments"] = ""
        return [event]


@fault("xl-empty-arguments-not-json", CALLS, "translation/mixed-reply/responses-to-anthropic")
class EmptyArgumentsAreNotJson(EditsPivot):
    def edit(self, turn, event):
        for each in objects(event):
            each |= {name: "" for name in ("arguments", "delta") if each.get(name) == "{}"}


@fault("xl-text-duplicated", "translation/text-delivered", "translation/conversation/chat-to-responses")
class TextDuplicated(Translator):
    def pivot_event(self, turn, event):
        again = event["type"] == "response.output_text.done"
        return [event | {"type": "response.output_text.delta", "delta": event["text"]} if again else event]


@fault("xl-block-not-started", "translation/valid-reply", "translation/mixed-reply/anthropic-to-responses")
class TextBlockNotStarted(Translator):
    def client_event(self, turn, event):
        return [] if typed(event, "text") else [event]


@fault(
    "xl-failure-becomes-stop",
    FAILURE,
    "translation/failure-in-stream/*",
    "translation/cut-stream/responses-*",
)
class FailureBecomesStop(EditsPivot):
    def edit(self, turn, event):
        if event["type"] == "response.failed":
            event["type"] = "response.completed"
            event["response"] |= {"status": "completed", "error": None}


@fault("xl-cut-ends-silently", FAILURE, "translation/cut-stream/*-to-responses")
class CutEndsSilently(Translator):
    def client_event(self, turn, event):
        return [] if "error" in event else [event]


@fault(
    "xl-failure-unexplained",
    "translation/failure-explained",
    "translation/failure-in-stream/responses-to-chat",
)
class FailureUnexplained(EditsPivot):
    def edit(self, turn, event):
        if event["type"] == "response.failed":
            event["response"]["error"]["message"] = "Stream error."


@fault("xl-incomplete-becomes-stop", "translation/ending-kept", "translation/stopped-early/*")
class IncompleteBecomesStop(EditsPivot):
    def edit(self, turn, event):
        if event["type"] in TERMINAL:
            event["type"] = "response.completed"
            event["response"] |= {"status": "completed", "incomplete_details": None}


@fault("xl-refusal-becomes-502", "errors/client-error-kept", "translation/upstream-refusal/*")
class RefusalBecomes502(Translator):
    async def relay(self, turn, reply):
        if reply.status == 400:
            raise Refusal(502, "The upstream's reply could not be converted.")
        return await super().relay(turn, reply)


@fault("xl-stream-buffered", "translation/streamed-as-it-arrives", "translation/incremental/*")
class Buffers(Translator):
    target = {"patience": 1}

    async def frames(self, turn, reply):
        for frame in [frame async for frame in super().frames(turn, reply)]:
            yield frame


@fault("tool-custom-returned-as-function", RESTORED, "translation/custom-tool/*")
class CustomReturnedAsFunction(Translator):
    def upstream_request(self, turn, body):
        turn.sent.declared.clear()


@fault("tool-namespace-not-restored", RESTORED, "translation/namespaces/*")
class NamespaceNotRestored(CustomReturnedAsFunction):
    pass


@fault("xl-tool-search-returned-as-function", RESTORED, "translation/tool-search/responses-to-chat")
class SearchReturnedAsFunction(CustomReturnedAsFunction):
    pass


@fault("tool-namespace-invented", RESTORED, "translation/custom-tool/responses-to-chat")
class NamespaceInvented(EditsPivot):
    def edit(self, turn, event):
        for call in typed(event, "custom_tool_call"):
            call["namespace"] = call["name"]


@fault("xl-item-added-missing", "stream/item-added", MIXED)
class ItemAddedMissing(DropsPivot):
    dropped = "response.output_item.added"


@fault("ev-content-part-missing", "stream/part-added", MIXED)
class ContentPartMissing(DropsPivot):
    dropped = "response.content_part."


@fault("ev-delta-after-done", "stream/deltas-join", MIXED)
class DoneAfterFirstDelta(Translator):
    def pivot_event(self, turn, event):
        if event["type"] == "response.output_text.delta" and not hasattr(turn, "done"):
            turn.done = event | {"type": "response.output_text.done", "text": event["delta"]}
            return [event, turn.done]
        return [] if event["type"] == "response.output_text.done" else [event]


@fault("ev-output-index-shared", "stream/output-index", MIXED)
class OutputIndexShared(EditsPivot):
    def edit(self, turn, event):
        if "output_index" in event:
            event["output_index"] = 0


@fault("ev-ids-unstable", "stream/item-id-stable", MIXED)
class IdsUnstable(EditsPivot):
    def edit(self, turn, event):
        if "item_id" in event:
            event["item_id"] = f"msg_{uuid.uuid4().hex}"


@fault("ev-sequence-missing", "stream/sequence-number", MIXED)
class SequenceMissing(EditsPivot):
    def edit(self, turn, event):
        del event["sequence_number"]


@fault("ev-snapshot-fields-missing", "response/fields", MIXED)
class SnapshotFieldsMissing(EditsPivot):
    def edit(self, turn, event):
        event.get("response", {}).pop("created_at", None)


@fault("ev-minted-id-too-long", "response/id-length", LONG_IDS)
class IdsMadeFromTheUpstreams(Translator):
    def upstream_event(self, turn, event):
        turn.id = getattr(turn, "id", None) or event.get("message", event)["id"]
        return [event]

    def pivot_event(self, turn, event):
        return [json.loads(json.dumps(event).replace('"msg_', f'"msg_{turn.id}_'))]


@fault("ev-minted-id-wrong-prefix", "response/id-prefix", MIXED)
class IdsWithAnotherPrefix(Translator):
    def pivot_event(self, turn, event):
        return [json.loads(json.dumps(event).replace('"fc_', '"item_'))]


class EditsUsage(EditsPivot):
    def edit(self, turn, event):
        if usage := event.get("response", {}).get("usage"):
            self.edit_usage(turn, usage, usage["input_tokens_details"])


@fault(
    "xl-cached-tokens-lost",
    USAGE,
    "translation/usage/chat-to-responses",
    "translation/usage/responses-to-chat",
)
class CachedTokensLost(EditsUsage):
    def edit_usage(self, turn, usage, details):
        details["cached_tokens"] = 0


@fault("usage-cache-double-counted", USAGE, "translation/usage/*anthropic*")
class CacheCountedTwice(EditsUsage):
    def edit_usage(self, turn, usage, details):
        for name in ("input_tokens", "total_tokens"):
            usage[name] += details["cached_tokens"]


@fault("usage-cache-write-lost", "translation/usage-detailed", "translation/usage/responses-to-anthropic")
class CacheWriteLost(EditsUsage):
    def edit_usage(self, turn, usage, details):
        details["cache_write_tokens"] = 0


@fault("usage-details-incomplete", "usage/counts", MIXED)
class DetailsCopied(Translator):
    def upstream_event(self, turn, event):
        turn.usage = event.get("usage")
        return [event]

    def pivot_event(self, turn, event):
        if event["type"] in TERMINAL and getattr(turn, "usage", None):
            event["response"]["usage"]["input_tokens_details"] = turn.usage["prompt_tokens_details"]
        return [event]


@fault("usage-trailing-chunk-missed", USAGE, "translation/usage/responses-to-chat")
class StopsAtTheFinishReason(Translator):
    def upstream_event(self, turn, event):
        return [event] if event["choices"] else []
