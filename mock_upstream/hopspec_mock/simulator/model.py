"""What the simulated model outputs: compaction, reasoning, calls and messages."""

from collections.abc import Sequence

from hopspec_mock.simulator import ciphertext
from hopspec_mock.simulator.memory import BYTES_PER_TOKEN, tokens
from hopspec_wire import items
from hopspec_wire.events import CALLS
from hopspec_wire.jsontext import Json

REASONING_TOKENS = 8
MAX_REMEMBERED = 2000  # Characters of each text that survive a compaction: its two ends.


def respond(body: Json, history: list[Json], secret: bytes) -> tuple[list[Json], str]:
    """The output items, still without ids, and how the response ends."""
    if body.get("generate") is False:
        return [], "completed"
    if history and history[-1].get("type") == "compaction_trigger":
        return [items.compaction()], "completed"
    output = _reasoning(body) + (_calls(body, history) or [_message(body, history, secret)])
    limit = body.get("max_output_tokens")
    return _within(output, limit) if isinstance(limit, int) else (output, "completed")


def _reasoning(body: Json) -> list[Json]:
    asked, include = body.get("reasoning"), body.get("include")
    asked = asked if isinstance(asked, dict) else {}
    wants_ciphertext = isinstance(include, list) and "reasoning.encrypted_content" in include
    if asked.get("effort") == "none" or not (asked or wants_ciphertext):
        return []
    summaries = ["Working out what was asked."] if asked.get("summary") not in (None, "none") else []
    return [items.reasoning(*summaries)]


def _calls(body: Json, history: list[Json]) -> list[Json]:
    if body.get("tool_choice") in (None, "auto", "none"):
        return []
    from hopspec_mock.simulator import calls

    return calls.demanded(body, history, last_prompt(history))


def _message(body: Json, history: list[Json], secret: bytes) -> Json:
    from hopspec_mock.simulator import speech

    return items.message(speech.say(body, history, secret), phase="final_answer")


def _within(output: list[Json], limit: int) -> tuple[list[Json], str]:
    """Cut the output where the token budget runs out."""
    for position, item in enumerate(output):
        cost = REASONING_TOKENS if item["type"] == "reasoning" else tokens_of(item)
        if cost > limit:
            return output[:position] + _shortened(item, max(limit, 0) * BYTES_PER_TOKEN), "incomplete"
        limit -= cost
    return output, "completed"


def _shortened(item: Json, size: int) -> list[Json]:
    if size and item["type"] == "message":
        return [items.message(text_in(item)[:size], status="incomplete", phase=item["phase"])]
    if size and item["type"] in CALLS:
        return [item | {CALLS[item["type"]].field: text_in(item)[:size], "status": "incomplete"}]
    return []


def text_in(item: Json) -> str:
    """The text of a message, a call or a tool's output."""
    return items.text_of(
        item.get("content") or item.get("output") or item.get("arguments") or item.get("input")
    )


def tokens_of(item: Json) -> int:
    return tokens(len(text_in(item))) or 1


def output_tokens(output: Sequence[Json]) -> tuple[int, int]:
    """The tokens said, and the tokens of reasoning."""
    said = [tokens_of(item) for item in output if item.get("type") != "reasoning"]
    return sum(said), REASONING_TOKENS * (len(output) - len(said))


def last_prompt(history: list[Json]) -> str:
    return next((text_in(item) for item in reversed(history) if item.get("role") == "user"), "")


def texts(history: list[Json], secret: bytes) -> list[str]:
    """Everything that was said, with what each compaction item holds in its place."""
    found: list[str] = []
    for item in history:
        if item.get("type") == "compaction":
            found += (
                ciphertext.unseal(secret, "compaction", item.get("id"), item.get("encrypted_content")) or ()
            )
        elif text := text_in(item):
            found.append(text)
    return found


def remembered(history: list[Json], secret: bytes) -> list[str]:
    half = MAX_REMEMBERED // 2
    said = dict.fromkeys(texts(history, secret))
    return [text if len(text) <= MAX_REMEMBERED else f"{text[:half]}\n{text[-half:]}" for text in said]


def user_messages(history: list[Json], token: str) -> list[Json]:
    """What legacy compaction returns ahead of its item."""
    kept = []
    for n, item in enumerate(item for item in history if item.get("role") == "user"):
        whole = items.input_message(item["content"]) if isinstance(item.get("content"), str) else item
        kept.append({"id": f"msg_{token}u{n:x}", "status": "completed", **whole})
    return kept
