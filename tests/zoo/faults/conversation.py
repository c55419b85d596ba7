"""Gateways whose faults show only when the client sends back what it received."""

from aiohttp import web

from tests.zoo.base import EditsEvents, Gateway
from tests.zoo.keeper import fault
from tests.zoo.legal import EditsReplies, KeepsHistory, RenamesIds, with_strings
from tests.zoo.rewriters import EditsInput, EditsOutput, Rebuilds, kind_of, without

LOOP, CIPHERTEXT, RESTORED = "conversation/tool-loop", "request/ciphertext-kept", "request/ids-restored"


@fault("enc-content-not-carried", CIPHERTEXT, LOOP, "conversation/not-streamed")
class ReplaysNoCiphertext(EditsInput):
    def item(self, item):
        return without(item, "encrypted_content")


@fault("enc-content-not-returned", "reply/items-kept", LOOP, "conversation/not-streamed")
class ReturnsNoCiphertext(EditsOutput):
    def item(self, item):
        return without(item, "encrypted_content")


@fault("enc-include-dropped", "request/fields-kept", LOOP)
class AsksForNoCiphertext(Rebuilds):
    def edit(self, turn, body):
        return without(body, "include")


@fault("enc-old-reasoning-pruned", CIPHERTEXT, LOOP)
class PrunesEarlierTurns(EditsInput):
    def input(self, items):
        last = max(index for index, item in enumerate(items) if item.get("role") == "user")
        return [item for index, item in enumerate(items) if index > last or kind_of(item) != "reasoning"]


@fault("enc-early-ciphertext-kept", CIPHERTEXT, "conversation/late-ciphertext")
class ClosesWithTheAnnouncedItem(EditsEvents):
    def events(self, turn, event):
        for earlier in turn.events if event["type"] == "response.output_item.done" else ():
            if earlier.get("output_index") == event["output_index"] and "item" in earlier:
                early = earlier["item"].get("encrypted_content")
                event["item"] |= {"encrypted_content": early} if early else {}
        return [event]


@fault("enc-wrapped-not-unwrapped", CIPHERTEXT, LOOP)
class UnwrapsOnlyIds(RenamesIds):
    def unwrap(self, key, text):
        return text if key == "encrypted_content" else super().unwrap(key, text)


@fault("cache-prefix-rewritten", "request/items-kept", LOOP, "request/untidy-history")
class HoistsDeveloperMessages(EditsInput):
    def input(self, items):
        return sorted(items, key=lambda item: item.get("role") != "developer")


@fault("state-wrapped-id-not-unwrapped", RESTORED, "conversation/references")
class UnwrapsOnlyTheInput(RenamesIds):
    def edit(self, turn, body):
        return super().edit(turn, body) | {key: body[key] for key in ("tools",) if key in body}


@fault("state-previous-id-not-unwrapped", RESTORED, "conversation/by-id")
class ForgetsThePreviousId(RenamesIds):
    def unwrap(self, key, text):
        return text if key == "previous_response_id" else super().unwrap(key, text)


@fault("state-previous-id-dropped", "request/fields-kept", "conversation/by-id")
class IsStateless(Rebuilds):
    def edit(self, turn, body):
        return without(body, "previous_response_id")


@fault("ev-minted-id-too-long-natively", RESTORED, "conversation/long-ids")
class LengthensIds(EditsReplies):
    def change(self, turn, value):
        ids = ("id", "item_id", "call_id")
        return with_strings(value, lambda key, text: f"{text}__channel_primary" if key in ids else text)


@fault("ev-minted-id-wrong-prefix-natively", "response/id-prefix", "conversation/long-ids")
class HasOnePrefix(EditsReplies):
    def change(self, turn, value):
        return with_strings(value, lambda key, text: f"item_{text}" if key in ("id", "item_id") else text)


@fault("enc-blob-drift-duplicates", "conversation/history-rebuilt", "conversation/by-id-resealed")
class MatchesItemsByValue(KeepsHistory):
    def remembered(self, turn, output):
        done = [event["item"] for event in turn.events if event["type"] == "response.output_item.done"]
        return super().remembered(turn, done + [item for item in output if item not in done])


@fault("cmp-trigger-crashes-store", "conversation/history-rebuilt", "conversation/by-id-compacted")
class OnlyEverAppends(KeepsHistory):
    def remembered(self, turn, output):
        return turn.history + output


@fault("state-history-one-turn-deep", "conversation/history-rebuilt", "conversation/by-id")
class RemembersOnlyOutput(KeepsHistory):
    def remembered(self, turn, output):
        return output


@fault("state-answer-cached", "errors/no-false-success", "conversation/asked-again")
class CachesAnswers(Gateway):
    async def forward(self, turn):
        cache = turn.route.setdefault("cache", {})
        if turn.raw in cache:
            return web.Response(body=cache[turn.raw], content_type="application/json")
        response = await super().forward(turn)
        if isinstance(response, web.Response):
            cache[turn.raw] = response.body
        return response
