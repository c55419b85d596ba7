"""A small agent on the openai SDK: it keeps its own history, runs tools, and retries what may pass."""

import uuid
from collections.abc import Callable, Iterator

import openai
from websockets import WebSocketException

ATTEMPTS = 3
TRANSIENT = {"server_error", "rate_limit_exceeded", "cut"}


class TurnFailed(Exception):
    def __init__(self, code: str | None) -> None:
        super().__init__(code)
        self.code = code


class Agent:
    def __init__(
        self,
        client: openai.OpenAI,
        model: str,
        tools: list[dict],
        call_tool: Callable[[str], str],
        show_reasoning: Callable[[str], None] = print,
        websocket: bool = False,
    ) -> None:
        self.client, self.model, self.tools, self.websocket = client, model, tools, websocket
        self.call_tool, self.show_reasoning = call_tool, show_reasoning
        self.session = str(uuid.uuid4())
        self.history: list[dict] = []

    def ask(self, prompt: str) -> str:
        self.history.append({"role": "user", "content": prompt})
        while True:
            output = self._turn()
            self.history += output
            calls = [item for item in output if item["type"] == "function_call"]
            if not calls:
                messages = (item for item in output if item["type"] == "message")
                return "".join(part["text"] for item in messages for part in item["content"])
            for call in calls:
                result = self.call_tool(call["arguments"])
                self.history.append(
                    {"type": "function_call_output", "call_id": call["call_id"], "output": result}
                )

    def _turn(self) -> list[dict]:
        for _ in range(ATTEMPTS):
            try:
                return self._read(self._events())
            except WebSocketException:
                self.websocket = False
            except (TurnFailed, openai.APIError) as error:
                if error.code not in TRANSIENT:
                    raise
        raise TurnFailed("too_many_attempts")

    def _events(self) -> Iterator:
        request = {"model": self.model, "input": self.history, "tools": self.tools, "store": False}
        request |= {"include": ["reasoning.encrypted_content"], "prompt_cache_key": self.session}
        headers = {"session-id": self.session}
        if self.websocket:
            with self.client.responses.connect(extra_headers=headers) as socket:
                socket.response.create(**request)
                yield from socket
        else:
            with self.client.responses.create(**request, stream=True, extra_headers=headers) as stream:
                yield from stream

    def _read(self, events: Iterator) -> list[dict]:
        """The finished items. Nothing counts before `response.completed`: the SDK ends a cut stream silently."""
        done = {}
        for event in events:
            match event.type:
                case "response.created":
                    done.clear()
                case "response.output_item.done":
                    done[event.output_index] = event.item.to_dict(warnings=False)
                case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                    self.show_reasoning(event.delta)
                case "error":
                    raise TurnFailed(event.code)
                case "response.completed" if event.response.status == "completed":
                    return list(done.values())
                case "response.completed" | "response.failed" | "response.incomplete":
                    raise TurnFailed(event.response.error.code if event.response.error else "incomplete")
        raise TurnFailed("cut")
