"""A correct client that shares nothing with the SDK. Each faulty one overrides a step of it."""

import json
import re
import urllib.request
import uuid
from contextlib import suppress
from http.client import HTTPException

from websockets import WebSocketException
from websockets.sync.client import connect


class Failed(Exception):
    pass


class Client:
    transient = ("server_error", "cut")
    reasoning_events = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")

    def __init__(self, task):
        self.task, self.history, self.session, self.websocket = task, [], str(uuid.uuid4()), task.websocket

    def run(self):
        for prompt in self.task.prompts:
            self.history.append({"role": "user", "content": prompt})
            self.task.answer(self.ask())

    def ask(self):
        output = self.turn()
        self.history += map(self.replayed, output)
        for call in (calls := [item for item in output if item["type"] == "function_call"]):
            result = self.task.call_tool(call["arguments"])
            self.history.append(
                {"type": "function_call_output", "call_id": call["call_id"], "output": result}
            )
        messages = (item for item in output if item["type"] == "message")
        return self.ask() if calls else "".join(part["text"] for item in messages for part in item["content"])

    def replayed(self, item):
        return item

    def turn(self):
        for _ in range(2):
            try:
                return self.read(self.over_socket() if self.websocket else self.parse(self.post()))
            except WebSocketException:
                self.socket_closed()
            except Failed as failure:
                if failure.args[0] not in self.transient:
                    raise
        raise Failed("attempts")

    def socket_closed(self):
        self.websocket = False

    def body(self):
        fields = {
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": self.session,
        }
        return {"model": self.task.model, "input": self.history, "stream": True, **fields}

    def headers(self):
        return {"session-id": self.session}

    def post(self):
        url, data = f"{self.task.base_url}/responses", json.dumps(self.body()).encode()
        try:
            with urllib.request.urlopen(urllib.request.Request(url, data, self.headers())) as reply:
                return reply.read()
        except (OSError, HTTPException):
            return b""

    def over_socket(self):
        with connect(f"ws{self.task.base_url[4:]}/responses", proxy=None) as socket:
            socket.send(json.dumps({"type": "response.create", **self.body()}))
            yield from map(json.loads, socket)

    def frames(self, raw):
        return re.sub("\r\n?", "\n", raw.decode("utf-8-sig", "replace")).split("\n\n")[:-1]

    def data_of(self, frame):
        return "\n".join(line[5:] for line in frame.split("\n") if line.startswith("data:")) or None

    def parse(self, raw):
        texts = (self.data_of(frame) for frame in self.frames(raw))
        return (json.loads(text) for text in texts if text is not None and text.strip() != "[DONE]")

    def read(self, events):
        self.done = {}
        for event in events:
            if event.get("type") in ("response.completed", "response.failed", "response.incomplete"):
                return self.ended(event["response"])
            self.handle(event)
        raise Failed("cut")

    def handle(self, event):
        if event["type"] == "response.output_item.done":
            self.done[event["output_index"]] = event["item"]
        elif event["type"] in self.reasoning_events:
            self.task.show_reasoning(event["delta"])
        elif event["type"] == "error":
            raise Failed(event.get("error", event)["code"])

    def ended(self, response):
        if response["status"] != "completed":
            raise Failed((response["error"] or {"code": "incomplete"})["code"])
        return list(self.done.values())


FAULTY = {}


def fault(*patterns):
    """Every case that a pattern matches must catch this client."""
    return lambda client: FAULTY.setdefault(client, patterns) and client


@fault("legal/unknown/keepalive", "legal/unknown/event")
class UnknownEventCrash(Client):
    def handle(self, event):
        if event["type"] == "keepalive" or "future" in event["type"]:
            raise KeyError(event["type"])
        super().handle(event)


@fault(
    "legal/no-data/comment",
    "legal/no-data/comment-after-id",
    "legal/no-data/retry",
    "legal/no-data/event-line",
)
class CommentFrameCrash(Client):
    def data_of(self, frame):
        return super().data_of(frame) or ""


@fault("legal/framing/crlf", "legal/framing/cr", "legal/framing/bom", "legal/split/inside-crlf")
class OnlyLineFeeds(Client):
    def frames(self, raw):
        return raw.decode().split("\n\n")[:-1]

    def handle(self, event):
        self.first = getattr(self, "first", event["type"])
        assert self.first == "response.created"
        super().handle(event)


@fault("legal/text/line-separators", "legal/framing/no-space", "legal/framing/multiline-data")
class SplitsLines(Client):
    def parse(self, raw):
        return (json.loads(line[6:]) for line in raw.decode().splitlines() if line.startswith("data: "))


@fault("legal/final-output", "tools/call/empty-final-output")
class EmptyFinalOutput(Client):
    def ended(self, response):
        return response["output"]


@fault("broken/cut", "broken/ending", "broken/no-stream", "broken/garbled")
class Credulous(Client):
    """It joins the deltas, and returns them however the stream ends."""

    def ask(self):
        text = ""
        for frame in self.frames(self.post()):
            with suppress(ValueError, TypeError, KeyError):
                text += json.loads(self.data_of(frame))["delta"]
        return text


@fault("reasoning/ciphertext-of-done")
class ReasoningDoneIgnored(Client):
    def handle(self, event):
        if event.get("item", {}).get("type") == "reasoning":
            self.done.setdefault(event["output_index"], event["item"])
        else:
            super().handle(event)


@fault("reasoning/nothing-stored")
class IdReplayWithoutStore(Client):
    def body(self):
        return super().body() | {"include": []}


@fault("reasoning/deltas/summary")
class SummaryDeltasDropped(Client):
    reasoning_events = ("response.reasoning_text.delta",)


@fault("reasoning/deltas/raw")
class RawDeltasDropped(Client):
    reasoning_events = ("response.reasoning_summary_text.delta",)


@fault("tools/truncated")
class TruncatedCallExecuted(Client):
    def ended(self, response):
        return list(self.done.values())


@fault("tools/done-twice")
class AppendsItems(Client):
    def handle(self, event):
        super().handle(event | {"output_index": len(self.done)})


@fault("retries/transient")
class InStreamErrorNotRetried(Client):
    transient = ("cut",)


@fault("retries/final")
class FinalOutcomeRetried(Client):
    transient = ("incomplete", "context_length_exceeded")


@fault("websocket/too-big")
class OversizeFrameRetried(Client):
    def socket_closed(self):
        pass


@fault("cache/stable-prefix")
class CachePrefixUnstable(Client):
    def body(self):
        return super().body() | {
            "input": [{"role": "developer", "content": str(uuid.uuid4())}, *self.history]
        }


@fault("cache/session-id")
class SessionHeaderMissing(Client):
    def headers(self):
        return {}


@fault("cache/session-id")
class SessionHeaderUnstable(Client):
    def headers(self):
        return {"session-id": str(uuid.uuid4())}


@fault("legal/plain", "broken/cut/reset")
class DoesNotStream(Client):
    def body(self):
        return super().body() | {"stream": False}
