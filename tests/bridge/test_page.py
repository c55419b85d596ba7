"""The examples of docs/tool-bridge.md, read out of the page."""

import re
import tomllib
from pathlib import Path
from typing import ClassVar

import msgspec
import pytest

from hopspec.checking import choose
from hopspec.codex import Codex
from hopspec_gateway.bridge.limits import Limits
from hopspec_wire import textcalls
from tests.bridge.rig import serving
from tests.zoo.faults.bridge_base import TaggedBridge
from tests.zoo.keeper import judge

PAGE = (Path(__file__).parents[2] / "docs" / "tool-bridge.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("script", ["yaml", "python"])
async def test_codex_runs_the_first_example(upstream, tmp_path, monkeypatch, script):
    pytest.importorskip("codex_cli_bin")
    if script == "yaml":
        (tmp_path / "model.yaml").write_text(blocks("yaml")[0])
        upstream.load(tmp_path / "model.yaml")
    else:
        exec(blocks("python")[0], {"mock_upstream": upstream})
    monkeypatch.setenv("CLIENT_KEY", "secret")
    config = blocks("toml")[0].replace(":8080", ":0").replace("http://127.0.0.1:9000/v1", upstream.base_url)
    async with serving(tmp_path / "gateway.toml", config) as client:
        with Codex(client.base_url, key="secret") as codex:
            run = await codex.arun("Say hello.")
    assert run.messages == ["It printed hello."]
    assert run.items("command_execution")[0]["aggregated_output"].endswith("hello\n")


def test_the_protocol_and_the_defaults_are_as_shown():
    prompt, reply = blocks("text")
    assert textcalls.read_reply(textcalls.find_marker(prompt), reply).calls[0].name == "exec_command"
    assert tomllib.loads(blocks("toml")[1])["bridge"] == msgspec.structs.asdict(Limits())


async def test_an_unrelated_bridge_passes_with_the_adapter_shown(tmp_path):
    (tmp_path / "adapter.py").write_text(blocks("python")[1])
    shown = tomllib.loads(blocks("toml")[2])

    class Documented(TaggedBridge):
        features = shown["features"]
        target: ClassVar = {"bridge_adapter": str(tmp_path / shown["bridge_adapter"])}

    results = (await judge(Documented, choose(["tool-bridge"]))).results
    assert len(results) > 40
    assert [(result.id, result.violations) for result in results if result.outcome != "pass"] == []
