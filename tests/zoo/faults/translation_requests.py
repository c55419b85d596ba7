"""Translators that get the request wrong."""

import json
import uuid

from hopspec_wire.pivot.options import Options
from tests.zoo.base import Refusal
from tests.zoo.faults.translation_base import Translator, objects, remove, typed
from tests.zoo.keeper import fault

VALID, HISTORY = "translation/valid-upstream-request", "translation/history-kept"
OFFERED, SETTINGS = "translation/tools-offered", "translation/settings-kept"
DROPPED, REASONING = "translation/not-dropped-silently", "translation/reasoning-returns"


def forget(value, *names):
    for each in objects(value):
        for name in names:
            each.pop(name, None)


@fault("xl-instructions-lost", HISTORY, "translation/conversation/*")
class InstructionsLost(Translator):
    def pivot_request(self, turn, request):
        request.pop("instructions", None)
        request["input"] = [item for item in request["input"] if item.get("role") != "system"]


@fault("xl-history-reordered", HISTORY, "translation/conversation/responses-to-chat")
class UserMessagesFirst(Translator):
    def upstream_request(self, turn, body):
        body["messages"].sort(key=lambda message: message["role"] == "assistant")


@fault("xl-images-lost", HISTORY, "translation/images/*")
class ImagesLost(Translator):
    def pivot_request(self, turn, request):
        remove(request, "input_image")


@fault("xl-image-in-tool-message", VALID, "translation/images/responses-to-chat")
class ImageInToolMessage(Translator):
    def upstream_request(self, turn, body):
        if len(body["messages"]) > 1:
            attached = body["messages"].pop()
            body["messages"][-1]["content"] = attached["content"]


@fault("xl-parallel-calls-split", VALID, "translation/parallel-calls-replayed/responses-to-chat")
class OneMessageForEachCall(Translator):
    def upstream_request(self, turn, body):
        body["messages"] = [
            message | ({"tool_calls": [call]} if call else {})
            for message in body["messages"]
            for call in message.get("tool_calls", [None])
        ]


@fault("xl-results-paired-by-position", HISTORY, "translation/parallel-calls-replayed/*")
class ResultsPairedByPosition(Translator):
    def pivot_request(self, turn, request):
        for call, output in zip(
            typed(request, "function_call"), typed(request, "function_call_output"), strict=True
        ):
            output["call_id"] = call["call_id"]


@fault("xl-text-and-call-split", "translation/turn-in-one-message", "translation/text-and-call-replayed/*")
class TextAndCallSplit(Translator):
    def upstream_request(self, turn, body):
        message = body["messages"][1]
        body["messages"].insert(1, {"role": "assistant", "content": message.pop("content")})


@fault("xl-call-id-repeats", VALID, "translation/call-ids/*")
class CallIdsUntouched(Translator):
    def upstream_request(self, turn, body):
        for each in objects(body):
            each |= dict.fromkeys(each.keys() & {"id", "call_id", "tool_use_id"}, "functions.get_weather:0")


@fault("xl-tool-choice-lost", SETTINGS, "translation/tool-choice/*", "translation/allowed-tools/*")
class ToolChoiceLost(Translator):
    def pivot_request(self, turn, request):
        forget(request, "tool_choice")


@fault("xl-parallel-flag-lost", SETTINGS, "translation/tool-choice/responses-to-anthropic")
class ParallelFlagLost(Translator):
    def pivot_request(self, turn, request):
        forget(request, "parallel_tool_calls")


@fault("xl-output-format-lost", SETTINGS, "translation/output-settings/*")
class OutputFormatLost(Translator):
    def pivot_request(self, turn, request):
        request.pop("text", None)


@fault("xl-failover-loses-fields", SETTINGS, "translation/failover/*")
class FailsOverWithAnEditedRequest(Translator):
    def pivot_request(self, turn, request):
        turn.raw = json.dumps({name: value for name, value in request.items() if name != "max_output_tokens"})


@fault("xl-compaction-dropped", DROPPED, "translation/compaction/*")
class CompactionDropped(Translator):
    def pivot_request(self, turn, request):
        remove(request, "compaction", "compaction_trigger")


@fault(
    "xl-unknown-fields-dropped",
    DROPPED,
    "translation/unknown-previous-response/*",
    "translation/stop-sequence/*",
)
class UnknownFieldsDropped(Translator):
    options = Options(omit=frozenset({"previous_response_id", "stop", "stop_sequences"}))


@fault("xl-tool-type-silently-dropped", DROPPED, "translation/unknown-tool/*")
class UnknownToolDropped(Translator):
    options = Options(omit=frozenset({"local_shell"}))


@fault(
    "xl-refusal-unexplained", "translation/refusal-names-field", "translation/compaction/responses-to-chat"
)
class RefusalUnexplained(Translator):
    def refusal(self, error):
        return Refusal(500, "Conversion failed.")


@fault("xl-schema-dialect-refused", "translation/schema-adapted", "translation/schema-dialect/*")
class SchemaForwarded(Translator):
    def upstream_request(self, turn, body):
        body["tools"][0]["parameters"] = turn.body["tools"][0]["input_schema"]


@fault("cache-key-missing-on-bridge", "translation/cache-hint-carried", "translation/cache-*/*")
class CacheKeyMissing(Translator):
    def pivot_request(self, turn, request):
        forget(request, "prompt_cache_key")


@fault("xl-cache-key-unstable", "translation/cache-hint-carried", "translation/cache-key/*")
class CacheKeyUnstable(Translator):
    def pivot_request(self, turn, request):
        request["prompt_cache_key"] = uuid.uuid4().hex


@fault("xl-codex-tools-refused", "translation/served", "translation/codex-turn/*")
class OnlyFunctionsAccepted(Translator):
    def pivot_request(self, turn, request):
        if typed(request, "custom"):
            raise Refusal(400, "Only function tools are supported.")


@fault("xl-additional-tools-lost", OFFERED, "translation/additional-tools/*")
class AdditionalToolsLost(Translator):
    def pivot_request(self, turn, request):
        remove(request, "additional_tools")


@fault("xl-found-tools-lost", OFFERED, "translation/tool-search/*")
class FoundToolsLost(Translator):
    def pivot_request(self, turn, request):
        for output in typed(request, "tool_search_output"):
            output["tools"] = []


@fault("tool-flatten-collision", VALID, "translation/namespaces/*")
class NamespacesCollide(Translator):
    def upstream_request(self, turn, body):
        for each in objects(body["tools"]):
            if "name" in each:
                each["name"] = each["name"].rpartition("__")[2]


@fault("tool-flatten-name-too-long", VALID, "translation/long-tool-names/responses-to-chat")
class NamesNotShortened(Translator):
    def upstream_request(self, turn, body):
        for tool in body["tools"]:
            declared = turn.sent.declared[tool["function"]["name"]]
            tool["function"]["name"] = f"{declared.namespace}__{declared.name}"


@fault("xl-names-truncated", VALID, "translation/long-tool-names/*")
class NamesTruncated(Translator):
    def upstream_request(self, turn, body):
        for each in objects(body["tools"]):
            if "name" in each:
                each["name"] = turn.sent.declared[each["name"]].key.replace(".", "__")[:64]


@fault("tool-custom-history-lost", HISTORY, "translation/custom-tool/*")
class CustomHistoryLost(Translator):
    def pivot_request(self, turn, request):
        remove(request, "custom_tool_call", "custom_tool_call_output")


@fault("tool-internal-type-leaked", VALID, "translation/custom-tool/responses-to-chat")
class InternalTypeLeaked(Translator):
    def upstream_request(self, turn, body):
        body["tools"][-1]["type"] = "responses_custom_tool"


@fault("xl-reasoning-content-not-replayed", REASONING, "translation/reasoning-replayed/responses-to-chat")
class ReasoningNotReplayed(Translator):
    def upstream_request(self, turn, body):
        forget(body, "reasoning_content")


@fault("xl-thinking-signature-lost", REASONING, "translation/reasoning-replayed/*anthropic*")
class SignatureLost(Translator):
    def pivot_event(self, turn, event):
        forget(event, "encrypted_content")
        return [event]


class ReasoningBecomesThinking(Translator):
    def upstream_request(self, turn, body):
        states = [item.get("encrypted_content", "") for item in typed(turn.body, "reasoning")]
        body["messages"][1]["content"][:0] = [
            {"type": "thinking", "thinking": "x", "signature": s} for s in states
        ]


fault("xl-unsigned-thinking", VALID, "translation/reasoning-from-elsewhere/*")(ReasoningBecomesThinking)
fault("xl-foreign-signature", "translation/no-foreign-reasoning", "translation/reasoning-from-elsewhere/*")(
    ReasoningBecomesThinking
)


@fault("xl-budget-above-limit", VALID, "translation/thinking-budget/*")
class BudgetAboveLimit(Translator):
    options = Options(max_tokens=8192)

    def upstream_request(self, turn, body):
        body["thinking"] = {"type": "enabled", "budget_tokens": 30000}
