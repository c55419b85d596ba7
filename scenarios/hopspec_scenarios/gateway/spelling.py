"""JSON that means one thing, and that a careless parser, encoder or text search changes."""

import json
import re
from functools import reduce

from hopspec import Hop, degraded, must, scenario, should, works
from hopspec.checks.outcome import MODE_KEPT
from hopspec.checks.reply_bytes import BYTES_KEPT
from hopspec.checks.reply_meaning import OUTPUT_KEPT
from hopspec.checks.request import ACCEPTED, FIELDS_KEPT, ITEMS_KEPT, MODEL_MAPPED, TOOLS_KEPT, UNCHANGED
from hopspec.exchange import Exchange
from hopspec.traffic import function_tool
from hopspec_mock import Reply, Request
from hopspec_scenarios.gateway import samples
from hopspec_scenarios.gateway.oddities import COPES, finished, send_odd
from hopspec_wire import items
from hopspec_wire.events import stream_of
from hopspec_wire.jsontext import Json, dumps

MODEL_READ = should(
    "request/model-read-as-json",
    "`model` is found as a JSON parser finds it: also when its key is escaped, or comes twice.",
    source="RFC 8259, sections 4 and 8.3; most parsers take the last of two equal keys",
    codex=works("Not affected: it writes `model` once, and plainly."),
    sdk=works("Not affected: it writes `model` once, and plainly."),
    fix="Decode each top-level key before comparing it. Replace every `model`, or refuse a repeated one.",
)
NO_SMUGGLING = must(
    "request/no-second-model",
    "A second `model` key cannot take a request to a model that the gateway does not offer.",
    source="RFC 8259, section 4: parsers differ over repeated keys, and most take the last",
    codex=degraded("Works, but any caller can use, and not pay for, any model of the upstream's."),
    sdk=degraded("Works, but any caller can use, and not pay for, any model of the upstream's."),
    fix="Refuse a request with two top-level `model` keys, or replace both.",
)
_BOTH = {"stream": True, "json": False}
_UNLISTED = "unlisted-model"


def _escaped(text: str) -> str:
    return "".join(f"\\u{ord(character):04X}" for character in text)


def _is_mapped(exchange: Exchange) -> bool:
    model = exchange.attempts[-1].endpoint.model
    return model is None or exchange.forwarded.json.get("model") == model


@scenario("json/numbers", FIELDS_KEPT)
async def numbers(hop: Hop) -> None:
    """Integers past 2^53 and 2^64, and fractions that need all 17 digits, keep their values and types."""
    tool = function_tool("fetch", id={"type": "integer", "minimum": -(2**63), "maximum": 2**63 - 1})
    history = samples.used_tool("call_1", '{"id": 9007199254740993}', '{"id": 9007199254740993, "x": 1.0}')
    fields: Json = {"future_seed": 2**53 + 1, "future_numbers": samples.NUMBERS, "top_p": 0.1 + 0.2}
    await hop.send(hop.turn("Fetch it.", *history, tools=[tool], max_output_tokens=1_000_000, **fields))


@scenario("json/text", ITEMS_KEPT, cases={"utf-8": False, "escaped": True})
async def text(hop: Hop, escaped: bool) -> None:
    """Text is not normalised, trimmed, escaped again or cleaned of control characters and markup."""
    tool = function_tool("greet", samples.TEXT, größe={"type": "string"})
    history = samples.used_tool("call_1", samples.TEXT, json.dumps({"cmd": samples.TEXT}))
    turn = hop.turn(samples.TEXT, *history, tools=[tool], instructions=samples.TEXT)
    # `model` comes last, where an offset that counts characters for bytes is furthest out.
    written = json.dumps(turn | {"model": hop.model}, ensure_ascii=escaped)
    await hop.send((written.replace("/", "\\/") if escaped else written).encode(), Reply("Read."))


@scenario("json/lone-surrogate", ACCEPTED)
async def lone_surrogate(hop: Hop) -> None:
    """JavaScript clients cut text inside an emoji and send half of it. `semantic` may make that U+FFFD."""
    await hop.send(
        hop.turn("The log ends in \ud83d", *samples.used_tool("call_1", "\ude00 and on")), Reply("So.")
    )


@scenario("json/falsy", FIELDS_KEPT)
async def falsy(hop: Hop) -> None:
    """`false`, zero, null and empty values are not taken for absent ones."""
    tool = function_tool("set", level={"default": None, "const": 0, "enum": [None, False, 0, ""]}, any={})
    zeros: Json = {
        "temperature": 0,
        "top_p": 0,
        "top_logprobs": 0,
        "parallel_tool_calls": False,
        "background": False,
    }
    unknown: Json = {
        "future_off": False,
        "future_zero": 0,
        "future_empty": [],
        "future_values": samples.FALSY,
    }
    history = [items.reasoning(), *samples.used_tool("call_1", "", "")]
    await hop.send(hop.turn("Set it.", *history, tools=[tool], metadata={"note": ""}, **zeros, **unknown))
    nulls = dict.fromkeys(("instructions", "previous_response_id", "reasoning", "stream", "future_null"))
    await hop.send({"input": "Say hello.", **nulls}, client="sdk")


@scenario("json/key-order", UNCHANGED)
async def key_order(hop: Hop) -> None:
    """A schema's keys keep their order, in which the model writes them. Under `semantic` that is a SHOULD."""
    names = ("thinking", "10", "answer", "2", "Answer", "confidence")
    tool = function_tool("report", **{name: {"type": "string"} for name in names})
    output = {"type": "json_schema", "strict": True, "schema": tool["parameters"], "name": "report"}
    await hop.send(hop.turn(tools=[tool], text={"format": output}, future_keys=samples.KEYS), Reply("{}"))


@scenario("json/whitespace", MODEL_MAPPED)
async def whitespace(hop: Hop) -> None:
    """The body is indented, with CRLF, and with space on both sides of each colon and around the whole."""
    written = json.dumps({"model": hop.model} | hop.turn(), indent="\t", separators=(" ,", " :\n "))
    await hop.send(f" \n{written}\n".replace("\n", "\r\n").encode())


@scenario("json/deep-nesting", TOOLS_KEPT)
async def deep_nesting(hop: Hop) -> None:
    """A schema that is 40 levels of JSON deep, as generated ones are."""
    leaf: Json = {"type": "string"}
    schema = reduce(lambda inner, _: {"type": "object", "properties": {"child": inner}}, range(18), leaf)
    await hop.send(hop.turn(tools=[function_tool("walk", tree=schema)]))


@scenario("json/model-escaped", MODEL_READ)
async def model_escaped(hop: Hop) -> None:
    """The model's name, and then the key itself, are written with `\\u` escapes."""
    for key, name in (("model", _escaped(hop.model)), (_escaped("model"), hop.model)):
        body = f'{{"input":"Say hello.","{key}":"{name}"}}'.encode()
        exchange = await hop.send(body, Reply("Hello."), client="sdk", may_refuse=True, compare=False)
        hop.require(exchange.attempts, f"No upstream was asked. The client got {exchange.summary()}.")
        hop.require(_is_mapped(exchange), "The escaped `model` was not replaced.", actual=body.decode())


@scenario("json/model-twice", NO_SMUGGLING, needs=["model-mapping"])
async def model_twice(hop: Hop) -> None:
    """`model` comes twice. Refusing is legal, and so is anything after which the last one is the route's."""
    for first, last, requirement in (
        (hop.model, _UNLISTED, NO_SMUGGLING),
        (_UNLISTED, hop.model, MODEL_READ),
    ):
        body = f'{{"model":"{first}","input":"Say hello.","model":"{last}"}}'.encode()
        exchange = await hop.send(body, Reply("Hello."), client="sdk", may_refuse=True, compare=False)
        hop.require(
            not exchange.attempts or _is_mapped(exchange),
            "The gateway went by one `model` key and left the last, which the upstream goes by.",
            requirement,
            actual=body.decode(),
        )


@scenario("json/lookalike-keys", MODE_KEPT)
async def lookalike_keys(hop: Hop) -> None:
    """What a gateway routes by appears nested and in text. Only the top level counts, so nothing streams."""
    decoys = {"stream": True, "previous_response_id": "resp_none", "type": "compaction_trigger"}
    tool = function_tool("ask", options={"type": "object", "default": decoys})
    body = {"tools": [tool], "input": f"Explain {dumps(decoys).decode()}.", "stream": False}
    await hop.send(body, Reply("It is JSON."), client="sdk")


@scenario("json/reply-values", OUTPUT_KEPT, cases=_BOTH)
async def reply_values(hop: Hop, stream: bool) -> None:
    """Awkward text, numbers, keys and empty values in a reply. An object stays an object."""
    search = {"type": "tool_search_call", "status": "completed", "execution": "client"}
    call = items.function_call("exec_command", {"cmd": samples.TEXT})
    await hop.send(
        hop.turn(stream=stream), Reply(samples.TEXT, call, search | {"arguments": samples.VALUES}, deltas=9)
    )


@scenario("json/reply-names-model", OUTPUT_KEPT, cases=_BOTH)
async def reply_names_model(hop: Hop, stream: bool) -> None:
    """The answer holds the upstream's name for the model. `semantic` may change it in `model` alone."""

    def answer(request: Request) -> Reply:
        name = str(request.json.get("model"))
        image = samples.hosted_item("image_generation_call", hop.session) | {"svg_usage": {"model": name}}
        return Reply(f'I am {name}, so "model":"{name}".', image, deltas=1)

    await hop.send(hop.turn(stream=stream), answer)


@scenario("json/reply-spelling", BYTES_KEPT, cases=_BOTH)
async def reply_spelling(hop: Hop, stream: bool) -> None:
    """The upstream writes JSON as no encoder would: uneven spaces, mixed escapes, `1.50`, and `type` last."""

    def written(value: Json) -> bytes:
        plain = json.dumps(dict(reversed(value.items())), separators=(",  ", " : "), ensure_ascii=False)
        mixed = re.sub("[\u00e9<]", lambda found: _escaped(found[0]), plain).replace("/", "\\/")
        return mixed.replace(" : 1.5", " : 1.50").encode()

    def answer(request: Request) -> Reply:
        output = [items.message("Caf\u00e9 <b>\u00fcber</b> a/b.", id=f"msg_{hop.session}")]
        response = finished(hop, output) | {"temperature": 1.5}
        if not request.json.get("stream"):
            return Reply(body=b"\n " + written(response) + b"\n")
        return Reply(
            events=[
                b"event: %b\ndata:  %b \n\n" % (e["type"].encode(), written(e)) for e in stream_of(response)
            ]
        )

    await hop.send(hop.turn(stream=stream), answer)


@scenario("json/reply-surrogates", COPES)
async def reply_surrogates(hop: Hop) -> None:
    """An upstream written in JavaScript ends a delta inside an emoji. `semantic` should keep or join the halves."""

    def halved(events: list[Json]) -> list[Json]:
        halves = {"A": "\ud83d", "B": "\ude00"}
        whole = json.loads(json.dumps(events).replace('"AB"', '"\\ud83d\\ude00"'))
        return [event | {"delta": halves[event["delta"]]} if "delta" in event else event for event in whole]

    reply = Reply("AB", deltas=2).edit(halved)
    exchange = await (hop.send(hop.turn(), reply) if hop.transparent else send_odd(hop, hop.turn(), reply))
    if exchange.completed and not hop.violations and not hop.transparent:
        shown = json.dumps("".join(str(event.get("delta", "")) for event in exchange.events))
        whole = json.dumps("\U0001f600")  # Escaped, the emoji and its two halves are the same text.
        hop.expect(shown == whole, "The deltas no longer spell the emoji.", expected=whole, actual=shown)
