"""Gateways with a configuration of their own."""

import json

import pytest
from click.testing import CliRunner

from hopspec_gateway.cli import main
from hopspec_mock import Reply
from hopspec_wire.items import function_call, input_message, tool_output, usage
from tests.bridge.rig import says


@pytest.mark.parametrize("protocol", ["chat", "anthropic"])
async def test_the_upstream_may_speak_another_protocol(gateway, upstream, protocol):
    async with gateway(upstream.base_url, protocol=protocol) as client:
        history = await client.with_result(upstream)
        upstream.script(says("Snow.", usage=usage(9, 2)))
        response = (await client.ask(*history, stream=False)).json
        assert (response["output"][0]["content"][0]["text"], response["usage"]) == ("Snow.", usage(9, 2))

        history = await client.with_result(upstream)
        upstream.script(Reply("a b c").cut(3, "end"))
        await client.ask(*history)
        assert (await client.ask(*history)).refusal == (409, "unknown_tool_outcome")
    assert not any("tools" in request.json for request in upstream.requests)


async def test_each_limit_has_its_code_and_refused_replies_are_billed(gateway, upstream, tmp_path):
    limits = "bridge = { history_calls = 1, prompt_chars = 5000, reply_chars = 200 }"
    calls = [function_call("weather", call_id=name) for name in "ab"]
    upstream.script(says("x" * 200), Reply("?", usage=usage(10, 1)).times(2))
    async with gateway(upstream.base_url, more=limits) as client:
        many = await client.ask(*calls, *(tool_output(call, "") for call in calls))
        assert many.refusal == (422, "too_many_tool_calls")
        assert (await client.ask(input_message("x" * 5000))).refusal == (422, "tool_request_too_large")
        assert (await client.ask()).refusal == (502, "tool_output_too_large")
        assert (await client.ask()).refusal == (502, "invalid_tool_output")
    ledger = CliRunner().invoke(main, ["usage", "--config", str(tmp_path / "gateway.toml"), "--rows"])
    assert json.loads(ledger.output.splitlines()[-1])["input_tokens"] == 20


async def test_a_misspelt_limit_stops_the_start(gateway, upstream):
    with pytest.raises(ValueError, match="`tool` in `bridge`; did you mean `tools`"):
        await gateway(upstream.base_url, more="bridge = { tool = 1 }").__aenter__()
