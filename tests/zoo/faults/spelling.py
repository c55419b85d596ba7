"""Gateways whose JSON parser, encoder or text search changes a value."""

import html
import json
import re
import struct
import unicodedata

from tests.zoo.base import EditsRequests, Gateway, Refusal
from tests.zoo.keeper import fault
from tests.zoo.legal import EditsReplies
from tests.zoo.rewriters import EditsOutput, EditsReplyValues, EditsValues, Rebuilds, deep, encoded


def as_double(value):
    return int(float(value)) if type(value) is int else value


@fault("json-big-int-rounded", "request/fields-kept", "json/numbers", "search/every-command")
class HasOnlyDoubles(EditsValues):
    value = staticmethod(as_double)


@fault("json-big-int-rounded-in-reply", "reply/items-kept", "json/reply-values")
class HasOnlyDoublesForReplies(EditsReplyValues):
    value = staticmethod(as_double)


@fault("json-int-becomes-float", "request/fields-kept", "json/numbers")
class WritesExponents(EditsValues):
    def value(self, value):
        return float(value) if value == 10**6 else value


@fault("json-float-narrowed", "request/fields-kept", "json/numbers")
class HasSinglePrecision(EditsValues):
    def value(self, value):
        return struct.unpack("f", struct.pack("f", value))[0] if isinstance(value, float) else value


@fault("json-keys-sorted", "transparent/request-unchanged", "json/key-order")
class SortsKeys(EditsRequests):
    def edit(self, turn, body):
        return json.loads(json.dumps(body, sort_keys=True))


@fault("json-schema-keys-sorted", "request/form-kept", "json/key-order")
class SortsKeysAndSaysSo(SortsKeys):
    profile = "semantic"


@fault("json-object-stringified", "reply/items-kept", "json/reply-values", "tools/calls")
class TakesArgumentsForText(EditsOutput):
    def item(self, item):
        is_object = isinstance(item.get("arguments"), dict)
        return item | {"arguments": json.dumps(item["arguments"])} if is_object else item


@fault("json-text-normalised", "request/items-kept", "json/text")
class Normalises(EditsValues):
    def value(self, value):
        return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


@fault("json-controls-stripped", "request/items-kept", "json/text")
class StripsNul(EditsValues):
    def value(self, value):
        return value.replace("\0", "") if isinstance(value, str) else value


@fault("json-text-trimmed", "request/items-kept", "json/text", "request/untidy-history")
class Trims(EditsValues):
    def value(self, value):
        return value.strip() if isinstance(value, str) else value


@fault("json-read-as-latin-1", "request/items-kept", "json/text/utf-8")
class ReadsLatin1(Gateway):
    async def read(self, request):
        return (await request.read()).decode("latin-1").encode()


@fault("json-markup-escaped-in-reply", "reply/items-kept", "json/reply-values")
class EscapesMarkup(EditsReplyValues):
    def value(self, value):
        return html.escape(value, quote=False) if isinstance(value, str) else value


@fault("json-lone-surrogate-refused", "request/accepted", "json/lone-surrogate")
class WantsWholeCharacters(Gateway):
    def parse(self, raw):
        body = super().parse(raw)
        if re.search("[\ud800-\udfff]", json.dumps(body, ensure_ascii=False)):
            raise Refusal(400, "Surrogates are not allowed.")
        return body


@fault("json-half-emoji-replaced", "reply/events-kept", "json/reply-surrogates")
class ReplacesHalves(EditsReplyValues):
    profile = "transparent"

    def value(self, value):
        return re.sub("[\ud800-\udfff]", "\ufffd", value) if isinstance(value, str) else value


@fault("json-omitempty", "request/fields-kept", "json/falsy")
class OmitsZeroValues(Rebuilds):
    def edit(self, turn, body):
        return {key: value for key, value in body.items() if value or key == "store"}


@fault("json-empty-text-omitted", "request/items-kept", "json/falsy", "tools/results")
class OmitsEmptyText(EditsValues):
    def value(self, value):
        return {k: v for k, v in value.items() if v != ""} if isinstance(value, dict) else value


@fault("json-nulls-excluded", "request/tools-kept", "json/falsy", "tools/schemas")
class ExcludesNone(EditsValues):
    def value(self, value):
        return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else value


@fault("json-empty-object-becomes-list", "request/tools-kept", "json/falsy", "tools/schemas")
class HasOneKindOfTable(EditsValues):
    def value(self, value):
        return [] if value == {} else value


@fault("json-depth-limited", "request/accepted", "json/deep-nesting")
class LimitsDepth(Gateway):
    def parse(self, raw):
        def depth(value):
            inner = list(value.values()) if isinstance(value, dict) else value
            return 1 + max(inner, default=0) if isinstance(inner, list) else 0

        body = super().parse(raw)
        if deep(body, depth) > 32:
            raise Refusal(400, "Nested too deeply.")
        return body


class SplicesByPattern(Gateway):
    def request_body(self, turn):
        name = encoded(turn.upstream["model"])
        return re.sub(rb'("model"\s*:\s*)"[^"]*"', lambda found: found[1] + name, turn.raw, count=1)


@fault("json-escaped-key-missed", "request/model-read-as-json", "json/model-escaped", "json/model-twice")
class MissesAnEscapedKey(SplicesByPattern):
    pass


@fault("json-second-model-smuggled", "request/no-second-model", "json/model-twice")
class GoesByTheFirstModel(SplicesByPattern):
    def parse(self, raw):
        return json.loads(raw, object_pairs_hook=lambda pairs: dict(reversed(pairs)))


@fault("json-model-replaced-in-reply", "reply/items-kept", "json/reply-names-model")
class HidesTheModelEverywhere(EditsReplies):
    def change(self, turn, value):
        return json.loads(json.dumps(value).replace(turn.upstream["model"], turn.body["model"]))


@fault("json-reply-reserialised", "transparent/reply-unchanged", "json/reply-spelling")
class ReserialisesReplies(EditsReplies):
    profile = "transparent"


@fault("json-stream-flag-searched-for", "reply/mode-kept", "json/lookalike-keys")
class SearchesForTheFlag(Gateway):
    def reply_headers(self, turn, reply):
        headers = super().reply_headers(turn, reply)
        if b'"stream":true' in turn.raw:
            headers["content-type"] = "text/event-stream"
        return headers
