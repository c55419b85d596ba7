"""What the reply says, against what the upstream said. Every profile keeps this much."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hopspec.checks.jsondiff import Difference, differences, parse_object
from hopspec.checks.reply_bytes import KEEP_ALIVE
from hopspec.requirements import Requirement, breaks, degraded, must, should, works
from hopspec.results import Violation
from hopspec_wire import sse
from hopspec_wire.events import CALLS, PARTS, TERMINAL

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
EXTRAS_KEPT = should(
    "reply/extras-kept",
    "The response's other fields, and a vendor's private events, reach the client.",
    source=_SOURCE,
    codex=works("Not affected today; new releases read new fields."),
    sdk=degraded("The field is missing from the response object."),
    fix="Keep unknown keys and events when re-encoding a reply.",
)

_ID_KEYS = {
    "id",
    "call_id",
    "item_id",
    "response_id",
    "container_id",
    "previous_response_id",
    "encrypted_content",
}
_FREE = {"model", "created_at", "completed_at", "sequence_number", "output_index", "obfuscation"}
_TEXTS = {how.events for how in (*PARTS.values(), *CALLS.values())}
_FRAMEWORK = {
    *TERMINAL,
    *("response.created", "response.queued", "response.in_progress", "error"),
    *(f"response.output_item.{stage}" for stage in ("added", "done")),
    *(f"{how.part_events}.{stage}" for how in PARTS.values() for stage in ("added", "done")),
    *(f"{stem}.{stage}" for stem in _TEXTS for stage in ("delta", "done")),
}


@dataclass
class Said:
    """A reply's meaning, whether it came as a stream or as one object."""

    streamed: bool
    response: dict[str, Any] | None  # None when a stream has no terminal event.
    ending: str  # "completed", "incomplete", "failed", or empty.
    items: list[Any]
    deltas: dict[str, str]
    others: list[dict[str, Any]]

    @classmethod
    def read(cls, body: bytes) -> "Said":
        if (whole := parse_object(body)) is not None:
            output = whole.get("output")
            return cls(False, whole, str(whole.get("status", "completed")), _as_list(output), {}, [])
        events = [event for frame in sse.frames(body) if (event := parse_object(frame.data)) is not None]
        said = cls(
            bool(events) or body.lstrip().startswith((b"event:", b"data:", b":")), None, "", [], {}, []
        )
        pieces: dict[str, list[str]] = {}
        for event in events:
            kind = str(event.get("type"))
            if kind in TERMINAL:
                said.ending, response = kind.removeprefix("response."), event.get("response")
                said.response = response if isinstance(response, dict) else {}
                break
            if kind == "response.output_item.done":
                said.items.append(event.get("item"))
            elif kind.removesuffix(".delta") in _TEXTS:
                pieces.setdefault(kind, []).append(str(event.get("delta")))
            elif kind not in _FRAMEWORK and not KEEP_ALIVE.search(kind):
                said.others.append(event)
        said.deltas = {kind: _joined(texts) for kind, texts in pieces.items()}
        return said

    @property
    def output(self) -> list[Any]:
        """The terminal event's output or, where an upstream leaves that empty, the streamed items."""
        return _as_list((self.response or {}).get("output")) or self.items


def _joined(texts: list[str]) -> str:
    """A surrogate pair may be split over two deltas."""
    return "".join(texts).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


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
    both = sent.streamed and got.streamed
    lost = (
        list(_losses({"output": sent.items}, {"output": got.items}, renamed)) if both and sent.items else []
    )
    if not lost and (not both or _as_list((sent.response or {}).get("output"))):
        final = _as_list((got.response or {}).get("output"))
        lost = list(_losses({"output": sent.output}, {"output": final}, renamed))
    yield from (_violation(OUTPUT_KEPT, found, found.label(3)) for found in lost)
    for found in _losses(_envelope(sent), _envelope(got), renamed):
        yield _violation(
            _concern(found, EXTRAS_KEPT), found, found.label(3 if found.keys[0] == "usage" else 1)
        )
    if both:
        yield from _check_events(sent, got, renamed, texts=not lost)


def _check_events(sent: Said, got: Said, renamed: dict[str, str], *, texts: bool) -> Iterator[Violation]:
    for found in _losses(sent.deltas, got.deltas, renamed) if texts else ():
        message = f"The text of the `{found.key}` events is not the upstream's."
        yield Violation.of(EVENTS_KEPT, message, detail=found.key, **found.evidence())
    kinds = {str(event.get("type")) for event in sent.others}
    relayed = [event for event in got.others if str(event.get("type")) in kinds]
    for found in _losses({"events": sent.others}, {"events": relayed}, renamed):
        public = found.label().startswith("events[response.") or len(found.path) == 1
        yield _violation(EVENTS_KEPT if public else EXTRAS_KEPT, found, found.label(2))


def _envelope(said: Said) -> dict[str, Any]:
    return {key: value for key, value in (said.response or {}).items() if key != "output"}


def _losses(sent: Any, got: Any, renamed: dict[str, str]) -> Iterator[Difference]:
    """Differences that are more than another encoding of the same thing."""
    for found in differences(sent, got):
        shallow = len(found.keys) <= 2
        if (
            found.kind == "changed"
            and found.key in _ID_KEYS
            and isinstance(found.actual, str)
            and found.actual
        ):
            renamed[found.actual] = found.expected
        elif found.kind in ("order", "spelling") or (found.key in _FREE and shallow):
            continue
        elif found.key and (found.kind == "added" or found.expected is None):
            if found.key == "namespace" and found.actual:  # Codex would look for another tool.
                yield found
        elif not (found.key and found.kind in ("missing", "type") and _is_filler(found)):
            yield found


def _is_filler(found: Difference) -> bool:
    """An empty list or a zero count that says nothing, left out or made null."""
    zero = found.key == "cache_write_tokens" and found.expected == 0
    return zero or (found.key in ("logprobs", "annotations", "content") and found.expected == [])


def _concern(found: Difference, otherwise: Requirement) -> Requirement:
    keys = found.keys
    if keys[:1] == ["usage"]:
        counts = {
            "input_tokens",
            "output_tokens",
            "total_tokens",
            "input_tokens_details",
            "output_tokens_details",
        }
        return USAGE_KEPT if len(keys) == 1 or keys[1] in counts else EXTRAS_KEPT
    if keys[:1] == ["error"] and found.key == "message" and str(found.expected) in str(found.actual):
        return EXTRAS_KEPT
    return (
        ENDING_KEPT
        if keys[:1] in (["status"], ["error"], ["incomplete_details"], ["end_turn"])
        else otherwise
    )


def _violation(requirement: Requirement, found: Difference, detail: str) -> Violation:
    message = f"On the way to the client, {found.sentence()}."
    return Violation.of(requirement, message, detail=detail, **found.evidence())
