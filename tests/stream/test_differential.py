"""What the checks say that a client does with a stream is what the real client does."""

import pytest

from hopspec.checks.stream import check_stream
from hopspec.codex import Codex
from hopspec_mock import MockServer
from tests.stream.cases import DAMAGED, LEGAL
from tests.stream.clients import Sdk, agree, codex_verdict, foretold
from tests.stream.streams import body, mutants

STREAMS = {name: body(events) for named in (*DAMAGED.values(), LEGAL) for name, events in named.items()}


@pytest.fixture(scope="module")
def codex():
    """One home for all runs: setting it up costs Codex more than a turn does."""
    with MockServer() as server, Codex(server.base_url) as client:
        yield lambda stream: codex_verdict(client, server, stream)


@pytest.fixture(scope="module")
def sdk():
    return Sdk().verdict


def test_there_are_enough_streams_and_no_name_hides_another():
    damaged = sum(map(len, DAMAGED.values()))
    assert damaged >= 100 and len(STREAMS) == damaged + len(LEGAL)


@pytest.mark.parametrize("name", STREAMS)
def test_both_clients_do_as_foretold(name, codex, sdk):
    found = check_stream(STREAMS[name])
    for client, did in (("codex", codex(STREAMS[name])), ("openai-python", sdk(STREAMS[name]))):
        assert agree(foretold(found, client), did), (client, did, found)


def test_the_sdk_does_as_foretold_on_every_small_damage(sdk):
    streams = {name: body(events) for name, events in mutants()}
    verdicts = {name: (foretold(check_stream(s), "openai-python"), sdk(s)) for name, s in streams.items()}
    assert len(verdicts) > 1000
    assert {name: pair for name, pair in verdicts.items() if not agree(*pair)} == {}
