"""A client that shows exactly what the socket did."""

import json
import socket

STREAM = {"model": "m", "input": "hi", "stream": True}
PLAIN = {"model": "m", "input": "hi"}


def request(body=STREAM, path="/v1/responses", headers=b"connection: close\r\n"):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = b"POST %b HTTP/1.1\r\nhost: x\r\n%bcontent-length: %d\r\n\r\n"
    return head % (path.encode(), headers, len(content)) + content


def connect(server, sent=b""):
    peer = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    peer.sendall(sent)
    return peer


def drain(peer):
    """All the bytes that are left, and whether a FIN or an RST ended them."""
    received = bytearray()
    with peer:
        try:
            while data := peer.recv(1 << 20):
                received += data
        except ConnectionResetError:
            return bytes(received), "rst"
    return bytes(received), "fin"


def read_until(peer, marker):
    received = b""
    while marker not in received:
        data = peer.recv(65536)
        assert data, f"closed after {received!r}"
        received += data
    return received


def chunks(reply):
    """The chunks of a reply's body. The empty one that ends it is included, if it came."""
    rest, found = reply.partition(b"\r\n\r\n")[2], []
    while rest:
        size, _, rest = rest.partition(b"\r\n")
        found.append(rest[: int(size, 16)])
        rest = rest[int(size, 16) + 2 :]
    return found


def exchange(server, body=STREAM, **options):
    return drain(connect(server, request(body, **options)))
