"""A reply's events and items, and their order. A gateway that rebuilds the stream must get them all right."""

from itertools import pairwise

from hopspec import Hop, degraded, scenario, should, works
from hopspec.checks.outcome import DELIVERED
from hopspec.checks.reply_meaning import EVENTS_KEPT, EXTRAS_KEPT, OUTPUT_KEPT, REPLY_FIELDS_KEPT
from hopspec_mock import Reply, Request
from hopspec_scenarios.gateway import samples
from hopspec_wire import items
from hopspec_wire.jsontext import Json

NO_GAPS = should(
    "stream/no-gaps",
    "A gateway that merges or drops events numbers those that it sends without gaps.",
    source="Open Responses: `sequence_number` lets a client notice a lost event",
    codex=works("It ignores the numbers."),
    sdk=degraded("Code that watches the numbers takes a gap for a loss."),
    fix="Number the events as you write them.",
)

DELTA, ADDED = "response.output_text.delta", "response.output_item.added"
_BOTH = {"stream": True, "json": False}
PROGRESS: dict[str, dict[str, Json]] = {
    "web_search_call": {".in_progress": {}, ".searching": {}, ".completed": {}},
    "file_search_call": {".in_progress": {}, ".searching": {}, ".completed": {}},
    "code_interpreter_call": {"_code.delta": {"delta": "print(1)"}, "_code.done": {"code": "print(1)"}},
    "image_generation_call": {".partial_image": {"partial_image_index": 0, "partial_image_b64": "QUJD"}},
    "shell_call": {
        "_command.delta": {"command_index": 0, "delta": "ls"},
        "_command.done": {"command_index": 0, "command": "ls"},
    },
    "mcp_list_tools": {".in_progress": {}, ".failed": {}},
    "mcp_call": {"_arguments.delta": {"delta": "{}"}, "_arguments.done": {"arguments": "{}"}, ".failed": {}},
}


def without_final_output(events: list[Json], output: object = ()) -> list[Json]:
    """The stream as OpenAI's Codex backend sends it: the terminal event does not repeat the items."""
    events[-1]["response"]["output"] = output
    return events


@scenario("stream/unknown-event", EVENTS_KEPT)
async def unknown_event(hop: Hop) -> None:
    """Events of a type that does not exist yet arrive in their places; byte for byte if transparent."""
    event = b'event: response.future.note\ndata: {"type": "response.future.note",  "note":"caf\\u00e9"}\n\n'
    last = {"type": "response.future.completed", "status": "completed", "error": None}
    reply = Reply("One two three.", "Four.").insert(DELTA, event).insert(DELTA, event).insert(-1, last)
    await hop.send(hop.turn(), reply.insert("response.in_progress", {"type": "response.future.plan"}))


@scenario("stream/private-events", EXTRAS_KEPT)
async def private_events(hop: Hop) -> None:
    """Events that only Codex reads reach it. `semantic` may leave out the upstream's keep-alives."""
    limits = {"type": "codex.rate_limits", "rate_limits": {"primary": {"used_percent": 12.5}}}
    metadata = {"type": "response.metadata", "metadata": {"note": "kept"}}
    reply = Reply("One two.").insert(DELTA, {"type": "keepalive"}).insert(2, limits).insert(2, metadata)
    await hop.send(hop.turn(), reply)


@scenario("stream/hosted-tools", EVENTS_KEPT)
async def hosted_tools(hop: Hop) -> None:
    """The progress of tools that the upstream runs. A tool's `.completed` or `.failed` does not end the stream."""

    def with_progress(events: list[Json]) -> list[Json]:
        told = []
        for event in events:
            told.append(event)
            if event["type"] == ADDED:
                item = event["item"]
                address = {"item_id": item["id"], "output_index": event["output_index"]}
                for stage, fields in PROGRESS.get(item["type"], {}).items():
                    told.append({"type": f"response.{item['type']}{stage}", **address, **fields})
        return [event | {"sequence_number": number} for number, event in enumerate(told)]

    output = [item for item in samples.rare_items(hop.session) if item["type"] in PROGRESS]
    reply = Reply(*output, "Found it.").edit(with_progress)
    for kind in ("response.audio.transcript.delta", "response.audio.delta"):
        reply = reply.insert(DELTA, {"type": kind, "delta": "QUJD"})
    await hop.send(hop.turn(), reply)


@scenario("stream/unknown-item", OUTPUT_KEPT)
async def unknown_item(hop: Hop) -> None:
    """An output item, and a content part, of types that do not exist yet arrive whole, streamed and not."""
    future = {"type": "future_call", "id": f"fut_{hop.session}", "content": "text", "plan": {"steps": [1]}}
    message = items.message("Done.")
    message["content"].append({"type": "future_part", "payload": [1]})
    for stream in (True, False):
        await hop.send(hop.turn(stream=stream), Reply(future, message))


@scenario("reply/unknown-fields", REPLY_FIELDS_KEPT, cases=_BOTH)
async def unknown_fields(hop: Hop, stream: bool) -> None:
    """Fields that no schema lists arrive, on the response, its items, their parts and each event.

    The upstream serves another tier than the one asked for, and the client must learn which it pays for.
    """
    message = items.message("One two.", phase="final_answer", future_field={"a": 0})
    message["content"][0]["future_mark"] = False
    call = items.function_call("exec_command", future_field=1)
    extras = {
        "service_tier": "flex",
        "end_turn": False,
        "tool_usage": {"web_search": {"num_requests": 1}},
        "prompt_cache_diagnostics": {"type": "cache_miss", "cache_missed_tokens": 1024},
        "future_field": {"b": [1]},
    }
    reply = Reply(items.reasoning(future_field=1), message, call, response=extras)
    await hop.send(
        hop.turn(stream=stream, service_tier="priority"),
        reply.edit(lambda events: [e | {"future_mark": 1, "obfuscation": "x7"} for e in events]),
    )


@scenario("reply/many-parts", OUTPUT_KEPT, cases=_BOTH)
async def many_parts(hop: Hop, stream: bool) -> None:
    """Reasoning, text, a refusal and a call take turns. Items have several parts, citations and logprobs."""
    cited = samples.cited_message(phase="commentary")
    cited["content"] += [*items.message(" They fish.")["content"], {"type": "refusal", "refusal": "No more."}]
    thought = items.reasoning(
        "**First** look.", "Then act.", content=[{"type": "reasoning_text", "text": "Hm, so."}]
    )

    def annotated(events: list[Json]) -> list[Json]:
        at = next(number for number, event in enumerate(events) if event["type"] == DELTA)
        events[at]["logprobs"] = samples.LOGPROBS
        address = {name: events[at][name] for name in ("item_id", "output_index", "content_index")}
        added = {
            "type": "response.output_text.annotation.added",
            "annotation_index": 0,
            "annotation": samples.CITATION,
        }
        events.insert(at + 1, added | address)
        return [event | {"sequence_number": number} for number, event in enumerate(events)]

    output = [thought, cited, items.function_call("exec_command", '{"cmd": "ls"}'), items.reasoning()]
    reply = Reply(*output, items.message("Done now.", phase="final_answer"))
    await hop.send(hop.turn(stream=stream), reply.edit(annotated))


@scenario("stream/slight-deltas", EVENTS_KEPT)
async def slight_deltas(hop: Hop) -> None:
    """Deltas repeat, or hold a space, a zero or nothing. They have no numbers, as Codex allows."""

    def unnumbered(events: list[Json]) -> list[Json]:
        for event in events:
            if "delta" in event:
                del event["sequence_number"]
        return [*events[:5], events[4] | {"delta": ""}, *events[5:]]

    text = "\n aaaa  00\n\n" + "=" * 150 + " "
    exclude = {
        "x-codex-exclude": "usage.attribution",
        "x-codex-exclude-stream-fields": "delta.sequence_number",
    }
    await hop.send(hop.turn(), Reply(text, text, deltas=len(text)).edit(unnumbered), headers=exclude)


@scenario("stream/no-deltas", OUTPUT_KEPT)
async def no_deltas(hop: Hop) -> None:
    """Text and arguments come only in the finished items, so a gateway that joins deltas has nothing to join."""
    reply = Reply("One two.", items.function_call("exec_command", '{"cmd": "ls"}'))
    for kind in (DELTA, "response.function_call_arguments.delta", "response.in_progress"):
        reply = reply.drop(kind)
    await hop.send(hop.turn(), reply)


@scenario("stream/long", EVENTS_KEPT)
async def long(hop: Hop) -> None:
    """More than 1,000 deltas, sent at once, arrive in order."""
    await hop.send(hop.turn(), Reply("".join(f"{number} " for number in range(1100)), deltas=1100))


@scenario("stream/numbering", NO_GAPS)
async def numbering(hop: Hop) -> None:
    """The upstream numbers its events without gaps. A gateway may begin at another number."""
    exchange = await hop.send(
        hop.turn(), Reply(items.reasoning("Let me see."), "One two three four five six.")
    )
    numbers = [n for event in exchange.events if isinstance(n := event.get("sequence_number"), int)]
    for before, after in pairwise(numbers):
        hop.require(after <= before + 1, f"The event numbered {before} is followed by {after}.")


@scenario("stream/empty-final-output", OUTPUT_KEPT, cases=_BOTH)
async def empty_final_output(hop: Hop, stream: bool) -> None:
    """The terminal event's `output` is empty, then null. A gateway that folds a stream must use its items."""
    reply = Reply(items.reasoning(), "One two.", items.function_call("exec_command"))
    await hop.send(hop.turn(stream=stream), reply.edit(without_final_output))
    await hop.send(hop.turn(stream=stream), reply.edit(lambda events: without_final_output(events, None)))


@scenario("reply/queued", DELIVERED, cases=_BOTH)
async def queued(hop: Hop, stream: bool) -> None:
    """A `background` request is answered with the status `queued`, or with a `response.queued` event."""

    def waiting(events: list[Json]) -> list[Json]:
        created = events[0] | {"response": events[0]["response"] | {"status": "queued"}}
        told = [created, created | {"type": "response.queued"}, *events[1:]]
        return [event | {"sequence_number": number} for number, event in enumerate(told)]

    def answer(request: Request) -> Reply:
        if request.json.get("stream"):
            return Reply("Done.").edit(waiting)
        return Reply(json=items.response(f"resp_{hop.session}", hop.model, status="queued", background=True))

    background = {"background": True, "background_options": {"completion_window": "2h"}}
    await hop.send({"input": "Take your time.", **background, "stream": stream}, answer, client="sdk")
