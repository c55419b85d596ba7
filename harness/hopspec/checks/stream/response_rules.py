"""What a response object is held to, streamed or not: its envelope, its items and its usage."""

from hopspec.checks.stream.stream_rules import RETRIES
from hopspec.requirements import breaks, degraded, must, should, works

_TYPES = "The OpenAI Python SDK's response types"
_CODEX = "Observed with Codex"
_IS_NONE = degraded("Returns None or another type where its types promise a value.")
MAX_ID_LENGTH = 64

IS_JSON = must(
    "response/json-object",
    "The reply to a request without `stream` is one response object, in JSON.",
    source=_TYPES,
    codex=works("Always streams."),
    sdk=breaks("Raises, or returns something that has no answer in it."),
    fix="Fold an upstream's stream into one response object. Send a failure with an HTTP error status.",
)
RESPONSE_ID = must(
    "response/id",
    "A finished response has a string `id`.",
    source=_CODEX,
    codex=RETRIES,
    sdk=_IS_NONE,
    fix="Put the response's `id` in the terminal event too.",
)
RESPONSE_FIELDS = should(
    "response/fields",
    "A response has every field that the API requires, each of its proper type.",
    source=_TYPES,
    codex=works(),
    sdk=_IS_NONE,
    fix="Send `id`, `object`, `created_at`, `status`, `model`, `output`, `parallel_tool_calls`, "
    "`tool_choice` and `tools` in every response object.",
)
WHOLE_SECONDS = should(
    "response/created-at-whole",
    "`created_at` is a whole number of seconds.",
    source="Open Responses specification, the response object",
    codex=works(),
    sdk=works("Takes a float. Clients that decode an integer refuse the response."),
    fix="Round the time down to an integer.",
)
STATUS_AGREES = must(
    "response/status",
    "The terminal event, the `status`, `error` and `incomplete_details` tell of the same ending.",
    source="Open Responses specification, state machines; observed with Codex",
    codex=degraded("Goes by the event's type alone, so a failure can pass for a success."),
    sdk=degraded("`responses.stream()` goes by the event's type, and other code by `status`."),
    fix="Send `response.failed` with status `failed`, and `response.incomplete` with status `incomplete`.",
)
ENDING_EXPLAINED = should(
    "response/ending-explained",
    "A failed response has `error.code` and `error.message`; an incomplete one, `incomplete_details.reason`.",
    source=_TYPES,
    codex=degraded("Cannot tell the user why, and retries what may never succeed."),
    sdk=_IS_NONE,
    fix="Pass on the upstream's code, message or reason.",
)
ITEM_USABLE = must(
    "response/item-usable",
    "An output item has the fields without which a client cannot use it.",
    source=f"{_TYPES}; observed with Codex",
    codex=breaks("Drops the whole item, and shows no error."),
    sdk=breaks("Returns an item whose text or call cannot be used."),
    fix="Send the field with its proper type. `arguments` is a string of JSON, and an empty list is `[]`.",
)
ITEM_FIELDS = should(
    "response/item-fields",
    "An output item has every field that its type requires.",
    source=_TYPES,
    codex=works(),
    sdk=_IS_NONE,
    fix="Send the field with its proper type, also when it is empty.",
)
PHASE = must(
    "response/phase",
    "A message's `phase` is `commentary`, `final_answer`, null or absent.",
    source=_CODEX,
    codex=breaks("Drops the whole message, and shows no error."),
    sdk=degraded("Does not parse the message as structured output."),
    fix="Leave `phase` out unless it has one of the two values. An empty string is not one of them.",
)
IDS_UNIQUE = must(
    "response/ids-unique",
    "No two items of a response share an `id`, and no two calls a `call_id`.",
    source="Observed with the OpenAI Python SDK",
    codex=degraded("Sends both items back under one id, which OpenAI refuses."),
    sdk=breaks("`responses.stream()` raises an exception."),
    fix="Make a new id for each item and each call.",
)
ID_LENGTH = should(
    "response/id-length",
    f"An item's `id` and `call_id` have at most {MAX_ID_LENGTH} characters.",
    source="Public bug reports of OpenAI's limit",
    codex=degraded("Sends the id back in every later turn. If one reaches OpenAI, it is refused."),
    sdk=degraded("History that holds the id is refused if it reaches OpenAI."),
    fix="Keep state in a table or in `encrypted_content`, not in the id.",
)
ID_PREFIX = should(
    "response/id-prefix",
    "An item's `id` begins with the prefix of its type, such as `msg_`, `rs_` or `fc_`.",
    source="Public bug reports of OpenAI's check",
    codex=works("Works here, but the session may be refused if it moves to OpenAI."),
    sdk=works("Works here, but the history is refused if it moves to OpenAI."),
    fix="Give each item an id with the prefix of its own type.",
)
USAGE_COUNTS = must(
    "usage/counts",
    "`usage` has its three totals, and each details object its count, all as integers.",
    source=_CODEX,
    codex=RETRIES,
    sdk=_IS_NONE,
    fix="Send `input_tokens`, `output_tokens`, `total_tokens`, `input_tokens_details.cached_tokens` and "
    "`output_tokens_details.reasoning_tokens`, with 0 for what did not occur.",
)
USAGE_DETAILS = should(
    "usage/details",
    "`usage` breaks down its input into cached and cache-write tokens, and its output into reasoning tokens.",
    source=_TYPES,
    codex=works("Counts them as zero."),
    sdk=_IS_NONE,
    fix="Send both details objects whole, with 0 for what did not occur.",
)
USAGE_REPORTED = should(
    "usage/reported",
    "A response that produced output reports its usage.",
    source=_CODEX,
    codex=degraded("Counts zero tokens, so it cannot tell when to compact."),
    sdk=degraded("The caller cannot tell what the request cost."),
    fix="Wait for the upstream's usage before you finish. Ask a Chat upstream for it with `include_usage`.",
)
USAGE_ADDS_UP = must(
    "usage/adds-up",
    "The total is input plus output, cached tokens are part of the input, and reasoning part of the output.",
    source=_TYPES,
    codex=degraded("Misjudges how full the context is, and compacts too early or too late."),
    sdk=degraded("Costs worked out from the counts are wrong."),
    fix="Count cache reads and writes inside `input_tokens`, and reasoning inside `output_tokens`.",
)
