"""What an event stream is held to: its framing, and the order of its events."""

from hopspec.requirements import breaks, degraded, must, should, works

_OPEN_RESPONSES = "Open Responses specification, streaming"
_SDK = "Observed with the OpenAI Python SDK"
_CODEX = "Observed with Codex"
_TYPES = "The OpenAI Python SDK's event types"
RETRIES = breaks("Sends the request again, at full price, and fails the turn when its retries run out.")
RAISES = breaks("`responses.stream()` raises an exception.")
NOT_STREAMED = degraded("Code that shows the deltas as they come shows nothing of it.")
_BOTH_RAISE = breaks("Both `create(stream=True)` and `responses.stream()` raise an exception.")

IS_SSE = must(
    "stream/server-sent-events",
    "The reply to a streaming request is a stream of server-sent events.",
    source=_OPEN_RESPONSES,
    codex=RETRIES,
    sdk=breaks("`create(stream=True)` yields nothing, and `responses.stream()` raises."),
    fix="When the request has `stream: true`, send events, or an HTTP error status.",
)
NO_BOM = must(
    "stream/no-bom",
    "A stream does not begin with a byte order mark.",
    source=_CODEX,
    codex=RETRIES,
    sdk=works(),
    fix="Encode the stream as plain UTF-8, not as `utf-8-sig`.",
)
UTF8 = must(
    "stream/utf-8",
    "A stream is valid UTF-8, and no finished text holds half of a surrogate pair.",
    source="HTML standard, server-sent events",
    codex=RETRIES,
    sdk=_BOTH_RAISE,
    fix="Relay bytes without decoding them, or use one incremental decoder for the whole stream.",
)
JSON_DATA = must(
    "stream/json-data",
    "The data of every frame is one JSON object, apart from a final `[DONE]`.",
    source=_OPEN_RESPONSES,
    codex=works("Skips the frame."),
    sdk=_BOTH_RAISE,
    fix="Write each event whole and end it with a blank line. Put keep-alives only between frames.",
)
NO_EMPTY_FRAME = must(
    "stream/no-empty-frame",
    "No frame lacks data, unless it is a comment in a stream that has no `id:` lines.",
    source=_SDK,
    codex=works("Skips the frame."),
    sdk=breaks("Parses the empty data as JSON, and raises."),
    fix='Send no `id:` lines, and no `event:` or `retry:` alone. Keep alive with `{"type":"keepalive"}`.',
)
STRAY_TEXT = should(
    "stream/no-stray-text",
    "Every line of a stream is blank, a comment, or a `data`, `event`, `id` or `retry` field.",
    source="HTML standard, server-sent events",
    codex=works("Skips the line."),
    sdk=works("Skips the line."),
    fix="Once a stream has begun, send everything as events. An error is a `response.failed` event.",
)
LAST_FRAME = must(
    "stream/last-frame-closed",
    "The terminal event is followed by a blank line that ends in a line feed.",
    source="HTML standard, server-sent events; observed with Codex",
    codex=RETRIES,
    sdk=breaks("Drops the event: `create(stream=True)` ends silently, and `responses.stream()` raises."),
    fix="End every frame, the last one too, with two line feeds.",
)
DONE_LAST = must(
    "stream/done-marker-last",
    "`[DONE]`, if it is sent, comes after the terminal event.",
    source=_OPEN_RESPONSES,
    codex=works("Skips it."),
    sdk=breaks("Stops reading there: `create(stream=True)` ends silently, and `responses.stream()` raises."),
    fix="Do not relay the `[DONE]` of a Chat stream or of an inner round. Send it last, or not at all.",
)
EVENT_LINE = should(
    "stream/event-line",
    "Every event is named in an `event:` line.",
    source=_OPEN_RESPONSES,
    codex=works("Reads the type from the JSON."),
    sdk=works("Reads the type from the JSON. Clients that dispatch on the line see nothing."),
    fix="Write `event: TYPE` before each `data:` line.",
)
EVENT_NAME = must(
    "stream/event-line-matches",
    "An `event:` line names the `type` of its data.",
    source=_OPEN_RESPONSES,
    codex=works("Reads the type from the JSON."),
    sdk=works("Reads the type from the JSON. Clients that dispatch on the line are misled."),
    fix="Take the `event:` line from the event's own `type`.",
)
EVENT_TYPE = must(
    "stream/event-type",
    "Every event has a string `type`.",
    source=_OPEN_RESPONSES,
    codex=works("Skips the event."),
    sdk=degraded("Yields an event whose `type` is None."),
    fix="Put `type` in the JSON as well as in the `event:` line. Translate Chat chunks into events.",
)
EVENT_PAYLOAD = must(
    "stream/event-payload",
    "An event has the fields from which clients build the response.",
    source=_TYPES,
    codex=works(),
    sdk=RAISES,
    fix="Send the field with its proper type, also when it is zero or empty.",
)
EVENT_FIELDS = should(
    "stream/event-fields",
    "An event has every field that its type requires.",
    source=_TYPES,
    codex=works(),
    sdk=works("Leaves the attribute None. Stricter decoders refuse the event."),
    fix="Send the field with its proper type, also when it is zero or empty.",
)
SEQUENCE_PRESENT = should(
    "stream/sequence-number",
    "Every event of a known type has an integer `sequence_number`.",
    source=_TYPES,
    codex=works("Ignores the numbers."),
    sdk=works("Leaves the attribute None, so the stream cannot be resumed."),
    fix="Number every event, also those that you write yourself.",
)
SEQUENCE_RISES = should(
    "stream/sequence-rises",
    "Each `sequence_number` is greater than the one before.",
    source=_OPEN_RESPONSES,
    codex=works("Ignores the numbers."),
    sdk=works("Reads the numbers only when it resumes a stream."),
    fix="Number the events with one counter, as they are sent.",
)
CREATED_FIRST = must(
    "stream/created-first",
    "The first event is `response.created`.",
    source=_SDK,
    codex=works(),
    sdk=RAISES,
    fix="Send `response.created` before any other data event. Until then, keep alive with comments.",
)
EVENT_ORDER = should(
    "stream/event-order",
    "Each thing is opened once and closed once, and has no events outside that span.",
    source=_OPEN_RESPONSES,
    codex=works(),
    sdk=works("Yields the events as they come."),
    fix="Send: created; for each item added, parts, deltas, their done events, item done; then the ending.",
)
ONE_RESPONSE = must(
    "stream/one-response",
    "A stream carries one response.",
    source=f"{_CODEX} and the OpenAI Python SDK",
    codex=breaks("Accepts the items of both responses, so it shows two answers and runs both sets of tools."),
    sdk=RAISES,
    fix="Never retry or fail over once an event has gone to the client. End with `response.failed`.",
)
RESPONSE_ID_STABLE = must(
    "stream/response-id-stable",
    "The response has the same `id` in every event.",
    source=_SDK,
    codex=works(),
    sdk=RAISES,
    fix="Make or wrap the id once, and use it in every event that holds the response.",
)
TERMINAL_EVENT = must(
    "stream/terminal-event",
    "A stream ends with `response.completed`, `response.incomplete` or `response.failed`.",
    source=_OPEN_RESPONSES,
    codex=RETRIES,
    sdk=breaks("`create(stream=True)` ends as if all were well, and `responses.stream()` raises."),
    fix="When generation fails or the upstream breaks off, send `response.failed` with a code and a message.",
)
ERROR_FAILS = must(
    "stream/error-then-failed",
    "A stream that reports an error ends with `response.failed`.",
    source=_OPEN_RESPONSES,
    codex=works("Ignores the error, and counts the turn as a success."),
    sdk=breaks("Raises `APIError`, although the response is complete."),
    fix="Send an error only when the response has failed, and follow it with `response.failed`.",
)
ITEM_ADDED = must(
    "stream/item-added",
    "`response.output_item.added` comes before the events that fill the item.",
    source=_OPEN_RESPONSES,
    codex=degraded("Shows nothing until the item is done."),
    sdk=RAISES,
    fix="Announce each item before its first part or delta.",
)
PART_ADDED = must(
    "stream/part-added",
    "`response.content_part.added` comes before the text of that part, and parts count from 0.",
    source=_OPEN_RESPONSES,
    codex=works(),
    sdk=RAISES,
    fix="Open each part with an empty `output_text`, and give its deltas the same `content_index`.",
)
OUTPUT_INDEX = must(
    "stream/output-index",
    "Each item has an `output_index` of its own, which all its events carry.",
    source=_OPEN_RESPONSES,
    codex=works("Ignores the indexes."),
    sdk=RAISES,
    fix="Count the items from 0 as they are announced, reasoning and tool calls included.",
)
OUTPUT_POSITION = should(
    "stream/output-position",
    "An item's `output_index` is its position in the final `output`.",
    source=_TYPES,
    codex=works("Ignores the indexes."),
    sdk=works("Code that looks an index up in the final `output` finds another item."),
    fix="Count the items from 0, and list them in that order at the end.",
)
ITEM_IDENTITY = must(
    "stream/item-identity",
    "An item keeps the `type`, `id` and `call_id` with which it was added, in all its events.",
    source=_SDK,
    codex=works("Reads only the finished item."),
    sdk=RAISES,
    fix="Make the ids once, when the item is announced, and fill it only with the events of its type.",
)
ITEM_ID_STABLE = should(
    "stream/item-id-stable",
    "An item has the same id in its deltas and in the final `output`.",
    source=_OPEN_RESPONSES,
    codex=works("Reads only the finished item."),
    sdk=works("Goes by `output_index`. Clients that go by id lose the text or show it twice."),
    fix="Make the id once, when the item is announced, and keep it.",
)
ITEM_DONE = must(
    "stream/item-done",
    "Every item of a completed response is sent in a `response.output_item.done` event.",
    source=f"{_OPEN_RESPONSES}; observed with Codex",
    codex=breaks("Reads items from that event alone: the answer or the call is lost, and no error is shown."),
    sdk=works("Takes the item from the final `output`."),
    fix="Close every item, with its whole content, before `response.completed`.",
)
ITEM_DONE_ONCE = must(
    "stream/item-done-once",
    "An item is done only once.",
    source=_CODEX,
    codex=breaks("Takes it for a second item: a message is shown twice, and a command runs twice."),
    sdk=works("Yields the event twice."),
    fix="Do not close an item again when the stream ends.",
)
TEXT_AGREES = must(
    "stream/deltas-join",
    "The deltas of a text, joined, equal that text in its done events and in the finished item.",
    source=_OPEN_RESPONSES,
    codex=degraded("Shows one text while it streams, and keeps another."),
    sdk=degraded("Code that joins the deltas gets another text than the final response holds."),
    fix="Send every delta once and in order, and send the done events after the last one.",
)
STARTS_EMPTY = should(
    "stream/starts-empty",
    "Text that arrives in deltas is not already in the event that announces it.",
    source=_SDK,
    codex=works("Keeps the finished item."),
    sdk=degraded("The `snapshot` of each delta holds the text twice."),
    fix="Announce a part with empty text, and a call with empty arguments.",
)
REASONING_CLOSED = should(
    "stream/reasoning-closed",
    "Reasoning that has ended is closed before the text of the answer streams.",
    source="Public bug reports",
    codex=degraded("Follows one open item at a time, and gets the reasoning after the answer has begun."),
    sdk=works(),
    fix="Send the reasoning item's done events before you announce the message.",
)
CIPHERTEXT_KEPT = should(
    "stream/ciphertext-in-both",
    "Reasoning that has `encrypted_content` has it both when it is done and in the final `output`.",
    source=_CODEX,
    codex=degraded("Reads the finished item alone, so the model loses its reasoning in the next turn."),
    sdk=degraded("The final response has no ciphertext to send back in the next turn."),
    fix="Put the ciphertext in both. The two may differ.",
)
FINAL_OUTPUT = must(
    "stream/final-output",
    "The `output` of the terminal event holds the items that were streamed.",
    source=_SDK,
    codex=works("Does not read the final `output`."),
    sdk=breaks("`get_final_response()` returns the final `output`, so the answer is missing or different."),
    fix="Build the final `output` from the items that you sent as done.",
)
