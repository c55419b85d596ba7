"""What the real clients make of a stream that was meant to be `streams.good()`.

A client breaks if it fails, or if the answer or the call that it ends up with is not the one meant.
It is degraded if it has those, but not the reasoning, the usage or the deltas.
"""

import warnings

import httpx2
import openai

from hopspec.results import worst
from hopspec_mock import Reply
from hopspec_wire import items
from tests.stream.streams import ARGUMENTS, CIPHERTEXT, TEXT, USAGE, body, good

SSE = {"content-type": "text/event-stream"}


class Sdk:
    def __init__(self):
        transport = httpx2.MockTransport(
            lambda request: httpx2.Response(200, headers=SSE, content=self._stream)
        )
        self._client = openai.OpenAI(
            base_url="http://127.0.0.1/v1", api_key="unused", http_client=httpx2.Client(transport=transport)
        )

    def verdict(self, stream):
        self._stream = stream
        try:
            with (
                warnings.catch_warnings(action="ignore"),
                self._client.responses.stream(model="m", input="") as events,
            ):
                deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
                final = events.get_final_response()
                calls = [
                    (call.name, call.arguments, isinstance(call.call_id, str) and bool(call.call_id))
                    for call in final.output
                    if call.type == "function_call"
                ]
                if (final.output_text, calls) != (TEXT, [("lookup", ARGUMENTS, True)]):
                    return "breaks"
        except Exception:
            return "breaks"
        whole = "".join(deltas) == TEXT and getattr(final.usage, "total_tokens", 0) == USAGE["total_tokens"]
        return "works" if whole and any(item.type == "reasoning" for item in final.output) else "degraded"


def codex_verdict(codex, server, stream):
    """The call is to a tool that Codex lacks: nothing is run, and the next request shows what it kept."""
    after = body(good(items.message("After.", id="msg_2"), id="resp_2", usage=items.usage(0, 0)))
    upstream = server.upstream()
    upstream.reset()
    upstream.script(Reply(body=stream, headers=SSE), Reply(body=after, headers=SSE))
    run = codex.run("go", args=["--ephemeral"])
    assert upstream.requests and not run.timed_out, run.stderr
    if run.exit_code or run.messages != [TEXT, "After."]:
        return "breaks"
    history = upstream.requests[1]
    calls = [
        (call["name"], call["arguments"], bool(call["call_id"])) for call in history.items("function_call")
    ]
    if calls != [("lookup", ARGUMENTS, True)]:
        return "breaks"
    kept = [item.get("encrypted_content") for item in history.items("reasoning")]
    return (
        "works" if kept == [CIPHERTEXT] and run.usage["input_tokens"] == USAGE["input_tokens"] else "degraded"
    )


def foretold(violations, client):
    return worst(violation.clients[client].verdict for violation in violations)


def agree(said, did):
    """`degraded` also covers harm that these probes cannot see, such as what a terminal shows meanwhile."""
    return said == did or (said, did) == ("degraded", "works")
