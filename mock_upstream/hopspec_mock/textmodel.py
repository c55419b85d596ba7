"""A model that can only write text, and so writes its tool calls in a bridge's text protocol."""

from collections.abc import Callable, Sequence

from hopspec_mock.journal import Request
from hopspec_mock.reply import Reply, ScriptError, require
from hopspec_wire import items, textcalls
from hopspec_wire.catalog import called_name
from hopspec_wire.events import CALLS
from hopspec_wire.jsontext import Json

# Given the prompt and the Responses items that the model means, it returns the text that the model writes.
Adapter = Callable[[str, Sequence[Json]], str]

# Each spoils a well-written reply, given as its marker and its JSON.
FLAWS: dict[str, Callable[[str, str], str]] = {
    "no-marker": lambda marker, body: body,
    "wrong-marker": lambda marker, body: f"{textcalls.new_marker()}\n{body}",
    "fenced": lambda marker, body: f"{marker}\n```json\n{body}\n```",
    "prose-before": lambda marker, body: f"Here is my reply.\n{marker}\n{body}",
    "prose-after": lambda marker, body: f"{marker}\n{body}\nAnything else?",
    "truncated": lambda marker, body: f"{marker}\n{body[:-2]}",
    "repeated-key": lambda marker, body: f"{marker}\n{body[:-1]},{body[1:]}",
    "twice": lambda marker, body: f"{marker}\n{body}\n{marker}\n{body}",
}


def write(prompt: str, output: Sequence[Json]) -> str:
    """The adapter for the reference gateway. A prompt that is not a bridge's gets plain text."""
    said = "".join(items.text_of(item.get("content")) for item in output if item["type"] == "message")
    calls = tuple(_written(item) for item in output if item["type"] in CALLS)
    if marker := textcalls.find_marker(prompt):
        return textcalls.write_reply(marker, textcalls.Reply(said, calls))
    require(not calls, "the text model was told to call a tool, but no bridge wrote this prompt")
    return said


def as_text(reply: Reply, flaw: str | None = None, *, adapter: Adapter = write) -> Callable[[Request], Reply]:
    """A step that writes `reply`'s messages and calls as one text. The rest of `reply` holds as it is."""
    if flaw is not None and flaw not in FLAWS:
        raise ScriptError(f"unknown flaw `{flaw}`; there are {', '.join(FLAWS)}")
    require(reply.output, "the text model needs output to write")

    def respond(request: Request) -> Reply:
        text = adapter(prompt_of(request), reply.output)
        if flaw:
            marker, _, body = text.partition("\n")
            text = FLAWS[flaw](marker, body)
        return reply._with(output=(items.message(text),))

    return respond


def prompt_of(request: Request) -> str:
    return "\n".join(texts_of(request))


def texts_of(request: Request) -> list[str]:
    """All that a Responses, Chat or Anthropic request gives the model to read, message by message."""
    body = request.json
    messages = [*items.input_items(body), *(body.get("messages") or ())]
    contents = [body.get("instructions"), body.get("system"), *(each.get("content") for each in messages)]
    return list(filter(None, map(items.text_of, contents)))


def _written(call: Json) -> textcalls.Call:
    kind = "function" if call["type"] == "function_call" else "custom"
    return textcalls.Call(called_name(call), kind, call[CALLS[call["type"]].field])
