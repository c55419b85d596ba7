"""Runs the codecs against the scenarios' own, independent, idea of each protocol."""

import pytest

from hopspec.checks.stream import check_stream
from hopspec_mock import Reply
from hopspec_scenarios.gateway.translation.dialects import anthropic as anthropic_dialect
from hopspec_scenarios.gateway.translation.dialects import chat as chat_dialect
from hopspec_scenarios.gateway.translation.dialects.model import Answer
from hopspec_wire import anthropic, chat, sse
from hopspec_wire.jsontext import dumps

DIALECTS = {chat: chat_dialect, anthropic: anthropic_dialect}
each_codec = pytest.mark.parametrize("codec", DIALECTS, ids=["chat", "anthropic"])
WITH_USAGE = {"model": "m", "stream_options": {"include_usage": True}}
PATCH = {"type": "custom", "name": "apply_patch"}


def function(name, **fields):
    return {"type": "function", "name": name, "parameters": {"type": "object", "properties": {}}, **fields}


def namespace(name, *tools, **fields):
    return {"type": "namespace", "name": name, "tools": list(tools), **fields}


def request(input="hi", **fields):
    return {"model": "m", "input": input, **fields}


def answering(dialect, *steps, **options):
    def step(request):
        answer = Answer(steps, **options)
        if request.json.get("stream"):
            return Reply(events=dialect.events(answer, request.json))
        return Reply(json=dialect.whole(answer, request.json))

    return step


def read(codec, upstream_events, asked=None):
    """The response that an upstream's events become. Its stream must pass the lint."""
    reader = codec.StreamReader(codec.write_request(asked or request()))
    frames = [event if isinstance(event, bytes) else dumps(event) for event in upstream_events]
    events = [event for data in frames for event in reader.feed(data)] + reader.finish()
    found = check_stream(b"".join(map(sse.encode, events)))
    assert [violation for violation in found if violation.requirement != "usage/reported"] == []
    return reader.response


def write(codec, responses_events):
    """The bytes that a client gets for Responses events."""
    writer = codec.StreamWriter(WITH_USAGE)
    return b"".join(writer.encode(writer.feed(event)) for event in responses_events) + writer.encode(
        writer.finish()
    )
