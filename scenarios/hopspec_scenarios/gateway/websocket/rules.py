"""The requirements that every handshake and turn is held to, beside those of HTTP."""

from hopspec import breaks, degraded, must, should, works

OBSERVED = "Codex 0.173.0, observed"

OPENS = must(
    "websocket/opens",
    "A gateway that declares `websocket` accepts a handshake with a valid key, with or without `openai-beta`.",
    source="The declared feature; openai-python 3.77.0 sends no beta header",
    codex=degraded("It turns to HTTP, and sends the whole history with each turn."),
    sdk=breaks("`responses.connect()` raises."),
    fix="Upgrade `GET /v1/responses`. The model is not known before the first message.",
)
HISTORY_KEPT = must(
    "websocket/history-kept",
    "The model reads all that `previous_response_id` stands for, and then the turn's new items.",
    source=f"{OBSERVED}: on a socket it sends only the new items, although `store` is false",
    codex=breaks("The model loses its instructions, its tools or the thread, or refuses a tool's result."),
    sdk=breaks("The model answers without the earlier turns."),
    fix="Chain the id on the upstream socket that made the response, put its input and output in front of "
    "the new items, or answer `previous_response_not_found`. A warm-up is part of the history.",
)
NOTHING_PADDED = must(
    "websocket/nothing-padded",
    "The model reads each item of the history once, and no item of another history.",
    source="An upstream puts the history in front of the input by itself when it gets `previous_response_id`",
    codex=breaks("The upstream refuses the repeated call, or the model asks for the tool again."),
    sdk=breaks("The model answers a conversation other than the one that took place."),
    fix="Send the id with the new items alone, or the whole history with no id. Add nothing to a turn that "
    "has no `previous_response_id`.",
)
ENVELOPE_REMOVED = must(
    "websocket/envelope-removed",
    "A turn that goes upstream over HTTP has no `type` or `generate` key, and no `Upgrade` header.",
    source="OpenAI API reference: `POST /responses` has neither parameter, and refuses unknown ones",
    codex=breaks("The upstream answers 400, which ends the turn."),
    sdk=breaks("The turn gets an `error` event."),
    fix="Remove what belongs to the socket before each HTTP attempt, also when falling back to one.",
)
ENVELOPE_ADDED = must(
    "websocket/envelope-added",
    'Each message to a WebSocket upstream has `"type": "response.create"`.',
    source="OpenAI's guide to WebSocket mode",
    codex=breaks("The upstream refuses the message."),
    sdk=breaks("The upstream refuses the message."),
    fix="Add `type` to a request that came over HTTP, and keep it in one that came over a socket.",
)
WARM_UP_IS_FREE = must(
    "websocket/warm-up-generates-nothing",
    "A warm-up (`generate: false`) makes no model generate, and so never goes to an HTTP upstream.",
    source=f"{OBSERVED}: each session begins with one, which holds the instructions and tools",
    codex=degraded("Each session pays for an answer that nobody reads, or begins with a refused request."),
    sdk=degraded("The warm-up is paid for as a turn, or refused."),
    fix="Forward it as it is over a socket, or answer it yourself with an empty, completed response.",
)
WARM_UP_ANSWERED = should(
    "websocket/warm-up-answered",
    "A warm-up gets `response.completed` with an id.",
    source=f"{OBSERVED}: after any other answer it connects again and sends everything once more",
    codex=degraded("The first turn waits for the warm-up to fail, and for a second handshake."),
    sdk=degraded("There is no id to continue from."),
    fix="Send `response.created` and `response.completed`, with an id that the next turn can continue.",
)
ERROR_HAS_STATUS = must(
    "websocket/error-has-status",
    "An `error` event that ends a turn has the HTTP `status` that the error would have had.",
    source=f"{OBSERVED}: it ignores an `error` event with no status, and goes on waiting",
    codex=breaks("It waits for five minutes, and never shows the error."),
    sdk=works("It yields the event."),
    fix='Send `{"type": "error", "status": 400, "error": {...}, "headers": {...}}`, or `response.failed`.',
)
TEXT_MESSAGES = must(
    "websocket/one-event-a-message",
    "Each message to the client is a text message that holds one JSON event.",
    source="OpenAI's guide to WebSocket mode; Codex takes a binary message for an error",
    codex=breaks("It fails the turn on a binary message, and skips text that is not JSON."),
    sdk=breaks("Reading the connection raises."),
    fix="Send the data of each SSE frame as one text message. Leave out field names, comments and `[DONE]`.",
)
