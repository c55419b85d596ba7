"""What the mocks of a failed test received and sent, as text."""

import re
from collections.abc import Iterator, Sequence

from hopspec.text import SECRET_NAME, Redactor, printable, shorten
from hopspec_mock import Request, Upstream

_MOST_EXCHANGES = 10
_MOST_BYTES = 6000
_SHORTEST_SECRET = 8  # Anything shorter is a placeholder, and removing it would garble ordinary words.
_QUERY_FIELD = re.compile(r"[?&]([^=&]*)=([^&]*)")


def exchanges_text(upstreams: Sequence[Upstream], stray: Sequence[Request]) -> str:
    """The latest exchanges, in order. A client under test may hold a real key, so keys are removed."""
    every = [*stray, *(request for upstream in upstreams for request in list(upstream.requests))]
    every.sort(key=lambda request: request.received_at)
    shown = every[-_MOST_EXCHANGES:]
    blocks = [f"[{len(every) - len(shown)} earlier exchanges left out]"] * (len(every) > len(shown))
    blocks += ["\n".join(_lines(request)) for request in shown]
    blocks += [f"{upstream.base_url} got no request." for upstream in upstreams if not upstream.requests]
    blocks += [f"Unused step: {step!r}" for upstream in upstreams for step in upstream.unused]
    secrets = [secret for request in every for secret in _secrets(request)]
    return printable(Redactor(secrets).text("\n\n".join(blocks)))


def _lines(request: Request) -> Iterator[str]:
    sent = request.sent
    yield from _message(">", f"{request.method} {request.target}", request.headers, request.body)
    ending = "" if sent.end == "complete" else f" ({sent.end})"
    yield from _message("<", f"{sent.status or 'no reply'}{ending}", sent.headers, sent.body)


def _message(mark: str, start: str, headers: list[tuple[str, str]], body: bytes) -> Iterator[str]:
    lines = [start, *(f"{name}: {value}" for name, value in headers)]
    if body:
        lines += ["", *shorten(body, _MOST_BYTES).removesuffix("\n").split("\n")]
    return (f"{mark} {line}" if line else mark for line in lines)


def _secrets(request: Request) -> Iterator[str]:
    for name, value in [*request.headers, *_QUERY_FIELD.findall(request.target)]:
        if SECRET_NAME.search(name):
            yield from (word for word in value.split() if len(word) >= _SHORTEST_SECRET)
