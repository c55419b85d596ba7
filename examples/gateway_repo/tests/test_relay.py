"""The gateway's own tests. hopspec's suite needs no file: `hopspec_target` in pytest.ini adds it."""

import pytest
from hypothesis import HealthCheck, given, settings
from relay import create_app
from starlette.testclient import TestClient

from hopspec import strategies
from hopspec.testing import assert_forwarded, assert_valid_stream, mask
from hopspec_mock import Reply

TURN = {"model": "alias", "input": "Name a bird.", "stream": True}


@pytest.fixture
def client(mock_upstream):
    upstream = {"url": mock_upstream.base_url, "key": "upstream-key", "model": "real-model"}
    app = create_app(["client-key"], {"alias": upstream})
    with TestClient(app, headers={"authorization": "Bearer client-key"}) as client:
        yield client


def test_a_stream_is_relayed(client, mock_upstream, stream_snapshot):
    mock_upstream.script(Reply("A heron."))
    body = client.post("/v1/responses", json=TURN).content
    assert_valid_stream(body)
    assert mask(body) == stream_snapshot


def test_a_rate_limit_keeps_its_advice(client, mock_upstream):
    mock_upstream.script(Reply.error(429, retry_after=7))
    reply = client.post("/v1/responses", json=TURN)
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "7")


@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(fields=strategies.unknown_fields(), spelling=strategies.spellings())
def test_only_the_model_changes(client, mock_upstream, fields, spelling):
    sent = spelling.write(TURN | fields)
    client.post("/v1/responses", content=sent)
    assert_forwarded(sent, mock_upstream.requests[-1], model="real-model")
