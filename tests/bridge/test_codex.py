"""The real Codex, with its own catalog and grammars."""

import json

import pytest

from hopspec.codex import LITE_MODEL, Codex
from hopspec_mock.textmodel import prompt_of
from hopspec_wire.items import custom_tool_call, function_call
from tests.bridge.rig import says

pytest.importorskip("codex_cli_bin")
pytestmark = pytest.mark.asyncio(loop_scope="module")

FILE = "".join(f'line {number}: "é" <|> \\n\n\n' for number in range(1500))
PATCH = "*** Begin Patch\n*** Add File: big.txt\n{}*** End Patch\n".format(
    "".join(f"+{line}" for line in FILE.splitlines(keepends=True))
)
COMMAND = {"cmd": "echo tool-$((6*7))", "login": False}


async def test_classic_runs_a_command_and_a_patch_and_resumes(client, upstream):
    upstream.script(
        says("Running it.", function_call("exec_command", COMMAND)),
        says(custom_tool_call("apply_patch", PATCH.replace("+line 700", "line 700"))),
        says(custom_tool_call("apply_patch", PATCH)),
        says("Done."),
        says("Again."),
    )
    with Codex(client.base_url, key="key-one") as codex:
        run = await codex.arun("Write the file.")
        assert (run.messages, run.errors) == (["Running it.", "Done."], [])
        assert (codex.workspace / "big.txt").read_text() == FILE
        assert (await codex.arun("Once more.", resume=True)).messages == ["Again."]
    prompts = list(map(prompt_of, upstream.requests))
    assert "tool-42" in prompts[1]
    assert "does not fit the grammar in line 1403" in prompts[2]
    assert "Success" in prompts[3].splitlines()[-2]


@pytest.mark.parametrize("websocket", [False, True])
async def test_lite_runs_its_script_tool(client, upstream, websocket):
    scripts = f"tools.exec_command({json.dumps(COMMAND)})", f"tools.apply_patch({json.dumps(PATCH)})"
    calls = [custom_tool_call("exec", f"text(await {script})", namespace="functions") for script in scripts]
    upstream.script(*map(says, calls), says("Done."))
    with Codex(client.base_url, key="key-one", model=LITE_MODEL, websocket=websocket) as codex:
        run = await codex.arun("Write the file.")
        assert (run.messages, run.errors) == (["Done."], [])
        assert (codex.workspace / "big.txt").read_text() == FILE
    assert "tool-42" in prompt_of(upstream.requests[1])
