"""SSE framing and events."""

from hopspec import Hop, scenario
from hopspec.checks.reply_meaning import EVENTS_KEPT, OUTPUT_KEPT
from hopspec_mock import Reply


@scenario("stream/unknown-event", EVENTS_KEPT)
async def unknown_event(hop: Hop) -> None:
    """An event of a type that does not exist yet arrives between the deltas; byte for byte if transparent."""
    event = b'event: response.future.note\ndata: {"type": "response.future.note",  "note":"caf\\u00e9"}\n\n'
    await hop.send(hop.turn(), Reply("One two three.").insert("response.output_text.delta", event))


@scenario("stream/unknown-item", OUTPUT_KEPT)
async def unknown_item(hop: Hop) -> None:
    """An output item of a type that does not exist yet arrives whole."""
    await hop.send(hop.turn(), Reply({"type": "future_call", "id": "fut_1", "plan": {"steps": [1]}}, "Done."))
