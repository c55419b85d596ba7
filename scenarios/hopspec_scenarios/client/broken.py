"""Broken streams. A client may retry or raise, but must not take one for a success."""

from collections.abc import Iterator

from hopspec.testing.clients import ClientTask, client_case
from hopspec_mock import Inside, Reply
from hopspec_scenarios.client.legal import ANSWER, DELTA, PLAIN
from hopspec_wire import items
from hopspec_wire.jsontext import Json

PROBLEM = {"code": "server_error", "message": "The model failed.", "param": None}
FLAT_ERROR, NESTED_ERROR = {"type": "error", **PROBLEM}, {"type": "error", "error": PROBLEM}
CUT_SHORT = items.message("A grey", status="incomplete")


def ending_in(event: Json | bytes) -> Reply:
    return PLAIN.insert(DELTA, event).cut(6, "end")


def _says_completed(events: list[Json]) -> list[Json]:
    return [*events[:-1], events[-1] | {"type": "response.completed"}]


def _spliced(events: list[Json]) -> list[Json]:
    """An attempt that was given up after a message of its own, and then the whole of another."""
    start, added = events[0], events[2]
    item = items.message("A wren.", id="msg_abandoned")
    abandoned = [
        start | {"response": start["response"] | {"id": "resp_abandoned"}},
        added | {"item": added["item"] | {"id": item["id"]}},
        events[3] | {"item_id": item["id"]},
        events[4] | {"item_id": item["id"], "delta": "A wren."},
        added | {"type": "response.output_item.done", "item": item},
    ]
    return [event | {"sequence_number": number} for number, event in enumerate(abandoned)] + events


def _no_answer(task: ClientTask, reply: Reply) -> Iterator[None]:
    task.upstream.script(reply.always())
    yield
    task.expect(not task.answers, f"The client took this for a success, and answered {task.answers!r:.200}.")


@client_case(
    "broken/cut",
    cases={
        "clean-end": PLAIN.cut(DELTA, "end"),
        "closed": PLAIN.cut(DELTA, "close"),
        "reset": PLAIN.cut(DELTA),
        "inside-a-frame": PLAIN.cut(Inside(6), "end"),
        "before-completed": PLAIN.cut(-1, "end"),
        "inside-completed": PLAIN.cut(Inside(-1), "end"),
        "done-marker": ending_in(b"data: [DONE]\n\n"),
        "empty": PLAIN.cut("after-headers", "end"),
    },
)
def cut(task: ClientTask, reply: Reply) -> Iterator[None]:
    """The stream stops before its terminal event. Only `response.completed` says that an answer is whole."""
    return _no_answer(task, reply)


@client_case(
    "broken/ending",
    cases={
        "failed": Reply(CUT_SHORT, ending="failed"),
        "incomplete": Reply(CUT_SHORT, ending="incomplete"),
        "flat-error": ending_in(FLAT_ERROR),
        "nested-error": ending_in(NESTED_ERROR),
        "completed-but-failed": Reply(CUT_SHORT, ending="failed").edit(_says_completed),
    },
)
def ending(task: ClientTask, reply: Reply) -> Iterator[None]:
    """The status is 200, some text has come, and then the stream says that the response failed."""
    return _no_answer(task, reply)


@client_case(
    "broken/no-stream",
    cases={
        "html": Reply(body=b"<html><body>Sign in</body></html>\n", headers={"content-type": "text/html"}),
        "json-error": Reply(json={"error": PROBLEM}),
        "chat-chunks": Reply(events=[{"choices": [{"delta": {"content": "A"}}]}, b"data: [DONE]\n\n"]),
    },
)
def no_stream(task: ClientTask, reply: Reply) -> Iterator[None]:
    """The status is 200, and the body is no Responses stream. That is not an empty answer."""
    return _no_answer(task, reply)


@client_case(
    "broken/garbled",
    cases={
        "invalid-json": PLAIN.insert(Inside(6), b'"\n\n'),
        "lost-delta": PLAIN.edit(lambda events: events[:5] + events[6:]),
        "repeated-delta": PLAIN.edit(lambda events: events[:6] + events[5:]),
        "spliced": PLAIN.edit(_spliced),
    },
)
def garbled(task: ClientTask, reply: Reply) -> Iterator[None]:
    """The stream is damaged, and its last event holds the true answer. Give that answer, or fail."""
    task.upstream.script(reply.always())
    yield
    if task.answers:
        task.expect_answers(ANSWER)
