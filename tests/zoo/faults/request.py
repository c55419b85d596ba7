"""Gateways that lose, refuse or add something on the way up."""

import re

from aiohttp import web

from tests.zoo.base import EditsRequests, Gateway, Refusal
from tests.zoo.keeper import fault
from tests.zoo.rewriters import EditsInput, EditsValues, Rebuilds, kind_of, only, without

CLASSIC_ITEMS = ("message", "reasoning", "function_call", "function_call_output", "item_reference")
CLASSIC_FIELDS = ("model", "input", "stream", "tools", "tool_choice", "parallel_tool_calls", "reasoning")
CLASSIC_FIELDS += ("store", "include", "prompt_cache_key", "text", "client_metadata", "instructions")


@fault("req-top-level-field-dropped", "request/fields-kept", "request/unknown-fields")
class KnowsTooFewFields(EditsRequests):
    def edit(self, turn, body):
        return without(body, "service_tier", "future_option")


@fault("req-typed-struct", "request/fields-kept", "request/every-option", "request/stored-prompt")
class FillsAStruct(Rebuilds):
    def edit(self, turn, body):
        return only(body, CLASSIC_FIELDS)


@fault("req-nested-field-dropped", "request/fields-kept", "request/unknown-fields", "request/every-option")
class KnowsOnlyEffort(Rebuilds):
    def edit(self, turn, body):
        return body | {"reasoning": only(body["reasoning"], ["effort"])} if body.get("reasoning") else body


@fault("req-enum-coerced", "request/fields-kept", "request/unknown-values", "request/every-option")
class FallsBackToMedium(Rebuilds):
    def edit(self, turn, body):
        if body.get("reasoning", {}).get("effort", "low") not in ("low", "medium", "high"):
            body["reasoning"]["effort"] = "medium"
        return body


@fault("req-limit-clamped", "request/fields-kept", "request/every-option")
class ClampsTheLimit(EditsRequests):
    def edit(self, turn, body):
        return {k: min(v, 32_768) if k == "max_output_tokens" else v for k, v in body.items()}


@fault("req-store-forced", "request/fields-kept", "request/every-option")
class NeverStores(Rebuilds):
    def edit(self, turn, body):
        return body | {"store": False} if body.get("store") else body


@fault("req-default-injected", "request/nothing-injected", "request/nothing-added")
class WritesItsDefaults(Rebuilds):
    def edit(self, turn, body):
        return {"parallel_tool_calls": True} | body


@fault("req-limit-injected", "request/nothing-injected", "request/nothing-added")
class SetsALimit(Rebuilds):
    def edit(self, turn, body):
        return {"max_output_tokens": 4096} | body


@fault("req-options-linger", "request/nothing-injected", "request/nothing-added")
class MergesIntoTheRoute(Rebuilds):
    def edit(self, turn, body):
        defaults = turn.route.setdefault("defaults", {})
        defaults.update(only(body, ["instructions"]))
        return defaults | body


@fault("req-user-injected", "transparent/request-unchanged", "request/nothing-added")
class NamesTheUser(EditsRequests):
    def edit(self, turn, body):
        return body | {"user": body.get("user", "gateway")}


@fault("req-unknown-item-rejected", "request/accepted", "request/unknown-item", "request/item-fields")
class HasAClosedSchema(EditsInput):
    def item(self, item):
        if kind_of(item) not in CLASSIC_ITEMS:
            raise Refusal(422, "Input should be a valid item.")
        return item


@fault("req-unknown-item-dropped", "request/items-kept", "request/unknown-item", "conversation/every-item")
class SkipsUnknownItems(EditsInput):
    def item(self, item):
        return item if kind_of(item) in CLASSIC_ITEMS else None


@fault("req-item-field-dropped", "request/items-kept", "request/item-fields")
class ModelsItsItems(EditsInput):
    def item(self, item):
        return without(item, "author", "recipient", "phase", "approval_request_id")


@fault("req-idless-assistant-rejected", "request/accepted", "request/sdk-forms")
class WantsAnId(EditsInput):
    def item(self, item):
        if item.get("role") == "assistant" and isinstance(item["content"], list) and "id" not in item:
            raise Refusal(422, "Field required: id.")
        return item


@fault("req-union-form-mishandled", "request/items-kept", "request/sdk-forms")
class ExpectsParts(EditsInput):
    def item(self, item):
        return item | {"content": []} if isinstance(item.get("content"), str) else item


@fault("req-union-tool-form-mishandled", "request/tools-kept", "tools/every-type")
class ExpectsAListOfNames(EditsValues):
    def value(self, value):
        listed = isinstance(value, dict) and "allowed_tools" in value
        return value | {"allowed_tools": list(value["allowed_tools"])} if listed else value


@fault("req-parts-flattened", "request/items-kept", "request/content-parts")
class KeepsOnlyText(EditsInput):
    def item(self, item):
        if item.get("role") == "user" and isinstance(item["content"], list):
            item["content"] = "".join(part.get("text", "") for part in item["content"])
        return item


@fault("req-repeats-removed", "request/items-kept", "request/untidy-history", "request/content-parts")
class RemovesRepeats(EditsInput):
    def input(self, items):
        return [item for index, item in enumerate(items) if item not in items[:index]]


@fault("req-role-changed", "request/items-kept", "request/untidy-history", "request/sdk-forms")
class HasNoSystemRole(EditsInput):
    def item(self, item):
        return item | {"role": "developer"} if item.get("role") == "system" else item


@fault("req-history-trimmed", "request/items-kept", "request/long-history")
class KeepsTheLastThousand(EditsInput):
    def input(self, items):
        return items[-1000:]


@fault("req-text-truncated", "request/items-kept", "request/long-texts")
class ShortensResults(EditsInput):
    def item(self, item):
        return item | {"output": item["output"][:100_000]} if "output" in item else item


@fault("req-chunks-decoded-alone", "request/items-kept", "request/long-texts")
class DecodesEachRead(Gateway):
    async def read(self, request):
        raw = await request.read()
        reads = (raw[start : start + 16_384] for start in range(0, len(raw), 16_384))
        return "".join(read.decode(errors="replace") for read in reads).encode()


@fault("req-body-limit-too-low", "request/accepted", "request/large-body", "compaction/legacy-large")
class KeepsTheFrameworksLimit(Gateway):
    max_body = 2**20


@fault("req-body-limit-ten-mib", "request/accepted", "request/large-body")
class TakesTenMebibytes(Gateway):
    max_body = 10 * 2**20


@fault("req-body-limit-twenty-mib", "request/accepted", "request/huge-body")
class TakesTwentyMebibytes(Gateway):
    max_body = 20 * 2**20


@fault("req-chunked-unread", "request/chunked-read", "request/chunked")
class ReadsByLength(Gateway):
    async def read(self, request: web.Request):
        return await request.content.readexactly(request.content_length or 0)


@fault("req-model-not-mapped", "request/model-mapped", "request/model-mapped", "json/whitespace")
class ReplacesTheFirstModel(Gateway):
    def request_body(self, turn):
        return re.sub(
            rb'"model":"[^"]*"', b'"model":"%b"' % turn.upstream["model"].encode(), turn.raw, count=1
        )


@fault("req-model-replaced-everywhere", "request/items-kept", "request/model-mapped")
class ReplacesTheNameEverywhere(Gateway):
    def request_body(self, turn):
        return turn.raw.replace(turn.body["model"].encode(), turn.upstream["model"].encode())
