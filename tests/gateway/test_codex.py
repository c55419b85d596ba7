"""The real Codex through the gateway."""

import pytest

from hopspec.codex import CLASSIC_MODEL, LITE_MODEL, Codex
from hopspec_mock import Reply
from hopspec_wire import items
from tests.gateway.rig import KEY

COMMAND = items.function_call("exec_command", {"cmd": "echo tool-ok", "login": False})
SCRIPT = items.custom_tool_call("exec", 'text(await tools.exec_command({cmd:"echo tool-ok",login:false}))')
SEARCH = items.function_call("run", {"search_query": [{"q": "x"}]}, namespace="web")
PATCH = items.custom_tool_call(
    "apply_patch", "*** Begin Patch\n*** Add File: hello.txt\n+hi\n*** End Patch\n"
)


@pytest.mark.parametrize("first_is_down", [False, True])
async def test_a_tool_turn_a_compaction_and_a_search(rig, first_is_down):
    await rig.start(
        group={"model": CLASSIC_MODEL}, a={"base_url": rig.mock.refused_url} if first_is_down else {}
    )
    upstream = rig.b if first_is_down else rig.a
    upstream.script(
        Reply(COMMAND, usage=items.usage(60000, 5), headers={"openai-model": f"real-{upstream.name}"}),
        Reply().when(item="compaction_trigger"),
        Reply(SEARCH),
        Reply(json={"output": "search-ok"}),
        Reply("All done."),
    )
    with Codex(rig.url, key=KEY, compact_at=50000, search=True) as codex:
        run = await codex.arun("go")
    _, compaction, after, search, last = upstream.requests
    assert (run.messages, run.errors) == (["All done."], [])
    assert "tool-ok" in str(compaction.items("function_call_output"))
    assert (len(after.items("compaction")), search.path.endswith("/alpha/search")) == (1, True)
    assert "search-ok" in str(last.items("function_call_output"))


@pytest.mark.parametrize("websocket_upstream", [False, True])
@pytest.mark.parametrize(("model", "calls"), [(CLASSIC_MODEL, [COMMAND, PATCH]), (LITE_MODEL, [SCRIPT])])
async def test_tool_turns_over_a_websocket(rig, websocket_upstream, model, calls):
    await rig.start(
        group={"model": model}, both={"websocket": websocket_upstream}, a={"base_url": rig.mock.refused_url}
    )
    rig.b.script(*(Reply(call, headers={"x-codex-turn-state": "state"}, validate=True) for call in calls))
    rig.b.script(Reply("All done.", validate=True))
    with Codex(rig.url, model=model, key=KEY, websocket=True) as codex:
        run = await codex.arun("go")
        assert (codex.workspace / "hello.txt").exists() == (PATCH in calls)
    assert (run.messages, run.errors) == (["All done."], [])
    assert any("tool-ok" in str(item.get("output")) for request in rig.b.requests for item in request.items())
    assert len(rig.rows) == len(calls) + 2  # With the warm-up, which Codex sends over no other transport.
    last = rig.b.requests[-1]
    if websocket_upstream:
        assert (last.method, len(last.items())) == ("WS", 1)
    else:
        assert (last.method, last.header("x-codex-turn-state")) == ("POST", "state")


async def test_codex_reads_the_catalogue_and_outlasts_a_silence_on_keepalives(rig):
    await rig.start(both={"timeouts": {"keepalive": 0.05}})
    rig.a.script(Reply("All done.").stall(2, 1.5))
    provider = {"model_catalog_url": f"{rig.url}/models", "stream_idle_timeout_ms": 1000}
    with Codex(rig.url, model="alias", key=KEY, provider=provider) as codex:
        run = await codex.arun("go")
    assert (run.messages, run.errors) == (["All done."], [])
    assert "apply_patch" in [tool.get("name") for tool in rig.a.requests[0].json["tools"]]
