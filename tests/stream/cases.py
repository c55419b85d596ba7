"""Streams that were meant to be `good()`: damaged ones by the one cause that they show, and legal ones."""

import json

from hopspec_wire.sse import BOM
from tests.stream.streams import (
    ARGUMENTS,
    CALL,
    GONE,
    MESSAGE,
    REASONING,
    TEXT,
    at,
    body,
    drop,
    edit,
    everywhere,
    frame,
    good,
    insert,
    move,
    renumber,
    repeat,
    replace,
    usage,
)

DONE = b"data: [DONE]\n\n"
KEEPALIVE = b'data: {"type":"keepalive"}\n\n'
FLAT_ERROR = {"type": "error", "code": "server_error", "message": "Oops.", "param": None}
NESTED_ERROR = {"type": "error", "error": {"code": "server_error", "message": "Oops."}}
FAILURE = {"code": "server_error", "message": "Oops."}
UNKNOWN = {"type": "response.hologram.delta", "output_index": 99, "glow": [1]}


def data_only(events):
    return b"".join(frame(event).partition(b"\n")[2] for event in events)


def swap_frame(name, change):
    events = good()
    events[at(events, name)] = change(frame(events[at(events, name)]))
    return events


def with_ids(events):
    return b"".join(b"id: %d\n%b" % (n, frame(event)) for n, event in enumerate(events, 1))


def until(name):
    return good()[: at(good(), name)]


def only(*kinds):
    return renumber([event for event in good() if event["type"].removeprefix("response.") in kinds])


def without(*stems):
    return renumber([event for event in good() if not any(stem in event["type"] for stem in stems)])


def with_message(**fields):
    return good(REASONING, MESSAGE | fields, CALL)


def with_call(**fields):
    return good(REASONING, MESSAGE, CALL | fields)


def interleaved():
    events = good()
    start, middle = at(events, "output_item.added#1"), at(events, "output_item.added#2")
    message, call = events[start:middle], events[middle:-1]
    mixed = [event for pair in zip(message, call, strict=False) for event in pair]
    return renumber([*events[:start], *mixed[:-1], *message[len(call) :], mixed[-1], events[-1]])


def with_indexes(change):
    return [
        event | {"output_index": change(event["output_index"])} if "output_index" in event else event
        for event in good()
    ]


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def late_reasoning():
    return move("output_item.done", "output_text.done")


def split_by_keepalive(raw):
    return raw[:80] + b": keep-alive\n\n" + raw[80:]


DAMAGED = {
    "stream/server-sent-events": {
        "a JSON body": json.dumps(good()[-1]["response"]).encode(),
        "a web page": b"<html>\n\n<body>Sign in</body></html>\n",
    },
    "stream/no-bom": {"a BOM": BOM + body(good())},
    "stream/utf-8": {
        "Latin-1": replace("é".encode(), b"\xe9"),
        "half a character in a delta": swap_frame(
            "output_text.delta#1", lambda raw: raw.replace(b"\x95", b"")
        ),
    },
    "stream/utf-8:surrogate": {
        "half a pair in a done item": swap_frame(
            "output_item.done#1", lambda raw: raw.replace(b'"role"', b'"note":"\\ud83d","role"')
        )
    },
    "stream/json-data": {
        "text as data": insert("output_text.delta", b"data: ping\n\n"),
        "a list as data": insert("output_text.delta", b"data: []\n\n"),
        "a bare word in the JSON": insert("output_text.delta", b'data: {"type":"keepalive","at":oops}\n\n'),
        "a keep-alive inside a delta": swap_frame("output_text.delta", split_by_keepalive),
        "a keep-alive inside a done item": swap_frame("output_item.done#1", split_by_keepalive),
        "a keep-alive inside the ending": swap_frame("completed", split_by_keepalive),
        "no blank line between deltas": swap_frame("output_text.delta", lambda raw: raw[:-1]),
        "no blank line before the ending": swap_frame("output_item.done#2", lambda raw: raw[:-1]),
        "garbage after the ending": insert("end", b"data: bye\n\n"),
    },
    "stream/json-data:depth": {
        "a done message one level too deep": edit("output_item.done#1", "item.glow", nested(126)),
        "done reasoning nested 200 deep": edit("output_item.done", "item.glow", nested(200)),
        "an ending nested 200 deep": edit("completed", "response.glow", nested(200)),
    },
    "stream/event-payload:end_turn": {
        "end_turn as a word": good(end_turn="yes"),
        "end_turn as a number": good(end_turn=1),
    },
    "stream/json-data:constant": {
        "-Infinity in a delta": edit("output_text.delta", "logprobs", [{"logprob": float("-inf")}]),
        "NaN in a done item": edit("output_item.done#1", "item.score", float("nan")),
        "NaN in the ending": edit("completed", "response.temperature", float("nan")),
    },
    "stream/no-empty-frame:data": {
        "empty data": insert("output_text.delta", b"data:\n\n"),
        "empty data at the end": insert("end", b"data: \n\n"),
    },
    "stream/no-empty-frame:event": {
        "an event line alone": insert("output_text.delta", b"event: ping\n\n"),
        "a keep-alive after an event line": swap_frame(
            "output_text.delta", lambda raw: raw.replace(b"\n", b"\n:\n\n", 1)
        ),
    },
    "stream/no-empty-frame:retry": {"a retry line alone": insert("created", b"retry: 3000\n\n")},
    "stream/no-empty-frame:after-id": {
        "a comment after ids": with_ids(good()[:5]) + b": ping\n\n" + body(good()[5:]),
        "a blank line too many after ids": with_ids(good()[:5]) + b"\n" + body(good()[5:]),
    },
    "stream/no-stray-text": {"a log line": insert("output_text.delta", b"upstream is slow\n\n")},
    "stream/last-frame-closed": {
        "one line feed at the end": body(good())[:-1],
        "no line feed at the end": body(good())[:-2],
    },
    "stream/last-frame-closed:cr": {"CR line ends": replace(b"\n", b"\r")},
    "stream/done-marker-last": {
        "[DONE] before the ending": insert("completed", DONE),
        "[DONE] between items": insert("output_item.added#1", DONE),
    },
    "stream/event-line": {"no event lines": data_only(good())},
    "stream/event-line-matches": {
        "a wrong event line": replace(b"event: response.completed", b"event: done")
    },
    "stream/event-type": {
        "a delta without a type": edit("output_text.delta", "type"),
        "a done item without a type": edit("output_item.done#1", "type"),
        "an ending without a type": edit("completed", "type"),
        "Chat chunks": b'data: {"object":"chat.completion.chunk","choices":[]}\n\n' + DONE,
    },
    "stream/event-payload:output_index": {"no output_index": everywhere("output_index")},
    "stream/event-payload:content_index": {"no content_index": everywhere("content_index")},
    "stream/event-payload:delta": {"a null delta": edit("output_text.delta", "delta", None)},
    "stream/event-payload:item": {"a done event without its item": edit("output_item.done#2", "item")},
    "stream/event-payload:response": {"an ending without the response": edit("completed", "response")},
    "stream/event-fields:output_index": {"indexes as strings": with_indexes(str)},
    "stream/event-fields:item_id": {"no item_id": everywhere("item_id")},
    "stream/event-fields:summary_index": {
        "two summaries with no index": [
            {key: event[key] for key in event if key != "summary_index"}
            for event in good(REASONING | {"summary": REASONING["summary"] * 2}, MESSAGE, CALL)
        ]
    },
    "stream/event-fields:logprobs": {"no logprobs": everywhere("logprobs")},
    "stream/sequence-number": {"no numbers": everywhere("sequence_number")},
    "stream/sequence-rises": {
        "all numbers zero": everywhere("sequence_number", 0),
        "falling numbers": [event | {"sequence_number": 99 - n} for n, event in enumerate(good())],
    },
    "stream/created-first": {
        "no created": drop("created"),
        "a keep-alive before created": insert("created", KEEPALIVE),
        "in_progress before created": move("in_progress", "created"),
    },
    "stream/event-order:response.created": {"created twice": repeat("created")},
    "stream/event-order:response.output_text.done": {"no text done": drop("output_text.done")},
    "stream/event-order:response.content_part.done": {"no part done": drop("content_part.done")},
    "stream/event-order:response.function_call_arguments.done": {
        "no arguments done": drop("function_call_arguments.done")
    },
    "stream/event-order:response.output_item.added": {
        "done items alone": only("created", "output_item.done", "completed")
    },
    "stream/event-order:after-end": {
        "completed twice": repeat("completed"),
        "a delta after the ending": insert("end", good()[at(good(), "output_text.delta")]),
    },
    "stream/one-response": {
        "a splice before any item": until("output_item.added") + good(id="resp_9"),
        "a splice amid the text": until("output_text.done") + good(id="resp_9"),
        "a splice after a message": until("output_item.added#2") + good(id="resp_9"),
        "a splice under one id": until("output_item.added#2") + good(),
        "a splice without its start": until("output_item.added#2") + good()[2:],
        "a splice after a failure": good(status="failed", error=FAILURE) + good(id="resp_9"),
        "two whole responses": good() + good(id="resp_9"),
        "two whole responses with [DONE]": [*good(), DONE, *good(id="resp_9"), DONE],
    },
    "stream/one-response:two-endings": {
        "failed, then completed": insert("completed", good(status="failed", error=FAILURE)[-1]),
        "completed, then failed": insert("end", good(status="failed", error=FAILURE)[-1]),
    },
    "stream/response-id-stable": {
        "another id at the end": edit("completed", "response.id", "resp_9"),
        "another id at the start": edit("created", "response.id", "resp_9"),
    },
    "stream/terminal-event": {
        "an empty body": b"",
        "only comments": b": ping\n\n",
        "no ending": drop("completed"),
        "an end amid the text": until("output_text.done"),
        "an end inside a frame": body(good())[:-100],
        "[DONE] for an ending": [*drop("completed"), DONE],
        "response.done for an ending": edit("completed", "type", "response.done"),
        "a flat error for an ending": [*until("output_text.done"), FLAT_ERROR],
        "a nested error for an ending": [*until("output_text.done"), NESTED_ERROR],
        "a Chat error for an ending": [*until("output_text.done"), {"error": FAILURE}],
    },
    "stream/error-then-failed": {
        "a flat error, then completed": insert("completed", FLAT_ERROR),
        "a nested error, then completed": insert("completed", NESTED_ERROR),
        "an error inside an unknown event": insert("completed", UNKNOWN | {"error": "Oops."}),
        "completed, then a nested error": insert("end", NESTED_ERROR),
    },
    "stream/item-added": {
        "no item added": without("output_item.added"),
        "reasoning not added": drop("output_item.added"),
        "the message not added": drop("output_item.added#1"),
        "the call not added": drop("output_item.added#2"),
        "the message added late": move("output_item.added#1", "output_text.done"),
    },
    "stream/part-added": {
        "no part events": without("content_part"),
        "parts counted from 1": everywhere("content_index", 1),
        "a part added without text": edit("content_part.added", "part.text"),
    },
    "stream/output-index": {
        "one index for all": everywhere("output_index", 0),
        "a delta at another index": edit("output_text.delta", "output_index", 0),
        "a call done at another index": edit("output_item.done#2", "output_index", 1),
        "added, but already in created": edit("created", "response.output", [REASONING]),
        "added twice": repeat("output_item.added#1"),
    },
    "stream/output-position": {"indexes counted from 1": with_indexes(lambda index: index + 1)},
    "stream/item-identity:id": {"another id when added": edit("output_item.added#1", "item.id", "msg_9")},
    "stream/item-identity:call_id": {
        "no call_id when added": edit("output_item.added#2", "item.call_id", "")
    },
    "stream/item-id-stable": {
        "another id in a delta": edit("output_text.delta", "item_id", "msg_9"),
        "another message id at the end": edit("completed", "response.output.1.id", "msg_9"),
    },
    "stream/item-done": {
        "no done events": without(".done"),
        "reasoning not done": drop("output_item.done"),
        "the message not done": drop("output_item.done#1"),
        "the call not done": drop("output_item.done#2"),
        "items only at the end": only("created", "completed"),
        "text only in deltas": edit("completed", "response.output", [], without(".done")),
        "the call done after the ending": move("completed", "output_item.done#2"),
    },
    "stream/item-done-once": {
        "reasoning done twice": repeat("output_item.done"),
        "the message done twice": repeat("output_item.done#1"),
        "done again under another id": insert(
            "output_item.added#2",
            good()[at(good(), "output_item.done#1")] | {"item": MESSAGE | {"id": "msg_9"}},
        ),
        "the call done twice": repeat("output_item.done#2"),
    },
    "stream/deltas-join:response.output_text": {
        "a delta lost": drop("output_text.delta"),
        "a delta twice": repeat("output_text.delta"),
        "deltas swapped": move("output_text.delta#1", "output_text.delta"),
        "text done after one delta": edit(
            "output_text.done",
            "text",
            TEXT[: len(TEXT) // 2],
            move("output_text.done", "output_text.delta#1"),
        ),
        "a done item with other text": edit("output_item.done#1", "item.content.0.text", "Other."),
        "a done item with no text": edit("output_item.done#1", "item.content", []),
    },
    "stream/deltas-join:response.function_call_arguments": {
        "an arguments delta lost": drop("function_call_arguments.delta"),
        "a done call with no arguments": edit("output_item.done#2", "item.arguments", ""),
    },
    "stream/starts-empty": {
        "arguments added whole": edit("output_item.added#2", "item.arguments", ARGUMENTS)
    },
    "stream/reasoning-closed": {"reasoning closed late": late_reasoning()},
    "stream/ciphertext-in-both:done": {
        "ciphertext only at the end": edit("output_item.done", "item.encrypted_content")
    },
    "stream/ciphertext-in-both:final": {
        "no ciphertext at the end": edit("completed", "response.output.0.encrypted_content")
    },
    "stream/final-output:missing": {
        "an empty final output": edit("completed", "response.output", []),
        "no reasoning at the end": edit("completed", "response.output.0"),
    },
    "stream/final-output:text": {
        "other final text": edit("completed", "response.output.1.content.0.text", "No.")
    },
    "stream/final-output:arguments": {
        "other final arguments": edit("completed", "response.output.2.arguments", "{}")
    },
    "stream/final-output:id": {
        "another call item id at the end": edit("completed", "response.output.2.id", "fc_9")
    },
    "stream/final-output:call_id": {
        "another final call_id": edit("completed", "response.output.2.call_id", "call_9")
    },
    "response/id:id": {
        "no id at the end": edit("completed", "response.id"),
        "no response id": everywhere("id", of="response"),
    },
    "response/fields:output": {"a null final output": edit("completed", "response.output", None)},
    "response/fields:created_at": {"no created_at": everywhere("created_at")},
    "response/fields:model": {
        "a bare response": edit(
            "created",
            "response",
            {"id": "resp_1", "object": "response", "created_at": 1, "status": "in_progress"},
        )
    },
    "response/fields:status": {"no status": everywhere("status", of="response")},
    "response/fields:object": {"a Chat object": everywhere("object", "chat.completion")},
    "response/created-at-whole": {"a fractional time": everywhere("created_at", 1_800_000_000.25)},
    "response/status": {
        "completed, but failed": edit("completed", "response.status", "failed"),
        "completed, but incomplete": edit("completed", "response.status", "incomplete"),
        "completed, with an error": edit("completed", "response.error", FAILURE),
    },
    "response/item-usable:function_call.call_id": {"no call_id": everywhere("call_id")},
    "response/item-usable:function_call.name": {
        "no name": everywhere("name"),
        "an empty name": with_call(name=""),
    },
    "response/item-usable:function_call.arguments": {
        "arguments as an object": with_call(arguments={"city": "Oslo"})
    },
    "response/item-usable:function_call.status": {"a number for a status": with_call(status=1)},
    "response/item-usable:message.content.annotations": {
        "annotations as an object": everywhere("annotations", {})
    },
    "response/item-usable:message.role": {
        "no role": everywhere("role"),
        "another vendor's role": with_message(role="model"),
        "the user's role": with_message(role="user"),
        "the developer's role": with_message(role="developer"),
    },
    "response/item-usable:message.content": {
        "content as a string": with_message(content=TEXT),
        "added without content": edit("output_item.added#1", "item.content"),
    },
    "response/item-usable:message.content.type": {
        "a Chat text part": with_message(content=[{"type": "text", "text": TEXT}])
    },
    "response/item-usable:reasoning.content.type": {
        "output text as reasoning": edit("output_item.done", "item.content", MESSAGE["content"])
    },
    "response/item-usable:reasoning.summary": {"no summary": everywhere("summary")},
    "response/item-fields:reasoning.summary": {
        "no summary at the end": edit("completed", "response.output.0.summary")
    },
    "stream/item-identity:type": {
        "a message done as something else": edit("output_item.done#1", "item.type", "hologram"),
        "a call added as a custom one": edit(
            "output_item.added#2",
            "item.type",
            "custom_tool_call",
            edit("output_item.added#2", "item.input", ""),
        ),
    },
    "response/item-fields:message.status": {
        "a message without status": everywhere("status", GONE, of="message")
    },
    "response/item-fields:message.content.annotations": {"no annotations": everywhere("annotations")},
    "response/phase": {
        "an unknown phase": with_message(phase="final"),
        "an empty phase": with_message(phase=""),
    },
    "response/ids-unique:id": {
        "one id for two items": good(REASONING, {"type": "hologram", "id": "msg_1"}, MESSAGE, CALL)
    },
    "response/ids-unique:call_id": {
        "a call sent as two items": good(REASONING, MESSAGE, CALL, CALL | {"id": "fc_2"})
    },
    "response/id-length:id": {"a long id": with_message(id="msg_" + "x" * 61)},
    "response/id-length:call_id": {"a long call_id": with_call(call_id="c" * 65)},
    "response/id-prefix:message": {"a Chat id": with_message(id="chatcmpl-1")},
    "usage/counts": {"usage as a list": edit("completed", "response.usage", [])},
    "usage/counts:input_tokens": {
        "empty usage": edit("completed", "response.usage", {}),
        "Chat usage": good(usage={"prompt_tokens": 120, "completion_tokens": 30, "total_tokens": 150}),
        "a float count": usage("input_tokens", 120.0),
        "a count as a string": usage("input_tokens", "120"),
    },
    "usage/counts:total_tokens": {"no total": usage("total_tokens")},
    "usage/counts:input_tokens_details.cached_tokens": {
        "empty input details": usage("input_tokens_details", {}),
        "null cached tokens": usage("input_tokens_details.cached_tokens", None),
    },
    "usage/counts:input_tokens_details.cache_write_tokens": {
        "null cache writes": usage("input_tokens_details.cache_write_tokens", None)
    },
    "usage/counts:output_tokens_details.reasoning_tokens": {
        "empty output details": usage("output_tokens_details", {})
    },
    "usage/details:input_tokens_details": {"null input details": usage("input_tokens_details", None)},
    "usage/details:output_tokens_details": {"no output details": usage("output_tokens_details")},
    "usage/details:input_tokens_details.cache_write_tokens": {
        "no cache writes": usage("input_tokens_details.cache_write_tokens")
    },
    "usage/reported": {"null usage": good(usage=None), "no usage": edit("completed", "response.usage")},
    "usage/adds-up:total_tokens": {"a wrong total": usage("total_tokens", 160)},
    "usage/adds-up:input_tokens": {"no input tokens": usage("input_tokens", 0)},
    "usage/adds-up:cached_tokens": {
        "cache on top of input": usage("input_tokens_details.cached_tokens", 121)
    },
    "usage/adds-up:reasoning_tokens": {
        "reasoning on top": usage("output_tokens_details.reasoning_tokens", 31)
    },
    "usage/adds-up:output_tokens": {"a negative count": usage("output_tokens", -1)},
}

LEGAL = {
    "the good stream": good(),
    "CRLF": replace(b"\n", b"\r\n"),
    "CR, with [DONE]": body([*good(), DONE]).replace(b"\n", b"\r"),
    "no space after the colon": replace(b"data: ", b"data:"),
    "data over several lines": replace(b',"sequence_number"', b',\ndata: "sequence_number"'),
    "comments": b": hello\n\n" + replace(b"\n\n", b"\n: inside\n\n: between\n\n"),
    "blank lines too many": replace(b"\n\n", b"\n\n\n"),
    "ids": with_ids(good()),
    "a retry line in an event": b"retry: 3000\n" + body(good()),
    "an unknown SSE field": replace(b"\ndata: ", b"\ntrace: 1\ndata: "),
    "[DONE]": [*good(), DONE],
    "[DONE] with no blank line": [*good(), DONE[:-2]],
    "keep-alives": insert("output_text.delta", KEEPALIVE, b"event: ping\n" + KEEPALIVE),
    "an unknown event": insert("output_text.delta", dict(UNKNOWN)),
    "an unknown event after the ending": insert("end", dict(UNKNOWN)),
    "an unknown item": good(REASONING, {"type": "hologram", "id": "x", "content": 5}, MESSAGE, CALL),
    "unknown fields": everywhere("glow", {"a": None}, of="message"),
    "numbers with gaps": [event | {"sequence_number": 5 + 3 * n} for n, event in enumerate(good())],
    "no in_progress": drop("in_progress"),
    "interleaved items": interleaved(),
    "arguments with no deltas": without("function_call_arguments.delta"),
    "a call with no item id": good(REASONING, MESSAGE, {key: CALL[key] for key in CALL.keys() - {"id"}}),
    "other ciphertext at the end": edit("completed", "response.output.0.encrypted_content", "gAAAAB-again"),
    "ciphertext only when done": edit("output_item.added", "item.encrypted_content"),
    "a done message as deep as Codex reads": edit("output_item.done#1", "item.glow", nested(125)),
    "an ending as deep as Codex reads": edit("completed", "response.glow", nested(125)),
    "a deep field that Codex skips": edit("completed", "glow", nested(200)),
    "a null end_turn": good(end_turn=None),
    "a null phase": with_message(phase=None),
    "commentary": with_message(phase="commentary"),
    "an id of 64 characters": with_message(id="msg_" + "x" * 60),
    "a whole float for a time": everywhere("created_at", 1_800_000_000.0),
}
