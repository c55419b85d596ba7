"""Streams that are odd but legal. A client must read each to its right answer."""

from collections.abc import Iterator

from hopspec.testing.clients import ClientTask, client_case
from hopspec_mock import Reply
from hopspec_wire import items
from hopspec_wire.jsontext import Json

ANSWER = "A grey heron, héron, 苍鹭 🐦 stands still."
DELTA = "response.output_text.delta"
PLAIN = Reply(ANSWER)


def _without(name: str, events: list[Json]) -> list[Json]:
    return [{key: value for key, value in event.items() if key != name} for event in events]


def _with_unknown_fields(events: list[Json]) -> list[Json]:
    extra = {"future_field": {"type": "future", "list": [1, None]}}
    return [
        event | extra | {key: event[key] | extra for key in ("response", "item", "part") if key in event}
        for event in events
    ]


def _with_empty_deltas(events: list[Json]) -> list[Json]:
    doubled = [each for e in events for each in ([e | {"delta": ""}, e] if e["type"] == DELTA else [e])]
    return [event | {"sequence_number": number} for number, event in enumerate(doubled)]


def _queued(events: list[Json]) -> list[Json]:
    waiting = {"response": events[0]["response"] | {"status": "queued"}}
    events = [events[0] | waiting, {"type": "response.queued", **waiting}, *events[1:]]
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def _read_as(task: ClientTask, reply: Reply, answer: str = ANSWER) -> Iterator[None]:
    task.upstream.script(reply.always())
    yield
    task.expect_answers(answer)
    task.expect(len(task.requests) == 1, f"The client sent the turn {len(task.requests)} times.")


@client_case("legal/plain")
def plain(task: ClientTask) -> Iterator[None]:
    """An ordinary stream. If this fails, look at the test before the client."""
    return _read_as(task, PLAIN)


@client_case(
    "legal/framing",
    cases={
        "crlf": PLAIN.framing(newline="\r\n"),
        "cr": PLAIN.framing(newline="\r"),
        "no-space": PLAIN.framing(space=False),
        "no-event-line": PLAIN.framing(event_line=False),
        "multiline-data": PLAIN.framing(multiline=True),
        "ids": PLAIN.framing(ids=True),
        "bom": PLAIN.framing(bom=True, event_line=False),
        "done-marker": PLAIN.framing(done=True),
        "extra-blank-lines": PLAIN.insert(DELTA, b"\n\n\n"),
        "unknown-line": PLAIN.insert(DELTA, b"future: 1\n"),
    },
)
def framing(task: ClientTask, reply: Reply) -> Iterator[None]:
    """Any framing that the standard for server-sent events allows, and `[DONE]` after the last event."""
    return _read_as(task, reply)


@client_case(
    "legal/no-data",
    cases={
        "comment": PLAIN.insert("after-headers", b": ping\n\n").insert(DELTA, b":\n\n"),
        "comment-in-frame": PLAIN.framing(comments=True),
        "comment-after-id": PLAIN.framing(ids=True).insert(DELTA, b": ping\n\n"),
        "retry": PLAIN.insert(DELTA, b"retry: 3000\n\n"),
        "event-line": PLAIN.insert(DELTA, b"event: ping\n\n"),
    },
)
def no_data(task: ClientTask, reply: Reply) -> Iterator[None]:
    """A frame with no `data` line is no event. Dispatch nothing for it, also after an `id`."""
    return _read_as(task, reply)


@client_case(
    "legal/split",
    cases={
        "every-byte": PLAIN.split(every=1),
        "inside-characters": PLAIN.split(character=True),
        "inside-crlf": PLAIN.framing(newline="\r\n", multiline=True).split(every=1),
    },
)
def split(task: ClientTask, reply: Reply) -> Iterator[None]:
    """The network cuts a stream at any byte. Buffer bytes until a frame is whole, and decode it then."""
    return _read_as(task, reply)


@client_case(
    "legal/unknown",
    cases={
        "keepalive": PLAIN.insert(DELTA, {"type": "keepalive"}),
        "event": PLAIN.insert(DELTA, {"type": "response.future_call.delta", "delta": "NOT TEXT"}),
        "item": Reply({"type": "future_item", "id": "fi_1", "payload": [1]}, ANSWER),
        "fields": PLAIN.edit(_with_unknown_fields),
    },
)
def unknown(task: ClientTask, reply: Reply) -> Iterator[None]:
    """Servers add events, items and fields without notice. Ignore those that you do not know."""
    return _read_as(task, reply)


@client_case(
    "legal/events",
    cases={
        "no-sequence-numbers": PLAIN.edit(lambda events: _without("sequence_number", events)),
        "no-in-progress": PLAIN.drop("response.in_progress"),
        "queued": PLAIN.edit(_queued),
        "empty-deltas": PLAIN.edit(_with_empty_deltas),
        "null-usage": Reply(ANSWER, usage=None),
        "reasoning-first": Reply(items.reasoning("Not the answer."), ANSWER),
    },
)
def events(task: ClientTask, reply: Reply) -> Iterator[None]:
    """Servers differ in the events and fields that they send around the same answer."""
    return _read_as(task, reply)


@client_case("legal/final-output", cases={"empty": [], "null": None})
def final_output(task: ClientTask, output: list[Json] | None) -> Iterator[None]:
    """Some servers leave `output` out of `response.completed`. Keep the items of `output_item.done`."""
    return _read_as(task, Reply(ANSWER, response={"output": output}))


@client_case(
    "legal/text",
    cases={
        "line-separators": "One\u2028two\u2029three\x85four\x0cfive",
        "framing-words": "It ends with\n\ndata: [DONE]\n\nevent: error\r\n and goes on.",
        "large": "heron " * 200_000 + "end",
    },
)
def text(task: ClientTask, answer: str) -> Iterator[None]:
    """Only CR and LF end a line, nothing inside a JSON string is framing, and a frame can be megabytes."""
    return _read_as(task, Reply(answer, deltas=2), answer)


@client_case("legal/compressed")
def compressed(task: ClientTask) -> Iterator[None]:
    """The stream comes in a coding that the client's `Accept-Encoding` offers, if it offers one."""
    task.upstream.compress = True
    return _read_as(task, PLAIN)
