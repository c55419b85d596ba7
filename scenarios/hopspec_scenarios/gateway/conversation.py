"""Several turns, in which the client sends back what it really received."""

from hopspec import Hop, breaks, must, scenario, traffic
from hopspec.checks.outcome import NO_FALSE_SUCCESS
from hopspec.checks.request import CIPHERTEXT_KEPT, IDS_RESTORED, ITEMS_KEPT, TOOLS_KEPT
from hopspec.exchange import Exchange
from hopspec_mock import Reply
from hopspec_scenarios.gateway import samples
from hopspec_scenarios.gateway.compaction import PROMPT, TRIGGER
from hopspec_scenarios.gateway.stream import ADDED
from hopspec_wire import items
from hopspec_wire.jsontext import Json

HISTORY_WHOLE = must(
    "conversation/history-rebuilt",
    "A gateway that puts stored items in place of `previous_response_id` sends each item of the history once.",
    source="OpenAI's guide to conversation state; after a compaction, the compacted state is the history",
    codex=breaks("Over WebSocket it continues by id, and the model sees a history that did not take place."),
    sdk=breaks("The model sees a history that did not take place, or the upstream refuses it."),
    fix="Match streamed and final items by position. Store no `compaction_trigger`, nor what a compaction replaced.",
)

LS = items.function_call("exec_command", '{"cmd": "ls"}')


async def _continue(hop: Hop, earlier: Exchange, new: list[Json], reply: Reply, stream: bool) -> Exchange:
    if not isinstance(previous := earlier.response.get("id"), str):
        hop.block(f"there is no response to continue: the client got {earlier.summary()}")
    return await hop.send(
        {"previous_response_id": previous, "input": new, "stream": stream}, reply, client="sdk"
    )


def _expect_history(hop: Hop, exchange: Exchange, *legal: list[str]) -> None:
    """`legal` lists the types of the items that may stand for the earlier response and the new input."""
    if not exchange.forwarded.json.get("previous_response_id") and not hop.transparent:
        kinds = [str(item.get("type")) for item in exchange.forwarded.items()]
        message = (
            "In place of `previous_response_id`, the upstream got a history other than the conversation's."
        )
        hop.expect(
            kinds in legal, message, HISTORY_WHOLE, expected=" ".join(legal[0]), actual=" ".join(kinds)
        )


@scenario("conversation/tool-loop", CIPHERTEXT_KEPT, cases={"classic": False, "lite": True})
async def tool_loop(hop: Hop, lite: bool) -> None:
    """Four requests of a Codex thread. Reasoning of earlier turns stays, and so does a late developer message."""
    conversation = hop.conversation(lite=lite)
    patch = items.custom_tool_call("apply_patch", "*** Begin Patch\n*** End Patch\n")
    script = items.custom_tool_call(
        "exec", 'text(await tools.exec_command({cmd:"ls"}))', namespace="functions"
    )
    replies = [
        Reply(
            items.reasoning("Look first."),
            items.message("Looking.", phase="commentary"),
            script if lite else LS,
        ),
        Reply(items.reasoning(), items.reasoning(), script if lite else patch),
        Reply(items.reasoning(), items.message("Done.", phase="final_answer")),
        Reply("Again, done."),
    ]
    new = [items.input_message("Tidy up.")]
    for reply in replies:
        output = (await hop.send(conversation.turn(*new), reply)).items()
        conversation.replay(output)
        late = [
            items.input_message("The sandbox is now read-only.", "developer"),
            items.input_message("Again."),
        ]
        new = samples.results_for(output) or late


@scenario("conversation/settings-change", TOOLS_KEPT, cases={"classic": False, "lite": True})
async def settings_change(hop: Hop, lite: bool) -> None:
    """The second turn of a thread has other tools, options and headers, and the third has the first's again."""
    conversation = hop.conversation(lite=lite)
    usual, session = conversation.tools, conversation.session
    await hop.send(conversation.turn("Say hello."), Reply("Hello."))
    conversation.tools = [*usual[1:], traffic.namespace("docs", traffic.function_tool("read", "Reads."))]
    body = conversation.turn("Think harder.", text={"verbosity": "high"}, service_tier="priority")
    body["reasoning"]["effort"] = "high"
    headers = {"x-codex-window-id": f"{session}:1", "x-codex-turn-metadata": '{"request_kind":"turn"}'}
    await hop.send(body, Reply("Hm."), headers=headers)
    conversation.tools = usual
    await hop.send(conversation.turn("As before."), Reply("Hello."))


@scenario("conversation/late-ciphertext", CIPHERTEXT_KEPT)
async def late_ciphertext(hop: Hop) -> None:
    """Reasoning is announced with no ciphertext, or an early one. The one in `output_item.done` must go back."""

    def unsealed(events: list[Json]) -> list[Json]:
        first, second, *_ = (event["item"] for event in events if event["type"] == ADDED)
        del first["encrypted_content"]
        second["encrypted_content"] = f"gAAAAAearly{hop.session}"
        return events

    conversation = hop.conversation()
    long = items.reasoning(encrypted_content=f"gAAAAA{hop.session}_-{samples.base64_text(70_000)}==")
    reply = Reply(items.reasoning("First."), long, "Hello.").edit(unsealed)
    conversation.replay((await hop.send(conversation.turn("Say hello."), reply)).items())
    await hop.send(conversation.turn("Again."))


@scenario("conversation/not-streamed", CIPHERTEXT_KEPT)
async def not_streamed(hop: Hop) -> None:
    """The SDK's stateless loop: the `output` of one response is appended to the `input` of the next."""
    body: Json = {"input": [{"role": "user", "content": "List the files."}], "store": False}
    body["include"] = ["reasoning.encrypted_content"]
    output = (await hop.send(body, Reply(items.reasoning("Look."), LS), client="sdk")).items()
    await hop.send(body | {"input": body["input"] + output + samples.results_for(output)}, client="sdk")


@scenario("conversation/every-item", ITEMS_KEPT, cases={"stream": True, "json": False})
async def every_item(hop: Hop, stream: bool) -> None:
    """Each rarer type of item that the SDK knows comes out in a reply, and goes back in the next request."""
    conversation = hop.conversation()
    first = await hop.send(
        conversation.turn("Use every tool.", stream=stream), Reply(*samples.rare_items(hop.session))
    )
    conversation.replay(first.items())
    approvals = [
        {
            "type": "mcp_approval_response",
            "approval_request_id": item.get("id"),
            "approve": False,
            "reason": "No.",
        }
        for item in first.items("mcp_approval_request")
    ]
    await hop.send(conversation.turn(*approvals, stream=stream), Reply("Done."))


@scenario("conversation/long-ids", IDS_RESTORED)
async def long_ids(hop: Hop) -> None:
    """The upstream's ids have 54 characters. Whatever the client is shown, none goes back with more than 64."""
    tag = hop.session.replace("-", "") * 2
    call = LS | {"id": f"fc_{tag}"[:54], "call_id": f"call_{tag}"[:54]}
    conversation = hop.conversation()
    reply = Reply(items.reasoning(id=f"rs_{tag}"[:54]), items.message("Looking.", id=f"msg_{tag}"[:54]), call)
    output = (await hop.send(conversation.turn("List the files."), reply)).items()
    conversation.replay(output)
    await hop.send(conversation.turn(*samples.results_for(output)))


@scenario("conversation/references", IDS_RESTORED)
async def references(hop: Hop) -> None:
    """Ids from a reply come back outside their items: a container in `tools`, and an `item_reference`."""
    tool = {"type": "code_interpreter", "container": {"type": "auto"}}
    reply = Reply(samples.hosted_item("code_interpreter_call", hop.session), "It prints 1.")
    first = await hop.send({"input": "Run it.", "tools": [tool]}, reply, client="sdk")
    tools = [tool | {"container": item.get("container_id")} for item in first.items("code_interpreter_call")]
    earlier = [{"type": "item_reference", "id": item.get("id")} for item in first.items("message")]
    body = {"input": [*earlier, {"role": "user", "content": "Again."}], "tools": tools}
    await hop.send(body, Reply("It prints 1 again."), client="sdk")


@scenario("conversation/by-id", IDS_RESTORED, cases={"stream": True, "json": False})
async def by_id(hop: Hop, stream: bool) -> None:
    """Two turns continue by `previous_response_id`, the first with only a tool's result.

    `semantic` may send the stored history in place of the id.
    """
    first = await hop.send({"input": "List the files.", "stream": stream}, Reply(LS), client="sdk")
    second = await _continue(hop, first, samples.results_for(first.items()), Reply("One file."), stream)
    history = ["message", "function_call", "function_call_output"]
    _expect_history(hop, second, history)
    third = await _continue(hop, second, [items.input_message("Thanks.")], Reply("Welcome."), stream)
    _expect_history(hop, third, [*history, "message", "message"])


@scenario("conversation/by-id-resealed", HISTORY_WHOLE)
async def by_id_resealed(hop: Hop) -> None:
    """The terminal event repeats the reasoning with another id and ciphertext. It is still one item."""

    def resealed(events: list[Json]) -> list[Json]:
        events[-1]["response"]["output"][0] |= {
            "id": f"rs_{hop.session}",
            "encrypted_content": f"g{hop.session}",
        }
        return events

    reply = Reply(items.reasoning(), "Hello.").edit(resealed)
    first = await hop.send({"input": "Say hello.", "stream": True}, reply, client="sdk")
    second = await _continue(hop, first, [items.input_message("Again.")], Reply("Hello."), True)
    _expect_history(hop, second, ["message", "reasoning", "message", "message"])


@scenario("conversation/by-id-compacted", HISTORY_WHOLE)
async def by_id_compacted(hop: Hop) -> None:
    """A stored compaction is continued by its id. The user's messages may stay beside it; nothing else may."""
    history = [items.input_message(PROMPT), *samples.used_tool("call_1", "a.py"), TRIGGER]
    first = await hop.send({"input": history}, client="sdk")
    second = await _continue(hop, first, [items.input_message("Which word?")], Reply("Heron."), False)
    _expect_history(hop, second, ["compaction", "message"], ["message", "compaction", "message"])


@scenario("conversation/asked-again", NO_FALSE_SUCCESS)
async def asked_again(hop: Hop) -> None:
    """A client that sends the same request again wants a new answer, and not the last one from a cache."""
    for body in (hop.turn("Name a bird."), {"input": f"Name a bird, {hop.session}."}):
        for answer in ("Heron.", "Wren."):
            await hop.send(body, Reply(answer))
