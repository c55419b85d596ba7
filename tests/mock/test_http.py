"""Requests that are old-fashioned, too large or not HTTP."""

import errno
import socket

import pytest

from hopspec_wire import sse
from tests.mock import raw


def answer_to(server, sent):
    return raw.drain(raw.connect(server, sent))


def test_http_1_0_gets_no_chunks(server, upstream):
    sent = raw.request(headers=b"connection: keep-alive\r\n").replace(b"HTTP/1.1", b"HTTP/1.0")
    head, _, body = answer_to(server, sent)[0].partition(b"\r\n\r\n")
    assert b"chunked" not in head and body == upstream.requests[0].sent.body
    assert sse.events(body)[-1]["type"] == "response.completed"


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"GET /" + b"a" * (4 << 20), b"431"),
        (b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * (1 << 20), b"431"),
        (
            b"POST /v1/responses HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 9999999999\r\n\r\n",
            b"413",
        ),
        (b"CONNECT 127.0.0.1:1 HTTP/1.1\r\nconnection: close\r\n\r\n", b"404"),
        (b"\x16\x03\x01" + bytes(1 << 20), b"400"),
    ],
    ids=["target", "headers", "length", "connect", "tls"],
)
def test_a_refusal_comes_early_and_is_not_lost_to_a_reset(server, sent, status):
    peer = raw.connect(server, sent)
    peer.shutdown(socket.SHUT_WR)
    answer, end = raw.drain(peer)
    assert (answer.split()[1], end) == (status, "fin")


def test_a_whole_request_before_rubbish_is_answered(server, upstream):
    answer, _ = answer_to(server, raw.request(raw.PLAIN, headers=b"") + b"rubbish\r\n")
    assert answer.startswith(b"HTTP/1.1 200") and b"HTTP/1.1 400" in answer
    assert upstream.requests[0].json == raw.PLAIN


def test_405_names_what_is_allowed(http, upstream):
    assert http.put(f"{upstream.base_url}/responses").headers["allow"] == "POST"


def test_a_connection_waits_for_a_free_descriptor(server, upstream, monkeypatch, caplog):
    def full(listener):
        monkeypatch.undo()
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(socket.socket, "accept", full)
    assert raw.exchange(server)[0].startswith(b"HTTP/1.1 200")
    assert not caplog.records
