"""What the upstream received, against what the client sent."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

from hopspec.checks import request_meaning
from hopspec.checks.jsondiff import Difference, Entry, differences, parse_object
from hopspec.exchange import Attempt, Exchange
from hopspec.requirements import Requirement, breaks, degraded, must, should, works
from hopspec.results import Violation
from hopspec.text import one_line
from hopspec_wire.jsontext import Json

_PROFILES = "hopspec's profiles: `transparent` changes only `model`, and `semantic` loses no meaning"

ACCEPTED = must(
    "request/accepted",
    "A request that the API allows reaches an upstream, whatever items, tools and fields it holds.",
    source="Codex sends items and fields that no published schema lists, and each release adds more",
    codex=breaks("The turn fails, and so does every later one that repeats the same history."),
    sdk=breaks("The call raises."),
    fix="Read only `model` from the body, and treat the rest as opaque.",
)
PATH_KEPT = must(
    "request/path-kept",
    "The upstream is called with the client's method, at its base URL plus the client's path.",
    source="OpenAI API reference",
    codex=breaks("The upstream answers 404, or answers another question."),
    sdk=breaks("The call raises, or returns another kind of object."),
    fix="Append the path after `/v1` to the upstream's base URL.",
)
QUERY_KEPT = should(
    "request/query-kept",
    "The query string reaches the upstream.",
    source="Codex sends `client_version` and a provider's `query_params`, such as Azure's `api-version`",
    codex=degraded("A provider's `query_params` have no effect."),
    sdk=degraded("`extra_query` has no effect."),
    fix="Copy the query string to the upstream URL.",
)
MODEL_MAPPED = must(
    "request/model-mapped",
    "The upstream receives the model name that the route gives it.",
    source="The route in the plan",
    codex=breaks("The upstream refuses the name, or another model answers and is paid for."),
    sdk=breaks("The upstream refuses the name, or another model answers and is paid for."),
    fix="Replace the value of the top-level `model` key, on every route and in every attempt.",
)
FIELDS_KEPT = must(
    "request/fields-kept",
    "Every request field reaches the upstream with its value and type, also one that the gateway does not know.",
    source=_PROFILES,
    codex=degraded("The upstream silently runs with its default in place of what Codex asked for."),
    sdk=degraded("The option is silently ignored."),
    fix="Do not rebuild the body from a model of known fields. Forward the client's bytes with `model` replaced.",
)
ITEMS_KEPT = must(
    "request/items-kept",
    "Every input item reaches the upstream whole and in its place, also one of an unknown type.",
    source=_PROFILES,
    codex=breaks("The model answers a conversation other than the one that took place, with HTTP 200."),
    sdk=breaks("The model answers a conversation other than the one that was sent, with HTTP 200."),
    fix="Treat `input` as opaque: do not filter, reorder or re-model its items.",
)
TOOLS_KEPT = must(
    "request/tools-kept",
    "Every tool declaration and the tool choice reach the upstream unchanged, wherever they are declared.",
    source="Codex declares custom, namespace and search tools, and in its lite dialect puts them in `input`",
    codex=breaks("The model says that it cannot run commands or edit files."),
    sdk=breaks("The model does not call the tool, or calls it wrongly."),
    fix="Forward `tools`, `tool_choice` and `additional_tools` items as they came, unknown types included.",
)
TRIGGER_KEPT = must(
    "compaction/trigger-kept",
    "A `compaction_trigger` input item, which asks the upstream to condense the conversation, is forwarded.",
    source="Codex 0.177.4, observed: it needs exactly one `compaction` item in the reply",
    codex=breaks(
        "When a conversation nears the context limit, Codex ends its input with this item and expects one "
        "encrypted `compaction` item back, which replaces the history. Without the trigger the model just "
        "chats, Codex stops with a fatal error, and the conversation cannot go on."
    ),
    sdk=degraded("Code that asks for a compaction gets an ordinary message."),
    fix="Forward input items of unknown type as they came. If the upstream cannot compact, refuse with a 400.",
)
CIPHERTEXT_KEPT = must(
    "request/ciphertext-kept",
    "`encrypted_content` reaches the upstream byte for byte as that upstream issued it.",
    source="With `store: false`, reasoning and compacted history exist only as this ciphertext",
    codex=breaks("The upstream refuses the turn, or the model loses its reasoning and compacted history."),
    sdk=breaks("The upstream refuses the request, or the model loses its reasoning."),
    fix="Leave `encrypted_content` and its item alone. If you wrap it on the way out, unwrap it on the way in.",
)
CACHE_KEY_KEPT = must(
    "request/cache-hint-kept",
    "The client's `prompt_cache_key` and cache options reach the upstream, unless configured otherwise.",
    source="OpenAI's prompt caching guide: the key routes a request to its cache",
    codex=degraded("Each turn pays the full price for the whole history."),
    sdk=degraded("Cache hits are lost, and input is paid for at the full price."),
    fix="Forward the `prompt_cache_*` fields unchanged.",
)
UNCHANGED = must(
    "transparent/request-unchanged",
    "A transparent gateway adds nothing to a request, and keeps the order of its keys.",
    source=_PROFILES,
    codex=degraded("An added default can be refused, and key order steers the output of a schema."),
    sdk=degraded("An added default can be refused, and key order steers the output of a schema."),
    fix='Replace `model` in the original bytes, or declare `profile = "semantic"`.',
)
NOTHING_INJECTED = must(
    "request/nothing-injected",
    "The gateway sets no option that steers the model, such as a token limit, instructions or a tool choice.",
    source=_PROFILES,
    codex=degraded("The answer is cut short or steered by a setting that the user cannot see."),
    sdk=degraded("The call runs with a setting that the caller did not give, or is refused because of it."),
    fix="Leave absent keys absent. The upstream has defaults of its own.",
)
IDS_RESTORED = must(
    "request/ids-restored",
    "An id that the gateway replaced in a reply goes back upstream in a form that the upstream accepts.",
    source="The upstream looks up responses, items and containers by its own ids, and refuses long ones",
    codex=breaks("The upstream refuses each later turn of the conversation."),
    sdk=breaks("A call that continues an earlier response, or reuses a container, raises."),
    fix="Unwrap your ids wherever a client can send them back: in `input`, `tools` and `previous_response_id`.",
)
FORM_KEPT = should(
    "request/form-kept",
    "A request keeps its form: no added default, no null for an absent key or the reverse, no reordered schema.",
    source="Strict upstreams refuse options that were not asked for, and a schema's order steers generation",
    codex=works("Not affected, unless the upstream is strict."),
    sdk=works("Not affected, unless the upstream is strict."),
    fix="Serialise only the keys that the client set, in their order, and leave numbers as they were written.",
)

_TOOLS = ("tools", "additional_tools", "tool_choice", "parallel_tool_calls")
_FIELDS = {
    *_TOOLS,
    *("access_programs", "background", "background_options", "client_metadata", "context_management"),
    *("conversation", "image", "include", "input", "instructions", "max_output_tokens", "max_tool_calls"),
    *("metadata", "model", "moderation", "previous_response_id", "prompt", "prompt_cache_key", "reasoning"),
    *("prompt_cache_options", "prompt_cache_retention", "safety_identifier", "service_tier", "store"),
    *("storage_routing", "stream", "stream_options", "temperature", "text", "top_logprobs", "top_p"),
    *("truncation", "user", "id", "commands", "settings"),
}
_BY_WEIGHT = {"form": FORM_KEPT, "injected": NOTHING_INJECTED, "wrapped": IDS_RESTORED}


def check_request(
    exchange: Exchange, attempt: Attempt, *, transparent: bool, renamed: dict[str, str]
) -> Iterator[Violation]:
    """`renamed` maps each value that the gateway showed the client to the upstream's own."""
    yield from _check_target(exchange, attempt)
    sent, received = parse_object(exchange.request_body), parse_object(attempt.request.body)
    if sent is None:
        return
    if received is None:
        actual = one_line(attempt.request.body or attempt.request.raw_body) or "(empty)"
        yield Violation.of(FIELDS_KEPT, "The upstream received no JSON object.", detail="$", actual=actual)
        return
    if "model" in sent:
        sent["model"] = _expected_model(attempt, sent["model"], received.get("model"))
    moved = attempt.label != "a" or attempt.request is not exchange.attempts[0].request
    streams = exchange.path.partition("?")[0] == "/responses"
    faults = request_faults(sent, received, transparent=transparent, renamed=renamed, streams=streams)
    for difference, requirement in faults:
        excused = difference.label().startswith(tuple(exchange.terms.may_change))
        if not excused and not (moved and _foreign(difference)):
            message = f"On the way to the upstream, {difference.sentence()}."
            yield Violation.of(requirement, message, detail=_cause(difference), **difference.evidence())


def request_faults(
    sent: Json, received: Json, *, transparent: bool, renamed: dict[str, str], streams: bool = True
) -> Iterator[tuple[Difference, Requirement]]:
    """Each difference that the profile forbids, with the requirement that it breaks.

    On a route that `streams`, a semantic gateway may ask for a stream and fold it, or the reverse.
    """
    if transparent:
        yield from ((found, _strictly(found)) for found in differences(sent, received) if _counts(found))
        return
    for found, weight in request_meaning.weighed(sent, received, renamed, streams=streams):
        yield found, _BY_WEIGHT.get(weight) or _concern(found)


def _check_target(exchange: Exchange, attempt: Attempt) -> Iterator[Violation]:
    path, _, query = exchange.path.partition("?")
    request = attempt.request
    expected, actual = f"{exchange.method} /v1{path}", f"{request.method} {request.path}"
    if expected.rstrip("/") != actual.rstrip("/") and request.method != "WS":
        message = "The upstream was called at another route."
        yield Violation.of(PATH_KEPT, message, detail=path, expected=expected, actual=one_line(actual))
    forwarded = request.target.partition("?")[2]
    if not set(parse_qsl(query, True)) <= set(parse_qsl(forwarded, True)):
        message = "The query string did not reach the upstream whole."
        yield Violation.of(QUERY_KEPT, message, expected=f"?{query}", actual=one_line(f"?{forwarded}"))


def _expected_model(attempt: Attempt, asked: Any, received: Any) -> Any:
    model = attempt.endpoint.model
    if model is None:
        return received or asked
    return asked if asked == f"{model}-second" else model


def _cause(difference: Difference) -> str:
    """What names a root cause: a top-level field, or a field of one type of item or tool."""
    kind, path = difference.kind, difference.path
    if kind == "order":
        return "order"
    if kind == "missing" and difference.expected is None and not difference.is_data:
        return "null"
    if kind == "missing" and len(path) == 1 and path[0] not in _FIELDS:
        return "unknown"  # Whoever drops one field that no client has today drops them all.
    return difference.label(3 if len(path) > 1 and isinstance(path[1], Entry) else 1)


def _foreign(difference: Difference) -> bool:
    """On a retry, or for another upstream, reasoning that it could not decrypt may be left out whole."""
    lost = difference.expected
    return (
        difference.kind == "missing"
        and difference.label() == "input[reasoning]"
        and "encrypted_content" in lost
    )


def _counts(difference: Difference) -> bool:
    """`model` is the gateway's to write, so it may stand anywhere."""
    if difference.kind != "order" or difference.path:
        return True
    before, after = (
        [key for key in keys if key != "model"] for keys in (difference.expected, difference.actual)
    )
    return before != after


def _strictly(difference: Difference) -> Requirement:
    if difference.kind == "spelling":
        return FORM_KEPT
    if difference.kind == "order" or (difference.kind == "added" and difference.key):
        return UNCHANGED
    return _concern(difference)


def _concern(difference: Difference) -> Requirement:
    label, top = difference.label(), difference.label(1)
    if label.startswith("input[compaction_trigger]"):
        return TRIGGER_KEPT
    lost = difference.expected
    if difference.key == "encrypted_content" or (isinstance(lost, dict) and lost.get("encrypted_content")):
        return CIPHERTEXT_KEPT
    if top in _TOOLS or label.startswith("input[additional_tools]"):
        return TOOLS_KEPT
    if top.startswith("prompt_cache_"):
        return CACHE_KEY_KEPT
    return {"model": MODEL_MAPPED, "input": ITEMS_KEPT, "instructions": ITEMS_KEPT}.get(top, FIELDS_KEPT)
