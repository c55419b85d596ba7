import pytest

from hopspec_mock import MockServer, Reply, journal
from tests.mock import raw


def test_it_keeps_exact_bytes_and_headers(server):
    upstream, body = server.upstream("lane"), b'{ "model":"m", "input":"hi", "n":1.0 }'
    headers = b"X_Odd: 1\r\nx-twice: a\r\nX-TWICE: b\r\nconnection: close\r\n"
    raw.exchange(server, body, path="/lane/v1/responses?a=%20", headers=headers)
    (request,) = upstream.requests
    assert (request.target, request.path, request.raw_body) == (
        "/lane/v1/responses?a=%20",
        "/v1/responses",
        body,
    )
    assert request.headers[1:4] == [("X_Odd", "1"), ("x-twice", "a"), ("X-TWICE", "b")]
    assert (request.header("X-Twice"), request.header("twice")) == ("a", None)
    assert [item["role"] for item in request.items("message")] == ["user"]


def test_pipelined_requests_are_answered_in_order(server, upstream):
    upstream.script(Reply(json="first").stall("before-headers", 0.005), Reply(json="second"))
    reply, _ = raw.drain(raw.connect(server, raw.request(headers=b"") + raw.request()))
    assert reply.index(b'"first"') < reply.index(b'"second"')
    raw.exchange(server)
    first, second, third = (request.connection for request in upstream.requests)
    assert first == second != third


def test_a_chunked_request_that_expects_100(server, upstream):
    head = b"POST /v1/responses HTTP/1.1\r\nexpect: 100-continue\r\ntransfer-encoding: chunked\r\n\r\n"
    with raw.connect(server, head) as peer:
        raw.read_until(peer, b"100 Continue\r\n\r\n")
        peer.sendall(b'c\r\n{"model":"m"\r\ne\r\n,"input":"hi"}\r\n0\r\n\r\n')
        raw.read_until(peer, b"HTTP/1.1 200")
    assert upstream.requests[0].json == raw.PLAIN


@pytest.mark.parametrize("body", [b'{"model":"m","input":"hi"}', b""])
def test_an_offer_of_http2_is_declined(server, upstream, body):
    offer = raw.request(body, headers=b"Connection: Upgrade\r\nUpgrade: h2c\r\n")
    reply, _ = raw.drain(raw.connect(server, offer + raw.request()))
    first, second = upstream.requests
    assert (first.raw_body, first.header("upgrade"), second.json) == (body, "h2c", raw.STREAM)
    assert reply.count(b"HTTP/1.1 ") == 2


async def test_upstreams_are_apart_and_can_be_removed(server, http):
    one, two = server.upstream("one"), server.upstream("two")
    ids = [http.post(f"{each.base_url}/responses", json=raw.PLAIN).json()["id"] for each in (one, one, two)]
    assert len(set(ids)) == 3
    assert http.post(f"{one.root_url}/responses").status_code == 404
    assert one.requests[-1].path == "/responses"
    two.script(Reply().stall(1))
    peer = raw.connect(server, raw.request(path="/two/v1/responses"))
    await two.received(2)
    server.remove(two)
    assert raw.drain(peer)[1] == "rst"
    assert http.post(f"{two.base_url}/responses", json=raw.PLAIN).status_code == 404
    assert (len(two.requests), server.stray[-1].target) == (2, "/two/v1/responses")


@pytest.mark.parametrize(("limit", "value"), [("MAX_JOURNAL_REQUESTS", 2), ("MAX_JOURNAL_BYTES", 25_000)])
async def test_it_is_bounded(post, upstream, monkeypatch, limit, value):
    monkeypatch.setattr(journal, limit, value)
    upstream.script(Reply(json="x" * 10_000).always())
    for number in range(1, 6):
        post(number=number)
    assert [request.json["number"] for request in upstream.requests] == [4, 5]
    assert (await upstream.received(5)).json["number"] == 5
    with pytest.raises(LookupError):
        await upstream.received(1)


def test_an_oversized_request_is_refused(server, monkeypatch):
    monkeypatch.setattr("hopspec_mock.connection.MAX_REQUEST_BYTES", 1000)
    assert raw.exchange(server, b"x" * 2000)[0].startswith(b"HTTP/1.1 413")


def test_a_port_in_use_raises_in_the_caller(server):
    with pytest.raises(OSError, match="in use"), MockServer(port=server.port):
        pass


@pytest.mark.parametrize("header", [{"authorization": "Bearer right"}, {"x-api-key": "right"}])
def test_the_key_is_checked_before_the_script(post, upstream, header):
    upstream.key = "right"
    upstream.script(Reply(json="scripted"))
    assert post().status_code == post(headers={"authorization": "Bearer wrong"}).status_code == 401
    assert post(headers=header).json() == "scripted"
