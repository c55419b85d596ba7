"""How a reply ends: cut short, failed, incomplete, or finished and then dropped."""

from typing import Any, NamedTuple

from hopspec import Hop, scenario
from hopspec.checks.outcome import CUT_CLOSED, CUT_SHOWS, DELIVERED, NO_FALSE_SUCCESS
from hopspec.checks.reply_meaning import ENDING_KEPT
from hopspec_mock import Byte, Inside, Reply
from hopspec_mock.reply import How, Position
from hopspec_scenarios.gateway.calls import (
    COMPLETED,
    DELTA,
    ITEM_DONE,
    JSON,
    STREAM,
    WORDS,
    Call,
    by_call,
    failing_at_once,
)
from hopspec_wire import items
from hopspec_wire.jsontext import Json

THOUGHT = items.reasoning("Let me think.")
COMMAND = items.function_call("exec_command", {"cmd": "make deploy"})


class Cut(NamedTuple):
    reply: Reply
    seen: str  # The client has this event before the cut.
    how: How
    at: Position | None = None  # By default, straight after that event.


CUTS = {
    "reset": Cut(WORDS, DELTA, "reset"),
    "close": Cut(WORDS, DELTA, "close"),
    "clean-end": Cut(WORDS, DELTA, "end"),
    "in-frame": Cut(WORDS, DELTA, "close", Inside("response.output_text.done")),
    "in-last-frame": Cut(WORDS, ITEM_DONE, "close", Inside(-1)),
    "after-reasoning": Cut(Reply(THOUGHT, "Done."), ITEM_DONE, "reset"),
    "after-tool-call": Cut(Reply(COMMAND), ITEM_DONE, "close"),
    "after-last-item": Cut(WORDS, ITEM_DONE, "end"),
}


@scenario("endings/cut", CUT_SHOWS, cases=CUTS, disrupts=True)
async def cut(hop: Hop, case: Cut) -> None:
    """The stream stops once the client has output. `response.failed` and a broken connection are legal."""
    await STREAM.send(
        hop, a=case.reply.wait(case.seen, hop.seen(case.seen)).cut(case.at or case.seen, case.how)
    )


def _only_done_marker(events: list[Json]) -> list[Any]:
    return [*events[:-1], b"data: [DONE]\n\n"]


UNFINISHED = {
    "stream-done-marker": Reply(THOUGHT).edit(_only_done_marker),
    "json-cut": WORDS.cut(Byte(-40), "close"),
    "json-from-stream": Reply("One two three.", stream=True).cut(ITEM_DONE, "close"),
    "json-from-ended-stream": Reply("One two three.", stream=True).cut(ITEM_DONE, "end"),
}


@by_call("endings/unfinished", NO_FALSE_SUCCESS, UNFINISHED, disrupts=True)
async def unfinished(hop: Hop, call: Call, reply: Reply) -> None:
    """No upstream finishes its response. Any failure is legal."""
    # A client that asked for no stream has no use for a closing event.
    await call.send(hop, reply, waive=[CUT_CLOSED] if call is JSON else [])


FILTERED = {"incomplete_details": {"reason": "content_filter"}}
INCOMPLETE = {
    "stream-text": Reply("One two", ending="incomplete"),
    "stream-no-message": Reply(THOUGHT, ending="incomplete"),
    "stream-filtered": Reply("One", ending="incomplete", response=FILTERED),
    "json-no-message": Reply(THOUGHT, ending="incomplete"),
}


@by_call("endings/incomplete", ENDING_KEPT, INCOMPLETE)
async def incomplete(hop: Hop, call: Call, reply: Reply) -> None:
    """`incomplete` is an answer: it is relayed with its reason, and no other attempt is made."""
    await call.send(hop, reply)


def _failed(code: str, message: str) -> Reply:
    return Reply("One two", ending="failed", response={"error": {"code": code, "message": message}})


FAILURES = {
    "server-error": _failed("server_error", "The model failed."),
    "rate-limit": _failed("rate_limit_exceeded", "Please try again in 2s."),  # Codex reads the delay from it.
    "policy": _failed("invalid_prompt", "The prompt was flagged."),
}


@scenario("endings/failed", ENDING_KEPT, cases=FAILURES, disrupts=True)
async def failed(hop: Hop, reply: Reply) -> None:
    """The response fails once the client has text. Its code and message decide whether Codex retries."""
    await STREAM.send(hop, a=reply.wait(DELTA, hop.seen(DELTA)))


@scenario("endings/failed-json", ENDING_KEPT, disrupts=True)
async def failed_json(hop: Hop) -> None:
    """Every upstream answers 200 with a failed response. An HTTP error in its place is legal."""
    await JSON.send(hop, FAILURES["server-error"])


@scenario("endings/context-overflow", ENDING_KEPT, disrupts=True)
async def context_overflow(hop: Hop) -> None:
    """Every upstream opens a stream and fails it with `context_length_exceeded`. A 400 with that code is legal."""
    await STREAM.send(
        hop, failing_at_once("context_length_exceeded", "The input exceeds the context window.")
    )


ERROR = {"code": "stream_interrupted", "message": "The generation was interrupted.", "param": None}
ERROR_EVENTS = {"flat": {"type": "error", **ERROR}, "nested": {"type": "error", "error": ERROR}}


@scenario("endings/error-event", ENDING_KEPT, cases=ERROR_EVENTS, disrupts=True)
async def error_event(hop: Hop, event: Json) -> None:
    """The stream ends in an `error` event. It may be relayed, or its code put in a `response.failed`."""
    reply = WORDS.insert(DELTA, event).wait(DELTA, hop.seen(DELTA)).cut("error", "end")
    await STREAM.send(hop, a=reply)


@scenario(
    "endings/dropped-after-completed", DELIVERED, cases={"reset": "reset", "close": "close"}, disrupts=True
)
async def dropped_after_completed(hop: Hop, how: How) -> None:
    """The connection breaks after `response.completed`. That is a success, whether or not the client's breaks too."""
    reply = WORDS.wait("end", hop.seen(COMPLETED, hop.patience)).cut("end", how)
    exchange = await STREAM.send(hop, a=reply, seconds=hop.patience)
    contradicted = exchange.completed and (exchange.of_type("response.failed") or exchange.of_type("error"))
    hop.expect(
        not contradicted, "The client got `response.completed`, and then a failure.", detail="then failed"
    )
