"""Faults in requests and replies that were thought up without sight of the scenarios."""

import json
import unicodedata

from aiohttp import web

from hopspec_wire.events import stream_of
from tests.zoo.base import EditsEvents, Gateway, frame_of
from tests.zoo.keeper import fault
from tests.zoo.legal import EditsReplies
from tests.zoo.rewriters import EditsInput, EditsOutput, EditsTools, Rebuilds, deep, encoded, without

ITEMS, JOIN = "request/items-kept", "stream/deltas-join"


@fault("blind-history-capped", ITEMS, "request/long-history")
class KeepsTheLastItems(EditsInput):
    def input(self, items):
        return items[:1] + items[1:][-199:]


class EditsResults(EditsInput):
    def item(self, item):
        return item | {"output": self.result(item["output"])} if isinstance(item.get("output"), str) else item


@fault("blind-result-truncated", ITEMS, "request/long-texts")
class ShortensForItsLog(EditsResults):
    def result(self, text):
        return text[:65536]


@fault("blind-result-normalised", ITEMS, "json/text")
class Normalises(EditsResults):
    def result(self, text):
        return unicodedata.normalize("NFC", text)


@fault("blind-empty-result-dropped", ITEMS, "request/untidy-history")
class DropsEmptyResults(EditsInput):
    def item(self, item):
        return None if item.get("output") == "" else item


@fault("blind-repeated-message-dropped", ITEMS, "request/content-parts")
class Deduplicates(EditsInput):
    def input(self, items):
        return list({encoded(item): item for item in items}.values())


@fault("blind-unsummarised-reasoning-dropped", "request/ciphertext-kept", "conversation/late-ciphertext")
class DropsSilentReasoning(EditsInput):
    def item(self, item):
        return None if item.get("type") == "reasoning" and not item.get("summary") else item


@fault("blind-effort-clamped", "request/fields-kept", "request/every-option/json")
class KnowsThreeEfforts(Rebuilds):
    def edit(self, turn, body):
        if (body.get("reasoning") or {}).get("effort") not in (None, "low", "medium", "high"):
            body["reasoning"]["effort"] = "medium"
        return body


@fault("blind-zero-omitted", "request/fields-kept", "json/falsy")
class OmitsZero(Rebuilds):
    def edit(self, turn, body):
        return {name: value for name, value in body.items() if value is False or value != 0}


@fault("blind-definitions-stripped", "request/tools-kept", "tools/schemas")
class SanitisesSchemas(EditsTools):
    def tools(self, tools):
        return deep(tools, lambda value: without(value, "$defs") if isinstance(value, dict) else value)


@fault("blind-done-in-text", "stream/terminal-event", "sse/lookalike-text")
class SearchesForDone(Gateway):
    def rewrite(self, turn, frame):
        return b"" if any("[DONE]" in str(event) for event in turn.events) else frame


@fault("blind-data-prefix-in-text", "reply/items-kept", "sse/lookalike-text")
class RemovesEveryPrefix(EditsEvents):
    def events(self, turn, event):
        return [json.loads(json.dumps(event).replace("data: ", ""))]


@fault("blind-blank-delta-dropped", JOIN, "conversation/tool-loop/classic")
class SkipsBlankDeltas(EditsEvents):
    def events(self, turn, event):
        return [] if str(event.get("delta")).isspace() else [event]


@fault("blind-repeated-delta-dropped", JOIN, "stream/slight-deltas")
class SkipsRepeats(EditsEvents):
    def events(self, turn, event):
        return [] if "delta" in event and event["delta"] == turn.events[-1].get("delta") else [event]


@fault("blind-half-emoji-in-delta", "reply/odd-upstream-survived", "json/reply-surrogates")
class ReplacesWhatItCannotEncode(EditsEvents):
    def events(self, turn, event):
        return [json.loads(json.dumps(event, ensure_ascii=False).encode(errors="replace"))]


@fault("blind-deltas-to-the-last-call", JOIN, "tools/interleaved-calls")
class KnowsOneOpenCall(EditsEvents):
    def events(self, turn, event):
        if event.get("type") == "response.function_call_arguments.delta":
            last = next(
                each for each in reversed(turn.events) if each["type"] == "response.output_item.added"
            )
            event |= {"item_id": last["item"]["id"], "output_index": last["output_index"]}
        return [event]


@fault("blind-one-part-only", JOIN, "reply/many-parts/stream")
class NumbersNoParts(EditsEvents):
    def events(self, turn, event):
        return [event | {name: 0 for name in ("content_index", "summary_index") if name in event}]


@fault("blind-patch-stripped", "reply/items-kept", "tools/calls/stream")
class StripsCustomInput(EditsOutput):
    def item(self, item):
        return item | {"input": item["input"].strip()} if item["type"] == "custom_tool_call" else item


class EditsResponse(EditsReplies):
    def change(self, turn, value):
        self.response(value.get("response", value))
        return value


@fault("blind-output-sorted-as-text", "reply/items-kept", "conversation/every-item/json")
class SortsIndexesAsText(EditsResponse):
    def response(self, response):
        if output := response.get("output"):
            response["output"] = [output[index] for index in sorted(range(len(output)), key=str)]


@fault("blind-end-turn-omitted", "reply/ending-kept", "reply/unknown-fields/json")
class OmitsEndTurn(EditsResponse):
    def response(self, response):
        if response.get("end_turn") is False:
            del response["end_turn"]


@fault("blind-failure-without-usage", "reply/usage-kept", "endings/failed-json")
class ForgetsWhatAFailureCost(EditsResponse):
    def response(self, response):
        if response.get("status") == "failed":
            response["usage"] = None


@fault("blind-json-streamed-as-text", "reply/items-kept", "sse/stream-flag-ignored/never-streams")
class TakesTheBodyForTheAnswer(EditsEvents):
    """Makes a stream of a JSON reply, with the whole body as its text."""

    async def relay(self, turn, reply):
        if turn.body.get("stream") and reply.content_type == "application/json":
            response = json.loads(body := await reply.text())
            response["output"][0]["content"][0]["text"] = body
            return web.Response(
                body=b"".join(map(frame_of, stream_of(response))), content_type="text/event-stream"
            )
        return await super().relay(turn, reply)
