"""Chat Completions and Anthropic Messages: the same replies, through wire's translators."""

from typing import TYPE_CHECKING

from hopspec_mock.answer import is_streamed
from hopspec_mock.journal import Request
from hopspec_mock.reply import Reply
from hopspec_mock.simulator import ciphertext, dialect_rules
from hopspec_mock.simulator.refusal import Refusal
from hopspec_mock.simulator.vendor import CHAT
from hopspec_mock.streams import Generation, events_of
from hopspec_wire import anthropic, chat
from hopspec_wire.jsontext import Json
from hopspec_wire.pivot.fields import Untranslatable
from hopspec_wire.pivot.follow import contents
from hopspec_wire.pivot.seal import seal, unseal

if TYPE_CHECKING:
    from hopspec_mock.simulator.vendor import Vendor


def serve(vendor: "Vendor", request: Request, reply: Reply, token: str) -> list[Json] | Json:
    is_chat, secret = request.path == CHAT, vendor.upstream.secret
    body = _as_responses(request, reply.validate, is_chat)
    if reply.validate:
        check = dialect_rules.check_chat if is_chat else dialect_rules.check_anthropic
        check(request, vendor.upstream)
    made = vendor.generate(request, body, reply._with(validate=False), token)
    output = [
        _native(item, secret, is_chat) if item.get("type") == "reasoning" else item for item in made.output
    ]
    response = made.response | {"output": output}
    if is_streamed(request, reply):
        writer = (chat.StreamWriter if is_chat else anthropic.StreamWriter)(request.json)
        events = events_of(Generation(response, output, made.ending), reply.deltas)
        return [written for event in events for written in writer.feed(event)]
    if made.ending == "failed":
        raise Refusal(made.response["error"]["message"], made.response["error"]["code"], status=500)
    return chat.write_reply(response) if is_chat else anthropic.write_reply(response)


def _as_responses(request: Request, validate: bool, is_chat: bool) -> Json:
    try:
        body: Json = (chat if is_chat else anthropic).read_request(request.json).request
    except Untranslatable as error:
        if validate:
            raise Refusal(f"Invalid {error}.", "invalid_value", error.param) from None
        body = {"model": request.json.get("model", "")}
    if is_chat and body.get("reasoning"):
        body["reasoning"] = body["reasoning"] | {"summary": "auto"}
    if not is_chat:  # Anthropic caches what is marked, and has no key.
        body["prompt_cache_key"] = "marked" if b'"cache_control"' in request.body else None
    return body | {"store": False, "previous_response_id": None}


def _native(reasoning: Json, secret: bytes, is_chat: bool) -> Json:
    """Reasoning as that vendor issues it: bare text for Chat, and for Anthropic a signature of the text."""
    state = reasoning["encrypted_content"] or ""
    if ciphertext.unseal(secret, "reasoning", None, state) is not None:
        state = "" if is_chat else dialect_rules.signature(secret, contents(reasoning)["thought"])
    is_bare = state and not is_chat and unseal(state, "encrypted_content")[0] is None
    return reasoning | {"encrypted_content": seal("thinking", state) if is_bare else state}
