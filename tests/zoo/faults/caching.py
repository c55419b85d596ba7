import json
import time
import uuid

from tests.zoo.base import EditsRequests, Gateway
from tests.zoo.careful import Hinting
from tests.zoo.keeper import fault

SESSION, PREFIX, HINTS = "caching/session-stable", "caching/prefix-stable", "cache-hints/follows-mode"


@fault("cache-session-id-per-request", SESSION, "caching/derived-session/from-key")
class InventsASession(Gateway):
    def request_headers(self, turn):
        headers = super().request_headers(turn)
        headers.setdefault("session-id", str(uuid.uuid4()))
        return headers


@fault("cache-key-per-request", SESSION, "caching/derived-session/from-header")
class InventsAKey(EditsRequests):
    profile = "semantic"

    def edit(self, turn, body):
        return {"prompt_cache_key": str(uuid.uuid4())} | body


@fault("cache-prefix-reordered", PREFIX, "caching/prefix")
class PutsDevelopersFirst(EditsRequests):
    profile = "semantic"

    def edit(self, turn, body):
        if isinstance(body["input"], list):
            body["input"].sort(key=lambda item: item.get("role") != "developer")
        return body


@fault("cache-prefix-has-the-time", PREFIX, "caching/prefix")
class TellsTheTime(EditsRequests):
    profile = "semantic"

    def edit(self, turn, body):
        return {"instructions": f"The time is {time.time()}."} | body


@fault("cache-openrouter-hint-missing", HINTS, "cache-hints/responses/openrouter-session")
class SendsNoSessionHeader(Hinting):
    request_headers = Gateway.request_headers


@fault("cache-key-too-long", HINTS, "cache-hints/responses/auto", "cache-hints/responses/openai-key")
class CutsNothing(Hinting):
    def hinted(self, turn, body):
        return {"prompt_cache_key": self.conversation(turn)} | body if self.conversation(turn) else body


@fault("cache-model-mode-ignored", HINTS, "cache-hints/responses/model-*")
class ReadsTheUpstreamsModeOnly(Hinting):
    def mode(self, turn):
        turn.upstream.pop("model_cache_hints", None)
        return super().mode(turn)


@fault("cache-none-keeps-fields", HINTS, "cache-hints/responses/none")
class RemovesNothing(Hinting):
    def hinted(self, turn, body):
        return super().hinted(turn, body) if self.mode(turn) == "openai-key" else body


@fault("cache-hints-from-first-attempt", HINTS, "cache-hints/failover")
class EditsInPlace(Hinting):
    def request_body(self, turn):
        turn.raw = super().request_body(turn)
        return turn.raw


@fault("cache-hints-copied-to-chat", HINTS, "cache-hints/chat")
class CopiesTheKeyToChat(Gateway):
    """Translates just enough for a text prompt, and knows no modes."""

    profile, features = "semantic", (*Hinting.features, "translation")

    def url(self, turn):
        return turn.upstream["url"] + (
            "/chat/completions" if turn.upstream["protocol"] == "chat" else turn.path
        )

    def request_body(self, turn):
        if turn.upstream["protocol"] != "chat":
            return super().request_body(turn)
        kept = {name: value for name, value in turn.body.items() if name.startswith("prompt_cache_")}
        messages = [{"role": "user", "content": turn.body["input"]}]
        return json.dumps({"model": turn.upstream["model"], "messages": messages, **kept}).encode()
