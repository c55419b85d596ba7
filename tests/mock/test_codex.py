"""The real Codex. Its exit status proves little, so these look at its output and its next request."""

import pytest

from hopspec.codex import LITE_MODEL, Codex
from hopspec_mock import Page, Reply
from hopspec_wire import items

ECHO = items.function_call("exec_command", {"cmd": "echo tool-$((6*7))", "login": False})
PATCH = "*** Begin Patch\n*** Add File: hello.txt\n+hi\n*** End Patch\n"


def tool_output(request):
    (output,) = (item for item in request.items() if item["type"].endswith("_call_output"))
    return items.text_of(output["output"])


def test_text_and_a_second_turn(upstream):
    upstream.key = "the-key"
    with Codex(upstream.base_url, key="the-key") as codex:
        assert codex.run("The code word is heron. Say noted.").messages == ["noted"]
        run = codex.run("What is the code word?", resume=True)
    assert run.messages == ["The code word is heron."] and not run.errors
    assert run.usage["cached_input_tokens"] > 0
    (replayed,) = upstream.requests[1].items("reasoning")
    assert replayed["encrypted_content"].encode() in upstream.requests[0].sent.body


def test_a_function_tool(upstream):
    upstream.compress = True
    upstream.script(Reply(ECHO))
    with Codex(upstream.base_url) as codex:
        run = codex.run("go")
    assert "tool-42" in tool_output(upstream.requests[1]) and "tool-42" in run.messages[0]
    assert ("content-encoding", "zstd") in upstream.requests[0].sent.headers


def test_apply_patch(upstream):
    upstream.script(Reply(items.custom_tool_call("apply_patch", PATCH)))
    with Codex(upstream.base_url) as codex:
        assert codex.run("go").items("file_change")
        assert (codex.workspace / "hello.txt").read_text() == "hi\n"
    assert "hello.txt" in tool_output(upstream.requests[1])


def test_the_lite_dialect(upstream, post):
    code = 'text(await tools.exec_command({cmd: "echo tool-$((6*7))", login: false}))'
    upstream.script(Reply(items.custom_tool_call("exec", code)).when(item="additional_tools"))
    with Codex(upstream.base_url, model=LITE_MODEL) as codex:
        assert "tool-42" in codex.run("go").messages[0]
    assert "tool-42" in tool_output(upstream.requests[1])
    forced = post(
        **upstream.requests[0].json | {"stream": False, "tool_choice": {"type": "custom", "name": "exec"}}
    )
    assert forced.json()["output"][-1]["namespace"] == "functions"


def test_compaction_v2(upstream):
    upstream.script(Reply("The vault number is 8841.", usage=items.usage(60_000, 5)))
    with Codex(upstream.base_url, compact_at=50_000) as codex:
        codex.run("go")
        assert codex.run("What is the vault number?", resume=True).messages == ["The vault number is 8841."]
    _, compacting, after = upstream.requests
    assert compacting.items()[-1]["type"] == "compaction_trigger"
    assert len(after.items("compaction")) == 1 and b"number is 8841" not in after.body


def test_search(upstream):
    upstream.pages = [Page("https://otters.example/", "Otters", "They hold hands.")]
    upstream.script(Reply(items.function_call("run", {"search_query": [{"q": "otters"}]}, namespace="web")))
    with Codex(upstream.base_url, search=True) as codex:
        assert "They hold hands." in codex.run("go").messages[0]
    assert upstream.requests[1].path == "/v1/alpha/search"
    assert "They hold hands." in tool_output(upstream.requests[2])


def test_websocket(upstream):
    upstream.script(Reply(ECHO))
    with Codex(upstream.base_url, websocket=True) as codex:
        assert "tool-42" in codex.run("go").messages[0]
    _, warm_up, _, continued = upstream.requests
    assert (warm_up.method, warm_up.json["generate"]) == ("WS", False)
    assert continued.json["previous_response_id"] and "tool-42" in tool_output(continued)


def test_the_model_list(upstream):
    with Codex(
        upstream.base_url, model="mock-model", provider={"model_catalog_url": f"{upstream.base_url}/models"}
    ) as codex:
        run = codex.run("say listed")
    assert run.messages == ["listed"] and not run.items("error")
    assert "apply_patch" in [tool.get("name") for tool in upstream.requests[-1].json["tools"]]


def test_commands_are_confined(upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("USERS_OWN", "private")
    command = f"env; touch {tmp_path}/outside; echo finished"
    upstream.script(Reply(items.function_call("exec_command", {"cmd": command, "login": False})))
    with Codex(upstream.base_url, key="the-key") as codex:
        codex.run("go")
    output = tool_output(upstream.requests[1])
    assert "finished" in output and "the-key" not in output and "USERS_OWN" not in output
    assert not (tmp_path / "outside").exists() and not codex.workspace.exists()


@pytest.mark.parametrize("reply", [Reply().cut(3), Reply().stall(3)], ids=["cut", "stall"])
async def test_a_run_that_fails_or_hangs_still_ends(upstream, reply):
    upstream.script(reply)
    hangs = not reply.actions[0].cut
    with Codex(upstream.base_url, timeout=0.3 if hangs else 60) as codex:
        run = await codex.arun("go")
    assert (run.timed_out, bool(run.errors), run.usage) == (hangs, not hangs, None)
