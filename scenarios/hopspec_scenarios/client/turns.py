"""What a client does with a reply: the tools it runs, what it sends next, and what it sends again."""

from collections.abc import Iterator
from itertools import pairwise

from hopspec.testing.clients import ClientTask, client_case
from hopspec_mock import Reply, Request
from hopspec_scenarios.client.broken import CUT_SHORT, FLAT_ERROR, NESTED_ERROR
from hopspec_scenarios.client.legal import ANSWER, PLAIN
from hopspec_wire import items
from hopspec_wire.jsontext import Json

CALL = items.function_call(ClientTask.tool["name"], {"bird": "heron"}, call_id="call_heron")
THOUGHT = "The bird is tall and grey."
CIPHERTEXT = "gAAAAAthe-whole-of-the-reasoning=="
SESSION_HEADERS = ("session-id", "session_id", "x-session-id", "conversation_id", "x-session-affinity")
_MESSAGE_TOO_BIG = 1009


def _done_twice(events: list[Json]) -> list[Json]:
    return [*events[:-1], *events[-2:]]


def _converse(task: ClientTask, first: Reply = PLAIN) -> Iterator[None]:
    task.prompts += ["What does it eat?", "Where does it nest?"]
    task.upstream.script(first, Reply("Fish."), Reply("In trees."))
    yield
    task.expect_answers(ANSWER, "Fish.", "In trees.")


@client_case(
    "tools/call",
    needs=["tools"],
    cases={"plain": Reply(CALL), "empty-final-output": Reply(CALL, response={"output": []})},
)
def call(task: ClientTask, reply: Reply) -> Iterator[None]:
    """A finished call is run once, and its result goes back under its `call_id`."""
    task.upstream.script(reply, PLAIN)
    yield
    task.expect(len(task.tool_calls) == 1, f"The tool ran {len(task.tool_calls)} times.")
    task.expect_answers(ANSWER)
    results = task.requests[-1].items("function_call_output", call_id=CALL["call_id"])
    task.expect(len(results) == 1, f"The next request has {len(results)} results for the call.")


@client_case("tools/done-twice", needs=["tools"])
def done_twice(task: ClientTask) -> Iterator[None]:
    """A faulty server repeats a call's `output_item.done`. Run the call once, or fail."""
    task.upstream.script(Reply(CALL).edit(_done_twice), PLAIN)
    yield
    task.expect(len(task.tool_calls) < 2, f"The tool ran {len(task.tool_calls)} times.")


@client_case("tools/truncated", needs=["tools"], cases={"half": '{"bird":"he', "parsable": '{"bird":"he"}'})
def truncated(task: ClientTask, arguments: str) -> Iterator[None]:
    """The token limit ends the turn inside a call. Run no tool from it, even if the arguments parse."""
    task.upstream.script(Reply(CALL | {"arguments": arguments, "status": "incomplete"}, ending="incomplete"))
    yield
    task.expect(not task.tool_calls, "The tool ran on a call that was cut short.")


@client_case("reasoning/ciphertext-of-done", needs=["reasoning", "conversation"])
def ciphertext_of_done(task: ClientTask) -> Iterator[None]:
    """`encrypted_content` is whole only in `output_item.done`. Replay that, or `previous_response_id`."""

    def partial_at_first(events: list[Json]) -> list[Json]:
        events[2]["item"]["encrypted_content"] = CIPHERTEXT[:10]
        return events

    thinking = items.reasoning(THOUGHT, encrypted_content=CIPHERTEXT)
    yield from _converse(task, Reply(thinking, ANSWER).edit(partial_at_first))
    second = task.requests[1]
    replayed = [item.get("encrypted_content") for item in second.items("reasoning")]
    is_kept = replayed == [CIPHERTEXT] or (_is_stored(task.requests[0]) and _refers(second))
    task.expect(is_kept, f"The second turn replays the ciphertext {replayed}, not {[CIPHERTEXT]}.")


@client_case("reasoning/nothing-stored", needs=["reasoning", "conversation"])
def nothing_stored(task: ClientTask) -> Iterator[None]:
    """After `store: false` an id names nothing. Ask for the ciphertext, and send items that stand alone."""

    def think(request: Request) -> Reply:
        is_asked = "reasoning.encrypted_content" in (request.json.get("include") or ())
        return Reply(items.reasoning(THOUGHT, encrypted_content=CIPHERTEXT if is_asked else None), ANSWER)

    task.prompts.append("What does it eat?")
    task.upstream.script(think, Reply("Fish."))
    yield
    task.expect_answers(ANSWER, "Fish.")
    first, second = task.requests[:2]
    task.expect(_is_stored(first) or not _refers(second), "The second turn refers to what was not stored.")


def _is_stored(request: Request) -> bool:
    return request.json.get("store") is not False


def _refers(request: Request) -> bool:
    """Whether the upstream has to look something up to understand this request."""
    by_id = [
        item for item in request.items("reasoning") if item.get("id") and not item.get("encrypted_content")
    ]
    bare = [item for item in request.items() if item.get("type", "item_reference") == "item_reference"]
    return bool(by_id or bare or request.json.get("previous_response_id"))


@client_case(
    "reasoning/deltas",
    needs=["reasoning-text"],
    cases={
        "summary": items.reasoning(THOUGHT),
        "raw": items.reasoning(content=[{"type": "reasoning_text", "text": THOUGHT}]),
    },
)
def deltas(task: ClientTask, item: Json) -> Iterator[None]:
    """Reasoning streams as `reasoning_summary_text.delta` or as `reasoning_text.delta`. Show both."""
    task.upstream.script(Reply(item, ANSWER))
    yield
    task.expect_answers(ANSWER)
    task.expect(task.reasoning.strip() == THOUGHT, f"The client showed {task.reasoning!r}, not {THOUGHT!r}.")


@client_case(
    "retries/transient",
    needs=["retries"],
    cases={
        "flat-error": PLAIN.insert(2, FLAT_ERROR).cut(3, "end"),
        "nested-error": PLAIN.insert(2, NESTED_ERROR).cut(3, "end"),
        "failed": PLAIN.edit(lambda events: [*events[:2], _failed(events[0], 2)]),
    },
)
def transient(task: ClientTask, reply: Reply) -> Iterator[None]:
    """A `server_error` arrives inside a 200 stream, before any text. Go by its code, and retry."""
    task.upstream.script(reply, PLAIN)
    yield
    task.expect(len(task.requests) > 1, "The client did not retry.")
    task.expect_answers(ANSWER)


def _failed(created: Json, number: int) -> Json:
    response = created["response"] | {"status": "failed", "error": NESTED_ERROR["error"]}
    return {"type": "response.failed", "sequence_number": number, "response": response}


@client_case(
    "retries/final",
    cases={
        "max-output-tokens": Reply(CUT_SHORT, ending="incomplete"),
        "content-filter": Reply(
            CUT_SHORT, ending="incomplete", response={"incomplete_details": {"reason": "content_filter"}}
        ),
        "context-length": Reply(
            CUT_SHORT,
            ending="failed",
            response={"error": {"code": "context_length_exceeded", "message": "The input is too long."}},
        ),
    },
)
def final(task: ClientTask, reply: Reply) -> Iterator[None]:
    """The same request would end the same way, and be paid for again. Stop, or send a changed one."""
    task.upstream.script(reply.always())
    yield
    first, *later = (_without_metadata(request) for request in task.requests)
    task.expect(first not in later, f"The client sent the same turn {1 + later.count(first)} times.")


def _without_metadata(request: Request) -> Json:
    return {name: value for name, value in request.json.items() if not name.endswith("metadata")}


@client_case("websocket/too-big", needs=["websocket"])
def too_big(task: ClientTask) -> Iterator[None]:
    """The server closes the socket with 1009. The same frame cannot succeed, so switch to HTTP at once."""
    task.websocket = True
    refusal = PLAIN.cut("after-headers", "end", code=_MESSAGE_TOO_BIG)
    task.upstream.script(refusal.when(method="WS").always(), PLAIN)
    yield
    frames = sum(request.method == "WS" for request in task.requests)
    task.expect(frames == 1, f"The client sent the turn over WebSocket {frames} times, not once.")
    task.expect_answers(ANSWER)


@client_case("cache/stable-prefix", needs=["conversation"])
def stable_prefix(task: ClientTask) -> Iterator[None]:
    """A prompt cache matches from the start. Keep instructions and tools, and let history only grow."""
    yield from _converse(task)
    for before, after in pairwise(task.requests):
        for name in ("instructions", "tools"):
            is_same = repr(before.json.get(name)) == repr(after.json.get(name))
            task.expect(is_same, f"`{name}` changed between two turns.")
        if not (after.json.get("previous_response_id") or after.json.get("conversation")):
            old, new = (list(map(_content, request.items())) for request in (before, after))
            changed = [index for index, item in enumerate(old) if new[index : index + 1] != [item]]
            task.expect(not changed, f"`input{changed[:1]}` changed between two turns.")


def _content(item: Json) -> Json:
    """What the model reads of an item. A string and a list with one text part read the same."""
    kept = {name: value for name, value in item.items() if name not in ("id", "status")}
    return kept | ({"content": items.text_of(item["content"])} if "content" in item else {})


@client_case("cache/session-id", needs=["session", "conversation"])
def session_id(task: ClientTask) -> Iterator[None]:
    """Gateways route by a session header, and vendors by `prompt_cache_key`. Keep both for a conversation."""
    yield from _converse(task)
    values = [{request.header(name) for request in task.requests} for name in SESSION_HEADERS]
    is_stable = any(len(found) == 1 and all(found) for found in values)
    task.expect(is_stable, f"None of {', '.join(SESSION_HEADERS)} has one value in every turn.")
    keys = [request.json.get("prompt_cache_key") for request in task.requests]
    task.expect(all(key and key == keys[0] for key in keys), f"The turns' `prompt_cache_key` is {keys}.")
