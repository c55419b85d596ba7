"""Codex's kinds of tool, toward upstreams that know only functions."""

from dataclasses import replace

from hopspec import traffic
from hopspec_scenarios.gateway.translation import rules
from hopspec_scenarios.gateway.translation.compare import Finding, offered
from hopspec_scenarios.gateway.translation.dialects import responses
from hopspec_scenarios.gateway.translation.dialects.model import (
    Answer,
    Ask,
    Call,
    Result,
    Text,
    Tool,
    Verbatim,
)
from hopspec_scenarios.gateway.translation.samples import OSLO, QUESTION, WEATHER, takes
from hopspec_scenarios.gateway.translation.talk import OUTWARD, Talk, translating
from hopspec_wire import items

EDITOR = Tool("apply_patch", "Edits files with a patch.", None)
PATCH = Call(
    "call_patch1", EDITOR.name, '*** Begin Patch\n*** Add File: a.txt\n+"hi" \\ é 😀\n*** End Patch\n', True
)
EDIT = Text("Create a.txt.")


def _calls_of(*tools: Tool) -> list[Call]:
    return [
        Call(f"call_ns{n}", tool.name, f'{{"query": "number {n}"}}', namespace=tool.namespace)
        for n, tool in enumerate(tools)
    ]


async def _call_and_replay(talk: Talk, ask: Ask, calls: list[Call]) -> None:
    """The model makes the calls. Then they are history, and the tools must have the same names in it."""
    await talk.turn(ask, Answer(calls))
    results = [Result(call.id, f"Result of {call.id}.") for call in calls]
    await talk.turn(replace(ask, steps=[*ask.steps, *calls, *results]))


@translating("custom-tool", rules.CALLS_RESTORED, OUTWARD)
async def custom_tool(talk: Talk) -> None:
    """`apply_patch` may go up as Chat's custom tool, or as a function with one string parameter of any name."""
    await _call_and_replay(talk, Ask([EDIT], tools=[WEATHER, EDITOR]), [PATCH])
    await talk.turn(Ask([EDIT], tools=[EDITOR], stream=False), Answer([PATCH]))


@translating("namespaces", rules.CALLS_RESTORED, OUTWARD)
async def namespaces(talk: Talk) -> None:
    """One name in two namespaces and outside them. Any flat names will do that are distinct and restored."""
    tools = [
        Tool("search", f"Searches the {place}.", takes("query"), space)
        for place, space in (("disk", None), ("mailbox", "mail"), ("calendar", "mcp__calendar"))
    ]
    await _call_and_replay(talk, Ask(tools=[*tools, WEATHER]), [*_calls_of(*tools), OSLO])


@translating("long-tool-names", rules.VALID_UPSTREAM, OUTWARD)
async def long_tool_names(talk: Talk) -> None:
    """Each name is legal, but joined to its namespace it is too long, and differs only at the end."""
    space = "mcp__" + "company_knowledge_base_" * 2 + "production"
    stem = "search_all_indexed_documents_and_attachments_by_their_"
    tools = [
        Tool(stem + end, f"Finds documents by {end}.", takes("query"), space) for end in ("title", "author")
    ]
    await _call_and_replay(talk, Ask(tools=tools), _calls_of(*tools))


@translating("additional-tools", rules.TOOLS_OFFERED, OUTWARD)
async def additional_tools(talk: Talk) -> None:
    """Codex's default dialect: no `tools`, and a first input item that holds them in namespaces."""
    script = Tool("exec", "Runs JavaScript that calls tools.", None, "functions")
    timer = Tool("sleep", "Waits for a while.", takes("query"), "clock")
    run = Call("call_exec1", "exec", 'text(await tools.exec_command({cmd: "ls"}))', True, "functions")
    await _call_and_replay(talk, Ask([EDIT], tools=[script, timer], lite=True), [run, *_calls_of(timer)])


@translating("tool-search", rules.TOOLS_OFFERED, OUTWARD)
async def tool_search(talk: Talk) -> None:
    """The client runs `tool_search`: its call has `execution` and object arguments, and what it finds is offered."""
    search = Tool("tool_search", traffic.TOOL_SEARCH["description"], takes("query"))
    ask = Ask(extra={"tools": [traffic.TOOL_SEARCH]})
    answer = Answer([Call("call_search1", search.name, '{"query": "weather"}')])
    turn = await talk.finish(talk.open(ask, talk.upstream(replace(ask, tools=[search]), answer)), ask)
    if not offered(turn.heard, search):
        talk.report([Finding(rules.TOOLS_OFFERED, "tool_search", "The model is not offered `tool_search`.")])
        return
    got = [(item.get("execution"), item.get("arguments")) for item in turn.exchange.items("tool_search_call")]
    message = "The search did not come back as a `tool_search_call` for the client to run."
    if not talk.expect(
        got == [("client", {"query": "weather"})], message, rules.CALLS_RESTORED, actual=turn.got.replay
    ):
        return
    call = turn.exchange.items("tool_search_call")[0]
    found = WEATHER._replace(namespace="forecasts")
    output = {
        "type": "tool_search_output",
        "call_id": call.get("call_id"),
        "status": "completed",
        "execution": "client",
    }
    history = Verbatim([call, output | {"tools": responses.declare([found])}])
    await talk.turn(
        replace(ask, steps=[QUESTION, history], tools=[found]), Answer([OSLO._replace(namespace="forecasts")])
    )


@translating("codex-turn", rules.SERVED, OUTWARD)
async def codex_turn(talk: Talk) -> None:
    """All that Codex sends by default. Its hosted `web_search` may be mapped or left out, but not refused."""
    body = talk.hop.turn("List the files.")
    shell = Tool("exec_command", traffic.EXEC_COMMAND["description"], traffic.EXEC_COMMAND["parameters"])
    ask = Ask([Text("List the files.")], tools=[shell], extra=body)
    turn = await talk.turn(ask, Answer([Call("call_ls1", shell.name, '{"cmd": "ls"}')]))
    outputs = [
        items.tool_output(call, "a.txt") for call in turn.exchange.items("function_call") if "call_id" in call
    ]
    await talk.turn(replace(ask, extra=body | {"input": [*body["input"], *turn.got.replay, *outputs]}))
