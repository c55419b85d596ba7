"""Requests and replies that are as large as real ones get."""

from hopspec import Hop, scenario
from hopspec.checks.outcome import DELIVERED
from hopspec.checks.reply_meaning import OUTPUT_KEPT
from hopspec.checks.request import ACCEPTED, ITEMS_KEPT
from hopspec_mock import Reply
from hopspec_scenarios.gateway import samples
from hopspec_wire import items
from hopspec_wire.jsontext import Json

KIB, MIB = 2**10, 2**20
_SECONDS = 20  # For moving megabytes through a busy gateway.


def screenshots(count: int) -> Json:
    """A message with this many inline images of 1 MiB."""
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{samples.base64_text(MIB)}"}
    return items.input_message("", content=[image] * count)


async def _large_event(hop: Hop, size: int) -> None:
    item = samples.hosted_item("image_generation_call", hop.session)
    event = {
        "type": "response.image_generation_call.partial_image",
        "item_id": item["id"],
        "output_index": 0,
        "partial_image_index": 0,
        "partial_image_b64": samples.base64_text(size),
    }
    await hop.send(hop.turn(), Reply(item).insert("response.output_item.added", event), seconds=_SECONDS)


@scenario("request/long-history", ITEMS_KEPT)
async def long_history(hop: Hop) -> None:
    """A thread of more than 1,000 items arrives with none trimmed."""
    steps = [item for n in range(520) for item in samples.used_tool(f"call_{n}", f"Step {n}.")]
    await hop.send(hop.turn("Begin.", *steps), Reply("Done."))


@scenario("request/long-texts", ITEMS_KEPT)
async def long_texts(hop: Hop) -> None:
    """Long instructions, messages, arguments and results are not cut short, nor damaged between two reads."""
    text = "Gr\u00fc\u00dfe, \u4e16\u754c \U0001f426\n" * 7000
    history = samples.used_tool("call_1", text * 2, f'{{"cmd": "echo {"x" * 70_000}"}}')
    await hop.send(hop.turn(text, *history, instructions=text[:40_000]), Reply("Read."))


@scenario("request/large-body", ACCEPTED)
async def large_body(hop: Hop) -> None:
    """A session with 11 MiB of screenshots, which is past the limits that frameworks come with."""
    await hop.send(hop.turn(screenshots(11)), Reply("Seen."), seconds=_SECONDS)


@scenario("request/huge-body", ACCEPTED, slow=True)
async def huge_body(hop: Hop) -> None:
    """A session with 21 MiB of screenshots."""
    await hop.send(hop.turn(screenshots(21)), Reply("Seen."), seconds=_SECONDS)


@scenario("sse/large-event", DELIVERED)
async def large_event(hop: Hop) -> None:
    """One event of over 2 MiB: a preview of a generated image."""
    await _large_event(hop, 2 * MIB + 100 * KIB)


@scenario("sse/huge-event", DELIVERED, slow=True)
async def huge_event(hop: Hop) -> None:
    """One event of 20 MiB."""
    await _large_event(hop, 20 * MIB)


@scenario("sse/large-ending", DELIVERED)
async def large_ending(hop: Hop) -> None:
    """The terminal event repeats the whole answer, so here it is larger than a line buffer of 64 KiB."""
    await hop.send(hop.turn(), Reply("A long answer, \u4e16\u754c. " * 6000, deltas=8))


@scenario("reply/large", OUTPUT_KEPT)
async def large_reply(hop: Hop) -> None:
    """A reply of over 2 MiB that is not streamed, with text that spans many reads."""
    image = samples.hosted_item("image_generation_call", hop.session) | {
        "result": samples.base64_text(2 * MIB)
    }
    reply = Reply(image, "\u4e16\u754c\U0001f426" * 20_000)
    await hop.send({"input": "Draw a heron."}, reply, client="sdk", seconds=_SECONDS)
