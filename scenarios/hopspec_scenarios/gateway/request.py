"""Request fidelity. The general two-sided diff does the comparing; these choose what to send."""

from hopspec import Hop, degraded, scenario, should, works
from hopspec.checks.request import ACCEPTED, FIELDS_KEPT, ITEMS_KEPT, MODEL_MAPPED, NOTHING_INJECTED
from hopspec.checks.request_meaning import MAX_ID
from hopspec_mock import Reply
from hopspec_scenarios.gateway import samples
from hopspec_wire import items
from hopspec_wire.jsontext import Json, dumps

CHUNKED_READ = should(
    "request/chunked-read",
    "A request body with no `Content-Length` is read, or refused with 411.",
    source="RFC 9112, sections 6.3 and 7.1; a proxy in front of the gateway may send the body in chunks",
    codex=works("Not affected, unless a proxy in between sends the body in chunks."),
    sdk=degraded("The call raises if its transport, or a proxy, sends the body in chunks."),
    fix="Let the HTTP server read the body, whatever its framing.",
)

OPTIONS: Json = {
    "instructions": "Answer in one line.",
    "context_management": [{"type": "compaction", "compact_threshold": 200_000}],
    "image": {"context_compression": "disabled"},
    "include": ["message.output_text.logprobs", "web_search_call.action.sources", "file_search_call.results"],
    "max_output_tokens": 128_000,
    "max_tool_calls": 3,
    "metadata": {"ticket": "4711", "Team Name": "birds"},
    "moderation": {"model": "omni-moderation-latest", "policy": {"input": {"mode": "score"}}},
    "prompt_cache_options": {"mode": "explicit", "ttl": "12h", "prewarm": False},
    "prompt_cache_retention": "24h",
    "reasoning": {"effort": "xhigh", "summary": "detailed", "context": "all_turns", "mode": "pro"},
    "safety_identifier": "user-4711",
    "service_tier": "priority",
    "storage_routing": {"routing_key": "eu"},
    "access_programs": {"cyber": "standard"},
    "store": True,
    "temperature": 1.7,
    "text": {"verbosity": "high", "format": {"type": "json_object"}},
    "top_logprobs": 5,
    "top_p": 0.95,
    "truncation": "auto",
    "user": "ann",
}


@scenario("request/unknown-fields", FIELDS_KEPT)
async def unknown_fields(hop: Hop) -> None:
    """Fields that no schema lists today arrive with their values, at the top and inside known objects."""
    fields: Json = {
        "service_tier": "flex",
        "future_option": {"depth": 2, "tags": ["a", None], "on": False},
        "_trace": "kept",
        "x-vendor-hint": 1,
        "reasoning": {"effort": "low", "future_budget": 3},
        "text": {"verbosity": "low", "future_tone": "dry"},
    }
    await hop.send(hop.turn(**fields))
    await hop.send({"input": "Say hello.", **fields}, client="sdk")


@scenario("request/unknown-values", FIELDS_KEPT)
async def unknown_values(hop: Hop) -> None:
    """Known options with values that a later release may add. Only the upstream can judge them."""
    include = ["reasoning.encrypted_content", "future.detail"]
    await hop.send(hop.turn(reasoning={"effort": "future"}, service_tier="future", include=include))


@scenario("request/every-option", FIELDS_KEPT, cases={"stream": True, "json": False})
async def every_option(hop: Hop, stream: bool) -> None:
    """The options that the SDK can send, none of them at its default."""
    streaming = {"stream": True, "stream_options": {"include_obfuscation": False}} if stream else {}
    await hop.send({"input": "Answer in JSON.", **OPTIONS, **streaming}, Reply("{}"), client="sdk")
    least = {"max_output_tokens": 16, "reasoning": {"effort": "minimal"}, "store": False}
    await hop.send({"input": "Yes or no?", **least, "stream": stream}, Reply("Yes."), client="sdk")


@scenario("request/stored-prompt", FIELDS_KEPT)
async def stored_prompt(hop: Hop) -> None:
    """A stored prompt and a stored conversation. A gateway that cannot tell whose they are may refuse them."""
    prompt = {"id": f"pmpt_{hop.session}", "version": "2", "variables": {"bird": "heron"}}
    await hop.send({"prompt": prompt}, Reply("A heron."), client="sdk", may_refuse=True)
    body = {"input": "And then?", "conversation": {"id": f"conv_{hop.session}"}}
    await hop.send(body, Reply("It flew."), client="sdk", may_refuse=True)


@scenario("request/nothing-added", NOTHING_INJECTED)
async def nothing_added(hop: Hop) -> None:
    """The barest requests stay bare: they get no default, and nothing from the request before."""
    await hop.send(hop.turn(max_output_tokens=500, instructions="Be brief."))
    for body in ({"input": "Say hello."}, {"input": "Say hello again.", "stream": True}):
        received = (await hop.send(body, Reply("Hello."), client="sdk")).forwarded.json
        for name in ("parallel_tool_calls", "tool_choice"):
            hop.expect(
                received.get(name) is None or received.get("tools"),
                f"`{name}` was added to a request with no tools. Strict upstreams refuse that.",
                detail=name,
            )


@scenario("request/model-mapped", MODEL_MAPPED)
async def model_mapped(hop: Hop) -> None:
    """Only the top-level `model` changes, although the same name comes earlier, in text and nested."""
    nested = {"type": "object", "properties": {"model": {"type": "string", "enum": [hop.model, "model"]}}}
    tool = {"type": "function", "name": "model", "parameters": nested}
    history = samples.used_tool("call_1", f'}},"model":"{hop.model}"\\', f'{{"model":"{hop.model}"}}')
    before = {"metadata": {"model": hop.model}, "future_model": hop.model, "user": "model"}
    after = {"future_judge": {"model": hop.model}}
    turn = hop.turn(f'Is "model":"{hop.model}" right?', *history, tools=[tool])
    await hop.send(dumps(before | turn | {"model": hop.model} | after))


@scenario("request/sdk-forms", ACCEPTED)
async def sdk_forms(hop: Hop) -> None:
    """Each legal shape of a message: with no `type`, with a string for content, with no `id` or annotations."""
    history = [
        {"role": "system", "content": "Be brief."},
        {"content": "Name a bird.", "role": "user"},
        {"role": "assistant", "content": "Heron.", "phase": "final_answer"},
        {"role": "user", "content": [{"type": "input_text", "text": "Another."}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Wren."}]},
        {"type": "message", "role": "user", "content": "A rude one."},
        {"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
        {"role": "user", "content": "A polite one."},
    ]
    await hop.send(
        {"input": history}, client="sdk", headers={"content-type": "application/json; charset=utf-8"}
    )
    agents = {"stream": True, "include": [], "input": history, "instructions": "Be kind.", "tools": []}
    await hop.send(agents, client="sdk")


@scenario("request/chunked", CHUNKED_READ)
async def chunked(hop: Hop) -> None:
    """The body comes with `Transfer-Encoding: chunked`, and is more than a server takes in one read."""
    exchange = await hop.send(
        hop.turn("Say hello. " * 80_000), Reply("Hello."), chunked=True, may_refuse=True
    )
    hop.expect(
        exchange.attempts or exchange.status in (411, 413),  # A limit of size is judged elsewhere.
        f"No upstream was asked. The client got {exchange.summary()}.",
    )


@scenario("request/unknown-item", ITEMS_KEPT)
async def unknown_item(hop: Hop) -> None:
    """An input item, and a content part, of types that do not exist yet arrive in their places."""
    item = {"type": "future_item", "payload": {"steps": [1, 2]}}
    parts = [{"type": "future_part", "payload": 1}, {"type": "input_text", "text": "Second."}]
    await hop.send(hop.turn("First.", item, items.input_message("", content=parts)))
    await hop.send(
        {"input": [item, {"role": "user", "content": "First."}, {"type": "future_mark"}]}, client="sdk"
    )


@scenario("request/item-fields", ITEMS_KEPT, cases={"classic": False, "lite": True})
async def item_fields(hop: Hop, lite: bool) -> None:
    """History with all that Codex hangs on it: ids, phases, metadata, sub-agents' messages, changed settings."""
    call = items.custom_tool_call("exec", 'text("hi")', id="ctc_1", call_id="call_1", namespace="functions")
    sealed = {"type": "encrypted_content", "encrypted_content": f"gAAAAA{hop.session}=="}
    history = [
        items.input_message("Say hello.", id=f"msg_{hop.session}", **samples.ITEM_METADATA),
        {"type": "configuration_update", "reasoning": {"effort": "low"}},
        items.reasoning("Thinking.", content=[{"type": "reasoning_text", "text": "In the clear."}]),
        items.message("Working.", id="msg_1", phase="commentary", future_field={"a": 1}),
        call | samples.ITEM_METADATA,
        items.tool_output(call, [{"type": "input_text", "text": "hi"}], id="ctco_1", **samples.ITEM_METADATA),
        {"type": "agent_message", "author": "/root/scout", "recipient": "/root", "content": [sealed]},
        *(
            item | {"caller": {"type": "program", "caller_id": "call_1"}}
            for item in samples.used_tool("call_2", "ok")
        ),
        {"type": "configuration_update", "tools": {"remove": [{"type": "function", "name": "wait"}]}},
        samples.cited_message(id="msg_2", phase="final_answer"),
    ]
    about = {"session_id": hop.session, "request_kind": "turn", "model": hop.model, "workspace": "/w" * 300}
    metadata = {"x-codex-turn-metadata": dumps(about).decode(), "x-codex-installation-id": hop.session}
    await hop.send(hop.turn(*history, "Again.", lite=lite, client_metadata=metadata))


@scenario("request/content-parts", ITEMS_KEPT)
async def content_parts(hop: Hop) -> None:
    """Text, images, files, audio and video, in a message and in a tool's result, in old turns and new."""
    message = items.input_message("", content=samples.PARTS)
    history = [message, *samples.used_tool("call_1", samples.PARTS[:-1]), items.message("Seen."), message]
    await hop.send(hop.turn(*history), Reply("The same."))


@scenario("request/untidy-history", ITEMS_KEPT)
async def untidy_history(hop: Hop) -> None:
    """Repeated, empty and oddly ordered messages are not merged, dropped, moved or given another role.

    Two call ids are as long as the API allows, and differ only at the end.
    """
    first, second = (samples.used_tool("call_".ljust(MAX_ID - 1, "0") + last, "") for last in "ba")
    history: list[str | Json] = [
        items.message("Shall I begin?"),
        *("Continue.", "Continue.", "", " \n"),
        items.input_message("Use tabs.", "developer"),
        items.input_message("The user is away.", "system"),
        *(first[0], items.message("Meanwhile."), second[0], second[1], first[1]),
        *(items.message(""), items.message("So far:"), items.message("The answer is")),
    ]
    await hop.send(hop.turn(*history), Reply(" ready."))
