"""A second correct tool bridge, which makes the legal choices that the reference does not.

It uses the upstream's own roles and a tag with a random name, never asks twice, passes a bad call on as
text, issues one call at a time, and answers a repeated result with the earlier response.
"""

import asyncio
import json
import re
import secrets
from collections import defaultdict
from contextlib import suppress
from typing import ClassVar

import aiohttp
from aiohttp import web

from hopspec_wire import events, items
from hopspec_wire.catalog import Catalog
from hopspec_wire.validation import Invalid, check_call
from tests.zoo.base import Gateway, Refusal, frame_of

FAILED = {"status": "failed", "error": {"code": "server_error", "message": "The model gave no usable reply."}}


def write(prompt, output):
    """This bridge's adapter."""
    tags = re.findall(r"<(call-\w+)>", prompt)
    return "\n".join(
        items.text_of(item.get("content")) or f"<{tags[0]}>{json.dumps(item)}</{tags[0]}>" for item in output
    )


class Relayed(Refusal):
    def __init__(self, status, body):
        super().__init__(status, body["error"]["message"], body["error"]["code"])


class TaggedBridge(Gateway):
    profile = "semantic"
    features = ("auth", "tool-bridge")
    target: ClassVar = {"bridge_adapter": f"{__name__}:write"}

    def __init__(self, plan):
        super().__init__(plan)
        self.issued, self.answers, self.locks = {}, {}, defaultdict(asyncio.Lock)

    async def forward(self, turn):
        async with self.lock(turn):
            last = items.input_items(turn.body)[-1]
            response = await (self.once(turn, last) if "output" in last else self.respond(turn))
        if not turn.body.get("stream"):
            return web.json_response(response)
        stream = b"".join(map(frame_of, events.stream_of(response)))
        return web.Response(body=stream, content_type="text/event-stream")

    # Results.

    def scope(self, turn):
        return turn.key, turn.request.headers.get("session-id")

    def lock(self, turn):
        return self.locks[self.scope(turn)]

    def was_issued(self, turn, call_id):
        return self.issued.get((self.scope(turn), call_id)) in turn.body["input"]

    def may_resend(self, refusal):
        return isinstance(refusal, Relayed)

    async def once(self, turn, result):
        call_id = result["call_id"]
        if not self.was_issued(turn, call_id):
            raise Refusal(409, "That call was not issued here.")
        if call_id not in self.answers:
            try:
                self.answers[call_id] = await self.respond(turn)
            except Refusal as refusal:
                if not self.may_resend(refusal):
                    self.answers[call_id] = None
                raise
        if not self.answers[call_id]:
            raise Refusal(409, "The outcome is unknown.")
        return self.answers[call_id]

    # The prompt.

    def catalog(self, turn):
        return Catalog(turn.body)

    def tag(self):
        return f"call-{secrets.token_hex(8)}"

    def rules(self, turn, tag):
        tools = [tool.spec for tool in self.catalog(turn).tools.values()]
        if not tools or turn.body.get("tool_choice") == "none":
            return ""
        return f"Write a call as <{tag}>JSON</{tag}>. Tools: {tools}"

    def messages(self, turn):
        given = [item for item in items.input_items(turn.body) if item["type"] != "additional_tools"]
        return [
            item if item["type"] == "message" else items.input_message(json.dumps(item)) for item in given
        ]

    async def ask(self, turn, tag):
        upstream = turn.route["upstreams"][0]
        instructions = turn.body.get("instructions", "") + self.rules(turn, tag)
        asked = {"model": upstream["model"], "instructions": instructions, "input": self.messages(turn)}
        headers = {"authorization": f"Bearer {upstream['key']}"}
        try:
            async with self.session.post(
                f"{upstream['url']}/responses", json=asked, headers=headers
            ) as reply:
                if reply.status != 200:
                    raise Relayed(reply.status, await reply.json())
                return await reply.json()
        except aiohttp.ClientError:
            raise Refusal(502, "The upstream's answer was lost.") from None

    # The reply.

    async def respond(self, turn):
        tag = self.tag()
        answer = await self.ask(turn, tag)
        text = items.text_of(answer["output"][0]["content"])
        calls = self.calls(turn, self.written(text, tag))
        fields = FAILED
        if self.finished(answer) and self.obeys(turn.body.get("tool_choice", "auto"), calls):
            output = [self.issue(turn, call) for call in calls] or [
                items.message(text, id=items.new_id("msg"))
            ]
            fields = {"status": "completed", "output": output, "usage": self.usage(answer)}
        return items.response(items.new_id("resp"), turn.body["model"], **fields)

    def written(self, text, tag):
        return list(map(json.loads, re.findall(f"<{tag}>(.*)</{tag}>", text)))

    def calls(self, turn, written):
        return [call for call in written[:1] if self.is_valid(turn, call)]

    def is_valid(self, turn, call):
        tool = self.catalog(turn).find(call["name"], call.get("namespace"))
        kind = "function_call" if "arguments" in call else "custom_tool_call"
        if tool and tool.call_type == kind:
            with suppress(Invalid):
                self.check(tool, call[events.CALLS[kind].field])
                return True
        return False

    def check(self, tool, value):
        check_call(tool, value)

    def finished(self, answer):
        return answer["status"] == "completed"

    def obeys(self, choice, calls):
        if isinstance(choice, dict):
            return [call["name"] for call in calls] == [choice["name"]]
        return choice == "auto" or bool(calls) == (choice == "required")

    def usage(self, answer):
        return answer["usage"]

    def item(self, call):
        kind = "function_call" if "arguments" in call else "custom_tool_call"
        ids = {"id": items.new_id(items.ID_PREFIXES[kind]), "call_id": items.new_id("call")}
        return call | {"type": kind, "status": "completed"} | ids

    def issue(self, turn, call):
        item = self.item(call)
        self.issued[self.scope(turn), item["call_id"]] = item
        return item
