"""Compaction: how a conversation that nears the context limit is condensed."""

from hopspec import Hop, scenario
from hopspec.checks.reply_meaning import BODY_KEPT, OUTPUT_KEPT
from hopspec.checks.request import ACCEPTED, CIPHERTEXT_KEPT, FIELDS_KEPT, TRIGGER_KEPT
from hopspec.exchange import Exchange
from hopspec_mock import Reply
from hopspec_scenarios.gateway import samples
from hopspec_scenarios.gateway.sizes import MIB, screenshots
from hopspec_scenarios.gateway.stream import ADDED, without_final_output
from hopspec_wire import items
from hopspec_wire.jsontext import Json, dumps

TRIGGER = {"type": "compaction_trigger"}
COMPACT = "/responses/compact"
PROMPT = "Remember the word heron."


def expect_one_item(hop: Hop, exchange: Exchange) -> None:
    count = len(exchange.items("compaction"))
    hop.require(
        exchange.forwarded.items("compaction_trigger"),
        "The gateway removed the `compaction_trigger` item, so the upstream saw an ordinary turn. The client "
        f"got HTTP {exchange.status} with {count} `compaction` items, and no error.",
        TRIGGER_KEPT,
    )
    hop.require(count == 1, f"Codex needs exactly one `compaction` item, and got {count}.", OUTPUT_KEPT)


@scenario("compaction/trigger", TRIGGER_KEPT)
async def trigger(hop: Hop) -> None:
    """`compaction_trigger` goes in, and exactly one `compaction` item comes out."""
    expect_one_item(hop, await hop.send(hop.turn(PROMPT, TRIGGER)))


@scenario("compaction/trigger-lite", TRIGGER_KEPT)
async def trigger_lite(hop: Hop) -> None:
    """The same in the lite dialect, in the middle of a turn: straight after a tool's result."""
    history = samples.used_tool("call_1", "a.py")
    expect_one_item(hop, await hop.send(hop.turn(PROMPT, *history, TRIGGER, lite=True)))


@scenario("compaction/trigger-sdk", TRIGGER_KEPT)
async def trigger_sdk(hop: Hop) -> None:
    """The same from the SDK, with no stream and no Codex headers."""
    body = {"input": [{"role": "user", "content": PROMPT}, TRIGGER], "store": False}
    expect_one_item(hop, await hop.send(body, client="sdk"))


@scenario("compaction/item-only-streamed", OUTPUT_KEPT)
async def item_only_streamed(hop: Hop) -> None:
    """The item comes after `compacting` events and only in `output_item.done`: the final output is empty."""
    item = items.compaction(id=f"cmp_{hop.session}", created_by="server")
    progress = {"type": "response.compaction.compacting", "item_id": item["id"], "output_index": 0}
    reply = Reply(item).insert(ADDED, progress).insert(ADDED, progress).edit(without_final_output)
    expect_one_item(hop, await hop.send(hop.turn(PROMPT, TRIGGER), reply))


@scenario("compaction/goes-on", CIPHERTEXT_KEPT)
async def goes_on(hop: Hop) -> None:
    """The thread goes on from a compaction of 200 KB, with the user's messages before it, and compacts again."""
    conversation = hop.conversation()
    item = items.compaction(encrypted_content=f"gAAAAA{hop.session}{samples.base64_text(200_000)}==")
    first = await hop.send(conversation.turn(PROMPT, TRIGGER), Reply(item))
    expect_one_item(hop, first)
    conversation.history[-1:] = first.items("compaction")
    conversation.replay((await hop.send(conversation.turn("Which word?"), Reply("Heron."))).items())
    expect_one_item(hop, await hop.send(conversation.turn(TRIGGER), Reply(items.compaction())))


@scenario("compaction/by-the-server", OUTPUT_KEPT)
async def by_the_server(hop: Hop) -> None:
    """With `context_management` the upstream compacts unasked, and the item comes beside the answer."""
    body = hop.turn(PROMPT, context_management=[{"type": "compaction", "compact_threshold": 1000}])
    await hop.send(body, Reply(items.compaction(), "Heron."))


@scenario("compaction/legacy", ACCEPTED, needs=["compact"])
async def legacy(hop: Hop) -> None:
    """`POST /responses/compact`, which the SDK and older Codex releases call. Its output is the next history."""
    exchange = await hop.send({"input": PROMPT}, path=COMPACT, client="sdk")
    await hop.send(hop.turn(*exchange.items(), "Which word?"))


@scenario("compaction/legacy-request", FIELDS_KEPT, needs=["compact"])
async def legacy_request(hop: Hop) -> None:
    """All that Codex 0.136 sends to `/responses/compact`, and what tests a parser. It has no `stream`."""
    conversation = hop.conversation()
    conversation.replay(
        (await hop.send(conversation.turn(PROMPT), Reply(items.reasoning(), "Noted."))).items()
    )
    history: list[Json] = [*samples.used_tool("call_1", samples.TEXT), {"type": "future_item", "a": 1}]
    turn = conversation.turn(*history, instructions="Be brief.", future_values=samples.VALUES)
    body = {name: value for name, value in turn.items() if name not in ("stream", "store", "include")}
    await hop.send(dumps({"future_judge": {"model": hop.model}, "model": hop.model} | body), path=COMPACT)


@scenario("compaction/legacy-reply", BODY_KEPT, needs=["compact"])
async def legacy_reply(hop: Hop) -> None:
    """The reply is no ordinary response: it has another `object`, no `status`, and user messages as output."""
    kept = items.input_message(samples.TEXT, status="completed")
    future = {"type": "future_item", "values": samples.NUMBERS}
    reply = Reply(kept, future, items.compaction(created_by="server"), response={"future_field": 1})
    await hop.send({"input": PROMPT}, reply, path=COMPACT, client="sdk")


@scenario("compaction/legacy-large", ACCEPTED, needs=["compact"])
async def legacy_large(hop: Hop) -> None:
    """A thread is at its largest when it is compacted: here 3 MiB go in, and over 1 MiB comes out."""
    item = items.compaction(encrypted_content=f"gAAAAA{hop.session}{samples.base64_text(MIB)}")
    await hop.send({"input": [screenshots(3)]}, Reply(item), path=COMPACT, client="sdk", seconds=10)
