from tests.zoo.base import EditsEvents, EditsRequests, Gateway
from tests.zoo.keeper import fault


@fault("codex-call-id-lost", "codex/completes", "codex/tool-turn")
class DropsCallIds(EditsEvents):
    def events(self, turn, event):
        event.get("item", {}).pop("call_id", None)
        return [event]


@fault("codex-trigger-filtered", "codex/completes", "codex/compaction")
class FiltersItems(EditsRequests):
    def edit(self, turn, body):
        if isinstance(body["input"], list):
            body["input"] = [item for item in body["input"] if item.get("type") != "compaction_trigger"]
        return body


@fault("codex-search-unrouted", "codex/completes", "codex/search")
class HasNoSearch(Gateway):
    paths = ("/responses",)


@fault("fuzz-private-keys-stripped", "request/fields-kept", "fuzz/request")
class KeepsIdentifiersOnly(EditsRequests):
    def edit(self, turn, body):
        return {
            key: value
            for key, value in body.items()
            if key.isidentifier() and key.isascii() and key.islower()
        }


@fault("fuzz-events-by-allow-list", "reply/events-kept", "fuzz/reply")
class RelaysKnownFamilies(EditsEvents):
    def events(self, turn, event):
        return [] if "future" in event["type"] or event["type"].endswith("_part") else [event]
