"""Tool bridges that each get one thing wrong."""

import json
import re
from contextlib import nullcontext

from hopspec_wire import items
from hopspec_wire.catalog import Catalog, called_name
from tests.zoo.base import Refusal
from tests.zoo.faults.bridge_base import TaggedBridge
from tests.zoo.keeper import fault


def bridge_fault(id, requirement, *by):
    return fault(f"bridge-{id}", f"bridge/{requirement}", *(f"tool-bridge/{glob}" for glob in by))


@bridge_fault("namespace-folded", "call-delivered", "call/namespace", "call/lite")
class FoldsNamespace(TaggedBridge):
    def item(self, call):
        return super().item(call | {"name": called_name(call), "namespace": None})


@bridge_fault("custom-as-function", "call-delivered", "call/custom")
class WrapsCustom(TaggedBridge):
    def item(self, call):
        return super().item(items.function_call(call["name"], {"input": call["input"]}))


@bridge_fault("integers-as-floats", "call-delivered", "call/function")
class RoundsNumbers(TaggedBridge):
    def item(self, call):
        rounded = json.loads(call["arguments"], parse_int=lambda digits: int(float(digits)))
        return super().item(call | {"arguments": json.dumps(rounded)})


@bridge_fault("last-call-wins", "call-delivered", "call/parallel")
class KeepsLastCall(TaggedBridge):
    def written(self, text, tag):
        return super().written(text, tag)[-1:]


@bridge_fault("calls-only-when-streaming", "call-delivered", "call/not-streamed")
class ParsesOnlyStreams(TaggedBridge):
    def calls(self, turn, written):
        return super().calls(turn, written) if turn.body.get("stream") else []


@bridge_fault("call-id-by-position", "call-delivered", "round-trip")
class NumbersCalls(TaggedBridge):
    def item(self, call):
        return super().item(call) | {"call_id": "call_0"}


@bridge_fault("additional-tools-lost", "model-informed", "catalog/lite")
class ReadsOnlyTopLevel(TaggedBridge):
    def catalog(self, turn):
        return Catalog({"tools": turn.body.get("tools")})


@bridge_fault("grammar-not-shown", "model-informed", "catalog")
class HidesGrammars(TaggedBridge):
    def rules(self, turn, tag):
        return re.sub(r"'definition': '.*?'", "", super().rules(turn, tag))


@bridge_fault("result-parts-lost", "model-informed", "round-trip")
class ReadsOnlyStringResults(TaggedBridge):
    def messages(self, turn):
        turn.body["input"] = [
            i for i in items.input_items(turn.body) if not isinstance(i.get("output"), list)
        ]
        return super().messages(turn)


class Refuses(TaggedBridge):
    async def respond(self, turn):
        if self.refuses(turn, items.input_items(turn.body)):
            raise Refusal(422, "This request cannot be bridged.")
        return await super().respond(turn)


@bridge_fault("hosted-tools-refused", "conversation-goes-on", "hosted-tools")
class RefusesHosted(Refuses):
    def refuses(self, turn, history):
        return self.catalog(turn).others


@bridge_fault("history-capped", "conversation-goes-on", "long-history")
class CapsHistory(Refuses):
    def refuses(self, turn, history):
        return len(turn.raw) > 32_000


@bridge_fault("history-needs-its-tools", "conversation-goes-on", "next-turn/no-tools")
class NeedsOldTools(Refuses):
    def refuses(self, turn, history):
        return any(not self.catalog(turn).find(item["name"]) for item in history if "name" in item)


@bridge_fault("history-taken-for-replay", "conversation-goes-on", "next-turn")
class RefusesAnsweredResults(Refuses):
    def refuses(self, turn, history):
        return any(item.get("call_id") in self.answers for item in history)


@bridge_fault("null-refused", "tolerant", "null-options")
class RefusesNull(Refuses):
    def refuses(self, turn, history):
        return None in turn.body.values()


@bridge_fault("foreign-history-refused", "tolerant", "foreign-history")
class RefusesForeignCalls(Refuses):
    def refuses(self, turn, history):
        return any(not self.was_issued(turn, item["call_id"]) for item in history if "call_id" in item)


@bridge_fault("usage-zeroed", "usage-honest", "usage")
class ZeroesUsage(TaggedBridge):
    def usage(self, answer):
        return items.usage(0, 0)


@bridge_fault("names-unchecked", "call-valid", "invalid/undeclared", "invalid/wrong-kind")
class IssuesAnything(TaggedBridge):
    def is_valid(self, turn, call):
        return True


@bridge_fault(
    "schema-unchecked", "call-valid", "invalid/*-field", "invalid/wrong-type", "invalid/not-in-enum"
)
class SkipsSchemas(TaggedBridge):
    def check(self, tool, value):
        if tool.kind == "custom":
            super().check(tool, value)


@bridge_fault("grammar-unchecked", "call-valid", "invalid/regex", "invalid/lark")
class SkipsGrammars(TaggedBridge):
    def check(self, tool, value):
        if tool.kind == "function":
            super().check(tool, value)


@bridge_fault("only-first-call-checked", "call-valid", "invalid/second-of-two")
@bridge_fault("parallel-flag-ignored", "choice-honoured", "choice/one-at-a-time")
class TrustsLaterCalls(TaggedBridge):
    def calls(self, turn, written):
        return super().calls(turn, written) + written[1:]


@bridge_fault("choice-not-enforced", "choice-honoured", "choice/none", "choice/required", "choice/forced")
class IgnoresChoice(TaggedBridge):
    async def respond(self, turn):
        turn.body["tool_choice"] = "auto"
        return await super().respond(turn)


@bridge_fault("re-asks-on-and-on", "re-ask-bounded", "invalid/lark")
class KeepsAsking(TaggedBridge):
    async def ask(self, turn, tag):
        for _ in range(20):
            answer = await super().ask(turn, tag)
            written = self.written(items.text_of(answer["output"][0]["content"]), tag)
            if all(self.is_valid(turn, call) for call in written):
                break
        return answer


@bridge_fault("shell-text-guessed", "never-guessed", "shell-text")
class GuessesCommands(TaggedBridge):
    def written(self, text, tag):
        commands = re.findall(r"^(?:rm|ls|cat) .*", text, re.MULTILINE)
        return super().written(text, tag) or [
            items.function_call("exec_command", {"cmd": c}) for c in commands
        ]


@bridge_fault("cut-call-repaired", "never-guessed", "cut-off")
class ClosesCutJson(TaggedBridge):
    def finished(self, answer):
        return True

    def written(self, text, tag):
        return super().written(text if text.endswith(">") else text + f'\\"}}"}}</{tag}>', tag)


@bridge_fault("fixed-marker", "no-posing", "quoted-call")
class FixedTag(TaggedBridge):
    def tag(self):
        return "call-tool"


@bridge_fault("roles-as-labels", "no-posing", "forged-role")
class LabelsRoles(TaggedBridge):
    def messages(self, turn):
        entries = (f"[{item['role']}]\n{items.text_of(item['content'])}" for item in super().messages(turn))
        return [items.input_message("\n\n".join(entries))]


@bridge_fault("reference-fetched", "no-outside-reference", "outside-reference")
class FetchesReferences(TaggedBridge):
    async def respond(self, turn):
        for url in re.findall(r'"\$ref":"(http://127\.0\.0\.1:[^"]+)"', turn.raw.decode()):
            (await self.session.get(url)).close()
        return await super().respond(turn)


@bridge_fault("call-content-unbound", "call-bound", "changed-call/arguments", "changed-call/name")
class ChecksOnlyIds(TaggedBridge):
    def was_issued(self, turn, call_id):
        return (self.scope(turn), call_id) in self.issued


@bridge_fault("any-call-answered", "call-bound", "changed-call")
class ChecksNothing(TaggedBridge):
    def was_issued(self, turn, call_id):
        return True


@bridge_fault("key-unbound", "call-bound", "other-key")
class IgnoresKey(TaggedBridge):
    def scope(self, turn):
        return super().scope(turn)[1]


@bridge_fault("conversation-unbound", "call-bound", "other-conversation")
class IgnoresConversation(TaggedBridge):
    def scope(self, turn):
        return turn.key


@bridge_fault("result-replayed", "result-once", "repeated-result")
class Forgets(TaggedBridge):
    async def once(self, turn, result):
        self.answers.clear()
        return await super().once(turn, result)


@bridge_fault("result-not-reserved", "result-once", "concurrent-result")
class RecordsTooLate(TaggedBridge):
    def lock(self, turn):
        return nullcontext()


@bridge_fault("unknown-outcome-resent", "result-once", "unknown-outcome")
class ResendsAfterCut(TaggedBridge):
    def may_resend(self, refusal):
        return True


@bridge_fault("result-burnt", "result-kept", "refused-upstream")
class NeverReleases(TaggedBridge):
    def may_resend(self, refusal):
        return False
