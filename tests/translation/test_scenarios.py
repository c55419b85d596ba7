"""The scenarios accept a correct translator, whichever mapping it has chosen."""

import asyncio
import json
import re
from pathlib import Path

import pytest

from hopspec.reports import terminal_text
from hopspec.scenarios import library, select
from hopspec_wire.pivot.options import Options
from tests.zoo.faults.translation_base import Translator, objects, typed
from tests.zoo.keeper import judge


class OtherChoices(Translator):
    """Differs from the reference gateway wherever a translator is free to."""

    options = Options(limit_field="max_completion_tokens", thinking="budget", max_tokens=8192)

    def pivot_request(self, turn, request):
        for item in request["input"]:
            if "call_id" in item:
                item["call_id"] = f"x{item['call_id']}"
        for output in typed(request, "function_call_output"):
            if isinstance(output["output"], str):
                output["output"] = json.dumps({"result": output["output"]})

    def upstream_request(self, turn, body):
        if not turn.vendor:
            return
        turn.names = {name: f"tool_{number}" for number, name in enumerate(turn.sent.declared)}
        for each in objects(body):
            if isinstance(each.get("name"), str):
                each["name"] = turn.names.get(each["name"], each["name"])
            if each.get("required") == ["input"]:
                each |= {"required": ["text"], "properties": {"text": {"type": "string"}}}
            if each.get("role") == "system":
                each |= {"role": "developer", "content": [{"type": "text", "text": each["content"]}]}
        for name, alias in turn.names.items():
            turn.sent.declared[alias] = turn.sent.declared.pop(name)

    def pivot_event(self, turn, event):
        return [json.loads(re.sub('"call_id": "', '"call_id": "call_', json.dumps(event)))]


class ResponsesOnly(Translator):
    paths = ("/responses",)


@pytest.mark.parametrize("gateway", [Translator, OtherChoices])
async def test_a_correct_translator_passes(gateway):
    report = await judge(gateway, select(library(), ["translation"]))
    assert set(report.counts()) == {"pass"}, terminal_text(report)


async def test_a_direction_that_is_not_served_is_skipped():
    report = await judge(ResponsesOnly, select(library(), ["translation/conversation"]))
    assert report.counts() == {"pass": 2, "skip": 2}


async def test_a_reply_that_is_merely_late_is_not_called_wrong():
    class Stalls(Translator):
        target = {"patience": 0.2}

        async def ended(self, turn):
            await asyncio.Event().wait()

    report = await judge(Stalls, select(library(), ["translation/cut-stream/anthropic-to-responses"]))
    assert report.counts() == {"blocked": 1}


def test_the_manual_lists_every_scenario():
    page = (Path(__file__).parents[2] / "docs/translation.md").read_text()
    (pattern,) = re.findall(r"\$ hopspec check reference -k '(.*)'", page)
    assert [
        found.id for found in select(library(), [pattern]) if f"`{found.id.split('/')[1]}`" not in page
    ] == []
