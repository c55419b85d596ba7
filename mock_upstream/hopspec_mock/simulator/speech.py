"""What the simulated model says: a few fixed rules, enough to show that its input reached it."""

import re
from collections.abc import Callable

from hopspec_mock.simulator import images, model
from hopspec_wire.catalog import Tool
from hopspec_wire.items import text_of
from hopspec_wire.jsontext import Json, dumps

GREETING = "Hello from the mock upstream."
MAX_PROMPT = 4000  # The rules read the end of a prompt.
MAX_COUNT = 10_000
_DICTATION = re.compile(
    r"\b(?:say|repeat|echo|(?:reply|respond|answer)(?: only)? with)"
    r"(?: (?:only|just|exactly|back|the|this|one|single|word|text|phrase|token|string|number))*"
    r"""(?::? +(?:"([^"\n]+)"|'([^'\n]+)'|`([^`\n]+)`)|: *([^\n]*[^\n.])|"""
    r" +([\w-]+)(?= *(?:$|[.,!\n]|and nothing|only\b)))",
    re.IGNORECASE,
)
_NOT_DICTATED = {"it", "that", "word", "text", "token", "number", "only", "them", "something", "anything"}
_QUESTION = re.compile(r"\?|\b(?:what|which|recall|tell me|repeat)\b", re.IGNORECASE)
_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n")
_COUNT = re.compile(r"\b(?:count|numbers)\b.{0,20}?\bto (\d{1,9})", re.IGNORECASE)
_LENGTHY = re.compile(r"\b(?:long|essay|story|poem|paragraphs?|in detail|\d+ words)\b", re.IGNORECASE)
_COMMON = frozenset(
    "the and was what which with that this you your are did only just reply answer say tell earlier for"  # noqa: SIM905
    " nothing else".split()
)
_ESSAY = " ".join(f"This is sentence {n} of a long answer from the mock upstream." for n in range(1, 41))


class Conversation:
    def __init__(self, body: Json, history: list[Json], secret: bytes) -> None:
        self.history = history
        self.prompt = model.last_prompt(history)[-MAX_PROMPT:]
        self._instructions = text_of(body.get("instructions"))
        self._secret = secret

    def tool_results(self) -> str | None:
        results = []
        for item in reversed(self.history):
            if not str(item.get("type")).endswith("_call_output"):
                break
            results.append(" ".join([model.text_in(item)[-MAX_PROMPT:], *images.described(item)]).strip())
        return f"The tool returned: {' '.join(reversed(results))}" if results else None

    def pictures(self) -> str | None:
        latest = next((item for item in reversed(self.history) if item.get("role") == "user"), {})
        return " ".join(images.described(latest)) or None

    def recalled(self) -> str | None:
        """The earlier statement that has most in common with the question. The latest wins a tie."""
        asked = " ".join(each for each in _SENTENCE.split(self.prompt) if _QUESTION.search(each))
        if not (wanted := _keywords(asked)):
            return None
        said = [self._instructions, *model.texts(self.history, self._secret)]
        statements = [each for text in said for each in _SENTENCE.split(text) if not _QUESTION.search(each)]
        scored = [(len(wanted & words), each) for each in statements if (words := _keywords(each)) - wanted]
        score, best = max(reversed(scored), key=lambda each: each[0], default=(0, ""))
        return best if 2 * score >= min(len(wanted), 4) else None

    def dictated(self) -> str | None:
        """What the prompt says to say, or failing that, what a short system prompt does."""
        rules = [model.text_in(item) for item in self.history if item.get("role") in ("system", "developer")]
        for text in (self.prompt, self._instructions, *rules):
            for found in _DICTATION.finditer(text) if len(text) <= MAX_PROMPT else ():
                if (words := found[found.lastindex or 0]).lower() not in _NOT_DICTATED:
                    return words
        return None

    def at_length(self) -> str | None:
        if found := _COUNT.search(self.prompt):
            return " ".join(map(str, range(1, min(int(found[1]), MAX_COUNT) + 1)))
        return _ESSAY if _LENGTHY.search(self.prompt) else None


_RULES: tuple[Callable[[Conversation], str | None], ...] = (
    Conversation.tool_results,
    Conversation.pictures,
    Conversation.recalled,
    Conversation.dictated,
    Conversation.at_length,
)


def _keywords(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.lower())) - _COMMON


def say(body: Json, history: list[Json], secret: bytes) -> str:
    conversation, options = Conversation(body, history, secret), body.get("text")
    format = options.get("format") if isinstance(options, dict) else None
    format = format if isinstance(format, dict) else {}
    if format.get("type") == "json_schema":
        from hopspec_mock.simulator.calls import fitting

        shape = Tool(
            "function", str(format.get("name")), None, {"parameters": format.get("schema")}, "text.format"
        )
        return fitting(shape, conversation.prompt)
    said = next(filter(None, (rule(conversation) for rule in _RULES)), GREETING)
    return dumps({"answer": said}).decode() if format.get("type") == "json_object" else said
