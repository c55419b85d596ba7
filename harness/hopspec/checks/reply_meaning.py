"""What the reply says, against what the upstream said. Every profile keeps this much."""

from collections.abc import Iterator
from typing import Any

from hopspec.checks.jsondiff import Difference, differences
from hopspec.checks.said import Said
from hopspec.requirements import Requirement, breaks, degraded, must, should, works
from hopspec.results import Violation
from hopspec.text import one_line

_SOURCE = "hopspec's profiles: even `semantic` loses no meaning"

OUTPUT_KEPT = must(
    "reply/items-kept",
    "Every output item reaches the client whole and in its place, also one of an unknown type.",
    source="Codex builds its history from `response.output_item.done` alone, and dispatches on each field",
    codex=breaks("An answer, a tool call or a compaction is lost or wrong, often with exit status 0."),
    sdk=breaks("`output` is not what the model produced."),
    fix="Relay items as opaque JSON. A failed parse on the side must never change what is relayed.",
)
EVENTS_KEPT = must(
    "reply/events-kept",
    "Every `response.*` event reaches the client in order, also one of an unknown type.",
    source=_SOURCE,
    codex=degraded("Progress is not shown, and state that such events carry is lost."),
    sdk=degraded("Code that reads these events never sees them."),
    fix="Relay frames whatever their type.",
)
ENDING_KEPT = must(
    "reply/ending-kept",
    "A response ends for the client as it ended upstream: the same status, error code and reason.",
    source="Codex 0.177.4, observed: it retries, compacts or stops according to these",
    codex=breaks(
        "It retries what can never succeed, or takes a failed or truncated turn for a finished one."
    ),
    sdk=breaks("`status`, `error` or `incomplete_details` is wrong."),
    fix="Relay the terminal event as it came.",
)
USAGE_KEPT = must(
    "reply/usage-kept",
    "The client gets the upstream's token counts, cached and reasoning tokens included.",
    source="Codex compacts by these counts, and users check their bills by them",
    codex=degraded("It compacts too early or too late, and shows wrong usage."),
    sdk=degraded("`usage` is wrong."),
    fix="Relay `usage` with its details objects, streamed and not.",
)
BODY_KEPT = must(
    "reply/body-kept",
    "The reply of a route other than `/responses`, such as search, reaches the client with all its fields.",
    source=_SOURCE,
    codex=breaks("The model gets error text in place of the result, and the run still exits 0."),
    sdk=breaks("The returned object is not what the upstream sent."),
    fix="Relay the body untranslated.",
)
REPLY_FIELDS_KEPT = must(
    "reply/fields-kept",
    "What the upstream adds to a response or an event reaches the client, also a field that the gateway "
    "does not know.",
    source=_SOURCE,
    codex=works("Not affected today; new releases read new fields."),
    sdk=degraded("The field, such as `service_tier` or `logprobs`, is missing."),
    fix="Keep unknown keys when re-encoding a response or an event.",
)
EXTRAS_KEPT = should(
    "reply/extras-kept",
    "Details that the client can do without reach it: the request's echo, and a vendor's private events.",
    source=_SOURCE,
    codex=works("Not affected today; new releases read new fields."),
    sdk=degraded("The field is missing from the response object."),
    fix="Keep unknown keys and events when re-encoding a reply.",
)

_RENAMABLE = {
    *("id", "call_id", "item_id", "response_id", "previous_response_id", "approval_request_id", "caller_id"),
    *("container", "container_id", "encrypted_content"),
}
_FREE = {"model", "created_at", "completed_at"}
_ECHOED = {
    *("background", "conversation", "instructions", "max_output_tokens", "max_tool_calls", "metadata"),
    *("object", "parallel_tool_calls", "previous_response_id", "prompt", "prompt_cache_key"),
    *("prompt_cache_options", "prompt_cache_retention", "reasoning", "safety_identifier", "store"),
    *("temperature", "text", "tool_choice", "tools", "top_logprobs", "top_p", "truncation", "user"),
}
_ENDING = {"status", "error", "incomplete_details", "end_turn"}
_COUNTS = {"input_tokens", "output_tokens", "total_tokens", "input_tokens_details", "output_tokens_details"}


def check_meaning(sent: Said, got: Said, path: str, renamed: dict[str, str]) -> Iterator[Violation]:
    """Compares two finished replies. Ids and ciphertext that the gateway replaced are added to `renamed`."""
    if path != "/responses":
        for found in _losses(sent.response, got.response, renamed):
            yield _violation(_concern(found, BODY_KEPT), found, found.label(1))
        return
    if sent.ending != got.ending:
        message = f"The upstream's response ended as `{sent.ending}`, and the client's as `{got.ending}`."
        yield Violation.of(ENDING_KEPT, message, detail=sent.ending, expected=sent.ending, actual=got.ending)
        return
    lost = _lost_output(sent, got, renamed)
    yield from (_violation(OUTPUT_KEPT, found, found.label(3)) for found in lost)
    for found in _losses(sent.envelope, got.envelope, renamed):
        top = found.keys[0]
        requirement = _concern(found, EXTRAS_KEPT if top in _ECHOED else REPLY_FIELDS_KEPT)
        yield _violation(requirement, found, found.label(3 if top == "usage" else 1))
    if sent.streamed and got.streamed:
        yield from _check_others(sent, got, renamed, places=not lost)
        if not lost:  # Else these would tell of the same loss again.
            yield from _check_texts(sent, got)
            yield from _check_event_fields(sent, got)


def _lost_output(sent: Said, got: Said, renamed: dict[str, str]) -> list[Difference]:
    """Codex reads the streamed items and the SDK the final output, so each must be whole."""
    both = sent.streamed and got.streamed
    views = [(sent.items, got.items)] if both and sent.items else []
    if sent.final or not both:
        views.append((sent.output, got.final))
    for theirs, ours in views:
        if lost := list(_losses({"output": theirs}, {"output": ours}, renamed)):
            return lost
    return []


def _check_texts(sent: Said, got: Said) -> Iterator[Violation]:
    for found in _losses(sent.deltas, got.deltas, {}):
        message = f"The text of the `{found.key}` events is not the upstream's."
        yield Violation.of(EVENTS_KEPT, message, detail=found.key, **found.evidence())


def _check_event_fields(sent: Said, got: Said) -> Iterator[Violation]:
    """Deltas may be merged or cut anew, so a field need only show on some event of its type."""
    for kind, names in sent.fields.items():
        for name in sorted(names - got.fields.get(kind, names)):
            message = f"On the way to the client, `{one_line(name)}` was dropped from the `{kind}` events."
            requirement = EXTRAS_KEPT if name.startswith("item.") else REPLY_FIELDS_KEPT
            yield Violation.of(requirement, message, detail=one_line(name), where=f"{kind}: {one_line(name)}")


def _check_others(sent: Said, got: Said, renamed: dict[str, str], *, places: bool) -> Iterator[Violation]:
    """The events that no item repeats. Public and private ones are lined up apart, as a filter may drop the latter."""
    kinds = {other.kind for other in sent.others}
    for public, requirement in ((True, EVENTS_KEPT), (False, EXTRAS_KEPT)):
        theirs, ours = (
            [other for other in said.others if other.kind in kinds and other.is_public == public]
            for said in (sent, got)
        )
        lost = list(
            _losses({"events": [o.event for o in theirs]}, {"events": [o.event for o in ours]}, renamed)
        )
        yield from (_violation(requirement, found, found.label(2)) for found in lost)
        for before, after in zip(theirs, ours, strict=True) if places and not lost else ():
            if before.items_done != after.items_done:
                message = (
                    f"`{one_line(before.kind)}` came after {before.items_done} finished items upstream, "
                    f"and after {after.items_done} for the client."
                )
                yield Violation.of(requirement, message, detail="place")
                break


def _losses(sent: Any, got: Any, renamed: dict[str, str]) -> Iterator[Difference]:
    """Differences that are more than another encoding of the same thing."""
    for found in differences(sent, got):
        if found.kind in ("order", "spelling"):
            continue
        if not found.key or (found.is_data and found.keys[0] not in _ECHOED):
            yield found
        elif (
            found.kind == "changed"
            and found.key in _RENAMABLE
            and isinstance(found.actual, str)
            and found.actual
        ):
            renamed[found.actual] = found.expected
        elif not _is_harmless(found):
            yield found


def _is_harmless(found: Difference) -> bool:
    key, expected = found.key, found.expected
    if key in _FREE and len(found.path) == 1:
        return True
    if key in ("temperature", "top_p") and expected == found.actual:  # 1 and 1.0
        return True
    if found.kind == "added" or expected is None:
        return not (key == "namespace" and found.actual)  # Codex would look for another tool.
    # An empty list or a zero count says nothing, and may be left out or made null.
    empty = expected == (0 if key == "cache_write_tokens" else [])
    return (
        empty
        and key in ("cache_write_tokens", "logprobs", "annotations", "content")
        and found.kind != "changed"
    )


def _concern(found: Difference, otherwise: Requirement) -> Requirement:
    top, *rest = found.keys or [""]
    if top == "usage":
        return USAGE_KEPT if not rest or rest[0] in _COUNTS else EXTRAS_KEPT
    if top == "error" and found.key == "message" and str(found.expected) in str(found.actual):
        return EXTRAS_KEPT
    return ENDING_KEPT if top in _ENDING else otherwise


def _violation(requirement: Requirement, found: Difference, detail: str) -> Violation:
    message = f"On the way to the client, {found.sentence()}."
    return Violation.of(requirement, message, detail=detail, **found.evidence())
